use std::io::{ErrorKind, Write};
use std::net::{Shutdown, SocketAddr};
use std::thread;

use fastsgx_host::Runtime;
use fastsgx_io::Error;

use crate::fixture::*;
use crate::os;
use test_helpers::until;

#[test]
fn an_accepted_stream_knows_its_ends_and_carries_bytes_both_ways() {
    let fixture = Fixture::new();
    let (listener, address) = fixture.actor.listen(any_port()).get().unwrap();
    let mut client = dial(address);
    let (stream, ends) = fixture.actor.accept(listener).get().unwrap();
    assert_eq!(ends, [address, client.local_addr().unwrap().into()]);
    client.write_all(b"question").unwrap();
    assert_eq!(fixture.actor.read(stream, 0).get().unwrap(), b"");
    assert_eq!(fixture.actor.read(stream, 2).get().unwrap(), b"qu");
    assert_eq!(fixture.actor.read(stream, 99).get().unwrap(), b"estion");
    fixture.actor.write(stream, b"answer", 2).get().unwrap();
    expect(&client, b"answer");
}

#[test]
fn a_connected_stream_knows_its_ends_and_sets_nodelay() {
    let (fixture, (listener, address)) = (Fixture::new(), listener());
    let (stream, ends) = fixture.actor.connect(address.into()).get().unwrap();
    let (peer, from) = listener.accept().unwrap();
    assert_eq!(ends.map(SocketAddr::from), [from, address]);
    assert!(!os::has_nodelay(&peer));
    fixture.actor.set_nodelay(stream).get().unwrap();
    until("the option is set", || os::has_nodelay(&peer));
}

#[test]
fn a_taken_address_and_a_refusal_are_errors_that_leave_nothing_open() {
    let (fixture, (listener, address)) = (Fixture::new(), listener());
    assert_eq!(fixture.actor.listen(address.into()).get(), Err(Error::AddrInUse));
    // The port of a connected socket is taken, and nothing listens on it.
    let client = dial(listener.local_addr().unwrap());
    let refusal = fixture.actor.connect(client.local_addr().unwrap().into()).get();
    assert_eq!(refusal, Err(Error::ConnectionRefused));
    fixture.await_handles(0);
}

#[test]
fn either_direction_ends_alone() {
    let fixture = Fixture::new();
    let (stream, mut peer) = fixture.pair();
    fixture.actor.write(stream, b"bye", 3).get().unwrap();
    (0..2).for_each(|_| fixture.actor.shutdown(stream).get().unwrap());
    assert_eq!(rest(&peer).unwrap(), b"bye");
    assert_eq!(fixture.actor.write(stream, b"more", 4).get(), Err(Error::BrokenPipe));
    // Both have come before the read, so they share one event.
    peer.write_all(b"last").unwrap();
    peer.shutdown(Shutdown::Write).unwrap();
    for expected in [&b"last"[..], b"", b""] {
        assert_eq!(fixture.actor.read(stream, 100).get().unwrap(), expected);
    }
}

#[test]
fn bytes_behind_urgent_data_are_not_left_waiting() {
    let fixture = Fixture::new();
    let (stream, mut peer) = fixture.pair();
    peer.set_nodelay(true).unwrap();
    peer.write_all(b"before").unwrap();
    os::send_urgent(&peer);
    peer.write_all(b"after").unwrap();
    assert_eq!(fixture.actor.read(stream, 100).get().unwrap(), b"before");
    assert_eq!(fixture.actor.read(stream, 100).get().unwrap(), b"after");
}

#[test]
fn two_tasks_use_the_two_directions_at_once_whatever_the_limits() {
    let cramped = Runtime::builder().channel_capacity(1).max_message_bytes(1000);
    for (settings, len) in [(Runtime::builder(), 3 << 20), (cramped, 300_000)] {
        let fixture = Unserved::with(settings).serve(|grants| grants);
        fixture.enclave.set_workers(3..=3).unwrap();
        let (stream, peer) = fixture.pair();
        let mirror = thread::spawn(move || std::io::copy(&mut &peer, &mut &peer).unwrap());
        assert_eq!(fixture.actor.exchange(stream, len).get(), Ok(true));
        assert_eq!(mirror.join().unwrap(), len as u64);
        fixture.await_handles(0);
    }
}

#[test]
fn bytes_keep_their_order_in_pieces_of_any_size() {
    let (fixture, mut random) = (Fixture::new(), fastrand::Rng::with_seed(6));
    let (stream, mut peer) = fixture.pair();
    fixture.actor.set_nodelay(stream).get().unwrap();
    peer.set_nodelay(true).unwrap();
    for seed in 0..40 {
        let [len, piece] = [0; 2].map(|_| random.usize(1..=1 << (seed % 17)));
        let bytes = noise(seed, len);
        fixture.actor.write(stream, &bytes, piece).get().unwrap();
        expect(&peer, &bytes);
        peer.write_all(&bytes).unwrap();
        let mut got = Vec::new();
        while got.len() < len {
            got.extend(fixture.actor.read(stream, random.usize(1..=len / 3 + 1)).get().unwrap());
        }
        assert!(got == bytes, "seed {seed}");
    }
}

#[test]
fn a_read_or_an_accept_that_is_given_up_loses_nothing() {
    let fixture = Fixture::new();
    let (listener, address) = fixture.actor.listen(any_port()).get().unwrap();
    (0..2).for_each(|_| fixture.actor.give_up(listener).get());
    let mut client = dial(address);
    fixture.await_handles(2);
    let (stream, _) = fixture.actor.accept(listener).get().unwrap();
    (0..2).for_each(|_| fixture.actor.give_up(stream).get());
    client.write_all(b"kept").unwrap();
    assert_eq!(fixture.actor.read(stream, 2).get().unwrap(), b"ke");
    assert_eq!(fixture.actor.read(stream, 3).get().unwrap(), b"pt");
}

#[test]
fn a_peer_that_never_reads_holds_up_only_its_own_writer_and_loses_nothing() {
    let fixture = Fixture::new();
    let ((stream, peer), client) = (fixture.pair(), dial(fixture.echo()));
    let before = fixture.runtime.stats().region_bytes;
    let written = fixture.actor.write_until_blocked(stream).get().unwrap();
    assert!(fixture.runtime.stats().region_bytes < before + (512 << 10));
    assert_echoes(&client, b"meanwhile");
    let flush = fixture.actor.flush(stream).start().unwrap();
    expect(&peer, &vec![7; written]);
    flush.get().unwrap();
    fixture.actor.close(stream).get();
    assert_eq!(rest(&peer).unwrap(), b"", "the write that was given up wrote something");
}

#[test]
fn a_peer_that_vanishes_fails_reads_and_writes() {
    let fixture = Fixture::new();
    let (stream, peer) = fixture.pair();
    fixture.actor.write(stream, b"unread", 6).get().unwrap();
    // Closing with bytes unread is a reset.
    peer.peek(&mut [0]).unwrap();
    drop(peer);
    assert_eq!(fixture.actor.read(stream, 10).get(), Err(Error::ConnectionReset));
    assert_eq!(fixture.actor.write(stream, &[0; 1 << 20], 999).get(), Err(Error::BrokenPipe));
    assert_eq!(fixture.actor.flush(stream).get(), Err(Error::BrokenPipe));
}

#[test]
fn a_reset_that_a_write_meets_first_is_still_no_clean_end_for_a_read() {
    let fixture = Fixture::new();
    let (stream, peer) = fixture.pair();
    fixture.actor.write(stream, b"unread", 6).get().unwrap();
    peer.peek(&mut [0]).unwrap();
    drop(peer);
    fixture.actor.write(stream, b"more", 4).get().unwrap();
    assert_eq!(fixture.actor.flush(stream).get(), Err(Error::ConnectionReset));
    assert_eq!(fixture.actor.read(stream, 10).get(), Err(Error::ConnectionReset));
}

#[test]
fn a_dropped_stream_still_sends_what_was_written() {
    let fixture = Unserved::new().serve(|grants| grants.linger(std::time::Duration::MAX));
    let (stream, peer) = fixture.pair();
    let written = fixture.actor.write_until_blocked(stream).get().unwrap();
    fixture.actor.close(stream).get();
    assert_eq!(rest(&peer).unwrap().len(), written);
    fixture.await_handles(0);
}

#[test]
fn a_dropped_stream_loses_nothing_to_input_that_it_has_not_read() {
    // All that was written fits in the kernel, or some is still with the event loop.
    for fits in [true, false] {
        let fixture = Fixture::new();
        let (stream, mut peer) = fixture.pair();
        peer.write_all(b"never read").unwrap();
        let written = match fits {
            true => fixture.actor.write(stream, &[7; 400_000], 1 << 16).get().map(|()| 400_000),
            false => fixture.actor.write_until_blocked(stream).get(),
        };
        fixture.actor.close(stream).get();
        // The event loop takes requests in order, so it has seen the close once this is answered.
        fixture.actor.is_file("data/file").get().unwrap();
        peer.write_all(b"nor this").unwrap();
        assert_eq!(rest(&peer).unwrap().len(), written.unwrap());
        fixture.await_handles(0);
    }
}

#[test]
fn a_dropped_stream_waits_for_a_slow_peer_for_as_long_as_that_reads() {
    let linger = std::time::Duration::from_millis(500);
    let fixture = Unserved::new().serve(|grants| grants.linger(linger));
    let (stream, peer) = fixture.pair();
    let written = fixture.actor.write_until_blocked(stream).get().unwrap();
    fixture.actor.close(stream).get();
    let piece = vec![7; 64 << 10];
    for _ in 0..10 {
        expect(&peer, &piece);
        std::thread::sleep(linger / 5);
    }
    assert_eq!(rest(&peer).unwrap().len(), written - 10 * piece.len());
}

#[test]
fn a_dropped_stream_is_reset_if_its_peer_takes_too_long() {
    let fixture = Unserved::new().serve(|grants| grants.linger(test_helpers::BRIEFLY));
    let (stream, peer) = fixture.pair();
    fixture.actor.write_until_blocked(stream).get().unwrap();
    fixture.actor.close(stream).get();
    fixture.await_handles(0);
    assert_eq!(rest(&peer).unwrap_err().kind(), ErrorKind::ConnectionReset);
}

#[test]
fn addresses_read_and_convert_as_the_standard_librarys_do() {
    for zeros in 0..=255u8 {
        let groups: [u16; 8] = std::array::from_fn(|i| u16::from(zeros >> i & 1) * 0xa0b);
        for theirs in [SocketAddr::from((groups, 80)), ([zeros, 0, 2, 255], 65535).into()] {
            let ours = fastsgx_io::net::SocketAddr::from(theirs);
            assert_eq!((ours.to_string(), ours.into()), (theirs.to_string(), theirs));
            assert_eq!(fastsgx_io::net::SocketAddr::from_bytes(ours.to_bytes()), Some(ours));
        }
        let ours = fastsgx_io::net::SocketAddr::from((groups, 1));
        assert_eq!(SocketAddr::from(ours), (groups, 1).into());
    }
}
