//! Refusing settings in the workspace's other manifests, where nothing would read them.

use anyhow::{Context, Error, Result};
use cargo_metadata::{Metadata, Package};
use fastsgx_host::settings::Settings;

use crate::project::declares_enclave;
use crate::shell;

pub fn check(metadata: &Metadata) -> Result<()> {
    let members = metadata.workspace_packages();
    let root = metadata.workspace_root.join("Cargo.toml");
    // A workspace's manifest may be no package's.
    let is_virtual = members.iter().all(|member| member.manifest_path != root);
    let manifests = members.iter().map(|member| (&member.manifest_path, is_trusted(member)));
    for (path, is_trusted) in manifests.chain(is_virtual.then_some((&root, false))) {
        let checked = Settings::check_place(&shell::read_text(path.as_ref())?, is_trusted);
        checked.map_err(Error::msg).with_context(|| path.to_string())?;
    }
    Ok(())
}

/// A program or a test counts too, since the embedded back end runs an enclave that is defined there.
fn is_trusted(package: &Package) -> bool {
    let mut sources = package.targets.iter().map(|it| shell::read_text(it.src_path.as_ref()));
    sources.any(|source| source.is_ok_and(|source| declares_enclave(&source)))
}
