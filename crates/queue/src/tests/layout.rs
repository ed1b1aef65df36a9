//! The bounds of the region, and what lies where in it.

use crate::region::access::{Offset, Padding};
use crate::region::layout::{
    INDEX_BITS, RECORD_TABLE, RECORD_WORDS, RUNTIME_SEGMENTS, SEGMENT_CLASSES,
};
use crate::{Layout, Limits, Region, MAX_THREADS, SIDES};

const SMALLEST: Limits = Limits { memory: Limits::MIN_MEMORY, payload: 0, capacity: 1 };

/// The extreme limits, and some between.
fn layouts() -> impl Iterator<Item = Layout> {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..500).map(move |_| {
        let mut pick = |least, max| [least, max, rng.usize(least..=max)][rng.usize(..3)];
        let memory = pick(Limits::MIN_MEMORY, Limits::MAX_MEMORY);
        let payload = pick(0, Limits::MAX_PAYLOAD.min(memory / 2));
        Layout::new(Limits { memory, payload, capacity: pick(1, Limits::MAX_CAPACITY) }).unwrap()
    })
}

#[test]
fn a_region_refuses_a_bad_range() {
    let mut memory = [0_u64; 8];
    let base = memory.as_mut_ptr() as usize;
    // SAFETY: the result is dropped unused.
    let takes = |base: usize, words| unsafe { Region::new(base as *mut u8, words) }.is_some();
    assert!(takes(base, 8));
    let bad = [(0, 8), (base + 4, 4), (base, 0), (base, 6), (base, 1 << 60), (base, 1 << 61)];
    for (base, words) in bad.into_iter().chain([(usize::MAX - 7, 2)]) {
        assert!(!takes(base, words), "{words} words at {base:#x}");
    }
}

#[test]
fn a_copy_past_the_end_wraps_within_the_region() {
    let mut memory = [0_u64; 128];
    // SAFETY: `memory` outlives the region, and is not otherwise used until the region's last use.
    let region = unsafe { Region::new(memory.as_mut_ptr().cast(), 64) }.unwrap();
    region.write(Offset(usize::MAX - 3), 0, &[0xff; 512], Padding::Zero);
    assert_eq!(memory, *[[u64::MAX; 64], [0; 64]].concat());
}

#[test]
fn limits_out_of_range_are_refused() {
    for limits in [
        Limits { memory: Limits::MIN_MEMORY - 1, ..SMALLEST },
        Limits { memory: Limits::MAX_MEMORY + 1, ..SMALLEST },
        Limits { payload: Limits::MIN_MEMORY / 2 + 1, ..SMALLEST },
        Limits { payload: Limits::MAX_PAYLOAD + 1, memory: Limits::MAX_MEMORY, ..SMALLEST },
        Limits { capacity: 0, ..SMALLEST },
        Limits { capacity: Limits::MAX_CAPACITY + 1, ..SMALLEST },
    ] {
        assert!(Layout::new(limits).is_none(), "{limits:?}");
    }
}

#[test]
fn no_two_parts_of_a_layout_overlap() {
    for layout in layouts() {
        let mut parts = vec![(RECORD_TABLE.0, MAX_THREADS * RECORD_WORDS), (layout.words(), 0)];
        for class in layout.classes() {
            let count = class.count as usize;
            parts.extend([(class.links.0, count), (class.arena.0, count * class.words)]);
            let bitmaps =
                [0, 1, SIDES as u32 - 1].map(|side| layout.held_bitmap(side).0 + class.held_offset);
            parts.extend(bitmaps.map(|start| (start, count.div_ceil(64))));
        }
        parts.sort_unstable();
        assert_eq!(parts.last(), Some(&(layout.words(), 0)));
        assert!(parts.windows(2).all(|two| two[0].0 + two[0].1 <= two[1].0));
        let largest = layout.payload_class(layout.limits().payload);
        assert!(largest.count != 0 && largest.bytes() >= layout.limits().payload);
    }
}

#[test]
fn no_arena_runs_out_before_the_memory_limit_does() {
    for layout in layouts() {
        for class in layout.classes().filter(|class| class.count < (1 << INDEX_BITS) - 1) {
            let needed = layout.limits().memory
                + match class.number {
                    0 => RUNTIME_SEGMENTS * class.bytes(),
                    number if number < SEGMENT_CLASSES => 0,
                    _ => layout.largest_block(),
                };
            assert!(class.count as usize >= needed / class.bytes(), "{:?}", layout.limits());
        }
    }
}
