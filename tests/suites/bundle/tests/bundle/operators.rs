//! Each operator of a graph gives what Rust's gives, for every type that has it.

use std::fmt::Debug;

use bundle_enclave::equality::{Aliased, ComparableRef, Price, Ratio};
use fastsgx_bundle::{Builder, Integer, Reason, Value};

use crate::{halt, Fixture};

/// Compares every pair of `values`, in a graph and here.
#[track_caller]
fn assert_eq_agrees<T: PartialEq + Debug + 'static>(actor: &ComparableRef, values: &[T]) {
    let g = Builder::<ComparableRef>::new();
    let (a, b) = (g.input::<T>(), g.input::<T>());
    let graph = g.build((a, b), (a.eq(b), a.ne(b))).unwrap();
    for (a, b) in pairs(values) {
        assert_eq!(graph.run(actor, a, b).wait(), Ok((a == b, a != b)), "{a:?} and {b:?}");
    }
}

fn pairs<T>(values: &[T]) -> impl Iterator<Item = (&T, &T)> {
    values.iter().flat_map(move |a| values.iter().map(move |b| (a, b)))
}

#[test]
fn eq_uses_the_types_own_partial_eq_at_any_depth() {
    let fixture = Fixture::new();
    let actor = ComparableRef::spawn(&fixture.enclave).unwrap();
    let [half, same, third] = [Ratio(1, 2), Ratio(2, 4), Ratio(1, 3)];
    assert_eq_agrees(&actor, &[half, same, third].map(Price));
    assert_eq_agrees::<Aliased>(&actor, &[Some(half), Some(same), Some(third), None]);
    assert_eq_agrees(&actor, &[Ok(half), Ok(same), Ok(third), Err(vec![]), Err(vec![1u8])]);
    let rows = [
        vec![],
        vec![None],
        vec![None, Some((half, -1i16))],
        vec![None, Some((same, -1))],
        vec![None, Some((same, 1))],
        vec![None, Some((third, -1))],
        vec![Some((half, -1)), None],
    ];
    assert_eq_agrees(&actor, &rows);
    assert_eq_agrees(&actor, &["", "a", "A", "ab"].map(String::from));
    assert_eq_agrees(&actor, &[[1u8, 2, 3], [1, 2, 4]]);
    assert_eq_agrees(&actor, &[0, -1, i128::MIN, 1 << 64]);
    assert_eq_agrees(&actor, &['a', 'é']);
    assert_eq_agrees(&actor, &[false, true]);
}

#[test]
fn floats_are_equal_as_in_rust() {
    let fixture = Fixture::new();
    let actor = ComparableRef::spawn(&fixture.enclave).unwrap();
    assert_eq_agrees(&actor, &[0.0, -0.0, 1.5, f64::NAN, f64::INFINITY]);
    assert_eq_agrees(&actor, &[vec![], vec![0.0], vec![-0.0], vec![f32::NAN], vec![0.0, 1.0]]);
}

/// The result of a graph, or `None` if its arithmetic halted it.
fn checked<T>(result: fastsgx_bundle::Result<T>) -> Option<T> {
    result.map_err(|error| assert_eq!(halt::<()>(Err(error)).0, Reason::Arithmetic)).ok()
}

type Operator<T> = for<'g> fn(Value<'g, T>, Value<'g, T>) -> Value<'g, T>;

fn assert_casts_agree<T, U>(actor: &ComparableRef, values: &[T])
where
    T: Integer + Debug,
    U: Integer + Debug + TryFrom<T>,
{
    let g = Builder::<ComparableRef>::new();
    let number = g.input::<T>();
    let graph = g.build(number, number.cast::<U>()).unwrap();
    for &number in values {
        assert_eq!(checked(graph.run(actor, number).wait()), U::try_from(number).ok());
    }
}

macro_rules! for_integers {
    ($($type:ty),*) => { for_integers!(@each [$($type),*] $($type),*); };
    (@each $all:tt $($type:ty),*) => {
        #[test]
        fn integers_compare_compute_and_convert_as_checked_rust_does() {
            let fixture = Fixture::new();
            let actor = ComparableRef::spawn(&fixture.enclave).unwrap();
            $(for_integers!(@one actor $all $type);)*
        }
    };
    (@one $actor:ident [$($target:ty),*] $type:ty) => {{
        let values = [<$type>::MIN, <$type>::MIN + 1, 0, 1, 7, !0, !2, <$type>::MAX];
        let operators: [(Operator<$type>, fn($type, $type) -> Option<$type>); 8] = [
            (|a, b| a + b, <$type>::checked_add),
            (|a, b| a - b, <$type>::checked_sub),
            (|a, b| a * b, <$type>::checked_mul),
            (|a, b| a / b, <$type>::checked_div),
            (|a, b| a % b, <$type>::checked_rem),
            (|a, b| a & b, |a, b| Some(a & b)),
            (|a, b| a | b, |a, b| Some(a | b)),
            (|a, b| a ^ b, |a, b| Some(a ^ b)),
        ];
        for (index, (in_graph, in_rust)) in operators.into_iter().enumerate() {
            let g = Builder::<ComparableRef>::new();
            let (a, b) = (g.input::<$type>(), g.input::<$type>());
            let graph = g.build((a, b), in_graph(a, b)).unwrap();
            for (&a, &b) in pairs(&values) {
                let result = checked(graph.run(&$actor, a, b).wait());
                assert_eq!(result, in_rust(a, b), "operator {index} on {a} and {b}");
            }
        }
        let g = Builder::<ComparableRef>::new();
        let (a, b) = (g.input::<$type>(), g.input::<$type>());
        let outputs = (a.eq(b), a.ne(b), a.lt(b), a.le(b), a.gt(b), a.ge(b));
        let graph = g.build((a, b), outputs).unwrap();
        for (&a, &b) in pairs(&values) {
            let expected = (a == b, a != b, a < b, a <= b, a > b, a >= b);
            assert_eq!(graph.run(&$actor, a, b).wait(), Ok(expected), "{a} and {b}");
        }
        $(assert_casts_agree::<$type, $target>(&$actor, &values);)*
    }};
}

for_integers!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

#[test]
fn booleans_combine_as_in_rust() {
    let (fixture, g) = (Fixture::new(), Builder::<ComparableRef>::new());
    let actor = ComparableRef::spawn(&fixture.enclave).unwrap();
    let (a, b) = (g.input::<bool>(), g.input::<bool>());
    let graph = g.build((a, b), (a & b, a | b, a ^ b, !a, a.and(|| b), a.or(|| b))).unwrap();
    for (&a, &b) in pairs(&[false, true]) {
        assert_eq!(graph.run(&actor, a, b).wait(), Ok((a & b, a | b, a ^ b, !a, a && b, a || b)));
    }
}
