//! `cargo xtask soak`: builds the `soak` program with the dev profile, and runs it.

use std::env;
use std::ffi::OsString;

use crate::{cargo, Result};

/// Mix every feature and check for losses, hangs and leaks, on the back end that SGX_MODE names
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Soak {
    /// Passed to `soak`, which also answers --help
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<OsString>,
}

impl Soak {
    /// Fails if the soak does.
    pub fn run(self) -> Result {
        let mut command = cargo::command("run");
        if env::var_os("SGX_MODE").is_some_and(|mode| !mode.is_empty()) {
            // Makes this `cargo fastsgx run`, which builds and signs the enclaves first.
            command.args(["--package", "cargo-fastsgx", "--", "run"]);
        }
        cargo::run(command.args(["--package", "soak", "--"]).args(self.arguments))
    }
}
