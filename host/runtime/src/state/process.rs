//! What becomes of loaded enclaves when the process forks or exits.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError, RwLock, Weak};
use std::thread;
use std::time::Duration;

use crate::state::loaded::LoadedEnclave;
use crate::{lock, trap, Error, Result};

type Enclaves = Vec<Weak<LoadedEnclave>>;

/// Every side of every runtime. No other lock is taken while this one is held.
static ENCLAVES: Mutex<Enclaves> = Mutex::new(Vec::new());
/// Whether the simulator's exit handler is about to run.
static EXITING: AtomicBool = AtomicBool::new(false);
/// Each load holds this for reading, so that the exit handler can wait for them all.
static LOADING: RwLock<()> = RwLock::new(());

thread_local! {
    /// Held across a fork, so that the child finds the list whole.
    static FORKING: RefCell<Option<MutexGuard<'static, Enclaves>>> = const { RefCell::new(None) };
}

pub(crate) fn register(loaded: &Arc<LoadedEnclave>) {
    // The child's handlers run in the order of their registration, so `Origin`'s comes before this.
    static REGISTERED: Once = Once::new();
    // SAFETY: the three functions take nothing, and live as long as the program.
    REGISTERED.call_once(|| unsafe {
        libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child));
    });
    let mut enclaves = lock(&ENCLAVES);
    enclaves.retain(|loaded| loaded.strong_count() != 0);
    enclaves.push(Arc::downgrade(loaded));
}

extern "C" fn before_fork() {
    let _ = FORKING.try_with(|held| held.replace(Some(lock(&ENCLAVES))));
}

extern "C" fn in_parent() {
    let _ = FORKING.try_with(RefCell::take);
}

/// Nothing in the child will ever serve a message, so its copy of each region refuses them all.
extern "C" fn in_child() {
    trap::forget_threads();
    if let Ok(Some(mut enclaves)) = FORKING.try_with(RefCell::take) {
        for loaded in enclaves.drain(..) {
            loaded.upgrade().iter().for_each(|loaded| loaded.lose_to_fork());
            std::mem::forget(loaded);
        }
    }
}

pub(crate) fn is_exiting() -> bool {
    EXITING.load(SeqCst)
}

/// Runs `load`, which creates and registers an enclave, unless the process has begun to exit.
pub(crate) fn unless_exiting<T>(load: impl FnOnce() -> Result<T>) -> Result<T> {
    let _loading = LOADING.read().unwrap_or_else(PoisonError::into_inner);
    if is_exiting() {
        return Err(Error::Core(fastsgx::Error::Stopped));
    }
    load()
}

/// Intel's simulator unmaps its enclaves in an exit handler, whoever is inside. Call this once it has
/// created one: exit handlers run in reverse order, so ours then runs first.
pub(crate) fn end_simulated_enclaves_at_exit() {
    static REGISTERED: Once = Once::new();

    extern "C" fn at_exit() {
        EXITING.store(true, SeqCst);
        // A load that is under way gets a second to end. It may be that load which is exiting.
        for _ in 0..1000 {
            if LOADING.try_write().is_ok() {
                break;
            }
            thread::sleep(Duration::from_millis(1));
        }
        let enclaves = Vec::from_iter(lock(&ENCLAVES).iter().filter_map(Weak::upgrade));
        let simulated = || enclaves.iter().filter(|loaded| loaded.simulated);
        simulated().for_each(|loaded| loaded.cut_off());
        simulated().for_each(|loaded| loaded.evict_for_exit());
    }

    // SAFETY: the function takes nothing, and lives as long as the program.
    REGISTERED.call_once(|| unsafe {
        libc::atexit(at_exit);
    });
}
