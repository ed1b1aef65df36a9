//! Enclaves on two machines, each of which verifies the other.

use fastsgx::{Failure, Filter};
use fastsgx_client::{Connect, Error, Objection, Refusal, Verifier};
use remote_enclave::store::{StoreRef, SECRET};
use remote_enclave::{Setup, Trust};
use test_helpers::{assert_says, failure};

use crate::fixture::{body, contains, loopback, request, Get, Machine};
use crate::trust::StaleQuotes;

fn accepting(clients: Trust) -> Setup {
    Setup { clients, ..Setup::default() }
}

#[test]
fn a_key_moves_to_a_second_machine_and_is_sealed_there() {
    let (first, second) = (Machine::new(), Machine::new());
    second
        .service
        .connect(&first.serve(accepting(Trust::OwnSigner)), Trust::OwnSigner)
        .get()
        .unwrap();
    let (who, sealed) = second.service.fetch().get().unwrap();
    assert_eq!(who, "product 18, attested");
    drop(first);
    assert!(!contains(&sealed, SECRET));
    assert_eq!(second.service.unseal(&sealed).get().unwrap(), SECRET);
}

#[test]
fn an_enclave_tells_forwards_and_blocks_through_a_remote_handle() {
    let (first, second) = (Machine::new(), Machine::new());
    second.service.connect(&first.serve(Setup::default()), Trust::OwnSigner).get().unwrap();
    assert!(second.service.push_and_forward(2000).get().into_iter().eq(0..2000));
    assert_eq!(failure(second.service.wait_in_handler().get()), Failure::WouldBlock);
    let (_worker, mut me) =
        (second.enclave.new_worker().unwrap(), second.runtime.worker().unwrap());
    me.send(second.enclave.id(), 1, 0).unwrap();
    assert_eq!(me.recv(Filter::ANY).unwrap().word, 2000);
    // This server asked for no certificate, so even an enclave is nobody to it.
    assert_says(second.service.fetch().get().unwrap_err(), &["needs an attested link"]);
}

#[test]
fn each_end_refuses_an_enclave_that_its_policy_does_not_name() {
    let (first, second) = (Machine::new(), Machine::new());
    let by_client =
        second.service.connect(&first.serve(Setup::default()), Trust::OtherProduct).get();
    assert_eq!(by_client, Err(Error::Untrusted(Refusal::Policy(Objection::ProductId))));
    let by_server = second
        .service
        .connect(&first.serve(accepting(Trust::OtherProduct)), Trust::OwnSigner)
        .get();
    assert_says(by_server.unwrap_err(), &["refuses this side's certificate"]);
}

#[test]
fn a_server_for_enclaves_refuses_a_client_that_is_none_or_is_not_fresh() {
    let first = Machine::new();
    let address = first.serve(accepting(Trust::OwnSigner));
    let program = StoreRef::connect(&address, Verifier::any_test_enclave());
    assert_says(program.unwrap_err(), &["CertificateRequired"]);
    let unquoted =
        Machine::without_quotes(loopback()).service.connect(&address, Trust::OwnSigner).get();
    assert_eq!(unquoted, Err(Error::NoQuotes));
    let stale =
        Machine::on(StaleQuotes::default()).service.connect(&address, Trust::OwnSigner).get();
    assert_eq!(stale, Err(Error::Truncated));
}

#[test]
fn two_enclaves_exchange_bytes_and_each_knows_the_other() {
    let (first, second) = (Machine::new(), Machine::new());
    let address = first.serve_http(Trust::OwnSigner);
    let ask =
        |path| second.service.request(&address, Trust::OwnSigner, &request(path)).get().unwrap();
    assert_eq!(body(&ask("/")), b"product 18");
    assert!(body(&ask("/down/1000000")) == &remote_enclave::http::period().repeat(16)[..1_000_000]);
}
