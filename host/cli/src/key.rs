//! Signing keys. SGX takes one kind only: RSA with 3,072 bits and the exponent 3.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{bail, Context, Result};

use crate::shell;

const REMEDY: &str = "make one with `openssl genrsa -3 -out key.pem 3072`";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Half {
    Private,
    Public,
}

/// The workspace's debug key, made on first use. It is not under `target`, because data sealed to
/// its signer should survive `cargo clean`.
pub fn debug(root: &Path) -> Result<PathBuf> {
    let folder = root.join(".fastsgx");
    let key = folder.join("debug-key.pem");
    if !key.exists() {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        made.with_context(|| format!("could not create {}", folder.display()))?;
        shell::write(&folder.join(".gitignore"), "*\n")?;
        let partial = key.with_extension("partial");
        shell::output(
            Command::new("openssl").args(["genrsa", "-3", "-out"]).arg(&partial).arg("3072"),
        )?;
        fs::rename(&partial, &key)?;
        shell::status("Created", format_args!("a debug signing key, {}", key.display()));
    }
    Ok(key)
}

/// Checks that `key` is of the right kind, and returns its absolute path.
pub fn check(key: &Path, half: Half) -> Result<PathBuf> {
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
