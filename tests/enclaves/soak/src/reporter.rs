//! An actor that reports each numbered call to the host, where the record outlives its enclave.

use core::time::Duration;

use fastsgx::{EnclaveId, Handle};
use serde::{Deserialize, Serialize};

use crate::{digest, FAMILY, ON_PURPOSE};

/// Keeps the record of one reporter.
#[fastsgx::interface(public)]
pub trait Observer {
    /// Notes that the call with this number has run.
    async fn saw(&mut self, number: u64);
}

/// How one reporter passes a call to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Route {
    /// It awaits the answer.
    Awaited,
    /// The other answers the caller.
    Forwarded,
    /// It awaits the answer over an attested link.
    Attested,
}

/// Takes numbered calls. An answer of `None` means that a call of its own failed.
#[fastsgx::interface]
pub trait Reporter {
    /// A reporter that reports to `observer`.
    fn new(observer: ObserverRef) -> Self;
    /// Reports the number.
    async fn note(&mut self, number: u64);
    /// Reports the number, and returns the digest, with its last bit flipped for an attested caller.
    async fn ask(&mut self, number: u64, bytes: &[u8]) -> Option<u64>;
    /// Asks `next`, which must be the same each time.
    async fn pass(
        &mut self,
        next: ReporterRef,
        by: Route,
        number: u64,
        bytes: &[u8],
    ) -> Option<u64>;
    /// Holds the mailbox up while a task sleeps.
    async fn sleep(&mut self, time: Duration) -> Option<()>;
    /// Panics.
    async fn fail(&self);
}

/// The same method under the same id, as an enclave may call it on the host.
#[fastsgx::interface(public, path = "soak_enclave::reporter::Reporter")]
#[allow(dead_code)] // Only its handle is used.
trait HostReporter {
    async fn ask(&mut self, number: u64, bytes: &[u8]) -> Option<u64>;
}

/// The reporter, for either side.
pub struct ReporterActor {
    observer: ObserverRef,
    link: Option<ReporterRef>,
}

impl Reporter for ReporterActor {
    fn new(observer: ObserverRef) -> Self {
        Self { observer, link: None }
    }

    async fn note(&mut self, number: u64) {
        self.ask(number, &[]).await;
    }

    async fn ask(&mut self, number: u64, bytes: &[u8]) -> Option<u64> {
        let attested = fastsgx_attest::caller().is_some();
        self.observer.saw(number).tell_async().await.ok()?;
        Some(digest(number, bytes) ^ u64::from(attested))
    }

    async fn pass(
        &mut self,
        next: ReporterRef,
        by: Route,
        number: u64,
        bytes: &[u8],
    ) -> Option<u64> {
        let ask = || match next.enclave() {
            EnclaveId::HOST => {
                HostReporterRef::__from_actor_ref(next.__actor_ref().clone()).ask(number, bytes)
            }
            _ => next.ask(number, bytes),
        };
        match by {
            Route::Awaited => ask().await.ok()?,
            Route::Forwarded => ask().forward().await,
            Route::Attested => {
                if self.link.is_none() {
                    self.link = fastsgx_attest::attest(&next, FAMILY).await.ok();
                }
                self.link.as_ref()?.ask(number, bytes).await.ok()?
            }
        }
    }

    async fn sleep(&mut self, time: Duration) -> Option<()> {
        fastsgx::spawn(fastsgx::sleep(time)).ok()?.await.ok()?.ok()
    }

    async fn fail(&self) {
        panic!("{ON_PURPOSE}");
    }
}
