//! The enclave of `large-arrays-enclave`, at the opt-level that the workspace gives this package.

#![no_std]

extern crate alloc;

#[path = "../../large-arrays/src/pages.rs"]
pub mod pages;

fastsgx::enclave! { actors: [pages::Book as pages::Pages, pages::Shelf as pages::Shelves] }
