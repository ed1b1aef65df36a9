//! Ending enclaves in good order: first their messages are served, then their workers stop.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crate::state::loaded::LoadedEnclave;
use crate::{Error, Result};

/// Gives an enclave half of `timeout` to finish what was sent, and the rest to stop.
pub(crate) fn unload(loaded: &Arc<LoadedEnclave>, timeout: Duration) -> Result<()> {
    if loaded.runtime.check_origin().is_err() {
        return Ok(());
    }
    let (start, enclaves) = (Instant::now(), std::slice::from_ref(loaded));
    loaded.prepare_to_end();
    loaded.refuse_sends();
    drain(enclaves, start.checked_add(timeout / 2));
    finish(enclaves, timeout.saturating_sub(start.elapsed()))
}

/// Gives the actors of `enclaves` half of `timeout` to stop, and their workers the rest to come out.
pub(crate) fn finish(enclaves: &[Arc<LoadedEnclave>], timeout: Duration) -> Result<()> {
    let start = Instant::now();
    let serving: Vec<_> = enclaves
        .iter()
        .filter(|loaded| loaded.serves && loaded.active_workers() != 0)
        .cloned()
        .collect();
    serving.iter().for_each(|loaded| loaded.runtime.send_shutdown(loaded.id));
    drain(&serving, start.checked_add(timeout / 2));
    enclaves.iter().for_each(|loaded| loaded.refuse_sends());
    enclaves.iter().for_each(|loaded| loaded.stop_workers());
    let deadline = start.checked_add(timeout);
    let stuck: Vec<_> =
        enclaves.iter().flat_map(|loaded| loaded.await_teardown(deadline)).collect();
    match stuck.is_empty() {
        true => Ok(()),
        false => Err(Error::Stuck(stuck)),
    }
}

/// Waits until the enclaves have nothing left to do, or until `deadline`.
///
/// In each round, it asks every worker to report when it finds nothing to receive. If all have
/// reported and none has sent or received since the round began, then no message is being handled
/// or is on its way between two workers.
pub(crate) fn drain(enclaves: &[Arc<LoadedEnclave>], deadline: Option<Instant>) {
    let traffic = || -> Vec<_> {
        let read = enclaves.iter().map(|loaded| loaded.metrics.read(loaded.runtime.shared()));
        read.map(|stats| (stats.sent, stats.received)).collect()
    };
    let all_answered = || {
        let mut all = true;
        for loaded in enclaves {
            let shared = loaded.runtime.shared();
            loaded.metrics.for_each_worker(|inbox| {
                let answered = shared.has_reported_idle(inbox.thread_record());
                // It went to sleep while a handler was suspended, and may have missed its end.
                if !answered && loaded.serves {
                    shared.wake_thread(inbox.thread_record());
                }
                all &= answered;
            });
        }
        all
    };
    let mut pause = Duration::from_micros(20);
    loop {
        let before = traffic();
        for loaded in enclaves {
            loaded.metrics.for_each_worker(|inbox| {
                loaded.runtime.shared().request_idle_report(inbox.thread_record())
            });
        }
        loop {
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return;
            }
            if all_answered() {
                break;
            }
            thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(2));
        }
        if traffic() == before {
            return;
        }
    }
}
