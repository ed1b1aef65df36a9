//! The threads that wait for the disk, so that the loop never does.
//!
//! Each granted directory has its own, since it may be on a disk of its own.

use std::collections::HashMap;
use std::sync::mpsc::{channel, Receiver, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use fastsgx_io::{Error, Result};

use super::Control;
use crate::files::Root;

const MAX_THREADS: usize = 4;

type Job<T> = Box<dyn FnOnce() -> T + Send>;

/// Runs jobs that give a `T`. Its threads start as they are needed, and end after it does.
pub(super) struct Disk<T> {
    pools: HashMap<Root, Pool<T>>,
    report: Sender<(Root, T)>,
    results: Receiver<(Root, T)>,
    control: Arc<Control>,
}

struct Pool<T> {
    jobs: Sender<Job<T>>,
    queue: Arc<Mutex<Receiver<Job<T>>>>,
    threads: usize,
    unfinished: usize,
}

impl<T: Send + 'static> Disk<T> {
    pub(super) fn new(control: Arc<Control>) -> Self {
        let (report, results) = channel();
        Self { pools: HashMap::new(), report, results, control }
    }

    /// Starts `job` on a thread of `root`. The loop is woken when it has finished.
    pub(super) fn start(
        &mut self,
        root: Root,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Result<()> {
        let pool = self.pools.entry(root).or_insert_with(|| {
            let (jobs, queue) = channel();
            Pool { jobs, queue: Arc::new(Mutex::new(queue)), threads: 0, unfinished: 0 }
        });
        if pool.unfinished >= pool.threads && pool.threads < MAX_THREADS {
            let (queue, report) = (Arc::clone(&pool.queue), self.report.clone());
            let control = Arc::clone(&self.control);
            let next = move || queue.lock().unwrap_or_else(PoisonError::into_inner).recv();
            let work = move || {
                while next().is_ok_and(|job| report.send((root, job())).is_ok()) {
                    control.wake();
                }
            };
            let spawned = thread::Builder::new().name("fastsgx-disk".into()).spawn(work);
            pool.threads += usize::from(spawned.is_ok());
        }
        if pool.threads == 0 || pool.jobs.send(Box::new(job)).is_err() {
            return Err(Error::OutOfMemory);
        }
        pool.unfinished += 1;
        Ok(())
    }

    pub(super) fn finished(&mut self) -> Option<T> {
        let (root, result) = self.results.try_recv().ok()?;
        self.pools.entry(root).and_modify(|pool| pool.unfinished -= 1);
        Some(result)
    }
}
