//! One side's view of the region.

use alloc::boxed::Box;

use super::access::{Offset, Region};
use super::layout::Layout;
use crate::os::Os;
use crate::sync::Word;

/// One side's view of the region.
pub struct Shared {
    // Declared before `os`, which may own the mapping.
    pub(crate) region: Region,
    pub(crate) layout: Layout,
    pub(crate) os: Box<dyn Os>,
    pub(crate) held_bitmap: Option<Offset>,
}

impl Shared {
    /// Joins a region to its layout, unless their lengths differ.
    pub fn new(region: Region, layout: Layout, os: Box<dyn Os>) -> Option<Self> {
        (region.words() == layout.words()).then_some(Self { region, layout, os, held_bitmap: None })
    }

    /// The map of the region.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The operating system, as this side reaches it.
    pub fn os(&self) -> &dyn Os {
        &*self.os
    }

    #[inline(always)]
    pub(crate) fn at(&self, at: Offset) -> &Word {
        self.region.at(at)
    }
}
