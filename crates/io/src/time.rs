//! The date.

use core::time::Duration;

use fastsgx::EnclaveId;

use crate::protocol::IoRef;
use crate::Result;

/// The time since the start of 1970, in UTC. **It is the host's word**, and may be anything.
pub async fn unix_time() -> Result<Duration> {
    Ok(IoRef::lookup_async(EnclaveId::HOST).await?.unix_time().await?)
}
