//! What `memoize = Type` adds to a method: a call that the type may answer itself, and a second entry
//! in the table, by which the type has the answer kept.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Index, Result, Type};

use crate::expand::{own, write};
use crate::extension;
use crate::model::{refuse, says_attested, Function, Interface};
use crate::passing::read;
use crate::root::FASTSGX;

impl Interface {
    /// `whole` is what the trait's own attributes gave.
    pub(crate) fn check_memoized(&self, whole: Option<Type>) -> Result<()> {
        if let Some(cache) = whole.or_else(|| self.constructor.as_ref()?.memoize.clone()) {
            return refuse(cache, "only a `&self` method can be memoized");
        }
        memoized(self).try_for_each(|(_, method, cache)| match method.exclusive {
            true => refuse(cache, "only a `&self` method can be memoized"),
            false if self.values(Some(method)).any(says_attested) => {
                refuse(cache, "the host reads the cache, so an attested method cannot be memoized")
            }
            false => Ok(()),
        })
    }
}

/// Each memoized method, with its place and its cache's type.
fn memoized(interface: &Interface) -> impl Iterator<Item = (usize, &Function, &Type)> {
    let methods = interface.methods.iter().enumerate();
    methods.filter_map(|(place, method)| Some((place, method, method.memoize.as_ref()?)))
}

fn memoizer(cache: &Type) -> TokenStream {
    let fastsgx = FASTSGX.at(cache.span());
    quote_spanned!(cache.span()=> <#cache as #fastsgx::backend::memo::Memoizer>)
}

pub(crate) fn entries(interface: &Interface) -> impl Iterator<Item = TokenStream> + '_ {
    memoized(interface).map(|(_, method, _)| {
        let (name, id) = (method.item.sig.ident.unraw().to_string(), interface.id(Some(method)));
        extension::entry(interface, &name, &format!("memoized {id}"), false)
    })
}

/// The handle's further fields, one for each memoized method, and their first values.
pub(crate) fn views(interface: &Interface) -> (TokenStream, TokenStream) {
    let fields = memoized(interface).map(|(_, _, cache)| {
        let memoizer = memoizer(cache);
        (quote!(#memoizer::View,), quote!(::core::default::Default::default(),))
    });
    fields.unzip()
}

/// The result type and the body of the handle's method at `place`, if that is memoized.
pub(crate) fn call(
    interface: &Interface,
    place: usize,
    descriptor: &Ident,
) -> Option<(TokenStream, TokenStream)> {
    let (number, (_, method, cache)) =
        memoized(interface).enumerate().find(|(_, (other, ..))| *other == place)?;
    let (memoizer, returns, writer) = (memoizer(cache), &method.returns, method.writer());
    let (view, entry) = (Index::from(number + 1), extension::end(interface) + number);
    let (reader, read) = (own("reader"), read(returns));
    let filling = quote! {
        #FASTSGX::backend::Descriptor {
            method: &<Self as #FASTSGX::Handle>::INTERFACE.methods[#entry],
            decode: |#reader| ::core::result::Result::Ok((#FASTSGX::backend::memo::read_note(#reader)?, #read?)),
        }
    };
    let body =
        quote!(#memoizer::call(&self.0, &self.#view, Self::#descriptor(), #filling, #writer));
    Some((quote!(#memoizer::Call<'_, #returns>), body))
}

pub(crate) fn arms<'a>(
    interface: &'a Interface,
    handle: &'a Ident,
) -> impl Iterator<Item = TokenStream> + 'a {
    memoized(interface).zip(extension::end(interface)..).map(move |((_, method, cache), place)| {
        let [state, replier, writer, result, actor, this, note, fill, reader] =
            ["state", "replier", "writer", "result", "actor", "this", "note", "fill", "reader"].map(own);
        let (memoizer, (handler, result_of)) = (memoizer(cache), method.handler(&interface.shell.ident, &this));
        let decode = method.decoder(Some((&note, quote!(#FASTSGX::backend::memo::read_note(#reader)))));
        // The key is the arguments as this side writes them, whatever form the caller's had.
        let key = method.decoded().map(|(name, argument)| write(&argument.ty, quote!(&#name)));
        let write = write(&method.returns, quote!(&#result));
        quote! {
            #place => {
                #decode
                let #actor = #state.shared()?;
                let #fill = #memoizer::begin(
                    #state.annex(),
                    <#handle as #FASTSGX::Handle>::INTERFACE,
                    #place,
                    #note,
                    |#writer| { let _ = &#writer; #(#key?;)* ::core::result::Result::Ok(()) },
                );
                let #this = &*#actor;
                let #result = ::core::pin::pin!(#handler);
                let #result = #result_of(#FASTSGX::backend::extension::nested(#result).await?)?;
                let #note = #memoizer::finish(#fill, |#writer| #write);
                #replier.encode(|#writer| { #FASTSGX::backend::memo::write_note(#note, #writer)?; #write })
            }
        }
    })
}
