//! What the enclave does before any call.

use core::sync::atomic::{AtomicU32, Ordering::SeqCst};

use fastsgx::{local, Handle, Here, Result};

use crate::{Counter, CounterActor, CounterRef};

/// How often `init` has run.
#[derive(Default)]
pub(crate) struct Inits(pub(crate) AtomicU32);

/// Serves one counter for as long as the enclave runs.
pub fn serve_counter() -> Result<()> {
    CounterRef::serve(Here, CounterActor::new(None))?.detach();
    local::<Inits>()?.0.fetch_add(1, SeqCst);
    Ok(())
}
