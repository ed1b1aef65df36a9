//! A set of pages that finds its lowest run of a given length in logarithmic time.
//!
//! A complete binary tree lies over the words of a bitmap. Node 1 is the root, the children of node
//! `n` are `2n` and `2n + 1`, and the second half of the nodes are the leaves, one for each word.

use core::ops::Range;

use crate::bits::{Bits, WORD};

/// The lengths of a node's runs of members. All zeros describes an empty set.
#[derive(Clone, Copy, Default)]
pub struct Node {
    /// The one at its low end.
    head: u32,
    /// The one at its high end.
    tail: u32,
    longest: u32,
}

impl Node {
    fn of(word: u64) -> Self {
        let (mut rest, mut longest) = (word, 0);
        while rest != 0 {
            rest >>= rest.trailing_zeros();
            longest = longest.max(rest.trailing_ones());
            rest = rest.checked_shr(rest.trailing_ones()).unwrap_or(0);
        }
        Self { head: word.trailing_ones(), tail: word.leading_ones(), longest }
    }

    /// The parent of two nodes of `width` pages each.
    fn join(low: Self, high: Self, width: u32) -> Self {
        Self {
            head: low.head + if low.head == width { high.head } else { 0 },
            tail: high.tail + if high.tail == width { low.tail } else { 0 },
            longest: low.longest.max(high.longest).max(low.tail + high.head),
        }
    }
}

pub struct Runs<'a> {
    pub bits: Bits<'a>,
    nodes: &'a mut [Node],
}

impl<'a> Runs<'a> {
    /// How many nodes lie over `words`.
    pub fn nodes_for(words: usize) -> usize {
        2 * words.next_power_of_two()
    }

    /// An empty set, from memory that is all zeros.
    pub fn new(words: &'a mut [u64], nodes: &'a mut [Node]) -> Self {
        Self { bits: Bits(words), nodes }
    }

    pub fn set(&mut self, pages: Range<usize>, member: bool) {
        if pages.is_empty() {
            return;
        }
        let leaves = self.nodes.len() / 2;
        let (mut low, mut high) = (leaves + pages.start / WORD, leaves + (pages.end - 1) / WORD);
        self.bits.set(pages, member);
        for leaf in low..high + 1 {
            self.nodes[leaf] = Node::of(self.bits.0[leaf - leaves]);
        }
        let mut width = WORD as u32;
        while low > 1 {
            (low, high) = (low / 2, high / 2);
            for node in low..high + 1 {
                self.nodes[node] =
                    Node::join(self.nodes[2 * node], self.nodes[2 * node + 1], width);
            }
            width *= 2;
        }
    }

    /// Where the lowest `len` adjacent members start. `len` is not 0.
    pub fn find(&self, len: usize) -> Option<usize> {
        let len = u32::try_from(len).ok().filter(|&len| len <= self.nodes[1].longest)?;
        let leaves = self.nodes.len() / 2;
        let (mut node, mut start, mut width) = (1, 0, leaves * WORD);
        while node < leaves {
            (node, width) = (2 * node, width / 2);
            let (low, high) = (self.nodes[node], self.nodes[node + 1]);
            if low.longest < len {
                (node, start) = (node + 1, start + width);
                if low.tail + high.head >= len {
                    return Some(start - low.tail as usize);
                }
            }
        }
        let starts = (1..len).fold(self.bits.0[node - leaves], |word, _| word & word >> 1);
        Some(start + starts.trailing_zeros() as usize)
    }

    /// One more than the highest member, or 0.
    pub fn end(&self) -> usize {
        let (mut node, leaves) = (1, self.nodes.len() / 2);
        while node < leaves {
            node = 2 * node + usize::from(self.nodes[2 * node + 1].longest != 0);
        }
        (node - leaves + 1) * WORD - self.bits.0[node - leaves].leading_zeros() as usize
    }
}

#[cfg(test)]
mod tests {
    extern crate std;
    use std::vec;

    use super::*;

    #[test]
    fn it_answers_as_a_list_of_flags_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for words in [1, 2, 3, 8, 11] {
            let (mut bits, mut flags) = (vec![0; words], vec![false; words * WORD]);
            let mut nodes = vec![Node::default(); Runs::nodes_for(words)];
            let mut runs = Runs::new(&mut bits, &mut nodes);
            for _ in 0..2000 {
                let (start, max_len) = (random.usize(..flags.len()), 1 << random.u32(..10));
                let pages = start..flags.len().min(start + random.usize(..=max_len));
                let member = random.bool();
                runs.set(pages.clone(), member);
                flags[pages].fill(member);

                let len = random.usize(1..=max_len);
                let lowest = flags.windows(len).position(|run| !run.contains(&false));
                assert_eq!(runs.find(len), lowest);
                let end = flags.iter().rposition(|&flag| flag).map_or(0, |last| last + 1);
                assert_eq!(runs.end(), end);
                let first = (start..flags.len()).find(|&page| flags[page] != member);
                assert_eq!(
                    runs.bits.first(start..flags.len(), !member),
                    first.unwrap_or(flags.len())
                );
            }
        }
    }
}
