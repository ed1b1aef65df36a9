//! Identities, reports, random bytes and policies.

use attest_enclave::PolicySpec;
use attest_suite::{runtime, Peer};
use fastsgx_host::Backend;
use test_helpers::{assert_says, watchdog};

#[test]
fn each_side_refuses_the_wrong_measurement_signer_product_or_version_and_a_debug_enclave() {
    let (_watchdog, runtime) = (watchdog(), runtime());
    let [near, far] = [(); 2].map(|()| Peer::load(&runtime, &attest_enclave::ENCLAVE));
    let identity_fields @ (measurement, signer, 7, 2, true) = far.identity_fields() else {
        panic!("{:?}", far.identity_fields())
    };
    for policy in [
        PolicySpec::Enclave(measurement),
        PolicySpec::Signer(signer, 7, 2),
        PolicySpec::Signer(signer, 7, 0),
    ] {
        far.client.accept(vec![PolicySpec::Enclave([0; 32]), policy]).wait().unwrap();
        assert_eq!(near.attest(&far, policy), Ok(identity_fields));
    }
    for (policy, cause) in [
        (PolicySpec::Enclave(signer), "measurement"),
        (PolicySpec::Signer(measurement, 7, 2), "signer"),
        (PolicySpec::Signer(signer, 8, 2), "product-id"),
        (PolicySpec::Signer(signer, 7, 3), "security-version"),
        (PolicySpec::Production, "debug enclave"),
    ] {
        far.client.accept(vec![PolicySpec::OwnSigner]).wait().unwrap();
        assert_says(near.attest(&far, policy).unwrap_err(), &["is not trusted", cause]);
        far.client.accept(vec![policy]).wait().unwrap();
        assert_says(
            near.attest(&far, PolicySpec::OwnSigner).unwrap_err(),
            &["refuses this one", cause],
        );
    }
    far.client.accept(vec![]).wait().unwrap();
    assert_says(near.attest(&far, PolicySpec::OwnSigner).unwrap_err(), &["refuses this one"]);
}

#[test]
fn a_report_proves_its_maker_and_its_data_to_its_target_alone() {
    let (_watchdog, runtime) = (watchdog(), runtime());
    let [maker, target] = [&attest_older_version_enclave::ENCLAVE, &attest_enclave::ENCLAVE]
        .map(|image| Peer::load(&runtime, image));
    let (ours, theirs) = (maker.identity_fields(), target.identity_fields());
    assert!(ours.0 != theirs.0 && ours.1 == theirs.1 && ours.3 == 1);
    let report = maker
        .client
        .report(target.client.identity().wait().unwrap().1, [9; 64])
        .wait()
        .unwrap()
        .unwrap();
    assert_eq!(target.client.verify(report).wait(), Ok(Ok((ours, [9; 64]))));
    assert_says(maker.client.verify(report).wait().unwrap().unwrap_err(), &["forged"]);
    for index in 0..report.len() {
        let mut altered = report;
        altered[index] ^= 1;
        assert!(target.client.verify(altered).wait().unwrap().is_err(), "byte {index}");
    }
}

#[test]
#[cfg_attr(built_for_hardware, ignore = "needs the embedded back end")]
fn an_embedded_identity_satisfies_no_real_enclave() {
    let (_watchdog, real) = (watchdog(), runtime());
    let embedded = test_helpers::patient().backend(Backend::Embedded).build().unwrap();
    let [target, maker] =
        [&real, &embedded].map(|runtime| Peer::load(runtime, &attest_enclave::ENCLAVE));
    let report = maker
        .client
        .report(target.client.identity().wait().unwrap().1, [0; 64])
        .wait()
        .unwrap()
        .unwrap();
    let accepted = target.client.verify(report).wait().unwrap().is_ok();
    assert_eq!(accepted, real.backend() == Backend::Embedded);
}

#[test]
fn random_bytes_fill_any_length_and_the_host_gets_none() {
    let (_watchdog, runtime) = (watchdog(), runtime());
    let peer = Peer::load(&runtime, &attest_enclave::ENCLAVE);
    assert_eq!(peer.client.random(0).wait(), Ok(vec![]));
    let bytes = peer.client.random(10_001).wait().unwrap();
    assert!(
        bytes.windows(16).all(|run| run != [0; 16]) && (0..=255).all(|byte| bytes.contains(&byte))
    );
    assert_ne!(peer.client.random(10_001).wait(), Ok(bytes));
    assert!(fastsgx_attest::random(&mut [0]).is_err() && fastsgx_attest::identity().is_err());
}
