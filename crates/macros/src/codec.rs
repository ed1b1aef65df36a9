//! What a type, as it is written, says about how to encode and name it.

use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};
use quote::{quote, quote_spanned, ToTokens};
use syn::spanned::Spanned;
use syn::{GenericArgument, PathArguments, Type};

use crate::root::FASTSGX;

/// The last name of a path type, and its type arguments.
pub(crate) fn parts(ty: &Type) -> Option<(String, Vec<&Type>)> {
    let Type::Path(path) = bare(ty) else { return None };
    let last = path.path.segments.last()?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else {
        return Some((last.ident.to_string(), Vec::new()));
    };
    let types = arguments.args.iter().filter_map(|argument| match argument {
        GenericArgument::Type(ty) => Some(ty),
        _ => None,
    });
    Some((last.ident.to_string(), types.collect()))
}

/// The type without the brackets that a macro or its author put round it.
pub(crate) fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        _ => ty,
    }
}

pub(crate) fn is_named(ty: &Type, name: &str) -> bool {
    parts(ty).is_some_and(|(last, arguments)| last == name && arguments.is_empty())
}

/// What a handler's borrowed argument is decoded into, if it is one of those allowed.
pub(crate) fn owner(referent: &Type) -> Option<TokenStream> {
    match bare(referent) {
        Type::Slice(slice) if is_named(&slice.elem, "u8") => {
            Some(quote!(#FASTSGX::backend::Vec<u8>))
        }
        Type::Array(array) if is_named(&array.elem, "u8") => Some(array.to_token_stream()),
        text if is_named(text, "str") => Some(quote!(#FASTSGX::backend::String)),
        _ => None,
    }
}

/// The codec for `ty`, placed so that an error points at the type.
pub(crate) fn codec(ty: &Type) -> TokenStream {
    let wire = wire(ty.span());
    bulk(ty).unwrap_or_else(|| quote_spanned!(ty.span()=> #wire::Serde))
}

/// The module of the codecs, placed so that an error points at `span`.
pub(crate) fn wire(span: Span) -> TokenStream {
    let fastsgx = FASTSGX.at(span);
    quote_spanned!(span=> #fastsgx::wire)
}

/// The codec for a type that has bytes in it.
fn bulk(ty: &Type) -> Option<TokenStream> {
    let wire = wire(ty.span());
    let any = |types: &[&Type]| types.iter().any(|ty| bulk(ty).is_some());
    let codecs = |types: &[&Type]| types.iter().map(|ty| codec(ty)).collect::<Vec<_>>();
    match bare(ty) {
        Type::Reference(_) => return Some(quote!(#wire::Bytes)),
        Type::Array(array) => return is_named(&array.elem, "u8").then(|| quote!(#wire::Bytes)),
        Type::Tuple(tuple) => {
            let types: Vec<_> = tuple.elems.iter().collect();
            let codecs = codecs(&types);
            return (types.len() <= 4 && any(&types)).then(|| quote!((#(#codecs,)*)));
        }
        _ => {}
    }
    let (name, types) = parts(ty)?;
    let inner = codecs(&types);
    match (name.as_str(), &types[..]) {
        ("String", []) => Some(quote!(#wire::Bytes)),
        ("Vec", [item]) if is_named(item, "u8") => Some(quote!(#wire::Bytes)),
        _ if !any(&types) => None,
        ("Vec", [_]) => Some(quote!(#wire::List<#(#inner),*>)),
        ("Option", [_]) => Some(quote!(#wire::Maybe<#(#inner),*>)),
        ("Result", [_, _]) => Some(quote!(#wire::Outcome<#(#inner),*>)),
        _ => None,
    }
}

/// A type's spelling without its modules, spaces or trailing commas, for a method's id.
pub(crate) fn spelling(ty: &impl ToTokens) -> String {
    let mut words = Vec::new();
    flatten(ty.to_token_stream(), &mut words);
    let is_name = |word: &str| word.starts_with(|c: char| c.is_alphabetic() || c == '_');
    let kept = words.iter().enumerate().filter_map(|(place, word)| {
        let next = |ahead: usize| words.get(place + ahead).map_or("", String::as_str);
        let is_module = is_name(word) && next(1) == ":" && is_name(next(3));
        let is_trailing = word == "," && matches!(next(1), ">" | ")");
        (word != ":" && !is_module && !is_trailing).then_some(word.as_str())
    });
    kept.collect()
}

fn flatten(tokens: TokenStream, words: &mut Vec<String>) {
    for token in tokens {
        let TokenTree::Group(group) = token else {
            words.push(token.to_string());
            continue;
        };
        let brackets = match group.delimiter() {
            Delimiter::Parenthesis => Some(("(", ")")),
            Delimiter::Bracket => Some(("[", "]")),
            Delimiter::Brace => Some(("{", "}")),
            Delimiter::None => None,
        };
        words.extend(brackets.map(|(open, _)| open.into()));
        flatten(group.stream(), words);
        words.extend(brackets.map(|(_, close)| close.into()));
    }
}

/// The first token of `ty`, at any depth, that `found` holds of.
pub(crate) fn find(tokens: TokenStream, found: &impl Fn(&TokenTree) -> bool) -> Option<TokenTree> {
    tokens.into_iter().find_map(|token| match &token {
        TokenTree::Group(group) => find(group.stream(), found),
        _ => found(&token).then_some(token),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spelling_keeps_what_tells_types_apart_and_nothing_else() {
        assert_eq!(spelling(&quote!(::a::b::Map<c::K, (u8, d::V,),>)), "Map<K,(u8,V)>");
        assert_eq!(spelling(&quote!(alloc::vec::Vec::<u8>)), "Vec<u8>");
        assert_eq!(spelling(&quote!(&[u8; sizes::KEY])), "&[u8;KEY]");
    }
}
