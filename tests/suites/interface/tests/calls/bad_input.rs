//! Bytes that no honest caller sends. Each fails one call, and the actor serves the next.

use fastrand::Rng;
use fastsgx::{Error, Failure::*, Handle};
use interface_enclave::shapes::ShapesRef;
use interface_enclave::sink::SinkRef;
use interface_suite::{call_raw, failed, load};
use test_helpers::{in_child, watchdog, Counting};

#[global_allocator]
pub static HEAP: Counting = Counting;

fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

/// A count, as a method returns it.
fn counted(count: usize) -> fastsgx::Result<Vec<u8>> {
    Ok(count.to_le_bytes().into())
}

fn list(count: usize, item: &[u8]) -> Vec<u8> {
    [varint(count as u64), item.repeat(count)].concat()
}

/// `postcard`, as the positional form of a value that goes through serde.
fn positional(postcard: &[u8]) -> Vec<u8> {
    [&[0], postcard].concat()
}

/// Sends a message that is all head, and checks that the actor then serves another.
#[track_caller]
fn send(sink: &SinkRef, method: &str, head: &[u8]) -> fastsgx::Result<Vec<u8>> {
    let reply = call_raw(sink, method, head, head.len());
    assert_eq!(sink.text("next").wait(), Ok(4), "after {method}");
    reply
}

#[test]
fn undecodable_bytes_and_lengths_past_the_message_are_refused() {
    let (_watchdog, (_runtime, enclave)) = (watchdog(), load());
    let sink = SinkRef::spawn(&enclave).unwrap();
    assert_eq!(send(&sink, "bytes", &[2, 8, 9]), counted(2));
    let mut cases = vec![
        ("bytes", vec![]),
        ("bytes", vec![2, 8]),
        ("bytes", vec![2, 8, 9, 10]),
        ("bytes", vec![0xff; 11]),
        ("text", vec![2, 0xc3, 0x28]),
        ("chain", positional(&[3])),
        ("chain", vec![3, 0]),
    ];
    for len in [65, 1 << 30, 1 << 60, u64::MAX] {
        cases.extend(["bytes", "text", "strings"].map(|name| (name, varint(len))));
        cases.extend(["record", "wide", "maps"].map(|name| (name, positional(&varint(len)))));
        // The length of the bytes within the record.
        cases.push(("record", positional(&[vec![0, 0], varint(len)].concat())));
    }
    for (name, head) in &cases {
        assert_eq!(send(&sink, name, head), Err(failed("Sink", name, Undecodable)), "{head:?}");
    }
    test_helpers::until("each is counted", || sink.stats().unwrap().errors == cases.len() as u64);
}

#[test]
fn a_head_and_bulk_that_disagree_are_refused() {
    let (_watchdog, (_runtime, enclave)) = (watchdog(), load());
    let sink = SinkRef::spawn(&enclave).unwrap();
    let message = |claimed| [vec![7; 100], vec![claimed]].concat();
    for (claimed, head_len) in [(99, 1), (101, 1), (0, 1), (100, 0), (100, 102), (100, u32::MAX)] {
        let reply = call_raw(&sink, "bytes", &message(claimed), head_len as usize);
        assert_eq!(reply, Err(failed("Sink", "bytes", Undecodable)), "{claimed} {head_len}");
    }
    assert_eq!(call_raw(&sink, "bytes", &message(100), 1), counted(100));
}

#[test]
fn nesting_stops_at_its_limit_within_the_default_stack() {
    let (_watchdog, (_runtime, enclave)) = (watchdog(), load());
    let sink = SinkRef::spawn(&enclave).unwrap();
    let chain = |links| positional(&[vec![1; links], vec![0]].concat());
    assert_eq!(send(&sink, "chain", &chain(63)), counted(64));
    for head in [chain(64), chain(100_000), positional(&[2; 100_000])] {
        assert_eq!(send(&sink, "chain", &head), Err(failed("Sink", "chain", TooComplex)));
    }
    assert_eq!(send(&sink, "tree", &chain(1)), counted(1));
    assert_eq!(send(&sink, "tree", &chain(63)), Err(failed("Sink", "tree", TooComplex)));
}

#[test]
fn text_that_follows_a_long_list_cannot_fill_the_heap() {
    in_child("bad_input::text_that_follows_a_long_list_cannot_fill_the_heap", || {
        let (_runtime, enclave) = load();
        test_helpers::use_one_worker(&enclave);
        let (sink, mut refused) = (SinkRef::spawn(&enclave).unwrap(), 0);
        for (len, calls) in ((1500 << 10)..2 << 20).step_by(20_000).zip(0..) {
            test_helpers::until("the last call is freed", || {
                fastsgx::Handle::stats(&sink).unwrap().calls == calls
            });
            let call = sink.noted((vec![0; 32_769], "x".repeat(len).into()));
            HEAP.ration(4 << 20);
            match call.wait() {
                Err(Error::OutOfMemory) => refused += 1,
                other => assert_eq!(other, Ok(len)),
            }
        }
        assert!(refused > 0, "the heap never ran low");
    });
}

#[test]
fn a_few_bytes_cannot_decode_into_many() {
    let (_watchdog, (_runtime, enclave)) = (watchdog(), load());
    let sink = SinkRef::spawn(&enclave).unwrap();
    for (name, form) in [("units", &[0][..]), ("empty_arrays", &[])] {
        assert_eq!(send(&sink, name, &[form, &[100]].concat()), counted(100));
        let endless = [form, &varint(1 << 60)].concat();
        assert_eq!(send(&sink, name, &endless), Err(failed("Sink", name, TooComplex)));
    }
    for name in ["wide", "boxed"] {
        assert_eq!(send(&sink, name, &positional(&list(100, &[0]))), counted(100));
        let error = send(&sink, name, &positional(&list(5000, &[0]))).expect_err(name);
        // A small heap runs out before the limit does.
        assert!([failed("Sink", name, TooComplex), Error::OutOfMemory].contains(&error), "{error}");
    }
}

#[test]
fn values_within_the_limits_that_would_fill_the_heap_fail_only_their_call() {
    let (_watchdog, (_runtime, enclave)) = (watchdog(), load());
    let sink = SinkRef::spawn(&enclave).unwrap();
    for (name, item) in [("maps", &[1, 0, 0][..]), ("linked", &[0]), ("strings", &[1, b'x'])] {
        for count in [1000, 20_000, 60_000, 300_000] {
            let list = list(count, item);
            let reply =
                send(&sink, name, &if name == "strings" { list } else { positional(&list) });
            assert!(reply == counted(count) || reply == Err(Error::OutOfMemory), "{reply:?}");
        }
    }
}

#[test]
fn bulk_that_just_fits_the_heap_leaves_room_for_the_other_arguments() {
    let (_watchdog, (_runtime, enclave)) = (watchdog(), load());
    let (sink, text) = (SinkRef::spawn(&enclave).unwrap(), "x".repeat(30_000));
    for len in ((3700 << 10)..(4 << 20) - 40_000).step_by(20_000) {
        let reply = sink.crowd(vec![0; len], text.as_str().into()).wait();
        assert!([Ok(len + text.len()), Err(Error::OutOfMemory)].contains(&reply), "{reply:?}");
    }
    assert_eq!(sink.text("next").wait(), Ok(4));
}

#[test]
fn a_forged_handle_fails_the_call_made_through_it() {
    let (_watchdog, (_runtime, enclave), mut random) = (watchdog(), load(), Rng::with_seed(3));
    let shapes = ShapesRef::spawn(&enclave).unwrap();
    for _ in 0..300 {
        let side = random.choice([0, 1, 2, 255, 65_535]).unwrap();
        let mailbox = random.u64(..) | 1 << 62;
        let head = positional(&[vec![1], varint(side), varint(mailbox)].concat());
        match call_raw(&shapes, "handles", &head, head.len()) {
            Ok(reply) => {
                // The reply is self-describing: a form byte, a digest and CBOR.
                let reply: ciborium::Value = ciborium::from_reader(&reply[9..]).unwrap();
                let answers: Vec<((u64, u64), Option<u64>)> = reply.deserialized().unwrap();
                assert_eq!(answers, [((side, mailbox), None)]);
            }
            Err(error) => assert_eq!(error, failed("Shapes", "handles", Undecodable)),
        }
    }
}
