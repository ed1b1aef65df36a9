//! A host that reads, alters, swaps and rolls back the store's part of the region.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;

use fastrand::Rng;
use fastsgx_suvm::Error;
use suvm_enclave::{SubjectRef, Via, MARKER};
use test_helpers::os::Region;
use test_helpers::patient;

use crate::{Fixture, PAGE};

const UNIT: usize = 1024;
const PAGES: usize = 8;
const UNITS: usize = PAGES * PAGE / UNIT;
/// The words from one page to the next, in the region.
const STRIDE: usize = (PAGE + 64) / 8;

fn fixture() -> Fixture {
    Fixture::with(patient().region_bytes(16 << 20).max_message_bytes(1 << 20))
}

/// A subject whose pages are all outside, and those pages.
struct PagedOut<'a> {
    subject: SubjectRef,
    words: Vec<&'a AtomicU64>,
}

fn paged_out(test: impl FnOnce(&PagedOut)) {
    let fixture = fixture();
    let subject = SubjectRef::spawn(&fixture.enclave, PAGES, 4, UNIT, 0).unwrap();
    subject.write(0, PAGES * PAGE, 1, Via::CACHE).wait().unwrap().unwrap();
    subject.evict().wait().unwrap();
    // Nothing but ciphertext is so long a run of words that are not zero.
    let region = Region::of(&fixture.runtime);
    let mut words = Vec::from_iter(region.resident_pages().into_iter().flatten());
    let dense = |run: &[&AtomicU64]| run.iter().all(|word| word.load(Relaxed) != 0);
    words.drain(..words.windows(PAGES * STRIDE).position(dense).expect("the ciphertext"));
    words.truncate(PAGES * STRIDE);
    test(&PagedOut { subject, words });
}

/// The words of a unit's ciphertext, and then those of its tag.
fn unit(number: usize) -> Vec<usize> {
    let (page, within) = (number / 4 * STRIDE, number % 4);
    let (text, tag) = (page + within * UNIT / 8, page + PAGE / 8 + 2 * within);
    (text..text + UNIT / 8).chain(tag..tag + 2).collect()
}

fn units(numbers: Range<usize>) -> Vec<usize> {
    numbers.flat_map(unit).collect()
}

impl PagedOut<'_> {
    fn copy(&self, places: &[usize]) -> Vec<u64> {
        places.iter().map(|&place| self.words[place].load(Relaxed)).collect()
    }

    fn paste(&self, places: &[usize], words: &[u64]) {
        places.iter().zip(words).for_each(|(&place, &word)| self.words[place].store(word, Relaxed));
    }

    fn write(&self, numbers: Range<usize>, add: u8, via: u8) {
        let (offset, len) = (numbers.start * UNIT, numbers.len() * UNIT);
        self.subject.write(offset, len, add, via).wait().unwrap().unwrap();
        self.subject.evict().wait().unwrap();
    }

    /// Fails unless just these units are refused, and every other holds the marker plus `add`.
    #[track_caller]
    fn assert_damaged(&self, damaged: &[usize], add: u8) {
        for via in [Via::DIRECT, Via::CACHE, Via::GUARD] {
            for number in 0..UNITS {
                let reach = if via == Via::GUARD { 4 } else { 1 };
                let refused = damaged.iter().any(|bad| bad / reach == number / reach);
                let expected = if refused { Err(Error::Altered.to_string()) } else { Ok(true) };
                let read = self.subject.holds(number * UNIT + 3, 1000, add, via).wait().unwrap();
                assert_eq!(read, expected, "unit {number}, way {via}");
            }
        }
        self.subject.evict().wait().unwrap();
    }
}

#[test]
fn any_altered_bit_is_an_error_for_its_unit_alone() {
    paged_out(|paged_out| {
        let mut random = Rng::with_seed(1);
        for round in 0..24 {
            let number = random.usize(..UNITS);
            let place = unit(number)[if round < 4 { 128 + round % 2 } else { random.usize(..128) }];
            let bit = 1 << random.u32(..64);
            paged_out.words[place].fetch_xor(bit, Relaxed);
            paged_out.assert_damaged(&[number], 1);
            paged_out.words[place].fetch_xor(bit, Relaxed);
        }
        paged_out.assert_damaged(&[], 1);
        paged_out.paste(&unit(9), &[0; 130]);
        paged_out.assert_damaged(&[9], 1);
    });
}

#[test]
fn swapped_units_and_pages_are_errors_though_they_hold_the_same_bytes() {
    paged_out(|paged_out| {
        for (a, b) in [(0..1, 1..2), (2..3, 6..7), (8..12, 20..24)] {
            let (here, there) = (units(a.clone()), units(b.clone()));
            let (ours, theirs) = (paged_out.copy(&here), paged_out.copy(&there));
            paged_out.paste(&here, &theirs);
            paged_out.paste(&there, &ours);
            paged_out.assert_damaged(&Vec::from_iter(a.chain(b)), 1);
            paged_out.paste(&here, &ours);
            paged_out.paste(&there, &theirs);
        }
    });
}

#[test]
fn rolling_back_a_page_or_part_of_one_is_an_error() {
    paged_out(|paged_out| {
        for via in [Via::CACHE, Via::DIRECT, Via::GUARD] {
            // Each runs to the end of a page, as the guard does.
            for numbers in [4..8, 15..16] {
                let (places, before) = (units(numbers.clone()), paged_out.copy(&units(0..UNITS)));
                let old = paged_out.copy(&places);
                paged_out.write(numbers.clone(), 1, via);
                // Everything goes back, but only what was written differs.
                assert!(paged_out.copy(&places).iter().zip(&old).all(|(new, old)| new != old));
                paged_out.paste(&units(0..UNITS), &before);
                paged_out.assert_damaged(&Vec::from_iter(numbers.clone()), 1);
                // Writing a whole unit needs nothing of what it held.
                paged_out.write(numbers, 1, Via::CACHE);
                paged_out.assert_damaged(&[], 1);
            }
        }
    });
}

#[test]
fn a_partial_write_does_not_make_a_damaged_unit_good() {
    paged_out(|paged_out| {
        paged_out.words[unit(5)[100]].fetch_xor(1, Relaxed);
        for via in [Via::CACHE, Via::DIRECT, Via::GUARD] {
            let refused = paged_out.subject.write(5 * UNIT, 8, 1, via).wait().unwrap();
            assert_eq!(refused, Err(Error::Altered.to_string()));
        }
        paged_out.write(4..5, 1, Via::CACHE);
        paged_out.assert_damaged(&[5], 1);
    });
}

#[test]
fn what_a_page_held_before_it_was_freed_cannot_be_replayed() {
    paged_out(|paged_out| {
        let (places, all) = (units(0..UNITS), Vec::from_iter(0..UNITS));
        let old = paged_out.copy(&places);
        paged_out.subject.renew(PAGES).wait().unwrap().unwrap();
        assert_eq!(paged_out.subject.holds(0, PAGE, 1, Via::CACHE).wait(), Ok(Ok(false)));
        paged_out.write(0..UNITS, 1, Via::CACHE);
        // The same bytes in the same place: a nonce used again would show as the same ciphertext.
        assert!(paged_out.copy(&places).iter().zip(&old).all(|(new, old)| new != old));
        paged_out.paste(&places, &old);
        paged_out.assert_damaged(&all, 1);
    });
}

#[test]
fn two_stores_have_different_keys() {
    let mut first = Vec::new();
    paged_out(|paged_out| first = paged_out.copy(&unit(0)));
    paged_out(|paged_out| assert_ne!(paged_out.copy(&unit(0)), first));
}

#[test]
fn damage_to_a_shared_page_does_not_stop_new_allocations() {
    paged_out(|paged_out| {
        paged_out.subject.renew(0).wait().unwrap().unwrap();
        paged_out.subject.keep(20, 64).wait().unwrap();
        paged_out.subject.evict().wait().unwrap();
        paged_out.words[unit(1)[0]].fetch_xor(1, Relaxed);
        assert_eq!(paged_out.subject.readable().wait(), Ok(16));
        assert_eq!(paged_out.subject.keep(100, 64).wait(), Ok((100, None)));
        assert_eq!(paged_out.subject.readable().wait(), Ok(116));
        paged_out.subject.release(0).wait().unwrap();
        assert_eq!(paged_out.subject.sizes().wait().unwrap().0, 0);
    });
}

#[test]
fn a_host_that_flips_bits_during_reads_gets_errors_and_never_wrong_data() {
    paged_out(|paged_out| {
        let (done, words) = (AtomicBool::new(false), &paged_out.words);
        let (mut reads, mut refused, mut wrong) = (0, 0, 0);
        thread::scope(|scope| {
            scope.spawn(|| {
                let mut random = Rng::with_seed(2);
                while !done.load(Relaxed) {
                    let word = words[random.usize(..words.len())];
                    word.fetch_xor(1, Relaxed);
                    thread::yield_now();
                    word.fetch_xor(1, Relaxed);
                }
            });
            while (reads < 200 || refused < 20) && wrong == 0 {
                match paged_out.subject.holds(0, PAGES * PAGE, 1, reads as u8 % 2).wait() {
                    Ok(Ok(true)) => {}
                    Ok(Err(_)) => refused += 1,
                    _ => wrong += 1,
                }
                reads += 1;
            }
            done.store(true, Relaxed);
        });
        assert_eq!(wrong, 0);
        paged_out.assert_damaged(&[], 1);
    });
}

#[test]
fn the_marker_never_appears_in_untrusted_memory() {
    let fixture = fixture();
    let region = Region::of(&fixture.runtime);
    let marker = u64::from_le_bytes(MARKER);
    let seen = || {
        let mut words = region.resident_pages().into_iter().flatten();
        words.any(|word| {
            let word = word.load(Relaxed);
            word != 0 && (0..8).any(|bytes| word == marker.rotate_left(8 * bytes))
        })
    };
    let subject = SubjectRef::spawn(&fixture.enclave, 64, 4, UNIT, 0).unwrap();
    thread::scope(|scope| {
        let work = scope.spawn(|| {
            for round in 0..60 {
                let (via, len) = (round as u8 % 3, [63 * PAGE, 63 * PAGE, 3000][round % 3]);
                subject.write(round, len, 0, via).wait().unwrap().unwrap();
                assert_eq!(subject.holds(round, len, 0, via).wait(), Ok(Ok(true)));
                subject.keep(10, 30 * round).wait().unwrap();
            }
            subject.evict().wait().unwrap();
        });
        while !work.is_finished() {
            assert!(!seen());
        }
    });
    assert!(!seen());
    subject.leak().wait().unwrap();
    assert!(seen(), "the search cannot find even a marker in the clear");
}
