//! Requests that no builder would write.

use bundle_enclave::calculator::{CalculatorRef, TightLimitsRef};
use fastrand::Rng;
use fastsgx::__private::codegen::{Bytes, Decode, Descriptor, Encode};
use fastsgx::Error;
use fastsgx_bundle::__private::request_of;
use fastsgx_bundle::{Builder, Bundled, Flaw};

use crate::Fixture;

const REFUSED: u8 = 1;

/// Sends `request` to the entry for graphs that need the actor alone, or to the other.
pub fn send<H: Bundled>(actor: &H, exclusive: bool, request: &[u8]) -> fastsgx::Result<Vec<u8>> {
    let method = &H::INTERFACE.methods[H::__TABLE.first_entry + usize::from(exclusive)];
    let descriptor = Descriptor { method, decode: |reader| Bytes::decode(reader) };
    actor.__actor_ref().call(descriptor, |writer| Bytes::encode(&request, writer)).wait()
}

#[track_caller]
pub fn assert_refused(reply: fastsgx::Result<Vec<u8>>, flaw: Flaw) {
    assert_eq!(reply.unwrap()[..2], [REFUSED, flaw as u8], "expected {flaw:?}");
}

#[test]
fn a_flaw_at_the_end_stops_the_calls_before_it() {
    let (fixture, g) = (Fixture::new(), Builder::<CalculatorRef>::new());
    // Value 4 is the option, and value 7 is what it holds.
    g.actor().note(g.actor().state());
    g.actor().mix(g.actor().half(g.actor().state()).unwrap_or(0));
    let (calculator, sound) =
        (fixture.calculator(), request_of(&g.build((), ()).unwrap()).to_vec());
    let with = |at: usize, bytes: &[u8]| {
        let mut request = sound.clone();
        request[at..at + bytes.len()].copy_from_slice(bytes);
        send(&calculator, true, &request)
    };
    let (argument, count) = (sound.len() - 2, 2 + 8 * usize::from(sound[0]));
    assert_refused(with(argument, &[4, 0]), Flaw::WrongType);
    assert_refused(with(argument, &[200, 0]), Flaw::OutOfScope);
    // The option's value, which only the first branch has.
    assert_refused(with(argument, &[7, 0]), Flaw::OutOfScope);
    assert_refused(with(count - 8, &[0; 8]), Flaw::UnknownMethod);
    assert_refused(with(count, &4097u16.to_le_bytes()), Flaw::TooLong);
    assert_refused(send(&calculator, false, &sound), Flaw::Malformed);
    assert_refused(send(&calculator, true, &[&sound[..], &[0]].concat()), Flaw::Malformed);
    for len in 0..sound.len() {
        assert_refused(send(&calculator, true, &sound[..len]), Flaw::Malformed);
    }
    assert_eq!(calculator.notes().wait(), Ok(vec![]));
    assert_eq!(
        (send(&calculator, true, &sound), calculator.notes().wait()),
        (Ok(vec![0]), Ok(vec![0]))
    );
}

#[test]
fn the_enclave_itself_refuses_depth_size_and_inputs_that_are_not_there() {
    const LOOP: u8 = 16;
    let (fixture, g) = (Fixture::new(), Builder::<CalculatorRef>::new());
    let calculator = fixture.calculator();
    assert_refused(
        send(&calculator, false, &[&[0, 0, 33, 0][..], &[LOOP; 33]].concat()),
        Flaw::TooDeep,
    );

    let texts = g.list::<String>();
    let graph = g.build(texts, g.actor().note(1)).unwrap();
    assert_refused(
        send(&calculator, true, &[request_of(&graph), &[255; 12]].concat()),
        Flaw::Malformed,
    );
    assert_eq!(calculator.notes().wait(), Ok(vec![]));

    let limited = TightLimitsRef::spawn(&fixture.enclave).unwrap();
    assert_eq!(send(&limited, false, &[0; 4097]), Err(Error::TooLarge { len: 4097, limit: 4096 }));
}

#[test]
fn altered_graphs_are_answered_and_the_enclave_lives_on() {
    let (fixture, g, mut random) =
        (Fixture::new(), Builder::<TightLimitsRef>::new(), Rng::with_seed(7));
    let (limited, calls) = (TightLimitsRef::spawn(&fixture.enclave).unwrap(), g.actor());
    let rows = g.map(g.constant(vec![1u8, 2]), |len| calls.zeros(len.cast::<usize>()));
    g.for_(0, rows.len(), |_| g.if_(calls.count().gt(3), || calls.zeros(9)));
    let sound = request_of(&g.build((), rows).unwrap()).to_vec();
    let mut outcomes = [0; 3];
    for _ in 0..3000 {
        let mut request = sound.clone();
        for _ in 0..random.usize(1..3) {
            request[random.usize(..sound.len())] = random.u8(..24);
        }
        outcomes[usize::from(send(&limited, true, &request).unwrap()[0])] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 0), "done, refused, halted: {outcomes:?}");
}
