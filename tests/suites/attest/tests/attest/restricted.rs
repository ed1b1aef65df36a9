//! What the host cannot do to an actor that has methods for attested callers.

use attest_enclave::{secret, PolicySpec, ServerRef, Step::*};
use attest_suite::{Peer, RegionScanner};
use fastsgx::__private::host::{Command, ThreadContext};
use fastsgx::__private::testing::{call_encoded, mailbox, Encoded};
use fastsgx::{Failure::NotAttested, Handle, Place};
use fastsgx_host::Runtime;
use test_helpers::{assert_says, failure, until, watchdog};

#[test]
fn the_host_cannot_call_a_restricted_method_and_an_honest_caller_sends_nothing() {
    let (_watchdog, (runtime, near, far)) = (watchdog(), Peer::pair());
    assert_eq!(failure(far.server.echo(secret(1000)).wait()), NotAttested);
    assert_eq!(failure(far.server.note(1).tell()), NotAttested);
    near.client.adopt(Some(far.server.clone())).wait().unwrap();
    assert_says(near.step(Echo(1000)).unwrap_err(), &["Server::echo", "attested link"]);
    assert!(!RegionScanner::on(&runtime).sees_a_secret());

    // The same call, without the caller's own check, straight after an attested one.
    near.link(&far);
    near.step(Bump(1)).unwrap();
    let bump = ServerRef::INTERFACE.methods.iter().find(|method| method.name == "bump").unwrap();
    let forged = call_encoded(&far.server, bump, Encoded::private(vec![2; 8], 8));
    assert_eq!(failure(forged.wait().map(drop)), NotAttested);
    assert_eq!(far.notes(), [1]);
}

/// The same path and constructor, as a host that ignores the restriction would declare them.
mod forged {
    #[fastsgx::interface(path = "attest_enclave::server::Server")]
    pub trait Server {
        fn new(secret: &[u8]) -> Self;
    }
}

#[test]
fn the_host_cannot_spawn_or_stop_a_restricted_actor_and_an_attested_caller_can() {
    let (_watchdog, (_runtime, near, far)) = (watchdog(), Peer::pair());
    assert_eq!(failure(ServerRef::spawn(&far.enclave, b"")), NotAttested);
    assert_eq!(failure(forged::ServerRef::spawn(&far.enclave, b"")), NotAttested);
    assert_eq!(failure(far.server.stop().wait()), NotAttested);
    assert_eq!(near.step(Bump(1)), Ok(2));
    near.step(Stop).unwrap();
    assert_eq!(far.server.stats(), None);
}

/// A pair whose second enclave finishes each command before it starts the next.
fn pair_with_one_far_worker() -> (Runtime, Peer, Peer) {
    let (runtime, near, far) = Peer::pair();
    far.enclave.set_workers(1..=1).unwrap();
    until("one worker is left", || far.enclave.stats().workers <= 1);
    (runtime, near, far)
}

/// Has the client of `owner` spawn a server in `far` over an attested link. The handle that this gives owns nothing.
fn spawn(owner: &Peer, far: &Peer) -> ServerRef {
    owner.client.connect(far.enclave.id(), Some(8)).wait().unwrap().unwrap()
}

/// Sends a command in the clear, as the host.
fn post(runtime: &Runtime, to: &Peer, command: Command) {
    let (host, _) = runtime.__locate().unwrap();
    ThreadContext::with(&host, |thread| Ok(thread.post(to.enclave.id(), command)))
        .unwrap()
        .unwrap();
}

/// Closes the link of the client of `near`, with a call that fails.
fn close_link(near: &Peer) {
    near.step(ForwardPublic(near.server.clone())).unwrap_err();
    assert_says(near.step(Bump(1)).unwrap_err(), &["link", "closed"]);
}

#[test]
fn dropping_its_owner_stops_a_restricted_actor_even_after_its_link_has_closed() {
    let (_watchdog, (_runtime, near, far)) = (watchdog(), Peer::pair());
    for is_closed in [false, true] {
        let owned = spawn(&near, &far);
        if is_closed {
            close_link(&near);
        }
        assert!(owned.stats().is_some());
        near.client.adopt(None).wait().unwrap();
        until("it has stopped", || owned.stats().is_none());
    }
}

#[test]
fn the_host_cannot_forge_the_drop_of_an_owner() {
    let (_watchdog, (runtime, near, far)) = (watchdog(), pair_with_one_far_worker());
    let owned = spawn(&near, &far);
    for actor in [mailbox(&owned), mailbox(&far.server)] {
        post(&runtime, &far, Command::Release { actor, proof: [0; 2] });
    }
    // A lookup follows them in the run queue.
    ServerRef::lookup(&far.enclave).unwrap();
    assert_eq!((near.step(Bump(1)), far.notes()), (Ok(2), vec![]));
}

#[test]
fn a_restricted_actor_that_is_detached_after_its_link_has_closed_outlives_its_owner() {
    let (_watchdog, (runtime, near, far)) = (watchdog(), pair_with_one_far_worker());
    let detached = spawn(&near, &far);
    close_link(&near);
    near.step(Detach).unwrap();
    let owned = spawn(&near, &far);
    post(&runtime, &far, Command::Ended { side: near.enclave.id() });
    until("the other has stopped", || owned.stats().is_none());
    far.client.attest(detached, PolicySpec::OwnSigner).wait().unwrap().unwrap();
    assert_eq!(far.step(Bump(1)), Ok(2));
}

#[test]
fn the_end_of_an_enclave_stops_the_restricted_actors_that_it_owned_and_no_others() {
    let (_watchdog, (runtime, near, far)) = (watchdog(), Peer::pair());
    let other = Peer::load(&runtime, &attest_enclave::ENCLAVE);
    let [owned, others] = [&near, &other].map(|owner| spawn(owner, &far));
    // Only the host can say so, whether or not it is true.
    post(&runtime, &far, Command::Ended { side: near.enclave.id() });
    until("it has stopped", || owned.stats().is_none());
    assert!(near.step(Bump(1)).is_err());
    assert!(others.stats().is_some() && far.server.stats().is_some());
    assert_eq!(other.step(Bump(1)), Ok(2));
}

#[test]
fn an_enclave_cannot_be_tricked_into_stopping_its_restricted_actor_under_another_type() {
    let (_watchdog, (_runtime, near, far)) = (watchdog(), Peer::pair());
    let disguised = attest_enclave::ClientRef::__from_actor_ref(far.server.__actor_ref().clone());
    assert_says(far.client.stop_other(disguised).wait().unwrap().unwrap_err(), &["attested link"]);
    assert_eq!(near.step(Bump(1)), Ok(2));
}

#[test]
fn a_forward_that_is_not_awaited_to_its_end_leaves_nothing_for_later_calls() {
    let (_watchdog, (_runtime, near, far)) = (watchdog(), Peer::pair());
    assert_eq!(near.step(Race(far.server.clone())), Ok(0));
    assert_eq!(near.step(YieldOnce), Ok(0));
    assert_eq!(far.server.public_echo(vec![]).wait(), Ok((vec![], 0)));
}
