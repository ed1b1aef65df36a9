//! Each key, sealed in a file of its own.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use fastsgx_attest::{seal, unseal, SealTo};
use fastsgx_io::{fs, Error};
use sha2::{Digest, Sha256};

use crate::{cannot, Token};

/// More than a sealed key takes.
const MAX_FILE_BYTES: usize = 1024;

/// The host sees this, so it must not give the token away. It is also the label of the sealed key, so the host cannot
/// put one key's file in the place of another's.
fn path(token: &Token) -> String {
    format!("keys/{}.sealed", hex::encode(Sha256::digest(token)))
}

pub(crate) async fn save(token: &Token, key: &[u8]) -> Result<(), String> {
    let path = path(token);
    let sealed = seal(SealTo::Signer, &path, key).map_err(cannot("seal the key"))?;
    fs::write(&path, &sealed).await.map_err(cannot("write the key"))
}

pub(crate) async fn load(token: &Token) -> Result<Vec<u8>, String> {
    let path = path(token);
    match fs::read(&path, MAX_FILE_BYTES).await {
        Ok(sealed) => unseal(SealTo::Signer, &path, &sealed).map_err(cannot("unseal the key")),
        Err(Error::NotFound) => Err("no key has this token".into()),
        Err(error) => Err(cannot("read the key")(error)),
    }
}
