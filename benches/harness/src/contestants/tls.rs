//! The group `tls`: an enclave's TLS and remote calls, beside `rustls` and `tarpc` with no enclave.
//!
//! For bytes and handshakes every contestant has the same client, which is `rustls` with its default provider, X25519
//! and AES-128. Only the server differs.

mod baseline;
#[cfg(feature = "tarpc")]
mod tarpc;

use std::future::Future;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use bench_tls_enclave::{EchoRef, ServiceRef, CHUNK};
use fastsgx_client::{CertificateVerifier, Connect, Verifier};
use fastsgx_host::Runtime;
use fastsgx_host_io::{Addresses, Grants};
use rustls::{ClientConfig, ClientConnection, StreamOwned};

use crate::cpus::Cpus;
use crate::stopwatch::TransitionCounter;
use crate::Bound::{AsFast, AtMost};
use crate::{Contestant, Group, Result, Runner, Target, Turn};

const IN_FLIGHT: u64 = 64;
const LOOPBACK: [u8; 4] = [127, 0, 0, 1];

pub(crate) fn group() -> Group {
    let cpus = &Cpus::crowded();
    let with_baselines = &match cfg!(all(feature = "aws-lc", feature = "tarpc")) {
        true => Cpus::crowded(),
        false => {
            Err("it needs the features `aws-lc` and `tarpc`, which `cargo xtask bench` turns on"
                .into())
        }
    };
    #[cfg(feature = "tarpc")]
    let with_tarpc = self::tarpc::calls;
    #[cfg(not(feature = "tarpc"))]
    let with_tarpc = |_| Err("it is skipped".into());
    let target = |ours: &str, bound, theirs: &str| Target {
        ours: ours.into(),
        bound,
        theirs: theirs.into(),
    };
    let ours = |name, baseline, run: fn(Service) -> Result<Runner>| {
        Contestant::new(name, cpus, move |cpus| run(Service::start(cpus)?)).baseline(baseline)
    };
    Group {
        name: "tls",
        operation:
            "over loopback: a call with 64 in flight, 64 KiB sent, or a handshake and one exchange",
        turn: Turn::Lasting(Duration::from_millis(150)),
        contestants: vec![
            Contestant::new("tarpc", with_baselines, with_tarpc)
                .note("over tokio-rustls, with bincode"),
            ours("call", "tarpc", calls),
            Contestant::new("rustls_bulk", with_baselines, |cpus| baseline::run(cpus, bulk))
                .baseline("rustls_bulk"),
            ours("bulk", "rustls_bulk", |service| service.run(bulk)),
            Contestant::new("rustls_handshake", with_baselines, |cpus| {
                baseline::run(cpus, handshakes)
            })
            .baseline("rustls_handshake"),
            ours("handshake", "rustls_handshake", |service| service.run(handshakes))
                .note("the verifier has seen the certificate before"),
            ours("connect", "rustls_handshake", connects)
                .note("a new verifier checks two quotes, and one call is made"),
        ],
        targets: vec![
            target("call", AsFast(1.0), "tarpc"),
            target("bulk", AtMost(2.5), "rustls_bulk"),
            target("handshake", AtMost(3.0), "rustls_handshake"),
        ],
    }
}

/// The enclave, listening.
struct Service {
    calls: SocketAddr,
    bytes: SocketAddr,
    cpus: Cpus,
    counter: TransitionCounter,
    _runtime: Runtime,
}

impl Service {
    fn start(cpus: Cpus) -> Result<Self> {
        let (_pinned, runtime) = (cpus.place(|| ())?, Runtime::from_env()?);
        let enclave = runtime.load(&bench_tls_enclave::ENCLAVE)?;
        fastsgx_host_io::serve(
            &runtime,
            &enclave,
            Grants::new().listen(Addresses::any_port(LOOPBACK)),
        )?;
        fastsgx_host_quote::serve(&runtime)?;
        let ports = ServiceRef::spawn(&enclave)?.listen().wait()??;
        let [calls, bytes] = <[u16; 2]>::from(ports).map(|port| (LOOPBACK, port).into());
        Ok(Self {
            calls,
            bytes,
            cpus,
            counter: TransitionCounter::of([&enclave]),
            _runtime: runtime,
        })
    }

    /// A runner for `operations`, which is given a count and returns how many went right.
    fn time(self, mut operations: impl FnMut(u64) -> Result<u64> + 'static) -> Result<Runner> {
        Ok(Runner::counted(self.counter.clone(), move |watch| {
            let (service, _pinned) = (&self, self.cpus.place(|| ())?);
            watch
                .delegated(&mut operations)
                .map_err(|error| format!("{}: {error}", service.calls).into())
        }))
    }

    fn run(self, client: Client) -> Result<Runner> {
        let verifier = CertificateVerifier::new(Verifier::any_test_enclave());
        let config = baseline::client_config(Arc::new(verifier))?;
        let operations = client(self.bytes, config)?;
        self.time(operations)
    }
}

/// Makes the operations of a client of the server at some address.
type Client = fn(SocketAddr, Arc<ClientConfig>) -> Result<Box<dyn FnMut(u64) -> Result<u64>>>;

fn open(
    address: SocketAddr,
    config: &Arc<ClientConfig>,
) -> Result<StreamOwned<ClientConnection, TcpStream>> {
    let socket = TcpStream::connect(address)?;
    socket.set_nodelay(true)?;
    Ok(StreamOwned::new(
        ClientConnection::new(Arc::clone(config), baseline::NAME.try_into()?)?,
        socket,
    ))
}

/// Sends `count` chunks, and returns how many the server says that it has read.
fn send(stream: &mut (impl Read + Write), count: u64) -> Result<u64> {
    static BYTES: [u8; CHUNK] = [7; CHUNK];
    let mut read = [0; 8];
    stream.write_all(&(count * CHUNK as u64).to_le_bytes())?;
    (0..count).try_for_each(|_| stream.write_all(&BYTES))?;
    stream.read_exact(&mut read)?;
    Ok(u64::from_le_bytes(read) / CHUNK as u64)
}

fn bulk(
    address: SocketAddr,
    config: Arc<ClientConfig>,
) -> Result<Box<dyn FnMut(u64) -> Result<u64>>> {
    let mut stream = open(address, &config)?;
    Ok(Box::new(move |count| send(&mut stream, count)))
}

fn handshakes(
    address: SocketAddr,
    config: Arc<ClientConfig>,
) -> Result<Box<dyn FnMut(u64) -> Result<u64>>> {
    Ok(Box::new(move |count| {
        (0..count).map(|_| Ok(u64::from(send(&mut open(address, &config)?, 0)? == 0))).sum()
    }))
}

/// Makes `count` calls from 64 tasks, each of which awaits one at a time. Returns how many answers were right.
async fn call_from_tasks<F: Future<Output = Option<u64>> + Send>(
    count: u64,
    ping: impl Fn(u64) -> F + Clone + Send + 'static,
) -> Result<u64> {
    let mut tasks = tokio::task::JoinSet::new();
    for (first, ping) in (0..IN_FLIGHT).zip(std::iter::repeat(ping)) {
        tasks.spawn(async move {
            let mut right = 0;
            for word in (first..count).step_by(IN_FLIGHT as usize) {
                let answer = ping(word);
                right += u64::from(answer.await == Some(word + 1));
            }
            right
        });
    }
    Ok(tasks.join_all().await.into_iter().sum())
}

fn calls(service: Service) -> Result<Runner> {
    let echo = EchoRef::connect(&service.calls.to_string(), Verifier::any_test_enclave())?;
    let executor = super::tokio::executor()?;
    let ping = move |word| {
        let call = echo.ping(word);
        async { call.await.ok() }
    };
    service.time(move |count| executor.block_on(call_from_tasks(count, ping.clone())))
}

fn connects(service: Service) -> Result<Runner> {
    let address = service.calls.to_string();
    let connect = move |word| {
        Ok(u64::from(
            EchoRef::connect(&address, Verifier::any_test_enclave())?.ping(word).wait()?
                == word + 1,
        ))
    };
    service.time(move |count| (0..count).map(&connect).sum())
}
