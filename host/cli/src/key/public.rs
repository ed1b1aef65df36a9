//! The debug key that every project shares. It is computed, so there is no file to lose, and it is
//! no secret: the host can read a debug enclave whoever signs it.
//!
//! Data is sealed to this key, so it must never change. `fastsgx-attest` knows its MRSIGNER.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, iter};

use anyhow::{Context, Result};
use num_bigint::BigUint;

use crate::shell;

const EXPONENT: u32 = 3;

/// The first primes above 6 × 2^1533 and 7 × 2^1533 that suit the exponent.
fn primes() -> [BigUint; 2] {
    [(6_u32, 3797_u32), (7, 3069)].map(|(top, offset)| (BigUint::from(top) << 1533) + offset)
}

pub fn modulus() -> BigUint {
    primes().iter().product()
}

/// The key as a PEM file in `folder`, which is written if it is not there.
pub fn file(folder: &Path) -> Result<PathBuf> {
    let key = folder.join("public-debug-key.pem");
    if !key.exists() {
        shell::create_folder(folder)?;
        let work = tempfile::tempdir_in(folder)?;
        let structure = structure().context("the debug key's primes do not suit its exponent")?;
        shell::write(&work.path().join("key.conf"), structure)?;
        for line in
            ["asn1parse -genconf key.conf -out key.der", "rsa -inform DER -in key.der -out key.pem"]
        {
            shell::output(Command::new("openssl").current_dir(&work).args(line.split(' ')))?;
        }
        fs::rename(work.path().join("key.pem"), &key)?;
    }
    Ok(key)
}

/// The `RSAPrivateKey` of RFC 8017, in the notation of `openssl asn1parse -genconf`.
fn structure() -> Option<String> {
    let [p, q] = primes();
    let exponent = BigUint::from(EXPONENT);
    let (p_order, q_order) = (&p - 1_u32, &q - 1_u32);
    let private = exponent.modinv(&(&p_order * &q_order))?;
    let shortcuts = [&private % p_order, &private % q_order, q.modinv(&p)?];
    let version = BigUint::ZERO;
    let numbers = [version, modulus(), exponent, private, p, q].into_iter().chain(shortcuts);
    let fields = numbers.enumerate().map(|(index, number)| format!("n{index}=INTEGER:{number}\n"));
    Some(iter::once("asn1=SEQUENCE:key\n[key]\n".to_owned()).chain(fields).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn openssl_finds_the_key_sound_and_of_the_kind_that_sgx_takes() {
        let folder = tempfile::tempdir().unwrap();
        let key = file(folder.path()).unwrap();
        let mut check = Command::new("openssl");
        let report = shell::output(check.args(["rsa", "-check", "-text", "-in"]).arg(key)).unwrap();
        for part in ["RSA key ok", "(3072 bit", "publicExponent: 3 "] {
            assert!(report.contains(part), "{report}");
        }
    }
}
