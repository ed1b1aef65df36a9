//! Looking names up for one enclave.

use std::collections::{BTreeMap, VecDeque};
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use fastsgx::EnclaveId;
use fastsgx_io::protocol::{Resolver, ADDRESS, MAX_ADDRESSES, MAX_NAME};
use fastsgx_io::Error;
use futures_channel::oneshot;

/// The most lookups at once. Each has a thread, since the system's resolver blocks.
const MAX_LOOKUPS: usize = 256;
/// How many of a name's addresses stay granted. A name may give others each time.
const KEPT_ADDRESSES: usize = 16 * MAX_ADDRESSES;

/// The latest addresses of each granted name, by the grant's position.
#[derive(Debug, Default)]
pub(crate) struct Resolved(Mutex<BTreeMap<usize, VecDeque<SocketAddr>>>);

impl Resolved {
    pub(crate) fn contains(&self, address: SocketAddr) -> bool {
        let names = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        names.values().flatten().any(|it| (it.ip(), it.port()) == (address.ip(), address.port()))
    }

    fn add(&self, grant: usize, addresses: &[SocketAddr]) {
        let mut names = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = names.entry(grant).or_default();
        kept.retain(|address| !addresses.contains(address));
        addresses.iter().for_each(|&address| kept.push_front(address));
        kept.truncate(KEPT_ADDRESSES);
    }
}

pub(crate) struct NameResolver {
    /// Any other can look this actor up too.
    enclave: EnclaveId,
    names: Vec<(String, u16)>,
    any_name: bool,
    resolved: Arc<Resolved>,
    /// Each lookup's thread holds a clone.
    lookups: Arc<()>,
}

impl NameResolver {
    /// None if no name is granted.
    pub(crate) fn new(
        enclave: EnclaveId,
        names: &[(String, u16)],
        any_name: bool,
        resolved: &Arc<Resolved>,
    ) -> Result<Option<Self>, crate::Error> {
        if let Some((name, _)) = names.iter().find(|(name, _)| !is_name(name)) {
            let advice = "give a name such as `example.com`, with no scheme, port or wildcard";
            return Err(crate::Error::Grant(format!("{name:?} is no host name; {advice}")));
        }
        let (resolved, lookups) = (Arc::clone(resolved), Arc::default());
        let resolver = Self { enclave, names: names.to_vec(), any_name, resolved, lookups };
        Ok((any_name || !names.is_empty()).then_some(resolver))
    }
}

fn is_name(name: &str) -> bool {
    (1..=MAX_NAME).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

impl Resolver for NameResolver {
    async fn resolve(&self, name: &str, port: u16) -> Result<Vec<[u8; ADDRESS]>, Error> {
        let grant =
            self.names.iter().position(|it| it.0.eq_ignore_ascii_case(name) && it.1 == port);
        match grant {
            _ if fastsgx::caller() != Some(self.enclave) => return Err(Error::NotGranted),
            None if !self.any_name => return Err(Error::NotGranted),
            _ if !is_name(name) => return Err(Error::InvalidInput),
            _ if Arc::strong_count(&self.lookups) > MAX_LOOKUPS => {
                return Err(Error::TooManyHandles)
            }
            _ => {}
        }
        let (sender, found) = oneshot::channel();
        let (name, lookup) = (name.to_owned(), Arc::clone(&self.lookups));
        let look_up = move || {
            let addresses = (name, port).to_socket_addrs().into_iter().flatten();
            let _ = sender.send(Vec::from_iter(addresses.take(MAX_ADDRESSES)));
            drop(lookup);
        };
        let thread = thread::Builder::new().name("fastsgx-lookup".into());
        thread.spawn(look_up).map_err(|_| Error::OutOfMemory)?;
        let found = found.await.ok().filter(|it| !it.is_empty()).ok_or(Error::UnknownName)?;
        grant.into_iter().for_each(|grant| self.resolved.add(grant, &found));
        Ok(found.into_iter().map(|it| fastsgx_io::net::SocketAddr::from(it).to_bytes()).collect())
    }
}
