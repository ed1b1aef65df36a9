//! What the enclave does at set moments.

use alloc::format;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use fastsgx::{local, Handle, Here, Result, Service};

use crate::{Extra, Player, PlayerRef};

#[derive(Default)]
pub(crate) struct Moments {
    /// A digit for each start hook, in the order that they ran.
    pub(crate) starts: AtomicU32,
    pub(crate) sleeps: AtomicU64,
}

fn started(digit: u32) -> Result<()> {
    let starts = &local::<Moments>()?.starts;
    starts.store(starts.load(SeqCst) * 10 + digit, SeqCst);
    Ok(())
}

/// Serves one player for as long as the enclave runs. Its digit is 1.
pub fn open_house() -> Result<()> {
    PlayerRef::serve(Here, Extra::new(None))?.detach();
    started(1)
}

/// Counts the sleeps. Its digit is 2.
pub struct Stagehand;

impl Service for Stagehand {
    fn start(&self) -> Result<()> {
        started(2)
    }

    fn before_sleep(&self) {
        local::<Moments>().unwrap().sleeps.fetch_add(1, SeqCst);
    }

    fn stop(&self) {
        announce("stagehand");
    }
}

/// Its digit is 3.
pub struct Curtain;

impl Service for Curtain {
    fn start(&self) -> Result<()> {
        started(3)
    }

    fn stop(&self) {
        announce("curtain");
    }
}

/// Whom the services tell that they have stopped.
#[derive(Default)]
pub(crate) struct Audience(pub(crate) spin::Once<crate::WitnessRef>);

fn announce(service: &str) {
    if let Some(witness) = local::<Audience>().unwrap().0.get() {
        witness.note(format!("{service} stopped")).tell().unwrap();
    }
}
