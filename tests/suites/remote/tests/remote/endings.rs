//! What each end learns when the other goes.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use fastsgx::{Cause, EnclaveId, Error, Failure};
use fastsgx_client::{Connect, Verifier};
use remote_enclave::store::StoreRef;
use remote_enclave::{Setup, Trust};
use test_helpers::{assert_says, until};

use crate::fixture::{connect, loopback, request, tls, Get, Machine};
use crate::raw::{self, Raw};

const FORGED_RECORD: [u8; 22] = *b"\x17\x03\x03\x00\x11seventeen letters";

#[test]
fn a_lost_connection_tells_calls_that_may_have_run_from_those_that_were_not_sent() {
    let machine = Machine::new();
    let store = machine.store();
    let held = store.hold_alone(Vec::new()).start().unwrap();
    store.push(1).tell().unwrap();
    until("it is running", || machine.service.held().get() == 1);
    machine.io.revoke();

    let (remote, cause) = (EnclaveId::REMOTE.into(), Cause::ConnectionLost);
    assert_eq!(held.wait(), Err(Error::Disconnected { from: remote, cause }));
    assert_eq!(
        store.get(1).wait(),
        Err(Error::TellFailed { count: 1, failure: Failure::Unconfirmed })
    );
    assert_eq!(store.get(1).wait(), Err(Error::Closed { to: remote, cause }));
    assert_says(store.push(1).tell().unwrap_err(), &["not sent", "connect again"]);
    machine.service.release().get();
}

#[test]
fn dropping_the_last_handle_waits_for_its_tells() {
    let machine = Machine::new();
    let address = machine.serve(Setup::default());
    let (teller, asker) = (connect(&address), connect(&address));
    (0..1000).for_each(|word| teller.push(word).tell().unwrap());
    drop(teller);
    assert!(asker.words().get().into_iter().eq(0..1000));
    drop(asker);
    until("only the listener is left", || machine.io.handles() == 1);
}

#[test]
fn a_call_that_has_come_whole_runs_though_its_client_has_gone() {
    let machine = Machine::new();
    let address = machine.serve(Setup::default());
    let mut client = Raw::greeted(&address, &raw::config());
    client.send(&Vec::from_iter(
        (0..500_u32).flat_map(|word| raw::call(word.into(), "push", &word.to_le_bytes())),
    ));
    client.stream.sock.shutdown(std::net::Shutdown::Write).unwrap();
    let store = connect(&address);
    until("all have run", || store.words().get().into_iter().eq(0..500));
}

#[test]
fn a_writer_that_is_waiting_ends_after_its_reader_has_failed() {
    let machine = Machine::new();
    let mut stream = tls(&machine.serve_http(Trust::Anyone), Verifier::any_test_enclave()).unwrap();
    stream.write_all(&request("/split")).unwrap();
    let mut last = 0;
    until("the socket takes no more", || {
        std::thread::sleep(Duration::from_millis(200));
        let waiting = rustix::io::ioctl_fionread(&stream.sock).unwrap();
        waiting != 0 && std::mem::replace(&mut last, waiting) == waiting
    });
    stream.sock.write_all(&FORGED_RECORD).unwrap();
    until("the reader has failed", || machine.service.held().get() == 1);
    drop(stream);
    until("only the listener is left", || machine.io.handles() == 1);
}

#[test]
fn a_forged_record_after_a_shutdown_fails_only_the_read() {
    let machine = Machine::new();
    let mut stream = tls(&machine.serve_http(Trust::Anyone), Verifier::any_test_enclave()).unwrap();
    stream.write_all(&request("/shut")).unwrap();
    assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    stream.sock.write_all(&FORGED_RECORD).unwrap();
    until("the reader has failed", || machine.service.held().get() == 1);
}

#[test]
fn calls_that_wait_for_their_client_to_catch_up_run_before_their_actor_stops() {
    let machine = Machine::new();
    let address = machine.serve(Setup::default());
    let (store, mut deaf) = (connect(&address), Raw::greeted(&address, &raw::config()));
    store.put(1, vec![7; 3 << 20]).get();
    let gets = (0..8).map(|number| raw::call(number, "get", &1_u64.to_le_bytes()));
    deaf.send(&Vec::from_iter(gets.chain([raw::call(8, "hold", &[0; 4])]).flatten()));
    deaf.next().unwrap();
    machine.service.release().get();
    store.stop_itself().get();
    until("the last has run", || machine.service.held().get() == 1);
}

#[test]
fn a_shutdown_is_not_held_up_by_a_client_that_keeps_calling() {
    let machine = Machine::new();
    let store = machine.store();
    std::thread::scope(|scope| {
        let client =
            scope.spawn(|| std::iter::repeat_with(|| store.get(1).wait()).find_map(Result::err));
        store.get(1).get();
        let Machine { runtime, service, enclave, .. } = machine;
        drop((service, enclave));
        runtime.shutdown().unwrap();
        let error = client.join().unwrap().unwrap();
        assert!(
            matches!(
                error,
                Error::Closed { .. }
                    | Error::Disconnected { .. }
                    | Error::Call { failure: Failure::Stopped, .. }
            ),
            "{error}"
        );
    });
}

#[test]
fn stopping_a_listener_closes_its_port_and_keeps_its_clients() {
    let machine = Machine::new();
    let address = machine.serve(Setup::default());
    let store = connect(&address);
    machine.service.stop_listening().get();
    until("the port is closed", || TcpStream::connect(&address).is_err());
    assert_eq!(store.get(1).get(), None);
    let refused = StoreRef::connect(&address, Verifier::any_test_enclave()).unwrap_err();
    assert_says(refused, &["refused", "127.0.0.1"]);
}

#[test]
fn a_server_with_no_quotes_says_what_its_host_must_call() {
    let machine = Machine::without_quotes(loopback());
    assert_says(
        machine.service.expose(Setup::default()).get().unwrap_err(),
        &["fastsgx_host_quote::serve"],
    );
}
