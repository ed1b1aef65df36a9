//! The maps example's structures and checked workload, behind each mechanism, at the paper's sizes.

use std::cell::RefCell;
use std::rc::Rc;
use std::thread;
use std::time::Duration;

use bench_sdk::{Enclave, Mechanism, Role};
use fastsgx_host::Runtime;
use maps::{EnclaveMap, Layout, Store, Structure, Value, Workload};

use super::sdk;
use super::worker_map::WorkerMap;
use crate::cpus::Cpus;
use crate::stopwatch::{Stopwatch, WARM_UP};
use crate::{Result, Runner};

/// Longer than an idle worker of ours spins. A map lives in its worker, which therefore sleeps
/// between runs instead of ending.
const TIME_TO_SLEEP: Duration = Duration::from_millis(1);

/// Which map, in how many enclaves.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) structure: Structure,
    pub(crate) layout: Layout,
}

impl Shape {
    /// Whether two workers would have to share a CPU. Intel's never yield it, so each call would
    /// wait for the other's spin to end; its users would make only one enclave switchless.
    pub(crate) fn lacks_a_cpu(self, cpus: &Cpus) -> bool {
        self.layout == Layout::TwoEnclaves && cpus.for_peers() < 2
    }
}

/// Times a full map at a percentage of gets.
type Filled = Box<dyn FnMut(&mut Stopwatch, u8) -> Result<()>>;

/// A map that is filled on first use, and then serves its contestants at every ratio.
#[derive(Clone)]
pub(crate) struct SharedMap {
    fill: Rc<dyn Fn(Cpus) -> Result<Filled>>,
    filled: Rc<RefCell<Option<Filled>>>,
}

impl SharedMap {
    fn new(fill: impl Fn(Cpus) -> Result<Filled> + 'static) -> Self {
        Self { fill: Rc::new(fill), filled: Rc::default() }
    }

    /// The set-up of the contestant with `gets` gets in 100 operations.
    pub(crate) fn at(&self, gets: u8) -> impl Fn(Cpus) -> Result<Runner> + Clone {
        let Self { fill, filled } = self.clone();
        move |cpus| {
            if filled.borrow().is_none() {
                filled.replace(Some(fill(cpus)?));
            }
            let filled = Rc::clone(&filled);
            Ok(Runner::new(move |watch| {
                filled.borrow_mut().as_mut().expect("it was filled")(watch, gets)
            }))
        }
    }
}

/// The clock stops when the last put has been applied, not when it has been sent.
fn time(
    watch: &mut Stopwatch,
    workload: &mut Workload,
    store: &mut impl Store,
    gets: u8,
) -> Result<()> {
    workload.run(store, WARM_UP as usize, gets)?;
    let timing = workload.run(store, watch.iterations as usize, gets)?;
    watch.elapsed = timing.applied;
    watch.transitions = Some(timing.transitions_each());
    Ok(())
}

/// The map as workers and messages, which the host can read.
pub(crate) fn workers(shape: Shape) -> SharedMap {
    ours(shape, WorkerMap::load)
}

/// The example itself, with default settings.
pub(crate) fn actors(shape: Shape) -> SharedMap {
    ours(shape, EnclaveMap::load)
}

fn ours<S: Store + 'static>(
    Shape { structure, layout }: Shape,
    load: fn(&Runtime, Structure, Layout) -> Result<S>,
) -> SharedMap {
    SharedMap::new(move |cpus| {
        let runtime = Runtime::from_env()?;
        let (map, _pinned) = cpus.place(|| load(&runtime, structure, layout))?;
        let mut fixture = (map?, runtime);
        let mut workload = Workload::fill(&mut fixture.0, layout.paper_size())?;
        Ok(Box::new(move |watch, gets| {
            let ((map, _runtime), _pinned) = (&mut fixture, cpus.place(|| ())?);
            time(watch, &mut workload, map, gets)?;
            thread::sleep(TIME_TO_SLEEP);
            Ok(())
        }))
    })
}

pub(crate) fn sdk(shape: Shape, mechanism: Mechanism) -> SharedMap {
    SharedMap::new(move |cpus| {
        let (whole, keys) = match shape.structure {
            Structure::Hash => (Role::Hash, Role::HashKeys),
            Structure::Tree => (Role::Tree, Role::TreeKeys),
        };
        let load = |mechanism, role| sdk::load(cpus, mechanism, Some(role));
        let for_keys = if shape.lacks_a_cpu(&cpus) { Mechanism::Ecall } else { mechanism };
        let enclaves = match shape.layout {
            Layout::OneEnclave => vec![load(mechanism, whole)?],
            Layout::TwoEnclaves => vec![load(mechanism, Role::Values)?, load(for_keys, keys)?],
        };
        let _pinned = cpus.place(|| ())?;
        let mut workload = Workload::fill(&mut SdkMap::of(&enclaves), shape.layout.paper_size())?;
        enclaves.iter().try_for_each(|enclave| enclave.rest().map(drop))?;
        Ok(Box::new(move |watch, gets| {
            let map = &mut SdkMap::of(&enclaves);
            sdk::counted(cpus, &enclaves, watch, |watch| time(watch, &mut workload, map, gets))
        }))
    })
}

/// Intel's enclaves cannot call each other, so the host takes a key's slot from one to the other.
struct SdkMap<'a> {
    values: &'a dyn Enclave,
    /// None if they are with the values.
    keys: Option<&'a dyn Enclave>,
}

impl<'a> SdkMap<'a> {
    fn of(enclaves: &'a [Box<dyn Enclave>]) -> Self {
        Self { values: &*enclaves[0], keys: enclaves.get(1).map(Box::as_ref) }
    }

    fn locate(&self, key: u64, create: bool) -> Result<Option<u64>> {
        self.keys.map_or(Ok(Some(key)), |keys| keys.slot(key, create))
    }
}

impl Store for SdkMap<'_> {
    fn put(&mut self, key: u64, value: &Value) -> Result<()> {
        self.values.put(self.locate(key, true)?.ok_or("a new key got no slot")?, value)
    }

    fn get(&mut self, key: u64, value: &mut Value) -> Result<bool> {
        self.locate(key, false)?.map_or(Ok(false), |slot| self.values.get(slot, value))
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn transitions(&self) -> u64 {
        self.values.transitions() + self.keys.map_or(0, Enclave::transitions)
    }
}
