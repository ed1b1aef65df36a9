//! A UDP socket.

use std::net::SocketAddr;

use fastsgx::Buffer;
use fastsgx_io::protocol::{ADDRESS, MAX_DATAGRAM};
use fastsgx_io::{Error, Result};
use mio::net::UdpSocket;

use crate::endpoint::IoEndpoint;
use crate::error::{enclave_error, unless_blocked};
use crate::sys;

pub(crate) struct Datagrams {
    pub(crate) socket: UdpSocket,
    pub(crate) readable: bool,
    /// The datagram that is to be sent.
    pub(crate) outgoing: Option<(Buffer, SocketAddr)>,
}

impl Datagrams {
    pub(crate) fn bind(address: SocketAddr) -> Result<(Self, SocketAddr)> {
        let socket = UdpSocket::bind(address).map_err(enclave_error)?;
        let local = socket.local_addr().map_err(enclave_error)?;
        Ok((Self { socket, readable: false, outgoing: None }, local))
    }

    pub(crate) fn receive(&mut self, endpoint: &IoEndpoint) -> Result<Option<Buffer>> {
        if !self.readable {
            return Ok(None);
        }
        let room = endpoint.max_bytes().min(MAX_DATAGRAM + ADDRESS);
        let (mut buffer, max_len) = (endpoint.worker().buffer(room)?, room.saturating_sub(ADDRESS));
        match unless_blocked(sys::recv_from(&self.socket, &mut buffer, max_len))? {
            None => {
                self.readable = false;
                Ok(None)
            }
            Some((len, _)) if len > max_len => Err(Error::InvalidInput),
            Some((_, from)) => {
                buffer.append(&fastsgx_io::net::SocketAddr::from(from).to_bytes())?;
                Ok(Some(buffer))
            }
        }
    }

    /// How many bytes were sent, unless the kernel has no room yet.
    pub(crate) fn send(&mut self) -> Result<Option<usize>> {
        let (mut bytes, to) = self.outgoing.take().ok_or(Error::InvalidInput)?;
        let sent = unless_blocked(sys::send_to(&self.socket, &mut bytes, to))?;
        self.outgoing = sent.is_none().then_some((bytes, to));
        Ok(sent)
    }
}
