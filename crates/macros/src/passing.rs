//! Getting arguments to a handler and its result back, on the stack or, if they are large, in boxes.
//!
//! A macro cannot know the size of a type, so the generated code chooses by a constant.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned, ToTokens};
use syn::spanned::Spanned;
use syn::Type;

use crate::codec::codec;
use crate::model::{Argument, Function};
use crate::paths::{CODECS, LARGE, PASSING};
use crate::tokens::local;

/// The form of `Passing` for values of these types.
fn passing(types: &[&dyn ToTokens]) -> TokenStream {
    let sizes = types.iter().map(|ty| quote!(#LARGE::Size::<#ty>));
    quote!(#PASSING::<{ #(#sizes::IS_LARGE)||* }>)
}

/// Calls one of the two decoders of `Passing`, for a `ty` that is read into a `target`.
fn decode(decoder: &str, ty: &Type, target: &dyn ToTokens) -> TokenStream {
    let (codec, large, reader) = (codec(ty), LARGE.at(ty.span()), local("reader"));
    let passing = PASSING.at(ty.span());
    let decoder = Ident::new(decoder, ty.span());
    quote_spanned! {ty.span()=>
        #passing::<{ #large::Size::<#target>::IS_LARGE }>::#decoder::<#codec, #target>(#reader)
    }
}

/// An expression that writes `value`, a reference to a `ty`.
pub(crate) fn write(ty: &Type, value: TokenStream) -> TokenStream {
    let (codec, codecs, writer) = (codec(ty), CODECS.at(ty.span()), local("writer"));
    quote_spanned!(ty.span()=> <#codec as #codecs::Encode<#ty>>::encode(#value, #writer))
}

/// An expression that reads a result, for its caller.
pub(crate) fn read(ty: &Type) -> TokenStream {
    decode("decode_result", ty, ty)
}

impl Argument {
    fn read(&self) -> TokenStream {
        match &self.owner {
            Some(owner) => decode("decode", &self.ty, owner),
            None => decode("decode", &self.ty, &self.ty),
        }
    }
}

impl Function {
    /// A closure that writes the arguments.
    pub(crate) fn writer(&self) -> TokenStream {
        let writes = self.arguments.iter().map(|argument| {
            let name = &argument.name;
            write(&argument.ty, quote!(&#name))
        });
        let writer = local("writer");
        quote!(#[inline(always)] |#writer| { let _ = &#writer; #(#writes?;)* ::core::result::Result::Ok(()) })
    }

    /// What the generated code calls each argument, with the argument.
    pub(crate) fn decoded(&self) -> impl Iterator<Item = (Ident, &Argument)> {
        (0..).map(|index| local(&format!("argument{index}"))).zip(&self.arguments)
    }

    /// Statements that decode the request. It may have one more value after the arguments, for which
    /// `last` gives a name and a reader.
    pub(crate) fn decoder(&self, last: Option<(&Ident, TokenStream)>) -> TokenStream {
        let (last, read_last): (Vec<_>, Vec<_>) = last.into_iter().unzip();
        let names = self.decoded().map(|(name, _)| name);
        let reads = self.arguments.iter().map(Argument::read);
        let lent = self.decoded().filter(|(_, argument)| argument.owner.is_some());
        let loans = lent.map(|(name, Argument { ty, .. })| quote!(let #name: #ty = &#name;));
        let [request, reader, replier] = ["request", "reader", "replier"].map(local);
        quote! {
            let ((#(#names,)* #(#last,)*), #replier) =
                #request.decode(#[inline(always)] |#reader| { let _ = &#reader; ::core::result::Result::Ok((#(#reads?,)* #(#read_last?,)*)) })?;
            #(#loans)*
        }
    }

    /// The tuple of the types that it takes by value.
    pub(crate) fn moved(&self) -> TokenStream {
        let moved = self.arguments.iter().filter(|argument| argument.owner.is_none());
        let types = moved.map(|argument| &argument.ty);
        quote!((#(#types,)*))
    }

    /// A closure that calls it on `implementor`, with `this` if it is a method.
    pub(crate) fn caller(&self, implementor: TokenStream, this: Option<&Ident>) -> TokenStream {
        let (name, this) = (&self.item.sig.ident, this.into_iter());
        let passed = self.decoded().map(|(name, argument)| match argument.owner {
            Some(_) => quote!(#name),
            None => {
                let passing = passing(&[&argument.ty]);
                quote!(#passing::take(#name))
            }
        });
        quote!(#[inline(always)] move || #implementor::#name(#(#this,)* #(#passed),*))
    }

    /// For a method of `interface`: its handler's future, and a function that gets the result from the
    /// output of that.
    pub(crate) fn handler(&self, interface: &Ident, this: &Ident) -> (TokenStream, TokenStream) {
        let moved = self.moved();
        let passing = passing(&[&moved, &self.returns]);
        let caller = self.caller(quote!(<__Actor as #interface>), Some(this));
        (quote!(#passing::start::<#moved, _>(#caller)), quote!(#passing::result))
    }
}
