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
    "fastsgx-host-quote",
    "fastsgx-io",
    "fastsgx-remote",
    "fastsgx-suvm",
    "fastsgx-tls",
];

/// Tests that the sanitizer defeats, by parts of their names.
const SKIPPED: &[&str] = &[
    // These measure resident memory, to which it adds its own.
    "clients_that_never_read",
    "a_thousand_connections",
    "memory_stays_within_its_limit",
    "a_burst_of_payloads_smaller",
    "an_idle_runtime_with_one_enclave",
    "memory_does_not_grow",
    "memory_on_its_way_back",
    // It makes system calls of its own.
    "make_no_system_call",
    // These expect a signal, which it catches.
    "faults::a_jump_into",
    "faults::a_released_page",
    "faults::a_stack_overflow",
    "faults::a_touch_does_not",
    "faults::a_touch_that_cannot",
    // These leak on purpose, as a lost enclave does.
    "held::a_payload_sent_by_another_side",
    "held::a_sweep_frees",
    // The nightly compiler words its errors differently.
    "a_misuse_is_reported",
];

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
