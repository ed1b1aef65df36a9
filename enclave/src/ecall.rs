//! The one ecall. The host chooses every word of its frame, and may make it at any time from any
//! number of threads.

use alloc::boxed::Box;
use alloc::sync::Arc;

use fastsgx::__private::backend::abi::{self, Frame, PROTOCOL};
use fastsgx::__private::backend::queue::{ChannelId, Layout, Limits, Region, Shared};
use fastsgx::__private::backend::{ContextSlot, Program, QueuedCall, SideRuntime, WorkerKind};
use fastsgx::EnclaveId;
use spin::mutex::SpinMutex;

use crate::cpu::Sdk;
use crate::ocall::Host;
use crate::threads::{Thread, ThreadGuard};

/// It only moves forward. If the host could attach again, it could reset the enclave's local state
/// while its statics lived on.
enum Phase {
    New,
    /// Each thread that is inside holds a clone of the last.
    Attached(Arc<SideRuntime>, Host, Arc<()>),
    Over,
}

/// Held only to copy or to swap, so nothing can panic under it.
static PHASE: SpinMutex<Phase> = SpinMutex::new(Phase::New);

/// Serves one ecall.
///
/// # Safety
///
/// `frame` must be null, or point to a whole frame inside the enclave.
pub unsafe fn ecall(program: Program, frame: *mut u64) {
    // SAFETY: the bridge copied the frame into memory from `malloc`, and passes null on as it is.
    let Some(frame) = (unsafe { frame.cast::<Frame>().as_mut() }) else { return };
    *frame = match frame[0] {
        abi::ATTACH if frame[1] != PROTOCOL => abi::frame(&[abi::WRONG_PROTOCOL, PROTOCOL]),
        abi::ATTACH => {
            let status = attach(program, frame).map_or(abi::REFUSED, |()| abi::DONE);
            abi::frame(&[status, PROTOCOL, program.start.is_some().into(), program.serves.into()])
        }
        abi::RUN => enter(frame[1], |side_runtime, inbox, host| {
            host.entered();
            side_runtime.run(inbox, WorkerKind::from_words([frame[2], frame[3]]))
        }),
        abi::FALLBACK_CALL => enter(frame[1], |side_runtime, inbox, _| {
            let (mailbox, position) = (ChannelId::from_raw(frame[2]), frame[3] as u32);
            side_runtime.fallback_call(inbox, QueuedCall { mailbox, position })
        }),
        abi::DETACH => abi::frame(&[detach()]),
        _ => abi::frame(&[abi::REFUSED]),
    };
}

fn attach(program: Program, frame: &Frame) -> Option<()> {
    let [_, _, cookie, id, base, memory, payload, capacity, ledger, ..] = *frame;
    if !matches!(*PHASE.lock(), Phase::New) {
        return None;
    }
    let id = u32::try_from(id).ok().filter(|&id| id != 0)?;
    let limits =
        Limits { memory: memory as usize, payload: payload as usize, capacity: capacity as usize };
    let layout = Layout::new(limits)?;
    let host = Host::new(cookie);
    // So that the host is told if the heap is too small for what follows.
    let _thread = ThreadGuard::register(host)?;
    let mut shared = Shared::new(outside(base, layout.words())?, layout, Box::new(host))?;
    if ledger != 0 {
        shared = shared.tracking_held_blocks(id);
    }
    // Of two attaches that race, this refuses one.
    ContextSlot::register(Thread::slot).ok()?;
    #[cfg(feature = "links")]
    let program =
        Program { key_exchange: Some(fastsgx_attest::__private::KEY_EXCHANGE), ..program };
    let side_runtime = SideRuntime::enclave(shared, EnclaveId::new(id), program, Box::new(Sdk));
    let inside = Arc::new(());
    let mut phase = PHASE.lock();
    matches!(*phase, Phase::New).then(|| *phase = Phase::Attached(side_runtime, host, inside))
}

/// The region at `base`, if all of it lies outside the enclave.
fn outside(base: u64, words: usize) -> Option<Region> {
    let bytes = words.checked_mul(8)?;
    // SAFETY: this only compares addresses.
    if unsafe { sgx_types::sgx_is_outside_enclave(base as *const _, bytes) } != 1 {
        return None;
    }
    // SAFETY: every x86-64 CPU has `lfence`. Nothing below may run ahead of the check above.
    unsafe { core::arch::x86_64::_mm_lfence() };
    // SAFETY: the range is outside the enclave, so it holds none of our objects; `Region::new`
    // refuses null, unaligned and wrapping ones. If the host unmaps it, it only denies service.
    unsafe { Region::new(base as *mut u8, words) }
}

pub(crate) fn attachment() -> Option<(Arc<SideRuntime>, Host, Arc<()>)> {
    match &*PHASE.lock() {
        Phase::Attached(side_runtime, host, inside) => {
            Some((Arc::clone(side_runtime), *host, Arc::clone(inside)))
        }
        _ => None,
    }
}

/// Does `work` with `inbox`, as a thread that a panic would end the enclave from.
fn enter(
    inbox: u64,
    work: impl FnOnce(&Arc<SideRuntime>, ChannelId, Host) -> fastsgx::Result<()>,
) -> Frame {
    let inbox = ChannelId::from_raw(inbox);
    let attached = attachment()
        .filter(|(side_runtime, ..)| inbox.is_inbox() && side_runtime.shared().is_open(inbox));
    let entered = attached.and_then(|(side_runtime, host, inside)| {
        Some((inside, ThreadGuard::register(host)?, side_runtime, host))
    });
    let Some((_inside, _thread, side_runtime, host)) = entered else {
        return abi::frame(&[abi::REFUSED]);
    };
    match work(&side_runtime, inbox, host) {
        Ok(()) if side_runtime.side().is_stopped() => abi::frame(&[abi::HALTED]),
        result => {
            let [kind, a, b, c] = abi::encode_result(result);
            abi::frame(&[abi::DONE, kind, a, b, c])
        }
    }
}

fn detach() -> u64 {
    let phase = match &mut *PHASE.lock() {
        Phase::New => return abi::REFUSED,
        phase => core::mem::replace(phase, Phase::Over),
    };
    let Phase::Attached(side_runtime, host, inside) = phase else { return abi::REFUSED };
    let _thread = ThreadGuard::register(host);
    // A thread that is still inside must not see the local state start afresh. And no destructor may
    // meet what a panic left half done.
    let is_idle = Arc::into_inner(inside).is_some() && !side_runtime.side().is_stopped();
    side_runtime.side().stop();
    side_runtime.side().discard_set_aside();
    match is_idle && side_runtime.release() {
        true => abi::DONE,
        false => abi::STILL_ATTACHED,
    }
}
