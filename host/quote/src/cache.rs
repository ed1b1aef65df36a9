//! Keeping collateral, and getting newer before it expires.

use std::time::Duration;

use fastsgx_verify::Collateral;

use crate::Error;

/// Intel can revoke a platform at any time, so even collateral with weeks to go is not kept for longer.
const MAX_AGE: Duration = Duration::from_secs(12 * 60 * 60);
/// How soon to try again after a failure, while the last collateral is still valid.
const RETRY: Duration = Duration::from_secs(5 * 60);

/// The collateral of this machine. All times are since 1970.
#[derive(Default)]
pub(crate) struct Cache(Option<Entry>);

struct Entry {
    collateral: Collateral,
    expires: Duration,
    refresh_at: Duration,
}

impl Cache {
    /// Valid collateral, and how soon to ask again: after no more than half of the time that it has left.
    pub(crate) fn get(
        &mut self,
        now: Duration,
        fetch: impl FnOnce() -> Result<Collateral, Error>,
    ) -> Result<(Collateral, Duration), Error> {
        let after = |expires: Duration, most: Duration| now + most.min((expires - now) / 2);
        let entry = match self.0.take().filter(|entry| now < entry.expires) {
            Some(entry) if now < entry.refresh_at => entry,
            last => match (fetch().and_then(|collateral| dated(collateral, now)), last) {
                (Ok((collateral, expires)), _) => {
                    Entry { collateral, expires, refresh_at: after(expires, MAX_AGE) }
                }
                (Err(error), Some(last)) => {
                    let left = (last.expires - now).as_secs();
                    tracing::warn!(
                        "the collateral expires in {left} s, and was not refreshed: {error}"
                    );
                    Entry { refresh_at: after(last.expires, RETRY), ..last }
                }
                (Err(error), None) => return Err(error),
            },
        };
        let entry = self.0.insert(entry);
        Ok((entry.collateral.clone(), entry.refresh_at - now))
    }
}

fn dated(collateral: Collateral, now: Duration) -> Result<(Collateral, Duration), Error> {
    let expires = collateral.expires().map_err(|_| Error::Unreadable("collateral"))?;
    (now < expires).then_some((collateral, expires)).ok_or(Error::Expired)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_platform::TestPlatform;

    const DAY: Duration = Duration::from_secs(24 * 60 * 60);
    const START: Duration = Duration::from_secs(1_800_000_000);
    const OFFLINE: Error = Error::Intel { function: "fetch", status: 0xe019 };

    fn issued(now: Duration) -> Result<Collateral, Error> {
        Ok(TestPlatform::default().collateral_at(now))
    }

    #[test]
    fn collateral_is_kept_for_half_a_day_and_then_fetched_again() {
        let mut cache = Cache::default();
        let first = issued(START).unwrap();
        assert_eq!(cache.get(START, || issued(START)), Ok((first.clone(), MAX_AGE)));
        assert_eq!(
            cache.get(START + DAY / 4, || panic!("it is kept")),
            Ok((first.clone(), DAY / 4))
        );
        let later = START + MAX_AGE;
        assert_ne!(cache.get(later, || issued(later)).unwrap().0, first);
    }

    #[test]
    fn while_the_service_is_down_the_last_collateral_serves_until_it_expires() {
        let mut cache = Cache::default();
        let (first, _) = cache.get(START, || issued(START)).unwrap();
        assert_eq!(cache.get(START + DAY, || Err(OFFLINE)), Ok((first.clone(), RETRY)));
        let (expires, minute) = (first.expires().unwrap(), Duration::from_secs(60));
        assert_eq!(cache.get(expires - minute, || Err(OFFLINE)), Ok((first, minute / 2)));
        assert_eq!(cache.get(expires, || Err(OFFLINE)), Err(OFFLINE));
    }

    #[test]
    fn expired_collateral_from_the_service_is_an_error() {
        assert_eq!(Cache::default().get(START + 31 * DAY, || issued(START)), Err(Error::Expired));
    }
}
