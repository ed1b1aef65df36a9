//! An enclave whose methods pass large arrays on the default stack.

#![no_std]

extern crate alloc;

pub mod pages;

fastsgx::enclave! {
    actors: [pages::PagesActor as pages::Pages, pages::DigestsActor as pages::Digests, () as pages::Sheets]
}
