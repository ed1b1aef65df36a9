//! Keeping a reserve in the heap, for the small allocations that cannot fail gracefully.
//!
//! Whatever takes memory at the host's request, and keeps it, first shows that the reserve is there.

use alloc::vec::Vec;

const RESERVE: usize = 128 << 10;

/// Whether the heap can give `bytes`, and the reserve besides.
pub fn has_room(bytes: usize) -> bool {
    let mut probe = Vec::<u8>::new();
    let room = probe.try_reserve_exact(bytes.saturating_add(RESERVE)).is_ok();
    // Or the compiler may drop the allocation, and assume that it succeeded.
    core::hint::black_box(&mut probe);
    room
}

/// `len` values, unless the heap has no room. This alone does not spare the reserve.
pub fn filled<T>(len: usize, value: impl FnMut() -> T) -> Option<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(len).ok()?;
    values.resize_with(len, value);
    Some(values)
}
