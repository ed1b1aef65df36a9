//! What stays private when the trusted code does nothing about it.

use attest_enclave::Step::*;
use attest_enclave::{open, BoardRef, CourierRef};
use attest_suite::{runtime, Links, Peer, RegionScanner, Slot};
use fastsgx::__private::backend::queue::{ChannelId, Handshake, HandshakeState, TellId, Ticket};
use fastsgx::__private::host::{Command, ThreadContext};
use fastsgx::__private::testing::{forge_handle, mailbox};
use fastsgx::{EnclaveId, Failure, Handle, Place};
use fastsgx_host::Runtime;
use test_helpers::{assert_says, patient, until, watchdog, BRIEFLY};

fn pair() -> (Runtime, Peer, Peer) {
    Peer::pair_with(Links::ByDefault)
}

fn courier(peer: &Peer) -> CourierRef {
    CourierRef::spawn(&peer.enclave).unwrap()
}

#[test]
fn no_feature_puts_a_secret_in_the_region() {
    let (_watchdog, (runtime, near, far)) = (watchdog(), pair());
    let (third, courier) = (Peer::load(&runtime, &attest_enclave::ENCLAVE), courier(&near));
    let scanner = RegionScanner::on(&runtime);
    let seen = scanner.sees_a_secret_during(|| {
        for to in [&near, &far, &third] {
            assert_eq!(courier.call(to.open.clone()).wait(), Ok(Ok(())));
            assert_eq!(courier.spawn_and_stop(to.enclave.id()).wait(), Ok(Ok(())));
            assert_eq!(courier.look_up(to.enclave.id()).wait(), Ok(Ok(())));
            // The host is the caller here, and sees only the result.
            assert_eq!(near.open.pass_secret(to.open.clone()).wait(), Ok(1000));
            assert_eq!(near.open.be_called_back(to.open.clone()).wait(), Ok(Ok(())));
            for via in [&near, &far, &third] {
                let route = [to, via, via, &far].map(|peer| peer.open.clone());
                assert_eq!(courier.forward(route.into()).wait(), Ok(Ok(())));
            }
        }
    });
    assert!(!seen);
    assert_eq!(third.open.notes().wait().unwrap(), [24, 8, 16, 100, 5000, 1]);
}

#[test]
fn secrets_of_each_length_go_encrypted_by_a_lane() {
    let (_watchdog, (runtime, near, far)) = (watchdog(), pair());
    let ((host, _), courier) = (runtime.__locate().unwrap(), courier(&near));
    let head = || host.shared().head_position(mailbox(&far.open)).unwrap();
    let has_cpus = std::thread::available_parallelism().unwrap().get() >= 2;
    until("most of a run of calls pass no mailbox", || {
        let before = head();
        assert_eq!(courier.echo_each_length(far.open.clone(), 200).wait(), Ok(Ok(())));
        head().wrapping_sub(before) < 100 || !has_cpus
    });
    assert!(!RegionScanner::on(&runtime).sees_a_secret());
}

#[test]
fn an_encrypted_call_of_each_length_goes_to_the_mailbox_if_its_offer_is_declined() {
    let (_watchdog, (runtime, near, far)) = (watchdog(), pair());
    let other = open::ServerRef::spawn(&far.enclave, Vec::new()).unwrap().unwrap();
    assert_eq!(
        courier(&near).echo_while_busy(far.open.clone(), other.clone(), 100).wait(),
        Ok(Ok(()))
    );
    assert!(!RegionScanner::on(&runtime).sees_a_secret());
}

#[test]
fn a_public_trait_goes_in_the_clear_to_any_other_side() {
    for is_on_host in [false, true] {
        let (_watchdog, (runtime, near, far)) = (watchdog(), pair());
        let board = match is_on_host {
            true => BoardRef::serve(&runtime, ()),
            false => BoardRef::spawn(&far.enclave),
        };
        let (board, courier) = (board.unwrap(), courier(&near));
        let publish = || assert_eq!(courier.publish(board.clone()).wait(), Ok(Ok(1000)));
        assert!(RegionScanner::on(&runtime).sees_a_secret_during(publish));
    }
}

#[test]
fn the_host_gets_nothing_by_swapping_handles_and_ids_for_its_own() {
    let (_watchdog, (runtime, near, far)) = (watchdog(), pair());
    let (own, courier) =
        (open::ServerRef::serve(&runtime, open::ServerActor::default()).unwrap(), courier(&near));
    let (host, _) = runtime.__locate().unwrap();
    let refusal = ["`Server::", "the host would read it", "`#[fastsgx::interface(public)]`"];
    // An enclave that sends to a disguised handle wakes the wrong side.
    let wake_own = || {
        let schedule = Command::Schedule { actor: mailbox(&own) };
        let _ = ThreadContext::with(&host, |thread| Ok(thread.post(EnclaveId::HOST, schedule)));
    };
    let seen = RegionScanner::on(&runtime).sees_a_secret_during(|| {
        assert_says(courier.call(own.clone()).wait().unwrap().unwrap_err(), &refusal);
        assert_says(courier.spawn_and_stop(EnclaveId::HOST).wait().unwrap().unwrap_err(), &refusal);
        assert_says(courier.look_up(EnclaveId::HOST).wait().unwrap().unwrap_err(), &refusal);
        assert_says(
            courier.forward(vec![own.clone(), far.open.clone()]).wait().unwrap().unwrap_err(),
            &refusal,
        );
        assert_says(near.open.pass_secret(own.clone()).wait().unwrap_err(), &refusal);
        // Its own mailbox, under the id of either enclave.
        for side in [&near, &far] {
            let disguised = forge_handle(&own, side.enclave.id());
            let mut call = courier.call(disguised).start().unwrap();
            until("the call has failed", || {
                wake_own();
                call.try_wait().unwrap().map(Result::unwrap_err).is_some()
            });
        }
    });
    assert!(!seen);
    // The courier may still be closing that handle's link, which sends to the mailbox once more.
    courier.stop().wait().unwrap();
    wake_own();
    assert_eq!(own.notes().wait().unwrap(), []);
}

#[test]
fn a_default_link_gives_no_right_to_an_attested_method() {
    let (_watchdog, (_runtime, near, far)) = (watchdog(), pair());
    // The echo's second word would be 107 if the server took its caller for an attested one.
    assert_eq!(near.step(Echo(10)), Ok(7));
    near.client.adopt(Some(far.server.clone())).wait().unwrap();
    assert_says(near.step(Bump(1)).unwrap_err(), &["attested link"]);
    assert_says(near.step(Stop).unwrap_err(), &["Server::stop", "attested link"]);
    assert_eq!(near.step(PublicEcho(10)), Ok(0));
}

#[test]
fn an_older_version_of_the_product_is_sent_nothing_and_may_itself_call() {
    let (_watchdog, (runtime, near, _far)) = (watchdog(), pair());
    let old = Peer::load(&runtime, &attest_older_version_enclave::ENCLAVE);
    let other = Peer::load(&runtime, &attest_other_product_enclave::ENCLAVE);
    for _ in 0..2 {
        let refusal = courier(&near).call(old.open.clone()).wait().unwrap().unwrap_err();
        assert_says(refusal, &["Server::note_len", "not sent", "older version", "attest"]);
    }
    assert_eq!(old.open.stats().map(|stats| (stats.calls, stats.depth)), Some((0, 0)));
    assert_eq!(courier(&near).call(other.open.clone()).wait(), Ok(Ok(())));
    assert_eq!(courier(&old).call(near.open.clone()).wait(), Ok(Ok(())));
}

#[test]
fn a_call_that_fails_times_out_or_is_dropped_costs_no_other_call() {
    let (_watchdog, (_runtime, near, far)) = (watchdog(), pair());
    let [bad, good] = courier(&near).fail_a_call(far.open.clone()).wait().unwrap();
    assert_says(bad.unwrap_err(), &["Server::note_non_zero", "`Deserialize` refuses"]);
    assert_eq!(good, Ok(2));
    far.holding(|| {
        near.step(Start(2)).unwrap();
        assert_says(near.step(Collect(1)).unwrap_err(), &["timed out"]);
    });
    assert_eq!(near.step(Bump(3)), Ok(4));
    assert_eq!(far.notes(), [1, 2, 3]);
}

#[test]
fn an_error_is_encrypted_and_cannot_be_changed() {
    let (_watchdog, (runtime, near, far)) = (watchdog(), pair());
    let scanner = RegionScanner::on(&runtime);
    for is_changed in [false, true] {
        near.link(&far);
        // The call is refused because the tell before it fails.
        let steps =
            || [NoteZero, Start(1)].into_iter().for_each(|step| _ = near.step(step).unwrap());
        let ticket = far.holding(|| scanner.calls::<2>(steps)[1].word(1));
        far.notes();
        let reply = scanner.reply(ticket);
        assert_eq!(reply.word(2), 0, "an error in the clear has its kind there");
        reply.flip(4, is_changed.into());
        assert_says(
            near.collect().unwrap_err(),
            &[if is_changed { "altered" } else { "earlier `tell`" }],
        );
        while near.step(Bump(2)).is_err() {}
    }
    assert_eq!(far.notes(), [2, 2]);
}

#[test]
fn the_host_cannot_hide_a_tell_that_failed() {
    let (_watchdog, (runtime, near, far)) = (watchdog(), pair());
    let (host, _) = runtime.__locate().unwrap();
    near.step(NoteZero).unwrap();
    far.notes();
    let handles =
        (0..100).map(|number| TellId::new(near.enclave.id().get(), number, mailbox(&far.open)));
    assert_eq!(handles.filter_map(|handle| host.shared().take_failed_tells(handle)).count(), 1);
    assert_says(near.step(Bump(1)).unwrap_err(), &["earlier `tell`", "`Deserialize` refuses"]);
    assert_eq!(near.step(Bump(2)), Ok(3));
    assert_eq!(far.notes(), [2]);
}

#[test]
fn the_first_call_over_a_link_cannot_be_replayed_even_once_the_link_is_gone() {
    let (_watchdog, (runtime, near, far)) = (watchdog(), pair());
    let scanner = RegionScanner::on(&runtime);
    let fresh_handle = || near.client.adopt_open(far.open.clone(), false).wait().unwrap();
    fresh_handle();
    // A call with no arguments fits in its slot.
    let recorded = far.holding(|| scanner.calls::<1>(|| _ = near.step(Hold).unwrap())[0].body());
    fresh_handle();
    far.holding(|| scanner.calls::<1>(|| _ = near.step(Hold).unwrap())[0].rewrite(recorded));
    until("it has been refused", || far.open.stats().unwrap().errors == 1);
    assert_says(near.step(Bump(3)).unwrap_err(), &["earlier `tell`", "repeated"]);
    assert_eq!(near.step(Bump(4)), Ok(5));
}

#[test]
fn a_call_that_the_host_held_back_cannot_run_after_the_handles_next_link_has_opened() {
    let (_watchdog, (runtime, near, far)) = (watchdog(), pair());
    let (scanner, (host, _)) = (RegionScanner::on(&runtime), runtime.__locate().unwrap());
    let other = attest_enclave::ClientRef::spawn(&near.enclave).unwrap();
    far.link_from(&other);
    let held_back = far.holding(|| {
        let [call] = scanner.calls(|| _ = near.step(Start(1)).unwrap());
        call.drop_it();
        let (ticket, error) = (Ticket::from_raw(call.word(1)), fastsgx::Error::OutOfMemory);
        ThreadContext::with(&host, |thread| Ok(thread.refuse(ticket.into(), error))).unwrap();
        assert_says(near.collect().unwrap_err(), &["no room"]);
        // The host also drops whatever says that the old link is finished with.
        scanner.unlinks().into_iter().for_each(Slot::drop_it);
        call.body()
    });
    assert_eq!(near.step(Bump(2)), Ok(3));
    far.holding(|| scanner.calls::<1>(|| _ = other.step(Start(9)).wait())[0].rewrite(held_back));
    assert_eq!(far.notes(), [2]);
}

#[test]
fn links_that_the_host_keeps_open_leave_the_heaps_margin_free() {
    let (_watchdog, (runtime, near, _far)) = (watchdog(), pair());
    let small = Peer::load(&runtime, &attest_other_product_enclave::ENCLAVE);

    let refusal = courier(&near).call_through_many(small.enclave.id(), 15_000).wait().unwrap();
    assert_says(refusal.unwrap_err(), &["heap has no room"]);
    small.enclave.status().unwrap();
}

#[test]
fn a_handshake_that_the_host_alters_sends_nothing_and_the_next_call_tries_again() {
    let (_watchdog, runtime) = (watchdog(), runtime());
    let [near, far] = [(); 2].map(|()| Peer::load(&runtime, &attest_enclave::ENCLAVE));
    let ((host, _), courier) = (runtime.__locate().unwrap(), courier(&near));
    let (shared, initiator) = (host.shared(), near.enclave.id().get());
    // The host answers in the responder's place if it is quick enough, and otherwise tries with another enclave.
    let mut far = far;
    let refusal = loop {
        let before = Handshake::current(shared, initiator);
        let mut call = courier.call(far.open.clone()).start().unwrap();
        let result = loop {
            let handshake = Handshake::current(shared, initiator);
            if handshake != before && handshake.state(shared) == HandshakeState::Sent(1) {
                handshake.write(shared, 1, &[9; 464]);
            }
            if let Some(result) = call.try_wait().unwrap() {
                break result;
            }
        };
        match result {
            Err(refusal) => break refusal,
            Ok(()) => far.enclave.unload().unwrap(),
        }
        far = Peer::load(&runtime, &attest_enclave::ENCLAVE);
    };
    assert_says(refusal, &["not sent", "handshake"]);
    assert_eq!(far.open.notes().wait().unwrap(), []);
    assert_eq!(courier.call(far.open.clone()).wait(), Ok(Ok(())));
}

#[test]
fn an_enclave_that_ends_during_its_own_handshake_does_not_blame_the_other() {
    let _watchdog = watchdog();
    let mut cut_short = 0;
    // A round in which the handshake wins the race has another result.
    until("three handshakes have been cut short", || {
        let runtime = runtime();
        let [near, far] = [(); 2].map(|()| Peer::load(&runtime, &attest_enclave::ENCLAVE));
        let ((host, _), courier) = (runtime.__locate().unwrap(), courier(&near));
        let (shared, initiator) = (host.shared(), near.enclave.id().get());
        let call = courier.call(far.open.clone()).start().unwrap();
        let (handshake, sent) = loop {
            let handshake = Handshake::current(shared, initiator);
            if let HandshakeState::Sent(sent @ 1..) = handshake.state(shared) {
                break (handshake, sent);
            }
        };
        // The host ends the initiator's channel, and the responder gives up when it sees that.
        shared.end(ChannelId::of_side(initiator));
        handshake.end(shared, sent, Failure::Undelivered as u8);
        std::thread::sleep(BRIEFLY);
        let result = call.wait();
        assert!(!format!("{result:?}").to_lowercase().contains("handshake"), "{result:?}");
        cut_short += usize::from(result == Ok(Err(fastsgx::Error::Stopped.to_string())));
        cut_short == 3
    });
}

#[test]
fn a_handshake_needs_no_worker_no_room_and_no_large_message() {
    let (_watchdog, runtime) = (watchdog(), patient().max_message_bytes(128).build().unwrap());
    let [near, far] = [(); 2].map(|()| Peer::load(&runtime, &attest_enclave::ENCLAVE));
    near.client.adopt_open(far.open.clone(), false).wait().unwrap();
    far.enclave.set_workers(0..=0).unwrap();
    until("the workers have left", || far.enclave.stats().workers == 0);
    // Its workers take every thread slot, and serve no actor.
    let workers = Vec::from_iter(std::iter::from_fn(|| far.enclave.new_worker().ok()));
    assert_eq!(near.step(Note(1)), Ok(0));
    workers.iter().for_each(|worker| worker.stop().unwrap());
    far.enclave.set_workers(1..=1).unwrap();
    assert_eq!(far.open.notes().wait().unwrap(), [1]);
}

#[test]
fn enclaves_with_one_worker_each_can_make_their_first_calls_to_each_other_at_once() {
    let (_watchdog, runtime) = (watchdog(), runtime());
    let peers = [(); 4].map(|()| Peer::load(&runtime, &attest_enclave::ENCLAVE));
    peers.iter().for_each(|peer| peer.enclave.set_workers(1..=1).unwrap());
    let couriers = Vec::from_iter(peers.iter().map(courier));
    let calls = peers
        .iter()
        .flat_map(|to| couriers.iter().map(|from| from.look_up(to.enclave.id()).start()));
    for call in Vec::from_iter(calls) {
        assert_eq!(call.unwrap().wait(), Ok(Ok(())));
    }
}

#[test]
fn a_tell_that_is_too_large_for_the_heap_is_reported_and_costs_no_other() {
    let runtime = patient().max_message_bytes(8 << 20).build().unwrap();
    let (_watchdog, near) = (watchdog(), Peer::load(&runtime, &attest_enclave::ENCLAVE));
    let far = Peer::load(&runtime, &attest_other_product_enclave::ENCLAVE);
    let (far, courier) = (Peer { links: Links::ByDefault, ..far }, courier(&near));
    let call = far.holding(|| {
        let call = courier.tell_long(far.open.clone(), 2 << 20).start().unwrap();
        until("the tells are queued", || far.open.stats().unwrap().depth >= 3);
        call
    });
    let [first, second] = call.wait().unwrap();
    assert_says(first.unwrap_err(), &["earlier `tell`", "heap had no room"]);
    assert_eq!(second, Ok(8));
    assert_eq!(far.open.notes().wait().unwrap(), [5, 7]);
}

#[test]
fn a_link_that_such_a_tell_opens_under_another_id_takes_no_call() {
    const REPLY_TO: usize = 1;
    const CONTROL: usize = 3;
    let runtime = patient().max_message_bytes(8 << 20).build().unwrap();
    let (_watchdog, near) = (watchdog(), Peer::load(&runtime, &attest_enclave::ENCLAVE));
    let far = Peer::load(&runtime, &attest_other_product_enclave::ENCLAVE);
    let (far, courier) = (Peer { links: Links::ByDefault, ..far }, courier(&near));
    let (scanner, mut call) = (RegionScanner::on(&runtime), None);
    far.holding(|| {
        let [long, short, awaited] = scanner.calls(|| {
            call = courier.tell_long(far.open.clone(), 2 << 20).start().ok();
            until("the tells are queued", || far.open.stats().unwrap().depth >= 3);
        });
        // The first now seems to want a reply, so the actor counts one tell too few. Each id makes up for that.
        long.flip(REPLY_TO, long.word(REPLY_TO) ^ awaited.word(REPLY_TO) ^ 1 << 20);
        [long, short].into_iter().for_each(|slot| slot.flip(CONTROL, 1));
    });
    drop(call.unwrap().timeout(BRIEFLY).wait());
    assert!(!far.open.notes().wait().unwrap().contains(&5), "the host could hide a lost tell so");
}

#[test]
fn handles_are_not_held_to_the_limit_of_attested_links() {
    let (_watchdog, (_runtime, near, far)) = (watchdog(), pair());
    assert_eq!(courier(&near).call_through_many(far.enclave.id(), 5000).wait(), Ok(Ok(())));
}

#[test]
fn first_tells_outlive_their_senders_enclave() {
    let (_watchdog, (_runtime, near, far)) = (watchdog(), pair());
    near.client.adopt_open(far.open.clone(), false).wait().unwrap();
    far.holding(|| {
        (0..10).for_each(|word| _ = near.step(Note(word)).unwrap());
        near.enclave.unload().unwrap();
    });
    assert_eq!(far.notes(), Vec::from_iter(0..10));
}
