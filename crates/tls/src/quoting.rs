//! Getting quotes from the host, and proving with one that a session is fresh.
//!
//! The host can refuse, or give any bytes. It cannot choose what a report says.

use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use fastsgx::{Call, EnclaveId, Failure};
use fastsgx_attest::__private::{any_report, HANDSHAKE};
use fastsgx_verify::{Certificate, Collateral, Refusal, Verifier};
use sha2::{Digest, Sha256};

use crate::session::{Session, PARSING_COST};
use crate::transport::{unix_time, Transport};
use crate::{Error, Peer, Result};

/// The most bytes in a quote. With its claims it must fit the 8,192 that other runtimes read.
const MAX_QUOTE: usize = 8_000;
/// The most bytes of collateral, which must fit a certificate beside the quote.
const MAX_COLLATERAL: usize = 56_000;
/// The host may have to ask Intel's servers.
const TIMEOUT: Duration = Duration::from_secs(120);

/// What the host serves. Each error is a sentence for the user.
#[fastsgx::interface(public)]
pub trait Quoter {
    /// The `sgx_target_info_t` of the quoting enclave.
    async fn target(&self) -> Result<[u8; 512], String>;
    /// The quote for a report that was made for that target.
    async fn quote(&self, report: [u8; 432]) -> Result<Vec<u8>, String>;
    /// The collateral for a quote, and how soon to ask for newer.
    async fn collateral(&self, quote: &[u8]) -> Result<(Collateral, Duration), String>;
}

async fn ask<T>(call: Call<Result<T, String>>) -> Result<T> {
    call.timeout(TIMEOUT).await?.map_err(Error::Quoting)
}

pub(crate) async fn quoter() -> Result<QuoterRef> {
    QuoterRef::lookup_async(EnclaveId::HOST).await.map_err(|error| match error {
        fastsgx::Error::Call { failure: Failure::NotFound, .. } => Error::NoQuotes,
        other => other.into(),
    })
}

/// A quote of this enclave with `data` in it.
pub(crate) async fn quote(quoter: &QuoterRef, data: &[u8; 64]) -> Result<Vec<u8>> {
    let call = quoter.quote(any_report(&ask(quoter.target()).await?, data)?);
    let quote = ask(call).await?;
    (quote.len() <= MAX_QUOTE).then_some(quote).ok_or_else(|| too_large("quote"))
}

pub(crate) async fn collateral(quoter: &QuoterRef, quote: &[u8]) -> Result<(Collateral, Duration)> {
    let found = ask(quoter.collateral(quote)).await?;
    (found.0.size() <= MAX_COLLATERAL).then_some(found).ok_or_else(|| too_large("collateral"))
}

fn too_large(what: &str) -> Error {
    Error::Quoting(alloc::format!("its {what} is too large for a certificate"))
}

/// Which end of a session a quote is from. A quote is of no use to the other end.
#[derive(Clone, Copy)]
pub enum Prover {
    /// The end that accepted.
    Server,
    /// The end that connected.
    Client,
}

/// The data of the quote with which `prover` shows that it is one end of the session with this channel binding. It
/// starts as that of a link's handshake does, since `fastsgx_attest::report` refuses that.
fn fresh_data(prover: Prover, binding: &[u8; 32]) -> [u8; 64] {
    let purpose = match prover {
        Prover::Server => b"fastsgx fresh server 1",
        Prover::Client => b"fastsgx fresh client 1",
    };
    let (mut data, digest) = ([0; 64], Sha256::new_with_prefix(purpose).chain_update(binding));
    data[..32].copy_from_slice(HANDSHAKE);
    data[32..].copy_from_slice(&digest.finalize());
    data
}

/// A quote that this enclave can have made only during the session with this channel binding.
///
/// A certificate's quote may be old, and its key may have leaked since, through a flaw that is now mended.
pub async fn prove_fresh(prover: Prover, binding: [u8; 32]) -> Result<Vec<u8>> {
    quote(&quoter().await?, &fresh_data(prover, &binding)).await
}

/// Fails unless `quote` is what [`prove_fresh`] gave in the enclave whose certificate `session` has verified.
pub async fn verify_fresh<T: Transport>(
    session: &mut Session<T>,
    verifier: &Verifier,
    (prover, quote): (Prover, &[u8]),
) -> Result<()> {
    let now = unix_time().await?;
    let (Peer::Enclave(certified), Some(der), 1..=MAX_QUOTE) =
        (session.peer(), session.peer_certificate(), quote.len())
    else {
        return Err(Refusal::NotFresh.into());
    };
    let _room = T::reserve(PARSING_COST * (der.len() + quote.len()))?;
    let fresh = verifier.verify_quote(quote, &Certificate::parse(der)?.collateral()?, now)?;
    let expected =
        (certified.identity, certified.root, fresh_data(prover, &session.channel_binding()));
    let is_fresh = (fresh.identity, fresh.root, fresh.report_data) == expected;
    is_fresh.then_some(()).ok_or(Refusal::NotFresh.into())
}
