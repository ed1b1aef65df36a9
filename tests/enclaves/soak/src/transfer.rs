//! An actor that carries bytes through sockets and files. Both ends of each socket are its own.

use alloc::{format, vec, vec::Vec};

use fastsgx_io::fs::{self, File};
use fastsgx_io::net::{TcpListener, TcpStream, UdpSocket};
use fastsgx_io::{Error, Write};

/// Any free port of the loopback address.
const LOOPBACK: ([u8; 4], u16) = ([127, 0, 0, 1], 0);

/// Each method returns the bytes as they came out at the other end.
#[fastsgx::interface]
pub trait Transfer {
    /// Starts to listen.
    async fn open() -> Result<Self, Error>;
    /// Through a new TCP connection, whose buffers must hold all the bytes.
    async fn stream(&mut self, bytes: &[u8]) -> Result<Vec<u8>, Error>;
    /// In one datagram.
    async fn datagram(&self, bytes: &[u8]) -> Result<Vec<u8>, Error>;
    /// Through a file, which stays at `path`.
    async fn file(&self, path: &str, bytes: &[u8]) -> Result<Vec<u8>, Error>;
}

/// The one [`Transfer`].
pub(crate) struct TransferActor(TcpListener);

impl Transfer for TransferActor {
    async fn open() -> Result<Self, Error> {
        TcpListener::bind(LOOPBACK).await.map(Self)
    }

    async fn stream(&mut self, bytes: &[u8]) -> Result<Vec<u8>, Error> {
        let mut client = TcpStream::connect(self.0.local_addr()).await?;
        // The server closes first, so that closed connections use up no ports.
        self.0.accept().await?.0.write_all(bytes).await?;
        let mut copy = Vec::new();
        while client.read_onto(&mut copy, 8 << 10).await? != 0 {}
        Ok(copy)
    }

    async fn datagram(&self, bytes: &[u8]) -> Result<Vec<u8>, Error> {
        let (mut socket, mut copy) = (UdpSocket::bind(LOOPBACK).await?, vec![0; bytes.len() + 1]);
        socket.send_to(bytes, socket.local_addr()).await?;
        let (len, _) = socket.recv_from(&mut copy).await?;
        copy.truncate(len);
        Ok(copy)
    }

    async fn file(&self, path: &str, bytes: &[u8]) -> Result<Vec<u8>, Error> {
        let draft = format!("{path}.draft");
        File::create(&draft).await?.write_all(bytes).await?;
        fs::rename(&draft, path).await?;
        let (mut file, mut copy) = (File::open(path).await?, Vec::new());
        while file.read_onto(&mut copy, 32 << 10).await? != 0 {}
        Ok(copy)
    }
}
