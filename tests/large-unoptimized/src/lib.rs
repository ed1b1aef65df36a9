//! The enclave of `large`, at the opt-level that the workspace gives this package.

#![no_std]

extern crate alloc;

#[path = "../../large/src/pages.rs"]
pub mod pages;

fastsgx::enclave! { actors: [pages::Book as pages::Pages, pages::Shelf as pages::Shelves] }
