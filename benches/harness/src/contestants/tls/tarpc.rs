//! `tarpc` over `tokio-rustls`, as its examples use it, with one thread for each end.

use std::net::{SocketAddr, TcpListener};
use std::thread;

use futures_util::StreamExt;
use tarpc::server::{BaseChannel, Channel};
use tarpc::tokio_serde::formats::Bincode;
use tarpc::{client, context, serde_transport::Transport};
use tokio::net::TcpStream;
use tokio::runtime::Builder;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::baseline::{configs, NAME};
use super::{call_from_tasks, LOOPBACK};
use crate::cpus::Cpus;
use crate::{Result, Runner};

#[tarpc::service]
trait Echo {
    async fn ping(word: u64) -> u64;
}

#[derive(Clone)]
struct Server;

impl Echo for Server {
    async fn ping(self, _: context::Context, word: u64) -> u64 {
        word.wrapping_add(1)
    }
}

async fn serve(listener: TcpListener, acceptor: TlsAcceptor) -> Result<()> {
    let (socket, _) = listener.accept()?;
    socket.set_nonblocking(true).and(socket.set_nodelay(true))?;
    let stream = acceptor.accept(TcpStream::from_std(socket)?).await?;
    let calls = BaseChannel::with_defaults(Transport::from((stream, Bincode::default())))
        .execute(Server.serve());
    calls.for_each(|call| async { drop(tokio::spawn(call)) }).await;
    Ok(())
}

pub(super) fn calls(cpus: Cpus) -> Result<Runner> {
    let ((server, config), _pinned) = (configs()?, cpus.place(|| ())?);
    let [ours, theirs] = [(); 2].map(|()| Builder::new_current_thread().enable_all().build());
    let (executor, theirs, listener) =
        (ours?, theirs?, TcpListener::bind(SocketAddr::from((LOOPBACK, 0)))?);
    let address = listener.local_addr()?;
    thread::spawn(move || theirs.block_on(serve(listener, server.into())));
    let echo = executor.block_on(async {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let stream = TlsConnector::from(config).connect(NAME.try_into()?, socket).await?;
        let transport = Transport::from((stream, Bincode::default()));
        Result::Ok(EchoClient::new(client::Config::default(), transport).spawn())
    })?;
    let ping = move |word| {
        let echo = echo.clone();
        async move { echo.ping(context::current(), word).await.ok() }
    };
    Ok(Runner::new(move |watch| {
        let _pinned = cpus.place(|| ())?;
        watch.delegated(|count| executor.block_on(call_from_tasks(count, ping.clone())))
    }))
}
