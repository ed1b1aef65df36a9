//! Packing small allocations together.
//!
//! A slab is a few pages, cut into slots of one size. Which slots are free is known inside the
//! enclave, so freeing one touches no page and cannot fail. An empty slab gives its pages back.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::size_of;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use spin::mutex::SpinMutex;

use crate::bits::Bits;
use crate::pager::Pager;
use crate::span::Span;
use crate::{heap, Result};

/// An allocation of more pages than this has its own. Rounding up then wastes an eighth at most.
const PACKED_PAGES: usize = 8;
/// The most pages in a slab. A size class starts with small slabs, and makes larger ones as it grows.
const SLAB_PAGES: usize = 64;

/// The pages of one slab, or of one large allocation.
pub(crate) struct Extent {
    pub(crate) span: Span,
    /// Where its slots go back to.
    pub(crate) slabs: Arc<Slabs>,
    /// A slab's index in its class. Used under the class's lock.
    position: AtomicU32,
}

impl Extent {
    fn new(slabs: &Arc<Slabs>, pages: usize) -> Result<Arc<Self>> {
        let mut span = Span::new(&slabs.pager);
        span.grow_to(pages)?;
        slabs.pager.account(0, heap::shared_bytes::<Self>());
        heap::shared(Self { span, slabs: Arc::clone(slabs), position: AtomicU32::new(0) })
    }
}

impl Drop for Extent {
    fn drop(&mut self) {
        self.span.pager().account(heap::shared_bytes::<Self>(), 0);
    }
}

/// The class of `len` bytes, and the size of its slots: steps of 16 up to 256, and then eight steps
/// to each doubling.
fn class_of(len: usize) -> (usize, usize) {
    let last = len.saturating_sub(1);
    let shift = (last | 128).ilog2() - 3;
    let steps = last >> shift;
    (8 * (shift as usize - 4) + steps, (steps + 1) << shift)
}

struct Slab {
    extent: Arc<Extent>,
    free: Bits,
    slots: u32,
    /// The slots from this one on have never been used, and hold zeros.
    fresh: u32,
    /// The host has damaged it, so it takes nothing new.
    quarantined: bool,
}

#[derive(Default)]
struct Class {
    /// Those that can take an allocation come first.
    slabs: Vec<Slab>,
    /// How many of them can.
    open: usize,
    pages: usize,
}

impl Class {
    fn swap(&mut self, a: usize, b: usize) {
        self.slabs.swap(a, b);
        [a, b].into_iter().for_each(|i| self.slabs[i].extent.position.store(i as u32, Relaxed));
    }

    /// Moves a slab into or out of the first `open`, and returns its new position.
    fn set_open(&mut self, position: usize, open: bool) -> usize {
        if open == (position < self.open) {
            return position;
        }
        let edge = if open { self.open } else { self.open - 1 };
        self.open = edge + usize::from(open);
        self.swap(position, edge);
        edge
    }

    fn take(&mut self, size: usize) -> Option<Slot> {
        let position = self.open.checked_sub(1)?;
        let slab = &mut self.slabs[position];
        let index = slab.free.pop()? as u32;
        let (extent, zeroed) = (Arc::clone(&slab.extent), index >= slab.fresh);
        slab.fresh = slab.fresh.max(index + 1);
        if slab.free.count() == 0 {
            self.set_open(position, false);
        }
        Some(Slot { extent, offset: index as usize * size, zeroed })
    }
}

/// Room for one allocation.
pub(crate) struct Slot {
    pub(crate) extent: Arc<Extent>,
    pub(crate) offset: usize,
    /// Whether it is known to hold zeros.
    pub(crate) zeroed: bool,
}

pub(crate) struct Slabs {
    pager: Arc<Pager>,
    classes: Box<[SpinMutex<Class>]>,
    /// The most bytes that are packed.
    largest: usize,
}

impl Slabs {
    pub(crate) fn new(pager: &Arc<Pager>) -> Result<Self> {
        let largest = PACKED_PAGES * pager.geometry.page_bytes();
        let classes = heap::filled(class_of(largest).0 + 1, SpinMutex::default)?;
        Ok(Self { pager: Arc::clone(pager), classes, largest })
    }

    /// What it takes of the heap, apart from what it has recorded with [`Pager::account`].
    pub(crate) fn heap_bytes(&self) -> usize {
        let of_class = |class: &SpinMutex<Class>| {
            size_of::<SpinMutex<Class>>() + class.lock().slabs.capacity() * size_of::<Slab>()
        };
        self.classes.iter().map(of_class).sum()
    }

    pub(crate) fn packs(&self, len: usize) -> bool {
        len <= self.largest
    }

    pub(crate) fn take(self: &Arc<Self>, len: usize) -> Result<Slot> {
        let page = self.pager.geometry.page_bytes();
        if !self.packs(len) {
            let extent = Extent::new(self, len.div_ceil(page))?;
            return Ok(Slot { extent, offset: 0, zeroed: true });
        }
        let (number, size) = class_of(len);
        let mut class = self.classes[number].lock();
        loop {
            if let Some(slot) = class.take(size) {
                return Ok(slot);
            }
            // A new slab is half as large as the whole class, so a rare size wastes little.
            let slots = ((class.pages / 2).min(SLAB_PAGES) * page / size).max(1);
            drop(class);
            let extent = Extent::new(self, (slots * size).div_ceil(page))
                .or_else(|_| Extent::new(self, size.div_ceil(page)))?;
            let pages = extent.span.pages().len();
            let slots = pages * page / size;
            let free = Bits::full(slots)?;

            class = self.classes[number].lock();
            if let Err(error) = heap::reserve(&mut class.slabs, 1) {
                drop(class);
                return Err(error);
            }
            self.pager.account(0, free.heap_bytes());
            let position = class.slabs.len();
            extent.position.store(position as u32, Relaxed);
            class.slabs.push(Slab {
                extent,
                free,
                slots: slots as u32,
                fresh: 0,
                quarantined: false,
            });
            class.pages += pages;
            class.set_open(position, true);
        }
    }

    /// Frees the slot of an allocation of `len` bytes. If that empties the slab, its pages are freed
    /// when the caller drops `extent`, which is outside the lock.
    pub(crate) fn free(&self, extent: &Extent, offset: usize, len: usize) {
        if !self.packs(len) {
            return;
        }
        let (number, size) = class_of(len);
        let class = &mut *self.classes[number].lock();
        let position = extent.position.load(Relaxed) as usize;
        let slab = &mut class.slabs[position];
        slab.free.insert(offset / size);
        let empty = slab.free.count() == slab.slots as usize;
        let open = !empty && !slab.quarantined;
        let position = class.set_open(position, open);
        if empty {
            class.swap(position, class.slabs.len() - 1);
            class.pages -= extent.span.pages().len();
            let bytes = class.slabs.pop().map_or(0, |slab| slab.free.heap_bytes());
            self.pager.account(bytes, 0);
            if class.slabs.len() < class.slabs.capacity() / 4 {
                heap::shrink(&mut class.slabs);
            }
        }
    }

    /// Keeps new allocations out of the slab that holds one of `len` bytes.
    pub(crate) fn quarantine(&self, extent: &Extent, len: usize) {
        let class = &mut *self.classes[class_of(len).0].lock();
        let position = extent.position.load(Relaxed) as usize;
        class.slabs[position].quarantined = true;
        class.set_open(position, false);
    }
}

#[cfg(test)]
mod tests {
    use super::class_of;

    #[test]
    fn classes_are_dense_and_waste_at_most_an_eighth() {
        let mut last = class_of(0);
        assert_eq!(last, (0, 16));
        for len in 1..=1 << 21 {
            let (number, size) = class_of(len);
            assert!(size >= len && size - len < (len / 8).max(16), "{len} in {size}");
            assert!((number, size) == last || (number, len) == (last.0 + 1, last.1 + 1), "{len}");
            last = (number, size);
        }
    }
}
