//! Refusing a message that holds the only handle that owns an actor.
//!
//! Arguments and results are dropped once they are encoded, and the copy of a handle that arrives owns
//! nothing. So that actor would stop before the receiver could use it.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::cell::{Cell, RefCell};

use super::thread::ThreadContext;
use crate::{Error, Failure, Result};

/// The owning handles that a thread has met in the value that it is encoding.
#[derive(Default)]
pub(crate) struct SentOwners {
    is_encoding: Cell<bool>,
    met: RefCell<Vec<SentOwner>>,
    /// Whether the heap had no room for the last one. serde keeps no error but its own.
    lacked_room: Cell<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SentOwner {
    /// The address of what the handle's clones share.
    owner: usize,
    /// The handle's own address, since a value is serialized more than once.
    handle: usize,
    /// How many clones there are, in the value or elsewhere.
    clones: usize,
}

/// Call this when `handle`, which shares `owner` with its clones, is serialized.
pub(crate) fn note<H, O>(handle: &H, owner: &Arc<O>) -> Result<()> {
    let Some(thread) = ThreadContext::current().ok().filter(|it| it.sent_owners.is_encoding.get())
    else {
        return Ok(());
    };
    let mut met = thread.sent_owners.met.borrow_mut();
    let room = met.try_reserve(1);
    thread.sent_owners.lacked_room.set(room.is_err());
    room.map_err(|_| Error::OutOfMemory)?;
    let (handle, clones) = (handle as *const H as usize, Arc::strong_count(owner));
    met.push(SentOwner { owner: Arc::as_ptr(owner) as usize, handle, clones });
    Ok(())
}

impl SentOwners {
    /// Runs `encode`, and fails if what it encodes holds every handle that owns some actor.
    #[inline(always)]
    pub(crate) fn check(&self, encode: impl FnOnce() -> Result<()>) -> Result<()> {
        let was_encoding = self.is_encoding.replace(true);
        let explain = |error| if self.lacked_room.take() { Error::OutOfMemory } else { error };
        let encoded = encode().map_err(explain);
        self.is_encoding.set(was_encoding);
        if self.met.borrow().is_empty() {
            return encoded;
        }
        encoded.and(self.check_met())
    }

    #[cold]
    fn check_met(&self) -> Result<()> {
        let mut met = self.met.take();
        met.sort_unstable();
        met.dedup_by_key(|sent| (sent.owner, sent.handle));
        // The clones of one handle are now side by side, and each is there once.
        let holds_all = |(index, first): (usize, &SentOwner)| {
            met.get(index + first.clones - 1).is_some_and(|last| last.owner == first.owner)
        };
        match met.iter().enumerate().any(holds_all) {
            true => Err(Error::failed(Failure::OnlyOwner)),
            false => Ok(()),
        }
    }
}
