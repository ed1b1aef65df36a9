//! Many threads at once.

use std::sync::Barrier;
use std::thread;

use core_suite::WorkerFixture;
use fastsgx::EnclaveId;
use fastsgx_host::Runtime;
use test_helpers::{call, until, watchdog};
use workers_enclave::command::*;
use workers_enclave::coverage::{Report, SENDERS};

const MESSAGES: u64 = 10_000_000;

/// Sends one sender's share, singly and in batches, from a new worker every so often.
fn send_share(runtime: &Runtime, to: EnclaveId, sender: u64) {
    let mut random = fastrand::Rng::with_seed(sender);
    let mut share =
        (sender..MESSAGES).step_by(SENDERS as usize).map(|word| (COUNT, word)).peekable();
    while share.peek().is_some() {
        let mut me = runtime.worker().unwrap();
        for _ in 0..random.usize(1..500) {
            let mut run = Vec::from_iter(share.by_ref().take(random.usize(1..100)));
            match random.u8(..4) {
                0 => me.send_batch(to, &mut run).unwrap(),
                _ => run.into_iter().for_each(|(id, word)| me.send(to, id, word).unwrap()),
            }
        }
    }
}

#[test]
fn ten_million_messages_arrive_once_and_in_order_while_workers_come_and_go() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(4));
    let (runtime, id, mut replaced) = (&fixture.runtime, fixture.id, 0);
    thread::scope(|scope| {
        let senders = [0, 1, 2, 3].map(|n| scope.spawn(move || send_share(runtime, id, n)));
        let flowing = || senders.iter().any(|sender| !sender.is_finished());
        while flowing() {
            let mark = fixture.enclave.stats().received + 10_000;
            until("more arrive", || fixture.enclave.stats().received >= mark || !flowing());
            fixture.threads[replaced % 4].stop().unwrap();
            fixture.threads[replaced % 4] = fixture.enclave.new_worker().unwrap();
            replaced += 1;
        }
    });
    assert!(replaced >= 8, "only {replaced} workers were replaced");
    until("the channel is empty", || fixture.enclave.stats().depth == 0);
    fixture.threads.iter().for_each(|thread| thread.stop().unwrap());
    fixture.enclave.new_worker().unwrap();
    let report = fixture.call(REPORT, 0).bytes.to_vec().unwrap();
    let perfect = Report { unbroken: MESSAGES, distinct: MESSAGES, spurious: 0, overtaken: 0 };
    assert_eq!(Report::from_bytes(&report.try_into().unwrap()), perfect);
}

#[test]
fn two_hundred_threads_each_get_their_own_answers_from_four_slots() {
    let (_watchdog, runtime) =
        (watchdog(), test_helpers::patient().channel_capacity(32).build().unwrap());
    let (enclave, all_ready) =
        (runtime.load(&workers_four_slots_enclave::ENCLAVE).unwrap(), Barrier::new(200));
    (0..4).for_each(|_| drop(enclave.new_worker().unwrap()));
    thread::scope(|scope| {
        for caller in 0..200 {
            let (mut me, id, all_ready) = (runtime.worker().unwrap(), enclave.id(), &all_ready);
            scope.spawn(move || {
                all_ready.wait();
                for word in caller * 1000..caller * 1000 + 100 {
                    assert_eq!(call(&mut me, id, 0, word).word, word + 1);
                }
            });
        }
    });
    assert_eq!(enclave.stats().received, 200 * 100);
}
