//! Several enclaves, and one amount of memory.

use fastsgx_suvm::{BalloonRef, Budget, Error};
use suvm_enclave::{SubjectRef, Via};

use crate::{Fixture, PAGE};

#[test]
fn memory_moves_to_the_enclave_that_misses_and_the_total_holds() {
    let fixture = Fixture::new();
    let enclaves = [&fixture.enclave, &fixture.runtime.load(&suvm_enclave::ENCLAVE).unwrap()];
    let mut budget = Budget::new(256 * PAGE);
    let subjects = enclaves.map(|enclave| {
        let subject = SubjectRef::spawn(enclave, 400, 400, 2048, 0).unwrap();
        subject.write(0, 400 * PAGE, 1, Via::CACHE).wait().unwrap().unwrap();
        subject.offer(16 * PAGE, 300 * PAGE).wait().unwrap();
        budget.add(BalloonRef::lookup(enclave).unwrap());
        subject
    });
    let sizes = |which: usize| subjects[which].sizes().wait().unwrap();
    for busy in [0, 1] {
        for _ in 0..10 {
            budget.rebalance().unwrap();
            assert_eq!(subjects[busy].holds(0, 400 * PAGE, 1, Via::CACHE).wait(), Ok(Ok(true)));
            assert!(sizes(0).1 + sizes(1).1 <= 256 * PAGE);
        }
        assert!(sizes(busy).1 > 200 * PAGE && sizes(1 - busy).3 >= 16 * PAGE);
    }

    budget.set_bytes(31 * PAGE);
    assert!(matches!(budget.rebalance(), Err(Error::Invalid(_))));
    budget.set_bytes(256 * PAGE);
    enclaves[1].unload().unwrap();
    budget.rebalance().unwrap();
    assert_eq!(sizes(0).3, 256 * PAGE);
}

#[test]
fn the_host_cannot_size_a_cache_outside_what_was_offered() {
    let fixture = Fixture::new();
    let subject = SubjectRef::spawn(&fixture.enclave, 1, 20, 2048, 0).unwrap();
    assert!(BalloonRef::lookup(&fixture.enclave).is_err());
    subject.offer(16 * PAGE, 32 * PAGE).wait().unwrap();
    let balloon = BalloonRef::lookup(&fixture.enclave).unwrap();
    assert_eq!(balloon.resize(0).wait(), Ok(16 * PAGE as u64));
    assert_eq!(balloon.resize(u64::MAX).wait(), Ok(32 * PAGE as u64));
}
