//! Keeps secrets for clients on other machines.

#![no_std]
extern crate alloc;
use alloc::{collections::BTreeMap, string::String};

use fastsgx_io::net::SocketAddr;
use fastsgx_remote::{Clients, Error, Server};

/// The right to fetch one secret. Only the client that stored it has this.
pub type Token = [u8; 32];

/// What clients call.
#[fastsgx::interface]
pub trait Locker {
    /// Gives no token if the locker is full, or the secret has over 1,000 bytes.
    async fn store(&mut self, secret: String) -> Option<Token>;
    /// Gives the secret back.
    async fn fetch(&self, token: Token) -> Option<String>;
}

#[derive(Default)]
struct Secrets(BTreeMap<Token, String>);

impl Locker for Secrets {
    async fn store(&mut self, secret: String) -> Option<Token> {
        // A full heap would end the enclave, and anyone may call this.
        if self.0.len() == 10_000 || secret.len() > 1000 {
            return None;
        }
        let mut token = Token::default();
        fastsgx_attest::random(&mut token).ok()?;
        self.0.insert(token, secret);
        Some(token)
    }

    async fn fetch(&self, token: Token) -> Option<String> {
        self.0.get(&token).cloned()
    }
}

/// What the host spawns.
#[fastsgx::interface]
pub trait Service {
    /// Starts to take clients.
    async fn listen(address: SocketAddr) -> Result<Self, Error>;
}

struct Listening;

impl Service for Listening {
    async fn listen(address: SocketAddr) -> Result<Self, Error> {
        let server = Server::new(Clients::anyone())?;
        LockerRef::serve(&server, Secrets::default())?;
        server.listen(address).await?;
        Ok(Self)
    }
}

fastsgx::enclave! { actors: [Listening as Service], max_actors: 2 }
