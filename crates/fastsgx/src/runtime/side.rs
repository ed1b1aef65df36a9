//! What the threads of one side have in common, and what a back end does with it.

use alloc::boxed::Box;
use alloc::rc::Rc;
use alloc::sync::Arc;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};

use fastsgx_queue::{ChannelId, Fault, Port, Shared, Side, SIDES};

use super::cpu::Cpu;
use super::executor::task::Tasks;
use super::executor::timer::Timers;
use super::locals::Locals;
use super::program::Program;
use super::registry::Registry;
use super::reply::cells::Cells;
use super::thread::{Role, ThreadContext};
use super::worker::Worker;
use super::{logging, scheduler};
use crate::link::Links;
use crate::lock::Lock;
use crate::protocol::envelope::Opcode;
use crate::{Cause, EnclaveId, Error, Result};

/// What the host can do for its own side, and an enclave cannot.
pub trait Platform: Send + Sync {
    /// An inbox for a thread that is not yet a worker, and what to drop when it has finished.
    /// The platform must also have that thread call `ThreadContext::forget_all` as it ends.
    fn lease(&self) -> Result<(ChannelId, Box<dyn Send + Sync>)>;

    /// Takes this thread into `enclave` to serve `mailbox` once, if the enclave allows that. Unless
    /// the call is `overdue`, it does so only while no worker is awake. Returns whether it did.
    fn fallback_call(&self, enclave: EnclaveId, mailbox: ChannelId, overdue: bool) -> bool;
}

/// One side: an enclave, or the host.
pub struct SideRuntime {
    pub(crate) side: Arc<Side>,
    /// What the side runs.
    pub program: Program,
    pub(crate) platform: Option<Box<dyn Platform>>,
    /// Absent on the host.
    pub(crate) cpu: Option<Box<dyn Cpu>>,
    pub(crate) locals: Locals,
    /// What an extension has asked to run before a worker sleeps.
    pub(crate) before_sleep: spin::Once<fn()>,
    pub(crate) cells: Lock<Cells>,
    pub(crate) registry: Lock<Registry>,
    pub(crate) links: Lock<Links>,
    /// Held from taking an errand whose order matters until it has had its effect.
    pub(crate) order: Lock<()>,
    pub(crate) tasks: Lock<Tasks>,
    /// How many tasks are ready, for a spinning worker to poll without the lock.
    pub(crate) ready: AtomicUsize,
    /// Handlers that have started and are suspended.
    pub(crate) suspended: AtomicUsize,
    /// How many workers and visitors are inside.
    pub(crate) threads: AtomicUsize,
    /// Whether the heap last failed to show its reserve.
    pub(crate) heap_is_low: AtomicBool,
    /// The port of the last visit, which the next one need not set up again.
    pub(super) fallback_port: Lock<Option<Port>>,
    pub(crate) timers: Lock<Timers>,
    pub(crate) init_begun: AtomicBool,
    pub(crate) init_done: AtomicBool,
    pub(crate) dropped_logs: AtomicU64,
}

impl SideRuntime {
    /// The host's side.
    pub fn host(shared: Shared, platform: Box<dyn Platform>) -> Arc<Self> {
        Self::new(shared, EnclaveId::HOST, Program::HOST, Some(platform), None)
    }

    /// The enclave numbered `id`, which runs `program`.
    pub fn enclave(
        shared: Shared,
        id: EnclaveId,
        program: Program,
        cpu: Box<dyn Cpu>,
    ) -> Arc<Self> {
        Self::new(shared, id, program, None, Some(cpu))
    }

    fn new(
        shared: Shared,
        id: EnclaveId,
        program: Program,
        platform: Option<Box<dyn Platform>>,
        cpu: Option<Box<dyn Cpu>>,
    ) -> Arc<Self> {
        logging::install(program.log);
        let (locals, cells, registry, tasks, ready, suspended, timers) = Default::default();
        let (links, order, init_begun, init_done, dropped_logs) = Default::default();
        let side = Arc::new(Side::new(shared, id.get()));
        Arc::new(Self {
            side,
            program,
            platform,
            cpu,
            locals,
            before_sleep: spin::Once::new(),
            cells,
            registry,
            links,
            order,
            tasks,
            ready,
            suspended,
            threads: AtomicUsize::new(0),
            heap_is_low: AtomicBool::new(false),
            fallback_port: Lock::default(),
            timers,
            init_begun,
            init_done,
            dropped_logs,
        })
    }

    /// The side of the region.
    pub fn side(&self) -> &Arc<Side> {
        &self.side
    }

    /// The side's view of the region.
    #[inline(always)]
    pub fn shared(&self) -> &Shared {
        self.side.shared()
    }

    #[inline(always)]
    pub(crate) fn id(&self) -> EnclaveId {
        EnclaveId::new(self.side.id())
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.shared().has_ended(ChannelId::of_side(self.side.id()))
    }

    /// Why `side` takes no more messages, if it does not.
    pub(crate) fn cause(&self, side: EnclaveId) -> Option<Cause> {
        let channel = ChannelId::of_side(side.get());
        (!self.shared().is_open(channel)).then(|| Cause::from_code(self.shared().reason(channel)))
    }

    /// Words for a fault that was met in sending to `side`.
    #[cold]
    pub(crate) fn explain(&self, fault: Fault, side: EnclaveId) -> Error {
        let to = side.into();
        Error::explain(self.shared(), fault, to, |cause| Error::Closed { to, cause })
    }

    /// A worker on an inbox that the host has opened. It drops `lease` after its last use of that.
    pub fn worker(
        self: &Arc<Self>,
        inbox: ChannelId,
        lease: Box<dyn Send + Sync>,
    ) -> Result<Worker> {
        let port = Port::new(Arc::clone(&self.side), inbox).map_err(|_| Error::Corrupt)?;
        Ok(Worker { port, runtime: Arc::clone(self), _lease: lease })
    }

    /// Runs one worker to its end: one that serves `actors`, or else the `start` function. Being
    /// told to stop is no error.
    pub fn run(self: &Arc<Self>, inbox: ChannelId, actors: bool) -> Result<()> {
        if self.side.is_stopped() {
            return Ok(());
        }
        let inside = match actors {
            true => self.enter_to_serve(inbox),
            false => Some(self.enter_to_start()?),
        };
        if inside.is_none() {
            return Ok(());
        }
        let role = if actors { Role::Handlers } else { Role::Start };
        let thread = ThreadContext::new(self, role, inbox, Box::new(()))?;
        let _installed = thread.install();
        let result = match self.program.start {
            _ if actors && self.program.serves => scheduler::work(&thread),
            Some(start) if !actors => {
                let mut worker = self.worker(inbox, Box::new(()))?;
                worker.port.share_stop(&thread.port.borrow());
                start(&mut worker)
            }
            _ => Ok(()),
        };
        result.or_else(|error| if error == Error::Stopped { Ok(()) } else { Err(error) })
    }

    /// Serves one call of `mailbox`, on a thread that is no worker. With a full heap it may leave the
    /// call to the workers.
    pub fn fallback_call(self: &Arc<Self>, inbox: ChannelId, mailbox: ChannelId) -> Result<()> {
        if self.side.is_stopped() || !self.program.serves {
            return Ok(());
        }
        let Some(_inside) = self.try_enter() else { return Ok(()) };
        let kept = self.fallback_port.lock(self.shared()).take();
        let thread = match kept.filter(|port| port.inbox() == inbox) {
            Some(port) => ThreadContext::on(self, Role::Handlers, port, Box::new(())),
            None => ThreadContext::new(self, Role::Handlers, inbox, Box::new(()))?,
        };
        let installed = thread.install();
        let result = scheduler::fallback_call(&thread, mailbox);
        drop(installed);
        let port = Rc::into_inner(thread).map(|thread| thread.port.into_inner());
        *self.fallback_port.lock(self.shared()) = port;
        result
    }

    /// Drops the side's actors, tasks and local state, whose handles would keep it alive. No worker
    /// may be left. Returns whether nothing else can still reach the region.
    pub fn release(self: Arc<Self>) -> bool {
        let shared = self.shared();
        self.side.discard_set_aside();
        // Each is dropped after its lock is, since a destructor may well take that lock.
        let tasks = core::mem::take(&mut *self.tasks.lock(shared));
        let registry = self.registry.lock(shared).close();
        let links = core::mem::take(&mut *self.links.lock(shared));
        let port = self.fallback_port.lock(shared).take();
        drop((tasks, registry, links, port, self.locals.take()));
        self.wake_all_callers();
        self.fire_timers(u64::MAX);
        self.ready.store(0, SeqCst);
        let shared = Arc::downgrade(self.side.shared());
        drop(self);
        shared.strong_count() == 0
    }

    /// For the host: tells `side` the time.
    pub fn send_alarm(self: &Arc<Self>, side: EnclaveId, nanos: u64) {
        let _ = ThreadContext::with(self, |thread| Ok(thread.post(side, Opcode::Alarm, nanos)));
    }

    /// Runs `work` on a state of its own, since the thread may be the user's and may never call.
    fn once(self: &Arc<Self>, work: impl FnOnce(&ThreadContext)) {
        let lease = self.platform.as_ref().and_then(|platform| platform.lease().ok());
        let thread = lease
            .and_then(|(inbox, lease)| ThreadContext::new(self, Role::Caller, inbox, lease).ok());
        if let Some(thread) = thread {
            work(&thread);
        }
    }

    /// For the host: asks `side` to stop its actors.
    pub fn send_shutdown(self: &Arc<Self>, side: EnclaveId) {
        self.once(|thread| _ = thread.post(side, Opcode::Shutdown, 0));
    }

    /// For the host: fails every call that `ended` has not answered, and tells `others` of its end.
    pub fn send_ended(self: &Arc<Self>, ended: EnclaveId, cause: Cause, others: &[EnclaveId]) {
        let error = Error::Disconnected { from: ended.into(), cause };
        self.once(|thread| {
            for side in 0..SIDES as u32 {
                for ticket in self.shared().unanswered_calls(side, ended.get()) {
                    thread.refuse(Some(ticket), error);
                }
            }
            others
                .iter()
                .for_each(|&side| _ = thread.post(side, Opcode::Ended, ended.get().into()));
        });
    }
}
