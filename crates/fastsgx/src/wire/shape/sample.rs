//! Making up an element of a tuple, so that its visitor goes on to the next.
//!
//! A sample is zeros, `None`s and empty collections. It is given only to the type that it is meant
//! for, never to one that converts it (`from`, `try_from`, `with`) or parses it, since such code may
//! panic on a value that no honest caller sends. The rest of that tuple then stays `Unknown`.

use alloc::boxed::Box;
use alloc::string::String;
use core::any::TypeId;
use core::cell::Cell;
use core::mem::size_of;

use fastsgx_queue::stack_pointer;
use serde::de::value::{BorrowedStrDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeSeed, Deserializer, EnumAccess, SeqAccess, VariantAccess, Visitor};

use crate::heap::{self, Reservation};
use crate::stack::StackLimit;
use crate::wire::encoder::{Refused, Result};
use crate::Error;

/// How deeply a sample nests. A recursive enum's first variant may never end.
const MAX_DEPTH: u32 = 8;

type Name = &'static str;
type Names = &'static [&'static str];

/// Makes the samples of one run, and keeps that run within the stack and the heap.
pub(super) struct Sampler {
    /// Which variant to take of each enum.
    variant: usize,
    stack: StackLimit,
    /// Where the stack stood at the start.
    stack_start: usize,
    shortage: Cell<Option<Error>>,
    /// For the box that the latest sample is put in.
    room: Cell<Reservation>,
}

impl Sampler {
    pub(super) fn new(variant: usize, stack: StackLimit) -> Self {
        Self {
            variant,
            stack,
            stack_start: stack_pointer(),
            shortage: Cell::new(None),
            room: Cell::default(),
        }
    }

    /// Fails if the run was cut short for want of stack or heap.
    pub(super) fn finish(&self) -> crate::Result<()> {
        self.shortage.get().map_or(Ok(()), Err)
    }

    pub(super) fn sample<S: DeserializeSeed<'static>>(&self, seed: S) -> Result<S::Value> {
        Sample { sampler: self, wanted: typeid::of::<()>(), depth: 0 }.part(seed)
    }

    /// Runs `visit` in a frame of its own, if the stack has room for that.
    pub(super) fn with_room<T>(&self, visit: impl FnOnce() -> Result<T>) -> Result<T> {
        #[inline(never)]
        fn run<T>(visit: impl FnOnce() -> T) -> T {
            visit()
        }
        let used = self.stack_start.saturating_sub(stack_pointer());
        self.stack.check_beyond(used, size_of::<T>()).map_err(|error| self.lack(error))?;
        run(visit)
    }

    fn lack(&self, error: Error) -> Refused {
        self.shortage.set(Some(error));
        Refused
    }
}

#[derive(Clone, Copy)]
struct Sample<'a> {
    sampler: &'a Sampler,
    /// The type that is to come of it.
    wanted: TypeId,
    depth: u32,
}

impl Sample<'_> {
    fn part<S: DeserializeSeed<'static>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(Self { wanted: typeid::of::<S::Value>(), ..self })
    }

    /// Runs `visit`, unless the `T` that it makes would be converted to anything but a box.
    fn make<T>(self, visit: impl FnOnce(Self) -> Result<T>) -> Result<T> {
        let is_boxed = self.wanted == typeid::of::<Box<T>>();
        if (!is_boxed && self.wanted != typeid::of::<T>()) || self.depth == MAX_DEPTH {
            return Err(Refused);
        }
        let (sampler, depth) = (self.sampler, self.depth + 1);
        sampler.with_room(|| {
            let sample = visit(Self { depth, ..self });
            if is_boxed {
                // Only now, since the sample's own boxes would have used the room up.
                drop(sampler.room.take());
                sampler
                    .room
                    .set(heap::reserve(size_of::<T>()).map_err(|error| sampler.lack(error))?);
            }
            sample
        })
    }
}

macro_rules! scalars {
    ($($method:ident $visit:ident($($type:ty)|+, $value:expr))*) => {$(
        fn $method<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value> {
            match [$(TypeId::of::<$type>()),+].contains(&typeid::of::<V::Value>()) {
                true => self.make(|_| visitor.$visit($value)),
                false => Err(Refused),
            }
        }
    )*};
}

impl Deserializer<'static> for Sample<'_> {
    type Error = Refused;

    fn deserialize_any<V: Visitor<'static>>(self, _: V) -> Result<V::Value> {
        Err(Refused)
    }

    serde::forward_to_deserialize_any! { <W: Visitor<'static>> str bytes byte_buf identifier ignored_any }

    scalars! {
        deserialize_bool visit_bool(bool, false)
        deserialize_u8 visit_u8(u8, 0)
        deserialize_u16 visit_u16(u16, 0)
        deserialize_u32 visit_u32(u32, 0)
        deserialize_u128 visit_u128(u128, 0)
        deserialize_i8 visit_i8(i8, 0)
        deserialize_i16 visit_i16(i16, 0)
        deserialize_i32 visit_i32(i32, 0)
        deserialize_i128 visit_i128(i128, 0)
        deserialize_f32 visit_f32(f32, 0.0)
        deserialize_f64 visit_f64(f64, 0.0)
        deserialize_char visit_char(char, '0')
        deserialize_string visit_str(String, "")
        deserialize_u64 visit_u64(u64 | usize, 0)
        deserialize_i64 visit_i64(i64 | isize, 0)
    }

    fn deserialize_unit<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value> {
        self.make(|_| visitor.visit_unit())
    }

    fn deserialize_unit_struct<V: Visitor<'static>>(self, _: Name, visitor: V) -> Result<V::Value> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_option<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value> {
        self.make(|_| visitor.visit_none())
    }

    /// As a sequence of one, which shows the type of the field.
    fn deserialize_newtype_struct<V: Visitor<'static>>(
        self,
        _: Name,
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_tuple(1, visitor)
    }

    fn deserialize_seq<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value> {
        self.make(|_| visitor.visit_seq(SeqDeserializer::new(core::iter::empty::<()>())))
    }

    fn deserialize_map<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value> {
        self.make(|_| visitor.visit_map(MapDeserializer::new(core::iter::empty::<((), ())>())))
    }

    fn deserialize_tuple<V: Visitor<'static>>(self, len: usize, visitor: V) -> Result<V::Value> {
        self.make(|sample| visitor.visit_seq(Fields { sample, left: len }))
    }

    fn deserialize_tuple_struct<V: Visitor<'static>>(
        self,
        _: Name,
        len: usize,
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_tuple(len, visitor)
    }

    fn deserialize_struct<V: Visitor<'static>>(
        self,
        _: Name,
        fields: Names,
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_tuple(fields.len(), visitor)
    }

    fn deserialize_enum<V: Visitor<'static>>(
        self,
        _: Name,
        variants: Names,
        visitor: V,
    ) -> Result<V::Value> {
        let name = variants[self.sampler.variant.checked_rem(variants.len()).ok_or(Refused)?];
        self.make(|sample| visitor.visit_enum(Variant { sample, name }))
    }
}

struct Fields<'a> {
    sample: Sample<'a>,
    left: usize,
}

impl SeqAccess<'static> for Fields<'_> {
    type Error = Refused;

    fn next_element_seed<S: DeserializeSeed<'static>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        self.sample.part(seed).map(Some)
    }
}

struct Variant<'a> {
    sample: Sample<'a>,
    name: Name,
}

impl<'a> EnumAccess<'static> for Variant<'a> {
    type Error = Refused;
    type Variant = Sample<'a>;

    fn variant_seed<S: DeserializeSeed<'static>>(self, seed: S) -> Result<(S::Value, Sample<'a>)> {
        Ok((seed.deserialize(BorrowedStrDeserializer::<Refused>::new(self.name))?, self.sample))
    }
}

impl VariantAccess<'static> for Sample<'_> {
    type Error = Refused;

    fn unit_variant(self) -> Result<()> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'static>>(self, seed: S) -> Result<S::Value> {
        self.part(seed)
    }

    fn tuple_variant<V: Visitor<'static>>(self, len: usize, visitor: V) -> Result<V::Value> {
        visitor.visit_seq(Fields { sample: self, left: len })
    }

    fn struct_variant<V: Visitor<'static>>(self, fields: Names, visitor: V) -> Result<V::Value> {
        self.tuple_variant(fields.len(), visitor)
    }
}
