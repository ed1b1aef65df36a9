//! A record of events, and a constructor that can fail.

use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use crate::gate;

/// Hears of events. No enclave lists it.
#[fastsgx::interface(public)]
pub trait Observer {
    /// Records an event.
    async fn note(&mut self, event: String);
    /// The events so far.
    async fn events(&self) -> Vec<String>;
}

/// Has an async constructor, which can fail.
#[fastsgx::interface]
pub trait Fallible {
    /// Refuses an empty name. If `gated`, waits at the gate first.
    async fn new(name: &str, gated: bool, observer: Option<ObserverRef>) -> Result<Self, String>;
    /// Its name.
    async fn name(&self) -> String;
}

/// A list of words.
#[derive(Default)]
pub struct EventLog(Vec<String>, Option<ObserverRef>);

impl Observer for EventLog {
    async fn note(&mut self, event: String) {
        self.0.push(event);
    }

    async fn events(&self) -> Vec<String> {
        self.0.clone()
    }
}

impl Fallible for EventLog {
    async fn new(name: &str, gated: bool, observer: Option<ObserverRef>) -> Result<Self, String> {
        fastsgx::sleep(Duration::from_micros(100)).await.unwrap();
        if gated {
            gate::pass().await;
        }
        match name {
            "" => Err("no name".into()),
            name => Ok(Self(alloc::vec![name.into()], observer)),
        }
    }

    async fn name(&self) -> String {
        self.0.concat()
    }

    async fn on_stop(&mut self) {
        if let Some(observer) = &self.1 {
            observer.note(self.0.concat()).await.unwrap();
        }
    }
}
