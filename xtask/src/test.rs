//! `cargo xtask test`: runs the tests, on the embedded back end or in signed enclaves.

use std::env;
use std::ffi::OsString;
use std::process::Command;

use crate::{cargo, Result};

/// The packages whose tests run in signed enclaves.
pub const IN_ENCLAVES: &[&str] = &[
    "suite",
    "interfaces",
    "secrets",
    "io-suite",
    "bundles",
    "paging",
    "existing",
    "cache",
    "flows",
    "maps",
    "signer",
    "web",
];

/// Run the workspace's tests on the embedded back end
#[derive(clap::Args)]
pub struct Test {
    /// Run every test that loads an enclave in signed ones, under the simulator unless SGX_MODE is HW
    #[arg(long)]
    sgx: bool,
    /// Passed to `cargo test`
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<OsString>,
}

impl Test {
    pub fn run(self) -> Result {
        // Not `self.arguments`, from which clap drops a leading `--`.
        let words = env::args_os().skip(2).collect();
        cargo::run(&mut command(words, env::var_os("SGX_MODE")))
    }
}

/// What to run for the `words` after `test`, when `SGX_MODE` is `mode`.
fn command(mut words: Vec<OsString>, mode: Option<OsString>) -> Command {
    let for_tests = words.split_off(words.iter().position(|w| w == "--").unwrap_or(words.len()));
    let (sgx, words): (Vec<_>, Vec<_>) = words.into_iter().partition(|word| word == "--sgx");
    let names_packages = words.iter().map(|word| word.to_string_lossy()).any(|word| {
        word.starts_with("-p") || word.starts_with("--package") || word == "--workspace"
    });
    let (mut command, packages);
    if sgx.is_empty() {
        command = cargo::command("test");
        command.env_remove("SGX_MODE");
        packages = vec!["--workspace"];
    } else {
        command = cargo::command("run");
        command.args(["--package", "cargo-fastsgx", "--", "test"]);
        let mode = mode.filter(|mode| !mode.to_string_lossy().trim().is_empty());
        command.env("SGX_MODE", mode.unwrap_or("SIM".into()));
        packages = IN_ENCLAVES.iter().flat_map(|name| ["--package", name]).collect();
    }
    if !names_packages {
        command.args(packages);
    }
    command.args(words).args(for_tests);
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The value that the command gives `SGX_MODE`, and its arguments.
    fn plan(line: &str, mode: Option<&str>) -> (Option<String>, String) {
        let words = line.split_whitespace().map(OsString::from).collect();
        let command = command(words, mode.map(OsString::from));
        let (_, mode) = command.get_envs().find(|(name, _)| *name == "SGX_MODE").unwrap();
        let words = Vec::from_iter(command.get_args().map(|word| word.to_str().unwrap()));
        (mode.map(|mode| mode.to_str().unwrap().into()), words.join(" "))
    }

    #[test]
    fn only_the_flag_chooses_enclaves_and_the_simulator_is_the_default() {
        assert_eq!(plan("", Some("HW")), (None, "test --workspace".into()));
        for (given, used) in [(None, "SIM"), (Some(" "), "SIM"), (Some("HW"), "HW")] {
            assert_eq!(plan("--sgx", given).0.as_deref(), Some(used));
        }
    }

    #[test]
    fn cargo_gets_the_other_arguments_and_a_named_package_replaces_ours() {
        assert_eq!(plan("-- --sgx -p", None).1, "test --workspace -- --sgx -p");
        let (_, line) = plan("-p maps --sgx -- --exact", None);
        assert_eq!(line, "run --package cargo-fastsgx -- test -p maps -- --exact");
    }
}
