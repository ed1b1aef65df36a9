//! Signing keys. SGX takes one kind only: RSA with 3,072 bits and the exponent 3.

mod own;
mod public;

use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{bail, Result};
use num_bigint::BigUint;

use crate::project::Project;
use crate::shell;

const REMEDY: &str = "make one with `openssl genrsa -3 -out key.pem 3072`";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Half {
    Private,
    Public,
}

/// The key that signs the project's debug enclaves.
pub fn debug(project: &Project) -> Result<PathBuf> {
    match own::find(&project.root)? {
        Some(key) => Ok(key),
        None => public::file(&project.target_dir.join("fastsgx")),
    }
}

/// Checks that `key` may sign the project for production, and returns its absolute path.
pub fn production(key: &Path, half: Half, project: &Project) -> Result<PathBuf> {
    let absolute = check_kind(key, half)?;
    let (shown, given) = (key.display(), modulus(&absolute, half));
    if given == Some(public::modulus()) {
        bail!(
            "{shown} is the debug key that everyone has, and cannot sign for production; {REMEDY}"
        );
    }
    if let Some(debug) = own::all(&project.root).find(|it| modulus(it, Half::Private) == given) {
        let debug = debug.display();
        bail!("{shown} is the debug key in {debug}, and cannot sign for production; {REMEDY}");
    }
    Ok(absolute)
}

/// What tells one RSA key from another, however its file is written.
fn modulus(key: &Path, half: Half) -> Option<BigUint> {
    let mut openssl = Command::new("openssl");
    openssl.args(["rsa", "-noout", "-modulus", "-passin", "pass:", "-in"]).arg(key);
    let text = shell::output(openssl.args((half == Half::Public).then_some("-pubin"))).ok()?;
    BigUint::parse_bytes(text.trim().strip_prefix("Modulus=")?.as_bytes(), 16)
}

fn check_kind(key: &Path, half: Half) -> Result<PathBuf> {
    let (shown, key) = (key.display(), path::absolute(key)?);
    let pem = shell::read_text(&key)?;
    let found = match (pem.contains("PRIVATE KEY-----"), pem.contains("PUBLIC KEY-----")) {
        _ if pem.contains("ENCRYPTED") => {
            bail!("{shown} has a passphrase; decrypt a copy, or sign in two steps with `material`")
        }
        (true, _) => Half::Private,
        (_, true) => Half::Public,
        _ => bail!("{shown} is not a key in PEM form; {REMEDY}"),
    };
    match (half, found) {
        (Half::Private, Half::Public) => bail!("{shown} is a public key; give the private one"),
        (Half::Public, Half::Private) => {
            bail!("{shown} is a private key; give the output of `openssl pkey -pubout`")
        }
        _ => {}
    }
    shell::output(Command::new("openssl").arg("version"))?;
    let mut openssl = Command::new("openssl");
    openssl.args(["pkey", "-noout", "-text_pub", "-in"]).arg(&key);
    let Ok(text) = shell::output(openssl.args((half == Half::Public).then_some("-pubin"))) else {
        bail!("{shown} is a damaged key; {REMEDY}")
    };
    if !text.contains("(3072 bit") || !text.contains("Exponent: 3 ") {
        bail!("{shown} is not an RSA key of 3,072 bits with the exponent 3; {REMEDY}");
    }
    Ok(key)
}
