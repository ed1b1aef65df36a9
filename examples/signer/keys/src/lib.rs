//! The enclave that holds the key. It signs what the policy enclave allows, and logs each decision.
//!
//! On SGX hardware, with both enclaves signed for production, the host cannot read the key or get
//! a signature that the policy refuses. It can still:
//!
//! - Ask for any signature that the policy allows, as often as it likes. Clients are not
//!   authenticated.
//! - Read and alter requests and replies, the public key included. A verifier must get that key
//!   by a way that it trusts.
//! - Read, edit, cut or discard the audit log, or say that a record is on disk when it is not. The
//!   log is a record for an honest operator, and no evidence against the host.
//! - Destroy the key, or hide its folder so that another key is made.
//! - Run several copies with one key, or use any older policy enclave of the same signer.
//! - Deny service.

#![no_std]
extern crate alloc;

mod audit;
mod key_file;

use alloc::{format, string::String};
use core::fmt::Display;
use ed25519_compact::KeyPair;
use fastsgx::EnclaveId;
use fastsgx_attest::Policy;
use signer_policy::RulesRef;

/// The policy enclave, by the `product-id` in its manifest.
const RULES: Policy = Policy::own_signer().product_id(2).allow_debug_if_debug();
const MAX_MESSAGE_BYTES: usize = 256;

/// What the host may ask. It must first grant a folder named `state`.
#[fastsgx::interface]
pub trait Signer {
    /// Attests the policy enclave, and unseals the key or, on the first start, makes it.
    async fn open(policy: EnclaveId) -> Result<Self, String>;
    /// The Ed25519 key that verifies the signatures.
    async fn public_key(&self) -> [u8; 32];
    /// Signs `message` if the policy allows it. The decision is logged before the reply leaves.
    async fn sign(&mut self, message: &str) -> Result<[u8; 64], String>;
}

/// The actor. `sign` takes `&mut self` so that it runs alone, and records never interleave.
pub struct KeyHolder {
    key: KeyPair,
    rules: RulesRef,
}

impl Signer for KeyHolder {
    async fn open(policy: EnclaveId) -> Result<Self, String> {
        let link = fastsgx_attest::connect(policy, RULES).await;
        let link = link.map_err(cannot("attest the policy enclave"))?;
        let rules = RulesRef::spawn_async(link).await.map_err(cannot("start the policy"))?;
        let key = key_file::load_or_create().await?;
        audit::record("started").await?;
        Ok(Self { key, rules })
    }

    async fn public_key(&self) -> [u8; 32] {
        *self.key.pk
    }

    async fn sign(&mut self, message: &str) -> Result<[u8; 64], String> {
        if message.len() > MAX_MESSAGE_BYTES {
            return Err(format!("the message is over {MAX_MESSAGE_BYTES} bytes"));
        }
        let verdict = self.rules.check(message).await.map_err(cannot("ask the policy"))?;
        // `{:?}` escapes line ends, so a message cannot pass for a record of its own.
        if let Err(reason) = verdict {
            audit::record(&format!("refused {message:?}: {reason}")).await?;
            return Err(format!("refused: {reason}"));
        }
        audit::record(&format!("signed {message:?}")).await?;
        Ok(*self.key.sk.sign(message, None))
    }
}

/// Turns an error into text that a reply can carry.
fn cannot<E: Display>(action: &'static str) -> impl Fn(E) -> String {
    move |error| format!("cannot {action}: {error}")
}

fastsgx::enclave! { actors: [KeyHolder as Signer] }
