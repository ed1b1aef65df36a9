//! Running cargo from a task.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Result;

/// The root of this repository.
pub fn checkout() -> Result<PathBuf> {
    Ok(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").canonicalize()?)
}

/// A command for the cargo that started this program.
pub fn command(subcommand: &str) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.arg(subcommand);
    command
}

/// `cargo run`, or with `SGX_MODE` set `cargo fastsgx run`, which builds and signs the enclaves first.
pub fn run_on_back_end() -> Command {
    let mut command = command("run");
    if std::env::var_os("SGX_MODE").is_some_and(|mode| !mode.is_empty()) {
        command.args(["--package", "cargo-fastsgx", "--", "run", "--debug-enclave"]);
    }
    command
}

/// Runs `command` with this program's output, and fails if it does.
pub fn run(command: &mut Command) -> Result {
    let status = command.status().map_err(|error| format!("cannot start {command:?}: {error}"))?;
    if status.success() {
        return Ok(());
    }
    let arguments: Vec<_> = command.get_args().map(|word| word.to_string_lossy()).collect();
    let program = Path::new(command.get_program()).file_name().unwrap_or_default().display();
    Err(format!("`{program} {}` failed ({status})", arguments.join(" ")).into())
}
