//! Both SGX2 heap policies, on Intel's own memory manager.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::thread;

use fastsgx::{Cause, Error, Image};
use fastsgx_host::{Enclave, Error as HostError, ImageProblem, Runtime};
use fault_injection_suite::{added_pages, limit_added_pages};
use heap_on_allocation_enclave::BlocksRef;
use test_helpers::{patient, until};

use crate::alone;

const PAGE: usize = 4096;
const MIB: usize = 1 << 20;
const ON_ALLOCATION: &Image = &heap_on_allocation_enclave::ENCLAVE;
const ON_TOUCH: &Image = &heap_on_touch_enclave::ENCLAVE;

struct Loaded {
    blocks: BlocksRef,
    enclave: Enclave,
    _runtime: Runtime,
}

impl Loaded {
    /// An enclave that has a small block under the key 0.
    fn new(image: &Image) -> Self {
        let runtime = patient().build().unwrap();
        let enclave = runtime.load(image).unwrap();
        let blocks = BlocksRef::spawn(&enclave).unwrap();
        let loaded = Self { blocks, enclave, _runtime: runtime };
        assert!(loaded.put(0, 1000));
        loaded
    }

    #[track_caller]
    fn put(&self, key: u32, len: usize) -> bool {
        self.blocks.put(key, len, len).wait().unwrap()
    }

    #[track_caller]
    fn assert_holds(&self, keys: impl IntoIterator<Item = u32>) {
        assert_eq!(self.blocks.intact().wait(), Ok(Vec::from_iter(keys)));
    }

    /// The bytes that the heap counts as committed, once the driver's count agrees.
    #[track_caller]
    fn committed(&self) -> usize {
        /// What the SDK's memory manager commits for its own records.
        const MANAGERS: usize = 64 << 10;
        let mut bytes = 0;
        // Another worker may be in the middle of a fault.
        until("the heap and the driver count the same pages", || {
            bytes = self.blocks.paging().wait().unwrap().0;
            (bytes..=bytes + MANAGERS).contains(&(added_pages() * PAGE))
        });
        bytes
    }

    #[track_caller]
    fn assert_crashed_in(self, call: fastsgx::Result<impl Debug>, cause: Cause) {
        let from = self.enclave.id().into();
        assert_eq!(call.unwrap_err(), Error::Disconnected { from, cause });
        self.enclave.unload().unwrap();
    }
}

#[test]
#[cfg_attr(not(emulated), ignore = "needs the emulation")]
fn pages_come_with_a_block_and_go_with_it_and_the_heaps_size_is_a_limit() {
    alone(|| {
        for (image, commits_untouched) in [(ON_ALLOCATION, true), (ON_TOUCH, false)] {
            let loaded = Loaded::new(image);
            let idle = loaded.committed();
            assert!(idle < 2 * MIB, "{idle}");
            assert_eq!(loaded.blocks.put(1, 16 * MIB, 4 * MIB).wait(), Ok(true));
            let peak = loaded.committed();
            let least = if commits_untouched { 16 * MIB } else { 4 * MIB };
            assert!((least..least + 2 * MIB).contains(&peak), "{peak}");
            let (_, faults, _) = loaded.blocks.paging().wait().unwrap();
            assert_eq!(faults == 0, commits_untouched, "{faults} faults");

            assert!(!loaded.put(2, 48 * MIB));
            loaded.assert_holds([0, 1]);
            loaded.blocks.remove(1).wait().unwrap();
            let after = loaded.committed();
            assert!(after < 2 * MIB, "{after}");
            loaded.enclave.unload().unwrap();
            assert_eq!(added_pages(), 0);
        }
    });
}

#[test]
#[cfg_attr(not(emulated), ignore = "needs the emulation")]
fn workers_that_allocate_and_fault_at_once_keep_their_blocks() {
    alone(|| {
        for image in [ON_ALLOCATION, ON_TOUCH] {
            let loaded = Loaded::new(image);
            loaded.enclave.set_workers(3..=3).unwrap();
            let churn = |seed, blocks: BlocksRef| {
                let (mut random, mut keys) = (fastrand::Rng::with_seed(seed), BTreeSet::new());
                for _ in 0..150 {
                    let (key, len) = (random.u32(..8), random.usize(..MIB) >> random.u8(..8));
                    assert_eq!(blocks.put(key, len, len).wait(), Ok(true));
                    keys.insert(key);
                }
                assert_eq!(blocks.intact().wait(), Ok(Vec::from_iter(keys)));
            };
            thread::scope(|scope| {
                for seed in 0..3 {
                    let blocks = BlocksRef::spawn(&loaded.enclave).unwrap();
                    scope.spawn(move || churn(seed, blocks));
                }
            });
            loaded.assert_holds([0]);
        }
    });
}

#[test]
#[cfg_attr(not(emulated), ignore = "needs the emulation")]
fn a_refused_page_fails_one_allocation_and_nothing_is_lost() {
    alone(|| {
        let loaded = Loaded::new(ON_ALLOCATION);
        assert!(loaded.put(1, 4 * MIB));
        limit_added_pages(added_pages() + 700);
        assert!(!loaded.put(2, 8 * MIB));
        assert!(loaded.blocks.paging().wait().unwrap().2 > 0, "no page was refused");
        assert!(loaded.committed() < 6 * MIB, "pages of the failed block have stayed");
        loaded.assert_holds([0, 1]);

        // With no page for its reserve, the runtime may refuse a call before the actor sees it.
        limit_added_pages(0);
        for _ in 0..3 {
            let put = loaded.blocks.put(2, 8 * MIB, 0).wait();
            assert!(matches!(put, Ok(false) | Err(Error::OutOfMemory)), "{put:?}");
        }
        limit_added_pages(usize::MAX);
        assert!(loaded.put(2, 8 * MIB));
        loaded.assert_holds([0, 1, 2]);
    });
}

#[test]
#[cfg_attr(not(emulated), ignore = "needs the emulation")]
fn a_page_that_is_refused_at_its_first_touch_is_got_from_the_held_ones_or_ends_the_enclave() {
    alone(|| {
        let loaded = Loaded::new(ON_TOUCH);
        // The second block is too large for the pages that the first leaves committed.
        assert!(loaded.put(1, MIB / 2) && loaded.put(2, MIB / 2));
        loaded.blocks.remove(1).wait().unwrap();
        limit_added_pages(added_pages());
        assert_eq!(loaded.blocks.put(3, 8 * MIB, MIB / 4).wait(), Ok(true));
        assert!(loaded.blocks.paging().wait().unwrap().2 > 0, "no page was refused");
        loaded.assert_holds([0, 2, 3]);

        let call = loaded.blocks.put(4, 8 * MIB, 8 * MIB).wait();
        loaded.assert_crashed_in(call, Cause::OutOfMemory);
    });
}

#[test]
#[cfg_attr(not(emulated), ignore = "needs the emulation")]
fn a_released_page_is_not_committed_by_a_stray_read() {
    alone(|| {
        for image in [ON_ALLOCATION, ON_TOUCH] {
            let loaded = Loaded::new(image);
            assert!(loaded.put(1, 4 * MIB));
            let call = loaded.blocks.read_after_free(1).wait();
            loaded.assert_crashed_in(call, Cause::Crashed);
        }
    });
}

#[test]
#[cfg_attr(not(emulated), ignore = "needs the emulation")]
fn without_sgx2_only_an_image_that_needs_it_is_refused() {
    alone(|| {
        fault_injection_suite::set_sgx2(false);
        let mut fixture = core_suite::WorkerFixture::new(1);
        fixture.assert_usable();
        let error = fixture.runtime.load(ON_ALLOCATION).unwrap_err();
        let is_named = matches!(error, HostError::Image { problem: ImageProblem::NeedsSgx2, .. });
        assert!(is_named, "{error}");
    });
}
