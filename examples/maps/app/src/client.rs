//! The host's side of a map that lives in enclaves.

use fastsgx_host::{Enclave, Runtime};
use maps_enclave::{KeysRef, PairsRef, Structure, Value, ValuesRef, ENCLAVE};

use crate::{Result, Store};

/// How a map is spread over enclaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Keys and values together.
    OneEnclave,
    /// Keys in one, and values in the other. Calls between the two are attested and encrypted.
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

/// A map in one or two enclaves.
#[derive(Debug)]
pub struct EnclaveMap {
    actors: Actors,
    enclaves: Vec<Enclave>,
}

#[derive(Debug)]
enum Actors {
    Whole(PairsRef),
    /// Every call goes to the keys. An actor stops when its owning handle is dropped, so that of
    /// the values is kept too.
    Split {
        keys: KeysRef,
        _values: ValuesRef,
    },
}

impl EnclaveMap {
    /// Loads the enclaves of an empty map, and spawns an actor in each.
    pub fn load(runtime: &Runtime, structure: Structure, layout: Layout) -> Result<Self> {
        let front = runtime.load(&ENCLAVE)?;
        Ok(match layout {
            Layout::OneEnclave => {
                let pairs = PairsRef::spawn(&front, structure)?;
                Self { actors: Actors::Whole(pairs), enclaves: vec![front] }
            }
            Layout::TwoEnclaves => {
                let back = runtime.load(&ENCLAVE)?;
                let values = ValuesRef::spawn(&back)?;
                let keys = KeysRef::spawn(&front, structure, values.clone())?;
                Self {
                    actors: Actors::Split { keys, _values: values },
                    enclaves: vec![front, back],
                }
            }
        })
    }

    /// Frees the enclaves, and reports one that failed.
    pub fn unload(self) -> Result<()> {
        for enclave in &self.enclaves {
            enclave.status()?;
            enclave.unload()?;
        }
        Ok(())
    }
}

impl Store for EnclaveMap {
    fn put(&mut self, key: u64, value: &Value) -> Result<()> {
        let call = match &self.actors {
            Actors::Whole(pairs) => pairs.put(key, value),
            Actors::Split { keys, .. } => keys.put(key, value),
        };
        // Returns as soon as the call is in the mailbox.
        Ok(call.tell()?)
    }

    fn get(&mut self, key: u64, value: &mut Value) -> Result<bool> {
        let call = match &self.actors {
            Actors::Whole(pairs) => pairs.get(key),
            Actors::Split { keys, .. } => keys.get(key),
        };
        let Some(found) = call.wait()? else { return Ok(false) };
        *value = found;
        Ok(true)
    }

    fn flush(&mut self) -> Result<()> {
        let call = match &self.actors {
            Actors::Whole(pairs) => pairs.flush(),
            Actors::Split { keys, .. } => keys.flush(),
        };
        Ok(call.wait()?)
    }

    fn transitions(&self) -> u64 {
        self.enclaves.iter().map(|enclave| enclave.stats().transitions).sum()
    }
}
