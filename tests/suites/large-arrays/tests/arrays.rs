//! Large arguments and results on the default stack, at each level of optimization.

use large_arrays_enclave::pages::{digest, PAGE, SHEET, VOLUME};

fn pattern<const N: usize>(seed: usize) -> Box<[u8; N]> {
    Vec::from_iter((0..N).map(|index| ((index + seed) % 251) as u8)).try_into().unwrap()
}

/// The caller passes a megabyte by value, which a test's own stack could not take.
fn on_a_large_stack(test: fn()) {
    let _watchdog = test_helpers::watchdog();
    std::thread::Builder::new().stack_size(64 << 20).spawn(test).unwrap().join().unwrap();
}

macro_rules! tests {
    ($($level:ident: $enclave:ident),*) => {$(mod $level {
        use fastsgx::Failure::StackTooSmall;
        use fastsgx_bundle::Builder;
        use $enclave::pages::{DigestsRef, PagesRef, SheetsRef};
        use test_helpers::{block_on, failure, patient};

        use super::*;

        fn with_pages(test: impl FnOnce(&PagesRef)) {
            let (_watchdog, runtime) = (test_helpers::watchdog(), patient().build().unwrap());
            let enclave = runtime.load(&$enclave::ENCLAVE).unwrap();
            let pages = PagesRef::spawn(&enclave, *pattern(0), &[0; VOLUME]).unwrap().unwrap();
            assert_eq!(pages.ping().wait(), Ok(7));
            test(&pages);
            assert_eq!(pages.ping().wait(), Ok(7));
        }

        #[test]
        fn an_array_is_lent_whatever_its_length() {
            let volume = pattern(1);
            with_pages(|pages| assert_eq!(pages.lend(&volume).wait(), Ok(digest(&*volume))));
        }

        #[test]
        fn an_array_is_passed_and_returned_by_value() {
            with_pages(|pages| {
                let page = pattern(2);
                assert_eq!(pages.hold(*page).wait(), Ok(digest(&*page)));
                assert!(pages.echo(*page).wait().unwrap() == *page);
                pages.write(*page).tell().unwrap();
                assert_eq!(pages.read_as_a_caller().wait(), Ok(digest(&*page)));
            });
        }

        #[test]
        fn a_large_result_is_collected_in_every_way() {
            on_a_large_stack(|| with_pages(|pages| {
                assert!(block_on(pages.read()).unwrap() == *pattern(0));
                let mut call = pages.read();
                test_helpers::until("it is read", || call.try_wait().unwrap() == Some(*pattern(0)));
                drop(pages.read().start().unwrap());
            }));
        }

        #[test]
        fn a_modest_result_is_collected_in_every_way() {
            let (_watchdog, runtime) = (test_helpers::watchdog(), patient().build().unwrap());
            let sheets = SheetsRef::spawn(&runtime.load(&$enclave::ENCLAVE).unwrap()).unwrap();
            assert!(sheets.sheet(None).wait() == Ok(None));
            assert!(sheets.sheet(Some(1)).wait() == Ok(Some([1; SHEET])));
            assert!(block_on(sheets.sheet(Some(2))) == Ok(Some([2; SHEET])));
            let mut call = sheets.sheet(Some(3));
            test_helpers::until("it is read", || call.try_wait() == Ok(Some(Some([3; SHEET]))));
            assert_eq!(sheets.sheet_as_a_caller(4).wait(), Ok(Some(digest(&[4; SHEET]))));
        }

        #[test]
        fn an_array_is_passed_within_other_types() {
            with_pages(|pages| {
                let page = pattern(3);
                assert_eq!(pages.nested(Ok(Some((5, *page)))).wait(), Ok(digest(&*page) ^ 5));
                assert_eq!(pages.nested(Ok(None)).wait(), Ok(0));
                assert_eq!(pages.nested(Err(9)).wait(), Ok(9));
                let list = vec![*page, *pattern(4)];
                assert!(pages.list(list.clone()).wait().unwrap() == list);
            });
        }

        #[test]
        fn a_constructor_takes_arrays() {
            let runtime = patient().build().unwrap();
            let enclave = runtime.load(&$enclave::ENCLAVE).unwrap();
            let (page, volume) = (pattern(5), pattern(6));
            assert_eq!(PagesRef::spawn(&enclave, *page, &volume), Ok(Err(digest(&*volume))));
            let shelves = DigestsRef::spawn(&enclave, *page, &volume).unwrap();
            assert_eq!(shelves.digests().wait(), Ok((digest(&*page), digest(&*volume))));
        }

        #[test]
        fn a_memoized_method_takes_and_returns_arrays() {
            on_a_large_stack(|| with_pages(|pages| {
                let page = pattern(7);
                assert!(pages.memoized(*page, &pattern(8)).wait().unwrap() == *page);
            }));
        }

        #[test]
        fn a_graph_passes_arrays() {
            on_a_large_stack(|| with_pages(|pages| {
                let g = Builder::<PagesRef>::new();
                let (actor, page, volume) = (g.actor(), g.input::<[u8; PAGE]>(), g.input());
                actor.write(actor.echo(page));
                let nested = actor.nested(Ok(Some((5, *pattern(9)))));
                let list = actor.list(vec![*pattern(10)]);
                let outputs = (actor.hold(actor.read()), actor.lend(volume), nested, list);
                let graph = g.build((page, volume), outputs).unwrap();
                let (page, volume) = (pattern(11), pattern::<VOLUME>(12));
                let (held, lent, nested, list) = graph.run(pages, &*page, &*volume).wait().unwrap();
                assert_eq!((held, lent), (digest(&*page), digest(&*volume)));
                assert_eq!(nested, digest(&*pattern::<PAGE>(9)) ^ 5);
                assert!(list == [*pattern(10)]);
            }));
        }

        #[test]
        fn a_value_that_the_stack_cannot_take_is_refused() {
            on_a_large_stack(|| with_pages(|pages| {
                assert_eq!(failure(pages.take_volume(*pattern(0)).wait()), StackTooSmall);
                assert_eq!(failure(pages.take_volumes(vec![*pattern(0)]).wait()), StackTooSmall);
                assert_eq!(failure(pages.give_volume().wait().map(drop)), StackTooSmall);
            }));
        }
    })*};
}

tests!(
    unoptimized: large_arrays_unoptimized_enclave,
    as_in_development: large_arrays_enclave,
    optimized: large_arrays_optimized_enclave
);
