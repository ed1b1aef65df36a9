//! The scenarios, each of which uses some features for a moment and checks what they did.

mod calls;
mod endings;
mod extensions;
#[allow(unsafe_code)]
mod heap;
mod messages;
mod record;
mod tells;

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use fastsgx::{Error, Failure};

use crate::counters::Work;
use crate::world::{LoadedEnclave, World};
use crate::Result;

/// A scenario's name, and its function.
type Scenario = (&'static str, fn(&mut Job) -> Result);

/// The scenarios that end no enclave.
const EVERYDAY: [Scenario; 10] = [
    ("messages to an enclave", messages::to_enclave),
    ("messages to a worker", messages::to_worker),
    ("calls", calls::direct),
    ("relayed calls", calls::relayed),
    ("sealing", extensions::sealing),
    ("sockets and files", extensions::io),
    ("bundles", extensions::bundles),
    ("paging", extensions::paging),
    ("the elastic heap", heap::churn),
    ("a panic on the host", endings::host_actor),
];

/// The names of the scenarios that have begun and not finished.
static UNDER_WAY: Mutex<Vec<&str>> = Mutex::new(Vec::new());

/// What to report of a hang.
pub fn under_way() -> Vec<&'static str> {
    UNDER_WAY.lock().unwrap().clone()
}

/// Does every scenario, the everyday ones several times, in a random order.
pub fn round(world: &World, random: &mut Rng) {
    let mut scenarios = EVERYDAY.repeat(3);
    scenarios.push(("an enclave's end", endings::enclave));
    if random.u8(..4) == 0 {
        scenarios.push(("a runtime's life", endings::runtime));
    }
    if random.u8(..2) == 0 {
        scenarios.push(("tells to a few actors", tells::to_a_few));
    }
    random.shuffle(&mut scenarios);
    scenarios.into_iter().for_each(|scenario| perform(scenario, world, random));
}

/// Does the one scenario that is too slow for every round.
pub fn crowd(world: &World, random: &mut Rng) {
    perform(("tells to a thousand actors", tells::to_a_thousand), world, random);
}

/// Does one scenario, and panics on an error that the end of one of its enclaves does not explain.
fn perform((name, scenario): Scenario, world: &World, random: &mut Rng) {
    UNDER_WAY.lock().unwrap().push(name);
    let mut job = Job { world, random: random.fork(), enclaves: Vec::new() };
    if let Err(error) = scenario(&mut job) {
        let retired = job.enclaves.iter().any(|loaded| loaded.is_retired());
        let states = Vec::from_iter(job.enclaves.iter().map(|loaded| loaded.enclave.status()));
        let excused = retired && error.downcast_ref().is_none_or(|&error| is_ending(error));
        assert!(excused, "{name}: {error}; its enclaves: {states:?}");
        Work::CutShort.add(1);
    }
    let mut names = UNDER_WAY.lock().unwrap();
    let place = names.iter().position(|&other| other == name).expect("it was pushed");
    names.swap_remove(place);
}

/// Whether the end of a destination can cause `error`.
fn is_ending(error: Error) -> bool {
    use Error::{Call, Closed, Disconnected};
    matches!(error, Closed { .. } | Disconnected { .. } | Call { failure: Failure::Stopped, .. })
}

/// What one scenario works with.
struct Job<'a> {
    /// Where it runs.
    world: &'a World,
    /// Its choices.
    random: Rng,
    /// The enclaves that it has picked.
    enclaves: Vec<Arc<LoadedEnclave>>,
}

impl Job<'_> {
    /// Picks an enclave, which another thread may end at any time.
    fn loaded(&mut self) -> Arc<LoadedEnclave> {
        let loaded = self.world.pick(&mut self.random);
        self.enclaves.push(Arc::clone(&loaded));
        loaded
    }

    /// Up to `1 << bits` random bytes. Every order of magnitude is as likely.
    fn bytes(&mut self, bits: u32) -> Vec<u8> {
        let most = 1 << self.random.u32(..=bits);
        let mut bytes = vec![0; self.random.usize(..=most)];
        self.random.fill(&mut bytes);
        bytes
    }
}
