//! A digest of all that a value's `Serialize` says of it: contents, exact types and names.
//!
//! A self-describing format lets `Deserialize` make the best of what it finds: an untagged enum takes
//! the first variant that fits, an unknown field is dropped, an unknown variant becomes `other`. So
//! the sender's fingerprint travels with the value, and the receiver compares it with that of the
//! value that it built.

use core::cell::Cell;

use serde::Serialize;

use super::encoder::{encode, Encoder, Parts, Result, Scalar, Variant};
use super::output::ByteSeq;
use super::shape::Kind;
use crate::digest::Digest;

pub(super) fn of<T: Serialize>(value: &T) -> Result<Digest> {
    let asked_readable = &Cell::new(false);
    let readable = Fingerprint { so_far: Digest::default(), readable: true, asked_readable };
    let digest = encode(value, readable)?;
    if !asked_readable.get() {
        return Ok(digest);
    }
    // The readable form is the one that is sent. If it hides what the compact form has, as a type
    // that masks a secret in logs may, this is where the loss shows.
    Ok(encode(value, Fingerprint { so_far: digest, readable: false, ..readable }).unwrap_or(digest))
}

#[derive(Clone, Copy)]
struct Fingerprint<'a> {
    so_far: Digest,
    readable: bool,
    asked_readable: &'a Cell<bool>,
}

impl Fingerprint<'_> {
    fn with(self, kind: Kind, name: &str) -> Self {
        Self { so_far: Digest(self.so_far.0 ^ kind as u64).text(name), ..self }
    }
}

impl<'a> Encoder for Fingerprint<'a> {
    type Ok = Digest;
    type Parts = FingerprintParts<'a>;

    #[inline]
    fn scalar(self, kind: Kind, value: Scalar<'_>, _: impl Serialize) -> Result<Digest> {
        let digest = Digest(self.so_far.0 ^ kind as u64);
        Ok(match value {
            Scalar::Bool(value) => digest.word(value.into()),
            Scalar::Unsigned(value) => digest.bytes(&value.to_le_bytes()),
            Scalar::Signed(value) => digest.bytes(&value.to_le_bytes()),
            Scalar::F32(value) => digest.word(value.to_bits().into()),
            Scalar::F64(value) => digest.word(value.to_bits()),
            Scalar::Char(value) => digest.word(value.into()),
            Scalar::Str(text) | Scalar::Unit(text) => digest.text(text),
            Scalar::Bytes(bytes) => digest.bytes(bytes),
            Scalar::None => digest.word(0),
        })
    }

    fn some<T: Serialize + ?Sized>(self, value: &T) -> Result<Digest> {
        encode(value, self.with(Kind::Option, ""))
    }

    fn newtype<T: Serialize + ?Sized>(self, name: &'static str, value: &T) -> Result<Digest> {
        encode(value, self.with(Kind::Newtype, name))
    }

    /// A digest ignores the order of a sequence, so it must tell a list from what would reorder its items.
    fn collection(self, type_name: &'static str) -> Self {
        let name = type_name.split('<').next().unwrap_or_default();
        match name.ends_with("Set") || name.ends_with("Heap") {
            true => self.with(Kind::Seq, "unordered"),
            false => self,
        }
    }

    /// Bytes can be read in only one way, so their number is enough.
    fn byte_seq(self, bytes: impl ByteSeq) -> Result<Digest> {
        Ok(self.with(Kind::ByteVec, "").so_far.word(bytes.count() as u64))
    }

    fn compound(self, kind: Kind, name: &'static str, _: Option<usize>) -> Result<Self::Parts> {
        Ok(FingerprintParts { whole: self.with(kind, name), kind, key: None, count: 0, sum: 0 })
    }

    fn variant(self, variant: Variant) -> Result<Self> {
        Ok(self.with(Kind::Enum, variant.of).with(Kind::Enum, variant.name))
    }

    fn is_human_readable(&self) -> bool {
        self.asked_readable.set(true);
        self.readable
    }
}

/// The parts' digests are summed, since two equal hash maps or sets differ in their order.
struct FingerprintParts<'a> {
    whole: Fingerprint<'a>,
    kind: Kind,
    /// In a map, the key whose value comes next.
    key: Option<Digest>,
    count: u64,
    sum: u64,
}

impl Parts for FingerprintParts<'_> {
    type Ok = Digest;

    fn part<T: Serialize + ?Sized>(
        &mut self,
        field: Option<&'static str>,
        value: &T,
    ) -> Result<()> {
        let key = self.key.take();
        let so_far = match field {
            Some(field) => Digest::of(field),
            None if self.kind == Kind::Tuple => Digest::default().word(self.count),
            None => key.unwrap_or_default(),
        };
        let digest = encode(value, Fingerprint { so_far, ..self.whole })?;
        if self.kind == Kind::Map && key.is_none() {
            self.key = Some(digest);
        } else {
            self.sum = self.sum.wrapping_add(digest.0);
        }
        self.count += 1;
        Ok(())
    }

    fn finish(self) -> Result<Digest> {
        Ok(self.whole.so_far.word(self.sum))
    }
}
