//! What a figure was measured on.

use std::process::Command;

use fastsgx_benches::Result;
use fastsgx_host::Backend;

/// The CPU, the back end and the commit, in one line.
pub fn describe() -> Result<String> {
    let cpu = cpu().unwrap_or_else(|| "unknown CPU".into());
    let count = std::thread::available_parallelism()?;
    let commit = commit().unwrap_or_else(|| "unknown".into());
    let build = if cfg!(debug_assertions) { "; DEBUG BUILD" } else { "" };
    Ok(format!("{cpu}, {count} CPUs; back end: {}; commit {commit}{build}", Backend::from_env()?))
}

fn cpu() -> Option<String> {
    let info = std::fs::read_to_string("/proc/cpuinfo").ok()?;
    let line = info.lines().find(|line| line.starts_with("model name"))?;
    Some(line.split_once(':')?.1.trim().into())
}

fn commit() -> Option<String> {
    let mut git = Command::new("git");
    git.args(["describe", "--always", "--dirty", "--exclude=*"]);
    let output = git.current_dir(env!("CARGO_MANIFEST_DIR")).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}
