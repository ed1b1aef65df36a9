//! A call of a memoized method, from its caller's side.

use core::fmt;
use core::future::Future;
use core::mem::replace;
use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use fastsgx::backend::memo::PrivateValues;
use fastsgx::backend::{ActorRef, Descriptor};
use fastsgx::wire::Writer;
use fastsgx::{Call, Error, Failure, Result};

use super::actor::caches;
use super::finder::{Finder, View};
use super::slots::Plan;

/// What a handle returns for a memoized method, in place of a [`Call`]. It has the same forms, but
/// borrows the handle.
///
/// The cache is asked at the moment when the call would be sent. On a hit nothing is sent, so the call
/// overtakes any that are still in the actor's mailbox. In an enclave the cache is never asked.
#[must_use = "a call does nothing until it is awaited, or given `.wait()`, `.start()` or `.invalidate()`"]
pub struct Memoized<'a, R> {
    question: Question<'a, R>,
    stage: Stage<R>,
}

struct Question<'a, R> {
    reach: &'a ActorRef,
    view: &'a View,
    plan: Plan,
    plain: Descriptor<R>,
    noted: Descriptor<(u32, R)>,
    key: PrivateValues,
    /// Why the arguments did not encode.
    failure: Option<Error>,
    timeout: Option<Duration>,
}

enum Stage<R> {
    Unasked,
    Hit(R),
    /// It will fill the cache.
    Miss(Call<(u32, R)>),
    Bypass(Call<R>),
    Spent,
}

impl<'a, R> Question<'a, R> {
    #[inline(always)]
    fn key(&self) -> Result<&PrivateValues> {
        self.failure.map_or(Ok(&self.key), Err)
    }

    /// The cache and the key, if this call is to use them.
    #[inline(always)]
    fn cache(&self) -> Option<(&'a Finder, &PrivateValues)> {
        let fits = |key: &&PrivateValues| {
            self.failure.is_none() && key.bytes().len() <= 8 * self.plan.body
        };
        let key = Some(&self.key).filter(fits)?;
        Some((self.view.finder(self.reach, self.noted.method, self.plan)?, key))
    }

    /// An answer that does not decode has been altered, and counts as none.
    #[inline(always)]
    fn hit(&self) -> Option<R> {
        let (finder, key) = self.cache()?;
        let mut answer = PrivateValues::empty();
        finder.read(self.reach, self.plan, key, &mut answer)?;
        self.reach.read_own(&self.plain, &answer).ok()
    }

    #[inline(always)]
    fn call<T>(&self, to: &Descriptor<T>, slot: Option<u32>) -> Call<T> {
        let call = self.reach.call_own(to, self.key(), slot);
        match self.timeout {
            Some(timeout) => call.timeout(timeout),
            None => call,
        }
    }

    #[inline(always)]
    fn miss(&self) -> Option<Call<(u32, R)>> {
        self.cache().map(|(finder, key)| self.call(&self.noted, Some(finder.claim(key))))
    }

    #[inline(always)]
    fn filled(&self, (name, answer): (u32, R)) -> R {
        self.cache().into_iter().for_each(|(finder, _)| finder.learn(self.reach, name));
        answer
    }

    fn misused(&self) -> Error {
        let method = self.plain.method;
        Error::Call { interface: method.interface, method: method.name, failure: Failure::Misused }
    }
}

impl<'a, R> Memoized<'a, R> {
    #[inline(always)]
    pub(super) fn new(
        reach: &'a ActorRef,
        view: &'a View,
        plan: Plan,
        plain: Descriptor<R>,
        noted: Descriptor<(u32, R)>,
        write: impl Fn(&mut Writer<'_>) -> Result<()>,
    ) -> Self {
        let mut key = PrivateValues::empty();
        let failure = key.write(write).err();
        let question = Question { reach, view, plan, plain, noted, key, failure, timeout: None };
        Self { question, stage: Stage::Unasked }
    }

    /// Asks the cache, unless that has been done, and takes the stage out.
    fn take(&mut self) -> Stage<R> {
        let question = &self.question;
        match replace(&mut self.stage, Stage::Spent) {
            Stage::Unasked => match question.hit() {
                Some(answer) => Stage::Hit(answer),
                None => question.miss().map_or_else(
                    || Stage::Bypass(question.call(&question.plain, None)),
                    Stage::Miss,
                ),
            },
            stage => stage,
        }
    }

    /// As [`Call::timeout`].
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.question.timeout = Some(timeout);
        self.stage = match self.stage {
            Stage::Miss(call) => Stage::Miss(call.timeout(timeout)),
            Stage::Bypass(call) => Stage::Bypass(call.timeout(timeout)),
            stage => stage,
        };
        self
    }

    /// Returns the cached answer, or else blocks as [`Call::wait`] does.
    #[inline(always)]
    pub fn wait(self) -> Result<R> {
        let question = &self.question;
        let miss = match self.stage {
            Stage::Unasked => match question.hit() {
                Some(answer) => return Ok(answer),
                None => question.miss(),
            },
            Stage::Hit(answer) => return Ok(answer),
            Stage::Miss(call) => Some(call),
            Stage::Bypass(call) => return call.wait(),
            Stage::Spent => return Err(question.misused()),
        };
        match miss {
            Some(call) => call.wait().map(|reply| question.filled(reply)),
            None => question.call(&question.plain, None).wait(),
        }
    }

    /// As [`Call::try_wait`].
    pub fn try_wait(&mut self) -> Result<Option<R>> {
        match self.take() {
            Stage::Hit(answer) => return Ok(Some(answer)),
            stage => self.stage = stage,
        }
        match &mut self.stage {
            Stage::Miss(call) => Ok(call.try_wait()?.map(|reply| self.question.filled(reply))),
            Stage::Bypass(call) => call.try_wait(),
            _ => Err(self.question.misused()),
        }
    }

    /// As [`Call::start`].
    pub fn start(mut self) -> Result<Self> {
        self.stage = match self.take() {
            Stage::Miss(call) => Stage::Miss(call.start()?),
            Stage::Bypass(call) => Stage::Bypass(call.start()?),
            stage => stage,
        };
        Ok(self)
    }

    /// As [`Call::try_start`].
    pub fn try_start(&mut self) -> Result<()> {
        self.stage = self.take();
        match &mut self.stage {
            Stage::Miss(call) => call.try_start(),
            Stage::Bypass(call) => call.try_start(),
            _ => Ok(()),
        }
    }

    /// As [`Call::start_async`].
    pub async fn start_async(mut self) -> Result<Memoized<'a, R>> {
        self.stage = match self.take() {
            Stage::Miss(call) => Stage::Miss(call.start_async().await?),
            Stage::Bypass(call) => Stage::Bypass(call.start_async().await?),
            stage => stage,
        };
        Ok(self)
    }

    /// An ordinary call with the same arguments, which neither asks the cache nor fills it. That is
    /// the one to [`forward`](Call::forward), or to keep for longer than the handle.
    pub fn uncached(self) -> Call<R> {
        self.question.call(&self.question.plain, None)
    }

    /// Makes no call, but drops the cached answer to this one. Once this returns no caller gets that
    /// answer from the cache, even if a handler that computed it has yet to finish.
    ///
    /// It is for the actor's own enclave, and fails with [`Failure::Misused`] elsewhere. Unless the
    /// handler has the actor to itself, change the state first and invalidate afterwards.
    pub fn invalidate(self) -> Result<()> {
        let (Question { reach, noted, .. }, key) = (&self.question, self.question.key());
        let caches = caches(reach, noted.method.interface, noted.method.name)?;
        let caches = caches.iter().flat_map(|caches| caches.iter());
        for cache in caches.filter(|cache| cache.method.id == noted.method.id) {
            key.map_or_else(|_| cache.clear(), |key| cache.invalidate(key));
        }
        Ok(())
    }
}

impl<R> Unpin for Memoized<'_, R> {}

impl<R> Future for Memoized<'_, R> {
    type Output = Result<R>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<R>> {
        let this = &mut *self;
        match this.take() {
            Stage::Hit(answer) => return Poll::Ready(Ok(answer)),
            stage => this.stage = stage,
        }
        match &mut this.stage {
            Stage::Miss(call) => {
                Pin::new(call).poll(context).map_ok(|reply| this.question.filled(reply))
            }
            Stage::Bypass(call) => Pin::new(call).poll(context),
            _ => Poll::Ready(Err(this.question.misused())),
        }
    }
}

impl<R> fmt::Debug for Memoized<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let method = self.question.plain.method;
        write!(f, "Memoized({}::{})", method.interface, method.name)
    }
}
