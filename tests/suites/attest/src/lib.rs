//! What the tests of secrets share. `SGX_MODE` picks the back end.

mod scanner;

use attest_enclave::{ClientRef, IdentityFields, PolicySpec, ServerRef, Step, TextResult};
use fastsgx::Image;
use fastsgx_host::{Enclave, Runtime};
use test_helpers::{patient, PATIENCE};

pub use scanner::{Body, RegionScanner, Slot};

/// A runtime whose region is quick to search.
pub fn runtime() -> Runtime {
    patient().region_bytes(8 << 20).max_message_bytes(1 << 20).channel_capacity(64).build().unwrap()
}

/// One load of `attest-enclave`, or of one of its variants.
pub struct Peer {
    /// The enclave.
    pub enclave: Enclave,
    /// A client in it.
    pub client: ClientRef,
    /// The server that it serves.
    pub server: ServerRef,
}

impl Peer {
    /// Loads `image`.
    pub fn load(runtime: &Runtime, image: &Image) -> Self {
        let enclave = runtime.load(image).unwrap();
        let (client, server) = (ClientRef::spawn(&enclave), ServerRef::lookup(&enclave));
        Self { client: client.unwrap(), server: server.unwrap(), enclave }
    }

    /// A runtime with two loads of `attest-enclave`, the first linked to the second's server.
    pub fn pair() -> (Runtime, Self, Self) {
        let runtime = runtime();
        let [near, far] = [(); 2].map(|()| Self::load(&runtime, &attest_enclave::ENCLAVE));
        near.link(&far);
        (runtime, near, far)
    }

    /// Gives this client a new link to the server of `other`.
    #[track_caller]
    pub fn link(&self, other: &Self) {
        self.attest(other, PolicySpec::OwnSigner).unwrap();
    }

    /// Tries to.
    pub fn attest(&self, other: &Self, policy: PolicySpec) -> TextResult<IdentityFields> {
        self.client.attest(other.server.clone(), policy).wait().unwrap()
    }

    /// Has the client take a step.
    #[track_caller]
    pub fn step(&self, step: Step) -> TextResult<u64> {
        self.client.step(step).wait().unwrap()
    }

    /// Has the client await the oldest call that it started.
    #[track_caller]
    pub fn collect(&self) -> TextResult<u64> {
        self.step(Step::Collect(PATIENCE.as_millis() as u64))
    }

    /// Does `work` while calls to this server stay in its mailbox.
    pub fn holding<T>(&self, work: impl FnOnce() -> T) -> T {
        self.client.set_holding(true).wait().unwrap();
        let held = self.server.hold().start().unwrap();
        let result = work();
        self.client.set_holding(false).wait().unwrap();
        held.wait().unwrap();
        result
    }

    /// The server's notes, once it has served all that is in its mailbox.
    pub fn notes(&self) -> Vec<u64> {
        self.server.notes().wait().unwrap()
    }

    /// The enclave's identity.
    pub fn identity_fields(&self) -> IdentityFields {
        self.client.identity().wait().unwrap().0
    }
}
