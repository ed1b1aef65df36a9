//! Frames over a TLS session.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::future::poll_fn;
use core::task::{ready, Context, Poll};

use fastsgx_tls::__private::{Session, Transport, HEADROOM};
use serde::de::DeserializeOwned;
use serde::Serialize;

use crate::frame::{Decoder, Payload};
use crate::outbox::Outbox;
use crate::{Error, Result};

/// The name by which the two ends agree, through ALPN, to speak as `frame.rs` says.
pub const PROTOCOL: &str = "fastsgx/1";

/// What has come.
pub(crate) enum Input<M> {
    Frame(M, Payload),
    /// Part of a payload, for the rest of which the heap has no room now.
    NoRoom,
    /// The peer has said that it will send no more.
    End,
}

/// One end of a connection, which receives messages of type `M`.
pub struct Channel<T, M> {
    pub(crate) session: Box<Session<T>>,
    pub(crate) decoder: Decoder<M>,
    /// What `poll_flush` sends.
    pub(crate) outbox: Outbox,
    /// Set whenever some bytes have come.
    pub(crate) has_read: bool,
    /// Set whenever the socket has taken all that was encrypted.
    pub(crate) has_written: bool,
}

impl<T: Transport, M: DeserializeOwned> Channel<T, M> {
    /// Fails unless the peer has agreed to [`PROTOCOL`].
    pub fn new(session: Box<Session<T>>) -> Result<Self> {
        if session.protocol() != Some(PROTOCOL.as_bytes()) {
            return Err(Error::protocol("it speaks TLS, but not the calls of `fastsgx-remote`"));
        }
        let (decoder, outbox, has_read, has_written) = Default::default();
        Ok(Self { session, decoder, outbox, has_read, has_written })
    }

    pub(crate) fn poll_input(&mut self, context: &mut Context<'_>) -> Poll<Result<Input<M>>> {
        loop {
            let mut input = self.session.received();
            let len = input.len();
            // Whoever gets a payload will decode it into as much again.
            let frame = self.decoder.decode(&mut input, |len| T::has_room(2 * len + HEADROOM))?;
            let left = input.len();
            self.session.consume(len - left);
            if let Some((message, payload)) = frame {
                return Poll::Ready(Ok(Input::Frame(message, payload)));
            } else if left != 0 && self.decoder.is_mid_frame() {
                return Poll::Ready(Ok(Input::NoRoom));
            } else if !ready!(self.session.poll_receive(context))? {
                return Poll::Ready(Ok(Input::End));
            }
            self.has_read = true;
        }
    }

    /// Whether part of a frame has come.
    pub(crate) fn is_mid_frame(&self) -> bool {
        self.decoder.is_mid_frame()
            || !self.session.received().is_empty()
            || self.session.is_mid_record()
    }

    /// Ready once the socket has taken every frame.
    pub(crate) fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        loop {
            ready!(self.session.poll_send(context))?;
            self.has_written = true;
            if self.outbox.len() == 0 {
                return Poll::Ready(Ok(()));
            }
            let len = self.session.encrypt(self.outbox.front())?;
            self.outbox.consume(len);
        }
    }

    /// Tells the peer that nothing more is coming, if the socket takes that at once.
    pub(crate) fn close(&mut self, context: &mut Context<'_>) {
        if self.session.close().is_ok() {
            let _ = self.session.poll_send(context);
        }
    }

    /// Sends one frame.
    pub async fn send(&mut self, message: impl Serialize, payload: &[u8]) -> Result<()> {
        self.outbox.push(message, payload)?;
        poll_fn(|context| self.poll_flush(context)).await
    }

    /// Waits for one frame.
    pub async fn receive(&mut self) -> Result<(M, Vec<u8>)> {
        match poll_fn(|context| self.poll_input(context)).await? {
            Input::Frame(message, payload) => Ok((message, payload?)),
            Input::NoRoom => Err(fastsgx::Error::OutOfMemory.into()),
            Input::End => Err(Error::Truncated),
        }
    }
}

pub(crate) fn out_of_turn() -> Error {
    Error::protocol("a message came out of turn")
}
