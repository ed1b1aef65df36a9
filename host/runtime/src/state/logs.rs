//! Passing the enclaves' log records on to the `tracing` subscriber.
//!
//! The monitor only moves records from the region into a backlog, and a thread of their own emits them. So a
//! slow subscriber holds up no timer and no enclave. When an enclave's backlog is full its oldest record is
//! dropped and counted, so the newest, which may say why the enclave ended, always arrives.

mod record;

use std::collections::{BTreeMap, VecDeque};
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use fastsgx::__private::backend::queue::{Look, Port};

pub(crate) use self::record::warn_of_dropped;
use self::record::LogRecord;
use crate::lock;

/// The most records of one enclave that wait for the subscriber.
const MAX_BACKLOG: usize = 8192;
/// The most records that one call of `collect` takes, so that a flood cannot hold its caller.
const BATCH: usize = 4096;
/// How long a flush that has run out of time still waits for the last record.
const LAST_RECORD: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Logs {
    /// Receives from the log channel, for as long as the monitor runs.
    port: Mutex<Option<Port>>,
    backlog: Mutex<Backlog>,
    changed: Condvar,
}

#[derive(Default)]
struct Backlog {
    /// The records of each enclave that has any, with their serials.
    records: BTreeMap<u32, VecDeque<(u64, LogRecord)>>,
    last_serial: u64,
    /// The serial of the record that is being emitted.
    emitting: Option<u64>,
    /// Started for the first record.
    thread: Option<JoinHandle<()>>,
    is_closed: bool,
}

impl Backlog {
    fn push(&mut self, record: LogRecord) {
        self.last_serial += 1;
        let queue = self.records.entry(record.enclave).or_default();
        queue.push_back((self.last_serial, record));
        trim(queue, MAX_BACKLOG);
    }

    /// The serial and the enclave of the oldest record that waits.
    fn oldest(&self) -> Option<(u64, u32)> {
        self.records.iter().filter_map(|(&enclave, queue)| Some((queue.front()?.0, enclave))).min()
    }

    fn pop(&mut self) -> Option<(u64, LogRecord)> {
        let (_, enclave) = self.oldest()?;
        let oldest = self.records.get_mut(&enclave)?.pop_front();
        self.records.retain(|_, queue| !queue.is_empty());
        oldest
    }

    /// The serial of the oldest record that has not been emitted.
    fn position(&self) -> u64 {
        self.emitting.or(self.oldest().map(|(serial, _)| serial)).unwrap_or(u64::MAX)
    }
}

/// Drops the oldest records until `len` are left, and adds them to the count of the next.
fn trim(queue: &mut VecDeque<(u64, LogRecord)>, len: usize) {
    let excess = queue.len().saturating_sub(len);
    let count = |sum: u64, (_, record): (u64, LogRecord)| {
        sum.saturating_add(record.dropped).saturating_add(1)
    };
    let dropped = queue.drain(..excess).fold(0, count);
    if let Some((_, next)) = queue.front_mut() {
        next.dropped = next.dropped.saturating_add(dropped);
    }
}

impl Logs {
    pub(crate) fn open(&self, port: Port) {
        *lock(&self.port) = Some(port);
    }

    /// Moves records from the region to the backlog, and returns how many.
    pub(crate) fn collect(self: &Arc<Self>) -> usize {
        let mut port = lock(&self.port);
        let Some(port) = port.as_mut() else { return 0 };
        let mut count = 0;
        for (header, payload, ()) in
            std::iter::from_fn(|| port.take(Look::Thorough, |_| ()).ok()?).take(BATCH)
        {
            count += 1;
            if let Some(record) = LogRecord::parse(header, &payload) {
                lock(&self.backlog).push(record);
            }
        }
        if count != 0 {
            self.wake_thread();
        }
        count
    }

    fn wake_thread(self: &Arc<Self>) {
        let mut backlog = lock(&self.backlog);
        if backlog.thread.is_none() {
            let logs = Arc::clone(self);
            let thread = thread::Builder::new().name("fastsgx-log".into());
            backlog.thread = thread.spawn(move || logs.run()).ok();
        }
        if backlog.thread.is_none() {
            drop(self.emit_all(backlog));
        }
        self.changed.notify_all();
    }

    fn run(&self) {
        let mut backlog = self.emit_all(lock(&self.backlog));
        while !backlog.is_closed {
            let woken = self.changed.wait(backlog).unwrap_or_else(PoisonError::into_inner);
            backlog = self.emit_all(woken);
        }
    }

    fn emit_all<'a>(&'a self, mut backlog: MutexGuard<'a, Backlog>) -> MutexGuard<'a, Backlog> {
        while let Some((serial, record)) = backlog.pop() {
            backlog.emitting = Some(serial);
            drop(backlog);
            // A subscriber that panics at one record still gets the rest.
            let _ = catch_unwind(AssertUnwindSafe(|| record.emit()));
            backlog = lock(&self.backlog);
            backlog.emitting = None;
            self.changed.notify_all();
        }
        backlog
    }

    /// Waits until the subscriber has the records among the `waiting` in the region, and all before them.
    /// At `deadline`, or with none when the subscriber takes no record for `stall`, this drops and counts
    /// all but each enclave's last.
    pub(crate) fn flush(
        self: &Arc<Self>,
        waiting: usize,
        deadline: Option<Instant>,
        stall: Duration,
    ) {
        (0..=waiting / BATCH).for_each(|_| _ = self.collect());
        let mut backlog = lock(&self.backlog);
        let last = backlog.last_serial;
        while backlog.position() <= last {
            let seen = backlog.position();
            let limit = deadline.map_or(stall, |it| it.saturating_duration_since(Instant::now()));
            backlog = self.wait_past(backlog, seen, limit);
            if backlog.position() == seen || limit.is_zero() {
                backlog.records.values_mut().for_each(|queue| trim(queue, 1));
                return drop(self.wait_past(backlog, last, LAST_RECORD));
            }
        }
    }

    fn wait_past<'a>(
        &self,
        backlog: MutexGuard<'a, Backlog>,
        serial: u64,
        limit: Duration,
    ) -> MutexGuard<'a, Backlog> {
        let waited = self.changed.wait_timeout_while(backlog, limit, |it| it.position() <= serial);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    /// Takes no more records, and ends the thread. One that the subscriber still holds ends by itself.
    pub(crate) fn close(&self) {
        lock(&self.port).take();
        let mut backlog = lock(&self.backlog);
        backlog.is_closed = true;
        let thread = backlog.thread.take().filter(|_| backlog.position() == u64::MAX);
        drop(backlog);
        self.changed.notify_all();
        thread.map(JoinHandle::join);
    }
}
