//! Taking connections so that no client can keep the others out.
//!
//! Each connection has a task and a [`Slot`]. A new connection is never made to wait for an old one. Instead an old
//! one is closed:
//!
//! - If 1,024 handshakes are unfinished, the oldest of those.
//! - If the enclave is short of sockets or of heap, the oldest handshake too, as long as handshakes are many. So a flood
//!   of them does not push out the clients that have been verified.
//! - If they are few, the connection that has been idle for longest. Time is counted in arrivals, and a connection
//!   is moved in the table only when it comes up for closing, so that a call need take no lock. A stream that `TlsListener` has handed out has no slot, and is never closed here.
//!
//! A handshake takes more heap as it goes on. So each of its steps also makes room, and it ends if there is too little.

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
/// So many connections cannot take the heap from `HEADROOM` to `MIN_FREE_HEAP` with their unfinished records.
const FEW_WAITING: usize = 3;
/// While the heap has less than this free, a new connection closes old ones and no large message is read.
pub const HEADROOM: usize = 2 << 20;
/// With less than this free, no handshake goes on. Every connection needs up to 1 MiB for a moment, to read a record.
const MIN_FREE_HEAP: usize = HEADROOM / 4 * 3;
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
    /// How many connections had come when it was last busy, or when it came.
    last_busy: AtomicU64,
    /// The value of that under which it is in the table. It changes only under the table's lock.
    position: AtomicU64,
    has_shaken_hands: AtomicBool,
    is_busy: AtomicBool,
}

/// The connections of all of an enclave's listeners. Each is numbered as it comes.
#[derive(Default)]
struct Table {
    /// By position and number.
    all: BTreeMap<(u64, u64), Arc<Entry>>,
    handshakes: BTreeMap<u64, Arc<Entry>>,
    /// Those that hold a buffer while they wait for their client, by when they began to.
    waiting: BTreeMap<u64, Arc<Entry>>,
    last_wait: u64,
}

impl Table {
    fn take_idlest(&mut self, newest: u64) -> Option<Arc<Entry>> {
        if self.handshakes.len() > FEW_HANDSHAKES.max(self.all.len() / HANDSHAKE_SHARE) {
            return self.handshakes.pop_first().map(|(_, entry)| entry);
        }
        // The newest has the last place, and is never closed: a listener that is full says so with nobody waiting.
        let mut rest = (0, 0)..(newest, newest);
        loop {
            let (&(position, number), entry) = self.all.range(rest.clone()).next()?;
            let (is_busy, last_busy) = (entry.is_busy.load(Relaxed), entry.last_busy.load(Relaxed));
            rest.start = (position, number + 1);
            if last_busy > position {
                entry.position.store(last_busy, Relaxed);
                let entry = self.all.remove(&(position, number))?;
                self.all.insert((last_busy, number), entry);
            } else if !is_busy {
                return self.all.remove(&(position, number));
            }
        }
    }
}

#[derive(Default)]
struct SharedTable {
    table: SpinMutex<Table>,
    /// The number of the newest connection. It changes only under the lock.
    newest: AtomicU64,
}

/// Returns whether there was one to close.
fn close_idlest(shared: &SharedTable) -> bool {
    let take = |_room| shared.table.lock().take_idlest(shared.newest.load(Relaxed));
    heap::reserve(0).ok().and_then(take).map(|entry| entry.close.raise()).is_some()
}

/// Closes two connections if the heap is short, so that the shortage passes though one has come. Returns whether enough
/// is left for a handshake to go on.
fn make_room(table: &SharedTable) -> bool {
    heap::has_room(HEADROOM) || {
        let _ = close_idlest(table) && close_idlest(table);
        heap::has_room(MIN_FREE_HEAP)
    }
}

/// One connection's place among an enclave's.
pub struct Slot {
    shared: Arc<SharedTable>,
    entry: Arc<Entry>,
    number: u64,
    /// Its key among those that wait.
    wait: Option<u64>,
}

impl Slot {
    fn new(shared: &Arc<SharedTable>) -> Result<Self> {
        let (_room, mut table) = (heap::reserve_to_keep(0)?, shared.table.lock());
        let number = shared.newest.fetch_add(1, Relaxed) + 1;
        let entry = Arc::new(Entry {
            last_busy: number.into(),
            position: number.into(),
            ..Entry::default()
        });
        table.all.insert((number, number), Arc::clone(&entry));
        table.handshakes.insert(number, Arc::clone(&entry));
        let is_crowded = table.handshakes.len() > MAX_HANDSHAKES;
        let oldest = is_crowded.then(|| table.handshakes.pop_first()).flatten();
        drop(table);
        oldest.into_iter().for_each(|(_, oldest)| oldest.close.raise());
        Ok(Self { shared: Arc::clone(shared), entry, number, wait: None })
    }

    /// Says that the connection's handshake is over.
    pub fn finish_handshake(&self) {
        self.entry.has_shaken_hands.store(true, Relaxed);
        self.shared.table.lock().handshakes.remove(&self.number);
    }

    /// Says whether the connection holds a buffer, and waits for its client to send the rest or to take it.
    pub fn set_waiting(&mut self, is_waiting: bool) {
        if is_waiting == self.wait.is_some() {
            return;
        }
        let (room, mut table) = (heap::reserve(0), self.shared.table.lock());
        if let Some(wait) = self.wait.take() {
            table.waiting.remove(&wait);
        } else if room.is_ok() {
            let wait = *self.wait.insert(table.last_wait + 1);
            table.last_wait = wait;
            table.waiting.insert(wait, Arc::clone(&self.entry));
        }
    }

    /// Closes the two connections that have waited for longest, unless few wait.
    pub fn close_longest_waiting(&self) {
        let mut table = self.shared.table.lock();
        let longest = [(); 2]
            .map(|()| (table.waiting.len() > FEW_WAITING).then(|| table.waiting.pop_first())?);
        drop(table);
        longest.into_iter().flatten().for_each(|(_, entry)| entry.close.raise());
    }

    /// Says whether an actor is at work for the connection. It is not closed meanwhile.
    pub fn set_busy(&self, is_busy: bool) {
        if is_busy || self.entry.is_busy.load(Relaxed) {
            self.entry.is_busy.store(is_busy, Relaxed);
            self.entry.last_busy.store(self.shared.newest.load(Relaxed), Relaxed);
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut table = self.shared.table.lock();
        table.handshakes.remove(&self.number);
        self.wait.and_then(|wait| table.waiting.remove(&wait));
        table.all.remove(&(self.entry.position.load(Relaxed), self.number));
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
                    make_room(&table);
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
    let (mut work, table) = (heap::pinned(|| serve(slot))?, Arc::clone(table));
    fastsgx::spawn(async move {
        let watched = poll_fn(|context| match work.as_mut().poll(context) {
            Poll::Pending if entry.has_shaken_hands.load(Relaxed) || make_room(&table) => {
                Poll::Pending
            }
            _ => Poll::Ready(()),
        });
        entry.close.cancels(watched).await;
    })?;
    Ok(())
}
