//! Naming the crate that needs a C function which an enclave lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{anyhow, Error, Result};
use object::read::archive::ArchiveFile;

use crate::compile::{Compiled, Output};
use crate::shell;

/// One of the linker's complaints.
#[derive(Debug, PartialEq, Eq)]
struct Reference<'a> {
    symbol: &'a str,
    /// The function that refers to it, unless data does.
    function: Option<&'a str>,
    /// The object file within the archive.
    member: Option<&'a str>,
}

/// Turns the failure of `link` into advice, if symbols are missing.
pub fn explain(
    error: Error,
    enclave: &str,
    compiled: &Compiled<'_>,
    link: impl Fn(&Path) -> Result<String>,
) -> Error {
    let first = error.to_string();
    let missing: BTreeSet<_> = references(&first).iter().map(|it| it.symbol).collect();
    // The SDK's own libraries may be at fault instead.
    if missing.is_empty() || !first.contains(&*compiled.archive.to_string_lossy()) {
        return error;
    }
    shell::status("Looking", "for the crate that needs a missing C function");
    let Ok(output) = compiled.without_inlining() else { return error };
    let Err(second) = link(&output.archive).map_err(|error| error.to_string()) else {
        return error;
    };

    let mut needs: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    // Unoptimized code keeps calls that the real enclave does not make.
    for reference in references(&second).iter().filter(|it| missing.contains(it.symbol)) {
        let Some(name) = crate_of(reference, &output) else { return error };
        needs.entry(name).or_default().insert(format!("`{}`", reference.symbol));
    }
    let remedy = match needs.keys().all(|name| *name == "getrandom") {
        true => "update `getrandom` to 0.2.15 or later with `cargo update`",
        false => {
            "turn off the crate's feature that calls the OS or a C library, replace the crate, \
                  or have the host do that work"
        }
    };
    let needs = needs
        .into_iter()
        .map(|(name, symbols)| format!("{} through `{name}`", Vec::from_iter(symbols).join(", ")));
    match Vec::from_iter(needs).join(" and ") {
        needs if needs.is_empty() => error,
        needs => anyhow!("{enclave} needs {needs}, which an enclave's C library lacks; {remedy}"),
    }
}

/// GNU ld names a function in one line, and what it lacks in the next ones. For data it uses one line.
fn references(messages: &str) -> Vec<Reference<'_>> {
    let (mut references, mut function, mut member) = (Vec::new(), None, None);
    for line in messages.lines() {
        let between = |start, end| Some(line.split_once(start)?.1.rsplit_once(end)?.0);
        if let Some(object) = line.rsplit_once(".a(").and_then(|(_, rest)| rest.split_once(')')) {
            (member, function) = (Some(object.0), between("n function `", "'"));
        }
        if let Some(symbol) = between("undefined reference to `", "'") {
            references.push(Reference { symbol, function, member });
        }
    }
    references
}

/// A generic function is compiled into the crate that uses it, so its path counts for more than
/// its object file. A C function has no path.
fn crate_of<'a>(reference: &Reference<'_>, output: &'a Output) -> Option<&'a str> {
    let function =
        format!("{:#}", rustc_demangle::demangle(reference.function.unwrap_or_default()));
    let paths = function.split(|it: char| !it.is_alphanumeric() && !"_:".contains(it));
    let mut roots = paths.filter_map(|path| Some(path.split_once("::")?.0));
    let by_path = roots.find_map(|root| output.crates.iter().find(|(name, _)| name == root));
    let by_member = || output.crates.iter().find(|(_, library)| holds(library, reference.member));
    by_path.or_else(by_member).map(|(name, _)| name.as_str())
}

fn holds(library: &Path, member: Option<&str>) -> bool {
    let bytes = shell::read(library).unwrap_or_default();
    let members = ArchiveFile::parse(&*bytes).into_iter().flat_map(|archive| archive.members());
    members.map_while(Result::ok).any(|it| Some(it.name()) == member.map(str::as_bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_from_data_is_not_blamed_on_the_function_before_it() {
        let messages = "/usr/bin/ld: /a (b)/libx.a(one.o): in function `clock::now':\n\
                        one.c:(.text+0x5): undefined reference to `time'\n\
                        /usr/bin/ld: one.c:(.text+0x9): undefined reference to `gmtime'\n\
                        /usr/bin/ld: /a (b)/libx.a(two.o):(.data+0x0): undefined reference to `open'";
        let (function, member) = (Some("clock::now"), Some("one.o"));
        let expected = [
            Reference { symbol: "time", function, member },
            Reference { symbol: "gmtime", function, member },
            Reference { symbol: "open", function: None, member: Some("two.o") },
        ];
        assert_eq!(references(messages), expected);
    }
}
