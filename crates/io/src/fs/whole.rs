//! Whole files, in one call.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::Write as _;

use embedded_io_async::Write;

use super::{remove_file, rename, sync_dir, File, OpenOptions};
use crate::{Error, Result};

/// All of a file. The host chooses its length, so one of more than `max_len` bytes fails with
/// [`Error::TooLarge`].
pub async fn read(path: &str, max_len: usize) -> Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path).await?, Vec::new());
    loop {
        let room = max_len.checked_sub(bytes.len()).ok_or(Error::TooLarge)?;
        if file.read_onto(&mut bytes, room.saturating_add(1)).await? == 0 {
            return Ok(bytes);
        }
    }
}

/// Makes `bytes` the whole of a file, durably. A crash leaves the old file or the new one, and
/// never a part.
///
/// It writes `PATH.RANDOM.draft` and renames that, so the old file's permissions are not kept. A
/// crash, or dropping the future, may leave the draft behind.
pub async fn write(path: &str, bytes: &[u8]) -> Result<()> {
    let Some((directory, _)) = path.rsplit_once('/') else {
        // It names a granted directory, or nothing. The host knows which.
        return File::open(path).await.and(Err(Error::WrongKind));
    };
    let mut random = [0; 8];
    fastsgx::__private::extension::random(&mut random)?;
    let mut draft = String::new();
    let len = path.len() + ".0123456789abcdef.draft".len();
    draft.try_reserve_exact(len).map_err(|_| Error::OutOfMemory)?;
    // Writing to a `String` cannot fail.
    let _ = write!(draft, "{path}.{:016x}.draft", u64::from_le_bytes(random));
    let mut file = OpenOptions::new().write(true).create_new(true).open(&draft).await?;
    let finish = async {
        file.write_all(bytes).await?;
        file.sync_all().await?;
        rename(&draft, path).await
    };
    if let Err(error) = finish.await {
        let _ = remove_file(&draft).await;
        return Err(error);
    }
    sync_dir(directory).await
}

/// Whether `path` names a regular file. **This is the host's word.**
pub async fn is_file(path: &str) -> Result<bool> {
    match File::open(path).await {
        Ok(_) => Ok(true),
        Err(Error::NotFound | Error::WrongKind) => Ok(false),
        Err(error) => Err(error),
    }
}
