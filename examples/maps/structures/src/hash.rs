//! A hash map with separate chaining.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::{iter, mem};

use crate::Map;

/// An array of linked lists, which doubles to keep at most one key a list on average.
///
/// The hash is not keyed, so whoever chooses the keys can make the map slow.
pub struct HashMap<V> {
    /// A power of two of them, and at least two.
    chains: Vec<Chain<V>>,
    len: usize,
}

type Chain<V> = Option<Box<Node<V>>>;

struct Node<V> {
    key: u64,
    value: V,
    next: Chain<V>,
}

impl<V> HashMap<V> {
    fn with_chains(count: usize) -> Self {
        Self { chains: iter::repeat_with(|| None).take(count).collect(), len: 0 }
    }

    /// Fibonacci hashing: the top bits of the key times 2^64 over the golden ratio.
    fn index(&self, key: u64) -> usize {
        (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - self.chains.len().ilog2()))
            as usize
    }

    fn link(&mut self, mut node: Box<Node<V>>) {
        let index = self.index(node.key);
        node.next = self.chains[index].take();
        self.chains[index] = Some(node);
        self.len += 1;
    }

    fn unlink_all(&mut self, mut take: impl FnMut(Box<Node<V>>)) {
        for chain in &mut self.chains {
            while let Some(mut node) = chain.take() {
                *chain = node.next.take();
                take(node);
            }
        }
        self.len = 0;
    }
}

impl<V> Default for HashMap<V> {
    fn default() -> Self {
        Self::with_chains(16)
    }
}

impl<V> Map<V> for HashMap<V> {
    fn get(&self, key: u64) -> Option<&V> {
        iter::successors(self.chains[self.index(key)].as_deref(), |node| node.next.as_deref())
            .find(|node| node.key == key)
            .map(|node| &node.value)
    }

    fn get_mut(&mut self, key: u64) -> Option<&mut V> {
        let index = self.index(key);
        let mut node = self.chains[index].as_deref_mut()?;
        while node.key != key {
            node = node.next.as_deref_mut()?;
        }
        Some(&mut node.value)
    }

    fn insert(&mut self, key: u64, value: V) -> Option<V> {
        if let Some(old) = self.get_mut(key) {
            return Some(mem::replace(old, value));
        }
        if self.len == self.chains.len() {
            let mut old = mem::replace(self, Self::with_chains(self.len * 2));
            old.unlink_all(|node| self.link(node));
        }
        self.link(Box::new(Node { key, value, next: None }));
        None
    }
}

impl<V> Drop for HashMap<V> {
    /// The default drop recurses along a chain, and a long one would overflow an enclave's stack.
    fn drop(&mut self) {
        self.unlink_all(drop);
    }
}
