//! One gate for each side, where handlers wait until a test lets them go on.

use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use core::time::Duration;

#[derive(Default)]
struct Gate {
    open: AtomicBool,
    arrivals: AtomicU32,
}

fn gate() -> alloc::sync::Arc<Gate> {
    fastsgx::local().unwrap()
}

pub(crate) fn open() {
    gate().open.store(true, SeqCst);
}

pub(crate) fn is_open() -> bool {
    gate().open.load(SeqCst)
}

pub(crate) fn arrivals() -> u32 {
    gate().arrivals.load(SeqCst)
}

/// Waits, and leaves the worker free.
pub(crate) async fn pass() {
    gate().arrivals.fetch_add(1, SeqCst);
    while !gate().open.load(SeqCst) {
        fastsgx::sleep(Duration::from_millis(1)).await.unwrap();
    }
}

/// Waits, and keeps the worker, until the gate opens or `arrivals` handlers have come to it.
pub(crate) fn block_at_gate(arrivals: u32) {
    let gate = gate();
    gate.arrivals.fetch_add(1, SeqCst);
    while !gate.open.load(SeqCst) && gate.arrivals.load(SeqCst) < arrivals {
        core::hint::spin_loop();
    }
}
