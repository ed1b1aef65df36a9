//! What the tests of secrets share. `SGX_MODE` picks the back end.

mod wiretap;

use attest_enclave::{AgentRef, KeeperRef, Step, Told, Who, Wish};
use fastsgx::Image;
use fastsgx_host::{Enclave, Runtime};
use test_helpers::{patient, PATIENCE};

pub use wiretap::{Body, Slot, Wiretap};

/// A runtime whose region is quick to search.
pub fn runtime() -> Runtime {
    patient().region_bytes(8 << 20).max_message_bytes(1 << 20).channel_capacity(64).build().unwrap()
}

/// One load of the spy, or of a relative.
pub struct Post {
    /// The enclave.
    pub enclave: Enclave,
    /// An agent in it.
    pub agent: AgentRef,
    /// The keeper that it serves.
    pub keeper: KeeperRef,
}

impl Post {
    /// Loads `image`.
    pub fn load(runtime: &Runtime, image: &Image) -> Self {
        let enclave = runtime.load(image).unwrap();
        let (agent, keeper) = (AgentRef::spawn(&enclave), KeeperRef::lookup(&enclave));
        Self { agent: agent.unwrap(), keeper: keeper.unwrap(), enclave }
    }

    /// A runtime with two loads of the spy, the first linked to the second's keeper.
    pub fn pair() -> (Runtime, Self, Self) {
        let runtime = runtime();
        let [near, far] = [(); 2].map(|()| Self::load(&runtime, &attest_enclave::ENCLAVE));
        near.link(&far);
        (runtime, near, far)
    }

    /// Gives this agent a new link to the keeper of `other`.
    #[track_caller]
    pub fn link(&self, other: &Self) {
        self.attest(other, Wish::Family).unwrap();
    }

    /// Tries to.
    pub fn attest(&self, other: &Self, wish: Wish) -> Told<Who> {
        self.agent.attest(other.keeper.clone(), wish).wait().unwrap()
    }

    /// Has the agent take a step.
    #[track_caller]
    pub fn step(&self, step: Step) -> Told<u64> {
        self.agent.step(step).wait().unwrap()
    }

    /// Has the agent await the oldest call that it started.
    #[track_caller]
    pub fn collect(&self) -> Told<u64> {
        self.step(Step::Collect(PATIENCE.as_millis() as u64))
    }

    /// Does `work` while calls to this keeper stay in its mailbox.
    pub fn holding<T>(&self, work: impl FnOnce() -> T) -> T {
        self.agent.set_holding(true).wait().unwrap();
        let held = self.keeper.hold().start().unwrap();
        let result = work();
        self.agent.set_holding(false).wait().unwrap();
        held.wait().unwrap();
        result
    }

    /// The keeper's notes, once it has served all that is in its mailbox.
    pub fn notes(&self) -> Vec<u64> {
        self.keeper.notes().wait().unwrap()
    }

    /// The enclave's identity.
    pub fn who(&self) -> Who {
        self.agent.identity().wait().unwrap().0
    }
}
