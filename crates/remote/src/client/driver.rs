//! The task that sends a connection's calls and hands out its replies.

use alloc::sync::Arc;
use core::task::{ready, Context, Poll, Waker};
use core::time::Duration;

use fastsgx::__private::remote::{Values, WINDOW};
use fastsgx_tls::__private::Timer;

use super::calls::Calls;
use super::Executor;
use crate::channel::{out_of_turn, Channel, Input};
use crate::frame::FromServer;
use crate::lock::Lock;
use crate::{Error, Result};

/// How long the connection stays after its last handle is dropped, to hear how its tells have ended.
const LINGER: Duration = Duration::from_secs(10);
/// So many calls are worth a trip of their own. The next batch can be made while the server works on this one.
const BATCH: usize = 32;
const MIN_TICK: Duration = Duration::from_millis(10);
const MAX_TICK: Duration = Duration::from_secs(1);

pub(super) struct Driver<T: Executor> {
    channel: Channel<T, FromServer>,
    calls: Arc<Lock<Calls>>,
    /// How many of the replies that it has lately handed out have not been followed by a call.
    replies: usize,
    /// It ticks for as long as any call waits.
    timer: Timer,
    silence_limit: Duration,
    silent_for: Duration,
    lingering_for: Duration,
}

impl<T: Executor> Driver<T> {
    pub(super) fn new(
        channel: Channel<T, FromServer>,
        calls: Arc<Lock<Calls>>,
        silence_limit: Duration,
    ) -> Self {
        let (timer, silent_for, lingering_for) = Default::default();
        Self { channel, calls, replies: 0, timer, silence_limit, silent_for, lingering_for }
    }

    /// Ready once the connection has ended. Dropping the driver then fails the calls that are left.
    pub(super) fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if let Err(error) = ready!(self.poll_open(context)) {
            log::info!("the connection to a remote enclave is lost: {error}");
        }
        self.channel.close(context);
        Poll::Ready(())
    }

    fn poll_open(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.take_replies(context)?;
        loop {
            let is_flushed = self.channel.poll_flush(context)?.is_ready();
            if is_flushed && self.replies > 1 {
                self.await_batch();
            }
            let mut calls = self.calls.lock();
            let has_more = is_flushed && !calls.outbox.is_empty();
            match has_more {
                true => {
                    self.channel.outbox = core::mem::take(&mut calls.outbox).into();
                    self.replies =
                        self.replies.saturating_sub(core::mem::take(&mut calls.in_outbox));
                }
                false => calls.driver = Some(context.waker().clone()),
            }
            let (is_awaited, is_dropped) = (calls.is_awaited(), calls.is_dropped);
            let is_finished = is_dropped && calls.unanswered_tells == 0 && is_flushed;
            // Each call that takes its turn wakes the next.
            let next = calls.next_in_turn();
            drop(calls);
            next.into_iter().for_each(Waker::wake);
            if has_more {
                continue;
            } else if is_finished {
                return Poll::Ready(Ok(()));
            } else if !(is_awaited || self.timer.is_set()) {
                return Poll::Pending;
            }
            let tick = (self.silence_limit / 4).clamp(MIN_TICK, MAX_TICK);
            ready!(self.timer.poll::<T>(context, tick))?;
            let (passed_over, has_sent) = {
                let mut calls = self.calls.lock();
                (calls.on_tick(), calls.unanswered != 0)
            };
            passed_over.for_each(Waker::wake);
            let is_silent = !core::mem::take(&mut self.channel.has_read) && has_sent;
            self.silent_for = if is_silent { self.silent_for + tick } else { Duration::ZERO };
            self.lingering_for += if is_dropped { tick } else { Duration::ZERO };
            if self.silent_for > self.silence_limit || self.lingering_for >= LINGER {
                return Poll::Ready(Err(Error::TimedOut));
            }
        }
    }

    /// Callers whose replies came together mostly call again together. Sending the first of those calls at once would
    /// cost each few calls a record and a system call, at both ends. So this waits for as long as they keep coming.
    fn await_batch(&mut self) {
        let (expected, count) = (self.replies.min(BATCH), || self.calls.lock().in_outbox);
        let mut queued = count();
        while (1..expected).contains(&queued) {
            if !T::wait_briefly(|| count() != queued) {
                self.replies = 0;
                return;
            }
            queued = count();
        }
    }

    fn take_replies(&mut self, context: &mut Context<'_>) -> Result<()> {
        while let Poll::Ready(input) = self.channel.poll_input(context) {
            match input? {
                Input::Frame(FromServer::Reply { number, head_len }, payload) => {
                    let reply = head_len
                        .and_then(|len| Ok(Values { bytes: payload?, head_len: len as usize }));
                    let waker = self.calls.lock().answer(number, reply);
                    if let Some(waker) = waker.map_err(|()| out_of_turn())? {
                        self.replies = WINDOW.min(self.replies + 1);
                        waker.wake();
                    }
                }
                Input::Frame(FromServer::Heartbeat, _) => {}
                Input::Frame(..) => return Err(out_of_turn()),
                Input::NoRoom => self.channel.decoder.skip(),
                Input::End => return Err(Error::protocol("the server has closed the connection")),
            }
        }
        Ok(())
    }
}

impl<T: Executor> Drop for Driver<T> {
    fn drop(&mut self) {
        let mut calls = self.calls.lock();
        calls.lose();
        // Under the lock, so that a program that is waiting to exit does not do so first.
        if let Some(Err(error)) = calls.is_dropped.then(|| calls.failed_tells.report()) {
            T::report(format_args!("{error}"));
        }
        drop(calls);
        let mut from = 0;
        core::iter::from_fn(|| self.calls.lock().next_to_fail(&mut from)).for_each(Waker::wake);
    }
}
