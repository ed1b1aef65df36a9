//! Compiling a trusted crate into a static library.
//!
//! A generated crate owns the panic handler and the allocator. It is a workspace of its own, so
//! that no feature that the host turns on reaches the enclave.

use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{bail, Context, Result};
use cargo_metadata::diagnostic::Diagnostic;
use cargo_metadata::{Message, Package};
use toml::{toml, Table, Value};

use crate::cargo_args::CargoArgs;
use crate::heap::{self, Heap};
use crate::project::{Project, Trusted, TARGET};
use crate::{link, lockfile, shell, wrapper};

const RUNTIME: &str = "fastsgx-enclave";

pub struct Compiled {
    pub archive: PathBuf,
    /// The source files of the local packages in it.
    pub sources: Vec<PathBuf>,
    /// Whatever else decides the linked enclave. When it changes, the enclave must be linked again.
    pub fingerprint: String,
}

pub fn compile(
    project: &Project,
    trusted: &Trusted,
    heap: Heap,
    args: &CargoArgs,
) -> Result<Compiled> {
    let name = &trusted.package.name;
    let folder = project.target_dir.join("fastsgx/crates").join(name.as_str());
    generate(project, trusted, heap, &folder)?;

    // Every CPU with SGX has these, and a crate that is told so neither probes nor uses tables.
    let mut flags = vec!["-Crelocation-model=pie", "-Ctarget-feature=+aes,+pclmulqdq,+rdrand"];
    // Each set of flags has its own folder, or two enclaves would keep rebuilding each other's crates.
    let mut target_dir = project.target_dir.join("fastsgx/cargo");
    if trusted.settings.lvi_hardening {
        flags.push("-Ctarget-feature=+lvi-cfi,+lvi-load-hardening");
        target_dir.set_file_name("cargo-lvi");
    }
    let own = &trusted.settings.cfg;
    if !own.is_empty() {
        target_dir.set_file_name(format!("cargo-for-{name}"));
    }
    // Its other back ends probe the CPU.
    let serial = (!own.iter().any(|option| option.starts_with("curve25519_dalek_backend=")))
        .then_some(r#"curve25519_dalek_backend="serial""#);
    flags.extend(own.iter().map(String::as_str).chain(serial).flat_map(|option| ["--cfg", option]));
    let mut cargo = shell::cargo();
    cargo
        .current_dir(&project.root)
        .args(["build", "--message-format=json", "--target", TARGET, "--manifest-path"])
        .arg(folder.join("Cargo.toml"))
        .arg("--target-dir")
        .arg(target_dir)
        .args((args.profile != "debug").then_some("--release"))
        .args(args.offline.then_some("--offline"))
        .args(args.quiet.then_some("--quiet"))
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .env("CARGO_INCREMENTAL", "0")
        .stdout(Stdio::piped());
    wrapper::install(&mut cargo)?;

    let mut child = cargo.spawn().context("could not run cargo")?;
    let (mut archive, mut needs_std) = (None, None);
    let mut sources = vec![trusted.package.manifest_path.clone().into()];
    for message in Message::parse_stream(BufReader::new(child.stdout.take().context("no pipe")?)) {
        match message? {
            Message::CompilerArtifact(artifact) => {
                let library =
                    artifact.filenames.into_iter().find(|file| file.extension() == Some("a"));
                archive = library.map(PathBuf::from).or(archive);
            }
            Message::CompilerMessage(compiler) => match user_of_std(&compiler.message, trusted) {
                Some(user) => needs_std = Some(user),
                None if is_lvi_warning(&compiler.message) => {}
                None => eprint!("{}", compiler.message.rendered.unwrap_or_default()),
            },
            _ => {}
        }
    }
    let succeeded = child.wait()?.success();
    match (archive.filter(|_| succeeded), needs_std) {
        (Some(archive), _) => {
            sources.extend(dependencies(&shell::read_text(&archive.with_extension("d"))?));
            sources.retain(|source| !source.starts_with(&project.target_dir));
            Ok(Compiled { archive, sources, fingerprint: link::compiler_version()? })
        }
        (_, Some(user)) if user == name.replace('-', "_") => {
            bail!("{name} uses `std`, which an enclave lacks; put `#![no_std]` at the top of its lib.rs")
        }
        (_, Some(user)) => bail!(
            "{name} pulls in `std` through `{user}`; turn that crate's `std` feature off \
             (`default-features = false`), or replace it"
        ),
        _ => bail!("could not compile {name} as an enclave"),
    }
}

fn generate(project: &Project, trusted: &Trusted, heap: Heap, folder: &Path) -> Result<()> {
    let Trusted { package, settings, fastsgx, .. } = trusted;
    let (name, version) = (format!("{}-sgx", package.name), package.version.to_string());
    let mut user = itself(package)?;
    user.insert("features".into(), settings.features.clone().into());
    let mut dependencies = Table::from_iter([("trusted".into(), user.into())]);
    dependencies.insert(RUNTIME.into(), beside(fastsgx, RUNTIME, "../../enclave")?.into());
    let mut unlocked = vec![RUNTIME];
    if let Some(features) = heap.features() {
        // Trusted code can read the stats only through the very same package.
        let mut table = match &trusted.heap {
            Some(package) => itself(package)?,
            None => beside(fastsgx, heap::CRATE, "../heap")?,
        };
        table.insert("features".into(), features.into());
        dependencies.insert(heap::CRATE.into(), table.into());
        unlocked.extend(trusted.heap.is_none().then_some(heap::CRATE));
    }
    let patch = patches(&project.root)?;
    let manifest = toml! {
        [package]
        name = name
        version = version
        edition = "2021"

        [lib]
        path = "lib.rs"
        crate-type = ["staticlib"]

        [profile.dev]
        panic = "abort"
        opt-level = 1
        debug = "line-tables-only"

        [profile.release]
        panic = "abort"
        lto = true
        codegen-units = 1

        [workspace]
    };
    let mut manifest = manifest;
    manifest.insert("dependencies".into(), dependencies.into());
    manifest.insert("patch".into(), patch.into());
    shell::write(&folder.join("Cargo.toml"), manifest.to_string())?;
    let (stack, reveal) = (settings.stack, settings.reveal_panics);
    let start = format!(
        "#![no_std]\nfastsgx_enclave::standalone!(trusted, stack: {stack}, reveal_panics: {reveal}"
    );
    let source = match heap.allocator() {
        Some(allocator) => format!("{start}, without_allocator);\n{allocator}"),
        None => format!("{start});\n"),
    };
    shell::write(&folder.join("lib.rs"), source)?;
    lockfile::copy(&project.root, fastsgx, &unlocked, folder)
}

fn itself(package: &Package) -> Result<Table> {
    dependency(package, &package.name, package.manifest_path.parent().map(Into::into))
}

/// A dependency on our package `name`. Among unpacked packages it is alongside `fastsgx`.
fn beside(fastsgx: &Package, name: &str, in_checkout: &str) -> Result<Table> {
    let nearby = [in_checkout.into(), format!("../{name}-{}", fastsgx.version)];
    let nearby = nearby
        .iter()
        .find_map(|path| fastsgx.manifest_path.parent()?.join(path).canonicalize().ok());
    dependency(fastsgx, name, nearby)
}

/// A dependency on package `name`, from wherever `like` came from.
fn dependency(like: &Package, name: &str, path: Option<PathBuf>) -> Result<Table> {
    let mut table = Table::from_iter([("package".into(), name.into())]);
    let mut set = |key: &str, value: &str| table.insert(key.into(), value.into());
    let source = like.source.as_ref().map(|source| source.repr.as_str());
    if let Some(git) = source.and_then(|source| source.strip_prefix("git+")) {
        let git = git.split('#').next().unwrap_or(git);
        let (url, query) = git.split_once('?').unwrap_or((git, ""));
        set("git", url);
        query.split_once('=').map(|(kind, reference)| set(kind, &reference.replace("%2F", "/")));
    } else if let Some(source) = &like.source {
        set("version", &format!("={}", like.version));
        if !source.is_crates_io() {
            set("registry-index", source.repr.trim_start_matches("registry+"));
        }
    } else {
        let path = path.with_context(|| format!("{name} is not beside {}", like.manifest_path))?;
        set("path", &path.to_string_lossy());
    }
    Ok(table)
}

/// The workspace's `[patch]` tables, with their paths made absolute.
fn patches(root: &Path) -> Result<Table> {
    let manifest = shell::read_text(&root.join("Cargo.toml"))?;
    let mut manifest: Table = manifest.trim_start_matches('\u{feff}').parse()?;
    let Some(Value::Table(mut patch)) = manifest.remove("patch") else { return Ok(Table::new()) };
    let sources = patch.iter_mut().filter_map(|(_, source)| source.as_table_mut());
    for (_, entry) in sources.flatten() {
        if let Some(Value::String(path)) = entry.get_mut("path") {
            *path = root.join(&*path).to_string_lossy().into_owned();
        }
    }
    Ok(patch)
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
    files.map(|file| file.replace('\0', " ").into()).collect()
}
