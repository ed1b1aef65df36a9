//! From a signed file to an enclave's pages, measured as the CPU measures them.

mod metadata;

use std::sync::Arc;

use bytemuck::{bytes_of, cast_slice_mut};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{elf, LittleEndian as LE, Object, ObjectSection, ObjectSymbol};
use sha2::{Digest, Sha256};

use self::metadata::{Area, Header, Metadata};
use crate::keys::{Attributes, Identity, DEBUG, INITIALIZED, MODE_64_BIT};
use crate::machine;
use crate::memory::{Flags, Memory, EXECUTE, PAGE, READ, REGULAR, TCS, WRITE};
use crate::status::{self, Status};
use crate::thread::{Tcs, Thread, EXINFO, XFRM};

// What the layout asks for an area.
const ADD: u16 = 1;
const MEASURE: u16 = 2;
/// The id of a TCS that the enclave would add while it runs.
const DYNAMIC_TCS: u16 = 14;

pub struct Loaded {
    pub memory: Arc<Memory>,
    pub identity: Identity,
    pub threads: Vec<Thread>,
    pub binds_threads: bool,
    pub sgx2: bool,
}

pub fn load(mut file: Vec<u8>, debug: bool) -> Result<Loaded, Status> {
    let (metadata, segments) = parse(&file)?;
    let header = &metadata.header;
    let identity = identity(header, debug)?;
    let areas = metadata.areas().ok_or(status::INVALID_METADATA)?;
    if areas.iter().any(|area| area.id == DYNAMIC_TCS) {
        eprintln!(
            "the SGX emulation adds no TCS to a running enclave; set TCSMinPool to TCSMaxNum"
        );
        return Err(status::FEATURE_NOT_SUPPORTED);
    }
    if !header.enclave_bytes.is_power_of_two() {
        return Err(status::INVALID_METADATA);
    }
    let memory = Arc::new(Memory::reserve(header.enclave_bytes).ok_or(status::OUT_OF_MEMORY)?);
    let mut builder = Builder::new(&memory, header);
    patch(&mut file, &metadata).ok_or(status::INVALID_METADATA)?;
    for segment in segments {
        builder.add_segment(&segment, &file).ok_or(status::INVALID_ENCLAVE)?;
    }
    for area in areas.iter().filter(|area| area.attributes & ADD != 0 && area.flags != 0) {
        builder.add_area(area, &metadata).ok_or(status::INVALID_METADATA)?;
    }
    if builder.measurement.finalize()[..] != identity.measurement {
        return Err(status::INVALID_SIGNATURE);
    }
    let thread =
        |(offset, tcs)| Thread::new(&memory, identity, offset, tcs, header.ssa_frame_pages);
    let threads = builder.threads.into_iter().map(thread).collect();
    let (binds_threads, sgx2) = (header.tcs_policy == 0, metadata.is_for_sgx2());
    Ok(Loaded { memory, identity, threads, binds_threads, sgx2 })
}

type Segment = elf::ProgramHeader64<LE>;

fn parse(file: &[u8]) -> Result<(Metadata, Vec<Segment>), Status> {
    let elf = ElfFile64::<LE>::parse(file).map_err(|_| status::INVALID_ENCLAVE)?;
    if elf.dynamic_symbols().any(|symbol| symbol.name() == Ok("g_global_data_sim")) {
        return Err(status::MODE_INCOMPATIBLE);
    }
    let note = elf.section_by_name(".note.sgxmeta").and_then(|note| note.data().ok());
    let metadata = Metadata::choose(note.ok_or(status::INVALID_ENCLAVE)?, machine::has_sgx2());
    let loaded = elf.elf_program_headers().iter().filter(|it| it.p_type(LE) == elf::PT_LOAD);
    Ok((metadata.ok_or(status::INVALID_METADATA)?, loaded.copied().collect()))
}

fn patch(file: &mut [u8], metadata: &Metadata) -> Option<()> {
    for patch in metadata.patches()? {
        let place = file.get_mut(patch.file_offset as usize..)?.get_mut(..patch.len as usize)?;
        place.copy_from_slice(metadata.bytes(patch.offset, patch.len)?);
    }
    Some(())
}

/// What the enclave gets of what it asks for, if its signature allows that.
fn identity(header: &Header, debug: bool) -> Result<Identity, Status> {
    let signature = &header.signature;
    let (signed, mask) = (signature.attributes, signature.attribute_mask);
    if debug && mask.flags & !signed.flags & DEBUG != 0 {
        return Err(status::NDEBUG_ENCLAVE);
    }
    let mut attributes = Attributes {
        flags: header.attributes.flags & MODE_64_BIT | if debug { DEBUG } else { 0 },
        xfrm: header.attributes.xfrm & XFRM,
    };
    if attributes.masked(mask) != signed.masked(mask) {
        return Err(status::INVALID_ATTRIBUTE);
    }
    attributes.flags |= INITIALIZED;
    let offered = if machine::has_sgx2() { EXINFO } else { 0 };
    let misc_select = offered & (signature.misc_select | header.desired_misc_select);
    if (misc_select ^ signature.misc_select) & signature.misc_mask != 0 {
        return Err(status::INVALID_MISC);
    }
    Ok(Identity {
        measurement: signature.measurement,
        signer: Sha256::digest(signature.modulus).into(),
        attributes,
        misc_select,
        product: signature.product,
        version: signature.version,
    })
}

struct Builder<'a> {
    memory: &'a Memory,
    measurement: Sha256,
    /// Each TCS, and its offset in the enclave.
    threads: Vec<(u64, Tcs)>,
}

/// Adds one instruction's record of 64 bytes to a measurement.
fn record(measurement: &mut Sha256, instruction: &[u8; 8], operands: [&[u8]; 2]) {
    let (mut block, [first, second]) = ([0; 64], operands);
    block[..8].copy_from_slice(instruction);
    block[8..][..first.len()].copy_from_slice(first);
    block[8 + first.len()..][..second.len()].copy_from_slice(second);
    measurement.update(block);
}

impl<'a> Builder<'a> {
    fn new(memory: &'a Memory, header: &Header) -> Self {
        let mut measurement = Sha256::new();
        let operands = [bytes_of(&header.ssa_frame_pages), bytes_of(&header.enclave_bytes)];
        record(&mut measurement, b"ECREATE\0", operands);
        Self { memory, measurement, threads: Vec::new() }
    }

    /// Adds the pages from the offset `start` to `end`. Their bytes count only if `measured`.
    fn add(
        &mut self,
        [start, end]: [u64; 2],
        flags: Flags,
        measured: bool,
        fill: impl FnOnce(&mut [u8]) -> Option<()>,
    ) -> Option<()> {
        /// The bytes that one `EEXTEND` covers.
        const CHUNK: usize = 256;
        let (base, measurement) = (self.memory.base, &mut self.measurement);
        self.memory.lock()?.add(base.checked_add(start)?..base.checked_add(end)?, flags, |bytes| {
            fill(bytes)?;
            for (page, offset) in bytes.chunks(PAGE as usize).zip((start..).step_by(PAGE as usize))
            {
                record(measurement, b"EADD\0\0\0\0", [bytes_of(&offset), bytes_of(&flags)]);
                let chunks = page.chunks(CHUNK).zip((offset..).step_by(CHUNK));
                for (chunk, offset) in chunks.take_while(|_| measured) {
                    record(measurement, b"EEXTEND\0", [bytes_of(&offset), &[]]);
                    measurement.update(chunk);
                }
            }
            Some(())
        })
    }

    fn add_segment(&mut self, segment: &Segment, file: &[u8]) -> Option<()> {
        let (start, content) = (segment.p_vaddr(LE), segment.data(LE, file).ok()?);
        let end = start.checked_add(segment.p_memsz(LE))?.checked_next_multiple_of(PAGE)?;
        let permissions = [(elf::PF_R, READ), (elf::PF_W, WRITE), (elf::PF_X, EXECUTE)];
        let granted = permissions.iter().filter(|(bit, _)| segment.p_flags(LE) & *bit == *bit);
        let flags = granted.fold(REGULAR, |flags, (_, permission)| flags | permission);
        self.add([start - start % PAGE, end], flags, true, |bytes| {
            copy(content, bytes.get_mut((start % PAGE) as usize..)?)
        })
    }

    fn add_area(&mut self, area: &Area, metadata: &Metadata) -> Option<()> {
        let range = [area.start, area.start.checked_add(u64::from(area.pages) * PAGE)?];
        let (flags, measured) = (area.flags.try_into().ok()?, area.attributes & MEASURE != 0);
        if area.content_offset == 0 {
            return self.add(range, flags, measured, |bytes| {
                // New pages are zero already, and writing a large heap would make it resident.
                if area.len_or_fill != 0 {
                    cast_slice_mut(bytes).fill(area.len_or_fill);
                }
                Some(())
            });
        }
        let content = metadata.bytes(area.content_offset, area.len_or_fill)?;
        if flags != TCS {
            return self.add(range, flags, measured, |bytes| copy(content, bytes));
        }
        // The template's offsets are from the TCS, and the CPU's are from the enclave's base.
        let mut tcs: Tcs = metadata::read(content)?;
        for offset in [&mut tcs.ssa, &mut tcs.fs, &mut tcs.gs] {
            *offset = offset.wrapping_add(area.start);
        }
        self.threads.push((area.start, tcs));
        self.add(range, flags, measured, |bytes| copy(bytes_of(&tcs), bytes))
    }
}

fn copy(content: &[u8], to: &mut [u8]) -> Option<()> {
    to.get_mut(..content.len()).map(|to| to.copy_from_slice(content))
}
