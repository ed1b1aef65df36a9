//! Which call each thread is in. A signal handler reads this, so it has no lock, and it uses no
//! thread-local storage, which the simulator takes over.

use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicI32, AtomicPtr, Ordering::SeqCst};

use super::Call;

/// Entries are reused and never freed, so there are as many as there have been calls at once.
struct Entry {
    /// Zero while the entry is free.
    thread: AtomicI32,
    call: AtomicPtr<()>,
    next: AtomicPtr<Entry>,
}

static FIRST: AtomicPtr<Entry> = AtomicPtr::new(null_mut());

fn entries() -> impl Iterator<Item = &'static Entry> {
    // SAFETY: every link is null, or leads to an entry that was leaked.
    let follow = |link: &AtomicPtr<Entry>| unsafe { link.load(SeqCst).as_ref() };
    std::iter::successors(follow(&FIRST), move |entry| follow(&entry.next))
}

/// Takes its call out of the table when it is dropped.
pub(super) struct Listed<'a>(&'static Entry, PhantomData<&'a ()>);

pub(super) fn insert<'a>(thread: libc::pid_t, call: &'a Call<'_>) -> Listed<'a> {
    let claim = |entry: &&Entry| entry.thread.compare_exchange(0, thread, SeqCst, SeqCst).is_ok();
    let entry = entries().find(claim).unwrap_or_else(|| {
        let (call, next) = Default::default();
        let entry: &Entry = Box::leak(Box::new(Entry { thread: thread.into(), call, next }));
        let _ = FIRST.fetch_update(SeqCst, SeqCst, |first| {
            entry.next.store(first, SeqCst);
            Some((entry as *const Entry).cast_mut())
        });
        entry
    });
    entry.call.store((call as *const Call<'_>).cast_mut().cast(), SeqCst);
    Listed(entry, PhantomData)
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.call.store(null_mut(), SeqCst);
        self.0.thread.store(0, SeqCst);
    }
}

/// In the child of a fork: forgets the parent's threads, whose ids the kernel may give out again.
pub(crate) fn forget_threads() {
    entries().for_each(|entry| drop(Listed(entry, PhantomData)));
}

/// Runs `work` on the call that this thread is in, if there is one.
pub(super) fn with_own<T>(work: impl FnOnce(&Call<'_>) -> T) -> Option<T> {
    let thread = rustix::thread::gettid().as_raw_nonzero().get();
    let entry = entries().find(|entry| entry.thread.load(SeqCst) == thread)?;
    // SAFETY: this thread listed the call, further up its stack, and unlists it before it ends.
    unsafe { entry.call.load(SeqCst).cast::<Call<'_>>().as_ref() }.map(work)
}
