//! Writing a value as postcard, which has no names and no types in it.
//!
//! That is safe only if the receiver will read exactly what was written. So each step of the value's
//! `Serialize` is checked against the [`Shape`] that its `Deserialize` asks for, and the first
//! difference, such as a field that `skip_serializing_if` has left out, ends the attempt.

use core::cell::Cell;

use serde::Serialize;

use super::byte_array;
use super::encoder::{encode, Encoder, Parts, Refused, Result, Scalar, Variant};
use super::output::{postcard, ByteSeq, Output};
use super::shape::{Kind, Node, Shape};

/// Writes `value`, with `WIDE` its integers of 32 and 64 bits at their full width. If that returns
/// false, what it wrote is of no use.
#[inline(always)]
pub(super) fn write<T: Serialize, const WIDE: bool>(
    value: &T,
    shape: &Shape,
    output: &mut impl Output,
) -> bool {
    let asked_readable = &Cell::new(false);
    let encoder = Positional::<_, WIDE> { output, shape, asked_readable, node: shape.root() };
    encode(value, encoder).is_ok() && !asked_readable.get()
}

struct Positional<'a, O, const WIDE: bool> {
    output: &'a mut O,
    shape: &'a Shape,
    /// Whether the type has a second, compact form. That one may leave things out, as
    /// `SocketAddrV6` does its scope.
    asked_readable: &'a Cell<bool>,
    /// What the receiver will ask for here.
    node: &'a Node,
}

#[inline(always)]
fn require(agrees: bool) -> Result<()> {
    agrees.then_some(()).ok_or(Refused)
}

impl<'a, O: Output, const WIDE: bool> Positional<'a, O, WIDE> {
    /// The nodes of the parts, if the receiver will ask for a `kind`.
    #[inline(always)]
    fn expect(&self, kind: Kind) -> Result<&'a [Node]> {
        require(self.node.kind == kind).map(|()| self.shape.parts(self.node))
    }

    #[inline(always)]
    fn put(&mut self, value: impl Serialize) -> Result<()> {
        Ok(postcard(&value, self.output)?)
    }
}

impl<'a, O: Output, const WIDE: bool> Encoder for Positional<'a, O, WIDE> {
    type Ok = ();
    type Parts = PositionalParts<'a, O, WIDE>;

    #[inline(always)]
    fn scalar(mut self, kind: Kind, value: Scalar<'_>, exact: impl Serialize) -> Result<()> {
        require(self.node.kind == kind)?;
        Ok(match (kind, value) {
            (Kind::U32, Scalar::Unsigned(n)) if WIDE => {
                self.output.extend(&(n as u32).to_le_bytes())
            }
            (Kind::U64, Scalar::Unsigned(n)) if WIDE => {
                self.output.extend(&(n as u64).to_le_bytes())
            }
            (Kind::I32, Scalar::Signed(n)) if WIDE => self.output.extend(&(n as i32).to_le_bytes()),
            (Kind::I64, Scalar::Signed(n)) if WIDE => self.output.extend(&(n as i64).to_le_bytes()),
            (_, Scalar::Bytes(bytes)) => {
                self.put(bytes.len())?;
                self.output.extend(bytes)
            }
            _ => postcard(&exact, self.output),
        }?)
    }

    #[inline]
    fn some<T: Serialize + ?Sized>(mut self, value: &T) -> Result<()> {
        let node = self.expect(Kind::Option)?.first().ok_or(Refused)?;
        self.put(Some(()))?;
        encode(value, Self { node, ..self })
    }

    #[inline]
    fn newtype<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result<()> {
        let node = self.expect(Kind::Newtype)?.first().ok_or(Refused)?;
        encode(value, Self { node, ..self })
    }

    #[inline]
    fn byte_seq(mut self, bytes: impl ByteSeq) -> Result<()> {
        require(!WIDE)?;
        self.put(bytes.count())?;
        if self.node.kind == Kind::ByteVec {
            return Ok(self.output.run_from(bytes)?);
        }
        require(matches!(self.expect(Kind::Seq)?, [Node { kind: Kind::U8, .. }]))?;
        Ok(self.output.extend_from(bytes)?)
    }

    #[inline(always)]
    fn compound(mut self, kind: Kind, _: &'static str, len: Option<usize>) -> Result<Self::Parts> {
        let nodes = self.expect(kind)?;
        let len = len.ok_or(Refused)?;
        let left = match kind {
            Kind::Seq | Kind::Map => {
                require(!WIDE)?;
                self.put(len)?;
                len.checked_mul(nodes.len()).ok_or(Refused)?
            }
            _ => require(len == nodes.len()).map(|()| len)?,
        };
        Ok(PositionalParts { whole: self, nodes, next: 0, left })
    }

    /// The index that is sent counts the names that `Deserialize` knows, and the receiver looks the
    /// name up. `Serialize` counts otherwise if a variant is skipped or has an alias.
    #[inline]
    fn variant(mut self, variant: Variant) -> Result<Self> {
        let nodes = self.expect(Kind::Enum)?;
        let is_it = |node: &Node| node.label == variant.name;
        let index = match nodes.get(variant.index as usize) {
            Some(node) if is_it(node) => variant.index as usize,
            _ => nodes.iter().position(is_it).ok_or(Refused)?,
        };
        self.put(index as u32)?;
        Ok(Self { node: &nodes[index], ..self })
    }

    fn is_human_readable(&self) -> bool {
        self.asked_readable.set(true);
        true
    }
}

struct PositionalParts<'a, O, const WIDE: bool> {
    whole: Positional<'a, O, WIDE>,
    /// One for each field. A sequence's one node and a map's two are used over and over.
    nodes: &'a [Node],
    next: usize,
    /// How many more parts the receiver will read.
    left: usize,
}

impl<O: Output, const WIDE: bool> Parts for PositionalParts<'_, O, WIDE> {
    type Ok = ();

    #[inline(always)]
    fn part<T: Serialize + ?Sized>(
        &mut self,
        field: Option<&'static str>,
        value: &T,
    ) -> Result<()> {
        self.left = self.left.checked_sub(1).ok_or(Refused)?;
        let node = self.nodes.get(self.next).ok_or(Refused)?;
        self.next += 1;
        match field {
            Some(field) => require(node.label == field)?,
            None if self.next == self.nodes.len() => self.next = 0,
            None => {}
        }
        if let Some(bytes) = byte_array::as_bytes(value) {
            require(node.holds_only_bytes && node.part_count as usize == bytes.len())?;
            return Ok(self.whole.output.extend(bytes)?);
        }
        encode(value, Positional::<_, WIDE> { output: &mut *self.whole.output, node, ..self.whole })
    }

    #[inline]
    fn finish(self) -> Result<()> {
        require(self.left == 0)
    }
}
