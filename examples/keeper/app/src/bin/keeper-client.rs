//! A client, which needs no SGX. It reads its secret from standard input, where no other user can see it.

use std::path::PathBuf;
use std::{fs, io};

use clap::Parser;
use fastsgx_client::{Connect, IdentityFile, Verifier};
use hex::FromHex;
use keeper_enclave::KeeperRef;

/// Reads a key as 64 hexadecimal digits, stores it, and prints its token. With --message, reads a token instead, and
/// prints the HMAC of the message.
#[derive(Parser)]
struct Options {
    /// The service, or a TCP proxy in front of it, as HOST:PORT
    address: String,
    /// The keeper-enclave.identity.json of the build to trust
    #[arg(long, value_name = "FILE", required_unless_present = "test")]
    identity: Option<PathBuf>,
    /// Trust any embedded or simulated enclave instead. That keeps no secret
    #[arg(long, conflicts_with = "identity")]
    test: bool,
    /// Accept a platform to which this advisory applies
    #[arg(long, value_name = "NAME")]
    accept_advisory: Vec<String>,
    /// What to authenticate
    #[arg(long)]
    message: Option<String>,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let options = Options::parse();
    let verifier = match options.identity {
        Some(file) => Verifier::new(fs::read_to_string(file)?.parse::<IdentityFile>()?.policy()),
        None => Verifier::any_test_enclave(),
    };
    let verifier =
        options.accept_advisory.iter().fold(verifier, |it, name| it.accept_advisory(name));
    let input = io::read_to_string(io::stdin())?;
    let secret = <[u8; 32]>::from_hex(input.trim())
        .map_err(|_| "the input must be 64 hexadecimal digits")?;

    let keeper = KeeperRef::connect(&options.address, verifier)?;
    let answer = match options.message {
        Some(message) => keeper.authenticate(secret, message.as_bytes()).wait()??,
        None => keeper.store(secret).wait()??,
    };
    println!("{}", hex::encode(answer));
    Ok(())
}
