//! Moving bytes between sockets and sessions, with a task for each client.

use alloc::sync::Arc;
use core::future::Future;
use core::time::Duration;

use cache_core::{Next, Session, Store};
use fastsgx_io::net::{SocketAddr, TcpListener};
use fastsgx_io::{Error, Read, Result, Write};
use fastsgx_tls::{Acceptor, Clients, Credentials, TlsListener};
use spin::Mutex;

use crate::{Config, Refusal};

/// How long a new client waits each time that the host has no descriptor or memory for it.
const PAUSE: Duration = Duration::from_millis(10);

pub(crate) enum Listener {
    Plain(TcpListener),
    Tls(TlsListener),
}

impl Listener {
    pub(crate) async fn bind(config: Config) -> Result<Self, Refusal> {
        if !config.tls {
            return TcpListener::bind(config.address).await.map(Self::Plain).map_err(Refusal::Io);
        }
        let acceptor =
            Acceptor::new(Credentials::attested().await.map_err(Refusal::Tls)?, Clients::anyone());
        TlsListener::bind(config.address, acceptor).await.map(Self::Tls).map_err(
            |error| match error {
                fastsgx_tls::Error::Io(error) => Refusal::Io(error),
                other => Refusal::Tls(other),
            },
        )
    }

    pub(crate) fn local_addr(&self) -> SocketAddr {
        match self {
            Self::Plain(listener) => listener.local_addr(),
            Self::Tls(listener) => listener.local_addr(),
        }
    }

    /// Takes clients until the host stops serving this enclave, or lies to it.
    pub(crate) async fn accept_all(mut self, store: Arc<Mutex<Store>>) -> Result<()> {
        loop {
            match &mut self {
                Self::Plain(listener) => match listener.accept().await {
                    Ok((mut stream, _)) => {
                        stream.set_nodelay(true).ok();
                        start(stream, &store).await?;
                    }
                    Err(error @ (Error::Host(_) | Error::Revoked | Error::UnknownHandle)) => {
                        return Err(error)
                    }
                    Err(_) => fastsgx::sleep(PAUSE).await?,
                },
                Self::Tls(listener) => match listener.accept().await {
                    Ok((stream, _)) => start(stream, &store).await?,
                    Err(fastsgx_tls::Error::Io(error)) => return Err(error),
                    Err(_) => return Err(Error::Revoked),
                },
            }
        }
    }
}

/// Starts the task of one client, unless there are too many.
async fn start<S: Stream>(mut stream: S, store: &Arc<Mutex<Store>>) -> Result<()> {
    let Some(mut session) = Session::open(&mut store.lock()) else {
        // A new stream takes so few bytes without waiting.
        stream.send(Session::REFUSAL).await;
        return Ok(());
    };
    let store = Arc::clone(store);
    fastsgx::spawn(async move {
        // Whatever goes wrong ends this connection alone.
        converse(&mut stream, &mut session, &store).await;
        session.close(&mut store.lock());
    })?;
    Ok(())
}

/// Either kind of connection. `Read` and `Write` themselves do not promise futures that a task can hold.
trait Stream: Send + 'static {
    fn receive(&mut self, out: &mut [u8]) -> impl Future<Output = Option<usize>> + Send;
    fn send(&mut self, bytes: &[u8]) -> impl Future<Output = Option<usize>> + Send;
}

macro_rules! streams {
    ($($name:ty),*) => {$(
        impl Stream for $name {
            async fn receive(&mut self, out: &mut [u8]) -> Option<usize> {
                self.read(out).await.ok().filter(|&count| count != 0)
            }

            async fn send(&mut self, bytes: &[u8]) -> Option<usize> {
                self.write(bytes).await.ok()
            }
        }
    )*};
}

streams!(fastsgx_io::net::TcpStream, fastsgx_tls::TlsStream);

async fn converse(
    stream: &mut impl Stream,
    session: &mut Session,
    store: &Mutex<Store>,
) -> Option<()> {
    loop {
        let next = session.advance(&mut store.lock());
        match next {
            Next::Read => {
                let count = stream.receive(session.space()).await?;
                session.received(count);
            }
            Next::Write => {
                let count = stream.send(session.output()).await?;
                session.sent(count);
            }
            Next::Yield => fastsgx::yield_now().await,
            Next::Close => return Some(()),
        }
    }
}
