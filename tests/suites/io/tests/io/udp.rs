use std::net::{Ipv6Addr, SocketAddr, UdpSocket};

use fastsgx_host_io::Addresses;
use fastsgx_io::Error;

use crate::fixture::*;

pub fn socket() -> (UdpSocket, fastsgx_io::net::SocketAddr) {
    let socket = UdpSocket::bind(SocketAddr::from(any_port())).unwrap();
    let address = socket.local_addr().unwrap().into();
    (socket, address)
}

#[test]
fn datagrams_of_any_size_go_both_ways_with_their_sender() {
    let six = Addresses::any_port(Ipv6Addr::LOCALHOST);
    let fixture = Unserved::new().serve(|grants| grants.bind_udp(six).send_to(six));
    // A machine may have no IPv6.
    for peer in [socket().0].into_iter().chain(UdpSocket::bind((Ipv6Addr::LOCALHOST, 0))) {
        let theirs = peer.local_addr().unwrap();
        let at = SocketAddr::new(theirs.ip(), 0);
        let (socket, ours) = fixture.actor.bind(at.into()).get().unwrap();
        for len in [0, 1, 13, 14, 1500, 65_507] {
            let (bytes, mut got) = (noise(len as u64, len), vec![0; 1 << 16]);
            fixture.actor.send_to(socket, &bytes, theirs.into()).get().unwrap();
            assert_eq!(peer.recv_from(&mut got).unwrap(), (len, ours.into()));
            peer.send_to(&got[..len], SocketAddr::from(ours)).unwrap();
            assert!(fixture.actor.recv_from(socket, 1 << 16).get() == Ok((bytes, theirs.into())));
        }
        for len in [65_528, 1 << 20] {
            let sent = fixture.actor.send_to(socket, &vec![0; len], theirs.into()).get();
            assert_eq!(sent, Err(Error::InvalidInput));
        }
    }
}

#[test]
fn a_receive_that_is_given_up_loses_no_datagram_and_a_short_buffer_cuts_only_one() {
    let (fixture, (peer, theirs)) = (Fixture::new(), socket());
    let (socket, ours) = fixture.actor.bind(any_port()).get().unwrap();
    fixture.actor.give_up(socket).get();
    for text in [&[1; 300][..], b"second", b"third"] {
        peer.send_to(text, SocketAddr::from(ours)).unwrap();
    }
    for (most, text) in [(999, &[1; 300][..]), (3, b"sec"), (999, b"third")] {
        assert_eq!(fixture.actor.recv_from(socket, most).get(), Ok((text.into(), theirs)));
    }
}
