//! `cargo xtask loom`: runs the queue's models, and then shows that they can fail.
//!
//! Both steps use a copy of the crate under `target/loom`, so the working tree is never changed. The
//! first runs the copy as it is. The second builds every mutation into it at once, each behind a
//! switch, and turns them on one at a time.

mod mutations;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use self::mutations::{Mutation, MUTATIONS};
use crate::{cargo, Result};

/// The variable that holds the index of the mutation to turn on.
const SWITCH: &str = "FASTSGX_MUTATION";

/// Run the queue's loom models, then check that they catch deliberate faults
#[derive(clap::Args)]
pub struct Loom {
    /// Only the models whose name holds this, and their mutations
    #[arg(default_value = "", hide_default_value = true)]
    filter: String,
}

impl Loom {
    pub fn run(self) -> Result {
        let copy = Scratch::new()?;
        // Before the slow part, so that a mutation that has gone stale is reported at once.
        let mutated = copy.mutated_sources()?;
        cargo::run(copy.test().arg(&self.filter))?;
        for (file, source) in mutated {
            fs::write(copy.source(file), source)?;
        }
        cargo::run(copy.test().arg("--no-run"))?;
        let mut survivors = Vec::new();
        for (index, mutation) in MUTATIONS.iter().enumerate() {
            let Mutation { fault, model, .. } = mutation;
            if model.contains(&self.filter) {
                match copy.failure_with(index, model)? {
                    Some(panic) => println!("caught: {fault}\n    {model}: {panic}"),
                    None => survivors.push(format!("{model} does not notice when {fault}")),
                }
            }
        }
        match survivors.is_empty() {
            true => Ok(()),
            false => Err(survivors.join("\n").into()),
        }
    }
}

impl Mutation {
    /// Puts `old` behind switch number `index`. The other branch is a placeholder, so that no later
    /// mutation finds its own `old` in this one's `new`.
    fn add_switch(&self, source: &mut String, index: usize) -> Result {
        let Self { file, function, old, .. } = self;
        let signature =
            ["(", "<"].iter().find_map(|next| source.find(&format!("fn {function}{next}")));
        let start = signature.ok_or(format!("{file} has no function `{function}`"))?;
        let end = source[start..].find(" fn ").map_or(source.len(), |len| start + len);
        let body = &source[start..end];
        let count = body.matches(old).count();
        if count != 1 {
            return Err(format!(
                "`{function}` in {file} must hold `{old}` once, not {count} times"
            )
            .into());
        }
        let switch = format!(
            "(if crate::is_mutation_on({index}) {{ {} }} else {{ {old} }})",
            placeholder(index)
        );
        source.replace_range(start..end, &body.replace(old, &switch));
        Ok(())
    }
}

fn placeholder(index: usize) -> String {
    format!("@{index}@")
}

/// A workspace that holds only a copy of the queue.
struct Scratch(PathBuf);

impl Scratch {
    fn new() -> Result<Self> {
        let root = cargo::checkout()?;
        let folder = root.join("target/loom/copy");
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        copy_folder(&root.join("crates/queue"), &folder.join("crates/queue"))?;
        fs::copy(root.join("Cargo.lock"), folder.join("Cargo.lock"))?;
        let manifest = fs::read_to_string(root.join("Cargo.toml"))?;
        let (_, inherited) = manifest
            .split_once("[workspace.package]")
            .ok_or("Cargo.toml has no [workspace.package]")?;
        let manifest = format!(
            "[workspace]\nresolver = \"2\"\nmembers = [\"crates/queue\"]\n\n\
             [workspace.package]{inherited}\n\
             [profile.release.package.fastsgx-queue]\nopt-level = 1\nincremental = true\n"
        );
        fs::write(folder.join("Cargo.toml"), manifest)?;
        Ok(Self(folder))
    }

    fn source(&self, file: &str) -> PathBuf {
        self.0.join("crates/queue/src").join(file)
    }

    fn test(&self) -> Command {
        let mut command = cargo::command("test");
        command.args(["--release", "--lib", "--target-dir", ".."]).current_dir(&self.0);
        command.env("RUSTFLAGS", "--cfg loom").env_remove("CARGO_ENCODED_RUSTFLAGS");
        // The mutations are small changes, so this build is incremental even where others are not.
        command.env("RUST_BACKTRACE", "0").env_remove("CARGO_INCREMENTAL");
        command
    }

    /// The text of each file that the mutations change.
    fn mutated_sources(&self) -> Result<BTreeMap<&'static str, String>> {
        let mut sources = BTreeMap::new();
        for file in MUTATIONS.iter().map(|mutation| mutation.file) {
            let mut source = fs::read_to_string(self.source(file))?;
            let ours =
                || MUTATIONS.iter().enumerate().filter(|(_, mutation)| mutation.file == file);
            for (index, mutation) in ours() {
                mutation.add_switch(&mut source, index)?;
            }
            for (index, mutation) in ours() {
                source = source.replace(&placeholder(index), mutation.new);
            }
            sources.insert(file, source);
        }
        let root = fs::read_to_string(self.source("lib.rs"))?;
        let switch = format!(
            "fn is_mutation_on(index: usize) -> bool {{
                static ON: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
                index == *ON.get_or_init(|| std::env::var({SWITCH:?}).unwrap().parse().unwrap())
            }}"
        );
        sources.insert("lib.rs", format!("#![allow(unused)]\n{root}{switch}"));
        Ok(sources)
    }

    /// Runs `model` with mutation number `index` on, and returns the panic's message if it fails.
    fn failure_with(&self, index: usize, model: &str) -> Result<Option<String>> {
        let mut test = self.test();
        // A deadlock aborts the process, which would lose any output that was captured.
        test.args(["--", "--exact", &format!("tests::models::{model}"), "--nocapture"]);
        let run = test.env(SWITCH, index.to_string()).output()?;
        if !String::from_utf8_lossy(&run.stdout).contains("running 1 test") {
            return Err(format!("the model {model} did not run").into());
        }
        let errors = String::from_utf8_lossy(&run.stderr);
        let panic = errors.lines().skip_while(|line| !line.contains("panicked at")).nth(1);
        Ok(panic.filter(|_| !run.status.success()).map(String::from))
    }
}

/// The copies get new modification times, so cargo cannot take an earlier mutant for current.
fn copy_folder(from: &Path, to: &Path) -> Result {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_folder(&entry.path(), &target)?;
        } else {
            fs::write(target, fs::read(entry.path())?)?;
        }
    }
    Ok(())
}
