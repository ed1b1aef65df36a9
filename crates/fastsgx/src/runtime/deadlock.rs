//! Finding handlers and tasks that wait for each other, and failing one of their calls.
//!
//! A call that comes back along its own chain is refused when it is made (`protocol/chain.rs`). Any other
//! cycle is found here, and only once its calls have been waiting for a while:
//!
//! 1. A handler or a task that suspends on a call, on room for one or on a task records that (`waits.rs`).
//! 2. Whatever could complete a cycle calls [`note_change`], which sets a timer.
//! 3. If one of the side's waits outlasts the timer, it gathers the *facts* of its own handlers, and asks
//!    for those of each side that they lead to (`facts.rs`, `ask.rs`).
//! 4. If the facts form a cycle (`graph.rs`), it gathers them again. Those that it got both times were all
//!    true at one moment. In each cycle that these form, it fails the call that has got least far.
//!
//! The search is one future. The side's workers poll it between commands, and it is not a task, so a
//! shutdown does not wait for it.

mod ask;
pub(crate) mod facts;
mod graph;
pub(crate) mod waits;

use alloc::sync::Arc;
use alloc::task::Wake;
use alloc::vec::Vec;
use core::future::poll_fn;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use self::facts::{Fact, Facts};
use self::waits::Waits;
use super::executor::timer::sleep;
use super::reply::Responder;
use super::side::SideRuntime;
use super::thread::ThreadContext;
use crate::heap::{self, BoxFuture};
use crate::lock::Lock;
use crate::protocol::command::{Command, DeadlockStep};
use crate::{EnclaveId, Error, Result};

/// How long a wait must last before the first search. This doubles for as long as waits keep changing.
const FIRST_DELAY: Duration = Duration::from_millis(20);
const MAX_DELAY: Duration = Duration::from_millis(160);
/// The same after a cycle has been broken, since the calls that were behind it may form the next.
const DELAY_AFTER_A_CYCLE: Duration = Duration::from_millis(1);

/// A side's state for finding deadlocks.
#[derive(Default)]
pub(crate) struct DeadlockSearch {
    pub(crate) waits: Waits,
    /// Whether anything has happened, since the last timer was set, that could complete a cycle.
    has_changed: AtomicBool,
    is_woken: Arc<Woken>,
    future: Lock<SearchFuture>,
}

#[derive(Default)]
enum SearchFuture {
    #[default]
    NotMade,
    BeingPolled,
    Suspended(BoxFuture<()>),
}

/// The search's waker. Only a timer or a reply wakes it, and the worker that brought either then calls
/// [`resume`].
#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

/// Call this, on a worker that holds no lock, after a handler or a task has suspended or a mailbox has
/// been blocked.
#[inline]
pub(crate) fn note_change(thread: &ThreadContext) {
    let search = &thread.runtime.deadlock;
    if search.waits.any()
        && !search.has_changed.load(SeqCst)
        && !search.has_changed.swap(true, SeqCst)
    {
        search.is_woken.0.store(true, SeqCst);
        resume(thread);
    }
}

/// As [`note_change`], for another side.
pub(crate) fn note_change_on(thread: &ThreadContext, side: EnclaveId) {
    if thread.runtime.shared().claim_search(side.get()) {
        // If that side has ended, so have its waits.
        let _ = thread.post(side, Command::Deadlock(DeadlockStep::Search));
    }
}

/// Polls the search, if it has been woken.
#[inline(never)]
pub(crate) fn resume(thread: &ThreadContext) {
    let (search, shared) = (&thread.runtime.deadlock, thread.runtime.shared());
    // A worker that finds the search being polled leaves the flag set, and the other then comes round again.
    while search.is_woken.0.load(SeqCst) {
        let taken = core::mem::replace(&mut *search.future.lock(shared), SearchFuture::BeingPolled);
        let future = match taken {
            SearchFuture::BeingPolled => return,
            SearchFuture::Suspended(future) => Ok(future),
            SearchFuture::NotMade => heap::pinned(search_for_ever),
        };
        search.is_woken.0.store(false, SeqCst);
        let waker = Waker::from(Arc::clone(&search.is_woken));
        let polled = future.ok().and_then(|mut future| {
            future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending().then_some(future)
        });
        if polled.is_none() {
            // The heap is full. The next change tries again.
            search.has_changed.store(false, SeqCst);
        }
        *search.future.lock(shared) = polled.map_or(SearchFuture::NotMade, SearchFuture::Suspended);
    }
}

/// Acts on a message from another side.
pub(crate) fn execute(thread: &ThreadContext, step: DeadlockStep, responder: &mut Responder) {
    match step {
        DeadlockStep::Search => {
            note_change(thread);
            // With no waits it has not started, and so will not release the claim itself.
            if !thread.runtime.deadlock.has_changed.load(SeqCst) {
                thread.runtime.shared().release_search(thread.runtime.id().get());
            }
        }
        DeadlockStep::Report => {
            let report = facts::own(thread).and_then(|facts| facts::encode(&facts));
            core::mem::take(responder).answer(thread, report);
        }
        // Only its own search may fail a call within a side, since the host could forge this message.
        DeadlockStep::Fail { wait } if thread.runtime.is_own_wait(wait) => note_change(thread),
        DeadlockStep::Fail { wait } => thread.runtime.fail_wait(wait),
    }
}

impl SideRuntime {
    /// Drops the search, whose timer would keep the side alive.
    pub(crate) fn end_deadlock_search(&self) {
        let future = core::mem::take(&mut *self.deadlock.future.lock(self.shared()));
        drop(future);
    }
}

/// Ends only if the heap has no room for a timer.
async fn search_for_ever() {
    async fn run() -> Result<()> {
        let set_changed = |changed| -> Result<bool> {
            let runtime = &ThreadContext::current()?.runtime;
            runtime.shared().release_search(runtime.id().get());
            Ok(runtime.deadlock.has_changed.swap(changed, SeqCst))
        };
        let mut delay = FIRST_DELAY;
        loop {
            if !set_changed(false)? {
                delay = FIRST_DELAY;
                // `note_change` polls this again.
                let mut has_suspended = false;
                poll_fn(|_| match core::mem::replace(&mut has_suspended, true) {
                    true => Poll::Ready(()),
                    false => Poll::Pending,
                })
                .await;
                continue;
            }
            let newest = ThreadContext::current()?.runtime.deadlock.waits.last_id();
            sleep(delay).await?;
            delay = (2 * delay).min(MAX_DELAY);
            if !ThreadContext::current()?.runtime.has_wait_up_to(newest) {
                continue;
            }
            let broken = break_cycles().await;
            if broken == Ok(true) {
                delay = DELAY_AFTER_A_CYCLE;
            }
            // After an error, such as a side that was too busy to answer, try again.
            if broken != Ok(false) {
                set_changed(true)?;
            }
        }
    }
    let _ = run().await;
}

/// Steps 3 and 4. Returns whether the first facts formed a cycle.
async fn break_cycles() -> Result<bool> {
    let (first, all_answered) = gather().await?;
    if graph::victims(&first)?.is_empty() {
        return all_answered.map(|()| false);
    }
    let (mut lasting, _) = gather().await?;
    lasting.retain(|fact| first.binary_search(fact).is_ok());
    let thread = ThreadContext::current()?;
    for (side, wait) in graph::victims(&lasting)? {
        if side == thread.runtime.id() {
            thread.runtime.fail_wait(wait);
        } else {
            // If that side has ended, so has the wait.
            let _ = thread.post(side, Command::Deadlock(DeadlockStep::Fail { wait }));
        }
    }
    Ok(true)
}

/// The facts of this side, and of every side that they lead to, sorted. A side that does not answer is left
/// out, and its error comes with them.
async fn gather() -> Result<(Facts, Result<()>)> {
    let (own_side, mut facts) = {
        let thread = ThreadContext::current()?;
        (thread.runtime.id(), facts::own(&thread)?)
    };
    let mut asked: Vec<EnclaveId> = Vec::new();
    let (mut next, mut all_answered) = (0, Ok(()));
    while let Some(&(_, fact)) = facts.get(next) {
        next += 1;
        let Fact::Waits { side, .. } = fact else { continue };
        let may_lead_back = ThreadContext::current()?.runtime.shared().has_remote_waits(side.get());
        if side == own_side || !may_lead_back || asked.contains(&side) {
            continue;
        }
        // The host can name any number of sides.
        if asked.len() == fastsgx_queue::SIDES {
            return Err(Error::Corrupt);
        }
        asked.try_reserve(1).map_err(|_| Error::OutOfMemory)?;
        asked.push(side);
        all_answered = all_answered.and(ask::add_facts_of(side, &mut facts).await);
    }
    facts.sort_unstable();
    Ok((facts, all_answered))
}
