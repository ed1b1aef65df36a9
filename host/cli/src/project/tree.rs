//! Asking cargo which packages a build holds, and with which features.
//!
//! `cargo metadata` cannot say: it merges the features of every member and every kind of dependency.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use anyhow::Result;
use cargo_metadata::Package;

use super::TARGET;
use crate::shell;

/// The packages of one build, without macros and the dependencies of build scripts.
pub struct Tree(BTreeMap<Listed, BTreeSet<String>>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Listed {
    name: String,
    version: String,
}

impl Tree {
    /// Runs `command`, which is a `cargo tree` that has chosen its packages and features.
    pub fn read(mut command: Command, dev_dependencies: bool) -> Result<Self> {
        command.args(["--target", TARGET, "--prefix=none", "--color=never", "--format={f}|{p}"]);
        command.arg("--edges=normal,no-proc-macro").args(dev_dependencies.then_some("--edges=dev"));
        let mut packages: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for line in shell::output(&mut command)?.lines() {
            // As in `alloc,std|serde v1.0.0 (*)`.
            let Some((features, package)) = line.split_once('|') else { continue };
            let Some((name, rest)) = package.split_once(" v") else { continue };
            let version = rest.split(' ').next().unwrap_or(rest);
            let listed = Listed { name: name.into(), version: version.into() };
            packages
                .entry(listed)
                .or_default()
                .extend(features.split_terminator(',').map(String::from));
        }
        Ok(Self(packages))
    }

    /// The features of `package`, if the build holds it.
    pub fn features(&self, package: &Package) -> Option<&BTreeSet<String>> {
        self.0.get(&Listed { name: package.name.to_string(), version: package.version.to_string() })
    }

    pub fn holds(&self, name: &str) -> bool {
        self.0.keys().any(|listed| listed.name == name)
    }
}
