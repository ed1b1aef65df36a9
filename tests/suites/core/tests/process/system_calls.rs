//! The kernel itself checks that messages between two wakeful sides make no system call.

use std::hint::spin_loop;
use std::os::unix::process::ExitStatusExt;
use std::thread;
use std::time::Duration;

use core_suite::WorkerFixture;
use fastsgx::{Error, Filter};
use test_helpers::{assert_passed, os, run_child, until};
use workers_enclave::command::*;

/// Keeps many messages in flight, so that it needs few turns even if both sides share a CPU.
fn exchange(fixture: &mut WorkerFixture, rounds: u64) {
    for round in 0..rounds {
        for _ in 0..16 {
            let mut buffer = fixture.me.buffer(300).unwrap();
            buffer.append(&[1; 300]).unwrap();
            fixture.me.try_send(fixture.id, ECHO, (round, buffer)).unwrap();
            fixture.me.try_send(fixture.id, COPY, (round, &[2; 100])).unwrap();
            fixture.me.try_send(fixture.id, ECHO, round).unwrap();
            fixture.me.try_send_batch(fixture.id, &mut [(ECHO, round); 5]).unwrap();
        }
        let mut awaited = 16 * 8;
        while awaited > 0 {
            match fixture.me.try_recv(Filter::ANY).map(|echo| echo.word) {
                Err(Error::Empty) => spin_loop(),
                word => {
                    assert_eq!(word, Ok(round));
                    awaited -= 1;
                }
            }
        }
    }
}

/// Warms up, and waits for the runtime's own threads to come to rest.
fn settle(fixture: &mut WorkerFixture) {
    exchange(fixture, 50);
    until("no thread goes to sleep any more", || {
        let before = os::usage().yielded;
        thread::sleep(Duration::from_millis(300));
        os::usage().yielded <= before + 1
    });
}

#[test]
fn messages_between_wakeful_sides_make_no_system_call_and_no_transition() {
    let test = "system_calls::messages_between_wakeful_sides_make_no_system_call_and_no_transition";
    assert_passed(run_child(test, &[], || {
        let mut fixture = WorkerFixture::new(1);
        fixture.call(POLL, 0);
        settle(&mut fixture);
        let before = fixture.runtime.stats().transitions;
        os::forbid_system_calls();
        exchange(&mut fixture, 400);
        os::exit(i32::from(fixture.runtime.stats().transitions != before));
    }));
}

#[test]
fn the_filter_kills_a_process_in_which_a_side_sleeps() {
    let child =
        run_child("system_calls::the_filter_kills_a_process_in_which_a_side_sleeps", &[], || {
            let mut fixture = WorkerFixture::new(1);
            fixture.call(POLL, 0);
            settle(&mut fixture);
            os::forbid_system_calls();
            // Only the enclave's thread sleeps, which shows that the filter covers it.
            fixture.me.try_send(fixture.id, SLEEP, 1).unwrap();
            while fixture.me.try_recv(Filter::ANY).is_err() {
                spin_loop();
            }
            os::exit(0);
        });
    assert_eq!(child.unwrap().status.signal(), Some(libc::SIGSYS));
}
