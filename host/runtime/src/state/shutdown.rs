//! Ending enclaves in good order: first their messages are served, then their workers stop.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crate::state::loaded::Crew;
use crate::{Error, Result};

/// Gives an enclave half of `timeout` to finish what was sent, and the rest to stop.
pub(crate) fn unload(crew: &Arc<Crew>, timeout: Duration) -> Result<()> {
    if crew.hub.mapping.origin.is_inherited() {
        return Ok(());
    }
    let (start, crews) = (Instant::now(), std::slice::from_ref(crew));
    crew.prepare_to_end();
    crew.seal();
    drain(crews, start.checked_add(timeout / 2));
    finish(crews, timeout.saturating_sub(start.elapsed()))
}

/// Gives the actors of `crews` half of `timeout` to stop, and their workers the rest to come out.
pub(crate) fn finish(crews: &[Arc<Crew>], timeout: Duration) -> Result<()> {
    let start = Instant::now();
    let serving: Vec<_> =
        crews.iter().filter(|crew| crew.serves && crew.on_duty() != 0).cloned().collect();
    serving.iter().for_each(|crew| crew.hub.node.send_shutdown(crew.id));
    drain(&serving, start.checked_add(timeout / 2));
    crews.iter().for_each(|crew| crew.seal());
    crews.iter().for_each(|crew| crew.stop_workers());
    let deadline = start.checked_add(timeout);
    let stuck: Vec<_> = crews.iter().flat_map(|crew| crew.await_teardown(deadline)).collect();
    match stuck.is_empty() {
        true => Ok(()),
        false => Err(Error::Stuck(stuck)),
    }
}

/// Calls the roll until every worker has found nothing to receive, in a round during which none of
/// them sent or received. No message can then be in a worker's hands or on its way between two.
pub(crate) fn drain(crews: &[Arc<Crew>], deadline: Option<Instant>) {
    let traffic = || -> Vec<_> {
        let read = crews.iter().map(|crew| crew.meter.read(crew.hub.shared()));
        read.map(|stats| (stats.sent, stats.received)).collect()
    };
    let all_answered = || {
        let mut all = true;
        for crew in crews {
            let shared = crew.hub.shared();
            crew.meter.for_each_worker(|inbox| {
                let answered = shared.has_answered(inbox.seat());
                // It went to sleep while a handler was suspended, and may have missed its end.
                if !answered && crew.serves {
                    shared.ring(inbox.seat());
                }
                all &= answered;
            });
        }
        all
    };
    let mut pause = Duration::from_micros(20);
    loop {
        let before = traffic();
        for crew in crews {
            crew.meter.for_each_worker(|inbox| crew.hub.shared().call_roll(inbox.seat()));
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
