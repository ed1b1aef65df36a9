//! The set-up and the steps that most tests of actors use.

use actors_enclave::{Diary, Extra, Hop, Player, PlayerRef, Told, WitnessRef};
use fastsgx::Call;
use fastsgx_host::{Builder, Enclave, Runtime};
use test_helpers::{patient, until};

/// One load of the cast.
pub struct Stage {
    /// The enclave.
    pub enclave: Enclave,
    /// The player that its `init` serves.
    pub usher: PlayerRef,
}

impl Stage {
    /// A [`patient`] runtime, and a stage in it.
    pub fn new() -> (Runtime, Self) {
        Self::with(patient())
    }

    /// As [`new`](Self::new), with other settings.
    pub fn with(settings: Builder) -> (Runtime, Self) {
        let runtime = settings.build().unwrap();
        let stage = Self::load(&runtime);
        (runtime, stage)
    }

    /// A stage in `runtime`.
    pub fn load(runtime: &Runtime) -> Self {
        let enclave = runtime.load(&actors_enclave::ENCLAVE).unwrap();
        Self { usher: PlayerRef::lookup(&enclave).unwrap(), enclave }
    }

    /// A player that the host serves.
    pub fn host_player(runtime: &Runtime) -> PlayerRef {
        PlayerRef::serve(runtime, Extra::new(None)).unwrap()
    }

    /// A witness that the host serves.
    pub fn witness(runtime: &Runtime) -> WitnessRef {
        WitnessRef::serve(runtime, Diary::default()).unwrap()
    }

    /// The enclave's number.
    pub fn number(&self) -> u32 {
        self.enclave.id().get()
    }

    /// A new player.
    #[track_caller]
    pub fn player(&self) -> PlayerRef {
        PlayerRef::spawn(&self.enclave, None).unwrap()
    }

    /// Has `player` wait at the gate in a `&mut self` handler, so that its calls pile up.
    #[track_caller]
    pub fn hold(&self, player: &PlayerRef) -> Call<Told<u32>> {
        let before = self.usher.arrivals().wait().unwrap();
        let call = player.relay_alone(vec![Hop::Gate]).start().unwrap();
        self.await_arrivals(before + 1);
        call
    }

    /// Waits until `count` handlers have come to the gate.
    #[track_caller]
    pub fn await_arrivals(&self, count: u32) {
        until("handlers reach the gate", || self.usher.arrivals().wait().unwrap() >= count);
    }

    /// Opens the gate for good.
    #[track_caller]
    pub fn open_gate(&self) {
        self.usher.open_gate().wait().unwrap();
    }
}
