//! The two programs, as the manual runs them.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

#[test]
fn a_client_gets_its_secret_back_and_sends_none_to_an_enclave_that_it_does_not_trust() {
    let (_held, address) = cache_peers::free_port().unwrap();
    let (address, mut line) = (address.to_string(), String::new());
    let mut server = Command::new(env!("CARGO_BIN_EXE_locker"));
    let mut server = server.arg(&address).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(server.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    let identity = "../../../host/cli/tests/tool/identity-1.json";
    let [accepted, refused] = ["--test", identity].map(|trusted| {
        Command::new(env!("CARGO_BIN_EXE_client")).args([&address, trusted]).output()
    });
    server.kill().and_then(|()| server.wait()).unwrap();

    assert_eq!(accepted.unwrap().stdout, b"Some(\"attack at dawn\")\n");
    let refusal = String::from_utf8(refused.unwrap().stderr).unwrap();
    assert!(refusal.contains("its quote is under the test root"), "{refusal}");
}
