//! Frames that are yet to be encrypted.
//!
//! They lie in several buffers. One that grew by doubling would take up to three times their size while it moved, and
//! so use up the heap that the server leaves free for its handlers.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::mem::take;

use fastsgx::{Error, Result};
use serde::Serialize;

use crate::frame::{encode, encode_header};

/// A buffer takes no more frames once it has this many bytes, and a payload of this size is a buffer of its own.
const FULL: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Outbox {
    /// The buffers that come before `last`, oldest first. None is empty.
    full: VecDeque<Vec<u8>>,
    /// Their bytes.
    full_len: usize,
    last: Vec<u8>,
    /// How much of the first buffer has been consumed.
    consumed: usize,
}

impl Outbox {
    /// How many bytes it holds.
    pub(crate) fn len(&self) -> usize {
        self.full_len + self.last.len() - self.consumed
    }

    /// Adds a frame, or nothing if the heap has no room for it.
    pub(crate) fn push(&mut self, message: impl Serialize, payload: &[u8]) -> Result<()> {
        if self.last.len() >= FULL {
            self.full.try_reserve(1).map_err(|_| Error::OutOfMemory)?;
            self.finish_last();
        }
        encode(message, payload, &mut self.last)
    }

    /// As [`push`](Self::push), and does not copy a large payload.
    pub(crate) fn push_owned(&mut self, message: impl Serialize, payload: Vec<u8>) -> Result<()> {
        if payload.len() < FULL {
            return self.push(message, &payload);
        }
        self.full.try_reserve(2).map_err(|_| Error::OutOfMemory)?;
        encode_header(message, (payload.len(), 0), &mut self.last)?;
        self.finish_last();
        self.last = payload;
        self.finish_last();
        Ok(())
    }

    fn finish_last(&mut self) {
        self.full_len += self.last.len();
        self.full.push_back(take(&mut self.last));
    }

    /// The next bytes. It is empty only if the outbox is.
    pub(crate) fn front(&self) -> &[u8] {
        &self.full.front().unwrap_or(&self.last)[self.consumed..]
    }

    /// Removes `len` bytes of the [`front`](Self::front), and frees their buffer if they were its last.
    pub(crate) fn consume(&mut self, len: usize) {
        self.consumed += len;
        if self.len() == 0 {
            *self = Self::default();
        } else if self.front().is_empty() {
            self.full_len -= take(&mut self.consumed);
            self.full.pop_front();
        }
    }
}

impl From<Vec<u8>> for Outbox {
    fn from(frames: Vec<u8>) -> Self {
        Self { last: frames, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec;

    use super::*;

    fn capacity(outbox: &Outbox) -> usize {
        outbox.full.iter().chain([&outbox.last]).map(Vec::capacity).sum()
    }

    #[test]
    fn a_backlog_grows_by_little_more_than_each_frame() {
        for len in [2 << 10, FULL - 1, FULL, 3 << 20] {
            let mut outbox = Outbox::default();
            for number in 0..(20 << 20) / len {
                let before = capacity(&outbox);
                outbox.push_owned(number, vec![7; len]).unwrap();
                assert!(capacity(&outbox) - before < len + 2 * FULL, "{len}");
            }
            assert!(capacity(&outbox) < 2 * outbox.len(), "{len}");
        }
    }

    #[test]
    fn a_large_payload_is_not_copied() {
        let (mut outbox, payload) = (Outbox::default(), vec![7; FULL]);
        let address = payload.as_ptr();
        outbox.push_owned(0, payload).unwrap();
        outbox.consume(outbox.front().len());
        assert_eq!(outbox.front().as_ptr(), address);
    }

    #[test]
    fn frames_come_out_whole_and_in_order_however_they_are_taken() {
        let mut random = fastrand::Rng::with_seed(3);
        let (mut outbox, mut expected, mut taken) = (Outbox::default(), Vec::new(), Vec::new());
        for number in 0..1000 {
            if number < 500 && random.u8(..3) == 0 {
                let payload = vec![random.u8(..); random.usize(0..3) << random.u8(0..=16)];
                encode(number, &payload, &mut expected).unwrap();
                outbox.push_owned(number, payload).unwrap();
            } else {
                let len = outbox.front().len().min(1 << random.u8(0..=17));
                taken.extend_from_slice(&outbox.front()[..len]);
                outbox.consume(len);
            }
            assert_eq!(outbox.len(), expected.len() - taken.len());
        }
        assert!(taken == expected);
        assert_eq!(capacity(&outbox), 0);
    }
}
