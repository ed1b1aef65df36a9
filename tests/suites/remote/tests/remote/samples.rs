//! Quotes and certificates that other projects made on real hardware. `build.rs` says where they are.

use std::fs;
use std::path::Path;
use std::time::Duration;

use fastsgx_client::{
    Attestation, Certificate, Collateral, Objection, Policy, Refusal, Root, Verifier,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::CertificateDer;
use test_helpers::assert_says;

use crate::fixture::{now, Get, Machine};

/// 1 July 2025, when the collateral of the first sample was valid.
const ITS_DAY: Duration = Duration::from_secs(1_751_328_000);
const ADVISORIES: [&str; 2] = ["INTEL-SA-00289", "INTEL-SA-00615"];

fn read(file: &str) -> Vec<u8> {
    fs::read(Path::new(env!("SAMPLES")).join(file)).unwrap()
}

/// Reads the layout of `dcap-qvl`.
fn collateral(file: &str) -> Collateral {
    let json: serde_json::Value = serde_json::from_slice(&read(file)).unwrap();
    let text = |name: &str| json[name].as_str().unwrap().to_owned();
    let signed = |key, name| {
        format!(
            r#"{{"{key}":{},"signature":"{}"}}"#,
            text(name),
            text(&format!("{name}_signature"))
        )
    };
    Collateral {
        tcb_info: signed("tcbInfo", "tcb_info"),
        tcb_info_issuer_chain: text("tcb_info_issuer_chain"),
        pck_crl: hex::decode(text("pck_crl")).unwrap(),
        root_ca_crl: hex::decode(text("root_ca_crl")).unwrap(),
        pck_crl_issuer_chain: text("pck_crl_issuer_chain"),
        qe_identity: signed("enclaveIdentity", "qe_identity"),
        qe_identity_issuer_chain: text("qe_identity_issuer_chain"),
    }
}

fn real() -> (Vec<u8>, Collateral) {
    (read("dcap-qvl/sgx_quote"), collateral("dcap-qvl/sgx_quote_collateral.json"))
}

fn accepting(policy: Policy) -> Verifier {
    ADVISORIES.into_iter().fold(Verifier::new(policy), Verifier::accept_advisory)
}

#[test]
#[cfg_attr(not(samples), ignore = "needs the samples from real hardware")]
fn a_real_quote_verifies_on_its_day_and_only_under_the_right_policy() {
    let (quote, collateral) = real();
    let verify = |verifier: Verifier, time| verifier.verify_quote(&quote, &collateral, time);
    let found = Attestation::of(&quote, &collateral, ITS_DAY).unwrap();
    assert_eq!((found.root, &*found.status), (Root::Intel, "ConfigurationAndSWHardeningNeeded"));
    assert!(found.advisories == ADVISORIES && !found.identity.debug);
    assert_eq!(collateral.expires(), Ok(*found.valid.end()));
    let id = found.identity;
    let policy = Policy::signer(id.signer, id.product_id, id.security_version);
    assert_eq!(verify(accepting(policy), ITS_DAY), Ok(found));

    let advice = r#".accept_advisory("INTEL-SA-00289").accept_advisory("INTEL-SA-00615")"#;
    assert_says(verify(policy.into(), ITS_DAY).unwrap_err(), &[advice]);
    assert!(matches!(verify(accepting(policy), now()), Err(Refusal::Expired(_))));
    assert_eq!(verify(Verifier::any_test_enclave(), ITS_DAY), Err(Refusal::NotATestEnclave));
    for (wrong, objection) in [
        (Policy::enclave(id.signer), Objection::Measurement),
        (Policy::signer(id.measurement, id.product_id, 0), Objection::Signer),
        (policy.product_id(id.product_id + 1), Objection::ProductId),
        (policy.min_security_version(id.security_version + 1), Objection::SecurityVersion),
    ] {
        assert_eq!(verify(accepting(wrong), ITS_DAY), Err(Refusal::Policy(objection)));
    }
}

#[test]
#[cfg_attr(not(samples), ignore = "needs the samples from real hardware")]
fn a_real_quote_is_refused_with_any_field_or_signature_altered() {
    // Where each field starts, from `sgx_quote_3.h` and `sgx_report.h`.
    let header = [0, 2, 4, 8, 10, 12, 28];
    let report = [0, 16, 20, 32, 48, 56, 64, 96, 128, 160, 192, 256, 258, 260, 262, 304, 320, 383];
    let (signatures_and_key, authentication_and_chain) =
        ([432, 436, 468, 500, 532, 948, 980], [1012, 1014, 1046, 1048, 1200, 2500]);
    let reports = report.into_iter().flat_map(|field| [48 + field, 564 + field]);
    let (quote, collateral) = real();
    for offset in
        header.into_iter().chain(reports).chain(signatures_and_key).chain(authentication_and_chain)
    {
        let mut altered = quote.clone();
        altered[offset] ^= 1;
        let refusal = Attestation::of(&altered, &collateral, ITS_DAY).map(drop);
        assert!(
            matches!(
                refusal,
                Err(Refusal::Forged(_) | Refusal::Malformed(_) | Refusal::UnknownRoot)
            ),
            "{offset}: {refusal:?}"
        );
    }

    fn change_signature(document: &mut String) {
        let digit = document.len() - 3;
        let other = if &document[digit..=digit] == "0" { "1" } else { "0" };
        document.replace_range(digit..=digit, other);
    }
    let changes: [fn(&mut Collateral); 9] = [
        |it| it.tcb_info = it.tcb_info.replace("ConfigurationAndSWHardeningNeeded", "UpToDate"),
        |it| it.qe_identity = it.qe_identity.replace("\"isvprodid\":1", "\"isvprodid\":1 "),
        |it| change_signature(&mut it.tcb_info),
        |it| change_signature(&mut it.qe_identity),
        |it| *it.pck_crl.last_mut().unwrap() ^= 1,
        |it| *it.root_ca_crl.last_mut().unwrap() ^= 1,
        |it| it.pck_crl = it.root_ca_crl.clone(),
        |it| it.tcb_info_issuer_chain = it.pck_crl_issuer_chain.clone(),
        |it| it.qe_identity_issuer_chain = it.pck_crl_issuer_chain.clone(),
    ];
    for (number, change) in changes.into_iter().enumerate() {
        let mut altered = collateral.clone();
        change(&mut altered);
        let refusal = Attestation::of(&quote, &altered, ITS_DAY).map(drop);
        assert!(matches!(refusal, Err(Refusal::Forged(_))), "{number}: {refusal:?}");
    }
}

#[test]
#[cfg_attr(not(samples), ignore = "needs the samples from real hardware")]
fn a_quote_whose_collateral_was_never_all_valid_is_refused_on_every_day() {
    let (quote, collateral) =
        (read("mobilecoin/hw_quote.dat"), collateral("mobilecoin/collateral.json"));
    // Each tenth day of 2022 to 2024.
    for day in (19_000..20_100).step_by(10) {
        let refusal = Attestation::of(&quote, &collateral, Duration::from_secs(day * 86_400));
        assert!(
            matches!(refusal, Err(Refusal::Expired(_) | Refusal::NotYetValid(_))),
            "{day}: {refusal:?}"
        );
    }
}

#[test]
#[cfg_attr(not(samples), ignore = "needs the samples from real hardware")]
fn an_enclave_verifies_a_real_quote_and_its_host_cannot_turn_the_clock_back_to_that() {
    let (machine, (quote, collateral)) = (Machine::new(), real());
    let verify = |at| machine.service.verify(&quote, collateral.clone(), ITS_DAY, at).get();
    assert_eq!(verify(Some(ITS_DAY)).unwrap(), "ConfigurationAndSWHardeningNeeded");
    assert_says(verify(None).unwrap_err(), &["had expired by 2026-12-01"]);
}

#[test]
#[cfg_attr(not(samples), ignore = "needs the samples from real hardware")]
fn the_certificates_of_other_runtimes_parse_and_their_keys_are_checked() {
    for name in ["gramine", "intel-sgxsdk", "rats-tls"] {
        let der = CertificateDer::from_pem_slice(&read(&format!("ra-tls-certs/{name}-cert.pem")))
            .unwrap();
        let certificate =
            Certificate::parse(&der).unwrap_or_else(|refusal| panic!("{name}: {refusal}"));
        assert_eq!(certificate.collateral(), Err(Refusal::NoCollateral));
        let policy = Policy::enclave(certificate.claimed_identity().measurement).allow_debug();
        assert_eq!(Verifier::new(policy).verify_certificate(&der, now()), Err(Refusal::KeyNotOwn));

        // Some have their quote twice, in an older extension and then in the standard one.
        let position =
            |part: &[u8]| der.windows(part.len()).rposition(|window| window == part).unwrap();
        let key =
            rustls::server::ParsedCertificate::try_from(&der).unwrap().subject_public_key_info();
        let (last_of_key, report_data) =
            (position(&key) + key.len() - 1, position(certificate.quote()) + 368);
        for offset in [last_of_key, report_data] {
            let mut altered = der.to_vec();
            altered[offset] ^= 1;
            assert_eq!(Certificate::parse(&altered).unwrap_err(), Refusal::KeyNotQuoted, "{name}");
        }
    }
}
