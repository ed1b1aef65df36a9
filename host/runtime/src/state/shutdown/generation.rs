//! The work that some sides had at one moment, and how much of it is left.

use std::sync::Arc;

use fastsgx::__private::backend::queue::{ChannelId, Shared, SideCount, ThreadRecord};

use super::progress::Sample;
use super::traffic;
use crate::state::loaded::LoadedEnclave;

pub(super) struct Generation {
    /// Each channel that had messages, and the position after its last.
    tails: Vec<(ChannelId, u32)>,
    /// The workers that may still be in the handler that they were in, and what they had received.
    busy: Vec<(ThreadRecord, u64)>,
    /// What the workers had sent and received.
    traffic: (u64, u64),
}

impl Generation {
    /// Takes all the work that `sides` have now. What they begin later belongs to the next generation.
    pub(super) fn begin(shared: &Shared, sides: &[Arc<LoadedEnclave>]) -> Self {
        let (mut tails, mut busy) = (Vec::new(), Vec::new());
        for side in sides {
            shared.raise_count(side.id.get(), SideCount::Generation, 1);
            for channel in channels(side) {
                let (head, depth) = (shared.head_position(channel), shared.depth(channel));
                let tail = head.filter(|_| depth != 0).map(|head| head.wrapping_add(depth as u32));
                tails.extend(tail.map(|tail| (channel, tail)));
            }
            side.metrics.for_each_worker(|inbox| {
                let record = inbox.thread_record();
                busy.push((record, shared.message_counts(record).received));
            });
        }
        Self { tails, busy, traffic: traffic(sides) }
    }

    pub(super) fn sample(&mut self, shared: &Shared, sides: &[Arc<LoadedEnclave>]) -> Sample {
        let mut workers = Vec::new();
        for side in sides {
            side.metrics.for_each_worker(|inbox| workers.push(inbox.thread_record()));
        }
        self.busy.retain(|&(record, received)| {
            workers.contains(&record)
                && shared.message_counts(record).received == received
                && !shared.is_asleep(record)
                && !shared.has_reported_idle(record)
        });
        let waiting = self.tails.iter().map(|&(channel, tail)| {
            let head = shared.head_position(channel).unwrap_or(tail);
            (tail.wrapping_sub(head) as i32).max(0) as u64
        });
        let suspended = sides.iter().map(|side| {
            side.count(SideCount::unfinished(side.count(SideCount::Generation).wrapping_sub(1)))
        });
        let old_work = waiting.chain(suspended).fold(self.busy.len() as u64, u64::saturating_add);
        let actors = sides.iter().map(|side| side.live_mailboxes().count() as u64).sum();
        let now = traffic(sides);
        Sample {
            old_work,
            all_work: backlog(shared, sides).saturating_add(actors),
            sent: now.0,
            // While nothing moves, there is no new work to make a generation of.
            ends_generation: old_work == 0 && now != self.traffic,
        }
    }
}

/// How many calls and messages wait for `sides`, and how many handlers and I/O requests are suspended there.
pub(super) fn backlog(shared: &Shared, sides: &[Arc<LoadedEnclave>]) -> u64 {
    let waiting = sides.iter().flat_map(|side| channels(side)).map(|it| shared.depth(it) as u64);
    waiting.chain(sides.iter().map(|side| side.unfinished())).fold(0, u64::saturating_add)
}

fn channels(side: &LoadedEnclave) -> impl Iterator<Item = ChannelId> + '_ {
    let run_queue = side.serves.then(|| ChannelId::run_queue(side.id.get()));
    side.live_mailboxes().chain(run_queue).chain(side.message_channels())
}
