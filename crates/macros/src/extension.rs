//! What `with(Name)` adds to an interface: two entries in its table, which the type `Name` serves,
//! and a description of its methods for the macro `Name!`.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Path, Type};

use crate::codec::{bare, is_named, parts};
use crate::entry::Entry;
use crate::expand::{allowances, own};
use crate::model::{digest, says_attested, Function, Interface};
use crate::root::FASTSGX;

fn last_name(path: &Path) -> String {
    path.segments.last().map_or_else(String::new, |last| last.ident.to_string())
}

/// Each added entry's extension, and whether it has the actor alone. They follow the methods.
fn added(interface: &Interface) -> impl Iterator<Item = (&Path, bool)> {
    interface.extensions.iter().flat_map(|path| [(path, false), (path, true)])
}

/// The place in the table that follows those entries.
pub(crate) fn end(interface: &Interface) -> usize {
    interface.methods.len() + added(interface).count()
}

/// An entry that is no method of the trait's own. `purpose` sets its id apart.
pub(crate) fn entry(
    interface: &Interface,
    name: &str,
    purpose: &str,
    exclusive: bool,
) -> TokenStream {
    let interface_name = interface.shell.ident.to_string();
    let id = digest(&format!("{interface_name}@{}::{name} {purpose}", interface.version));
    let nested = quote!(#FASTSGX::backend::extension::Nested);
    Entry { function: None, name, id, exclusive, returns: nested.clone(), codec: nested }
        .write(interface)
}

pub(crate) fn entries(interface: &Interface) -> impl Iterator<Item = TokenStream> + '_ {
    added(interface).map(|(path, exclusive)| {
        entry(interface, &last_name(path), if exclusive { "alone" } else { "shared" }, exclusive)
    })
}

pub(crate) fn arms<'a>(
    interface: &'a Interface,
    handle: &'a Ident,
) -> impl Iterator<Item = TokenStream> + 'a {
    added(interface).zip(interface.methods.len()..).map(move |((path, exclusive), place)| {
        let [state, request, actor] = ["state", "request", "actor"].map(own);
        let attested = interface.values(None).any(says_attested);
        let check = attested.then(|| quote!(#request.require_attested()?;));
        let extension = quote!(<#path as #FASTSGX::backend::extension::Extension<#handle, __Actor>>);
        let serve = match exclusive {
            true => quote!(let mut #actor = #state.exclusive()?; #extension::exclusive(&mut *#actor, #request).await),
            false => quote!(let #actor = #state.shared()?; #extension::shared(&*#actor, #request).await),
        };
        quote!(#place => { #check #serve })
    })
}

/// What a type is made of, as far as its spelling shows. A borrowed one is described as its owner.
fn shape(ty: &Type) -> TokenStream {
    let shapes = |types: &[&Type]| types.iter().map(|ty| shape(ty)).collect::<TokenStream>();
    match bare(ty) {
        Type::Reference(reference) => return shape(&reference.elem),
        Type::Slice(_) => return quote!((list (leaf u8))),
        Type::Array(array) if is_named(&array.elem, "u8") => {
            let len = &array.len;
            return quote!((bytes #len));
        }
        Type::Tuple(tuple) if (1..=4).contains(&tuple.elems.len()) => {
            let fields = shapes(&Vec::from_iter(&tuple.elems));
            return quote!((tuple #fields));
        }
        _ => {}
    }
    let (name, types) = parts(ty).unwrap_or_default();
    let inner = shapes(&types);
    match (name.as_str(), types.len()) {
        ("str", 0) => quote!((leaf #FASTSGX::backend::String)),
        ("Vec", 1) => quote!((list #inner)),
        ("Option", 1) => quote!((option #inner)),
        ("Result", 2) => quote!((result #inner)),
        _ => quote!((leaf #ty)),
    }
}

/// `[attributes] place name(argument [&] [owned type] shape, ...) -> [type] shape`
fn describe(place: usize, method: &Function) -> TokenStream {
    let (name, returns, result) = (&method.item.sig.ident, &method.returns, shape(&method.returns));
    let docs = method.item.attrs.iter().filter(|attribute| {
        attribute.path().is_ident("doc") || attribute.path().is_ident("deprecated")
    });
    let allowed = allowances(&method.item.attrs);
    let arguments = method.arguments.iter().map(|argument| {
        let (name, ty, shape) = (&argument.name, &argument.ty, shape(&argument.ty));
        match &argument.owner {
            Some(owner) => quote!(#name [&] [#owner] #shape),
            None => quote!(#name [] [#ty] #shape),
        }
    });
    quote!([#(#docs)* #allowed] #place #name(#(#arguments),*) -> [#returns] #result)
}

/// Invokes each extension's macro, with a name for a type of its own and its first entry's place.
pub(crate) fn descriptions(interface: &Interface, handle: &Ident) -> TokenStream {
    let (vis, ident) = (&interface.shell.vis, &interface.shell.ident);
    let methods = |wanted: fn(&Function) -> bool| {
        let methods = interface.methods.iter().enumerate().filter(|(_, method)| wanted(method));
        Vec::from_iter(methods.map(|(place, method)| describe(place, method)))
    };
    let places = (interface.methods.len()..).step_by(2);
    let invocations = interface.extensions.iter().zip(places).map(|(path, place)| {
        let companion = format_ident!("{ident}In{}", last_name(path));
        let (all, allowed) = (methods(|_| true), allowances(&interface.shell.attrs));
        let (shared, alone) = (methods(|it| !it.exclusive), methods(|it| it.exclusive));
        quote_spanned! {path.span()=>
            #path! {
                [#allowed] #vis #ident #handle #companion #place
                all { #({ #all })* } shared { #({ #shared })* } exclusive { #({ #alone })* }
            }
        }
    });
    invocations.collect()
}
