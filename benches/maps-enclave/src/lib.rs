//! An enclave that holds a map, or only its keys, or only its values. Its first message says which.
//! The state belongs to the worker, so give each load one worker.
//!
//! Split in two, a get goes from the caller to the keys, on to the values, and straight back to the
//! caller. The host relays nothing.
//!
//! Keys and values travel as plain messages, which the host can read and forge. A malformed request
//! ends the worker with an error, which the host gets when it joins the worker.

#![no_std]

extern crate alloc;

pub mod protocol;

use alloc::boxed::Box;
use alloc::vec::Vec;

use fastsgx::{Address, Buffer, Error, Filter, Result, Worker};
use maps_structures::{HashMap, Map, TreeMap};

use protocol::*;

fastsgx::enclave! { start: start }

fn start(worker: &mut Worker) -> Result<()> {
    loop {
        let role = worker.recv(Filter::ANY)?;
        let tree = role.word == Structure::Tree as u64;
        return match role.id {
            HOLD_BOTH if tree => hold_both(worker, TreeMap::default()),
            HOLD_BOTH => hold_both(worker, HashMap::default()),
            HOLD_KEYS if tree => hold_keys(worker, TreeMap::default(), address_in(&role.bytes)?),
            HOLD_KEYS => hold_keys(worker, HashMap::default(), address_in(&role.bytes)?),
            HOLD_VALUES => hold_values(worker),
            _ => continue,
        };
    }
}

fn hold_both(worker: &mut Worker, mut map: impl Map<Box<Value>>) -> Result<()> {
    loop {
        let request = worker.recv(Filter::ANY)?;
        let key = request.word;
        match request.id {
            PUT => match map.get_mut(key) {
                Some(value) => request.bytes.read_at(0, &mut value[..])?,
                None => drop(map.insert(key, value_in(&request.bytes)?)),
            },
            GET => answer(worker, request.from, map.get(key).map(Box::as_ref)),
            FLUSH => drop(worker.send(request.from, FLUSHED, 0)),
            _ => {}
        }
    }
}

/// Maps each key to a slot in the enclave at `values`.
fn hold_keys(worker: &mut Worker, mut slots: impl Map<u64>, values: Address) -> Result<()> {
    let mut used = 0;
    loop {
        let request = worker.recv(Filter::ANY)?;
        let (key, caller) = (request.word, request.from.to_bytes());
        match (request.id, slots.get(key).copied()) {
            // The buffer moves on as it is: this enclave never copies a value.
            (PUT, Some(slot)) => worker.send(values, PUT, (slot, request.bytes))?,
            (PUT, None) => {
                slots.insert(key, used);
                worker.send(values, PUT, (used, request.bytes))?;
                used += 1;
            }
            (GET, Some(slot)) => worker.send(values, GET, (slot, &caller))?,
            (GET, None) => answer(worker, request.from, None),
            (FLUSH, _) => worker.send(values, FLUSH, &caller)?,
            _ => {}
        }
    }
}

fn hold_values(worker: &mut Worker) -> Result<()> {
    let mut values: Vec<Box<Value>> = Vec::new();
    loop {
        let request = worker.recv(Filter::ANY)?;
        let slot = request.word as usize;
        match request.id {
            PUT if slot == values.len() => values.push(value_in(&request.bytes)?),
            PUT => {
                let value = values.get_mut(slot).ok_or(Error::OutOfRange)?;
                request.bytes.read_at(0, &mut value[..])?;
            }
            GET => answer(worker, address_in(&request.bytes)?, values.get(slot).map(Box::as_ref)),
            FLUSH => drop(worker.send(address_in(&request.bytes)?, FLUSHED, 0)),
            _ => {}
        }
    }
}

/// A caller that has gone is no reason to stop serving, so a failed answer is ignored.
fn answer(worker: &mut Worker, caller: Address, value: Option<&Value>) {
    match value {
        Some(value) => worker.send(caller, FOUND, value).ok(),
        None => worker.send(caller, MISSING, 0).ok(),
    };
}

fn value_in(bytes: &Buffer) -> Result<Box<Value>> {
    let mut value = Box::new([0; VALUE_BYTES]);
    bytes.read_at(0, &mut value[..])?;
    Ok(value)
}

fn address_in(bytes: &Buffer) -> Result<Address> {
    let mut address = [0; 16];
    bytes.read_at(0, &mut address)?;
    Ok(Address::from_bytes(address))
}
