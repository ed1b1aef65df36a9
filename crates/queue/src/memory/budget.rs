//! How the memory limit is divided.
//!
//! Payload blocks and segments both count against it. Three things may pass it, so that a full
//! region can always drain:
//! - the smallest segment, for a channel that opens or has no backlog;
//! - the smallest segment, for the runtime's own messages, which have part of that arena to
//!   themselves;
//! - one payload that a handler needs in order to finish.

use crate::region::layout::{
    scaled, Class, MEMORY_FREED, MEMORY_WANTED, RUNTIME_SEGMENTS, SEGMENT_CLASSES,
};
use crate::region::shared::Shared;

/// Bytes of segments that are not counted. A few idle channels then take nothing from payloads.
const UNCOUNTED_SEGMENT_BYTES: usize = 256 << 10;
/// A backlog gets no more segments once less than this fraction of the limit is free.
const LAST_FRACTION: usize = 16;

impl Shared {
    pub(crate) fn bytes_in_classes(&self, first: usize) -> usize {
        self.layout.classes().skip(first).map(|class| self.pool(class).bytes_in_use()).sum()
    }

    fn segment_bytes(&self) -> usize {
        (0..SEGMENT_CLASSES).map(|number| self.pool(self.layout.class(number)).bytes_in_use()).sum()
    }

    /// The bytes that count against the limit. Idle channels never free their segments, so segments
    /// alone never count for so much that the largest payload could not fit.
    pub(crate) fn counted_bytes(&self) -> usize {
        let most = self.layout.limits().memory.saturating_sub(self.layout.largest_block());
        let segments = self.segment_bytes().saturating_sub(UNCOUNTED_SEGMENT_BYTES);
        self.bytes_in_classes(SEGMENT_CLASSES) + segments.min(most)
    }

    /// The bytes that backlogs may grow into: those that are free, less what a waiter needs.
    pub(crate) fn spare_bytes(&self) -> usize {
        let free = self.layout.limits().memory.saturating_sub(self.counted_bytes());
        free.saturating_sub(self.at(MEMORY_WANTED).load() as usize)
    }

    /// Whether a channel whose segments hold `backlog` bytes may have one more of `class`.
    pub(crate) fn affords_segment(&self, class: &Class, backlog: usize) -> bool {
        let (memory, segments) = (self.layout.limits().memory, self.segment_bytes());
        let counted = (segments + class.bytes()).saturating_sub(UNCOUNTED_SEGMENT_BYTES);
        counted == 0
            || (counted <= memory / 2
                && self.spare_bytes() >= (backlog + class.bytes()).max(memory / LAST_FRACTION))
    }

    /// Whether the smallest segments are all taken, but for those of the runtime's own messages.
    pub(crate) fn is_down_to_runtime_segments(&self) -> bool {
        let class = self.layout.class(0);
        let others = (class.count as usize - RUNTIME_SEGMENTS) * class.bytes();
        scaled(1, 0) != 0 && self.pool(class).bytes_in_use() >= others
    }

    /// After blocks have gone back to a pool: tells the monitor, if a sender waits for memory.
    #[inline]
    pub(crate) fn note_freed(&self) {
        if self.at(MEMORY_WANTED).load() != 0 {
            self.at(MEMORY_FREED).swap(1);
            self.call_monitor();
        }
    }
}
