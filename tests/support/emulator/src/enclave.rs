//! A loaded enclave as Intel's loader sees it: ecalls, ocalls, faults and destruction.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};

use crate::image::Loaded;
use crate::keys::Identity;
use crate::memory::Memory;
use crate::slots::Slots;
use crate::status::{self, Status};
use crate::thread::Thread;
use crate::trap::{self, Exit, Next};

// Why the loader enters, if not for an ecall of the EDL.
const INITIALIZE: i64 = -1;
const OCALL_RETURNED: i64 = -2;
const HANDLE_FAULT: i64 = -3;
const FINISH: i64 = -5;

// Why the enclave leaves, if not for an ocall of the EDL.
const RETURNED: i32 = -1;
const MAP_PAGES: i32 = -6;
const MODIFY_PAGES: i32 = -7;

type Bridge = unsafe extern "C" fn(*mut c_void) -> Status;

/// What `sgx_edger8r` makes: a count, and then that many bridges.
#[repr(C)]
pub struct OcallTable {
    count: usize,
    bridges: [Bridge; 0],
}

/// The arguments of the two ocalls of the SDK's memory manager.
#[repr(C)]
struct PageRequest {
    failed: i32,
    address: u64,
    len: u64,
    from: u32,
    to: u32,
}

/// What the loader tells the enclave's runtime about the machine.
#[repr(C, packed)]
#[derive(Default)]
struct System {
    cpu_features: u64,
    version: u32,
    features: u64,
    cpuid: [[u32; 4]; 8],
    sealed_key: u64,
    size: u64,
    extended_cpu_features: u64,
    cores: u32,
}

impl System {
    fn new(sgx2: bool) -> Self {
        /// Every feature up to SSE 4.2, which any CPU with AVX has.
        const CPU_FEATURES: u64 = 0x7ff;
        /// There is no further word of features, and the fields from `size` on are present.
        const COMPLETE: u64 = 0b11 << 62;
        const SDK_1_5: u32 = 0;
        const SDK_3_0: u32 = 5;
        Self {
            cpu_features: CPU_FEATURES,
            version: if sgx2 { SDK_3_0 } else { SDK_1_5 },
            features: COMPLETE | u64::from(sgx2),
            size: size_of::<Self>() as u64,
            extended_cpu_features: CPU_FEATURES,
            cores: std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32),
            ..Self::default()
        }
    }
}

pub struct Enclave {
    memory: Arc<Memory>,
    identity: Identity,
    threads: Vec<Thread>,
    slots: Mutex<Slots>,
    sgx2: bool,
    /// The child of a `fork` has lost its parent's enclaves.
    process: u32,
    /// The first table that an ecall brought serves all later ones.
    ocalls: AtomicPtr<OcallTable>,
    occupancy: Mutex<Occupancy>,
    emptied: Condvar,
}

#[derive(Default)]
struct Occupancy {
    /// The threads that are in an ecall, and not in an ocall.
    inside: usize,
    destroyed: bool,
}

impl Enclave {
    /// Lets the enclave's runtime set itself up.
    pub fn start(loaded: Loaded) -> Result<Self, Status> {
        let Loaded { memory, identity, threads, binds_threads, sgx2 } = loaded;
        let enclave = Self {
            memory,
            identity,
            slots: Mutex::new(Slots::new(threads.len(), binds_threads)),
            threads,
            sgx2,
            process: std::process::id(),
            ocalls: AtomicPtr::default(),
            occupancy: Mutex::default(),
            emptied: Condvar::new(),
        };
        let mut system = System::new(sgx2);
        // SAFETY: that is this command's argument, and it makes no ocall of the EDL.
        if unsafe { enclave.ecall(INITIALIZE, null(), (&raw mut system).cast()) } != status::SUCCESS
        {
            return Err(status::UNEXPECTED);
        }
        enclave.slots.lock().unwrap().reclaim(|_| true);
        Ok(enclave)
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// # Safety
    ///
    /// `ocalls` must be null or the table of this enclave's EDL, and `arguments` those of `command`.
    pub unsafe fn ecall(
        &self,
        command: i64,
        ocalls: *const OcallTable,
        arguments: *mut c_void,
    ) -> Status {
        if self.process != std::process::id() || !self.admit() {
            return status::ENCLAVE_LOST;
        }
        let slot = self.slots.lock().unwrap().take();
        let status = slot.map_or(Some(status::OUT_OF_TCS), |slot| {
            let _ = self.ocalls.compare_exchange(null_mut(), ocalls.cast_mut(), SeqCst, SeqCst);
            let status = self.run(&self.threads[slot], command, arguments);
            self.slots.lock().unwrap().give_back(slot);
            status
        });
        status.inspect(|_| self.leave()).unwrap_or(status::ENCLAVE_LOST)
    }

    /// Enters, and serves ocalls and faults until the enclave returns. Gives `None` if the enclave
    /// was destroyed during an ocall, after which this thread no longer counts as inside.
    fn run(&self, thread: &Thread, command: i64, arguments: *mut c_void) -> Option<Status> {
        let mut outcome = None;
        trap::enter(thread, command, arguments as u64, &mut |exit| {
            outcome = match exit {
                Exit::Refused => Some(status::ENCLAVE_LOST),
                Exit::Faulted => match self.run(thread, HANDLE_FAULT, null_mut()) {
                    Some(status::SUCCESS) => return Next::Resume,
                    failure => failure,
                },
                Exit::Left { reason: RETURNED, word } => Some(word as Status),
                Exit::Left { reason, word } => {
                    self.leave();
                    let status = self.ocall(reason, word as *mut c_void);
                    match self.admit() {
                        true => return Next::Enter(OCALL_RETURNED, status.into()),
                        false => None,
                    }
                }
            };
            Next::Return
        });
        outcome
    }

    fn ocall(&self, index: i32, arguments: *mut c_void) -> Status {
        if let MAP_PAGES | MODIFY_PAGES = index {
            // SAFETY: the memory manager put the request on this thread's stack.
            let request = unsafe { &mut *arguments.cast::<PageRequest>() };
            let range = request.address..request.address.saturating_add(request.len);
            let done = self.memory.lock().and_then(|mut pages| match index {
                MAP_PAGES => pages.allow_adding(range),
                _ => pages.modify(range, request.from as u16, request.to as u16),
            });
            request.failed = done.is_none().into();
            return status::SUCCESS;
        }
        let table = self.ocalls.load(SeqCst);
        // SAFETY: the caller of `ecall` vouched for the table, whose bridges take these arguments.
        unsafe {
            if table.is_null() || index as usize >= (*table).count {
                return status::INVALID_FUNCTION;
            }
            (*(&raw const (*table).bridges).cast::<Bridge>().add(index as usize))(arguments)
        }
    }

    /// Counts this thread as inside, unless the enclave has been destroyed.
    fn admit(&self) -> bool {
        let mut occupancy = self.occupancy.lock().unwrap();
        occupancy.inside += usize::from(!occupancy.destroyed);
        !occupancy.destroyed
    }

    fn leave(&self) {
        let mut occupancy = self.occupancy.lock().unwrap();
        occupancy.inside -= 1;
        if occupancy.inside == 0 {
            self.emptied.notify_all();
        }
    }

    /// On SGX2, lets the enclave's runtime give up its other threads and run its destructors.
    pub fn finish(&self) {
        if self.sgx2 {
            // SAFETY: this command takes no argument.
            unsafe { self.ecall(FINISH, null(), null_mut()) };
        }
    }

    /// Waits for the threads that are inside, for ever if one spins, but not for those in an ocall.
    pub fn destroy(&self) {
        let occupancy = self.occupancy.lock().unwrap();
        self.emptied.wait_while(occupancy, |it| it.inside > 0).unwrap().destroyed = true;
        self.lose();
    }

    pub fn lose(&self) {
        self.memory.lock().into_iter().for_each(|mut pages| pages.lose());
    }
}
