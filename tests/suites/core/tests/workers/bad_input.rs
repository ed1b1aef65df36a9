//! Each mistake gets its own error, which says what to do, and the runtime stays usable.

use core_suite::WorkerFixture;
use fastsgx::{Address, Cause, EnclaveId, Error, Filter};
use fastsgx_host::{Error as HostError, Runtime};
use test_helpers::{assert_passed, assert_says, fill, patient, run_child, watchdog};
use workers_enclave::{command::*, pattern};

#[test]
fn an_enclave_that_was_never_loaded_is_unknown() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(1));
    for id in [2, 255, 256, 257, u32::MAX].map(EnclaveId::new) {
        let error = fixture.me.send(id, ECHO, 0).unwrap_err();
        assert_eq!(error, Error::UnknownEnclave(id));
        assert_eq!(fixture.me.recv(Filter::ANY.from(id)).unwrap_err(), error);
        assert_says(error, &[&id.to_string(), "Runtime::load"]);
    }
    fixture.assert_usable();
}

#[test]
fn an_unloaded_enclave_says_to_load_it_again() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(1));
    let gone = fixture.another();
    let worker = test_helpers::call(&mut fixture.me, gone.id(), ECHO, 0).from;
    gone.unload().unwrap();
    for to in [worker, gone.id().into()] {
        let error = fixture.me.send(to, ECHO, 0).unwrap_err();
        assert_eq!(error, Error::Closed { to, cause: Cause::Unloaded });
        assert_says(error, &["not sent", "enclave 2", "load it again"]);
        assert_says(
            fixture.me.recv(Filter::ANY.from(to)).unwrap_err(),
            &["may have run", "unloaded"],
        );
    }
    for error in [gone.status().unwrap_err(), gone.new_worker().unwrap_err()] {
        assert!(matches!(error, HostError::Ended { cause: Cause::Unloaded, .. }), "{error}");
    }
    fixture.assert_usable();
}

#[test]
fn a_payload_past_the_limit_is_refused_at_once_even_by_a_full_channel() {
    let _watchdog = watchdog();
    let lowered = [0, 10, 32, 1000].map(|limit| (patient().max_message_bytes(limit), limit));
    for (settings, limit) in lowered.into_iter().chain([(patient(), 64 << 20)]) {
        let (mut fixture, len) = (WorkerFixture::with(settings, 1), limit + 1);
        let full = fixture.runtime.load(&workers_enclave::ENCLAVE).unwrap().id();
        fill(&mut fixture.me, full, DISCARD);
        let error = fixture.me.send(full, ECHO, vec![0; len]).unwrap_err();
        assert_eq!(error, Error::TooLarge { len, limit });
        assert_says(error, &[&limit.to_string(), "max_message_bytes"]);
        for len in [len, usize::MAX] {
            assert_eq!(fixture.me.buffer(len).unwrap_err(), Error::TooLarge { len, limit });
        }
        assert_eq!(fixture.call(ECHO, vec![0; limit]).bytes.len(), limit);
    }
}

#[test]
fn an_exhausted_region_still_carries_words_and_recovers_for_any_size() {
    let (_watchdog, mut fixture) =
        (watchdog(), WorkerFixture::with(patient().region_bytes(1 << 20), 1));
    for len in [1 << 19, 128, 4096, 1 << 16, 1 << 19] {
        let holder = fixture.runtime.worker().unwrap();
        let held = Vec::from_iter(std::iter::from_fn(|| holder.buffer(len).ok()).take(1 << 14));
        assert_eq!(held.len() * len, 1 << 20);
        let refusal = fixture.me.try_send(fixture.id, ECHO, pattern(len));
        assert_eq!(refusal, Err(Error::Full(fixture.id.into())));
        let error = fixture.me.buffer(len).unwrap_err();
        assert_eq!(error, Error::RegionExhausted);
        assert_says(error, &["drop some", "region_bytes"]);
        fixture.assert_usable();
    }
    assert_eq!(fixture.call(ECHO, pattern(1 << 19)).bytes.len(), 1 << 19);
}

#[test]
fn the_region_limit_holds_over_a_mix_of_sizes_that_were_each_used_before() {
    let (_watchdog, fixture) =
        (watchdog(), WorkerFixture::with(patient().region_bytes(1 << 20), 0));
    let held = |len| Vec::from_iter(std::iter::from_fn(|| fixture.me.buffer(len).ok()).take(100));
    let sizes = [1 << 19, 1 << 18, 1 << 17];
    sizes.into_iter().for_each(|len| assert_eq!(held(len).len() * len, 1 << 20));
    let held = sizes.map(held);
    assert_eq!(held.iter().flatten().map(|buffer| buffer.capacity()).sum::<usize>(), 1 << 20);
}

#[test]
fn idle_workers_cannot_use_a_small_region_up() {
    let (_watchdog, mut fixture) =
        (watchdog(), WorkerFixture::with(patient().region_bytes(1 << 20), 8));
    for to in fixture.threads.iter().map(|thread| thread.address()) {
        for bit in (7..=13).cycle().take(7 * 20) {
            fixture.me.send(to, DISCARD, pattern(1 << bit)).unwrap();
            test_helpers::call(&mut fixture.me, to, ECHO, 0);
        }
    }
    assert_eq!(fixture.call(ECHO, pattern(1 << 19)).bytes.len(), 1 << 19);
}

#[test]
fn a_misspelt_mode_is_refused_with_the_right_spellings() {
    let test = "bad_input::a_misspelt_mode_is_refused_with_the_right_spellings";
    assert_passed(run_child(test, &[("SGX_MODE", "SIMM")], || {
        let error = Runtime::from_env().unwrap_err();
        assert!(matches!(&error, HostError::UnknownMode(mode) if mode == "SIMM"));
        assert_says(error, &["SGX_MODE", "SIMM", "HW or SIM", "unset"]);
    }));
}

#[test]
fn a_setting_out_of_range_is_named_with_its_range() {
    let _watchdog = watchdog();
    for (name, settings) in [
        ("region_bytes", patient().region_bytes(0)),
        ("region_bytes", patient().region_bytes((1 << 20) - 1)),
        ("region_bytes", patient().region_bytes(usize::MAX)),
        ("max_message_bytes", patient().max_message_bytes(usize::MAX)),
        ("max_message_bytes", patient().region_bytes(1 << 20).max_message_bytes((1 << 19) + 1)),
        ("channel_capacity", patient().channel_capacity(0)),
        ("channel_capacity", patient().channel_capacity(usize::MAX)),
    ] {
        let error = settings.build().unwrap_err();
        assert!(matches!(error, HostError::Setting(_)), "{error}");
        assert_says(error, &[name, "set it between"]);
    }
    let most = patient().region_bytes(64 << 30).max_message_bytes(1 << 30);
    WorkerFixture::with(most.channel_capacity(1 << 24), 1).assert_usable();
}

#[test]
fn a_buffer_of_another_runtime_is_refused_and_handed_back() {
    let (_watchdog, mut first, mut other) =
        (watchdog(), WorkerFixture::new(1), WorkerFixture::new(1));
    let mut buffer = first.call(MAKE, 1000).bytes;
    let error = other.me.send(other.id, ECHO, &mut buffer).unwrap_err();
    assert_eq!(error, Error::ForeignBuffer);
    assert_says(error, &["another runtime", "send a copy"]);
    other.assert_usable();
    assert_eq!(first.call(ECHO, buffer).bytes.to_vec().unwrap(), pattern(1000));
}

#[test]
fn an_address_made_of_garbage_reaches_nobody() {
    let (_watchdog, mut fixture, mut random) =
        (watchdog(), WorkerFixture::new(1), fastrand::Rng::with_seed(3));
    for turn in 0..5000 {
        // Half of them name a live enclave, so that only the worker is wrong.
        let bits = if turn % 2 == 0 { random.u128(..) } else { 1 << 64 | random.u128(..) >> 64 };
        let to = Address::from_bytes(bits.to_le_bytes());
        let error = fixture.me.send(to, PANIC, 0).unwrap_err();
        assert!(matches!(error, Error::UnknownEnclave(_) | Error::Closed { .. }), "{error}");
        assert_says(error, &[&to.enclave().to_string()]);
        let error = fixture.me.recv(Filter::ANY.from(to)).unwrap_err();
        assert!(matches!(error, Error::UnknownEnclave(_) | Error::Disconnected { .. }), "{error}");
    }
    fixture.assert_usable();
}

#[test]
fn a_load_past_the_limit_says_to_unload_one() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(1));
    let loaded = Vec::from_iter(
        (1..255).map(|_| fixture.runtime.load(&workers_four_slots_enclave::ENCLAVE).unwrap()),
    );
    assert_says(
        fixture.runtime.load(&workers_four_slots_enclave::ENCLAVE).unwrap_err(),
        &["255", "unload one"],
    );
    loaded[100].unload().unwrap();
    assert!(fixture.another().id() > loaded[253].id());
    fixture.assert_usable();
}
