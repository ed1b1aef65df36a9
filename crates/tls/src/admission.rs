//! Taking connections so that no client can keep the others out.
//!
//! Each connection has a task and a [`Slot`]. A new connection is never made to wait for an old one. Instead an old
//! one is closed:
//!
//! - If 1,024 handshakes are unfinished, the oldest of those.
//! - If the enclave is short of sockets or of heap, the oldest handshake too, as long as handshakes are many. So a flood
//!   of them does not push out the clients that have been verified.
//! - If they are few, the connection that has been idle for longest. The order is that of the clock algorithm, so that a
//!   call need take no lock.

use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use core::future::{poll_fn, Future};
use core::pin::pin;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use core::task::{Poll, Waker};
use core::time::Duration;

use fastsgx::__private::extension::heap;
use fastsgx_io::net::{TcpListener, TcpStream};
use spin::mutex::SpinMutex;

use crate::Result;

pub(crate) const MAX_HANDSHAKES: usize = 1024;
/// Handshakes are many if they are more than this, and more than one connection in `HANDSHAKE_SHARE`.
const FEW_HANDSHAKES: usize = 16;
const HANDSHAKE_SHARE: usize = 8;
/// While the heap has less than this free, a new connection closes old ones and no large message is read.
pub const HEADROOM: usize = 2 << 20;
/// How long to leave a listener whose `accept` has failed.
const RETRY: Duration = Duration::from_millis(1);
/// The same, if no connection could be closed to help it.
const LONG_RETRY: Duration = Duration::from_millis(50);

/// Tells a task to end.
#[derive(Default)]
struct Signal {
    is_raised: AtomicBool,
    waker: SpinMutex<Option<Waker>>,
}

impl Signal {
    fn raise(&self) {
        self.is_raised.store(true, Relaxed);
        let waker = self.waker.lock().take();
        waker.into_iter().for_each(Waker::wake);
    }

    /// Runs `work` as a whole task, until it ends or this is raised.
    async fn cancels(&self, work: impl Future<Output = ()>) {
        // The lock orders this with `raise`: either that finds the waker, or the poll below finds the flag.
        let waker = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        *self.waker.lock() = Some(waker);
        let mut work = pin!(work);
        poll_fn(|context| match self.is_raised.load(Relaxed) {
            true => Poll::Ready(()),
            false => work.as_mut().poll(context),
        })
        .await;
    }
}

#[derive(Default)]
struct Entry {
    close: Signal,
    /// Its key among all connections. It changes only under the table's lock.
    position: AtomicU64,
    is_busy: AtomicBool,
    /// Whether it has been busy since it was last considered for closing.
    was_busy: AtomicBool,
}

/// The connections of all of an enclave's listeners, oldest first.
#[derive(Default)]
struct Table {
    all: BTreeMap<u64, Arc<Entry>>,
    handshakes: BTreeMap<u64, Arc<Entry>>,
    last_position: u64,
}

impl Table {
    fn push(&mut self, entry: Arc<Entry>) -> u64 {
        self.last_position += 1;
        entry.position.store(self.last_position, Relaxed);
        self.all.insert(self.last_position, entry);
        self.last_position
    }

    fn take_idlest(&mut self) -> Option<Arc<Entry>> {
        if self.handshakes.len() > FEW_HANDSHAKES.max(self.all.len() / HANDSHAKE_SHARE) {
            return self.handshakes.pop_first().map(|(_, entry)| entry);
        }
        for _ in 0..2 * self.all.len() {
            let (_, entry) = self.all.pop_first()?;
            if !(entry.was_busy.swap(false, Relaxed) | entry.is_busy.load(Relaxed)) {
                return Some(entry);
            }
            self.push(entry);
        }
        None
    }
}

type SharedTable = SpinMutex<Table>;

/// Returns whether there was one to close.
fn close_idlest(table: &SharedTable) -> bool {
    let idlest = heap::reserve(0).ok().and_then(|_room| table.lock().take_idlest());
    idlest.map(|entry| entry.close.raise()).is_some()
}

/// One connection's place among an enclave's.
pub struct Slot {
    table: Arc<SharedTable>,
    entry: Arc<Entry>,
    /// Its key among the handshakes.
    number: u64,
}

impl Slot {
    fn new(table: &Arc<SharedTable>) -> Result<Self> {
        let _room = heap::reserve_to_keep(0)?;
        let (entry, mut locked) = (Arc::new(Entry::default()), table.lock());
        let number = locked.push(Arc::clone(&entry));
        locked.handshakes.insert(number, Arc::clone(&entry));
        let is_crowded = locked.handshakes.len() > MAX_HANDSHAKES;
        let oldest = is_crowded.then(|| locked.handshakes.pop_first()).flatten();
        drop(locked);
        oldest.into_iter().for_each(|(_, oldest)| oldest.close.raise());
        Ok(Self { table: Arc::clone(table), entry, number })
    }

    /// Says that the connection's handshake is over.
    pub fn finish_handshake(&self) {
        self.table.lock().handshakes.remove(&self.number);
    }

    /// Says whether an actor is at work for the connection. It is not closed meanwhile.
    pub fn set_busy(&self, is_busy: bool) {
        self.entry.is_busy.store(is_busy, Relaxed);
        if is_busy {
            self.entry.was_busy.store(true, Relaxed);
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut table = self.table.lock();
        table.handshakes.remove(&self.number);
        table.all.remove(&self.entry.position.load(Relaxed));
    }
}

/// A listener that a task is taking connections from.
pub struct Listening(Arc<Signal>);

impl Listening {
    /// Closes the listener. Its connections go on.
    pub fn stop(&self) {
        self.0.raise();
    }
}

/// Starts a task that gives each connection of `listener` to a task of its own, which runs `serve`. If the enclave's
/// I/O fails for good, `on_failure` is told.
pub fn accept_all<F: Future<Output = ()> + Send + 'static>(
    mut listener: TcpListener,
    serve: impl Fn(TcpStream, Slot) -> F + Send + 'static,
    on_failure: impl FnOnce(fastsgx_io::Error) + Send + 'static,
) -> Result<Listening> {
    use fastsgx_io::Error::{Host, NotAWorker, NotServed, Revoked, TooManyHandles, UnknownHandle};
    let table = fastsgx::local::<SharedTable>()?;
    let accept = async move {
        loop {
            let pause = match listener.accept().await {
                Ok((socket, _)) => {
                    // Closing two for each new one makes the shortage pass.
                    for _ in 0..2 {
                        let _ = heap::has_room(HEADROOM) || close_idlest(&table);
                    }
                    if let Err(error) = start(&table, |slot| serve(socket, slot)) {
                        log::debug!("a connection was closed at once: {error}");
                    }
                    continue;
                }
                Err(error @ (Host(_) | NotAWorker | NotServed | Revoked | UnknownHandle)) => {
                    return on_failure(error)
                }
                Err(TooManyHandles | fastsgx_io::Error::OutOfMemory) if close_idlest(&table) => {
                    RETRY
                }
                Err(_) => LONG_RETRY,
            };
            if fastsgx::sleep(pause).await.is_err() {
                fastsgx::yield_now().await;
            }
        }
    };
    let stop = heap::reserve(0).map(|_room| Arc::new(Signal::default()))?;
    let signal = Arc::clone(&stop);
    fastsgx::spawn(async move { signal.cancels(accept).await })?;
    Ok(Listening(stop))
}

fn start<F: Future<Output = ()> + Send + 'static>(
    table: &Arc<SharedTable>,
    serve: impl FnOnce(Slot) -> F,
) -> Result<()> {
    let slot = Slot::new(table)?;
    let entry = Arc::clone(&slot.entry);
    // In a box, since each future that wraps it would otherwise keep room for a copy.
    let work = heap::pinned(|| serve(slot))?;
    fastsgx::spawn(async move { entry.close.cancels(work).await })?;
    Ok(())
}
