//! An actor beside the enclave's own ecalls.

use std::thread;

use fastsgx::{Cause, Error};
use tally_interface::CounterRef;
use test_helpers::{assert_says, patient, watchdog};

use crate::image::{create_with_actors, Policy};

#[test]
fn ecalls_and_an_actor_add_to_one_total_at_once() -> Result<(), Box<dyn std::error::Error>> {
    for policy in [Policy::Bound, Policy::Unbound] {
        let (tally, _watchdog, runtime) =
            (create_with_actors(policy), watchdog(), patient().build()?);
        let enclave = tally.attach(&runtime, 2)?;
        let counter = CounterRef::spawn(&enclave)?;
        assert_eq!(counter.add(5).wait()?, 5);
        thread::scope(|scope| {
            scope.spawn(|| (0..2000).for_each(|_| assert!(counter.add(1).wait().unwrap() > 5)));
            (0..2000).for_each(|_| assert!(tally.add(1) > 5));
        });
        enclave.unload()?;
        assert!(counter.add(1).wait().is_err());
        assert_eq!(tally.published(), Some(4005));
    }
    Ok(())
}

#[test]
fn a_handlers_panic_fails_its_caller_and_the_ecalls_go_on() {
    let (tally, _watchdog) = (create_with_actors(Policy::Unbound), watchdog());
    let runtime = patient().build().unwrap();
    let enclave = tally.attach(&runtime, 2).unwrap();
    let counter = CounterRef::spawn(&enclave).unwrap();
    tally.add(8);
    let error = counter.add(u64::MAX).wait().unwrap_err();
    assert!(matches!(error, Error::Disconnected { cause: Cause::Panicked, .. }), "{error}");
    assert_says(enclave.status().unwrap_err(), &["panicked", "the total overflowed"]);
    enclave.unload().unwrap();
    assert_eq!(tally.published(), Some(7));
}
