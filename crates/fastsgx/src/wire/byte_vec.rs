//! Recognizing a `Vec<u8>` within a type's `Deserialize`, and filling it with one copy. serde would
//! push its bytes one at a time.

use alloc::vec::Vec;
use core::any::TypeId;

use serde::de::value::SeqDeserializer;
use serde::de::{self, Deserialize, Deserializer, Visitor};

use super::encoder::Refused;

/// Whether `V` is serde's own visitor of a `Vec<u8>`. Another visitor that makes one may check it, or
/// read other items. The optimizer reduces this to a constant.
#[inline(always)]
pub(super) fn is_visitor<'de, V: Visitor<'de>>() -> bool {
    typeid::of::<V::Value>() == TypeId::of::<Vec<u8>>() && {
        let mut visitor = None;
        let _ = Vec::<u8>::deserialize(NoteVisitor(&mut visitor));
        visitor == Some(typeid::of::<V>())
    }
}

/// `bytes`, as the value of such a visitor.
#[inline]
pub(super) fn visit<'de, V: Visitor<'de>, E: de::Error>(
    visitor: V,
    bytes: Vec<u8>,
) -> Result<V::Value, E> {
    let mut value = visitor.visit_seq(SeqDeserializer::<_, E>::new(core::iter::empty::<u8>()))?;
    *castaway::cast!(&mut value, &mut Vec<u8>).map_err(|_| E::custom(Refused))? = bytes;
    Ok(value)
}

pub(super) struct NoteVisitor<'a>(pub(super) &'a mut Option<TypeId>);

impl<'de> Deserializer<'de> for NoteVisitor<'_> {
    type Error = Refused;

    #[inline(always)]
    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Refused> {
        *self.0 = Some(typeid::of::<V>());
        Err(Refused)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}
