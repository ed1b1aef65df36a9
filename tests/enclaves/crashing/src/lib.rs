//! An enclave that crashes on request. It has 4 MiB of heap, and the default 256 KiB of stack.

#![no_std]
#![allow(unsafe_code)]

extern crate alloc;

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use core::hint::{black_box, spin_loop};
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use spin::mutex::SpinMutex;

/// Each method ends its enclave, given a large enough number.
#[fastsgx::interface]
pub trait Crasher {
    /// Returns `word`.
    async fn echo(&self, word: u64) -> u64;
    /// Takes so many KiB of stack, and returns that number.
    async fn recurse(&self, kib: u32) -> u32;
    /// Recurses for ever, with a log record at each level.
    async fn recurse_in_logger(&self);
    /// Spins so many times. Then recurses for ever, with a call of `malloc` at each level.
    async fn recurse_in_malloc(&self, spins: u32);
    /// Takes a lock, waits until a call of `contend` wants it, and panics or overflows the stack.
    async fn fail_under_lock(&self, panic: bool);
    /// Spins until `fail_under_lock` has the lock, and then spins on that.
    async fn contend(&self);
    /// Allocates and frees, for ever.
    async fn churn(&self);
    /// Writes to an address that is not mapped.
    async fn write_wildly(&self);
    /// Writes to memory that may only be read.
    async fn write_to_constant(&self);
    /// Executes an illegal instruction.
    async fn execute_illegally(&self);
    /// Keeps `count` more blocks of `len` bytes.
    async fn keep_blocks(&mut self, count: usize, len: usize);
    /// Keeps blocks of 64 KiB until there is no room, then frees them and returns how many there were.
    async fn measure_heap(&self) -> usize;
    /// Keeps a list of so many nodes, whose destructor recurses, until the enclave is unloaded.
    async fn keep_list(&self, nodes: usize);
    /// Panics, with so many KiB of stack in use.
    async fn panic_at(&self, kib: u32);
}

/// The one [`Crasher`].
#[derive(Default)]
pub struct CrasherActor(Vec<Vec<u8>>);

#[derive(Default)]
struct Contention {
    lock: SpinMutex<()>,
    wanted: AtomicBool,
}

#[derive(Default)]
struct List(Option<Box<List>>);

#[inline(never)]
fn descend(kib: u32, at_bottom: fn()) -> u32 {
    let mut frame = [1_u8; 960];
    black_box(&mut frame);
    if kib == 0 {
        at_bottom();
        return 0;
    }
    descend(kib - 1, at_bottom) + u32::from(black_box(&frame)[0])
}

/// Small frames, so that the deepest is always the allocator's. The size is past any per-thread cache.
#[inline(never)]
fn descend_in_malloc(depth: u64) -> u64 {
    drop(black_box(Vec::<u8>::with_capacity(black_box(5000))));
    match black_box(depth) {
        u64::MAX => 0,
        depth => black_box(descend_in_malloc(depth + 1)) + 1,
    }
}

#[inline(never)]
fn descend_in_logger(depth: u64) -> u64 {
    log::info!("at depth {:?}", Some(Some(depth)));
    match black_box(depth) {
        u64::MAX => 0,
        depth => black_box(descend_in_logger(depth + 1)) + 1,
    }
}

impl Crasher for CrasherActor {
    async fn echo(&self, word: u64) -> u64 {
        word
    }

    async fn recurse(&self, kib: u32) -> u32 {
        descend(kib, || ())
    }

    async fn recurse_in_logger(&self) {
        descend_in_logger(0);
    }

    async fn recurse_in_malloc(&self, spins: u32) {
        (0..spins).for_each(|_| spin_loop());
        descend_in_malloc(0);
    }

    async fn fail_under_lock(&self, panic: bool) {
        let contention = fastsgx::local::<Contention>().unwrap();
        let _held = contention.lock.lock();
        while !contention.wanted.load(SeqCst) {
            spin_loop();
        }
        assert!(!panic, "under the lock");
        descend(u32::MAX, || ());
    }

    async fn contend(&self) {
        let contention = fastsgx::local::<Contention>().unwrap();
        while !contention.lock.is_locked() {
            spin_loop();
        }
        contention.wanted.store(true, SeqCst);
        drop(contention.lock.lock());
    }

    async fn churn(&self) {
        while black_box(true) {
            drop(black_box(Vec::<u8>::with_capacity(5000)));
        }
    }

    async fn write_wildly(&self) {
        // SAFETY: none. The fault is what is asked for.
        unsafe { black_box(4096 as *mut u64).write_volatile(1) }
    }

    async fn write_to_constant(&self) {
        // SAFETY: as above.
        unsafe { black_box("constant".as_ptr()).cast_mut().write_volatile(1) }
    }

    async fn execute_illegally(&self) {
        // SAFETY: as above.
        unsafe { core::arch::asm!("ud2") }
    }

    async fn keep_blocks(&mut self, count: usize, len: usize) {
        (0..count).for_each(|_| self.0.push(vec![1; len]));
    }

    async fn measure_heap(&self) -> usize {
        let mut blocks = Vec::<Vec<u8>>::with_capacity(1000);
        while blocks.len() < 1000 {
            let mut block = Vec::new();
            if block.try_reserve_exact(64 << 10).is_err() {
                break;
            }
            blocks.push(black_box(block));
        }
        blocks.len()
    }

    async fn keep_list(&self, nodes: usize) {
        let list = (0..nodes).fold(List(None), |rest, _| List(Some(Box::new(rest))));
        fastsgx::local::<SpinMutex<List>>().unwrap().lock().0 = list.0;
    }

    async fn panic_at(&self, kib: u32) {
        descend(kib, || panic!("deep down"));
    }
}

fastsgx::enclave! { actors: [CrasherActor as Crasher] }
