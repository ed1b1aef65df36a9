//! What each command does to the items, whichever protocol it came in.

use alloc::boxed::Box;

use crate::arena::{Arena, Header, Id, Values};
use crate::items::{Hold, Items};
use crate::stats::Counters;
use crate::{OutOfMemory, MAX_ITEM_BYTES};

/// A greater expiry is a date, and not a number of seconds from now.
const THIRTY_DAYS: u32 = 30 * 24 * 60 * 60;

/// The size that memcached gives an item, so that the two refuse the same ones.
pub(crate) fn size(key: &[u8], flags: u32, len: usize) -> usize {
    key.len() + len + 59 + if flags == 0 { 0 } else { 4 }
}

/// How to make a [`Store`].
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// Bytes for the items, with their index and all other bookkeeping.
    pub memory: usize,
    /// How many sessions may be open at once.
    pub connections: usize,
    /// The key of the hash function. A client that knew it could fill one bucket.
    pub seed: [u8; 16],
    /// Seconds since 1970.
    pub now: u32,
    /// What `stats` gives as the process id.
    pub pid: u32,
}

impl Settings {
    /// How large a [`Values`] must be. It gets seven eighths of the memory, less its bookkeeping.
    pub fn value_bytes(&self) -> usize {
        Arena::value_bytes(self.memory / 8 * 7)
    }

    /// How much of the heap a store takes if it has a [`Values`].
    pub fn index_bytes(&self) -> usize {
        self.memory - self.value_bytes()
    }
}

/// The items that all sessions share.
pub struct Store {
    pub(crate) items: Items,
    pub(crate) settings: Settings,
    pub(crate) counters: Counters,
    pub(crate) sessions: usize,
    /// How many pieces of long lines the sessions hold.
    pub(crate) long_line_pieces: usize,
    flush_at: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Set,
    Add,
    Replace,
    Append,
    Prepend,
    Cas,
}

/// Why a command changed nothing.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Refusal {
    NotStored,
    Exists,
    NotFound,
    NotANumber,
    TooLarge,
    OutOfMemory,
}

impl From<OutOfMemory> for Refusal {
    fn from(_: OutOfMemory) -> Self {
        Self::OutOfMemory
    }
}

impl Store {
    /// A store that is all in the heap.
    pub fn new(settings: Settings) -> Result<Self, OutOfMemory> {
        Ok(Self::of(Items::new(settings.memory, None, settings.seed)?, settings))
    }

    /// A store that keeps all but the smallest values in `values`, which must hold
    /// [`Settings::value_bytes`].
    pub fn with_values(settings: Settings, values: Box<dyn Values>) -> Result<Self, OutOfMemory> {
        let values = Some((values, settings.value_bytes()));
        Ok(Self::of(Items::new(settings.memory / 8, values, settings.seed)?, settings))
    }

    fn of(mut items: Items, settings: Settings) -> Self {
        items.now = items.now.max(settings.now);
        Self {
            items,
            settings,
            counters: Counters::default(),
            sessions: 0,
            long_line_pieces: 0,
            flush_at: None,
        }
    }

    /// Sets the clock, in seconds since 1970. Call it once a second. It never goes back.
    pub fn set_time(&mut self, now: u32) {
        self.items.now = self.items.now.max(now);
        if self.flush_at.take_if(|due| *due <= self.items.now).is_some() {
            self.items.flush();
        }
        self.items.sweep();
    }

    /// The time that a client means by `expiry`, or zero for never.
    pub(crate) fn deadline(&self, expiry: i64) -> u32 {
        match u32::try_from(expiry) {
            Ok(seconds @ 1..=THIRTY_DAYS) => self.items.now.saturating_add(seconds),
            Ok(date) => date,
            Err(_) => 1,
        }
    }

    /// Replaces any flush that is yet to come.
    pub(crate) fn flush(&mut self, delay: i64) {
        self.counters.cmd_flush += 1;
        self.flush_at = Some(self.deadline(delay)).filter(|&due| due > self.items.now);
        if self.flush_at.is_none() {
            self.items.flush();
        }
    }

    /// Finds an item for a retrieval, and gives it a new deadline if there is one.
    pub(crate) fn get(&mut self, key: &[u8], deadline: Option<u32>) -> Option<Id> {
        let (found, counters) = (self.items.find(key), &mut self.counters);
        *match (deadline, found) {
            (None, Some(_)) => &mut counters.get_hits,
            (None, None) => &mut counters.get_misses,
            (Some(_), Some(_)) => &mut counters.touch_hits,
            (Some(_), None) => &mut counters.touch_misses,
        } += 1;
        let id = found?;
        self.items.promote(id);
        if let Some(deadline) = deadline {
            self.items.header_mut(id).expires = deadline;
        }
        found
    }

    /// A `cas` of zero matches any item.
    pub(crate) fn delete(&mut self, key: &[u8], cas: u64) -> Result<(), Refusal> {
        let Some(id) = self.items.find(key) else {
            self.counters.delete_misses += 1;
            return Err(Refusal::NotFound);
        };
        self.check(id, cas)?;
        self.counters.delete_hits += 1;
        self.items.remove(id);
        Ok(())
    }

    pub(crate) fn check(&self, id: Id, cas: u64) -> Result<(), Refusal> {
        (cas == 0 || cas == self.items.header(id).cas).then_some(()).ok_or(Refusal::Exists)
    }

    /// Starts an item, to be written and then given to [`commit`](Self::commit).
    pub(crate) fn draft(
        &mut self,
        key: &[u8],
        flags: u32,
        expires: u32,
        len: usize,
    ) -> Result<Hold, Refusal> {
        if size(key, flags, len) > MAX_ITEM_BYTES {
            return Err(Refusal::TooLarge);
        }
        let draft = self.items.draft(key, len)?;
        let header = self.items.header_mut(draft.id);
        (header.flags, header.expires) = (flags, expires);
        Ok(draft)
    }

    /// Notes that a value could not be taken. After a `set`, the old one must not be served.
    pub(crate) fn give_up(&mut self, key: &[u8], is_set: bool, why: Refusal) {
        match why {
            Refusal::TooLarge => self.counters.store_too_large += 1,
            _ => self.counters.store_no_memory += 1,
        }
        if let Some(old) = self.items.find(key).filter(|_| is_set) {
            self.items.remove(old);
        }
    }

    /// Carries out a storage command, and returns the new `cas`.
    pub(crate) fn commit(
        &mut self,
        key: &[u8],
        draft: Hold,
        mode: Mode,
        cas: u64,
    ) -> Result<u64, Refusal> {
        self.counters.cmd_set += 1;
        let old = self.items.find_hashed(key, self.items.header(draft.id).hash);
        let outcome = match (mode, old) {
            (Mode::Set, _) | (Mode::Add, None) | (Mode::Replace, Some(_)) => {
                return Ok(self.insert(key, draft));
            }
            (Mode::Cas, Some(old)) if self.items.header(old).cas == cas => {
                self.counters.cas_hits += 1;
                return Ok(self.insert(key, draft));
            }
            (Mode::Cas, Some(_)) => {
                self.counters.cas_badval += 1;
                Err(Refusal::Exists)
            }
            (Mode::Cas, None) => {
                self.counters.cas_misses += 1;
                Err(Refusal::NotFound)
            }
            (Mode::Add, Some(old)) => {
                self.items.promote(old);
                Err(Refusal::NotStored)
            }
            (Mode::Append | Mode::Prepend, Some(old)) => self.check(old, cas).and_then(|()| {
                let parts = if mode == Mode::Append { [old, draft.id] } else { [draft.id, old] };
                let joined = self.join(key, old, parts).ok_or(Refusal::NotStored)?;
                Ok(self.insert(key, joined))
            }),
            (_, None) => Err(Refusal::NotStored),
        };
        self.items.release(draft);
        outcome
    }

    fn insert(&mut self, key: &[u8], draft: Hold) -> u64 {
        self.counters.total_items += 1;
        self.items.insert(key, draft)
    }

    /// A draft like `old`, with the values of both `parts`.
    fn join(&mut self, key: &[u8], old: Id, parts: [Id; 2]) -> Option<Hold> {
        let Header { flags, expires, .. } = *self.items.header(old);
        // Both are held first, since making room may evict the old one.
        let mut parts = parts.map(|id| self.items.open(id));
        let draft = self.draft(key, flags, expires, parts[0].left + parts[1].left).ok();
        let joined = draft.and_then(|mut draft| {
            if parts.iter_mut().all(|part| self.copy(part, &mut draft)) {
                return Some(draft);
            }
            self.items.release(draft);
            None
        });
        parts.into_iter().for_each(|part| self.items.release(part));
        joined
    }

    fn copy(&mut self, from: &mut Hold, to: &mut Hold) -> bool {
        let mut buffer = [0; 4096];
        while from.left > 0 {
            let piece = &mut buffer[..from.left.min(4096)];
            if self.items.read(from, piece).is_err() || self.items.write(to, piece).is_err() {
                return false;
            }
        }
        true
    }
}
