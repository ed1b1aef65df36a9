//! The embedded back end: trusted code on the host's own threads, with an enclave's limits.

use std::any::Any;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::{Arc, Once};
use std::thread;

use fastsgx::backend::queue::ChannelId;
use fastsgx::backend::{Context, Program};
use fastsgx::Image;

use crate::backend::{Exit, Instance, OnExit, Site};
use crate::meter::Meter;
use crate::settings::Settings;
use crate::{warn, Error, Result};

pub(crate) struct Embedded {
    context: Context,
    program: Program,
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
        let context = Context::new(mapping.view(meter), id);
        // The ecall that attaches.
        meter.count_transition();
        Ok(Self {
            context,
            program,
            thread_slots: settings.thread_slots,
            stack,
            meter: Arc::clone(meter),
        })
    }
}

impl Instance for Embedded {
    fn thread_slots(&self) -> usize {
        self.thread_slots
    }

    fn start(&self, thread: thread::Builder, inbox: ChannelId, on_exit: OnExit) -> Result<()> {
        let (context, program) = (self.context.clone(), self.program);
        let meter = Arc::clone(&self.meter);
        let work = move || {
            // Nothing that a panic may have broken is used again: the whole enclave ends.
            let exit = match catch_unwind(AssertUnwindSafe(|| context.run(program, inbox))) {
                Ok(_) if context.side().is_stopped() => Exit::Halted,
                Ok(result) => Exit::Returned(result),
                Err(panic) => {
                    context.side().stop();
                    // The ocall that reports it.
                    meter.count_transition();
                    Exit::Panicked(text_of(&*panic).into())
                }
            };
            drop(context);
            on_exit(exit);
        };
        // Entering, and the ocall that says so.
        (0..2).for_each(|_| self.meter.count_transition());
        thread.stack_size(self.stack).spawn(work).map(drop).map_err(Error::Thread)
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        // The ecall that detaches.
        self.meter.count_transition();
    }
}

fn text_of(panic: &(dyn Any + Send)) -> &str {
    let owned = || panic.downcast_ref::<String>().map(String::as_str);
    panic.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("(no text)")
}
