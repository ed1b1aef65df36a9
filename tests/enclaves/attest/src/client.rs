//! The actor at the near end of a link, which also seals.

use alloc::collections::VecDeque;
use alloc::string::String;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use fastsgx::{Call, EnclaveId, Handle};
use fastsgx_attest::{Identity, Policy, SealTo};
use serde::{Deserialize, Serialize};

use crate::server::Holding;
use crate::{open, secret, with_text_error, ServerRef, TextResult, POLICY};

/// An identity: measurement, signer, product, version and debug flag.
pub type IdentityFields = ([u8; 32], [u8; 32], u16, u16, bool);

fn identity_fields(identity: Identity) -> IdentityFields {
    let Identity { measurement, signer, product_id, security_version, debug, .. } = identity;
    (measurement, signer, product_id, security_version, debug)
}

/// A policy. All but the last allow debug enclaves.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub enum PolicySpec {
    /// Its own signer.
    OwnSigner,
    /// This measurement.
    Enclave([u8; 32]),
    /// This signer, product and least version.
    Signer([u8; 32], u16, u16),
    /// Its own signer's production enclaves.
    Production,
}

impl From<PolicySpec> for Policy {
    fn from(policy: PolicySpec) -> Self {
        match policy {
            PolicySpec::OwnSigner => POLICY,
            PolicySpec::Enclave(measurement) => Self::enclave(measurement).allow_debug(),
            PolicySpec::Signer(signer, product, least) => {
                Self::signer(signer, product, least).allow_debug()
            }
            PolicySpec::Production => Self::own_signer(),
        }
    }
}

/// Something to do with the server. A step that sends a secret checks that it comes back, and gives
/// the product id that the server saw.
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
    PublicEcho(usize),
    /// Have it pass a secret on to this server, attested or not.
    Pass(ServerRef, bool),
    /// The same, to the method that anyone may call.
    ForwardPublic(ServerRef),
    /// Await its `bounce`.
    Bounce(Vec<ServerRef>),
    /// From this many tasks, await this many `bump`s each.
    BumpFromTasks(u64, u64),
    /// Await its `race` with this server.
    Race(ServerRef),
    /// Await its `yield_once`.
    YieldOnce,
    /// Tell it to hold.
    Hold,
    /// Await its stop.
    Stop,
    /// Detach it.
    Detach,
    /// Tell an open server a note that it cannot decode.
    NoteZero,
}

/// Does what the host cannot.
#[fastsgx::interface]
pub trait Client {
    /// Replaces this enclave's policies.
    async fn accept(&self, policies: Vec<PolicySpec>);
    /// Says whether this enclave's servers stay in `hold`.
    async fn set_holding(&self, holding: bool);

    /// Takes `server` as its server, as it is.
    async fn adopt(&mut self, server: Option<ServerRef>);
    /// Takes `server` for the steps that both kinds of server have, and opens the link to it if told to.
    async fn adopt_open(&mut self, server: open::ServerRef, opens_link: bool);
    /// Takes `server` as its server, attested.
    async fn attest(&mut self, server: ServerRef, policy: PolicySpec)
        -> TextResult<IdentityFields>;
    /// Takes the server that `enclave` serves, or one that it spawns there with a secret of this
    /// length, and returns a copy.
    async fn connect(&mut self, enclave: EnclaveId, spawn: Option<usize>) -> TextResult<ServerRef>;
    /// Makes links to `enclave` until one is refused or it has `most`, and then drops them.
    async fn open_many_links(&self, enclave: EnclaveId, most: usize) -> (usize, TextResult<()>);
    /// Takes a step.
    async fn step(&mut self, step: Step) -> TextResult<u64>;
    /// Awaits the stop of `other`.
    async fn stop_other(&self, other: ClientRef) -> TextResult<()>;

    /// This enclave's identity and its target.
    async fn identity(&self) -> (IdentityFields, [u8; 512]);
    /// A report.
    async fn report(&self, target: [u8; 512], data: [u8; 64]) -> Result<[u8; 432], String>;
    /// A report with any data at all, as an enclave that is up to no good would make it.
    async fn rogue_report(&self, target: [u8; 512], data: [u8; 64]) -> [u8; 432];
    /// Checks a report.
    async fn verify(&self, report: [u8; 432]) -> Result<(IdentityFields, [u8; 64]), String>;
    /// Random bytes.
    async fn random(&self, len: usize) -> Vec<u8>;
    /// Seals to the signer, or else to the enclave.
    async fn seal(&self, signer: bool, label: &str, secret: &[u8]) -> TextResult<Vec<u8>>;
    /// Unseals.
    async fn unseal(&self, signer: bool, label: &str, sealed: &[u8]) -> TextResult<Vec<u8>>;
}

/// The one [`Client`].
#[derive(Default)]
pub struct ClientActor {
    server: Option<ServerRef>,
    open: Option<open::ServerRef>,
    started: VecDeque<Call<u64>>,
}

fn sealed_to(signer: bool) -> SealTo {
    if signer {
        SealTo::Signer
    } else {
        SealTo::Enclave
    }
}

async fn round_trip(
    len: usize,
    call: impl FnOnce(Vec<u8>) -> Call<(Vec<u8>, u16)>,
) -> TextResult<u64> {
    let (bytes, product) = with_text_error(call(secret(len)).await)?;
    assert!(bytes == secret(len));
    Ok(product.into())
}

impl Client for ClientActor {
    async fn accept(&self, policies: Vec<PolicySpec>) {
        fastsgx_attest::accept(&Vec::from_iter(policies.into_iter().map(Policy::from))).unwrap();
    }

    async fn set_holding(&self, holding: bool) {
        fastsgx::local::<Holding>().unwrap().0.store(holding, SeqCst);
    }

    async fn adopt(&mut self, server: Option<ServerRef>) {
        *self = Self { server, ..Self::default() };
    }

    async fn adopt_open(&mut self, server: open::ServerRef, opens_link: bool) {
        if opens_link {
            server.len(Vec::new()).await.unwrap();
        }
        *self = Self { open: Some(server), ..Self::default() };
    }

    async fn attest(
        &mut self,
        server: ServerRef,
        policy: PolicySpec,
    ) -> TextResult<IdentityFields> {
        let attested = with_text_error(fastsgx_attest::attest(&server, policy.into()).await)?;
        let peer = fastsgx_attest::peer(&attested).unwrap();
        self.adopt(Some(attested)).await;
        Ok(identity_fields(peer))
    }

    async fn connect(&mut self, enclave: EnclaveId, spawn: Option<usize>) -> TextResult<ServerRef> {
        let link = with_text_error(fastsgx_attest::connect(enclave, POLICY).await)?;
        let server = with_text_error(match spawn {
            Some(len) => ServerRef::spawn_async(link, &secret(len)).await,
            None => ServerRef::lookup_async(link).await,
        })?;
        self.adopt(Some(server.clone())).await;
        Ok(server)
    }

    async fn open_many_links(&self, enclave: EnclaveId, most: usize) -> (usize, TextResult<()>) {
        let mut links = Vec::new();
        while links.len() < most {
            match fastsgx_attest::connect(enclave, POLICY).await {
                Ok(link) => links.push(link),
                Err(error) => return (links.len(), with_text_error(Err(error))),
            }
        }
        (most, Ok(()))
    }

    async fn step(&mut self, step: Step) -> TextResult<u64> {
        macro_rules! on_either {
            ($method:ident($($argument:expr)?)) => {
                match &self.open {
                    Some(server) => server.$method($($argument)?),
                    None => self.server.as_ref().unwrap().$method($($argument)?),
                }
            };
        }
        let server = || self.server.clone().unwrap();
        match step {
            Step::Note(word) => {
                with_text_error(on_either!(note(word)).tell_async().await).map(|()| 0)
            }
            Step::NoteZero => {
                let told = self.open.as_ref().unwrap().note_non_zero(open::NonZero(0)).tell();
                with_text_error(told).map(|()| 0)
            }
            Step::Bump(word) => with_text_error(on_either!(bump(word)).await),
            Step::Start(word) => {
                let call = with_text_error(on_either!(bump(word)).start_async().await)?;
                self.started.push_back(call);
                Ok(0)
            }
            Step::Collect(millis) => with_text_error(
                self.started.pop_front().unwrap().timeout(Duration::from_millis(millis)).await,
            ),
            Step::Echo(len) => round_trip(len, |bytes| on_either!(echo(bytes))).await,
            Step::PublicEcho(len) => round_trip(len, |bytes| server().public_echo(bytes)).await,
            Step::Pass(next, attest) => {
                round_trip(1000, |bytes| server().pass(next, attest, bytes)).await
            }
            Step::ForwardPublic(next) => {
                round_trip(1000, |bytes| server().forward_public(next, bytes)).await
            }
            Step::Bounce(ring) => Ok(with_text_error(server().bounce(ring).await)??.into()),
            Step::BumpFromTasks(tasks, each) => {
                let swarm = Vec::from_iter((0..tasks).map(|task| {
                    let server = server();
                    fastsgx::spawn(async move {
                        for word in task * each..(task + 1) * each {
                            assert_eq!(server.bump(word).await, Ok(word + 1));
                            assert_eq!(round_trip(40, |bytes| server.echo(bytes)).await, Ok(7));
                        }
                    })
                }));
                for task in swarm {
                    with_text_error(with_text_error(task)?.await)?;
                }
                Ok(0)
            }
            Step::Race(next) => with_text_error(server().race(next).await).map(|()| 0),
            Step::YieldOnce => {
                with_text_error(server().yield_once().timeout(Duration::from_secs(20)).await)
                    .map(|()| 0)
            }
            Step::Hold => with_text_error(on_either!(hold()).tell_async().await).map(|()| 0),
            Step::Stop => with_text_error(on_either!(stop()).await).map(|()| 0),
            Step::Detach => {
                server().detach();
                Ok(0)
            }
        }
    }

    async fn stop_other(&self, other: ClientRef) -> TextResult<()> {
        with_text_error(other.stop().await)
    }

    async fn identity(&self) -> (IdentityFields, [u8; 512]) {
        (
            identity_fields(fastsgx_attest::identity().unwrap()),
            fastsgx_attest::target_info().unwrap(),
        )
    }

    async fn report(&self, target: [u8; 512], data: [u8; 64]) -> Result<[u8; 432], String> {
        with_text_error(fastsgx_attest::report(&target, &data))
    }

    async fn rogue_report(&self, target: [u8; 512], data: [u8; 64]) -> [u8; 432] {
        fastsgx::__private::attest::with_cpu(|cpu| cpu.report(&target, &data)).unwrap().unwrap()
    }

    async fn verify(&self, report: [u8; 432]) -> Result<(IdentityFields, [u8; 64]), String> {
        with_text_error(fastsgx_attest::verify_report(&report))
            .map(|(identity, data)| (identity_fields(identity), data))
    }

    async fn random(&self, len: usize) -> Vec<u8> {
        let mut bytes = alloc::vec![0; len];
        fastsgx_attest::random(&mut bytes).unwrap();
        bytes
    }

    async fn seal(&self, signer: bool, label: &str, secret: &[u8]) -> TextResult<Vec<u8>> {
        with_text_error(fastsgx_attest::seal(sealed_to(signer), label, secret))
    }

    async fn unseal(&self, signer: bool, label: &str, sealed: &[u8]) -> TextResult<Vec<u8>> {
        with_text_error(fastsgx_attest::unseal(sealed_to(signer), label, sealed))
    }
}
