//! What a client and a server say to each other inside TLS.
//!
//! A *frame* is a message and the length of its payload, both in postcard, and then the payload.
//!
//! ```text
//! client                                   server
//!   | --------------- TLS 1.3 --------------- |   each verifies the certificate that it asks for
//!   | <-- Proof, a quote for this session --- |
//!   | --- Hello, and a quote if wanted -----> |   the first that the client says
//!   | <-- Welcome, or an error -------------- |
//!   | --- Call, Call, Call ... -------------> |   they start in this order
//!   | <-- Reply, Heartbeat, Reply ... ------- |   in any order; a tell has an empty one
//! ```

use alloc::vec::Vec;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The most bytes in a payload before the `Welcome`, which is room for a quote.
pub(crate) const MAX_GREETING: usize = 8 << 10;
/// No message is longer.
const MAX_HEADER: usize = 80;
/// A payload of no more than this is read even if the heap is low.
const SMALL: usize = 16 << 10;

/// What a client says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum FromClient {
    /// Names the actor by its interface, and says how often a busy server is to show that it is alive.
    Hello { interface: u64, version: u32, heartbeat_millis: u32 },
    /// The payload is the arguments. A call that wants its result says how many failed tells its sender knew of.
    Call { number: u64, method: u64, head_len: u32, reported_tells: Option<u64> },
}

/// What a server says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum FromServer {
    /// The payload is a quote.
    Proof { wants_proof: bool },
    /// The most bytes in a payload from now on.
    Welcome(Result<u32, fastsgx::Error>),
    /// The payload is the result, whose head has this length.
    Reply { number: u64, head_len: Result<u32, fastsgx::Error> },
    /// It is still at work.
    Heartbeat,
}

/// Adds a frame to `out`, or nothing if the heap has no room for it.
pub fn encode(message: impl Serialize, payload: &[u8], out: &mut Vec<u8>) -> fastsgx::Result<()> {
    encode_header(message, (payload.len(), payload.len()), out)?;
    out.extend_from_slice(payload);
    Ok(())
}

/// Adds what comes before a payload of `len` bytes, and makes room for `spare` bytes more.
pub(crate) fn encode_header(
    message: impl Serialize,
    (len, spare): (usize, usize),
    out: &mut Vec<u8>,
) -> fastsgx::Result<()> {
    let mut header = [0; MAX_HEADER];
    let header = postcard::to_slice(&(message, len as u64), &mut header);
    let header = header.map_err(|_| fastsgx::Error::OutOfRange)?;
    out.try_reserve(header.len() + spare).map_err(|_| fastsgx::Error::OutOfMemory)?;
    out.extend_from_slice(header);
    Ok(())
}

/// A frame's bytes, unless the heap had no room for them.
pub type Payload = fastsgx::Result<Vec<u8>>;

/// Turns bytes into frames. It takes memory for a payload only as that arrives.
pub struct Decoder<M> {
    /// The most bytes in a payload.
    pub limit: usize,
    partial: Option<Partial<M>>,
}

struct Partial<M> {
    message: M,
    payload: Payload,
    missing: usize,
}

impl<M: DeserializeOwned> Decoder<M> {
    /// A decoder for the start of a connection.
    pub fn new() -> Self {
        Self { limit: MAX_GREETING, partial: None }
    }

    /// Whether it has the start of a frame.
    pub fn is_mid_frame(&self) -> bool {
        self.partial.is_some()
    }

    /// Takes bytes from the front of `input`, and returns the frame that they complete. A large payload grows only if
    /// `has_room` says so: otherwise the rest of `input` is left, for another try or for [`skip`](Self::skip).
    pub fn decode(
        &mut self,
        input: &mut &[u8],
        has_room: impl Fn(usize) -> bool,
    ) -> Result<Option<(M, Payload)>> {
        let partial = match &mut self.partial {
            Some(partial) => partial,
            none => match postcard::take_from_bytes::<(M, u64)>(input) {
                Ok(((message, len), rest)) => {
                    let missing = usize::try_from(len).ok().filter(|&len| len <= self.limit);
                    let missing = missing.ok_or_else(|| Error::protocol("a frame is too large"))?;
                    *input = rest;
                    none.insert(Partial { message, payload: Ok(Vec::new()), missing })
                }
                Err(postcard::Error::DeserializeUnexpectedEnd) => return Ok(None),
                Err(_) => return Err(Error::protocol("a frame cannot be read")),
            },
        };
        let (bytes, rest) = input.split_at(partial.missing.min(input.len()));
        if let Ok(payload) = &mut partial.payload {
            if payload.capacity() - payload.len() < bytes.len() {
                let more = bytes.len().max(payload.len()).min(partial.missing);
                let capacity = payload.len() + more;
                if !(capacity <= SMALL || has_room(capacity))
                    || payload.try_reserve_exact(more).is_err()
                {
                    return Ok(None);
                }
            }
            payload.extend_from_slice(bytes);
        }
        (*input, partial.missing) = (rest, partial.missing - bytes.len());
        Ok(self.partial.take_if(|it| it.missing == 0).map(|it| (it.message, it.payload)))
    }

    /// Frees what has come of the payload at hand, and throws the rest of it away as it comes.
    pub fn skip(&mut self) {
        self.partial.iter_mut().for_each(|it| it.payload = Err(fastsgx::Error::OutOfMemory));
    }
}

impl<M: DeserializeOwned> Default for Decoder<M> {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec;

    use super::*;

    fn call(number: u64) -> FromClient {
        FromClient::Call { number, method: u64::MAX, head_len: 7, reported_tells: Some(number) }
    }

    /// Gives the decoder `bytes` in pieces of random lengths, as a connection would.
    fn decode_all(bytes: &[u8], random: &mut fastrand::Rng) -> Result<Vec<(FromClient, Payload)>> {
        let (mut decoder, mut frames) = (Decoder { limit: 1 << 16, partial: None }, Vec::new());
        let (mut start, mut end) = (0, 0);
        while end < bytes.len() {
            let most = 1 << random.u8(0..16);
            end = bytes.len().min(end + random.usize(1..=most));
            let mut input = &bytes[start..end];
            while let Some(frame) = decoder.decode(&mut input, |_| true)? {
                frames.push(frame);
            }
            assert!(input.len() < MAX_HEADER, "only the start of a header is ever left");
            start = end - input.len();
        }
        Ok(frames)
    }

    #[test]
    fn frames_arrive_whole_however_they_are_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let frame = |_| {
                (
                    call(random.u64(..)),
                    Ok(vec![random.u8(..); random.usize(0..2) << random.u8(0..=16)]),
                )
            };
            let (frames, mut bytes) = (Vec::from_iter((0..8).map(frame)), Vec::new());
            for (message, payload) in &frames {
                encode(message, payload.as_ref().unwrap(), &mut bytes).unwrap();
            }
            assert_eq!(decode_all(&bytes, &mut random), Ok(frames));
        }
    }

    #[test]
    fn altered_frames_give_an_error_or_no_more_bytes_than_came() {
        let (mut random, mut clean, mut errors) = (fastrand::Rng::with_seed(2), Vec::new(), 0);
        (0..8).for_each(|number| encode(call(number), &[9; 20], &mut clean).unwrap());
        for _ in 0..20_000 {
            let mut bytes = clean.clone();
            (0..random.u8(1..4)).for_each(|_| bytes[random.usize(..clean.len())] = random.u8(..));
            let Ok(frames) = decode_all(&bytes, &mut random).inspect_err(|_| errors += 1) else {
                continue;
            };
            let taken: usize =
                frames.iter().flat_map(|(_, payload)| payload).map(Vec::capacity).sum();
            assert!(taken < bytes.len());
        }
        assert!(errors > 1000, "{errors}");
    }

    #[test]
    fn a_length_past_the_limit_is_refused_before_its_bytes_come() {
        let mut bytes = Vec::new();
        encode(call(1), &[0; MAX_GREETING + 1], &mut bytes).unwrap();
        let decoded = Decoder::<FromClient>::new().decode(&mut &bytes[..MAX_HEADER], |_| true);
        assert_eq!(decoded, Err(Error::protocol("a frame is too large")));
    }

    #[test]
    fn a_payload_that_has_no_room_can_be_skipped_and_the_next_frame_is_whole() {
        let (mut bytes, mut decoder) = (Vec::new(), Decoder { limit: 1 << 20, partial: None });
        encode(call(1), &[1; 2 * SMALL], &mut bytes).unwrap();
        encode(call(2), &[2; 3], &mut bytes).unwrap();
        let mut input = &bytes[..];
        assert_eq!(decoder.decode(&mut input, |_| false), Ok(None));
        decoder.skip();
        let skipped = (call(1), Err(fastsgx::Error::OutOfMemory));
        assert_eq!(decoder.decode(&mut input, |_| false), Ok(Some(skipped)));
        assert_eq!(decoder.decode(&mut input, |_| false), Ok(Some((call(2), Ok(vec![2; 3])))));
    }

    #[test]
    fn the_longest_message_fits_a_header() {
        let address = fastsgx::Address::from_bytes([u8::MAX; 16]);
        let error = fastsgx::Error::Closed { to: address, cause: fastsgx::Cause::Crashed };
        let reply = FromServer::Reply { number: u64::MAX, head_len: Err(error) };
        assert_eq!(encode(reply, &[], &mut Vec::new()), Ok(()));
    }
}
