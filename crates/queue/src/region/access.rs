//! Checked access to untrusted memory.
//!
//! Every access is an aligned 8-byte one (INTEL-SA-00615, INTEL-SA-00657), and every offset is
//! masked, so that not even a speculative access leaves the region.

use alloc::vec::Vec;
use core::ops::Add;
use core::ptr::NonNull;

use super::layout::LINE;
use crate::sync::Word;

/// A location in the region, counted in words. Any value is safe to use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Offset(pub(crate) usize);

impl Add<usize> for Offset {
    type Output = Self;

    #[inline(always)]
    fn add(self, words: usize) -> Self {
        Self(self.0.wrapping_add(words))
    }
}

/// The words of one cache line.
pub(crate) type Line = [Word; LINE];

/// What a write does with the bytes of its last word that lie past its end.
#[derive(Clone, Copy)]
pub(crate) enum Padding {
    Keep,
    Zero,
}

/// The memory that the host and its enclaves share.
pub struct Region {
    base: NonNull<Word>,
    mask: usize,
}

// SAFETY: the memory is reached only through atomics and through assembly that acts like them.
unsafe impl Send for Region {}
// SAFETY: as for `Send`.
unsafe impl Sync for Region {}

impl Region {
    /// Takes `words` words at `base`. Refuses a null or unaligned base, a length that is not a
    /// power of two of whole lines, and a range that wraps.
    ///
    /// # Safety
    ///
    /// The range must stay mapped for as long as the result lives, and must hold no Rust object
    /// other than atomic words. In an enclave, that means it lies wholly outside.
    pub unsafe fn new(base: *mut u8, words: usize) -> Option<Self> {
        let base = NonNull::new(base.cast::<Word>())?;
        let address = base.as_ptr() as usize;
        let bytes = isize::try_from(words.checked_mul(8)?).ok()?;
        address.checked_add_signed(bytes)?;
        (address % 8 == 0 && words.is_power_of_two() && words >= LINE)
            .then(|| Self { base, mask: words - 1 })
    }

    pub(crate) fn words(&self) -> usize {
        self.mask + 1
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        self.base == other.base
    }

    #[inline(always)]
    pub(crate) fn pointer(&self, at: Offset) -> *mut Word {
        // SAFETY: the mask keeps the offset within the range that `new` was given.
        unsafe { self.base.as_ptr().add(at.0 & self.mask) }
    }

    #[inline(always)]
    pub(crate) fn at(&self, at: Offset) -> &Word {
        // SAFETY: the pointer is aligned and mapped, and an atomic may change under a reference.
        unsafe { &*self.pointer(at) }
    }

    /// The line that holds `at`.
    #[inline(always)]
    pub(crate) fn line(&self, at: Offset) -> &Line {
        // SAFETY: as for `at`. The region is a whole number of lines, so all of this one is in it.
        unsafe { &*self.pointer(Offset(at.0 & !(LINE - 1))).cast() }
    }

    /// Prefetches the line at `at`, ready to be read.
    #[inline(always)]
    pub(crate) fn prefetch(&self, at: Offset) {
        let line = self.pointer(at);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch changes nothing that a program can read.
        unsafe {
            core::arch::asm!("prefetcht0 [{}]", in(reg) line, options(nostack, preserves_flags, readonly));
        }
        let _ = line;
    }

    /// Prefetches the line at `at`, ready to be written.
    #[inline(always)]
    pub(crate) fn prefetch_for_write(&self, at: Offset) {
        let line = self.pointer(at);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch changes nothing that a program can read.
        unsafe {
            core::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, preserves_flags, readonly));
        }
        let _ = line;
    }

    /// Fills `out` from `skip` bytes past `start`.
    pub(crate) fn read(&self, start: Offset, skip: usize, out: &mut [u8]) {
        let (at, within) = (start + skip / 8, skip % 8);
        let (head, rest) = out.split_at_mut(head_len(within, out.len()));
        let (body, tail) = rest.split_at_mut(rest.len() & !7);
        let body_at = at + usize::from(within != 0);
        self.read_part(at, within, head);
        self.read_words(body_at, body);
        self.read_part(body_at + body.len() / 8, 0, tail);
    }

    /// Appends the `len` bytes at `at` to `out`, with no need to zero them first.
    pub(crate) fn read_into(&self, at: Offset, len: usize, out: &mut Vec<u8>) {
        #[allow(unused_mut)]
        let mut copied = 0;
        #[cfg(all(target_arch = "x86_64", not(loom)))]
        if self.suits_bulk(at, len) && out.capacity() - out.len() >= len {
            copied = len & !7;
            // SAFETY: the source is within the region, and the copy initialises that much of the
            // vector's spare capacity.
            unsafe {
                move_words(self.pointer(at).cast(), out.as_mut_ptr().add(out.len()), len / 8);
                out.set_len(out.len() + copied);
            }
        }
        let start = out.len();
        out.resize(start + len - copied, 0);
        self.read(at, copied, &mut out[start..]);
    }

    /// Writes `bytes` from `skip` bytes past `start`.
    pub(crate) fn write(&self, start: Offset, skip: usize, bytes: &[u8], padding: Padding) {
        let (at, within) = (start + skip / 8, skip % 8);
        let (head, rest) = bytes.split_at(head_len(within, bytes.len()));
        let (body, tail) = rest.split_at(rest.len() & !7);
        let body_at = at + usize::from(within != 0);
        self.write_part(at, within, head, padding);
        self.write_words(body_at, body);
        self.write_part(body_at + body.len() / 8, 0, tail, padding);
    }

    #[inline]
    fn read_part(&self, at: Offset, within: usize, out: &mut [u8]) {
        if !out.is_empty() {
            let word = self.at(at).load().to_le_bytes();
            out.iter_mut().zip(word.iter().skip(within)).for_each(|(to, from)| *to = *from);
        }
    }

    #[inline]
    fn write_part(&self, at: Offset, within: usize, bytes: &[u8], padding: Padding) {
        if bytes.is_empty() {
            return;
        }
        let mut word = match (within, padding) {
            (0, Padding::Zero) => 0,
            (_, Padding::Zero) => self.at(at).load() & ((1 << (8 * within)) - 1),
            (_, Padding::Keep) => self.at(at).load(),
        }
        .to_le_bytes();
        word.iter_mut().skip(within).zip(bytes).for_each(|(to, from)| *to = *from);
        self.at(at).store(u64::from_le_bytes(word));
    }

    fn read_words(&self, at: Offset, out: &mut [u8]) {
        #[cfg(all(target_arch = "x86_64", not(loom)))]
        if self.suits_bulk(at, out.len()) {
            // SAFETY: the source is within the region, and `out` is ours to write.
            return unsafe { move_words(self.pointer(at).cast(), out.as_mut_ptr(), out.len() / 8) };
        }
        for (i, chunk) in out.chunks_exact_mut(8).enumerate() {
            chunk.copy_from_slice(&self.at(at + i).load().to_le_bytes());
        }
    }

    fn write_words(&self, at: Offset, bytes: &[u8]) {
        #[cfg(all(target_arch = "x86_64", not(loom)))]
        if self.suits_bulk(at, bytes.len()) {
            // SAFETY: the destination is within the region, and `bytes` is ours to read.
            return unsafe { move_words(bytes.as_ptr(), self.pointer(at).cast(), bytes.len() / 8) };
        }
        for (i, chunk) in bytes.chunks_exact(8).enumerate() {
            let mut word = [0; 8];
            word.copy_from_slice(chunk);
            self.at(at + i).store(u64::from_le_bytes(word));
        }
    }

    /// Whether the copy repays the start-up of `rep movsq` and ends within the region.
    #[cfg(all(target_arch = "x86_64", not(loom)))]
    fn suits_bulk(&self, at: Offset, bytes: usize) -> bool {
        bytes >= 256 && bytes / 8 <= self.words() - (at.0 & self.mask)
    }
}

/// How many of `len` bytes fall in a first word that is entered `within` bytes in.
#[inline]
fn head_len(within: usize, len: usize) -> usize {
    ((8 - within) % 8).min(len)
}

/// Copies whole words. The `lfence` stands in for the mask, which cannot cover a range.
///
/// # Safety
///
/// `from` must be readable and `to` writable, for `words` words.
#[cfg(all(target_arch = "x86_64", not(loom)))]
#[inline]
unsafe fn move_words(from: *const u8, to: *mut u8, words: usize) {
    // SAFETY: the caller vouches for both ranges, and Rust keeps the direction flag clear. A
    // concurrent write to the region only changes which words are copied.
    unsafe {
        core::arch::asm!(
            "lfence",
            "rep movsq",
            inout("rsi") from => _,
            inout("rdi") to => _,
            inout("rcx") words => _,
            options(nostack, preserves_flags),
        );
    }
}
