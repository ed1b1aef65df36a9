//! One connection: two fixed buffers, and how far it has got in a request.
//!
//! A value goes between a buffer and the store a piece at a time, so a session is the same size
//! whatever its client sends, or fails to read. Only a [`LongLine`] takes more.

use alloc::vec::Vec;
use core::ops::ControlFlow::{self, Break, Continue};

use crate::items::Hold;
use crate::long_line::{LongLine, PIECE_BYTES};
use crate::store::{Mode, Refusal};
use crate::{binary, reserved, text, OutOfMemory, Store, MAX_KEY_BYTES};

const BUFFER_BYTES: usize = PIECE_BYTES;
/// No step writes more than this, apart from the bytes of a value.
const LONGEST_REPLY: usize = 4 << 10;

/// What a [`Session`] needs before it can go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Read into [`space`](Session::space), and say how much to [`received`](Session::received).
    Read,
    /// Write from [`output`](Session::output), and say how much to [`sent`](Session::sent).
    Write,
    /// Let other sessions have a turn.
    Yield,
    /// Close the connection.
    Close,
}

/// A request takes a step or a few, and one step can copy a whole value.
const STEPS_A_TURN: usize = 64;

/// One client's conversation, in the protocol that its first byte chooses. The replies do not
/// depend on how the bytes were split. End it with [`close`](Self::close).
pub struct Session {
    input: Vec<u8>,
    /// The part of the input that has been received and not yet used.
    unread: core::ops::Range<usize>,
    output: Vec<u8>,
    sent: usize,
    /// Of the storage command that is under way.
    key: Vec<u8>,
    /// Input that comes before `input`.
    long_line: LongLine,
    state: State,
}

pub(crate) enum State {
    New,
    Text,
    Binary,
    /// Waiting for the end of a retrieval's line, which is not in the first `searched` bytes of the
    /// input.
    Gathering {
        retrieval: text::Retrieval,
        searched: usize,
    },
    /// Among the keys of a text retrieval.
    Keys(text::Retrieval),
    /// Dropping the rest of a line, and then giving this reply.
    RestOfLine(&'static str),
    Receiving(Hold, Storage),
    /// Dropping so many bytes, and then expecting a binary command or a text one.
    Skipping {
        left: usize,
        binary: bool,
    },
    /// Sending a value, for a text retrieval or else for a binary one.
    Sending(Hold, Option<text::Retrieval>),
    Closed,
}

/// The next state. It breaks if nothing more can be done with the input so far.
pub(crate) type Step = ControlFlow<State, State>;

/// A storage command, apart from its item.
#[derive(Clone, Copy)]
pub(crate) struct Storage {
    pub(crate) mode: Mode,
    /// Whether it was sent as a `set`, which a binary one with a `cas` is too.
    pub(crate) is_set: bool,
    pub(crate) cas: u64,
    pub(crate) requester: Requester,
}

#[derive(Clone, Copy)]
pub(crate) enum Requester {
    Text { quiet: bool },
    Binary(binary::Requester),
}

/// What a step works on.
pub(crate) struct Turn<'a> {
    pub(crate) store: &'a mut Store,
    pub(crate) input: &'a [u8],
    pub(crate) output: &'a mut Vec<u8>,
    key: &'a mut Vec<u8>,
}

impl Session {
    /// How much of the heap a session takes.
    pub const BYTES: usize = 2 * BUFFER_BYTES + MAX_KEY_BYTES;

    /// What to tell a client for which no session could be opened.
    pub const REFUSAL: &'static [u8] = b"ERROR Too many open connections\r\n";

    /// Nothing, if the store has all the sessions that it allows, or the heap is full.
    pub fn open(store: &mut Store) -> Option<Self> {
        let allowed = store.sessions < store.settings.connections;
        let Some(Ok(session)) = allowed.then(Self::new) else {
            store.counters.rejected_connections += 1;
            return None;
        };
        store.sessions += 1;
        store.counters.total_connections += 1;
        Some(session)
    }

    fn new() -> Result<Self, OutOfMemory> {
        let (mut input, output) = (reserved(BUFFER_BYTES)?, reserved(BUFFER_BYTES)?);
        input.resize(BUFFER_BYTES, 0);
        let key = reserved(MAX_KEY_BYTES)?;
        Ok(Self {
            input,
            unread: 0..0,
            output,
            sent: 0,
            key,
            long_line: LongLine::default(),
            state: State::New,
        })
    }

    /// Gives back what the session holds in the store. A value that is half received is dropped.
    pub fn close(mut self, store: &mut Store) {
        self.long_line.clear(store);
        store.sessions -= 1;
        if let State::Receiving(hold, _) | State::Sending(hold, _) = self.state {
            store.items.release(hold);
        }
    }

    /// Serves the requests that have been received, until they run out, the output is full, or its
    /// turn is over.
    pub fn advance(&mut self, store: &mut Store) -> Next {
        if self.sent < self.output.len() {
            return Next::Write;
        }
        self.output.clear();
        self.sent = 0;
        if let Some(next) = self.gather(store) {
            return next;
        }
        let input = self.long_line.front().unwrap_or(&self.input[self.unread.clone()]);
        let mut turn = Turn { store, input, output: &mut self.output, key: &mut self.key };
        let mut step = Continue(core::mem::replace(&mut self.state, State::Closed));
        let mut steps = 0;
        self.state = loop {
            match step {
                Continue(state) if turn.room() >= LONGEST_REPLY && steps < STEPS_A_TURN => {
                    steps += 1;
                    let before = turn.output.len();
                    step = turn.step(state);
                    turn.store.counters.bytes_written += (turn.output.len() - before) as u64;
                }
                Continue(state) | Break(state) => break state,
            }
        };
        let (used, in_long_line) = (input.len() - turn.input.len(), !self.long_line.is_empty());
        if in_long_line {
            self.long_line.consume(store, used);
        } else {
            self.unread.start += used;
        }
        match self.state {
            _ if steps == STEPS_A_TURN => Next::Yield,
            _ if !self.output.is_empty() => Next::Write,
            State::Closed => Next::Close,
            State::Gathering { .. } => Next::Yield,
            _ if in_long_line => Next::Yield,
            _ => Next::Read,
        }
    }

    /// If the session is waiting for the end of a retrieval's line, looks for it. Returns what to do
    /// if it has yet to come.
    fn gather(&mut self, store: &mut Store) -> Option<Next> {
        let State::Gathering { retrieval, searched } = self.state else { return None };
        let input = &self.input[self.unread.clone()];
        if input[searched..].contains(&b'\n') {
            self.state = State::Keys(retrieval);
            return None;
        }
        if input.len() == BUFFER_BYTES {
            let Ok(kept) = self.long_line.push(store, input) else {
                self.long_line.clear(store);
                self.state = State::RestOfLine(text::LINE_TOO_LONG);
                return None;
            };
            self.unread.start += kept;
        }
        self.state = State::Gathering { retrieval, searched: self.unread.len() };
        Some(Next::Read)
    }

    /// Where to put more of the client's bytes. After [`Next::Read`] it is never empty.
    pub fn space(&mut self) -> &mut [u8] {
        if self.unread.start > 0 {
            self.input.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        &mut self.input[self.unread.end..]
    }

    /// Takes the first `count` bytes of the [`space`](Self::space) as input.
    pub fn received(&mut self, count: usize) {
        self.unread.end += count.min(BUFFER_BYTES - self.unread.end);
    }

    /// The replies that are yet to be sent.
    pub fn output(&self) -> &[u8] {
        &self.output[self.sent..]
    }

    /// Drops the first `count` bytes of the [`output`](Self::output).
    pub fn sent(&mut self, count: usize) {
        self.sent += count.min(self.output().len());
    }
}

impl<'a> Turn<'a> {
    fn room(&self) -> usize {
        BUFFER_BYTES - self.output.len()
    }

    /// Uses up the next `count` bytes of the input, or all of it if that is less.
    pub(crate) fn take(&mut self, count: usize) -> &'a [u8] {
        let taken;
        (taken, self.input) = self.input.split_at(count.min(self.input.len()));
        self.store.counters.bytes_read += taken.len() as u64;
        taken
    }

    fn step(&mut self, state: State) -> Step {
        match state {
            State::Sending(hold, then) => Continue(self.send(hold, then)),
            State::Receiving(draft, storage) => self.receive(draft, storage),
            State::Closed | State::Gathering { .. } => Break(state),
            _ if self.input.is_empty() => Break(state),
            State::New if self.input[0] == binary::REQUEST => Continue(State::Binary),
            State::New | State::Text => text::command(self),
            State::Binary => binary::command(self),
            State::Keys(retrieval) => text::next_key(self, retrieval),
            State::RestOfLine(reply) => text::rest_of_line(self, reply),
            State::Skipping { left, binary } => Continue(match left - self.take(left).len() {
                0 if binary => State::Binary,
                0 => State::Text,
                left => State::Skipping { left, binary },
            }),
        }
    }

    fn send(&mut self, mut hold: Hold, then: Option<text::Retrieval>) -> State {
        let start = self.output.len();
        self.output.resize(start + hold.left.min(self.room() - text::EOL.len()), 0);
        let read = self.store.items.read(&mut hold, &mut self.output[start..]);
        if read.is_ok() && hold.left > 0 {
            return State::Sending(hold, then);
        }
        self.store.items.release(hold);
        if read.is_err() {
            // The value has been promised, and neither protocol can take that back.
            self.output.truncate(start);
            return State::Closed;
        }
        let Some(retrieval) = then else { return State::Binary };
        self.output.extend_from_slice(text::EOL);
        State::Keys(retrieval)
    }

    /// Starts to take a value of `len` bytes.
    pub(crate) fn expect_value(
        &mut self,
        storage: Storage,
        key: &[u8],
        (flags, expiry): (u32, i64),
        len: usize,
    ) -> State {
        self.key.clear();
        self.key.extend_from_slice(key);
        match self.store.draft(key, flags, self.store.deadline(expiry), len) {
            Ok(draft) => State::Receiving(draft, storage),
            Err(why) => self.refuse_value(storage, why, len),
        }
    }

    fn refuse_value(&mut self, storage: Storage, why: Refusal, left: usize) -> State {
        self.store.give_up(self.key, storage.is_set, why);
        match self.answer(storage, Err(why)) {
            State::Binary => State::Skipping { left, binary: true },
            _ => State::Skipping { left: left + text::EOL.len(), binary: false },
        }
    }

    fn receive(&mut self, mut draft: Hold, storage: Storage) -> Step {
        let piece = self.take(draft.left);
        if let Err(why) = self.store.items.write(&mut draft, piece) {
            let left = draft.left;
            self.store.items.release(draft);
            return Continue(self.refuse_value(storage, why.into(), left));
        }
        let is_text = matches!(storage.requester, Requester::Text { .. });
        if draft.left > 0 || (is_text && self.input.len() < text::EOL.len()) {
            return Break(State::Receiving(draft, storage));
        }
        if let Requester::Text { quiet } = storage.requester {
            if self.take(text::EOL.len()) != text::EOL {
                self.store.counters.cmd_set += 1;
                self.store.items.release(draft);
                return Continue(text::say(self, quiet, "CLIENT_ERROR bad data chunk"));
            }
        }
        let outcome = self.store.commit(self.key, draft, storage.mode, storage.cas);
        Continue(self.answer(storage, outcome))
    }

    fn answer(&mut self, storage: Storage, outcome: Result<u64, Refusal>) -> State {
        match storage.requester {
            Requester::Text { quiet } => {
                text::say(self, quiet, outcome.map_or_else(text::refusal, |_| "STORED"))
            }
            Requester::Binary(requester) => binary::stored(self, requester, storage, outcome),
        }
    }
}
