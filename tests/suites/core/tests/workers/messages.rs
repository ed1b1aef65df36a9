//! What a message carries.

use core_suite::Rig;
use fastsgx::Filter;
use test_helpers::{watchdog, words};
use workers_enclave::{command::*, pattern};

#[test]
fn an_id_and_a_word_arrive_with_every_bit() {
    let (_dog, mut rig) = (watchdog(), Rig::new(1));
    for word in (0..64).map(|bit| 1 << bit).chain([0, u64::MAX]) {
        let id = word | FREE;
        let echo = rig.call(id, word);
        assert_eq!((echo.id, echo.word, echo.bytes.len()), (id, word, 0));
        assert_eq!(echo.from, rig.threads[0].address());
    }
}

#[test]
fn bytes_of_any_size_arrive_whole() {
    let (_dog, mut rig) = (watchdog(), Rig::new(1));
    for len in (0..=260).chain((9..=20).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]))
    {
        let bytes = pattern(len);
        for id in [COPY, ECHO] {
            let echo = rig.call(id, (7, &bytes));
            assert_eq!(echo.word, 7);
            assert!(echo.bytes.to_vec().unwrap() == bytes, "{len} bytes changed");
        }
    }
}

#[test]
fn arguments_far_larger_than_an_enclaves_stack_arrive_whole() {
    let (_dog, mut rig) = (watchdog(), Rig::new(0));
    let enclave = rig.runtime.load(&workers_large_heap_enclave::ENCLAVE).unwrap();
    enclave.new_worker().unwrap();
    for len in [20_000_000, 64 << 20] {
        let bytes = pattern(len);
        let copy = test_helpers::call(&mut rig.me, enclave.id(), COPY, &bytes);
        assert!(copy.bytes.to_vec().unwrap() == bytes, "{len} bytes changed");
    }
}

#[test]
fn every_kind_of_body_can_be_sent() {
    let (_dog, mut rig) = (watchdog(), Rig::new(1));
    let mut buffers = [(); 2].map(|()| rig.me.buffer(3).unwrap());
    buffers.iter_mut().for_each(|buffer| buffer.append(b"abc").unwrap());
    let ([mut lent, given], vector) = (buffers, b"abc".to_vec());
    for echo in [
        rig.call(COPY, b"abc"),
        rig.call(COPY, &vector[..]),
        rig.call(COPY, &vector),
        rig.call(COPY, vector),
        rig.call(COPY, "abc"),
        rig.call(COPY, &mut lent),
        rig.call(COPY, given),
    ] {
        assert_eq!((echo.word, echo.bytes.to_vec().unwrap()), (0, b"abc".to_vec()));
    }
    assert!(lent.is_empty());
}

#[test]
fn messages_wait_in_order_for_an_enclaves_first_worker() {
    let (_dog, mut rig) = (watchdog(), Rig::new(0));
    (0..1000).for_each(|word| rig.me.send(rig.id, ECHO, word).unwrap());
    rig.enclave.new_worker().unwrap();
    (0..1000).for_each(|word| assert_eq!(rig.next_message().word, word));
    assert_eq!(words(&mut rig.me, Filter::ANY), []);
}

/// A channel's positions start about a hundred messages below their wrap.
#[test]
fn nothing_is_lost_wherever_a_backlog_meets_the_wrap_of_the_counters() {
    let (_dog, mut rig) = (watchdog(), Rig::with(test_helpers::patient().channel_capacity(40), 0));
    for lead in 0..150 {
        let mut peer = rig.runtime.worker().unwrap();
        for word in 0..lead {
            rig.me.send(peer.address(), 0, word).unwrap();
            assert_eq!(words(&mut peer, Filter::ANY), [word]);
        }
        let taken = test_helpers::fill(&mut rig.me, peer.address(), 0);
        assert!((40..=64).contains(&taken), "{taken} fitted after {lead}");
        assert_eq!(rig.runtime.stats().depth as u64, taken);
        assert_eq!(words(&mut peer, Filter::ANY.id(1)), []);
        assert_eq!(words(&mut peer, Filter::ANY), Vec::from_iter(0..taken));
    }
}
