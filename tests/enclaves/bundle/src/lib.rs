//! The actors of the tests of graphs and memoization.

#![no_std]
#![allow(missing_docs)]

extern crate alloc;

pub mod calculator;
pub mod equality;
pub mod prices;
pub mod restricted;
pub mod table;

fn init() -> fastsgx::Result<()> {
    fastsgx::Handle::detach(&restricted::RestrictedRef::serve(
        fastsgx::Here,
        restricted::RestrictedActor::default(),
    )?);
    fastsgx_attest::accept(&[restricted::POLICY])
}

fastsgx::enclave! {
    init: init,
    actors: [
        () as equality::Comparable,
        calculator::CalculatorActor as calculator::Calculator,
        calculator::CalculatorActor as calculator::TightLimits,
        calculator::CalculatorActor as calculator::NoStepLimit,
        prices::PricesActor as prices::Prices,
        restricted::ClientActor as restricted::Client,
        table::TableActor as table::Table,
    ],
}
