//! Models of the schedule mark: every call in a mailbox gets a worker.
//!
//! Each read and write of the mark, the mailbox and the run queue is the shipped code's. The
//! [`Worker`] here supplies what `fastsgx` does around them: the actor's lock, its count of running
//! handlers, and the loop that makes the calls in order.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::Arc;

use loom::sync::Mutex;

use super::{model, spawn, workers, ROOMY};
use crate::tests::fixture::Fixture;
use crate::{
    ActorStatus, AfterLeaving, ChannelId, Deadline, Fault, Header, Look, Mailbox, MailboxWatch,
    Port, ReadyTasks, ReplyTo, RequestWords, Source, Wait,
};

// A call's id says which kind of handler it has. Its word is its own bit in `Actor::started`.
const SHARED: u64 = 0;
const EXCLUSIVE: u64 = 1;
/// Added to either. The handler does not end until the model calls `Worker::end_handler`.
const SLOW: u64 = 2;

struct Actor {
    id: ChannelId,
    state: Mutex<State>,
    /// loom does not see this, so it orders nothing.
    started: AtomicU64,
}

struct State {
    mailbox: Mailbox,
    shared_running: u32,
    exclusive_running: bool,
}

impl Actor {
    fn new(fixture: &Fixture) -> Arc<Self> {
        let mailbox = fixture.shared().open_mailbox(0, 1).unwrap();
        let id = mailbox.id();
        let state = Mutex::new(State { mailbox, shared_running: 0, exclusive_running: false });
        Arc::new(Self { id, state, started: AtomicU64::new(0) })
    }

    fn has_started(&self, call: u32) -> bool {
        self.started.load(Relaxed) & 1 << call != 0
    }

    /// What goes in the run queue for this actor.
    fn request(&self) -> RequestWords {
        RequestWords { reply_to: ReplyTo::NOBODY, id: self.id.raw(), word: 0 }
    }
}

enum Turn {
    Ran,
    /// The worker is inside a `SLOW` handler.
    InHandler,
    Empty(MailboxWatch),
    Blocked,
}

/// A thread that sends calls to one actor, or serves it.
struct Worker {
    port: Port,
    actor: Arc<Actor>,
}

fn setup<const N: usize>(fixture: &Fixture) -> (Arc<Actor>, [Worker; N]) {
    let actor = Actor::new(fixture);
    let workers = workers(fixture).map(|port| Worker { port, actor: Arc::clone(&actor) });
    (actor, workers)
}

impl Worker {
    fn call(&mut self, call: u32, kind: u64) {
        let (id, deadline) = (self.actor.id, &mut Deadline::new(Wait::Never));
        let words = RequestWords { reply_to: ReplyTo::NOBODY, id: kind, word: 1 << call };
        let position = self.port.post(id, words, Source::Nothing, deadline).unwrap();
        if !self.port.shared.is_covered(id, position) {
            self.port.schedule(0, id, position, self.actor.request());
        }
    }

    fn post_actor(&mut self) {
        self.port.post_to_run_queue(0, self.actor.request(), Source::Nothing).unwrap();
    }

    /// Takes an entry from the run queue. Returns whether there was one for this actor.
    fn arrive(&mut self) -> bool {
        while let Some((header, ..)) = self.port.take(Look::Thorough, |_| ()).unwrap() {
            if header.id == self.actor.id.raw() {
                self.actor.state.lock().unwrap().mailbox.arrive(&self.port.shared);
                return true;
            }
        }
        false
    }

    /// Starts the next call, if there is one and it may start.
    fn turn(&mut self, look: Look) -> Turn {
        let mut state = self.actor.state.lock().unwrap();
        let State { mailbox, shared_running, exclusive_running } = &mut *state;
        let may_start =
            |call: &Header| (call.id & EXCLUSIVE == 0 || *shared_running == 0).then_some(());
        let taken = match exclusive_running {
            true => Err(Fault::Full),
            false => self.port.take_from(mailbox, look, may_start),
        };
        let call = match taken {
            Ok(((), call)) => call.header(),
            Err(Fault::Empty) => {
                mailbox.cover_next(&self.port.shared);
                return Turn::Empty(mailbox.watch_point());
            }
            Err(fault) => {
                assert_eq!(fault, Fault::Full);
                mailbox.block(&self.port.shared);
                return Turn::Blocked;
            }
        };
        let mut must_post = false;
        if call.id & EXCLUSIVE != 0 {
            mailbox.before_exclusive_handler(&self.port.shared);
            *exclusive_running = true;
        } else {
            must_post = mailbox.before_shared_handler(self.port.side());
            *shared_running += 1;
        }
        drop(state);
        if must_post {
            self.post_actor();
        }
        assert_eq!(
            self.actor.started.fetch_or(call.word, Relaxed) & call.word,
            0,
            "a call ran twice"
        );
        if call.id & SLOW != 0 {
            return Turn::InHandler;
        }
        self.end_handler(call.id);
        self.actor.state.lock().unwrap().mailbox.cover_next(&self.port.shared);
        Turn::Ran
    }

    fn end_handler(&mut self, kind: u64) {
        let mut state = self.actor.state.lock().unwrap();
        match kind & EXCLUSIVE {
            0 => state.shared_running -= 1,
            _ => state.exclusive_running = false,
        }
        state.mailbox.after_handler(&self.port.shared);
    }

    /// Runs an exclusive handler for a call that is in no queue, if the mailbox is empty.
    fn run_offer(&mut self) {
        let mut state = self.actor.state.lock().unwrap();
        if state.exclusive_running
            || state.shared_running != 0
            || !state.mailbox.is_empty(self.port.side())
        {
            return;
        }
        state.exclusive_running = true;
        drop(state);
        let mut state = self.actor.state.lock().unwrap();
        state.exclusive_running = false;
        state.mailbox.after_handler(&self.port.shared);
        if state.mailbox.needs_look(self.port.side()) {
            drop(state);
            self.serve(Look::Thorough);
        }
    }

    fn leave(&mut self) {
        let mut state = self.actor.state.lock().unwrap();
        let status =
            if state.exclusive_running { ActorStatus::Exclusive } else { ActorStatus::Serving };
        let next = state.mailbox.leave(self.port.side(), status);
        drop(state);
        if next == AfterLeaving::Schedule {
            self.post_actor();
        }
    }

    /// Starts calls until there is none that can start, and then leaves the actor. Returns `false`
    /// if it is inside a slow handler instead.
    fn serve(&mut self, mut look: Look) -> bool {
        loop {
            match self.turn(look) {
                Turn::Ran => look = Look::HeadOnly,
                Turn::InHandler => return false,
                Turn::Empty(_) => {
                    self.leave();
                    return true;
                }
                Turn::Blocked => return true,
            }
        }
    }

    /// Serves the run queue, up to where a real worker would sleep or is inside a slow handler.
    fn work(&mut self) {
        while self.arrive() && self.serve(Look::Thorough) {}
    }

    /// Once no other thread runs: checks that the run queue leads a worker to calls `0..calls`, and
    /// that the mark which is left does not hide a later call.
    fn assert_all_get_served(&mut self, calls: u32) {
        self.work();
        assert!((0..calls).all(|call| self.actor.has_started(call)), "nobody will serve a call");
        self.call(calls, SHARED);
        self.work();
        assert!(self.actor.has_started(calls), "nobody will serve a later call");
    }

    /// Gives this worker the actor, with an empty mailbox and the next call covered.
    fn start_polling(&mut self) {
        assert!(matches!(self.turn(Look::HeadOnly), Turn::Empty(_)));
    }
}

fn run_queue_depth(fixture: &Fixture) -> usize {
    fixture.shared().depth(ChannelId::run_queue(0))
}

#[test]
fn a_call_is_seen_by_a_worker_that_leaves_or_else_is_scheduled() {
    model(4, ROOMY, |fixture| {
        let (_, [mut me, mut sender]) = setup(fixture);
        me.start_polling();
        let sender = spawn(move || sender.call(0, SHARED));
        me.leave();
        sender.join().unwrap();
        me.assert_all_get_served(1);
    });
}

#[test]
fn a_sender_that_stalls_after_posting_leaves_no_stale_mark() {
    model(3, ROOMY, |fixture| {
        let (_, [mut me, mut sender]) = setup(fixture);
        let sender = spawn(move || sender.call(0, EXCLUSIVE));
        me.work();
        sender.join().unwrap();
        me.assert_all_get_served(1);
    });
}

#[test]
fn a_sender_that_stalls_holds_up_no_other_call() {
    model(2, ROOMY, |fixture| {
        let (actor, [mut me, mut sender]) = setup(fixture);
        let sender = spawn(move || sender.call(0, SHARED));
        me.call(1, SHARED);
        me.work();
        assert!(actor.has_started(1), "a call waits for another call's sender");
        sender.join().unwrap();
        me.assert_all_get_served(2);
    });
}

#[test]
fn a_sender_that_stalls_does_not_mark_the_next_mailbox_with_its_index() {
    model(3, ROOMY, |fixture| {
        let (actor, [mut me, mut sender]) = setup(fixture);
        let (id, position) = (actor.id, actor.state.lock().unwrap().mailbox.position());
        let sender = spawn(move || {
            // The next mailbox starts at the same position. Its mark may be the one that is read.
            sender.port.schedule(0, id, position, sender.actor.request());
        });
        fixture.shared().close(id);
        me.actor = Actor::new(fixture);
        sender.join().unwrap();
        me.assert_all_get_served(0);
    });
}

#[test]
fn a_call_behind_a_slow_shared_handler_gets_another_worker() {
    for polling in [false, true] {
        model(3, ROOMY, move |fixture| {
            let (actor, [mut me, mut first]) = setup(fixture);
            if polling {
                first.start_polling();
            }
            me.call(0, SHARED | SLOW);
            let first = spawn(move || {
                assert!(polling || first.arrive());
                assert!(matches!(first.turn(Look::Thorough), Turn::InHandler));
            });
            me.call(1, SHARED);
            first.join().unwrap();
            me.work();
            assert!(actor.has_started(1), "a call waits for a handler that it could run beside");
        });
    }
}

#[test]
fn two_workers_serve_every_call_whatever_its_kind() {
    for kinds in
        [[SHARED, SHARED], [SHARED, EXCLUSIVE], [EXCLUSIVE, SHARED], [EXCLUSIVE, EXCLUSIVE]]
    {
        model(2, ROOMY, move |fixture| {
            let (_, [mut me, mut other]) = setup(fixture);
            me.call(0, kinds[0]);
            let other = spawn(move || other.work());
            me.call(1, kinds[1]);
            me.work();
            other.join().unwrap();
            me.assert_all_get_served(2);
        });
    }
}

#[test]
fn the_worker_that_ends_a_handler_takes_over_a_blocked_mailbox() {
    for (running, waiting) in [(SHARED, EXCLUSIVE), (EXCLUSIVE, SHARED)] {
        model(3, ROOMY, move |fixture| {
            let (actor, [mut me, mut other]) = setup(fixture);
            me.call(0, running | SLOW);
            me.work();
            // The handler suspends, and its worker goes away.
            me.leave();
            let other = spawn(move || {
                other.call(1, waiting);
                other.work();
            });
            me.end_handler(running);
            me.serve(Look::HeadOnly);
            other.join().unwrap();
            assert!(
                !actor.state.lock().unwrap().mailbox.is_blocked(),
                "blocked with no handler running"
            );
            me.assert_all_get_served(2);
        });
    }
}

#[test]
fn a_worker_that_is_wanted_elsewhere_after_a_handler_leaves_no_call_behind() {
    for (running, waiting) in [(SHARED, EXCLUSIVE), (EXCLUSIVE, SHARED)] {
        model(2, ROOMY, move |fixture| {
            let (_, [mut me, mut other]) = setup(fixture);
            me.call(0, running | SLOW);
            me.work();
            let other = spawn(move || {
                other.call(1, waiting);
                other.work();
            });
            me.end_handler(running);
            me.leave();
            other.join().unwrap();
            me.assert_all_get_served(2);
        });
    }
}

#[test]
fn two_workers_and_a_sender_on_a_third_thread_leave_no_call_behind() {
    model(2, ROOMY, |fixture| {
        let (_, [mut me, mut first, mut second]) = setup(fixture);
        first.start_polling();
        me.call(0, SHARED);
        let first = spawn(move || _ = first.serve(Look::HeadOnly));
        let second = spawn(move || second.work());
        me.call(1, EXCLUSIVE);
        first.join().unwrap();
        second.join().unwrap();
        me.assert_all_get_served(2);
    });
}

/// `fastsgx` fails a call as deadlocked if it is in a blocked mailbox, so the mark must be true.
#[test]
fn a_mailbox_is_blocked_only_until_its_handler_ends() {
    model(1, ROOMY, |fixture| {
        let (actor, [mut me]) = setup(fixture);
        me.call(0, EXCLUSIVE | SLOW);
        me.work();
        me.leave();
        assert!(actor.state.lock().unwrap().mailbox.is_blocked());
        me.end_handler(EXCLUSIVE);
        assert!(!actor.state.lock().unwrap().mailbox.is_blocked());
    });
}

#[test]
fn an_actor_that_is_stopping_is_scheduled_when_its_worker_leaves() {
    model(1, ROOMY, |fixture| {
        let (actor, [mut me]) = setup(fixture);
        me.start_polling();
        let next =
            actor.state.lock().unwrap().mailbox.leave(&fixture.side, ActorStatus::NeedsWorker);
        assert_eq!(next, AfterLeaving::Schedule);
    });
}

#[test]
fn calls_to_a_busy_actor_stay_out_of_the_run_queue() {
    model(1, ROOMY, |fixture| {
        let (_, [mut me]) = setup(fixture);
        me.start_polling();
        me.call(0, SHARED);
        assert!(matches!(me.turn(Look::HeadOnly), Turn::Ran));
        me.call(1, EXCLUSIVE | SLOW);
        assert!(matches!(me.turn(Look::HeadOnly), Turn::InHandler));
        me.call(2, SHARED);
        assert_eq!(run_queue_depth(fixture), 0);
    });
}

#[test]
fn a_call_wakes_a_worker_that_is_going_to_sleep() {
    model(3, ROOMY, |fixture| {
        let (actor, [mut me, mut worker]) = setup(fixture);
        let worker = spawn(move || {
            let tasks = ReadyTasks::default();
            let Turn::Empty(watch) = worker.turn(Look::HeadOnly) else { return };
            if worker.port.spin_for_work(Some(watch), &tasks).is_some() {
                worker.serve(Look::HeadOnly);
            } else {
                worker.leave();
            }
            while !worker.actor.has_started(0) {
                worker.port.sleep_for_work(&tasks, || true);
                worker.work();
            }
        });
        me.call(0, SHARED);
        worker.join().unwrap();
        assert!(actor.has_started(0));
    });
}

#[test]
fn a_worker_that_runs_an_offer_takes_over_a_mailbox_that_is_blocked_meanwhile() {
    for calls in [0, 1] {
        model(2, ROOMY, move |fixture| {
            let (_, [mut me, mut other]) = setup(fixture);
            me.start_polling();
            let other = spawn(move || other.run_offer());
            (0..calls).for_each(|call| me.call(call, SHARED));
            me.serve(Look::HeadOnly);
            other.join().unwrap();
            me.assert_all_get_served(calls);
        });
    }
}
