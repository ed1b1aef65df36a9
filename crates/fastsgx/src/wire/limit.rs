//! Holding serde to a message's budget.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::mem::size_of;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{
    self, Deserialize, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};

use super::budget::Budget;
use super::buffering::{self, Buffering};
use super::bulk::Bulk;
use super::byte_array::{self, InChunks};
use super::{byte_vec, SHORT, UNDECODABLE};

type Names = &'static [&'static str];

/// The form of the value that is being read, and what its reader needs.
pub(super) trait Form: Copy {
    fn budget(&self) -> &Budget;
    /// For a positional value, where its long runs of bytes are.
    fn bulk(&self) -> Option<&Bulk<'_>>;
    /// For a self-describing value, what serde has buffered of it.
    fn buffering(&self) -> Option<&Buffering>;

    /// Whether integers of 32 and 64 bits have their full width. Such a value has no sequence and no
    /// map, so its type bounds the number of its items.
    const WIDE: bool = false;

    #[inline(always)]
    fn is_positional(&self) -> bool {
        self.buffering().is_none()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Positional<'a, const WIDE: bool>(pub(super) &'a Budget, pub(super) &'a Bulk<'a>);

impl<const WIDE: bool> Form for Positional<'_, WIDE> {
    const WIDE: bool = WIDE;

    #[inline(always)]
    fn budget(&self) -> &Budget {
        self.0
    }
    #[inline(always)]
    fn bulk(&self) -> Option<&Bulk<'_>> {
        Some(self.1)
    }
    #[inline(always)]
    fn buffering(&self) -> Option<&Buffering> {
        None
    }
}

#[derive(Clone, Copy)]
pub(super) struct SelfDescribing<'a>(pub(super) &'a Budget, pub(super) &'a Buffering);

impl Form for SelfDescribing<'_> {
    #[inline(always)]
    fn budget(&self) -> &Budget {
        self.0
    }
    #[inline(always)]
    fn bulk(&self) -> Option<&Bulk<'_>> {
        None
    }
    #[inline(always)]
    fn buffering(&self) -> Option<&Buffering> {
        Some(self.1)
    }
}

/// A deserializer, a visitor, a seed or an accessor that passes the budget on to all that it hands out.
pub(super) struct Limited<T, F> {
    inner: T,
    form: F,
    /// For a deserializer, the size of the place that its value goes in, which is accounted for.
    room: usize,
}

impl<T, F: Form> Limited<T, F> {
    #[inline(always)]
    fn new(inner: T, form: F) -> Self {
        Self { inner, form, room: 0 }
    }

    /// A deserializer whose value goes in a `P`.
    #[inline(always)]
    pub(super) fn filling<P>(inner: T, form: F) -> Self {
        Self { inner, form, room: size_of::<P>() }
    }

    #[inline(always)]
    fn charge<P, E: de::Error>(&self) -> Result<(), E> {
        self.form.budget().spend(size_of::<P>()).map_err(E::custom)
    }

    /// Has `read` go one level deeper, for a visitor of the type `V`.
    #[inline(always)]
    fn nest<'de, V: Visitor<'de>, E: de::Error>(
        self,
        read: impl FnOnce(T) -> Result<V::Value, E>,
    ) -> Result<V::Value, E> {
        // serde does not show a box, but a value larger than its place must be in one.
        if size_of::<V::Value>() > self.room {
            self.charge::<V::Value, E>()?;
        }
        let Self { inner, form, room } = self;
        match form.buffering() {
            None => form.budget().nested(0, || read(inner)),
            Some(buffering) => buffering.nested::<V, E>(form.budget(), room, || read(inner)),
        }
    }
}

macro_rules! deserialize {
    // Neither form hands these visitors anything that could nest.
    (plain: $($method:ident)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
            self.inner.$method(visitor)
        }
    )*};
    // postcard reads a float's bytes with one load, and those of its `fixint` one by one.
    (integers: $($method:ident $visit:ident $float:ident)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
            match F::WIDE {
                true => visitor.$visit($float::deserialize(self.inner)?.to_bits() as _),
                false => self.inner.$method(visitor),
            }
        }
    )*};
    (copying: $($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
            self.inner.$method(Limited::new(visitor, self.form))
        }
    )*};
    // A self-describing value may have a sequence where bytes are expected.
    (bytes: $($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
            let visitor = Limited::new(visitor, self.form);
            match self.form.is_positional() {
                true => self.inner.$method(visitor),
                false => self.nest::<V, _>(|inner| inner.$method(visitor)),
            }
        }
    )*};
    (nesting: $($method:ident($($argument:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, D::Error> {
            let visitor = Limited::new(visitor, self.form);
            self.nest::<V, _>(|inner| inner.$method($($argument,)* visitor))
        }
    )*};
}

impl<'de, D: Deserializer<'de>, F: Form> Deserializer<'de> for Limited<D, F> {
    type Error = D::Error;

    deserialize! { plain:
        deserialize_bool deserialize_char deserialize_unit deserialize_f32 deserialize_f64
        deserialize_i8 deserialize_i16 deserialize_i128 deserialize_u8 deserialize_u16 deserialize_u128
    }

    deserialize! { integers:
        deserialize_u32 visit_u32 f32 deserialize_i32 visit_i32 f32
        deserialize_u64 visit_u64 f64 deserialize_i64 visit_i64 f64
    }

    deserialize! { copying: deserialize_str deserialize_string deserialize_identifier }

    deserialize! { bytes: deserialize_bytes deserialize_byte_buf }

    deserialize! { nesting:
        deserialize_any() deserialize_ignored_any() deserialize_option()
        deserialize_unit_struct(name: &'static str)
        deserialize_newtype_struct(name: &'static str)
        deserialize_tuple_struct(name: &'static str, len: usize)
        deserialize_struct(name: &'static str, fields: Names)
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        let form = self.form;
        self.nest::<V, _>(|inner| match form.is_positional() && byte_array::is_visitor::<V>() {
            true => inner.deserialize_tuple(byte_array::chunks(len), InChunks(visitor)),
            false => inner.deserialize_tuple(len, Limited::new(visitor, form)),
        })
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        let form = self.form;
        if F::WIDE {
            return Err(malformed());
        } else if !byte_vec::is_visitor::<V>() {
            return self.nest::<V, _>(|inner| inner.deserialize_seq(Limited::new(visitor, form)));
        }
        self.nest::<V, _>(|inner| match form.bulk().is_some_and(Bulk::exists) {
            true => inner.deserialize_tuple(1 + SHORT, ByteVec { visitor, form }),
            false => inner.deserialize_bytes(ByteVec { visitor, form }),
        })
    }

    #[inline]
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        if F::WIDE {
            return Err(malformed());
        }
        let visitor = Limited::new(visitor, self.form);
        self.nest::<V, _>(|inner| inner.deserialize_map(visitor))
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: Names,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        let visitor = Enum { inner: visitor, form: self.form, variants };
        self.nest::<V, _>(|inner| inner.deserialize_enum(name, variants, visitor))
    }

    fn is_human_readable(&self) -> bool {
        !self.form.is_positional()
    }
}

macro_rules! visit {
    (plain: $($method:ident($($value:ident: $type:ty)?))*) => {$(
        #[inline]
        fn $method<E: de::Error>(self $(, $value: $type)?) -> Result<V::Value, E> {
            self.inner.$method($($value)?)
        }
    )*};
    (copied: $($method:ident($type:ty))*) => {$(
        fn $method<E: de::Error>(self, run: $type) -> Result<V::Value, E> {
            self.form.budget().allow_copy(run.len())?;
            if let Some(buffering) = self.form.buffering() {
                buffering.owe(run.len());
            }
            self.inner.$method(run)
        }
    )*};
}

impl<'de, V: Visitor<'de>, F: Form> Visitor<'de> for Limited<V, F> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    visit! { plain:
        visit_unit() visit_none() visit_bool(value: bool) visit_f32(value: f32) visit_f64(value: f64)
        visit_u64(value: u64) visit_i64(value: i64) visit_u128(value: u128) visit_i128(value: i128)
    }

    // Which of these is called depends on postcard's version.
    visit! { copied:
        visit_str(&str) visit_borrowed_str(&'de str) visit_string(String)
        visit_bytes(&[u8]) visit_borrowed_bytes(&'de [u8]) visit_byte_buf(Vec<u8>)
    }

    fn visit_some<D: Deserializer<'de>>(self, inner: D) -> Result<V::Value, D::Error> {
        self.inner.visit_some(Limited::filling::<V::Value>(inner, self.form))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<V::Value, D::Error> {
        self.inner.visit_newtype_struct(Limited::filling::<V::Value>(inner, self.form))
    }

    #[inline]
    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<V::Value, A::Error> {
        self.inner.visit_seq(Limited::new(items, self.form))
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<V::Value, A::Error> {
        if let Some(buffering) = self.form.buffering() {
            buffering.owe(buffering::MAP_BYTES);
        }
        self.inner.visit_map(Limited::new(entries, self.form))
    }
}

impl<'de, S: DeserializeSeed<'de>, F: Form> DeserializeSeed<'de> for Limited<S, F> {
    type Value = S::Value;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, inner: D) -> Result<S::Value, D::Error> {
        let Self { inner: seed, form, .. } = self;
        let inner = Limited::filling::<S::Value>(inner, form);
        match form.buffering() {
            None => seed.deserialize(inner),
            Some(buffering) => buffering.settling(|| seed.deserialize(inner)),
        }
    }
}

/// The seed of a map's key. `flatten` keeps its keys to build from, so what they owe is not settled.
struct Key<S, F>(S, F);

impl<'de, S: DeserializeSeed<'de>, F: Form> DeserializeSeed<'de> for Key<S, F> {
    type Value = S::Value;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, inner: D) -> Result<S::Value, D::Error> {
        self.0.deserialize(Limited::filling::<S::Value>(inner, self.1))
    }
}

// Neither of these passes on a size hint, which is the sender's word and would be allocated for.
impl<'de, A: SeqAccess<'de>, F: Form> SeqAccess<'de> for Limited<A, F> {
    type Error = A::Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let item = self.inner.next_element_seed(Limited::new(seed, self.form))?;
        if item.is_some() && !F::WIDE {
            self.charge::<S::Value, _>()?;
        }
        Ok(item)
    }
}

impl<'de, A: MapAccess<'de>, F: Form> MapAccess<'de> for Limited<A, F> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.charge::<S::Value, _>()?;
        let key = self.inner.next_key_seed(Key(seed, self.form))?;
        if let (None, Some(buffering)) = (&key, self.form.buffering()) {
            // This is when `flatten` builds its fields.
            buffering.check_heap(self.form.budget()).map_err(de::Error::custom)?;
        }
        Ok(key)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.charge::<S::Value, _>()?;
        self.inner.next_value_seed(Limited::new(seed, self.form))
    }
}

/// The visitor of an enum, and then the access to its variant.
struct Enum<T, F> {
    inner: T,
    form: F,
    variants: Names,
}

impl<'de, V: Visitor<'de>, F: Form> Visitor<'de> for Enum<V, F> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    #[inline]
    fn visit_enum<A: EnumAccess<'de>>(self, inner: A) -> Result<V::Value, A::Error> {
        self.inner.visit_enum(Enum { inner, form: self.form, variants: self.variants })
    }
}

impl<'de, A: EnumAccess<'de>, F: Form> EnumAccess<'de> for Enum<A, F> {
    type Error = A::Error;
    type Variant = Limited<A::Variant, F>;

    /// A variant is always chosen by its name. A positional value has the index of that name.
    #[inline]
    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Self::Variant), A::Error> {
        let (tag, variant) = if self.form.is_positional() {
            let (index, variant) = self.inner.variant::<u32>()?;
            let name = self.variants.get(index as usize).ok_or_else(malformed)?;
            (seed.deserialize(BorrowedStrDeserializer::new(name))?, variant)
        } else {
            self.inner.variant_seed(Limited::new(seed, self.form))?
        };
        Ok((tag, Limited::new(variant, self.form)))
    }
}

impl<'de, A: VariantAccess<'de>, F: Form> VariantAccess<'de> for Limited<A, F> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        self.inner.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        self.charge::<S::Value, _>()?;
        self.inner.newtype_variant_seed(Limited::new(seed, self.form))
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, A::Error> {
        self.inner.tuple_variant(len, Limited::new(visitor, self.form))
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: Names,
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        self.inner.struct_variant(fields, Limited::new(visitor, self.form))
    }
}

/// The error for bytes that no sender writes.
fn malformed<E: de::Error>() -> E {
    E::custom(UNDECODABLE)
}

/// Stands in for serde's visitor of a `Vec<u8>`, and copies the bytes at once.
struct ByteVec<V, F> {
    visitor: V,
    form: F,
}

impl<'de, V: Visitor<'de>, F: Form> Visitor<'de> for ByteVec<V, F> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.visitor.expecting(f)
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<V::Value, E> {
        let mut copy = self.form.budget().reserve_copy(bytes.len()).map_err(E::custom)?;
        copy.extend_from_slice(bytes);
        byte_vec::visit(self.visitor, copy)
    }

    /// In a message that has bulk parts, the items are a length, and the bytes if they are few.
    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<V::Value, A::Error> {
        let (budget, Some(bulk)) = (self.form.budget(), self.form.bulk()) else {
            return Limited::new(self.visitor, self.form).visit_seq(items);
        };
        let len = items.next_element()?.ok_or_else(malformed)?;
        let start = (len > SHORT).then(|| bulk.take(len)).transpose().map_err(|_| malformed())?;
        let mut bytes = budget.reserve_copy(len).map_err(de::Error::custom)?;
        match start {
            Some(start) => {
                bulk.store.read_into(start, len, &mut bytes).map_err(de::Error::custom)?
            }
            None => {
                for _ in 0..len {
                    bytes.push(items.next_element()?.ok_or_else(malformed)?);
                }
            }
        }
        byte_vec::visit(self.visitor, bytes)
    }
}
