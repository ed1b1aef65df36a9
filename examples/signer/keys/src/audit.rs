//! The audit log: a line of text for each start and each decision.

use crate::cannot;
use alloc::{format, string::String};
use fastsgx_io::fs::{self, OpenOptions};
use fastsgx_io::{Read, Seek, SeekFrom, Write};

const PATH: &str = "state/audit.log";

/// Whether the service has ever started in this folder.
pub async fn exists() -> Result<bool, String> {
    fs::is_file(PATH).await.map_err(cannot("read audit.log"))
}

/// Adds a line, and returns once the host says that it is on disk.
pub async fn record(line: &str) -> Result<(), String> {
    append(line).await.map_err(cannot("write audit.log"))
}

async fn append(line: &str) -> fastsgx_io::Result<()> {
    let mut file = OpenOptions::new().read(true).append(true).create(true).open(PATH).await?;
    let mut last = *b"\n";
    if file.len().await? == 0 {
        fs::sync_dir("state").await?;
    } else {
        file.seek(SeekFrom::End(-1)).await?;
        file.read_exact(&mut last).await?;
    }
    // A crash or a full disk may have cut the last record short.
    let mend = if last == *b"\n" { "" } else { "\n" };
    file.write_all(format!("{mend}{line}\n").as_bytes()).await?;
    file.sync_data().await
}
