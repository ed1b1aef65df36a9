//! Attested certificates, quotes, collateral and identity files. None panics, and no length asks for memory. Start from
//! a certificate that `cargo fastsgx verify --save` has written, as DER.
//!
//! ```text
//! cargo +nightly fuzz run --features run certificate -- -max_total_time=60 -timeout=5 -malloc_limit_mb=1
//! ```

#![no_main]

use std::time::UNIX_EPOCH;

use fastsgx_verify::{Attestation, Certificate, Collateral, IdentityFile, Root};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let now = UNIX_EPOCH.elapsed().unwrap();
    assert!(Attestation::of(input, &Collateral::default(), now).is_err());
    let _ = String::from_utf8_lossy(input).parse::<IdentityFile>();
    let Ok(certificate) = Certificate::parse(input) else { return };
    let Ok(collateral) = certificate.collateral() else { return };
    let expires = collateral.expires();
    if let Ok(genuine) = Attestation::of(certificate.quote(), &collateral, now) {
        assert_eq!((genuine.identity, genuine.root), (certificate.claimed_identity(), Root::Test));
        assert!(expires.is_ok_and(|expires| now.as_secs() <= expires.as_secs()));
    }
});
