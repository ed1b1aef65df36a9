//! Every path into `fastsgx` that generated code uses. Write `#METHOD` or `#FASTSGX::Error` in a
//! `quote!`.

use proc_macro2::{Ident, Span, TokenStream};
use proc_macro_crate::{crate_name, FoundCrate};
use quote::{quote_spanned, ToTokens};

/// The crate itself, for its public items.
pub(crate) const FASTSGX: ItemPath = ItemPath("");

// Method tables.
pub(crate) const INTERFACE: ItemPath = ItemPath("__private::codegen::Interface");
pub(crate) const METHOD: ItemPath = ItemPath("__private::codegen::Method");
pub(crate) const INTERFACE_ID: ItemPath = ItemPath("__private::codegen::InterfaceId");
pub(crate) const ENCLOSING_FUNCTION: ItemPath = ItemPath("__private::codegen::enclosing_function");
pub(crate) const METHOD_ID: ItemPath = ItemPath("__private::codegen::MethodId");
pub(crate) const SHAPES: ItemPath = ItemPath("__private::codegen::Shapes");
pub(crate) const DIGEST: ItemPath = ItemPath("__private::codegen::Digest");
pub(crate) const DESCRIPTOR: ItemPath = ItemPath("__private::codegen::Descriptor");

// The two ends of a call.
pub(crate) const ACTOR_REF: ItemPath = ItemPath("__private::codegen::ActorRef");
pub(crate) const DESERIALIZE_HANDLE: ItemPath = ItemPath("__private::codegen::deserialize_handle");
pub(crate) const SERVE: ItemPath = ItemPath("__private::codegen::Serve");
pub(crate) const STATE: ItemPath = ItemPath("__private::codegen::ActorValue");
pub(crate) const REQUEST: ItemPath = ItemPath("__private::codegen::Request");
pub(crate) const REPLY: ItemPath = ItemPath("__private::codegen::LocalReply");
pub(crate) const CONSTRUCTED: ItemPath = ItemPath("__private::codegen::Constructed");
pub(crate) const PASSING: ItemPath = ItemPath("__private::codegen::Passing");
pub(crate) const SPLIT: ItemPath = ItemPath("__private::codegen::split");

// Modules.
pub(crate) const CODECS: ItemPath = ItemPath("__private::codegen");
pub(crate) const LARGE: ItemPath = ItemPath("__private::codegen");
pub(crate) const HEAP: ItemPath = ItemPath("__private::codegen");
pub(crate) const EXTENSION: ItemPath = ItemPath("__private::bundle");
pub(crate) const MEMO: ItemPath = ItemPath("__private::bundle::memo");

// What the user's crate may not have imported.
pub(crate) const SERDE: ItemPath = ItemPath("__private::codegen::serde");
pub(crate) const STRING: ItemPath = ItemPath("__private::codegen::String");
pub(crate) const VEC: ItemPath = ItemPath("__private::codegen::Vec");

/// A path below the root of `fastsgx`, which the user's manifest may have renamed.
pub(crate) struct ItemPath(&'static str);

impl ItemPath {
    /// The whole path, placed so that an error points at `span`.
    pub(crate) fn at(&self, span: Span) -> TokenStream {
        let root = match crate_name("fastsgx") {
            Ok(FoundCrate::Name(name)) => Ident::new(&name, span),
            // A doctest of `fastsgx` itself, or a build without cargo.
            Ok(FoundCrate::Itself) | Err(_) => Ident::new("fastsgx", span),
        };
        let segments = self.0.split_terminator("::").map(|segment| Ident::new(segment, span));
        quote_spanned!(span=> ::#root #(::#segments)*)
    }
}

impl ToTokens for ItemPath {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(self.at(Span::call_site()));
    }
}
