//! The thread that gives a burst's memory back to the OS. With nothing to give, it sleeps.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fastsgx::backend::queue::Seat;

use crate::state::inner::Hub;
use crate::state::seats::JANITOR;
use crate::{Error, Result};

/// A free block goes back once it has been unneeded for a whole one of these.
const PERIOD: Duration = Duration::from_millis(200);

pub(crate) struct Janitor {
    hub: Arc<Hub>,
    /// Set before the bell rings, and read after the janitor has read its bell.
    stopped: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Janitor {
    pub(crate) fn start(hub: &Arc<Hub>) -> Result<Self> {
        hub.shared().prepare_seat(Seat::new(JANITOR));
        let stopped = Arc::new(AtomicBool::new(false));
        let theirs = (Arc::clone(hub), Arc::clone(&stopped));
        let thread = thread::Builder::new().name("fastsgx-janitor".into());
        let thread = thread.spawn(move || run(&theirs.0, &theirs.1)).map_err(Error::Thread)?;
        Ok(Self { hub: Arc::clone(hub), stopped, thread: Some(thread) })
    }
}

fn run(hub: &Hub, stopped: &AtomicBool) {
    let (shared, seat) = (hub.shared(), Seat::new(JANITOR));
    while !stopped.load(SeqCst) {
        shared.await_surplus(seat, || stopped.load(SeqCst));
        thread::park_timeout(PERIOD);
        shared.trim(rustix::param::page_size(), |bytes| hub.mapping.release(bytes));
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        self.stopped.store(true, SeqCst);
        self.hub.shared().ring(Seat::new(JANITOR));
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}
