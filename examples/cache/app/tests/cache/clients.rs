//! Clients that are many, slow, rude or gone.

use std::io::BufReader;
use std::process::Command;
use std::time::Duration;

use rustix::process::{getrlimit, prlimit, setrlimit, Resource, Rlimit, Signal};

use crate::client::{until, value, Client};
use crate::server::{Server, PROGRAM};

const TOO_MANY: &str = "ERROR Too many open connections";

/// What the manual allows a connection, in the enclave and on the host together.
const CONNECTION_BYTES: usize = 48 << 10;
/// What it allows besides, while the client does not read.
const BACKLOG_BYTES: usize = 160 << 10;

#[test]
fn a_client_that_vanishes_mid_request_leaves_nothing_behind() {
    let server = Server::start(&[]);
    let mut witness = server.client();
    witness.set(1, &value(1, 1_000_000));
    let descriptors = server.descriptors();
    let binary = crate::script::frame(0x01, 0, 0, &[0; 8], b"1", b"half a value");
    for reset in [false, true] {
        for part in
            [&b""[..], b"se", b"set 1 0 0 9\r\nhalf", &binary[..9], &binary[..40], b"get 1\n"]
        {
            let mut client = server.client();
            client.send(part);
            let linger = reset.then_some(Duration::ZERO);
            rustix::net::sockopt::set_socket_linger(client.0.get_ref(), linger).unwrap();
        }
    }
    // Connections are accepted in order, so those above have all been seen after this.
    assert!(server.client().ask("version").starts_with("VERSION"));
    until("their sessions end", || witness.stat("curr_connections") == 1);
    until("their sockets close", || server.descriptors() == descriptors);
    assert!(witness.get([1])[&1] == value(1, 1_000_000));
}

#[test]
fn clients_that_never_read_hold_up_nobody_take_the_stated_memory_and_lose_nothing() {
    let (server, wanted) = (Server::start(&[]), value(1, 1_000_000));
    let mut other = server.client();
    other.set(1, &wanted);
    let before = server.memory("VmRSS");
    let mut deaf = [(); 30].map(|()| server.client());
    deaf.iter_mut().for_each(|client| client.send("get 1\r\n".repeat(40)));
    let mut last = 0;
    until("their sockets are full", || {
        let served = other.stat("get_hits");
        std::mem::replace(&mut last, served) == served && served >= deaf.len()
    });
    other.set(2, b"served");
    assert_eq!(other.get([2])[&2], b"served");
    let growth = server.memory("VmRSS").saturating_sub(before);
    println!("{last} values were begun, and resident memory grew by {growth} bytes");
    assert!(last < 40 * deaf.len() && growth < deaf.len() * (CONNECTION_BYTES + BACKLOG_BYTES));
    (0..40).for_each(|_| assert!(deaf[0].values()[&1] == wanted));
}

#[test]
fn a_thousand_connections_are_served_at_once_within_the_stated_memory() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    let server = Server::start(&["--memory", "16"]);
    let before = server.memory("VmRSS");
    let mut clients: Vec<_> = (0..1000).map(|_| server.client()).collect();
    // Each is in the middle of a request before any of them finishes one.
    for (key, client) in clients.iter_mut().enumerate() {
        client.send([format!("set {key} 0 0 8000\r\n").as_bytes(), &value(key, 8000)].concat());
    }
    until("all are connected", || server.client().stat("curr_connections") > 1000);
    for (key, client) in clients.iter_mut().enumerate().rev() {
        client.send(format!("\r\nget {key}\r\n"));
    }
    for (key, client) in clients.iter_mut().enumerate() {
        assert_eq!(client.line(), "STORED");
        assert!(client.values()[&key] == value(key, 8000));
    }
    // Values that fill every buffer, and five times the memory.
    for (key, client) in clients.iter_mut().enumerate() {
        client.set(key, &value(key, 80_000));
        assert!(client.get([key])[&key] == value(key, 80_000));
    }
    let growth = server.memory("VmHWM") - before;
    println!("resident memory grew by {growth} bytes");
    assert!(growth < (16 << 20) + 1000 * CONNECTION_BYTES);
}

#[test]
fn a_connection_past_the_limit_gets_memcacheds_error() {
    let mut few_descriptors = Command::new("sh");
    few_descriptors.args(["-c", r#"ulimit -n 40 && exec "$0" "$@""#, PROGRAM]);
    for server in [Server::start(&["--connections", "5"]), Server::start_with(&mut few_descriptors)]
    {
        let mut clients = vec![server.client()];
        let allowed = clients[0].stat("max_connections");
        assert!((5..40).contains(&allowed));
        clients.extend((1..allowed).map(|_| server.client()));
        for mut extra in [(); 50].map(|()| server.client()) {
            assert_eq!(extra.line(), TOO_MANY);
            assert_eq!(extra.read_until(b"more"), (Vec::new(), false));
        }
        clients.iter_mut().for_each(|client| client.set(1, b"served"));
        clients.pop();
        until("there is room", || clients[0].stat("curr_connections") < allowed);
        assert_eq!(server.client().get([1])[&1], b"served");
    }
}

#[test]
fn when_descriptors_run_out_unforeseen_a_new_client_waits_and_the_others_are_served() {
    let server = Server::start(&[]);
    let mut first = server.client();
    first.set(1, b"served");
    let limit = Rlimit { current: Some(3), ..getrlimit(Resource::Nofile) };
    let old = prlimit(Some(server.pid()), Resource::Nofile, limit).unwrap();
    let mut second = server.client();
    (0..200).for_each(|_| assert_eq!(first.stat("curr_connections"), 1));
    prlimit(Some(server.pid()), Resource::Nofile, old).unwrap();
    assert_eq!(second.get([1])[&1], b"served");
}

#[test]
fn a_pipelined_request_costs_under_a_tenth_of_a_transition() {
    const PAIRS: usize = 25_000;
    let server = Server::start(&[]);
    let mut client = server.client();
    let mut writer = Client(BufReader::new(client.0.get_ref().try_clone().unwrap()));
    let pair = |key| format!("set {key} 0 0 100\r\n{key:0100}\r\nget {key}\r\n");
    std::thread::scope(|scope| {
        scope.spawn(|| writer.send((0..PAIRS).map(pair).collect::<String>()));
        for key in 0..PAIRS {
            assert_eq!(client.line(), "STORED");
            assert_eq!(client.values()[&key], format!("{key:0100}").as_bytes());
        }
    });
    let transitions = server.stop(Signal::TERM);
    println!("{transitions} transitions for {} requests", 2 * PAIRS);
    assert!(transitions < 2 * PAIRS / 10);
}

#[test]
fn a_retrieval_of_100_000_keys_that_is_sent_before_anything_is_read_is_answered() {
    const KEYS: usize = 100_000;
    let server = Server::start(&[]);
    let mut client = server.client();
    // The longest keys, so that neither the request nor its reply fits in the kernel's buffers.
    let set = |key| format!("set {key:0250} 0 0 6 noreply\r\n{key:06}\r\n");
    client.send(String::from_iter((0..KEYS).map(set)));
    let keys = String::from_iter((0..KEYS).map(|key| format!(" {key:0250}")));
    client.send(format!("get{keys}\r\nversion\r\n"));
    let expected = (0..KEYS).map(|key| (key, format!("{key:06}").into_bytes()));
    assert!(client.values().into_iter().eq(expected));
    assert!(client.line().starts_with("VERSION"));
}
