//! The set-up and the steps that most tests of actors use.

use actors_enclave::{Counter, CounterActor, CounterRef, EventLog, Hop, ObserverRef, TextResult};
use fastsgx::Call;
use fastsgx_host::{Builder, Enclave, Runtime};
use test_helpers::{patient, until};

/// One load of `actors-enclave`.
pub struct ActorFixture {
    /// The enclave.
    pub enclave: Enclave,
    /// The counter that its `init` serves.
    pub served_counter: CounterRef,
}

impl ActorFixture {
    /// A [`patient`] runtime, and a fixture in it.
    pub fn new() -> (Runtime, Self) {
        Self::with(patient())
    }

    /// As [`new`](Self::new), with other settings.
    pub fn with(settings: Builder) -> (Runtime, Self) {
        let runtime = settings.build().unwrap();
        let fixture = Self::load(&runtime);
        (runtime, fixture)
    }

    /// A fixture in `runtime`.
    pub fn load(runtime: &Runtime) -> Self {
        let enclave = runtime.load(&actors_enclave::ENCLAVE).unwrap();
        Self { served_counter: CounterRef::lookup(&enclave).unwrap(), enclave }
    }

    /// A counter that the host serves.
    pub fn host_counter(runtime: &Runtime) -> CounterRef {
        CounterRef::serve(runtime, CounterActor::new(None)).unwrap()
    }

    /// An observer that the host serves.
    pub fn observer(runtime: &Runtime) -> ObserverRef {
        ObserverRef::serve(runtime, EventLog::default()).unwrap()
    }

    /// The enclave's number.
    pub fn number(&self) -> u32 {
        self.enclave.id().get()
    }

    /// A new counter.
    #[track_caller]
    pub fn counter(&self) -> CounterRef {
        CounterRef::spawn(&self.enclave, None).unwrap()
    }

    /// Has `counter` wait at the gate in a `&mut self` handler, so that its calls pile up.
    #[track_caller]
    pub fn hold(&self, counter: &CounterRef) -> Call<TextResult<u32>> {
        let before = self.served_counter.arrivals().wait().unwrap();
        let call = counter.relay_alone(vec![Hop::Gate]).start().unwrap();
        self.await_arrivals(before + 1);
        call
    }

    /// Waits until `count` handlers have come to the gate.
    #[track_caller]
    pub fn await_arrivals(&self, count: u32) {
        until("handlers reach the gate", || {
            self.served_counter.arrivals().wait().unwrap() >= count
        });
    }

    /// Opens the gate for good.
    #[track_caller]
    pub fn open_gate(&self) {
        self.served_counter.open_gate().wait().unwrap();
    }
}
