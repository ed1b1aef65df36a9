//! Checking and running a graph of any bytes.
//!
//! ```text
//! cargo +nightly fuzz run --features run graph -- -max_total_time=60 -timeout=5 -malloc_limit_mb=16
//! ```

#![no_main]

use fastsgx::__private::bundle::method_id;
use fastsgx::__private::testing::{actor_value, dispatch, Encoded};
use fastsgx::Handle;
use fastsgx_bundle::{Bundled, Graphs, Limits};
use futures_lite::future::block_on;

const BYTES: usize = 4096;

#[fastsgx::interface(with(Graphs))]
#[fastsgx(Limits::DEFAULT.max_steps(500).max_bytes(BYTES as u32))]
trait Subject {
    async fn count(&mut self, by: u8) -> i32;
    async fn rows(&self, len: u8) -> Vec<(u8, Option<Vec<u8>>)>;
    async fn judge(&self, text: &str, key: [u8; 2]) -> Result<bool, String>;
    #[fastsgx(attested)]
    async fn secret(&self);
}

/// How often `count` has run.
struct Calls(u32);

impl Subject for Calls {
    async fn count(&mut self, by: u8) -> i32 {
        self.0 += 1;
        self.0 as i32 - i32::from(by)
    }

    async fn rows(&self, len: u8) -> Vec<(u8, Option<Vec<u8>>)> {
        (0..len).map(|row| (row, (row % 2 == 0).then(|| vec![row; row.into()]))).collect()
    }

    async fn judge(&self, text: &str, key: [u8; 2]) -> Result<bool, String> {
        text.is_empty().then_some(key[0] < key[1]).ok_or(text.into())
    }

    async fn secret(&self) {
        panic!("a graph reached a restricted method");
    }
}

/// A request as the bytes of a call: they are in its head if short, and otherwise before it.
fn arguments(request: &[u8]) -> Encoded {
    let len = match request.len() {
        len @ ..=127 => vec![len as u8],
        len => vec![len as u8 | 128, (len >> 7) as u8],
    };
    match request.len() {
        ..=64 => Encoded::private([&len, request].concat(), 1 + request.len()),
        _ => Encoded::private([request, &len].concat(), len.len()),
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, rest @ ..] = &data[..data.len().min(BYTES / 2)] else { return };
    // No fuzzer would guess the methods' ids, so most requests start with the true ones.
    let mut request = Vec::new();
    if choice & 6 != 0 {
        request.extend(4u16.to_le_bytes());
        let ids = SubjectRef::INTERFACE.methods[..4].iter().map(|it| method_id(it).unwrap());
        request.extend(ids.flat_map(|id| id.0.to_le_bytes()));
    }
    request.extend(rest);
    let (state, exclusive) = (actor_value(Calls(0)).unwrap(), usize::from(choice & 1));
    let entry = SubjectRef::__TABLE.first_entry + exclusive;
    let reply = block_on(dispatch::<_, SubjectRef>(&state, entry, arguments(&request)))
        .expect("every graph gets a reply");
    let (reply, _) = reply.into_private().unwrap();
    let calls = state.exclusive().expect("the actor is free again").0;
    // A refusal is the four bytes that start with a 1.
    let refused = matches!(reply[..], [4, 1, _, _, _]);
    assert!(calls <= 500 && (calls == 0 || (exclusive == 1 && !refused)));
    assert!(reply.len() <= 2 * BYTES);
});
