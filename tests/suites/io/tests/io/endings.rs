use std::fs;

use fastsgx::Handle;
use fastsgx_io::Error;

use crate::rig::*;
use test_helpers::until;

#[test]
fn whatever_is_dropped_closes_even_with_a_request_under_way() {
    let (rig, (_listener, elsewhere)) = (Rig::with_one_worker(), listener());
    for _ in 0..20 {
        let (listener, _) = rig.puppet.listen(any_port()).get().unwrap();
        let (socket, _) = rig.puppet.bind(any_port()).get().unwrap();
        let (file, (stream, peer)) =
            (rig.puppet.open("data/file", "rwc").get().unwrap(), rig.pair());
        rig.puppet.give_up_connecting(elsewhere.into()).get();
        for thing in [listener, socket, file, stream] {
            rig.puppet.give_up(thing).get();
            rig.puppet.close(thing).get();
        }
        assert_eq!(rest(&peer).unwrap(), b"");
    }
    rig.await_handles(0);
}

#[test]
fn a_connection_that_nobody_collected_closes_with_its_listener() {
    let rig = Rig::new();
    let (listener, address) = rig.puppet.listen(any_port()).get().unwrap();
    rig.puppet.give_up(listener).get();
    let client = dial(address);
    rig.await_handles(2);
    rig.puppet.close(listener).get();
    assert_eq!(rest(&client).unwrap(), b"");
    rig.await_handles(0);
}

#[test]
fn everything_closes_when_the_enclave_is_unloaded_or_panics() {
    for panics in [false, true] {
        let rig = Rig::new();
        let (client, (stream, peer)) = (dial(rig.echo()), rig.pair());
        assert_echoes(&client, b"hello");
        rig.puppet.open("data/file", "wc").get().unwrap();
        rig.puppet.write(stream, b"unflushed", 9).get().unwrap();
        match panics {
            true => rig
                .puppet
                .flush(stream)
                .get()
                .map(|()| assert!(rig.puppet.panic().wait().is_err()))
                .unwrap(),
            false => rig.enclave.unload().unwrap(),
        }
        assert_eq!((rest(&client).unwrap(), rest(&peer).unwrap()), (vec![], b"unflushed".into()));
        rig.await_handles(0);
        rig.server.join();
    }
}

#[test]
fn a_stop_hook_can_save_a_file_as_the_enclave_or_the_runtime_ends() {
    for whole_runtime in [false, true] {
        let Rig { stage, server } = Rig::new();
        let path = stage.path("data/will");
        stage.puppet.save_on_stop("data/will".into()).get();
        stage.puppet.detach();
        match whole_runtime {
            true => stage.runtime.shutdown().unwrap(),
            false => stage.enclave.unload().unwrap(),
        }
        assert_eq!(fs::read(path).unwrap(), b"last words");
        server.join();
    }
}

#[test]
fn revoking_closes_everything_and_fails_what_waits() {
    let Rig { stage, server } = Rig::new();
    let ((stream, peer), received) = (stage.pair(), stage.enclave.stats().received);
    let read = stage.puppet.read(stream, 10).start().unwrap();
    until("the enclave has the call", || stage.enclave.stats().received > received);
    server.revoke();
    assert_eq!(read.get(), Err(Error::Revoked));
    assert_eq!(rest(&peer).unwrap(), b"");
    assert_eq!(stage.puppet.listen(any_port()).get(), Err(Error::Revoked));
}

#[test]
fn an_enclave_that_is_revoked_before_its_first_request_is_not_left_waiting() {
    let Rig { stage, server } = Rig::new();
    server.revoke();
    assert_eq!(stage.puppet.listen(any_port()).get(), Err(Error::Revoked));
}
