//! Recognizing a `[u8; N]` within a value, and moving it whole. serde would move its bytes one at a time.
//!
//! Only the lengths of common nonces, keys and digests are known here. The bytes that are sent are the same.

use core::any::TypeId;
use core::fmt;

use serde::de::value::SeqDeserializer;
use serde::de::{self, Deserialize, SeqAccess, Visitor};

use super::byte_vec::NoteVisitor;
use super::encoder::Refused;

/// The longest of those lengths.
const MAX_LEN: usize = 32;

/// How many items `InChunks` reads of `len` bytes: whole words, and then perhaps half of one.
pub(super) const fn chunks(len: usize) -> usize {
    len.div_ceil(8)
}

/// The bytes of `value`, if it is such an array. The optimizer decides that at compile time.
#[inline(always)]
pub(super) fn as_bytes<T: ?Sized>(value: &T) -> Option<&[u8]> {
    macro_rules! try_lengths {
        ($($len:literal)*) => {$(
            if let Ok(bytes) = castaway::cast!(value, &[u8; $len]) {
                return Some(bytes);
            }
        )*};
    }
    try_lengths!(12 16 20 32);
    None
}

/// Whether `V` is serde's own visitor of such an array. The optimizer reduces this to a constant.
#[inline(always)]
pub(super) fn is_visitor<'de, V: Visitor<'de>>() -> bool {
    macro_rules! is_one_of {
        ($($len:literal)*) => {
            $((typeid::of::<V::Value>() == TypeId::of::<[u8; $len]>()
                && visitor_of::<[u8; $len]>() == Some(typeid::of::<V>())))||*
        };
    }
    is_one_of!(12 16 20 32)
}

#[inline(always)]
fn visitor_of<T: Deserialize<'static>>() -> Option<TypeId> {
    let mut visitor = None;
    let _ = T::deserialize(NoteVisitor(&mut visitor));
    visitor
}

/// Reads the array of such a visitor from a postcard tuple of so many [`chunks`].
pub(super) struct InChunks<V>(pub(super) V);

impl<'de, V: Visitor<'de>> Visitor<'de> for InChunks<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.expecting(f)
    }

    #[inline(always)]
    fn visit_seq<A: SeqAccess<'de>>(self, mut chunks: A) -> Result<V::Value, A::Error> {
        let mut buffer = [0; MAX_LEN];
        let bytes = &mut buffer[..core::mem::size_of::<V::Value>().min(MAX_LEN)];
        let missing = || de::Error::custom(Refused);
        // postcard reads a float's bytes with one load.
        let mut words = bytes.chunks_exact_mut(8);
        for word in &mut words {
            word.copy_from_slice(&chunks.next_element::<f64>()?.ok_or_else(missing)?.to_le_bytes());
        }
        if let half @ [_, _, _, _] = words.into_remainder() {
            half.copy_from_slice(&chunks.next_element::<f32>()?.ok_or_else(missing)?.to_le_bytes());
        }
        self.0.visit_seq(SeqDeserializer::new(bytes.iter().copied()))
    }
}
