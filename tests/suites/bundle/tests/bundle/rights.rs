//! A graph has its sender's rights, and no more.

use std::sync::atomic::Ordering::Relaxed;

use bundle_enclave::safe::{secret, AgentRef, SafeRef};
use fastsgx_bundle::__private::request_of;
use fastsgx_bundle::{Builder, Flaw};
use test_helpers::assert_says;
use test_helpers::os::Region;

use crate::forged::{assert_refused, send};
use crate::{flaw, Rig};

#[test]
fn the_host_cannot_reach_a_restricted_method_through_a_graph() {
    let (rig, g) = (Rig::new(), Builder::<SafeRef>::new());
    let safe = SafeRef::lookup(&rig.enclave).unwrap();
    let knock = g.actor().knock();
    assert_eq!(g.build((), knock).unwrap().run(&safe).wait(), Ok(1));

    let graph = g.build((), g.actor().open(knock)).unwrap();
    assert_eq!(flaw(graph.run(&safe).wait()), Flaw::NotAttested);
    assert_refused(send(&safe, true, request_of(&graph)), Flaw::NotAttested);
    assert_eq!(safe.knock().wait(), Ok(2));
}

#[test]
fn a_graph_through_an_attested_handle_runs_and_never_shows_in_the_region() {
    let rig = Rig::new();
    let (safe, region) = (SafeRef::lookup(&rig.enclave).unwrap(), Region::of(&rig.runtime));
    let agent = AgentRef::spawn(&rig.runtime.load(&bundle_enclave::ENCLAVE).unwrap()).unwrap();
    let shows = |word: u64| {
        let pages = region.resident_pages();
        let words = pages.iter().flat_map(|page| page.iter());
        let bytes = Vec::from_iter(words.flat_map(|word| word.load(Relaxed).to_le_bytes()));
        bytes.windows(8).any(|bytes| bytes == word.to_le_bytes())
    };
    assert_eq!(agent.raid(safe.clone(), true, 77).wait(), Ok(Ok(true)));
    let refusal = agent.raid(safe, false, 77).wait().unwrap().unwrap_err();
    assert_says(&refusal, &["`open`", "attested link"]);
    let word = secret(77).nth(30).unwrap();
    assert!(!shows(word) && !shows(!word));

    // The same search does find the input of a plain graph.
    let g = Builder::<bundle_enclave::lab::LabRef>::new();
    let words = g.list::<u64>();
    g.build(words, ()).unwrap().run(&rig.lab(), Vec::from_iter(secret(77))).wait().unwrap();
    assert!(shows(word));
}
