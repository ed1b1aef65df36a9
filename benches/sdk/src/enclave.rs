//! Creating the enclave, and calling its proxies.

use std::cell::Cell;
use std::ffi::CString;
use std::net::TcpListener;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr::{self, null_mut};
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use crate::library::{self, check, sys};
use crate::workers::{Report, Worker};
use crate::{Counters, Enclave, Mechanism, Mode, Result, Role, Value};

/// How long a worker may take to wake, or to go to sleep.
const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Loaded {
    host: &'static sys::Host,
    id: sys::sgx_enclave_id_t,
    worker: Option<Worker>,
    plain_ecalls: Cell<u64>,
}

impl Loaded {
    pub(crate) fn new(mode: Mode, mechanism: Mechanism, role: Option<Role>) -> Result<Self> {
        let host = library::open(mode)?;
        let heap = match role {
            Some(Role::Hash | Role::Tree) => "large",
            Some(_) => "medium",
            None => "small",
        };
        let image = CString::new(library::path(heap, mode, "signed.so"))?;
        let mut id = 0;
        let mut create = |switchless: Option<&sys::sgx_uswitchless_config_t>| {
            let (bit, mut features) =
                (sys::SGX_CREATE_ENCLAVE_EX_SWITCHLESS_BIT_IDX, [ptr::null(); 32]);
            features[bit as usize] = switchless.map_or(ptr::null(), ptr::from_ref).cast();
            let (mask, features) = (u32::from(switchless.is_some()) << bit, features.as_mut_ptr());
            let (image, debug) = (image.as_ptr(), 1);
            // SAFETY: the launch token and the attributes are optional, and the rest is live.
            check(polling(host, || unsafe {
                host.sgx_create_enclave_ex(
                    image,
                    debug,
                    null_mut(),
                    null_mut(),
                    &mut id,
                    null_mut(),
                    mask,
                    features,
                )
            }))
        };
        let worker = match mechanism {
            Mechanism::Ecall => create(None).map(|()| None)?,
            Mechanism::Switchless => Some(Worker::start(|config| create(Some(config)))?),
        };
        let this = Self { host, id, worker, plain_ecalls: Cell::new(0) };
        let role = match role {
            Some(Role::Hash) => sys::ROLE_HASH,
            Some(Role::Tree) => sys::ROLE_TREE,
            Some(Role::HashKeys) => sys::ROLE_HASH_KEYS,
            Some(Role::TreeKeys) => sys::ROLE_TREE_KEYS,
            Some(Role::Values) | None => sys::ROLE_VALUES,
        };
        // SAFETY: it takes only numbers.
        check(unsafe { host.ecall_hold(id, role) })?;
        // The first ecall starts the workers spinning.
        this.rest()?;
        Ok(this)
    }

    pub(crate) fn serve_cache(
        &self,
        memory: usize,
        listener: TcpListener,
        stop: BorrowedFd<'_>,
        ocalls: &AtomicU64,
    ) -> Result<()> {
        listener.set_nonblocking(true)?;
        let (socket, stop) = (listener.as_raw_fd(), stop.as_raw_fd());
        // SAFETY: both descriptors and the counter outlive the call, which adds to it atomically.
        let went_well =
            unsafe { self.host.baseline_serve(self.id, socket, stop, memory, ocalls.as_ptr()) };
        Ok((went_well != 0).then_some(()).ok_or("the enclave's server failed")?)
    }

    /// The proxy for a call that is about to be made.
    #[inline]
    fn pick<T>(&self, ecall: T, switchless: T) -> T {
        if self.worker.is_some() {
            switchless
        } else {
            self.plain_ecalls.set(self.plain_ecalls.get() + 1);
            ecall
        }
    }

    /// Pings until `done`, which is given the worker's report from before the ping.
    fn ping_until(
        &self,
        goal: &str,
        done: impl Fn(Worker, Report) -> bool,
    ) -> Result<Option<Counters>> {
        let Some(worker) = self.worker else { return Ok(None) };
        let start = Instant::now();
        while start.elapsed() < TIMEOUT {
            let before = worker.report();
            self.ping(0)?;
            if done(worker, before) {
                return Ok(Some(worker.report().counters));
            }
        }
        Err(format!("the switchless worker did not {goal} in {TIMEOUT:?}").into())
    }
}

/// Lets the switchless library poll during `work`, as it must to start and stop its threads.
fn polling<T>(host: &sys::Host, work: impl FnOnce() -> T) -> T {
    // SAFETY: it takes only a number.
    let allow = |change| unsafe { host.baseline_allow_polling(change) };
    allow(1);
    let outcome = work();
    allow(-1);
    outcome
}

/// The value that a proxy returns through its pointer.
#[inline]
fn returned<T: Default>(call: impl FnOnce(&mut T) -> sys::sgx_status_t) -> Result<T> {
    let mut value = T::default();
    check(call(&mut value)).map(|()| value)
}

impl Enclave for Loaded {
    fn ping(&self, word: u64) -> Result<u64> {
        let proxy = self.pick(self.host.ecall_ping, self.host.switchless_ping);
        // SAFETY: the only pointer is to the result.
        returned(|answer| unsafe { proxy(self.id, answer, word) })
    }

    fn digest(&self, bytes: &[u8]) -> Result<u64> {
        let proxy = self.pick(self.host.ecall_digest, self.host.switchless_digest);
        // SAFETY: the bridge reads only as many bytes as the slice has.
        returned(|answer| unsafe { proxy(self.id, answer, bytes.as_ptr(), bytes.len()) })
    }

    fn lend(&self, word: u64, bytes: &[u8]) -> Result<u64> {
        let proxy = self.pick(self.host.ecall_lend, self.host.switchless_lend);
        // SAFETY: the enclave only compares the slice's addresses.
        returned(|answer| unsafe { proxy(self.id, answer, word, bytes.as_ptr(), bytes.len()) })
    }

    fn put(&self, key: u64, value: &Value) -> Result<()> {
        let proxy = self.pick(self.host.ecall_put, self.host.switchless_put);
        // SAFETY: a value has the size that the EDL gives.
        let stored =
            returned::<u8>(|answer| unsafe { proxy(self.id, answer, key, value.as_ptr()) })?;
        Ok((stored != 0).then_some(()).ok_or("the enclave refused a put")?)
    }

    fn get(&self, key: u64, value: &mut Value) -> Result<bool> {
        let proxy = self.pick(self.host.ecall_get, self.host.switchless_get);
        // SAFETY: a value has the size that the EDL gives.
        let found =
            returned::<u8>(|answer| unsafe { proxy(self.id, answer, key, value.as_mut_ptr()) })?;
        Ok(found != 0)
    }

    fn slot(&self, key: u64, create: bool) -> Result<Option<u64>> {
        let proxy = self.pick(self.host.ecall_slot, self.host.switchless_slot);
        // SAFETY: the only pointer is to the result.
        let slot = returned::<u64>(|answer| unsafe { proxy(self.id, answer, key, create.into()) })?;
        Ok((slot != u64::MAX).then_some(slot))
    }

    fn transitions(&self) -> u64 {
        let report = self.worker.map(Worker::report).unwrap_or_default();
        self.plain_ecalls.get() + report.counters.missed + report.sleeps
    }

    fn wake(&self) -> Result<Option<Counters>> {
        self.ping_until("wake", |worker, before| {
            worker.report().counters.missed == before.counters.missed
        })
    }

    /// A worker that is already asleep reports nothing, so this makes it run once more.
    fn rest(&self) -> Result<Option<Counters>> {
        self.ping_until("sleep", |worker, before| worker.sleeps_within(TIMEOUT / 100, before))
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: the enclave is ours, and the loader stops its workers first.
        polling(self.host, || unsafe { self.host.sgx_destroy_enclave(self.id) });
    }
}
