//! Clients that are slow, silent, idle or senseless cost bounded memory, and stop no other.
//!
//! The enclave has the default heap of 32 MiB, and would end if it ran out.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Mutex;
use std::time::Duration;

use fastsgx_client::Verifier;
use fastsgx_remote::__private::{FromClient, FromServer};
use remote_enclave::{Setup, Trust};
use rustix::process::{getrlimit, setrlimit, Resource, Rlimit};
use rustls::ClientConnection;
use test_helpers::until;

use crate::fixture::{connect, http, loopback, read_until_closed, tcp, tls, Get, Machine};
use crate::raw::{self, Raw};

const FULL_RECORD: usize = 16_000;

/// The tests that need thousands of descriptors take turns.
fn many_descriptors() -> impl Sized {
    static TURN: Mutex<()> = Mutex::new(());
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    TURN.lock()
}

fn is_closed(mut stream: &TcpStream) -> bool {
    stream.set_nonblocking(true).unwrap();
    !stream.read(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
}

/// No timeout makes room here.
fn patient() -> Setup {
    Setup { timeout: Some(Duration::from_secs(1000)), ..Setup::default() }
}

#[test]
fn ten_thousand_silent_clients_stop_no_other() {
    let (_turn, machine) = (many_descriptors(), Machine::new());
    let (address, web) = (machine.serve(patient()), machine.serve_http(Trust::Anyone));
    let (before, mut silent) = (connect(&address), Vec::new());
    for _ in 0..10 {
        silent.extend([&address, &web].repeat(500).into_iter().map(|address| tcp(address)));
        assert_eq!((before.get(1).get(), connect(&address).get(1).get()), (None, None));
        assert_eq!(
            http(tls(&web, Verifier::any_test_enclave()).unwrap(), "/").unwrap(),
            b"anonymous"
        );
    }
    until("no more than 1,024 are left", || {
        silent.iter().filter(|it| !is_closed(it)).count() <= 1024
    });
}

/// Greets `count` clients that then do nothing, while one other has a call running and one keeps calling.
fn idle_clients(machine: &Machine, count: usize) {
    let (address, config) = (machine.serve(patient()), raw::config());
    let (held, active) = (connect(&address).hold(7).start().unwrap(), connect(&address));
    let greet = |_| {
        assert_eq!(active.get(1).get(), None);
        Raw::greeted(&address, &config).stream.sock
    };
    let idle = Vec::from_iter((0..count).map(greet));
    assert!(is_closed(&idle[0]) && !is_closed(&idle[count - 1]));
    assert_eq!(connect(&address).get(1).get(), None);
    machine.service.release().get();
    assert_eq!(held.get(), 7);
    println!("{} of {count} are still connected", idle.iter().filter(|it| !is_closed(it)).count());
}

#[test]
fn the_idlest_client_makes_way_when_sockets_run_out() {
    idle_clients(&Machine::granted(loopback().max_handles(40)), 100);
}

#[test]
#[ignore = "makes 10,000 handshakes, which takes a minute"]
fn the_idlest_of_ten_thousand_clients_makes_way_when_the_heap_runs_out() {
    let _turn = many_descriptors();
    idle_clients(&Machine::granted(loopback().max_handles(20_000)), 10_000);
}

#[test]
fn unfinished_handshakes_that_would_fill_the_heap_stop_no_other() {
    let (_turn, machine) = (many_descriptors(), Machine::new());
    let address = machine.serve(patient());
    let before = connect(&address);
    // Three full records of a `ClientHello` that says it has 65,000 bytes.
    let mut start = [&[22, 3, 1, 0x40, 0][..], &[0; 0x4000]].concat().repeat(3);
    start[5..9].copy_from_slice(&[1, 0, 0xfd, 0xe8]);
    // They connect while the heap is still free.
    let mut slow = Vec::from_iter((0..1000).map(|_| tcp(&address)));
    until("all are accepted", || machine.io.handles() == 1002);
    slow.iter_mut().for_each(|stream| drop(stream.write_all(&start)));
    until("some have been closed", || slow.iter().any(is_closed));
    (0..20).for_each(|_| before.put(2, vec![0; FULL_RECORD]).get());
    assert_eq!(connect(&address).get(1).get(), None);
    assert!(!slow.iter().all(is_closed));
}

#[test]
fn unfinished_calls_that_fill_the_heap_make_way_for_others() {
    let machine = Machine::new();
    let (address, config) = (machine.serve(patient()), raw::config());
    let other = connect(&address);
    let mut slow = Vec::from_iter((0..140).map(|_| Raw::greeted(&address, &config)));
    let lens = [[3 << 20; 10], [1 << 20; 10], [200_000; 10], [40_000; 10]].concat();
    for (client, len) in slow.iter_mut().zip(lens.into_iter().chain([15_000; 100])) {
        client.send(&raw::call(1, "put", &vec![0; len])[..len]);
        // Most of one more record.
        client.stream.sock.write_all(&[&[23, 3, 3, 0x40, 0][..], &[0; 16_000]].concat()).ok();
    }
    until("a large call has room", || match other.put(1, vec![0; 3 << 20]).wait() {
        Err(fastsgx::Error::OutOfMemory) => false,
        put => put.map(|()| true).unwrap(),
    });
}

#[test]
fn results_that_their_clients_do_not_take_cannot_fill_the_heap() {
    let machine = Machine::new();
    let (address, config) = (machine.serve(patient()), raw::config());
    let other = connect(&address);
    other.put(1, vec![7; 1 << 20]).get();
    let gets = (0..256).flat_map(|number| raw::call(number, "get", &1_u64.to_le_bytes()));
    let (gets, mut deaf) =
        (Vec::from_iter(gets), [(); 4].map(|()| Raw::greeted(&address, &config)));
    deaf.iter_mut().for_each(|client| client.send(&gets));
    for client in &mut deaf {
        assert!(matches!(client.next(), Some(FromServer::Reply { head_len: Ok(_), .. })));
    }
    assert_eq!(other.get(1).get(), Some(vec![7; 1 << 20]));
}

#[test]
fn a_client_that_has_just_come_is_not_the_one_to_make_way() {
    let machine = Machine::granted(loopback().max_handles(8));
    let (address, mut others) = (machine.serve(patient()), Vec::new());
    for _ in 0..20 {
        others.push(connect(&address));
        assert_eq!(others.last().unwrap().get(1).get(), None);
        // Each has now been at work since the last came.
        others.retain(|other| other.nap().wait().is_ok());
    }
}

#[test]
fn records_that_cost_nothing_to_skip_are_refused() {
    let machine = Machine::new();
    let mut client = ClientConnection::new(raw::config(), "any.name".try_into().unwrap()).unwrap();
    let mut hello = Vec::new();
    client.write_tls(&mut hello).unwrap();
    // After the extension `early_data`, a server skips the records that it cannot decrypt.
    hello.extend([0, 42, 0, 0]);
    let length_at =
        |offset: usize| usize::from(u16::from_be_bytes([hello[offset], hello[offset + 1]]));
    let suites = 44 + usize::from(hello[43]);
    let extensions = suites + 2 + length_at(suites) + 2;
    for offset in [3, 7, extensions] {
        let longer = u16::from_be_bytes([hello[offset], hello[offset + 1]]) + 4;
        hello[offset..][..2].copy_from_slice(&longer.to_be_bytes());
    }
    let mut stream = tcp(&machine.serve(patient()));
    stream.write_all(&hello).unwrap();
    let mut first = [0];
    stream.read_exact(&mut first).unwrap();
    assert_eq!(first, [22], "the server answers the hello");
    stream.write_all(&[23, 3, 3, 0, 0]).unwrap();
    read_until_closed(stream);
}

#[test]
fn a_slow_handshake_or_call_is_cut_off_and_an_idle_client_is_not() {
    let machine = Machine::new();
    let address =
        machine.serve(Setup { timeout: Some(Duration::from_secs(1)), ..Setup::default() });
    let (idle, mut halfway, mut dripping) =
        (connect(&address), tcp(&address), Raw::greeted(&address, &raw::config()));
    halfway.write_all(&[22, 3, 1, 1]).unwrap();
    let mut bytes = raw::call(1, "put", &vec![0; 100_000]).into_iter();
    until("a call that comes a byte at a time is cut off", || {
        dripping.stream.write_all(&[bytes.next().unwrap()]).is_err()
    });
    assert_eq!((read_until_closed(tcp(&address)), read_until_closed(halfway)), (vec![], vec![]));
    assert_eq!(idle.get(1).get(), None);
}

#[test]
fn clients_that_never_read_their_replies_are_cut_off_and_stop_no_other() {
    let machine = Machine::granted(loopback().linger(Duration::from_millis(100)));
    let address =
        machine.serve(Setup { timeout: Some(Duration::from_secs(1)), ..Setup::default() });
    let (other, config) = (connect(&address), raw::config());
    let calls = Vec::from_iter(
        (0..1000).flat_map(|number| raw::call(number, "zeros", &(1_u64 << 20).to_le_bytes())),
    );
    let mut deaf = [(); 3].map(|()| Raw::greeted(&address, &config));
    deaf.iter_mut().for_each(|client| client.send(&calls));
    until("the server has closed them", || {
        assert_eq!(other.get(1).get(), None);
        machine.io.handles() == 2
    });
    assert_eq!(other.zeros(1 << 20).get().len(), 1 << 20);
}

#[test]
fn garbage_inside_or_outside_tls_ends_only_its_own_connection() {
    let machine = Machine::new();
    let (address, config, mut random) =
        (machine.serve(patient()), raw::config(), fastrand::Rng::with_seed(4));
    let other = connect(&address);
    for start in [
        &b"GET / HTTP/1.1\r\n\r\n"[..],
        &[22, 3, 1, 0xff, 0xff],
        &[23, 3, 3, 0, 1, 0],
        &[22, 3, 1, 0, 4, 1, 9, 0, 0],
    ] {
        let mut stream = tcp(&address);
        stream.write_all(start).unwrap();
        assert!(read_until_closed(stream).len() <= 7, "at most an alert");
    }
    let hello = FromClient::Hello { interface: 0, version: 0, heartbeat_millis: 0 };
    let too_large = &raw::call(1, "put", &vec![0; 5 << 20])[..40];
    for wrong in [&raw::frame(hello, &[])[..], too_large, &[0xff; 40]] {
        let mut client = Raw::greeted(&address, &config);
        client.send(wrong);
        assert_eq!(client.next(), None);
    }
    let mut client = Raw::greeted(&address, &config);
    for number in 0..2000 {
        let arguments = Vec::from_iter((0..random.usize(..80)).map(|_| random.u8(..4)));
        let method = <remote_enclave::store::StoreRef as fastsgx::Handle>::INTERFACE.methods.iter();
        let method = random
            .choice(
                method
                    .filter(|it| !["hold", "hold_alone", "nap", "stop_itself"].contains(&it.name))
                    .collect::<Vec<_>>(),
            )
            .unwrap();
        let (method, head_len) =
            (fastsgx::__private::bundle::method_id(method).unwrap().0, random.u32(..100));
        client.send(&raw::frame(
            FromClient::Call { number, method, head_len, reported_tells: Some(0) },
            &arguments,
        ));
        assert!(
            matches!(client.next(), Some(FromServer::Reply { number: answered, .. }) if answered == number)
        );
    }
    assert_eq!(other.get(u64::MAX).get(), None);
}
