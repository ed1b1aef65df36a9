//! `cargo xtask report`: every test and benchmark on this machine's SGX, written up in one file.

use std::fmt::Write;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::Instant;
use std::{env, thread};

use crate::{cargo, emulate, Result};

/// How many of a failed step's last lines the report quotes.
const TAIL: usize = 60;

/// Run the tests, a soak and the benchmarks on SGX hardware, or in the simulator if SGX_MODE is SIM,
/// and write target/report/report.md
#[derive(clap::Args)]
pub struct Report {
    /// How long to soak, and to measure each group of benchmarks
    #[arg(long, default_value = "12")]
    seconds: u32,
}

impl Report {
    pub fn run(self) -> Result {
        emulate::refuse_timings()?;
        let mode = env::var("SGX_MODE").ok().filter(|mode| !mode.trim().is_empty());
        let mode = mode.unwrap_or("HW".into());
        let folder = cargo::checkout()?.join("target/report");
        fs::create_dir_all(&folder)?;
        let seconds = self.seconds;
        let steps = [
            ("machine", "run --quiet --package cargo-fastsgx -- doctor".to_owned()),
            ("tests", "xtask test --sgx --no-fail-fast".to_owned()),
            ("soak", format!("xtask soak --seconds {seconds}")),
            ("benchmarks", format!("xtask bench --seconds {seconds}")),
            ("latency", format!("xtask bench --latency --seconds {seconds}")),
        ];
        let (mut report, mut failed) = (heading(&mode), Vec::new());
        let path = folder.join("report.md");
        for (name, line) in steps {
            eprintln!("{name}: see {}", folder.join(format!("{name}.log")).display());
            if !step(name, &line, &mode, &folder, &mut report)? {
                failed.push(name);
            }
            fs::write(&path, &report)?;
            // Nothing else can work on a machine that is not ready.
            if failed == ["machine"] {
                break;
            }
        }
        println!("{}", path.display());
        match failed.is_empty() {
            true => Ok(()),
            false => Err(format!("these steps failed: {}", failed.join(", ")).into()),
        }
    }
}

fn heading(mode: &str) -> String {
    let says = |program: &str, words: &str| {
        let output = Command::new(program).args(words.split(' ')).output();
        let text = output.map(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned());
        text.ok().filter(|text| !text.is_empty()).unwrap_or("unknown".into())
    };
    format!(
        "# fastsgx with SGX_MODE={mode}\n\n- Commit: {}\n- System: {}, {} CPUs\n- Compiler: {}\n",
        says("git", "describe --always --dirty"),
        says("uname", "-srm"),
        thread::available_parallelism().map_or(0, usize::from),
        says("rustc", "--version"),
    )
}

/// Runs cargo with the words of `line`, adds a section to `report`, and returns whether it passed.
fn step(name: &str, line: &str, mode: &str, folder: &Path, report: &mut String) -> Result<bool> {
    let [out, log] = ["out", "log"].map(|kind| folder.join(format!("{name}.{kind}")));
    let (subcommand, words) = line.split_once(' ').unwrap_or((line, ""));
    let mut command = cargo::command(subcommand);
    command.args(words.split(' ')).env("SGX_MODE", mode);
    command.stdout(File::create(&out)?).stderr(File::create(&log)?);
    let start = Instant::now();
    let passed = command.status()?.success();
    let verdict = if passed { "passed" } else { "FAILED" };
    let read = |path| fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let mut text = if name == "tests" { count_tests(&read(&out)?) } else { read(&out)? };
    if !passed {
        let log = read(&log)?;
        let lines = Vec::from_iter(log.lines());
        text += &lines[lines.len().saturating_sub(TAIL)..].join("\n");
    }
    let (seconds, text) = (start.elapsed().as_secs(), text.trim_end());
    write!(
        report,
        "\n## {name}: {verdict} in {seconds} s\n\n`cargo {line}`\n\n```text\n{text}\n```\n"
    )?;
    Ok(passed)
}

/// The failed tests in libtest's `output`, and how many passed.
fn count_tests(output: &str) -> String {
    let count =
        |line: &str| line.strip_prefix("test result: ")?.split(' ').nth(1)?.parse::<u32>().ok();
    let passed: u32 = output.lines().filter_map(count).sum();
    let failed = output.lines().filter(|line| line.ends_with("... FAILED"));
    failed.map(|line| format!("{line}\n")).chain([format!("{passed} passed\n")]).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn passes_are_summed_and_failures_are_named() {
        let output = "test a ... ok\ntest b ... FAILED\ntest result: FAILED. 1 passed; 1 failed\n\
                      test result: ok. 20 passed; 0 failed\n";
        assert_eq!(super::count_tests(output), "test b ... FAILED\n21 passed\n");
    }
}
