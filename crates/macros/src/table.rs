//! Writing out an interface's table, with the ids that messages name things by.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned, ToTokens};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::Type;

use crate::codec::{codec, is_built_in, spelling};
use crate::model::{is_attested, is_manual_invalidation, Argument, Function, Interface};
use crate::paths::{CODECS, DIGEST, ENCLOSING_FUNCTION, METHOD, METHOD_ID, SHAPES};
use crate::tokens::local;

/// An expression for the path that the interface is known by.
pub(crate) fn path(interface: &Interface) -> TokenStream {
    let name = interface.header.ident.to_string();
    match &interface.path {
        Some(path) => path.to_token_stream(),
        None => quote!(::core::concat!(::core::module_path!(), "::", #name)),
    }
}

/// A closure that gives the function in which the interface is declared, which `module_path!` omits.
pub(crate) fn enclosing_function(interface: &Interface) -> TokenStream {
    match interface.path {
        Some(_) => quote!(|| ""),
        None => quote!(|| #ENCLOSING_FUNCTION::<Self>(::core::module_path!())),
    }
}

/// One entry of the table.
pub(crate) struct Entry<'a> {
    /// The function whose arguments and result it carries. None for the constructor that `Default`
    /// stands in for, and for an extension's entry.
    pub(crate) function: Option<&'a Function>,
    pub(crate) name: &'a str,
    /// What sets an added entry apart from the function, or from others of its name.
    pub(crate) purpose: Option<&'a str>,
    pub(crate) exclusive: bool,
    pub(crate) returns: TokenStream,
    pub(crate) codec: TokenStream,
}

impl Entry<'_> {
    pub(crate) fn write(&self, interface: &Interface) -> TokenStream {
        let Self { function, name, purpose, exclusive, returns, codec } = self;
        let interface_name = interface.header.ident.to_string();
        // An added entry has only the interface's attributes.
        let values = || interface.values(function.filter(|_| purpose.is_none()));
        let attested = values().any(is_attested);
        let is_public = interface.is_public;
        let has_caches = interface.memoized().next().is_some();
        let attributes =
            values().filter(|value| !is_attested(value) && !is_manual_invalidation(value));
        let (signature, id) = (self.signature(), self.id(interface));
        let shapes = function.and_then(shapes).map_or_else(
            || quote!(::core::option::Option::None),
            |shapes| quote!(::core::option::Option::Some(#shapes)),
        );
        quote! {
            #METHOD {
                interface: #interface_name,
                name: #name,
                signature: #signature,
                id: #id,
                shapes: #shapes,
                exclusive: #exclusive,
                attested: #attested,
                is_public: #is_public,
                has_caches: #has_caches,
                returns: ::core::any::TypeId::of::<#returns>,
                codec: ::core::any::TypeId::of::<#codec>,
                attributes: &[#(&#attributes),*],
            }
        }
    }

    fn arguments(&self) -> &[Argument] {
        self.function.map_or(&[], |function| &function.arguments)
    }

    fn result(&self) -> String {
        self.function.map_or_else(|| "()".into(), |function| spelling(&function.returns))
    }

    /// For errors, as in `put(key: u64, value: Record) -> Receipt`.
    fn signature(&self) -> String {
        let typed = |it: &Argument| format!("{}: {}", it.name.unraw(), spelling(&it.ty));
        let arguments = Vec::from_iter(self.arguments().iter().map(typed)).join(", ");
        match self.result() {
            unit if unit == "()" => format!("{}({arguments})", self.name),
            result => format!("{}({arguments}) -> {result}", self.name),
        }
    }

    fn id(&self, interface: &Interface) -> TokenStream {
        let types = Vec::from_iter(self.arguments().iter().map(|it| spelling(&it.ty)));
        let signature = format!(
            "{}:{}({};{})->{}{}",
            interface.version,
            self.name,
            if self.exclusive { "&mut" } else { "&" },
            types.join(","),
            self.result(),
            self.purpose.unwrap_or(""),
        );
        // The names show whether arguments have changed places, which a lone one cannot.
        let names = self.arguments().iter().filter(|_| types.len() > 1);
        let names = names.map(|it| it.name.unraw().to_string().trim_start_matches('_').to_owned());
        let (path, names) = (path(interface), Vec::from_iter(names).join(","));
        quote!(#METHOD_ID::new(#path, #signature, #names))
    }
}

/// How to learn the shapes of a function's types, unless their spelling says all.
fn shapes(function: &Function) -> Option<TokenStream> {
    let stack = local("stack");
    let digest = |ty: &Type, target: &dyn ToTokens| {
        let (codec, codecs) = (codec(ty), CODECS.at(ty.span()));
        (!is_built_in(ty)).then(
            || quote_spanned!(ty.span()=> <#codec as #codecs::Decode<#target>>::digest(#stack)),
        )
    };
    let arguments = function.arguments.iter().map(|Argument { ty, owner, .. }| match owner {
        Some(owner) => digest(ty, owner),
        None => digest(ty, ty),
    });
    let is_method = function.item.sig.receiver().is_some();
    let result = if is_method { Some(&function.returns) } else { function.error() };
    let digests = Vec::from_iter(arguments.chain(result.map(|ty| digest(ty, ty))).flatten());
    let owned = function.arguments.iter().filter(|it| it.owner.is_none() && !is_built_in(&it.ty));
    let owned = owned.map(|argument| &argument.ty);
    (!digests.is_empty()).then(|| {
        quote! {
            #SHAPES {
                learn: |#stack| ::core::result::Result::Ok(#DIGEST(0)#(.word(#digests?.0))*),
                arguments_need_drop: ::core::mem::needs_drop::<(#(#owned,)*)>(),
                cache: || {
                    static CACHE: ::core::sync::atomic::AtomicU32 = ::core::sync::atomic::AtomicU32::new(0);
                    &CACHE
                },
            }
        }
    })
}
