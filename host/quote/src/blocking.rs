//! A thread for calls that block.

use std::collections::VecDeque;
use std::future::Future;
use std::sync::mpsc;
use std::thread;

use futures_channel::oneshot;

use crate::Error;

/// The most jobs that wait. It is less than the handlers that an actor runs at once, so none waits in its mailbox.
const MAX_WAITING: usize = 512;

type Job<S> = Box<dyn FnOnce(&mut S) + Send>;

/// A thread that runs jobs one at a time, with a state of its own. It ends when this is dropped.
///
/// The newest job runs first. If clients come faster than they can be quoted for, the oldest have given up by the time
/// of their turn, and in order of arrival every one would have.
pub(crate) struct Blocking<S>(mpsc::Sender<Job<S>>);

impl<S: Default + 'static> Blocking<S> {
    pub(crate) fn start(name: &str) -> Result<Self, Error> {
        let (sender, jobs) = mpsc::channel::<Job<S>>();
        let work = move || {
            let (mut state, mut waiting) = (S::default(), VecDeque::new());
            while let Some(job) = waiting.pop_back().or_else(|| jobs.recv().ok()) {
                job(&mut state);
                waiting.extend(jobs.try_iter());
                waiting.drain(..waiting.len().saturating_sub(MAX_WAITING));
            }
        };
        let started = thread::Builder::new().name(name.into()).spawn(work);
        started.map(|_| Self(sender)).map_err(|error| Error::Thread(error.to_string()))
    }

    /// Queues `job` at once. An error is a sentence for the enclave.
    pub(crate) fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut S) -> Result<T, Error> + Send + 'static,
    ) -> impl Future<Output = Result<T, String>> {
        let (sender, result) = oneshot::channel();
        // If the thread is gone, the job is dropped, and its sender with it.
        let _ = self.0.send(Box::new(move |state| drop(sender.send(job(state)))));
        async {
            let result =
                result.await.map_err(|_| "more requests came than it can serve; try again")?;
            result
                .inspect_err(|error| tracing::warn!("an enclave got no quote: {error}"))
                .map_err(|error| error.to_string())
        }
    }
}

#[cfg(test)]
mod tests {
    use test_helpers::block_on;

    use super::*;

    #[test]
    fn the_newest_jobs_run_first_and_the_oldest_are_refused() {
        let (thread, (begin, begun), (open, gate)) =
            (Blocking::<usize>::start("test").unwrap(), mpsc::channel(), mpsc::channel());
        let first = thread.run(move |_| Ok(begin.send(()).is_ok() && gate.recv() == Ok(())));
        begun.recv().unwrap();
        let place = |count: &mut usize| Ok(std::mem::replace(count, *count + 1));
        let jobs = Vec::from_iter((0..MAX_WAITING + 2).map(|_| thread.run(place)));
        open.send(()).unwrap();
        assert_eq!(block_on(first), Ok(true));
        let places = jobs.into_iter().map(|job| block_on(job).ok());
        assert!(places.eq([None, None].into_iter().chain((0..MAX_WAITING).rev().map(Some))));
    }
}
