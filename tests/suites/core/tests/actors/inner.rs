//! Calls within one enclave stay there, and the outside reaches only the actors that it was given.

use std::sync::atomic::Ordering::SeqCst;

use actors_enclave::{FrontRef, KeeperRef, SECRET_WORD};
use core_suite::ActorFixture;
use fastsgx::__private::testing::forge_handles;
use fastsgx::{Error, Failure, Handle};
use fastsgx_host::Runtime;
use test_helpers::os::Region;
use test_helpers::{assert_says, watchdog};

#[fastsgx::interface(path = "actors_enclave::Hidden")]
pub trait Hidden {
    async fn ping(&self);
}

fn front() -> (Runtime, ActorFixture, FrontRef) {
    let (runtime, fixture) = ActorFixture::new();
    let front = FrontRef::spawn(&fixture.enclave).unwrap();
    front.prepare().wait().unwrap();
    (runtime, fixture, front)
}

/// Whether any word of the region is a piece of a secret, at any alignment.
fn shows_a_secret(runtime: &Runtime) -> bool {
    let run = SECRET_WORD.repeat(2);
    let pieces =
        Vec::from_iter(run.windows(8).map(|it| u64::from_le_bytes(it.try_into().unwrap())));
    Region::of(runtime)
        .resident_pages()
        .into_iter()
        .flatten()
        .any(|word| pieces.contains(&word.load(SeqCst)))
}

#[test]
fn no_secret_of_a_call_within_an_enclave_or_of_an_unsent_one_reaches_the_region() {
    let (_watchdog, (runtime, fixture, front)) = (watchdog(), front());
    let outside = ActorFixture::host_counter(&runtime);
    for words in [2, 3, 12, 1000, 10_000] {
        assert_eq!(front.exercise(words).wait(), Ok(true));
        front.withhold(outside.clone(), words).wait().unwrap();
        assert!(!shows_a_secret(&runtime), "with {words} words");
    }
    // The search does find one that the host is sent.
    let keeper = KeeperRef::spawn(&fixture.enclave, vec![0; 8]).unwrap().unwrap();
    keeper.set(SECRET_WORD.repeat(3)).wait().unwrap();
    assert!(shows_a_secret(&runtime));
}

#[test]
fn the_host_can_neither_call_nor_stop_an_inner_actor_until_it_is_sent_a_handle() {
    let (_watchdog, (_runtime, _fixture, front)) = (watchdog(), front());
    front.lend_inside().wait().unwrap();
    let forged: Vec<KeeperRef> = forge_handles(&front);
    let answering =
        |call: &dyn Fn(&KeeperRef) -> bool| forged.iter().filter(|keeper| call(keeper)).count();
    let directly = |keeper: &KeeperRef| keeper.secret_len().wait().is_ok();
    let through_the_enclave =
        |keeper: &KeeperRef| front.probe(keeper.clone()).wait().unwrap().is_ok();
    assert_eq!((answering(&directly), answering(&through_the_enclave)), (0, 0));

    // The counter of `init` and the front were there first. The rest are the two inner actors.
    assert_eq!(forged.len(), 4);
    forged[2..].iter().for_each(|inner| _ = inner.stop().wait());
    assert_eq!((front.call_keeper(1).wait(), front.ping_hidden().wait()), (Ok(()), Ok(Ok(()))));

    assert_eq!(front.share().wait().unwrap().secret_len().wait(), Ok(8));
    assert_eq!((answering(&directly), answering(&through_the_enclave)), (1, 1));
}

#[test]
fn only_its_own_enclave_finds_an_actor_whose_trait_is_not_pub() {
    let (_watchdog, (_runtime, fixture, front)) = (watchdog(), front());
    assert_eq!(front.ping_hidden().wait(), Ok(Ok(())));
    let error = HiddenRef::lookup(&fixture.enclave).unwrap_err();
    assert!(matches!(error, Error::Call { failure: Failure::NotFound, .. }));
    assert_says(error, &["`pub` trait"]);
    assert!(forge_handles::<HiddenRef>(&front).iter().all(|hidden| hidden.ping().wait().is_err()));
}

#[test]
fn calls_to_a_free_actor_send_almost_no_message() {
    let (_watchdog, (_runtime, fixture, front)) = (watchdog(), front());
    let before = fixture.enclave.stats().sent;
    front.call_keeper(10_000).wait().unwrap();
    let sent = fixture.enclave.stats().sent - before;
    assert!(sent < 200, "{sent}");
}

#[test]
fn a_line_of_calls_is_deeper_than_a_stack_and_a_loop_of_them_leaves_its_worker_free() {
    let (_watchdog, (_runtime, fixture, front)) = (watchdog(), front());
    fixture.enclave.set_workers(1..=1).unwrap();
    assert_eq!(front.descend(300).wait(), Ok(300));
    let spin = front.spin().start().unwrap();
    front.release().wait().unwrap();
    assert!(spin.wait().unwrap() > 0);
}
