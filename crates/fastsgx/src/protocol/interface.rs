//! The tables that `#[interface]` makes of a trait.

use core::any::{type_name, Any, TypeId};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::ids::{InterfaceId, MethodId};
use crate::digest::Digest;
use crate::stack::StackLimit;
use crate::{Error, Failure, Result};

/// A trait, as a table.
pub struct Interface {
    /// The trait's name.
    pub name: &'static str,
    /// Whether the trait is `pub`. Only then can another side look an enclave's actor up by it.
    pub is_pub: bool,
    /// The digest of its path, which leaves out any function that it is declared in.
    pub path_id: InterfaceId,
    /// Gives the name of that function, or nothing.
    pub function: fn() -> &'static str,
    /// What its author raises to refuse older callers, when a method's meaning has changed.
    pub version: u32,
    /// How an actor is made. Without a declared constructor, this is `default`.
    pub constructor: Method,
    /// The methods, in the order declared.
    pub methods: &'static [Method],
}

/// The function of `module` in which the handle `H` is declared, or nothing if it is in none.
pub fn enclosing_function<H>(module: &str) -> &'static str {
    let within = type_name::<H>().strip_prefix(module).and_then(|rest| rest.rsplit_once("::"));
    within.map_or("", |(function, _handle)| function)
}

impl Interface {
    /// What messages name it by.
    pub fn id(&self) -> InterfaceId {
        match (self.function)() {
            "" => self.path_id,
            function => InterfaceId(Digest(self.path_id.0).text(function).0),
        }
    }

    /// Whether any of it is for attested callers only. Nobody else may then spawn or stop its actors.
    pub(crate) fn is_restricted(&self) -> bool {
        self.constructor.attested || self.methods.iter().any(|method| method.attested)
    }

    /// Learns the shapes of all the methods' types, so that an actor can tell their calls with no heap and
    /// none of the user's code. A method whose types are too large for the stack refuses its calls.
    pub(crate) fn learn_shapes(&self, stack: fn() -> StackLimit) -> Result<()> {
        self.methods.iter().try_for_each(|method| match method.learn_id(stack) {
            Err(Error::OutOfMemory) => Err(Error::OutOfMemory),
            _ => Ok(()),
        })
    }

    /// The index of the method that a message names.
    #[inline(always)]
    pub(crate) fn position(&self, id: MethodId) -> Option<usize> {
        let index = self.methods.iter().position(|method| method.id.has_signature_of(id))?;
        match self.methods[index].known_id() == Some(id) {
            true => Some(index),
            false => self.position_after(index, id),
        }
    }

    /// Two signatures may have the same digest.
    #[cold]
    fn position_after(&self, index: usize, id: MethodId) -> Option<usize> {
        (index + 1..self.methods.len()).find(|&index| self.methods[index].is_named_by(id))
    }

    /// Why a call that names no method is refused.
    #[cold]
    pub(crate) fn refusal(&self, id: MethodId) -> Error {
        let similar = self.methods.iter().find(|method| method.id.has_signature_of(id));
        Error::failed(match similar.map(Method::known_id) {
            None => Failure::Mismatch,
            Some(None) => Failure::StackTooSmall,
            Some(Some(_)) => Failure::TypeMismatch,
        })
    }
}

/// One method of an interface.
pub struct Method {
    /// The interface's name.
    pub interface: &'static str,
    /// The method's name.
    pub name: &'static str,
    /// Its name, arguments and result, for errors.
    pub signature: &'static str,
    /// What messages name it by, once any `shapes` are added.
    pub id: MethodId,
    /// None if all its types are primitives, text or bytes.
    pub shapes: Option<Shapes>,
    /// Whether it takes `&mut self`.
    pub exclusive: bool,
    /// Whether it takes only calls from enclaves that its own has accepted.
    pub attested: bool,
    /// Whether its trait is marked `public`, so that an enclave may call it in the clear.
    pub is_public: bool,
    /// Whether any method of its interface is memoized.
    pub has_caches: bool,
    /// The type of its result.
    pub returns: fn() -> TypeId,
    /// The type that encodes its result.
    pub codec: fn() -> TypeId,
    /// The values in its `#[fastsgx(...)]` attributes, and its interface's. They mean nothing here.
    pub attributes: &'static [&'static (dyn Any + Sync)],
}

/// How to get the digest of the shapes of a method's arguments and result.
pub struct Shapes {
    /// Computes it.
    pub learn: fn(fn() -> StackLimit) -> Result<Digest>,
    /// False if none of those arguments has a destructor, and so none owns an actor.
    pub arguments_need_drop: bool,
    /// Keeps 32 bits of it, or zero. A table is a constant, and so cannot refer to a static itself.
    pub cache: fn() -> &'static AtomicU32,
}

impl Method {
    /// What messages name it by.
    #[inline(always)]
    pub(crate) fn learn_id(&self, stack: fn() -> StackLimit) -> Result<MethodId> {
        #[cold]
        fn learn(shapes: &Shapes, stack: fn() -> StackLimit) -> Result<u32> {
            let digest = (shapes.learn)(stack)?.0 as u32 | 1;
            (shapes.cache)().store(digest, Relaxed);
            Ok(digest)
        }
        let Some(shapes) = &self.shapes else { return Ok(self.id) };
        Ok(self.id.with_shapes(match (shapes.cache)().load(Relaxed) {
            0 => learn(shapes, stack)?,
            digest => digest,
        }))
    }

    /// The same, if its shapes have been learned.
    #[inline]
    pub(crate) fn known_id(&self) -> Option<MethodId> {
        let Some(shapes) = &self.shapes else { return Some(self.id) };
        let digest = (shapes.cache)().load(Relaxed);
        (digest != 0).then_some(self.id.with_shapes(digest))
    }

    /// Whether a message to an actor, which has learned its shapes, means this method by `id`.
    #[inline]
    pub fn is_named_by(&self, id: MethodId) -> bool {
        self.id.has_signature_of(id) && self.known_id() == Some(id)
    }

    /// What to call it in an error: `name`, or its signature if one of its types is at fault.
    pub fn name_in(&self, error: &Error, name: &'static str) -> &'static str {
        use Failure::{NotPreserved, TypeMismatch};
        match error {
            Error::Call { failure: TypeMismatch | NotPreserved, .. } => self.signature,
            _ => name,
        }
    }

    #[inline(always)]
    pub(crate) fn access(&self) -> Access {
        if self.exclusive {
            Access::Exclusive
        } else {
            Access::Shared
        }
    }
}

/// How a handler borrows its actor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// `&self`
    Shared,
    /// `&mut self`
    Exclusive,
}
