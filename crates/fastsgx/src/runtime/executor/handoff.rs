//! How a runner asks its future for a handler, and hears how that ended.
//!
//! ```text
//!          request               take_request          end
//! ended ───────────▶ REQUESTED ──────────────▶ BUSY ───────▶ ended: DONE, RETURNED or FAILED
//! ```
//!
//! Short arguments and results pass through here too, which is the quickest way into a future and out of it.
//! Only the thread that holds the runner uses this. It is atomic because the future must be `Send`.

use core::sync::atomic::{AtomicU64, AtomicU8, AtomicUsize, Ordering::Relaxed};

use fastsgx_queue::{InlineBytes, INLINE_BYTES};

use crate::runtime::actor::dispatch::{Arguments, Request};
use crate::runtime::actor::result::{ReplyEncoder, ResultRoute};

/// A task's runner never leaves this state.
const BUSY: u8 = 0;
const REQUESTED: u8 = 1;

/// Stands for the length of arguments that wait in the thread.
const IN_THREAD: usize = usize::MAX;

/// How a handler or a hook ended.
#[derive(Clone, Copy)]
pub(super) enum Ending {
    Done = 2,
    /// It has left a short result here.
    Returned,
    Failed,
}

#[derive(Default)]
pub(crate) struct Handoff {
    state: AtomicU8,
    route: AtomicU8,
    method: AtomicUsize,
    len: AtomicUsize,
    words: [AtomicU64; INLINE_BYTES / 8],
}

impl Handoff {
    /// Asks for the method with this index, or a hook. Arguments that are not given wait in the thread.
    #[inline(always)]
    pub(super) fn request(
        &self,
        method: usize,
        arguments: Option<InlineBytes>,
        route: ResultRoute,
    ) {
        match arguments {
            Some(bytes) => self.set_bytes(bytes),
            None => self.len.store(IN_THREAD, Relaxed),
        }
        self.method.store(method, Relaxed);
        self.route.store(route as u8, Relaxed);
        self.state.store(REQUESTED, Relaxed);
    }

    #[inline(always)]
    pub(super) fn is_requested(&self) -> bool {
        self.state.load(Relaxed) == REQUESTED
    }

    #[inline(always)]
    pub(super) fn take_request(&self) -> Request {
        self.state.store(BUSY, Relaxed);
        let arguments = match self.len.load(Relaxed) {
            IN_THREAD => Arguments::InThread,
            _ => Arguments::Short(self.bytes()),
        };
        let route = match self.route.load(Relaxed) {
            route if route == ResultRoute::Discarded as u8 => ResultRoute::Discarded,
            route if route == ResultRoute::Returned as u8 => ResultRoute::Returned,
            _ => ResultRoute::Sent,
        };
        Request { method: self.method.load(Relaxed), arguments, encoder: ReplyEncoder(route) }
    }

    #[inline(always)]
    pub(super) fn end(&self, ending: Ending) {
        self.state.store(ending as u8, Relaxed);
    }

    /// How the last handler ended, unless it is still running.
    #[inline(always)]
    pub(super) fn ending(&self) -> Option<Ending> {
        match self.state.load(Relaxed) {
            state if state == Ending::Returned as u8 => Some(Ending::Returned),
            state if state == Ending::Done as u8 => Some(Ending::Done),
            state if state == Ending::Failed as u8 => Some(Ending::Failed),
            _ => None,
        }
    }

    #[inline(always)]
    pub(super) fn set_bytes(&self, bytes: InlineBytes) {
        self.len.store(bytes.len(), Relaxed);
        let ([a, b, c, d], to) = (bytes.words(), &self.words);
        to[0].store(a, Relaxed);
        to[1].store(b, Relaxed);
        to[2].store(c, Relaxed);
        to[3].store(d, Relaxed);
    }

    #[inline(always)]
    pub(super) fn bytes(&self) -> InlineBytes {
        let words = core::array::from_fn(|index| self.words[index].load(Relaxed));
        InlineBytes::from_words(words, self.len.load(Relaxed))
    }
}
