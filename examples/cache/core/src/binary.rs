//! The binary protocol.

use alloc::vec::Vec;
use core::ops::ControlFlow::{Break, Continue};

use crate::counter::Change;
use crate::session::{self, State, Step, Storage, Turn};
use crate::store::{Mode, Refusal};
use crate::{MAX_KEY_BYTES, VERSION};

/// The first byte of every request.
pub(crate) const REQUEST: u8 = 0x80;
const RESPONSE: u8 = 0x81;
const HEADER_BYTES: usize = 24;

/// A status, and the text that goes with it.
type Status = (u16, &'static str);

const NOT_FOUND: Status = (0x01, "Not found");
const INVALID: Status = (0x04, "Invalid arguments");
const UNKNOWN: Status = (0x81, "Unknown command");

fn status(why: Refusal) -> Status {
    match why {
        Refusal::NotFound => NOT_FOUND,
        Refusal::Exists => (0x02, "Data exists for key."),
        Refusal::TooLarge => (0x03, "Too large."),
        Refusal::NotStored => (0x05, "Not stored."),
        Refusal::NotANumber => (0x06, "Non-numeric server-side value for incr or decr"),
        Refusal::OutOfMemory => (0x82, "Out of memory allocating item"),
    }
}

#[derive(Clone, Copy)]
enum Command {
    Get { with_key: bool, touches: bool },
    Touch,
    Store(Mode),
    Delete,
    Count(fn(u64) -> Change),
    Flush,
    Stats,
    Version,
    Nothing,
    Quit,
}

impl Command {
    /// The command of an opcode, and whether that is its quiet form.
    fn of(opcode: u8) -> Option<(Self, bool)> {
        let command = match opcode {
            0x00 | 0x09 => Self::Get { with_key: false, touches: false },
            0x0c | 0x0d => Self::Get { with_key: true, touches: false },
            0x1d | 0x1e => Self::Get { with_key: false, touches: true },
            0x23 | 0x24 => Self::Get { with_key: true, touches: true },
            0x01 | 0x11 => Self::Store(Mode::Set),
            0x02 | 0x12 => Self::Store(Mode::Add),
            0x03 | 0x13 => Self::Store(Mode::Replace),
            0x04 | 0x14 => Self::Delete,
            0x05 | 0x15 => Self::Count(Change::Increase),
            0x06 | 0x16 => Self::Count(Change::Decrease),
            0x07 | 0x17 => Self::Quit,
            0x08 | 0x18 => Self::Flush,
            0x0e | 0x19 => Self::Store(Mode::Append),
            0x0f | 0x1a => Self::Store(Mode::Prepend),
            0x0a => Self::Nothing,
            0x0b => Self::Version,
            0x10 => Self::Stats,
            0x1c => Self::Touch,
            _ => return None,
        };
        Some((command, matches!(opcode, 0x09 | 0x0d | 0x11..=0x1a | 0x1e | 0x24)))
    }

    /// Whether a request may have extras, a key and a value of these lengths.
    fn allows(self, extras: usize, key: usize, value: usize) -> bool {
        let lengths = (extras, key, value);
        match self {
            Self::Get { touches: false, .. } | Self::Delete => matches!(lengths, (0, 1.., 0)),
            Self::Get { .. } | Self::Touch => matches!(lengths, (4, 1.., 0)),
            Self::Store(Mode::Append | Mode::Prepend) => matches!(lengths, (0, 1.., _)),
            Self::Store(_) => matches!(lengths, (8, 1.., _)),
            Self::Count(_) => matches!(lengths, (20, 1.., 0)),
            Self::Flush => matches!(lengths, (0 | 4, 0, 0)),
            Self::Stats => matches!(lengths, (0, _, 0)),
            Self::Version | Self::Nothing | Self::Quit => lengths == (0, 0, 0),
        }
    }
}

/// What a reply repeats of its request.
#[derive(Clone, Copy)]
pub(crate) struct Requester {
    opcode: u8,
    opaque: u32,
    quiet: bool,
}

/// The parts of a reply.
#[derive(Default)]
struct Reply<'a> {
    status: u16,
    cas: u64,
    extras: &'a [u8],
    key: &'a [u8],
    value: &'a [u8],
    /// Bytes of the value that will come from the store.
    following: usize,
}

impl Requester {
    fn reply(self, output: &mut Vec<u8>, reply: Reply) {
        let Reply { status, cas, extras, key, value, following } = reply;
        let body = extras.len() + key.len() + value.len() + following;
        let mut header = [0; HEADER_BYTES];
        (header[0], header[1], header[4]) = (RESPONSE, self.opcode, extras.len() as u8);
        header[2..4].copy_from_slice(&(key.len() as u16).to_be_bytes());
        header[6..8].copy_from_slice(&status.to_be_bytes());
        header[8..12].copy_from_slice(&(body as u32).to_be_bytes());
        header[12..16].copy_from_slice(&self.opaque.to_be_bytes());
        header[16..].copy_from_slice(&cas.to_be_bytes());
        [&header, extras, key, value].iter().for_each(|part| output.extend_from_slice(part));
    }

    fn succeed(self, turn: &mut Turn, cas: u64, value: &[u8]) -> State {
        if !self.quiet {
            self.reply(turn.output, Reply { cas, value, ..Reply::default() });
        }
        State::Binary
    }

    fn fail(self, turn: &mut Turn, (status, text): Status) -> State {
        self.reply(turn.output, Reply { status, value: text.as_bytes(), ..Reply::default() });
        State::Binary
    }
}

/// A big-endian number of up to eight bytes.
fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

pub(crate) fn command(turn: &mut Turn) -> Step {
    let Some(header) = turn.input.first_chunk::<HEADER_BYTES>() else {
        return Break(State::Binary);
    };
    if header[0] != REQUEST {
        return Break(State::Closed);
    }
    let [key_len, extras_len, body_len] =
        [2..4, 4..5, 8..12].map(|at| number(&header[at]) as usize);
    let (known, cas) = (Command::of(header[1]), number(&header[16..]));
    let quiet = known.is_some_and(|(_, quiet)| quiet);
    let requester = Requester { opcode: header[1], opaque: number(&header[12..16]) as u32, quiet };
    let Some(value_len) = body_len.checked_sub(extras_len + key_len) else {
        requester.fail(turn, UNKNOWN);
        return Break(State::Closed);
    };
    let misshapen = known.is_some_and(|(known, _)| !known.allows(extras_len, key_len, value_len));
    if misshapen || key_len > MAX_KEY_BYTES {
        requester.fail(turn, INVALID);
        return Break(State::Closed);
    }
    let Some((command, _)) = known else {
        requester.fail(turn, UNKNOWN);
        return Continue(State::Skipping { left: HEADER_BYTES + body_len, binary: true });
    };
    if turn.input.len() < HEADER_BYTES + extras_len + key_len {
        return Break(State::Binary);
    }
    let [_, extras, key] = [HEADER_BYTES, extras_len, key_len].map(|len| turn.take(len));

    Continue(match command {
        Command::Get { with_key, .. } => get(turn, requester, extras, key, with_key, true),
        Command::Touch => get(turn, requester, extras, key, false, false),
        Command::Store(mode) => {
            let is_set = mode == Mode::Set;
            // Of the commands that replace a whole value, any that names a `cas` is a `cas`.
            let mode = if cas != 0 && !extras.is_empty() { Mode::Cas } else { mode };
            let (flags, expiry) = extras.split_at(extras.len() / 2);
            let storage =
                Storage { mode, is_set, cas, requester: session::Requester::Binary(requester) };
            turn.expect_value(
                storage,
                key,
                (number(flags) as u32, number(expiry) as i64),
                value_len,
            )
        }
        Command::Delete => match turn.store.delete(key, cas) {
            Ok(()) => requester.succeed(turn, 0, &[]),
            Err(why) => requester.fail(turn, status(why)),
        },
        Command::Count(change) => {
            let [by, initial, expiry] = [0..8, 8..16, 16..20].map(|at| number(&extras[at]));
            let creates = expiry != u64::from(u32::MAX);
            let initial = creates.then(|| (initial, turn.store.deadline(expiry as i64)));
            match turn.store.count(key, change(by), cas, initial) {
                Ok((value, cas)) => requester.succeed(turn, cas, &value.to_be_bytes()),
                Err(why) => requester.fail(turn, status(why)),
            }
        }
        Command::Flush => {
            turn.store.flush(number(extras) as i64);
            requester.succeed(turn, 0, &[])
        }
        Command::Stats => stats(turn, requester, key),
        Command::Version => requester.succeed(turn, 0, VERSION.as_bytes()),
        Command::Nothing => requester.succeed(turn, 0, &[]),
        Command::Quit => {
            requester.succeed(turn, 0, &[]);
            State::Closed
        }
    })
}

fn get(
    turn: &mut Turn,
    requester: Requester,
    expiry: &[u8],
    key: &[u8],
    with_key: bool,
    with_value: bool,
) -> State {
    let deadline = (!expiry.is_empty()).then(|| turn.store.deadline(number(expiry) as i64));
    let reply = Reply { key: if with_key { key } else { &[] }, ..Reply::default() };
    let Some(id) = turn.store.get(key, deadline) else {
        // A quiet retrieval says nothing of a miss, where other quiet commands hide a success.
        if !requester.quiet {
            let value = if with_key { "" } else { NOT_FOUND.1 }.as_bytes();
            requester.reply(turn.output, Reply { status: NOT_FOUND.0, value, ..reply });
        }
        return State::Binary;
    };
    let header = turn.store.items.header(id);
    let (cas, extras) = (header.cas, &header.flags.to_be_bytes());
    let following = if with_value { header.len as usize } else { 0 };
    requester.reply(turn.output, Reply { cas, extras, following, ..reply });
    match with_value {
        true => State::Sending(turn.store.items.open(id), None),
        false => State::Binary,
    }
}

/// Answers a storage command.
pub(crate) fn stored(
    turn: &mut Turn,
    requester: Requester,
    storage: Storage,
    outcome: Result<u64, Refusal>,
) -> State {
    match (outcome, storage.mode) {
        (Ok(cas), _) => requester.succeed(turn, cas, &[]),
        (Err(Refusal::NotStored), Mode::Add) => requester.fail(turn, status(Refusal::Exists)),
        (Err(Refusal::NotStored), Mode::Replace) => requester.fail(turn, NOT_FOUND),
        (Err(why), _) => requester.fail(turn, status(why)),
    }
}

fn stats(turn: &mut Turn, requester: Requester, group: &[u8]) -> State {
    let line = |name: &str, value: &str| {
        let (key, value) = (name.as_bytes(), value.as_bytes());
        requester.reply(turn.output, Reply { key, value, ..Reply::default() });
    };
    if group == b"reset" {
        turn.store.reset_stats();
    } else if !turn.store.stats(group, line) {
        return requester.fail(turn, NOT_FOUND);
    }
    requester.succeed(turn, 0, &[])
}
