//! A host that changes calls and replies while they wait. Each test runs over both kinds of link.

use attest_enclave::Step::*;
use attest_enclave::{open, ClientRef, TextResult};
use attest_suite::{Links, Peer, RegionScanner, Slot};
use fastsgx::Handle;
use test_helpers::{assert_says, until, watchdog};

/// Has `near` start the bumps of 1, 2 and 3, lets `tamper` at them, and returns the notes that `far`
/// then makes.
fn three_calls(
    scanner: &RegionScanner,
    near: &Peer,
    far: &Peer,
    tamper: impl FnOnce([Slot; 3]),
) -> Vec<u64> {
    near.link(far);
    let before = far.notes().len();
    far.holding(|| {
        tamper(scanner.calls(|| (1..=3).for_each(|word| _ = near.step(Start(word)).unwrap())))
    });
    far.notes().split_off(before)
}

#[track_caller]
fn assert_closed(result: TextResult<u64>, cause: &str) {
    assert_says(result.unwrap_err(), &["Server::bump", cause, "attest the handle again"]);
}

/// Once its user has been told of `cause`, an attested handle fails for good, and any other works again.
#[track_caller]
fn assert_next_call(near: &Peer, cause: &str) {
    match near.links {
        Links::Attested => assert_closed(near.step(Bump(4)), cause),
        Links::ByDefault => assert_eq!(near.step(Bump(4)), Ok(5)),
    }
}

fn calls_that_are_left_alone_all_run(links: Links) {
    let (_watchdog, (runtime, near, far)) = (watchdog(), Peer::pair_with(links));
    assert_eq!(three_calls(&RegionScanner::on(&runtime), &near, &far, |_| {}), [1, 2, 3]);
    assert_eq!([(); 3].map(|()| near.collect()), [Ok(2), Ok(3), Ok(4)]);
}

fn no_handler_runs_on_or_after_a_call_with_any_byte_flipped(links: Links) {
    let (_watchdog, (runtime, near, far)) = (watchdog(), Peer::pair_with(links));
    let scanner = RegionScanner::on(&runtime);
    // Its length, whether it wants a reply, and then all that it says.
    let flips = [(0, 8 << 8), (1, 1 << 63)].into_iter();
    for (word, bits) in flips.chain((16..64).map(|byte| (byte / 8, 2 << (byte % 8 * 8)))) {
        let notes = three_calls(&scanner, &near, &far, |calls| calls[1].flip(word, bits));
        assert_eq!((notes, near.collect()), (vec![1], Ok(2)), "word {word}, {bits:#x}");
        let [flipped, next] =
            [near.step(Collect(if word == 1 { 1 } else { 60_000 })), near.collect()];
        // Word 3 says which link and which count, so a change there makes it another message.
        if ![1, 3].contains(&word) {
            assert_closed(flipped.clone(), "altered");
        }
        assert!(flipped.is_err() && next.is_err(), "word {word}, {bits:#x}");
        assert_next_call(&near, "");
    }
}

fn a_long_call_is_protected_to_its_last_byte(links: Links) {
    let (_watchdog, (runtime, near, far)) = (watchdog(), Peer::pair_with(links));
    let scanner = RegionScanner::on(&runtime);
    // The length of a call in a block is a word of its slot.
    for change in [1, 8, 16] {
        near.link(&far);
        let echo = far.holding(|| {
            let mut echo = None;
            let [call] = scanner.calls(|| echo = near.client.step(Echo(1000)).start().ok());
            call.flip(5, change);
            echo
        });
        assert_says(echo.unwrap().wait().unwrap().unwrap_err(), &["Server::echo", "altered"]);
    }
}

fn a_call_that_is_dropped_closes_the_link(links: Links) {
    let (_watchdog, (runtime, near, far)) = (watchdog(), Peer::pair_with(links));
    assert_eq!(
        three_calls(&RegionScanner::on(&runtime), &near, &far, |calls| calls[1].drop_it()),
        [1]
    );
    assert_eq!(near.collect(), Ok(2));
    assert_says(near.step(Collect(1)).unwrap_err(), &["timed out"]);
    assert_closed(near.collect(), "dropped");
}

fn a_call_that_is_repeated_runs_once(links: Links) {
    let (_watchdog, (runtime, near, far)) = (watchdog(), Peer::pair_with(links));
    let repeat = |calls: [Slot; 3]| calls[1].rewrite(calls[0].body());
    assert_eq!(three_calls(&RegionScanner::on(&runtime), &near, &far, repeat), [1]);
    assert_eq!(near.collect(), Ok(2));
    (0..2).for_each(|_| assert_closed(near.collect(), "repeated"));
}

fn neither_of_two_calls_that_are_swapped_runs(links: Links) {
    let (_watchdog, (runtime, near, far)) = (watchdog(), Peer::pair_with(links));
    let scanner = RegionScanner::on(&runtime);
    for (renumber, cause) in [(false, "overtaken"), (true, "altered")] {
        let notes = three_calls(&scanner, &near, &far, |[_, second, third]| {
            let bodies = [second.body(), third.body()];
            second.rewrite(bodies[1]);
            third.rewrite(bodies[0]);
            let counts = second.word(3) ^ third.word(3);
            [second, third].iter().filter(|_| renumber).for_each(|slot| slot.flip(3, counts));
        });
        assert_eq!((notes, near.collect()), (vec![1], Ok(2)));
        (0..2).for_each(|_| assert_closed(near.collect(), cause));
    }
}

fn a_call_that_is_reflected_to_its_sender_does_not_run(links: Links) {
    let (_watchdog, (runtime, near, far)) = (watchdog(), Peer::pair_with(links));
    let scanner = RegionScanner::on(&runtime);
    // Each side's first link has the same number, so only the keys tell the two apart.
    far.link(&near);
    far.holding(|| {
        near.holding(|| {
            let [out] = scanner.calls(|| _ = near.step(Start(1)).unwrap());
            let [back] = scanner.calls(|| _ = far.step(Start(2)).unwrap());
            assert_eq!(out.word(3), back.word(3));
            back.rewrite(out.body());
        });
    });
    assert_closed(far.collect(), "altered");
    assert_eq!((near.notes(), far.notes()), (vec![], vec![1]));
}

fn a_call_that_is_spliced_from_another_link_or_brought_to_another_actor_does_not_run(links: Links) {
    let (_watchdog, (runtime, near, far)) = (watchdog(), Peer::pair_with(links));
    let (scanner, other) = (RegionScanner::on(&runtime), ClientRef::spawn(&near.enclave).unwrap());
    far.link_from(&other);
    far.holding(|| {
        let [ours, theirs] = scanner.calls(|| {
            near.step(Start(1)).unwrap();
            other.step(Start(2)).wait().unwrap().unwrap();
        });
        let mut spliced = theirs.body();
        spliced[1] = ours.word(3);
        ours.rewrite(spliced);
    });
    assert_closed(near.collect(), "altered");
    assert_eq!(far.notes(), [2]);

    // A true call to a spawned server, which that never sees, put in the served one's mailbox.
    let spawned = open::ServerRef::spawn(&far.enclave, Vec::new()).unwrap().unwrap();
    match links {
        Links::Attested => _ = other.connect(far.enclave.id(), Some(8)).wait().unwrap().unwrap(),
        Links::ByDefault => other.adopt_open(spawned.clone(), true).wait().unwrap(),
    }
    near.link(&far);
    far.holding(|| {
        let [decoy] = scanner.calls(|| _ = near.step(Start(3)).unwrap());
        other.step(Hold).wait().unwrap().unwrap();
        let [stolen] = scanner.calls(|| _ = other.step(Start(4)).wait().unwrap().unwrap());
        decoy.rewrite(stolen.body());
        stolen.drop_it();
    });
    // A handle's link is known only to its own actor.
    assert_closed(near.collect(), if links == Links::Attested { "altered" } else { "link closed" });
    assert_eq!(far.notes(), [2]);
}

/// Has `near` start two bumps, and lets `tamper` at the replies.
fn two_replies(scanner: &RegionScanner, near: &Peer, far: &Peer, tamper: impl FnOnce(Slot, Slot)) {
    near.link(far);
    let start = || (1..=2).for_each(|word| _ = near.step(Start(word)).unwrap());
    let tickets = far.holding(|| scanner.calls(start).map(|call| call.word(1)));
    far.notes();
    let [first, second] = tickets.map(|ticket| scanner.reply(ticket));
    tamper(first, second);
}

fn a_reply_with_any_byte_flipped_is_refused_and_closes_the_link(links: Links) {
    let (_watchdog, (runtime, near, far)) = (watchdog(), Peer::pair_with(links));
    let scanner = RegionScanner::on(&runtime);
    two_replies(&scanner, &near, &far, |_, _| {});
    assert_eq!([near.collect(), near.collect()], [Ok(2), Ok(3)]);
    for byte in 24..56 {
        two_replies(&scanner, &near, &far, |first, _| first.flip(byte / 8, 2 << (byte % 8 * 8)));
        assert_closed(near.collect(), "altered");
        assert_next_call(&near, "altered");
    }
}

fn a_reply_to_another_request_is_refused_and_so_is_an_error_of_the_hosts(links: Links) {
    let (_watchdog, (runtime, near, far)) = (watchdog(), Peer::pair_with(links));
    let scanner = RegionScanner::on(&runtime);
    two_replies(&scanner, &near, &far, |first, second| second.rewrite(first.body()));
    assert_eq!(near.collect(), Ok(2));
    assert_closed(near.collect(), "altered");

    two_replies(&scanner, &near, &far, |first, _| first.flip(2, 1));
    assert!(near.collect().is_err());
    assert_next_call(&near, "earlier failure");
}

fn a_stop_does_not_succeed_after_calls_before_it_were_dropped(links: Links) {
    let (_watchdog, (runtime, near, far)) = (watchdog(), Peer::pair_with(links));
    let scanner = RegionScanner::on(&runtime);
    far.holding(|| scanner.calls::<1>(|| _ = near.step(Note(1)).unwrap())[0].drop_it());
    assert_says(near.step(Stop).unwrap_err(), &["Server::stop", "dropped"]);
}

fn a_forged_path_cannot_take_a_call_past_one_that_was_dropped(links: Links) {
    let (_watchdog, (runtime, near, far)) = (watchdog(), Peer::pair_with(links));
    let scanner = RegionScanner::on(&runtime);
    far.holding(|| scanner.calls::<1>(|| _ = near.step(Note(1)).unwrap())[0].drop_it());
    // A call to the client which says that a `&self` handler of the server awaits it.
    near.enclave.set_workers(0..=0).unwrap();
    until("the workers have left", || near.enclave.stats().workers == 0);
    let echo = near.client.step(Echo(5)).start().unwrap();
    // The positional form, the variant and its word.
    let call = scanner.plain_call(ClientRef::INTERFACE, "step", &[0, 4, 5]);
    match links {
        Links::Attested => call.add_to_path(&far.server),
        Links::ByDefault => call.add_to_path(&far.open),
    }
    near.enclave.set_workers(1..=1).unwrap();
    assert_says(echo.wait().unwrap().unwrap_err(), &["Server::echo", "dropped"]);
}

macro_rules! over_both_kinds {
    ($($test:ident,)*) => {
        mod attested {
            $(#[test] fn $test() { super::$test(super::Links::Attested) })*
        }
        mod by_default {
            $(#[test] fn $test() { super::$test(super::Links::ByDefault) })*
        }
    };
}

over_both_kinds! {
    calls_that_are_left_alone_all_run,
    no_handler_runs_on_or_after_a_call_with_any_byte_flipped,
    a_long_call_is_protected_to_its_last_byte,
    a_call_that_is_dropped_closes_the_link,
    a_call_that_is_repeated_runs_once,
    neither_of_two_calls_that_are_swapped_runs,
    a_call_that_is_reflected_to_its_sender_does_not_run,
    a_call_that_is_spliced_from_another_link_or_brought_to_another_actor_does_not_run,
    a_reply_with_any_byte_flipped_is_refused_and_closes_the_link,
    a_reply_to_another_request_is_refused_and_so_is_an_error_of_the_hosts,
    a_stop_does_not_succeed_after_calls_before_it_were_dropped,
    a_forged_path_cannot_take_a_call_past_one_that_was_dropped,
}
