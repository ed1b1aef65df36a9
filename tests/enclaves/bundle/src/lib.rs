//! The actors of the tests of graphs and memoization.

#![no_std]
#![allow(missing_docs)]

extern crate alloc;

pub mod lab;
pub mod safe;
pub mod shelf;

fn init() -> fastsgx::Result<()> {
    fastsgx::Handle::detach(&safe::SafeRef::serve(fastsgx::Here, safe::Strongbox::default())?);
    fastsgx_attest::accept(&[safe::KIN])
}

fastsgx::enclave! {
    init: init,
    actors: [
        lab::Bench as lab::Lab,
        lab::Bench as lab::Narrow,
        lab::Bench as lab::Endless,
        safe::Visitor as safe::Agent,
        shelf::Stock as shelf::Shelf,
    ],
}
