//! The host's side of a cache: reading an answer, and choosing the slot for the next.

use alloc::collections::{BinaryHeap, VecDeque};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::fmt;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fastsgx::backend::memo::PrivateValues;
use fastsgx::backend::queue::window::Window;
use fastsgx::backend::{ActorRef, Method};
use spin::mutex::SpinMutex;
use spin::Once;

use super::directory::Directory;
use super::index::{filled, Index};
use super::slots::{self, Plan, BODY, FLOOR, LENGTHS, STAMP};

/// A handle's way to the cache of one method, if it is to use one. All of the host's handles on an
/// actor find the same.
#[derive(Default)]
pub struct View(Once<Option<Arc<Option<Finder>>>>);

impl View {
    #[inline(always)]
    pub(super) fn finder(&self, reach: &ActorRef, method: &Method, plan: Plan) -> Option<&Finder> {
        self.0.call_once(|| find(reach, method, plan)).as_deref()?.as_ref()
    }
}

#[cold]
fn find(reach: &ActorRef, method: &Method, plan: Plan) -> Option<Arc<Option<Finder>>> {
    reach.leads_in_from_the_host().then(|| {
        let directory = reach.local::<Directory<Option<Finder>>>();
        directory.get_or_insert((reach.mailbox().raw(), method.id), || Finder::new(plan))
    })
}

impl Clone for View {
    fn clone(&self) -> Self {
        Self(self.0.get().cloned().map_or_else(Once::new, Once::initialized))
    }
}

/// It follows from the actor, so it never tells two handles apart.
impl PartialEq for View {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for View {}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("memoized")
    }
}

pub(super) struct Finder {
    /// Known from the first reply.
    window: Once<Window>,
    index: Index,
    /// Counts uses. Threads that race may give two uses one time.
    clock: AtomicU64,
    /// When each slot was last filled or, if the policy counts that, hit.
    used: Vec<AtomicU64>,
    order: SpinMutex<Order>,
}

/// Each slot once, with the time that it had when it was put here. A hit changes only `used`, and the
/// slot is moved when its old time comes up.
struct Order {
    /// In the order filled, and so of their times.
    filled: VecDeque<(u64, usize)>,
    moved: BinaryHeap<Reverse<(u64, usize)>>,
}

impl Order {
    fn pop_oldest(&mut self) -> Option<(u64, usize)> {
        match (self.filled.front(), self.moved.peek()) {
            (Some(filled), Some(Reverse(moved))) if filled < moved => self.filled.pop_front(),
            (_, Some(_)) => self.moved.pop().map(|Reverse(moved)| moved),
            (_, None) => self.filled.pop_front(),
        }
    }
}

impl Finder {
    fn new(plan: Plan) -> Option<Self> {
        let (index, used) = (Index::new(plan.slots)?, filled(plan.slots)?);
        let filled = (0..plan.slots).map(|slot| (0, slot)).collect();
        let order = SpinMutex::new(Order { filled, moved: BinaryHeap::with_capacity(plan.slots) });
        Some(Self { window: Once::new(), index, clock: AtomicU64::new(0), used, order })
    }

    /// Takes the name of the cache from a reply.
    #[inline]
    pub(super) fn learn(&self, reach: &ActorRef, name: u32) {
        if !self.window.is_completed() {
            reach.window(name).map(|window| self.window.call_once(|| window));
        }
    }

    /// Makes `answer` the cached answer to `key`, if there is one.
    #[inline(always)]
    pub(super) fn read(
        &self,
        reach: &ActorRef,
        plan: Plan,
        key: &PrivateValues,
        answer: &mut PrivateValues,
    ) -> Option<()> {
        let (slot, window) = (self.index.find(slots::hash(key))?, self.window.get()?);
        let start = plan.start(slot);
        let (stamp, lengths) = (window.load(start + STAMP), window.load(start + LENGTHS));
        let (asked, given) = (lengths as u32, (lengths >> 32) as u32);
        if stamp <= window.load(FLOOR)
            || asked != slots::lengths(key)
            || slots::count(asked) + slots::count(given) > plan.body
            || slots::words(key).zip(start + BODY..).any(|(word, at)| window.load(at) != word)
        {
            return None;
        }
        let first = start + BODY + slots::count(asked);
        let (len, head_len) = (usize::from(given as u16), (given >> 16) as usize);
        answer.set_words(len, head_len, |index| window.load(first + index));
        // Once the actor has closed, the block may be anyone's. So that is asked last.
        if window.load(start + STAMP) != stamp || !reach.is_open() {
            return None;
        }
        if plan.by_use {
            self.touch(slot);
        }
        Some(())
    }

    #[inline(always)]
    fn touch(&self, slot: usize) -> u64 {
        let now = self.clock.load(Relaxed) + 1;
        self.clock.store(now, Relaxed);
        self.used[slot].store(now, Relaxed);
        now
    }

    /// The slot for the answer to `key`: the one that it had, or else the oldest.
    pub(super) fn claim(&self, key: &PrivateValues) -> u32 {
        let (hash, mut order) = (slots::hash(key), self.order.lock());
        if let Some(slot) = self.index.find(hash) {
            self.touch(slot);
            return slot as u32;
        }
        // Other threads' hits could otherwise keep every slot young for ever.
        let mut reprieves = 0..self.used.len();
        while let Some((time, slot)) = order.pop_oldest() {
            let used = self.used[slot].load(Relaxed);
            if used == time || reprieves.next().is_none() {
                order.filled.push_back((self.touch(slot), slot));
                self.index.assign(slot, hash);
                return slot as u32;
            }
            order.moved.push(Reverse((used, slot)));
        }
        u32::MAX
    }
}
