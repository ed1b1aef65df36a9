use std::io::Write;
use std::thread;
use std::time::Duration;

use fastsgx_host_io::serve;
use io_enclave::IoRef;

use crate::fixture::*;
use crate::os;
use test_helpers::until;

#[test]
fn a_thousand_connections_are_served_at_once_and_hold_no_buffer_while_idle() {
    os::allow_many_descriptors();
    let fixture = Fixture::new();
    fixture.enclave.set_workers(2..=2).unwrap();
    let address = fixture.echo();
    let clients = Vec::from_iter((0..1000).map(|_| dial(address)));
    for round in 0..3 {
        let messages = || (round * 1000..).map(|seed| noise(seed, 2000)).zip(&clients);
        messages().for_each(|(bytes, mut client)| client.write_all(&bytes).unwrap());
        messages().for_each(|(bytes, client)| expect(client, &bytes));
    }
    fixture.await_handles(1001);
    until("the buffers are free", || fixture.runtime.stats().region_bytes < 2 << 20);
    drop(clients);
    fixture.await_handles(1);
}

#[test]
fn many_writes_share_a_crossing() {
    let fixture = Fixture::new();
    fixture.enclave.set_workers(1..=1).unwrap();
    let ((stream, peer), bytes) = (fixture.pair(), noise(4, 50_000));
    let before = fixture.enclave.stats();
    fixture.actor.write(stream, &bytes, 10).get().unwrap();
    expect(&peer, &bytes);
    let after = fixture.enclave.stats();
    assert!(after.sent - before.sent < 25, "5,000 writes: {before:?} {after:?}");
    assert!(after.transitions - before.transitions < 100, "5,000 writes: {before:?} {after:?}");
}

#[test]
fn with_no_traffic_every_thread_sleeps() {
    let unserved = Unserved::new();
    // No other test has a third enclave, so the names of its threads are their own.
    let [_, enclave] = [0; 2].map(|_| unserved.runtime.load(&io_enclave::ENCLAVE).unwrap());
    serve(&unserved.runtime, &enclave, unserved.grants()).unwrap();
    let actor = IoRef::spawn(&enclave).unwrap();
    let (listener, address) = actor.listen(any_port()).get().unwrap();
    actor.echo(listener).get();
    let client = dial(address);
    assert_echoes(&client, b"before");
    let run_times = || [os::run_times("fastsgx-io-3"), os::run_times("fastsgx-3-")];
    assert!(run_times().iter().all(|threads| !threads.is_empty()));
    until("no thread runs", || {
        let before = (run_times(), unserved.runtime.stats());
        thread::sleep(Duration::from_millis(300));
        (run_times(), unserved.runtime.stats()) == before
    });
    assert_echoes(&client, b"after");
}
