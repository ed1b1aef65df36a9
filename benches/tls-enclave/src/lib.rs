//! Answers remote calls on one port, and takes bytes over TLS on another.

#![no_std]

extern crate alloc;

use alloc::vec;

use fastsgx_io::{Read, Write};
use fastsgx_remote::Server;
use fastsgx_tls::{Acceptor, Clients, Credentials, Result, TlsListener, TlsStream};

fastsgx::enclave! { actors: [Listening as Service] }

/// The most that is read at once.
pub const CHUNK: usize = 64 << 10;
const ANY_PORT: ([u8; 4], u16) = ([127, 0, 0, 1], 0);

/// What remote clients call.
#[fastsgx::interface]
pub trait Echo {
    /// The next word.
    async fn ping(&self, word: u64) -> u64;
}

/// What the host spawns.
#[fastsgx::interface]
pub trait Service {
    /// Returns the port for calls, and the one for bytes.
    async fn listen(&self) -> Result<(u16, u16)>;
}

#[derive(Default)]
struct Listening;

impl Echo for Listening {
    async fn ping(&self, word: u64) -> u64 {
        word.wrapping_add(1)
    }
}

impl Service for Listening {
    async fn listen(&self) -> Result<(u16, u16)> {
        let server = Server::new(Clients::anyone())?;
        EchoRef::serve(&server, Self)?;
        let acceptor = Acceptor::new(Credentials::attested().await?, Clients::anyone());
        let mut listener = TlsListener::bind(ANY_PORT, acceptor).await?;
        let ports =
            (server.listen(ANY_PORT).await?.local_addr().port(), listener.local_addr().port());
        fastsgx::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                fastsgx::spawn(sink(stream)).ok();
            }
        })?;
        Ok(ports)
    }
}

/// Reads a length and that many bytes, and answers with how many it has read, for as long as the client goes on.
async fn sink(mut stream: TlsStream) -> Result<()> {
    let (mut len, mut bytes) = ([0; 8], vec![0; CHUNK]);
    loop {
        stream.read_exact(&mut len).await?;
        let mut read = 0;
        while read < u64::from_le_bytes(len) {
            match stream.read(&mut bytes).await? {
                0 => return Ok(()),
                count => read += count as u64,
            }
        }
        stream.write_all(&read.to_le_bytes()).await?;
    }
}
