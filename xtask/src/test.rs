//! `cargo xtask test`: runs the tests, on the embedded back end, in signed enclaves, or in
//! hardware images on the emulation.

use std::env;
use std::ffi::OsString;
use std::process::Command;

use crate::{cargo, emulate, Result};

/// The packages whose tests run in signed enclaves.
pub const IN_ENCLAVES: &[&str] = &[
    "suite",
    "interfaces",
    "secrets",
    "io-suite",
    "bundles",
    "paging",
    "large",
    "low-heap",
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
    /// Run them in hardware images on an emulation of SGX: with the dev profile and then for release,
    /// unless `--profile dev` or `--release` chooses one
    #[arg(long)]
    emulated: bool,
    /// Passed to `cargo test`
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<OsString>,
}

impl Test {
    pub fn run(self) -> Result {
        // Not our fields: clap drops a leading `--`, and reads no flag after one of cargo's.
        let plan = Plan::new(env::args_os().skip(2).collect())?;
        let emulation = (plan.place == Place::Emulation).then(emulate::variables).transpose()?;
        for mut command in plan.commands(env::var_os("SGX_MODE")) {
            cargo::run(command.envs(emulation.iter().flatten().cloned()))?;
        }
        Ok(())
    }
}

/// Where trusted code runs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Embedded,
    Sgx,
    Emulation,
}

struct Plan {
    place: Place,
    for_cargo: Vec<OsString>,
    /// From `--` on.
    for_tests: Vec<OsString>,
}

impl Plan {
    /// Reads the words after `test`.
    fn new(mut words: Vec<OsString>) -> Result<Self> {
        let for_tests =
            words.split_off(words.iter().position(|w| w == "--").unwrap_or(words.len()));
        let mut take = |flag| words.extract_if(.., |word| word == flag).count() > 0;
        let place = match (take("--sgx"), take("--emulated")) {
            (false, false) => Place::Embedded,
            (true, false) => Place::Sgx,
            (false, true) => Place::Emulation,
            (true, true) => return Err("pass either --sgx or --emulated".into()),
        };
        Ok(Self { place, for_cargo: words, for_tests })
    }

    /// Whether one of cargo's words starts with one of `flags`.
    fn has(&self, flags: &[&str]) -> bool {
        let mut words = self.for_cargo.iter().map(|word| word.to_string_lossy());
        words.any(|word| flags.iter().any(|flag| word.starts_with(flag)))
    }

    /// What to run when `SGX_MODE` is `mode`.
    fn commands(&self, mode: Option<OsString>) -> Vec<Command> {
        let mode = mode.filter(|mode| !mode.to_string_lossy().trim().is_empty());
        let emulated = |options| self.command(Some("HW".into()), options);
        match self.place {
            Place::Embedded => vec![self.command(None, &[])],
            Place::Sgx => vec![self.command(Some(mode.unwrap_or("SIM".into())), &[])],
            Place::Emulation if self.has(&["-r", "--release", "--profile"]) => vec![emulated(&[])],
            Place::Emulation => vec![emulated(&[]), emulated(&["--release"])],
        }
    }

    fn command(&self, mode: Option<OsString>, options: &[&str]) -> Command {
        let (mut command, packages);
        if let Some(mode) = mode {
            command = cargo::command("run");
            command.args(["--package", "cargo-fastsgx", "--", "test", "--debug-enclave"]);
            command.env("SGX_MODE", mode);
            let injecting = (self.place == Place::Emulation).then_some(&"injection");
            let names = IN_ENCLAVES.iter().chain(injecting);
            packages = names.flat_map(|name| ["--package", name]).collect();
        } else {
            command = cargo::command("test");
            command.env_remove("SGX_MODE");
            packages = vec!["--workspace"];
        }
        if !self.has(&["-p", "--package", "--workspace"]) {
            command.args(packages);
        }
        command.args(options).args(&self.for_cargo).args(&self.for_tests);
        command
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each command's arguments, after the value that it gives `SGX_MODE`.
    fn plan(line: &str, mode: Option<&str>) -> Vec<String> {
        let plan = Plan::new(line.split_whitespace().map(OsString::from).collect()).unwrap();
        let show = |command: Command| {
            let (_, mode) = command.get_envs().find(|(name, _)| *name == "SGX_MODE").unwrap();
            let words = mode.into_iter().chain(command.get_args());
            let line = Vec::from_iter(words.map(|word| word.to_str().unwrap())).join(" ");
            line.replace("run --package cargo-fastsgx -- test --debug-enclave", "tool")
        };
        plan.commands(mode.map(OsString::from)).into_iter().map(show).collect()
    }

    #[test]
    fn only_the_flag_chooses_enclaves_and_the_simulator_is_the_default() {
        assert_eq!(plan("", Some("HW")), ["test --workspace"]);
        for (given, used) in [(None, "SIM"), (Some(" "), "SIM"), (Some("HW"), "HW")] {
            assert_eq!(plan("--sgx -pa", given), [format!("{used} tool -pa")]);
        }
        assert!(Plan::new(vec!["--sgx".into(), "--emulated".into()]).is_err());
    }

    #[test]
    fn cargo_gets_the_other_arguments_and_a_named_package_replaces_ours() {
        assert_eq!(plan("-- --sgx -p", None), ["test --workspace -- --sgx -p"]);
        assert_eq!(plan("-p maps --sgx -- --exact", None), ["SIM tool -p maps -- --exact"]);
    }

    #[test]
    fn the_emulation_runs_hardware_images_of_both_profiles_unless_one_is_named() {
        let both = ["HW tool -pa -- -r", "HW tool --release -pa -- -r"];
        assert_eq!(plan("--emulated -pa -- -r", Some("SIM")), both);
        assert_eq!(plan("--emulated -pa --release", None), ["HW tool -pa --release"]);
        let [line] = &plan("--profile dev --emulated", None)[..] else { panic!() };
        assert!(line.ends_with("--package web --package injection --profile dev"), "{line}");
    }
}
