//! Running embedded trusted code within its `stack` and its `heap`.

use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::Mutex;
use std::{io, thread};

use fastsgx::__private::host::ThreadContext;

use crate::heap_limit::{self, Budget};
use crate::lock;
use crate::settings::Settings;
use crate::trap::{Runner, Stack, Threads, Trap};

/// Added to `stack`, for what runs there only on this back end: the C library, the program's signal
/// handlers, and this project's own code as `cargo test` builds it, with no optimization.
const EXTRA_STACK: usize = 64 << 10;

pub(super) struct Limits {
    pub(super) stack: usize,
    heap: Budget,
    pub(super) threads: Threads,
    /// Kept for the next thread to enter, since a caller that serves itself enters for every call.
    spare_stack: Mutex<Option<Stack>>,
}

impl Limits {
    pub(super) fn new(settings: &Settings) -> Self {
        let (threads, spare_stack) = Default::default();
        Self {
            stack: settings.stack + EXTRA_STACK,
            heap: Budget::new(settings.heap),
            threads,
            spare_stack,
        }
    }

    pub(super) fn take_stack(&self) -> io::Result<Stack> {
        lock(&self.spare_stack).take().map_or_else(|| Stack::new(self.stack), Ok)
    }

    /// Runs `work` on `stack`. Nothing that a trap or a panic may have broken must be used again.
    ///
    /// Whatever `work` uses, it must own or reach through an `Arc` that it owns, so that a trap leaks it.
    pub(super) fn run<T>(
        &self,
        stack: Stack,
        work: impl FnOnce() -> T + 'static,
    ) -> Result<thread::Result<T>, Trap> {
        let _slot = ThreadContext::preserve_slot();
        // SAFETY: counting stops below, while the budget is still borrowed. A trap leaks all that
        // `work` owns, and the stack is then kept.
        let outcome = unsafe {
            self.threads.catch(Runner::Embedded(&stack), || {
                self.heap.start_counting();
                catch_unwind(AssertUnwindSafe(work))
            })
        };
        heap_limit::stop_counting();
        match outcome {
            Ok(Ok(_)) => *lock(&self.spare_stack) = Some(stack),
            // Printing the panic may have lifted its limit.
            Ok(Err(_)) => drop(stack),
            Err(_) => std::mem::forget(stack),
        }
        outcome
    }
}
