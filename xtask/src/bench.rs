//! `cargo xtask bench`: builds the `compare` program for release, and runs it.

use std::ffi::OsString;

use crate::{cargo, emulate, Result};

/// Compare fastsgx with its baselines, on the back end that SGX_MODE names
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Bench {
    /// Passed to `compare`, which also answers --help
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<OsString>,
}

impl Bench {
    pub fn run(self) -> Result {
        emulate::refuse_timings()?;
        let mut command = cargo::run_on_back_end();
        cargo::run(
            command
                .args(["--release", "--package", "fastsgx-benches", "--features", "aws-lc,tarpc"])
                .args(["--bin", "compare", "--"])
                .args(self.arguments),
        )
    }
}
