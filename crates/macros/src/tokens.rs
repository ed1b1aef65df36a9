//! Small pieces of syntax that several parts of the generated code share.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Attribute, Ident};

/// A local variable of the generated code. It is hygienic: no argument of the user's can shadow it.
pub(crate) fn local(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

/// The attributes of a trait's method that the methods generated from it must have too: its
/// documentation, its deprecation and the lints that it allows.
pub(crate) fn inherited(attributes: &[Attribute]) -> TokenStream {
    let docs = attributes.iter().filter(|attribute| {
        attribute.path().is_ident("doc") || attribute.path().is_ident("deprecated")
    });
    let allowed = allowed_lints(attributes);
    quote!(#(#docs)* #allowed)
}

/// An `#[allow]` for each lint that the user allows or expects, to put on code generated from theirs.
pub(crate) fn allowed_lints(attributes: &[Attribute]) -> TokenStream {
    let lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    let silenced = lists.filter(|list| list.path.is_ident("allow") || list.path.is_ident("expect"));
    let lints = silenced.map(|list| &list.tokens);
    quote!(#(#[allow(#lints)])*)
}
