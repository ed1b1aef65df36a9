//! Behaviour that an enclave can check by itself.

use alloc::vec;
use alloc::vec::Vec;

use fastrand::Rng;
use fastsgx_suvm::{Allocation, Error, Eviction, Result, Store, Vector};

use crate::{cached, PAGE};

/// Calls a macro with the name of each scenario.
#[macro_export]
macro_rules! with_scenarios {
    ($receiver:ident) => {
        $receiver! {
            a_bad_setting_or_element_is_refused_by_name,
            a_range_that_does_not_fit_is_refused_and_changes_nothing,
            a_full_store_refuses_and_loses_nothing,
            a_cache_of_pinned_pages_refuses_a_guard_and_loses_nothing,
            a_leaked_shared_guard_keeps_only_its_frame,
            a_leaked_exclusive_guard_fails_only_its_page,
            freed_room_is_reused_by_any_size_and_shows_zeros,
            small_allocations_are_packed,
            only_dirty_units_are_written_back,
            direct_access_caches_nothing,
            the_cache_shrinks_and_grows_around_a_pinned_page,
            each_policy_keeps_what_it_says,
            a_cache_larger_than_the_heap_makes_do
        }
    };
}

macro_rules! list {
    ($($name:ident),*) => {
        /// Each scenario, and its name.
        pub const ALL: &[(&str, fn() -> Result<()>)] = &[$((stringify!($name), $name)),*];
    };
}
with_scenarios!(list);

type Page = [u64; PAGE / 8];

/// Pages that each hold their own number.
fn numbered(store: &Store, pages: usize) -> Result<Vector<Page>> {
    let mut vector = store.vector(0)?;
    (0..pages).try_for_each(|page| vector.push([page as u64; PAGE / 8]))?;
    Ok(vector)
}

fn check(vector: &Vector<Page>, pages: impl IntoIterator<Item = usize>) -> Result<()> {
    for page in pages {
        assert!(vector.read(page)? == [page as u64; PAGE / 8]);
    }
    Ok(())
}

fn a_bad_setting_or_element_is_refused_by_name() -> Result<()> {
    let names = |error, name| matches!(error, Some(Error::Invalid(rule)) if alloc::format!("{rule}").contains(name));
    for bytes in [0, 512, 3000, 512 << 10, usize::MAX] {
        assert!(names(cached(1).page_bytes(bytes).build().err(), "page_bytes"));
        assert!(names(cached(1).unit_bytes(bytes).build().err(), "unit_bytes"));
    }
    for bytes in [0, PAGE - 1, (64 << 30) + 1, usize::MAX] {
        assert!(names(cached(1).capacity_bytes(bytes).build().err(), "capacity_bytes"));
    }
    assert!(names(cached(0).build().err(), "cache_bytes"));
    let store = cached(1).build()?;
    assert!(names(store.vector::<()>(1).err(), "element"));
    assert!(names(store.vector::<[u8; PAGE + 1]>(1).err(), "element"));
    let largest = cached(64).page_bytes(256 << 10).build()?;
    assert!(largest.alloc_from(&[7; 5000])?.to_vec()? == [7; 5000]);
    Ok(())
}

fn a_range_that_does_not_fit_is_refused_and_changes_nothing() -> Result<()> {
    let store = cached(2).build()?;
    let (mut first, second) = (store.alloc_from(&[1; 16])?, store.alloc_from(&[2; 16])?);
    let mut vector = store.vector::<u8>(16)?;
    for offset in [15, 16, 17, usize::MAX - 1, usize::MAX] {
        let results = [
            first.write_at(offset, &[9; 2]),
            first.write_direct(offset, &[9; 2]),
            first.read_at(offset, &mut [0; 2]),
            first.read_direct(offset, &mut [0; 2]),
            vector.write_at(offset, &[9; 2]),
            vector.read_direct(offset, &mut [0; 2]),
            vector.get(offset.max(16)).map(drop),
            vector.page_mut(offset.max(16)).map(drop),
            vector.cursor().get(offset.max(16)).map(drop),
        ];
        assert_eq!(results, [Err(Error::OutOfRange); 9]);
    }
    assert!(first.to_vec()? == [1; 16] && second.to_vec()? == [2; 16]);
    assert!(*vector.page(0)? == [0; 16]);
    Ok(())
}

fn a_full_store_refuses_and_loses_nothing() -> Result<()> {
    let store = cached(4).capacity_bytes(600 * PAGE).build()?;
    let mut vector = numbered(&store, 599)?;
    for len in [PAGE + 1, 1 << 30, usize::MAX] {
        assert_eq!(store.alloc(len).err(), Some(Error::Full));
        assert_eq!(store.vector::<u64>(len).err(), Some(Error::Full));
        assert_eq!(vector.resize(len), Err(Error::Full));
    }
    assert_eq!(vector.extend_from_slice(&[[0; PAGE / 8]; 2]), Err(Error::Full));
    let last = store.alloc_from(b"last")?;
    assert_eq!(vector.push([0; PAGE / 8]), Err(Error::Full));
    assert_eq!((vector.len(), last.to_vec()?), (599, b"last".to_vec()));
    drop(last);
    vector.push([599; PAGE / 8])?;
    check(&vector, 0..600)
}

fn a_cache_of_pinned_pages_refuses_a_guard_and_loses_nothing() -> Result<()> {
    let store = cached(4).build()?;
    let (vector, mut other) = (numbered(&store, 8)?, numbered(&store, 2)?);
    let mut guards = (0..4).map(|page| vector.get(page)).collect::<Result<Vec<_>>>()?;
    assert_eq!(vector.get(4).err(), Some(Error::AllPinned));
    assert_eq!(other.get_mut(0).err(), Some(Error::AllPinned));
    // A pinned page can be pinned again, and a copy needs no frame.
    assert_eq!(vector.get(3)?[0], 3);
    other.write(1, [77; PAGE / 8])?;
    check(&vector, 0..8)?;
    assert!(guards.iter().map(|guard| guard[9]).eq(0..4));
    guards.pop();
    assert_eq!(vector.get(4)?[0], 4);
    assert_eq!(other.get(1)?[0], 77);
    Ok(())
}

fn a_leaked_shared_guard_keeps_only_its_frame() -> Result<()> {
    let store = cached(3).build()?;
    let mut vector = numbered(&store, 8)?;
    // The page is dirty when its guard is leaked.
    vector.get_mut(7)?[0] = 70;
    core::mem::forget(vector.get(7)?);
    vector.get_mut(7)?[1] = 71;
    core::mem::forget(vector.get(2)?);
    vector.write(2, [20; PAGE / 8])?;
    check(&vector, [0, 1, 3, 4, 5, 6])?;
    assert!(vector.read(7)?[..3] == [70, 71, 7] && vector.read(2)? == [20; PAGE / 8]);
    Ok(())
}

fn a_leaked_exclusive_guard_fails_only_its_page() -> Result<()> {
    let store = cached(3).build()?;
    let mut vector = numbered(&store, 8)?;
    core::mem::forget(vector.get_mut(7)?);
    assert_eq!(vector.get(7).err(), Some(Error::GuardLeaked));
    assert_eq!(vector.get_mut(7).err(), Some(Error::GuardLeaked));
    assert_eq!(vector.read(7).err(), Some(Error::GuardLeaked));
    assert_eq!(vector.write(7, [0; PAGE / 8]), Err(Error::GuardLeaked));
    check(&vector, 0..7)?;
    vector.truncate(7);
    vector.push([7; PAGE / 8])?;
    check(&vector, 0..8)
}

fn freed_room_is_reused_by_any_size_and_shows_zeros() -> Result<()> {
    let store = cached(8).capacity_bytes(8 << 20).build()?;
    let (ones, mut random) = (vec![0xff; 1 << 20], Rng::with_seed(1));
    for len in [200, 1 << 20, 3000, 40_000] {
        let mut all = Vec::from_iter((0..).map_while(|_| store.alloc_from(&ones[..len]).ok()));
        assert!(all.len() * len >= 7 << 20, "{} of {len}", all.len());
        // New slabs may be cut otherwise than those that were freed.
        let full = all.len() - all.len() / 100;
        all.retain(|_| random.bool());
        while all.len() < full {
            all.push(store.alloc(len)?);
            assert!(all[all.len() - 1].to_vec()?.iter().all(|&byte| byte == 0));
        }
    }
    let stats = store.stats();
    assert!(stats.used_bytes == 0 && stats.untrusted_bytes <= 4 << 20, "{stats:?}");
    // Free pages need not be neighbours.
    let mut pages = Vec::from_iter((0..).map_while(|_| store.vector::<u8>(1).ok()));
    pages.retain(|_| random.bool());
    store.alloc((8 << 20) - pages.len() * PAGE).map(drop)
}

fn small_allocations_are_packed() -> Result<()> {
    let store = cached(8).build()?;
    let all = (0..50_000u32).map(|i| store.alloc_from(&i.to_le_bytes()));
    let all = all.collect::<Result<Vec<_>>>()?;
    assert!(store.stats().used_bytes <= 16 * all.len() + 64 * PAGE);
    assert_eq!(size_of::<Allocation>(), 24);
    for (allocation, i) in all.iter().zip(0u32..) {
        assert_eq!(allocation.to_vec()?, i.to_le_bytes());
    }
    Ok(())
}

fn only_dirty_units_are_written_back() -> Result<()> {
    let store = cached(4).unit_bytes(1024).build()?;
    let mut vector = store.vector::<u64>(16 * PAGE / 8)?;
    let written_after_a_scan = |vector: &Vector<u64>| {
        (0..3 * vector.len()).for_each(|i| drop(vector.get(i % vector.len()).unwrap()));
        store.stats().units_written
    };
    assert_eq!(written_after_a_scan(&vector), 0);
    *vector.get_mut(130)? = 5;
    assert_eq!(written_after_a_scan(&vector), 1);
    vector.write_at(127, &[1, 2])?;
    assert_eq!(written_after_a_scan(&vector), 3);
    store.alloc_from(&[1; PAGE]).map(drop)?;
    assert_eq!(written_after_a_scan(&vector), 3, "a freed page is not written");
    assert_eq!((vector.read(128)?, vector.read(130)?), (2, 5));
    Ok(())
}

fn direct_access_caches_nothing() -> Result<()> {
    let store = cached(4).unit_bytes(1024).build()?;
    let (mut bytes, mut out) = (store.alloc(100 * PAGE)?, [0; 7]);
    bytes.write_direct(5 * PAGE + 1030, b"hello")?;
    bytes.read_direct(5 * PAGE + 1029, &mut out)?;
    assert_eq!(&out, b"\0hello\0");
    let stats = store.stats();
    assert_eq!((stats.cached_bytes, stats.misses, stats.units_written), (0, 0, 1));
    Ok(())
}

fn the_cache_shrinks_and_grows_around_a_pinned_page() -> Result<()> {
    let store = cached(300).build()?;
    let (vector, pages) = (numbered(&store, 300)?, || store.stats().cached_bytes / PAGE);
    let guard = vector.get(200)?;
    assert_eq!(pages(), 300);
    store.set_cache_bytes(10 * PAGE);
    check(&vector, 0..300)?;
    assert_eq!((pages(), guard[0]), (11, 200));
    drop(guard);
    check(&vector, 0..300)?;
    assert_eq!(pages(), 10);
    store.set_cache_bytes(usize::MAX);
    check(&vector, 0..300)?;
    let misses = store.stats().misses;
    check(&vector, 0..300)?;
    assert_eq!((pages(), store.stats().misses), (300, misses));
    Ok(())
}

fn each_policy_keeps_what_it_says() -> Result<()> {
    let misses = |eviction, pages: &[usize]| {
        let store = cached(16).eviction(eviction).build().unwrap();
        let vector = numbered(&store, 400).unwrap();
        let before = store.stats().misses;
        check(&vector, pages.iter().copied()).unwrap();
        store.stats().misses - before
    };
    let hot_page = Vec::from_iter((1..300).flat_map(|page| [0, page]));
    assert_eq!(misses(Eviction::Clock, &hot_page), 300);
    assert!(misses(Eviction::Fifo, &hot_page) > 310);

    let scans =
        (0..6).flat_map(|scan| [0; 8].into_iter().chain((1..=50).map(move |i| 50 * scan + i)));
    let scans = Vec::from_iter(scans);
    assert_eq!(misses(Eviction::Frequency, &scans), 301);
    assert_eq!(misses(Eviction::Clock, &scans), 306);

    let long_loop = Vec::from_iter((0..1000).map(|i| i % 20));
    assert_eq!(misses(Eviction::Clock, &long_loop), 1000);
    assert!(misses(Eviction::Random, &long_loop) < 700);
    Ok(())
}

/// In a real enclave, whose heap is 12 MiB, the cache runs it dry.
fn a_cache_larger_than_the_heap_makes_do() -> Result<()> {
    let store = cached(5000).build()?;
    let mut vector = store.vector::<Page>(5000)?;
    for page in 0..5000 {
        vector.get_mut(page)?.fill(page as u64);
    }
    check(&vector, 0..5000)
}
