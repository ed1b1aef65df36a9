//! The enclave whose interfaces have every kind of type and name.

#![no_std]
#![deny(warnings)]

extern crate alloc;

pub mod buffered;
pub mod names;
pub mod shapes;
pub mod sink;

use fastsgx::{Handle, Here};

fn init() -> fastsgx::Result<()> {
    names::NamesRef::serve(Here, names::Named(0)).map(|served| served.detach())
}

fastsgx::enclave! {
    init: init,
    actors: [buffered::BufferedActor as buffered::Buffered, shapes::ShapesActor as shapes::Shapes, names::Named as names::Names, sink::SinkActor as sink::Sink],
    max_actors: 64,
}
