//! Large arguments and replies.

use actors_enclave::CounterRef;
use core_suite::ActorFixture;
use fastsgx::Error;
use test_helpers::{patient, watchdog};

#[test]
fn twenty_megabytes_reach_an_enclave_with_small_stacks() {
    let (_watchdog, runtime) = (watchdog(), patient().build().unwrap());
    let counter =
        CounterRef::spawn(&runtime.load(&actors_tight_limits_enclave::ENCLAVE).unwrap(), None)
            .unwrap();
    let bytes = workers_enclave::pattern(20_000_000);
    let weight = bytes.iter().zip(1..).map(|(&byte, place)| u64::from(byte) * place).sum();
    assert_eq!(counter.checksum(&bytes).wait(), Ok(weight));
}

#[test]
fn a_reply_of_any_size_comes_back_in_one_call() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    for amount in [0].into_iter().chain([1; 70]).chain([1000, 70_000, 2 << 20]) {
        let len = fixture.served_counter.add(amount).wait().unwrap() as usize;
        assert!(fixture.served_counter.sevens().wait().unwrap() == vec![7; len], "{len} bytes");
    }
}

#[test]
fn an_argument_or_a_reply_past_the_limit_fails_that_call_alone() {
    let _watchdog = watchdog();
    let (_runtime, fixture) = ActorFixture::with(patient().max_message_bytes(4096));
    fixture.served_counter.bump(5000).tell().unwrap();
    let unsent = fixture.served_counter.checksum(&[0; 5000]).wait();
    assert!(matches!(unsent, Err(Error::TooLarge { len: 5000.., limit: 4096 })), "{unsent:?}");
    let answered = fixture.served_counter.sevens().wait().unwrap_err();
    assert!(answered.to_string().starts_with("`Counter::sevens` ran"), "{answered}");
    assert_eq!(fixture.served_counter.total().wait(), Ok(5000));
}

/// A signed enclave has `memcpy`, `memmove` and `memset` of our own.
#[test]
fn an_enclave_copies_moves_and_fills_as_the_host_does() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), core_suite::ActorFixture::new());
    let (bytes, host) = (
        Vec::from_iter((10..=250).cycle().take(700)),
        core_suite::ActorFixture::host_counter(&runtime),
    );
    for len in (0..140).chain([255, 256, 257, 300]) {
        for to in [0, 236, 299, 300, 301, 307, 364, 400] {
            let [theirs, ours] = [&fixture.served_counter, &host]
                .map(|counter| counter.shuffle(bytes.clone(), 300, to, len));
            assert_eq!(theirs.wait().unwrap(), ours.wait().unwrap(), "{len} bytes to {to}");
        }
    }
}
