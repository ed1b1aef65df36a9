//! Ending one enclave, or all of them and the host, in good order.
//!
//! 1. Wait for the work that was accepted (`drain.rs`).
//! 2. Stop the actors, owners first, in the groups of [`ORDER`]. Wait after each group.
//! 3. Stop any actors that are left, and wait once more.
//! 4. Stop the workers. The last one out of an enclave tears it down, and counts what was lost.
//! 5. Wait for the host's own threads to finish the enclaves' writes, and to pass on their log records.
//!
//! With a timeout, each step has a deadline. With none, each waits while the work advances (`progress.rs`).

mod drain;
mod generation;
mod progress;
mod unreported;

use std::sync::Arc;
use std::time::{Duration, Instant};

use fastsgx::__private::backend::queue::ChannelId;
use fastsgx::__private::host::StopGroup;
use fastsgx::EnclaveId;

use self::drain::{Drain, Goal};
use self::progress::STALL;
pub(crate) use self::unreported::Unreported;
use crate::state::inner::RuntimeInner;
use crate::state::loaded::LoadedEnclave;
use crate::{lock, Abandoned, Result};

/// How long workers get to come out, if there is reason to think that some never will.
const EXIT_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sides {
    Host,
    Enclaves,
}

/// The host's actors go last, since an enclave's stop hooks may call them, unless they own an enclave's.
const ORDER: [(Sides, StopGroup); 7] = [
    (Sides::Host, StopGroup::Clients),
    (Sides::Enclaves, StopGroup::Outermost),
    (Sides::Enclaves, StopGroup::Inner),
    (Sides::Host, StopGroup::Spawners),
    (Sides::Enclaves, StopGroup::Remaining),
    (Sides::Enclaves, StopGroup::All),
    (Sides::Host, StopGroup::Remaining),
];

/// When each step must end. Without a timeout, none has a deadline.
#[derive(Default)]
struct Deadlines {
    accepted_work: Option<Instant>,
    ordered_stops: Option<Instant>,
    enclave_stops: Option<Instant>,
    all_work: Option<Instant>,
    end: Option<Instant>,
}

impl Deadlines {
    fn new(timeout: Option<Duration>) -> Self {
        /// Longer than any process runs, and short enough to add to the clock.
        const FOR_EVER: Duration = Duration::from_secs(1 << 32);
        let Some(timeout) = timeout.map(|it| it.min(FOR_EVER)) else { return Self::default() };
        let (start, work) = (Instant::now(), timeout - EXIT_TIME.min(timeout / 4));
        Self {
            accepted_work: Some(start + work / 3 * 2),
            ordered_stops: Some(start + work / 6 * 5),
            enclave_stops: Some(start + work / 12 * 11),
            all_work: Some(start + work),
            end: Some(start + timeout),
        }
    }

    /// Whatever has used up the time for an orderly stop, the enclaves' other actors still get some, and
    /// then the host's.
    fn after_stopping(&self, sides: Sides, group: StopGroup) -> Option<Instant> {
        match (sides, group) {
            (Sides::Enclaves, StopGroup::All) => self.enclave_stops,
            (Sides::Host, StopGroup::Remaining) => self.all_work,
            _ => self.ordered_stops,
        }
    }
}

/// Ends one enclave.
pub(crate) fn unload(loaded: &Arc<LoadedEnclave>, timeout: Option<Duration>) -> Result<()> {
    let runtime = &loaded.runtime;
    if runtime.check_origin().is_err() {
        return Ok(());
    }
    let (deadlines, sides) = (Deadlines::new(timeout), std::slice::from_ref(loaded));
    let had_failed = loaded.has_failed();
    loaded.begin_draining();
    loaded.prepare_to_end();
    loaded.refuse_sends();
    let is_complete = finish_work(runtime, sides, &deadlines);
    let mut lost = stop_workers(sides, is_complete, &deadlines);
    lost.add(match had_failed {
        true => lock(&runtime.unreported).take_untold_losses(loaded.id),
        false => lock(&runtime.unreported).take_losses(loaded.id),
    });
    lost.add(finish_output(runtime, |enclave| enclave == loaded.id, &deadlines));
    lost.into_result()
}

/// Ends every enclave, and then `host`.
pub(crate) fn shut_down(host: &Arc<LoadedEnclave>) -> Result<()> {
    let runtime = &host.runtime;
    let deadlines = Deadlines::new(runtime.shutdown_timeout);
    let mut sides = Vec::from_iter(lock(&runtime.table).enclaves.values().cloned());
    sides.iter().for_each(|side| side.begin_draining());
    sides.iter().for_each(|side| side.prepare_to_end());
    let is_complete = finish_work(runtime, &sides, &deadlines);
    sides.retain(|side| side.id != EnclaveId::HOST);
    let mut lost = stop_workers(&sides, is_complete, &deadlines);
    lost.add(stop_workers(std::slice::from_ref(host), is_complete, &deadlines));
    lost.add(finish_output(runtime, |_| true, &deadlines));
    lost.add(lock(&runtime.unreported).take_all_losses());
    lost.into_result()
}

/// Steps 1 to 3. Returns whether no work is left.
fn finish_work(
    runtime: &Arc<RuntimeInner>,
    sides: &[Arc<LoadedEnclave>],
    deadlines: &Deadlines,
) -> bool {
    let is_host = |side: &LoadedEnclave| side.id == EnclaveId::HOST;
    let ends_runtime = sides.iter().any(|side| is_host(side));
    let mut drain = Drain::new(runtime, sides, ends_runtime);
    drain.wait(Goal::AcceptedWork, deadlines.accepted_work);
    if ends_runtime {
        runtime.side_runtime.refuse_callers();
    }
    let has_actors = |side: &LoadedEnclave| side.live_mailboxes().next().is_some();
    for (which, group) in ORDER {
        let asked = sides.iter().filter(|side| is_host(side) == (which == Sides::Host));
        let asked = asked.filter(|side| side.is_draining() && has_actors(side));
        if asked.map(|side| runtime.send_shutdown(side.id, group)).count() != 0 {
            drain.wait(Goal::StoppedActors, deadlines.after_stopping(which, group));
        }
    }
    for side in sides.iter().filter(|side| side.is_draining()) {
        if side.serves && (side.active_workers() != 0 || has_actors(side)) {
            runtime.send_shutdown(side.id, StopGroup::All);
        }
        if !is_host(side) {
            side.refuse_sends();
        }
    }
    drain.wait(Goal::Everything, deadlines.all_work);
    if !drain.is_complete() {
        sides.iter().filter(|side| side.is_draining()).for_each(|side| side.note_cut_short());
    }
    drain.is_complete()
}

/// Step 4. Returns the workers that have not come out.
fn stop_workers(
    sides: &[Arc<LoadedEnclave>],
    is_complete: bool,
    deadlines: &Deadlines,
) -> Abandoned {
    let start = Instant::now();
    sides.iter().for_each(|side| side.refuse_sends());
    sides.iter().for_each(|side| side.stop_workers());
    let stuck = sides.iter().flat_map(|side| {
        let patience = if is_complete && !side.has_failed() { STALL } else { EXIT_TIME };
        side.await_teardown(deadlines.end.or(Some(start + patience)))
    });
    Abandoned { stuck: stuck.collect(), ..Abandoned::default() }
}

/// Step 5, for the enclaves that are `ending`. Returns the writes that were not finished.
fn finish_output(
    runtime: &RuntimeInner,
    ending: impl Fn(EnclaveId) -> bool,
    deadlines: &Deadlines,
) -> Abandoned {
    let helpers = lock(&runtime.unreported).take_helpers(ending);
    let writes = helpers.iter().map(|helper| helper.wait(deadlines.end, STALL)).sum();
    runtime.logs.flush(runtime.shared().depth(ChannelId::log()), deadlines.end, STALL);
    Abandoned { writes, ..Abandoned::default() }
}

/// How many messages the workers of `sides` have sent, and how many they have received.
fn traffic(sides: &[Arc<LoadedEnclave>]) -> (u64, u64) {
    let stats = sides.iter().map(|side| side.metrics.read(side.runtime.shared()));
    stats.fold((0, 0), |(sent, received), stats| {
        (stats.sent.wrapping_add(sent), stats.received.wrapping_add(received))
    })
}
