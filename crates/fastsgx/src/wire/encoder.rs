//! serde's `Serializer`, reduced to the few cases that our three encoders tell apart.

use alloc::string::String;
use alloc::vec::Vec;
use core::any::TypeId;
use core::fmt::{self, Display, Write};

use serde::ser::{self, Serialize, Serializer};

use super::output::{ByteSeq, Iterated};
use super::shape::Kind;

/// An error of serde's that keeps no message, and so allocates nothing.
#[derive(Debug)]
pub(super) struct Refused;

impl Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("refused")
    }
}

impl ser::StdError for Refused {}

impl ser::Error for Refused {
    fn custom<T: Display>(_: T) -> Self {
        Self
    }
}

impl serde::de::Error for Refused {
    fn custom<T: Display>(_: T) -> Self {
        Self
    }
}

impl From<crate::Error> for Refused {
    fn from(_: crate::Error) -> Self {
        Self
    }
}

pub(super) type Result<T> = core::result::Result<T, Refused>;

/// A value that has no parts, widened to the largest type of its sort.
#[derive(Clone, Copy)]
pub(super) enum Scalar<'a> {
    Bool(bool),
    Unsigned(u128),
    Signed(i128),
    F32(f32),
    F64(f64),
    Char(char),
    Str(&'a str),
    Bytes(&'a [u8]),
    /// `()`, or the unit struct of this name.
    Unit(&'static str),
    None,
}

/// A variant of an enum.
#[derive(Clone, Copy)]
pub(super) struct Variant {
    pub(super) of: &'static str,
    pub(super) name: &'static str,
    /// Its position in the source, where skipped variants count too.
    pub(super) index: u32,
}

/// Where one value goes.
pub(super) trait Encoder: Sized {
    type Ok;
    type Parts: Parts<Ok = Self::Ok>;

    /// `exact` is the same value, at its own width.
    fn scalar(self, kind: Kind, value: Scalar<'_>, exact: impl Serialize) -> Result<Self::Ok>;
    fn some<T: Serialize + ?Sized>(self, value: &T) -> Result<Self::Ok>;
    fn newtype<T: Serialize + ?Sized>(self, name: &'static str, value: &T) -> Result<Self::Ok>;
    /// A sequence whose items have the type `u8`.
    fn byte_seq(self, bytes: impl ByteSeq) -> Result<Self::Ok>;
    /// Starts a sequence, a map, a tuple or a struct.
    fn compound(self, kind: Kind, name: &'static str, len: Option<usize>) -> Result<Self::Parts>;
    /// Starts a variant, and returns the encoder of its contents.
    fn variant(self, variant: Variant) -> Result<Self>;
    fn is_human_readable(&self) -> bool;

    /// Comes before a sequence that is written from a collection, with the name of its type.
    #[inline(always)]
    fn collection(self, _type_name: &'static str) -> Self {
        self
    }

    #[inline]
    fn unit_variant(self, variant: Variant) -> Result<Self::Ok> {
        self.variant(variant)?.scalar(Kind::Unit, Scalar::Unit(""), ())
    }
}

/// Where the parts of a compound value go. A map's keys and values alternate.
pub(super) trait Parts {
    type Ok;

    /// `field` is its name, if it is in a struct.
    fn part<T: Serialize + ?Sized>(&mut self, field: Option<&'static str>, value: &T)
        -> Result<()>;
    fn finish(self) -> Result<Self::Ok>;
}

/// Gives `value` to `encoder`.
#[inline(always)]
pub(super) fn encode<T: Serialize + ?Sized, E: Encoder>(value: &T, encoder: E) -> Result<E::Ok> {
    match castaway::cast!(value, &Vec<u8>) {
        Ok(bytes) => encoder.byte_seq(&bytes[..]),
        Err(value) => value.serialize(Adapter(encoder)),
    }
}

/// An [`Encoder`] as a `Serializer`, or its [`Parts`] as any of serde's compound serializers.
struct Adapter<E>(E);

macro_rules! scalars {
    ($($method:ident($type:ty) $kind:ident $scalar:ident)*) => {$(
        #[inline(always)]
        fn $method(self, value: $type) -> Result<E::Ok> {
            self.0.scalar(Kind::$kind, Scalar::$scalar(value.into()), value)
        }
    )*};
}

type Name = &'static str;

impl<E: Encoder> Serializer for Adapter<E> {
    type Ok = E::Ok;
    type Error = Refused;
    type SerializeSeq = Adapter<E::Parts>;
    type SerializeTuple = Adapter<E::Parts>;
    type SerializeTupleStruct = Adapter<E::Parts>;
    type SerializeTupleVariant = Adapter<E::Parts>;
    type SerializeMap = Adapter<E::Parts>;
    type SerializeStruct = Adapter<E::Parts>;
    type SerializeStructVariant = Adapter<E::Parts>;

    scalars! {
        serialize_bool(bool) Bool Bool
        serialize_u8(u8) U8 Unsigned
        serialize_u16(u16) U16 Unsigned
        serialize_u32(u32) U32 Unsigned
        serialize_u64(u64) U64 Unsigned
        serialize_u128(u128) U128 Unsigned
        serialize_i8(i8) I8 Signed
        serialize_i16(i16) I16 Signed
        serialize_i32(i32) I32 Signed
        serialize_i64(i64) I64 Signed
        serialize_i128(i128) I128 Signed
        serialize_f32(f32) F32 F32
        serialize_f64(f64) F64 F64
        serialize_char(char) Char Char
        serialize_str(&str) Str Str
        serialize_bytes(&[u8]) Bytes Bytes
    }

    #[inline]
    fn serialize_none(self) -> Result<E::Ok> {
        self.0.scalar(Kind::Option, Scalar::None, None::<()>)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<E::Ok> {
        self.0.some(value)
    }

    #[inline]
    fn serialize_unit(self) -> Result<E::Ok> {
        self.serialize_unit_struct("")
    }

    #[inline]
    fn serialize_unit_struct(self, name: Name) -> Result<E::Ok> {
        self.0.scalar(Kind::Unit, Scalar::Unit(name), ())
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: Name,
        value: &T,
    ) -> Result<E::Ok> {
        self.0.newtype(name, value)
    }

    #[inline]
    fn serialize_seq(self, len: Option<usize>) -> Result<Self::SerializeSeq> {
        self.0.compound(Kind::Seq, "", len).map(Adapter)
    }

    #[inline]
    fn serialize_map(self, len: Option<usize>) -> Result<Self::SerializeMap> {
        self.0.compound(Kind::Map, "", len).map(Adapter)
    }

    #[inline]
    fn serialize_tuple(self, len: usize) -> Result<Self::SerializeTuple> {
        self.serialize_tuple_struct("", len)
    }

    #[inline]
    fn serialize_tuple_struct(self, name: Name, len: usize) -> Result<Self::SerializeTuple> {
        self.0.compound(Kind::Tuple, name, Some(len)).map(Adapter)
    }

    #[inline]
    fn serialize_struct(self, name: Name, len: usize) -> Result<Self::SerializeStruct> {
        self.0.compound(Kind::Struct, name, Some(len)).map(Adapter)
    }

    #[inline]
    fn serialize_unit_variant(self, of: Name, index: u32, name: Name) -> Result<E::Ok> {
        self.0.unit_variant(Variant { of, name, index })
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        of: Name,
        index: u32,
        name: Name,
        value: &T,
    ) -> Result<E::Ok> {
        self.0.variant(Variant { of, name, index })?.newtype("", value)
    }

    #[inline]
    fn serialize_tuple_variant(
        self,
        of: Name,
        index: u32,
        name: Name,
        len: usize,
    ) -> Result<Self::SerializeTuple> {
        Self(self.0.variant(Variant { of, name, index })?).serialize_tuple(len)
    }

    #[inline]
    fn serialize_struct_variant(
        self,
        of: Name,
        index: u32,
        name: Name,
        len: usize,
    ) -> Result<Self::SerializeStruct> {
        Self(self.0.variant(Variant { of, name, index })?).serialize_struct("", len)
    }

    /// Every collection of the standard library comes here, so this finds the bytes that
    /// [`encode`] cannot see, such as a `Vec<u8>` in a map.
    #[inline]
    fn collect_seq<I: IntoIterator>(self, items: I) -> Result<E::Ok>
    where
        I::Item: Serialize,
    {
        let encoder = self.0.collection(core::any::type_name::<I>());
        let mut items = items.into_iter();
        let (least, most) = items.size_hint();
        let len = most.filter(|&most| most == least);
        if let (true, Some(len)) = (typeid::of::<I::Item>() == TypeId::of::<&u8>(), len) {
            return encoder.byte_seq(Iterated(len, items.map(as_byte)));
        }
        let mut parts = encoder.compound(Kind::Seq, "", len)?;
        items.try_for_each(|item| parts.part(None, &item))?;
        parts.finish()
    }

    /// serde's own version would abort on a full heap.
    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result<E::Ok> {
        let mut text = FallibleString(String::new());
        write!(text, "{value}").map_err(|_| Refused)?;
        self.serialize_str(&text.0)
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        self.0.is_human_readable()
    }
}

/// The value of a `&u8` whose type the compiler does not know yet. It compiles to one load.
#[inline(always)]
fn as_byte(item: impl Serialize) -> u8 {
    let mut byte = [0];
    let _ = postcard::to_slice(&item, &mut byte);
    byte[0]
}

struct FallibleString(String);

impl Write for FallibleString {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.try_reserve(text.len()).map_err(|_| fmt::Error)?;
        self.0.push_str(text);
        Ok(())
    }
}

macro_rules! compounds {
    ($($trait:ident { $($method:ident($($field:ident)?))* })*) => {$(
        impl<P: Parts> ser::$trait for Adapter<P> {
            type Ok = P::Ok;
            type Error = Refused;

            $(
                #[inline(always)]
                fn $method<T: Serialize + ?Sized>(&mut self, $($field: Name,)? value: &T) -> Result<()> {
                    self.0.part(None$(.or(Some($field)))?, value)
                }
            )*

            #[inline]
            fn end(self) -> Result<P::Ok> {
                self.0.finish()
            }
        }
    )*};
}

compounds! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(field) }
    SerializeStructVariant { serialize_field(field) }
}
