//! An enclave whose methods pass large arrays on the default stack.

#![no_std]

extern crate alloc;

pub mod pages;

fastsgx::enclave! { actors: [pages::Book as pages::Pages, pages::Shelf as pages::Shelves] }
