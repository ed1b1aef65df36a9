//! A host that writes to the cache.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use bundle_enclave::table::TableRef;
use test_helpers::os::Region;
use test_helpers::{until, BRIEFLY};

use crate::memo::served;
use crate::Fixture;

const KEY: u64 = 0x5eed_0000_1234_0000;
const BASE: u64 = 0x77;

/// Caches one answer in the first slot, and returns the words from the floor to that answer.
fn cached<'a>(table: &TableRef, region: &'a Region) -> &'a [AtomicU64] {
    table.rebase(BASE, None).wait().unwrap();
    assert_eq!(table.lru(KEY).wait(), Ok(KEY + BASE));
    let pages = region.resident_pages().into_iter();
    let holds =
        |words: &&[AtomicU64]| [10, 11].map(|at| words[at].load(SeqCst)) == [KEY, KEY + BASE];
    pages.flat_map(|page| page.windows(12)).find(holds).unwrap()
}

#[test]
fn a_change_to_any_word_is_found_afterwards_and_empties_the_cache() {
    for word in [0, 8, 9, 10, 11] {
        let fixture = Fixture::new();
        let (table, region) = (fixture.table(), Region::of(&fixture.runtime));
        let words = cached(&table, &region);
        assert_eq!(table.audit().wait(), Ok((false, 0)));
        words[word].fetch_xor(0xffff_0000_ffff, SeqCst);
        // The check before a sleep may come first.
        assert_eq!(table.audit().wait().unwrap().1, 1, "word {word}");
        assert_eq!((table.lru(KEY).wait(), served(&table)), (Ok(KEY + BASE), 2));
        assert_eq!(table.audit().wait(), Ok((false, 1)));
    }
}

#[test]
fn with_no_worker_awake_the_host_reads_its_own_forgery_until_it_asks_for_a_check() {
    let fixture = Fixture::new();
    let (table, region) = (fixture.table(), Region::of(&fixture.runtime));
    let words = cached(&table, &region);
    // A worker that has yet to fall asleep finds the change first, and so this tries again.
    until("a check on demand is the first to find a forgery", || {
        let ask = || table.lru(KEY).wait().unwrap();
        ask();
        std::thread::sleep(test_helpers::BRIEFLY);
        words[11].store(1, SeqCst);
        (ask(), table.audit().wait().unwrap().0) == (1, true)
    });
    assert_eq!(table.lru(KEY).wait(), Ok(KEY + BASE));
}

#[test]
fn a_worker_checks_before_it_sleeps_and_finds_an_entry_that_was_put_back() {
    let fixture = Fixture::new();
    fixture.enclave.set_fallback(false);
    let (table, region) = (fixture.table(), Region::of(&fixture.runtime));
    let words = cached(&table, &region);
    let stamp = words[8].load(SeqCst);
    table.rebase(0, Some(vec![KEY])).wait().unwrap();
    words[8].store(stamp, SeqCst);
    served(&table);
    until("the worker has emptied the slot", || words[8].load(SeqCst) == 0);
    assert_eq!((table.audit().wait(), table.lru(KEY).wait()), (Ok((false, 1)), Ok(KEY)));
}

#[test]
fn a_call_that_its_caller_runs_is_followed_by_a_check_too() {
    let fixture = Fixture::new();
    fixture.enclave.set_fallback(true);
    let (table, region) = (fixture.table(), Region::of(&fixture.runtime));
    let words = cached(&table, &region);
    let stamp = words[8].load(SeqCst);
    table.rebase(0, Some(vec![KEY])).wait().unwrap();
    until("the workers sleep", || {
        let before = fixture.enclave.stats().transitions;
        std::thread::sleep(BRIEFLY);
        fixture.enclave.stats().transitions == before
    });
    words[8].store(stamp, SeqCst);
    served(&table);
    until("a worker has emptied the slot", || words[8].load(SeqCst) == 0);
}
