//! What `memoize = Type` adds to a method. The handle asks the cache first. On a miss it calls a
//! second entry in the table, which runs the handler and also stores the answer.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Index, Type};

use crate::extension;
use crate::model::{is_manual_invalidation, Function, Interface};
use crate::passing::{read, write};
use crate::paths::{DESCRIPTOR, EXTENSION, FASTSGX, MEMO};
use crate::tokens::local;

fn memoizer(cache: &Type) -> TokenStream {
    let memo = MEMO.at(cache.span());
    quote_spanned!(cache.span()=> <#cache as #memo::Memoizer>)
}

pub(crate) fn entries(interface: &Interface) -> impl Iterator<Item = TokenStream> + '_ {
    interface.memoized().map(|(_, method, _)| {
        let name = method.item.sig.ident.unraw().to_string();
        extension::entry(interface, Some(method), &name, "memoized", false)
    })
}

/// The handle's further fields, one for each memoized method, and their first values.
pub(crate) fn views(interface: &Interface) -> (TokenStream, TokenStream) {
    let fields = interface.memoized().map(|(_, _, cache)| {
        let memoizer = memoizer(cache);
        (quote!(#memoizer::View,), quote!(::core::default::Default::default(),))
    });
    fields.unzip()
}

/// The result type and the body of the handle's method at `index`, if that is memoized.
pub(crate) fn call(
    interface: &Interface,
    index: usize,
    descriptor: &Ident,
) -> Option<(TokenStream, TokenStream)> {
    let (number, (_, method, cache)) =
        interface.memoized().enumerate().find(|(_, (other, ..))| *other == index)?;
    let (memoizer, returns, writer) = (memoizer(cache), &method.returns, method.writer());
    let (view, entry) = (Index::from(number + 1), extension::end(interface) + number);
    let (reader, read) = (local("reader"), read(returns));
    let filling = quote! {
        #DESCRIPTOR {
            method: &<Self as #FASTSGX::Handle>::INTERFACE.methods[#entry],
            decode: |#reader| ::core::result::Result::Ok((#MEMO::read_note(#reader)?, #read?)),
        }
    };
    let body =
        quote!(#memoizer::call(&self.0, &self.#view, Self::#descriptor(), #filling, #writer));
    Some((quote!(#memoizer::Call<'_, #returns>), body))
}

/// A statement that clears the actor's caches, if it has any and one of `methods` needs that. It must
/// run after the actor has been borrowed exclusively, so that no memoized handler is running.
pub(crate) fn clear<'a>(
    interface: &Interface,
    methods: impl IntoIterator<Item = &'a Function>,
) -> Option<TokenStream> {
    let (_, _, cache) = interface.memoized().next()?;
    let (memoizer, state) = (memoizer(cache), local("state"));
    let clears = |method: &Function| {
        method.exclusive && !method.attributes.iter().any(is_manual_invalidation)
    };
    methods.into_iter().any(clears).then(|| quote!(#memoizer::clear(#state.extension());))
}

pub(crate) fn arms<'a>(
    interface: &'a Interface,
    handle: &'a Ident,
) -> impl Iterator<Item = TokenStream> + 'a {
    interface.memoized().zip(extension::end(interface)..).map(move |((_, method, cache), index)| {
        let [state, replier, writer, result, actor, this, note, fill, reader] =
            ["state", "replier", "writer", "result", "actor", "this", "note", "fill", "reader"]
                .map(local);
        let (memoizer, (handler, result_of)) =
            (memoizer(cache), method.handler(&interface.header.ident, &this));
        let decode = method.decoder(Some((&note, quote!(#MEMO::read_note(#reader)))));
        // The key is the arguments as this side writes them, whatever form the caller's had.
        let key = method.decoded().map(|(name, argument)| write(&argument.ty, quote!(&#name)));
        let write = write(&method.returns, quote!(&#result));
        quote! {
            #index => {
                #decode
                let #actor = #state.shared()?;
                let #fill = #memoizer::begin(
                    #state.extension(),
                    <#handle as #FASTSGX::Handle>::INTERFACE,
                    #index,
                    #note,
                    |#writer| { let _ = &#writer; #(#key?;)* ::core::result::Result::Ok(()) },
                );
                let #this = &*#actor;
                let #result = ::core::pin::pin!(#handler);
                let #result = #result_of(#EXTENSION::nested(#result).await?)?;
                let #note = #memoizer::finish(#fill, |#writer| #write);
                #replier.encode(|#writer| { #MEMO::write_note(#note, #writer)?; #write })
            }
        }
    })
}
