//! An enclave's handles and requests, and the check of each answer against them.
//!
//! The host can keep a request waiting for ever, but cannot answer one that has not been sent. So the
//! send queue holds a bounded number of messages for each handle, and handles are bounded too.

use alloc::vec::Vec;
use core::mem;
use core::task::{Poll, Waker};

use fastsgx::__private::io::{IoMessage, Unfinished};
use fastsgx::Buffer;

use crate::protocol::{Lane, Op, Tag, MAX_HANDLES, STOPPED};
use crate::{Error, Lie, Result};

#[derive(Default)]
enum LaneState {
    #[default]
    Idle,
    /// Awaits an answer of up to `max_len` bytes.
    Pending {
        id: u64,
        /// How many messages came before it.
        serial: u64,
        max_len: usize,
        waker: Option<Waker>,
        /// Present unless the request only waits for input.
        unfinished: Option<Unfinished>,
    },
    Answered(Result<Buffer>),
}

#[derive(Default)]
struct Slot {
    /// Whether its owner has it. It stays taken after that, until its requests are answered.
    held: bool,
    lanes: [LaneState; 2],
}

impl Slot {
    fn is_vacant(&self) -> bool {
        !self.held && !self.lanes.iter().any(|state| matches!(state, LaneState::Pending { .. }))
    }
}

#[derive(Default)]
pub(crate) struct Table {
    slots: Vec<Slot>,
    /// The numbers of the free slots. Its capacity covers every slot, so freeing one never allocates.
    vacant: Vec<u16>,
    /// Its spare capacity covers a `Close` for every held handle, so dropping one never allocates.
    pub(crate) send_queue: Vec<IoMessage>,
    held: usize,
    /// How many messages in the send queue close a handle.
    closing: usize,
    /// How many messages have been sent from the send queue.
    sent: u64,
    /// Whether a flush of the send queue is scheduled.
    pub(crate) flush_scheduled: bool,
    /// Whether a task is waiting to try a full channel again.
    pub(crate) retrying: bool,
    failure: Option<Error>,
}

impl Table {
    pub(crate) fn check(&self) -> Result<()> {
        self.failure.map_or(Ok(()), Err)
    }

    fn make_room(&mut self) -> Result<()> {
        self.check()?;
        self.send_queue.try_reserve(self.held + 1).map_err(|_| Error::OutOfMemory)
    }

    pub(crate) fn open(&mut self) -> Result<u16> {
        self.make_room()?;
        if self.closing >= MAX_HANDLES {
            return Err(Error::TooManyHandles);
        }
        if self.vacant.is_empty() {
            let count = self.slots.len();
            if count == MAX_HANDLES {
                return Err(Error::TooManyHandles);
            }
            let room = self.slots.try_reserve(1).and(self.vacant.try_reserve(count + 1));
            room.map_err(|_| Error::OutOfMemory)?;
            self.slots.push(Slot::default());
            self.vacant.push(count as u16);
        }
        let handle = self.vacant.pop().ok_or(Error::TooManyHandles)?;
        self.slots[usize::from(handle)].held = true;
        self.held += 1;
        Ok(handle)
    }

    /// Returns the wakers that it no longer needs, to be dropped outside the lock.
    pub(crate) fn close(&mut self, handle: u16) -> [Option<Waker>; 2] {
        if self.failure.is_none() {
            self.push(Op::Close, handle, 0, Buffer::default());
            self.closing += 1;
        }
        let slot = &mut self.slots[usize::from(handle)];
        (slot.held, self.held) = (false, self.held - 1);
        let wakers = [0, 1].map(|lane| match &mut slot.lanes[lane] {
            LaneState::Pending { waker, .. } => waker.take(),
            state => {
                *state = LaneState::Idle;
                None
            }
        });
        self.vacant.extend(slot.is_vacant().then_some(handle));
        wakers
    }

    fn next_serial(&self) -> u64 {
        self.sent.wrapping_add(self.send_queue.len() as u64)
    }

    fn push(&mut self, op: Op, handle: u16, word: u32, bytes: Buffer) -> u64 {
        let id = Tag { op, handle, serial: self.next_serial() }.id();
        self.send_queue.push(IoMessage { id, word, bytes });
        id
    }

    pub(crate) fn notify(&mut self, op: Op, handle: u16, word: u32, bytes: Buffer) -> Result<()> {
        self.make_room()?;
        self.push(op, handle, word, bytes);
        Ok(())
    }

    /// Makes a request, on a lane that awaits no answer.
    pub(crate) fn ask(
        &mut self,
        handle: u16,
        request: Request,
        unfinished: Option<Unfinished>,
    ) -> Result<()> {
        let Request { op, word, bytes, max_len } = request;
        self.make_room()?;
        let serial = self.next_serial();
        let id = self.push(op, handle, word, bytes);
        *self.state(handle, op.lane()) =
            LaneState::Pending { id, serial, max_len, waker: None, unfinished };
        Ok(())
    }

    /// The last queued message, if it is the notice `op` for `handle`.
    pub(crate) fn last_notice(&mut self, op: Op, handle: u16) -> Option<&mut IoMessage> {
        let is_such = |tag: Tag| (tag.op, tag.handle) == (op, handle);
        self.send_queue.last_mut().filter(|message| Tag::from_id(message.id).is_some_and(is_such))
    }

    /// Notes that the first `count` messages of the send queue have been sent.
    pub(crate) fn note_sent(&mut self, count: usize) {
        let closes =
            |message: &IoMessage| Tag::from_id(message.id).is_some_and(|tag| tag.op == Op::Close);
        self.closing -= self.send_queue.drain(..count).filter(closes).count();
        self.sent = self.sent.wrapping_add(count as u64);
    }

    fn state(&mut self, handle: u16, lane: Lane) -> &mut LaneState {
        &mut self.slots[usize::from(handle)].lanes[lane as usize]
    }

    /// Takes the lane's answer. If that has yet to come, exchanges `waker` for the one that waits.
    pub(crate) fn poll(
        &mut self,
        handle: u16,
        lane: Lane,
        waker: &mut Option<Waker>,
    ) -> Poll<Result<Buffer>> {
        self.check()?;
        let state = self.state(handle, lane);
        if let LaneState::Pending { waker: waiting, .. } = state {
            mem::swap(waiting, waker);
            return Poll::Pending;
        }
        match mem::take(state) {
            LaneState::Answered(answer) => Poll::Ready(answer),
            _ => Poll::Ready(Ok(Buffer::default())),
        }
    }

    /// Checks a message from the host, and returns the waker of the task that awaits it. An error
    /// ends all I/O.
    pub(crate) fn receive(
        &mut self,
        IoMessage { id, word, bytes }: IoMessage,
    ) -> Result<Option<Waker>> {
        self.check()?;
        let lie = Error::Host;
        let tag = Tag::from_id(id);
        let tag = tag.ok_or(if id == STOPPED { Error::Revoked } else { lie(Lie::Malformed) })?;
        // An id holds only a serial's low bits, so this is a guess. It decides only which `Lie` is
        // reported.
        let has_left = self.sent.wrapping_sub(tag.serial).wrapping_sub(1) & Tag::SERIAL < 1 << 39;
        let index = mask_index(tag.handle.into(), self.slots.len());
        let slot = self.slots.get_mut(index).filter(|_| index == tag.handle.into());
        let slot = slot.filter(|slot| !slot.is_vacant()).ok_or(lie(Lie::UnknownHandle))?;
        let state = &mut slot.lanes[tag.op.lane() as usize];
        let (max_len, waker) = match state {
            LaneState::Pending { id: awaited, serial, max_len, waker, .. }
                if *awaited == id && *serial < self.sent =>
            {
                (*max_len, waker)
            }
            _ if !has_left || matches!(tag.op, Op::Close | Op::Send | Op::NoDelay) => {
                return Err(lie(Lie::Unrequested))
            }
            _ => return Err(lie(Lie::Repeated)),
        };
        let answer = match word {
            _ if bytes.len() > max_len => return Err(lie(Lie::TooMuch)),
            0 => Ok(bytes),
            status => Err(Error::from_status(status).ok_or(lie(Lie::Malformed))?),
        };
        let waker = waker.take();
        *state = if slot.held { LaneState::Answered(answer) } else { LaneState::Idle };
        self.vacant.extend(slot.is_vacant().then_some(tag.handle));
        Ok(waker)
    }

    /// Fails everything from now on. Returns false if something else already has.
    pub(crate) fn fail(&mut self, error: Error) -> bool {
        self.send_queue.clear();
        let first = self.failure.is_none();
        self.failure.get_or_insert(error);
        first
    }

    /// After a failure: gives up the requests of the handle numbered `number` and takes their wakers, unless
    /// there are not that many handles.
    pub(crate) fn wakers(&mut self, number: usize) -> Option<[Option<Waker>; 2]> {
        let slot = self.slots.get_mut(number)?;
        Some([0, 1].map(|lane| match &mut slot.lanes[lane] {
            LaneState::Pending { waker, unfinished, .. } => {
                *unfinished = None;
                waker.take()
            }
            _ => None,
        }))
    }
}

/// `index` if it is below `len`, and otherwise zero, by a mask that speculation cannot pass.
pub(crate) fn mask_index(index: usize, len: usize) -> usize {
    index & core::hint::black_box((index.wrapping_sub(len) as isize >> (usize::BITS - 1)) as usize)
}

/// Something to ask the host for.
pub(crate) struct Request {
    pub(crate) op: Op,
    pub(crate) word: u32,
    pub(crate) bytes: Buffer,
    /// The most bytes that the answer may have.
    pub(crate) max_len: usize,
}

impl Request {
    /// With `parts` as its bytes, and no word, for an answer of up to `max_len` bytes.
    pub(crate) fn new(op: Op, parts: &[&[u8]], max_len: usize) -> Result<Self> {
        let mut bytes = match parts {
            [] => Buffer::default(),
            _ => fastsgx::buffer(parts.iter().map(|part| part.len()).sum())?,
        };
        parts.iter().try_for_each(|part| bytes.append(part))?;
        Ok(Self { op, word: 0, bytes, max_len })
    }

    pub(crate) fn word(self, word: u32) -> Self {
        Self { word, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_taken_however_many_messages_have_left_since_its_request() {
        let mut table = Table::default();
        let handle = table.open().unwrap();
        table.ask(handle, Request::new(Op::Accept, &[], 0).unwrap(), None).unwrap();
        let answer = |id| IoMessage { id, word: 0, bytes: Buffer::default() };
        let id = table.send_queue[0].id;
        assert_eq!(table.receive(answer(id)).err(), Some(Error::Host(Lie::Unrequested)));
        table.note_sent(1);
        table.sent += 1 << 39;
        assert!(table.receive(answer(id)).is_ok());
    }

    #[test]
    fn handles_whose_closing_cannot_leave_count_against_the_limit() {
        let mut table = Table::default();
        let churn = |table: &mut Table| table.open().map(|handle| drop(table.close(handle)));
        (0..MAX_HANDLES).for_each(|_| churn(&mut table).unwrap());
        assert_eq!(churn(&mut table), Err(Error::TooManyHandles));
        table.note_sent(1);
        assert_eq!(churn(&mut table), Ok(()));
    }
}
