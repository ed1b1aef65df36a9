//! Serving one client's calls, once it has been greeted.
//!
//! A call that has come whole runs, whatever then happens to the connection. Reading stops while the actor has no
//! room, while the window is full, and while the client is behind with its replies. TCP then holds the client back.
//!
//! A client keeps memory in use for as long as it leaves a frame unfinished or a reply untaken. If another call is refused for
//! want of heap, it is cut off after `PATIENCE`. Below `HEADROOM`, those that have waited for longest are cut off at once,
//! and below `MIN_FREE_HEAP` any is.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use core::task::{ready, Context, Poll};
use core::time::Duration;

use fastsgx::__private::codegen::MethodId;
use fastsgx::__private::extension::heap;
use fastsgx::__private::remote::{
    close_streams, has_streams, Exposed, IncomingCall, RemoteCaller, TakenResults, Values, Wanted,
    MIN_FREE_HEAP, SERVER_WINDOW,
};
use fastsgx::Failure;
use fastsgx_io::net::TcpStream;
use fastsgx_tls::__private::{Slot, Timer, HEADROOM};

use super::Limits;
use crate::channel::{out_of_turn, Channel, Input};
use crate::frame::{FromClient, FromServer, Payload};
use crate::outbox::Outbox;
use crate::{Error, Result};

/// No call is read while this many bytes of replies wait, or of calls.
const MAX_BACKLOG: usize = 256 << 10;
/// Replies wait for others that are about to follow, until they fill a record.
const BATCH_BYTES: usize = 16 << 10;
const MIN_TICK: Duration = Duration::from_millis(20);
const MAX_TICK: Duration = Duration::from_secs(1);
/// How long a client may keep the server waiting while the heap is short.
const PATIENCE: Duration = Duration::from_secs(2);

/// How often any connection of the enclave has found the heap short.
#[derive(Default)]
struct Shortages(AtomicU64);

pub(super) struct Connection {
    channel: Channel<TcpStream, FromClient>,
    actor: Exposed,
    caller: Arc<RemoteCaller>,
    limits: Limits,
    /// The calls that wait for room at the actor, oldest first.
    waiting: VecDeque<Call>,
    /// The calls that the actor has, oldest first.
    running: VecDeque<Call>,
    /// The results in the channel, which may have yet to be sent.
    taken: TakenResults,
    /// Whether postponed calls wait for room at the actor.
    is_resuming: bool,
    shortages: Arc<Shortages>,
    /// Their count at the last tick, and the frames that this connection has skipped since.
    shortages_seen: u64,
    /// How the client's input has ended, if it has.
    end: Option<Result<()>>,
    /// Whether replies are thrown away, since they cannot be sent.
    is_broken: bool,
    /// Setting a timer costs a transition. So there is one, which ticks for as long as there is anything to do.
    timer: Timer,
    tick: Duration,
    /// For how long it has waited for the rest of a frame.
    reading_for: Duration,
    /// For how long the socket has taken nothing.
    writing_for: Duration,
}

struct Call {
    number: u64,
    /// The bytes of its arguments.
    len: usize,
    inner: IncomingCall,
}

impl Connection {
    pub(super) fn new(
        mut channel: Channel<TcpStream, FromClient>,
        (actor, caller): (Exposed, Arc<RemoteCaller>),
        limits: Limits,
        heartbeat: Duration,
    ) -> Result<Self> {
        channel.decoder.limit = limits.message_bytes;
        let tick = heartbeat.min(limits.message_time / 4).clamp(MIN_TICK, MAX_TICK);
        let (waiting, running, end, is_broken, timer, reading_for, writing_for) =
            Default::default();
        let shortages = fastsgx::local::<Shortages>()?;
        Ok(Self {
            taken: TakenResults::default(),
            is_resuming: false,
            shortages_seen: shortages.0.load(Relaxed),
            shortages,
            channel,
            actor,
            caller,
            limits,
            waiting,
            running,
            end,
            is_broken,
            timer,
            tick,
            reading_for,
            writing_for,
        })
    }

    /// Ready once the client's input has ended, and all its calls have.
    pub(super) fn poll(&mut self, context: &mut Context<'_>, slot: &mut Slot) -> Poll<Result<()>> {
        // An actor mostly answers in order. While it keeps doing so, let it go on, and send its replies together.
        if self.take_first_replies(context)
            && !self.running.is_empty()
            && self.channel.outbox.len() < BATCH_BYTES
        {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let was_idle = self.running.is_empty();
        let wants_input = self.take_calls(context, slot);
        // Its calls could otherwise wait for ever, for a stream that it will neither read nor finish.
        if self.end.is_some() && !self.running.is_empty() {
            close_streams(&self.caller);
        }
        // None of these can have ended yet. The actor is ahead in the run queue, so by the next poll most will have.
        let is_early = was_idle && !self.running.is_empty();
        let has_replied = !is_early && self.take_replies(context);
        let was_behind = self.channel.outbox.len() >= MAX_BACKLOG;
        let is_writing = self.flush(context);
        if self.channel.outbox.len() < MAX_BACKLOG && (self.is_resuming || !self.taken.is_empty()) {
            self.is_resuming = self.actor.note_sent(&self.caller, core::mem::take(&mut self.taken));
        }
        // Either of those may have made room for more calls.
        let has_room = has_replied || (was_behind && self.channel.outbox.len() < MAX_BACKLOG);
        if is_early || (!wants_input && has_room) {
            context.waker().wake_by_ref();
        }

        let is_running = !self.running.is_empty() || !self.waiting.is_empty();
        // A client that only keeps a stream open is idle, or any could keep its place for ever.
        slot.set_busy(
            !self.waiting.is_empty() || self.running.iter().any(|call| !call.inner.is_step()),
        );
        if !is_running {
            self.running.shrink_to_fit();
            self.waiting.shrink_to_fit();
            if let Some(end) = self.end.take_if(|_| !is_writing) {
                self.channel.close(context);
                return Poll::Ready(end);
            }
        }
        let is_reading = wants_input && self.channel.is_mid_frame();
        slot.set_waiting(is_reading || is_writing);
        if (is_reading || is_writing) && !heap::has_room(HEADROOM) {
            self.note_shortage();
            slot.close_longest_waiting();
            if !heap::has_room(MIN_FREE_HEAP) {
                self.break_off(fastsgx::Error::OutOfMemory.into());
                context.waker().wake_by_ref();
            }
        }
        let is_cut_off = self.is_broken && self.end.is_some() && !self.is_resuming;
        if !is_cut_off && (is_running || is_reading || is_writing || self.timer.is_set()) {
            match ready!(self.timer.poll::<TcpStream>(context, self.tick)) {
                Ok(()) => self.on_tick(is_running, is_reading, is_writing),
                Err(error) => self.break_off(error),
            }
            context.waker().wake_by_ref();
        }
        Poll::Pending
    }

    fn on_tick(&mut self, is_running: bool, is_reading: bool, is_writing: bool) {
        let has_written = core::mem::take(&mut self.channel.has_written);
        self.writing_for =
            if is_writing && !has_written { self.writing_for + self.tick } else { Duration::ZERO };
        self.reading_for += if is_reading { self.tick } else { Duration::ZERO };
        let shortages = self.shortages.0.load(Relaxed);
        let is_short = core::mem::replace(&mut self.shortages_seen, shortages) != shortages;
        let waited = self.reading_for.max(self.writing_for);
        if waited > self.limits.message_time || (is_short && waited >= PATIENCE) {
            self.break_off(Error::TimedOut);
        } else if (is_running || is_reading) && !is_writing && !self.is_broken {
            // With no room for one, the next tick tries again.
            let _ = self.channel.outbox.push(FromServer::Heartbeat, &[]);
        }
    }

    fn note_shortage(&self) {
        self.shortages.0.fetch_add(1, Relaxed);
    }

    /// Reads no more, and writes no more.
    fn break_off(&mut self, error: Error) {
        self.end.get_or_insert(Err(error));
        self.is_broken = true;
        self.channel.decoder.skip();
        self.channel.outbox = Outbox::default();
    }

    /// Returns whether the socket has yet to take something.
    fn flush(&mut self, context: &mut Context<'_>) -> bool {
        match (!self.is_broken).then(|| self.channel.poll_flush(context)) {
            Some(Poll::Pending) => return true,
            // The client may have gone with calls still to be read.
            Some(Poll::Ready(Err(Error::Io(error)))) if error != fastsgx_io::Error::OutOfMemory => {
                self.is_broken = true;
                self.channel.outbox = Outbox::default();
            }
            Some(Poll::Ready(Err(error))) => self.break_off(error),
            Some(Poll::Ready(Ok(()))) | None => {}
        }
        false
    }

    /// Gives the actor each call that has come, while it can. Returns whether it is now waiting for the client.
    fn take_calls(&mut self, context: &mut Context<'_>, slot: &Slot) -> bool {
        loop {
            while let Some(mut call) = self.waiting.pop_front() {
                match call.inner.poll_send(context) {
                    Poll::Pending => {
                        self.waiting.push_front(call);
                        break;
                    }
                    Poll::Ready(Ok(())) => self.running.push_back(call),
                    Poll::Ready(Err(error)) => self.reply(call.number, Err(error)),
                }
            }
            if !self.may_read() {
                return false;
            }
            match self.channel.poll_input(context) {
                Poll::Pending => return true,
                Poll::Ready(Ok(Input::Frame(message, payload))) => {
                    slot.set_busy(true);
                    self.accept(message, payload);
                }
                // The calls that are running will free some, unless they are waiting for a stream.
                Poll::Ready(Ok(Input::NoRoom))
                    if !self.running.is_empty() && !has_streams(&self.caller) =>
                {
                    return false
                }
                Poll::Ready(Ok(Input::NoRoom)) => {
                    self.note_shortage();
                    self.channel.decoder.skip();
                    // The rest of this frame takes no memory, so its refusal is no reason to cut its own client off.
                    self.shortages_seen += 1;
                }
                Poll::Ready(Ok(Input::End)) => self.end = Some(Ok(())),
                Poll::Ready(Err(error)) => self.break_off(error),
            }
        }
    }

    fn may_read(&self) -> bool {
        // The actor may be waiting for items that are behind the calls which wait for it.
        let may_pass = || {
            has_streams(&self.caller)
                && self.waiting.iter().map(|call| call.len).sum::<usize>() < MAX_BACKLOG
        };
        self.end.is_none()
            && self.running.len() + self.waiting.len() < SERVER_WINDOW
            && self.channel.outbox.len() < MAX_BACKLOG
            && (self.waiting.is_empty() || may_pass())
    }

    fn accept(&mut self, message: FromClient, payload: Payload) {
        let FromClient::Call { number, method, head_len, reported_tells } = message else {
            return self.break_off(out_of_turn());
        };
        self.reading_for = Duration::ZERO;
        let wanted = reported_tells
            .map_or(Wanted::Acknowledgement, |reported_tells| Wanted::Result { reported_tells });

        let room =
            self.running.try_reserve(self.waiting.len() + 1).and(self.waiting.try_reserve(1));
        let room = room.map_err(|_| fastsgx::Error::OutOfMemory);
        match room.and(payload) {
            Ok(bytes) => {
                let len = bytes.len();
                let arguments = Values { bytes, head_len: head_len as usize };
                let inner = self.actor.call((&self.caller, wanted), MethodId(method), arguments);
                match inner.is_step() {
                    true => self.waiting.push_front(Call { number, len, inner }),
                    false => self.waiting.push_back(Call { number, len, inner }),
                }
            }
            Err(error) => {
                if wanted == Wanted::Acknowledgement {
                    self.caller.failed_tells.lock().add(1, error);
                }
                self.reply(number, Err(error));
            }
        }
    }

    /// Replies to the call at `index`, if that has ended. Returns whether it had.
    fn take_reply(&mut self, index: usize, context: &mut Context<'_>) -> bool {
        let Some(call) = self.running.get_mut(index) else { return false };
        let Poll::Ready(result) = call.inner.poll_reply(context, &mut self.taken) else {
            return false;
        };
        let number = call.number;
        self.running.remove(index);
        if matches!(result, Err(fastsgx::Error::OutOfMemory)) {
            self.note_shortage();
        }
        self.reply(number, result);
        true
    }

    /// Replies to the oldest calls, up to the first that has not ended. Returns whether there were any.
    fn take_first_replies(&mut self, context: &mut Context<'_>) -> bool {
        let before = self.running.len();
        while self.take_reply(0, context) {}
        self.running.len() != before
    }

    /// The same for all calls. Any other will wake the task.
    fn take_replies(&mut self, context: &mut Context<'_>) -> bool {
        let (before, mut index) = (self.running.len(), 0);
        while index < self.running.len() {
            index += usize::from(!self.take_reply(index, context));
        }
        self.running.len() != before
    }

    fn reply(&mut self, number: u64, result: fastsgx::Result<Values>) {
        const TOO_LARGE: fastsgx::Error =
            fastsgx::Error::Call { interface: "", method: "", failure: Failure::ResultTooLarge };
        if self.is_broken {
            return;
        }
        let reply = |head_len| FromServer::Reply { number, head_len };
        let queued = result.and_then(|Values { bytes, head_len }| {
            match bytes.len() > self.limits.message_bytes {
                true => Err(TOO_LARGE),
                false => self.channel.outbox.push_owned(reply(Ok(head_len as u32)), bytes),
            }
        });
        if let Err(error) = queued.or_else(|error| self.channel.outbox.push(reply(Err(error)), &[]))
        {
            self.break_off(error.into());
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.caller.is_gone.store(true, Relaxed);
        close_streams(&self.caller);
        self.actor.note_sent(&self.caller, TakenResults::default());
    }
}
