//! Registering something that there can be only one of.

use crate::error::MISUSED;
use crate::Result;

/// Puts `value` in `slot`. Fails if that is taken, so that a second registration is never just ignored.
pub(crate) fn register_once<T>(slot: &spin::Once<T>, value: T) -> Result<()> {
    let mut value = Some(value);
    let _ = slot.try_call_once(|| value.take().ok_or(()));
    value.map_or(Ok(()), |_| Err(MISUSED))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_registration_fails_and_the_first_stays() {
        let slot = spin::Once::new();
        assert_eq!(register_once(&slot, 1), Ok(()));
        assert_eq!(register_once(&slot, 2), Err(MISUSED));
        assert_eq!(slot.get(), Some(&1));
    }
}
