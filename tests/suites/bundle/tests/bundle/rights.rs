//! A graph has its sender's rights, and no more.

use std::sync::atomic::Ordering::Relaxed;

use bundle_enclave::restricted::{secret, ClientRef, RestrictedRef};
use fastsgx_bundle::__private::request_of;
use fastsgx_bundle::{Builder, Flaw};
use test_helpers::assert_says;
use test_helpers::os::Region;

use crate::forged::{assert_refused, send};
use crate::{flaw, Fixture};

#[test]
fn the_host_cannot_reach_a_restricted_method_through_a_graph() {
    let (fixture, g) = (Fixture::new(), Builder::<RestrictedRef>::new());
    let restricted = RestrictedRef::lookup(&fixture.enclave).unwrap();
    let count = g.actor().count();
    assert_eq!(g.build((), count).unwrap().run(&restricted).wait(), Ok(1));

    let graph = g.build((), g.actor().invert(count)).unwrap();
    assert_eq!(flaw(graph.run(&restricted).wait()), Flaw::NotAttested);
    assert_refused(send(&restricted, true, request_of(&graph)), Flaw::NotAttested);
    assert_eq!(restricted.count().wait(), Ok(2));
}

#[test]
fn a_graph_between_enclaves_runs_and_never_shows_in_the_region() {
    let fixture = Fixture::new();
    let (restricted, region) =
        (RestrictedRef::lookup(&fixture.enclave).unwrap(), Region::of(&fixture.runtime));
    let client =
        ClientRef::spawn(&fixture.runtime.load(&bundle_enclave::ENCLAVE).unwrap()).unwrap();
    let shows = |word: u64| {
        let pages = region.resident_pages();
        let words = pages.iter().flat_map(|page| page.iter());
        let bytes = Vec::from_iter(words.flat_map(|word| word.load(Relaxed).to_le_bytes()));
        bytes.windows(8).any(|bytes| bytes == word.to_le_bytes())
    };
    assert_eq!(client.invert_all(restricted.clone(), true, 77).wait(), Ok(Ok(true)));
    assert_eq!(client.flip_all(restricted.clone(), 77).wait(), Ok(true));
    let refusal = client.invert_all(restricted, false, 77).wait().unwrap().unwrap_err();
    assert_says(&refusal, &["`invert`", "attested link"]);
    let word = secret(77).nth(30).unwrap();
    assert!(!shows(word) && !shows(!word));

    // The same search does find the input of a plain graph.
    let g = Builder::<bundle_enclave::calculator::CalculatorRef>::new();
    let words = g.list::<u64>();
    g.build(words, ())
        .unwrap()
        .run(&fixture.calculator(), Vec::from_iter(secret(77)))
        .wait()
        .unwrap();
    assert!(shows(word));
}
