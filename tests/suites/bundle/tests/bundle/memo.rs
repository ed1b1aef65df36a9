//! Which calls the cache answers.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;

use bundle_enclave::restricted::ClientRef;
use bundle_enclave::table::{TableActor, TableRef};
use fastrand::Rng;
use fastsgx::{Error, Failure, Handle};
use fastsgx_bundle::{invalidate_all, Builder};
use test_helpers::{block_on, failure, until};

use crate::Fixture;

impl Fixture {
    pub fn table(&self) -> TableRef {
        TableRef::spawn(&self.enclave).unwrap()
    }
}

pub fn served(table: &TableRef) -> u64 {
    table.served().wait().unwrap()
}

#[test]
fn a_repeated_call_in_any_form_sends_nothing() {
    let fixture = Fixture::new();
    let table = fixture.table();
    assert_eq!(block_on(table.lru(5)), Ok(5));
    let (clone, sent) = (table.clone(), fixture.runtime.stats().sent);
    assert_eq!((table.lru(5).wait(), block_on(clone.lru(5))), (Ok(5), Ok(5)));
    assert_eq!(
        (table.lru(5).try_wait(), table.lru(5).start().unwrap().wait()),
        (Ok(Some(5)), Ok(5))
    );
    assert_eq!((fixture.runtime.stats().sent, served(&table)), (sent, 1));
    assert_eq!((table.lru(5).uncached().wait(), served(&table)), (Ok(5), 2));
    assert!(fixture.runtime.stats().sent > sent);

    // Each actor and each method has a cache of its own.
    let other = fixture.table();
    other.rebase(100, None).wait().unwrap();
    assert_eq!((other.lru(5).wait(), table.fifo(5).wait(), served(&table)), (Ok(105), Ok(5), 3));
}

#[test]
fn eviction_follows_a_model_of_each_policy() {
    let (fixture, mut random) = (Fixture::new(), Rng::with_seed(3));
    for by_use in [true, false] {
        let (table, mut model, mut misses) = (fixture.table(), VecDeque::new(), 0);
        for _ in 0..500 {
            let key = random.u64(..7);
            assert_eq!(if by_use { table.lru(key) } else { table.fifo(key) }.wait(), Ok(key));
            let index = model.iter().position(|&cached| cached == key);
            if index.is_none() || by_use {
                model.retain(|&cached| cached != key);
                model.push_front(key);
                model.truncate(4);
            }
            misses += u64::from(index.is_none());
            assert_eq!(served(&table), misses);
        }
    }
}

#[test]
fn long_keys_and_answers_are_cached_if_they_fit() {
    let fixture = Fixture::new();
    let table = fixture.table();
    let cases = [(0, 0, 1), (3, 3, 1), (40, 1, 1), (100, 3, 1), (100, 5, 2), (5000, 0, 2)];
    for (len, times, calls) in cases {
        let (text, before) = ("x".repeat(len), served(&table));
        for _ in 0..2 {
            assert_eq!(table.repeat(&text, times).wait(), Ok(Some(text.repeat(times))));
        }
        assert_eq!(served(&table) - before, calls, "{len} bytes, {times} times");
    }
}

#[test]
fn the_enclave_invalidates_by_key_or_wholesale() {
    let fixture = Fixture::new();
    let table = fixture.table();
    let ask = || [table.lru(1), table.lru(2), table.fifo(1)].map(|call| call.wait().unwrap());
    let text = || table.repeat("stale", 20).wait().unwrap();
    assert_eq!((ask(), text()), ([1, 2, 1], text()));
    let made_before = table.lru(1);
    table.rebase(10, Some(vec![1])).wait().unwrap();
    assert_eq!((made_before.wait(), ask(), text()), (Ok(11), [11, 2, 1], text()));
    assert_eq!(served(&table), 6);

    let g = Builder::<TableRef>::new();
    g.actor().rebase(20, None);
    assert_eq!(g.build((), g.actor().lru(2)).unwrap().run(&table).wait(), Ok(22));
    assert_eq!((ask(), ask(), served(&table)), ([21, 22, 21], [21, 22, 21], 10));
    for refused in [table.lru(1).invalidate(), invalidate_all(&table)] {
        assert!(matches!(refused, Err(Error::Call { failure: Failure::Misused, .. })));
    }
}

#[test]
fn a_fill_that_raced_an_invalidation_is_not_cached() {
    let fixture = Fixture::new();
    for keys in [None, Some(vec![])] {
        let table = fixture.table();
        table.gate(true).wait().unwrap();
        let racing = table.slow().start().unwrap();
        until("the handler has read the old base", || served(&table) == 1);
        table.rebase(7, keys).wait().unwrap();
        table.gate(false).wait().unwrap();
        assert_eq!(
            (racing.wait(), table.slow().wait(), table.slow().wait()),
            (Ok(0), Ok(7), Ok(7))
        );
        assert_eq!(served(&table), 2);
    }
}

#[test]
fn no_thread_sees_an_answer_that_is_torn_or_older_than_a_finished_invalidation() {
    const ROUNDS: u64 = 300;
    let fixture = Fixture::new();
    fixture.enclave.set_workers(2..=2).unwrap();
    let (table, finished) = (fixture.table(), AtomicU64::new(0));
    thread::scope(|scope| {
        for seed in 0..2 {
            let (table, finished, mut random) = (table.clone(), &finished, Rng::with_seed(seed));
            scope.spawn(move || loop {
                let (least, key) = (finished.load(SeqCst), random.u64(..5));
                let answer = table.lru(key).wait().unwrap();
                assert!(
                    answer % 8 == key && answer / 8 >= least,
                    "{answer} for {key} after {least}"
                );
                if least == ROUNDS {
                    return;
                }
            });
        }
        for round in 1..=ROUNDS {
            table.rebase(8 * round, (round % 2 == 0).then(|| (0..5).collect())).wait().unwrap();
            finished.store(round, SeqCst);
        }
    });
    assert_eq!(table.audit().wait(), Ok((false, 0)));
}

#[test]
fn callers_in_enclaves_and_actors_of_the_host_use_no_cache() {
    let fixture = Fixture::new();
    let (table, far) = (fixture.table(), fixture.runtime.load(&bundle_enclave::ENCLAVE).unwrap());
    assert_eq!(table.lru(3).wait(), Ok(3));
    for enclave in [&fixture.enclave, &far] {
        assert_eq!(
            ClientRef::spawn(enclave).unwrap().ask_twice(table.clone(), 3).wait(),
            Ok(Some((3, 3)))
        );
    }
    assert_eq!(served(&table), 5);

    let own = TableRef::serve(&fixture.runtime, TableActor::default()).unwrap();
    own.rebase(1, Some(vec![3])).wait().unwrap();
    assert_eq!((own.lru(3).wait(), own.lru(3).wait(), served(&own)), (Ok(4), Ok(4), 2));
}

#[test]
fn a_memoized_handler_can_forward() {
    let fixture = Fixture::new();
    let (table, other) = (fixture.table(), fixture.table());
    let relay = |key| table.relay(other.clone(), key).wait();
    assert_eq!((relay(4), relay(4), served(&other)), (Ok(4), Ok(4), 2));
    other.stop().wait().unwrap();
    assert_eq!(failure(relay(5)), Failure::Stopped);
}

#[test]
fn a_cache_ends_with_its_actor_or_its_enclave() {
    let fixture = Fixture::new();
    let (first, second) = (fixture.table(), fixture.table());
    assert_eq!((first.repeat("a", 1).wait().is_ok(), second.lru(1).wait()), (true, Ok(1)));
    let held = fixture.runtime.stats().region_bytes;
    first.stop().wait().unwrap();
    assert_eq!(failure(first.repeat("a", 1).wait()), Failure::Stopped);
    until("the cache's 8 KiB are free", || fixture.runtime.stats().region_bytes + 8192 <= held);
    fixture.enclave.unload().unwrap();
    assert!(matches!(second.lru(1).wait(), Err(Error::Closed { .. })));
}

#[test]
fn a_method_whose_cache_finds_no_room_is_called_as_usual() {
    let (_watchdog, runtime) = (
        test_helpers::watchdog(),
        test_helpers::patient().max_message_bytes(1024).build().unwrap(),
    );
    let table = TableRef::spawn(&runtime.load(&bundle_enclave::ENCLAVE).unwrap()).unwrap();
    (0..3).for_each(|_| assert_eq!(table.repeat("a", 2).wait(), Ok(Some("aa".into()))));
    assert_eq!(served(&table), 3);
}
