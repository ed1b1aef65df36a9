//! Taking from the enclave's heap without ending the enclave when it is full.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::size_of;

use fastsgx::__private::extension::heap;

use crate::{Error, Result};

fn check_room(bytes: usize) -> Result<()> {
    heap::has_room(bytes).then_some(()).ok_or(Error::OutOfMemory)
}

/// Allocates values that the store does not keep. They may use the runtime's reserve of heap.
pub(crate) fn temporary<T>(len: usize, value: impl FnMut() -> T) -> Result<Box<[T]>> {
    heap::filled(len, value).map(Vec::into_boxed_slice).ok_or(Error::OutOfMemory)
}

/// Allocates values that the store keeps. They must leave the runtime's reserve free.
pub(crate) fn filled<T>(len: usize, value: impl FnMut() -> T) -> Result<Box<[T]>> {
    temporary(len, value).and_then(|values| check_room(0).map(|()| values))
}

pub(crate) fn array<T, const N: usize>(value: impl FnMut() -> T) -> Result<Box<[T; N]>> {
    filled(N, value)?.try_into().map_err(|_| Error::OutOfMemory)
}

/// Makes room for `more`. It grows by an eighth, since doubling would double the bookkeeping.
pub(crate) fn reserve<T>(values: &mut Vec<T>, more: usize) -> Result<()> {
    if values.capacity() - values.len() >= more {
        return Ok(());
    }
    let more = more.max(values.len() / 8);
    check_room(more.saturating_mul(size_of::<T>()))?;
    values.try_reserve_exact(more).map_err(|_| Error::OutOfMemory)
}

/// Gives up spare capacity, if the heap has room for the move. `shrink_to_fit` would abort.
pub(crate) fn shrink<T>(values: &mut Vec<T>) {
    let mut smaller = Vec::new();
    if smaller.try_reserve_exact(values.len()).is_ok() {
        smaller.append(values);
        *values = smaller;
    }
}

/// The bytes that an `Arc<T>` allocates.
pub(crate) const fn shared_bytes<T>() -> usize {
    size_of::<T>() + 2 * size_of::<usize>()
}

/// `Arc` has no fallible constructor, so this first reserves the room.
pub(crate) fn shared<T>(value: T) -> Result<Arc<T>> {
    let _room = heap::reserve_to_keep(shared_bytes::<T>()).map_err(|_| Error::OutOfMemory)?;
    Ok(Arc::new(value))
}
