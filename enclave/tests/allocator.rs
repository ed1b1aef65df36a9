//! `ReservingAllocator` in a plain process, over an allocator that runs out on demand.

#![allow(unsafe_code)]

use std::alloc::{self, GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::SeqCst};
use std::sync::Mutex;
use std::thread;

use fastrand::Rng;
use fastsgx::__private::backend::reserve_last_resort;
use fastsgx::__private::extension::heap;
use fastsgx_enclave::ReservingAllocator;

#[global_allocator]
static HEAP: ReservingAllocator<Rationed> = ReservingAllocator::new(Rationed);

/// What is left for the threads that are [`inside`].
static ROOM: AtomicIsize = AtomicIsize::new(0);
const PLENTY: isize = 1 << 30;

thread_local! {
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
    /// While set, this thread gets nothing, as if others had taken all the room.
    static IS_REFUSED: Cell<bool> = const { Cell::new(false) };
}

struct Rationed;

// SAFETY: a call is refused, or passed on as it is.
unsafe impl GlobalAlloc for Rationed {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let take = |room| Some(room - layout.size() as isize).filter(|&left| left >= 0);
        if IS_INSIDE.get() && (IS_REFUSED.get() || ROOM.fetch_update(SeqCst, SeqCst, take).is_err())
        {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if IS_INSIDE.get() {
            ROOM.fetch_add(layout.size() as isize, SeqCst);
        }
        // SAFETY: `alloc` got the block from `System`.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Runs `work` with this thread's allocations rationed. It may panic only on memory that it can get.
fn inside<T>(work: impl FnOnce() -> T) -> T {
    IS_INSIDE.set(true);
    let result = work();
    IS_INSIDE.set(false);
    result
}

/// Runs a test alone with `room`, and checks that it gives all of that back.
fn with_room(room: isize, test: impl FnOnce()) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    ROOM.store(room, SeqCst);
    test();
    assert_eq!(ROOM.load(SeqCst), room, "a block has leaked");
}

fn on_another_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(|| inside(work)).join().unwrap())
}

fn bytes(len: usize) -> Option<Vec<u8>> {
    black_box(heap::filled(len, || 7))
}

#[test]
fn reserved_room_is_for_its_thread_alone_and_not_for_a_later_reservation() {
    with_room(100 << 10, || {
        let room = inside(|| heap::reserve(90 << 10)).unwrap();
        assert!(on_another_thread(|| bytes(10 << 10).is_none()));
        assert!(inside(|| heap::reserve(10 << 10).is_err()));
        // What is freed can be used again.
        assert!(inside(|| (0..10).all(|_| bytes(90 << 10).is_some())));
        inside(|| drop(room));
    });
}

#[test]
fn an_allocation_outlives_its_reservation_and_the_rest_of_the_room_is_not_lost() {
    with_room(100 << 10, || {
        let kept =
            inside(|| heap::reserve(90 << 10).map(|_room| bytes(10 << 10))).unwrap().unwrap();
        assert!(on_another_thread(|| bytes(80 << 10).is_some()));
        assert!(on_another_thread(
            || heap::reserve(70 << 10).is_ok_and(|_room| bytes(70 << 10).is_some())
        ));
        assert_eq!(kept, [7; 10 << 10]);
        on_another_thread(|| drop(kept));
    });
}

#[test]
fn one_thread_at_a_time_has_a_last_resort_in_a_heap_with_no_room() {
    with_room(0, || {
        let allocate = || reserve_last_resort(8 << 10).and_then(|_room| bytes(6 << 10));
        // What one thread leaves behind does not keep the next one out.
        let kept = inside(allocate).unwrap();
        let room = inside(|| reserve_last_resort(8 << 10)).unwrap();
        assert!(on_another_thread(|| allocate().is_none()));
        drop(room);
        assert!(on_another_thread(|| bytes(1).is_none() && allocate().is_some()));
        inside(|| drop(kept));
    });
}

#[test]
fn a_check_of_the_heap_never_fails_another_threads_allocation() {
    with_room(200 << 10, || {
        let is_over = AtomicBool::new(false);
        let check = || {
            while !is_over.load(SeqCst) {
                black_box((heap::has_room(0), heap::reserve_to_keep(100 << 10).is_ok()));
            }
        };
        let allocate = || black_box(Vec::<u8>::new()).try_reserve_exact(150 << 10).is_ok();
        let failures = thread::scope(|scope| {
            scope.spawn(|| inside(check));
            let failures = inside(|| (0..200_000).filter(|_| !allocate()).count());
            is_over.store(true, SeqCst);
            failures
        });
        assert_eq!(failures, 0);
    });
}

/// An allocation, every byte of which is `fill`.
struct Filled {
    start: *mut u8,
    layout: Layout,
    fill: u8,
}

// SAFETY: it owns its bytes.
unsafe impl Send for Filled {}

impl Filled {
    fn new(random: &mut Rng) -> Option<Self> {
        let layout = Layout::from_size_align(random.usize(1..600), 1 << random.u8(..9)).unwrap();
        // SAFETY: the size is not 0.
        let start = unsafe { alloc::alloc_zeroed(layout) };
        let mut filled = (!start.is_null()).then(|| Self { start, layout, fill: 0 })?;
        filled.refill(layout.size(), random.u8(1..));
        Some(filled)
    }

    /// Checks the first `len` bytes, and then overwrites all.
    fn refill(&mut self, len: usize, fill: u8) {
        // SAFETY: the allocation has this size, and its first `len` bytes have been written.
        let is_intact = unsafe {
            let is_intact =
                std::slice::from_raw_parts(self.start, len).iter().all(|&it| it == self.fill);
            self.start.write_bytes(fill, self.layout.size());
            is_intact
        };
        self.fill = fill;
        if !is_intact || self.start as usize % self.layout.align() != 0 {
            IS_INSIDE.set(false);
            panic!("an allocation of {:?} is damaged or misaligned", self.layout);
        }
    }

    fn resize(&mut self, size: usize) {
        // SAFETY: the layout is the allocation's own, and the size is not 0.
        let start = unsafe { alloc::realloc(self.start, self.layout, size) };
        if !start.is_null() {
            let kept = size.min(self.layout.size());
            self.start = start;
            self.layout = Layout::from_size_align(size, self.layout.align()).unwrap();
            self.refill(kept, self.fill);
        }
    }
}

impl Drop for Filled {
    fn drop(&mut self) {
        self.refill(self.layout.size(), 0xff);
        // SAFETY: the layout is the allocation's own.
        unsafe { alloc::dealloc(self.start, self.layout) }
    }
}

#[test]
fn threads_that_reserve_and_share_allocations_in_a_full_heap_keep_their_bytes() {
    with_room(PLENTY, || {
        let shared = [(); 200].map(|()| Mutex::new(None::<Filled>));
        // Returns how many allocations failed although they were reserved.
        let churn = |seed| {
            let (mut random, mut failures) = (Rng::with_seed(seed), 0);
            for _ in 0..5000 {
                IS_REFUSED.set(random.bool());
                let room = heap::reserve(8 << 10);
                IS_REFUSED.set(random.u8(..8) != 0);
                for _ in 0..random.u8(..8) {
                    let mut entry = shared[random.usize(..shared.len())].lock().unwrap();
                    match &mut *entry {
                        Some(filled) if random.bool() => filled.resize(random.usize(1..600)),
                        Some(_) => *entry = None,
                        None => {
                            *entry = Filled::new(&mut random);
                            failures += usize::from(room.is_ok() && entry.is_none());
                        }
                    }
                }
            }
            failures
        };
        thread::scope(|scope| {
            let threads = [0, 1, 2].map(|seed| scope.spawn(move || inside(|| churn(seed))));
            assert_eq!(threads.map(|thread| thread.join().unwrap()), [0; 3]);
        });
        inside(|| drop(shared));
    });
}
