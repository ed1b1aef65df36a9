//! `Sgx2`, against a stand-in for the SDK's memory manager that is written from its source. This
//! runs our side of the calls with no SDK. `tests/suites/fault-injection` runs it on the real manager.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use std::sync::Mutex;

use fastsgx_heap::__private::{Pages, PAGE};
use fastsgx_heap::{Error, Heap, Mmap, Sgx2};

use crate::faults::alone;
use crate::rig::{resident, Block, MIB, ON_ALLOCATION, ON_TOUCH};

type Handler = unsafe extern "C" fn(*const [u64; 2], *mut c_void) -> c_int;

const RETRY: c_int = -1;
const END: c_int = 0;
const WRITE: u64 = 1 << 1;
const FETCH: u64 = 1 << 4;

static PAGES: Mutex<Mmap> = Mutex::new(Mmap::new());
static HANDLER: Mutex<Option<(Handler, usize)>> = Mutex::new(None);
/// While set, a page that the kernel has added is gone again, so accepting it is itself a fault.
static IS_WITHDRAWN: AtomicBool = AtomicBool::new(false);
/// While set, no page can be committed.
static IS_EXHAUSTED: AtomicBool = AtomicBool::new(false);
/// While set, the host takes pages away and then reports that it could not.
static IS_TREACHEROUS: AtomicBool = AtomicBool::new(false);

fn fault(address: *mut u8, code: u64) -> c_int {
    let (handler, private) = HANDLER.lock().unwrap().unwrap();
    // SAFETY: the record has the SDK's layout, and the argument is the handler's own.
    unsafe { handler(&[address as u64, code], private as *mut c_void) }
}

#[export_name = "EDMM_supported"]
static HAS_SGX2: AtomicI32 = AtomicI32::new(1);

#[no_mangle]
extern "C" fn sgx_thread_self() -> usize {
    // SAFETY: it asks nothing of its caller.
    unsafe { libc::pthread_self() as usize }
}

/// Grants every request for a page, by stepping over its `ENCLU`, which faults outside an enclave.
#[no_mangle]
extern "C" fn sgx_register_exception_handler(_: c_int, handler: usize) -> usize {
    extern "C" fn step(signal: c_int, _: usize, context: &mut libc::ucontext_t) {
        let rip = &mut context.uc_mcontext.gregs[libc::REG_RIP as usize];
        // SAFETY: the CPU has just decoded an instruction there.
        let is_enclu = unsafe { *(*rip as *const [u8; 3]) } == [0x0f, 0x01, 0xd7];
        assert!(is_enclu, "signal {signal}");
        *rip += 3;
    }
    for signal in [libc::SIGILL, libc::SIGSEGV] {
        // SAFETY: zeros are a valid action, and the handler has the type that the flag states.
        unsafe {
            let (sa_sigaction, sa_flags) = (step as *const () as usize, libc::SA_SIGINFO);
            let action = libc::sigaction { sa_sigaction, sa_flags, ..std::mem::zeroed() };
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
    handler
}

#[no_mangle]
extern "C" fn sgx_unregister_exception_handler(_: usize) -> c_int {
    1
}

#[no_mangle]
extern "C" fn sgx_mm_alloc(
    _: *mut c_void,
    len: usize,
    _: c_int,
    handler: Handler,
    private: usize,
    start: &mut Option<NonNull<u8>>,
) -> c_int {
    *HANDLER.lock().unwrap() = Some((handler, private));
    *start = PAGES.lock().unwrap().reserve(len);
    c_int::from(start.is_none())
}

#[no_mangle]
unsafe extern "C" fn sgx_mm_commit(start: NonNull<u8>, len: usize) -> c_int {
    if IS_WITHDRAWN.load(Relaxed) {
        assert_eq!(fault(start.as_ptr(), 0), END);
        eprint!("the enclave ended");
        std::process::exit(0);
    }
    if IS_EXHAUSTED.load(Relaxed) {
        return libc::ENOMEM;
    }
    // The manager takes those pages to be there still.
    if IS_TREACHEROUS.load(Relaxed) {
        return 0;
    }
    // SAFETY: the caller names pages of the range.
    c_int::from(!unsafe { PAGES.lock().unwrap().commit(start, len) })
}

#[no_mangle]
unsafe extern "C" fn sgx_mm_uncommit(start: NonNull<u8>, len: usize) -> c_int {
    // SAFETY: the caller names unused pages of the range.
    let released = unsafe { PAGES.lock().unwrap().release(start, len) };
    c_int::from(!released || IS_TREACHEROUS.load(Relaxed))
}

#[no_mangle]
extern "C" fn sgx_mm_dealloc(_: *mut c_void, _: usize) -> c_int {
    *PAGES.lock().unwrap() = Mmap::new();
    c_int::from(HANDLER.lock().unwrap().take().is_none())
}

#[test]
fn pages_come_and_go_through_the_manager_and_only_an_allocated_one_is_served() {
    let outcome = alone(|| {
        for (policy, before, answer) in [(ON_ALLOCATION, 16, END), (ON_TOUCH, 0, RETRY)] {
            let heap = Heap::new(Sgx2::new(), MIB, policy.neighbours(16));
            let block = Block::new(&heap, 16 * PAGE).unwrap();
            let start = block.start;
            let pages = || resident(start as usize, 16 * PAGE) / PAGE;
            assert_eq!((fault(start, FETCH), pages()), (END, before));
            assert_eq!((fault(start, WRITE), pages()), (answer, 16));
            block.fill(1);
            drop(block);
            assert_eq!((fault(start, WRITE), pages()), (END, 0));
            drop(heap);
            assert!(HANDLER.lock().unwrap().is_none());
        }
        HAS_SGX2.store(0, Relaxed);
        assert_eq!(Heap::new(Sgx2::new(), MIB, ON_TOUCH).start(), Err(Error::Reserve));
    });
    assert_eq!(outcome, (None, "survived".into()));
}

#[test]
fn a_page_that_is_withdrawn_before_it_is_accepted_ends_the_enclave_and_does_not_hang_it() {
    let outcome = alone(|| {
        let heap = Heap::new(Sgx2::new(), MIB, ON_TOUCH);
        let block = Block::new(&heap, 16 * PAGE).unwrap();
        IS_WITHDRAWN.store(true, Relaxed);
        fault(block.start, WRITE);
    });
    assert_eq!(outcome, (None, "the enclave ended".into()));
}

#[test]
fn a_page_that_is_refused_at_its_first_touch_is_a_failed_allocation() {
    let (signal, text) = alone(|| {
        let heap = Heap::new(Sgx2::new(), MIB, ON_TOUCH);
        let block = Block::new(&heap, 16 * PAGE).unwrap();
        IS_EXHAUSTED.store(true, Relaxed);
        fault(block.start, WRITE);
    });
    assert_eq!(
        (signal, text.lines().next()),
        (Some(libc::SIGABRT), Some("memory allocation of 4096 bytes failed"))
    );
}

#[test]
fn pages_whose_release_failed_are_never_taken_to_be_there() {
    let outcome = alone(|| {
        let heap = Heap::new(Sgx2::new(), MIB, ON_ALLOCATION);
        let block = Block::new(&heap, 16 * PAGE).unwrap();
        IS_TREACHEROUS.store(true, Relaxed);
        drop(block);
        assert!(Block::new(&heap, 16 * PAGE).is_none());
    });
    assert_eq!(outcome, (None, "survived".into()));
}

#[test]
fn a_source_reserves_once() {
    let outcome = alone(|| {
        let mut source = Sgx2::new();
        assert!(source.reserve(MIB).is_some());
        *PAGES.lock().unwrap() = Mmap::new();
        assert!(source.reserve(MIB).is_none());
    });
    assert_eq!(outcome, (None, "survived".into()));
}
