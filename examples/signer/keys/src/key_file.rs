//! The sealed key on disk.

use crate::{audit, cannot};
use alloc::{format, string::String};
use ed25519_compact::{KeyPair, Seed};
use fastsgx_attest::{random, seal, unseal, SealTo};
use fastsgx_io::{fs, Error};
use zeroize::Zeroizing;

const PATH: &str = "state/key.sealed";
const LABEL: &str = "ed25519 seed";
/// More than a sealed key takes.
const MAX_FILE_BYTES: usize = 1024;

/// Makes a key only in a folder that has never had one.
pub async fn load_or_create() -> Result<KeyPair, String> {
    match fs::read(PATH, MAX_FILE_BYTES).await {
        Ok(sealed) => open(&sealed).map_err(cannot("use key.sealed, which is left as it is")),
        Err(Error::NotFound) if audit::exists().await? => {
            Err("key.sealed is missing, though audit.log shows a key was in use; restore it".into())
        }
        Err(Error::NotFound) => create().await,
        Err(error) => Err(cannot("use key.sealed, which is left as it is")(error)),
    }
}

fn open(sealed: &[u8]) -> Result<KeyPair, String> {
    let seed = Zeroizing::new(unseal(SealTo::Signer, LABEL, sealed).map_err(|e| format!("{e}"))?);
    let key = Seed::from_slice(&seed).and_then(KeyPair::try_from_seed);
    key.map_err(|_| "it holds no Ed25519 key".into())
}

async fn create() -> Result<KeyPair, String> {
    let mut seed = Zeroizing::new([0; 32]);
    random(&mut *seed).map_err(cannot("make a key"))?;
    let sealed = seal(SealTo::Signer, LABEL, &*seed).map_err(cannot("seal the key"))?;
    fs::write(PATH, &sealed).await.map_err(cannot("write key.sealed"))?;
    open(&sealed)
}
