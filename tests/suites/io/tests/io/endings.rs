use std::fs;

use fastsgx::Handle;
use fastsgx_io::Error;

use crate::fixture::*;
use test_helpers::{abandoned, until, PATIENCE};

#[test]
fn whatever_is_dropped_closes_even_with_a_request_under_way() {
    let (fixture, (_listener, elsewhere)) = (Fixture::with_one_worker(), listener());
    for _ in 0..20 {
        let (listener, _) = fixture.actor.listen(any_port()).get().unwrap();
        let (socket, _) = fixture.actor.bind(any_port()).get().unwrap();
        let (file, (stream, peer)) =
            (fixture.actor.open("data/file", "rwc").get().unwrap(), fixture.pair());
        fixture.actor.give_up_connecting(elsewhere.into()).get();
        for resource in [listener, socket, file, stream] {
            fixture.actor.give_up(resource).get();
            fixture.actor.close(resource).get();
        }
        assert_eq!(rest(&peer).unwrap(), b"");
    }
    fixture.await_handles(0);
}

#[test]
fn a_connection_that_nobody_collected_closes_with_its_listener() {
    let fixture = Fixture::new();
    let (listener, address) = fixture.actor.listen(any_port()).get().unwrap();
    fixture.actor.give_up(listener).get();
    let client = dial(address);
    fixture.await_handles(2);
    fixture.actor.close(listener).get();
    assert_eq!(rest(&client).unwrap(), b"");
    fixture.await_handles(0);
}

#[test]
fn everything_closes_when_the_enclave_is_unloaded_or_panics() {
    for panics in [false, true] {
        let fixture = Fixture::new();
        let (client, (stream, peer)) = (dial(fixture.echo()), fixture.pair());
        assert_echoes(&client, b"hello");
        fixture.actor.open("data/file", "wc").get().unwrap();
        fixture.actor.write(stream, b"unflushed", 9).get().unwrap();
        match panics {
            true => fixture
                .actor
                .flush(stream)
                .get()
                .map(|()| assert!(fixture.actor.panic().wait().is_err()))
                .unwrap(),
            false => fixture.enclave.unload().unwrap(),
        }
        assert_eq!((rest(&client).unwrap(), rest(&peer).unwrap()), (vec![], b"unflushed".into()));
        fixture.await_handles(0);
        fixture.server.join();
    }
}

#[test]
fn a_stop_hook_can_save_a_file_as_the_enclave_or_the_runtime_ends() {
    for whole_runtime in [false, true] {
        let Fixture { unserved, server } = Fixture::new();
        let path = unserved.path("data/will");
        unserved.actor.save_on_stop("data/will".into()).get();
        unserved.actor.detach();
        match whole_runtime {
            true => unserved.runtime.shutdown().unwrap(),
            false => unserved.enclave.unload().unwrap(),
        }
        assert_eq!(fs::read(path).unwrap(), b"last words");
        server.join();
    }
}

#[test]
fn an_unload_finishes_a_tasks_write_and_does_not_wait_for_input() {
    let fixture = Fixture::new();
    let _idle_client = dial(fixture.echo());
    fixture.actor.write_in_task("data/file".into(), 1 << 20).tell().unwrap();
    fixture.enclave.unload().unwrap();
    assert_eq!(fs::read(fixture.path("data/file")).unwrap(), vec![7; 1 << 20]);
}

#[test]
fn a_shutdown_waits_until_a_late_reader_has_all_that_was_written() {
    let Fixture { unserved, server } = Fixture::new();
    let (stream, peer) = unserved.pair();
    let written = unserved.actor.write_until_blocked(stream).get().unwrap();
    let enclave = unserved.enclave.clone();
    let reader = std::thread::spawn(move || {
        until("the enclave has gone", || enclave.stats().workers == 0);
        rest(&peer).unwrap().len()
    });
    unserved.runtime.shutdown().unwrap();
    assert_eq!(server.handles(), 0);
    assert_eq!(reader.join().unwrap(), written);
}

#[test]
fn bytes_that_a_peer_never_takes_are_reported() {
    let brief = test_helpers::BRIEFLY;
    for (linger, timeout) in [(brief, PATIENCE), (PATIENCE, 50 * brief)] {
        let fixture = Unserved::new().serve(|grants| grants.linger(linger));
        let (stream, _peer) = fixture.pair();
        fixture.actor.write_until_blocked(stream).get().unwrap();
        let lost = abandoned(fixture.enclave.unload_timeout(timeout));
        assert_eq!((lost.writes, lost.actors), (1, 0), "{lost}");
    }
}

#[test]
fn revoking_closes_everything_and_fails_what_waits() {
    let Fixture { unserved, server } = Fixture::new();
    let ((stream, peer), received) = (unserved.pair(), unserved.enclave.stats().received);
    let read = unserved.actor.read(stream, 10).start().unwrap();
    until("the enclave has the call", || unserved.enclave.stats().received > received);
    server.revoke();
    assert_eq!(read.get(), Err(Error::Revoked));
    assert_eq!(rest(&peer).unwrap(), b"");
    assert_eq!(unserved.actor.listen(any_port()).get(), Err(Error::Revoked));
}

#[test]
fn an_enclave_that_is_revoked_before_its_first_request_is_not_left_waiting() {
    let Fixture { unserved, server } = Fixture::new();
    server.revoke();
    assert_eq!(unserved.actor.listen(any_port()).get(), Err(Error::Revoked));
}
