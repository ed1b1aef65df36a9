//! What a test can change about the emulated machine. Each change holds for the whole process.

use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering::SeqCst};

static MICROCODE: AtomicU8 = AtomicU8::new(8);
static SGX2: AtomicBool = AtomicBool::new(true);
/// The pages that the driver has added to running enclaves, and has not got back.
static ADDED_PAGES: AtomicUsize = AtomicUsize::new(0);
static PAGE_LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Sets the CPUSVN, and returns the one before. A lower number is older microcode.
#[no_mangle]
extern "C" fn emulator_set_microcode(version: u8) -> u8 {
    MICROCODE.swap(version, SeqCst)
}

/// Says whether enclaves that are loaded from now on find SGX2.
#[no_mangle]
extern "C" fn emulator_set_sgx2(present: bool) {
    SGX2.store(present, SeqCst);
}

/// Has the driver refuse a page whenever running enclaves have this many added ones.
#[no_mangle]
extern "C" fn emulator_limit_added_pages(pages: usize) {
    PAGE_LIMIT.store(pages, SeqCst);
}

/// How many added pages the running enclaves have.
#[no_mangle]
extern "C" fn emulator_added_pages() -> usize {
    ADDED_PAGES.load(SeqCst)
}

pub fn cpu_svn() -> [u8; 16] {
    [MICROCODE.load(SeqCst); 16]
}

pub fn has_sgx2() -> bool {
    SGX2.load(SeqCst)
}

/// Counts one more added page, unless the driver refuses it.
pub fn take_page() -> bool {
    let one_more = |added| (added < PAGE_LIMIT.load(SeqCst)).then_some(added + 1);
    ADDED_PAGES.fetch_update(SeqCst, SeqCst, one_more).is_ok()
}

pub fn return_pages(pages: usize) {
    ADDED_PAGES.fetch_sub(pages, SeqCst);
}
