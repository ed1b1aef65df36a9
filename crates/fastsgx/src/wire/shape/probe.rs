//! A `Deserializer` that leads a type's `Deserialize` down one path, notes what it asks for at the
//! end, and then fails.
//!
//! Since it fails, no value is built, and so a type's checks and conversions never run on made-up
//! data. A struct's field is reached by giving its name as the first key of a map. Only a tuple's
//! later elements cannot be reached that way: `sample.rs` supplies the earlier ones.

use core::any::TypeId;
use core::cell::Cell;
use core::mem::size_of;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor,
};

use super::node::Kind;
use super::sample::Sampler;
use crate::stack::StackLimit;
use crate::wire::byte_vec;
use crate::wire::encoder::{Refused, Result};

/// How often a path is tried. Each attempt samples other variants, and the last reaches fields by
/// position, for a hand-written visitor that takes no map.
pub(super) const ATTEMPTS: usize = 9;

type Name = &'static str;
type Names = &'static [&'static str];

/// One call of a method of `Deserializer`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Request {
    visitor: TypeId,
    pub(super) kind: Kind,
    pub(super) name: Name,
    /// The names of its fields or variants.
    pub(super) labels: Names,
    pub(super) part_count: usize,
}

impl Request {
    fn of<V>(kind: Kind, part_count: usize) -> Self {
        Self { visitor: typeid::of::<V>(), kind, name: "", labels: &[], part_count }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Finding {
    Request(Request),
    /// This many elements of a tuple or an array have the type of the one before them.
    Repeats(usize),
}

/// One attempt at one path.
pub(super) struct Run {
    by_position: bool,
    sampler: Sampler,
    asked_readable: Cell<bool>,
    finding: Cell<Option<Finding>>,
}

impl Run {
    pub(super) fn new(attempt: usize, stack: StackLimit) -> Self {
        Self {
            by_position: attempt == ATTEMPTS - 1,
            sampler: Sampler::new(attempt, stack),
            asked_readable: Cell::new(false),
            finding: Cell::new(None),
        }
    }

    pub(super) fn finish(self) -> crate::Result<Option<Finding>> {
        self.sampler.finish().map(|()| self.finding.get())
    }

    /// The first finding stands, even if the type swallows the error and goes on.
    fn find<T>(&self, finding: Finding) -> Result<T> {
        self.finding.set(self.finding.get().or(Some(finding)));
        Err(Refused)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Probe<'a> {
    run: &'a Run,
    /// Which part to enter at each level from here.
    path: &'a [usize],
}

impl<'a> Probe<'a> {
    pub(super) fn new(run: &'a Run, path: &'a [usize]) -> Self {
        Self { run, path }
    }

    /// Notes `request` if the path ends here. Otherwise returns the part to enter, and its probe.
    fn step(self, mut request: Request) -> Result<(usize, Self)> {
        let Some((&part, path)) = self.path.split_first() else {
            if self.run.asked_readable.get() {
                request = Request { kind: Kind::Unknown, part_count: 0, ..request };
            }
            return self.run.find(Finding::Request(request));
        };
        Ok((part, Self { path, ..self }))
    }

    /// Takes a step, and has `visit` go on from there in a frame of its own, if the stack has room.
    fn enter<T>(self, request: Request, visit: impl FnOnce(usize, Self) -> Result<T>) -> Result<T> {
        let (part, probe) = self.step(request)?;
        self.run.sampler.with_room(|| visit(part, probe))
    }

    fn leaf<V: Visitor<'static>>(self, kind: Kind, name: Name) -> Result<V::Value> {
        self.step(Request { name, ..Request::of::<V>(kind, 0) })?;
        Err(Refused)
    }
}

macro_rules! leaves {
    ($($method:ident $kind:ident)*) => {$(
        fn $method<V: Visitor<'static>>(self, _: V) -> Result<V::Value> {
            self.leaf::<V>(Kind::$kind, "")
        }
    )*};
}

impl Deserializer<'static> for Probe<'_> {
    type Error = Refused;

    leaves! {
        deserialize_any Any deserialize_identifier Unknown deserialize_ignored_any Unknown
        deserialize_bool Bool deserialize_char Char deserialize_unit Unit
        deserialize_u8 U8 deserialize_u16 U16 deserialize_u32 U32 deserialize_u64 U64
        deserialize_i8 I8 deserialize_i16 I16 deserialize_i32 I32 deserialize_i64 I64
        deserialize_u128 U128 deserialize_i128 I128 deserialize_f32 F32 deserialize_f64 F64
        deserialize_str Str deserialize_string Str deserialize_bytes Bytes deserialize_byte_buf Bytes
    }

    fn deserialize_unit_struct<V: Visitor<'static>>(self, name: Name, _: V) -> Result<V::Value> {
        self.leaf::<V>(Kind::Unit, name)
    }

    fn deserialize_option<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value> {
        self.enter(Request::of::<V>(Kind::Option, 1), |_, probe| visitor.visit_some(probe))
    }

    fn deserialize_newtype_struct<V: Visitor<'static>>(
        self,
        name: Name,
        visitor: V,
    ) -> Result<V::Value> {
        let request = Request { name, ..Request::of::<V>(Kind::Newtype, 1) };
        self.enter(request, |_, probe| visitor.visit_newtype_struct(probe))
    }

    fn deserialize_seq<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value> {
        if byte_vec::is_visitor::<V>() {
            return self.leaf::<V>(Kind::ByteVec, "");
        }
        let request = Request::of::<V>(Kind::Seq, 1);
        self.enter(request, |part, probe| visitor.visit_seq(Elements::new(probe, part, 1)))
    }

    fn deserialize_tuple<V: Visitor<'static>>(self, len: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_tuple_struct("", len, visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'static>>(
        self,
        name: Name,
        len: usize,
        visitor: V,
    ) -> Result<V::Value> {
        let request = Request { name, ..Request::of::<V>(Kind::Tuple, len) };
        self.enter(request, |part, probe| visitor.visit_seq(Elements::new(probe, part, len)))
    }

    fn deserialize_map<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value> {
        self.enter(Request::of::<V>(Kind::Map, 2), |part, probe| {
            visitor.visit_map(Entry { probe, wants_key: part == 0 })
        })
    }

    fn deserialize_struct<V: Visitor<'static>>(
        self,
        name: Name,
        labels: Names,
        visitor: V,
    ) -> Result<V::Value> {
        let mut request = Request { name, labels, ..Request::of::<V>(Kind::Struct, labels.len()) };
        if self.path.is_empty() {
            // postcard will offer the fields as a sequence, which a hand-written visitor may not take.
            let mut first = FirstElement { asked: false };
            if !labels.is_empty() {
                let _ = self.run.sampler.with_room(|| visitor.visit_seq(&mut first).map(drop));
            }
            if !first.asked {
                request.kind = Kind::Unknown;
            }
            return self.step(request).and(Err(Refused));
        }
        self.enter(request, |part, probe| match self.run.by_position {
            true => visitor.visit_seq(Elements::new(probe, part, labels.len())),
            false => visitor.visit_map(Labelled::new(probe, labels, part)?),
        })
    }

    fn deserialize_enum<V: Visitor<'static>>(
        self,
        name: Name,
        labels: Names,
        visitor: V,
    ) -> Result<V::Value> {
        let request = Request { name, labels, ..Request::of::<V>(Kind::Enum, labels.len()) };
        self.enter(request, |part, probe| visitor.visit_enum(Labelled::new(probe, labels, part)?))
    }

    fn is_human_readable(&self) -> bool {
        self.run.asked_readable.set(true);
        true
    }
}

/// Notes whether a visitor asks for an element.
struct FirstElement {
    asked: bool,
}

impl SeqAccess<'static> for FirstElement {
    type Error = Refused;

    fn next_element_seed<S: DeserializeSeed<'static>>(&mut self, _: S) -> Result<Option<S::Value>> {
        self.asked = true;
        Err(Refused)
    }
}

/// Gives samples up to the element `target`, and probes that.
struct Elements<'a> {
    probe: Probe<'a>,
    target: usize,
    len: usize,
    next: usize,
    previous: Option<TypeId>,
}

impl<'a> Elements<'a> {
    fn new(probe: Probe<'a>, target: usize, len: usize) -> Self {
        Self { probe, target, len, next: 0, previous: None }
    }
}

impl SeqAccess<'static> for Elements<'_> {
    type Error = Refused;

    fn next_element_seed<S: DeserializeSeed<'static>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>> {
        let Probe { run, path } = self.probe;
        let (index, id) = (self.next, Some(typeid::of::<S>()));
        // A seed with no state reads the same each time. One run thus covers a whole array.
        let repeats = path.is_empty() && self.previous == id && size_of::<S>() == 0;
        self.next += 1;
        self.previous = id;
        if index >= self.target {
            if !repeats && index == self.target {
                return seed.deserialize(self.probe).and(Err(Refused));
            } else if !repeats || index >= self.len {
                return Err(Refused);
            }
            run.finding.set(Some(Finding::Repeats(self.next - self.target)));
        }
        match self.next < self.len {
            true => run.sampler.sample(seed).map(Some),
            false => Err(Refused),
        }
    }
}

/// Probes the key or the value of a map's first entry.
struct Entry<'a> {
    probe: Probe<'a>,
    wants_key: bool,
}

impl MapAccess<'static> for Entry<'_> {
    type Error = Refused;

    fn next_key_seed<S: DeserializeSeed<'static>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        match self.wants_key {
            true => seed.deserialize(self.probe).and(Err(Refused)),
            false => self.probe.run.sampler.sample(seed).map(Some),
        }
    }

    fn next_value_seed<S: DeserializeSeed<'static>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(self.probe).and(Err(Refused))
    }

    /// The standard maps call this, so their values are reached with no sample of a key.
    fn next_entry_seed<K: DeserializeSeed<'static>, S: DeserializeSeed<'static>>(
        &mut self,
        key: K,
        value: S,
    ) -> Result<Option<(K::Value, S::Value)>> {
        match self.wants_key {
            true => self.next_key_seed(key).and(Err(Refused)),
            false => self.next_value_seed(value).and(Err(Refused)),
        }
    }
}

/// Names one field or variant, and probes it.
struct Labelled<'a> {
    probe: Probe<'a>,
    label: BorrowedStrDeserializer<'static, Refused>,
}

impl<'a> Labelled<'a> {
    fn new(probe: Probe<'a>, labels: Names, index: usize) -> Result<Self> {
        Ok(Self { probe, label: BorrowedStrDeserializer::new(labels.get(index).ok_or(Refused)?) })
    }
}

impl MapAccess<'static> for Labelled<'_> {
    type Error = Refused;

    fn next_key_seed<S: DeserializeSeed<'static>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        seed.deserialize(self.label).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'static>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(self.probe).and(Err(Refused))
    }
}

impl<'a> EnumAccess<'static> for Labelled<'a> {
    type Error = Refused;
    type Variant = Probe<'a>;

    fn variant_seed<S: DeserializeSeed<'static>>(self, seed: S) -> Result<(S::Value, Probe<'a>)> {
        Ok((seed.deserialize(self.label)?, self.probe))
    }
}

impl VariantAccess<'static> for Probe<'_> {
    type Error = Refused;

    fn unit_variant(self) -> Result<()> {
        self.step(Request::of::<()>(Kind::Unit, 0)).and(Err(Refused))
    }

    fn newtype_variant_seed<S: DeserializeSeed<'static>>(self, seed: S) -> Result<S::Value> {
        self.enter(Request::of::<S>(Kind::Newtype, 1), |_, probe| seed.deserialize(probe))
    }

    fn tuple_variant<V: Visitor<'static>>(self, len: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_tuple(len, visitor)
    }

    fn struct_variant<V: Visitor<'static>>(self, fields: Names, visitor: V) -> Result<V::Value> {
        self.deserialize_struct("", fields, visitor)
    }
}
