//! Asking the heap before an allocation that cannot fail gracefully, such as `Box::new`.
//!
//! A function that returns a `Result` calls [`check_room`] just before it makes one. Whatever takes
//! memory at the host's request, and keeps it, also shows that a reserve is left, with [`has_room`].
//! The reserve is for the user's own code, and for what other threads take meanwhile.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::future::Future;
use core::mem::size_of;
use core::pin::Pin;

use crate::{Error, Result};

const RESERVE: usize = 128 << 10;
/// Enough for a few boxes of the runtime's own, or for one insertion into a `BTreeMap`.
const SMALL_ALLOCATIONS: usize = 4 << 10;

/// A future on the heap.
pub type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;

fn can_give(bytes: usize) -> bool {
    let mut probe = Vec::<u8>::new();
    let room = probe.try_reserve_exact(bytes).is_ok();
    // Or the compiler may drop the allocation, and assume that it succeeded.
    core::hint::black_box(&mut probe);
    room
}

/// Whether the heap can give `bytes`, and the reserve besides.
pub fn has_room(bytes: usize) -> bool {
    can_give(bytes.saturating_add(RESERVE))
}

/// Fails unless the heap can give `bytes`, and a few small allocations besides.
pub fn check_room(bytes: usize) -> Result<()> {
    can_give(bytes.saturating_add(SMALL_ALLOCATIONS)).then_some(()).ok_or(Error::OutOfMemory)
}

/// `len` values, unless the heap has no room. This alone does not spare the reserve.
pub fn filled<T>(len: usize, value: impl FnMut() -> T) -> Option<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(len).ok()?;
    values.resize_with(len, value);
    Some(values)
}

/// As `Box::new`, unless the heap has no room.
#[inline(never)]
pub fn boxed<T>(value: T) -> Result<Box<T>> {
    check_room(size_of::<T>())?;
    Ok(Box::new(value))
}

/// As [`boxed`], for a value that is made without allocating. It is on the stack only once, and only
/// within this call. After an error, `make` has not run.
#[inline(never)]
pub fn boxed_with<T>(make: impl FnOnce() -> T) -> Result<Box<T>> {
    check_room(size_of::<T>())?;
    Ok(Box::new(make()))
}

/// As [`boxed_with`], for a future.
pub fn pinned<F: Future + Send + 'static>(
    make: impl FnOnce() -> F,
) -> Result<BoxFuture<F::Output>> {
    Ok(Box::into_pin(boxed_with(make)?))
}
