//! Methods whose arguments can take far more room than their bytes.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, LinkedList};
use alloc::string::String;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

/// Nests once for each byte.
#[allow(missing_docs, clippy::large_enum_variant)]
#[derive(Serialize, Deserialize)]
pub enum Chain {
    End,
    Link(Box<Chain>),
    Heavy { next: Box<Chain>, load: [u64; 32] },
}

/// Nests once for each byte, and each level has 8 KiB on the stack.
#[allow(missing_docs, clippy::large_enum_variant)]
#[derive(Serialize, Deserialize)]
pub enum Tree {
    End,
    Link(Box<Tree>),
    Leaf([[u64; 32]; 32]),
}

/// Takes 2 KiB, and as `None` encodes in one byte.
pub type Wide = Option<[[u64; 32]; 8]>;

/// Each method counts what it was given.
#[allow(missing_docs, clippy::vec_box)]
#[fastsgx::interface]
pub trait Sink {
    async fn bytes(&self, bytes: Vec<u8>) -> usize {
        bytes.len()
    }

    async fn text(&self, text: &str) -> usize {
        text.len()
    }

    async fn chain(&self, chain: Chain) -> usize {
        let links = core::iter::successors(Some(&chain), |link| match link {
            Chain::End => None,
            Chain::Link(next) | Chain::Heavy { next, .. } => Some(next),
        });
        links.count()
    }

    async fn tree(&self, tree: Tree) -> usize {
        matches!(tree, Tree::Link(_)).into()
    }

    /// serde allocates the text, in a way that cannot fail gracefully.
    async fn noted(&self, noted: (Vec<u64>, Box<str>)) -> usize {
        noted.1.len()
    }

    async fn units(&self, items: Vec<()>) -> usize {
        items.len()
    }

    async fn empty_arrays(&self, items: Vec<[u8; 0]>) -> usize {
        items.len()
    }

    async fn wide(&self, items: Vec<Wide>) -> usize {
        items.len()
    }

    async fn boxed(&self, items: Vec<Box<Wide>>) -> usize {
        items.len()
    }

    async fn maps(&self, items: Vec<BTreeMap<u8, u64>>) -> usize {
        items.len()
    }

    async fn linked(&self, items: LinkedList<u8>) -> usize {
        items.len()
    }

    /// The box is allocated in a way that cannot fail gracefully.
    async fn crowd(&self, bytes: Vec<u8>, text: Box<str>) -> usize {
        bytes.len() + text.len()
    }

    async fn record(&self, record: crate::shapes::Record) -> usize {
        record.bytes.len()
    }

    async fn strings(&self, items: Vec<String>) -> usize {
        items.len()
    }
}

/// Has only the default methods.
#[derive(Default)]
pub struct SinkActor;

impl Sink for SinkActor {}
