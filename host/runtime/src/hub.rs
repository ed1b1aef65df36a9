//! What a runtime shares with the handles that may outlive it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastsgx::backend::queue::{ChannelId, Fault, Layout, Shared, SIDES};
use fastsgx::backend::Context;
use fastsgx::EnclaveId;

use crate::crew::Crew;
use crate::mapping::Mapping;
use crate::meter::Meter;
use crate::seats::Seats;
use crate::{lock, Error, Result, Stats};

pub(crate) struct Hub {
    pub(crate) mapping: Arc<Mapping>,
    /// The host as a side, with its counters.
    pub(crate) context: Context,
    pub(crate) meter: Arc<Meter>,
    pub(crate) shutdown_timeout: Duration,
    pub(crate) seats: Mutex<Seats>,
    /// Held throughout a load, so that a failed one uses up no id.
    pub(crate) loading: Mutex<()>,
    pub(crate) roster: Mutex<Roster>,
}

/// The enclaves that still occupy a channel.
#[derive(Default)]
pub(crate) struct Roster {
    pub(crate) crews: BTreeMap<EnclaveId, Arc<Crew>>,
    pub(crate) last_id: u32,
    /// The counters of those that have gone.
    pub(crate) departed: Stats,
}

impl Roster {
    /// The next id whose place in the channel table is free.
    pub(crate) fn next_id(&self) -> Option<EnclaveId> {
        let place = |id: u32| id as usize % SIDES;
        let free = |&id: &u32| {
            place(id) != 0 && self.crews.keys().all(|other| place(other.get()) != place(id))
        };
        (self.last_id.checked_add(1)?..=u32::MAX).take(SIDES).find(free).map(EnclaveId::new)
    }
}

impl Hub {
    pub(crate) fn new(layout: Layout, shutdown_timeout: Duration) -> Result<Self> {
        let mapping = Arc::new(Mapping::new(layout)?);
        let meter = Arc::new(Meter::new(EnclaveId::HOST));
        let context = Context::new(mapping.view(&meter), EnclaveId::HOST);
        let (seats, loading, roster) = Default::default();
        let hub = Self { mapping, context, meter, shutdown_timeout, seats, loading, roster };
        hub.open(ChannelId::of_side(EnclaveId::HOST.get()))?;
        Ok(hub)
    }

    pub(crate) fn shared(&self) -> &Shared {
        self.context.side().shared()
    }

    pub(crate) fn open(&self, channel: ChannelId) -> Result<()> {
        self.shared().open(channel).map_err(|fault| {
            Error::Messaging(match fault {
                Fault::Exhausted => fastsgx::Error::RegionExhausted,
                _ => fastsgx::Error::Corrupt,
            })
        })
    }

    pub(crate) fn stats(&self) -> Stats {
        let shared = self.shared();
        let mut total = Stats { region_bytes: shared.bytes_in_use(), ..self.meter.read(shared) };
        let roster = lock(&self.roster);
        total.absorb(roster.departed);
        roster.crews.values().for_each(|crew| total.absorb(crew.meter.read(shared)));
        total
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn enclave_ids_pass_over_the_hosts_place_and_never_wrap() {
        let next = |last_id| Roster { last_id, ..Roster::default() }.next_id().map(EnclaveId::get);
        assert_eq!(next(0), Some(1));
        assert_eq!(next(SIDES as u32 - 1), Some(SIDES as u32 + 1));
        assert_eq!(next(u32::MAX - 1), Some(u32::MAX));
        assert_eq!(next(u32::MAX), None);
    }
}
