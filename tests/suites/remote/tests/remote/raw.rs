//! A client that speaks the protocol by hand, and so can break it.

use std::io::{Read, Write};
use std::sync::Arc;

use fastsgx::Handle;
use fastsgx_client::{tls_config, Verifier};
use fastsgx_remote::__private::{encode, Decoder, FromClient, FromServer, PROTOCOL};
use remote_enclave::store::StoreRef;
use rustls::{ClientConfig, ClientConnection, StreamOwned};

use crate::fixture::{tcp, Tls};

pub struct Raw {
    pub stream: Tls,
    decoder: Decoder<FromServer>,
    received: Vec<u8>,
}

pub fn config() -> Arc<ClientConfig> {
    let mut config = tls_config(Verifier::any_test_enclave());
    config.alpn_protocols = vec![PROTOCOL.into()];
    Arc::new(config)
}

pub fn frame(message: FromClient, payload: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(message, payload, &mut bytes).unwrap();
    bytes
}

/// A call of a method whose types are all built in.
pub fn call(number: u64, name: &str, arguments: &[u8]) -> Vec<u8> {
    let method =
        StoreRef::INTERFACE.methods.iter().find(|method| method.name == name).unwrap().id.0;
    frame(
        FromClient::Call {
            number,
            method,
            head_len: arguments.len() as u32,
            reported_tells: Some(0),
        },
        arguments,
    )
}

impl Raw {
    /// Goes as far as the server's `Welcome`, without checking its proof.
    pub fn greeted(address: &str, config: &Arc<ClientConfig>) -> Self {
        let connection = ClientConnection::new(Arc::clone(config), "any.name".try_into().unwrap());
        let socket = tcp(address);
        socket.set_nodelay(true).unwrap();
        let stream = StreamOwned::new(connection.unwrap(), socket);
        let mut raw = Self { stream, decoder: Decoder::new(), received: Vec::new() };
        assert_eq!(raw.next(), Some(FromServer::Proof { wants_proof: false }));
        let (interface, version) = (StoreRef::INTERFACE.id().0, StoreRef::INTERFACE.version);
        raw.send(&frame(FromClient::Hello { interface, version, heartbeat_millis: u32::MAX }, &[]));
        assert!(matches!(raw.next(), Some(FromServer::Welcome(Ok(_)))));
        raw.decoder.limit = usize::MAX;
        raw
    }

    /// The server may have closed the connection already.
    pub fn send(&mut self, bytes: &[u8]) {
        self.stream.write_all(bytes).ok();
    }

    /// The next message that is no heartbeat, or none if the server has closed the connection.
    pub fn next(&mut self) -> Option<FromServer> {
        loop {
            let mut input = &self.received[..];
            let frame = self.decoder.decode(&mut input, |_| true).unwrap();
            self.received = input.to_vec();
            let mut bytes = [0; 4096];
            match frame {
                Some((FromServer::Heartbeat, _)) => {}
                Some((message, _)) => return Some(message),
                None => match self.stream.read(&mut bytes) {
                    Ok(len @ 1..) => self.received.extend(&bytes[..len]),
                    Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {
                        panic!("the server is silent")
                    }
                    _ => return None,
                },
            }
        }
    }
}
