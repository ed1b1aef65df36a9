//! The cache's text protocol on any bytes.
//!
//! ```text
//! cargo +nightly fuzz run --features run cache_text -- -max_total_time=60 -timeout=5 -malloc_limit_mb=16
//! ```

#![no_main]

mod cache;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let [choice, input @ ..] = data {
        // A line of its own settles the protocol.
        cache::check(*choice, &[b"set k 0 0 1\r\n5\r\n", input].concat());
    }
});
