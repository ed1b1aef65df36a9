//! One thread's means to make and answer calls, and how a handle finds it.
//!
//! A handle can be used on any thread, and a waker cannot carry a context, so each thread has a
//! slot. With `std` that is a thread-local; in an enclave the back end says where it is.

use alloc::boxed::Box;
use alloc::rc::Rc;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::cell::{Cell, RefCell};
#[cfg(feature = "std")]
use core::mem::ManuallyDrop;

use fastsgx_queue::{ChannelId, Deadline, Fault, Payload, Port, Source, Wait};

use super::executor::runner::HandlerContext;
use super::program::Program;
use super::reply::cells::SpareCell;
use super::side::SideRuntime;
use crate::link::Link;
use crate::protocol::envelope::Opcode;
use crate::wire::large::StackLimit;
use crate::wire::{Encoded, Reader, Scratch, Store};
use crate::{EnclaveId, Error, Failure, Result};

/// Where a thread keeps its [`ThreadContext`]. It is not `Sync`, so a reference stays on that thread.
#[derive(Default)]
pub struct ContextSlot(Cell<Option<Rc<ThreadContext>>>);

impl ContextSlot {
    /// An empty slot.
    pub const fn new() -> Self {
        Self(Cell::new(None))
    }

    #[inline(always)]
    fn get(&self) -> Option<Rc<ThreadContext>> {
        let thread = self.0.take();
        self.0.set(thread.clone());
        thread
    }
}

static SLOT_FINDER: spin::Once<fn() -> Option<&'static ContextSlot>> = spin::Once::new();

/// Tells a build without `std` how to find the current thread's slot.
pub fn set_slot_finder(finder: fn() -> Option<&'static ContextSlot>) {
    SLOT_FINDER.call_once(|| finder);
}

// Neither has a destructor, so both work in the destructors of other thread-locals and in exit
// handlers. The platform empties them with `ThreadContext::forget_all`, after those have run.
#[cfg(feature = "std")]
std::thread_local! {
    static SLOT: ManuallyDrop<ContextSlot> = const { ManuallyDrop::new(ContextSlot::new()) };
    /// This thread's state as a caller, in each runtime that it has called through.
    static CALLERS: ManuallyDrop<RefCell<Vec<Rc<ThreadContext>>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

#[inline(always)]
fn with_slot<T>(work: impl FnOnce(&ContextSlot) -> T) -> Option<T> {
    #[cfg(feature = "std")]
    return Some(SLOT.with(|slot| work(slot)));
    #[cfg(not(feature = "std"))]
    SLOT_FINDER.get()?().map(work)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// A thread of the host program.
    Caller,
    /// It runs an enclave's `start` function.
    Start,
    /// It runs handlers, and so must never block.
    Handlers,
}

/// One thread's state on one side.
pub struct ThreadContext {
    pub(crate) runtime: Arc<SideRuntime>,
    pub(crate) role: Role,
    /// Never borrowed while user code runs.
    pub(crate) port: RefCell<Port>,
    /// The handler or the task that is being polled.
    pub(crate) handler: RefCell<Option<Box<HandlerContext>>>,
    /// Those of the call that is about to start.
    pub(crate) arguments: RefCell<Encoded>,
    pub(crate) spare_cell: SpareCell,
    pub(crate) scratch: Scratch,
    /// While the reply to a spawn or a lookup is decoded, the link that the new handle is to use.
    pub(crate) reply_link: Cell<Option<Arc<Link>>>,
    /// Declared after `port`, so that it is dropped after it.
    _lease: Box<dyn Send + Sync>,
}

/// Keeps a thread's slot set, and then puts back what was there.
pub(crate) struct Installed(Option<Rc<ThreadContext>>);

impl Drop for Installed {
    fn drop(&mut self) {
        with_slot(|slot| slot.0.replace(self.0.take()));
    }
}

impl ThreadContext {
    pub(crate) fn new(
        runtime: &Arc<SideRuntime>,
        role: Role,
        inbox: ChannelId,
        lease: Box<dyn Send + Sync>,
    ) -> Result<Rc<Self>> {
        let common =
            if role == Role::Handlers { ChannelId::run_queue(runtime.id().get()) } else { inbox };
        let port = Port::for_calls(Arc::clone(&runtime.side), inbox, common)
            .map_err(|_| Error::Corrupt)?;
        Ok(Self::on(runtime, role, port, lease))
    }

    pub(crate) fn on(
        runtime: &Arc<SideRuntime>,
        role: Role,
        port: Port,
        lease: Box<dyn Send + Sync>,
    ) -> Rc<Self> {
        let (handler, scratch, reply_link) = Default::default();
        let spare_cell = SpareCell::new(runtime);
        let (runtime, port) = (Arc::clone(runtime), RefCell::new(port));
        Rc::new(Self {
            runtime,
            role,
            port,
            handler,
            arguments: RefCell::new(Encoded::empty()),
            spare_cell,
            scratch,
            reply_link,
            _lease: lease,
        })
    }

    pub(crate) fn install(self: &Rc<Self>) -> Installed {
        Installed(with_slot(|slot| slot.0.replace(Some(Rc::clone(self)))).flatten())
    }

    /// Puts back what this thread's slot holds now when the result is dropped, even if the code
    /// that runs meanwhile is abandoned.
    pub fn preserve_slot() -> impl Sized {
        Installed(with_slot(ContextSlot::get).flatten())
    }

    /// Whatever this thread's slot holds.
    #[inline(always)]
    pub(crate) fn current() -> Result<Rc<Self>> {
        with_slot(ContextSlot::get).flatten().ok_or(Error::NotAWorker)
    }

    /// This thread, if it is a worker.
    pub(crate) fn worker() -> Result<Rc<Self>> {
        Self::current().ok().filter(|thread| thread.role != Role::Caller).ok_or(Error::NotAWorker)
    }

    /// Runs `work` with this thread's state on `runtime`, which is current meanwhile.
    #[inline(always)]
    pub(crate) fn with<T>(
        runtime: &Arc<SideRuntime>,
        work: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let mut _restore = None;
        let thread = match Self::current() {
            Ok(thread) if Arc::ptr_eq(&thread.runtime, runtime) => thread,
            _ => Self::join(runtime, &mut _restore)?,
        };
        work(&thread)
    }

    /// Makes this thread a caller on the host. It stays current, unless that would hide a worker.
    #[cold]
    #[cfg(feature = "std")]
    fn join(runtime: &Arc<SideRuntime>, restore: &mut Option<Installed>) -> Result<Rc<Self>> {
        let platform = runtime.platform.as_ref().ok_or(Error::NotAWorker)?;
        Self::forget_ended();
        let mine = CALLERS.with(|callers| {
            callers.borrow().iter().find(|thread| Arc::ptr_eq(&thread.runtime, runtime)).cloned()
        });
        let thread = match mine {
            Some(thread) => thread,
            None => {
                let (inbox, lease) = platform.lease()?;
                let thread = Self::new(runtime, Role::Caller, inbox, lease)?;
                CALLERS.with(|callers| callers.borrow_mut().push(Rc::clone(&thread)));
                thread
            }
        };
        let mut installed = thread.install();
        let worker = installed.0.take().filter(|previous| previous.role != Role::Caller);
        *restore = worker.map(|worker| Installed(Some(worker)));
        // It now holds nothing, and dropping it would empty the slot.
        core::mem::forget(installed);
        Ok(thread)
    }

    #[cfg(not(feature = "std"))]
    fn join(_: &Arc<SideRuntime>, _: &mut Option<Installed>) -> Result<Rc<Self>> {
        Err(Error::NotAWorker)
    }

    /// Lets go of the runtimes that have shut down, whose regions this thread would keep mapped.
    #[cfg(feature = "std")]
    pub fn forget_ended() {
        let ended = |thread: &Rc<Self>| thread.role == Role::Caller && thread.runtime.has_ended();
        if Self::current().is_ok_and(|thread| ended(&thread)) {
            with_slot(|slot| slot.0.take());
        }
        CALLERS.with(|callers| callers.borrow_mut().retain(|thread| !ended(thread)));
    }

    /// Gives back all that this thread has leased as a caller. The platform calls it as the thread ends.
    #[cfg(feature = "std")]
    pub fn forget_all() {
        drop((with_slot(|slot| slot.0.take()), CALLERS.with(|callers| callers.take())));
    }

    /// Decodes all of `encoded` with `read`.
    #[inline(always)]
    pub(crate) fn decode<T>(
        &self,
        encoded: &Encoded,
        read: impl FnOnce(&mut Reader<'_>) -> Result<T>,
    ) -> Result<T> {
        encoded.decode(&self.scratch, stack_limit, read)
    }

    pub(crate) fn store(&self, capacity: usize) -> Result<Store> {
        let payload = self.port.borrow().payload(capacity);
        payload.map(Store::Shared).map_err(|fault| self.runtime.explain(fault, self.runtime.id()))
    }

    /// Gives an empty payload room for `capacity` bytes.
    #[inline(always)]
    pub(crate) fn make_room(&self, payload: &mut Payload, capacity: usize) -> Result<()> {
        if capacity > payload.capacity().min(self.runtime.shared().layout().limits().payload) {
            core::mem::swap(payload, self.store(capacity)?.payload());
        }
        Ok(())
    }

    /// The bytes of `store` in the region, with `tail` after them.
    #[inline(always)]
    pub(crate) fn share<'a>(&self, store: &'a mut Store, tail: &[u64]) -> Result<&'a mut Payload> {
        let needed = store.len() + 8 * tail.len();
        match store {
            Store::Shared(payload) if tail.is_empty() || payload.capacity() >= needed => {}
            _ => self.relocate(store, needed)?,
        }
        let payload = store.payload();
        let pushed = tail.iter().try_for_each(|&word| payload.push_word(word));
        pushed.map(|()| payload).map_err(|_| Error::failed(Failure::Unencodable))
    }

    #[inline(never)]
    fn relocate(&self, store: &mut Store, capacity: usize) -> Result<()> {
        let (len, mut larger) = (store.len(), self.store(capacity)?);
        if let Store::Private(bytes) = store {
            larger.append(bytes)?;
        }
        for offset in (larger.len()..len).step_by(1024) {
            let chunk = &mut [0; 1024][..(len - offset).min(1024)];
            store.read_at(offset, chunk)?;
            larger.append(chunk)?;
        }
        *store = larger;
        Ok(())
    }

    /// Whether the running handler's call came over a link.
    #[inline]
    pub(crate) fn serves_a_link(&self) -> bool {
        self.handler.borrow().as_ref().is_some_and(|handler| handler.responder.is_attested())
    }

    /// Puts an errand that has no bytes and wants no reply in the run queue of `side`.
    pub(crate) fn post(&self, side: EnclaveId, opcode: Opcode, subject: u64) -> Result<(), Fault> {
        self.post_to_run_queue(side, [0, subject, opcode.word(0, 0)], Source::Nothing).map(drop)
    }

    /// As [`post`](Self::post), for news of a call or a reply that is already in place. It goes out
    /// even if this side has stopped meanwhile, since nobody else would bring it.
    pub(crate) fn follow_up(&self, side: EnclaveId, opcode: Opcode, subject: u64) -> bool {
        self.port.borrow_mut().set_following_up(true);
        let posted = self.post(side, opcode, subject);
        self.port.borrow_mut().set_following_up(false);
        posted.is_ok()
    }

    /// A worker that is being retired finds a full channel `Stopped`. Its handlers are not, and can
    /// try again on another worker.
    pub(crate) fn unless_retired(&self, fault: Fault) -> Fault {
        let lives_on = self.role == Role::Handlers && !self.runtime.side.is_stopped();
        match fault {
            Fault::Stopped if lives_on => Fault::Full,
            _ => fault,
        }
    }

    pub(crate) fn post_to_run_queue(
        &self,
        side: EnclaveId,
        words: [u64; 3],
        source: Source<'_>,
    ) -> Result<u32, Fault> {
        let (run_queue, shared) = (ChannelId::run_queue(side.get()), self.runtime.shared());
        let position = self.port.borrow_mut().post(
            run_queue,
            words,
            source,
            &mut Deadline::new(Wait::Never),
        )?;
        // Sending has woken a sleeper, if there was one.
        if shared.idle_workers(side.get()) == 0 {
            shared.call_monitor();
        }
        Ok(position)
    }

    /// Sees that the message at `position` in a mailbox of `side` is looked at.
    #[inline(always)]
    pub(crate) fn announce(
        &self,
        side: EnclaveId,
        mailbox: ChannelId,
        position: u32,
        may_fall_back: bool,
    ) {
        if !self.runtime.shared().mark(mailbox).covers(position) {
            self.schedule_mailbox(side, mailbox, position, may_fall_back);
        }
    }

    #[inline(never)]
    fn schedule_mailbox(
        &self,
        side: EnclaveId,
        mailbox: ChannelId,
        position: u32,
        may_fall_back: bool,
    ) {
        let (shared, platform) = (self.runtime.shared(), self.runtime.platform.as_ref());
        if may_fall_back && !shared.mark(mailbox).covers(position) {
            platform.into_iter().for_each(|host| _ = host.fallback_call(side, mailbox, false));
        }
        // A visit leaves the message covered, unless it found the enclave's heap full.
        let cover = shared.mark(mailbox);
        if cover.covers(position) {
            return;
        }
        if self.follow_up(side, Opcode::Serve, mailbox.raw()) {
            shared.mark_scheduled(mailbox, cover);
        }
    }
}

/// The stack of the current thread.
pub(crate) fn stack_limit() -> StackLimit {
    let program = ThreadContext::current().map_or(Program::HOST, |thread| thread.runtime.program);
    StackLimit { bytes: program.stack, is_exact: program.knows_stack }
}
