//! What the host's monitor does for those who wait for room (`channel/wait_list.rs`): it wakes
//! tasks, calls those who want memory when some is freed, and passes over a waiter that has stalled.

use alloc::collections::BTreeMap;
use core::time::Duration;

use crate::bits::ones;
use crate::channel::id::ChannelId;
use crate::channel::wait_list::{Owner, Place, Resource, WaitList, CALLED, TRYING, WANTS_MEMORY};
use crate::port::waiter::WaiterId;
use crate::region::access::Offset;
use crate::region::layout::{
    LISTS_PER_CHANNEL, MARKED_GROUPS, MARKED_GROUP_WORDS, MARKED_LISTS, MARKED_LIST_WORDS,
    MEMORY_FREED, MEMORY_WANTED, PLACES,
};
use crate::region::shared::Shared;

/// A waiter that has not used its turn for this long loses it.
pub(crate) const PATIENCE: Duration = Duration::from_millis(20);

/// The lists that the monitor is watching, by their index.
#[derive(Default)]
pub struct WaitListMonitor(BTreeMap<usize, Watched>);

#[derive(Default)]
struct Watched {
    is_marked: bool,
    /// The number at the front, and since when it has had its turn.
    turn: Option<(u32, Duration)>,
    /// How many times in a row the front has stalled. Each time twice as many waiters are passed
    /// over, since the tasks of one executor all stall together.
    stalls: u32,
}

impl WaitListMonitor {
    /// Does what is due, and returns how soon to do so again if nobody calls the monitor.
    /// `wake_task` gets a side, and a task of it to wake.
    pub fn round(
        &mut self,
        shared: &Shared,
        mut wake_task: impl FnMut(u32, WaiterId),
    ) -> Option<Duration> {
        // These are read before the marks: a waiter marks its list first, and then looks for memory.
        let wanted = shared.at(MEMORY_WANTED).load();
        let has_memory_news = take(shared, MEMORY_FREED) != 0 || wanted == 0;
        self.take_marks(shared);
        let (mut is_wanted, mut next) = (false, None);
        self.0.retain(|&index, watched| {
            let channel = ChannelId::at(index / LISTS_PER_CHANNEL, 0);
            let list = WaitList { channel, resource: Resource::ALL[index % LISTS_PER_CHANNEL] };
            let (place, len) = shared.front(list);
            if len == 0 || !channel.exists() {
                return false;
            }
            let Some(word) = shared.occupant(place) else {
                // A gap. The call marks the list again if need be.
                shared.call_front(list);
                return false;
            };
            is_wanted |= word & WANTS_MEMORY != 0;
            if word & (WANTS_MEMORY | CALLED) == WANTS_MEMORY && has_memory_news {
                shared.call_front(list);
            }
            if core::mem::take(&mut watched.is_marked) && word & CALLED != 0 {
                wake(shared, place, word, &mut wake_task);
            }
            if word & (CALLED | TRYING) == 0 {
                *watched = Watched::default();
                return word & WANTS_MEMORY != 0;
            }
            let left = watched.check_for_stall(shared, place, len, &mut wake_task);
            next = next.into_iter().chain([left]).min();
            true
        });
        if wanted != 0 && !is_wanted {
            shared.at(MEMORY_WANTED).cas(wanted, 0);
        }
        next
    }

    fn take_marks(&mut self, shared: &Shared) {
        let set_bits = |table: Offset, word: usize| {
            ones(take(shared, table + word)).map(move |bit| word * 64 + bit)
        };
        for group in (0..MARKED_GROUP_WORDS).flat_map(|word| set_bits(MARKED_GROUPS, word)) {
            let words = group * 64..MARKED_LIST_WORDS.min((group + 1) * 64);
            for index in words.flat_map(|word| set_bits(MARKED_LISTS, word)) {
                self.0.entry(index).or_default().is_marked = true;
            }
        }
    }
}

impl Watched {
    /// For a list of `len` whose `front` has its turn. Returns how soon to check again.
    fn check_for_stall(
        &mut self,
        shared: &Shared,
        front: Place,
        len: u32,
        wake_task: &mut impl FnMut(u32, WaiterId),
    ) -> Duration {
        let now = shared.os.now();
        let Some((_, since)) = self.turn.filter(|&(number, _)| number == front.number) else {
            (self.turn, self.stalls) = (Some((front.number, now)), 0);
            return PATIENCE;
        };
        if now < since + PATIENCE {
            return since + PATIENCE - now;
        }
        let count = len.min(1 << self.stalls.min(PLACES.ilog2()));
        for step in 0..count {
            let place = Place { number: front.number.wrapping_add(step), ..front };
            if let Some(word) = shared.vacate(place) {
                wake(shared, place, word, wake_task);
            }
            shared.pass(place);
        }
        shared.call_front(front.list);
        self.turn = Some((shared.front(front.list).0.number, now));
        self.stalls += 1;
        PATIENCE
    }
}

/// Clears a word, and returns what it held. Reading first leaves an untouched page untouched.
fn take(shared: &Shared, at: Offset) -> u64 {
    match shared.at(at).load() {
        0 => 0,
        _ => shared.at(at).swap(0),
    }
}

fn wake(shared: &Shared, place: Place, word: u64, wake_task: &mut impl FnMut(u32, WaiterId)) {
    match Owner::of(word) {
        Owner::Thread(record) => shared.wake_waiter(record, place.list),
        Owner::Task(index) => wake_task(shared.side_at(index), WaiterId(place.tag())),
    }
}
