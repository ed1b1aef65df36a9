//! The embedded back end: trusted code on the host's own threads, with an enclave's limits.

use std::any::Any;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::Arc;

use fastsgx::backend::queue::ChannelId;
use fastsgx::backend::{Context, Program};
use fastsgx::{EnclaveId, Image};

use crate::backend::{Exit, Instance};
use crate::mapping::Mapping;
use crate::meter::Meter;
use crate::settings::Settings;
use crate::{Error, Result};

pub(crate) struct Embedded {
    context: Context,
    program: Program,
    thread_slots: usize,
    meter: Arc<Meter>,
}

impl Embedded {
    pub(crate) fn load(
        image: &Image,
        id: EnclaveId,
        mapping: &Arc<Mapping>,
        meter: &Arc<Meter>,
    ) -> Result<Self> {
        let (program, manifest) = fastsgx::backend::embedded(image).ok_or(Error::NoEmbedded)?;
        let settings = Settings::from_manifest(manifest)
            .map_err(|problem| Error::Setting(format!("{}: {problem}", image.name())))?;
        let context = Context::new(mapping.view(meter), id);
        Ok(Self { context, program, thread_slots: settings.thread_slots, meter: Arc::clone(meter) })
    }
}

impl Instance for Embedded {
    fn thread_slots(&self) -> usize {
        self.thread_slots
    }

    fn run(&self, inbox: ChannelId) -> Exit {
        self.meter.count_transition();
        // Nothing that the panic may have broken is used again: the whole enclave ends.
        match catch_unwind(AssertUnwindSafe(|| self.context.run(self.program, inbox))) {
            Ok(result) => Exit::Returned(result),
            Err(panic) => {
                self.context.side().stop();
                Exit::Panicked(text_of(&*panic).into())
            }
        }
    }
}

fn text_of(panic: &(dyn Any + Send)) -> &str {
    let owned = || panic.downcast_ref::<String>().map(String::as_str);
    panic.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("(no text)")
}
