//! The methods of an interface that graphs can call. The builder and the machine both use this.

use fastsgx::__private::codegen::{Method, MethodId};

use crate::types::MethodTypes;

/// How a graph borrows its actor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// Every method that it calls takes `&self`.
    Shared,
    /// At least one takes `&mut self`.
    Exclusive,
}

/// An interface's methods, with their types.
#[derive(Clone, Copy)]
pub struct Table {
    /// The trait's methods, followed by the entries that extensions add.
    pub methods: &'static [Method],
    /// The types of the trait's methods, in the same order. Added entries have none.
    pub types: &'static [MethodTypes],
    /// The index in `methods` of the first of the two entries that receive graphs.
    pub first_entry: usize,
}

impl Table {
    /// The entry that receives graphs with this access.
    #[inline]
    pub(crate) fn entry(self, access: Access) -> &'static Method {
        &self.methods[self.first_entry + usize::from(access == Access::Exclusive)]
    }

    /// The trait's method with this id: its index, its entry and its types.
    #[inline]
    pub(crate) fn find(self, id: u64) -> Option<(usize, &'static Method, &'static MethodTypes)> {
        let rows = self.methods.iter().zip(self.types).enumerate();
        rows.map(|(index, (method, types))| (index, method, types))
            .find(|row| row.1.is_named_by(MethodId(id)))
    }
}
