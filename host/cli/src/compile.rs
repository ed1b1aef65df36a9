//! Compiling a trusted crate into a static library, as the user's cargo command would.

mod features;
mod generate;
mod rustflags;

use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{bail, Context, Result};
use cargo_metadata::diagnostic::Diagnostic;
use cargo_metadata::{Artifact, Message};

use crate::cargo_args::CargoArgs;
use crate::heap::Heap;
use crate::project::{Project, Trusted, TARGET};
use crate::{shell, wrapper};

pub struct Compiled<'a> {
    pub archive: PathBuf,
    /// The source files of the local packages in it.
    pub sources: Vec<PathBuf>,
    build: Build<'a>,
}

/// What one run of cargo made.
pub struct Output {
    pub archive: PathBuf,
    /// Each crate in the archive, by its name in code, with its `.rlib`.
    pub crates: Vec<(String, PathBuf)>,
}

/// A generated crate, and how to compile it.
struct Build<'a> {
    trusted: &'a Trusted,
    args: &'a CargoArgs,
    folder: PathBuf,
    target_dir: PathBuf,
    rustflags: Vec<String>,
    /// Those that the host's build turned on, as `package/feature`.
    features: Vec<String>,
}

pub fn compile<'a>(
    project: &'a Project,
    trusted: &'a Trusted,
    heap: Heap,
    args: &'a CargoArgs,
) -> Result<Compiled<'a>> {
    let Trusted { package, settings, .. } = trusted;
    let rustflags = rustflags::for_enclave(&project.host.rustflags, settings)?;
    let folder = project.target_dir.join("fastsgx/crates").join(package.name.as_str());
    let features = generate::generate(project, trusted, heap, args, &folder)?;
    if !args.quiet {
        features.report();
    }
    // Each set of flags has its own folder, or two enclaves would keep rebuilding each other's crates.
    let target_dir = project.target_dir.join("fastsgx").join(match settings.lvi_hardening {
        _ if !settings.cfg.is_empty() => format!("cargo-for-{}", package.name),
        true => "cargo-lvi".into(),
        false => "cargo".into(),
    });
    let build = Build { trusted, args, folder, target_dir, rustflags, features: features.names() };

    let mut cargo = build.command(&[])?;
    let Output { archive, .. } = build.run(cargo.args(args.quiet.then_some("--quiet")), true)?;
    let mut sources = vec![package.manifest_path.clone().into()];
    sources.extend(dependencies(&shell::read_text(&archive.with_extension("d"))?));
    sources.retain(|source: &PathBuf| !source.starts_with(&project.target_dir));
    Ok(Compiled { archive, sources, build })
}

impl Compiled<'_> {
    /// Compiles the same code with nothing inlined, so that each call stays in the crate that makes it.
    pub fn without_inlining(&self) -> Result<Output> {
        let mut cargo = self.build.command(&["-Copt-level=0"])?;
        let no_lto = format!("profile.{}.lto=false", self.build.args.profile_name);
        self.build.run(cargo.args(["--quiet", "--config", &no_lto]), false)
    }
}

impl Build<'_> {
    fn command(&self, more_flags: &[&str]) -> Result<Command> {
        let flags = self.rustflags.iter().map(String::as_str).chain(more_flags.iter().copied());
        let mut cargo = self.args.cargo_build(&self.folder, &self.target_dir);
        cargo.args(["--target", TARGET]);
        cargo.env("CARGO_ENCODED_RUSTFLAGS", Vec::from_iter(flags).join("\x1f"));
        cargo.env("CARGO_BUILD_DEP_INFO_BASEDIR", "/");
        wrapper::install(&mut cargo)?;
        Ok(cargo)
    }

    fn run(&self, cargo: &mut Command, shows_diagnostics: bool) -> Result<Output> {
        let mut child = cargo.stdout(Stdio::piped()).spawn().context("could not run cargo")?;
        let messages = BufReader::new(child.stdout.take().context("no pipe")?);
        let (mut archive, mut crates, mut needs_std) = (None, Vec::new(), None);
        for message in Message::parse_stream(messages) {
            match message? {
                Message::CompilerArtifact(artifact) => {
                    archive = self.library(&artifact, "a").or(archive);
                    let library = self.library(&artifact, "rlib");
                    crates.extend(library.map(|library| (artifact.target.name, library)));
                }
                Message::CompilerMessage(compiler) => {
                    match user_of_std(&compiler.message, self.trusted) {
                        Some(user) => needs_std = Some(user),
                        None if !shows_diagnostics || is_lvi_warning(&compiler.message) => {}
                        None => eprint!("{}", compiler.message.rendered.unwrap_or_default()),
                    }
                }
                _ => {}
            }
        }
        let succeeded = child.wait()?.success();
        let name = &self.trusted.package.name;
        let or_a_feature = match self.features.join(", ") {
            features if features.is_empty() => features,
            features => format!(
                ", or, if the cause is a feature for the host alone (among {features}), make that \
                 feature turn on one named `std`"
            ),
        };
        match (archive.filter(|_| succeeded), needs_std) {
            (Some(archive), _) => Ok(Output { archive, crates }),
            (_, Some(user)) if user == name.replace('-', "_") => bail!(
                "{name} uses `std`, which an enclave lacks; put `#![no_std]` at the top of its \
                 lib.rs{or_a_feature}"
            ),
            (_, Some(user)) => bail!(
                "{name} pulls in `std` through `{user}`; turn that crate's `std` feature off \
                 (`default-features = false`), or replace it{or_a_feature}"
            ),
            _ => bail!("could not compile {name} as an enclave"),
        }
    }

    /// The artifact's file of one kind, unless it is for a macro or a build script.
    fn library(&self, artifact: &Artifact, extension: &str) -> Option<PathBuf> {
        let inside = self.target_dir.join(TARGET);
        let mut files = artifact.filenames.iter().filter(|file| file.starts_with(&inside));
        files.find(|file| file.extension() == Some(extension)).map(PathBuf::from)
    }
}

/// The crate that rustc blames for a second panic handler, which is `std`'s.
fn user_of_std(diagnostic: &Diagnostic, trusted: &Trusted) -> Option<String> {
    diagnostic.code.as_ref().filter(|code| code.code == "E0152")?;
    let note = |note: &Diagnostic| {
        let (_, rest) = note.message.split_once("crate `std` (which `")?;
        rest.split('`').next().map(String::from)
    };
    let user = diagnostic.children.iter().find_map(note)?;
    Some(if user == "trusted" { trusted.package.name.replace('-', "_") } else { user })
}

/// rustc calls these features unstable, once for each crate, and honours them.
fn is_lvi_warning(diagnostic: &Diagnostic) -> bool {
    diagnostic.message.contains("`-Ctarget-feature`: `lvi-")
}

/// The prerequisites in one of cargo's dep-info files, where a space in a name has a backslash.
fn dependencies(rule: &str) -> Vec<PathBuf> {
    let rule = rule.replace("\\ ", "\0");
    let files = rule.lines().next().unwrap_or_default().split(' ').skip(1);
    files.map(|file| Path::new("/").join(file.replace('\0', " "))).collect()
}
