//! `cargo xtask api`: compares the public API with its record in `api/`, one item a line.
//!
//! The lines come from `public-api`, the library of `cargo-public-api`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::{cargo, Result};

/// The crates that users import. `vault` stands for what `#[interface]` and `enclave!` generate.
const CRATES: &[&str] = &[
    "fastsgx",
    "fastsgx-attest",
    "fastsgx-bundle",
    "fastsgx-enclave",
    "fastsgx-heap",
    "fastsgx-host",
    "fastsgx-host-io",
    "fastsgx-io",
    "fastsgx-suvm",
    "vault",
];

/// Check that the public API is the one recorded in api/
#[derive(clap::Args)]
pub struct Api {
    /// Add new items to the record. An item that is gone or changed still fails
    #[arg(long)]
    record: bool,
}

impl Api {
    pub fn run(self) -> Result {
        let root = cargo::checkout()?;
        let target = root.join("target/api");
        let mut doc = cargo::command("doc");
        doc.args(["--locked", "--no-deps", "--lib", "--all-features", "--target-dir"]).arg(&target);
        doc.args(CRATES.iter().flat_map(|name| ["-p", name]));
        // rustdoc's JSON is unstable, and the pinned toolchain fixes its format.
        doc.env("RUSTC_BOOTSTRAP", "1").env("CARGO_PROFILE_DEV_OPT_LEVEL", "0");
        cargo::run(doc.env("RUSTDOCFLAGS", "-Zunstable-options --output-format=json"))?;

        let mut problems = Vec::new();
        for name in CRATES {
            let now = items(&target.join(format!("doc/{}.json", name.replace('-', "_"))))?;
            let file = root.join(format!("api/{name}.txt"));
            let recorded = fs::read_to_string(&file)
                .map_err(|error| format!("cannot read {}: {error}", file.display()))?;
            let found = differences(&recorded, &now, self.record);
            if self.record && found.is_empty() {
                fs::write(file, now)?;
            }
            problems.extend(found);
        }
        match problems.is_empty() {
            true => Ok(()),
            false => {
                Err(format!("the API differs from its record:\n{}", problems.join("\n")).into())
            }
        }
    }
}

/// The public items in rustdoc's `json`. Auto traits count, since a program may rely on `Send`.
fn items(json: &Path) -> Result<String> {
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?;
    let lines = api.items().map(|item| format!("{item}\n"));
    let unstable = |line: &String| line.contains("::Freeze ") || line.contains("::UnsafeUnpin ");
    Ok(lines.filter(|line| !unstable(line)).collect())
}

fn differences(recorded: &str, now: &str, may_grow: bool) -> Vec<String> {
    let [recorded, now] = [recorded, now].map(|text| BTreeSet::from_iter(text.lines()));
    let gone = recorded.difference(&now).map(|item| format!("gone, which breaks users: {item}"));
    let new = now.difference(&recorded).filter(|_| !may_grow);
    gone.chain(new.map(|item| format!("new, so run with --record: {item}"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_addition_must_be_recorded_and_a_change_cannot_be() {
        let counts = |now| [false, true].map(|grow| differences("fn a()\n", now, grow).len());
        assert_eq!(counts("fn a()\n"), [0, 0]);
        assert_eq!(counts("fn a()\nfn b()\n"), [1, 0]);
        assert_eq!(counts("fn a(u8)\n"), [2, 1]);
    }
}
