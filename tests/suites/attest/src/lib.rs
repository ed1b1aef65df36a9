//! What the tests of secrets share. `SGX_MODE` picks the back end.

mod scanner;

use attest_enclave::{open, ClientRef, IdentityFields, PolicySpec, ServerRef, Step, TextResult};
use fastsgx::Image;
use fastsgx_host::{Enclave, Runtime};
use test_helpers::{patient, PATIENCE};

pub use scanner::{Body, RegionScanner, Slot};

/// A runtime whose region is quick to search.
pub fn runtime() -> Runtime {
    patient().region_bytes(8 << 20).max_message_bytes(1 << 20).channel_capacity(64).build().unwrap()
}

/// How a peer's client reaches another's server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Links {
    /// It attests a handle on the server that has `attested` methods.
    Attested,
    /// It just calls the open server.
    ByDefault,
}

/// One load of `attest-enclave`, or of one of its variants.
pub struct Peer {
    /// The enclave.
    pub enclave: Enclave,
    /// A client in it.
    pub client: ClientRef,
    /// The server that it serves.
    pub server: ServerRef,
    /// The other server that it serves.
    pub open: open::ServerRef,
    /// Which of the two the methods below mean.
    pub links: Links,
}

impl Peer {
    /// Loads `image`.
    pub fn load(runtime: &Runtime, image: &Image) -> Self {
        let enclave = runtime.load(image).unwrap();
        let (client, server) = (ClientRef::spawn(&enclave), ServerRef::lookup(&enclave));
        let open = open::ServerRef::lookup(&enclave).unwrap();
        Self {
            client: client.unwrap(),
            server: server.unwrap(),
            open,
            links: Links::Attested,
            enclave,
        }
    }

    /// A runtime with two loads of `attest-enclave`, the first linked to the second's server.
    pub fn pair() -> (Runtime, Self, Self) {
        Self::pair_with(Links::Attested)
    }

    /// The same, with either kind of link.
    pub fn pair_with(links: Links) -> (Runtime, Self, Self) {
        let runtime = runtime();
        let [near, far] =
            [(); 2].map(|()| Self { links, ..Self::load(&runtime, &attest_enclave::ENCLAVE) });
        near.link(&far);
        (runtime, near, far)
    }

    /// Gives this client a new link to the server of `other`.
    #[track_caller]
    pub fn link(&self, other: &Self) {
        other.link_from(&self.client);
    }

    /// Gives `client` a new link to this server.
    #[track_caller]
    pub fn link_from(&self, client: &ClientRef) {
        match self.links {
            Links::Attested => {
                _ = client
                    .attest(self.server.clone(), PolicySpec::OwnSigner)
                    .wait()
                    .unwrap()
                    .unwrap()
            }
            Links::ByDefault => client.adopt_open(self.open.clone(), true).wait().unwrap(),
        }
    }

    /// Tries to attest the server of `other`.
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
        let hold =
            if self.links == Links::Attested { self.server.hold() } else { self.open.hold() };
        let held = hold.start().unwrap();
        let result = work();
        self.client.set_holding(false).wait().unwrap();
        held.wait().unwrap();
        result
    }

    /// The server's notes, once it has served all that is in its mailbox.
    pub fn notes(&self) -> Vec<u64> {
        match self.links {
            Links::Attested => self.server.notes().wait().unwrap(),
            Links::ByDefault => self.open.notes().wait().unwrap(),
        }
    }

    /// The enclave's identity.
    pub fn identity_fields(&self) -> IdentityFields {
        self.client.identity().wait().unwrap().0
    }
}
