//! Frames that the runtime would never send.

use existing_enclave_suite::Tally;
use fastsgx::__private::backend::abi::{self, frame, Frame, DONE, PROTOCOL, REFUSED};
use fastsgx::__private::backend::queue::{ChannelId, Limits};
use fastsgx_host::Runtime;
use test_helpers::{call, patient, watchdog};

use crate::image::{create, Policy};

// The words of an `ATTACH` frame.
const VERSION: usize = 1;
const ID: usize = 3;
const BASE: usize = 4;
const MEMORY: usize = 5;
const PAYLOAD: usize = 6;
const CAPACITY: usize = 7;

const MIB: u64 = 1 << 20;

fn runtime() -> Runtime {
    let settings = patient().region_bytes(MIB as usize).max_message_bytes(1024);
    settings.channel_capacity(64).build().unwrap()
}

/// An `ATTACH` frame for the region of `runtime`, with one word replaced.
fn attach_with(runtime: &Runtime, word: usize, value: u64) -> Frame {
    let base = runtime.__region().start as u64;
    let mut frame = frame(&[abi::ATTACH, PROTOCOL, 0, 1, base, MIB, 1024, 64]);
    frame[word] = value;
    frame
}

#[track_caller]
fn answer(tally: &Tally, mut frame: Frame) -> Frame {
    // SAFETY: no test here makes another call after an `ATTACH` of its own has been accepted.
    unsafe { tally.cross(Some(&mut frame)) };
    frame
}

/// Fails unless the enclave, whose total is zero, can still be attached and serves.
#[track_caller]
fn assert_unharmed(tally: &Tally, runtime: &Runtime) {
    let enclave = tally.attach(runtime, 1).unwrap();
    enclave.new_worker().unwrap();
    assert_eq!(call(&mut runtime.worker().unwrap(), enclave.id(), 0, 2).word, 2);
    assert_eq!(tally.add(1), 3);
    enclave.unload().unwrap();
}

#[test]
fn the_frame_that_these_tests_spoil_is_accepted_unspoilt() {
    let (tally, runtime) = (create(Policy::Unbound), runtime());
    // It has a `start` function, and no actors.
    assert_eq!(answer(&tally, attach_with(&runtime, ID, 1)), frame(&[DONE, PROTOCOL, 1, 0]));
}

#[test]
fn a_region_that_is_null_unaligned_wrapping_or_partly_in_the_enclave_is_refused() {
    let (tally, _watchdog, runtime) = (create(Policy::Unbound), watchdog(), runtime());
    let (region, inside) = (runtime.__region(), tally.address());
    let (base, len) = (region.start as u64, region.len() as u64);
    let [ends_inside, surrounds] = [len, len / 2].map(|back| inside.wrapping_sub(back));
    for base in [0, base + 1, base + 4, u64::MAX - 4095, inside, ends_inside, surrounds] {
        assert_eq!(answer(&tally, attach_with(&runtime, BASE, base))[0], REFUSED, "{base:#x}");
    }
    assert_unharmed(&tally, &runtime);
}

#[test]
fn limits_and_ids_out_of_range_are_refused() {
    let (tally, _watchdog, runtime) = (create(Policy::Unbound), watchdog(), runtime());
    for (word, values) in [
        (ID, &[0, 1 << 32 | 1, u64::MAX][..]),
        (MEMORY, &[0, MIB - 1, Limits::MAX_MEMORY as u64 + 1, u64::MAX]),
        (PAYLOAD, &[MIB / 2 + 1, u64::MAX]),
        (CAPACITY, &[0, Limits::MAX_CAPACITY as u64 + 1, u64::MAX]),
    ] {
        for &value in values {
            let status = answer(&tally, attach_with(&runtime, word, value))[0];
            assert_eq!(status, REFUSED, "{value} in word {word}");
        }
    }
    assert_unharmed(&tally, &runtime);
}

#[test]
fn another_protocol_is_answered_with_the_enclaves_own() {
    let (tally, _watchdog, runtime) = (create(Policy::Unbound), watchdog(), runtime());
    for version in [0, PROTOCOL + 1, 1 << 32 | PROTOCOL] {
        let answer = answer(&tally, attach_with(&runtime, VERSION, version));
        assert_eq!(answer, frame(&[abi::WRONG_PROTOCOL, PROTOCOL]));
    }
    assert_unharmed(&tally, &runtime);
}

#[test]
fn a_null_frame_and_operations_that_are_unknown_or_come_before_the_attach_do_nothing() {
    let (tally, _watchdog, runtime) = (create(Policy::Unbound), watchdog(), runtime());
    // SAFETY: there is no frame to accept.
    unsafe { tally.cross(None) };
    for operation in [abi::RUN, abi::DETACH, 0, 4, 1 << 32 | abi::ATTACH, u64::MAX] {
        let answer = answer(&tally, attach_with(&runtime, 0, operation));
        assert_eq!(answer, frame(&[REFUSED]), "{operation}");
    }
    assert_unharmed(&tally, &runtime);
}

#[test]
fn a_worker_on_a_junk_inbox_is_refused_and_a_real_one_goes_on() {
    let (tally, _watchdog, runtime) = (create(Policy::Unbound), watchdog(), runtime());
    let (enclave, mut me) = (tally.attach(&runtime, 1).unwrap(), runtime.worker().unwrap());
    enclave.new_worker().unwrap();
    let sides = [0, enclave.id().get(), 9].map(|side| ChannelId::of_side(side).raw());
    let junk = [u64::MAX, 0xff_ffff, 0xdead_beef_dead_beef, 7 << 32 | 5000];
    for (total, inbox) in (1..).zip(junk.into_iter().chain(sides)) {
        assert_eq!(answer(&tally, frame(&[abi::RUN, inbox])), frame(&[REFUSED]), "{inbox:#x}");
        assert_eq!(call(&mut me, enclave.id(), 0, 1).word, total);
    }
    enclave.unload().unwrap();
}

#[test]
fn a_detach_while_a_worker_is_inside_does_not_reset_local_state() {
    let (tally, _watchdog, runtime) = (create(Policy::Unbound), watchdog(), runtime());
    let enclave = tally.attach(&runtime, 1).unwrap();
    let thread = enclave.new_worker().unwrap();
    runtime.worker().unwrap().send(enclave.id(), 0, 1 << 40).unwrap();
    test_helpers::until("the worker lingers", || tally.add(0) == 1);
    assert_eq!(answer(&tally, frame(&[abi::DETACH]))[0], abi::STILL_ATTACHED);
    tally.add(1);
    let _ = thread.join();
    assert_eq!(tally.add(0), 112);
}
