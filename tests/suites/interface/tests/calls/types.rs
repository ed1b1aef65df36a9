//! Every kind of type and name gets there and back.

use fastrand::Rng;
use fastsgx::{Failure, Handle};
use interface_enclave::names::{Named, NamesRef};
use interface_enclave::shapes::{Figure, Record, ShapesRef};
use interface_enclave::sink::SinkRef;
use interface_suite::{failed, load};
use test_helpers::watchdog;

/// A length near one at which the encoding or the transport changes.
fn length(random: &mut Rng) -> usize {
    let edge = random.choice([0, 0, 24, 32, 64, 128, 256, 384, 512, 4096, 16384, 32768]).unwrap();
    usize::saturating_sub(edge + random.usize(..=8), 4)
}

fn bytes(len: usize, random: &mut Rng) -> Vec<u8> {
    let mut bytes = vec![0; len];
    random.fill(&mut bytes);
    bytes
}

fn array<const N: usize>(random: &mut Rng) -> [u8; N] {
    bytes(N, random).try_into().unwrap()
}

fn text(len: usize, random: &mut Rng) -> String {
    (0..len).map(|_| random.alphanumeric()).collect()
}

fn record(random: &mut Rng) -> Record {
    let figure = |random: &mut Rng| match random.u8(..4) {
        0 => Figure::Dot,
        1 => Figure::Circle(random.f64()),
        2 => Figure::Line(random.i128(..), random.char(..)),
        _ => Figure::Label {
            text: "naïve ✓".into(), under: random.bool().then(|| random.u16(..))
        },
    };
    Record {
        before: text(length(random), random),
        figures: (0..random.u8(..6)).map(|_| figure(random)).collect(),
        bytes: bytes(length(random), random),
        index: (0..random.u8(..20)).map(|_| (random.u32(..), (random.bool(), ()))).collect(),
        after: text(length(random), random),
    }
}

#[test]
fn heads_and_runs_of_every_short_length_come_back() {
    let (_watchdog, (_runtime, enclave), random) = (watchdog(), load(), &mut Rng::with_seed(1));
    let shapes = ShapesRef::spawn(&enclave).unwrap();
    for len in 0..700 {
        let sent = Record {
            before: text(len, random),
            after: text(len % 3 * 200, random),
            ..Record::default()
        };
        assert_eq!(shapes.record(sent.clone()).wait().unwrap(), sent);
        let (text, bytes) = (text(len % 131, random), bytes(len, random));
        assert_eq!(shapes.borrowed(&text, 7, &bytes).wait().unwrap(), (text, 7, bytes));
    }
}

#[test]
fn random_values_with_sizes_near_each_boundary_come_back() {
    let (_watchdog, (_runtime, enclave)) = (watchdog(), load());
    let shapes = ShapesRef::spawn(&enclave).unwrap();
    for seed in 0..400 {
        let random = &mut Rng::with_seed(seed);
        let items = Vec::from_iter((0..random.u8(..8)).map(|_| match random.u8(..4) {
            0 => None,
            1 => Some(Err(text(length(random), random))),
            _ => Some(Ok((bytes(length(random), random), random.u32(..), array(random)))),
        }));
        let record = record(random);
        let back = shapes.nested(items.clone(), record.clone()).wait().unwrap();
        assert!(back == (record, items), "seed {seed}");
    }
}

#[test]
fn byte_arrays_of_any_length_come_back() {
    let (_watchdog, (_runtime, enclave), random) = (watchdog(), load(), &mut Rng::with_seed(2));
    let shapes = ShapesRef::spawn(&enclave).unwrap();
    let (b, c) = (array(random), array(random));
    assert_eq!(shapes.short_arrays([], &b, c).wait().unwrap(), ([], b, c));
    let (a, b) = (array(random), array(random));
    assert_eq!(shapes.long_arrays(a, &b).wait().unwrap(), (a, b));
}

#[test]
fn bytes_in_a_struct_need_only_a_few_times_their_size_of_heap() {
    let (_watchdog, (_runtime, enclave)) = (watchdog(), load());
    let record = Record { bytes: vec![1; 400_000], ..Record::default() };
    assert_eq!(SinkRef::spawn(&enclave).unwrap().record(record).wait(), Ok(400_000));
}

#[test]
fn a_handle_sent_in_a_call_reaches_its_actor_on_either_side() {
    let (_watchdog, (runtime, enclave)) = (watchdog(), load());
    let inside = NamesRef::spawn(&enclave, 5, "", 0).unwrap().unwrap();
    let outside = NamesRef::serve(&runtime, Named(6)).unwrap();
    let sent = [&inside, &outside].map(Clone::clone).into();
    let back = ShapesRef::spawn(&enclave).unwrap().handles(sent).wait().unwrap();
    assert_eq!(back[1].0.id().wait(), Ok(6));
    assert_eq!(back, [(inside, Some(5)), (outside, Some(6))]);
}

#[test]
fn a_users_names_never_meet_generated_ones() {
    let (_watchdog, (_runtime, enclave)) = (watchdog(), load());
    let names = NamesRef::spawn(&enclave, 1000, "", 2000).unwrap().unwrap();
    assert_eq!(names.stop(4000).wait(), Ok(7000));
    assert_eq!(names.r#type(1, 2, 3, 4, 5).wait(), Ok([1, 2, 3, 4, 5]));
    assert_eq!(NamesRef::clone(&names, 1, true, (2, 3)).wait(), Ok(Some(7123)));
    assert_eq!(NamesRef::clone(&names, u64::MAX, true, (0, 0)).wait(), Ok(None));
    Handle::stop(&names).wait().unwrap();
    let refused = names.r#type(0, 0, 0, 0, 0).wait();
    assert_eq!(refused, Err(failed("Names", "type", Failure::Stopped)));
}

#[test]
fn a_constructors_error_of_any_length_goes_back_to_the_spawner() {
    let (_watchdog, (_runtime, enclave)) = (watchdog(), load());
    for why in [0, 10, 100, 10_000].map(|len| "x".repeat(len)) {
        assert_eq!(NamesRef::spawn(&enclave, 0, &why, 0).unwrap(), Err(why));
    }
}
