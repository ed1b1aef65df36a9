//! Getting blocks back from an enclave that ended without running its destructors.

use std::mem::forget;

use super::fixture::{outgoing, with_id, Fixture, Shorthand, COMMON};
use crate::{ChannelId, Fault, Outgoing, Select, Source, Wait};

/// Too large for a port's cache, so that the pool's count is exact.
const LARGE: usize = 1 << 14;

#[test]
fn a_sweep_frees_what_an_enclave_held_and_not_what_it_sent() {
    let fixture = Fixture::new(64);
    let (mut host, mut port) = (fixture.port(), fixture.port_of(&fixture.enclave(1)));
    for id in 0..2 {
        host.send(port.inbox(), outgoing(&mut (id, 0, vec![1; LARGE])), Wait::Never).unwrap();
    }
    // One is set aside, one is received, and one is drawn from a cache.
    forget((port.recv(&with_id(1), Wait::Never).unwrap(), port.payload(100).unwrap()));
    let mut message = (0, 0, vec![2; LARGE]);
    port.send(COMMON, outgoing(&mut message), Wait::Never).unwrap();
    let refused = port.send(ChannelId::of_side(9), outgoing(&mut message), Wait::Never);
    assert_eq!(refused, Err(Fault::Closed));
    forget(port);
    for _ in 0..2 {
        fixture.shared().free_held_blocks(1);
        assert_eq!(fixture.payload_bytes(), LARGE);
    }
    assert_eq!(host.word(Select::ANY, Wait::Never), Ok(0));
    assert_eq!(fixture.payload_bytes(), 0);
}

#[test]
fn a_payload_sent_by_another_side_leaves_its_owners_bitmap() {
    for (to, left) in [(COMMON, LARGE), (ChannelId::of_side(9), 0)] {
        let fixture = Fixture::new(64);
        let mut payload = fixture.port_of(&fixture.enclave(1)).payload(LARGE).unwrap();
        let message = Outgoing { id: 0, word: 0, source: Source::Payload(&mut payload) };
        assert_eq!(fixture.port().send(to, message, Wait::Never).is_ok(), to == COMMON);
        forget(payload);
        fixture.shared().free_held_blocks(1);
        assert_eq!(fixture.payload_bytes(), left);
    }
}
