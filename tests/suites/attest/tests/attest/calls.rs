//! Calls over a link, under a host that only watches.

use attest_enclave::Step::*;
use attest_suite::{runtime, Peer, RegionScanner};
use fastsgx::{EnclaveId, Filter, Handle};
use test_helpers::{assert_says, until, watchdog, PATIENCE};

#[test]
fn the_same_typed_handle_works_encrypted_and_no_secret_reaches_the_region() {
    let (_watchdog, (runtime, near, far)) = (watchdog(), Peer::pair());
    assert_eq!(near.step(Bump(u64::MAX)), Ok(0));
    for len in (0..140).chain([1000, 4096, 300_000]) {
        assert_eq!(near.step(Echo(len)), Ok(7), "{len} bytes");
        assert_eq!(near.step(PublicEcho(len)), Ok(7), "{len} bytes");
    }
    let scanner = RegionScanner::on(&runtime);
    assert!(!scanner.sees_a_secret());
    near.client.adopt(Some(far.server.clone())).wait().unwrap();
    assert_eq!(near.step(PublicEcho(1000)), Ok(0));
    assert!(!scanner.sees_a_secret());
    far.server.public_echo(attest_enclave::secret(1000)).wait().unwrap();
    assert!(scanner.sees_a_secret(), "the search cannot find a plain call");
}

#[test]
fn a_spawn_is_encrypted_and_its_handle_is_attested_and_owns_the_actor() {
    let (_watchdog, (runtime, near, far)) = (watchdog(), Peer::pair());
    for len in [16, 5000] {
        let copy = near.client.connect(far.enclave.id(), Some(len)).wait().unwrap().unwrap();
        assert_eq!(near.step(Bump(4)), Ok(5));
        assert_eq!(copy.stats().unwrap().errors, 0);
        near.client.adopt(None).wait().unwrap();
        until("the actor has stopped", || copy.stats().is_none());
    }
    assert!(!RegionScanner::on(&runtime).sees_a_secret());
}

#[test]
fn a_copy_of_an_attested_handle_is_refused_until_it_is_attested() {
    let (_watchdog, (runtime, near, far)) = (watchdog(), Peer::pair());
    let copy = near.client.connect(far.enclave.id(), None).wait().unwrap().unwrap();
    near.client.adopt(Some(copy.clone())).wait().unwrap();
    assert_says(
        near.step(PublicEcho(1000)).unwrap_err(),
        &["Server::public_echo", "attested link"],
    );
    assert!(!RegionScanner::on(&runtime).sees_a_secret());
    near.client.attest(copy, attest_enclave::PolicySpec::OwnSigner).wait().unwrap().unwrap();
    assert_eq!(near.step(PublicEcho(1000)), Ok(7));
}

#[test]
fn calls_that_were_told_survive_a_full_mailbox_and_the_drop_of_their_link() {
    let (_watchdog, (_runtime, near, far)) = (watchdog(), Peer::pair());
    let told = far.holding(|| {
        let told = Vec::from_iter((0..60).map(|word| near.step(Note(word))));
        assert!(told.iter().all(Result::is_ok));
        let told =
            Vec::from_iter((60..120).map(|word| near.client.step(Note(word)).start().unwrap()));
        until("the mailbox is full", || far.server.stats().unwrap().depth >= 64);
        told
    });
    told.into_iter().for_each(|step| assert_eq!(step.wait(), Ok(Ok(0))));
    far.holding(|| {
        near.step(Note(120)).unwrap();
        near.client.adopt(None).wait().unwrap();
    });
    assert_eq!(far.notes(), Vec::from_iter(0..=120));
}

#[test]
fn calls_that_were_told_outlive_their_senders_enclave() {
    let (_watchdog, (_runtime, near, far)) = (watchdog(), Peer::pair());
    far.holding(|| {
        (0..10).for_each(|word| _ = near.step(Note(word)).unwrap());
        near.enclave.unload().unwrap();
    });
    assert_eq!(far.notes(), Vec::from_iter(0..10));
}

#[test]
fn many_workers_share_one_link_and_each_call_runs_once() {
    let (_watchdog, (_runtime, near, far)) = (watchdog(), Peer::pair());
    [&near, &far].iter().for_each(|peer| peer.enclave.set_workers(4..=4).unwrap());
    near.step(BumpFromTasks(100, 40)).unwrap();
    let mut notes = far.notes();
    notes.sort_unstable();
    assert_eq!(notes, Vec::from_iter(0..4000));
}

#[test]
fn a_worker_makes_a_link_and_fills_a_mailbox_with_blocking_calls() {
    let (_watchdog, (runtime, near, far)) = (watchdog(), Peer::pair());
    near.enclave.new_worker().unwrap();
    let mut me = runtime.worker().unwrap();
    far.holding(|| {
        me.send(near.enclave.id(), far.enclave.id().get().into(), 500).unwrap();
        until("the mailbox is full", || far.server.stats().unwrap().depth >= 64);
    });
    assert_eq!(me.recv_timeout(Filter::ANY, PATIENCE).unwrap().word, 500);
    assert_eq!(far.notes(), Vec::from_iter(0..500));
}

#[test]
fn a_call_that_is_given_up_leaves_its_link_open() {
    let (_watchdog, (_runtime, near, far)) = (watchdog(), Peer::pair());
    far.holding(|| {
        near.step(Start(1)).unwrap();
        assert_says(near.step(Collect(1)).unwrap_err(), &["timed out"]);
    });
    assert_eq!(near.step(Bump(2)), Ok(3));
    assert_eq!(far.notes(), [1, 2]);
}

#[test]
fn a_cycle_of_shared_handlers_completes_over_links_with_one_worker_each() {
    let (_watchdog, (_runtime, near, far)) = (watchdog(), Peer::pair());
    [&near, &far].iter().for_each(|peer| peer.enclave.set_workers(1..=1).unwrap());
    let ring = [&far, &near, &far, &near].map(|peer| peer.server.clone());
    assert_eq!(near.step(Bounce(ring.into())), Ok(4));
}

#[test]
fn a_caller_is_passed_on_within_its_enclave_and_the_forwarder_calls_as_itself_beyond() {
    let (_watchdog, runtime) = (watchdog(), runtime());
    let caller = Peer::load(&runtime, &attest_other_product_enclave::ENCLAVE);
    let [first, second] = [(); 2].map(|()| Peer::load(&runtime, &attest_enclave::ENCLAVE));
    caller.link(&first);
    assert_eq!(caller.step(Pass(first.server.clone(), false)), Ok(8));
    assert_eq!(caller.step(ForwardPublic(first.server.clone())), Ok(8));
    assert_eq!(caller.step(Pass(second.server.clone(), true)), Ok(7));
    for step in [Pass(second.server.clone(), false), ForwardPublic(second.server.clone())] {
        caller.link(&first);
        assert_says(caller.step(step).unwrap_err(), &["attested link"]);
    }
    assert!(!RegionScanner::on(&runtime).sees_a_secret());
}

#[test]
fn a_link_ends_with_its_enclave_and_a_reload_gets_new_keys() {
    let (_watchdog, (runtime, near, mut far)) = (watchdog(), Peer::pair());
    let (scanner, mut seen) = (RegionScanner::on(&runtime), Vec::new());
    for _ in 0..3 {
        // The same link number, count and arguments each time.
        let [call] =
            far.holding(|| scanner.calls(|| _ = near.step(Note(0))).map(|slot| slot.body()));
        assert!(seen.iter().all(|old: &attest_suite::Body| old[1] == call[1] && old[2] != call[2]));
        seen.push(call);
        far.enclave.unload().unwrap();
        assert_says(near.step(Bump(0)).unwrap_err(), &["unloaded"]);
        far = Peer::load(&runtime, &attest_enclave::ENCLAVE);
        near.link(&far);
    }
    let nowhere = near.client.connect(EnclaveId::HOST, None).wait().unwrap();
    assert_says(nowhere.unwrap_err(), &["accepts no links"]);
}
