//! The set-up and the steps that most tests use.

use fastsgx::{Body, EnclaveId, Filter, Message, Worker};
use fastsgx_host::{Builder, Enclave, Runtime, WorkerThread};
use test_helpers::{call, patient, PATIENCE};

/// A runtime with one enclave.
pub struct WorkerFixture {
    /// The runtime.
    pub runtime: Runtime,
    /// The enclave.
    pub enclave: Enclave,
    /// Its id.
    pub id: EnclaveId,
    /// Its workers.
    pub threads: Vec<WorkerThread>,
    /// A worker of the host.
    pub me: Worker,
}

impl WorkerFixture {
    /// A [`patient`] runtime whose enclave has this many workers.
    pub fn new(workers: usize) -> Self {
        Self::with(patient(), workers)
    }

    /// As [`new`](Self::new), with other settings.
    pub fn with(settings: Builder, workers: usize) -> Self {
        let runtime = settings.build().unwrap();
        let enclave = runtime.load(&workers_enclave::ENCLAVE).unwrap();
        let threads = (0..workers).map(|_| enclave.new_worker().unwrap()).collect();
        Self { me: runtime.worker().unwrap(), id: enclave.id(), runtime, enclave, threads }
    }

    /// Loads another enclave, with one worker.
    pub fn another(&self) -> Enclave {
        let enclave = self.runtime.load(&workers_enclave::ENCLAVE).unwrap();
        enclave.new_worker().unwrap();
        enclave
    }

    /// Calls the enclave.
    #[track_caller]
    pub fn call(&mut self, id: u64, body: impl Body) -> Message {
        call(&mut self.me, self.id, id, body)
    }

    /// The next message for the host.
    #[track_caller]
    pub fn next_message(&mut self) -> Message {
        self.me.recv_timeout(Filter::ANY, PATIENCE).unwrap()
    }

    /// Fails unless the enclave answers.
    #[track_caller]
    pub fn assert_usable(&mut self) {
        assert_eq!(self.call(workers_enclave::command::ECHO, 4242).word, 4242);
    }
}
