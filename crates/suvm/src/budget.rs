//! Dividing one amount of enclave memory among several caches.

use alloc::vec::Vec;
use core::time::Duration;

use fastsgx::Failure;

use crate::{BalloonRef, Error, Result, Rule};

/// How long a cache has to answer. Shrinking one encrypts what it held.
const PATIENCE: Duration = Duration::from_secs(10);

/// The memory that several enclaves' caches share. It runs on the host.
#[derive(Debug)]
pub struct Budget {
    bytes: u64,
    members: Vec<Member>,
}

#[derive(Debug)]
struct Member {
    balloon: BalloonRef,
    claim: Claim,
    misses: u64,
    /// The most that it takes now, once that is known.
    held: Option<u64>,
}

/// What a cache asks for.
#[derive(Clone, Copy, Debug, Default)]
struct Claim {
    least: u64,
    /// What would hold all its data.
    useful: u64,
    most: u64,
    /// Its misses, of which each round forgets a quarter.
    weight: u64,
}

impl Budget {
    /// A budget of `bytes`, with no caches yet.
    pub fn new(bytes: usize) -> Self {
        Self { bytes: bytes as u64, members: Vec::new() }
    }

    /// Changes the amount, from the next [`rebalance`](Self::rebalance) on.
    pub fn set_bytes(&mut self, bytes: usize) {
        self.bytes = bytes as u64;
    }

    /// Adds a cache, from the next [`rebalance`](Self::rebalance) on. It leaves when it stops.
    pub fn add(&mut self, balloon: BalloonRef) {
        self.members.push(Member { balloon, claim: Claim::default(), misses: 0, held: None });
    }

    /// Gives each cache its least, and divides the rest by recent misses. Call it now and then.
    ///
    /// It shrinks caches before it grows others, and grows them only by what was really given up.
    /// It waits for the enclaves, for up to 10 seconds a call, so it cannot run in a handler.
    pub fn rebalance(&mut self) -> Result<()> {
        self.ask()?;
        let claims = Vec::from_iter(self.members.iter().map(|member| member.claim));
        let shares = divide(self.bytes, &claims).ok_or(Error::Invalid(Rule::Budget))?;
        for (member, &share) in self.members.iter_mut().zip(&shares) {
            match member.held {
                // Its size is unknown, and may be anything.
                None => member.resize(member.claim.least)?,
                Some(held) if held > share => member.resize(share)?,
                Some(_) => {}
            }
        }
        for (number, share) in shares.into_iter().enumerate() {
            let all = self.members.iter().filter_map(|member| member.held);
            let spare = self.bytes.saturating_sub(all.fold(0, u64::saturating_add));
            let member = &mut self.members[number];
            let held = member.held.unwrap_or(0);
            if held < share {
                member.resize(share.min(held + spare))?;
            }
        }
        Ok(())
    }

    /// Brings the claims up to date, and forgets the caches that have stopped.
    fn ask(&mut self) -> Result<()> {
        use fastsgx::Error::{Call, Closed, Disconnected};
        let mut outcome = Ok(());
        self.members.retain_mut(|member| {
            match member.balloon.demand().timeout(PATIENCE).wait() {
                Ok((least, most, used, misses)) => {
                    let fresh = misses.saturating_sub(member.misses);
                    let weight = (member.claim.weight / 4 * 3).saturating_add(fresh);
                    let most = most.max(least);
                    member.claim = Claim { least, useful: used.clamp(least, most), most, weight };
                    member.misses = misses;
                }
                Err(Closed { .. } | Disconnected { .. }) => return false,
                Err(Call { failure: Failure::Stopped, .. }) => return false,
                Err(error) => outcome = Err(error.into()),
            }
            true
        });
        outcome
    }
}

impl Member {
    fn resize(&mut self, bytes: u64) -> Result<()> {
        // A call that fails may still have run.
        self.held = None;
        self.held = Some(self.balloon.resize(bytes).timeout(PATIENCE).wait()?);
        Ok(())
    }
}

/// Each claim's share, unless `bytes` cannot cover their least. What no cache can use yet is spread
/// too, as room for new data.
fn divide(bytes: u64, claims: &[Claim]) -> Option<Vec<u64>> {
    let mut shares = Vec::from_iter(claims.iter().map(|claim| claim.least));
    let mut rest = shares.iter().try_fold(bytes, |rest, &least| rest.checked_sub(least))?;
    let caps: [fn(&Claim) -> u64; 2] = [|claim| claim.useful, |claim| claim.most];
    let weight = |claim: &Claim| u128::from(claim.weight.min(1 << 60)) + 1;
    for cap in caps {
        // Each pass fills a claim, or else leaves only what rounding does.
        for _ in claims {
            let wanting = claims.iter().zip(&shares).filter(|(claim, share)| **share < cap(claim));
            let total = wanting.map(|(claim, _)| weight(claim)).sum::<u128>();
            let pot = u128::from(rest);
            for (claim, share) in claims.iter().zip(&mut shares) {
                let room = cap(claim).saturating_sub(*share);
                let more = (pot * weight(claim) / total.max(1)).min(room.into()) as u64;
                *share += more;
                rest -= more;
            }
        }
    }
    Some(shares)
}

#[cfg(test)]
mod tests {
    use super::{divide, Claim};

    fn claim(useful: u64, weight: u64) -> Claim {
        Claim { least: 10, useful, most: 1000, weight }
    }

    #[test]
    fn shares_follow_misses_up_to_what_is_useful() {
        assert_eq!(divide(420, &[claim(999, 299), claim(999, 99)]).unwrap(), [310, 110]);
        assert_eq!(divide(420, &[claim(50, 299), claim(999, 99)]).unwrap(), [50, 370]);
        assert_eq!(divide(420, &[claim(10, 0), claim(10, 0)]).unwrap(), [210, 210]);
        assert_eq!(divide(u64::MAX, &[claim(50, u64::MAX), claim(99, 0)]).unwrap(), [1000, 1000]);
        assert_eq!(divide(19, &[claim(50, 1), claim(50, 1)]), None);
    }
}
