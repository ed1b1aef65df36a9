//! Carrying `log` records out of an enclave, as messages that nobody waits for.
//!
//! The host empties the channel without waiting for its subscriber, and itself drops the oldest records if
//! that is slow. So a full channel is soon free again, and a record waits for that rather than be lost.
//!
//! A record's id is its level, and its word is how many records were dropped before it. Its bytes are its
//! target, a zero byte, and its text.

use core::fmt::{self, Write};
use core::time::Duration;

use fastsgx_queue::{
    ChannelId, Deadline, Fault, ReplyTo, RequestWords, SideCount, Source, Wait, INLINE_BYTES,
};
use log::{LevelFilter, Log, Metadata, Record};

use super::thread::ThreadContext;

/// A longer record is cut off.
pub const MAX_RECORD_BYTES: usize = 1024;

/// How a record waits for the host to empty the channel: for about a second in all.
const ROOM_PAUSE: Duration = Duration::from_micros(250);
const ROOM_RETRIES: usize = 4000;

/// Ends a record that a full region had no room for.
const CUT_OFF: &[u8] = b"...";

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
        let (shared, side) = (thread.runtime.shared(), thread.runtime.id().get());
        let dropped = shared.take_count(side, SideCount::DroppedRecords);
        let words =
            RequestWords { reply_to: ReplyTo::NOBODY, id: record.level() as u64, word: dropped };
        let mut sent = send(&thread, words, line.bytes());
        if matches!(sent, Err(Fault::Full | Fault::Stopped | Fault::TooLarge(_))) {
            // The region has no block for it, but the start of the text fits in the message itself.
            let mut start = FixedText::<INLINE_BYTES>::default();
            let text = line.bytes().splitn(2, |&byte| byte == 0).last().unwrap_or_default();
            start.push(&[0]);
            start.push(&text[..text.len().min(INLINE_BYTES - 1 - CUT_OFF.len())]);
            start.push(CUT_OFF);
            sent = send(&thread, words, start.bytes());
        }
        match sent {
            Ok(()) => shared.call_monitor(),
            Err(_) => shared.raise_count(side, SideCount::DroppedRecords, dropped.wrapping_add(1)),
        }
    }

    fn flush(&self) {}
}

/// Waits only while earlier records are in the channel, since the host soon frees what those hold. Other
/// memory may never come free.
fn send(thread: &ThreadContext, words: RequestWords, bytes: &[u8]) -> Result<(), Fault> {
    let (shared, channel) = (thread.runtime.shared(), ChannelId::log());
    let mut is_empty = false;
    for _ in 0..ROOM_RETRIES {
        let deadline = &mut Deadline::new(Wait::Never);
        match thread.port.borrow_mut().post(channel, words, Source::Bytes(bytes), deadline) {
            Ok(_) => return Ok(()),
            // A worker that has been told to stop gets `Stopped` from a full channel.
            Err(Fault::Full | Fault::Stopped) if !is_empty && !thread.runtime.side.is_stopped() => {
            }
            Err(fault) => return Err(fault),
        }
        is_empty = shared.depth(channel) == 0;
        shared.call_monitor();
        shared.pause(ROOM_PAUSE);
    }
    Err(Fault::TimedOut)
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

    fn push(&mut self, bytes: &[u8]) {
        for (place, &byte) in self.bytes[self.len..].iter_mut().zip(bytes) {
            *place = byte;
            self.len += 1;
        }
    }
}

impl<const N: usize> Write for FixedText<N> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}
