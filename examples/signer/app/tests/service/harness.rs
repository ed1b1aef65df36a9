//! Runs the program, and talks to it.

use std::io::{read_to_string, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpStream};
use std::process::{Child, Command, Stdio};
use std::{path::Path, time::Duration};

/// A running service. Dropping it kills it, as a crash would.
#[derive(Debug)]
pub struct Service {
    child: Child,
    address: String,
}

impl Service {
    /// Waits until the program listens, or has exited. The error is what it then printed.
    pub fn start(folder: &Path) -> Result<Self, String> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_signer"));
        command.arg(folder).arg("0").stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        if let Some(address) = line.trim().strip_prefix("listening on ") {
            return Ok(Self { child, address: address.into() });
        }
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        Err(String::from_utf8(output.stderr).unwrap())
    }

    /// Sends `requests` on a new connection, and returns all the replies.
    pub fn ask(&self, requests: impl AsRef<[u8]>) -> String {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream.write_all(requests.as_ref()).unwrap();
        stream.shutdown(Shutdown::Write).unwrap();
        read_to_string(stream).unwrap()
    }

    /// Sends a request that must succeed, and decodes the reply.
    pub fn bytes<const N: usize>(&self, request: &str) -> [u8; N] {
        let reply = self.ask(request);
        let hex = reply.strip_prefix("ok ").expect(&reply);
        std::array::from_fn(|i| u8::from_str_radix(&hex[2 * i..][..2], 16).unwrap())
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
