//! Finding settings that stand where nothing reads them. Cargo passes over these, or only warns.

use std::fs;
use std::path::Path;

use toml::{Table, Value};

use super::{canonical, heap, parse, NAMES};

/// The one table that is read, in a trusted crate's manifest.
const PLACE: [&str; 3] = ["package", "metadata", "fastsgx"];

/// Cargo's tables whose keys are names of crates, features, targets and lints.
const OF_NAMES: [&str; 8] = [
    "dependencies",
    "dev-dependencies",
    "build-dependencies",
    "features",
    "patch",
    "replace",
    "target",
    "lints",
];

/// Fails if `manifest` has settings anywhere but in their place, which only a trusted crate has.
pub(super) fn check(manifest: &Table, is_trusted: bool) -> Result<(), String> {
    let Some(stray) = find(manifest, &[], is_trusted) else { return Ok(()) };
    let whose = if is_trusted { "" } else { " in the Cargo.toml of each trusted crate" };
    Err(format!("nothing reads {stray} here; settings go under [package.metadata.fastsgx]{whose}"))
}

/// Checks the manifest of the host's package, in `folder`, and those above it up to its workspace's.
/// `trusted` is the manifest of the enclave that it loads.
pub(super) fn check_host(folder: &Path, trusted: &str) -> Result<(), String> {
    for folder in folder.ancestors() {
        let read = |file| fs::read_to_string(folder.join(file)).unwrap_or_default();
        let text = read("Cargo.toml");
        let Ok(manifest) = parse(&text) else { continue };
        // Only cargo knows a package's targets, so one that may hold an enclave is taken to.
        let is_trusted = text == trusted
            || manifest.contains_key("lib")
            || ["src/lib.rs", "src/main.rs"].iter().any(|file| read(file).contains("enclave!"));
        check(&manifest, is_trusted)
            .map_err(|problem| format!("{}: {problem}", folder.join("Cargo.toml").display()))?;
        if manifest.contains_key("workspace") {
            break;
        }
    }
    Ok(())
}

/// Describes the first misplaced table or setting within `table`, which is at `path`.
fn find(table: &Table, path: &[&str], is_trusted: bool) -> Option<String> {
    table.iter().find_map(|(key, value)| {
        let name = canonical(key);
        let own_path = [path, &[key]].concat();
        if is_trusted && own_path == PLACE || OF_NAMES.contains(&name.as_str()) {
            return None;
        }
        let tables: Vec<&Table> = match value {
            Value::Array(items) => items.iter().filter_map(Value::as_table).collect(),
            other => other.as_table().into_iter().collect(),
        };
        if tables.is_empty() {
            let is_setting = NAMES.iter().chain(&heap::NAMES).any(|setting| *setting == name);
            return is_setting.then(|| match path {
                [] => format!("`{key}`"),
                _ => format!("`{key}` under {}", header(path)),
            });
        }
        // Profiles, and the packages within them, have names of the user's choosing.
        if resembles_ours(&name) && path.first() != Some(&"profile") {
            return Some(header(&own_path));
        }
        // Another tool may have a `heap` or a `product-id` of its own.
        let is_another_tools =
            path.last() == Some(&"metadata") && !["sgx", "enclave"].contains(&name.as_str());
        let ours = tables.into_iter().filter(|_| !is_another_tools);
        ours.into_iter().find_map(|table| find(table, &own_path, is_trusted))
    })
}

fn resembles_ours(name: &str) -> bool {
    let letters = name.trim_start_matches("cargo").replace(['-', ' '], "");
    letters.contains("fastsgx") || strsim::damerau_levenshtein(&letters, "fastsgx") <= 1
}

/// A table's header. A key with a dot in it keeps its quotes, which are then the mistake.
fn header(path: &[&str]) -> String {
    let show = |key: &&str| if key.contains('.') { format!("{key:?}") } else { key.to_string() };
    format!("[{}]", path.iter().map(show).collect::<Vec<_>>().join("."))
}

#[cfg(test)]
mod tests {
    use crate::settings::Settings;

    const REMEDY: &str = "here; settings go under [package.metadata.fastsgx]";

    #[test]
    fn a_misplaced_or_misspelt_table_is_named() {
        for table in [
            "workspace.metadata.fastsgx",
            "workspace.package.metadata.fastsgx",
            "workspace.fastsgx",
            "metadata.fastsgx",
            "fastsgx",
            "package.fastsgx",
            "package.metdata.fastsgx",
            "packages.metadata.fastsgx",
            "Package.Metadata.fastsgx",
            "lib.metadata.fastsgx",
            "tool.fastsgx",
            "\"package.metadata.fastsgx\"",
            "package.metadata.cargo-fastsgx",
            "package.metadata.cargo_fastsxg",
            "package.metadata.fastsgx-enclave",
            "package.metadata.fast-sgx",
            "package.metadata.FastSGX",
            "package.metadata.fastsxg",
        ] {
            let manifest = format!("[package.metadata.fastsgx]\n[{table}]\nsecurity-versoin = 5");
            let expected = format!("nothing reads [{table}] {REMEDY}");
            assert_eq!(Settings::from_manifest(&manifest), Err(expected));
        }
    }

    #[test]
    fn a_setting_under_another_header_is_named() {
        for table in [
            "package",
            "package.metadata",
            "package.metadata.sgx",
            "package.metadata.enclave",
            "workspace",
            "workspace.metadata",
            "lib",
            "profile.release",
        ] {
            let expected = format!("nothing reads `security_version` under [{table}] {REMEDY}");
            let manifest = format!("[{table}]\nsecurity_version = 5");
            assert_eq!(Settings::from_manifest(&manifest), Err(expected));
        }
        for manifest in ["heap = '1m'\n[package]", "[[test]]\nheap = '1m'"] {
            assert!(Settings::from_manifest(manifest).unwrap_err().contains("reads `heap`"));
        }
    }

    #[test]
    fn a_manifest_that_is_no_trusted_crates_has_no_place_for_settings() {
        let manifest = "[package.metadata.fastsgx]\nheap = '1m'";
        assert_eq!(Settings::check_place(manifest, true), Ok(()));
        let problem = Settings::check_place(manifest, false).unwrap_err();
        assert!(problem.ends_with("in the Cargo.toml of each trusted crate"), "{problem}");
    }

    #[test]
    fn the_tables_of_cargo_and_of_other_tools_are_left_alone() {
        let manifest = "
            package.name = 'fastsgx-app'
            package.metadata.usb.product-id = 1
            package.metadata.fortanix-sgx.stack = 1
            package.metadata.docs.rs.features = ['heap']
            dependencies = { fastsgx.workspace = true, heap = '1' }
            dev_dependencies.fastsgx-host.path = '..'
            target.'cfg(unix)'.dependencies.fastsgx.path = '..'
            workspace.dependencies.fastsgx.path = '..'
            patch.crates-io.fastsgx.path = '..'
            features.heap = []
            profile.heap.inherits = 'release'
            profile.dev.package.fastsgx.opt-level = 3";
        assert_eq!(Settings::check_place(manifest, false), Ok(()));
    }
}
