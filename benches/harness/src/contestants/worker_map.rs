//! The host's side of a map that enclaves hold with workers and messages, in place of actors.

use std::time::Duration;

use bench_maps_enclave::protocol::*;
use fastsgx::{EnclaveId, Filter, Message, Worker};
use fastsgx_host::{Enclave, Runtime};
use maps::{Layout, Store};

use crate::Result;

/// An answer can come from either enclave, so no filter can name its sender and notice that it has
/// ended. A time limit does that job.
const TIMEOUT: Duration = Duration::from_secs(30);

/// A map in one or two enclaves, each with one worker. They end with their runtime.
#[derive(Debug)]
pub(super) struct WorkerMap {
    me: Worker,
    /// The enclave that holds the keys, and takes every request.
    front: EnclaveId,
    enclaves: Vec<Enclave>,
}

impl WorkerMap {
    /// Loads the enclaves of an empty map, and tells each its role.
    pub(super) fn load(
        runtime: &Runtime,
        structure: maps::Structure,
        layout: Layout,
    ) -> Result<Self> {
        let structure = match structure {
            maps::Structure::Hash => Structure::Hash,
            maps::Structure::Tree => Structure::Tree,
        };
        let mut me = runtime.worker()?;
        let mut enclaves = Vec::new();
        let mut load = || -> Result<EnclaveId> {
            let enclave = runtime.load(&bench_maps_enclave::ENCLAVE)?;
            enclave.new_worker()?;
            enclaves.push(enclave.clone());
            Ok(enclave.id())
        };

        let front = load()?;
        match layout {
            Layout::OneEnclave => me.send(front, HOLD_BOTH, structure as u64)?,

            Layout::TwoEnclaves => {
                let values = fastsgx::Address::from(load()?);
                me.send(values, HOLD_VALUES, 0)?;
                me.send(front, HOLD_KEYS, (structure as u64, &values.to_bytes()))?;
            }
        }
        Ok(Self { me, front, enclaves })
    }

    fn ask(&mut self, id: u64, word: u64) -> Result<Message> {
        self.me.send(self.front, id, word)?;
        Ok(self.me.recv_timeout(Filter::ANY.direct(), TIMEOUT)?)
    }
}

impl Store for WorkerMap {
    fn put(&mut self, key: u64, value: &Value) -> Result<()> {
        Ok(self.me.send_timeout(self.front, PUT, (key, value), TIMEOUT)?)
    }

    fn get(&mut self, key: u64, value: &mut Value) -> Result<bool> {
        let answer = self.ask(GET, key)?;
        match answer.id {
            FOUND => answer.bytes.read_at(0, value)?,
            MISSING => {}
            _ => return Err(format!("a get was answered with {answer:?}").into()),
        }
        Ok(answer.id == FOUND)
    }

    fn flush(&mut self) -> Result<()> {
        match self.ask(FLUSH, 0)? {
            answer if answer.id == FLUSHED => Ok(()),
            answer => Err(format!("a flush was answered with {answer:?}").into()),
        }
    }

    fn transitions(&self) -> u64 {
        self.enclaves.iter().map(|enclave| enclave.stats().transitions).sum()
    }
}
