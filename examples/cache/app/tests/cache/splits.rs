//! How the bytes are split between reads and writes changes nothing.

use cache_core::Session;
use fastrand::Rng;

use crate::direct::{ask, capacity, converse, feed, store};
use crate::script::Script;

/// Requests that leave their connection open, end to end.
fn requests(seed: u64, binary: bool, large: bool, count: usize) -> Vec<u8> {
    let (mut script, mut scratch) = (Script::new(seed, large), store(1 << 16, false).0);
    let all = std::iter::repeat_with(|| script.request(binary));
    let open = all.filter(|request| converse(&mut scratch, request, || usize::MAX).1);
    open.take(count).flatten().collect()
}

#[test]
fn requests_that_are_split_at_any_byte_get_the_same_replies() {
    for (seed, binary) in (0..8).zip([false, true].into_iter().cycle()) {
        let input = requests(seed, binary, false, 25);
        let replies = |first: usize| {
            let mut pieces = [first].into_iter();
            converse(&mut store(1 << 16, false).0, &input, || pieces.next().unwrap_or(usize::MAX))
        };
        let whole = replies(usize::MAX);
        assert!(whole.1 && whole.0.len() > 100);
        (1..input.len()).for_each(|at| assert!(replies(at) == whole, "seed {seed}, byte {at}"));
    }
}

#[test]
fn any_pieces_get_the_same_replies_wherever_the_values_are() {
    for (seed, binary) in (0..4).zip([false, true].into_iter().cycle()) {
        let (input, mut rng) = (requests(seed, binary, true, 1500), Rng::with_seed(seed));
        let whole = converse(&mut store(16 << 20, false).0, &input, || usize::MAX);
        for (apart, most) in [(false, 100), (true, 100), (true, 20_000)] {
            let split = converse(&mut store(16 << 20, apart).0, &input, || rng.usize(1..most));
            assert!(split == whole, "seed {seed}, apart: {apart}, pieces under {most}");
        }
    }
}

#[test]
fn a_full_store_answers_alike_byte_by_byte_and_a_client_that_leaves_anywhere_leaks_nothing() {
    for (binary, apart) in [(false, false), (false, true), (true, false), (true, true)] {
        let (input, small) = (requests(9, binary, false, 1500), || store(3000, apart).0);
        let (mut used, whole) = (small(), converse(&mut small(), &input, || usize::MAX));
        assert!(converse(&mut used, &input, || 1) == whole);
        for end in 0..3000 {
            converse(&mut used, &input[..end], || usize::MAX);
        }
        for len in [1, 200] {
            assert_eq!(capacity(&mut used, len), capacity(&mut small(), len));
        }
    }
}

#[test]
fn a_long_retrieval_gets_the_replies_of_its_keys_in_any_pieces() {
    let (store, mut rng) = (&mut store(1 << 20, false).0, Rng::with_seed(5));
    let keys = Vec::from_iter((1..=250).map(|len| "k".repeat(len)));
    keys.iter().step_by(2).for_each(|key| _ = ask(store, &format!("set {key} 0 0 1\r\nv\r\n")));
    let too_long = "k".repeat(40_000);
    for count in (0..40).map(|round| 100 + 10 * round) {
        let wanted = Vec::from_iter((0..count).map(|_| &*keys[rng.usize(..keys.len())]));
        let one = |key| ask(store, &format!("get {key}\r\n")).replace("END\r\n", "");
        let values = String::from_iter(wanted.iter().map(one));
        let line = format!("get {}", wanted.join(" "));
        let input = format!("{line}\r\n{line} {too_long} k\r\n{line}  \n");
        let expected = format!(
            "{values}END\r\n{values}CLIENT_ERROR bad command line format\r\n{values}END\r\n"
        );
        for most in [100, 20_000, usize::MAX] {
            let (replies, open) = converse(store, input.as_bytes(), || rng.usize(1..most));
            assert!(open && replies == expected.as_bytes(), "{count} keys, pieces under {most}");
        }
    }
}

#[test]
fn long_lines_are_refused_past_their_limits_and_give_their_memory_back() {
    const REFUSED: &str = "SERVER_ERROR out of memory reading request\r\n";
    let store = &mut store(1 << 20, false).0;
    let line = |keys: usize| format!("get{}", format!(" {:0250}", 0).repeat(keys));
    let (largest, medium) = (line(130_000), line(10_000) + "\r\n");
    assert_eq!(ask(store, &(line(140_000) + "\r\nget k\r\n")), format!("{REFUSED}END\r\n"));
    let [mut first, second] = [(); 2].map(|()| {
        assert_eq!(ask(store, &medium), "END\r\n");
        let mut session = Session::open(store).unwrap();
        assert_eq!(feed(store, &mut session, largest.as_bytes(), || usize::MAX), (vec![], true));
        session
    });
    assert_eq!(ask(store, &medium), REFUSED);
    assert_eq!(ask(store, &(line(60) + "\r\n")), "END\r\n");
    second.close(store);
    assert_eq!(ask(store, &(largest + "\r\n")), "END\r\n");
    assert_eq!(feed(store, &mut first, b"\r\n", || usize::MAX).0, b"END\r\n");
}
