//! Selective receive, and what becomes of the messages that it passes over.

use core_suite::WorkerFixture;
use fastsgx::{Address, EnclaveId, Error, Filter};
use test_helpers::{assert_says, call, until, watchdog, words, PATIENCE};
use workers_enclave::{command::*, pattern};

#[test]
fn a_filter_takes_just_its_matches_in_order_and_leaves_the_rest_in_order() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(2));
    let other = fixture.runtime.load(&workers_enclave::ENCLAVE).unwrap();
    let [a, b] = [0, 1].map(|i| fixture.threads[i].address());
    let senders = [a, b, other.new_worker().unwrap().address()];
    let cases: [(Filter, &[u64]); 7] = [
        (Filter::ANY, &[0, 1, 2, 3, 4, 5]),
        (Filter::ANY.id(FREE + 1), &[1, 3, 5]),
        (Filter::ANY.from(fixture.id), &[0, 1, 3, 4]),
        (Filter::ANY.from(b), &[1, 4]),
        (Filter::ANY.from(fixture.id).id(FREE), &[0, 4]),
        (Filter::ANY.id(FREE + 1).from(a), &[3]),
        (Filter::ANY.from(EnclaveId::HOST), &[]),
    ];
    for (filter, matches) in cases {
        for word in 0..6 {
            let sent = fixture.runtime.stats().sent;
            fixture.me.send(senders[word as usize % 3], FREE + word % 2, word).unwrap();
            until("the echo is sent", || fixture.runtime.stats().sent == sent + 2);
        }
        assert_eq!(words(&mut fixture.me, filter), matches, "{filter:?}");
        let rest = Vec::from_iter((0..6).filter(|word| !matches.contains(word)));
        assert_eq!(words(&mut fixture.me, Filter::ANY), rest, "{filter:?}");
    }
}

#[test]
fn a_direct_filter_leaves_any_number_of_messages_in_the_shared_channel() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(0));
    (0..2000).for_each(|word| fixture.me.send(EnclaveId::HOST, 0, word).unwrap());
    fixture.me.send(fixture.me.address(), 0, 9999).unwrap();
    assert_eq!(words(&mut fixture.me, Filter::ANY.direct()), [9999]);
    assert_eq!(fixture.runtime.stats().depth, 2000);
    assert_eq!(words(&mut fixture.me, Filter::ANY), Vec::from_iter(0..2000));
}

#[test]
fn what_one_worker_sets_aside_reaches_another_in_order_even_after_it_has_gone() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(1));
    fixture.call(SELECT, FREE + 1);
    (0..500).for_each(|word| fixture.me.send(fixture.id, FREE, (word, pattern(100))).unwrap());
    until("all are set aside", || fixture.enclave.stats().depth == 0);
    fixture.threads[0].stop().unwrap();
    (500..600).for_each(|word| fixture.me.send(fixture.id, FREE, (word, pattern(100))).unwrap());
    let successor = fixture.enclave.new_worker().unwrap().address();
    for word in 0..600 {
        let echo = fixture.next_message();
        assert_eq!((echo.from, echo.word), (successor, word));
        assert_eq!(echo.bytes.to_vec().unwrap(), pattern(100));
    }
}

#[test]
fn a_message_wakes_the_one_worker_that_wants_it() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(4));
    let workers = Vec::from_iter(fixture.threads.iter().map(|thread| thread.address()).zip(FREE..));
    for &(worker, id) in &workers {
        call(&mut fixture.me, worker, SELECT, id);
    }
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..2000 {
        let (worker, id) = workers[random.usize(..4)];
        assert_eq!(fixture.call(id, 0).from, worker);
        call(&mut fixture.me, worker, SELECT, id);
    }
}

#[test]
fn workers_with_different_filters_each_get_their_whole_stream_in_order() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(0));
    let mut receivers = [(); 3].map(|()| fixture.runtime.worker().unwrap());
    for _ in 0..50 {
        std::thread::scope(|scope| {
            for (receiver, id) in receivers.iter_mut().zip(0..) {
                scope.spawn(move || {
                    for word in (id..900).step_by(3) {
                        let message = receiver.recv_timeout(Filter::ANY.id(id), PATIENCE);
                        assert_eq!(message.unwrap().word, word);
                    }
                });
            }
            (0..900).for_each(|word| fixture.me.send(EnclaveId::HOST, word % 3, word).unwrap());
        });
    }
}

#[test]
fn a_full_store_is_an_error_of_its_own_and_loses_nothing() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(0));
    for to in [fixture.me.address(), Address::from(EnclaveId::HOST)] {
        (0..1025).for_each(|word| fixture.me.send(to, 0, word).unwrap());
        fixture.me.send(to, 1, 9999).unwrap();
        let error = fixture.me.recv(Filter::ANY.id(1)).unwrap_err();
        assert_eq!(error, Error::SetAsideFull);
        assert_says(error, &["1024", "wider filter"]);
        assert_eq!(fixture.me.recv(Filter::ANY).unwrap().word, 0);
        assert_eq!(fixture.me.recv(Filter::ANY.id(1)).unwrap().word, 9999);
        assert_eq!(words(&mut fixture.me, Filter::ANY), Vec::from_iter(1..1025));
    }
}

#[test]
fn a_full_store_in_an_enclave_loses_nothing() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(1));
    fixture.call(SELECT, FREE + 1);
    (0..1500).for_each(|word| fixture.me.send(fixture.id, FREE, word).unwrap());
    assert_eq!(fixture.next_message().word, BLOCKED);
    (0..1500).for_each(|word| assert_eq!(fixture.next_message().word, word));
}
