//! An enclave's addresses, and what the CPU records about each page: its type, its permissions and
//! any change that the enclave has yet to accept. The kernel's protection of a page follows that.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard};

use bytemuck::Pod;

use crate::machine;

pub const PAGE: u64 = 4096;

/// The flags of a SECINFO. A page that is not there has none.
pub type Flags = u16;

pub const READ: Flags = 1;
pub const WRITE: Flags = 2;
pub const EXECUTE: Flags = 4;
const PERMISSIONS: Flags = READ | WRITE | EXECUTE;
const PENDING: Flags = 0x08;
const MODIFIED: Flags = 0x10;
const RESTRICTED: Flags = 0x20;
/// Not the CPU's: the driver added the page after the load.
const ADDED: Flags = 0x80;
const TYPE: Flags = 0xff00;
pub const TCS: Flags = 0x100;
pub const REGULAR: Flags = 0x200;
const TRIMMED: Flags = 0x400;

/// `EACCEPT`'s answer if the page is not as the enclave describes it.
const ATTRIBUTES_MISMATCH: u64 = 19;

/// An exception inside the enclave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub vector: u8,
    pub address: u64,
    pub error_code: u32,
}

impl Fault {
    pub const GENERAL_PROTECTION: Self = Self { vector: 13, address: 0, error_code: 0 };
    pub const PAGE_VECTOR: u8 = 14;
}

pub struct Memory {
    pub base: u64,
    /// Twice the enclave's size, so that a range aligned to that size lies within it.
    reserved: Range<u64>,
    pages: Mutex<Pages>,
}

impl Memory {
    pub fn reserve(size: u64) -> Option<Self> {
        // SAFETY: the kernel chooses addresses that nothing else has.
        let start = unsafe { map_nothing(null_mut(), size.checked_mul(2)?, 0) }?;
        let base = start.next_multiple_of(size);
        let flags = vec![0; (size / PAGE) as usize];
        let pages = Pages { range: base..base + size, flags, growable: Vec::new(), lost: false };
        Some(Self { base, reserved: start..start + 2 * size, pages: Mutex::new(pages) })
    }

    /// The pages, unless the enclave has been lost or destroyed.
    pub fn lock(&self) -> Option<MutexGuard<'_, Pages>> {
        Some(self.pages.lock().unwrap()).filter(|pages| !pages.lost)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.lock().into_iter().for_each(|mut pages| pages.lose());
        // SAFETY: the range is ours, and a thread that is inside keeps this value alive.
        unsafe { libc::munmap(self.reserved.start as _, len(&self.reserved)) };
    }
}

fn len(range: &Range<u64>) -> usize {
    (range.end - range.start) as usize
}

/// Maps addresses that fault when they are touched.
///
/// # Safety
///
/// With `MAP_FIXED`, the range must be an enclave's.
unsafe fn map_nothing(start: *mut c_void, len: u64, flags: i32) -> Option<u64> {
    let flags = flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: the caller vouches for whatever this replaces.
    let start = unsafe { libc::mmap(start, len as usize, libc::PROT_NONE, flags, -1, 0) };
    (start != libc::MAP_FAILED).then_some(start as u64)
}

pub struct Pages {
    range: Range<u64>,
    flags: Vec<Flags>,
    /// Where the loader has let the driver add a page that is touched.
    growable: Vec<Range<u64>>,
    lost: bool,
}

impl Pages {
    /// The flags of `range`, if it is whole pages of the enclave.
    fn of(&mut self, range: &Range<u64>) -> Option<&mut [Flags]> {
        let index = |address: u64| {
            let offset = address.checked_sub(self.range.start)?;
            offset.is_multiple_of(PAGE).then_some((offset / PAGE) as usize)
        };
        self.flags.get_mut(index(range.start)?..index(range.end)?)
    }

    pub fn flags(&self, address: u64) -> Option<Flags> {
        self.flags.get((address.wrapping_sub(self.range.start) / PAGE) as usize).copied()
    }

    /// Gives the pages of `range` these flags, and the protection that goes with them.
    fn set(&mut self, range: Range<u64>, flags: Flags) -> Option<()> {
        self.of(&range)?.iter_mut().for_each(|page| *page = *page & ADDED | flags);
        // SAFETY: the range is the enclave's. SGX and `mprotect` number the permissions alike.
        let failed = unsafe { libc::mprotect(range.start as _, len(&range), usable(flags).into()) };
        (failed == 0).then_some(())
    }

    /// `EADD`: adds zeroed pages that `fill` may write, before the enclave starts.
    pub fn add(
        &mut self,
        range: Range<u64>,
        flags: Flags,
        fill: impl FnOnce(&mut [u8]) -> Option<()>,
    ) -> Option<()> {
        self.of(&range).filter(|pages| pages.iter().all(|&page| page == 0))?;
        self.set(range.clone(), REGULAR | READ | WRITE)?;
        // SAFETY: the pages are writable, and no thread has entered yet.
        fill(unsafe { std::slice::from_raw_parts_mut(range.start as *mut u8, len(&range)) })?;
        self.set(range, flags)
    }

    /// Drops every page. A thread that is inside faults at its next instruction.
    pub fn lose(&mut self) {
        self.lost = true;
        self.remove(self.range.clone()).expect("the kernel would not drop an enclave's pages");
    }

    fn remove(&mut self, range: Range<u64>) -> Option<()> {
        let present = self.of(&range)?.iter_mut().filter(|page| **page != 0);
        machine::return_pages(present.map(std::mem::take).filter(|it| it & ADDED != 0).count());
        // SAFETY: the range is the enclave's.
        unsafe { map_nothing(range.start as _, len(&range) as u64, libc::MAP_FIXED) }.map(drop)
    }

    /// The loader's answer when the enclave allocates addresses.
    pub fn allow_adding(&mut self, range: Range<u64>) -> Option<()> {
        self.of(&range)?;
        self.growable.push(range);
        Some(())
    }

    /// The loader's answer when the enclave asks to trim pages, to remove trimmed ones, or to change
    /// their permissions.
    pub fn modify(&mut self, range: Range<u64>, from: Flags, to: Flags) -> Option<()> {
        let (before, after) = match (from & TYPE, to & TYPE) {
            (TRIMMED, TRIMMED) => (TRIMMED, None),
            (kind, TRIMMED) => (kind, Some(TRIMMED | MODIFIED)),
            (REGULAR, REGULAR) => (REGULAR, Some(to | RESTRICTED)),
            _ => return None,
        };
        let is_ready = |page: &Flags| page & (TYPE | PENDING | MODIFIED) == before;
        self.of(&range).filter(|pages| pages.iter().all(is_ready))?;
        match after {
            Some(flags) => self.set(range, flags),
            None => self.remove(range),
        }
    }

    /// What the driver does when a page is touched: it adds the page with `EAUG` if that is missing,
    /// and if it may. Returns whether the page is there now.
    fn touch(&mut self, address: u64) -> bool {
        let may_add = || self.growable.iter().any(|range| range.contains(&address));
        if self.flags(address) == Some(0) && may_add() && machine::take_page() {
            let index = (address - self.range.start) / PAGE;
            self.flags[index as usize] = REGULAR | READ | WRITE | PENDING | ADDED;
        }
        self.flags(address).is_some_and(|flags| flags != 0)
    }

    /// The page fault that the enclave gets for an access to `address`, after the driver has seen it.
    pub fn fault(&mut self, address: u64, error_code: u32) -> Fault {
        /// The page is present, and it is SGX that forbids the access.
        const FORBIDDEN: u32 = 0x8001;
        let error_code = error_code | if self.touch(address) { FORBIDDEN } else { 0 };
        Fault { vector: Fault::PAGE_VECTOR, address, error_code }
    }

    /// `EACCEPT`, which returns 0 or an error's number.
    pub fn accept(&mut self, secinfo: u64, page: u64) -> Result<u64, Fault> {
        let [wanted, reserved @ ..] = self.read::<[u64; 8]>(secinfo, 64)?;
        let wanted = Flags::try_from(wanted).map_err(|_| Fault::GENERAL_PROTECTION)?;
        let is_a_change = match (wanted & TYPE, wanted & (PENDING | MODIFIED | RESTRICTED)) {
            (REGULAR, change) => change != 0 && change & MODIFIED == 0,
            (TCS | TRIMMED, change) => change == MODIFIED,
            _ => false,
        };
        if !is_a_change || reserved != [0; 7] || self.of(&(page..page + PAGE)).is_none() {
            return Err(Fault::GENERAL_PROTECTION);
        }
        if !self.touch(page) {
            return Err(Fault { vector: Fault::PAGE_VECTOR, address: page, error_code: USER });
        }
        if self.flags(page).map(|flags| flags & !(ADDED | RESTRICTED)) != Some(wanted & !RESTRICTED)
        {
            return Ok(ATTRIBUTES_MISMATCH);
        }
        self.set(page..page + PAGE, wanted & (TYPE | PERMISSIONS)).expect("mprotect failed");
        Ok(0)
    }

    /// Checks an operand of `ENCLU`, which must lie in one page of the enclave.
    fn operand<T>(&mut self, address: u64, align: u64, needs: Flags) -> Result<*mut T, Fault> {
        let fits = address.is_multiple_of(align) && address % PAGE + size_of::<T>() as u64 <= PAGE;
        let flags = self.flags(address).filter(|_| fits).ok_or(Fault::GENERAL_PROTECTION)?;
        match usable(flags) & needs {
            0 => Err(self.fault(address, USER | u32::from(needs & WRITE))),
            _ => Ok(address as *mut T),
        }
    }

    pub fn read<T: Pod>(&mut self, address: u64, align: u64) -> Result<T, Fault> {
        // SAFETY: the page is readable for as long as `self` is borrowed.
        Ok(unsafe { self.operand::<T>(address, align, READ)?.read_unaligned() })
    }

    pub fn write<T: Pod>(&mut self, address: u64, align: u64, value: T) -> Result<(), Fault> {
        // SAFETY: the page is writable for as long as `self` is borrowed.
        unsafe { self.operand::<T>(address, align, WRITE)?.write_unaligned(value) };
        Ok(())
    }
}

/// The bit of a page fault's error code for user mode. That for a write has the value of `WRITE`.
const USER: u32 = 4;

/// What the enclave's code may do with a page.
fn usable(flags: Flags) -> Flags {
    match flags & (TYPE | PENDING | MODIFIED) {
        REGULAR => flags & PERMISSIONS,
        _ => 0,
    }
}
