//! What the sender learns when a graph is refused or stops part-way.

use bundle_enclave::calculator::{CalculatorRef, TightLimitsRef, Validated};
use fastsgx::{Failure, Handle};
use fastsgx_bundle::{Builder, Error, Flaw, Reason};
use test_helpers::assert_says;

use crate::{flaw, halt, Fixture};

fn failed(method: &'static str, failure: Failure) -> Reason {
    Reason::Failed(fastsgx::Error::Call { interface: "Calculator", method, failure })
}

#[test]
fn a_failed_call_is_named_with_its_line_and_with_what_had_run() {
    let (fixture, g) = (Fixture::new(), Builder::<CalculatorRef>::new());
    let (calculator, items) = (fixture.calculator(), g.list::<Validated>());
    g.for_each(items, |item| (g.actor().note(9), g.actor().validated(item)));
    let line = line!() - 1;
    let graph = g.build(items, g.actor().state()).unwrap();
    let result =
        graph.run(&calculator, &[Validated(1), Validated(2), Validated(0), Validated(3)]).wait();
    let message = result.clone().unwrap_err().to_string();
    assert_says(&message, &["after 5 calls", "`validated`", &format!("failures.rs:{line}:")]);
    assert_eq!(
        halt(result),
        (
            failed("validated(validated: Validated) -> u8", Failure::NotPreserved),
            Some("validated"),
            vec![3, 2, 0]
        )
    );
    assert_eq!(calculator.notes().wait(), Ok(vec![9, 1, 9, 2, 9]));
}

#[test]
fn a_forward_that_fails_halts_the_graph_and_frees_the_actor() {
    let (fixture, g) = (Fixture::new(), Builder::<CalculatorRef>::new());
    let (calculator, gone, other) =
        (fixture.calculator(), fixture.calculator(), g.input::<CalculatorRef>());
    let graph = g.build(other, g.actor().relay(other, g.actor().mix(1))).unwrap();
    gone.stop().wait().unwrap();
    for (other, failure) in [(&gone, Failure::Stopped), (&calculator, Failure::Deadlock)] {
        let expected = (failed("relay", failure), Some("relay"), vec![1, 0]);
        assert_eq!(halt(graph.run(&calculator, other).wait()), expected);
    }
    assert!(calculator.note(1).wait().is_ok());
    let stopped = graph.run(&gone, &calculator).wait();
    assert!(matches!(
        stopped,
        Err(Error::Core(fastsgx::Error::Call { failure: Failure::Stopped, .. }))
    ));
}

#[test]
fn arithmetic_that_does_not_fit_halts() {
    let (fixture, g) = (Fixture::new(), Builder::<CalculatorRef>::new());
    let (calculator, a, b) = (fixture.calculator(), g.input::<u64>(), g.input::<u64>());
    let graph = g.build((a, b), ((a * b - 1) / (b - 1)).cast::<u8>()).unwrap();
    assert_eq!(graph.run(&calculator, 128, 2).wait(), Ok(255));
    for (a, b) in [(129, 2), (0, 2), (5, 1), (u64::MAX, u64::MAX)] {
        assert_eq!(halt(graph.run(&calculator, a, b).wait()), (Reason::Arithmetic, None, vec![]));
    }
}

#[test]
fn an_endless_loop_ends_at_its_steps() {
    let fixture = Fixture::new();
    let (limited, g) =
        (TightLimitsRef::spawn(&fixture.enclave).unwrap(), Builder::<TightLimitsRef>::new());
    // A round is the test, the call and the jump back.
    g.while_(|| g.constant(true), || g.actor().count());
    let stopped = halt(g.build((), ()).unwrap().run(&limited).wait());
    assert_eq!(
        (stopped, limited.count().wait()),
        ((Reason::OutOfSteps, Some("count"), vec![33]), Ok(34))
    );

    let g = Builder::<CalculatorRef>::new();
    g.while_(|| g.constant(true), || g.actor().state());
    let (reason, _, ran) = halt(g.build((), ()).unwrap().run(&fixture.calculator()).wait());
    assert_eq!((reason, ran), (Reason::OutOfSteps, vec![(1 << 20) / 3]));
}

#[test]
fn values_outputs_and_inputs_stay_within_their_bytes() {
    let fixture = Fixture::new();
    let (limited, g) =
        (TightLimitsRef::spawn(&fixture.enclave).unwrap(), Builder::<TightLimitsRef>::new());
    let lens = g.list::<usize>();
    g.for_each(lens, |len| g.actor().zeros(len));
    let dropped = g.build(lens, ()).unwrap();
    assert_eq!(dropped.run(&limited, &[4000; 3]).wait(), Ok(()));
    let stopped = halt(dropped.run(&limited, &[10, 4096, 10]).wait());
    assert_eq!(stopped, (Reason::OutOfBytes, Some("zeros"), vec![2]));
    let refused = dropped.run(&limited, &[0; 512]).wait();
    assert!(matches!(refused, Err(Error::Core(fastsgx::Error::TooLarge { limit: 4096, .. }))));

    let kept = g.build(lens, g.map(lens, |len| g.actor().zeros(len))).unwrap();
    assert_eq!(kept.run(&limited, &[1000; 2]).wait(), Ok(vec![vec![0; 1000]; 2]));
    assert_eq!(halt(kept.run(&limited, &[1000; 4]).wait()), (Reason::OutOfBytes, None, vec![4, 3]));

    let g = Builder::<TightLimitsRef>::new();
    let zeros = g.actor().zeros(3000);
    assert_eq!(
        halt(g.build((), (zeros, zeros)).unwrap().run(&limited).wait()).0,
        Reason::OutOfBytes
    );
}

#[test]
fn the_builder_refuses_what_the_compiler_cannot() {
    type G = Builder<CalculatorRef>;
    let (g, mut escaped) = (G::new(), None);
    g.if_(g.constant(true), || escaped = Some(g.actor().state()));
    g.actor().note(escaped.unwrap());
    let line = line!() - 1;
    let message = g.build((), ()).unwrap_err().to_string();
    assert_says(&message, &["`note`", &format!("failures.rs:{line}:"), "outside its branch"]);

    let (g, other) = (G::new(), G::new());
    assert_eq!(flaw(g.build((), other.actor().state())), Flaw::OutOfScope);
    assert_eq!(flaw(g.build((), g.actor().mix(other.actor().state()))), Flaw::OutOfScope);

    let g = G::new();
    let word = g.input::<u64>();
    assert_eq!(flaw(g.build((), ())), Flaw::WrongInputs);
    assert_eq!(flaw(g.build((word, word), ())), Flaw::WrongInputs);
    assert_eq!(flaw(g.build(word + 1, ())), Flaw::WrongInputs);
    assert_eq!(flaw(g.build((word, g.input::<f32>()), ())), Flaw::UnknownType);

    let g = G::new();
    assert!(g.build((), g.actor().hidden()).is_ok());
    g.actor().total(g.actor().hidden());
    assert_eq!(flaw(g.build((), ())), Flaw::WrongType);
}

#[test]
fn a_graph_at_the_limits_of_length_and_depth_runs_and_one_past_them_does_not() {
    fn nest(g: &Builder<CalculatorRef>, depth: usize) {
        match depth {
            0 => _ = g.actor().note(1),
            _ => g.if_(g.constant(true), || nest(g, depth - 1)),
        }
    }
    let (fixture, g) = (Fixture::new(), Builder::<CalculatorRef>::new());
    nest(&g, 32);
    assert_eq!(
        g.build((), g.actor().notes()).unwrap().run(&fixture.calculator()).wait(),
        Ok(vec![1])
    );
    nest(&g, 33);
    assert_eq!(flaw(g.build((), ())), Flaw::TooDeep);

    let g = Builder::<CalculatorRef>::new();
    (0..4096).for_each(|_| _ = g.actor().state());
    assert_eq!(g.build((), ()).unwrap().run(&fixture.calculator()).wait(), Ok(()));
    assert_eq!(flaw(g.build((), g.actor().state())), Flaw::TooLong);
}
