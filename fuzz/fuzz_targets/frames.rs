//! The frames of a remote connection. Cutting the bytes up changes nothing, and no length asks for memory.
//!
//! ```text
//! cargo +nightly fuzz run --features run frames -- -max_total_time=60 -timeout=5 -malloc_limit_mb=1
//! ```

#![no_main]

use fastsgx_remote::__private::{Decoder, FromClient, FromServer};

/// The frames in `bytes` if they come `step` at a time, and the error that ends them.
macro_rules! decode {
    ($message:ty, $bytes:expr, $step:expr) => {{
        let (mut decoder, mut frames, mut start) = (Decoder::<$message>::new(), Vec::new(), 0);
        decoder.limit = 1 << 30;
        let ends = (0..$bytes.len()).step_by($step).map(|at| $bytes.len().min(at + $step));
        let result = ends.into_iter().try_for_each(|end| {
            let mut input = &$bytes[start..end];
            while let Some(frame) = decoder.decode(&mut input, |_| true)? {
                frames.push(frame);
            }
            start = end - input.len();
            Ok::<_, fastsgx_remote::Error>(())
        });
        (frames, result)
    }};
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&step, bytes)) = input.split_first() else { return };
    let step = usize::from(step) + 1;
    assert_eq!(decode!(FromClient, bytes, step), decode!(FromClient, bytes, input.len()));
    assert_eq!(decode!(FromServer, bytes, step), decode!(FromServer, bytes, input.len()));
});
