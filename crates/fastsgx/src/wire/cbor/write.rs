//! From a value to CBOR.

use minicbor::data::Tag;
use minicbor::encode::{Error, Write};
use serde::Serialize;

use super::{NEGATIVE_BIGNUM, POSITIVE_BIGNUM, SOME};
use crate::wire::encoder::{encode, Encoder, Parts, Refused, Result, Scalar, Variant};
use crate::wire::output::{ByteSeq, Output};
use crate::wire::shape::Kind;

pub(in crate::wire) fn write<T: Serialize>(value: &T, output: &mut impl Output) -> Result<()> {
    encode(value, Item { cbor: &mut minicbor::Encoder::new(Sink(output)), somes: 0 })
}

struct Sink<'a, O>(&'a mut O);

impl<O: Output> Write for Sink<'_, O> {
    type Error = Refused;

    fn write_all(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.0.extend(bytes)?)
    }
}

impl<E> From<Error<E>> for Refused {
    fn from(_: Error<E>) -> Self {
        Self
    }
}

struct Item<'a, 'o, O> {
    cbor: &'a mut minicbor::Encoder<Sink<'o, O>>,
    /// How many `Some`s are directly around it.
    somes: usize,
}

impl<O: Output> Item<'_, '_, O> {
    fn put(self, value: Scalar<'_>) -> Result<()> {
        let cbor = self.cbor;
        match value {
            Scalar::Bool(value) => cbor.bool(value)?,
            Scalar::Unsigned(value) => match u64::try_from(value) {
                Ok(value) => cbor.u64(value)?,
                Err(_) => cbor.tag(Tag::new(POSITIVE_BIGNUM))?.bytes(&value.to_be_bytes())?,
            },
            Scalar::Signed(value @ 0..) => {
                return Self { cbor, somes: 0 }.put(Scalar::Unsigned(value.unsigned_abs()))
            }
            Scalar::Signed(value) => match i64::try_from(value) {
                Ok(value) => cbor.i64(value)?,
                Err(_) => {
                    cbor.tag(Tag::new(NEGATIVE_BIGNUM))?.bytes(&(-1 - value).to_be_bytes())?
                }
            },
            Scalar::F32(value) => cbor.f32(value)?,
            Scalar::F64(value) => cbor.f64(value)?,
            Scalar::Char(value) => cbor.str(value.encode_utf8(&mut [0; 4]))?,
            Scalar::Str(text) => cbor.str(text)?,
            Scalar::Bytes(bytes) => cbor.bytes(bytes)?,
            Scalar::Unit(_) | Scalar::None => {
                (0..self.somes).try_for_each(|_| cbor.tag(Tag::new(SOME)).map(drop))?;
                cbor.null()?
            }
        };
        Ok(())
    }
}

impl<O: Output> Encoder for Item<'_, '_, O> {
    type Ok = ();
    type Parts = Self;

    fn scalar(self, _: Kind, value: Scalar<'_>, _: impl Serialize) -> Result<()> {
        self.put(value)
    }

    fn some<T: Serialize + ?Sized>(self, value: &T) -> Result<()> {
        encode(value, Self { somes: self.somes + 1, ..self })
    }

    fn newtype<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result<()> {
        encode(value, self)
    }

    /// The oldest `minicbor` that we allow writes a byte string only from a slice. Its header is that
    /// of its length as an integer, with another major type in the top three bits.
    fn byte_seq(self, bytes: impl ByteSeq) -> Result<()> {
        const BYTE_STRING: u8 = 2 << 5;
        let mut header = [0; 9];
        let unused =
            minicbor::Encoder::new(&mut header[..]).u64(bytes.count() as u64)?.writer().len();
        header[0] |= BYTE_STRING;
        let Sink(output) = self.cbor.writer_mut();
        output.extend(&header[..header.len() - unused])?;
        Ok(output.extend_from(bytes)?)
    }

    /// The length is left open: `flatten` does not know it, and JSON forgives a wrong one.
    fn compound(self, kind: Kind, _: &'static str, _: Option<usize>) -> Result<Self> {
        match kind {
            Kind::Map | Kind::Struct => self.cbor.begin_map()?,
            _ => self.cbor.begin_array()?,
        };
        Ok(self)
    }

    fn variant(self, variant: Variant) -> Result<Self> {
        Ok(Self { cbor: self.cbor.map(1)?.str(variant.name)?, somes: 0 })
    }

    fn unit_variant(self, variant: Variant) -> Result<()> {
        self.put(Scalar::Str(variant.name))
    }

    fn is_human_readable(&self) -> bool {
        true
    }
}

impl<O: Output> Parts for Item<'_, '_, O> {
    type Ok = ();

    fn part<T: Serialize + ?Sized>(
        &mut self,
        field: Option<&'static str>,
        value: &T,
    ) -> Result<()> {
        if let Some(field) = field {
            self.cbor.str(field)?;
        }
        encode(value, Item { cbor: &mut *self.cbor, somes: 0 })
    }

    fn finish(self) -> Result<()> {
        self.cbor.end()?;
        Ok(())
    }
}
