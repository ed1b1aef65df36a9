//! How the values of a graph become bytes, in a form that can be taken apart without their types.
//!
//! | Type | Bytes |
//! |---|---|
//! | An integer | little-endian, at its full width |
//! | `bool`, `()` | one |
//! | `Vec` | a 32-bit count, and the items |
//! | `Option`, `Result` | 1 and the value; or 0, and the error if there is one |
//! | A tuple of up to four | its fields |
//! | Any other | a 32-bit length, and the form that it has in a message |

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::any::TypeId;
use core::marker::PhantomData;

use fastsgx::__private::bundle;
use fastsgx::__private::codegen::{Reader, Size};
use fastsgx::{Error, Result};
use serde::de::DeserializeOwned;
use serde::Serialize;

use crate::encoding::{take_list, take_word, Sink, COUNT_BYTES, UNDECODABLE, UNENCODABLE};
use crate::equality::Comparison;
use crate::types::{Form, Type};
use crate::word::{self, Kind};

/// Lets fastsgx write to a sink. It saves the sink's error, which serde's error cannot carry.
struct Output<'a, 'b>(&'a mut Sink<'b>, Option<Error>);

impl bundle::Output for Output<'_, '_> {
    #[inline]
    fn extend(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.extend(bytes).map_err(|error| *self.1.insert(error))
    }

    #[inline]
    fn attempt(&mut self, write: impl Fn(&mut Self) -> bool) -> bool {
        let start = self.0.bytes.len();
        let written = write(self);
        if !written {
            self.0.bytes.truncate(start);
        }
        written
    }
}

/// A type, and the parts that the interface spells out: `Vec<Leaf<u8, _>>` for `Vec<u8>`.
pub trait Shape: Sized + 'static {
    /// The type itself.
    type Value: 'static;
    /// What it is made of.
    const FORM: Form;
    /// All of this, for use at run time.
    const TYPE: &'static Type = &Type {
        id: TypeId::of::<Self::Value>,
        form: Self::FORM,
        put: |value, sink| Self::put(value.downcast_ref().ok_or(UNENCODABLE)?, sink),
        take: |reader, out| Self::take(reader).map(|value| word::set(out, value)),
        equal: Self::equal,
    };

    /// Writes a value.
    fn put(value: &Self::Value, sink: &mut Sink<'_>) -> Result<()>;
    /// Reads a value.
    fn take(reader: &mut Reader<'_>) -> Result<Self::Value>;

    /// Reads a value into a box, with as little of it on the stack as can be.
    fn take_boxed(reader: &mut Reader<'_>) -> Result<Box<Self::Value>> {
        bundle::read_boxed(reader, Self::take)
    }

    /// For a leaf, whether two encoded values are equal. Other types are compared part by part.
    fn equal(_left: &[u8], _right: &[u8]) -> Result<bool> {
        Err(UNDECODABLE)
    }
}

/// A word, or a serde type that is not taken apart. `C` says whether it has `==`.
pub struct Leaf<T, C>(PhantomData<(T, C)>);

impl<T: Serialize + DeserializeOwned + 'static, C: Comparison<T>> Shape for Leaf<T, C> {
    type Value = T;
    const FORM: Form = Form::Leaf(Kind::of::<T>);

    #[inline]
    fn put(value: &T, sink: &mut Sink<'_>) -> Result<()> {
        if let Some((kind, word)) = Kind::of::<T>().zip(word::pack(value)) {
            return sink.word(kind, word);
        }
        sink.extend(&[0; COUNT_BYTES])?;
        let (start, mut output) = (sink.bytes.len(), Output(sink, None));
        bundle::encode(value, &mut output).map_err(|error| output.1.unwrap_or(error))?;
        let len = (sink.bytes.len() - start) as u32;
        sink.bytes[start - COUNT_BYTES..start].copy_from_slice(&len.to_le_bytes());
        Ok(())
    }

    #[inline]
    fn take(reader: &mut Reader<'_>) -> Result<T> {
        if Kind::of::<T>().is_some() {
            return take_word(reader);
        }
        let (len, left) = (take_word::<u32>(reader)? as usize, reader.left());
        let value = reader.any_value()?;
        (left - reader.left() == len).then_some(value).ok_or(UNDECODABLE)
    }

    fn equal(left: &[u8], right: &[u8]) -> Result<bool> {
        match C::EQ {
            // A string has only one encoding, so it need not be decoded.
            _ if TypeId::of::<T>() == TypeId::of::<String>() => Ok(left == right),
            Some(eq) => {
                let decode = |bytes| bundle::decode(bytes, Self::take_boxed);
                Ok(eq(&*decode(left)?, &*decode(right)?))
            }
            // Only a forged graph gets here.
            None => Err(UNDECODABLE),
        }
    }
}

/// An array of bytes, of any length.
pub struct ByteArray<const N: usize>;

impl<const N: usize> Shape for ByteArray<N> {
    type Value = [u8; N];
    const FORM: Form = Form::Leaf(|| None);

    fn put(value: &[u8; N], sink: &mut Sink<'_>) -> Result<()> {
        sink.word(Kind::U32, N as u64).and_then(|()| sink.extend(value))
    }

    fn take(reader: &mut Reader<'_>) -> Result<[u8; N]> {
        let len = take_word::<u32>(reader)?;
        reader.raw(len as usize)?.try_into().map_err(|_| UNDECODABLE)
    }

    fn take_boxed(reader: &mut Reader<'_>) -> Result<Box<[u8; N]>> {
        let bytes = take_list(reader, take_word::<u8>)?;
        bytes.into_boxed_slice().try_into().map_err(|_| UNDECODABLE)
    }

    fn equal(left: &[u8], right: &[u8]) -> Result<bool> {
        Ok(left == right)
    }
}

impl<S: Shape> Shape for Vec<S> {
    type Value = Vec<S::Value>;
    const FORM: Form = Form::List(S::TYPE);

    fn put(value: &Self::Value, sink: &mut Sink<'_>) -> Result<()> {
        sink.list(value, S::put)
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self::Value> {
        if !Size::<S::Value>::IS_LARGE {
            return take_list(reader, S::take);
        }
        let mut items = Vec::new();
        for _ in 0..take_word::<u32>(reader)? {
            reader.charge(core::mem::size_of::<S::Value>())?;
            let item = S::take_boxed(reader)?;
            bundle::push(reader, &mut items, item)?;
        }
        Ok(items)
    }
}

impl<S: Shape> Shape for Option<S> {
    type Value = Option<S::Value>;
    const FORM: Form = Form::Either(S::TYPE, None);

    fn put(value: &Self::Value, sink: &mut Sink<'_>) -> Result<()> {
        sink.word(Kind::Bool, value.is_some().into())?;
        value.iter().try_for_each(|value| S::put(value, sink))
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self::Value> {
        take_word::<bool>(reader)?.then(|| S::take(reader)).transpose()
    }

    fn take_boxed(reader: &mut Reader<'_>) -> Result<Box<Self::Value>> {
        let value = take_word::<bool>(reader)?.then(|| S::take_boxed(reader)).transpose()?;
        bundle::option(reader, value)
    }
}

impl<S: Shape, E: Shape> Shape for Result<S, E> {
    type Value = Result<S::Value, E::Value>;
    const FORM: Form = Form::Either(S::TYPE, Some(E::TYPE));

    fn put(value: &Self::Value, sink: &mut Sink<'_>) -> Result<()> {
        sink.word(Kind::Bool, value.is_ok().into())?;
        match value {
            Ok(value) => S::put(value, sink),
            Err(error) => E::put(error, sink),
        }
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self::Value> {
        match take_word(reader)? {
            true => S::take(reader).map(Ok),
            false => E::take(reader).map(Err),
        }
    }

    fn take_boxed(reader: &mut Reader<'_>) -> Result<Box<Self::Value>> {
        let outcome = match take_word(reader)? {
            true => Ok(S::take_boxed(reader)?),
            false => Err(E::take_boxed(reader)?),
        };
        bundle::result(reader, outcome)
    }
}

macro_rules! tuples {
    ($(($($shape:ident $index:tt),*))*) => {$(
        impl<$($shape: Shape),*> Shape for ($($shape,)*) {
            type Value = ($($shape::Value,)*);
            const FORM: Form = Form::Tuple(&[$($shape::TYPE),*]);

            fn put(value: &Self::Value, sink: &mut Sink<'_>) -> Result<()> {
                $($shape::put(&value.$index, sink)?;)*
                Ok(())
            }

            fn take(reader: &mut Reader<'_>) -> Result<Self::Value> {
                Ok(($($shape::take(reader)?,)*))
            }

            fn take_boxed(reader: &mut Reader<'_>) -> Result<Box<Self::Value>> {
                let fields = ($($shape::take_boxed(reader)?,)*);
                bundle::assemble(reader, || ($(*fields.$index,)*))
            }
        }
    )*};
}

tuples!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));
