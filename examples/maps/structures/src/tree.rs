//! A red-black tree map.

use alloc::boxed::Box;
use core::mem;

use crate::Map;

/// A search tree in which no red node has a red child, and every path from the root passes as many
/// black nodes. It is therefore at most 2 log2(n + 1) deep, which also bounds the recursion.
pub struct TreeMap<V> {
    root: Link<V>,
}

type Link<V> = Option<Box<Node<V>>>;

struct Node<V> {
    key: u64,
    value: V,
    red: bool,
    /// The lesser keys, then the greater.
    children: [Link<V>; 2],
}

impl<V> Node<V> {
    fn side_of(&self, key: u64) -> usize {
        usize::from(key > self.key)
    }

    fn red_child(&mut self, side: usize) -> Option<&mut Box<Self>> {
        self.children[side].as_mut().filter(|child| child.red)
    }
}

/// Lifts the child on `side` into the place of `top`. The colours stay with the places.
fn rotate<V>(top: &mut Box<Node<V>>, side: usize) {
    let Some(mut other) = top.children[side].take() else { return };
    top.children[side] = other.children[1 - side].take();
    mem::swap(&mut top.red, &mut other.red);
    mem::swap(top, &mut other);
    top.children[1 - side] = Some(other);
}

/// Mends a red child on `side` that has a red child of its own.
fn mend<V>(top: &mut Box<Node<V>>, side: usize) {
    let Some(child) = top.red_child(side) else { return };
    let Some(lower) = (0..2).find(|&lower| child.red_child(lower).is_some()) else { return };
    if top.red_child(1 - side).is_some() {
        top.red = true;
        top.children.iter_mut().flatten().for_each(|child| child.red = false);
        return;
    }
    if let Some(child) = top.red_child(side).filter(|_| lower != side) {
        rotate(child, lower);
    }
    rotate(top, side);
}

fn insert<V>(link: &mut Link<V>, key: u64, value: V) -> Option<V> {
    let Some(node) = link else {
        *link = Some(Box::new(Node { key, value, red: true, children: [None, None] }));
        return None;
    };
    if node.key == key {
        return Some(mem::replace(&mut node.value, value));
    }
    let side = node.side_of(key);
    let old = insert(&mut node.children[side], key, value);
    mend(node, side);
    old
}

impl<V> Default for TreeMap<V> {
    fn default() -> Self {
        Self { root: None }
    }
}

impl<V> Map<V> for TreeMap<V> {
    fn get(&self, key: u64) -> Option<&V> {
        let mut node = self.root.as_deref()?;
        while node.key != key {
            node = node.children[node.side_of(key)].as_deref()?;
        }
        Some(&node.value)
    }

    fn get_mut(&mut self, key: u64) -> Option<&mut V> {
        let mut node = self.root.as_deref_mut()?;
        while node.key != key {
            node = node.children[node.side_of(key)].as_deref_mut()?;
        }
        Some(&mut node.value)
    }

    fn insert(&mut self, key: u64, value: V) -> Option<V> {
        let old = insert(&mut self.root, key, value);
        if let Some(root) = &mut self.root {
            root.red = false;
        }
        old
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;
    use core::ops::Range;

    use super::*;

    /// Checks order and colours, and returns how many black nodes each path passes.
    fn black_height(link: &Link<()>, keys: Range<u64>, may_be_red: bool) -> usize {
        let Some(node) = link else { return 0 };
        assert!(keys.contains(&node.key), "{} is out of order", node.key);
        assert!(may_be_red || !node.red, "{} must be black", node.key);
        let lesser = black_height(&node.children[0], keys.start..node.key, !node.red);
        let greater = black_height(&node.children[1], node.key + 1..keys.end, !node.red);
        assert_eq!(lesser, greater, "{} is out of balance", node.key);
        lesser + usize::from(!node.red)
    }

    #[test]
    fn every_insert_keeps_the_red_black_invariants() {
        let mut random = fastrand::Rng::with_seed(7);
        let orders: [Vec<u64>; 3] = [
            (0..1_000).collect(),
            (0..1_000).rev().collect(),
            (0..2_000).map(|_| random.u64(..1_000)).collect(),
        ];
        for keys in orders {
            let mut tree = TreeMap::default();
            for key in keys {
                tree.insert(key, ());
                black_height(&tree.root, 0..1_000, false);
            }
        }
    }
}
