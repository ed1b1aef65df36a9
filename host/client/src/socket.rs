//! A client's sockets and timers. They belong to an executor of this crate's own, so that a handle works under any
//! other, and under none.

use std::fmt;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::pin::{pin, Pin};
use std::sync::LazyLock;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use fastsgx::__private::backend::Reservation;
use fastsgx::__private::codegen::BoxFuture;
use fastsgx_remote::__private::Executor;
use fastsgx_tls::__private::Transport;
use tokio::io::{AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};

use crate::{Error, Result};

const MAX_THREADS: usize = 4;
/// Several times what a caller takes from one reply to its next call.
const BRIEFLY: Duration = Duration::from_micros(10);

/// The executor, whose threads start with the first connection and sleep while there is nothing to do.
pub fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
        let cpus = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let threads = cpus.div_ceil(2).min(MAX_THREADS);
        Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_name("fastsgx-client")
            .enable_all()
            .build()
    });
    RUNTIME.as_ref().map_err(system)
}

fn system(error: impl fmt::Display) -> Error {
    Error::System(error.to_string())
}

/// A TCP connection.
#[derive(Debug)]
pub struct Socket(TcpStream);

impl Transport for Socket {
    fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        out: &mut Vec<u8>,
        max_len: usize,
    ) -> Poll<Result<usize>> {
        std::task::ready!(self.0.poll_read_ready(context)).map_err(system)?;
        out.reserve(max_len);
        let mut limited = (&mut self.0).take(max_len as u64);
        let read = std::future::Future::poll(pin!(limited.read_buf(out)), context);
        read.map_err(system)
    }

    fn poll_write(&mut self, context: &mut Context<'_>, bytes: &[u8]) -> Poll<Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes).map_err(system)
    }

    fn sleep(duration: Duration) -> fastsgx::Result<BoxFuture<()>> {
        let _entered = runtime().map_err(|_| fastsgx::Error::Stopped)?.enter();
        Ok(Box::pin(tokio::time::sleep(duration)))
    }

    fn reserve(_: usize) -> fastsgx::Result<Reservation> {
        Ok(Reservation::default())
    }

    fn has_room(_: usize) -> bool {
        true
    }
}

impl Executor for Socket {
    const WAITS_ON_DROP: bool = true;

    async fn open(name: &str, port: u16) -> Result<Self> {
        let failed = |error| system(format_args!("{error}, at {name} port {port}"));
        let stream = TcpStream::connect((name, port)).await.map_err(failed)?;
        stream.set_nodelay(true).map_err(system)?;
        Ok(Self(stream))
    }

    fn spawn(task: BoxFuture<()>) -> Result<()> {
        runtime()?.spawn(task);
        Ok(())
    }

    fn wait_briefly(is_done: impl Fn() -> bool) -> bool {
        let start = Instant::now();
        loop {
            std::thread::yield_now();
            let is_done = is_done();
            if is_done || start.elapsed() > BRIEFLY {
                return is_done;
            }
        }
    }

    /// A program may have no logger, and this is about work that was lost.
    fn report(text: fmt::Arguments<'_>) {
        let _ = writeln!(io::stderr(), "fastsgx: error: {text}");
    }
}
