//! A memcached server as an actor. It listens, parses and stores inside the enclave, and the host
//! only moves bytes.
//!
//! **Without TLS the host can read and alter every request and reply.** With it the host sees neither, but can still
//! connect as a client.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod memory;
mod serve;

use alloc::string::String;
use alloc::sync::Arc;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use cache_core::Store;
use fastsgx_io::net::SocketAddr;
use serde::{Deserialize, Serialize};
use spin::Mutex;

use self::serve::Listener;

fastsgx::enclave! { actors: [Server as Cache], max_actors: 1 }

/// How to start.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Config {
    /// Where to listen. The host must have granted it.
    pub address: SocketAddr,
    /// Whether clients speak TLS, to a certificate that attests this enclave.
    pub tls: bool,
    /// Bytes for the items and their index.
    pub memory: usize,
    /// If values are to be kept encrypted outside the enclave, how many bytes of them to cache.
    pub page_cache: Option<usize>,
    /// How many clients may be connected at once.
    pub connections: usize,
    /// The key of the hash function. It guards against clients; the host can deny service anyway.
    pub seed: [u8; 16],
    /// Seconds since 1970.
    pub now: u32,
    /// The host's process id, for `stats`.
    pub pid: u32,
}

/// Why the server could not start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Refusal {
    /// The heap cannot give so many bytes.
    Heap(usize),
    /// Why values cannot be kept outside.
    Paging(String),
    /// It could not listen.
    Io(fastsgx_io::Error),
    /// It could not get a certificate.
    Tls(fastsgx_tls::Error),
}

/// A server, which runs until its enclave ends.
#[fastsgx::interface]
pub trait Cache {
    /// Starts to serve.
    async fn open(config: Config) -> Result<Self, Refusal>;
    /// Where it listens.
    async fn address(&self) -> SocketAddr;
    /// Tells it the time, in seconds since 1970. Fails if it can accept no more clients.
    async fn tick(&self, now: u32) -> Result<(), fastsgx_io::Error>;
}

#[derive(Default)]
struct Opened(AtomicBool);

struct Server {
    store: Arc<Mutex<Store>>,
    address: SocketAddr,
    health: Arc<Mutex<fastsgx_io::Result<()>>>,
}

impl Cache for Server {
    async fn open(config: Config) -> Result<Self, Refusal> {
        let store = Arc::new(Mutex::new(memory::store(config)?));
        let listener = Listener::bind(config).await?;
        // A server outlives its actor, and the heap was measured for one.
        let opened = fastsgx::local::<Opened>().map_err(|error| Refusal::Io(error.into()))?;
        if opened.0.swap(true, SeqCst) {
            return Err(Refusal::Io(fastsgx_io::Error::AlreadyExists));
        }
        let (address, health) = (listener.local_addr(), Arc::new(Mutex::new(Ok(()))));
        let (accepting, report) = (listener.accept_all(store.clone()), health.clone());
        let task = async move {
            let outcome = accepting.await;
            *report.lock() = outcome;
        };
        fastsgx::spawn(task).map_err(|error| Refusal::Io(error.into()))?;
        Ok(Self { store, address, health })
    }

    async fn address(&self) -> SocketAddr {
        self.address
    }

    async fn tick(&self, now: u32) -> Result<(), fastsgx_io::Error> {
        self.store.lock().set_time(now);
        *self.health.lock()
    }
}
