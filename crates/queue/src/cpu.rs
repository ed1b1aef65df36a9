//! Two instructions that Rust has no safe name for.

/// Waits a few nanoseconds, and lets no later read start meanwhile. A `pause` is several times
/// longer.
#[inline(always)]
pub(crate) fn tick() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has `lfence`.
    unsafe {
        core::arch::x86_64::_mm_lfence()
    };
    #[cfg(not(target_arch = "x86_64"))]
    core::hint::spin_loop();
}

/// The top of this thread's stack, which grows downwards, for a decoder that must not overflow it.
#[inline(always)]
pub fn stack_pointer() -> usize {
    // A local's address would do, except under a sanitizer that moves locals off the stack.
    #[cfg(target_arch = "x86_64")]
    {
        let top;
        // SAFETY: it copies one register to another.
        unsafe {
            core::arch::asm!("mov {}, rsp", out(reg) top, options(nomem, nostack, preserves_flags))
        };
        top
    }
    #[cfg(not(target_arch = "x86_64"))]
    {
        core::hint::black_box(&mut core::hint::black_box(0u8)) as *mut u8 as usize
    }
}
