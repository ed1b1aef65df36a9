//! Intel's loader library. It is opened at run time, so that a program builds with no SDK.

use std::ffi::{c_void, CString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use libloading::Library;
use sgx_types::{sgx_enclave_id_t, sgx_misc_attribute_t, sgx_status_t};

use super::{sys, ImageFile};
use crate::{warn, Backend, Error, ImageProblem, Result};

/// The device of the kernel's driver, then those of Intel's older ones.
const DEVICES: [&str; 3] = ["/dev/sgx_enclave", "/dev/sgx/enclave", "/dev/isgx"];

const SIMULATOR: &str = "libsgx_urts_sim.so";

pub(super) struct Loader {
    pub(super) simulated: bool,
    create: sys::CreateEnclave,
    destroy: sys::DestroyEnclave,
    ecall: sys::Ecall,
    /// Never closed: it installs signal handlers, and a leaked enclave may still be running.
    _library: Library,
}

impl Loader {
    pub(super) fn open(backend: Backend) -> Result<&'static Self> {
        static SIMULATION: OnceLock<Loader> = OnceLock::new();
        static HARDWARE: OnceLock<Loader> = OnceLock::new();
        let (cell, paths) = if backend == Backend::Hardware {
            // First, because the SDK's stand-in for this library only prints a complaint.
            open_device().map_err(Error::NoDevice)?;
            (&HARDWARE, vec![PathBuf::from("libsgx_urts.so.2"), "libsgx_urts.so.1".into()])
        } else {
            let name = PathBuf::from(SIMULATOR);
            let in_sdk =
                std::env::var_os("SGX_SDK").map(|sdk| Path::new(&sdk).join("lib64").join(&name));
            (&SIMULATION, in_sdk.into_iter().chain([name]).collect())
        };
        if let Some(loader) = cell.get() {
            return Ok(loader);
        }
        let mut reason = None;
        for path in paths {
            match Self::from_library(&path, backend) {
                Ok(loader) => return Ok(cell.get_or_init(|| loader)),
                Err(error) => reason = reason.or_else(|| Some(reason_of(&error))),
            }
        }
        Err(Error::NoLoader { backend, reason: reason.unwrap_or_default() })
    }

    fn from_library(path: &Path, backend: Backend) -> Result<Self, libloading::Error> {
        // SAFETY: this is Intel's loader, whose functions have the types in `sys`. The library is
        // kept for as long as the pointers are.
        unsafe {
            let library = Library::new(path.as_os_str())?;
            Ok(Self {
                simulated: backend != Backend::Hardware,
                create: *library.get(&b"sgx_create_enclave\0"[..])?,
                destroy: *library.get(&b"sgx_destroy_enclave\0"[..])?,
                ecall: *library.get(&b"sgx_ecall\0"[..])?,
                _library: library,
            })
        }
    }

    /// Creates the enclave: for debugging if its signature allows that, and otherwise for real.
    pub(super) fn create(&self, file: &ImageFile) -> Result<sgx_enclave_id_t> {
        use sgx_status_t::*;
        let problem = |problem| Error::Image { path: file.path.clone(), problem };
        let path = CString::new(file.path.as_os_str().as_bytes());
        let path = path.map_err(|_| problem(ImageProblem::Missing))?;
        let mut enclave = 0;
        let mut create = |debug: bool| {
            let (mut token, mut updated) = ([0; 1024], 0);
            let mut attributes = sgx_misc_attribute_t::default();
            // SAFETY: every pointer is to a live value of its type.
            unsafe {
                (self.create)(
                    path.as_ptr(),
                    debug.into(),
                    &mut token,
                    &mut updated,
                    &mut enclave,
                    &mut attributes,
                )
            }
        };
        let mut status = create(true);
        if status == SGX_ERROR_NDEBUG_ENCLAVE as u32 {
            status = create(false);
        } else if status == SGX_SUCCESS as u32 && file.label.backend == Backend::Hardware {
            let name = &file.label.name;
            warn(&format_args!("the host can read {name}, a debug enclave; sign it with `--key`"));
        }
        match sgx_status_t::from_repr(status) {
            Some(SGX_SUCCESS) => Ok(enclave),
            Some(SGX_ERROR_INVALID_SIGNATURE) => Err(problem(ImageProblem::Altered)),
            // The loader finds no metadata that it may use, or the CPU cannot report faults.
            Some(SGX_ERROR_INVALID_METADATA | SGX_ERROR_INVALID_MISC) if file.needs_sgx2 => {
                Err(problem(ImageProblem::NeedsSgx2))
            }
            Some(SGX_ERROR_INVALID_ENCLAVE | SGX_ERROR_INVALID_METADATA) => {
                Err(problem(ImageProblem::Damaged))
            }
            _ => Err(Error::Sgx(status)),
        }
    }

    pub(super) fn destroy(&self, enclave: sgx_enclave_id_t) {
        // SAFETY: the loader checks the id. It fails only for an enclave that is already gone.
        unsafe { (self.destroy)(enclave) };
    }

    /// Makes ecall 0.
    ///
    /// # Safety
    ///
    /// The enclave's EDL must be `fastsgx.edl` alone, and `arguments` must point to a frame.
    pub(super) unsafe fn ecall(
        &self,
        enclave: sgx_enclave_id_t,
        ocalls: &'static sys::OcallTable,
        arguments: &mut sys::EcallArguments,
    ) -> u32 {
        let (ocalls, arguments): (*const _, *mut _) = (ocalls, arguments);
        // SAFETY: the caller vouches that the table and the arguments are this enclave's.
        unsafe { (self.ecall)(enclave, 0, ocalls.cast::<c_void>(), arguments.cast()) }
    }
}

/// Whether the program has the simulator in it already, as one does that is linked with it.
pub(super) fn is_simulator_open() -> bool {
    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
    // SAFETY: with this flag nothing is loaded, so no library's code runs.
    unsafe { libloading::os::unix::Library::open(Some(SIMULATOR), flags) }.is_ok()
}

/// Opens the first SGX device that exists, and returns its path.
pub fn open_device() -> io::Result<&'static str> {
    let device = DEVICES.into_iter().find(|device| Path::new(device).exists());
    let device = device
        .ok_or_else(|| io::Error::new(ErrorKind::NotFound, "there is no /dev/sgx_enclave"))?;
    File::options().read(true).write(true).open(device).map(|_| device)
}

/// Whether the loader of `backend` can be opened.
pub fn check_loader(backend: Backend) -> Result<()> {
    Loader::open(backend).map(drop)
}

/// Newer versions of `libloading` keep the dynamic linker's words in the source.
fn reason_of(error: &libloading::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string)
}
