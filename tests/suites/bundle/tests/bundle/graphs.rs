//! What a graph can say.

use bundle_enclave::calculator::{CalculatorActor, CalculatorRef, Point};
use fastsgx::Handle;
use fastsgx_bundle::{Builder, Graph};
use test_helpers::{block_on, until};

use crate::Fixture;

fn calls(actor: &impl Handle) -> u64 {
    actor.stats().unwrap().calls
}

#[test]
fn dependent_calls_run_in_order_as_one_call() {
    let fixture = Fixture::new();
    let (calculator, twin, g) =
        (fixture.calculator(), fixture.calculator(), Builder::<CalculatorRef>::new());
    let first = g.input::<u64>();
    let graph = g.build(first, (0..16).fold(first, |word, _| g.actor().mix(word))).unwrap();
    for seed in [7, u64::MAX, 0] {
        let expected = (0..16).fold(seed, |word, _| twin.mix(word).wait().unwrap());
        assert_eq!(graph.run(&calculator, seed).wait(), Ok(expected));
    }
    until("the calls are counted", || (calls(&calculator), calls(&twin)) == (3, 48));
}

#[test]
fn loops_go_over_slices_ranges_and_conditions() {
    let (fixture, g) = (Fixture::new(), Builder::<CalculatorRef>::new());
    let (calculator, words, limit) = (g.actor(), g.list::<u64>(), g.input::<u64>());
    g.for_each(words, |word| g.for_(1, 3u64, |times| calculator.note(word * times)));
    let left = g.var(limit);
    g.while_(
        || calculator.half(left).is_some() & left.get().gt(0),
        || {
            left.set(calculator.half(left).unwrap_or(0));
            calculator.note(left)
        },
    );
    #[allow(clippy::type_complexity)]
    let graph: Graph<CalculatorRef, fn(u64, Vec<u64>) -> Vec<u64>> =
        g.build((limit, words), calculator.notes()).unwrap();
    assert_eq!(
        graph.run(&fixture.calculator(), 24, &[5, 7]).wait(),
        Ok(vec![5, 10, 7, 14, 12, 6, 3])
    );
    assert_eq!(graph.run(&fixture.calculator(), 1, Vec::new()).wait(), Ok(vec![]));
}

#[test]
fn maps_nest_zip_and_filter() {
    let (fixture, g) = (Fixture::new(), Builder::<CalculatorRef>::new());
    let (calculator, words, steps) = (g.actor(), g.list::<u64>(), g.list::<i16>());
    let table = g.map(words, |row| g.map(words, |column| calculator.half(row * column)));
    let pairs = g.map((words, steps), |(word, step)| word.cast::<i16>() + calculator.negate(step));
    let even = g.empty::<u64>();
    g.for_each(table, |row| g.for_each(row, |cell| g.if_some(cell, |half| even.push(half))));
    let graph = g.build((words, steps), (table, pairs, even.get(), table.len())).unwrap();
    let expected =
        (vec![vec![Some(2), Some(3)], vec![Some(3), None]], vec![-8, 4], vec![2, 3, 3], 2);
    assert_eq!(graph.run(&fixture.calculator(), &[2, 3], &[10, -1, 99]).wait(), Ok(expected));
}

#[test]
fn signed_numbers_compare_and_divide_as_in_rust() {
    let (fixture, g) = (Fixture::new(), Builder::<CalculatorRef>::new());
    let (calculator, a, b) = (fixture.calculator(), g.input::<i8>(), g.input::<i8>());
    let graph = g
        .build((a, b), (a.lt(b), a.le(b), a.gt(b), a.ge(b), a / b, a % b, (a ^ b).eq(-1), a & b))
        .unwrap();
    for (a, b) in [(-7i8, 2i8), (7, -2), (-3, -3), (0, -1), (127, -128)] {
        let expected = (a < b, a <= b, a > b, a >= b, a / b, a % b, a ^ b == -1, a & b);
        assert_eq!(graph.run(&calculator, a, b).wait(), Ok(expected));
    }
}

#[test]
fn results_tuples_text_and_bytes_pass_between_calls() {
    let (fixture, g) = (Fixture::new(), Builder::<CalculatorRef>::new());
    let (calculator, texts, key) = (g.actor(), g.list::<String>(), g.input::<[u8; 40]>());
    let (errors, nowhere) = (g.empty::<String>(), Point { name: "nowhere".into(), x: -1 });
    let points = g.map(texts, |text| {
        calculator.parse(text).map_or_else(
            |error| {
                errors.push(error);
                g.constant(nowhere.clone())
            },
            |parsed| {
                let (number, point) = parsed.split();
                calculator.shift(point, number.cast::<i32>())
            },
        )
    });
    let lost = g.map(points, |point| point.eq(&nowhere));
    let signed = (
        calculator.sign(calculator.zeros(5000), key),
        calculator.sign(&[1, 2], key),
        calculator.sign(&[], key),
    );
    let outputs =
        (points, errors.get(), lost, signed.0, signed.1, signed.2, calculator.parse("8").is_ok());
    let graph = g.build((texts, key), outputs).unwrap();

    let points = vec![Point { name: "12".into(), x: 12 }, nowhere];
    let errors = vec!["not a number: x".to_string()];
    let expected = (points, errors, vec![false, true], Some([9; 40]), Some([11; 40]), None, true);
    assert_eq!(
        graph.run(&fixture.calculator(), &["12".into(), "x".into()], [9; 40]).wait(),
        Ok(expected)
    );
}

#[test]
fn a_handler_in_a_graph_knows_itself_and_its_caller_and_can_suspend_and_forward() {
    let (fixture, g) = (Fixture::new(), Builder::<CalculatorRef>::new());
    let (calculator, other, twin, calls) =
        (fixture.calculator(), fixture.calculator(), fixture.calculator(), g.actor());
    let target = g.input::<CalculatorRef>();
    let relayed = calls.relay(target, calls.mix_after_yield(1));
    let graph = g.build(target, (relayed, calls.state(), calls.me(), calls.caller())).unwrap();
    let first = twin.mix(1).wait().unwrap();
    let second = fixture.calculator().mix(first).wait().unwrap();
    assert_eq!(
        graph.run(&calculator, &other).wait(),
        Ok((second, first, Some(calculator.clone()), Some(0)))
    );
}

#[test]
fn a_run_has_the_forms_of_a_call_and_suits_an_actor_of_the_host() {
    let (fixture, g) = (Fixture::new(), Builder::<CalculatorRef>::new());
    let word = g.input::<u64>();
    let graph = g.build(word, g.actor().half(word)).unwrap();
    for calculator in [
        fixture.calculator(),
        CalculatorRef::serve(&fixture.runtime, CalculatorActor::default()).unwrap(),
    ] {
        let (started, mut tried) =
            (graph.run(&calculator, 2).start().unwrap(), graph.run(&calculator, 4));
        assert_eq!(block_on(graph.run(&calculator, 6)), Ok(Some(3)));
        assert_eq!(started.wait(), Ok(Some(1)));
        until("the run has finished", || tried.try_wait().unwrap() == Some(Some(2)));
    }
    assert_eq!(
        Builder::<CalculatorRef>::new().build((), ()).unwrap().run(&fixture.calculator()).wait(),
        Ok(())
    );
}
