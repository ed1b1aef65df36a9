//! What `enclave!` makes of its settings.

#![deny(warnings)]

use fastsgx::__private::backend::Program;
use fastsgx::__private::codegen::LevelFilter;
use fastsgx::__private::host::embedded;
use fastsgx::{Error, Image, Result, Worker};

// Names that the macro might want for itself.
const ACTORS: usize = 9;

fn init() -> Result<()> {
    Err(Error::Empty)
}

fn program(_: &mut Worker) -> Result<()> {
    Ok(())
}

/// An enclave in a module of its own, of actors from another crate.
macro_rules! enclave_in {
    ($module:ident: $($settings:tt)*) => {
        mod $module {
            use super::*;
            use interface_enclave::{names::*, sink};

            fastsgx::enclave! { $($settings)* }
        }
    };
}

enclave_in! { forwards:
    actors: [Named as Names, sink::SinkActor as sink::Sink], max_actors: ACTORS, init: init,
    log: Debug, start: program
}

enclave_in! { backwards:
    start: program, log: Debug, init: || Err(Error::Empty),
    max_actors: 3 * 3, actors: [Named as Names, sink::SinkActor as sink::Sink,],
}

mod bare {
    fastsgx::enclave! {}
}

fn program_of(image: &Image) -> Program {
    embedded(image).unwrap().0
}

#[test]
fn settings_can_come_in_any_order() {
    for program in [&forwards::ENCLAVE, &backwards::ENCLAVE].map(program_of) {
        let listed = Vec::from_iter(program.actors.iter().map(|listing| listing.interface.name));
        assert_eq!((listed, program.max_actors), (vec!["Names", "Sink"], 9));
        assert_eq!(program.init.unwrap()(), Err(Error::Empty));
        assert!(program.log == LevelFilter::Debug && program.start.is_some() && program.serves);
    }
}

#[test]
fn with_no_settings_nothing_is_served_or_logged() {
    let program = program_of(&bare::ENCLAVE);
    assert!(!program.serves && program.actors.is_empty() && program.log == LevelFilter::Off);
}
