//! The host's side of a map that lives in enclaves.

use std::time::Duration;

use fastsgx::{EnclaveId, Filter, Message, Worker};
use fastsgx_host::{Enclave, Runtime, WorkerThread};
use maps_enclave::protocol::*;

use crate::{Result, Store};

/// An answer can come from either enclave, so no filter can name its sender and notice that it has
/// ended. A time limit does that job.
const PATIENCE: Duration = Duration::from_secs(30);

/// How a map is spread over enclaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Keys and values together.
    OneEnclave,
    /// Keys in one, and values in the other.
    TwoEnclaves,
}

impl Layout {
    /// How many keys, and how many operations, the paper uses with this layout.
    pub fn paper_size(self) -> usize {
        match self {
            Self::OneEnclave => 100_000,
            Self::TwoEnclaves => 20_000,
        }
    }
}

/// A map in one or two enclaves, each with one worker.
#[derive(Debug)]
pub struct EnclaveMap {
    me: Worker,
    /// The enclave that holds the keys, and takes every request.
    front: EnclaveId,
    enclaves: Vec<(Enclave, WorkerThread)>,
}

impl EnclaveMap {
    /// Loads the enclaves of an empty map, and tells each its role.
    pub fn load(runtime: &Runtime, structure: Structure, layout: Layout) -> Result<Self> {
        let mut me = runtime.worker()?;
        let mut enclaves = Vec::new();
        let mut load = || -> Result<EnclaveId> {
            let enclave = runtime.load(&maps_enclave::ENCLAVE)?;
            enclaves.push((enclave.clone(), enclave.new_worker()?));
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

    /// Frees the enclaves, and reports a worker that failed.
    pub fn unload(self) -> Result<()> {
        for (enclave, worker) in self.enclaves {
            worker.stop()?;
            enclave.unload()?;
        }
        Ok(())
    }

    fn ask(&mut self, id: u64, word: u64) -> Result<Message> {
        self.me.send(self.front, id, word)?;
        Ok(self.me.recv_timeout(Filter::ANY.direct(), PATIENCE)?)
    }
}

impl Store for EnclaveMap {
    fn put(&mut self, key: u64, value: &Value) -> Result<()> {
        Ok(self.me.send_timeout(self.front, PUT, (key, value), PATIENCE)?)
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
}
