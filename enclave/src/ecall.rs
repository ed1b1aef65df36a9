//! The one ecall. The host chooses every word of its frame, and may make it at any time from any
//! number of threads.

use alloc::boxed::Box;

use fastsgx::backend::abi::{self, Frame, PROTOCOL};
use fastsgx::backend::queue::{ChannelId, Layout, Limits, Region, Shared};
use fastsgx::backend::{Context, Program};
use fastsgx::EnclaveId;
use spin::mutex::SpinMutex;

use crate::ocall::Host;
use crate::threads::Visit;

/// It only moves forward. If the host could attach again, it could reset the enclave's local state
/// while its statics lived on.
enum Phase {
    New,
    Attached(Context, Host),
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
        abi::ATTACH => abi::frame(&[attach(frame).map_or(abi::REFUSED, |()| abi::DONE), PROTOCOL]),
        abi::RUN => {
            run(program, ChannelId::from_raw(frame[1])).unwrap_or(abi::frame(&[abi::REFUSED]))
        }
        abi::DETACH => abi::frame(&[detach()]),
        _ => abi::frame(&[abi::REFUSED]),
    };
}

fn attach(frame: &Frame) -> Option<()> {
    let [_, _, cookie, id, base, memory, payload, capacity, ledger, ..] = *frame;
    if !matches!(*PHASE.lock(), Phase::New) {
        return None;
    }
    let id = u32::try_from(id).ok().filter(|&id| id != 0)?;
    let limits =
        Limits { memory: memory as usize, payload: payload as usize, capacity: capacity as usize };
    let layout = Layout::new(limits)?;
    let host = Host::new(cookie);
    let mut shared = Shared::new(outside(base, layout.words())?, layout, Box::new(host))?;
    if ledger != 0 {
        shared = shared.with_ledger(id);
    }
    let context = Context::new(shared, EnclaveId::new(id));
    let mut phase = PHASE.lock();
    matches!(*phase, Phase::New).then(|| *phase = Phase::Attached(context, host))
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

pub(crate) fn attachment() -> Option<(Context, Host)> {
    match &*PHASE.lock() {
        Phase::Attached(context, host) => Some((context.clone(), *host)),
        _ => None,
    }
}

fn run(program: Program, inbox: ChannelId) -> Option<Frame> {
    let (context, host) = attachment()?;
    if !(inbox.is_inbox() && context.side().shared().is_open(inbox)) {
        return None;
    }
    let _visit = Visit::begin(host)?;
    host.entered();
    let is_halted = || context.side().is_stopped();
    let result = (!is_halted()).then(|| context.run(program, inbox)).filter(|_| !is_halted());
    Some(match result.map(abi::encode) {
        Some([kind, a, b, c]) => abi::frame(&[abi::DONE, kind, a, b, c]),
        None => abi::frame(&[abi::HALTED]),
    })
}

fn detach() -> u64 {
    let phase = match &mut *PHASE.lock() {
        Phase::New => return abi::REFUSED,
        phase => core::mem::replace(phase, Phase::Over),
    };
    let Phase::Attached(context, host) = phase else { return abi::REFUSED };
    let _visit = Visit::begin(host);
    context.side().stop();
    context.side().discard_set_aside();
    // A thread that panicked keeps its reference, so no destructor meets what it left half done.
    match context.release() {
        true => abi::DONE,
        false => abi::STILL_ATTACHED,
    }
}
