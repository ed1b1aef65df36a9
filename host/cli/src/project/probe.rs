//! Learning how cargo will compile the host, by having it build an empty workspace.
//!
//! The answer depends on the manifest, the configuration files, the environment and the command line,
//! and no stable command prints it. So the empty workspace gets the user's profiles, and an empty
//! member for each of the user's.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{bail, Context, Result};
use cargo_metadata::{ArtifactProfile, Message, Package};
use toml::{toml, Table};

use super::TARGET;
use crate::cargo_args::CargoArgs;
use crate::project::profiles;
use crate::shell;

const PROBE: &str = "fastsgx-probe";

const BUILD_SCRIPT: &str = r#"//! Reports what cargo tells a build script.
fn main() {
    for name in ["TARGET", "CARGO_ENCODED_RUSTFLAGS"] {
        println!("cargo:rustc-env=HOST_{name}={}", std::env::var(name).unwrap_or_default());
    }
}
"#;

#[derive(Default)]
pub struct HostBuild {
    /// The folder in which the host's programs will be.
    pub programs: PathBuf,
    pub rustflags: Vec<String>,
    /// The profile of each workspace member in the build, by its name.
    pub members: BTreeMap<String, ArtifactProfile>,
}

impl HostBuild {
    pub fn probe(
        args: &CargoArgs,
        manifest: &Table,
        members: &[&Package],
        target_dir: &Path,
    ) -> Result<Self> {
        let folder = target_dir.join("fastsgx/probe");
        shell::write(&folder.join("build.rs"), BUILD_SCRIPT)?;
        // Two runs at once would share the folder.
        let lock = File::create(folder.join("lock"))?;
        lock.lock()?;
        write_workspace(&folder, manifest, members)?;

        let built = folder.join("target");
        let mut cargo = args.cargo_build(&folder, &built);
        cargo.args(["--workspace", "--keep-going", "--quiet"]);
        cargo.args(args.targets.iter().flat_map(|target| ["--target", target]));
        let output = cargo.output().context("could not run cargo")?;

        let (mut host, mut errors) = (Self::default(), String::new());
        for message in Message::parse_stream(&*output.stdout) {
            match message? {
                Message::BuildScriptExecuted(script) => host.read_variables(script.env)?,
                Message::CompilerArtifact(artifact) if artifact.target.is_lib() => {
                    if artifact.target.name == PROBE.replace('-', "_") {
                        let programs = artifact.filenames.first().and_then(|file| file.parent());
                        host.programs =
                            target_dir.join(programs.context("no file")?.strip_prefix(&built)?);
                    } else if let Some(name) = artifact.manifest_path.iter().nth_back(1) {
                        host.members.insert(name.into(), artifact.profile);
                    }
                }
                Message::CompilerMessage(compiler) => errors.extend(compiler.message.rendered),
                _ => {}
            }
        }
        if !output.status.success() {
            errors += &String::from_utf8_lossy(&output.stderr);
            bail!("cargo cannot build with this profile and configuration:\n{}", errors.trim());
        }
        Ok(host)
    }

    fn read_variables(&mut self, variables: Vec<(String, String)>) -> Result<()> {
        for (name, value) in variables {
            match name.as_str() {
                "HOST_TARGET" if value != TARGET => bail!(
                    "cargo would build the host for {value}, where it cannot load an enclave; set \
                     `--target` or `build.target` to {TARGET}"
                ),
                "HOST_CARGO_ENCODED_RUSTFLAGS" => {
                    self.rustflags = value.split_terminator('\x1f').map(String::from).collect();
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn write_workspace(folder: &Path, manifest: &Table, members: &[&Package]) -> Result<()> {
    let package = |name: &str, version: String, source: &str| {
        toml! {
            [package]
            name = name
            version = version
            edition = "2021"

            [lib]
            path = source
        }
    };
    let mut paths = Vec::new();
    for member in members {
        let path = format!("members/{}", member.name);
        let empty = package(&member.name, member.version.to_string(), "../../lib.rs");
        shell::write(&folder.join(&path).join("Cargo.toml"), empty.to_string())?;
        paths.push(path);
    }
    let mut root = package(PROBE, "0.0.0".into(), "lib.rs");
    root.insert("workspace".into(), toml! { members = paths }.into());
    root.insert("profile".into(), profiles::with_defaults(manifest).into());
    shell::write(&folder.join("Cargo.toml"), root.to_string())?;
    shell::write(&folder.join("lib.rs"), "//! Nothing.\n").map(drop)
}
