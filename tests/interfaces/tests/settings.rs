//! What `enclave!` makes of its settings.

#![deny(warnings)]

use fastsgx::backend::{embedded, log::LevelFilter, Program};
use fastsgx::{Error, Image, Result, Service, Worker};

/// Says which service it is by how it fails.
struct Failing(Error);

impl Service for Failing {
    fn start(&self) -> Result<()> {
        Err(self.0)
    }
}

// Names that the macro might want for itself.
const ACTORS: usize = 9;
const SERVICES: Failing = Failing(Error::TimedOut);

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
            use codec::{names::*, sink};

            fastsgx::enclave! { $($settings)* }
        }
    };
}

enclave_in! { forwards:
    actors: [Named as Names, sink::Drain as sink::Sink], max_actors: ACTORS, init: init,
    services: [&SERVICES, &Failing(Error::Stopped)], log: Debug, start: program
}

enclave_in! { backwards:
    start: program, log: Debug, services: [&SERVICES, &Failing(Error::Stopped),], init: || Err(Error::Empty),
    max_actors: 3 * 3, actors: [Named as Names, sink::Drain as sink::Sink,],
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
        let started = Vec::from_iter(program.services.iter().map(|service| service.start()));
        assert_eq!(started, [Error::Empty, Error::TimedOut, Error::Stopped].map(Err));
        assert!(program.log == LevelFilter::Debug && program.start.is_some() && program.serves);
    }
}

#[test]
fn with_no_settings_nothing_is_served_or_logged() {
    let program = program_of(&bare::ENCLAVE);
    assert!(!program.serves && program.actors.is_empty() && program.log == LevelFilter::Off);
}
