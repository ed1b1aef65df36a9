//! What a message carries.

use core_suite::WorkerFixture;
use fastsgx::Filter;
use test_helpers::{watchdog, words};
use workers_enclave::{command::*, pattern};

#[test]
fn an_id_and_a_word_arrive_with_every_bit() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(1));
    for word in (0..64).map(|bit| 1 << bit).chain([0, u64::MAX]) {
        let id = word | FREE;
        let echo = fixture.call(id, word);
        assert_eq!((echo.id, echo.word, echo.bytes.len()), (id, word, 0));
        assert_eq!(echo.from, fixture.threads[0].address());
    }
}

#[test]
fn bytes_of_any_size_arrive_whole() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(1));
    for len in (0..=260).chain((9..=20).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]))
    {
        let bytes = pattern(len);
        for id in [COPY, ECHO] {
            let echo = fixture.call(id, (7, &bytes));
            assert_eq!(echo.word, 7);
            assert!(echo.bytes.to_vec().unwrap() == bytes, "{len} bytes changed");
        }
    }
}

#[test]
fn arguments_far_larger_than_an_enclaves_stack_arrive_whole() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(0));
    let enclave = fixture.runtime.load(&workers_large_heap_enclave::ENCLAVE).unwrap();
    enclave.new_worker().unwrap();
    for len in [20_000_000, 64 << 20] {
        let bytes = pattern(len);
        let copy = test_helpers::call(&mut fixture.me, enclave.id(), COPY, &bytes);
        assert!(copy.bytes.to_vec().unwrap() == bytes, "{len} bytes changed");
    }
}

#[test]
fn every_kind_of_body_can_be_sent() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(1));
    let mut buffers = [(); 2].map(|()| fixture.me.buffer(3).unwrap());
    buffers.iter_mut().for_each(|buffer| buffer.append(b"abc").unwrap());
    let ([mut lent, given], vector) = (buffers, b"abc".to_vec());
    for echo in [
        fixture.call(COPY, b"abc"),
        fixture.call(COPY, &vector[..]),
        fixture.call(COPY, &vector),
        fixture.call(COPY, vector),
        fixture.call(COPY, "abc"),
        fixture.call(COPY, &mut lent),
        fixture.call(COPY, given),
    ] {
        assert_eq!((echo.word, echo.bytes.to_vec().unwrap()), (0, b"abc".to_vec()));
    }
    assert!(lent.is_empty());
}

#[test]
fn messages_wait_in_order_for_an_enclaves_first_worker() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(0));
    (0..1000).for_each(|word| fixture.me.send(fixture.id, ECHO, word).unwrap());
    fixture.enclave.new_worker().unwrap();
    (0..1000).for_each(|word| assert_eq!(fixture.next_message().word, word));
    assert_eq!(words(&mut fixture.me, Filter::ANY), []);
}

/// A channel's positions start about a hundred messages below their wrap.
#[test]
fn nothing_is_lost_wherever_a_backlog_meets_the_wrap_of_the_counters() {
    let (_watchdog, mut fixture) =
        (watchdog(), WorkerFixture::with(test_helpers::patient().channel_capacity(40), 0));
    for lead in 0..150 {
        let mut peer = fixture.runtime.worker().unwrap();
        for word in 0..lead {
            fixture.me.send(peer.address(), 0, word).unwrap();
            assert_eq!(words(&mut peer, Filter::ANY), [word]);
        }
        let taken = test_helpers::fill(&mut fixture.me, peer.address(), 0);
        assert!((40..=64).contains(&taken), "{taken} fitted after {lead}");
        assert_eq!(fixture.runtime.stats().depth as u64, taken);
        assert_eq!(words(&mut peer, Filter::ANY.id(1)), []);
        assert_eq!(words(&mut peer, Filter::ANY), Vec::from_iter(0..taken));
    }
}
