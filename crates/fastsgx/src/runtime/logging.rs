//! Carrying `log` records out of an enclave, as messages that nobody waits for.
//!
//! A record's id is its level, and its word is how many records were dropped before it. Its bytes are its
//! target, a zero byte, and its text.

use core::fmt::{self, Write};
use core::sync::atomic::Ordering::Relaxed;

use fastsgx_queue::{ChannelId, Deadline, ReplyTo, RequestWords, Source, Wait};
use log::{LevelFilter, Log, Metadata, Record};

use super::thread::ThreadContext;

/// A longer record is cut off.
pub const MAX_RECORD_BYTES: usize = 1024;

struct Logger;

/// Becomes the `log` crate's logger, if an enclave wants one. In an existing enclave that has set a logger of
/// its own, the records go to that one.
pub(crate) fn install(cap: LevelFilter) {
    static OURS: spin::Once<bool> = spin::Once::new();
    if cap != LevelFilter::Off && *OURS.call_once(|| log::set_logger(&Logger).is_ok()) {
        log::set_max_level(log::max_level().max(cap));
    }
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        ThreadContext::worker().is_ok_and(|thread| metadata.level() <= thread.runtime.program.log)
    }

    fn log(&self, record: &Record<'_>) {
        let (true, Ok(thread)) = (self.enabled(record.metadata()), ThreadContext::worker()) else {
            return;
        };
        let mut line = FixedText::<MAX_RECORD_BYTES>::default();
        let _ = write!(line, "{}\0{}", record.target(), record.args());
        let dropped = thread.runtime.dropped_logs.swap(0, Relaxed);
        let words =
            RequestWords { reply_to: ReplyTo::NOBODY, id: record.level() as u64, word: dropped };
        let source = Source::Bytes(line.bytes());
        let sent = thread.port.borrow_mut().post(
            ChannelId::log(),
            words,
            source,
            &mut Deadline::new(Wait::Never),
        );
        match sent {
            Ok(_) => thread.runtime.shared().call_monitor(),
            Err(_) => _ = thread.runtime.dropped_logs.fetch_add(dropped + 1, Relaxed),
        }
    }

    fn flush(&self) {}
}

/// Text that is cut off at a fixed length, and needs no heap.
pub struct FixedText<const N: usize> {
    bytes: [u8; N],
    len: usize,
}

impl<const N: usize> Default for FixedText<N> {
    fn default() -> Self {
        Self { bytes: [0; N], len: 0 }
    }
}

impl<const N: usize> FixedText<N> {
    /// What has been written.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl<const N: usize> Write for FixedText<N> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for (place, byte) in self.bytes[self.len..].iter_mut().zip(text.bytes()) {
            *place = byte;
            self.len += 1;
        }
        Ok(())
    }
}
