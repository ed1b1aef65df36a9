//! The tables that `#[interface]` makes of a trait.

use core::any::{Any, TypeId};

use super::ids::{InterfaceId, MethodId};

/// A trait, as a table.
pub struct Interface {
    /// The trait's name.
    pub name: &'static str,
    /// What messages name it by.
    pub id: InterfaceId,
    /// What its author raises after changing the inside of a type.
    pub version: u32,
    /// How an actor is made. Without a declared constructor, this is `default`.
    pub constructor: Method,
    /// The methods, in the order declared.
    pub methods: &'static [Method],
}

impl Interface {
    /// Whether any of it is for attested callers only. Nobody else may then spawn or stop its actors.
    pub(crate) fn is_restricted(&self) -> bool {
        self.constructor.attested || self.methods.iter().any(|method| method.attested)
    }
}

/// One method of an interface.
pub struct Method {
    /// The interface's name.
    pub interface: &'static str,
    /// The method's name.
    pub name: &'static str,
    /// What messages name it by.
    pub id: MethodId,
    /// Whether it takes `&mut self`.
    pub exclusive: bool,
    /// Whether it takes only calls that came over a link.
    pub attested: bool,
    /// Whether any method of its interface is memoized.
    pub has_caches: bool,
    /// The type of its result.
    pub returns: fn() -> TypeId,
    /// The type that encodes its result.
    pub codec: fn() -> TypeId,
    /// The values in its `#[fastsgx(...)]` attributes, and its interface's. They mean nothing here.
    pub attributes: &'static [&'static (dyn Any + Sync)],
}

impl Method {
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
