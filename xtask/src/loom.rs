//! `cargo xtask loom`: runs the queue's models, and then shows that they can fail.
//!
//! Both steps use a copy of the crate under `target/loom`, so the working tree is never changed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{cargo, Result};

/// Run the queue's loom models, then check that they catch deliberate faults
#[derive(clap::Args)]
pub struct Loom {
    /// Only the models whose name holds this, and their mutations
    #[arg(default_value = "", hide_default_value = true)]
    filter: String,
}

/// A deliberate fault, and the model that must catch it.
struct Mutation {
    fault: &'static str,
    file: &'static str,
    old: &'static str,
    new: &'static str,
    model: &'static str,
}

const MUTATIONS: &[Mutation] = &[
    Mutation {
        fault: "reclaiming ignores hazard pointers",
        file: "channel/hazard.rs",
        old: "class.block(index).raw() == hazard",
        new: "class.block(index).raw() == hazard && false",
        model: "a_segment_is_not_reused_under_a_sender",
    },
    Mutation {
        fault: "a hazard pointer is not confirmed",
        file: "channel/hazard.rs",
        old: "(self.at(source).load() == link).then_some(segment)",
        new: "Some(segment)",
        model: "a_segment_is_not_reused_under_a_sender",
    },
    Mutation {
        fault: "a receiver sets no hazard pointer",
        file: "channel/receiver.rs",
        old: "shared.protect(hazard, channel.word(HEAD))?;",
        new: "shared.protect(hazard, channel.word(HEAD))?; shared.at(hazard).swap(0);",
        model: "a_segment_is_not_reused_under_a_receiver",
    },
    Mutation {
        fault: "a wake never reaches the OS",
        file: "wait/event.rs",
        old: "self.os.wake(record.word(FUTEX).0);",
        new: "",
        model: "an_arrival_wakes_a_sleeper",
    },
    Mutation {
        fault: "room wakes no sender",
        file: "channel/receiver.rs",
        old: "shared.wake_all(channel.word(ROOM));",
        new: "",
        model: "room_wakes_a_sender",
    },
    Mutation {
        fault: "a wake is not passed on",
        file: "port/wait.rs",
        old: "self.pass_on(shared, select);",
        new: "",
        model: "one_wake_for_a_batch_is_passed_on",
    },
    Mutation {
        fault: "a message overtakes one that was set aside",
        file: "port/receive.rs",
        old: "if !self.side.set_aside.is_empty() {",
        new: "if false {",
        model: "no_message_overtakes_one_that_has_been_set_aside",
    },
    Mutation {
        fault: "a segment laps although a slot was skipped",
        file: "channel/sender.rs",
        old: "shared.at(segment.has_skips()).load() == 0",
        new: "true",
        model: "a_skipped_sender_writes_into_no_later_lap",
    },
    Mutation {
        fault: "a segment laps before it is drained",
        file: "channel/sender.rs",
        old: "shared.at(self.segment.taken()).load() == limit",
        new: "true",
        model: "a_receiver_that_is_lapped_takes_nothing_twice_or_torn",
    },
    Mutation {
        fault: "a lap overwrites a link",
        file: "channel/sender.rs",
        old: "shared.at(segment.next()).cas(segment.open(), lapped)",
        new: "shared.at(segment.next()).swap(lapped)",
        model: "a_lap_that_races_a_link_loses_nothing",
    },
    Mutation {
        fault: "closing leaves the last segment open",
        file: "channel/state.rs",
        old: "self.at(segment.next()).cas(segment.open(), segment.closed());",
        new: "break;",
        model: "closing_against_a_sender_frees_each_payload_once",
    },
    Mutation {
        fault: "closing leaves a new lap's slots vacant",
        file: "channel/state.rs",
        old: "segment.skip(slot);",
        new: "",
        model: "closing_against_a_lap_frees_each_payload_once",
    },
    Mutation {
        fault: "a replier reads the flags with no fence",
        file: "calls/cell.rs",
        old: "self.flags(ticket).add(0)",
        new: "self.flags(ticket).load()",
        model: "calls::a_reply_wakes_its_caller",
    },
    Mutation {
        fault: "a mark is narrowed with no fence",
        file: "calls/mark.rs",
        old: "swap(mark.to_word(mailbox));",
        new: "store(mark.to_word(mailbox));",
        model: "calls::a_call_is_seen_by_a_worker_that_leaves_or_else_is_scheduled",
    },
    Mutation {
        fault: "a mailbox shrinks over a sender's claim",
        file: "channel/receiver.rs",
        old: "count != limit && !shared.at(segment.claimed()).cas(count, limit)",
        new: "shared.at(segment.claimed()).swap(limit) == u64::MAX - count",
        model: "calls::a_mailbox_that_shrinks_under_a_sender_loses_nothing",
    },
];

impl Loom {
    pub fn run(self) -> Result {
        let copy = Scratch::new()?;
        // Before the slow part, so that a mutation that has gone stale is reported at once.
        for mutation in MUTATIONS {
            mutation.apply(&fs::read_to_string(copy.source(mutation.file))?)?;
        }
        cargo::run(copy.test().arg(&self.filter))?;
        MUTATIONS
            .iter()
            .filter(|mutation| mutation.model.contains(&self.filter))
            .try_for_each(|mutation| copy.require_failure(mutation))
    }
}

impl Mutation {
    fn apply(&self, source: &str) -> Result<String> {
        let Self { file, old, new, .. } = self;
        match source.matches(old).count() {
            1 => Ok(source.replace(old, new)),
            count => Err(format!("{file} must hold `{old}` once, not {count} times").into()),
        }
    }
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
        // Each mutation is a small change, so this build is incremental even where others are not.
        command.env("RUST_BACKTRACE", "0").env_remove("CARGO_INCREMENTAL");
        command
    }

    fn require_failure(&self, mutation: &Mutation) -> Result {
        let Mutation { fault, model, .. } = mutation;
        let path = self.source(mutation.file);
        let original = fs::read_to_string(&path)?;
        fs::write(&path, mutation.apply(&original)?)?;

        let build = self.test().arg("--no-run").output()?;
        if !build.status.success() {
            let errors = String::from_utf8_lossy(&build.stderr);
            return Err(format!("the mutation \"{fault}\" does not compile:\n{errors}").into());
        }
        // A deadlock aborts the process, which would lose any output that was captured.
        let name = format!("tests::models::{model}");
        let run = self.test().args(["--", "--exact", &name, "--nocapture"]).output()?;
        if !String::from_utf8_lossy(&run.stdout).contains("running 1 test") {
            return Err(format!("the model {model} did not run").into());
        }
        let errors = String::from_utf8_lossy(&run.stderr);
        let panic = errors.lines().skip_while(|line| !line.contains("panicked at")).nth(1);
        let Some(panic) = panic.filter(|_| !run.status.success()) else {
            return Err(format!("{model} does not notice when {fault}").into());
        };
        println!("caught: {fault}\n    {model}: {panic}");
        Ok(fs::write(path, original)?)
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
