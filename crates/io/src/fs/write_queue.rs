//! The queue in which calls of [`write`](super::write) wait.
//!
//! Only a few run at once, so that any number of them need only a few handles, descriptors and buffers.
//! Each granted directory has a queue of its own, since it may be on a disk of its own.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::sync::Arc;
use core::future::poll_fn;
use core::task::{Poll, Waker};

use fastsgx::__private::extension::heap;
use spin::mutex::SpinMutex;

use crate::protocol::{WriteOrder, MAX_PATH};
use crate::{Error, Result};

/// The most writes that run at once in one granted directory.
const MAX_RUNNING: usize = 8;

/// The writes that have not finished, by ticket, with the wakers of those that wait. The first
/// `MAX_RUNNING` may run.
type Queue = BTreeMap<u64, Option<Waker>>;

#[derive(Default)]
struct Queues {
    /// The queues that are not empty, by the name of their granted directory.
    by_directory: BTreeMap<String, Queue>,
    last_ticket: u64,
}

/// A position in a queue. Dropping it leaves the queue.
pub(super) struct Permit<'a> {
    queues: Arc<SpinMutex<Queues>>,
    directory: &'a str,
    ticket: u64,
}

/// Waits until a write to `path` may run.
pub(super) async fn enter(path: &str) -> Result<Permit<'_>> {
    let permit = Permit::new(path)?;
    poll_fn(|context| permit.poll(context.waker())).await;
    Ok(permit)
}

impl<'a> Permit<'a> {
    fn new(path: &'a str) -> Result<Self> {
        if path.len() > MAX_PATH {
            return Err(Error::InvalidInput);
        }
        let queues = fastsgx::local::<SpinMutex<Queues>>()?;
        let directory = path.split_once('/').map_or(path, |(name, _)| name);
        let _room = heap::reserve(directory.len())?;
        let mut locked = queues.lock();
        locked.last_ticket += 1;
        let ticket = locked.last_ticket;
        locked.by_directory.entry(directory.into()).or_default().insert(ticket, None);
        drop(locked);
        Ok(Self { queues, directory, ticket })
    }

    fn poll(&self, waker: &Waker) -> Poll<()> {
        // A waker is the user's code, so it is cloned before the lock and dropped after.
        let waker = waker.clone();
        let mut locked = self.queues.lock();
        let Some(queue) = locked.by_directory.get_mut(self.directory) else {
            return Poll::Ready(());
        };
        if queue.keys().take(MAX_RUNNING).any(|&ticket| ticket == self.ticket) {
            return Poll::Ready(());
        }
        let _previous = queue.insert(self.ticket, Some(waker));
        drop(locked);
        Poll::Pending
    }

    pub(super) fn order(&self) -> WriteOrder {
        let locked = self.queues.lock();
        let first = locked.by_directory.get(self.directory).and_then(|queue| queue.keys().next());
        WriteOrder { ticket: self.ticket, oldest: *first.unwrap_or(&self.ticket) }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut locked = self.queues.lock();
        let Some(queue) = locked.by_directory.get_mut(self.directory) else { return };
        let _own = queue.remove(&self.ticket);
        let next = queue.values_mut().nth(MAX_RUNNING - 1).and_then(Option::take);
        if queue.is_empty() {
            locked.by_directory.remove(self.directory);
        }
        drop(locked);
        next.into_iter().for_each(Waker::wake);
    }
}
