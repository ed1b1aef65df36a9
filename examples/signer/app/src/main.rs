//! A signing service: one enclave holds the key, and a second decides what it may sign.
//!
//! `signer FOLDER PORT` keeps `key.sealed` and `audit.log` in `FOLDER`, which must exist, and
//! listens on 127.0.0.1. Port 0 takes a free one. Each line that a client sends gets one back:
//!
//! | Request | Reply |
//! |---|---|
//! | `key` | `ok` and the Ed25519 public key, in hex |
//! | `sign pay 5 to alice` | `ok` and the signature of `pay 5 to alice`, in hex |
//! | `sign pay 5000 to alice` | `error refused: the amount is over 1000` |
//! | Anything else | `error` and the reason |
//!
//! This program is the host, and is not trusted. [`signer_keys`] says what it can still do.

mod protocol;

use fastsgx_host::Runtime;
use fastsgx_host_io::{Access, Grants};
use signer_keys::SignerRef;
use std::{error::Error, fs::File, process::ExitCode, time::Duration};
use tokio::net::TcpListener;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Err(error) = run().await else { return ExitCode::SUCCESS };
    eprintln!("signer: {error}");
    ExitCode::FAILURE
}

async fn run() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [folder, port] = &arguments[..] else { return Err("usage: signer FOLDER PORT".into()) };
    let port = port.to_string_lossy().parse().map_err(|_| "PORT must be from 0 to 65535")?;

    // Two programs in one folder could each make a key, and would overwrite each other's records.
    let lock = File::open(folder).map_err(|e| format!("cannot open {folder:?}: {e}"))?;
    lock.try_lock().map_err(|e| format!("cannot lock {folder:?}; is it in use? {e}"))?;
    let listener = TcpListener::bind(("127.0.0.1", port)).await;
    let listener = listener.map_err(|e| format!("cannot listen on port {port}: {e}"))?;

    let runtime = Runtime::from_env()?;
    let policy = runtime.load(&signer_policy::ENCLAVE)?;
    let keys = runtime.load(&signer_keys::ENCLAVE)?;
    fastsgx_host_io::serve(&runtime, &keys, Grants::new().dir("state", folder, Access::ReadWrite))?;
    let signer = SignerRef::spawn_async(&keys, policy.id()).await??;

    println!("listening on {}", listener.local_addr()?);
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(protocol::serve(stream, signer.clone()))),
            Err(error) => {
                eprintln!("signer: cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}
