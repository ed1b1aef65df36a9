//! The shape of a type: what its `Deserialize` asks for, with the names of its fields and variants.
//!
//! It is learned once, by `explore.rs`. The sender checks each value against it, and its digest is
//! part of a method's id, so two builds that differ in it refuse each other's calls.

mod explore;
mod node;
mod probe;
mod sample;

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::any::TypeId;
use core::hash::{Hash, Hasher};

pub(super) use self::node::{Kind, Node};
use serde::de::DeserializeOwned;
use spin::Once;

use crate::digest::Digest;
use crate::stack::StackLimit;
use crate::{heap, Result};

pub(super) struct Shape {
    root: Node,
    /// The parts of each node lie side by side. A recursive type's nodes refer back to earlier ones.
    nodes: Vec<Node>,
    digest: Digest,
}

impl Shape {
    /// The shape of `T`. The first call may find too little heap or stack to learn it.
    #[inline(always)]
    pub(super) fn of<T: DeserializeOwned + 'static>(
        stack: fn() -> StackLimit,
    ) -> Result<&'static Self> {
        let id = TypeId::of::<T>();
        let mut link = &SHAPES[bucket(id)];
        while let Some(known) = link.get() {
            if known.id == id {
                return Ok(&known.shape);
            }
            link = &known.next;
        }
        learn(id, stack(), |probe| _ = T::deserialize(probe))
    }

    #[inline(always)]
    pub(super) fn root(&self) -> &Node {
        &self.root
    }

    #[inline(always)]
    pub(super) fn parts(&self, node: &Node) -> &[Node] {
        self.nodes.get(node.parts()).unwrap_or(&[])
    }

    pub(super) fn digest(&self) -> Digest {
        self.digest
    }
}

/// Every shape that has been learned, in a hash table that only grows, and is read with no lock.
/// Rust has no generic statics. Only the program's own types get here, so the host cannot fill it.
static SHAPES: [Link; 64] = {
    #[allow(clippy::declare_interior_mutable_const)]
    const EMPTY: Link = Once::new();
    [EMPTY; 64]
};

type Link = Once<Box<Known>>;

struct Known {
    id: TypeId,
    shape: Shape,
    next: Link,
}

/// A `TypeId` is a hash already, so this compiles to a constant.
#[inline(always)]
fn bucket(id: TypeId) -> usize {
    struct FirstByte(u8);
    impl Hasher for FirstByte {
        #[inline(always)]
        fn write(&mut self, bytes: &[u8]) {
            self.0 ^= bytes.first().unwrap_or(&0);
        }
        fn finish(&self) -> u64 {
            self.0.into()
        }
    }
    let mut hasher = FirstByte(0);
    id.hash(&mut hasher);
    usize::from(hasher.0) % SHAPES.len()
}

#[cold]
#[inline(never)]
fn learn(
    id: TypeId,
    stack: StackLimit,
    deserialize: fn(probe::Probe<'_>),
) -> Result<&'static Shape> {
    let mut nodes = explore::explore(deserialize, stack)?;
    for index in 0..nodes.len() {
        let (node, is_byte) = (nodes[index], |part: &Node| part.kind == Kind::U8);
        nodes[index].holds_only_bytes = node.kind == Kind::Tuple
            && nodes.get(node.parts()).is_some_and(|parts| parts.iter().all(is_byte));
    }
    let digest = nodes.iter().fold(Digest::default(), |digest, node| {
        let parts = node.parts();
        let digest = digest.word(node.kind as u64).text(node.label).text(node.name);
        digest.word(parts.start as u64).word(parts.end as u64)
    });
    let shape = Shape { root: nodes[0], nodes, digest };
    let mut new = Some(heap::boxed(Known { id, shape, next: Once::new() })?);
    let mut link = &SHAPES[bucket(id)];
    loop {
        // Another thread may have added this type meanwhile, or any other.
        let known = link.try_call_once(|| new.take().ok_or(crate::Error::Corrupt))?;
        if known.id == id {
            return Ok(&known.shape);
        }
        link = &known.next;
    }
}
