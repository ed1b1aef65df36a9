//! `cargo xtask asan`: the tests under AddressSanitizer, on the embedded back end.

use std::ffi::OsString;
use std::process::Command;

use crate::test::IN_ENCLAVES;
use crate::{cargo, Result};

/// The packages that have tests of their own, and `unsafe` code or a parser.
const LIBRARIES: &[&str] = &[
    "fastsgx-queue",
    "fastsgx",
    "fastsgx-attest",
    "fastsgx-bundle",
    "fastsgx-heap",
    "fastsgx-host",
    "fastsgx-host-io",
    "fastsgx-io",
    "fastsgx-suvm",
];

/// Tests that the sanitizer defeats, by parts of their names.
const SKIPPED: &[&str] = &[];

/// Run the tests under AddressSanitizer. It needs rustup's nightly toolchain
#[derive(clap::Args)]
pub struct Asan {
    /// Passed to each test program
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<OsString>,
}

impl Asan {
    pub fn run(self) -> Result {
        let mut command = Command::new("cargo");
        command.args(["+nightly", "test", "--no-fail-fast", "--tests", "--target-dir"]);
        command.arg(cargo::checkout()?.join("target/asan"));
        // Naming the target keeps the sanitizer out of build scripts and macros.
        command.args(["--target", "x86_64-unknown-linux-gnu"]);
        command.args(LIBRARIES.iter().chain(IN_ENCLAVES).flat_map(|name| ["-p", name]));
        command.arg("--").args(SKIPPED.iter().flat_map(|name| ["--skip", name]));
        command.env("RUSTFLAGS", "-Zsanitizer=address -Ctarget-feature=+aes,+pclmulqdq");
        cargo::run(command.args(self.arguments).env_remove("SGX_MODE").env_remove("SGX_SDK"))
    }
}
