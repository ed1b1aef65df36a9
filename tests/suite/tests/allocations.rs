//! Counts the allocations of the whole process, so this binary holds one test.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fastsgx::{Filter, Message};
use probe::{command::*, pattern};
use suite::{in_child, Rig};

static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);

struct Counting;

// SAFETY: every call is passed on to the system's allocator as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `alloc` got the block from `System`.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn one_of_each(rig: &mut Rig, bytes: &[u8], copy: &mut Vec<u8>, echoes: &mut Vec<Message>) {
    rig.assert_usable();
    for len in [20, 1000, bytes.len()] {
        rig.call(COPY, &bytes[..len]).bytes.copy_into(copy).unwrap();
        assert!(*copy == bytes[..len]);
        let mut buffer = rig.me.buffer(len).unwrap();
        buffer.append(copy).unwrap();
        assert_eq!(rig.call(ECHO, buffer).bytes.len(), len);
    }
    rig.me.send(rig.id, BATCH, 40).unwrap();
    rig.me.send_batch(rig.id, &mut [(ECHO, &bytes[..100]); 40]).unwrap();
    while echoes.len() < 40 {
        rig.me.recv_batch(Filter::ANY, echoes, 40).unwrap();
    }
    echoes.clear();
}

#[test]
fn a_message_costs_no_allocation_in_steady_state() {
    in_child("a_message_costs_no_allocation_in_steady_state", || {
        let (mut rig, bytes) = (Rig::new(1), pattern(20_000));
        let (mut copy, mut echoes) = (Vec::new(), Vec::with_capacity(100));
        (0..500).for_each(|_| one_of_each(&mut rig, &bytes, &mut copy, &mut echoes));
        let before = ALLOCATIONS.load(Relaxed);
        assert!(before > 0, "the allocator counts nothing");
        (0..5000).for_each(|_| one_of_each(&mut rig, &bytes, &mut copy, &mut echoes));
        assert_eq!(ALLOCATIONS.load(Relaxed) - before, 0);
    });
}
