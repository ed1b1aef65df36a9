//! Identities, reports, random bytes and policies.

use attest_enclave::Wish;
use attest_suite::{runtime, Post};
use fastsgx_host::Backend;
use test_helpers::{assert_says, watchdog};

#[test]
fn each_side_refuses_the_wrong_measurement_signer_product_or_version_and_a_debug_enclave() {
    let (_dog, runtime) = (watchdog(), runtime());
    let [near, far] = [(); 2].map(|()| Post::load(&runtime, &attest_enclave::ENCLAVE));
    let who @ (measurement, signer, 7, 2, true) = far.who() else { panic!("{:?}", far.who()) };
    for wish in [Wish::Enclave(measurement), Wish::Signer(signer, 7, 2), Wish::Signer(signer, 7, 0)]
    {
        far.agent.accept(vec![Wish::Enclave([0; 32]), wish]).wait().unwrap();
        assert_eq!(near.attest(&far, wish), Ok(who));
    }
    for (wish, cause) in [
        (Wish::Enclave(signer), "measurement"),
        (Wish::Signer(measurement, 7, 2), "signer"),
        (Wish::Signer(signer, 8, 2), "product-id"),
        (Wish::Signer(signer, 7, 3), "security-version"),
        (Wish::Production, "debug enclave"),
    ] {
        far.agent.accept(vec![Wish::Family]).wait().unwrap();
        assert_says(near.attest(&far, wish).unwrap_err(), &["is not trusted", cause]);
        far.agent.accept(vec![wish]).wait().unwrap();
        assert_says(near.attest(&far, Wish::Family).unwrap_err(), &["refuses this one", cause]);
    }
    far.agent.accept(vec![]).wait().unwrap();
    assert_says(near.attest(&far, Wish::Family).unwrap_err(), &["refuses this one"]);
}

#[test]
fn a_report_proves_its_maker_and_its_data_to_its_target_alone() {
    let (_dog, runtime) = (watchdog(), runtime());
    let [maker, target] = [&attest_older_version_enclave::ENCLAVE, &attest_enclave::ENCLAVE]
        .map(|image| Post::load(&runtime, image));
    let (ours, theirs) = (maker.who(), target.who());
    assert!(ours.0 != theirs.0 && ours.1 == theirs.1 && ours.3 == 1);
    let report = maker
        .agent
        .report(target.agent.identity().wait().unwrap().1, [9; 64])
        .wait()
        .unwrap()
        .unwrap();
    assert_eq!(target.agent.verify(report).wait(), Ok(Ok((ours, [9; 64]))));
    assert_says(maker.agent.verify(report).wait().unwrap().unwrap_err(), &["forged"]);
    for place in 0..report.len() {
        let mut altered = report;
        altered[place] ^= 1;
        assert!(target.agent.verify(altered).wait().unwrap().is_err(), "byte {place}");
    }
}

#[test]
#[cfg_attr(built_for_hardware, ignore = "needs the embedded back end")]
fn an_embedded_identity_satisfies_no_real_enclave() {
    let (_dog, real) = (watchdog(), runtime());
    let embedded = test_helpers::patient().backend(Backend::Embedded).build().unwrap();
    let [target, maker] =
        [&real, &embedded].map(|runtime| Post::load(runtime, &attest_enclave::ENCLAVE));
    let report = maker
        .agent
        .report(target.agent.identity().wait().unwrap().1, [0; 64])
        .wait()
        .unwrap()
        .unwrap();
    let accepted = target.agent.verify(report).wait().unwrap().is_ok();
    assert_eq!(accepted, real.backend() == Backend::Embedded);
}

#[test]
fn random_bytes_fill_any_length_and_the_host_gets_none() {
    let (_dog, runtime) = (watchdog(), runtime());
    let post = Post::load(&runtime, &attest_enclave::ENCLAVE);
    assert_eq!(post.agent.random(0).wait(), Ok(vec![]));
    let bytes = post.agent.random(10_001).wait().unwrap();
    assert!(
        bytes.windows(16).all(|run| run != [0; 16]) && (0..=255).all(|byte| bytes.contains(&byte))
    );
    assert_ne!(post.agent.random(10_001).wait(), Ok(bytes));
    assert!(fastsgx_attest::random(&mut [0]).is_err() && fastsgx_attest::identity().is_err());
}
