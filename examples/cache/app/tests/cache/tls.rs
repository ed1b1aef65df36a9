//! `--tls`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::Arc;

use fastsgx_client::{tls_config, Verifier};
use rustix::process::Signal;
use rustls::{ClientConnection, StreamOwned};

use crate::server::Server;

#[test]
fn a_client_that_verifies_the_enclave_is_served_and_one_without_tls_is_not() {
    let server = Server::start(&["--tls"]);
    let config = Arc::new(tls_config(Verifier::any_test_enclave()));
    let connection = ClientConnection::new(config, "cache".try_into().unwrap()).unwrap();
    let mut stream = StreamOwned::new(connection, TcpStream::connect(server.address).unwrap());
    stream.write_all(b"set k 0 0 6\r\nsecret\r\nget k\r\n").unwrap();
    let lines = BufReader::new(stream).lines().take(4).map(Result::unwrap);
    assert!(lines.eq(["STORED", "VALUE k 0 6", "secret", "END"]));

    let mut plain = server.client();
    plain.send("get k\r\n");
    let (reply, has_value) = plain.read_until(b"secret");
    assert!(!has_value && reply.len() <= 7, "at most an alert");
    server.stop(Signal::TERM);
}

#[test]
#[cfg_attr(not(peers), ignore = "needs Debian's python3-pymemcache; set FASTSGX_SKIP_NOTHING=1")]
fn a_stock_client_stores_and_fetches_over_tls() {
    // It trusts the one certificate that `cargo fastsgx verify --save` would have checked and written.
    const CLIENT: &str = "
import os, ssl, sys
from pymemcache.client.base import Client
address = ('127.0.0.1', int(sys.argv[1]))
context = ssl.create_default_context(cadata=ssl.get_server_certificate(address))
context.check_hostname = False
client = Client(address, tls_context=context, default_noreply=False, timeout=60)
values = {f'key{size}': os.urandom(size) for size in (0, 1, 20_000, 900_000)}
assert client.set_many(values) == [] and client.get_many(list(values)) == values
print(client.sock.version())
";
    let server = Server::start(&["--tls"]);
    let port = server.address.port().to_string();
    // Debian's packages are for Debian's Python.
    let output = Command::new("/usr/bin/python3").args(["-c", CLIENT, &port]).output().unwrap();
    assert_eq!(output.stdout, b"TLSv1.3\n", "{}", String::from_utf8_lossy(&output.stderr));
}
