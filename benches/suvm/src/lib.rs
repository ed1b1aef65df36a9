//! The enclave of the paging benchmarks: a store, and what it is compared with.

#![no_std]

extern crate alloc;

mod cipher;
mod order;

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::array;

use fastsgx_suvm::{Builder, Result, Store, Vector};

use cipher::Sealed;
use order::Order;

const PAGE: usize = 4096;
/// A store's cache by default.
const CACHE: usize = 8 << 20;
const RECORD: usize = 1024;
const WORDS: usize = RECORD / 8;

type Record = [u64; WORDS];
/// Makes that many trips, and returns how many were right.
type Trips = Box<dyn FnMut(u64) -> u64 + Send + Sync>;

/// One contestant, with its data.
#[fastsgx::interface]
pub trait Reader {
    /// Sets up the contestant called `kind`, with `bytes` of data.
    fn open(kind: &str, bytes: usize) -> Self;
    /// Makes `trips` trips, and returns how many were right.
    async fn run(&mut self, trips: u64) -> u64;
}

/// Weighs a store.
#[fastsgx::interface]
pub trait Footprint {
    /// The bookkeeping for `count` allocations of `len` bytes, behind a full cache a fifth as large.
    async fn bookkeeping(&self, count: usize, len: usize) -> usize;
}

fn record(number: usize) -> Record {
    array::from_fn(|word| (number + word) as u64)
}

/// Reads every word.
#[inline(always)]
fn is_record(record: &Record, number: usize) -> bool {
    let sum = record.iter().fold(0u64, |sum, &word| sum.wrapping_add(word));
    sum == (WORDS * number + WORDS * (WORDS - 1) / 2) as u64
}

/// Trips that each visit the next of `count` things.
fn visiting(count: usize, mut visit: impl FnMut(usize) -> bool + Send + Sync + 'static) -> Trips {
    let mut order = Order::new(count);
    Box::new(move |trips| (0..trips).map(|_| u64::from(visit(order.step()))).sum())
}

/// Makes trips that visit `count` things in order, and returns how many were right.
fn scan(trips: u64, count: usize, mut visit: impl FnMut(usize) -> bool) -> u64 {
    (0..count).cycle().take(trips as usize).map(|number| u64::from(visit(number))).sum()
}

fn records(bytes: usize, settings: Builder) -> Result<(Store, Vector<Record>)> {
    let store = settings.capacity_bytes(bytes).build()?;
    let mut records = store.vector(bytes / RECORD)?;
    (0..records.len()).try_for_each(|number| records.write(number, record(number)))?;
    Ok((store, records))
}

/// Counts no trip as right unless each made `each` misses.
fn missing(store: Store, each: u64, mut inner: Trips) -> Trips {
    Box::new(move |trips| {
        let (before, right) = (store.stats().misses, inner(trips));
        right * u64::from(store.stats().misses - before == each * trips)
    })
}

fn contestant(kind: &str, bytes: usize) -> Result<Trips> {
    let (count, pages, per_page) = (bytes / RECORD, bytes / PAGE, PAGE / RECORD);
    match kind {
        "slice" => {
            let records = Vec::from_iter((0..count).map(record));
            return Ok(visiting(count, move |number| is_record(&records[number], number)));
        }
        "hit" => {
            let (store, records) = records(bytes, Store::builder().cache_bytes(bytes))?;
            let visit = move |number| records.get(number).is_ok_and(|it| is_record(&it, number));
            return Ok(missing(store, 0, visiting(count, visit)));
        }
        "slice_scan" => {
            let records = Vec::from_iter((0..count).map(record));
            return Ok(Box::new(move |trips| scan(trips, count, |it| is_record(&records[it], it))));
        }
        "hit_scan" => {
            let (store, records) = records(bytes, Store::builder().cache_bytes(bytes))?;
            let trips = move |trips| {
                let mut cursor = records.cursor();
                scan(trips, count, |it| cursor.get(it).is_ok_and(|record| is_record(record, it)))
            };
            return Ok(missing(store, 0, Box::new(trips)));
        }
        "cipher" => {
            let mut sealed = Sealed::new(pages, |page| (page * per_page) as u64)?;
            let visit = move |page| sealed.open(page) == Some((page * per_page) as u64);
            return Ok(visiting(pages, visit));
        }
        _ => {}
    }
    let settings = Store::builder().cache_bytes(CACHE.min(bytes / 10));
    let settings = if kind == "direct" { settings.unit_bytes(RECORD) } else { settings };
    let (store, mut records) = records(bytes, settings)?;
    let (each, mut trips) = match kind {
        "miss" => {
            let first = move |number| records.get(number).is_ok_and(|it| it[0] == number as u64);
            (1, visiting(pages, move |page| first(page * per_page)))
        }
        "miss_dirty" => {
            let mut first =
                move |number| records.page_mut(number).is_ok_and(|it| it[0][0] == number as u64);
            (1, visiting(pages, move |page| first(page * per_page)))
        }
        _ => {
            let mut out = [record(0)];
            let visit = move |number| {
                records.read_direct(number, &mut out).is_ok() && out[0][0] == number as u64
            };
            (0, visiting(count, visit))
        }
    };
    // One lap replaces what filling left in the cache.
    trips(pages as u64);
    Ok(missing(store, each, trips))
}

struct Contestant(Trips);

impl Reader for Contestant {
    fn open(kind: &str, bytes: usize) -> Self {
        Self(contestant(kind, bytes).expect("the region and the heap have room"))
    }

    async fn run(&mut self, trips: u64) -> u64 {
        self.0(trips)
    }
}

#[derive(Default)]
struct Measurer;

impl Footprint for Measurer {
    async fn bookkeeping(&self, count: usize, len: usize) -> usize {
        let measure = || {
            let store = Store::builder().cache_bytes(count * len / 5).build()?;
            let mut all = Vec::with_capacity(count);
            for _ in 0..count {
                let mut allocation = store.alloc(len)?;
                (0..len).step_by(PAGE).try_for_each(|at| allocation.write_at(at, &[1]))?;
                all.push(allocation);
            }
            Result::<_>::Ok(store.stats().bookkeeping_bytes)
        };
        measure().expect("the region and the heap have room")
    }
}

fastsgx::enclave! { actors: [Contestant as Reader, Measurer as Footprint] }
