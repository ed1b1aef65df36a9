//! Random operations on a store and on plain vectors, which must agree.

use alloc::vec;
use alloc::vec::Vec;
use core::fmt::Debug;

use fastrand::Rng;
use fastsgx_suvm::bytemuck::cast_slice_mut;
use fastsgx_suvm::{Allocation, Error, Eviction, Pod, Result, Store, Vector};

pub fn any_store(random: &mut Rng) -> Result<Store> {
    let page = 1024 << random.u32(..6);
    let policies = [Eviction::Clock, Eviction::Frequency, Eviction::Fifo, Eviction::Random];
    Store::builder()
        .page_bytes(page)
        .unit_bytes((page >> random.u32(..5)).max(1024))
        .cache_bytes(page * random.usize(1..12))
        .eviction(policies[random.usize(..4)])
        .build()
}

/// Small as often as large.
fn size(random: &mut Rng, bits: u32) -> usize {
    let bits = random.u32(..=bits);
    random.usize(..=1 << bits)
}

fn values<T: Pod>(random: &mut Rng, len: usize) -> Vec<T> {
    let mut values = vec![T::zeroed(); len];
    random.fill(cast_slice_mut(&mut values));
    values
}

/// Where to start and how many to take, now and then past `len`.
fn range(random: &mut Rng, len: usize) -> (usize, usize) {
    let start = random.usize(..=len + len / 50 + 1);
    (start, size(random, 14).min(len.saturating_sub(start) + usize::from(random.u8(..20) == 0)))
}

pub fn run(store: &Store, random: &mut Rng, steps: usize) -> Result<()> {
    let mut allocations: Vec<(Allocation, Vec<u8>)> = Vec::new();
    let mut words = (store.vector::<u64>(0)?, Vec::new());
    let mut odd = (store.vector::<[u8; 100]>(0)?, Vec::new());
    for _ in 0..steps {
        match random.u8(..100) {
            0 => store.set_cache_bytes(store.page_bytes() * random.usize(8..24)),
            1..=20 => step_vector(&mut words.0, &mut words.1, random, 14)?,
            21..=40 => step_vector(&mut odd.0, &mut odd.1, random, 10)?,
            41..=60 if allocations.len() < 60 => {
                let len = size(random, 17);
                allocations.push(if random.bool() {
                    (store.alloc(len)?, vec![0; len])
                } else {
                    let bytes = values(random, len);
                    (store.alloc_from(&bytes)?, bytes)
                });
            }
            _ if allocations.is_empty() => {}
            41..=70 => {
                let (ours, plain) = allocations.swap_remove(random.usize(..allocations.len()));
                assert!(ours.to_vec()? == plain);
            }
            _ => {
                let which = random.usize(..allocations.len());
                let (ours, plain) = &mut allocations[which];
                step_allocation(ours, plain, random);
            }
        }
    }
    for (ours, plain) in &allocations {
        assert!(ours.to_vec()? == *plain);
    }
    assert_same(&words.0, &words.1)?;
    assert_same(&odd.0, &odd.1)
}

fn step_allocation(ours: &mut Allocation, plain: &mut [u8], random: &mut Rng) {
    let (start, len) = range(random, plain.len());
    let (mut bytes, kind) = (values(random, len), random.u8(..4));
    let result = match kind {
        0 => ours.read_at(start, &mut bytes),
        1 => ours.read_direct(start, &mut bytes),
        2 => ours.write_at(start, &bytes),
        _ => ours.write_direct(start, &bytes),
    };
    follow(result, plain.get_mut(start..start + len), &bytes, kind >= 2);
}

/// Checks a read against the plain vector, or repeats a write on it.
fn follow<T: Copy + Eq>(result: Result<()>, plain: Option<&mut [T]>, values: &[T], wrote: bool) {
    assert_eq!(result, if plain.is_some() { Ok(()) } else { Err(Error::OutOfRange) });
    match plain {
        Some(plain) if wrote => plain.copy_from_slice(values),
        Some(plain) => assert!(plain == values),
        None => {}
    }
}

fn step_vector<T: Pod + Eq + Debug>(
    ours: &mut Vector<T>,
    plain: &mut Vec<T>,
    random: &mut Rng,
    bits: u32,
) -> Result<()> {
    let (index, len) = range(random, plain.len());
    let (mut some, one) = (values::<T>(random, len), values::<T>(random, 1)[0]);
    let expected = plain.get(index).copied().ok_or(Error::OutOfRange);
    match random.u8(..13) {
        kind @ 0..=3 => {
            let result = match kind {
                0 => ours.read_at(index, &mut some),
                1 => ours.read_direct(index, &mut some),
                2 => ours.write_at(index, &some),
                _ => ours.write_direct(index, &some),
            };
            follow(result, plain.get_mut(index..index + len), &some, kind >= 2);
        }
        4 => assert_eq!(ours.get(index).map(|guard| *guard), expected),
        5 => assert_eq!(ours.read(index), expected),
        6 => {
            let result = ours.get_mut(index).map(|mut guard| *guard = one);
            follow(result, plain.get_mut(index..=index), &[one], true);
        }
        7 => follow(ours.write(index, one), plain.get_mut(index..=index), &[one], true),
        8 if expected.is_ok() => {
            let end = plain.len().min((index + 1).next_multiple_of(ours.page_len()));
            assert!(*ours.page(index)? == plain[index..end]);
            ours.page_mut(index)?.reverse();
            plain[index..end].reverse();
        }
        9 => {
            ours.push(one)?;
            plain.push(one);
        }
        10 => assert_eq!(ours.pop()?, plain.pop()),
        11 if plain.len() < 1 << bits => {
            ours.extend_from_slice(&some)?;
            plain.extend_from_slice(&some);
        }
        _ if random.u8(..4) == 0 => {
            let len = random.usize(..1 << bits);
            ours.resize(len)?;
            plain.resize(len, T::zeroed());
        }
        _ => {}
    }
    assert_eq!(ours.len(), plain.len());
    Ok(())
}

fn assert_same<T: Pod + Eq + Debug>(ours: &Vector<T>, plain: &[T]) -> Result<()> {
    let mut cursor = ours.cursor();
    for (index, value) in plain.iter().enumerate() {
        assert_eq!(cursor.get(index)?, value);
    }
    assert_eq!(cursor.get(plain.len()), Err(Error::OutOfRange));
    Ok(())
}
