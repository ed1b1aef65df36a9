//! The user's workspace, and the enclaves that the chosen packages need.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{self, PathBuf};

use anyhow::{anyhow, bail, Context, Result};
use cargo_metadata::{DependencyKind, Metadata, MetadataCommand, Package, PackageId, TargetKind};
use fastsgx_host::settings::Settings;

use crate::cargo_args::CargoArgs;
use crate::{heap, shell};

pub const TARGET: &str = "x86_64-unknown-linux-gnu";

pub struct Project {
    pub root: PathBuf,
    pub target_dir: PathBuf,
    pub enclaves: Vec<Trusted>,
    /// What `cargo metadata` says of the workspace.
    pub metadata: Metadata,
}

/// A crate that uses `fastsgx::enclave!`.
pub struct Trusted {
    pub package: Package,
    pub settings: Settings,
    /// The `fastsgx` that it depends on.
    pub fastsgx: Package,
    /// The `fastsgx-heap` that it depends on, directly or not.
    pub heap: Option<Package>,
}

impl Project {
    pub fn read(args: &CargoArgs) -> Result<Self> {
        let mut command = MetadataCommand::new();
        let mut options = vec![format!("--filter-platform={TARGET}")];
        options.extend(args.offline.then(|| "--offline".into()));
        options.extend(args.features.iter().cloned());
        command.other_options(options);
        if let Some(manifest) = &args.manifest_path {
            command.manifest_path(manifest);
        }
        let metadata = command.exec()?;
        let mut enclaves = Vec::new();
        for package in needed(&metadata, chosen(&metadata, args)?) {
            enclaves.extend(Trusted::recognise(&metadata, package)?);
        }
        let mut names = BTreeSet::new();
        if let Some(twin) = enclaves.iter().find(|trusted| !names.insert(&trusted.package.name)) {
            bail!("two enclaves are named {}; depend on one version of it", twin.package.name);
        }
        let target_dir = match &args.target_dir {
            Some(folder) => path::absolute(folder)?,
            None => metadata.target_directory.clone().into(),
        };
        Ok(Self { root: metadata.workspace_root.clone().into(), target_dir, enclaves, metadata })
    }
}

/// The packages that cargo will work on, or more.
fn chosen<'a>(metadata: &'a Metadata, args: &CargoArgs) -> Result<Vec<&'a Package>> {
    if args.workspace || args.packages.iter().any(|name| name.contains(['*', '?', '[', '#'])) {
        let mut members = metadata.workspace_packages();
        members.retain(|member| !args.excluded.contains(&member.name));
        return Ok(members);
    }
    if args.packages.is_empty() {
        return Ok(metadata.workspace_default_packages());
    }
    let find = |spec: &String| {
        let name = spec.split('@').next().unwrap_or(spec);
        let package = metadata.packages.iter().find(|package| package.name == name);
        package
            .ok_or_else(|| anyhow!("there is no package `{name}` here; check the name after `-p`"))
    };
    args.packages.iter().map(find).collect()
}

/// `roots`, their test dependencies, and all that these depend on.
fn needed<'a>(metadata: &'a Metadata, roots: Vec<&'a Package>) -> Vec<&'a Package> {
    let nodes = metadata.resolve.iter().flat_map(|resolve| &resolve.nodes);
    let nodes: BTreeMap<_, _> = nodes.map(|node| (&node.id, node)).collect();
    let mut pending: Vec<&PackageId> = roots.iter().map(|root| &root.id).collect();
    let mut seen: BTreeSet<_> = pending.iter().copied().collect();
    while let Some(id) = pending.pop() {
        let is_root = roots.iter().any(|root| root.id == *id);
        for dependency in nodes.get(id).iter().flat_map(|node| &node.deps) {
            let normal =
                dependency.dep_kinds.iter().any(|kind| kind.kind == DependencyKind::Normal);
            if (normal || is_root) && seen.insert(&dependency.pkg) {
                pending.push(&dependency.pkg);
            }
        }
    }
    seen.into_iter().map(|id| &metadata[id]).collect()
}

impl Trusted {
    fn recognise(metadata: &Metadata, package: &Package) -> Result<Option<Self>> {
        let mut nodes = metadata.resolve.iter().flat_map(|resolve| &resolve.nodes);
        let mut dependencies =
            nodes.find(|node| node.id == package.id).into_iter().flat_map(|node| &node.deps);
        let fastsgx = dependencies.find(|dependency| metadata[&dependency.pkg].name == "fastsgx");
        // A static library is an enclave that its authors link themselves.
        let library = package
            .targets
            .iter()
            .find(|target| matches!(target.kind[..], [TargetKind::Lib | TargetKind::RLib]));
        let (Some(fastsgx), Some(library)) = (fastsgx, library) else { return Ok(None) };
        if !declares_enclave(&shell::read_text(library.src_path.as_ref())?) {
            return Ok(None);
        }
        let manifest = shell::read_text(package.manifest_path.as_ref())?;
        let settings = Settings::from_manifest(&manifest).map_err(anyhow::Error::msg);
        let settings = settings.with_context(|| package.manifest_path.to_string())?;
        let heap = needed(metadata, vec![package]).into_iter().find(|it| it.name == heap::CRATE);
        Ok(Some(Self {
            package: package.clone(),
            settings,
            fastsgx: metadata[&fastsgx.pkg].clone(),
            heap: heap.cloned(),
        }))
    }
}

/// Whether some line of a crate's root starts with a use of `enclave!`.
pub fn declares_enclave(source: &str) -> bool {
    source.lines().any(|line| {
        let line = line.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        line.split_once('!').is_some_and(|(path, _)| {
            path.rsplit("::").next().map(str::trim) == Some("enclave")
                && path.chars().all(|c| c.is_alphanumeric() || "_: ".contains(c))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::declares_enclave;

    #[test]
    fn only_a_real_use_of_the_macro_makes_an_enclave() {
        for source in
            ["fastsgx::enclave! { start: f }", "x\r\n  enclave!(start: f);", "::sgx::enclave! {"]
        {
            assert!(declares_enclave(source), "{source}");
        }
        for source in
            ["//! fastsgx::enclave! {}", "// enclave!", "my_enclave! {}", "f(\"enclave!\")"]
        {
            assert!(!declares_enclave(source), "{source}");
        }
    }
}
