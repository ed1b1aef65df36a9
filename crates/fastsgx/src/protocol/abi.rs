//! What crosses the boundary in the one ecall and the one ocall: a frame of words.
//!
//! Word 0 is the operation on the way in, and its status on the way back. In every version of the
//! protocol a frame is 16 words, `ATTACH` is 1 and has the version in word 1, and
//! `WRONG_PROTOCOL` is 1.

use fastsgx_queue::ChannelId;

use crate::{Address, Cause, EnclaveId, Error, Failure, Result};

/// Changes whenever the frames or the region's layout do.
pub const PROTOCOL: u64 = 2;

/// The arguments of a crossing, and then its results.
pub type Frame = [u64; 16];

/// A frame that starts with `words`.
pub fn frame(words: &[u64]) -> Frame {
    core::array::from_fn(|i| words.get(i).copied().unwrap_or(0))
}

/// Ecall: `[version, cookie, id, base, memory, payload, capacity, keep a ledger]`. Gives the enclave
/// its region, once in its life. Returns `[version, has a start function, has actors]`.
pub const ATTACH: u64 = 1;
/// Ecall: `[inbox, serves actors]`. Runs a worker. Returns what [`encode`] makes of its result.
pub const RUN: u64 = 2;
/// Ecall. Makes the enclave let go of the region.
pub const DETACH: u64 = 3;
/// Ecall: `[inbox, mailbox]`. Serves one call on the caller's own thread.
pub const VISIT: u64 = 4;

/// Status: done.
pub const DONE: u64 = 0;
/// Status: the two sides speak different versions.
pub const WRONG_PROTOCOL: u64 = 1;
/// Status: an argument is unacceptable, or the operation is out of turn.
pub const REFUSED: u64 = 2;
/// Status of `DETACH`: something in the enclave can still reach the region.
pub const STILL_ATTACHED: u64 = 3;
/// Status of `RUN`: the whole enclave has stopped, as it does when another worker panics.
pub const HALTED: u64 = 4;

// Every ocall has the cookie in word 1.
/// Ocall: `[cookie, word, expected, nanoseconds or u64::MAX]`.
pub const SLEEP: u64 = 1;
/// Ocall: `[cookie, word]`.
pub const WAKE: u64 = 2;
/// Ocall: `[cookie]`. Returns `[nanoseconds]`.
pub const NOW: u64 = 3;
/// Ocall: `[cookie]`. This thread has got its thread slot.
pub const ENTERED: u64 = 4;
/// Ocall: `[cookie, whether an allocation failed]`, with the text. Returns only once the enclave has been destroyed.
pub const PANIC: u64 = 5;
/// Ocall: `[cookie]`. Yields the CPU. Returns `[nanoseconds without it]`, or zero if no other thread ran.
pub const GIVE_WAY: u64 = 6;

/// A worker's result as words.
pub fn encode(result: Result<()>) -> [u64; 4] {
    let at = |kind, address: Address, cause: Option<Cause>| {
        [kind, address.enclave.get().into(), address.channel.raw(), cause.map_or(0, Cause::code)]
    };
    let plain = |kind| [kind, 0, 0, 0];
    let Err(error) = result else { return plain(0) };
    match error {
        Error::Empty => plain(1),
        Error::Full(to) => at(2, to, None),
        Error::TimedOut => plain(3),
        Error::Stopped => plain(4),
        Error::UnknownEnclave(id) => at(5, id.into(), None),
        Error::Closed { to, cause } => at(6, to, Some(cause)),
        Error::Disconnected { from, cause } => at(7, from, Some(cause)),
        Error::TooLarge { len, limit } => [8, len as u64, limit as u64, 0],
        Error::RegionExhausted => plain(9),
        Error::SetAsideFull => plain(10),
        Error::OutOfRange => plain(11),
        Error::OutOfMemory => plain(12),
        Error::ForeignBuffer => plain(13),
        Error::Corrupt => plain(14),
        Error::NotAWorker => plain(15),
        Error::Call { failure, .. } => [16, failure as u64, 0, 0],
        Error::NotInEnclave => plain(17),
        Error::NoRandomness => plain(18),
    }
}

/// Undoes [`encode`], but for the names in a failed call.
pub fn decode([kind, a, b, c]: [u64; 4]) -> Result<()> {
    let address = Address { enclave: EnclaveId::new(a as u32), channel: ChannelId::from_raw(b) };
    Err(match kind {
        0 => return Ok(()),
        1 => Error::Empty,
        2 => Error::Full(address),
        3 => Error::TimedOut,
        4 => Error::Stopped,
        5 => Error::UnknownEnclave(address.enclave),
        6 => Error::Closed { to: address, cause: Cause::from_code(c) },
        7 => Error::Disconnected { from: address, cause: Cause::from_code(c) },
        8 => Error::TooLarge { len: a as usize, limit: b as usize },
        9 => Error::RegionExhausted,
        10 => Error::SetAsideFull,
        11 => Error::OutOfRange,
        12 => Error::OutOfMemory,
        13 => Error::ForeignBuffer,
        15 => Error::NotAWorker,
        16 => {
            Failure::ALL.get(a as usize).map_or(Error::Corrupt, |&failure| Error::failed(failure))
        }
        17 => Error::NotInEnclave,
        18 => Error::NoRandomness,
        _ => Error::Corrupt,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_result_survives_the_crossing() {
        for kind in 0..=18 {
            let result = decode([kind, 7, 9, 2]);
            assert_eq!(encode(result)[0], kind);
            assert_eq!(decode(encode(result)), result);
        }
    }
}
