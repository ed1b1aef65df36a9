//! What a TLS session needs of its surroundings: a socket, timers, memory and the date. `fastsgx-client` supplies
//! those of an ordinary program.

use alloc::vec::Vec;
use core::future::{poll_fn, Future};
use core::pin::{pin, Pin};
use core::task::{ready, Context, Poll};
use core::time::Duration;

use fastsgx::__private::backend::Reservation;
use fastsgx::__private::codegen::BoxFuture;
use fastsgx::__private::extension::heap;
use fastsgx_io::net::TcpStream;
use fastsgx_io::Write;
use fastsgx_verify::__private::{own_identity, EARLIEST_TIME};

use crate::{Error, Result};

/// A socket, and the executor that it belongs to.
pub trait Transport: Send + 'static {
    /// Adds up to `max_len` bytes to `out`, and returns how many. It gives 0 at the end.
    fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        out: &mut Vec<u8>,
        max_len: usize,
    ) -> Poll<Result<usize>>;

    /// Sends some of `bytes`, and returns how many.
    fn poll_write(&mut self, context: &mut Context<'_>, bytes: &[u8]) -> Poll<Result<usize>>;

    /// A future that finishes after `duration`.
    fn sleep(duration: Duration) -> fastsgx::Result<BoxFuture<()>>;

    /// Reserves room for allocations that cannot fail gracefully, as those of `rustls` cannot.
    fn reserve(bytes: usize) -> fastsgx::Result<Reservation>;

    /// Whether a buffer may grow by `bytes` at a peer's request.
    fn has_room(bytes: usize) -> bool;
}

/// A socket keeps the state of its reads and writes, so each poll can use a new future.
impl Transport for TcpStream {
    fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        out: &mut Vec<u8>,
        max_len: usize,
    ) -> Poll<Result<usize>> {
        pin!(self.read_onto(out, max_len)).poll(context).map_err(Error::Io)
    }

    fn poll_write(&mut self, context: &mut Context<'_>, bytes: &[u8]) -> Poll<Result<usize>> {
        pin!(self.write(bytes)).poll(context).map_err(Error::Io)
    }

    /// If the heap has no room for the timer, the time is up at once.
    fn sleep(duration: Duration) -> fastsgx::Result<BoxFuture<()>> {
        heap::pinned(|| async move { fastsgx::sleep(duration).await.unwrap_or_default() })
    }

    fn reserve(bytes: usize) -> fastsgx::Result<Reservation> {
        heap::reserve_to_keep(bytes)
    }

    fn has_room(bytes: usize) -> bool {
        heap::has_room(bytes)
    }
}

/// A timer that is set when it is first polled, and unset when it fires.
#[derive(Default)]
pub struct Timer(Option<BoxFuture<()>>);

impl Timer {
    /// Whether it is set.
    pub fn is_set(&self) -> bool {
        self.0.is_some()
    }

    /// Ready once `duration` has passed since it was set.
    pub fn poll<T: Transport>(
        &mut self,
        context: &mut Context<'_>,
        duration: Duration,
    ) -> Poll<Result<()>> {
        let sleep = match &mut self.0 {
            Some(sleep) => sleep,
            unset => unset.insert(T::sleep(duration)?),
        };
        ready!(sleep.as_mut().poll(context));
        self.0 = None;
        Poll::Ready(Ok(()))
    }
}

/// Fails with [`Error::TimedOut`] unless `work` finishes within `limit`.
pub async fn within<T: Transport, R>(
    limit: Duration,
    mut work: Pin<&mut impl Future<Output = Result<R>>>,
) -> Result<R> {
    let mut timer = Timer::default();
    poll_fn(|context| match work.as_mut().poll(context) {
        Poll::Pending => timer.poll::<T>(context, limit).map(|set| set.and(Err(Error::TimedOut))),
        finished => finished,
    })
    .await
}

/// The time since 1970. In an enclave that is the host's word.
pub async fn unix_time() -> Result<Duration> {
    match own_identity()? {
        #[cfg(feature = "std")]
        None => Ok(std::time::UNIX_EPOCH.elapsed().unwrap_or_default()),
        _ => Ok(fastsgx_io::unix_time().await?),
    }
}

/// The time by which to judge an ordinary certificate. An enclave's host cannot turn it back at will.
pub(crate) fn not_too_early(time: Duration) -> Result<Duration> {
    Ok(own_identity()?.map_or(time, |_| time.max(EARLIEST_TIME)))
}
