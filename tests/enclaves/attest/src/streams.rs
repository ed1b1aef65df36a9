//! Streams of secrets between two enclaves, and handles that outlast a restart.

use alloc::string::String;
use alloc::vec::Vec;

use fastsgx::{EnclaveId, Here, Streaming};

use crate::{secret, with_text_error, ServerRef, TextResult, POLICY};

/// Sends secrets back as they come.
#[fastsgx::interface]
pub trait Mirror {
    /// Anyone may call this.
    async fn reflect(&self, secrets: Streaming<Vec<u8>>) -> Streaming<Vec<u8>>;
    /// A result that stays open.
    async fn endless(&self) -> Streaming<Vec<u8>>;
    /// Ends the enclave.
    async fn panic(&self);
}

/// The same, for attested callers.
#[fastsgx::interface]
#[fastsgx(attested)]
pub trait Restricted {
    /// As [`Mirror::reflect`].
    async fn reflect(&self, secrets: Streaming<Vec<u8>>) -> Streaming<Vec<u8>>;
    /// Fails, since `next` is not attested, and so closes its link.
    async fn fail(&self, next: MirrorRef) {
        next.panic().forward().await
    }
    /// Reads to the end or to an error.
    async fn drain(&self, mut words: Streaming<u8>) {
        while words.next().await.is_some() {}
    }
}

impl Mirror for () {
    async fn reflect(&self, secrets: Streaming<Vec<u8>>) -> Streaming<Vec<u8>> {
        secrets
    }

    async fn endless(&self) -> Streaming<Vec<u8>> {
        Streaming::iter(core::iter::repeat_with(|| secret(1000)))
    }

    async fn panic(&self) {
        panic!("asked to");
    }
}

impl Restricted for () {
    async fn reflect(&self, secrets: Streaming<Vec<u8>>) -> Streaming<Vec<u8>> {
        secrets
    }
}

/// Holds supervised handles on actors of another enclave.
#[fastsgx::interface]
pub trait Dependent {
    /// Spawns an actor of each kind in `other`.
    async fn new(other: EnclaveId) -> Result<Self, String>;
    /// Has `count` secrets reflected: within the enclave, by default, and over the attested link. It reads only `wanted`.
    async fn reflect(&self, count: usize, wanted: usize) -> TextResult<[usize; 3]>;
    /// Opens a stream of each privacy and keeps them, or if they are open reads this many more items of each.
    async fn read_endless(&mut self, count: usize) -> TextResult<()>;
    /// Has a call over an attested link fail, which closes that.
    async fn break_link(&self);
    /// Closes an attested link while `other` is reading a stream over it, and then drops that call and keeps the handle.
    async fn break_link_under_stream(&mut self, other: EnclaveId);
    /// Drops the handle that `break_link_under_stream` kept.
    async fn drop_broken(&mut self);
    /// A call over the link that `break_link` closes.
    async fn use_link(&self) -> TextResult<u64>;
}

/// The one [`Dependent`].
pub struct DependentActor {
    local: MirrorRef,
    open: MirrorRef,
    restricted: RestrictedRef,
    server: ServerRef,
    endless: Vec<Streaming<Vec<u8>>>,
    broken: Option<RestrictedRef>,
}

async fn count_secrets(
    stream: fastsgx::Result<Streaming<Vec<u8>>>,
    wanted: usize,
) -> TextResult<usize> {
    let mut stream = with_text_error(stream)?;
    for count in 0..wanted {
        match with_text_error(stream.next().await.transpose())? {
            Some(item) => assert_eq!(item, secret(item.len())),
            None => return Ok(count),
        }
    }
    Ok(wanted)
}

impl DependentActor {
    async fn link(other: EnclaveId) -> fastsgx_attest::Result<Self> {
        let link = move || fastsgx_attest::connect(other, POLICY);
        let restricted =
            move || async move { Ok(RestrictedRef::spawn_async(link().await?).await?) };
        let server = move || async move { Ok(ServerRef::lookup_async(link().await?).await?) };
        Ok(Self {
            local: MirrorRef::spawn_async(Here).await?,
            open: fastsgx::supervise(move || MirrorRef::spawn_async(other)).await?,
            restricted: fastsgx::supervise::<_, fastsgx_attest::Error, _>(restricted).await?,
            server: fastsgx::supervise::<_, fastsgx_attest::Error, _>(server).await?,
            endless: Vec::new(),
            broken: None,
        })
    }
}

impl Dependent for DependentActor {
    async fn new(other: EnclaveId) -> Result<Self, String> {
        with_text_error(Self::link(other).await)
    }

    async fn reflect(&self, count: usize, wanted: usize) -> TextResult<[usize; 3]> {
        let secrets = || Streaming::iter((0..count).map(|index| secret(16 + index % 300)));
        Ok([
            count_secrets(self.local.reflect(secrets()).await, wanted).await?,
            count_secrets(self.open.reflect(secrets()).await, wanted).await?,
            count_secrets(self.restricted.reflect(secrets()).await, wanted).await?,
        ])
    }

    async fn read_endless(&mut self, count: usize) -> TextResult<()> {
        if self.endless.is_empty() {
            for mirror in [&self.local, &self.open] {
                self.endless.push(with_text_error(mirror.endless().await)?);
            }
        }
        for stream in &mut self.endless {
            for _ in 0..count {
                assert_eq!(with_text_error(stream.next().await.unwrap())?, secret(1000));
            }
        }
        Ok(())
    }

    async fn break_link(&self) {
        let unattested = ServerRef::lookup_async(Here).await.unwrap();
        self.server.forward_public(unattested, Vec::new()).await.unwrap_err();
    }

    async fn break_link_under_stream(&mut self, other: EnclaveId) {
        let link = fastsgx_attest::connect(other, POLICY).await.unwrap();
        let restricted = self.broken.insert(RestrictedRef::spawn_async(link).await.unwrap());
        let (clone, local) = (restricted.clone(), self.local.clone());
        let words = Streaming::generate(|mut out| async move {
            out.send(1).await?;

            clone.fail(local).await
        });
        restricted.drain(words).await.unwrap_err();
    }

    async fn drop_broken(&mut self) {
        self.broken = None;
    }

    async fn use_link(&self) -> TextResult<u64> {
        with_text_error(self.server.bump(1).await)
    }
}
