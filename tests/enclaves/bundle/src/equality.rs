//! Types whose `==` is not a comparison of their bytes.

use alloc::string::String;
use alloc::vec::Vec;

use fastsgx_bundle::Graphs;
use serde::{Deserialize, Serialize};

/// 1/2 is equal to 2/4.
#[derive(Clone, Copy, Debug, Eq, Serialize, Deserialize)]
pub struct Ratio(pub u8, pub u8);

impl PartialEq for Ratio {
    fn eq(&self, other: &Self) -> bool {
        u16::from(self.0) * u16::from(other.1) == u16::from(other.0) * u16::from(self.1)
    }
}

/// Its `Eq` is derived, from a field's that is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Price(pub Ratio);

pub type Aliased = Option<Ratio>;

/// It only spells the types out, so that a graph can have inputs of them.
#[fastsgx::interface(with(Graphs))]
pub trait Comparable {
    async fn leaves(&self, _price: Price, _aliased: Aliased, _text: String, _key: [u8; 3]) {}
    async fn numbers(&self, _float: f64, _floats: Vec<f32>, _wide: i128, _letter: char) {}
    async fn nested(&self, _rows: Vec<Option<(Ratio, i16)>>, _result: Result<Ratio, Vec<u8>>) {}
}

impl Comparable for () {}
