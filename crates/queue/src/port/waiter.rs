//! One send's wait for room, by a thread or by a task. The protocol is in `channel/wait_list.rs`.
//!
//! After a send has failed with [`Fault::Full`], a thread calls [`Port::await_turn`] before each
//! further try. A task calls [`Port::note_refusal`], and [`Waiter::poll`] whenever it is woken.
//! Both call [`Waiter::leave`] in the end.

use core::time::Duration;

use super::{Port, State};
use crate::channel::admission::{Cause, Priority, Shortage};
use crate::channel::side::Side;
use crate::channel::state::{ROOM, TAIL};
use crate::channel::wait_list::{Owner, Place, Resource, CALLED, TRYING, WANTS_MEMORY};
use crate::fault::Fault;
use crate::region::layout::{MEMORY_FREED, MEMORY_WANTED};
use crate::region::shared::Shared;
use crate::wait::deadline::Deadline;
use crate::wait::event::Interest;

/// How long a thread that found no place sleeps before it tries again.
const UNLISTED_PAUSE: Duration = Duration::from_millis(10);
/// After this many refusals a thread reads the clock, even if it has not had to sleep.
const QUICK_REFUSALS: u64 = 3;

/// Names a waiting task, in the message that wakes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WaiterId(pub u64);

/// A send that waits for room.
pub struct Waiter {
    owner: Owner,
    place: Option<Place>,
    /// Whether it has tried from that place.
    has_tried: bool,
    /// The channel's tail, when it was last refused at the front.
    tail: Option<u64>,
    wants_memory: bool,
    /// How often a thread has been refused, in any list.
    refusals: u64,
}

impl Waiter {
    fn new(owner: Owner) -> Self {
        Self { owner, place: None, has_tried: false, tail: None, wants_memory: false, refusals: 0 }
    }

    /// A waiter that the run queue of `side` wakes.
    pub fn for_task(side: &Side) -> Self {
        Self::new(Owner::task_of(side.id))
    }

    /// Its name, while it is in a list. It changes when it is refused.
    pub fn id(&self) -> Option<WaiterId> {
        self.place.map(|place| WaiterId(place.tag()))
    }

    /// Steps 2 and 3. Returns the priority to try with, or nothing if it will be woken.
    pub fn poll(&mut self, shared: &Shared) -> Option<Priority> {
        let Some(place) = self.place else { return Some(Priority::Immediate) };
        let occupant = shared.occupant(place);
        let ahead = place.number.wrapping_sub(shared.front(place.list).0.number) as i32;
        // A place that the front has passed can only be that of a waiter which is failing to join.
        let is_listed = ahead >= 0 && shared.check_open(place.list).is_ok();
        let Some(word) = occupant.filter(|_| is_listed) else { return Some(Priority::Overtaken) };
        let is_due = word & CALLED != 0 || (!self.has_tried && ahead == 0);
        if !is_due && shared.at(place.offset()).cas(word, word & !TRYING) {
            return None;
        }
        // If this fails, the place is `CALLED`, which costs only another try.
        shared.at(place.offset()).cas(word, word & !CALLED | TRYING);
        self.has_tried = true;
        let tail = shared.at(place.list.channel.word(TAIL));
        Some(match self.tail {
            Some(old) if tail.load() != old => Priority::Overtaken,
            _ => Priority::Front,
        })
    }

    /// Step 1, unless it is in the right list already. Returns what `leave` does.
    fn refused(&mut self, shared: &Shared, shortage: Option<Shortage>) -> Option<WaiterId> {
        let Some(Shortage { list, cause }) = shortage else { return self.leave(shared) };
        let kept = self.place.filter(|place| place.list == list);
        let Some((place, word)) = kept.and_then(|place| Some((place, shared.occupant(place)?)))
        else {
            let next = self.leave(shared);
            self.place = shared.join(list, self.owner);
            return next;
        };
        self.tail = Some(shared.at(list.channel.word(TAIL)).load());
        let flag = if matches!(cause, Cause::Memory { .. }) { WANTS_MEMORY } else { 0 };
        // If this fails, the waiter has been called, and comes here again.
        shared.at(place.offset()).cas(word, word & !WANTS_MEMORY | flag);
        if let Cause::Memory { bytes, ceiling } = cause {
            self.wants_memory = true;
            shared.want_memory(place, bytes, ceiling);
        }
        None
    }

    /// Step 4. Returns the next waiter if both are tasks of one side, which must then wake it.
    #[must_use]
    pub fn leave(&mut self, shared: &Shared) -> Option<WaiterId> {
        let old =
            core::mem::replace(self, Self { refusals: self.refusals, ..Self::new(self.owner) });
        let place = old.place?;
        if old.wants_memory {
            // The monitor now calls any others who want memory, and they say again how much.
            shared.at(MEMORY_WANTED).swap(0);
            shared.call_monitor();
        }
        let has_room = || {
            place.list.resource != Resource::Slots
                || shared.slots_waiting(place.list.channel) < shared.layout.limits().capacity
        };
        shared.leave(place, Some(old.owner), has_room).map(|next| WaiterId(next.tag()))
    }
}

impl Shared {
    /// Keeps backlogs from growing into `bytes`, and has the monitor call `place` when memory is
    /// freed. This writes and then reads the pools, and a thread that frees does the opposite.
    fn want_memory(&self, place: Place, bytes: usize, ceiling: usize) {
        if self.at(MEMORY_WANTED).load() < bytes as u64 {
            self.at(MEMORY_WANTED).swap(bytes as u64);
        }
        self.mark_for_monitor(place.list);
        if self.counted_bytes() + bytes <= ceiling {
            self.at(MEMORY_FREED).swap(1);
            self.call_monitor();
        }
    }
}

impl Port {
    /// A waiter for this thread.
    pub fn waiter(&self) -> Waiter {
        self.state.waiter()
    }

    /// Gives this port's sends `priority`, until it is set to `None` again.
    #[inline(always)]
    pub fn set_priority(&mut self, priority: Option<Priority>) {
        self.state.admission.priority = priority;
    }

    /// Whether a priority has been set.
    pub fn has_priority(&self) -> bool {
        self.state.admission.priority.is_some()
    }

    /// Puts `waiter` in the list for what this port's last send lacked, or in none if that was not
    /// room in the region. Returns what [`Waiter::leave`] does.
    #[must_use]
    pub fn note_refusal(&mut self, waiter: &mut Waiter) -> Option<WaiterId> {
        self.state.note_refusal(&self.shared, waiter)
    }

    /// After a send was refused: blocks until it should be tried again, and sets its priority. Call
    /// [`end_turn`](Self::end_turn) in the end, even after an error.
    pub fn await_turn(
        &mut self,
        waiter: &mut Waiter,
        deadline: &mut Deadline,
    ) -> Result<(), Fault> {
        self.state.await_turn(&self.shared, waiter, deadline)
    }

    /// Ends a thread's wait for room.
    pub fn end_turn(&mut self, waiter: Waiter) {
        self.state.end_turn(&self.shared, waiter);
    }
}

impl State {
    pub(super) fn waiter(&self) -> Waiter {
        Waiter::new(Owner::Thread(self.record))
    }

    fn note_refusal(&mut self, shared: &Shared, waiter: &mut Waiter) -> Option<WaiterId> {
        let shortage = self.admission.shortage.take();
        if shortage.is_some_and(|shortage| matches!(shortage.cause, Cause::Memory { .. })) {
            self.cache.flush();
        }
        waiter.refused(shared, shortage)
    }

    pub(super) fn await_turn(
        &mut self,
        shared: &Shared,
        waiter: &mut Waiter,
        deadline: &mut Deadline,
    ) -> Result<(), Fault> {
        self.check_stop(shared)?;
        let priority = if deadline.never_waits() {
            let cause = self.admission.shortage.take().map(|shortage| shortage.cause);
            let may_pass = cause == Some(Cause::Waiters) && self.admission.priority.is_none();
            may_pass.then_some(Priority::Immediate).ok_or(Fault::Full)?
        } else {
            // The host can call a waiter for ever, so that it never sleeps.
            waiter.refusals += 1;
            if waiter.refusals > QUICK_REFUSALS {
                deadline.remaining(&*shared.os)?;
            }
            let _ = self.note_refusal(shared, waiter);
            self.sleep_until_turn(shared, waiter, deadline)?
        };
        self.admission.priority = Some(priority);
        Ok(())
    }

    fn sleep_until_turn(
        &mut self,
        shared: &Shared,
        waiter: &mut Waiter,
        deadline: &mut Deadline,
    ) -> Result<Priority, Fault> {
        let Some(place) = waiter.place else {
            let left = deadline.remaining(&*shared.os)?;
            shared.pause(left.map_or(UNLISTED_PAUSE, |left| left.min(UNLISTED_PAUSE)));
            return Ok(Priority::Immediate);
        };
        if let Some(priority) = waiter.poll(shared) {
            return Ok(priority);
        }
        if waiter.has_tried {
            let is_called = || shared.at(place.offset()).load() & CALLED != 0;
            self.room_backoff.spin_until(0, is_called);
        }
        loop {
            let events = [Some(place.list.channel.word(ROOM)), None, None];
            let guard = shared.declare_sleep(self.record, events, Interest::ALL);
            self.check_stop(shared)?;
            match waiter.poll(shared) {
                Some(priority) => return Ok(priority),
                None if shared.has_ended(self.side.channel()) => return Err(Fault::Stopped),
                None => guard.sleep(deadline.remaining(&*shared.os)?),
            }
            drop(guard);
        }
    }

    pub(super) fn end_turn(&mut self, shared: &Shared, mut waiter: Waiter) {
        (self.admission.priority, self.admission.shortage) = (None, None);
        let _ = waiter.leave(shared);
    }
}
