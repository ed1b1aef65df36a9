//! Self-describing values in an enclave, under the limits of depth, size and heap.

use std::collections::BTreeMap;

use fastrand::Rng;
use fastsgx::{Error, Failure::*};
use interface_enclave::buffered::{BufferedRef, Event, Heavy, Json};
use interface_suite::{call_raw, encoded, failed, load};
use test_helpers::{in_child, watchdog};

use crate::bad_input::HEAP;

const NULL: u8 = 0xf6;

fn event() -> Event {
    let list = Json::List(vec![Json::Null, Json::Number(-1), Json::Text("é".into())]);
    let note = Event::Note { text: Some(None), rest: [("list".into(), list)].into() };
    Event::Reply { to: Box::new(note), bytes: vec![7; 300] }
}

/// Sends `cbor` with a made-up fingerprint, and checks that the actor then serves another call.
#[track_caller]
fn forge(actor: &BufferedRef, method: &str, cbor: &[u8]) -> Error {
    let head = [&[1; 9], cbor].concat();
    let error = call_raw(actor, method, &head, head.len()).unwrap_err();
    assert_eq!(actor.json(Json::Null).wait(), Ok(true), "after {method}");
    error
}

#[test]
fn tagged_untagged_and_flattened_values_go_in_and_come_back() {
    let (_dog, (_runtime, enclave)) = (watchdog(), load());
    assert_eq!(BufferedRef::spawn(&enclave).unwrap().event(event()).wait(), Ok(event()));
}

#[test]
fn another_implementation_of_cbor_reads_what_is_sent() {
    let (_dog, (_runtime, enclave)) = (watchdog(), load());
    let actor = BufferedRef::spawn(&enclave).unwrap();
    let rest = [("wide".into(), Json::Number(i64::MIN)), ("none".into(), Json::Null)].into();
    let note = Event::Note { text: Some(Some("text".into())), rest };
    let sent = Event::Reply { to: Box::new(note), bytes: vec![7; 300] };
    let head = encoded(&sent);
    let mut expected = ciborium::Value::serialized(&sent).unwrap();
    // There a `Vec<u8>` is an array.
    expected.as_map_mut().unwrap()[2].1 = ciborium::Value::Bytes(vec![7; 300]);
    assert_eq!(ciborium::from_reader::<ciborium::Value, _>(&head[9..]).unwrap(), expected);
    assert_eq!(call_raw(&actor, "event", &head, head.len()), Ok(head));
}

#[test]
fn nesting_stops_at_its_limit_within_the_default_stack() {
    let (_dog, (_runtime, enclave)) = (watchdog(), load());
    let actor = BufferedRef::spawn(&enclave).unwrap();
    let json = |depth| (1..depth).fold(Json::Null, |inner, _| Json::List(vec![inner]));
    assert_eq!(actor.json(json(64)).wait(), Ok(false));
    assert_eq!(actor.json(json(65)).wait(), Err(failed("Buffered", "json", TooComplex)));
    let some = [0xda, b'S', b'o', b'm', b'e'];
    for opening in [&[0x81][..], &[0x9f], &[0xa1, 0x60], &some] {
        let endless = [opening.repeat(100_000), vec![NULL]].concat();
        let error = forge(&actor, "json", &endless);
        assert!(matches!(error, Error::Call { failure: TooComplex, .. }), "{error}");
    }
    let heavy = |depth| (1..depth).fold(Heavy::Null, |inner, _| Heavy::List(vec![inner]));
    let replies = Vec::from_iter((2..=64).map(|depth| actor.heavy(heavy(depth)).wait()));
    let served = replies.iter().take_while(|reply| **reply == Ok(false)).count();
    assert!((8..40).contains(&served), "{served} levels");
    assert!(replies[served..].iter().all(|it| *it == Err(failed("Buffered", "heavy", TooComplex))));
}

#[test]
fn what_is_built_from_the_buffer_cannot_fill_the_heap() {
    in_child("buffered::what_is_built_from_the_buffer_cannot_fill_the_heap", || {
        let (_runtime, enclave) = load();
        test_helpers::use_one_worker(&enclave);
        let (actor, mut refused) = (BufferedRef::spawn(&enclave).unwrap(), 0);
        for len in [100, 500, 1000, 2000, 4000, 8000, 16_000, 32_000] {
            let list = |item: Json| Json::List(vec![item; len]);
            let deep = (0..50).fold(list(Json::Null), |inner, _| Json::List(vec![inner]));
            let maps = list(Json::Map([(String::new(), Json::Null)].into()));
            let keys = BTreeMap::from_iter((0..len).map(|key| (format!("{key:99}"), Json::Null)));
            let calls = [
                actor.json(deep),
                actor.json(maps),
                actor.json(Json::Map(keys)),
                actor.heavy(Heavy::List(Vec::from_iter((0..len).map(|_| Heavy::Null)))),
            ];
            for call in calls {
                HEAP.ration(4 << 20);
                match call.wait() {
                    Err(Error::OutOfMemory) if len > 500 => refused += 1,
                    other => assert_eq!(other, Ok(false), "{len}"),
                }
            }
            HEAP.ration(usize::MAX / 4);
        }
        assert!(refused >= 8, "the heap ran low only {refused} times");
    });
}

#[test]
fn an_altered_value_is_refused_or_unchanged() {
    let (_dog, (_runtime, enclave), mut random) = (watchdog(), load(), Rng::with_seed(4));
    let actor = BufferedRef::spawn(&enclave).unwrap();
    let Event::Reply { to: note, .. } = event() else { unreachable!() };
    let honest = encoded(&*note);
    for _ in 0..2000 {
        let mut head = honest.clone();
        head[random.usize(..honest.len())] = random.u8(..);
        match call_raw(&actor, "event", &head, head.len()) {
            Ok(reply) => assert_eq!(reply, honest),
            Err(Error::Call { failure: Undecodable | NotPreserved, .. }) => {}
            Err(error) => panic!("{error}"),
        }
    }
    for length in [0x5b, 0x7b, 0x9b, 0xbb] {
        let error = forge(&actor, "json", &[[length].as_slice(), &[0x7f; 8]].concat());
        assert_eq!(error, failed("Buffered", "json", Undecodable));
    }
}
