//! `Serve::dispatch` on any method, head length and bytes, in both forms of a serde value.
//!
//! ```text
//! cargo +nightly fuzz run --features run dispatch -- -max_total_time=60 -timeout=5 -malloc_limit_mb=16
//! ```

#![no_main]

use fastsgx::__private::codegen::Serve;
use fastsgx::__private::testing::{actor_value, dispatch, Encoded};
use fastsgx::Failure::{NotPreserved, TooComplex, Undecodable};
use fastsgx::{Error, Handle};
use futures_lite::future::block_on;
use interface_enclave::buffered::{BufferedActor, BufferedRef};
use interface_enclave::names::{Named, NamesRef};
use interface_enclave::shapes::{ShapesActor, ShapesRef};
use interface_enclave::sink::{SinkActor, SinkRef};

fn serve<A, H: Handle + Serve<A>>(actor: A, method: u8, arguments: Encoded) {
    let (state, method) = (actor_value(actor).unwrap(), usize::from(method));
    let known = method < H::INTERFACE.methods.len();
    match block_on(dispatch::<A, H>(&state, method, arguments)) {
        Ok(result) => {
            let (bytes, head_len) = result.into_private().unwrap();
            assert!(known && head_len <= bytes.len());
        }
        Err(Error::Call { failure: Undecodable | TooComplex | NotPreserved, .. }) if known => {}
        Err(Error::Corrupt) if !known => {}
        Err(error) => panic!("method {method} failed with: {error}"),
    }
    assert!(state.exclusive().is_ok(), "the actor cannot serve its next call");
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, low, high, bytes @ ..] = data else { return };
    // Counted from the bulk's end, so that zero means all head. It can wrap past the message.
    let head_len = bytes.len().wrapping_sub(u16::from_le_bytes([*low, *high]).into());
    let (method, arguments) = (choice & 15, Encoded::private(bytes.into(), head_len));
    match choice >> 4 & 3 {
        0 => serve::<_, NamesRef>(Named(1), method, arguments),
        1 => serve::<_, ShapesRef>(ShapesActor, method, arguments),
        2 => serve::<_, SinkRef>(SinkActor, method, arguments),
        _ => serve::<_, BufferedRef>(BufferedActor, method, arguments),
    }
});
