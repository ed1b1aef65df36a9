//! Keeps keys for clients on other machines, and authenticates messages with them. A key never comes out again, except
//! to this same enclave on a second machine. Each seals it, so one dead CPU does not lose it.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod disk;

use alloc::format;
use alloc::string::String;

use fastsgx_io::net::SocketAddr;
use fastsgx_remote::{Clients, Connect, Policy, Server, Verifier};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

fastsgx::enclave! { actors: [Started as Service], max_actors: 3 }

/// The right to use one key. Only the client that stored the key has it.
pub type Token = [u8; 32];

/// What clients call. Anyone may, since a token cannot be guessed.
#[fastsgx::interface]
pub trait Keeper {
    /// Returns once both machines have sealed `key`.
    async fn store(&self, key: [u8; 32]) -> Result<Token, String>;
    /// The HMAC-SHA-256 of `message`, under the key of `token`.
    async fn authenticate(&self, token: Token, message: &[u8]) -> Result<[u8; 32], String>;
}

/// What the other machine's enclave calls.
#[fastsgx::interface]
trait Replica {
    #[fastsgx(attested)]
    async fn copy(&self, token: Token, key: [u8; 32]) -> Result<(), String>;
}

/// What the host spawns.
#[fastsgx::interface]
pub trait Service {
    /// Listens for clients and for the other machine, whose port for copies is at `other`. That it is another machine is
    /// the host's word: a host can always lose its own copies, though never read them.
    async fn start(
        for_clients: SocketAddr,
        for_copies: SocketAddr,
        other: String,
    ) -> Result<Self, fastsgx_remote::Error>;
}

/// The same product of the same signer. A production enclave accepts neither a debug one nor the test root.
///
/// On real machines, add an `accept_advisory` for each advisory that you have read and can live with.
fn same_product() -> Result<Verifier, fastsgx_remote::Error> {
    let policy = Policy::own_signer().product_id(fastsgx_attest::identity()?.product_id);
    Ok(Verifier::new(policy.allow_debug_if_debug()).trust_test_root())
}

struct Started;

impl Service for Started {
    async fn start(
        for_clients: SocketAddr,
        for_copies: SocketAddr,
        other: String,
    ) -> Result<Self, fastsgx_remote::Error> {
        let verifier = same_product()?;
        let copies = Server::new(Clients::enclaves(verifier.clone()))?;
        ReplicaRef::serve(&copies, Copies)?;
        copies.listen(for_copies).await?;

        let clients = Server::new(Clients::anyone())?;
        KeeperRef::serve(&clients, Keys { other, verifier })?;
        clients.listen(for_clients).await?;
        Ok(Self)
    }
}

struct Copies;

impl Replica for Copies {
    async fn copy(&self, token: Token, key: [u8; 32]) -> Result<(), String> {
        disk::save(&token, &key).await
    }
}

struct Keys {
    other: String,
    verifier: Verifier,
}

impl Keeper for Keys {
    async fn store(&self, key: [u8; 32]) -> Result<Token, String> {
        let mut token = Token::default();
        fastsgx_attest::random(&mut token).map_err(cannot("make a token"))?;
        // A new connection each time outlives any restart of the other machine.
        let other = ReplicaRef::connect(&self.other, self.verifier.clone()).await;
        let copied = other.map_err(cannot("reach the second machine"))?.copy(token, key).await;
        copied.map_err(cannot("copy the key"))??;
        disk::save(&token, &key).await.map(|()| token)
    }

    async fn authenticate(&self, token: Token, message: &[u8]) -> Result<[u8; 32], String> {
        let mac = Hmac::<Sha256>::new_from_slice(&disk::load(&token).await?);
        Ok(mac.map_err(cannot("use the key"))?.chain_update(message).finalize().into_bytes().into())
    }
}

fn cannot<E: core::fmt::Display>(what: &'static str) -> impl Fn(E) -> String {
    move |error| format!("cannot {what}: {error}")
}
