//! The enclave of `large-arrays-enclave`, at the opt-level that the workspace gives this package.

#![no_std]

extern crate alloc;

#[path = "../../large-arrays/src/pages.rs"]
pub mod pages;

fastsgx::enclave! {
    actors: [pages::PagesActor as pages::Pages, pages::DigestsActor as pages::Digests, () as pages::Sheets]
}
