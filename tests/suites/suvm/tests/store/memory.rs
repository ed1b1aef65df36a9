//! What a store takes of the heap and of the region.

use fastsgx_host::Backend;
use fastsgx_suvm::Error;
use suvm_enclave::{SubjectRef, Via};
use test_helpers::{in_child, patient, Counting};

use crate::{Fixture, PAGE};

#[global_allocator]
static HEAP: Counting = Counting;

#[test]
fn five_times_the_heap_is_kept_with_bookkeeping_under_one_percent() {
    in_child("memory::five_times_the_heap_is_kept_with_bookkeeping_under_one_percent", || {
        let fixture = Fixture::new();
        // The runtime allocates for its first actor.
        let _first = SubjectRef::spawn(&fixture.enclave, 0, 1, 2048, 0).unwrap();
        // 129 is just too large for a size of slot, and 32,769 for a slab.
        for (count, len) in [(64_000, 1000), (64, 1 << 20), (2000, 32_769), (300_000, 129)] {
            let before = HEAP.bytes();
            let subject = SubjectRef::spawn(&fixture.enclave, 0, 512, PAGE, 0).unwrap();
            assert_eq!(subject.keep(count, len).wait(), Ok((count, None)));
            assert_eq!(subject.readable().wait(), Ok(count));
            let (_, cached, bookkeeping, _) = subject.sizes().wait().unwrap();
            assert!(bookkeeping < count * len / 100, "{bookkeeping} for {count} of {len}");
            if fixture.runtime.backend() == Backend::Embedded {
                let measured = HEAP.bytes() - before - cached - 24 * count;
                assert!(measured.abs_diff(bookkeeping) < 16 << 10, "{measured}, not {bookkeeping}");
            }
            subject.release(0).wait().unwrap();
            assert!(subject.sizes().wait().unwrap().2 < bookkeeping / 2);
            fastsgx::Handle::stop(&subject).wait().unwrap();
            if fixture.runtime.backend() == Backend::Embedded {
                test_helpers::until("the store is freed", || HEAP.bytes() < before + (64 << 10));
            }
        }
    });
}

#[test]
fn a_full_region_refuses_pages_and_still_has_room_for_messages() {
    // Buffers are small here, so the store needs many.
    let fixture = Fixture::with(patient().region_bytes(16 << 20).max_message_bytes(100_000));
    let subject = SubjectRef::spawn(&fixture.enclave, 0, 8, 2048, 2 << 20).unwrap();
    let (made, error) = subject.keep(1000, 50_000).wait().unwrap();
    assert_eq!(error, Some(Error::RegionExhausted.to_string()));
    assert!(made > 200, "{made}");
    assert_eq!(subject.renew(1000).wait(), Ok(Err(Error::RegionExhausted.to_string())));

    let me = fixture.runtime.worker().unwrap();
    let buffers = Vec::from_iter((0..).map_while(|_| me.buffer(64 << 10).ok()));
    assert!((32..64).contains(&buffers.len()), "{}", buffers.len());
    drop(buffers);
    assert_eq!(subject.readable().wait(), Ok(made));

    subject.release(0).wait().unwrap();
    assert!(fixture.runtime.stats().region_bytes < 1 << 20);
    subject.renew(1000).wait().unwrap().unwrap();
    subject.write(999 * PAGE, PAGE, 0, Via::DIRECT).wait().unwrap().unwrap();
}

#[test]
fn a_cache_that_is_larger_than_the_heap_leaves_room_for_the_rest_of_the_enclave() {
    let name =
        "memory::a_cache_that_is_larger_than_the_heap_leaves_room_for_the_rest_of_the_enclave";
    in_child(name, || {
        let fixture = Fixture::new();
        test_helpers::use_one_worker(&fixture.enclave);
        let subject = SubjectRef::spawn(&fixture.enclave, 4096, 4096, PAGE, 0).unwrap();
        HEAP.ration(11 << 20);
        for page in 0..4096 {
            subject.write(page * PAGE, 8, 0, Via::CACHE).wait().unwrap().unwrap();
        }
        assert!(subject.sizes().wait().unwrap().1 < 12 << 20);
        // Its handler makes a vector of that length.
        assert_eq!(subject.write(0, 4 * PAGE, 0, Via::CACHE).wait(), Ok(Ok(())));
    });
}

#[test]
fn freeing_needs_no_heap() {
    in_child("memory::freeing_needs_no_heap", || {
        let fixture = Fixture::new();
        test_helpers::use_one_worker(&fixture.enclave);
        let subject = SubjectRef::spawn(&fixture.enclave, 4096, 1, PAGE, 0).unwrap();
        HEAP.ration(4 << 10);
        subject.truncate(2048).wait().unwrap();
    });
}
