//! A lock-free stack of the blocks of one class (Treiber's, with a tag).
//!
//! The top is one word: a 40-bit tag over a 24-bit link. A link is a block's index plus one, or
//! zero for none. Hazard pointers do not cover the stack, so it is the tag that stops a pop from
//! succeeding with links that it read before the stack changed. The tag counts down from zero, so
//! that it wraps at once, in every test, and not after months.

use crate::fault::{Fault, RETRIES};
use crate::region::access::Offset;
use crate::region::layout::{Class, INDEX_BITS};
use crate::region::shared::Shared;
use crate::sync::Word;

const LINK: u64 = (1 << INDEX_BITS) - 1;

pub(crate) struct Stack<'a> {
    shared: &'a Shared,
    class: &'a Class,
    top: Offset,
}

/// Blocks that one thread has linked together, ready to be pushed in one step.
#[derive(Default)]
pub(crate) struct Chain {
    /// The first and the last block.
    ends: Option<(u32, u32)>,
    pub(crate) len: u64,
}

impl<'a> Stack<'a> {
    pub(crate) fn new(shared: &'a Shared, class: &'a Class, top: Offset) -> Self {
        Self { shared, class, top }
    }

    fn link(&self, index: u32) -> &Word {
        self.shared.at(self.class.links + index as usize)
    }

    fn replace_top(&self, old: u64, link: u64) -> bool {
        self.shared.at(self.top).cas(old, (old & !LINK).wrapping_sub(LINK + 1) | link)
    }

    /// Puts a block that this thread holds at the front of `chain`.
    pub(crate) fn prepend(&self, chain: &mut Chain, index: u32) {
        let last = chain.ends.map_or(index, |(first, last)| {
            self.link(index).store(u64::from(first) + 1);
            last
        });
        *chain = Chain { ends: Some((index, last)), len: chain.len + 1 };
    }

    /// Pushes a chain. If the host keeps the top changing, the blocks are lost to it.
    pub(crate) fn push_chain(&self, chain: Chain) {
        let Some((first, last)) = chain.ends else { return };
        for _ in 0..RETRIES {
            let top = self.shared.at(self.top).load();
            self.link(last).store(top & LINK);
            if self.replace_top(top, u64::from(first) + 1) {
                return;
            }
        }
    }

    /// Pushes blocks so that they are popped in the order given.
    pub(crate) fn push(&self, indices: &[u32]) {
        let mut chain = Chain::default();
        indices.iter().rev().for_each(|&index| self.prepend(&mut chain, index));
        self.push_chain(chain);
    }

    /// Pops up to `out.len()` blocks in one step, and returns how many.
    pub(crate) fn pop(&self, out: &mut [u32]) -> Result<usize, Fault> {
        for _ in 0..RETRIES {
            let top = self.shared.at(self.top).load();
            let (mut link, mut popped) = (top & LINK, 0);
            for popped_index in out.iter_mut() {
                let Some(index) = link.checked_sub(1) else { break };
                if index >= self.class.count.into() {
                    return Err(Fault::Corrupt);
                }
                *popped_index = index as u32;
                link = self.link(*popped_index).load() & LINK;
                popped += 1;
            }
            if popped == 0 || self.replace_top(top, link) {
                return Ok(popped);
            }
        }
        Err(Fault::Corrupt)
    }
}
