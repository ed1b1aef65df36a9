//! The account of one sender's messages to one destination.

use std::collections::HashMap;
use std::hash::Hash;

/// What its sender knows of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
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
pub enum AllowedLoss {
    /// The destination lived.
    None,
    /// It ended, and had one taker: those after the last that was taken.
    Last,
    /// It ended while several takers may have held messages.
    Any,
}

/// A broken promise, with the number of the message.
#[derive(Debug, PartialEq, Eq)]
pub enum Violation {
    /// It was sent, and never taken.
    Lost(usize),
    /// It was taken twice.
    Repeated(usize),
    /// It was taken after a later one.
    Reordered(usize),
    /// It was taken, and never sent.
    Unsent(usize),
}

/// Compares the `outcomes` of the messages, which count from zero, with those that were `taken`. Each of
/// these names a lane, such as its taker, within which the order must hold.
pub fn audit<L: Hash + Eq>(
    outcomes: &[Outcome],
    taken: impl IntoIterator<Item = (L, u64)>,
    excused: AllowedLoss,
) -> Result<(), Violation> {
    let (mut seen, mut latest) = (vec![false; outcomes.len()], HashMap::new());
    for (lane, number) in taken {
        let number = number as usize;
        if matches!(outcomes.get(number), None | Some(Outcome::Refused)) {
            return Err(Violation::Unsent(number));
        }
        if std::mem::replace(&mut seen[number], true) {
            return Err(Violation::Repeated(number));
        }
        if latest.insert(lane, number) > Some(number) {
            return Err(Violation::Reordered(number));
        }
    }
    let due = match excused {
        AllowedLoss::None => outcomes.len(),
        AllowedLoss::Last => latest.into_values().max().unwrap_or(0),
        AllowedLoss::Any => 0,
    };
    let is_due =
        |n: usize| outcomes[n] == Outcome::Answered || outcomes[n] == Outcome::Sent && n < due;
    (0..outcomes.len()).find(|&n| is_due(n) && !seen[n]).map_or(Ok(()), |n| Err(Violation::Lost(n)))
}

#[cfg(test)]
mod tests {
    use super::{Outcome::*, Violation::*, *};

    /// Audits one lane.
    fn check(taken: &[u64], excused: AllowedLoss) -> Result<(), Violation> {
        let outcomes = [Answered, Sent, Refused, Unknown, Sent, Sent];
        audit(&outcomes, taken.iter().map(|&number| ((), number)), excused)
    }

    #[test]
    fn a_message_that_may_have_run_can_be_there_or_not() {
        assert_eq!(check(&[0, 1, 3, 4, 5], AllowedLoss::None), Ok(()));
        assert_eq!(check(&[0, 1, 4, 5], AllowedLoss::None), Ok(()));
    }

    #[test]
    fn a_lost_message_is_caught_unless_an_ending_explains_it() {
        assert_eq!(check(&[0, 1, 4], AllowedLoss::None), Err(Lost(5)));
        assert_eq!(check(&[0, 1, 4], AllowedLoss::Last), Ok(()));
        assert_eq!(check(&[0, 4], AllowedLoss::Last), Err(Lost(1)));
        assert_eq!(check(&[0, 4], AllowedLoss::Any), Ok(()));
        assert_eq!(check(&[1, 4, 5], AllowedLoss::Any), Err(Lost(0)));
    }

    #[test]
    fn no_ending_explains_a_repeated_reordered_or_unsent_message() {
        assert_eq!(check(&[0, 1, 1], AllowedLoss::Any), Err(Repeated(1)));
        assert_eq!(check(&[0, 4, 1], AllowedLoss::Any), Err(Reordered(1)));
        assert_eq!(check(&[0, 1, 2], AllowedLoss::Any), Err(Unsent(2)));
        assert_eq!(check(&[0, 6], AllowedLoss::Any), Err(Unsent(6)));
    }

    #[test]
    fn lanes_may_overtake_each_other_but_not_share_a_message() {
        assert_eq!(audit(&[Sent; 2], [('a', 1), ('b', 0)], AllowedLoss::None), Ok(()));
        assert_eq!(audit(&[Sent], [('a', 0), ('b', 0)], AllowedLoss::None), Err(Repeated(0)));
    }
}
