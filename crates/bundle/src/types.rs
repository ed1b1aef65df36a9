//! The types of an interface's methods, as both sides know them at run time.
//!
//! No name of a type crosses. A graph points at a position in a method's signature, and each side finds
//! its own type there.

use core::any::{Any, TypeId};

use fastsgx::__private::codegen::Reader;
use fastsgx::Result;

use crate::encoding::{Sink, COUNT_BYTES};
use crate::word::Kind;

/// A type in a signature.
pub struct Type {
    pub(crate) id: fn() -> TypeId,
    pub(crate) form: Form,
    pub(crate) put: fn(&dyn Any, &mut Sink<'_>) -> Result<()>,
    /// Reads a value into an `Option` of this type.
    pub(crate) take: fn(&mut Reader<'_>, &mut dyn Any) -> Result<()>,
    /// For a leaf, whether two encoded values are equal.
    pub(crate) equal: fn(&[u8], &[u8]) -> Result<bool>,
}

/// What a type is made of.
#[derive(Clone, Copy)]
pub enum Form {
    Leaf(fn() -> Option<Kind>),
    List(&'static Type),
    /// An `Option`, or a `Result` with its error.
    Either(&'static Type, Option<&'static Type>),
    Tuple(&'static [&'static Type]),
}

impl Type {
    /// A `Result` has its value first, and its error second.
    pub(crate) fn part(&self, index: usize) -> Option<&'static Type> {
        match (self.form, index) {
            (Form::List(part) | Form::Either(part, _), 0) => Some(part),
            (Form::Either(_, error), 1) => error,
            (Form::Tuple(fields), _) => fields.get(index).copied(),
            _ => None,
        }
    }

    fn parts(&self) -> impl Iterator<Item = &'static Type> + '_ {
        (0..).map_while(|index| self.part(index))
    }

    fn find(&'static self, wanted: &mut dyn FnMut(&'static Type) -> bool) -> Option<&'static Type> {
        wanted(self).then_some(self).or_else(|| self.parts().find_map(|part| part.find(wanted)))
    }
}

/// The types of one method.
pub struct MethodTypes {
    /// In order.
    pub arguments: &'static [&'static Type],
    /// What it returns.
    pub result: &'static Type,
}

impl MethodTypes {
    /// The first type that is `wanted`, at any depth, in the order written.
    pub(crate) fn find(
        &self,
        mut wanted: impl FnMut(&'static Type) -> bool,
    ) -> Option<&'static Type> {
        self.arguments.iter().chain([&self.result]).find_map(|ty| ty.find(&mut wanted))
    }
}

/// The type of a value in a graph: a base, within some number of lists.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Ty {
    pub(crate) base: Base,
    pub(crate) lists: u8,
}

#[derive(Clone, Copy)]
pub(crate) enum Base {
    Word(Kind),
    /// Neither a word nor a list.
    Other(&'static Type),
}

/// The parts are compared as well as the `TypeId`. `Option<u8>` and an alias of it have one `TypeId`,
/// but the alias is encoded as a leaf.
impl PartialEq for Base {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (*self, *other) {
            (Self::Word(ours), Self::Word(theirs)) => ours == theirs,
            (Self::Other(ours), Self::Other(theirs)) => {
                (ours.id)() == (theirs.id)()
                    && ours.parts().map(Ty::of).eq(theirs.parts().map(Ty::of))
            }
            _ => false,
        }
    }
}

impl From<Kind> for Ty {
    #[inline]
    fn from(kind: Kind) -> Self {
        Self { base: Base::Word(kind), lists: 0 }
    }
}

impl Ty {
    #[inline]
    pub(crate) fn of(mut ty: &'static Type) -> Self {
        let mut lists = 0u8;
        while let Form::List(item) = ty.form {
            (ty, lists) = (item, lists.saturating_add(1));
        }
        let kind = if let Form::Leaf(kind) = ty.form { kind() } else { None };
        Self { base: kind.map_or(Base::Other(ty), Base::Word), lists }
    }

    #[inline]
    pub(crate) fn word(self) -> Option<Kind> {
        match self {
            Self { base: Base::Word(kind), lists: 0 } => Some(kind),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn item(self) -> Option<Self> {
        Some(Self { lists: self.lists.checked_sub(1)?, ..self })
    }

    pub(crate) fn compound(self) -> Option<&'static Type> {
        match self {
            Self { base: Base::Other(ty), lists: 0 } => Some(ty),
            _ => None,
        }
    }

    /// The length of the value at the front of `bytes`, if they hold all of one. It takes no more
    /// steps than that length, times the depth of the type.
    pub(crate) fn measure(self, bytes: &[u8]) -> Option<usize> {
        let count = || Kind::U32.read(bytes).map(|count| count as usize);
        let after = |start: usize, ty: Self| Some(start + ty.measure(bytes.get(start..)?)?);
        let len = match (self.item(), self.base) {
            (Some(item), _) => match item.word() {
                Some(kind) => COUNT_BYTES + count()? * kind.width(),
                None => (0..count()?).try_fold(COUNT_BYTES, |start, _| after(start, item))?,
            },
            (None, Base::Word(kind)) => kind.width(),
            (None, Base::Other(ty)) => match ty.form {
                Form::Either(value, error) => {
                    let part = if *bytes.first()? != 0 { Some(value) } else { error };
                    part.map_or(Some(1), |part| after(1, Self::of(part)))?
                }
                Form::Tuple(_) => ty.parts().map(Self::of).try_fold(0, after)?,
                Form::Leaf(_) | Form::List(_) => COUNT_BYTES + count()?,
            },
        };
        (len <= bytes.len()).then_some(len)
    }
}
