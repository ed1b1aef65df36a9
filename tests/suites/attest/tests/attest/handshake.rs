//! A host that takes part in handshakes.

use std::sync::{Arc, Mutex};

use attest_enclave::TextResult;
use attest_suite::Peer;
use fastsgx::EnclaveId;
use fastsgx_attest::__private::{Acceptor, AcceptorRef};
use fastsgx_attest::Objection;
use fastsgx_host::Runtime;
use test_helpers::{assert_says, watchdog};

type Hello = (u64, [u8; 32], [u8; 432]);

/// Both keys, the caller's claim, and both reports, in the order in which they pass.
#[derive(Clone)]
struct Transcript([u8; 32 + 320 + 32 + 432 + 432]);

const CLAIM: usize = 32;
const ANSWER: usize = 352;
const REPORT: usize = 384;
const FINISH: usize = 816;

impl Transcript {
    fn part<const N: usize>(&self, start: usize) -> [u8; N] {
        self.0[start..][..N].try_into().unwrap()
    }
}

/// Stands between two enclaves, and passes each part on after XORing it with its part of `mask`.
struct Relay {
    acceptor: AcceptorRef,
    mask: Transcript,
    /// What to answer with, in place of asking `acceptor`.
    replay: Option<Transcript>,
    seen: Arc<Mutex<Transcript>>,
}

impl Relay {
    fn pass<const N: usize>(&self, start: usize, part: [u8; N]) -> [u8; N] {
        self.seen.lock().unwrap().0[start..][..N].copy_from_slice(&part);
        std::array::from_fn(|index| part[index] ^ self.mask.0[start + index])
    }
}

impl Acceptor for Relay {
    async fn hello(&mut self, key: [u8; 32], claim: [u8; 320]) -> Result<Hello, u8> {
        if let Some(old) = &self.replay {
            return Ok((0, old.part(ANSWER), old.part(REPORT)));
        }
        let (token, key, report) =
            self.acceptor.hello(self.pass(0, key), self.pass(CLAIM, claim)).await.unwrap()?;
        Ok((token, self.pass(ANSWER, key), self.pass(REPORT, report)))
    }

    async fn finish(&mut self, token: u64, report: [u8; 432]) -> Result<u32, u8> {
        self.acceptor.finish(token, self.pass(FINISH, report)).await.unwrap()
    }
}

/// Has `near` make a link to the host, which relays the handshake to `far`.
fn relay(
    runtime: &Runtime,
    near: &Peer,
    far: &Peer,
    flip: Option<usize>,
    replay: Option<Transcript>,
) -> (TextResult<()>, Transcript) {
    let mut mask = Transcript([0; 1248]);
    let (acceptor, seen) =
        (AcceptorRef::lookup(&far.enclave).unwrap(), Arc::new(Mutex::new(mask.clone())));
    flip.into_iter().for_each(|index| mask.0[index] = 1);
    let relay = Relay { acceptor, mask, replay, seen: Arc::clone(&seen) };
    let _served = AcceptorRef::serve(runtime, relay).unwrap();
    let (_, outcome) = near.client.open_many_links(EnclaveId::HOST, 1).wait().unwrap();
    let seen = seen.lock().unwrap().clone();
    (outcome, seen)
}

#[test]
fn a_host_between_two_enclaves_can_change_no_part_of_the_handshake() {
    let (_watchdog, (runtime, near, far)) = (watchdog(), Peer::pair());
    assert_eq!(relay(&runtime, &near, &far, None, None).0, Ok(()));
    for index in (0..1248).step_by(8) {
        let outcome = relay(&runtime, &near, &far, Some(index), None).0;
        let side = if index < FINISH { "is not trusted" } else { "refuses this one" };
        assert_says(outcome.expect_err(&format!("byte {index}")), &[side, "forged"]);
    }
    // With nothing changed, the link is to `far` all the same, and the host cannot answer over it.
    let relay = Relay {
        acceptor: AcceptorRef::lookup(&far.enclave).unwrap(),
        mask: Transcript([0; 1248]),
        replay: None,
        seen: Arc::new(Mutex::new(Transcript([0; 1248]))),
    };
    let _acceptor = AcceptorRef::serve(&runtime, relay).unwrap();
    let _impostor =
        attest_enclave::ServerRef::serve(&runtime, attest_enclave::ServerActor::default()).unwrap();
    assert_says(
        near.client.connect(EnclaveId::HOST, None).wait().unwrap().unwrap_err(),
        &["link closed"],
    );
}

#[test]
fn a_whole_handshake_cannot_be_replayed_to_either_side() {
    let (_watchdog, (runtime, near, far)) = (watchdog(), Peer::pair());
    let (_, old) = relay(&runtime, &near, &far, None, None);
    let acceptor = AcceptorRef::lookup(&far.enclave).unwrap();
    let (token, ..) = acceptor.hello(old.part(0), old.part(CLAIM)).wait().unwrap().unwrap();
    let finish = |token| acceptor.finish(token, old.part(FINISH)).wait().unwrap();
    assert_eq!(finish(token - 1), Err(Objection::Expired as u8));
    assert_eq!(finish(token), Err(Objection::Forged as u8));
    assert_says(relay(&runtime, &near, &far, None, Some(old)).0.unwrap_err(), &["replayed"]);
}

#[test]
fn a_trusted_enclave_cannot_put_its_own_name_to_anothers_handshake() {
    let (_watchdog, (runtime, near, far)) = (watchdog(), Peer::pair());
    let other_product = Peer::load(&runtime, &attest_other_product_enclave::ENCLAVE);
    let target = far.client.identity().wait().unwrap().1;

    struct Swap(AcceptorRef, attest_enclave::ClientRef, [u8; 512]);

    impl Acceptor for Swap {
        async fn hello(&mut self, key: [u8; 32], claim: [u8; 320]) -> Result<Hello, u8> {
            self.0.hello(key, claim).await.unwrap()
        }

        async fn finish(&mut self, token: u64, report: [u8; 432]) -> Result<u32, u8> {
            let report =
                self.1.rogue_report(self.2, report[320..384].try_into().unwrap()).await.unwrap();
            self.0.finish(token, report).await.unwrap()
        }
    }

    // The caller's own report, made again, shows that only the name is wrong.
    let twin = attest_enclave::ClientRef::spawn(&near.enclave).unwrap();
    for (signatory, accepted) in [(&twin, true), (&other_product.client, false)] {
        let swap = Swap(AcceptorRef::lookup(&far.enclave).unwrap(), signatory.clone(), target);
        let _served = AcceptorRef::serve(&runtime, swap).unwrap();
        assert_eq!(
            near.client.open_many_links(EnclaveId::HOST, 1).wait().unwrap().1.is_ok(),
            accepted
        );
    }
}

#[test]
fn only_the_latest_half_finished_handshakes_are_kept() {
    let (_watchdog, (_runtime, near, far)) = (watchdog(), Peer::pair());
    let acceptor = AcceptorRef::lookup(&far.enclave).unwrap();
    let tokens = Vec::from_iter(
        (0..300).map(|_| acceptor.hello([9; 32], [0; 320]).wait().unwrap().unwrap().0),
    );
    let known = |token: &&u64| {
        acceptor.finish(**token, [0; 432]).wait() == Ok(Err(Objection::Forged as u8))
    };
    assert_eq!(Vec::from_iter(tokens.iter().filter(known).copied()), tokens[44..]);
    assert_eq!(acceptor.hello([0; 32], [0; 320]).wait(), Ok(Err(Objection::Forged as u8)));
    near.link(&far);
}

#[test]
fn links_past_the_limit_are_refused_and_dropped_ones_make_room() {
    let (_watchdog, (_runtime, near, far)) = (watchdog(), Peer::pair());
    let (made, refusal) = near.client.open_many_links(far.enclave.id(), 5000).wait().unwrap();
    assert_eq!(made, 4095);
    assert_says(refusal.unwrap_err(), &["no room"]);
    assert_eq!(near.client.open_many_links(far.enclave.id(), 10).wait(), Ok((10, Ok(()))));
}

#[test]
fn an_enclave_that_reports_on_request_cannot_be_made_to_vouch_for_a_link() {
    let (_watchdog, (runtime, near, far)) = (watchdog(), Peer::pair());
    let (_, seen) = relay(&runtime, &near, &far, None, None);
    let report =
        near.client.report(far.client.identity().wait().unwrap().1, seen.part(FINISH + 320));
    assert_says(report.wait().unwrap().unwrap_err(), &["reserved"]);
}
