//! Ending enclaves in good order: first their messages are served, then their workers stop.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crate::crew::Crew;
use crate::{Error, Result};

/// Gives `crews` half of `timeout` to finish what was sent, and the rest to come out.
pub(crate) fn end(crews: &[Arc<Crew>], timeout: Duration) -> Result<()> {
    let start = Instant::now();
    drain(crews, start.checked_add(timeout / 2));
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
fn drain(crews: &[Arc<Crew>], deadline: Option<Instant>) {
    let traffic = || -> Vec<_> {
        let read = crews.iter().map(|crew| crew.meter.read(crew.hub.shared()));
        read.map(|stats| (stats.sent, stats.received)).collect()
    };
    let all_answered = || {
        let mut all = true;
        for crew in crews {
            crew.meter.for_each_worker(|inbox| all &= crew.hub.shared().has_answered(inbox.seat()));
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
