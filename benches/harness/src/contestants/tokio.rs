//! An actor as tokio's users write one: a task with an `mpsc` mailbox, and a `oneshot` for each reply.

use std::future::Future;
use std::thread;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, oneshot};

use crate::cpus::Cpus;
use crate::{Result, Runner};

type Request = (u64, oneshot::Sender<u64>);

/// An executor with no threads of its own, so its tasks run where their caller is pinned.
pub(super) fn executor() -> Result<Runtime> {
    Ok(Builder::new_current_thread().build()?)
}

/// Runs `work` to its end as a spawned task.
pub(super) fn in_task(
    executor: &Runtime,
    work: impl Future<Output = Result<u64>> + Send + 'static,
) -> Result<u64> {
    executor.block_on(executor.spawn(work))?
}

pub(crate) fn round_trip(cpus: Cpus) -> Result<Runner> {
    let (caller, peer) = (executor()?, executor()?);
    Ok(Runner::new(move |watch| {
        thread::scope(|scope| {
            // The peer's task ends when `mailbox` is dropped.
            let (mailbox, requests) = mpsc::unbounded_channel();
            let _placed = cpus.place(|| scope.spawn(|| peer.block_on(answer(requests))))?;
            watch.delegated(|trips| in_task(&caller, drive(mailbox.clone(), trips)))
        })
    }))
}

/// Both tasks on one thread.
pub(crate) fn local(cpus: Cpus) -> Result<Runner> {
    let (executor, (mailbox, requests)) = (executor()?, mpsc::unbounded_channel());
    executor.spawn(answer(requests));
    Ok(Runner::new(move |watch| {
        let _pinned = cpus.place(|| ())?;
        watch.delegated(|trips| in_task(&executor, drive(mailbox.clone(), trips)))
    }))
}

async fn answer(mut requests: mpsc::UnboundedReceiver<Request>) {
    while let Some((word, reply)) = requests.recv().await {
        reply.send(word + 1).ok();
    }
}

async fn drive(mailbox: mpsc::UnboundedSender<Request>, trips: u64) -> Result<u64> {
    let mut right = 0;
    for word in 0..trips {
        let (reply, answer) = oneshot::channel();
        mailbox.send((word, reply))?;
        right += u64::from(answer.await? == word + 1);
    }
    Ok(right)
}
