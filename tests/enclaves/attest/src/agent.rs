//! The actor at the near end of a link, which also seals.

use alloc::collections::VecDeque;
use alloc::string::String;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use fastsgx::{Call, EnclaveId, Handle};
use fastsgx_attest::{Identity, Policy, SealTo};
use serde::{Deserialize, Serialize};

use crate::keeper::Holding;
use crate::{secret, told, KeeperRef, Told, FAMILY};

/// An identity: measurement, signer, product, version and debug flag.
pub type Who = ([u8; 32], [u8; 32], u16, u16, bool);

fn who(identity: Identity) -> Who {
    let Identity { measurement, signer, product_id, security_version, debug, .. } = identity;
    (measurement, signer, product_id, security_version, debug)
}

/// A policy. All but the last allow debug enclaves.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub enum Wish {
    /// Its own signer.
    Family,
    /// This measurement.
    Enclave([u8; 32]),
    /// This signer, product and least version.
    Signer([u8; 32], u16, u16),
    /// Its own signer's production enclaves.
    Production,
}

impl From<Wish> for Policy {
    fn from(wish: Wish) -> Self {
        match wish {
            Wish::Family => FAMILY,
            Wish::Enclave(measurement) => Self::enclave(measurement).allow_debug(),
            Wish::Signer(signer, product, least) => {
                Self::signer(signer, product, least).allow_debug()
            }
            Wish::Production => Self::own_signer(),
        }
    }
}

/// Something to do with the keeper. A step that sends a secret checks that it comes back, and gives
/// the product id that the keeper saw.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Step {
    /// Tell it to note this.
    Note(u64),
    /// Await its `bump`.
    Bump(u64),
    /// Start its `bump`.
    Start(u64),
    /// Await the oldest that was started, for this many milliseconds.
    Collect(u64),
    /// Have a secret of this length echoed.
    Echo(usize),
    /// The same, by the method that anyone may call.
    Gossip(usize),
    /// Have it pass a secret on to this keeper, attested or not.
    Pass(KeeperRef, bool),
    /// The same, to the method that anyone may call.
    Leak(KeeperRef),
    /// Await its `bounce`.
    Bounce(Vec<KeeperRef>),
    /// From this many tasks, await this many `bump`s each.
    Swarm(u64, u64),
    /// Await its `race` with this keeper.
    Race(KeeperRef),
    /// Await its `nap`.
    Nap,
    /// Tell it to hold.
    Hold,
    /// Await its stop.
    Stop,
}

/// Does what the host cannot.
#[fastsgx::interface]
pub trait Agent {
    /// Replaces this enclave's policies.
    async fn accept(&self, wishes: Vec<Wish>);
    /// Says whether this enclave's keepers stay in `hold`.
    async fn set_holding(&self, holding: bool);

    /// Takes `keeper` as its keeper, as it is.
    async fn adopt(&mut self, keeper: Option<KeeperRef>);
    /// Takes `keeper` as its keeper, attested.
    async fn attest(&mut self, keeper: KeeperRef, wish: Wish) -> Told<Who>;
    /// Takes the keeper that `enclave` serves, or one that it spawns there with a secret of this
    /// length, and returns a copy.
    async fn connect(&mut self, enclave: EnclaveId, spawn: Option<usize>) -> Told<KeeperRef>;
    /// Makes links to `enclave` until one is refused or it has `most`, and then drops them.
    async fn hoard(&self, enclave: EnclaveId, most: usize) -> (usize, Told<()>);
    /// Takes a step.
    async fn step(&mut self, step: Step) -> Told<u64>;
    /// Awaits the stop of `other`.
    async fn dismiss(&self, other: AgentRef) -> Told<()>;

    /// This enclave's identity and its target.
    async fn identity(&self) -> (Who, [u8; 512]);
    /// A report.
    async fn report(&self, target: [u8; 512], data: [u8; 64]) -> Result<[u8; 432], String>;
    /// A report with any data at all, as an enclave that is up to no good would make it.
    async fn rogue_report(&self, target: [u8; 512], data: [u8; 64]) -> [u8; 432];
    /// Checks a report.
    async fn verify(&self, report: [u8; 432]) -> Result<(Who, [u8; 64]), String>;
    /// Random bytes.
    async fn random(&self, len: usize) -> Vec<u8>;
    /// Seals to the signer, or else to the enclave.
    async fn seal(&self, signer: bool, label: &str, secret: &[u8]) -> Told<Vec<u8>>;
    /// Unseals.
    async fn unseal(&self, signer: bool, label: &str, sealed: &[u8]) -> Told<Vec<u8>>;
}

/// The one [`Agent`].
#[derive(Default)]
pub struct Mole {
    keeper: Option<KeeperRef>,
    started: VecDeque<Call<u64>>,
}

fn sealed_to(signer: bool) -> SealTo {
    if signer {
        SealTo::Signer
    } else {
        SealTo::Enclave
    }
}

async fn round_trip(len: usize, call: impl FnOnce(Vec<u8>) -> Call<(Vec<u8>, u16)>) -> Told<u64> {
    let (bytes, product) = told(call(secret(len)).await)?;
    assert!(bytes == secret(len));
    Ok(product.into())
}

impl Agent for Mole {
    async fn accept(&self, wishes: Vec<Wish>) {
        fastsgx_attest::accept(&Vec::from_iter(wishes.into_iter().map(Policy::from))).unwrap();
    }

    async fn set_holding(&self, holding: bool) {
        fastsgx::local::<Holding>().unwrap().0.store(holding, SeqCst);
    }

    async fn adopt(&mut self, keeper: Option<KeeperRef>) {
        *self = Self { keeper, ..Self::default() };
    }

    async fn attest(&mut self, keeper: KeeperRef, wish: Wish) -> Told<Who> {
        let attested = told(fastsgx_attest::attest(&keeper, wish.into()).await)?;
        let peer = fastsgx_attest::peer(&attested).unwrap();
        self.adopt(Some(attested)).await;
        Ok(who(peer))
    }

    async fn connect(&mut self, enclave: EnclaveId, spawn: Option<usize>) -> Told<KeeperRef> {
        let link = told(fastsgx_attest::connect(enclave, FAMILY).await)?;
        let keeper = told(match spawn {
            Some(len) => KeeperRef::spawn_async(link, &secret(len)).await,
            None => KeeperRef::lookup_async(link).await,
        })?;
        self.adopt(Some(keeper.clone())).await;
        Ok(keeper)
    }

    async fn hoard(&self, enclave: EnclaveId, most: usize) -> (usize, Told<()>) {
        let mut links = Vec::new();
        while links.len() < most {
            match fastsgx_attest::connect(enclave, FAMILY).await {
                Ok(link) => links.push(link),
                Err(error) => return (links.len(), told(Err(error))),
            }
        }
        (most, Ok(()))
    }

    async fn step(&mut self, step: Step) -> Told<u64> {
        let keeper = self.keeper.as_ref().unwrap();
        match step {
            Step::Note(word) => told(keeper.note(word).tell_async().await).map(|()| 0),
            Step::Bump(word) => told(keeper.bump(word).await),
            Step::Start(word) => {
                self.started.push_back(told(keeper.bump(word).start_async().await)?);
                Ok(0)
            }
            Step::Collect(millis) => {
                told(self.started.pop_front().unwrap().timeout(Duration::from_millis(millis)).await)
            }
            Step::Echo(len) => round_trip(len, |bytes| keeper.echo(bytes)).await,
            Step::Gossip(len) => round_trip(len, |bytes| keeper.gossip(bytes)).await,
            Step::Pass(next, attest) => {
                round_trip(1000, |bytes| keeper.pass(next, attest, bytes)).await
            }
            Step::Leak(next) => round_trip(1000, |bytes| keeper.leak(next, bytes)).await,
            Step::Bounce(ring) => Ok(told(keeper.bounce(ring).await)??.into()),
            Step::Swarm(tasks, each) => {
                let swarm = Vec::from_iter((0..tasks).map(|task| {
                    let keeper = keeper.clone();
                    fastsgx::spawn(async move {
                        for word in task * each..(task + 1) * each {
                            assert_eq!(keeper.bump(word).await, Ok(word + 1));
                            assert_eq!(round_trip(40, |bytes| keeper.echo(bytes)).await, Ok(7));
                        }
                    })
                }));
                for task in swarm {
                    told(told(task)?.await)?;
                }
                Ok(0)
            }
            Step::Race(next) => told(keeper.race(next).await).map(|()| 0),
            Step::Nap => told(keeper.nap().timeout(Duration::from_secs(20)).await).map(|()| 0),
            Step::Hold => told(keeper.hold().tell_async().await).map(|()| 0),
            Step::Stop => told(keeper.stop().await).map(|()| 0),
        }
    }

    async fn dismiss(&self, other: AgentRef) -> Told<()> {
        told(other.stop().await)
    }

    async fn identity(&self) -> (Who, [u8; 512]) {
        (who(fastsgx_attest::identity().unwrap()), fastsgx_attest::target_info().unwrap())
    }

    async fn report(&self, target: [u8; 512], data: [u8; 64]) -> Result<[u8; 432], String> {
        told(fastsgx_attest::report(&target, &data))
    }

    async fn rogue_report(&self, target: [u8; 512], data: [u8; 64]) -> [u8; 432] {
        fastsgx::backend::cpu::with_cpu(|cpu| cpu.report(&target, &data)).unwrap().unwrap()
    }

    async fn verify(&self, report: [u8; 432]) -> Result<(Who, [u8; 64]), String> {
        told(fastsgx_attest::verify_report(&report)).map(|(identity, data)| (who(identity), data))
    }

    async fn random(&self, len: usize) -> Vec<u8> {
        let mut bytes = alloc::vec![0; len];
        fastsgx_attest::random(&mut bytes).unwrap();
        bytes
    }

    async fn seal(&self, signer: bool, label: &str, secret: &[u8]) -> Told<Vec<u8>> {
        told(fastsgx_attest::seal(sealed_to(signer), label, secret))
    }

    async fn unseal(&self, signer: bool, label: &str, sealed: &[u8]) -> Told<Vec<u8>> {
        told(fastsgx_attest::unseal(sealed_to(signer), label, sealed))
    }
}
