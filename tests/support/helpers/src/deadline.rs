//! Waiting for a condition, and giving up.

use std::io::{stderr, Write};
use std::panic::Location;
use std::sync::mpsc::{channel, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{process, thread};

/// The limit of a wait that should succeed, even on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// The limit of a wait that should time out.
pub const BRIEFLY: Duration = Duration::from_millis(20);
pub(crate) const TEST_LIMIT: Duration = Duration::from_secs(180);

/// Ends the process unless it is dropped in time, since a hung thread cannot be ended alone.
#[must_use]
pub struct Watchdog {
    _alive: Sender<()>,
}

/// Starts the calling test's deadline.
#[track_caller]
pub fn watchdog() -> Watchdog {
    let (test, (alive, dropped)) = (Location::caller(), channel());
    thread::spawn(move || {
        if dropped.recv_timeout(TEST_LIMIT) == Err(RecvTimeoutError::Timeout) {
            // Not `eprintln!`, whose output the harness would hold back.
            writeln!(stderr(), "the test at {test} hung for {TEST_LIMIT:?}").ok();
            process::exit(1);
        }
    });
    Watchdog { _alive: alive }
}

/// Waits until `holds`, and fails after [`PATIENCE`].
#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep((start.elapsed() / 8).min(BRIEFLY));
    }
}
