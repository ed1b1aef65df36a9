//! Running other programs, writing files, and reporting progress.

use std::fmt::Display;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{anyhow, bail, Context, Result};
use fastsgx_host::Backend;

/// Prints a line of progress, aligned with cargo's.
pub fn status(verb: &str, text: impl Display) {
    eprintln!("{verb:>12} {text}");
}

pub fn cargo() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

/// Cargo, for compiling a host. One that is compiled for hardware runs on nothing else, since
/// `fastsgx-host` reads the variable while it is compiled.
pub fn cargo_for(backend: Backend) -> Command {
    const BUILT_FOR: &str = "FASTSGX_BUILT_FOR";
    let mut cargo = cargo();
    match backend {
        Backend::Hardware => cargo.env(BUILT_FOR, "HW").env("SGX_MODE", "HW"),
        _ => cargo.env_remove(BUILT_FOR),
    };
    cargo
}

/// Runs a program to its end, and returns what it printed. A failure carries all of its output.
pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("could not run `{program}`; install it"))?;
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    if !output.status.success() {
        bail!("`{program}` failed:\n{}", format!("{out}{err}").trim());
    }
    Ok(out.into_owned())
}

pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| format!("could not create {}", path.display()))
}

/// Writes a file unless it already holds `contents`, and tells whether it did.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<bool> {
    if fs::read(path).is_ok_and(|old| old == contents.as_ref()) {
        return Ok(false);
    }
    let written =
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, contents));
    written.with_context(|| format!("could not write {}", path.display())).map(|()| true)
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path)
        .map_err(|error| anyhow!("could not read {} ({error}); check the path", path.display()))
}

pub fn read_text(path: &Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&read(path)?).into_owned())
}
