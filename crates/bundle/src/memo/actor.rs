//! All the caches of one actor, in its own enclave.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::any::Any;
use core::mem::size_of;
use core::sync::atomic::{fence, Ordering::SeqCst};

use fastsgx::__private::bundle::memo::{self, ExtensionState};
use fastsgx::__private::codegen::{ActorRef, Interface};
use fastsgx::__private::extension::heap;
use fastsgx::{Error, Failure, Handle, Result};
use spin::Once;

use super::cache::{Cache, Verification};
use super::directory::Directory;
use super::layout::Layout;

/// An actor's caches, by their entries' indices in its table. Each is made at the host's first call.
pub(super) struct ActorCaches(Box<[Once<Option<Box<Cache>>>]>);

impl ActorCaches {
    pub(super) fn iter(&self) -> impl Iterator<Item = &Cache> {
        self.0.iter().filter_map(|cache| cache.get()?.as_deref())
    }
}

/// The cache for the running call to fill, if it may use one.
///
/// A private call may not, since the host can read the cache. Nor may a call that has started ahead
/// of the mailbox, since the host would take its reply as proof that earlier changes have run.
#[inline]
pub(super) fn cache_of<'a>(
    extension: &'a ExtensionState,
    interface: &'static Interface,
    index: usize,
    layout: Layout,
) -> Option<&'a Cache> {
    if !memo::has_public_caller() || memo::is_reentrant() {
        return None;
    }
    let caches = extension
        .try_call_once(|| register(interface).ok_or(()))
        .ok()?
        .downcast_ref::<Arc<ActorCaches>>()?;
    let cache = caches.0.get(index)?;
    if !cache.is_completed() {
        cache.call_once(|| Cache::new(interface.methods.get(index)?, layout));
        // The handler must not read the actor's state before an invalidation can find the cache.
        fence(SeqCst);
    }
    cache.get()?.as_deref()
}

/// Drops all of an actor's answers, before a `&mut self` handler starts.
#[inline]
pub(super) fn clear(extension: &ExtensionState) {
    let caches = extension.get().and_then(|state| state.downcast_ref::<Arc<ActorCaches>>());
    if let Some(caches) = caches {
        caches.iter().for_each(Cache::clear);
    }
}

/// Makes the running actor's `Arc<ActorCaches>`. If the heap is low it gives none, and the next call tries again.
#[cold]
fn register(interface: &Interface) -> Option<Box<dyn Any + Send + Sync>> {
    let (actor, directory) =
        (memo::running_actor()?, fastsgx::local::<Directory<ActorCaches>>().ok()?);
    memo::before_sleep::<VerifyAll>().ok()?;
    let make = || ActorCaches(interface.methods.iter().map(|_| Once::new()).collect());
    let bytes = interface.methods.len() * size_of::<Once<Option<Box<Cache>>>>();
    let _room = heap::reserve_to_keep(bytes).ok()?;
    Some(Box::new(directory.get_or_insert((actor, 0), make)))
}

struct VerifyAll;

impl memo::BeforeSleep for VerifyAll {
    fn run() {
        let directory = fastsgx::local::<Directory<ActorCaches>>();
        for caches in directory.iter().flat_map(|directory| directory.iter()) {
            caches.iter().for_each(|cache| _ = cache.verify());
        }
    }
}

/// The caches of an actor that is on this side, if it has any yet.
pub(super) fn caches(
    actor: &ActorRef,
    interface: &'static str,
    method: &'static str,
) -> Result<Option<Arc<ActorCaches>>> {
    let Some(actor) = actor.as_mailbox().filter(|actor| actor.is_local()) else {
        return Err(Error::Call { interface, method, failure: Failure::Misused });
    };
    let directory = actor.find_local::<Directory<ActorCaches>>();
    Ok(directory.and_then(|directory| directory.get((actor.mailbox().raw(), 0))))
}

/// Drops every cached answer of every method of `actor`, in a time that does not depend on how many
/// there are. Like [`invalidate`](crate::Memoized::invalidate), it is for the actor's own enclave.
pub fn invalidate_all<H: Handle>(actor: &H) -> Result<()> {
    let caches = caches(actor.__actor_ref(), H::INTERFACE.name, "invalidate_all")?;
    caches.iter().flat_map(|caches| caches.iter()).for_each(Cache::clear);
    Ok(())
}

/// In the actor's own enclave, compares its caches with their keyed digests, as each worker does before
/// it sleeps. A cache that has been altered is emptied.
///
/// **This detects tampering only afterwards**, and only if the change is still there. The host has
/// already used whatever it read.
pub fn verify<H: Handle>(actor: &H) -> Result<Verification> {
    let (caches, mut verification) =
        (caches(actor.__actor_ref(), H::INTERFACE.name, "verify")?, Verification::default());
    for Verification { altered, detections } in
        caches.iter().flat_map(|caches| caches.iter()).map(Cache::verify)
    {
        verification = Verification {
            altered: verification.altered | altered,
            detections: verification.detections + detections,
        };
    }
    Ok(verification)
}
