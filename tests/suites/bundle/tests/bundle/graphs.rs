//! What a graph can say.

use bundle_enclave::lab::{Bench, LabRef, Point};
use fastsgx::Handle;
use fastsgx_bundle::{Builder, Graph};
use test_helpers::{block_on, until};

use crate::Rig;

fn calls(actor: &impl Handle) -> u64 {
    actor.stats().unwrap().calls
}

#[test]
fn dependent_calls_run_in_order_as_one_call() {
    let rig = Rig::new();
    let (lab, twin, g) = (rig.lab(), rig.lab(), Builder::<LabRef>::new());
    let first = g.input::<u64>();
    let graph = g.build(first, (0..16).fold(first, |word, _| g.actor().mix(word))).unwrap();
    for seed in [7, u64::MAX, 0] {
        let expected = (0..16).fold(seed, |word, _| twin.mix(word).wait().unwrap());
        assert_eq!(graph.run(&lab, seed).wait(), Ok(expected));
    }
    until("the calls are counted", || (calls(&lab), calls(&twin)) == (3, 48));
}

#[test]
fn loops_go_over_slices_ranges_and_conditions() {
    let (rig, g) = (Rig::new(), Builder::<LabRef>::new());
    let (lab, words, limit) = (g.actor(), g.list::<u64>(), g.input::<u64>());
    g.for_each(words, |word| g.for_(1, 3u64, |times| lab.note(word * times)));
    let left = g.var(limit);
    g.while_(
        || lab.half(left).is_some() & left.get().gt(0),
        || {
            left.set(lab.half(left).unwrap_or(0));
            lab.note(left)
        },
    );
    #[allow(clippy::type_complexity)]
    let graph: Graph<LabRef, fn(u64, Vec<u64>) -> Vec<u64>> =
        g.build((limit, words), lab.notes()).unwrap();
    assert_eq!(graph.run(&rig.lab(), 24, &[5, 7]).wait(), Ok(vec![5, 10, 7, 14, 12, 6, 3]));
    assert_eq!(graph.run(&rig.lab(), 1, Vec::new()).wait(), Ok(vec![]));
}

#[test]
fn maps_nest_zip_and_filter() {
    let (rig, g) = (Rig::new(), Builder::<LabRef>::new());
    let (lab, words, steps) = (g.actor(), g.list::<u64>(), g.list::<i16>());
    let table = g.map(words, |row| g.map(words, |column| lab.half(row * column)));
    let pairs = g.map((words, steps), |(word, step)| word.cast::<i16>() + lab.negate(step));
    let even = g.empty::<u64>();
    g.for_each(table, |row| g.for_each(row, |cell| g.if_some(cell, |half| even.push(half))));
    let graph = g.build((words, steps), (table, pairs, even.get(), table.len())).unwrap();
    let expected =
        (vec![vec![Some(2), Some(3)], vec![Some(3), None]], vec![-8, 4], vec![2, 3, 3], 2);
    assert_eq!(graph.run(&rig.lab(), &[2, 3], &[10, -1, 99]).wait(), Ok(expected));
}

#[test]
fn signed_numbers_compare_and_divide_as_in_rust() {
    let (rig, g) = (Rig::new(), Builder::<LabRef>::new());
    let (lab, a, b) = (rig.lab(), g.input::<i8>(), g.input::<i8>());
    let graph = g
        .build((a, b), (a.lt(b), a.le(b), a.gt(b), a.ge(b), a / b, a % b, (a ^ b).eq(-1), a & b))
        .unwrap();
    for (a, b) in [(-7i8, 2i8), (7, -2), (-3, -3), (0, -1), (127, -128)] {
        let expected = (a < b, a <= b, a > b, a >= b, a / b, a % b, a ^ b == -1, a & b);
        assert_eq!(graph.run(&lab, a, b).wait(), Ok(expected));
    }
}

#[test]
fn results_tuples_text_and_bytes_pass_between_calls() {
    let (rig, g) = (Rig::new(), Builder::<LabRef>::new());
    let (lab, texts, key) = (g.actor(), g.list::<String>(), g.input::<[u8; 40]>());
    let (errors, nowhere) = (g.empty::<String>(), Point { name: "nowhere".into(), x: -1 });
    let points = g.map(texts, |text| {
        lab.parse(text).map_or_else(
            |error| {
                errors.push(error);
                g.constant(nowhere.clone())
            },
            |parsed| {
                let (number, point) = parsed.split();
                lab.shift(point, number.cast::<i32>())
            },
        )
    });
    let lost = g.map(points, |point| point.eq(&nowhere));
    let signed = (lab.sign(lab.zeros(5000), key), lab.sign(&[1, 2], key), lab.sign(&[], key));
    let outputs =
        (points, errors.get(), lost, signed.0, signed.1, signed.2, lab.parse("8").is_ok());
    let graph = g.build((texts, key), outputs).unwrap();

    let points = vec![Point { name: "12".into(), x: 12 }, nowhere];
    let errors = vec!["not a number: x".to_string()];
    let expected = (points, errors, vec![false, true], Some([9; 40]), Some([11; 40]), None, true);
    assert_eq!(graph.run(&rig.lab(), &["12".into(), "x".into()], [9; 40]).wait(), Ok(expected));
}

#[test]
fn a_handler_in_a_graph_knows_itself_and_its_caller_and_can_suspend_and_forward() {
    let (rig, g) = (Rig::new(), Builder::<LabRef>::new());
    let (lab, other, twin, calls) = (rig.lab(), rig.lab(), rig.lab(), g.actor());
    let target = g.input::<LabRef>();
    let relayed = calls.relay(target, calls.dawdle(1));
    let graph = g.build(target, (relayed, calls.state(), calls.me(), calls.caller())).unwrap();
    let first = twin.mix(1).wait().unwrap();
    let second = rig.lab().mix(first).wait().unwrap();
    assert_eq!(graph.run(&lab, &other).wait(), Ok((second, first, Some(lab.clone()), Some(0))));
}

#[test]
fn a_run_has_the_forms_of_a_call_and_suits_an_actor_of_the_host() {
    let (rig, g) = (Rig::new(), Builder::<LabRef>::new());
    let word = g.input::<u64>();
    let graph = g.build(word, g.actor().half(word)).unwrap();
    for lab in [rig.lab(), LabRef::serve(&rig.runtime, Bench::default()).unwrap()] {
        let (started, mut tried) = (graph.run(&lab, 2).start().unwrap(), graph.run(&lab, 4));
        assert_eq!(block_on(graph.run(&lab, 6)), Ok(Some(3)));
        assert_eq!(started.wait(), Ok(Some(1)));
        until("the run has finished", || tried.try_wait().unwrap() == Some(Some(2)));
    }
    assert_eq!(Builder::<LabRef>::new().build((), ()).unwrap().run(&rig.lab()).wait(), Ok(()));
}
