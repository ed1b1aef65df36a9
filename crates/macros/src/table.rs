//! Writing out one entry of an interface's table.

use proc_macro2::TokenStream;
use quote::quote;

use crate::model::{is_attested, is_manual_invalidation, Function, Interface};
use crate::paths::{METHOD, METHOD_ID};

/// What differs from one entry to the next.
pub(crate) struct Entry<'a> {
    /// The function whose attributes the entry carries, besides those of the interface.
    pub(crate) function: Option<&'a Function>,
    pub(crate) name: &'a str,
    pub(crate) id: u64,
    pub(crate) exclusive: bool,
    pub(crate) returns: TokenStream,
    pub(crate) codec: TokenStream,
}

impl Entry<'_> {
    pub(crate) fn write(self, interface: &Interface) -> TokenStream {
        let Self { function, name, id, exclusive, returns, codec } = self;
        let interface_name = interface.header.ident.to_string();
        let attested = interface.values(function).any(is_attested);
        let has_caches = interface.memoized().next().is_some();
        let attributes = interface
            .values(function)
            .filter(|value| !is_attested(value) && !is_manual_invalidation(value));
        quote! {
            #METHOD {
                interface: #interface_name,
                name: #name,
                id: #METHOD_ID(#id),
                exclusive: #exclusive,
                attested: #attested,
                has_caches: #has_caches,
                returns: ::core::any::TypeId::of::<#returns>,
                codec: ::core::any::TypeId::of::<#codec>,
                attributes: &[#(&#attributes),*],
            }
        }
    }
}
