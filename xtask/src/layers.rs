//! `cargo xtask layers`: fails if a folder of a crate is part of an import cycle.
//!
//! The nodes are a crate's top-level modules, and test code does not count. Single files may import
//! each other, as an error type and the types that it names do.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree};

use crate::{cargo, Result};

/// Check that no folder of a crate is part of an import cycle
#[derive(clap::Args)]
pub struct Layers {}

/// The top-level modules that each one imports from.
type Imports = BTreeMap<String, BTreeSet<String>>;

impl Layers {
    pub fn run(self) -> Result {
        let root = cargo::checkout()?;
        let mut crates = Vec::new();
        find_crates(&root, &mut crates)?;
        let mut problems = Vec::new();
        for folder in crates {
            let name = folder.strip_prefix(&root)?.to_string_lossy().into_owned();
            if let Some(cycle) = cycle_in(&folder.join("src"))? {
                problems.push(format!("{name}: {}", cycle.join(" imports ")));
            }
        }
        match problems.is_empty() {
            true => Ok(()),
            false => Err(format!("imports must point one way:\n{}", problems.join("\n")).into()),
        }
    }
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

/// Adds every package at or below `folder` that has a `src/lib.rs` or a `src/main.rs`.
fn find_crates(folder: &Path, crates: &mut Vec<PathBuf>) -> Result {
    if folder.join("Cargo.toml").exists() && crate_root(&folder.join("src")).is_some() {
        crates.push(folder.to_owned());
    }
    for child in entries(folder)? {
        let name = child.file_name().unwrap_or_default().to_string_lossy();
        if child.is_dir() && name != "target" && !name.starts_with('.') {
            find_crates(&child, crates)?;
        }
    }
    Ok(())
}

fn crate_root(src: &Path) -> Option<PathBuf> {
    ["lib.rs", "main.rs"].map(|name| src.join(name)).into_iter().find(|file| file.exists())
}

/// A shortest cycle through the first folder of `src` that lies on one.
fn cycle_in(src: &Path) -> Result<Option<Vec<String>>> {
    let root =
        syn::parse_file(&fs::read_to_string(crate_root(src).ok_or("a crate has no root")?)?)?;
    // The module that each name in the crate's root belongs to.
    let mut homes = BTreeMap::new();
    for item in root.items.iter().filter(|item| !is_test(item)) {
        match item {
            Item::Mod(module) => {
                drop(homes.insert(module.ident.to_string(), module.ident.to_string()))
            }
            Item::Use(import) => {
                for path in flatten(&import.tree) {
                    let mut names =
                        path.into_iter().skip_while(|name| name == "crate" || name == "self");
                    let home = names.next().unwrap_or_default();
                    homes.entry(names.last().unwrap_or_default()).or_insert(home);
                }
            }
            _ => {}
        }
    }
    let mut imports = Imports::new();
    for module in homes.values().filter(|module| src.join(format!("{module}.rs")).exists()) {
        let mut names = BTreeSet::new();
        collect(&src.join(format!("{module}.rs")), 1, &mut names)?;
        let others = names.iter().filter_map(|name| homes.get(name)).filter(|home| *home != module);
        imports.insert(module.clone(), others.cloned().collect());
    }
    let mut folders = imports.keys().filter(|module| src.join(module).is_dir());
    Ok(folders.find_map(|folder| cycle_through(folder, &imports)))
}

fn cycle_through(start: &str, imports: &Imports) -> Option<Vec<String>> {
    let (mut routes, mut seen) = (std::collections::VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(route) = routes.pop_front() {
        for next in imports.get(*route.last()?).into_iter().flatten() {
            let longer = [&route[..], &[next.as_str()]].concat();
            if next == start {
                return Some(longer.into_iter().map(String::from).collect());
            }
            if seen.insert(next) {
                routes.push_back(longer);
            }
        }
    }
    None
}

/// Adds the names that `file`, a module `depth` levels down, and its children take from the crate's root.
fn collect(file: &Path, depth: usize, names: &mut BTreeSet<String>) -> Result {
    RootNames { depth, names }.visit_file(&syn::parse_file(&fs::read_to_string(file)?)?);
    let folder = file.with_extension("");
    if folder.is_dir() {
        let is_source =
            |child: &PathBuf| child.is_file() && child.extension() == Some("rs".as_ref());
        for child in entries(&folder)?.into_iter().filter(is_source) {
            if !child.ends_with("tests.rs") {
                collect(&child, depth + 1, names)?;
            }
        }
    }
    Ok(())
}

struct RootNames<'a> {
    depth: usize,
    names: &'a mut BTreeSet<String>,
}

impl RootNames<'_> {
    fn note(&mut self, path: Vec<String>) {
        let supers = path.iter().take_while(|name| *name == "super").count();
        let skipped = if path.first().is_some_and(|name| name == "crate") { 1 } else { supers };
        if skipped != supers || supers == self.depth {
            self.names.extend(path.into_iter().nth(skipped));
        }
    }
}

impl Visit<'_> for RootNames<'_> {
    fn visit_item(&mut self, item: &Item) {
        match item {
            _ if is_test(item) => {}
            Item::Use(import) => flatten(&import.tree).into_iter().for_each(|path| self.note(path)),
            Item::Mod(_) => {
                visit::visit_item(&mut RootNames { depth: self.depth + 1, names: self.names }, item)
            }
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.note(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }
}

/// Whether it is a module that only tests have.
fn is_test(item: &Item) -> bool {
    let for_tests = |attribute: &Attribute| {
        let condition =
            attribute.meta.require_list().map(|list| list.tokens.to_string()).unwrap_or_default();
        attribute.path().is_ident("cfg")
            && (condition == "test" || condition.starts_with("all (test"))
    };
    matches!(item, Item::Mod(module) if module.attrs.iter().any(for_tests))
}

/// Each path that a `use` names.
fn flatten(tree: &UseTree) -> Vec<Vec<String>> {
    match tree {
        UseTree::Path(path) => {
            let prefix = [path.ident.to_string()];
            flatten(&path.tree).iter().map(|rest| [&prefix[..], rest].concat()).collect()
        }
        UseTree::Name(name) => vec![vec![name.ident.to_string()]],
        UseTree::Rename(rename) => vec![vec![rename.ident.to_string()]],
        UseTree::Glob(_) => vec![Vec::new()],
        UseTree::Group(group) => group.items.iter().flat_map(flatten).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The cycle in a crate where `upper` imports `lower`, whose folder has a file with `source`.
    fn cycle(source: &str) -> Option<String> {
        let src = tempfile::tempdir().unwrap();
        fs::create_dir(src.path().join("lower")).unwrap();
        for (file, text) in [
            ("lib.rs", "mod lower; mod upper; pub use upper::Top;"),
            ("upper.rs", "use crate::lower::Bottom;"),
            ("lower.rs", "mod inner;"),
            ("lower/inner.rs", source),
        ] {
            fs::write(src.path().join(file), text).unwrap();
        }
        cycle_in(src.path()).unwrap().map(|cycle| cycle.join(" "))
    }

    #[test]
    fn an_upward_import_is_found_however_it_is_spelt() {
        for source in [
            "use crate::upper::Top;",
            "use crate::{lower, Top};",
            "use super::super::upper;",
            "fn f() { crate::upper::g() }",
            "mod deep { fn f(_: Vec<super::super::super::Top>) {} }",
        ] {
            assert_eq!(cycle(source).as_deref(), Some("lower upper lower"), "{source}");
        }
    }

    #[test]
    fn tests_and_a_folders_own_files_do_not_count() {
        for source in [
            "",
            "use super::upper;",
            "use crate::lower::Bottom;",
            "#[cfg(test)] mod tests { use crate::Top; }",
            "#[cfg(all(test, unix))] mod tests { use crate::Top; }",
        ] {
            assert_eq!(cycle(source), None, "{source}");
        }
    }
}
