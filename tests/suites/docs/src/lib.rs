//! The Rust snippets of `README.md` and `docs`, as doctests named after their page and line.
//!
//! A snippet whose first line is `// PATH` is instead compared with that file, by `tests/copies.rs`.

include!(concat!(env!("OUT_DIR"), "/doctests.rs"));
