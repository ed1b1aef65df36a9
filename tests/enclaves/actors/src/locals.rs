//! Values for `fastsgx::local` whose `default` is slow, asks for another, or panics.

use core::hint::spin_loop;
use core::sync::atomic::{AtomicU32, Ordering::SeqCst};

use fastsgx::local;

/// Each method is for two calls at once, on two workers.
#[fastsgx::interface]
pub trait Locals {
    /// Asks for a value that is slow to build, and returns how many have been built.
    async fn build_slowly(&self) -> u32 {
        count(|counts| &counts.callers);
        local::<Slow>().unwrap();
        local::<Counts>().unwrap().builds.load(SeqCst)
    }

    /// Asks for a value whose `default` panics.
    async fn panic_in_default(&self) {
        count(|counts| &counts.callers);
        drop(local::<Panics>());
    }

    /// Asks for a value whose `default` asks for its own type.
    async fn ask_for_itself(&self) {
        count(|counts| &counts.callers);
        drop(local::<Recursive>());
    }

    /// The first call asks for `Ping` and the second for `Pong`, and each `default` asks for the other.
    async fn ask_for_each_other(&self) {
        match count(|counts| &counts.callers) {
            0 => drop(local::<Ping>()),
            _ => drop(local::<Pong>()),
        }
    }
}

impl Locals for () {}

#[derive(Default)]
struct Counts {
    callers: AtomicU32,
    builds: AtomicU32,
}

/// Adds one, and returns the count from before.
fn count(which: fn(&Counts) -> &AtomicU32) -> u32 {
    which(&local::<Counts>().unwrap()).fetch_add(1, SeqCst)
}

/// Waits for the second call, and then gives it ample time to begin a second build.
fn begin_build() {
    count(|counts| &counts.builds);
    let counts = local::<Counts>().unwrap();
    while counts.callers.load(SeqCst) < 2 {
        spin_loop();
    }
    (0..1_000_000).take_while(|_| counts.builds.load(SeqCst) < 2).for_each(|_| spin_loop());
}

macro_rules! values {
    ($($name:ident => $then:expr;)*) => {$(
        struct $name;

        impl Default for $name {
            fn default() -> Self {
                begin_build();
                let then: fn() = || $then;
                then();
                Self
            }
        }
    )*};
}

values! {
    Slow => ();
    Panics => panic!("this value cannot be built");
    Recursive => drop(local::<Recursive>());
    Ping => drop(local::<Pong>());
    Pong => drop(local::<Ping>());
}
