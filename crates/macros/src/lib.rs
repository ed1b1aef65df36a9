//! `#[interface]` and `#[test]`. Use them through `fastsgx`, which re-exports them.

mod codec;
mod expand;
mod extension;
mod memo;
mod model;
mod passing;
mod paths;
mod stream;
mod table;
mod test_attribute;
mod tokens;

use proc_macro::TokenStream;
use quote::quote;

/// A method of an interface takes `&self`, and runs beside others like it, or `&mut self`, and runs alone.
/// Its arguments are serde types, `&str`, `&[u8]` or byte arrays of any length, and its result is any of
/// those that is owned. A value arrives equal to what was sent, whatever its serde attributes, or the call
/// fails. A `Vec<u8>` moves in bulk wherever it is. A byte array of more than 32 must be written out, alone
/// or within an `Option`, a `Result`, a `Vec` or a tuple of up to four.
/// A `&[u8; N]` takes no stack. A value that is passed by value needs three times its size.
///
/// A method can take one `Streaming<T>`, and return one, alone or in an `Option` or a `Result`. Write the type out, without
/// an alias. The handle's method then returns a `StreamingCall`.
///
/// One function may take no `self` and return `Self` or `Result<Self, E>`. It is the constructor,
/// async or not, and `spawn` takes its arguments. Without one, an actor is made by `Default`.
///
/// An enclave's calls are private: they stay in its memory, or go encrypted to another enclave of its signer.
/// It can call the host only through a trait that is marked `#[interface(public)]`. **The host can read and alter
/// every call of such a trait that leaves an enclave**, wherever it goes, unless its handle is attested.
///
/// `#[fastsgx(attested)]`, on a method or on the whole trait, admits only calls over an attested link
/// (see `fastsgx-attest`). Only such a caller can spawn or stop an actor that has such a method.
///
/// `#[interface(with(Name))]` gives an extension a place in the actor's turns, as the execution graphs
/// of `fastsgx-bundle` need. `#[fastsgx(memoize = Type)]` on a `&self` method lets such a crate answer
/// the host's repeated calls from a cache. A `&mut self` method clears the actor's caches, unless it has
/// `#[fastsgx(manual_invalidation)]`.
///
/// The trait also gains `async fn on_start(&mut self)` and `async fn on_stop(&mut self)`, which do
/// nothing unless an actor defines them.
///
/// The handle has each method, returning a `Call`; everything of `Handle`; and these:
///
/// | Function | Does |
/// |---|---|
/// | `spawn(place, ...)`, `spawn_async` | Makes an actor that the enclave lists. The handle owns it. |
/// | `serve(place, value)` | Makes an actor of a value on this side. The handle owns it. |
/// | `lookup(place)`, `lookup_async` | Finds the newest served actor of this interface. |
///
/// An interface is known by its path, such as `vault::Store`. A trait that has moved, or a copy of it
/// elsewhere, says which that is: `#[interface(path = "vault::Store")]`. A method is known by its name,
/// its receiver, its types down to their fields and variants, and the names of its arguments if it has
/// several. So adding or reordering methods keeps old callers working, and a call whose types have changed is
/// refused. To refuse old callers although no type has changed,
/// write `#[interface(version = 2)]`.
#[proc_macro_attribute]
pub fn interface(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let original = proc_macro2::TokenStream::from(item.clone());
    match model::Interface::parse(arguments.into(), item.into()) {
        Ok(interface) => expand::expand(&interface).into(),
        // The trait stays, so that the one real error is not buried under others.
        Err(error) => {
            let error = error.into_compile_error();
            quote!(#error #[allow(async_fn_in_trait)] #original).into()
        }
    }
}

/// Runs an `async fn` as a test, inside an embedded enclave of its own. It needs `fastsgx-test` under
/// `[dev-dependencies]`, and that crate's front page has an example.
///
/// The test is a task of that enclave, so it can do what a handler can: seal, spawn, sleep, use files, and
/// call actors. Like any task, it must be `Send`. It may return a `Result`, and have `#[should_panic]` or
/// `#[ignore]`. It fails if the enclave does, or if the shutdown that follows it loses work.
///
/// | Setting | Meaning | Default |
/// |---|---|---|
/// | `enclave = vault::ENCLAVE` | Whose actors, `init`, `stack` and `heap` it gets | The `ENCLAVE` of the test's module, or else of its crate's root, or else an empty one |
/// | `dirs = ["keys", "logs"]` | The names of its empty, temporary directories | `["data"]` |
/// | `grants = function` | A `fn(Grants) -> Grants` that lets it use more, such as sockets | No more |
///
/// It runs embedded whatever `SGX_MODE` says.
#[proc_macro_attribute]
pub fn test(arguments: TokenStream, item: TokenStream) -> TokenStream {
    test_attribute::expand(arguments.into(), item.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}
