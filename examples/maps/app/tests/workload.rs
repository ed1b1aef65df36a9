//! The workload passes on the real maps, and fails on faulty ones.

use std::collections::BTreeMap;
use std::process::Command;

use fastsgx_host::Runtime;
use maps::{EnclaveMap, Layout, Result, Store, Structure, Value, Workload, WrongAnswer};

#[test]
fn every_map_answers_correctly_at_every_ratio() -> Result<()> {
    let runtime = Runtime::from_env()?;
    for layout in [Layout::OneEnclave, Layout::TwoEnclaves] {
        for structure in [Structure::Hash, Structure::Tree] {
            let mut map = EnclaveMap::load(&runtime, structure, layout)?;
            let mut workload = Workload::fill(&mut map, 300)?;
            for gets in maps::GET_PERCENTS {
                assert_eq!(workload.run(&mut map, 300, gets)?.operations, 300);
            }
            map.unload()?;
        }
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    FlipsTheLastBit,
    ForgetsKeys,
    IgnoresPuts,
}

/// A plain map that can be given a fault. It also checks that every value is aligned.
#[derive(Default)]
struct Faulty {
    map: BTreeMap<u64, Value>,
    fault: Option<Fault>,
}

impl Store for Faulty {
    fn put(&mut self, key: u64, value: &Value) -> Result<()> {
        assert_eq!(value.as_ptr() as usize % maps::VALUE_ALIGNMENT, 0);
        if self.fault != Some(Fault::IgnoresPuts) {
            self.map.insert(key, *value);
        }
        Ok(())
    }

    fn get(&mut self, key: u64, value: &mut Value) -> Result<bool> {
        assert_eq!(value.as_ptr() as usize % maps::VALUE_ALIGNMENT, 0);
        let Some(found) = self.map.get(&key) else { return Ok(false) };
        *value = *found;
        value[maps::VALUE_BYTES - 1] ^= u8::from(self.fault == Some(Fault::FlipsTheLastBit));
        Ok(self.fault != Some(Fault::ForgetsKeys))
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn transitions(&self) -> u64 {
        0
    }
}

#[test]
fn a_wrong_answer_is_caught_even_with_no_gets() -> Result<()> {
    let cases = [(Fault::FlipsTheLastBit, 100), (Fault::ForgetsKeys, 100), (Fault::IgnoresPuts, 0)];
    for (fault, gets) in cases {
        let mut store = Faulty::default();
        let mut workload = Workload::fill(&mut store, 50)?;
        workload.run(&mut store, 50, gets)?;
        store.fault = Some(fault);
        let error = workload.run(&mut store, 50, gets).expect_err("the fault must be noticed");
        assert!(error.is::<WrongAnswer>(), "{fault:?}: {error}");
    }
    Ok(())
}

#[test]
fn the_program_exits_non_zero_on_an_error() -> Result<()> {
    let output = Command::new(env!("CARGO_BIN_EXE_maps")).env("SGX_MODE", "nonsense").output()?;
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stderr)?.contains("nonsense"));
    Ok(())
}
