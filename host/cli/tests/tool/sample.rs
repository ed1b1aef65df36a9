//! The trusted crate that most tests build, and a host for it.

use std::path::Path;
use std::time::Duration;

use fastsgx::{Body, Filter, Message};
use fastsgx_host::{Backend, Enclave, Error, Runtime};

pub const SOURCE: &str = r#"#![no_std]
extern crate alloc;

fn serve(worker: &mut fastsgx::Worker) -> fastsgx::Result<()> {
    loop {
        let message = worker.recv(fastsgx::Filter::ANY)?;
        let answer = match message.id {
            1 => message.word + 1,
            2 => {
                let mut bytes = alloc::vec::Vec::<u8>::new();
                let fits = bytes.try_reserve(message.word as usize).is_ok();
                core::hint::black_box(bytes);
                fits.into()
            }
            _ => panic!("the combination is {}", message.word),
        };
        worker.send(message.from, message.id, answer).ok();
    }
}

fastsgx::enclave! { start: serve }
"#;

pub const INCREMENT: u64 = 1;
pub const ALLOCATE: u64 = 2;
const PANIC: u64 = 3;
/// Text that only the trusted code holds.
pub const SECRET: &str = "the combination is";

const DEADLINE: Duration = Duration::from_secs(60);

/// An image under the simulator, in this process.
pub struct Loaded {
    pub enclave: Enclave,
    runtime: Runtime,
}

impl Loaded {
    pub fn new(image: &Path) -> Result<Self, Error> {
        let runtime = Runtime::builder().backend(Backend::Simulation).build()?;
        Ok(Self { enclave: runtime.load_path(image)?, runtime })
    }

    pub fn ask(&self, id: u64, word: u64) -> u64 {
        self.exchange(id, word).word
    }

    pub fn exchange(&self, id: u64, body: impl Body) -> Message {
        let (thread, mut me) = (self.enclave.new_worker().unwrap(), self.runtime.worker().unwrap());
        me.send(self.enclave.id(), id, body).unwrap();
        let answer = me.recv_timeout(Filter::ANY, DEADLINE).unwrap();
        thread.stop_timeout(DEADLINE).unwrap();
        answer
    }

    /// Makes the enclave panic, and returns the text that the host is given.
    pub fn panic(self) -> String {
        let (thread, mut me) = (self.enclave.new_worker().unwrap(), self.runtime.worker().unwrap());
        me.send(self.enclave.id(), PANIC, 1234).unwrap();
        match thread.join_timeout(DEADLINE) {
            Err(Error::Panicked { text, .. }) => text,
            other => panic!("{other:?}"),
        }
    }
}

#[track_caller]
pub fn assert_runs(image: &Path) {
    assert_eq!(Loaded::new(image).unwrap().ask(INCREMENT, 41), 42);
}
