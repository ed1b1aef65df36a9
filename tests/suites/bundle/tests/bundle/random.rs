//! A random graph does what its calls do when they are made one by one.

use std::cell::Cell;

use bundle_enclave::calculator::CalculatorRef;
use fastrand::Rng;
use fastsgx_bundle::{Builder, Reason, Value, Var};

use crate::{halt, Fixture};

/// Every term is a word. It may use the words that enclosing loops have bound, and one variable.
#[derive(Debug)]
enum Term {
    Constant(u64),
    Bound(usize),
    Get,
    State,
    /// Which operation, and its operands.
    Node(u8, Vec<Term>),
}

const OPERATIONS: u8 = 16;

fn term(random: &mut Rng, depth: u32) -> Term {
    match random.u8(..if depth == 0 { 4 } else { 16 }) {
        0 => Term::Constant(random.u64(..8)),
        1 => Term::Bound(random.usize(..8)),
        2 => Term::Get,
        3 => Term::State,
        _ => Term::Node(random.u8(..OPERATIONS), (0..4).map(|_| term(random, depth - 1)).collect()),
    }
}

type Word<'g> = Value<'g, u64>;

struct Graphed<'g> {
    g: &'g Builder<CalculatorRef>,
    words: Value<'g, Vec<u64>>,
    var: Var<'g, u64>,
}

impl<'g> Graphed<'g> {
    fn add(&self, term: &Term, bound: &[Word<'g>]) -> Word<'g> {
        let (g, calculator) = (self.g, self.g.actor());
        let (operation, terms) = match term {
            Term::Constant(word) => return g.constant(*word),
            Term::Bound(place) => return bound[place % bound.len()],
            Term::Get => return self.var.get(),
            Term::State => return calculator.state(),
            Term::Node(operation, terms) => (operation, terms),
        };
        let at = |place: usize| self.add(&terms[place], bound);
        let with = |place: usize, word| self.add(&terms[place], &[bound, &[word]].concat());
        let choose = |condition| g.if_else(condition, || at(2), || at(3));
        let even = |place| calculator.half(at(place)).is_some();
        match operation {
            0 => calculator.mix(at(0)),
            1 => calculator.mix_after_yield(at(0)),
            2 => at(0) ^ at(1),
            3 => at(0) + at(1),
            4 => calculator.half(at(0)).map_or_else(|| at(1), |half| with(2, half)),
            5 => choose(at(0).lt(at(1))),
            6 => choose(at(0).ge(at(1))),
            7 => choose(even(0) & !even(1)),
            8 => choose(even(0).or(|| even(1))),
            9 => choose(even(0).and(|| (at(1) % 3).ne(0))),
            10 => calculator.total(g.map(self.words, |word| with(0, word))),
            11 => {
                g.for_each(g.map(self.words, |word| with(0, word)), |word| {
                    calculator.note(with(1, word))
                });
                at(2)
            }
            12 => {
                g.for_(at(0) % 3, at(1) % 5, |index| self.var.set(with(2, index)));
                self.var.get()
            }
            13 => {
                let left = g.var(at(0) % 4);
                g.while_(
                    || left.get().gt(0).and(|| even(1)),
                    || {
                        left.set(left.get() - 1);
                        calculator.note(with(2, left.get()))
                    },
                );
                left.get()
            }
            14 => {
                g.if_(even(0) | even(1), || self.var.set(at(2)));
                at(3)
            }
            _ => at(0) / (at(1) | 1),
        }
    }
}

struct Direct<'a> {
    calculator: &'a CalculatorRef,
    words: &'a [u64],
    var: Cell<u64>,
    calls: Cell<u32>,
}

impl Direct<'_> {
    fn call<R>(&self, call: fastsgx::Call<R>) -> R {
        self.calls.set(self.calls.get() + 1);
        call.wait().unwrap()
    }

    /// None after an overflow.
    fn run(&self, term: &Term, bound: &[u64]) -> Option<u64> {
        let calculator = self.calculator;
        let (operation, terms) = match term {
            Term::Constant(word) => return Some(*word),
            Term::Bound(place) => return Some(bound[place % bound.len()]),
            Term::Get => return Some(self.var.get()),
            Term::State => return Some(self.call(calculator.state())),
            Term::Node(operation, terms) => (operation, terms),
        };
        let at = |place: usize| self.run(&terms[place], bound);
        let with = |place: usize, word| self.run(&terms[place], &[bound, &[word]].concat());
        let choose = |condition| if condition { at(2) } else { at(3) };
        let even = |place| Some(self.call(calculator.half(at(place)?)).is_some());
        let mapped = || self.words.iter().map(|&word| with(0, word)).collect::<Option<Vec<_>>>();
        match operation {
            0 => Some(self.call(calculator.mix(at(0)?))),
            1 => Some(self.call(calculator.mix_after_yield(at(0)?))),
            2 => Some(at(0)? ^ at(1)?),
            3 => at(0)?.checked_add(at(1)?),
            4 => self.call(calculator.half(at(0)?)).map_or_else(|| at(1), |half| with(2, half)),
            5 => choose(at(0)? < at(1)?),
            6 => choose(at(0)? >= at(1)?),
            7 => choose(even(0)? & !even(1)?),
            8 => choose(even(0)? || even(1)?),
            9 => choose(even(0)? && at(1)? % 3 != 0),
            10 => Some(self.call(calculator.total(mapped()?))),
            11 => {
                for word in mapped()? {
                    self.call(calculator.note(with(1, word)?));
                }
                at(2)
            }
            12 => {
                for index in at(0)? % 3..at(1)? % 5 {
                    self.var.set(with(2, index)?);
                }
                Some(self.var.get())
            }
            13 => {
                let mut left = at(0)? % 4;
                while left > 0 && even(1)? {
                    left -= 1;
                    self.call(calculator.note(with(2, left)?));
                }
                Some(left)
            }
            14 => {
                if even(0)? | even(1)? {
                    self.var.set(at(2)?);
                }
                at(3)
            }
            _ => Some(at(0)? / (at(1)? | 1)),
        }
    }
}

#[test]
fn a_random_graph_gives_what_its_calls_give_one_by_one() {
    let (fixture, mut halted, mut calls) = (Fixture::new(), 0, 0);
    for seed in 0..200 {
        let (mut random, g) = (Rng::with_seed(seed), Builder::<CalculatorRef>::new());
        let (term, first, words) = (term(&mut random, 4), g.input::<u64>(), g.list::<u64>());
        let graphed = Graphed { g: &g, words, var: g.var(first) };
        let graph =
            g.build((first, words), (graphed.add(&term, &[first]), graphed.var.get())).unwrap();
        let (calculator, twin) = (fixture.calculator(), fixture.calculator());
        for _ in 0..2 {
            let (first, words) =
                (random.u64(..), Vec::from_iter((0..random.usize(..4)).map(|_| random.u64(..))));
            let direct =
                Direct { calculator: &twin, words: &words, var: first.into(), calls: 0.into() };
            let (outcome, expected) =
                (graph.run(&calculator, first, &words).wait(), direct.run(&term, &[first]));
            if let Some(word) = expected {
                assert_eq!(outcome, Ok((word, direct.var.get())), "seed {seed}");
            } else {
                let (reason, _, ran) = halt(outcome);
                assert_eq!(
                    (reason, ran.iter().sum()),
                    (Reason::Arithmetic, direct.calls.get()),
                    "seed {seed}"
                );
                halted += 1;
            }
            let [ours, theirs] = [&calculator, &twin]
                .map(|calculator| (calculator.state().wait(), calculator.notes().wait()));
            assert_eq!(ours, theirs, "seed {seed}");
            calls += direct.calls.get();
        }
    }
    assert!((10..200).contains(&halted) && calls > 2000, "{halted} halted, with {calls} calls");
}
