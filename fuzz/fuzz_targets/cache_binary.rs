//! The cache's binary protocol on any bytes.
//!
//! ```text
//! cargo +nightly fuzz run --features run cache_binary -- -max_total_time=60 -timeout=5 -malloc_limit_mb=16
//! ```

#![no_main]

mod cache;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let [choice, input @ ..] = data {
        cache::check(*choice, &[&[0x80], input].concat());
    }
});
