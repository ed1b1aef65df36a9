//! Methods that give back what they were given.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use crate::names::NamesRef;

/// An enum with each kind of variant.
#[allow(missing_docs)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Figure {
    Dot,
    Circle(f64),
    Line(i128, char),
    Label { text: String, under: Option<u16> },
}

/// A struct, all of which goes in the head.
#[allow(missing_docs)]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub before: String,
    pub figures: Vec<Figure>,
    pub bytes: Vec<u8>,
    pub index: BTreeMap<u32, (bool, ())>,
    pub after: String,
}

/// Gives its arguments back.
#[allow(missing_docs, clippy::type_complexity)]
#[fastsgx::interface]
pub trait Shapes {
    async fn record(&self, record: Record) -> Record {
        record
    }

    async fn borrowed(&self, text: &str, word: u64, bytes: &[u8]) -> (String, u64, Vec<u8>) {
        (text.into(), word, bytes.into())
    }

    async fn short_arrays(
        &self,
        a: [u8; 0],
        b: &[u8; 33],
        c: [u8; 64],
    ) -> ([u8; 0], [u8; 33], [u8; 64]) {
        (a, *b, c)
    }

    async fn long_arrays(&self, a: [u8; 65], b: &[u8; 5000]) -> ([u8; 65], [u8; 5000]) {
        (a, *b)
    }

    async fn nested(
        &self,
        items: Vec<Option<Result<(Vec<u8>, u32, [u8; 70]), String>>>,
        record: Record,
    ) -> (Record, Vec<Option<Result<(Vec<u8>, u32, [u8; 70]), String>>>) {
        (record, items)
    }

    /// Also calls each of them.
    async fn handles(&self, handles: Vec<NamesRef>) -> Vec<(NamesRef, Option<u64>)> {
        let mut answers = Vec::new();
        for handle in handles {
            let id = handle.id().await.ok();
            answers.push((handle, id));
        }
        answers
    }
}

/// Has only the default methods.
#[derive(Default)]
pub struct ShapesActor;

impl Shapes for ShapesActor {}
