//! Two processes behind HAProxy, of which either is killed.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use cache_peers::{free_port, Peer};
use hmac::{Hmac, KeyInit, Mac};

const MESSAGE: &str = "pay 10 to alice";

/// A running service. Dropping it kills it, as a dead machine would.
struct Machine(Child);

impl Machine {
    fn start(folder: &Path, [clients, copies, other]: [SocketAddr; 3]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_keeper"));
        command.arg(folder).args([
            format!("--clients={clients}"),
            format!("--copies={copies}"),
            format!("--other={other}"),
        ]);
        let (mut machine, mut line) =
            (Self(command.stdout(Stdio::piped()).spawn().unwrap()), String::new());
        BufReader::new(machine.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, format!("listening on {clients}\n"));
        machine
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

/// What the client prints, or its error.
fn client(address: SocketAddr, input: &str, options: &[&str]) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_keeper-client"));
    command.arg(address.to_string()).arg("--test").args(options);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let [out, error] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    output.status.success().then_some(out).ok_or(error)
}

fn expected(key: [u8; 32]) -> String {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(&key).unwrap().chain_update(MESSAGE);
    hex::encode(mac.finalize().into_bytes()) + "\n"
}

#[test]
#[cfg_attr(not(peers), ignore = "needs Debian's haproxy; set FASTSGX_SKIP_NOTHING=1")]
fn every_key_that_was_stored_serves_while_either_machine_is_dead() {
    let (folder, held) = (tempfile::tempdir().unwrap(), [(); 4].map(|()| free_port().unwrap()));
    let [a, b, a_copies, b_copies] = held.each_ref().map(|(_, address)| *address);
    let start = |number: usize| {
        Machine::start(
            &folder.path().join(number.to_string()),
            [[a, a_copies, b_copies], [b, b_copies, a_copies]][number],
        )
    };
    let (mut machines, proxy) =
        ([0, 1].map(|number| Some(start(number))), Peer::haproxy(&[a, b]).unwrap());
    let (store, mut stored) =
        (|key: [u8; 32]| client(proxy.address, &hex::encode(key), &[]), Vec::new());
    let authenticate = |token: &str| client(proxy.address, token, &["--message", MESSAGE]);

    for victim in [0, 1] {
        // The proxy takes them in turn, so each machine gets one of these from the client and one from the other.
        stored.extend(
            [1, 2]
                .map(|byte| [0x40 + 2 * victim as u8 + byte; 32])
                .map(|key| (key, store(key).unwrap())),
        );
        machines[victim] = None;
        for (key, token) in &stored {
            assert_eq!(authenticate(token), Ok(expected(*key)));
        }
        let refused = store([9; 32]).unwrap_err();
        assert!(refused.contains("cannot reach the second machine"), "{refused}");
        machines[victim] = Some(start(victim));
    }
    assert!(authenticate(&hex::encode([0; 32])).unwrap_err().contains("no key has this token"));
    assert!(client(a_copies, &hex::encode([0; 32]), &[])
        .unwrap_err()
        .contains("CertificateRequired"));

    for number in ["0", "1"] {
        let files =
            fs::read_dir(folder.path().join(number)).unwrap().map(|file| file.unwrap().path());
        let sealed = Vec::from_iter(files.map(|file| fs::read(file).unwrap()));
        assert_eq!(sealed.len(), stored.len());
        assert!(!sealed
            .concat()
            .windows(32)
            .any(|bytes| stored.iter().any(|(key, _)| bytes == key)));
    }
}
