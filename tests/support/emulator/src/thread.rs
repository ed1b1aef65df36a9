//! One TCS, and what the CPU does to the registers of the thread that uses it: the leaves of
//! `ENCLU`, and the asynchronous exit that follows a fault or an interrupt.

use std::sync::{Arc, Mutex};

use bytemuck::{Pod, Zeroable};
use libc::{ucontext_t, REG_EFL, REG_RAX, REG_RBP, REG_RBX, REG_RCX, REG_RDX, REG_RIP, REG_RSP};

use crate::keys::Identity;
use crate::memory::{Fault, Memory, Pages, PAGE, TCS};
use crate::trap::SignalStack;

// The leaves of `ENCLU`.
const EREPORT: u32 = 0;
const EGETKEY: u32 = 1;
pub const EENTER: u32 = 2;
pub const ERESUME: u32 = 3;
pub const EEXIT: u32 = 4;
const EACCEPT: u32 = 5;

pub const ENCLU: [u8; 3] = [0x0f, 0x01, 0xd7];

/// The register state that the emulated CPU offers to enclaves: x87, SSE and AVX.
pub const XFRM: u64 = 0b111;
/// The bit of MISCSELECT that has the CPU report page faults and protection faults to the enclave.
pub const EXINFO: u32 = 1;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Tcs {
    _state_and_flags: [u64; 2],
    /// The offset of the frames in which a fault saves the registers.
    pub ssa: u64,
    _current_frame: u32,
    frames: u32,
    entry: u64,
    _exit_pointer: u64,
    pub fs: u64,
    pub gs: u64,
    _limits: [u32; 2],
}

/// The end of a frame.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Saved {
    fault_address: u64,
    error_code: u64,
    registers: [i64; 18],
    host_rsp: i64,
    host_rbp: i64,
    exit_info: u32,
    _reserved: u32,
    _segment_bases: [u64; 2],
}

/// Where Linux keeps each of [`Saved::registers`].
const SAVED_REGISTERS: [i32; 18] = {
    use libc::*;
    [
        REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, REG_R8, REG_R9,
        REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_EFL, REG_RIP,
    ]
};

/// The start of a frame, and of a signal's register state: the layout of `XSAVE`, up to AVX.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Vectors {
    legacy: [u8; 416],
    /// Linux describes its signal frame here.
    _unused: [u8; 96],
    in_use: u64,
    _header: [u64; 7],
    avx: [u8; 256],
}

impl Vectors {
    /// Takes the state of [`XFRM`] from `other`.
    fn copy_from(&mut self, other: &Self) {
        (self.legacy, self.in_use, self.avx) = (other.legacy, other.in_use & XFRM, other.avx);
    }
}

/// The registers of a thread that has trapped.
pub struct Registers<'a>(pub &'a mut ucontext_t);

impl Registers<'_> {
    pub fn get(&self, name: i32) -> u64 {
        self.0.uc_mcontext.gregs[name as usize] as u64
    }

    fn set(&mut self, name: i32, value: u64) {
        self.0.uc_mcontext.gregs[name as usize] = value as i64;
    }

    fn vectors(&mut self) -> &mut Vectors {
        // SAFETY: on a CPU with AVX, Linux points this at an aligned `XSAVE` area.
        unsafe { &mut *self.0.uc_mcontext.fpregs.cast() }
    }

    /// Ends a leaf that returns 0 or an error's number, and sets the zero flag for an error.
    fn answer(&mut self, error: u64) {
        const ARITHMETIC_FLAGS: u64 = 0x8d5;
        const ZERO_FLAG: u64 = 0x40;
        let failed = if error == 0 { 0 } else { ZERO_FLAG };
        self.set(REG_EFL, self.get(REG_EFL) & !ARITHMETIC_FLAGS | failed);
        self.set(REG_RAX, error);
    }
}

/// Where a thread continues after a trap.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Host,
    Enclave,
}

pub struct Thread {
    memory: Arc<Memory>,
    identity: Identity,
    tcs: Tcs,
    /// The address of the TCS.
    pub address: u64,
    frame_bytes: u64,
    pub signal_stack: SignalStack,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// How many frames hold the registers of a fault.
    depth: u32,
    // The host's stack, which is also in the frame unless that is lost, and the end of its `ENCLU`.
    host_rsp: u64,
    host_rbp: u64,
    host_rip: u64,
}

impl Thread {
    pub fn new(
        memory: &Arc<Memory>,
        identity: Identity,
        offset: u64,
        tcs: Tcs,
        frame_pages: u32,
    ) -> Self {
        Self {
            memory: Arc::clone(memory),
            identity,
            tcs,
            address: memory.base + offset,
            frame_bytes: u64::from(frame_pages) * PAGE,
            signal_stack: SignalStack::new(),
            state: Mutex::default(),
        }
    }

    /// The bases of FS and GS inside.
    pub fn segments(&self) -> [u64; 2] {
        [self.tcs.fs, self.tcs.gs].map(|offset| self.memory.base + offset)
    }

    /// The addresses of a frame's [`Vectors`] and of its [`Saved`].
    fn frame(&self, depth: u32) -> (u64, u64) {
        let start = self.memory.base + self.tcs.ssa + u64::from(depth) * self.frame_bytes;
        (start, start + self.frame_bytes - size_of::<Saved>() as u64)
    }

    /// The host's `EENTER` or `ERESUME`. If it fails, the host continues with `EENTER` in RAX.
    pub fn enter(&self, registers: &mut Registers<'_>) -> Side {
        let mut state = self.state.lock().unwrap();
        (state.host_rsp, state.host_rbp) = (registers.get(REG_RSP), registers.get(REG_RBP));
        state.host_rip = registers.get(REG_RIP) + ENCLU.len() as u64;
        let pages = self.memory.lock().filter(|pages| pages.flags(self.address) == Some(TCS));
        let entered = pages.and_then(|mut pages| match registers.get(REG_RAX) as u32 {
            EENTER => self.start(&state, &mut pages, registers),
            _ => self.resume(&mut state, &mut pages, registers),
        });
        if entered.is_some() {
            return Side::Enclave;
        }
        registers.set(REG_RAX, EENTER.into());
        registers.set(REG_RIP, state.host_rip);
        Side::Host
    }

    fn start(&self, state: &State, pages: &mut Pages, registers: &mut Registers<'_>) -> Option<()> {
        let (_, place) = (state.depth < self.tcs.frames).then(|| self.frame(state.depth))?;
        let (host_rsp, host_rbp) = (state.host_rsp as i64, state.host_rbp as i64);
        let saved = Saved { host_rsp, host_rbp, ..pages.read(place, 8).ok()? };
        pages.write(place, 8, saved).ok()?;
        registers.set(REG_RAX, state.depth.into());
        registers.set(REG_RCX, state.host_rip);
        registers.set(REG_RIP, self.memory.base + self.tcs.entry);
        Some(())
    }

    fn resume(
        &self,
        state: &mut State,
        pages: &mut Pages,
        registers: &mut Registers<'_>,
    ) -> Option<()> {
        let (vectors, saved) = self.frame(state.depth.checked_sub(1)?);
        let (vectors, saved) = (pages.read(vectors, 64).ok()?, pages.read::<Saved>(saved, 8).ok()?);
        state.depth -= 1;
        registers.vectors().copy_from(&vectors);
        for (name, value) in SAVED_REGISTERS.into_iter().zip(saved.registers) {
            registers.set(name, value as u64);
        }
        Some(())
    }

    /// A trap inside the enclave: an `ENCLU` to carry out, or a real `fault`.
    pub fn trap(&self, registers: &mut Registers<'_>, fault: Fault) -> Side {
        let fault = match self.memory.lock() {
            None => fault,
            Some(mut pages) if fault.vector == Fault::PAGE_VECTOR => {
                pages.fault(fault.address, fault.error_code)
            }
            Some(mut pages) => match is_at_enclu(&mut pages, registers, fault) {
                true => match self.execute(&mut pages, registers) {
                    Ok(side) => return side,
                    Err(fault) => fault,
                },
                false => fault,
            },
        };
        self.exit(registers, Some(fault));
        // Linux's vDSO sends a thread that faulted to the loader, and not back in.
        registers.set(REG_RIP, registers.get(REG_RIP) + ENCLU.len() as u64);
        Side::Host
    }

    /// Takes the thread out for a signal. Unless a handler changes its registers, it then resumes.
    pub fn interrupt(&self, registers: &mut Registers<'_>) {
        self.exit(registers, None);
    }

    /// An asynchronous exit, which leaves the thread at the host's `ENCLU`, about to resume.
    fn exit(&self, registers: &mut Registers<'_>, fault: Option<Fault>) {
        const DIRECTION_FLAG: u64 = 0x400;
        let mut state = self.state.lock().unwrap();
        if let Some(mut pages) = self.memory.lock() {
            self.save(&mut state, &mut pages, registers, fault).expect("a frame is not writable");
        }
        SAVED_REGISTERS[..16].iter().for_each(|&name| registers.set(name, 0));
        let enclu = state.host_rip - ENCLU.len() as u64;
        for (name, value) in [
            (REG_EFL, registers.get(REG_EFL) & !DIRECTION_FLAG),
            (REG_RAX, ERESUME.into()),
            (REG_RBX, self.address),
            (REG_RCX, enclu),
            (REG_RSP, state.host_rsp),
            (REG_RBP, state.host_rbp),
            (REG_RIP, enclu),
        ] {
            registers.set(name, value);
        }
    }

    fn execute(&self, pages: &mut Pages, registers: &mut Registers<'_>) -> Result<Side, Fault> {
        let [leaf, rbx, rcx, rdx] =
            [REG_RAX, REG_RBX, REG_RCX, REG_RDX].map(|it| registers.get(it));
        match leaf as u32 {
            EEXIT => {
                registers.set(REG_RIP, rbx);
                return Ok(Side::Host);
            }
            EREPORT => {
                let report = self.identity.report(&pages.read(rbx, 512)?, pages.read(rcx, 128)?);
                pages.write(rdx, 512, report)?;
            }
            EGETKEY => match self.identity.key(&pages.read(rbx, 512)?)? {
                Ok(key) => pages.write(rcx, 16, key).map(|()| registers.answer(0))?,
                Err(refusal) => registers.answer(refusal as u64),
            },
            EACCEPT => registers.answer(pages.accept(rbx, rcx)?),
            _ => return Err(Fault::GENERAL_PROTECTION),
        }
        registers.set(REG_RIP, registers.get(REG_RIP) + ENCLU.len() as u64);
        Ok(Side::Enclave)
    }

    /// Saves the registers in the next frame, with what the enclave may know of `fault`.
    fn save(
        &self,
        state: &mut State,
        pages: &mut Pages,
        registers: &mut Registers<'_>,
        fault: Option<Fault>,
    ) -> Result<(), Fault> {
        const VALID: u32 = 1 << 31;
        const FROM_HARDWARE: u32 = 3 << 8;
        const FROM_SOFTWARE: u32 = 6 << 8;
        let (vectors_place, place) = self.frame(state.depth);
        let mut saved: Saved = pages.read(place, 8)?;
        saved.registers = SAVED_REGISTERS.map(|name| registers.get(name) as i64);
        saved.exit_info = fault.map_or(0, |fault| match fault.vector {
            // A breakpoint.
            3 => VALID | FROM_SOFTWARE | 3,
            // Division, debugging, bounds, an illegal instruction, x87, alignment and SIMD.
            0 | 1 | 5 | 6 | 16 | 17 | 19 => VALID | FROM_HARDWARE | u32::from(fault.vector),
            // A protection fault and a page fault.
            13 | 14 if self.identity.misc_select & EXINFO != 0 => {
                (saved.fault_address, saved.error_code) = (fault.address, fault.error_code.into());
                VALID | FROM_HARDWARE | u32::from(fault.vector)
            }
            _ => 0,
        });
        let mut vectors = Vectors::zeroed();
        vectors.copy_from(registers.vectors());
        pages.write(vectors_place, 64, vectors)?;
        pages.write(place, 8, saved)?;
        // The enclave lowers the host's stack to make room for an ocall's arguments.
        (state.host_rsp, state.host_rbp) = (saved.host_rsp as u64, saved.host_rbp as u64);
        state.depth += 1;
        Ok(())
    }
}

/// Whether `fault` is what a real CPU raises for `ENCLU`: with SGX a protection fault, and without it
/// an illegal instruction.
pub fn may_be_enclu(fault: Fault) -> bool {
    const ILLEGAL_INSTRUCTION: u8 = 6;
    [ILLEGAL_INSTRUCTION, Fault::GENERAL_PROTECTION.vector].contains(&fault.vector)
}

fn is_at_enclu(pages: &mut Pages, registers: &Registers<'_>, fault: Fault) -> bool {
    let mut bytes = (registers.get(REG_RIP)..).zip(ENCLU);
    may_be_enclu(fault) && bytes.all(|(address, byte)| pages.read(address, 1) == Ok(byte))
}
