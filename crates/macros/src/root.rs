//! How generated code names `fastsgx`, which its user's manifest may have renamed.

use proc_macro2::{Ident, Span, TokenStream};
use proc_macro_crate::{crate_name, FoundCrate};
use quote::{quote_spanned, ToTokens};

/// The path of `fastsgx`. Write `#FASTSGX::Error` in a `quote!`.
pub(crate) const FASTSGX: Root = Root;

pub(crate) struct Root;

impl Root {
    /// The path, placed so that an error points at `span`.
    pub(crate) fn at(&self, span: Span) -> TokenStream {
        let name = match crate_name("fastsgx") {
            Ok(FoundCrate::Name(name)) => Ident::new(&name, span),
            // A doctest of `fastsgx` itself, or a build without cargo.
            Ok(FoundCrate::Itself) | Err(_) => Ident::new("fastsgx", span),
        };
        quote_spanned!(span=> ::#name)
    }
}

impl ToTokens for Root {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(self.at(Span::call_site()));
    }
}
