//! The host of the cache: it loads the enclave, grants it one address, and tells it the time.

mod options;

use std::net::SocketAddr;
use std::time::{Duration, Instant, UNIX_EPOCH};

use cache_enclave::{CacheRef, Config, Refusal};
use fastsgx_host::{Backend, Enclave, Runtime};
use fastsgx_host_io::Grants;
use rustix::process::{getrlimit, setrlimit, Resource, Rlimit};
use rustix::rand::{getrandom, GetRandomFlags};

pub use options::Options;

/// A result whose error is only for showing.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const MIB: usize = 1 << 20;
/// Descriptors for the program itself, and for clients that are being turned away.
const SPARE_DESCRIPTORS: u64 = 24;
/// The most of the shared region that a connection holds, when its client does not read.
const SHARED_BYTES: usize = 160 << 10;

/// A server that is running.
pub struct Server {
    runtime: Runtime,
    io: fastsgx_host_io::Server,
    enclave: Enclave,
    cache: CacheRef,
    address: SocketAddr,
    /// When it started, and the date then. Setting the system's clock expires nothing.
    started: (Instant, Duration),
}

impl Server {
    /// Loads the enclave, and returns once it listens.
    pub fn start(options: &Options) -> Result<Self> {
        let wanted = SocketAddr::new(options.listen, options.port);
        let (memory, connections) = (options.memory as usize * MIB, allow(options.connections)?);
        let page_cache = options.page_cache.map(|size| size as usize * MIB);
        // Values get seven eighths of the memory, which leaves room for their tags.
        let region = page_cache.map_or(0, |_| memory) + connections * SHARED_BYTES + 64 * MIB;
        let runtime = Runtime::builder().region_bytes(region).build()?;
        let enclave = runtime.load(&cache_enclave::ENCLAVE)?;
        let grants =
            Grants::new().listen(wanted).max_handles(connections + SPARE_DESCRIPTORS as usize);
        let io = fastsgx_host_io::serve(&runtime, &enclave, grants)?;

        if options.tls {
            fastsgx_host_quote::serve(&runtime)?;
        }

        let (started, mut seed) = ((Instant::now(), UNIX_EPOCH.elapsed()?), [0; 16]);
        getrandom(&mut seed, GetRandomFlags::empty())?;
        let (now, pid) = (started.1.as_secs().try_into()?, std::process::id());
        let (address, tls) = (wanted.into(), options.tls);
        let config = Config { address, tls, memory, page_cache, connections, seed, now, pid };
        let cache = CacheRef::spawn(&enclave, config)?.map_err(|why| advice(why, wanted))?;
        let address = cache.address().wait()?.into();
        Ok(Self { runtime, io, enclave, cache, address, started })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where the enclave runs.
    pub fn backend(&self) -> Backend {
        self.runtime.backend()
    }

    /// How many calls into or out of the enclave there have been.
    pub fn transitions(&self) -> u64 {
        self.enclave.stats().transitions
    }

    /// Tells the enclave the time, without which nothing expires. Returns how soon to do so again,
    /// or why the server has failed.
    pub fn tick(&self) -> Result<Duration> {
        let now = || self.started.1 + self.started.0.elapsed();
        let second = now().as_secs();
        let health = self.cache.tick(second.try_into()?).wait();
        // If the enclave has ended, this says why.
        self.enclave.status()?;
        health??;
        Ok(Duration::from_secs(second + 1).saturating_sub(now()))
    }

    /// Ends the enclave, and closes every connection.
    pub fn stop(self) -> Result<()> {
        // First, or the shutdown would wait for clients that keep sending, or that never read.
        self.io.revoke();
        Ok(self.runtime.shutdown()?)
    }
}

/// Raises the limit on descriptors, and returns how many of the `wanted` connections it allows.
fn allow(wanted: u16) -> Result<usize> {
    let (limit, needed) = (getrlimit(Resource::Nofile), u64::from(wanted) + SPARE_DESCRIPTORS);
    let most = limit.maximum.map_or(needed, |most| most.min(needed));
    if limit.current.is_some_and(|current| current < most) {
        setrlimit(Resource::Nofile, Rlimit { current: Some(most), ..limit })?;
    }
    let allowed = most.saturating_sub(SPARE_DESCRIPTORS);
    if most < needed {
        let advice =
            format!("descriptors allow {allowed} connections; raise `ulimit -n` to {needed}");
        if allowed == 0 {
            return Err(advice.into());
        }
        eprintln!("cache: {advice}");
    }
    Ok(allowed as usize)
}

fn advice(refusal: Refusal, address: SocketAddr) -> String {
    match refusal {
        Refusal::Heap(bytes) => format!(
            "these options need {} MiB of the enclave's heap, which has less; lower --memory or \
             --connections, keep values outside behind a small --page-cache, or raise `heap` in \
             examples/cache/enclave/Cargo.toml",
            bytes.div_ceil(MIB)
        ),
        Refusal::Paging(why) => format!("cannot keep values outside the enclave: {why}"),
        Refusal::Io(fastsgx_io::Error::AddrInUse) => {
            format!("{address} is in use; choose another --port")
        }
        Refusal::Tls(error) => format!("cannot speak TLS: {error}"),
        Refusal::Io(error) => format!("cannot listen on {address}: {error}"),
    }
}
