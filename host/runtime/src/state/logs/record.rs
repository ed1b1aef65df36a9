//! An enclave's log records, as the host receives them.

use fastsgx::__private::backend::queue::{Header, Payload};
use fastsgx::__private::host::MAX_RECORD_BYTES;
use tracing::Level;

use crate::one_line::OneLine;

/// The levels of the `log` crate, which numbers them from 1.
const LEVELS: [Level; 5] = [Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE];

const TARGET: &str = "fastsgx::enclave";

pub(super) struct LogRecord {
    pub(super) enclave: u32,
    level: Level,
    /// The module that wrote it.
    target: String,
    text: String,
    /// How many records were dropped before it, because the host was not keeping up.
    pub(super) dropped: u64,
}

impl LogRecord {
    /// Reads a message from the log channel.
    pub(super) fn parse(header: Header, payload: &Payload) -> Option<Self> {
        let mut bytes = [0; MAX_RECORD_BYTES];
        let bytes = bytes.get_mut(..payload.len())?;
        payload.read_at(0, bytes).ok()?;
        let line = String::from_utf8_lossy(bytes);
        let (target, text) = line.split_once('\0')?;
        let level = *LEVELS.get((header.id as usize).checked_sub(1)?)?;
        Some(Self {
            enclave: header.side,
            level,
            target: OneLine(target).to_string(),
            text: OneLine(text).to_string(),
            dropped: header.word,
        })
    }

    /// Passes it on as a `tracing` event.
    pub(super) fn emit(self) {
        let Self { enclave, level, target, text, dropped } = self;
        warn_of_dropped(enclave, dropped);
        match level {
            Level::ERROR => tracing::error!(target: TARGET, enclave, module = target, "{text}"),
            Level::WARN => tracing::warn!(target: TARGET, enclave, module = target, "{text}"),
            Level::INFO => tracing::info!(target: TARGET, enclave, module = target, "{text}"),
            Level::DEBUG => tracing::debug!(target: TARGET, enclave, module = target, "{text}"),
            _ => tracing::trace!(target: TARGET, enclave, module = target, "{text}"),
        }
    }
}

/// Says that `count` records of `enclave` were dropped, if any were.
pub(crate) fn warn_of_dropped(enclave: u32, count: u64) {
    if count != 0 {
        tracing::warn!(target: TARGET, enclave, "{count} log records came too fast, and were dropped");
    }
}
