//! A client. It needs no SGX, and nothing of Intel's.

use enclave::LockerRef;
use fastsgx_client::{Connect, IdentityFile, Verifier};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (Some(address), Some(trusted)) = (std::env::args().nth(1), std::env::args().nth(2)) else {
        return Err("usage: client HOST:PORT (IDENTITY_FILE | --test)".into());
    };
    let verifier = match trusted.as_str() {
        "--test" => Verifier::any_test_enclave(),
        file => {
            let text = std::fs::read_to_string(file).map_err(|error| format!("{file}: {error}"))?;
            Verifier::new(text.parse::<IdentityFile>()?.policy())
        }
    };

    let locker = LockerRef::connect(&address, verifier)?; // nothing is sent unless this succeeds
    let token = locker.store("attack at dawn".into()).wait()?.ok_or("the locker is full")?;
    println!("{:?}", locker.fetch(token).wait()?);
    Ok(())
}
