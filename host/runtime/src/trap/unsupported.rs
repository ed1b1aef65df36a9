//! On a CPU other than x86-64, trusted code runs on its thread's own stack and nothing is caught.

use std::sync::atomic::AtomicBool;

use super::{Runner, Trap};

pub(super) unsafe fn call(
    _: libc::pid_t,
    _: Runner<'_>,
    _: &AtomicBool,
    work: &mut dyn FnMut(),
) -> Option<Trap> {
    work();
    None
}

pub(super) fn interrupt(_: libc::pid_t) {}

pub(crate) fn forget_threads() {}

pub(crate) fn leave_now() {}
