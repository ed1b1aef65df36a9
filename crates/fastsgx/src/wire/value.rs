//! One serde value, in whichever of its two forms will bring it across unchanged.
//!
//! | First byte | Then | When |
//! |---|---|---|
//! | 0 | postcard (`positional.rs`) | The value's `Serialize` agrees with its type's shape |
//! | 1 | an 8-byte fingerprint, and CBOR (`cbor.rs`) | Otherwise |
//! | 2 | as 0, with integers at their full width | As for 0, if the type is a few words that own nothing |
//!
//! A primitive is postcard with no such byte.

use alloc::string::String;
use core::any::TypeId;
use core::hash::{Hash, Hasher};
use core::mem::{needs_drop, size_of};

use serde::de::DeserializeOwned;
use serde::Serialize;

use super::buffering::Buffering;
use super::cbor::{self, Cbor, Somes};
use super::limit::{Limited, SelfDescribing};
use super::output::{self, Output};
use super::shape::{Kind, Shape};
use super::{fingerprint, positional, Reader};
use crate::digest::Digest;
use crate::error::{UNDECODABLE, UNENCODABLE};
use crate::stack::StackLimit;
use crate::{Error, Failure, Result};

const POSITIONAL: u8 = 0;
const SELF_DESCRIBING: u8 = 1;
const WIDE: u8 = 2;

/// A type of up to this size still fits a queue's slot at full width, which takes a move for each
/// integer and no loop.
const MAX_WIDE_WRITTEN: usize = 28;
/// The other side's compiler may have laid the type out in fewer bytes.
const MAX_WIDE_READ: usize = 4 * MAX_WIDE_WRITTEN;

struct Widths<T>(T);

impl<T> Widths<T> {
    const WRITES_WIDE: bool = !needs_drop::<T>() && size_of::<T>() <= MAX_WIDE_WRITTEN;
    const READS_WIDE: bool = !needs_drop::<T>() && size_of::<T>() <= MAX_WIDE_READ;
}

/// The optimizer reduces this to a constant.
#[inline(always)]
fn is_primitive<T: 'static>() -> bool {
    macro_rules! is_one_of {
        ($($type:ty),*) => { $(TypeId::of::<T>() == TypeId::of::<$type>())||* };
    }
    is_one_of!((), bool, char, f32, f64, String)
        || is_one_of!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize)
}

/// The digest of the shape of `T`, and of the forms that it can be read in. Two types of one shape can differ
/// in those, as `u32` and `NonZeroU32` do.
pub(super) fn digest<T: DeserializeOwned + 'static>(stack: fn() -> StackLimit) -> Result<Digest> {
    let forms = [is_primitive::<T>(), needs_drop::<T>()].map(u8::from);
    Ok(Shape::of::<T>(stack)?.digest().bytes(&forms))
}

#[inline(always)]
pub(crate) fn write<T: Serialize + DeserializeOwned + 'static, O: Output>(
    value: &T,
    output: &mut O,
    stack: fn() -> StackLimit,
) -> Result<()> {
    match is_primitive::<T>() {
        true => output::postcard(value, output),
        false => write_compound(value, output, stack),
    }
}

#[inline(always)]
fn write_compound<T: Serialize + DeserializeOwned + 'static, O: Output>(
    value: &T,
    output: &mut O,
    stack: fn() -> StackLimit,
) -> Result<()> {
    let shape = Shape::of::<T>(stack)?;
    let written = output.attempt(
        #[inline(always)]
        |output| match Widths::<T>::WRITES_WIDE {
            true => {
                output.extend(&[WIDE]).is_ok() && positional::write::<T, true>(value, shape, output)
            }
            false => {
                output.extend(&[POSITIONAL]).is_ok()
                    && positional::write::<T, false>(value, shape, output)
            }
        },
    );
    match written {
        true => Ok(()),
        false => write_self_describing(value, shape, output),
    }
}

#[inline(never)]
fn write_self_describing<T: Serialize>(
    value: &T,
    shape: &Shape,
    output: &mut impl Output,
) -> Result<()> {
    output.extend(&[SELF_DESCRIBING])?;
    output.extend(&fingerprint_of(value, shape).ok_or(UNENCODABLE)?.0.to_le_bytes())?;
    cbor::write(value, output).map_err(|_| UNENCODABLE)
}

/// Two variants of an untagged enum may serialize alike. If the value itself is such an enum, its
/// discriminant tells them apart.
fn fingerprint_of<T: Serialize>(value: &T, shape: &Shape) -> Option<Digest> {
    struct Hashing(Digest);
    impl Hasher for Hashing {
        fn write(&mut self, bytes: &[u8]) {
            self.0 = self.0.bytes(bytes);
        }
        fn finish(&self) -> u64 {
            self.0 .0
        }
    }
    let mut hashing = Hashing(fingerprint::of(value).ok()?);
    if shape.root().kind == Kind::Any {
        core::mem::discriminant(value).hash(&mut hashing);
    }
    Some(hashing.0)
}

impl Reader<'_> {
    /// Reads a value of the user's.
    #[inline(always)]
    pub fn any_value<T: Serialize + DeserializeOwned + 'static>(&mut self) -> Result<T> {
        if is_primitive::<T>() {
            return self.value();
        }
        let [form] = self.array()?;
        if Widths::<T>::READS_WIDE && form == WIDE {
            return self.positional::<T, true>();
        }
        self.compact_or_self_describing(form)
    }

    /// What the value owns may be large, and so must not widen the frame that an actor's methods share.
    #[inline(never)]
    fn compact_or_self_describing<T: Serialize + DeserializeOwned + 'static>(
        &mut self,
        form: u8,
    ) -> Result<T> {
        match form {
            POSITIONAL => self.value(),
            SELF_DESCRIBING => self.self_describing(),
            _ => Err(UNDECODABLE),
        }
    }

    #[inline(never)]
    fn self_describing<T: Serialize + DeserializeOwned + 'static>(&mut self) -> Result<T> {
        let shape = Shape::of::<T>(self.budget.stack_limit_fn())?;
        let expected = Digest(u64::from_le_bytes(self.array()?));
        let mut somes = Somes::Ignored;
        loop {
            let (mut cbor, buffering) = (Cbor::new(self.head, somes), Buffering::default());
            let (budget, checkpoint) = (&self.budget, self.budget.checkpoint());
            budget.expect_allocations()?;
            let form = SelfDescribing(budget, &buffering);
            let value = T::deserialize(Limited::filling::<T>(&mut cbor, form));
            // A type may have swallowed the error.
            budget.refusal().or(cbor.malformed.then_some(UNDECODABLE)).map_or(Ok(()), Err)?;
            if let Ok(built) = &value {
                budget.expect_clone()?;
                if fingerprint_of(built, shape) == Some(expected) {
                    self.head = self.head.get(cbor.position()..).ok_or(UNDECODABLE)?;
                    return value.map_err(|_| UNDECODABLE);
                }
            }
            if !cbor.ignored_some {
                return Err(Error::failed(Failure::NotPreserved));
            }
            budget.restore(checkpoint);
            somes = Somes::Kept;
        }
    }
}
