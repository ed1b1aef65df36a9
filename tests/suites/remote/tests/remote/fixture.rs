//! The set-up and the steps that most tests use.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use fastsgx::Call;
use fastsgx_client::{tls_config, Connect, Verifier};
use fastsgx_host::{Builder, Enclave, Runtime};
use fastsgx_host_io::{Addresses, Grants};
use fastsgx_host_quote::__private::Platform;
use remote_enclave::store::StoreRef;
use remote_enclave::{ServiceRef, Setup, Trust};
use rustls::{ClientConnection, StreamOwned};
use test_helpers::{patient, watchdog, Watchdog, PATIENCE};

pub const LOOPBACK: [u8; 4] = [127, 0, 0, 1];

pub trait Get<T> {
    /// What the handler returned.
    fn get(self) -> T;
}

impl<T> Get<T> for Call<T> {
    #[track_caller]
    fn get(self) -> T {
        self.timeout(PATIENCE).wait().unwrap()
    }
}

/// A runtime of its own, with one enclave.
pub struct Machine {
    pub service: ServiceRef,
    pub enclave: Enclave,
    pub io: fastsgx_host_io::Server,
    pub runtime: Runtime,
    _watchdog: Watchdog,
}

pub fn loopback() -> Grants {
    Grants::new().listen(Addresses::any_port(LOOPBACK)).connect(Addresses::any_port(LOOPBACK))
}

impl Machine {
    #[track_caller]
    pub fn new() -> Self {
        Self::granted(loopback())
    }

    #[track_caller]
    pub fn granted(grants: Grants) -> Self {
        let machine = Self::without_quotes(grants);
        fastsgx_host_quote::serve(&machine.runtime).unwrap();
        machine
    }

    #[track_caller]
    pub fn on(platform: impl Platform) -> Self {
        let machine = Self::without_quotes(loopback());
        fastsgx_host_quote::__private::serve(&machine.runtime, platform).unwrap();
        machine
    }

    #[track_caller]
    pub fn with(builder: Builder) -> Self {
        let machine = Self::start(builder, loopback());
        fastsgx_host_quote::serve(&machine.runtime).unwrap();
        machine
    }

    #[track_caller]
    pub fn without_quotes(grants: Grants) -> Self {
        Self::start(patient(), grants)
    }

    #[track_caller]
    fn start(builder: Builder, grants: Grants) -> Self {
        let runtime = builder.build().unwrap();
        let enclave = runtime.load(&remote_enclave::ENCLAVE).unwrap();
        let io = fastsgx_host_io::serve(&runtime, &enclave, grants).unwrap();
        let service = ServiceRef::spawn(&enclave).unwrap();
        Self { service, enclave, io, runtime, _watchdog: watchdog() }
    }

    /// Exposes a store, and returns its address.
    pub fn serve(&self, setup: Setup) -> String {
        address(self.service.expose(setup).get().unwrap())
    }

    pub fn serve_http(&self, clients: Trust) -> String {
        address(self.service.serve_http(clients, None).get().unwrap())
    }

    /// Exposes a store to anyone, and connects to it.
    pub fn store(&self) -> StoreRef {
        connect(&self.serve(Setup::default()))
    }
}

pub fn address(port: u16) -> String {
    format!("127.0.0.1:{port}")
}

#[track_caller]
pub fn connect(address: &str) -> StoreRef {
    StoreRef::connect(address, Verifier::any_test_enclave()).unwrap()
}

pub fn tcp(address: &str) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

pub type Tls = StreamOwned<ClientConnection, TcpStream>;

/// A connection whose handshake has been made, by `rustls` itself.
pub fn tls(address: &str, verifier: Verifier) -> std::io::Result<Tls> {
    let connection =
        ClientConnection::new(Arc::new(tls_config(verifier)), "any.name".try_into().unwrap());
    let mut stream = StreamOwned::new(connection.unwrap(), tcp(address));
    stream.conn.complete_io(&mut stream.sock).map(|_| stream)
}

/// The certificate that a server shows.
pub fn certificate(address: &str) -> Vec<u8> {
    tls(address, Verifier::any_test_enclave()).unwrap().conn.peer_certificates().unwrap()[0]
        .to_vec()
}

pub fn request(path: &str) -> Vec<u8> {
    format!("GET {path} HTTP/1.1\r\n\r\n").into()
}

pub fn body(reply: &[u8]) -> &[u8] {
    let start = reply.windows(4).position(|four| four == b"\r\n\r\n");
    &reply[start.expect("the reply has a head") + 4..]
}

pub fn http(mut stream: Tls, path: &str) -> std::io::Result<Vec<u8>> {
    let mut reply = Vec::new();
    stream.write_all(&request(path))?;
    stream.read_to_end(&mut reply)?;
    Ok(body(&reply).to_vec())
}

/// Waits until the server has closed `stream`, and returns what it had sent.
#[track_caller]
pub fn read_until_closed(mut stream: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Err(error) = stream.read_to_end(&mut bytes) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    bytes
}

pub fn now() -> std::time::Duration {
    std::time::UNIX_EPOCH.elapsed().unwrap()
}

pub fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}
