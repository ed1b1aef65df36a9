//! Pages in untrusted memory. Everything that crosses the enclave's edge does so here.
//!
//! 1. Each unit has a version, inside the enclave. Zero means that it holds zeros and that nothing
//!    of it lies outside.
//! 2. Every encryption takes a new version from one counter for the whole store, before any
//!    ciphertext leaves. So no nonce repeats, even when a page is freed and used again.
//! 3. The nonce is the page, the unit and the version. A ciphertext from another place or an earlier
//!    time therefore fails its tag.
//! 4. Encryption and decryption happen in the enclave's memory, between whole copies.

use alloc::boxed::Box;
use core::mem::{size_of, size_of_val};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use aegis::aegis128l::Aegis128L;
use fastsgx::Buffer;
use spin::RwLock;
use zeroize::Zeroizing;

use crate::geometry::{pieces, Geometry, Home, Units, MAX_UNITS, TAG_BYTES};
use crate::{heap, Error, Result};

/// A lease of untrusted memory, and the versions of its units.
#[derive(Default)]
pub(crate) struct Chunk {
    buffer: Buffer,
    versions: Box<[u64]>,
}

impl Chunk {
    pub(crate) fn new(geometry: &Geometry, mut buffer: Buffer) -> Result<Self> {
        let versions = heap::filled(geometry.chunk_pages() * geometry.units(), || 0)?;
        // A buffer can have no gap. This also takes its page faults now, and not during a miss.
        let len = geometry.chunk_pages() * geometry.stride();
        for (_, _, piece) in pieces(0, len, 12) {
            buffer.append(&[0; 1 << 12][..piece.len()])?;
        }
        Ok(Self { buffer, versions })
    }
}

pub(crate) struct Backing {
    geometry: Geometry,
    /// It is made where it lies, so that moving the store leaves no copy that is not wiped.
    key: Box<[Zeroizing<[u8; 16]>; 1]>,
    chunks: Box<[RwLock<Chunk>]>,
    /// The latest version. At one a nanosecond it would last five centuries.
    clock: AtomicU64,
    altered: AtomicU64,
}

impl Backing {
    pub(crate) fn new(geometry: Geometry) -> Result<Self> {
        let mut key = heap::array(Zeroizing::<[u8; 16]>::default)?;
        fastsgx::backend::random(&mut *key[0])?;
        let chunks = heap::filled(geometry.chunks(), RwLock::default)?;
        Ok(Self { geometry, key, chunks, clock: AtomicU64::new(0), altered: AtomicU64::new(0) })
    }

    /// Swaps a chunk, none of whose pages is allocated.
    pub(crate) fn replace(&self, number: usize, chunk: Chunk) -> Chunk {
        core::mem::replace(&mut self.chunks[number].write(), chunk)
    }

    pub(crate) fn units_written(&self) -> u64 {
        self.clock.load(Relaxed)
    }

    pub(crate) fn altered(&self) -> u64 {
        self.altered.load(Relaxed)
    }

    /// What it takes of the heap with this many chunks leased.
    pub(crate) fn heap_bytes(&self, leased: usize) -> usize {
        let versions = self.geometry.chunk_pages() * self.geometry.units();
        size_of_val(&*self.chunks) + leased * versions * size_of::<u64>()
    }

    fn cipher(&self, home: Home, unit: usize, version: u64) -> Aegis128L<TAG_BYTES> {
        let nonce = u128::from(version) << 64 | (unit as u128) << 32 | u128::from(home.0);
        Aegis128L::new(&self.key[0], &nonce.to_le_bytes())
    }

    /// Fills `out` with whole units from `first` on. After an error it holds zeros.
    pub(crate) fn load(&self, home: Home, first: usize, out: &mut [u8]) -> Result<()> {
        let count = out.len() >> self.geometry.unit_shift;
        let (mut versions, mut tags) = ([0; MAX_UNITS], [[0; TAG_BYTES]; MAX_UNITS]);
        {
            let chunk = self.chunks[home.chunk()].read();
            let (text_at, tags_at) = self.geometry.locate(home, first);
            let known = &chunk.versions[home.index() * self.geometry.units() + first..][..count];
            if known.iter().any(|&version| version != 0) {
                // The tags come second, since the copy would wait for them to arrive from memory.
                chunk.buffer.read_at(text_at, out)?;
                chunk.buffer.read_at(tags_at, bytemuck::cast_slice_mut(&mut tags[..count]))?;
                versions[..count].copy_from_slice(known);
            }
        }
        let mut units = out.chunks_exact_mut(self.geometry.unit_bytes()).enumerate();
        let intact = units.all(|(i, text)| {
            if versions[i] == 0 {
                text.fill(0);
                return true;
            }
            self.cipher(home, first + i, versions[i]).decrypt_in_place(text, &tags[i], &[]).is_ok()
        });
        if !intact {
            out.fill(0);
            self.altered.fetch_add(1, Relaxed);
            return Err(Error::Altered);
        }
        Ok(())
    }

    /// Sends out the `chosen` of the units in `texts`, which start at `first`, and leaves them
    /// encrypted there. `wanted` is asked under the lock that [`forget`](Self::forget) takes.
    pub(crate) fn save(
        &self,
        home: Home,
        first: usize,
        texts: &mut [u8],
        chosen: Units,
        wanted: impl FnOnce() -> bool,
    ) {
        let (size, mut tags) = (self.geometry.unit_bytes(), [[0; TAG_BYTES]; MAX_UNITS]);
        let latest = self.clock.fetch_add(chosen.count_ones().into(), Relaxed);
        let units = (0..texts.len() / size).filter(|i| chosen >> i & 1 != 0).zip(latest + 1..);
        for (i, version) in units.clone() {
            let text = &mut texts[i * size..][..size];
            tags[i] = self.cipher(home, first + i, version).encrypt_in_place(text, &[]);
        }
        let chunk = &mut *self.chunks[home.chunk()].write();
        if !wanted() {
            return;
        }
        for (i, version) in units {
            chunk.versions[home.index() * self.geometry.units() + first + i] = version;
            let (text_at, tag_at) = self.geometry.locate(home, first + i);
            let text = chunk.buffer.write_at(text_at, &texts[i * size..][..size]);
            let tag = chunk.buffer.write_at(tag_at, &tags[i]);
            debug_assert!(text.and(tag).is_ok(), "a chunk's length is the enclave's own");
        }
    }

    /// Makes a page hold zeros.
    pub(crate) fn forget(&self, home: Home) {
        let units = self.geometry.units();
        self.chunks[home.chunk()].write().versions[home.index() * units..][..units].fill(0);
    }

    /// Reads part of a page, through only the units that hold it.
    pub(crate) fn read(&self, home: Home, offset: usize, out: &mut [u8]) -> Result<()> {
        let size = self.geometry.unit_bytes();
        for (unit, within, piece) in pieces(offset, out.len(), self.geometry.unit_shift) {
            let out = &mut out[piece];
            if out.len() == size {
                self.load(home, unit, out)?;
            } else {
                let mut text = heap::passing(size, || 0)?;
                self.load(home, unit, &mut text)?;
                out.copy_from_slice(&text[within..][..out.len()]);
            }
        }
        Ok(())
    }

    /// Writes part of a page, through only the units that hold it.
    pub(crate) fn write(&self, home: Home, offset: usize, bytes: &[u8]) -> Result<()> {
        let mut text = heap::passing(self.geometry.unit_bytes(), || 0)?;
        for (unit, within, piece) in pieces(offset, bytes.len(), self.geometry.unit_shift) {
            if piece.len() < text.len() {
                self.load(home, unit, &mut text)?;
            }
            text[within..][..piece.len()].copy_from_slice(&bytes[piece]);
            self.save(home, unit, &mut text, 1, || true);
        }
        Ok(())
    }
}
