//! Where the thread's stack stands, for a decoder that must not overflow it.

/// The top of this thread's stack, which grows downwards.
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
