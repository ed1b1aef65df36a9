//! The set-up and the steps that most tests use.

use std::fmt::Display;

use fastsgx::{Address, Body, EnclaveId, Error, Filter, Message, Worker};
use fastsgx_host::{Builder, Enclave, Runtime, WorkerThread};

use crate::PATIENCE;

/// Settings under which a busy machine cannot make a shutdown miss its deadline.
pub fn patient() -> Builder {
    Runtime::builder().shutdown_timeout(PATIENCE)
}

/// A runtime with one probe.
pub struct Rig {
    /// The runtime.
    pub runtime: Runtime,
    /// The probe.
    pub enclave: Enclave,
    /// Its id.
    pub id: EnclaveId,
    /// Its workers.
    pub threads: Vec<WorkerThread>,
    /// A worker of the host.
    pub me: Worker,
}

impl Rig {
    /// A [`patient`] runtime whose probe has this many workers.
    pub fn new(workers: usize) -> Self {
        Self::with(patient(), workers)
    }

    /// As [`new`](Self::new), with other settings.
    pub fn with(settings: Builder, workers: usize) -> Self {
        let runtime = settings.build().unwrap();
        let enclave = runtime.load(&probe::ENCLAVE).unwrap();
        let threads = (0..workers).map(|_| enclave.new_worker().unwrap()).collect();
        Self { me: runtime.worker().unwrap(), id: enclave.id(), runtime, enclave, threads }
    }

    /// Loads another probe, with one worker.
    pub fn another(&self) -> Enclave {
        let enclave = self.runtime.load(&probe::ENCLAVE).unwrap();
        enclave.new_worker().unwrap();
        enclave
    }

    /// Calls the probe.
    #[track_caller]
    pub fn call(&mut self, id: u64, body: impl Body) -> Message {
        call(&mut self.me, self.id, id, body)
    }

    /// The next message for the host.
    #[track_caller]
    pub fn next_message(&mut self) -> Message {
        self.me.recv_timeout(Filter::ANY, PATIENCE).unwrap()
    }

    /// Fails unless the probe answers.
    #[track_caller]
    pub fn assert_usable(&mut self) {
        assert_eq!(self.call(probe::command::ECHO, 4242).word, 4242);
    }
}

/// Sends a message, and waits for the answer with the same id.
#[track_caller]
pub fn call(me: &mut Worker, to: impl Into<Address>, id: u64, body: impl Body) -> Message {
    let to = to.into();
    me.send_timeout(to, id, body, PATIENCE).unwrap();
    me.recv_timeout(Filter::ANY.from(to).id(id), PATIENCE).unwrap()
}

/// Sends the words from zero up until the channel is full, and returns how many it took.
#[track_caller]
pub fn fill(me: &mut Worker, to: impl Into<Address>, id: u64) -> u64 {
    let to = to.into();
    let refusal = (0..1 << 20).find_map(|word| Some((word, me.try_send(to, id, word).err()?)));
    let (taken, error) = refusal.expect("the channel never filled");
    assert_eq!(error, Error::Full(to));
    taken
}

/// Receives all the waiting messages that `filter` accepts, and returns their words.
#[track_caller]
pub fn words(me: &mut Worker, filter: Filter) -> Vec<u64> {
    let mut words = Vec::new();
    loop {
        match me.try_recv(filter) {
            Ok(message) => words.push(message.word),
            Err(error) => {
                assert_eq!(error, Error::Empty);
                return words;
            }
        }
    }
}

/// Fails unless the text of `error` has each of `phrases`.
#[track_caller]
pub fn assert_says(error: impl Display, phrases: &[&str]) {
    let text = error.to_string();
    for phrase in phrases {
        assert!(text.contains(phrase), "{text:?} does not say {phrase:?}");
    }
}
