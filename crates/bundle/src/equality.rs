//! `==` for a graph's values, which the machine holds as bytes.
//!
//! Equal values can have different bytes (`0.0` and `-0.0`, or two `HashSet`s), and equal bytes can be
//! unequal values (NaN). So a list, an `Option`, a `Result` or a tuple is compared part by part, as
//! Rust does it, and any other type is decoded and given to its own `PartialEq`.

use core::marker::PhantomData;

use fastsgx::Result;

use crate::encoding::{COUNT_BYTES, UNDECODABLE};
use crate::types::{Form, Ty};

/// Whether two encoded values of type `ty` are equal. Each slice holds exactly one value.
pub(crate) fn equal(ty: Ty, left: &[u8], right: &[u8]) -> Result<bool> {
    let Some(compound) = ty.compound() else {
        return match ty.item().filter(|item| item.word().is_none()) {
            // A word, or a list of words, has only one encoding.
            None => Ok(left == right),
            Some(item) => after_prefix(COUNT_BYTES, core::iter::repeat(item), left, right),
        };
    };
    match compound.form {
        Form::Either(value, error) => {
            let part = if left.first() == Some(&0) { error } else { Some(value) };
            after_prefix(1, part.into_iter().map(Ty::of), left, right)
        }
        Form::Tuple(fields) => after_prefix(0, fields.iter().copied().map(Ty::of), left, right),
        Form::Leaf(_) | Form::List(_) => (compound.equal)(left, right),
    }
}

/// Compares a count or a tag of `prefix` bytes, and then the parts that follow it, which have `types`.
fn after_prefix(
    prefix: usize,
    mut types: impl Iterator<Item = Ty>,
    left: &[u8],
    right: &[u8],
) -> Result<bool> {
    if left.get(..prefix) != right.get(..prefix) {
        return Ok(false);
    }
    let mut rests = [left, right].map(|bytes| bytes.get(prefix..).unwrap_or_default());
    while !rests[0].is_empty() {
        let ty = types.next().ok_or(UNDECODABLE)?;
        let [left, right] = rests.map(|rest| Some(rest.split_at(ty.measure(rest)?)));
        let (left, right) = left.zip(right).ok_or(UNDECODABLE)?;
        if !equal(ty, left.0, right.0)? {
            return Ok(false);
        }
        rests = [left.1, right.1];
    }
    Ok(true)
}

/// Lets generated code ask whether a type has `==`, as `Probe::<T>::IS_PARTIAL_EQ`. The inherent
/// constant applies if it does. Otherwise the name resolves to that of [`NotPartialEq`].
pub struct Probe<T>(PhantomData<T>);

impl<T: PartialEq> Probe<T> {
    /// It has.
    pub const IS_PARTIAL_EQ: bool = true;
}

/// The fallback of [`Probe`].
pub trait NotPartialEq {
    /// It has not.
    const IS_PARTIAL_EQ: bool = false;
}

impl<T> NotPartialEq for Probe<T> {}

/// The answer of a [`Probe`], as a type.
pub struct IsPartialEq<const YES: bool>;

/// Gives `T`'s `==`, if it has one.
pub trait Comparison<T>: 'static {
    /// That function.
    const EQ: Option<fn(&T, &T) -> bool>;
}

impl<T: PartialEq> Comparison<T> for IsPartialEq<true> {
    const EQ: Option<fn(&T, &T) -> bool> = Some(T::eq);
}

impl<T> Comparison<T> for IsPartialEq<false> {
    const EQ: Option<fn(&T, &T) -> bool> = None;
}
