//! An actor that has work to finish, and state to save, when its side ends.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use fastsgx::{sleep, EnclaveId, Handle, Here};

use crate::{gate, ObserverRef};

/// Its `on_stop` calls each actor that it owns, and then reports to its observer.
#[fastsgx::interface]
pub trait Saver {
    /// A saver that owns a line of `depth` more, which its constructor spawns. Each adds `+` to the name.
    async fn new(name: String, observer: ObserverRef, depth: u32) -> Self;
    /// Spawns a saver in `enclave`, and owns it.
    async fn adopt(&mut self, enclave: u32, name: String);
    /// Sleeps, and counts one job.
    async fn work(&mut self, millis: u64);
    /// Counts one job, and tells itself to do the same, for as long as it may.
    async fn repeat(&mut self);
    /// Waits at the gate.
    async fn wait_at_gate(&mut self);
    /// Has `on_stop` sleep first.
    async fn slow_down_stop(&mut self, millis: u64);
    /// Has `on_stop` panic.
    async fn break_stop(&mut self);
    /// Logs `count` numbered records and then "last words", and may then panic.
    async fn chatter(&self, count: u32, panics: bool);
}

/// The one implementation of [`Saver`].
pub struct SaverActor {
    name: String,
    observer: ObserverRef,
    owned: Vec<SaverRef>,
    jobs: u64,
    stop_millis: u64,
    stop_panics: bool,
}

impl SaverActor {
    /// A saver that owns `owned`, to be served.
    pub fn owning(name: &str, observer: &ObserverRef, owned: Vec<SaverRef>) -> Self {
        let (name, observer) = (name.into(), observer.clone());
        Self { name, observer, owned, jobs: 0, stop_millis: 0, stop_panics: false }
    }
}

impl Saver for SaverActor {
    async fn new(name: String, observer: ObserverRef, depth: u32) -> Self {
        let mut saver = Self::owning(&name, &observer, Vec::new());
        if let Some(depth) = depth.checked_sub(1) {
            let next = SaverRef::spawn_async(Here, format!("{name}+"), observer, depth);
            saver.owned.push(next.await.unwrap());
        }
        saver
    }

    async fn on_stop(&mut self) {
        assert!(!self.stop_panics, "could not save");
        // Long enough for an actor that was told to stop at the same time to have done so.
        sleep(Duration::from_millis(self.stop_millis + 5 * self.owned.len() as u64)).await.unwrap();
        for owned in &self.owned {
            owned.work(0).await.unwrap();
        }
        self.observer.note(format!("{} {}", self.name, self.jobs)).await.unwrap();
    }

    async fn adopt(&mut self, enclave: u32, name: String) {
        let child = SaverRef::spawn_async(EnclaveId::new(enclave), name, self.observer.clone(), 0);
        self.owned.push(child.await.unwrap());
    }

    async fn work(&mut self, millis: u64) {
        if millis != 0 {
            sleep(Duration::from_millis(millis)).await.unwrap();
        }
        self.jobs += 1;
    }

    async fn repeat(&mut self) {
        self.work(1).await;
        SaverRef::this().unwrap().repeat().try_tell().ok();
    }

    async fn wait_at_gate(&mut self) {
        gate::pass().await;
    }

    async fn slow_down_stop(&mut self, millis: u64) {
        self.stop_millis = millis;
    }

    async fn break_stop(&mut self) {
        self.stop_panics = true;
    }

    async fn chatter(&self, count: u32, panics: bool) {
        (0..count).for_each(|number| log::info!("record {number}"));
        log::error!("last words");
        assert!(!panics, "it was told to panic");
    }
}
