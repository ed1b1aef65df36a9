//! The functions of `libsgx_urts.so.2`, and the process's list of enclaves.
//!
//! Like Intel's loader for hardware, and unlike its simulator, this does nothing when the process
//! exits: enclaves stay mapped, and the threads inside keep running.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_void, CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use crate::enclave::{Enclave, OcallTable};
use crate::keys::Attributes;
use crate::status::{self, Status};
use crate::{image, trap};

pub fn enclaves() -> MutexGuard<'static, BTreeMap<u64, Arc<Enclave>>> {
    static ENCLAVES: Mutex<BTreeMap<u64, Arc<Enclave>>> = Mutex::new(BTreeMap::new());
    ENCLAVES.lock().unwrap()
}

fn find(id: u64) -> Option<Arc<Enclave>> {
    enclaves().get(&id).cloned()
}

/// `sgx_misc_attribute_t`.
#[repr(C)]
struct Launched {
    attributes: Attributes,
    misc_select: u32,
}

fn create(path: &OsStr, debug: bool) -> Result<Enclave, Status> {
    let unavailable = match crate::is_enabled() {
        true => trap::install().err(),
        false => Some("it is only for fastsgx's tests; remove it from the library path"),
    };
    if let Some(reason) = unavailable {
        eprintln!("the SGX emulation refuses to load an enclave: {reason}");
        return Err(status::NO_DEVICE);
    }
    let file = std::fs::read(path).map_err(|_| status::ENCLAVE_FILE_ACCESS)?;
    Enclave::start(image::load(file, debug)?)
}

#[no_mangle]
unsafe extern "C" fn sgx_create_enclave(
    path: *const c_char,
    debug: c_int,
    _token: *mut c_void,
    _token_updated: *mut c_int,
    id: Option<&mut u64>,
    launched: Option<&mut Launched>,
) -> Status {
    static NEXT_ID: AtomicU64 = AtomicU64::new(2);
    let (Some(id), 0 | 1, false) = (id, debug, path.is_null()) else {
        return status::INVALID_PARAMETER;
    };
    // SAFETY: the caller passes a C string.
    let path = OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes());
    let enclave = match create(path, debug == 1) {
        Ok(enclave) => enclave,
        Err(status) => return status,
    };
    if let Some(launched) = launched {
        let identity = enclave.identity();
        *launched = Launched { attributes: identity.attributes, misc_select: identity.misc_select };
    }
    *id = NEXT_ID.fetch_add(1, Relaxed);
    enclaves().insert(*id, Arc::new(enclave));
    status::SUCCESS
}

#[no_mangle]
unsafe extern "C" fn sgx_ecall(
    id: u64,
    index: c_int,
    ocalls: *const OcallTable,
    arguments: *mut c_void,
) -> Status {
    if index < 0 {
        return status::INVALID_FUNCTION;
    }
    let Some(enclave) = find(id) else { return status::INVALID_ENCLAVE_ID };
    // SAFETY: the caller passes the table and the arguments of this enclave's EDL.
    let status = unsafe { enclave.ecall(index.into(), ocalls, arguments) };
    // Intel's loader locks its list on the way out too, so a destroy that waits holds this up.
    drop(enclaves());
    status
}

#[no_mangle]
extern "C" fn sgx_destroy_enclave(id: u64) -> Status {
    find(id).inspect(|enclave| enclave.finish());
    // Locked while it waits, as in Intel's loader: every other enclave's ecalls wait with it.
    let mut enclaves = enclaves();
    let Some(enclave) = enclaves.remove(&id) else { return status::INVALID_ENCLAVE_ID };
    enclave.destroy();
    status::SUCCESS
}

/// For a test: destroys the memory of every enclave, as a power transition does.
#[no_mangle]
extern "C" fn emulator_lose_enclaves() {
    enclaves().values().for_each(|enclave| enclave.lose());
}
