//! Payloads against a `Vec`.

use fastrand::Rng;

use super::fixture::{Fixture, COMMON};
use crate::region::access::Padding;
use crate::region::layout::SEGMENT_CLASSES;
use crate::{Fault, Outgoing, Select, Source, Wait};

#[test]
fn a_payload_reads_and_writes_like_a_vector() {
    let (mut rng, fixture) = (Rng::with_seed(1), Fixture::new(8));
    let mut port = fixture.port();
    for wanted in [0, 32, 33, 128, 1000, 9000].repeat(10) {
        let (mut payload, mut model) = (port.payload(wanted).unwrap(), Vec::new());
        let capacity = payload.capacity();
        assert!(capacity >= wanted);
        for _ in 0..500 {
            let (offset, max) = (rng.usize(..model.len() + 3), [20, capacity][rng.usize(..2)]);
            let mut bytes = vec![0; rng.usize(..=max)];
            rng.fill(&mut bytes);
            let end = offset + bytes.len();
            match rng.u8(..5) {
                0 => {
                    payload.truncate(offset);
                    model.truncate(offset);
                }
                1 | 2 => {
                    let read = payload.read_at(offset, &mut bytes).map(|()| &bytes[..]);
                    assert_eq!(read, model.get(offset..end).ok_or(Fault::OutOfRange));
                }
                _ if offset > model.len() || end > capacity => {
                    assert_eq!(payload.write_at(offset, &bytes), Err(Fault::OutOfRange));
                }
                _ => {
                    payload.write_at(offset, &bytes).unwrap();
                    model.splice(offset..end.min(model.len()), bytes);
                }
            }
            assert_eq!(payload.len(), model.len());
        }
        assert_eq!(payload.read_at(usize::MAX, &mut [0]), Err(Fault::OutOfRange));
        assert_eq!(payload.write_at(usize::MAX, &[0]), Err(Fault::OutOfRange));
        let message = Outgoing { id: 0, word: 0, source: Source::Payload(&mut payload) };
        port.send(COMMON, message, Wait::Never).unwrap();
        assert!(payload.is_empty());
        let (_, arrived) = port.recv(&Select::ANY, Wait::Never).unwrap();
        let mut bytes = vec![0; arrived.len()];
        arrived.read_at(0, &mut bytes).unwrap();
        assert_eq!(bytes, model);
    }
}

#[test]
fn the_last_word_of_a_write_is_padded_with_zeros() {
    let fixture = Fixture::new(8);
    let (region, start) =
        (&fixture.shared().region, fixture.shared().layout.class(SEGMENT_CLASSES).arena);
    for (skip, len) in (0..16).flat_map(|skip| (1..20).chain(270..280).map(move |len| (skip, len)))
    {
        region.write(start, 0, &[1; 320], Padding::Zero);
        region.write(start, skip, &vec![2; len], Padding::Zero);
        let (mut found, mut expected) = ([0; 320], [1; 320]);
        expected[skip..(skip + len).next_multiple_of(8)].fill(0);
        expected[skip..skip + len].fill(2);
        region.read(start, 0, &mut found);
        assert_eq!(found, expected, "{len} bytes at {skip}");
    }
}

#[test]
fn a_payload_that_is_too_large_or_from_another_region_is_refused() {
    let (fixture, other) = (Fixture::new(8), Fixture::new(8));
    let too_large = fixture.shared().layout.limits().payload + 1;
    assert_eq!(fixture.port().payload(too_large).err(), Some(Fault::TooLarge(too_large)));
    let mut payload = other.port().payload(100).unwrap();
    let message = Outgoing { id: 0, word: 0, source: Source::Payload(&mut payload) };
    assert_eq!(fixture.port().send(COMMON, message, Wait::Never), Err(Fault::Foreign));
}
