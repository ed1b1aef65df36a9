//! The account of one sender's messages to one destination.

use std::collections::HashMap;
use std::hash::Hash;

/// What its sender knows of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It was answered, so nothing excuses its absence.
    Answered,
    /// Its send succeeded.
    Sent,
    /// Its error says that it may have run.
    Unknown,
    /// Its error says that it was not sent.
    Refused,
}

/// Which of the messages that were sent may be missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excused {
    /// The destination lived.
    None,
    /// It ended, and had one taker: those after the last that was taken.
    Last,
    /// It ended while several takers may have held messages.
    Any,
}

/// A broken promise, with the number of the message.
#[derive(Debug, PartialEq, Eq)]
pub enum Breach {
    /// It was sent, and never taken.
    Lost(usize),
    /// It was taken twice.
    Repeated(usize),
    /// It was taken after a later one.
    Reordered(usize),
    /// It was taken, and never sent.
    Unsent(usize),
}

/// Compares the `fates` of the messages, which count from zero, with those that were `taken`. Each of
/// these names a lane, such as its taker, within which the order must hold.
pub fn audit<L: Hash + Eq>(
    fates: &[Fate],
    taken: impl IntoIterator<Item = (L, u64)>,
    excused: Excused,
) -> Result<(), Breach> {
    let (mut seen, mut latest) = (vec![false; fates.len()], HashMap::new());
    for (lane, number) in taken {
        let number = number as usize;
        if matches!(fates.get(number), None | Some(Fate::Refused)) {
            return Err(Breach::Unsent(number));
        }
        if std::mem::replace(&mut seen[number], true) {
            return Err(Breach::Repeated(number));
        }
        if latest.insert(lane, number) > Some(number) {
            return Err(Breach::Reordered(number));
        }
    }
    let due = match excused {
        Excused::None => fates.len(),
        Excused::Last => latest.into_values().max().unwrap_or(0),
        Excused::Any => 0,
    };
    let is_due = |n: usize| fates[n] == Fate::Answered || fates[n] == Fate::Sent && n < due;
    (0..fates.len()).find(|&n| is_due(n) && !seen[n]).map_or(Ok(()), |n| Err(Breach::Lost(n)))
}

#[cfg(test)]
mod tests {
    use super::{Breach::*, Fate::*, *};

    /// Audits one lane.
    fn check(taken: &[u64], excused: Excused) -> Result<(), Breach> {
        let fates = [Answered, Sent, Refused, Unknown, Sent, Sent];
        audit(&fates, taken.iter().map(|&number| ((), number)), excused)
    }

    #[test]
    fn a_message_that_may_have_run_can_be_there_or_not() {
        assert_eq!(check(&[0, 1, 3, 4, 5], Excused::None), Ok(()));
        assert_eq!(check(&[0, 1, 4, 5], Excused::None), Ok(()));
    }

    #[test]
    fn a_lost_message_is_caught_unless_an_ending_explains_it() {
        assert_eq!(check(&[0, 1, 4], Excused::None), Err(Lost(5)));
        assert_eq!(check(&[0, 1, 4], Excused::Last), Ok(()));
        assert_eq!(check(&[0, 4], Excused::Last), Err(Lost(1)));
        assert_eq!(check(&[0, 4], Excused::Any), Ok(()));
        assert_eq!(check(&[1, 4, 5], Excused::Any), Err(Lost(0)));
    }

    #[test]
    fn no_ending_explains_a_repeated_reordered_or_unsent_message() {
        assert_eq!(check(&[0, 1, 1], Excused::Any), Err(Repeated(1)));
        assert_eq!(check(&[0, 4, 1], Excused::Any), Err(Reordered(1)));
        assert_eq!(check(&[0, 1, 2], Excused::Any), Err(Unsent(2)));
        assert_eq!(check(&[0, 6], Excused::Any), Err(Unsent(6)));
    }

    #[test]
    fn lanes_may_overtake_each_other_but_not_share_a_message() {
        assert_eq!(audit(&[Sent; 2], [('a', 1), ('b', 0)], Excused::None), Ok(()));
        assert_eq!(audit(&[Sent], [('a', 0), ('b', 0)], Excused::None), Err(Repeated(0)));
    }
}
