//! Memoized answers.
//!
//! The entries lie in the region ([`slots`]). Only the enclave writes them ([`cache`]), and the host
//! reads them with no lock ([`finder`]). Which entry lies where, and which goes next, is the host's
//! own affair: it keeps that in its own memory, and names a slot with each call that misses.

mod cache;
mod call;
mod directory;
mod finder;
mod index;
mod slots;

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::sync::atomic::{fence, Ordering::SeqCst};

use fastsgx::backend::extension::is_attested;
use fastsgx::backend::memo::{self, ExtensionState, Memoizer, PrivateValues};
use fastsgx::backend::{heap, ActorRef, Descriptor, Interface};
use fastsgx::wire::Writer;
use fastsgx::{Error, Failure, Handle, Result};
use spin::Once;

use self::cache::{Cache, Fill};
pub use self::call::Memoized;
use self::directory::Directory;
use self::finder::View;
use self::slots::Plan;

/// A cache of `ENTRIES` answers, which drops the one that was used longest ago.
///
/// ```
/// use fastsgx::Handle;
/// use fastsgx_bundle::Lru;
///
/// #[fastsgx::interface]
/// pub trait Prices {
///     #[fastsgx(memoize = Lru<1024>)]
///     async fn price(&self, item: u8) -> u64;
///     async fn set(&mut self, item: u8, price: u64);
/// }
///
/// struct List([u64; 256]);
///
/// impl Prices for List {
///     async fn price(&self, item: u8) -> u64 {
///         self.0[usize::from(item)]
///     }
///     async fn set(&mut self, item: u8, price: u64) {
///         self.0[usize::from(item)] = price;
///         PricesRef::this().and_then(|this| this.price(item).invalidate()).expect("in a handler");
///     }
/// }
/// ```
///
/// `ENTRIES` is 1 to 65,536. An entry holds `BYTES`, from 8 to 32,768, of encoded arguments and
/// result, each rounded up to 8. A call with more is made as usual, and is not cached.
#[derive(Debug)]
#[non_exhaustive]
pub struct Lru<const ENTRIES: usize, const BYTES: usize = 112>;

/// As [`Lru`], but it drops the answer that was cached first. A hit then writes to no memory, so it
/// suits many threads.
#[derive(Debug)]
#[non_exhaustive]
pub struct Fifo<const ENTRIES: usize, const BYTES: usize = 112>;

macro_rules! memoizers {
    ($($name:ident $by_use:literal),*) => {$(
        impl<const ENTRIES: usize, const BYTES: usize> $name<ENTRIES, BYTES> {
            const PLAN: Plan = Plan::new(ENTRIES, BYTES, $by_use);
        }

        #[doc(hidden)]
        impl<const ENTRIES: usize, const BYTES: usize> Memoizer for $name<ENTRIES, BYTES> {
            type View = View;
            type Call<'a, R: 'a> = Memoized<'a, R>;
            type Fill<'a> = Option<Fill<'a>>;

            #[inline(always)]
            fn call<'a, R: 'a>(
                reach: &'a ActorRef,
                view: &'a View,
                plain: Descriptor<R>,
                noted: Descriptor<(u32, R)>,
                write: impl Fn(&mut Writer<'_>) -> Result<()>,
            ) -> Memoized<'a, R> {
                Memoized::new(reach, view, Self::PLAN, plain, noted, write)
            }

            #[inline(always)]
            fn begin<'a>(
                annex: &'a ExtensionState,
                interface: &'static Interface,
                place: usize,
                slot: u32,
                arguments: impl Fn(&mut Writer<'_>) -> Result<()>,
            ) -> Option<Fill<'a>> {
                let cache = cache_of(annex, interface, place, Self::PLAN)?;
                Some(cache.begin(slot, PrivateValues::new(BYTES, arguments).ok()?))
            }

            #[inline(always)]
            fn finish(fill: Option<Fill<'_>>, result: impl Fn(&mut Writer<'_>) -> Result<()>) -> u32 {
                fill.map_or(0, |fill| fill.finish(PrivateValues::new(BYTES, result).ok().as_ref()))
            }
        }
    )*};
}

memoizers!(Lru true, Fifo false);

/// An actor's caches, by their entries' places in its table. Each is made at the host's first call.
struct Caches(Box<[Once<Option<Box<Cache>>>]>);

impl Caches {
    fn iter(&self) -> impl Iterator<Item = &Cache> {
        self.0.iter().filter_map(|cache| cache.get()?.as_deref())
    }
}

/// The cache for the running call to fill. What an attested caller asks is never put in the region.
#[inline]
fn cache_of<'a>(
    annex: &'a ExtensionState,
    interface: &'static Interface,
    place: usize,
    plan: Plan,
) -> Option<&'a Cache> {
    if is_attested() || (!annex.is_completed() && !heap::has_room(0)) {
        return None;
    }
    let caches =
        annex.call_once(|| Box::new(enrol(interface))).downcast_ref::<Option<Arc<Caches>>>()?;
    let cache = caches.as_ref()?.0.get(place)?;
    if !cache.is_completed() {
        cache.call_once(|| Cache::new(interface.methods.get(place)?, plan));
        // The handler must not read the actor's state before an invalidation can find the cache.
        fence(SeqCst);
    }
    cache.get()?.as_deref()
}

#[cold]
fn enrol(interface: &Interface) -> Option<Arc<Caches>> {
    let (actor, directory) = (memo::running_actor()?, fastsgx::local::<Directory<Caches>>().ok()?);
    memo::before_sleep(verify_all).ok()?;
    let make = || Caches(interface.methods.iter().map(|_| Once::new()).collect());
    Some(directory.get_or_insert((actor, 0), make))
}

fn verify_all() {
    let directory = fastsgx::local::<Directory<Caches>>();
    for caches in directory.iter().flat_map(|directory| directory.iter()) {
        caches.iter().for_each(|cache| _ = cache.verify());
    }
}

/// The caches of an actor that is on this side, if it has any yet.
fn caches(
    reach: &ActorRef,
    interface: &'static str,
    method: &'static str,
) -> Result<Option<Arc<Caches>>> {
    if !reach.is_local() {
        return Err(Error::Call { interface, method, failure: Failure::Misused });
    }
    let directory = reach.find_local::<Directory<Caches>>();
    Ok(directory.and_then(|directory| directory.get((reach.mailbox().raw(), 0))))
}

/// Drops every cached answer of every method of `actor`, in a time that does not depend on how many
/// there are. Like [`Memoized::invalidate`], it is for the actor's own enclave.
pub fn invalidate_all<H: Handle>(actor: &H) -> Result<()> {
    let caches = caches(actor.__actor_ref(), H::INTERFACE.name, "invalidate_all")?;
    caches.iter().flat_map(|caches| caches.iter()).for_each(Cache::clear);
    Ok(())
}

/// What [`verify`] has found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verification {
    /// Whether this check found a cache altered.
    pub altered: bool,
    /// How often any check has, this one and those before a sleep included.
    pub detections: u64,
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
