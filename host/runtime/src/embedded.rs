//! The embedded back end: trusted code on the host's own threads, with an enclave's limits.

mod imitation;

use std::any::Any;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::{Arc, Once};
use std::thread;

use fastsgx::backend::queue::ChannelId;
use fastsgx::backend::Node;
use fastsgx::Image;

use self::imitation::Imitation;
use crate::backend::{Exit, Instance, OnExit, Site, Visitor};
use crate::meter::Meter;
use crate::settings::Settings;
use crate::{warn, Error, Result};

pub(crate) struct Embedded {
    /// Taken when this is dropped.
    node: Option<Arc<Node>>,
    thread_slots: usize,
    stack: usize,
    meter: Arc<Meter>,
}

impl Embedded {
    pub(crate) fn load(image: &Image, Site { id, mapping, meter }: Site<'_>) -> Result<Self> {
        let (program, manifest) = fastsgx::backend::embedded(image).ok_or(Error::NoEmbedded)?;
        let settings = Settings::from_manifest(manifest)
            .map_err(|problem| Error::Setting(format!("{}: {problem}", image.name())))?;
        static WARNED: Once = Once::new();
        WARNED.call_once(|| {
            warn(&"the embedded back end protects nothing; set SGX_MODE=HW for that")
        });
        // Unwinding and printing a backtrace take stack that an enclave does not need.
        let stack = settings.stack + (1 << 20);
        // Decoding may use half of that extra, since cargo's unoptimized frames are larger.
        let program = fastsgx::backend::Program { stack: stack - (512 << 10), ..program };
        let cpu = Box::new(Imitation::of(image, manifest, &settings));
        let node = Some(Node::enclave(mapping.view(meter), id, program, cpu));
        // The ecall that attaches.
        meter.count_transition();
        Ok(Self { node, thread_slots: settings.thread_slots, stack, meter: Arc::clone(meter) })
    }

    /// The host itself, as a place for the workers of its own actors.
    pub(crate) fn host(node: &Arc<Node>, meter: &Arc<Meter>) -> Self {
        Self {
            node: Some(Arc::clone(node)),
            thread_slots: 256,
            stack: 2 << 20,
            meter: Arc::clone(meter),
        }
    }
}

impl Instance for Embedded {
    fn thread_slots(&self) -> usize {
        self.thread_slots
    }

    fn has_start(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.program.start.is_some())
    }

    fn serves(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.program.serves)
    }

    fn visitor(&self) -> Option<Visitor> {
        let (node, meter) = (self.node.clone(), Arc::clone(&self.meter));
        Some(Box::new(move |inbox, mailbox, on_exit| {
            meter.count_transition();
            on_exit(stay(node, meter, |node| node.visit(inbox, mailbox)));
        }))
    }

    fn start(
        &self,
        thread: thread::Builder,
        inbox: ChannelId,
        actors: bool,
        on_exit: OnExit,
    ) -> Result<()> {
        let (node, meter) = (self.node.clone(), Arc::clone(&self.meter));
        let work = move || on_exit(stay(node, meter, |node| node.run(inbox, actors)));
        // Entering, and the ocall that says so.
        (0..2).for_each(|_| self.meter.count_transition());
        thread.stack_size(self.stack).spawn(work).map(drop).map_err(Error::Thread)
    }
}

/// Does `work` as if inside an enclave.
fn stay(
    node: Option<Arc<Node>>,
    meter: Arc<Meter>,
    work: impl FnOnce(&Arc<Node>) -> fastsgx::Result<()>,
) -> Exit {
    let Some(node) = node else { return Exit::Halted };
    // Nothing that a panic may have broken is used again: the whole enclave ends.
    match catch_unwind(AssertUnwindSafe(|| work(&node))) {
        Ok(Ok(())) if node.side().is_stopped() => Exit::Halted,
        Ok(result) => Exit::Returned(result),
        Err(panic) => {
            node.side().stop();
            // The ocall that reports it.
            meter.count_transition();
            Exit::Panicked(text_of(&*panic).into())
        }
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        // The ecall that detaches.
        self.meter.count_transition();
        self.node.take().map(Node::release);
    }
}

fn text_of(panic: &(dyn Any + Send)) -> &str {
    let owned = || panic.downcast_ref::<String>().map(String::as_str);
    panic.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("(no text)")
}
