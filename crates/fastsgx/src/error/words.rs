//! A result as four words, which is how it crosses an ecall and how an error fills a reply.

use fastsgx_queue::ChannelId;

use crate::{Address, Cause, EnclaveId, Error, Failure, Result};

/// A result as words: its kind, which is zero for `Ok`, and three details.
pub fn encode_result(result: Result<()>) -> [u64; 4] {
    let at = |kind, address: Address, cause: Option<Cause>| {
        [kind, address.enclave.get().into(), address.channel.raw(), cause.map_or(0, Cause::code)]
    };
    let plain = |kind| [kind, 0, 0, 0];
    let halves = |high: u32, low: Failure| u64::from(high) << u32::BITS | low as u64;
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
        Error::TellFailed { count, failure } => [19, halves(count, failure), 0, 0],
    }
}

/// Undoes [`encode_result`], except for the names in a failed call.
pub fn decode_result([kind, a, b, c]: [u64; 4]) -> Result<()> {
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
        19 => Failure::ALL.get(a as u32 as usize).map_or(Error::Corrupt, |&failure| {
            Error::TellFailed { count: (a >> u32::BITS) as u32, failure }
        }),
        _ => Error::Corrupt,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_result_survives_the_crossing() {
        for kind in 0..=19 {
            let result = decode_result([kind, 7, 9, 2]);
            assert_eq!(encode_result(result)[0], kind);
            assert_eq!(decode_result(encode_result(result)), result);
        }
    }
}
