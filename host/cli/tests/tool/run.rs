//! Running a program, and judging what it printed.

use std::env;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// Long enough to wait behind the other tests' builds on a busy machine.
const DEADLINE: Duration = Duration::from_secs(900);

pub fn tool() -> Command {
    let mut tool = Command::new(env!("CARGO_BIN_EXE_cargo-fastsgx"));
    tool.arg("fastsgx").env("SGX_MODE", "SIM").env_remove("FASTSGX_ENCLAVES");
    tool
}

/// The simulator opens only in a process that started with its folder in `LD_LIBRARY_PATH`. If this
/// one did not, runs the current test in one that does, and returns true.
pub fn ran_with_the_simulator(sdk: &Path) -> bool {
    let (libraries, old) = (sdk.join("sdk_libs"), env::var_os("LD_LIBRARY_PATH"));
    let folders: Vec<_> = old.iter().flat_map(env::split_paths).collect();
    if folders.contains(&libraries) {
        return false;
    }
    let mut child = Command::new(env::current_exe().unwrap());
    child.env("LD_LIBRARY_PATH", env::join_paths([libraries].iter().chain(&folders)).unwrap());
    child.args(["--include-ignored", "--exact", std::thread::current().name().unwrap()]);
    assert_has(&child.succeeds(), " 1 passed");
    true
}

pub trait Run {
    /// Whether it succeeded, and all that it printed.
    fn finish(&mut self) -> (bool, String);

    #[track_caller]
    fn succeeds(&mut self) -> String {
        let (succeeded, output) = self.finish();
        assert!(succeeded, "{output}");
        output
    }

    #[track_caller]
    fn fails(&mut self) -> String {
        let (succeeded, output) = self.finish();
        assert!(!succeeded, "it should have failed:\n{output}");
        output
    }

    /// Fails, and ends with one sentence that names `problem` and then `remedy`.
    #[track_caller]
    fn refuses(&mut self, problem: &str, remedy: &str) {
        let output = self.fails();
        let last = output.lines().last().unwrap_or_default();
        assert!(last.to_lowercase().starts_with("error: "), "{output}");
        assert_advice(last, problem, remedy);
    }
}

impl Run for Command {
    fn finish(&mut self) -> (bool, String) {
        let mut log = tempfile::tempfile().unwrap();
        let copy = |log: &File| log.try_clone().unwrap();
        self.stdin(Stdio::null()).stdout(copy(&log)).stderr(copy(&log));
        let (mut child, start) = (self.spawn().unwrap(), Instant::now());
        while child.try_wait().unwrap().is_none() && start.elapsed() < DEADLINE {
            std::thread::sleep(Duration::from_millis(10));
        }
        child.kill().unwrap();
        let (status, mut output) = (child.wait().unwrap(), String::new());
        log.rewind().and_then(|()| log.read_to_string(&mut output)).unwrap();
        assert!(status.code().is_some(), "{self:?} ended with {status}:\n{output}");
        (status.success(), output)
    }
}

#[track_caller]
pub fn assert_advice(message: &str, problem: &str, remedy: &str) {
    let rest = message.split_once(problem).map(|(_, rest)| rest);
    assert!(rest.is_some_and(|rest| rest.contains(remedy)), "{message}");
    assert!(!message.contains('\n') && !message.contains(". "), "not one sentence: {message}");
}

#[track_caller]
pub fn assert_has(output: &str, part: &str) {
    assert!(output.contains(part), "no {part:?} in:\n{output}");
}

/// The MRENCLAVE that a build printed.
pub fn mrenclave(output: &str) -> &str {
    &output.split_once("MRENCLAVE ").expect(output).1[..64]
}

/// The MRSIGNER that a build printed.
pub fn mrsigner(output: &str) -> &str {
    &output.split_once("MRSIGNER ").expect(output).1[..64]
}

/// What Intel's signer reads in a signed image.
pub fn dump(sdk: &Path, image: &Path) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut signer = Command::new(sdk.join("bin/x64/sgx_sign"));
    signer.args(["dump", "-enclave"]).arg(image).arg("-dumpfile").arg(file.path()).succeeds();
    std::fs::read_to_string(file.path()).unwrap()
}

/// The identity that was written beside an image.
pub fn identity(image: &Path) -> serde_json::Value {
    let file = image.with_extension("").with_extension("identity.json");
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}
