//! The ways to encode a type. `#[interface]` picks one from how the type is written, because serde
//! alone would move a `Vec<u8>` a byte at a time, and has no long arrays.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::any::Any;
use core::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::Serialize;

use super::large::{self, assemble};
use super::{value, Output, Reader, Writer, UNDECODABLE};
use crate::digest::Digest;
use crate::stack::{Size, StackLimit};
use crate::{Error, Result};

/// A way to write a `T`.
pub trait Encode<T: ?Sized> {
    /// Writes `value`.
    fn encode(value: &T, writer: &mut Writer<'_>) -> Result<()>;
}

/// A way to read a `T`.
pub trait Decode<T> {
    /// Reads a value.
    fn decode(reader: &mut Reader<'_>) -> Result<T>;

    /// A digest of all that decides how a value is read, beyond the spelling of its type.
    fn digest(stack: fn() -> StackLimit) -> Result<Digest>;

    /// Reads a value into a box, with as little of it on the stack as can be.
    fn decode_boxed(reader: &mut Reader<'_>) -> Result<Box<T>> {
        large::read_boxed(reader, Self::decode)
    }
}

/// Any serde type. A bare integer goes at its full width, which takes one move and no loop.
pub struct Serde;

/// Each test of a type below is decided at compile time.
macro_rules! serde_or_fixed {
    ($($integer:ty),*) => {
        impl<T: Serialize + DeserializeOwned + 'static> Encode<T> for Serde {
            #[inline(always)]
            fn encode(value: &T, writer: &mut Writer<'_>) -> Result<()> {
                let any: &dyn Any = value;
                $(if let Some(integer) = any.downcast_ref::<$integer>() {
                    return writer.extend(&integer.to_le_bytes());
                })*
                value::write(value, writer, writer.stack_limit)
            }
        }

        impl<T: Serialize + DeserializeOwned + 'static> Decode<T> for Serde {
            #[inline(always)]
            fn decode(reader: &mut Reader<'_>) -> Result<T> {
                let mut value = None::<T>;
                $(if let Some(place) = (&mut value as &mut dyn Any).downcast_mut::<Option<$integer>>() {
                    *place = Some(<$integer>::from_le_bytes(Bytes::decode(reader)?));
                })*
                value.map_or_else(|| reader.any_value(), Ok)
            }

            fn digest(stack: fn() -> StackLimit) -> Result<Digest> {
                value::digest::<T>(stack)
            }
        }
    };
}

serde_or_fixed!(u32, i32, u64, i64, usize);

/// Bytes and text, in bulk.
pub struct Bytes;

macro_rules! encode_bytes {
    ($($type:ty),*) => {$(
        impl Encode<$type> for Bytes {
            #[inline]
            fn encode(value: &$type, writer: &mut Writer<'_>) -> Result<()> {
                writer.value(&value.len())?;
                writer.run_from(AsRef::<[u8]>::as_ref(value))
            }
        }
    )*};
}

encode_bytes!(&[u8], Vec<u8>, &str, String);

impl Decode<Vec<u8>> for Bytes {
    #[inline]
    fn decode(reader: &mut Reader<'_>) -> Result<Vec<u8>> {
        let len = reader.value()?;
        reader.run_to_vec(len)
    }

    fn digest(_: fn() -> StackLimit) -> Result<Digest> {
        Ok(Digest::of("bytes"))
    }
}

impl Decode<String> for Bytes {
    fn decode(reader: &mut Reader<'_>) -> Result<String> {
        String::from_utf8(Self::decode(reader)?).map_err(|_| UNDECODABLE)
    }

    fn digest(_: fn() -> StackLimit) -> Result<Digest> {
        Ok(Digest::of("text"))
    }
}

impl<const N: usize> Encode<[u8; N]> for Bytes {
    #[inline]
    fn encode(value: &[u8; N], writer: &mut Writer<'_>) -> Result<()> {
        writer.run_from(&value[..])
    }
}

impl<const N: usize> Encode<&[u8; N]> for Bytes {
    #[inline]
    fn encode(value: &&[u8; N], writer: &mut Writer<'_>) -> Result<()> {
        writer.run_from(&value[..])
    }
}

impl<const N: usize> Decode<[u8; N]> for Bytes {
    #[inline(always)]
    fn decode(reader: &mut Reader<'_>) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        reader.run(&mut bytes).map(|()| bytes)
    }

    fn digest(_: fn() -> StackLimit) -> Result<Digest> {
        Ok(Digest::of("array").word(N as u64))
    }

    fn decode_boxed(reader: &mut Reader<'_>) -> Result<Box<[u8; N]>> {
        reader.run_to_vec(N)?.into_boxed_slice().try_into().map_err(|_| UNDECODABLE)
    }
}

/// An `Option` of something that `C` encodes.
pub struct Maybe<C>(PhantomData<C>);

impl<T, C: Encode<T>> Encode<Option<T>> for Maybe<C> {
    #[inline]
    fn encode(value: &Option<T>, writer: &mut Writer<'_>) -> Result<()> {
        writer.value(&value.is_some())?;
        value.iter().try_for_each(|value| C::encode(value, writer))
    }
}

impl<T, C: Decode<T>> Decode<Option<T>> for Maybe<C> {
    #[inline]
    fn decode(reader: &mut Reader<'_>) -> Result<Option<T>> {
        reader.value::<bool>()?.then(|| C::decode(reader)).transpose()
    }

    fn decode_boxed(reader: &mut Reader<'_>) -> Result<Box<Option<T>>> {
        let value = reader.value::<bool>()?.then(|| C::decode_boxed(reader)).transpose()?;
        large::option(reader, value)
    }

    fn digest(stack: fn() -> StackLimit) -> Result<Digest> {
        Ok(C::digest(stack)?.text("option"))
    }
}

/// A `Result` whose value `C` encodes, and whose error `D` does.
pub struct Outcome<C, D>(PhantomData<(C, D)>);

impl<T, E, C: Encode<T>, D: Encode<E>> Encode<Result<T, E>> for Outcome<C, D> {
    #[inline]
    fn encode(value: &Result<T, E>, writer: &mut Writer<'_>) -> Result<()> {
        writer.value(&value.is_err())?;
        match value {
            Ok(value) => C::encode(value, writer),
            Err(error) => D::encode(error, writer),
        }
    }
}

impl<T, E, C: Decode<T>, D: Decode<E>> Decode<Result<T, E>> for Outcome<C, D> {
    #[inline]
    fn decode(reader: &mut Reader<'_>) -> Result<Result<T, E>> {
        match reader.value()? {
            false => C::decode(reader).map(Ok),
            true => D::decode(reader).map(Err),
        }
    }

    fn decode_boxed(reader: &mut Reader<'_>) -> Result<Box<Result<T, E>>> {
        let outcome = match reader.value()? {
            false => Ok(C::decode_boxed(reader)?),
            true => Err(D::decode_boxed(reader)?),
        };
        large::result(reader, outcome)
    }

    fn digest(stack: fn() -> StackLimit) -> Result<Digest> {
        Ok(C::digest(stack)?.word(D::digest(stack)?.0))
    }
}

/// A `Vec` of something that `C` encodes.
pub struct List<C>(PhantomData<C>);

impl<T, C: Encode<T>> Encode<Vec<T>> for List<C> {
    fn encode(value: &Vec<T>, writer: &mut Writer<'_>) -> Result<()> {
        writer.value(&value.len())?;
        value.iter().try_for_each(|item| C::encode(item, writer))
    }
}

impl<T, C: Decode<T>> Decode<Vec<T>> for List<C> {
    fn decode(reader: &mut Reader<'_>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        for _ in 0..reader.value::<usize>()? {
            // What fills an item came from the message, so only its overhead is charged.
            let bulk = reader.bulk.taken();
            if Size::<T>::IS_LARGE {
                let item = C::decode_boxed(reader)?;
                large::push(reader, &mut items, item)?;
            } else {
                let item = C::decode(reader)?;
                items.try_reserve(1).map_err(|_| Error::OutOfMemory)?;
                items.push(item);
            }
            reader
                .budget
                .spend(core::mem::size_of::<T>().saturating_sub(reader.bulk.taken() - bulk))?;
        }
        Ok(items)
    }

    fn digest(stack: fn() -> StackLimit) -> Result<Digest> {
        Ok(C::digest(stack)?.text("list"))
    }
}

macro_rules! tuples {
    ($(($($type:ident $codec:ident $index:tt),*))*) => {$(
        impl<$($type, $codec: Encode<$type>),*> Encode<($($type,)*)> for ($($codec,)*) {
            #[inline]
            fn encode(value: &($($type,)*), writer: &mut Writer<'_>) -> Result<()> {
                $($codec::encode(&value.$index, writer)?;)*
                Ok(())
            }
        }

        impl<$($type, $codec: Decode<$type>),*> Decode<($($type,)*)> for ($($codec,)*) {
            #[inline]
            fn decode(reader: &mut Reader<'_>) -> Result<($($type,)*)> {
                Ok(($($codec::decode(reader)?,)*))
            }

            fn digest(stack: fn() -> StackLimit) -> Result<Digest> {
                Ok(Digest::of("tuple")$(.word($codec::digest(stack)?.0))*)
            }

            fn decode_boxed(reader: &mut Reader<'_>) -> Result<Box<($($type,)*)>> {
                let fields = ($($codec::decode_boxed(reader)?,)*);
                assemble(reader, || ($(*fields.$index,)*))
            }
        }
    )*};
}

tuples! {
    (T A 0)
    (T A 0, U B 1)
    (T A 0, U B 1, V C 2)
    (T A 0, U B 1, V C 2, W D 3)
}
