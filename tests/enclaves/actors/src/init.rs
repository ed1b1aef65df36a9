//! What the enclave does before any call.

use core::sync::atomic::{AtomicU32, Ordering::SeqCst};

use fastsgx::{local, Handle, Here, Result};

use crate::{Extra, Player, PlayerRef};

/// How often `init` has run.
#[derive(Default)]
pub(crate) struct Inits(pub(crate) AtomicU32);

/// Serves one player for as long as the enclave runs.
pub fn open_house() -> Result<()> {
    PlayerRef::serve(Here, Extra::new(None))?.detach();
    local::<Inits>()?.0.fetch_add(1, SeqCst);
    Ok(())
}
