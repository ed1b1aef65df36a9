//! The text protocol.

use core::ops::ControlFlow::{Break, Continue};

use crate::counter::Change;
use crate::session::{Requester, State, Step, Storage, Turn};
use crate::store::{Mode, Refusal};
use crate::{number, MAX_KEY_BYTES, VERSION};

pub(crate) const EOL: &[u8] = b"\r\n";

/// Only a retrieval may have a longer line. A bad key in such a line is found only in its turn.
const MAX_LINE_BYTES: usize = 2048;
/// One more than the longest command has, which is enough to tell that there are too many.
const MAX_WORDS: usize = 8;

const UNKNOWN: &str = "ERROR";
const BAD_FORMAT: &str = "CLIENT_ERROR bad command line format";
const BAD_EXPIRY: &str = "CLIENT_ERROR invalid exptime argument";
const BAD_DELTA: &str = "CLIENT_ERROR invalid numeric delta argument";
pub(crate) const LINE_TOO_LONG: &str = "SERVER_ERROR out of memory reading request";
const BAD_DELETE: &str = "CLIENT_ERROR bad command line format.  Usage: delete <key> [noreply]";

/// What to do for each key of a `get`, `gets`, `gat` or `gats`.
#[derive(Clone, Copy)]
pub(crate) struct Retrieval {
    with_cas: bool,
    deadline: Option<u32>,
}

/// The next state, or the reply to a command that has failed.
type Outcome = Result<State, &'static str>;

fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    line.split(|&byte| byte == b' ').filter(|word| !word.is_empty())
}

pub(crate) fn say(turn: &mut Turn, quiet: bool, reply: &str) -> State {
    if !quiet {
        turn.output.extend_from_slice(reply.as_bytes());
        turn.output.extend_from_slice(EOL);
    }
    State::Text
}

pub(crate) fn refusal(why: Refusal) -> &'static str {
    match why {
        Refusal::NotStored => "NOT_STORED",
        Refusal::Exists => "EXISTS",
        Refusal::NotFound => "NOT_FOUND",
        Refusal::NotANumber => "CLIENT_ERROR cannot increment or decrement non-numeric value",
        Refusal::TooLarge => "SERVER_ERROR object too large for cache",
        Refusal::OutOfMemory => "SERVER_ERROR out of memory storing object",
    }
}

pub(crate) fn command(turn: &mut Turn) -> Step {
    let window = &turn.input[..turn.input.len().min(MAX_LINE_BYTES)];
    let end = window.iter().position(|&byte| byte == b'\n');
    let line = match end {
        Some(end) => window[..end].strip_suffix(b"\r").unwrap_or(&window[..end]),
        None if window.len() < MAX_LINE_BYTES => return Break(State::Text),
        None => window,
    };
    // To memcached a line is a C string.
    let line = line.split(|&byte| byte == 0).next().unwrap_or(line);
    if let Some(state) = retrieve(turn, line, end.is_some()) {
        return Continue(state);
    }
    let Some(end) = end else { return Break(State::Closed) };
    turn.take(end + 1);

    let mut all = [&line[..0]; MAX_WORDS];
    let count = all.iter_mut().zip(words(line)).map(|(slot, word)| *slot = word).count();
    let (name, arguments) = (all[0], &all[1..count.max(1)]);
    let is_key = name == b"delete" && arguments.len() == 1;
    let quiet = !is_key && arguments.last().is_some_and(|last| *last == b"noreply");
    let outcome = match (name, arguments.len()) {
        (b"set", 4 | 5) => store(turn, Mode::Set, arguments, quiet),
        (b"add", 4 | 5) => store(turn, Mode::Add, arguments, quiet),
        (b"replace", 4 | 5) => store(turn, Mode::Replace, arguments, quiet),
        (b"append", 4 | 5) => store(turn, Mode::Append, arguments, quiet),
        (b"prepend", 4 | 5) => store(turn, Mode::Prepend, arguments, quiet),
        (b"cas", 5 | 6) => store(turn, Mode::Cas, arguments, quiet),
        (b"incr", 2 | 3) => count_by(turn, Change::Increase, arguments, quiet),
        (b"decr", 2 | 3) => count_by(turn, Change::Decrease, arguments, quiet),
        (b"touch", 2 | 3) => touch(turn, arguments, quiet),
        (b"delete", 1..=3) => delete(turn, arguments, quiet),
        (b"flush_all", 0..=2) => flush(turn, arguments, quiet),
        (b"verbosity", 1 | 2) => {
            number::unsigned(arguments[0]).map(|_| say(turn, quiet, "OK")).ok_or(BAD_FORMAT)
        }
        (b"stats", _) => Ok(stats(turn, all[1])),
        (b"version", _) => {
            turn.output.extend_from_slice(b"VERSION ");
            Ok(say(turn, false, VERSION))
        }
        (b"quit", _) => Ok(State::Closed),
        // A web page could otherwise make a browser send commands, as the body of a request.
        _ if words(line).last().is_some_and(|last| last.starts_with(b"HTTP/")) => Ok(State::Closed),
        _ => Ok(say(turn, false, UNKNOWN)),
    };
    Continue(outcome.unwrap_or_else(|error| say(turn, quiet, error)))
}

fn key(word: &[u8]) -> Result<&[u8], &'static str> {
    (word.len() <= MAX_KEY_BYTES).then_some(word).ok_or(BAD_FORMAT)
}

fn store(turn: &mut Turn, mode: Mode, arguments: &[&[u8]], quiet: bool) -> Outcome {
    let key = key(arguments[0])?;
    let flags = number::unsigned(arguments[1]).ok_or(BAD_FORMAT)? as u32;
    let expiry = number::signed(arguments[2]).ok_or(BAD_FORMAT)?;
    let len = number::signed(arguments[3]).filter(|len| (0..=i32::MAX - 2).contains(len));
    let cas = if mode == Mode::Cas { number::unsigned(arguments[4]) } else { Some(0) };
    let (len, cas) = len.zip(cas).ok_or(BAD_FORMAT)?;
    let storage =
        Storage { mode, is_set: mode == Mode::Set, cas, requester: Requester::Text { quiet } };
    Ok(turn.expect_value(storage, key, (flags, expiry.into()), len as usize))
}

fn count_by(
    turn: &mut Turn,
    change: fn(u64) -> Change,
    arguments: &[&[u8]],
    quiet: bool,
) -> Outcome {
    let (key, by) = (key(arguments[0])?, number::unsigned(arguments[1]).ok_or(BAD_DELTA)?);
    let (value, _) = turn.store.count(key, change(by), 0, None).map_err(refusal)?;
    Ok(say(turn, quiet, itoa::Buffer::new().format(value)))
}

fn deadline(turn: &Turn, word: &[u8]) -> Result<u32, &'static str> {
    Ok(turn.store.deadline(number::signed(word).ok_or(BAD_EXPIRY)?.into()))
}

fn touch(turn: &mut Turn, arguments: &[&[u8]], quiet: bool) -> Outcome {
    let (key, deadline) = (key(arguments[0])?, deadline(turn, arguments[1])?);
    turn.store.get(key, Some(deadline)).ok_or(refusal(Refusal::NotFound))?;
    Ok(say(turn, quiet, "TOUCHED"))
}

fn delete(turn: &mut Turn, arguments: &[&[u8]], quiet: bool) -> Outcome {
    // Old clients give a time, which has to be zero.
    if !matches!(arguments[1..arguments.len() - usize::from(quiet)], [] | [b"0"]) {
        return Err(BAD_DELETE);
    }
    turn.store.delete(key(arguments[0])?, 0).map_err(refusal)?;
    Ok(say(turn, quiet, "DELETED"))
}

fn flush(turn: &mut Turn, arguments: &[&[u8]], quiet: bool) -> Outcome {
    let delay = match arguments.len() > usize::from(quiet) {
        true => number::signed(arguments[0]).ok_or(BAD_EXPIRY)?,
        false => 0,
    };
    turn.store.flush(delay.into());
    Ok(say(turn, quiet, "OK"))
}

fn stats(turn: &mut Turn, group: &[u8]) -> State {
    if group == b"reset" {
        turn.store.reset_stats();
        return say(turn, false, "RESET");
    }
    let known = turn.store.stats(group, |name, value| {
        for part in ["STAT ", name, " ", value, "\r\n"] {
            turn.output.extend_from_slice(part.as_bytes());
        }
    });
    say(turn, false, if known { "END" } else { UNKNOWN })
}

/// If `line` starts a retrieval, uses up the input as far as its keys.
fn retrieve(turn: &mut Turn, line: &[u8], whole: bool) -> Option<State> {
    let mut words = words(line);
    let (with_cas, touches) = match words.next()? {
        b"get" => (false, false),
        b"gets" => (true, false),
        b"gat" => (false, true),
        b"gats" => (true, true),
        _ => return None,
    };
    let first = words.clone().next()?;
    let mut keys_at = first.as_ptr().addr() - line.as_ptr().addr();
    let mut retrieval = Retrieval { with_cas, deadline: None };
    if touches {
        keys_at += words.next()?.len();
        if !whole && keys_at == line.len() {
            return None;
        }
        match deadline(turn, first) {
            Ok(deadline) => retrieval.deadline = Some(deadline),
            Err(error) => return Some(State::RestOfLine(error)),
        }
    }
    if whole && words.clone().any(|word| key(word).is_err()) {
        // The keys before the bad one are looked up, but the error is the only reply.
        for key in words.map_while(|word| key(word).ok()) {
            turn.store.get(key, retrieval.deadline);
        }
        return Some(State::RestOfLine(BAD_FORMAT));
    }
    turn.take(keys_at);
    Some(if whole { State::Keys(retrieval) } else { State::Gathering { retrieval, searched: 0 } })
}

pub(crate) fn next_key(turn: &mut Turn, retrieval: Retrieval) -> Step {
    let longest = MAX_KEY_BYTES + EOL.len();
    let window = &turn.input[..turn.input.len().min(longest)];
    let (word, ending) = match window.iter().position(|byte| b" \n\0".contains(byte)) {
        Some(end) => (&window[..end], window[end]),
        None if window.len() < longest => return Break(State::Keys(retrieval)),
        None => return Continue(State::RestOfLine(BAD_FORMAT)),
    };
    let bare = word.strip_suffix(b"\r").filter(|_| ending == b'\n').unwrap_or(word);
    let Ok(key) = key(bare) else { return Continue(State::RestOfLine(BAD_FORMAT)) };
    if key.is_empty() && ending != b' ' {
        return Continue(State::RestOfLine("END"));
    }
    // The end of the line stays, to be met again after this key's value.
    turn.take(word.len() + usize::from(ending == b' '));
    let found = if key.is_empty() { None } else { turn.store.get(key, retrieval.deadline) };
    let Some(id) = found else { return Continue(State::Keys(retrieval)) };

    let header = turn.store.items.header(id);
    let numbers = [header.flags.into(), header.len.into(), header.cas];
    turn.output.extend_from_slice(b"VALUE ");
    turn.output.extend_from_slice(key);
    for &number in &numbers[..2 + usize::from(retrieval.with_cas)] {
        turn.output.push(b' ');
        turn.output.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    }
    turn.output.extend_from_slice(EOL);
    Continue(State::Sending(turn.store.items.open(id), Some(retrieval)))
}

pub(crate) fn rest_of_line(turn: &mut Turn, reply: &'static str) -> Step {
    let end = turn.input.iter().position(|&byte| byte == b'\n');
    turn.take(end.map_or(usize::MAX, |end| end + 1));
    Continue(if end.is_some() { say(turn, false, reply) } else { State::RestOfLine(reply) })
}
