//! Limits on what a message may decode into. serde has none of its own: a few bytes can ask for
//! endless nesting, or for 2⁶⁰ empty items.

use alloc::vec::Vec;
use core::cell::Cell;
use core::fmt;

use serde::de::{
    self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor,
};

use crate::{Error, Failure, Result};

/// How deeply values may nest.
const DEPTH: u32 = 64;
/// A message's items may take this many bytes, and this many more for each byte of its head.
const ALLOWANCE: usize = 1 << 20;
const EXPANSION: usize = 64;
/// What an item is charged at the least, so that empty ones run out too.
const LEAST_ITEM: usize = 8;
/// Beyond this many bytes, the heap is asked before it is relied on.
const TRIFLE: usize = 32 << 10;

/// The most that is decoded between two questions to the heap.
const STEP: usize = 64 << 10;
/// How many times its charge an item may really take: a map of one entry has room for eleven.
const UPKEEP: usize = 12;

/// Whether the heap can give `bytes`, and a little more. It guards allocations that cannot fail
/// gracefully and whose number the host chooses.
pub(crate) fn heap_has_room(bytes: usize) -> bool {
    let mut probe = Vec::<u8>::new();
    let room = probe.try_reserve_exact(bytes.saturating_add(4 * TRIFLE)).is_ok();
    // Or the compiler may drop the allocation, and assume that it succeeded.
    core::hint::black_box(&mut probe);
    room
}

pub(super) struct Budget {
    limit: usize,
    spent: Cell<usize>,
    /// As `spent`, with small items at their true size.
    held: Cell<usize>,
    /// How much can be spent before the heap is next asked.
    vouched: Cell<usize>,
    depth: Cell<u32>,
    refusal: Cell<Option<Refusal>>,
}

#[derive(Clone, Copy)]
enum Refusal {
    Limit,
    Heap,
}

impl Budget {
    #[inline(always)]
    pub(super) fn new(head_len: usize, len: usize) -> Result<Self> {
        // Strings and bulk parts are copied out without being charged. Were the bulk to fill the
        // heap, it would be the next small allocation that failed.
        if (head_len > TRIFLE || len > 2 * TRIFLE) && !heap_has_room(len) {
            return Err(Error::OutOfMemory);
        }
        let (spent, held, depth, refusal) = Default::default();
        let limit = head_len.saturating_mul(EXPANSION).saturating_add(ALLOWANCE);
        Ok(Self { limit, spent, held, vouched: Cell::new(TRIFLE), depth, refusal })
    }

    pub(super) fn refusal(&self) -> Option<Error> {
        self.refusal.get().map(|refusal| match refusal {
            Refusal::Limit => Error::failed(Failure::TooComplex),
            Refusal::Heap => Error::OutOfMemory,
        })
    }

    #[cold]
    fn refuse(&self, refusal: Refusal) -> Error {
        self.refusal.set(Some(refusal));
        self.refusal().unwrap_or(Error::OutOfMemory)
    }

    #[inline(always)]
    pub(super) fn spend(&self, bytes: usize) -> Result<()> {
        self.spent.set(self.spent.get().saturating_add(bytes.max(LEAST_ITEM)));
        self.held.set(self.held.get().saturating_add(bytes));
        if self.spent.get() > self.vouched.get() {
            return self.vouch();
        }
        Ok(())
    }

    #[cold]
    fn vouch(&self) -> Result<()> {
        let spent = self.spent.get();
        if spent > self.limit {
            return Err(self.refuse(Refusal::Limit));
        }
        let step = STEP.min(spent / 16);
        // A growing vector holds its old buffer and one twice as large at once.
        if !heap_has_room(2 * self.held.get() + UPKEEP * step) {
            return Err(self.refuse(Refusal::Heap));
        }
        self.vouched.set(self.limit.min(spent + step));
        Ok(())
    }

    #[inline(always)]
    fn nested<T, E: de::Error>(&self, inner: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        if self.depth.get() == DEPTH {
            return Err(E::custom(self.refuse(Refusal::Limit)));
        }
        self.depth.set(self.depth.get() + 1);
        let result = inner();
        self.depth.set(self.depth.get() - 1);
        result
    }
}

/// Any of serde's go-betweens, passing the budget on to all that it hands out.
pub(super) struct Limited<'b, T> {
    inner: T,
    budget: &'b Budget,
    /// For a deserializer, the size of the place that its value goes in, which is accounted for.
    room: usize,
}

impl<'b, T> Limited<'b, T> {
    #[inline(always)]
    fn new(inner: T, budget: &'b Budget) -> Self {
        Self { inner, budget, room: 0 }
    }

    /// A deserializer whose value goes in a `P`.
    #[inline(always)]
    pub(super) fn filling<P>(inner: T, budget: &'b Budget) -> Self {
        Self { inner, budget, room: core::mem::size_of::<P>() }
    }

    #[inline(always)]
    fn charged<'de, S: DeserializeSeed<'de>, E: de::Error>(
        &self,
        seed: S,
    ) -> Result<Limited<'b, S>, E> {
        self.budget.spend(core::mem::size_of::<S::Value>()).map_err(E::custom)?;
        Ok(Limited::new(seed, self.budget))
    }
}

macro_rules! deserialize {
    // These hand their visitor nothing that could nest.
    (plain: $($method:ident)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
            self.inner.$method(visitor)
        }
    )*};
    (nesting: $($method:ident($($argument:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, D::Error> {
            // serde does not show a box, but a value larger than its place must be in one.
            if core::mem::size_of::<V::Value>() > self.room {
                self.budget.spend(core::mem::size_of::<V::Value>()).map_err(de::Error::custom)?;
            }
            let visitor = Limited::new(visitor, self.budget);
            self.budget.nested(|| self.inner.$method($($argument,)* visitor))
        }
    )*};
}

type Names = &'static [&'static str];

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Limited<'_, D> {
    type Error = D::Error;

    // postcard refuses the last three, since its bytes do not describe themselves.
    deserialize! { plain:
        deserialize_bool deserialize_char deserialize_unit deserialize_f32 deserialize_f64
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
        deserialize_str deserialize_string deserialize_bytes deserialize_byte_buf
        deserialize_any deserialize_identifier deserialize_ignored_any
    }

    deserialize! { nesting:
        deserialize_option() deserialize_seq() deserialize_map()
        deserialize_unit_struct(name: &'static str)
        deserialize_newtype_struct(name: &'static str)
        deserialize_tuple(len: usize)
        deserialize_tuple_struct(name: &'static str, len: usize)
        deserialize_struct(name: &'static str, fields: Names)
        deserialize_enum(name: &'static str, variants: Names)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Limited<'_, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    fn visit_unit<E: de::Error>(self) -> Result<V::Value, E> {
        self.inner.visit_unit()
    }

    fn visit_none<E: de::Error>(self) -> Result<V::Value, E> {
        self.inner.visit_none()
    }

    fn visit_some<D: Deserializer<'de>>(self, inner: D) -> Result<V::Value, D::Error> {
        self.inner.visit_some(Limited::filling::<V::Value>(inner, self.budget))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<V::Value, D::Error> {
        self.inner.visit_newtype_struct(Limited::filling::<V::Value>(inner, self.budget))
    }

    #[inline]
    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<V::Value, A::Error> {
        self.inner.visit_seq(Limited::new(items, self.budget))
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<V::Value, A::Error> {
        self.inner.visit_map(Limited::new(entries, self.budget))
    }

    fn visit_enum<A: EnumAccess<'de>>(self, variants: A) -> Result<V::Value, A::Error> {
        self.inner.visit_enum(Limited::new(variants, self.budget))
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Limited<'_, S> {
    type Value = S::Value;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, inner: D) -> Result<S::Value, D::Error> {
        self.inner.deserialize(Limited::filling::<S::Value>(inner, self.budget))
    }
}

// Neither of these passes on a size hint, which is the sender's word and would be allocated for.
impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Limited<'_, A> {
    type Error = A::Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let item = self.inner.next_element_seed(Limited::new(seed, self.budget))?;
        if item.is_some() {
            self.budget.spend(core::mem::size_of::<S::Value>()).map_err(de::Error::custom)?;
        }
        Ok(item)
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Limited<'_, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let seed = self.charged(seed)?;
        self.inner.next_key_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        let seed = self.charged(seed)?;
        self.inner.next_value_seed(seed)
    }
}

impl<'de, 'b, A: EnumAccess<'de>> EnumAccess<'de> for Limited<'b, A> {
    type Error = A::Error;
    type Variant = Limited<'b, A::Variant>;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Self::Variant), A::Error> {
        let (tag, variant) = self.inner.variant_seed(seed)?;
        Ok((tag, Limited::new(variant, self.budget)))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for Limited<'_, A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        self.inner.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        let seed = self.charged(seed)?;
        self.inner.newtype_variant_seed(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, A::Error> {
        self.inner.tuple_variant(len, Limited::new(visitor, self.budget))
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: Names,
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        self.inner.struct_variant(fields, Limited::new(visitor, self.budget))
    }
}
