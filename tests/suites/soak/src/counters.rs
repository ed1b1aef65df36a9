//! How much work each feature has done.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::Result;

/// Declares the kinds of work. A label is also its variant's documentation.
macro_rules! work {
    ($($name:ident $label:literal,)*) => {
        /// Something that every soak must do.
        #[derive(Clone, Copy)]
        pub enum Work {
            $(#[doc = $label] $name,)*
        }

        /// The label of each kind, in order.
        const LABELS: &[&str] = &[$($label),*];
    };
}

work! {
    Messages "messages echoed",
    Filtered "taken by a filter",
    Batched "sent in batches",
    Buffers "buffers sent",
    Unsent "messages not sent",
    TextResult "calls told",
    Waited "calls waited for",
    Awaited "calls awaited",
    Started "calls collected later",
    Dropped "calls dropped",
    TimedOut "calls timed out",
    Refused "calls not sent",
    Timers "timers",
    OnHost "calls run on the host",
    Between "calls between enclaves",
    Forwarded "calls forwarded",
    Attested "attested calls",
    Sealed "secrets unsealed",
    Streams "TCP connections",
    Datagrams "datagrams",
    Files "files",
    Graphs "graphs run",
    Hits "memoized answers",
    Misses "paging misses",
    Blocks "elastic heap blocks",
    Releases "elastic heap releases",
    Workers "workers stopped",
    Actors "actors stopped",
    HostPanics "host actors panicked",
    Unloads "enclaves unloaded",
    Panics "enclaves panicked",
    CutShort "scenarios cut short",
    Runtimes "runtimes ended",
    Tallied "tells counted to the end",
    FullRegions "regions filled",
    Crowds "crowds of 1,000 actors",
}

/// The count of each kind.
static DONE: [AtomicUsize; LABELS.len()] = [const { AtomicUsize::new(0) }; LABELS.len()];

impl Work {
    /// Counts `amount` more of this.
    pub fn add(self, amount: usize) {
        DONE[self as usize].fetch_add(amount, Relaxed);
    }
}

/// Prints the counts, and fails if one is zero.
pub fn report() -> Result {
    let rows = Vec::from_iter(LABELS.iter().zip(&DONE).map(|(l, done)| (l, done.load(Relaxed))));
    for line in rows.chunks(3) {
        let cells = line.iter().map(|(label, done)| format!("{done:>10} {label:<23}"));
        println!("{}", String::from_iter(cells).trim_end());
    }
    let idle = Vec::from_iter(rows.iter().filter(|row| row.1 == 0).map(|row| row.0));
    idle.is_empty().then_some(()).ok_or_else(|| format!("there were none of {idle:?}").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_idle_feature_is_a_failure() {
        DONE[1..].iter().for_each(|done| done.store(1, Relaxed));
        assert!(report().unwrap_err().to_string().contains(LABELS[0]));
        Work::Messages.add(1);
        report().unwrap();
    }
}
