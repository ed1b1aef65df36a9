//! Finding the current thread's [`ThreadContext`].
//!
//! A handle can be used on any thread, and a waker cannot carry a context, so each thread keeps its own
//! in a slot. With `std` that is a thread-local. In an enclave, the back end says where it is.

use alloc::rc::Rc;
use alloc::sync::Arc;
use core::cell::Cell;

use super::{Role, ThreadContext};
use crate::once::register_once;
use crate::runtime::side::SideRuntime;
use crate::{Error, Result};

/// Where a thread keeps its context. It is not `Sync`, so a reference stays on that thread.
#[derive(Default)]
pub struct ContextSlot {
    context: Cell<Option<Rc<ThreadContext>>>,
    /// While a message of a remote call is encoded or decoded: whether a handle has been met in it. A client's
    /// threads have no context, so this is not part of that.
    pub(crate) remote_handle: Cell<Option<bool>>,
}

impl ContextSlot {
    /// An empty slot.
    pub const fn new() -> Self {
        Self { context: Cell::new(None), remote_handle: Cell::new(None) }
    }

    /// Tells a build without `std` how to find the current thread's slot. Fails if it has been told already.
    pub fn register(finder: fn() -> Option<&'static Self>) -> Result<()> {
        register_once(&SLOT_FINDER, finder)
    }

    #[inline(always)]
    fn get(&self) -> Option<Rc<ThreadContext>> {
        let thread = self.context.take();
        self.context.set(thread.clone());
        thread
    }
}

static SLOT_FINDER: spin::Once<fn() -> Option<&'static ContextSlot>> = spin::Once::new();

// This has no destructor, so it still works in the destructors of other thread-locals and in exit
// handlers. The host empties it after those have run.
#[cfg(feature = "std")]
std::thread_local! {
    static SLOT: core::mem::ManuallyDrop<ContextSlot> =
        const { core::mem::ManuallyDrop::new(ContextSlot::new()) };
}

#[inline(always)]
pub(crate) fn with_slot<T>(work: impl FnOnce(&ContextSlot) -> T) -> Option<T> {
    #[cfg(feature = "std")]
    return SLOT.try_with(|slot| work(slot)).ok();
    #[cfg(not(feature = "std"))]
    SLOT_FINDER.get()?().map(work)
}

/// Tells running threads apart, by the address of each one's slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ThreadId(Option<usize>);

impl ThreadId {
    pub(crate) fn current() -> Self {
        Self(with_slot(|slot| slot as *const ContextSlot as usize))
    }
}

/// Puts an earlier context back in the thread's slot when it is dropped.
pub(crate) struct RestoreSlot(Option<Rc<ThreadContext>>);

impl Drop for RestoreSlot {
    fn drop(&mut self) {
        with_slot(|slot| slot.context.replace(self.0.take()));
    }
}

impl ThreadContext {
    /// Makes this the current context until the result is dropped.
    pub(crate) fn install(self: &Rc<Self>) -> RestoreSlot {
        RestoreSlot(with_slot(|slot| slot.context.replace(Some(Rc::clone(self)))).flatten())
    }

    /// Whatever this thread's slot holds.
    #[inline(always)]
    pub(crate) fn current() -> Result<Rc<Self>> {
        with_slot(ContextSlot::get).flatten().ok_or(Error::NotAWorker)
    }

    /// The current context, if that is on `runtime`.
    #[inline(always)]
    pub(crate) fn current_on(runtime: &Arc<SideRuntime>) -> Option<Rc<Self>> {
        Self::current().ok().filter(|thread| Arc::ptr_eq(&thread.runtime, runtime))
    }

    /// The current context, if this thread is a worker.
    pub(crate) fn worker() -> Result<Rc<Self>> {
        Self::current().ok().filter(|thread| thread.role != Role::Caller).ok_or(Error::NotAWorker)
    }

    /// Runs `work` with this thread's context on `runtime`, which is the current one meanwhile.
    #[inline(always)]
    pub fn with<T>(runtime: &Arc<SideRuntime>, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let mut _restore = None;
        let thread = match Self::current_on(runtime) {
            Some(thread) => thread,
            None => Self::become_caller(runtime, &mut _restore)?,
        };
        work(&thread)
    }

    /// Makes this thread a caller of the host's side. That context stays current, so that the next call
    /// finds it at once, unless it would hide a worker's.
    #[cold]
    fn become_caller(
        runtime: &Arc<SideRuntime>,
        restore: &mut Option<RestoreSlot>,
    ) -> Result<Rc<Self>> {
        let thread = runtime.platform().ok_or(Error::NotAWorker)?.caller(runtime)?;
        let previous = with_slot(|slot| slot.context.replace(Some(Rc::clone(&thread)))).flatten();
        let worker = previous.filter(|previous| previous.role != Role::Caller);
        *restore = worker.map(|worker| RestoreSlot(Some(worker)));
        Ok(thread)
    }
}

/// What the host needs to keep the contexts of its own threads.
#[cfg(feature = "std")]
impl ThreadContext {
    /// The context of a host thread that makes calls, and has `inbox` for as long as `lease` lives.
    pub fn for_caller(
        runtime: &Arc<SideRuntime>,
        inbox: fastsgx_queue::ChannelId,
        lease: alloc::boxed::Box<dyn Send + Sync>,
    ) -> Result<Rc<Self>> {
        Self::new(runtime, Role::Caller, inbox, lease)
    }

    /// The side that this context is on.
    pub fn runtime(&self) -> &Arc<SideRuntime> {
        &self.runtime
    }

    /// Empties this thread's slot, if it holds a caller's context that `is_unwanted`.
    pub fn forget_caller(is_unwanted: impl FnOnce(&Self) -> bool) {
        if Self::current().is_ok_and(|thread| thread.role == Role::Caller && is_unwanted(&thread)) {
            with_slot(|slot| slot.context.take());
        }
    }

    /// Puts back what this thread's slot holds now when the result is dropped, even if the code that
    /// runs meanwhile is abandoned.
    pub fn preserve_slot() -> impl Sized {
        RestoreSlot(with_slot(ContextSlot::get).flatten())
    }
}
