//! The memory limit, and giving pages back.

use fastrand::Rng;

use super::fixture::{Fixture, Shorthand, COMMON};
use crate::region::access::{Offset, Padding};
use crate::{Fault, Payload};

const PAGE: usize = 4096;

/// Trims as the reclaimer does, zeroing what is released. Returns how many bytes that was.
fn trim(fixture: &Fixture) -> usize {
    let mut released = 0;
    fixture.shared().trim(PAGE, |range| {
        assert_eq!((range.start % PAGE, range.end % PAGE), (0, 0));
        fixture.shared().region.write(Offset(0), range.start, &vec![0; range.len()], Padding::Zero);
        released += range.len();
    });
    released
}

#[test]
fn trimming_touches_nothing_that_is_in_use() {
    let (mut rng, fixture) = (Rng::with_seed(1), Fixture::new(20_000));
    let (mut port, mut live, mut released) = (fixture.port(), Vec::<(Payload, Vec<u8>)>::new(), 0);
    for _ in 0..8 {
        for _ in 0..3000 {
            let bytes = vec![rng.u8(1..); [100, 100, 500, 2000, 5000][rng.usize(..5)]];
            let mut payload = port.payload(bytes.len()).unwrap();
            payload.write_at(0, &bytes).unwrap();
            live.push((payload, bytes));
        }
        live.retain(|_| rng.u8(..20) == 0);
        let words: Vec<_> = (0..rng.u64(..20_000)).collect();
        words.iter().for_each(|&word| port.try_send(COMMON, 0, word).unwrap());
        released += trim(&fixture) + trim(&fixture);
        assert_eq!(port.drain(), words);
        for (payload, bytes) in &live {
            let mut found = vec![0; bytes.len()];
            payload.read_at(0, &mut found).unwrap();
            assert_eq!(found, *bytes);
        }
    }
    assert_ne!(released, 0);
    drop((port, live));
    assert_eq!(fixture.payload_bytes(), 0);
}

#[test]
fn a_burst_is_released_once_it_has_gone_unneeded() {
    const BURST: usize = 2 << 20;
    for size in [128, 2048, PAGE, 1 << 16] {
        let fixture = Fixture::new(8);
        let port = fixture.port();
        drop((0..BURST / size).map(|_| port.payload(size).unwrap()).collect::<Vec<_>>());
        drop(port);
        assert_eq!(trim(&fixture), 0);
        let released = trim(&fixture);
        assert!(released >= BURST - (160 << 10), "{released} bytes of blocks of {size}");
        assert_eq!(trim(&fixture), 0);
    }
}

#[test]
fn memory_runs_out_at_the_limit_and_then_serves_another_size() {
    let fixture = Fixture::new(8);
    let port = fixture.port();
    for size in [1 << 16, 1 << 14] {
        let held: Vec<_> = std::iter::from_fn(|| port.payload(size).ok()).collect();
        assert_eq!(held.len() * size, fixture.shared().layout.limits().memory);
        assert_eq!(port.payload(100).err(), Some(Fault::Exhausted));
    }
}
