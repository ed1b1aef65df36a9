//! The service, as its clients and its operator see it.

mod harness;

use ed25519_compact::{PublicKey, Signature};
use fastsgx::{Error, Failure};
use harness::Service;
use std::fs;
use tempfile::{tempdir, TempDir};

fn fresh() -> (TempDir, Service) {
    let folder = tempdir().unwrap();
    let service = Service::start(folder.path()).unwrap();
    (folder, service)
}

#[test]
fn a_signature_verifies() {
    let (_folder, service) = fresh();
    let key = PublicKey::new(service.bytes("key\n"));
    let signature = Signature::new(service.bytes("sign pay 1000 to alice\n"));
    assert!(key.verify(b"pay 1000 to alice", &signature).is_ok());
    assert!(key.verify(b"pay 1000 to bob", &signature).is_err());
}

#[test]
fn the_policy_refuses() {
    let (_folder, service) = fresh();
    assert_eq!(service.ask("sign pay 1001 to bob\n"), "error refused: the amount is over 1000\n");
    for message in ["", "hello", "pay -1 to bob", "pay 1 to ", "pay 1 to bob and 9999 to eve"] {
        let reply = service.ask(format!("sign {message}\n"));
        assert_eq!(reply, "error refused: the message is not `pay AMOUNT to NAME`\n");
    }
}

#[test]
fn the_host_cannot_ask_the_policy() {
    let runtime = fastsgx_host::Runtime::from_env().unwrap();
    let policy = runtime.load(&signer_policy::ENCLAVE).unwrap();
    let rules = signer_policy::RulesRef::spawn(&policy);
    assert!(matches!(rules, Err(Error::Call { failure: Failure::NotAttested, .. })));
}

#[test]
fn the_key_survives_a_restart() {
    let (folder, service) = fresh();
    let key: [u8; 32] = service.bytes("key\n");
    drop(service);
    assert_eq!(Service::start(folder.path()).unwrap().bytes("key\n"), key);
    assert_ne!(fresh().1.bytes("key\n"), key);
}

#[test]
fn the_log_holds_every_decision_across_a_crash() {
    let (folder, service) = fresh();
    let log = folder.path().join("audit.log");
    service.ask("sign pay 5 to alice\nkey\nsign a\rb\n");
    drop(service);
    fs::write(&log, fs::read_to_string(&log).unwrap() + "cut sho").unwrap();
    Service::start(folder.path()).unwrap().ask("sign pay 6 to bob\n");

    let expected = r#"started
signed "pay 5 to alice"
refused "a\rb": the message is not `pay AMOUNT to NAME`
cut sho
started
signed "pay 6 to bob"
"#;
    assert_eq!(fs::read_to_string(log).unwrap(), expected);
}

#[test]
fn nothing_is_signed_without_a_record() {
    let (folder, service) = fresh();
    let log = folder.path().join("audit.log");
    fs::remove_file(&log).unwrap();
    fs::create_dir(&log).unwrap();
    assert!(service.ask("sign pay 5 to alice\n").starts_with("error cannot write audit.log"));
}

#[test]
fn a_damaged_or_missing_key_is_never_replaced() {
    let (folder, _) = fresh();
    let path = folder.path().join("key.sealed");
    let good = fs::read(&path).unwrap();
    let mut flipped = good.clone();
    *flipped.last_mut().unwrap() ^= 1;

    for damaged in [flipped, good[..50].to_vec(), vec![], [good, vec![0; 5000]].concat()] {
        fs::write(&path, &damaged).unwrap();
        let error = Service::start(folder.path()).unwrap_err();
        assert!(error.contains("cannot use key.sealed"), "{error}");
        assert_eq!(fs::read(&path).unwrap(), damaged);
    }
    fs::remove_file(&path).unwrap();
    assert!(Service::start(folder.path()).unwrap_err().contains("key.sealed is missing"));
    assert!(!path.exists());
}

#[test]
fn a_folder_that_is_missing_or_in_use_is_refused() {
    let (folder, _service) = fresh();
    assert!(Service::start(folder.path()).unwrap_err().contains("cannot lock"));
    assert!(Service::start(&folder.path().join("typo")).unwrap_err().contains("cannot open"));
}

#[test]
fn bad_requests_get_errors_and_sign_nothing() {
    let (folder, service) = fresh();
    for request in ["\n", "sign\n", "key please\n", "GET / HTTP/1.1\r\n"] {
        assert_eq!(service.ask(request), "error send `key` or `sign MESSAGE`\n");
    }
    for request in ["sign pay 5 to ali".into(), "a".repeat(100_000) + "\n"] {
        assert_eq!(service.ask(request), "error a line must end within 1024 bytes\n");
    }
    let long = format!("sign pay 5 to {}\n", "a".repeat(300));
    assert_eq!(service.ask(long), "error the message is over 256 bytes\n");
    assert!(service.ask(b"sign \xff\nkey\r\n").starts_with("error the request is not UTF-8\nok "));
    assert_eq!(fs::read_to_string(folder.path().join("audit.log")).unwrap(), "started\n");
}
