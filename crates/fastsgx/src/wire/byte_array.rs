//! Recognizing a `[u8; N]` within a value, and moving it whole. serde would move its bytes one at a time.
//!
//! Only the lengths of common nonces, keys and digests are known here. The bytes that are sent are the same.

use core::any::TypeId;
use core::fmt;

use serde::de::value::SeqDeserializer;
use serde::de::{self, Deserialize, SeqAccess, Visitor};

use super::byte_vec::NoteVisitor;
use super::encoder::Refused;

/// The longest of those lengths. Each is a multiple of `CHUNK`.
const MAX_LEN: usize = 32;
pub(super) const CHUNK: usize = 4;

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

/// Reads the array of such a visitor from a postcard tuple that has an item for each `CHUNK`.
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
        for chunk in bytes.chunks_exact_mut(CHUNK) {
            // postcard reads a float's bytes with one load.
            let float: f32 = chunks.next_element()?.ok_or_else(|| de::Error::custom(Refused))?;
            chunk.copy_from_slice(&float.to_le_bytes());
        }
        self.0.visit_seq(SeqDeserializer::new(bytes.iter().copied()))
    }
}
