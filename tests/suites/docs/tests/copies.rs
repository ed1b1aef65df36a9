//! The snippets that are not doctests: each must be a copy of a file in the repository.

use std::fs;
use std::path::Path;

fn assert_copy(path: &str, snippet: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..").join(path);
    let source = fs::read_to_string(file).unwrap_or_else(|error| panic!("{path}: {error}"));
    assert!(snippet == source, "the snippet differs from {path}, which holds:\n{source}");
}

#[allow(dead_code, reason = "only a faulty page calls it")]
fn refuse_label(label: &str) {
    panic!("no test checks a block labelled {label:?}; use `rust`, or a language in build.rs");
}

include!(concat!(env!("OUT_DIR"), "/checks.rs"));
