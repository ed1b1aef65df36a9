//! A stack whose limit can be enforced, and lifted.
//!
//! From its lowest address: a guard page, a reserve, and the usable bytes. Touching the reserve
//! faults too, until it is opened. It is there for printing a backtrace, which an enclave never does,
//! and for getting a thread that has overflowed to where it can be stopped.

use std::ffi::c_void;
use std::io;
use std::ops::Range;
use std::ptr::null_mut;

use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

/// The largest page size of Linux.
const GUARD: usize = 64 << 10;
const RESERVE: usize = 1 << 20;

pub(crate) struct Stack {
    start: usize,
    len: usize,
}

impl Stack {
    pub(crate) fn new(usable: usize) -> io::Result<Self> {
        let len = GUARD + RESERVE + usable.next_multiple_of(rustix::param::page_size());
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::STACK;
        // SAFETY: the kernel picks an address that is not in use.
        let start = unsafe { mm::mmap_anonymous(null_mut(), len, ProtFlags::empty(), flags) }?;
        let stack = Self { start: start as usize, len };
        stack.open(stack.usable())?;
        Ok(stack)
    }

    pub(super) fn usable(&self) -> Range<usize> {
        self.reserve().end..self.start + self.len
    }

    pub(super) fn reserve(&self) -> Range<usize> {
        self.start + GUARD..self.start + GUARD + RESERVE
    }

    /// All that lies below the usable bytes.
    pub(super) fn overflow(&self) -> Range<usize> {
        self.start..self.usable().start
    }

    /// Makes a part of this stack accessible. It is one system call, so a signal handler may use it.
    pub(super) fn open(&self, part: Range<usize>) -> io::Result<()> {
        let access = MprotectFlags::READ | MprotectFlags::WRITE;
        // SAFETY: the pages are ours, and allowing access to them invalidates nothing.
        Ok(unsafe { mm::mprotect(part.start as *mut c_void, part.len(), access) }?)
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: whoever runs on a stack borrows it, and one with abandoned frames is never dropped.
        let _ = unsafe { mm::munmap(self.start as *mut c_void, self.len) };
    }
}
