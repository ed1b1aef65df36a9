//! Who a message reaches, and whose state it meets.

use core_suite::Rig;
use fastsgx::{Address, EnclaveId, Filter};
use test_helpers::{call, until, watchdog, words};
use workers_enclave::command::*;

#[test]
fn a_workers_address_reaches_that_worker_alone() {
    let (_dog, mut rig) = (watchdog(), Rig::new(8));
    for thread in rig.threads.iter().cycle().take(200) {
        assert_eq!(thread.address().enclave(), rig.id);
        rig.me.send(Address::from_bytes(thread.address().to_bytes()), ECHO, 0).unwrap();
        assert_eq!(rig.me.recv(Filter::ANY).unwrap().from, thread.address());
    }
}

#[test]
fn a_reply_reaches_only_the_worker_that_asked() {
    let (_dog, mut rig) = (watchdog(), Rig::new(2));
    let mut asker = rig.runtime.worker().unwrap();
    asker.send(rig.id, ECHO, 5).unwrap();
    until("the reply is sent", || rig.enclave.stats().sent == 1);
    assert_eq!(words(&mut rig.me, Filter::ANY), []);
    assert_eq!(words(&mut asker, Filter::ANY), [5]);
}

#[test]
fn enclaves_call_each_other_with_no_relay_through_the_host() {
    let (_dog, mut rig) = (watchdog(), Rig::new(4));
    let peer = rig.another();
    let request = Address::from(peer.id()).to_bytes();
    (0..1000).for_each(|word| rig.me.send(rig.id, ASK, (word, &request)).unwrap());
    until("all are answered, with the host idle", || rig.enclave.stats().sent == 2000);
    let mut answered = Vec::from_iter((0..1000).map(|_| {
        let answer = rig.next_message();
        let echoer = Address::from_bytes(answer.bytes.to_vec().unwrap().try_into().unwrap());
        assert_eq!(echoer.enclave(), peer.id());
        answer.word
    }));
    answered.sort_unstable();
    assert_eq!(answered, Vec::from_iter(0..1000));
    assert_eq!(rig.runtime.stats().received, 4000);
}

#[test]
fn an_enclave_reaches_any_worker_of_the_host_unasked() {
    let (_dog, mut rig) = (watchdog(), Rig::new(1));
    rig.me.send(rig.id, RELAY, (9, &Address::from(EnclaveId::HOST).to_bytes())).unwrap();
    let message = rig.runtime.worker().unwrap().recv(Filter::ANY).unwrap();
    assert_eq!((message.from, message.word), (rig.threads[0].address(), 9));
}

#[test]
fn local_state_is_shared_by_an_enclaves_workers_and_separate_for_each_load() {
    let (_dog, mut rig) = (watchdog(), Rig::new(4));
    let twin = rig.another();
    assert_eq!([rig.id.get(), twin.id().get()], [1, 2]);
    for (thread, total) in rig.threads.iter().zip(1..) {
        assert_eq!(call(&mut rig.me, thread.address(), ADD, 1).word, total);
        assert_eq!(call(&mut rig.me, twin.id(), ADD, 100).word, 100 * total);
    }
    twin.unload().unwrap();
    let fresh = rig.another().id();
    assert_eq!(call(&mut rig.me, fresh, ADD, 0).word, 0);
    assert_eq!(rig.call(ADD, 0).word, 4);
}

#[test]
fn one_worker_keeps_its_order_to_many_destinations_in_turn() {
    let (_dog, mut rig) = (watchdog(), Rig::new(0));
    let mut peers = Vec::from_iter((0..20).map(|_| rig.runtime.worker().unwrap()));
    for word in 0..400 {
        peers.iter().for_each(|peer| rig.me.send(peer.address(), 0, word).unwrap());
    }
    for peer in &mut peers {
        assert_eq!(words(peer, Filter::ANY), Vec::from_iter(0..400));
    }
}
