//! Looking a name up.

use alloc::vec::Vec;

use fastsgx::__private::extension::heap;
use fastsgx::EnclaveId;

use super::SocketAddr;
use crate::protocol::{IoRef, MAX_ADDRESSES, MAX_NAME};
use crate::{Error, Lie, Result};

/// From one to 16 addresses of `name`, each with `port`. The host must have granted the name, with
/// `Grants::connect_to`.
///
/// **The host sees the name, and may give any address.** Only TLS can show whom a connection reaches.
pub async fn lookup_host(name: &str, port: u16) -> Result<Vec<SocketAddr>> {
    if name.is_empty() || name.len() > MAX_NAME {
        return Err(Error::InvalidInput);
    }
    let resolver = IoRef::lookup_async(EnclaveId::HOST).await?.resolver().await?;
    let found = resolver.ok_or(Error::NotGranted)?.resolve(name, port).await??;
    if !(1..=MAX_ADDRESSES).contains(&found.len()) {
        return Err(Error::Host(Lie::Malformed));
    }
    let _room = heap::reserve(0)?;
    let parse = |bytes| SocketAddr::from_bytes(bytes).filter(|address| address.port() == port);
    found.into_iter().map(|bytes| parse(bytes).ok_or(Error::Host(Lie::Malformed))).collect()
}
