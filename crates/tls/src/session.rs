//! One TLS connection: `rustls`, its buffers and its socket.
//!
//! ```text
//! socket -> incoming -> rustls -> received      poll_receive
//! bytes  -> rustls   -> outgoing                encrypt
//! outgoing -> socket                            poll_send
//! ```
//!
//! A buffer is freed whenever it is empty, so an idle connection has none. `rustls` cannot fail an allocation, so it
//! is given one record at a time, with room reserved for the most that it could make of that.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::future::poll_fn;
use core::task::{ready, Context, Poll};

use rustls::client::UnbufferedClientConnection;
use rustls::server::UnbufferedServerConnection;
use rustls::unbuffered::{ConnectionState, EncodeError, UnbufferedStatus};
use rustls::CommonState;

use crate::transport::Transport;
use crate::trust::Findings;
use crate::{Error, Peer, Result};

const HEADER_BYTES: usize = 5;
/// The most plaintext in a record.
const RECORD_BYTES: usize = 16 << 10;
/// The most that encrypting adds to a record, and more than an alert or a change of keys takes.
const RECORD_OVERHEAD: usize = 32;
/// The most that is encrypted at once. With its overhead it fills one write of a socket.
pub(crate) const MAX_WRITE: usize = 4 * (RECORD_BYTES - RECORD_OVERHEAD);
/// The most that is read at once.
const MAX_READ: usize = 64 << 10;
/// The most bytes of records that one handshake message may take. The message itself has at most 64 KiB.
const MAX_MESSAGE: usize = 96 << 10;

/// Parsing and verifying take no more heap than this for each byte. A list of one-byte names comes nearest.
pub const PARSING_COST: usize = 48;
/// The heap that a step of a handshake takes besides. Most is for copies of this side's certificate.
pub(crate) const HANDSHAKE_COST: usize = 384 << 10;
/// The same, once the handshake is over.
const RECORD_COST: usize = 2 * RECORD_BYTES;

pub(crate) enum Connection {
    Client(UnbufferedClientConnection),
    Server(UnbufferedServerConnection),
}

impl Connection {
    fn state(&self) -> &CommonState {
        match self {
            Self::Client(connection) => connection,
            Self::Server(connection) => connection,
        }
    }
}

/// What to do once `rustls` has dealt with all that has come.
#[derive(Clone, Copy)]
enum Action<'a> {
    Nothing,
    Encrypt(&'a [u8]),
    Close,
}

/// Bytes that are added at the end and taken from the front.
#[derive(Default)]
struct Queue {
    bytes: Vec<u8>,
    taken: usize,
}

impl Queue {
    fn rest(&self) -> &[u8] {
        &self.bytes[self.taken..]
    }

    fn take(&mut self, len: usize) {
        self.taken += len;
        if self.taken == self.bytes.len() {
            *self = Self::default();
        }
    }

    /// Makes room for `len` more.
    fn reserve(&mut self, len: usize) -> Result<()> {
        if self.taken >= self.rest().len() {
            self.bytes.drain(..core::mem::take(&mut self.taken));
        }
        Ok(self.bytes.try_reserve(len)?)
    }

    /// Adds what `write` writes into at most `max_len` bytes.
    fn add<E>(
        &mut self,
        max_len: usize,
        write: impl FnOnce(&mut [u8]) -> Result<usize, E>,
    ) -> Result<()> {
        self.reserve(max_len)?;
        let start = self.bytes.len();
        self.bytes.resize(start + max_len, 0);
        let written = write(&mut self.bytes[start..]).ok();
        self.bytes.truncate(start + written.unwrap_or(0));
        written.map(drop).ok_or_else(|| Error::protocol("nothing more can be encrypted"))
    }
}

/// What `rustls` gives.
#[derive(Default)]
struct Output {
    received: Queue,
    outgoing: Queue,
    /// Whether the peer has said that it will send no more.
    has_ended: bool,
}

impl Output {
    /// Acts on one state of `rustls`. Returns whether that now needs more records.
    fn take<D>(
        &mut self,
        state: Result<ConnectionState<'_, '_, D>, rustls::Error>,
        action: Action<'_>,
    ) -> Result<bool> {
        match (state.map_err(Error::of_rustls)?, action) {
            (ConnectionState::ReadTraffic(mut traffic), _) => {
                while let Some(record) = traffic.next_record() {
                    let plaintext = record.map_err(Error::of_rustls)?.payload;
                    self.received.reserve(plaintext.len())?;
                    self.received.bytes.extend_from_slice(plaintext);
                }
            }
            (ConnectionState::EncodeTlsData(mut data), _) => {
                if let Err(EncodeError::InsufficientSize(size)) = data.encode(&mut []) {
                    self.outgoing.add(size.required_size, |out| data.encode(out))?;
                }
            }
            // Whatever is in `outgoing` is sent before anything that is encrypted later.
            (ConnectionState::TransmitTlsData(data), _) => data.done(),
            (ConnectionState::PeerClosed, _) => self.has_ended = true,
            (ConnectionState::WriteTraffic(mut traffic), Action::Encrypt(bytes)) => {
                let overhead = (bytes.len() / RECORD_BYTES + 3) * RECORD_OVERHEAD;
                self.outgoing.add(bytes.len() + overhead, |out| traffic.encrypt(bytes, out))?;
                return Ok(true);
            }
            (ConnectionState::WriteTraffic(mut traffic), Action::Close) => {
                self.outgoing.add(3 * RECORD_OVERHEAD, |out| traffic.queue_close_notify(out))?;
                return Ok(true);
            }
            (
                ConnectionState::WriteTraffic(_)
                | ConnectionState::BlockedHandshake
                | ConnectionState::Closed,
                Action::Nothing,
            ) => return Ok(true),
            _ => return Err(Error::protocol("the connection is in no state for this")),
        }
        Ok(false)
    }
}

/// A TLS connection whose handshake has succeeded.
pub struct Session<T> {
    transport: T,
    connection: Connection,
    incoming: Queue,
    /// How many bytes at the front of `incoming` are whole records that `rustls` has seen and still needs.
    seen: usize,
    output: Output,
    is_closed: bool,
    /// Once something has failed, everything fails with the same error.
    failure: Option<Error>,
    peer: Peer,
    binding: [u8; 32],
}

impl<T: Transport> Session<T> {
    /// Makes the handshake of the connection that `start` gives.
    pub(crate) async fn establish(
        transport: T,
        start: impl FnOnce(&mut Findings) -> Result<Connection>,
    ) -> Result<Box<Self>> {
        let (mut session, findings) = {
            let (_room, mut findings) = (T::reserve(HANDSHAKE_COST)?, Findings::default());
            let (connection, (incoming, seen, output, is_closed, failure, binding)) =
                (start(&mut findings)?, Default::default());
            let peer = Peer::Anonymous;
            let session = Self {
                transport,
                connection,
                incoming,
                seen,
                output,
                is_closed,
                failure,
                peer,
                binding,
            };
            (Box::new(session), findings)
        };
        session.process(session.seen, Action::Nothing)?;
        let finished = poll_fn(|context| session.poll_handshake(context)).await;
        finished.map_err(|error| findings.explain(error))?;
        let certificate = session.peer_certificate();
        let _room = T::reserve(PARSING_COST * certificate.map_or(0, <[u8]>::len))?;
        session.peer = findings.peer(certificate)?;
        let suite = session.connection.state().negotiated_cipher_suite().and_then(|it| it.tls13());
        let binding = suite.and_then(|suite| findings.exporter.take_binding(suite));
        session.binding = binding.ok_or_else(|| Error::protocol("the handshake gave no secret"))?;
        Ok(session)
    }

    fn poll_handshake(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        loop {
            ready!(self.poll_send(context))?;
            if !self.connection.state().is_handshaking() {
                return Poll::Ready(Ok(()));
            }
            if !ready!(self.poll_receive(context))? {
                return Poll::Ready(Err(Error::Truncated));
            }
        }
    }

    /// Runs `rustls` on the first `len` bytes of `incoming`, until it needs more.
    fn process(&mut self, mut len: usize, action: Action<'_>) -> Result<()> {
        let cost =
            if self.connection.state().is_handshaking() { HANDSHAKE_COST } else { RECORD_COST };
        let _room = T::reserve(cost + PARSING_COST * len)?;
        let mut failure = None;
        loop {
            let records = &mut self.incoming.bytes[self.incoming.taken..][..len];
            let (discard, is_done) = match &mut self.connection {
                Connection::Client(connection) => {
                    let UnbufferedStatus { discard, state } =
                        connection.process_tls_records(records);
                    (discard, self.output.take(state, action))
                }
                Connection::Server(connection) => {
                    let UnbufferedStatus { discard, state } =
                        connection.process_tls_records(records);
                    (discard, self.output.take(state, action))
                }
            };
            self.incoming.take(discard);
            (len, self.seen) = (len - discard, self.seen.saturating_sub(discard));
            match (failure, is_done) {
                (None, Ok(true)) => return Ok(()),
                (None, Ok(false)) => failure = None,
                // Go round once more, for the alert that tells the peer.
                (None, Err(error)) if self.connection.state().wants_write() => {
                    failure = Some(error)
                }
                (Some(error), _) | (None, Err(error)) => return Err(error),
            }
        }
    }

    /// Gives `rustls` each record that has come. It sees an incomplete one too, to refuse a wrong header at once.
    fn process_incoming(&mut self) -> Result<()> {
        while self.seen < self.incoming.rest().len() && !self.output.has_ended {
            let (available, header) =
                (self.incoming.rest().len(), &self.incoming.rest()[self.seen..]);
            let end = header.first_chunk().map(|&[_, _, _, high, low]: &[u8; HEADER_BYTES]| {
                self.seen + HEADER_BYTES + usize::from(u16::from_be_bytes([high, low]))
            });
            match end.filter(|&end| end <= available) {
                // `rustls` skips any number of these after `early_data`, and reads them all again for each.
                Some(end) if end == self.seen + HEADER_BYTES => {
                    return Err(Error::protocol("a record is empty"))
                }
                Some(end) if end > MAX_MESSAGE => {
                    return Err(Error::protocol("a handshake message is too large"))
                }
                Some(end) => {
                    self.seen = end;
                    self.process(end, Action::Nothing)?;
                }
                None => {
                    return self.process(available.min(self.seen + HEADER_BYTES), Action::Nothing)
                }
            }
        }
        Ok(())
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn fail(&mut self, error: Error) -> Error {
        self.failure.get_or_insert(error).clone()
    }

    /// Reads from the socket once, and adds any plaintext to [`received`](Self::received). Gives false if the peer has
    /// said that it will send no more. What came before a failure is received first.
    pub fn poll_receive(&mut self, context: &mut Context<'_>) -> Poll<Result<bool>> {
        if self.output.has_ended {
            return Poll::Ready(Ok(false));
        }
        self.check()?;
        self.incoming.reserve(0)?;
        let read = ready!(self.transport.poll_read(context, &mut self.incoming.bytes, MAX_READ));
        let processed = read.and_then(|len| match len {
            0 => Err(Error::Truncated),
            _ => {
                self.output.received.reserve(self.incoming.rest().len())?;
                self.process_incoming()
            }
        });
        self.output.received.take(0);
        if let Err(error) = processed {
            // The alert goes only if the socket takes it at once.
            let _ = self.poll_send(context);
            self.fail(error);
        }
        Poll::Ready(Ok(true))
    }

    /// The plaintext that has come and has not been consumed.
    pub fn received(&self) -> &[u8] {
        self.output.received.rest()
    }

    /// Drops the first `len` bytes of that.
    pub fn consume(&mut self, len: usize) {
        self.output.received.take(len);
    }

    /// Encrypts some of `bytes` for [`poll_send`](Self::poll_send) to send, and returns how many.
    pub fn encrypt(&mut self, bytes: &[u8]) -> Result<usize> {
        self.check()?;
        if self.is_closed {
            return Err(fastsgx_io::Error::BrokenPipe.into());
        }
        let bytes = &bytes[..bytes.len().min(MAX_WRITE)];
        let encrypted = self.process(self.seen, Action::Encrypt(bytes));
        encrypted.map(|()| bytes.len()).map_err(|error| self.fail(error))
    }

    /// Adds the record that tells the peer that nothing more is coming.
    pub fn close(&mut self) -> Result<()> {
        self.check()?;
        match core::mem::replace(&mut self.is_closed, true) {
            true => Ok(()),
            false => self.process(self.seen, Action::Close).map_err(|error| self.fail(error)),
        }
    }

    /// Ready once the socket has taken all that has been encrypted.
    pub fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        while self.has_unsent() {
            match ready!(self.transport.poll_write(context, self.output.outgoing.rest())) {
                Ok(len) => self.output.outgoing.take(len),
                Err(error) => return Poll::Ready(Err(error)),
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Whether `poll_send` has anything to do.
    pub fn has_unsent(&self) -> bool {
        !self.output.outgoing.rest().is_empty()
    }

    /// Whether part of a record has come.
    pub fn is_mid_record(&self) -> bool {
        !self.incoming.rest().is_empty()
    }

    /// The socket.
    pub fn transport(&mut self) -> &mut T {
        &mut self.transport
    }

    /// Who is at the other end.
    pub fn peer(&self) -> &Peer {
        &self.peer
    }

    pub(crate) fn peer_certificate(&self) -> Option<&[u8]> {
        Some(self.connection.state().peer_certificates()?.first()?)
    }

    /// The protocol that was agreed by ALPN.
    pub fn protocol(&self) -> Option<&[u8]> {
        self.connection.state().alpn_protocol()
    }

    /// The value that only the two ends of this session share.
    pub fn channel_binding(&self) -> [u8; 32] {
        self.binding
    }
}
