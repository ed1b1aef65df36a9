//! Sealed data.

use attest_enclave::{secret, TextResult, MARKER};
use attest_suite::{runtime, Peer};
use fastsgx_host::Backend;
use test_helpers::{assert_says, watchdog};

const ENCLAVE: bool = false;
const SIGNER: bool = true;

fn seal(peer: &Peer, signer: bool, secret: &[u8]) -> Vec<u8> {
    peer.client.seal(signer, "key", secret).wait().unwrap().unwrap()
}

fn unseal(peer: &Peer, signer: bool, sealed: &[u8]) -> TextResult<Vec<u8>> {
    peer.client.unseal(signer, "key", sealed).wait().unwrap()
}

#[test]
fn a_secret_of_any_length_survives_a_restart_and_is_never_sealed_the_same_way_twice() {
    let _watchdog = watchdog();
    for signer in [ENCLAVE, SIGNER] {
        let (first, lengths) = (runtime(), [0, 1, 32, 33, 500_000]);
        let peer = Peer::load(&first, &attest_enclave::ENCLAVE);
        let sealed = lengths.map(|len| seal(&peer, signer, &secret(len)));
        assert_ne!(seal(&peer, signer, &secret(32))[62..], sealed[2][62..]);
        first.shutdown().unwrap();
        let second = runtime();
        let peer = Peer::load(&second, &attest_enclave::ENCLAVE);
        for (len, sealed) in lengths.into_iter().zip(sealed) {
            assert!(sealed.len() == len + 78 && !sealed.windows(8).any(|run| run == MARKER));
            assert_eq!(unseal(&peer, signer, &sealed), Ok(secret(len)));
        }
    }
}

#[test]
fn an_upgrade_unseals_and_an_older_version_or_another_enclave_does_not() {
    let (_watchdog, runtime) = (watchdog(), runtime());
    let [older, current, other_product] = [
        &attest_older_version_enclave::ENCLAVE,
        &attest_enclave::ENCLAVE,
        &attest_other_product_enclave::ENCLAVE,
    ]
    .map(|image| Peer::load(&runtime, image));
    assert_eq!(unseal(&current, SIGNER, &seal(&older, SIGNER, b"old")), Ok(b"old".into()));
    assert_says(
        unseal(&current, ENCLAVE, &seal(&older, ENCLAVE, b"old")).unwrap_err(),
        &["another enclave"],
    );
    for signer in [ENCLAVE, SIGNER] {
        let mut sealed = seal(&current, signer, b"new");
        assert_says(unseal(&other_product, signer, &sealed).unwrap_err(), &["another enclave"]);
        assert_says(unseal(&older, signer, &sealed).unwrap_err(), &["security version 2"]);
        // It is the CPU's key that refuses, and not only our check of this field.
        sealed[10] = 1;
        assert_says(unseal(&older, signer, &sealed).unwrap_err(), &["altered"]);
    }
}

#[test]
fn any_change_to_the_bytes_the_label_or_the_binding_is_refused() {
    let (_watchdog, runtime) = (watchdog(), runtime());
    let peer = Peer::load(&runtime, &attest_enclave::ENCLAVE);
    let sealed = seal(&peer, SIGNER, &secret(40));
    for index in 0..sealed.len() {
        assert!(unseal(&peer, SIGNER, &sealed[..index]).is_err(), "{index} bytes");
        for bits in [1, 2, 0x80] {
            let mut altered = sealed.clone();
            altered[index] ^= bits;
            assert!(unseal(&peer, SIGNER, &altered).is_err(), "byte {index}");
        }
    }
    assert!(unseal(&peer, SIGNER, &[&sealed[..], &[0]].concat()).is_err());
    assert_says(unseal(&peer, ENCLAVE, &sealed).unwrap_err(), &["`SealTo`"]);
    assert_says(
        peer.client.unseal(SIGNER, "keys", &sealed).wait().unwrap().unwrap_err(),
        &["label"],
    );
    assert_says(unseal(&peer, SIGNER, b"hello").unwrap_err(), &["not sealed data"]);
    assert_says(unseal(&peer, SIGNER, b"fastsgx\x02").unwrap_err(), &["format 2", "upgrade"]);
}

/// Never replace the sample: users have data like it. A real CPU's keys cannot be kept, so it is the
/// embedded back end's, whose key depends on every byte of the request.
#[test]
#[cfg_attr(built_for_hardware, ignore = "needs the embedded back end")]
fn the_kept_sample_of_format_1_still_opens() {
    let (_watchdog, runtime) =
        (watchdog(), test_helpers::patient().backend(Backend::Embedded).build().unwrap());
    let peer = Peer::load(&runtime, &attest_enclave::ENCLAVE);
    let opened = unseal(&peer, SIGNER, include_bytes!("format-1.sealed"));
    assert_eq!(opened, Ok(b"Sealed by product 7 at security version 1.".into()));
}
