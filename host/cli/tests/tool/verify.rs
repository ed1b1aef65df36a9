//! `cargo fastsgx verify`, on an embedded enclave.

use std::fs;
use std::net::TcpListener;

use fastsgx_client::Certificate;
use fastsgx_host::Backend;
use fastsgx_host_io::{Addresses, Grants};
use fastsgx_host_quote::__private::{serve, TestPlatform};
use remote_enclave::{ServiceRef, Setup};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::CertificateDer;

use crate::run::{assert_has, tool, Run};

#[test]
fn it_says_who_an_enclave_is_and_each_flag_that_it_takes_to_accept_it() {
    let runtime = test_helpers::patient().backend(Backend::Embedded).build().unwrap();
    let enclave = runtime.load(&remote_enclave::ENCLAVE).unwrap();
    let grants = Grants::new().listen(Addresses::any_port([127, 0, 0, 1]));
    fastsgx_host_io::serve(&runtime, &enclave, grants).unwrap();
    let (status, advisories) = ("OutOfDate", &["INTEL-SA-00615"]);
    serve(&runtime, TestPlatform { status, advisories, ..TestPlatform::default() }).unwrap();
    let service = ServiceRef::spawn(&enclave).unwrap();
    let address =
        format!("127.0.0.1:{}", service.expose(Setup::default()).wait().unwrap().unwrap());
    let folder = tempfile::tempdir().unwrap();
    let verify = |line: &str| {
        let mut command = tool();
        command.arg("verify").args(line.split(' ')).current_dir(folder.path());
        command
    };

    let (mut flags, mut output) = (String::new(), verify(&address).fails());
    assert_has(&output, "under the test root, which proves nothing");
    assert_has(&output, "product-id        18\nsecurity-version  2\nkind              debug\nplatform          OutOfDate");
    while let Some((_, advice)) = output.split_once("For this command, that is `") {
        flags = format!("{flags} {}", advice.split_once('`').unwrap().0);
        assert!(flags.len() < 200, "{output}");
        output = verify(&format!("{address}{flags}")).fails();
    }
    assert_eq!(
        flags,
        " --trust-test-root --allow-debug --allow-out-of-date --accept-advisory INTEL-SA-00615"
    );
    assert_has(&output, "nothing says that it is the enclave you want");

    // The sample is of another product, and of a later security version.
    let mut identity: serde_json::Value =
        serde_json::from_str(include_str!("identity-1.json")).unwrap();
    let with_identity = |identity: &serde_json::Value, place: &str| {
        fs::write(folder.path().join("id.json"), identity.to_string()).unwrap();
        verify(&format!("{place}{flags} --identity id.json --save saved.crt"))
    };
    identity["mrsigner"] = output.split_once("MRSIGNER").unwrap().1.trim_start()[..64].into();
    for (field, right) in [("product_id", 18), ("security_version", 2)] {
        assert_has(&with_identity(&identity, &address).fails(), "Not accepted");
        assert!(!folder.path().join("saved.crt").exists());
        identity[field] = right.into();
    }
    assert_has(&with_identity(&identity, &address).succeeds(), "\nAccepted");
    assert_has(&with_identity(&identity, &address).arg("--exact").fails(), "Not accepted");

    let der = CertificateDer::from_pem_file(folder.path().join("saved.crt")).unwrap();
    assert_eq!(Certificate::parse(&der).unwrap().claimed_identity().product_id, 18);
    fs::write(folder.path().join("saved.der"), der).unwrap();
    for file in ["saved.crt", "saved.der"] {
        with_identity(&identity, file).succeeds();
        let late = with_identity(&identity, file).args(["--at", "2099-01-01T00:00:00Z"]).fails();
        assert_has(&late, "NOT VERIFIED");
        assert_has(&late, "had expired by 2099-01-01");
    }
    verify("id.json").refuses("holds no certificate", "give DER, or PEM");
    verify("saved.der --identity saved.crt").refuses("no identity file", "NAME.identity.json");
    verify("https://localhost").refuses("no such file", "write it as");
}

#[test]
fn a_server_that_speaks_no_tls_is_named() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || drop(listener.accept()));
    tool().args(["verify", &address]).refuses("127.0.0.1", "TLS 1.3 handshake");
}
