//! A TCP connection, and what is known of its readiness.
//!
//! Events are edges. A short read or write shows that the kernel has no more, so no call is spent on
//! learning that it would block.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::net::{Shutdown, SocketAddr};

use fastsgx::Buffer;
use fastsgx_io::protocol::{STREAM_CHUNK, WINDOW};
use fastsgx_io::{Error, Result};
use mio::event::Event;
use mio::net::TcpStream;

use crate::endpoint::IoEndpoint;
use crate::error::{enclave_error, unless_blocked};
use crate::sys;

pub(crate) struct Stream {
    pub(crate) socket: TcpStream,
    readable: bool,
    writable: bool,
    /// Whether a short read may stop before the last of what has come: at the stream's end, at an
    /// error, or at urgent data. No later event would announce the rest.
    irregular: bool,
    /// The buffers that the kernel has yet to take.
    queue: VecDeque<Buffer>,
    /// How much of the first of those it has taken.
    sent: usize,
    /// The sum of their capacities.
    held: usize,
    failure: Option<Error>,
    /// Whether `finish` has ended the writing.
    finishing: bool,
    /// How many bytes the peer had yet to take when `has_advanced` last looked.
    undelivered: usize,
}

impl Stream {
    /// A stream whose connection is still being made.
    pub(crate) fn connecting(socket: TcpStream) -> Self {
        let (readable, irregular, queue, sent, held, failure) = Default::default();
        Self {
            socket,
            readable,
            writable: false,
            irregular,
            queue,
            sent,
            held,
            failure,
            finishing: false,
            undelivered: usize::MAX,
        }
    }

    pub(crate) fn accepted(socket: TcpStream) -> Self {
        let mut stream = Self::connecting(socket);
        stream.writable = true;
        stream
    }

    pub(crate) fn note(&mut self, event: &Event) {
        self.irregular |= event.is_read_closed() || event.is_error() || event.is_priority();
        self.readable |= event.is_readable() || self.irregular;
        self.writable |= event.is_writable() || event.is_write_closed() || event.is_error();
    }

    /// This end's address, once the connection is made.
    pub(crate) fn connected(&mut self) -> Result<Option<SocketAddr>> {
        if !self.writable {
            return Ok(None);
        }
        self.socket
            .take_error()
            .map_err(enclave_error)?
            .map_or(Ok(()), |error| Err(enclave_error(error)))?;
        match self.socket.peer_addr() {
            Err(error) if error.kind() == ErrorKind::NotConnected && !self.irregular => Ok(None),
            _ => self.socket.local_addr().map(Some).map_err(enclave_error),
        }
    }

    /// Takes a buffer only when there is something to put in it.
    pub(crate) fn receive(
        &mut self,
        endpoint: &IoEndpoint,
        max_len: usize,
    ) -> Result<Option<Buffer>> {
        if !self.readable {
            return Ok(None);
        }
        let max_len = max_len.min(STREAM_CHUNK);
        let mut buffer = endpoint.worker().buffer(max_len)?;
        let len = unless_blocked(sys::recv(&self.socket, &mut buffer, max_len))?;
        self.readable = len.is_some_and(|len| len == max_len || self.irregular);
        match (len, self.failure) {
            // The kernel reports a reset once, and a send has already received that error.
            (Some(0), Some(error)) if error != Error::BrokenPipe => Err(error),
            _ => Ok(len.map(|_| buffer)),
        }
    }

    pub(crate) fn enqueue(&mut self, bytes: Buffer) {
        if self.held + bytes.capacity() > WINDOW {
            self.fail(Error::InvalidInput);
        } else if self.failure.is_none() {
            self.held += bytes.capacity();
            self.queue.push_back(bytes);
        }
    }

    fn fail(&mut self, error: Error) {
        (self.queue, self.sent, self.held) = Default::default();
        self.failure.get_or_insert(error);
        sys::reset_on_close(&self.socket);
    }

    /// Gives the kernel as much of the queue as it takes.
    pub(crate) fn send(&mut self) {
        while self.writable && !self.queue.is_empty() {
            match unless_blocked(sys::send(&self.socket, self.queue.iter_mut(), self.sent)) {
                Err(error) => self.fail(error),
                Ok(None) => self.writable = false,
                Ok(Some((len, all))) => {
                    (self.sent, self.writable) = (self.sent + len, all || self.irregular);
                    while let Some(first) = self.queue.front().filter(|it| it.len() <= self.sent) {
                        self.sent -= first.len();
                        self.held -= first.capacity();
                        self.queue.pop_front();
                    }
                }
            }
        }
    }

    /// Whether it has bytes that the kernel has yet to take.
    pub(crate) fn has_unsent(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Goes on with a stream that the enclave has closed. Returns whether its socket can be closed now.
    ///
    /// The kernel answers input on a closed socket with a reset, and drops what it has yet to send. So
    /// the socket stays open, and discards its input, until the peer has all the bytes or has closed.
    pub(crate) fn finish(&mut self) -> bool {
        self.send();
        if self.failure.is_some() {
            return true;
        }
        // The second call finds the end of the input, if that is just behind the bytes.
        let input_has_ended = (0..2)
            .any(|_| matches!(unless_blocked(sys::discard(&self.socket)), Ok(Some(0)) | Err(_)));
        if self.has_unsent() {
            return false;
        }
        if input_has_ended || sys::unacknowledged(&self.socket) == 0 {
            return true;
        }
        // An event comes when the peer acknowledges the end, which it does after all the bytes.
        !std::mem::replace(&mut self.finishing, true)
            && self.socket.shutdown(Shutdown::Write).is_err()
    }

    /// Whether the peer has taken any bytes since the last call. It is true at the first.
    pub(crate) fn has_advanced(&mut self) -> bool {
        let queued = self.queue.iter().map(Buffer::len).sum::<usize>() - self.sent;
        let undelivered = queued + sys::unacknowledged(&self.socket);
        undelivered < std::mem::replace(&mut self.undelivered, undelivered)
    }

    /// An empty answer once the kernel has all that was written, and until then none.
    pub(crate) fn drained(&self) -> Result<Option<Buffer>> {
        self.failure.map_or(Ok(()), Err)?;
        Ok((!self.has_unsent()).then(Buffer::default))
    }

    /// As `drained`, and ends the stream's writing before it answers.
    pub(crate) fn shut_down(&self) -> Result<Option<Buffer>> {
        let answer = self.drained()?;
        if answer.is_some() {
            self.socket.shutdown(Shutdown::Write).map_err(enclave_error)?;
        }
        Ok(answer)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.has_unsent() {
            sys::reset_on_close(&self.socket);
        }
    }
}
