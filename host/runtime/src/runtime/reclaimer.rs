//! The thread that gives a burst's memory back to the OS. With nothing to give, it sleeps.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fastsgx::__private::backend::queue::ThreadRecord;

use crate::state::inner::RuntimeInner;
use crate::state::threads::RECLAIMER;
use crate::{Error, Result};

/// A free block goes back once it has been unneeded for a whole one of these.
const PERIOD: Duration = Duration::from_millis(200);

pub(crate) struct Reclaimer {
    runtime: Arc<RuntimeInner>,
    /// Set before the thread is woken, and read after the reclaimer has read its futex word.
    stopped: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Reclaimer {
    pub(crate) fn start(runtime: &Arc<RuntimeInner>) -> Result<Self> {
        runtime.shared().prepare_record(ThreadRecord::new(RECLAIMER));
        let stopped = Arc::new(AtomicBool::new(false));
        let theirs = (Arc::clone(runtime), Arc::clone(&stopped));
        let thread = thread::Builder::new().name("fastsgx-reclaim".into());
        let thread = thread.spawn(move || run(&theirs.0, &theirs.1)).map_err(Error::Thread)?;
        Ok(Self { runtime: Arc::clone(runtime), stopped, thread: Some(thread) })
    }
}

fn run(runtime: &RuntimeInner, stopped: &AtomicBool) {
    let (shared, record) = (runtime.shared(), ThreadRecord::new(RECLAIMER));
    while !stopped.load(SeqCst) {
        shared.await_surplus(record, || stopped.load(SeqCst));
        thread::park_timeout(PERIOD);
        shared.trim(rustix::param::page_size(), |bytes| runtime.mapping.release(bytes));
    }
}

impl Drop for Reclaimer {
    fn drop(&mut self) {
        self.stopped.store(true, SeqCst);
        self.runtime.shared().wake_thread(ThreadRecord::new(RECLAIMER));
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}
