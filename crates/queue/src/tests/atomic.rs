//! An atomic that lets a test run code before each access.

use std::cell::Cell;
use std::sync::atomic::{self, Ordering};

type Hook = Box<dyn FnMut(usize)>;

thread_local! {
    static HOOK: Cell<Option<Hook>> = const { Cell::new(None) };
}

/// Runs `work`, and `hook` before each of its steps, with the address that the step will touch.
/// What the hook itself does is not hooked.
pub(crate) fn hooked<T>(hook: impl FnMut(usize) + 'static, work: impl FnOnce() -> T) -> T {
    HOOK.set(Some(Box::new(hook)));
    let result = work();
    HOOK.set(None);
    result
}

pub(crate) fn step(address: usize) {
    if let Some(mut hook) = HOOK.take() {
        hook(address);
        HOOK.set(Some(hook));
    }
}

#[derive(Default)]
#[repr(transparent)]
pub(crate) struct AtomicU64(atomic::AtomicU64);

macro_rules! stepped {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        impl AtomicU64 {
            $(pub(crate) fn $name(&self, $($argument: $type),*) -> $result {
                step(self.0.as_ptr() as usize);
                self.0.$name($($argument),*)
            })*
        }
    };
}

stepped! {
    load(order: Ordering) -> u64;
    store(value: u64, order: Ordering) -> ();
    swap(value: u64, order: Ordering) -> u64;
    compare_exchange(old: u64, new: u64, won: Ordering, lost: Ordering) -> Result<u64, u64>;
    fetch_add(value: u64, order: Ordering) -> u64;
    fetch_sub(value: u64, order: Ordering) -> u64;
    fetch_or(bits: u64, order: Ordering) -> u64;
    fetch_and(bits: u64, order: Ordering) -> u64;
}
