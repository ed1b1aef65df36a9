//! A socket that takes TCP connections.

use std::net::SocketAddr;

use fastsgx_io::{Error, Result};
use mio::net::{TcpListener, TcpStream};

use crate::error::{enclave_error, unless_blocked};
use crate::sys;

pub(crate) struct Listener {
    pub(crate) socket: TcpListener,
    pub(crate) local: SocketAddr,
    pub(crate) readable: bool,
}

impl Listener {
    pub(crate) fn bind(address: SocketAddr) -> Result<Self> {
        let socket = TcpListener::bind(address).map_err(enclave_error)?;
        sys::maximize_backlog(&socket).map_err(enclave_error)?;
        Ok(Self { local: socket.local_addr().map_err(enclave_error)?, socket, readable: false })
    }

    /// A connection with its own address and its peer's, if one is waiting.
    pub(crate) fn accept(&mut self) -> Result<Option<(TcpStream, [SocketAddr; 2])>> {
        while self.readable {
            match unless_blocked(self.socket.accept()) {
                Ok(Some((socket, peer))) => {
                    let local = match self.local.ip().is_unspecified() {
                        true => socket.local_addr().unwrap_or(self.local),
                        false => self.local,
                    };
                    return Ok(Some((socket, [local, peer])));
                }
                Ok(None) => self.readable = false,
                // That connection failed as it waited, which is no fault of the listener's.
                Err(Error::ConnectionReset | Error::Unreachable) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}
