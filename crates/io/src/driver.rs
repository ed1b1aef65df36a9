//! An enclave's link to its loop on the host, and the handles that use it.
//!
//! A request waits in the outbox until the worker has done what was already in its run queue. All that
//! have gathered by then leave together, and wake the loop once if it sleeps.

mod table;

use alloc::sync::{Arc, Weak};
use core::future::poll_fn;
use core::task::{Poll, Waker};
use core::time::Duration;

use fastsgx::backend::heap;
use fastsgx::backend::parcel::{IoMessage, IoReceiver, IoSender};
use fastsgx::{Address, Buffer, EnclaveId};

pub(crate) use self::table::Request;
use self::table::Table;
use crate::protocol::{IoRef, Lane, Op};
use crate::{Error, Lie, Result};

/// How long to leave a full channel before trying it again.
const RETRY: Duration = Duration::from_micros(500);

pub(crate) struct Driver {
    depot: IoSender<Table>,
    host: Address,
}

/// The enclave's driver, once it has one.
#[derive(Default)]
struct Attached(spin::Once<Arc<Driver>>);

impl Driver {
    async fn get() -> Result<Arc<Self>> {
        let attached = fastsgx::local::<Attached>()?;
        if let Some(driver) = attached.0.get() {
            return Ok(Arc::clone(driver));
        }
        let found = IoRef::lookup_async(EnclaveId::HOST).await?.find().await?;
        let host = Address::from_bytes(found.ok_or(Error::NotServed)?);
        let depot = IoSender::new(Table::default())?;
        heap::check_room(0)?;
        let fresh = Arc::new(Self { depot, host });
        // Registered before any other worker can have it, or that one's reminder would find nobody.
        let register = || {
            fresh.depot.register(Arc::downgrade(&fresh) as Weak<Self>);
            fresh
        };
        Ok(Arc::clone(attached.0.call_once(register)))
    }

    /// Runs `work` on the table, and sees that what it has put in the outbox will leave.
    fn with<T>(self: &Arc<Self>, work: impl FnOnce(&mut Table) -> T) -> T {
        let mut table = self.depot.lock();
        let result = work(&mut table);
        // On a thread that is no worker, the next request takes these along.
        if table.outbox.is_empty()
            || !self.depot.is_at_hand()
            || core::mem::replace(&mut table.due, true)
        {
            return result;
        }
        drop(table);
        if self.depot.remind().is_err() {
            // That may only be a full region, which sending waits out.
            Arc::clone(self).reminded();
        }
        result
    }

    /// Ends all I/O, and returns the error that it ended with.
    #[cold]
    fn fail(&self, error: Error) -> Error {
        if self.depot.lock().fail(error) {
            let wakers = (0..).map_while(|number| self.depot.lock().wakers(number));
            wakers.flatten().flatten().for_each(Waker::wake);
        }
        self.depot.lock().check().err().unwrap_or(error)
    }
}

impl IoReceiver for Driver {
    fn receive(self: Arc<Self>, parcel: IoMessage) {
        let received = self.depot.lock().receive(parcel);
        match received {
            Ok(waker) => waker.into_iter().for_each(Waker::wake),
            Err(error) => _ = self.fail(error),
        }
    }

    fn reminded(self: Arc<Self>) {
        // They leave under the lock, so that those from different workers stay in order.
        let mut table = self.depot.lock();
        let sent = self.depot.send(self.host, &mut table.outbox);
        let count = sent.map_or_else(|batch| batch.sent, |()| table.outbox.len());
        table.note_sent(count);
        table.due = sent.is_err();
        let error = match sent.map_err(|batch| batch.error) {
            Ok(()) => return,
            Err(fastsgx::Error::Full(_) | fastsgx::Error::RegionExhausted) => None,
            Err(error) => Some(error),
        };
        if error.is_none() && core::mem::replace(&mut table.retrying, true) {
            return;
        }
        drop(table);
        let (driver, unfinished) = (Arc::clone(&self), self.depot.unfinished());
        let retry = async move {
            let _unfinished = unfinished;
            let _ = fastsgx::sleep(RETRY).await;
            driver.depot.lock().retrying = false;
            driver.reminded();
        };
        let arranged = match error.map_or_else(|| fastsgx::spawn(retry).map(drop), Err) {
            // With no room for a task, the next try comes after the worker's other work.
            Err(fastsgx::Error::OutOfMemory) => {
                self.depot.lock().retrying = false;
                self.depot.remind()
            }
            arranged => arranged,
        };
        if let Err(error) = arranged {
            self.fail(error.into());
        }
    }
}

/// A socket or a file, as the host knows it. Dropping it closes that.
pub(crate) struct Handle {
    driver: Arc<Driver>,
    number: u16,
}

impl Handle {
    /// A number for something that is yet to be opened.
    pub(crate) async fn new() -> Result<Self> {
        Self::to_keep(Driver::get().await?)
    }

    /// A number for one request that opens nothing. It may use the heap's reserve, so that what was
    /// begun can be finished or cleared up.
    pub(crate) async fn for_one_request() -> Result<Self> {
        Self::of(Driver::get().await?)
    }

    fn of(driver: Arc<Driver>) -> Result<Self> {
        let number = driver.depot.lock().open()?;
        Ok(Self { driver, number })
    }

    /// Its owner will box it, or spawn a task for it, so it must leave the heap its reserve.
    fn to_keep(driver: Arc<Driver>) -> Result<Self> {
        driver.depot.lock().check()?;
        heap::has_room(0).then_some(()).ok_or(Error::OutOfMemory)?;
        Self::of(driver)
    }

    /// Puts it where two directions can share it. Do so before a connection can come to it.
    pub(crate) fn shared(self) -> Result<Arc<Self>> {
        heap::check_room(0)?;
        Ok(Arc::new(self))
    }

    /// As [`new`](Self::new), with no need to wait.
    pub(crate) fn another(&self) -> Result<Self> {
        Self::to_keep(Arc::clone(&self.driver))
    }

    pub(crate) fn number(&self) -> u16 {
        self.number
    }

    /// The most bytes in a request or an answer.
    pub(crate) fn most_bytes(&self) -> usize {
        self.driver.depot.most_bytes()
    }

    /// Ends all I/O, over an answer that cannot be true.
    pub(crate) fn caught(&self, lie: Lie) -> Error {
        self.driver.fail(Error::Host(lie))
    }

    /// Sends a notice, or amends the last if that is of the same kind and has not left.
    pub(crate) fn set(&self, op: Op, word: u32) -> Result<()> {
        self.driver.with(|table| match table.last_notice(op, self.number) {
            Some(last) => {
                last.word = word;
                Ok(())
            }
            None => table.notify(op, self.number, word, Buffer::default()),
        })
    }

    pub(crate) fn send(&self, bytes: Buffer) -> Result<()> {
        self.driver.with(|table| table.notify(Op::Send, self.number, 0, bytes))
    }

    /// Adds `bytes` to the last that were sent, if those have not left and have room for all.
    pub(crate) fn top_up(&self, bytes: &[u8]) -> bool {
        let mut table = self.driver.depot.lock();
        table
            .last_notice(Op::Send, self.number)
            .is_some_and(|last| last.bytes.append(bytes).is_ok())
    }

    /// Makes a request, on a lane that awaits no answer.
    pub(crate) fn ask(&self, request: Request) -> Result<()> {
        self.driver.with(|table| table.ask(self.number, request))
    }

    /// Takes the answer on `lane`, which is empty if nothing was asked.
    pub(crate) fn poll(&self, lane: Lane, waker: Option<&Waker>) -> Poll<Result<Buffer>> {
        // A waker is the user's code, so it is cloned before the lock and dropped after.
        let mut waker = waker.cloned();
        let answer = self.driver.depot.lock().poll(self.number, lane, &mut waker);
        answer
    }

    /// Waits for the answer on `lane`. Dropping this leaves the answer for the next such wait.
    pub(crate) async fn answer(&self, lane: Lane) -> Result<Buffer> {
        poll_fn(|context| self.poll(lane, Some(context.waker()))).await
    }

    /// Waits out any request on the same lane that was given up, and then makes this one.
    pub(crate) async fn call(&self, request: Request) -> Result<Buffer> {
        let lane = request.op.lane();
        let _ = self.answer(lane).await;
        self.ask(request)?;
        self.answer(lane).await
    }

    /// The `N` bytes of `answer` from `offset` on, which it must have.
    pub(crate) fn field<const N: usize>(&self, answer: &Buffer, offset: usize) -> Result<[u8; N]> {
        let mut field = [0; N];
        answer.read_at(offset, &mut field).map_err(|_| self.caught(Lie::Malformed))?;
        Ok(field)
    }

    /// The count that `answer` is, of at most `asked`.
    pub(crate) fn count(&self, answer: &Buffer, asked: usize) -> Result<usize> {
        match u64::from_le_bytes(self.field(answer, 0)?) {
            count if count > asked as u64 => Err(self.caught(Lie::TooMuch)),
            // `write_all` would panic.
            0 if asked != 0 => Err(self.caught(Lie::Malformed)),
            count => Ok(table::confine(count as usize, asked + 1)),
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        drop(self.driver.with(|table| table.close(self.number)));
    }
}
