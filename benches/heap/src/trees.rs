//! In the manner of GCBench: binary trees come and go, beside a tree and an array that stay.

use std::alloc::{GlobalAlloc, Layout};
use std::ptr::null_mut;

use fastsgx_heap::{Heap, Mmap, Policy, Stats};

use crate::{allocate, Workload, HEAP};

/// A step makes about 65,000 nodes, as trees of one of these depths.
const DEPTHS: [u32; 4] = [4, 8, 12, 16];
const MAX_DEPTH: u32 = 16;
const ARRAY: Layout = Layout::new::<[f64; 500_000]>();

struct Node {
    children: [*mut Node; 2],
    depth: u32,
}

/// A churn of trees.
pub struct Trees {
    heap: Heap<Mmap>,
    steps: usize,
    swollen: Vec<*mut Node>,
}

impl Trees {
    fn build(&self, depth: u32) -> *mut Node {
        let node = allocate(&self.heap, Layout::new::<Node>()).cast::<Node>();
        let children = match depth {
            1 => [null_mut(); 2],
            _ => [self.build(depth - 1), self.build(depth - 1)],
        };
        // SAFETY: it is a new block of this layout.
        unsafe { node.write(Node { children, depth }) };
        node
    }

    /// # Safety
    ///
    /// `node` must come from `build`, and not be used again.
    unsafe fn fell(&self, node: *mut Node, expected: u32) {
        // SAFETY: `build` allocated and wrote each node, and gave it one parent.
        unsafe {
            let Node { children, depth } = node.read();
            assert_eq!(depth, expected);
            if depth > 1 {
                children.into_iter().for_each(|child| self.fell(child, depth - 1));
            }
            self.heap.dealloc(node.cast(), Layout::new::<Node>());
        }
    }
}

impl Workload for Trees {
    fn new(policy: Policy) -> Self {
        let heap = Heap::new(Mmap::new(), HEAP, policy);
        let trees = Self { heap, steps: 0, swollen: Vec::new() };
        trees.build(MAX_DEPTH);
        // SAFETY: this is half of a new block. GCBench, too, fills only half.
        unsafe { allocate(&trees.heap, ARRAY).write_bytes(1, ARRAY.size() / 2) };
        trees
    }

    fn step(&mut self) {
        let depth = DEPTHS[self.steps % DEPTHS.len()];
        for _ in 0..1 << (MAX_DEPTH - depth) {
            // SAFETY: it was just built.
            unsafe { self.fell(self.build(depth), depth) };
        }
        self.steps += 1;
    }

    fn grow(&mut self) {
        self.swollen.push(self.build(18));
    }

    fn shrink(&mut self) {
        if let Some(tree) = self.swollen.pop() {
            // SAFETY: `grow` built it, and it has left the list.
            unsafe { self.fell(tree, 18) };
        }
    }

    fn stats(&self) -> Stats {
        self.heap.stats()
    }
}
