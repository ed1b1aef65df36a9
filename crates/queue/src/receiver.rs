//! One thread's place at the head of one channel. The protocol is in `channel.rs`.

use crate::aside::Aside;
use crate::channel::{Segment, HEAD, NO_NEXT, ROOM, TAIL};
use crate::entry::{Entry, SKIPPED, VACANT};
use crate::region::Offset;
use crate::{ChannelId, Fault, Shared, RETRIES};

/// Set in `taken` while its slot is being set aside, over the number of the cell (`aside.rs`).
const MOVING: u64 = 1 << 63;

/// How hard to look for a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Look {
    /// At the head slot only. This leaves the senders' lines alone.
    Glance,
    /// Past stalled senders too. Finding nothing means that the channel was empty.
    Search,
}

pub(crate) struct Receiver {
    pub(crate) channel: ChannelId,
    hazard: Offset,
    /// Protected by `hazard`, except while `lost`.
    segment: Segment,
    lost: bool,
    /// The head slot, as of the last `peek`.
    index: u32,
    /// After a `peek` that found nothing: a word that is zero until there may be something.
    pub(crate) watch: Offset,
}

impl Receiver {
    pub(crate) fn new(shared: &Shared, hazard: Offset, channel: ChannelId) -> Result<Self, Fault> {
        for _ in 0..RETRIES {
            if let Some(segment) = enter_head(shared, hazard, channel)? {
                let watch = segment.slot(0);
                return Ok(Self { channel, hazard, segment, lost: false, index: 0, watch });
            }
        }
        Err(Fault::Corrupt)
    }

    /// The head's position, as of the last `peek` or `take`.
    #[inline(always)]
    pub(crate) fn position(&self) -> u32 {
        self.segment.position.wrapping_add(self.index)
    }

    /// Copies the message at the head into `entry`, without taking it. Returns whether there is one.
    #[inline(always)]
    pub(crate) fn peek(
        &mut self,
        shared: &Shared,
        aside: &Aside,
        look: Look,
        entry: &mut Entry,
    ) -> Result<bool, Fault> {
        let taken = shared.at(self.segment.taken()).load();
        if taken < self.segment.slots.into() && !self.lost {
            self.index = taken as u32;
            self.watch = self.segment.slot(self.index);
            match shared.at(self.watch).load() {
                VACANT if look == Look::Glance => return Ok(false),
                VACANT | SKIPPED => {}
                first => {
                    entry.read(shared, self.watch, first);
                    return Ok(true);
                }
            }
        }
        match self.clear_the_way(shared, aside, look)? {
            VACANT => Ok(false),
            first => {
                entry.read(shared, self.watch, first);
                Ok(true)
            }
        }
    }

    /// Steps 3 and 4, until the head is a message or there is none. Returns the slot's first word.
    #[inline(never)]
    fn clear_the_way(&mut self, shared: &Shared, aside: &Aside, look: Look) -> Result<u64, Fault> {
        let mut may_reclaim = true;
        for _ in 0..RETRIES {
            if self.lost {
                if let Some(segment) = enter_head(shared, self.hazard, self.channel)? {
                    (self.segment, self.lost) = (segment, false);
                }
                continue;
            }
            let segment = self.segment;
            let taken = shared.at(segment.taken()).load();
            if taken & MOVING != 0 {
                self.finish_move(shared, aside, taken);
            } else if taken >= segment.slots.into() {
                (self.index, self.watch) = (segment.slots, segment.next());
                match shared.at(segment.next()).load() {
                    0 => return Ok(VACANT),
                    NO_NEXT => return Err(Fault::Closed),
                    next => self.leave_segment(shared, next, &mut may_reclaim)?,
                }
            } else {
                (self.index, self.watch) = (taken as u32, segment.slot(taken as u32));
                match shared.at(self.watch).load() {
                    VACANT if look == Look::Glance || !self.is_overtaken(shared) => {
                        return Ok(VACANT)
                    }
                    VACANT => shared.at(self.watch).cas(VACANT, SKIPPED),
                    SKIPPED => shared.at(segment.taken()).cas(taken, taken + 1),
                    first => return Ok(first),
                };
            }
        }
        Err(Fault::Corrupt)
    }

    /// Whether a message has been published behind the head slot.
    fn is_overtaken(&self, shared: &Shared) -> bool {
        let segment = &self.segment;
        let claimed = shared.at(segment.claimed()).load();
        let published = |index| !matches!(shared.at(segment.slot(index)).load(), VACANT | SKIPPED);
        (self.index + 1..claimed.min(segment.slots.into()) as u32).any(published)
            || (claimed >= segment.slots.into() && shared.at(segment.next()).load() != 0)
    }

    /// Step 4. Reclaims at most once for each `may_reclaim`, which bounds a hostile list's cost.
    fn leave_segment(
        &mut self,
        shared: &Shared,
        next: u64,
        may_reclaim: &mut bool,
    ) -> Result<(), Fault> {
        let old = self.segment;
        if shared.segment(next)?.position != old.end() {
            return Err(Fault::Corrupt);
        }
        self.lost = true;
        if shared.at(self.channel.word(TAIL)).load() == old.link() {
            shared.at(self.channel.word(TAIL)).cas(old.link(), next);
        }
        let unlinked = shared.at(self.channel.word(HEAD)).cas(old.link(), next);
        if unlinked {
            shared.at(self.hazard).store(0);
            if shared.retire(old.block) && core::mem::take(may_reclaim) {
                shared.reclaim(shared.layout.class_of(old.block));
            }
        }
        Ok(())
    }

    /// Takes the message that `peek` found, unless another receiver was faster.
    #[inline(always)]
    pub(crate) fn take(&mut self, shared: &Shared) -> bool {
        let index = u64::from(self.index);
        self.index += 1;
        shared.at(self.segment.taken()).cas(index, index + 1)
    }

    /// Takes the message that `peek` found, from a channel that has no other receiver.
    #[inline(always)]
    pub(crate) fn take_alone(&mut self, shared: &Shared) {
        self.index += 1;
        shared.at(self.segment.taken()).store(self.index.into());
    }

    /// Moves the message that `peek` found into `aside`. Returns whether it was still there.
    pub(crate) fn set_aside(
        &mut self,
        shared: &Shared,
        aside: &Aside,
        entry: &Entry,
    ) -> Result<bool, Fault> {
        let offer = aside.offer(entry)?;
        let mark = MOVING | (offer.cell as u64) << 32 | u64::from(self.index);
        let won = shared.at(self.segment.taken()).cas(self.index.into(), mark);
        if won {
            self.finish_move(shared, aside, mark);
        }
        // A confirmed offer stays. Only a host that rewrites the mark leaves a winner's unconfirmed.
        aside.retract(offer);
        Ok(won)
    }

    fn finish_move(&self, shared: &Shared, aside: &Aside, mark: u64) {
        let taken = shared.at(self.segment.taken());
        aside.confirm(((mark & !MOVING) >> 32) as usize, || taken.load() == mark);
        taken.cas(mark, u64::from(mark as u32) + 1);
    }
}

/// Protects the head segment, and wakes those who wait for room. Every receiver that arrives there
/// does so, because the one that moved the head may have stalled before it could.
fn enter_head(
    shared: &Shared,
    hazard: Offset,
    channel: ChannelId,
) -> Result<Option<Segment>, Fault> {
    let segment = shared.protect(hazard, channel.word(HEAD))?;
    shared.wake_all(channel.word(ROOM));
    Ok(segment)
}
