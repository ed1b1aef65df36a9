//! What Intel's signer writes into an image's `.note.sgxmeta` section.

use bytemuck::{Pod, Zeroable};

use crate::keys::Attributes;

const MAGIC: u64 = 0x86a8_0294_635d_0e4c;
/// The major versions of the records for SGX1 and for SGX2.
const SGX1: u32 = 1;
const SGX2: u32 = 3;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Header {
    magic: u64,
    _minor_version: u32,
    major_version: u32,
    len: u32,
    pub tcs_policy: u32,
    pub ssa_frame_pages: u32,
    _xsave_bytes: u32,
    pub desired_misc_select: u32,
    _tcs_min_pool: u32,
    pub enclave_bytes: u64,
    pub attributes: Attributes,
    pub signature: Signature,
    patches: Table,
    layout: Table,
}

/// A SIGSTRUCT.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Signature {
    _header: [u8; 128],
    pub modulus: [u8; 384],
    _exponent_and_signature: [u8; 388],
    pub misc_select: u32,
    pub misc_mask: u32,
    _family: [u8; 20],
    pub attributes: Attributes,
    pub attribute_mask: Attributes,
    pub measurement: [u8; 32],
    _extended_product: [u8; 32],
    pub product: u16,
    pub version: u16,
    _quotients: [u8; 780],
}

const _: () = assert!(size_of::<Signature>() == 1808);

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Table {
    offset: u32,
    len: u32,
}

/// Bytes of the record that replace bytes of the file before it is loaded.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Patch {
    pub file_offset: u64,
    pub offset: u32,
    pub len: u32,
    _reserved: [u32; 4],
}

/// Pages that are not in the file: heap, stacks, thread data and the gaps between them.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Area {
    pub id: u16,
    pub attributes: u16,
    pub pages: u32,
    pub start: u64,
    /// The length of the content; or without any, a word to fill the pages with.
    pub len_or_fill: u32,
    pub content_offset: u32,
    pub flags: u64,
}

/// An entry of the layout that repeats the areas before it.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Repeat {
    _id: u16,
    areas: u16,
    times: u32,
    step: u64,
    _reserved: [u32; 4],
}

pub struct Metadata {
    pub header: Header,
    record: Vec<u8>,
}

pub fn read<T: Pod>(bytes: &[u8]) -> Option<T> {
    Some(bytemuck::pod_read_unaligned(bytes.get(..size_of::<T>())?))
}

impl Metadata {
    /// The latest record of `note` that the machine can use.
    pub fn choose(note: &[u8], has_sgx2: bool) -> Option<Self> {
        let [name_len, _, _] = read::<[u32; 3]>(note)?;
        let mut rest = note.get(12 + name_len as usize..)?;
        let records = std::iter::from_fn(|| {
            let header = read::<Header>(rest).filter(|it| it.magic == MAGIC && it.len != 0)?;
            let record = rest.split_off(..header.len as usize)?.to_vec();
            Some(Self { header, record })
        });
        let usable = |it: &Self| it.header.major_version == SGX1 || has_sgx2 && it.is_for_sgx2();
        records.filter(usable).max_by_key(|it| it.header.major_version)
    }

    pub fn is_for_sgx2(&self) -> bool {
        self.header.major_version == SGX2
    }

    pub fn bytes(&self, offset: u32, len: u32) -> Option<&[u8]> {
        self.record.get(offset as usize..)?.get(..len as usize)
    }

    fn table<T: Pod>(&self, table: Table) -> Option<Vec<T>> {
        self.bytes(table.offset, table.len)?.chunks(size_of::<T>()).map(read).collect()
    }

    pub fn patches(&self) -> Option<Vec<Patch>> {
        self.table(self.header.patches)
    }

    /// Every area, in the order of loading, with the repeats written out.
    pub fn areas(&self) -> Option<Vec<Area>> {
        const IS_REPEAT: u16 = 1 << 12;
        let (entries, mut areas) = (self.table::<Area>(self.header.layout)?, Vec::new());
        for (index, &entry) in entries.iter().enumerate() {
            if entry.id & IS_REPEAT == 0 {
                areas.push(entry);
                continue;
            }
            let repeat: Repeat = bytemuck::cast(entry);
            let group = &entries[index.checked_sub(repeat.areas.into())?..index];
            for shift in (1..=u64::from(repeat.times)).map(|time| time * repeat.step) {
                areas.extend(group.iter().map(|area| Area { start: area.start + shift, ..*area }));
            }
        }
        Some(areas)
    }
}
