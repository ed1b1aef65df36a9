//! Sending and receiving many messages at once.

use core_suite::WorkerFixture;
use fastsgx::{Error, Filter};
use test_helpers::{patient, watchdog, words, BRIEFLY};
use workers_enclave::{command::*, pattern};

#[test]
fn a_batch_far_larger_than_its_channel_arrives_whole_and_in_order() {
    let (_watchdog, mut fixture) =
        (watchdog(), WorkerFixture::with(patient().channel_capacity(16), 1));
    let mut batch: Vec<_> = (0..1000).map(|i| (FREE + i, (i, pattern(i as usize % 200)))).collect();
    fixture.me.send(fixture.id, BATCH, 1000).unwrap();
    fixture.me.send_batch(fixture.id, &mut batch).unwrap();
    let mut echoes = Vec::new();
    while echoes.len() < batch.len() {
        let before = echoes.len();
        let count = fixture.me.recv_batch(Filter::ANY, &mut echoes, 7).unwrap();
        assert!((1..=7).contains(&count) && echoes.len() == before + count);
    }
    let echoes = echoes.iter().map(|echo| (echo.id, (echo.word, echo.bytes.to_vec().unwrap())));
    assert!(echoes.eq(batch));
}

#[test]
fn a_batch_that_does_not_fit_says_how_much_was_sent_and_leaves_the_rest() {
    let (_watchdog, mut fixture) =
        (watchdog(), WorkerFixture::with(patient().channel_capacity(40), 0));
    for timed in [false, true] {
        let mut peer = fixture.runtime.worker().unwrap();
        let mut batch: Vec<_> =
            (0..100).map(|i| (0, (i, fixture.me.buffer(64).unwrap()))).collect();
        batch.iter_mut().for_each(|(_, (i, buffer))| buffer.append(&[*i as u8; 64]).unwrap());
        let to = peer.address();
        let (result, expected) = match timed {
            true => (fixture.me.send_batch_timeout(to, &mut batch, BRIEFLY), Error::TimedOut),
            false => (fixture.me.try_send_batch(to, &mut batch), Error::Full(to)),
        };
        let partial = result.unwrap_err();
        assert_eq!(partial.error, expected);
        assert_eq!(words(&mut peer, Filter::ANY), Vec::from_iter(0..partial.sent as u64));
        let (sent, rest) = batch.split_at_mut(partial.sent);
        assert!(sent.len() >= 40 && sent.iter().all(|(_, (_, buffer))| buffer.is_empty()));
        for (_, (i, buffer)) in rest {
            assert_eq!(buffer.to_vec().unwrap(), [*i as u8; 64]);
        }
    }
}

#[test]
fn a_batch_stops_at_a_message_that_is_too_large() {
    let (_watchdog, mut fixture) =
        (watchdog(), WorkerFixture::with(patient().max_message_bytes(100), 0));
    let mut batch = [(0, 50), (1, 100), (2, 101), (3, 0)].map(|(i, len)| (0, (i, pattern(len))));
    let partial = fixture.me.send_batch(fixture.me.address(), &mut batch).unwrap_err();
    assert_eq!((partial.sent, partial.error), (2, Error::TooLarge { len: 101, limit: 100 }));
    assert_eq!(words(&mut fixture.me, Filter::ANY), [0, 1]);
}

#[test]
fn a_batch_receive_keeps_to_its_filter_and_its_limit() {
    let (_watchdog, WorkerFixture { mut me, runtime: _runtime, .. }) =
        (watchdog(), WorkerFixture::new(0));
    let (odd, mut out) = (Filter::ANY.id(1), Vec::new());
    me.send_batch(me.address(), &mut [(0, 0); 0]).unwrap();
    assert_eq!(me.try_recv_batch(Filter::ANY, &mut out, 5), Err(Error::Empty));
    assert_eq!(me.recv_batch_timeout(Filter::ANY, &mut out, 5, BRIEFLY), Err(Error::TimedOut));
    me.send_batch(me.address(), &mut Vec::from_iter((0..600).map(|i| (i % 2, i)))).unwrap();
    assert_eq!(me.recv_batch(odd, &mut out, 0), Ok(0));
    assert_eq!(me.try_recv_batch(odd, &mut out, 100), Ok(100));
    assert_eq!(me.recv_batch_timeout(odd, &mut out, usize::MAX, BRIEFLY), Ok(200));
    assert!(out.iter().map(|message| message.word).eq((1..600).step_by(2)));
    assert_eq!(words(&mut me, Filter::ANY), Vec::from_iter((0..600).step_by(2)));
}
