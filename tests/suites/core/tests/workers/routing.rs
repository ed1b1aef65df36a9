//! Who a message reaches, and whose state it meets.

use core_suite::WorkerFixture;
use fastsgx::{Address, EnclaveId, Filter};
use test_helpers::{call, until, watchdog, words};
use workers_enclave::command::*;

#[test]
fn a_workers_address_reaches_that_worker_alone() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(8));
    for thread in fixture.threads.iter().cycle().take(200) {
        assert_eq!(thread.address().enclave(), fixture.id);
        fixture.me.send(Address::from_bytes(thread.address().to_bytes()), ECHO, 0).unwrap();
        assert_eq!(fixture.me.recv(Filter::ANY).unwrap().from, thread.address());
    }
}

#[test]
fn a_reply_reaches_only_the_worker_that_asked() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(2));
    let mut sender = fixture.runtime.worker().unwrap();
    sender.send(fixture.id, ECHO, 5).unwrap();
    until("the reply is sent", || fixture.enclave.stats().sent == 1);
    assert_eq!(words(&mut fixture.me, Filter::ANY), []);
    assert_eq!(words(&mut sender, Filter::ANY), [5]);
}

#[test]
fn enclaves_call_each_other_with_no_relay_through_the_host() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(4));
    let peer = fixture.another();
    let request = Address::from(peer.id()).to_bytes();
    (0..1000).for_each(|word| fixture.me.send(fixture.id, ASK, (word, &request)).unwrap());
    until("all are answered, with the host idle", || fixture.enclave.stats().sent == 2000);
    let mut answered = Vec::from_iter((0..1000).map(|_| {
        let answer = fixture.next_message();
        let echoer = Address::from_bytes(answer.bytes.to_vec().unwrap().try_into().unwrap());
        assert_eq!(echoer.enclave(), peer.id());
        answer.word
    }));
    answered.sort_unstable();
    assert_eq!(answered, Vec::from_iter(0..1000));
    assert_eq!(fixture.runtime.stats().received, 4000);
}

#[test]
fn an_enclave_reaches_any_worker_of_the_host_unasked() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(1));
    fixture.me.send(fixture.id, RELAY, (9, &Address::from(EnclaveId::HOST).to_bytes())).unwrap();
    let message = fixture.runtime.worker().unwrap().recv(Filter::ANY).unwrap();
    assert_eq!((message.from, message.word), (fixture.threads[0].address(), 9));
}

#[test]
fn local_state_is_shared_by_an_enclaves_workers_and_separate_for_each_load() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(4));
    let second = fixture.another();
    assert_eq!([fixture.id.get(), second.id().get()], [1, 2]);
    for (thread, total) in fixture.threads.iter().zip(1..) {
        assert_eq!(call(&mut fixture.me, thread.address(), ADD, 1).word, total);
        assert_eq!(call(&mut fixture.me, second.id(), ADD, 100).word, 100 * total);
    }
    second.unload().unwrap();
    let fresh = fixture.another().id();
    assert_eq!(call(&mut fixture.me, fresh, ADD, 0).word, 0);
    assert_eq!(fixture.call(ADD, 0).word, 4);
}

#[test]
fn one_worker_keeps_its_order_to_many_destinations_in_turn() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(0));
    let mut peers = Vec::from_iter((0..20).map(|_| fixture.runtime.worker().unwrap()));
    for word in 0..400 {
        peers.iter().for_each(|peer| fixture.me.send(peer.address(), 0, word).unwrap());
    }
    for peer in &mut peers {
        assert_eq!(words(peer, Filter::ANY), Vec::from_iter(0..400));
    }
}
