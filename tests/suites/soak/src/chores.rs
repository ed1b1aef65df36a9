//! The chores, each of which uses some features for a moment and checks what they did.

mod calls;
mod endings;
mod extensions;
#[allow(unsafe_code)]
mod heap;
mod messages;
mod record;

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use fastsgx::{Error, Failure};

use crate::tally::Work;
use crate::world::{Site, World};
use crate::Result;

/// A chore's name, and its function.
type Chore = (&'static str, fn(&mut Job) -> Result);

/// The chores that end no enclave.
const EVERYDAY: [Chore; 10] = [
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

/// The names of the chores that have begun and not finished.
static UNDER_WAY: Mutex<Vec<&str>> = Mutex::new(Vec::new());

/// What to report of a hang.
pub fn under_way() -> Vec<&'static str> {
    UNDER_WAY.lock().unwrap().clone()
}

/// Does every chore, the everyday ones several times, in a random order.
pub fn round(world: &World, random: &mut Rng) {
    let mut chores = EVERYDAY.repeat(3);
    chores.push(("an enclave's end", endings::enclave));
    if random.u8(..4) == 0 {
        chores.push(("a runtime's life", endings::runtime));
    }
    random.shuffle(&mut chores);
    chores.into_iter().for_each(|chore| perform(chore, world, random));
}

/// Does one chore, and panics on an error that the end of one of its enclaves does not explain.
fn perform((name, chore): Chore, world: &World, random: &mut Rng) {
    UNDER_WAY.lock().unwrap().push(name);
    let mut job = Job { world, random: random.fork(), sites: Vec::new() };
    if let Err(error) = chore(&mut job) {
        let doomed = job.sites.iter().any(|site| site.is_doomed());
        let states = Vec::from_iter(job.sites.iter().map(|site| site.enclave.status()));
        let excused = doomed && error.downcast_ref().is_none_or(|&error| is_ending(error));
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

/// What one chore works with.
struct Job<'a> {
    /// Where it runs.
    world: &'a World,
    /// Its choices.
    random: Rng,
    /// The enclaves that it has picked.
    sites: Vec<Arc<Site>>,
}

impl Job<'_> {
    /// Picks an enclave, which another thread may end at any time.
    fn site(&mut self) -> Arc<Site> {
        let site = self.world.pick(&mut self.random);
        self.sites.push(Arc::clone(&site));
        site
    }

    /// Up to `1 << bits` random bytes. Every order of magnitude is as likely.
    fn bytes(&mut self, bits: u32) -> Vec<u8> {
        let most = 1 << self.random.u32(..=bits);
        let mut bytes = vec![0; self.random.usize(..=most)];
        self.random.fill(&mut bytes);
        bytes
    }
}
