//! A workspace's own debug key, `.fastsgx/debug-key.pem`, which takes the place of the public one.
//!
//! Git ignores that file, so `git clean` deletes it and a clone lacks it. Data may be sealed to it,
//! so copies are kept in the user's data folder, under names by which the workspace finds them again.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::shell;

const IN_WORKSPACE: &str = ".fastsgx/debug-key.pem";

/// The key of the workspace at `root`, or a copy of it, if it ever had one.
pub fn find(root: &Path) -> Result<Option<PathBuf>> {
    let names = names(root);
    let copies = names.iter().filter_map(|name| Some(copies_folder()?.join(name)));
    let Some(key) = [root.join(IN_WORKSPACE)].into_iter().chain(copies).find(|key| key.exists())
    else {
        return Ok(None);
    };
    if let Err(error) = keep_copies(&shell::read(&key)?, &names) {
        let text = format!("no copy of {} is kept: {error:#}; back it up yourself", key.display());
        shell::status("warning:", text);
    }
    Ok(Some(key))
}

/// The workspace's key, and the copies of every workspace's.
pub fn all(root: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = copies_folder().and_then(|folder| fs::read_dir(folder).ok());
    let copies = entries.into_iter().flatten().flatten().map(|entry| entry.path());
    [root.join(IN_WORKSPACE)].into_iter().chain(copies).filter(|key| key.exists())
}

fn copies_folder() -> Option<PathBuf> {
    Some(dirs::data_dir()?.join("fastsgx/debug-keys"))
}

/// One name from the workspace's path, and one from its repository, which every clone shares.
fn names(root: &Path) -> Vec<String> {
    let git = |line: &str| {
        shell::output(Command::new("git").current_dir(root).args(line.split(' '))).ok()
    };
    let origin = git("rev-list --max-parents=0 --first-parent HEAD")
        .and_then(|first_commit| Some(first_commit + &git("rev-parse --show-prefix")?));
    let by_path = name("path", root.as_os_str().as_encoded_bytes());
    [by_path].into_iter().chain(origin.map(|origin| name("git", origin.as_bytes()))).collect()
}

fn name(kind: &str, source: &[u8]) -> String {
    format!("{kind}-{}.pem", hex::encode(&Sha256::digest(source)[..16]))
}

fn keep_copies(key: &[u8], names: &[String]) -> Result<()> {
    let folder = copies_folder().context("this user has no home folder")?;
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    // Another key may take a workspace's names later, but never this one.
    let by_contents = name("key", key);
    for name in [&by_contents].into_iter().chain(names) {
        shell::write(&folder.join(name), key)?;
    }
    Ok(())
}
