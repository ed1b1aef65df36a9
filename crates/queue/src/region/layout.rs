//! What lies where in the region. Each side computes this for itself from the [`Limits`], and
//! keeps it in its own memory.
//!
//! ```text
//! globals | pools | channels | threads | cells | waiters | links | held blocks | an arena for each class
//! ```
//!
//! Every class has an arena as large as the whole memory limit. That costs address space only, and
//! it means that no mix of sizes can fragment the region. A region of zeros is a valid empty one.
//!
//! The loom models run the same code over a miniature of this layout.

use super::access::Offset;

/// Picks a size: the real one, or the one for the models.
pub(crate) const fn scaled(real: usize, model: usize) -> usize {
    if cfg!(loom) {
        model
    } else {
        real
    }
}

/// How many sides, the host included, can exist at once.
pub const SIDES: usize = scaled(256, 1);
/// How many threads can take part at once.
pub const MAX_THREADS: usize = scaled(1 << 16, 4);
/// How many mailboxes each side has. The first two are its run queue and its log.
pub const MAILBOXES: usize = scaled(1 << 15, 2);
/// How many calls each side can await at once.
pub const CELLS: usize = scaled(1 << 16, 1);
/// A channel for each side, an inbox for each thread, and then each side's mailboxes.
pub(crate) const CHANNELS: usize = SIDES + MAX_THREADS + SIDES * MAILBOXES;

/// The words of a cache line, and so of a slot.
pub(crate) const LINE: usize = 8;
/// The distance that keeps two words from sharing a line.
pub(crate) const APART: usize = scaled(LINE, 1);
/// Where a channel's last line starts, which a mailbox and a run queue each use in their own way.
pub(crate) const SPARE_WORDS: usize = scaled(2 * LINE, 14);
pub(crate) const CHANNEL_WORDS: usize = SPARE_WORDS + LINE;
pub(crate) const RECORD_WORDS: usize = scaled(40, 16);
const POOL_WORDS: usize = scaled(16, 8);
const PAGE_WORDS: usize = scaled(512, LINE);

/// One more than the highest thread record that has ever been taken.
pub(crate) const RECORDS_USED: Offset = Offset(0);
/// The event that the host's reclaimer sleeps on.
pub(crate) const SURPLUS: Offset = Offset(1);
/// The event that the host's monitor sleeps on.
pub(crate) const MONITOR_CALL: Offset = Offset(2);
/// The most bytes that a sender waits for the region to free, or zero.
pub(crate) const MEMORY_WANTED: Offset = Offset(3);
/// Set when memory has been freed while some was wanted.
pub(crate) const MEMORY_FREED: Offset = Offset(scaled(LINE, 4));
/// The event of a task's turn coming, which wakes the monitor even while it polls.
pub(crate) const TASK_CALLED: Offset = Offset(MEMORY_FREED.0 + 1);
const POOLS: usize = scaled(16, 6);
const CLASSES: usize = scaled(32, 2);
pub(crate) const CHANNEL_TABLE: Offset = Offset(POOLS + CLASSES * POOL_WORDS);
pub(crate) const RECORD_TABLE: Offset = Offset(CHANNEL_TABLE.0 + CHANNELS * CHANNEL_WORDS);

/// A cell's two lines are a pair that some CPUs fetch together.
pub(crate) const CELL_WORDS: usize = 2 * LINE;
pub(crate) const CELL_TABLE: Offset =
    Offset((RECORD_TABLE.0 + MAX_THREADS * RECORD_WORDS).next_multiple_of(CELL_WORDS));
pub(crate) const CLAIM_TABLE: Offset = Offset(CELL_TABLE.0 + SIDES * CELLS * CELL_WORDS);

/// A bit for each thread record that is in use.
pub(crate) const LIVE_RECORDS: Offset = Offset(CLAIM_TABLE.0 + SIDES * CELLS * LINE);

/// How many senders can be in wait lists at once.
pub(crate) const PLACES: usize = scaled(1 << 18, 4);
pub(crate) const LISTS_PER_CHANNEL: usize = 3;
pub(crate) const PLACE_TABLE: Offset = Offset(LIVE_RECORDS.0 + MAX_THREADS.div_ceil(64));
/// A bit for each wait list that the monitor is to look at.
pub(crate) const MARKED_LISTS: Offset = Offset(PLACE_TABLE.0 + PLACES);
pub(crate) const MARKED_LIST_WORDS: usize = (CHANNELS * LISTS_PER_CHANNEL).div_ceil(64);
/// A bit for each 64 words of those.
pub(crate) const MARKED_GROUPS: Offset = Offset(MARKED_LISTS.0 + MARKED_LIST_WORDS);
pub(crate) const MARKED_GROUP_WORDS: usize = MARKED_LIST_WORDS.div_ceil(64 * 64);

/// Set when an enclave has asked for a handshake. A line later, each side has its words for one.
pub(crate) const HANDSHAKE_ASKED: Offset = Offset(MARKED_GROUPS.0 + MARKED_GROUP_WORDS);
pub(crate) const HANDSHAKE_TABLE: Offset = Offset(HANDSHAKE_ASKED.0 + scaled(LINE, 0));
pub(crate) const HANDSHAKE_WORDS: usize = scaled(64, 0);

/// How many of the smallest segments are kept for the runtime's own messages. They hold nine
/// million, and a side has one or two for each of its actors and each call that it awaits.
pub(crate) const RUNTIME_SEGMENTS: usize = scaled(768 << 10, 0);

/// The first classes hold segments, of 1, 4 and 16 KiB. The rest hold payloads.
pub(crate) const SEGMENT_CLASSES: usize = scaled(3, 1);
pub(crate) const SEGMENT_HEADER: usize = scaled(4 * APART, LINE);
const SMALLEST_SEGMENT: usize = scaled(128, SEGMENT_HEADER + 2 * LINE);
const SMALLEST_PAYLOAD: usize = scaled(16, 8);
/// A block's name is its class plus one, above an index of this many bits.
pub(crate) const INDEX_BITS: u32 = 24;

/// The sizes that a runtime is configured with. To an enclave they come from the host, so
/// [`Layout::new`] checks them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Bytes that payloads and segments may take up at once (`memory/budget.rs`).
    pub memory: usize,
    /// Bytes in one payload.
    pub payload: usize,
    /// Messages that a channel holds before it is full.
    pub capacity: usize,
}

impl Limits {
    /// The least `memory`.
    pub const MIN_MEMORY: usize = scaled(1 << 20, 0);
    /// The most `memory`.
    pub const MAX_MEMORY: usize = 1 << 36;
    /// The most `payload`. It is also at most half of `memory`.
    pub const MAX_PAYLOAD: usize = 1 << 30;
    /// The most `capacity`.
    pub const MAX_CAPACITY: usize = 1 << 24;
}

/// A size of block, with its arena and its pool.
#[derive(Clone, Copy, Default)]
pub(crate) struct Class {
    pub(crate) number: usize,
    /// The words in each block.
    pub(crate) words: usize,
    /// The blocks in the arena. Zero for a class that these limits do not use.
    pub(crate) count: u32,
    pub(crate) arena: Offset,
    /// One word for each block, outside it, so that a free block's pages can be given back.
    pub(crate) links: Offset,
    /// Where this class's bits start within a side's bitmap of held blocks.
    pub(crate) held_offset: usize,
}

impl Class {
    pub(crate) fn bytes(&self) -> usize {
        self.words * 8
    }

    pub(crate) fn pool(&self) -> Offset {
        Offset(POOLS + self.number * POOL_WORDS)
    }

    /// The slots in a segment of this class.
    pub(crate) fn slots(&self) -> u32 {
        (self.words.saturating_sub(SEGMENT_HEADER) / LINE) as u32
    }

    pub(crate) fn start(&self, index: u32) -> Offset {
        self.arena + index as usize * self.words
    }

    /// The index of the block that `raw` names, if that is of this class.
    #[inline]
    pub(crate) fn index_of(&self, raw: u64) -> Option<u32> {
        let block = Block::trusted(raw);
        (block.class() == self.number).then(|| block.index())
    }

    /// Names a block. `index` must be below `count`.
    pub(crate) fn block(&self, index: u32) -> Block {
        Block((self.number as u32 + 1) << INDEX_BITS | index)
    }
}

/// A block whose class and index have been checked. Its raw form is never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Block(u32);

impl Block {
    /// Stands in where there is no block, and is never freed.
    pub(crate) const NONE: Self = Self(0);

    /// Undoes `raw`, for a word that has stayed in this side's own memory.
    #[inline(always)]
    pub(crate) fn trusted(raw: u64) -> Self {
        Self(raw as u32)
    }

    #[inline(always)]
    pub(crate) fn raw(self) -> u64 {
        self.0.into()
    }

    pub(crate) fn index(self) -> u32 {
        self.0 & ((1 << INDEX_BITS) - 1)
    }

    fn class(self) -> usize {
        (self.0 >> INDEX_BITS).wrapping_sub(1) as usize
    }
}

/// The map of a region.
#[derive(Clone)]
pub struct Layout {
    limits: Limits,
    classes: [Class; CLASSES],
    held_bitmaps: Offset,
    held_words: usize,
    words: usize,
}

impl Layout {
    /// Lays a region out, unless a limit is out of range.
    pub fn new(limits: Limits) -> Option<Self> {
        let valid = (Limits::MIN_MEMORY..=Limits::MAX_MEMORY).contains(&limits.memory)
            && limits.payload <= Limits::MAX_PAYLOAD.min(limits.memory / 2)
            && (1..=Limits::MAX_CAPACITY).contains(&limits.capacity);
        if !valid {
            return None;
        }
        let mut classes = [Class::default(); CLASSES];
        let mut end = (HANDSHAKE_TABLE.0 + SIDES * HANDSHAKE_WORDS).next_multiple_of(APART);
        let mut held_words = 0;
        // The arenas have room for what may pass the memory limit.
        let segment_words = scaled(
            limits.memory / 8 + (32 << 20),
            (limits.memory / 8).max(limits.capacity * 2 * LINE),
        );
        let largest_payload = SMALLEST_PAYLOAD << (class_for(limits.payload) - SEGMENT_CLASSES);
        for (number, class) in classes.iter_mut().enumerate().take(class_for(limits.payload) + 1) {
            let words = match number.checked_sub(SEGMENT_CLASSES) {
                None => SMALLEST_SEGMENT << (2 * number),
                Some(step) => SMALLEST_PAYLOAD << step,
            };
            let wanted = match number {
                0 => segment_words / words + RUNTIME_SEGMENTS,
                _ if number < SEGMENT_CLASSES => segment_words / words,
                _ => scaled((limits.memory / 8 + largest_payload) / words, 2),
            };
            let count = wanted.min((1 << INDEX_BITS) - 1);
            let links = Offset(end);
            end += count.next_multiple_of(APART);
            let (count, held_offset) = (count as u32, held_words);
            *class = Class { number, words, count, arena: Offset(0), links, held_offset };
            held_words += (count as usize).div_ceil(64).next_multiple_of(APART);
        }
        let held_bitmaps = Offset(end);
        end += SIDES * held_words;
        for class in &mut classes {
            end = end.next_multiple_of(PAGE_WORDS);
            class.arena = Offset(end);
            end += class.count as usize * class.words;
        }
        Some(Self { limits, classes, held_bitmaps, held_words, words: end.next_power_of_two() })
    }

    /// The length of the region.
    pub fn words(&self) -> usize {
        self.words
    }

    /// The limits that this was laid out for.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    #[inline]
    pub(crate) fn class(&self, number: usize) -> &Class {
        &self.classes[number % CLASSES]
    }

    #[inline]
    pub(crate) fn class_of(&self, block: Block) -> &Class {
        self.class(block.class())
    }

    pub(crate) fn classes(&self) -> impl Iterator<Item = &Class> {
        self.classes.iter().filter(|class| class.count != 0)
    }

    /// The smallest class whose blocks hold a payload of `bytes`, which is within the limit.
    #[inline]
    pub(crate) fn payload_class(&self, bytes: usize) -> &Class {
        self.class(class_for(bytes))
    }

    /// The bytes in the block of the largest payload.
    pub(crate) fn largest_block(&self) -> usize {
        self.payload_class(self.limits.payload).bytes()
    }

    #[inline]
    pub(crate) fn start(&self, block: Block) -> Offset {
        self.class_of(block).start(block.index())
    }

    /// Checks a value from the region that should name a segment.
    #[inline]
    pub(crate) fn segment_block(&self, raw: u32) -> Option<Block> {
        self.block(raw).filter(|block| block.class() < SEGMENT_CLASSES)
    }

    /// Checks a value from the region that should name a payload's block.
    #[inline]
    pub(crate) fn payload_block(&self, raw: u32) -> Option<Block> {
        self.block(raw).filter(|block| block.class() >= SEGMENT_CLASSES)
    }

    #[inline]
    fn block(&self, raw: u32) -> Option<Block> {
        let block = Block(raw);
        (block.class() < CLASSES && block.index() < self.class_of(block).count).then_some(block)
    }

    pub(crate) fn held_bitmap(&self, side: u32) -> Offset {
        self.held_bitmaps + side as usize % SIDES * self.held_words
    }
}

#[inline]
fn class_for(payload_bytes: usize) -> usize {
    let blocks = payload_bytes.div_ceil(SMALLEST_PAYLOAD * 8).max(1);
    SEGMENT_CLASSES + blocks.next_power_of_two().trailing_zeros() as usize
}
