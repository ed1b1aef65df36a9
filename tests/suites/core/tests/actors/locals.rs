//! Workers that race for a `fastsgx::local`.

use actors_enclave::LocalsRef;
use core_suite::ActorFixture;
use fastsgx::{Call, Cause, Error, Result};
use test_helpers::watchdog;

/// Makes `call` on two workers at once. The enclave must then unload, with no worker left waiting.
fn race<R>(call: fn(&LocalsRef) -> Call<R>) -> [Result<R>; 2] {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::new());
    fixture.enclave.set_workers(2..=2).unwrap();
    let actors = [(); 2].map(|()| LocalsRef::spawn(&fixture.enclave).unwrap());
    let started = [0, 1].map(|index| call(&actors[index]).start().unwrap());
    let results = started.map(Call::wait);
    let unloaded = fixture.enclave.unload();
    assert!(matches!(unloaded, Ok(()) | Err(fastsgx_host::Error::Panicked { .. })), "{unloaded:?}");
    drop(runtime);
    results
}

#[test]
fn the_value_is_built_once_and_its_default_can_ask_for_another() {
    assert_eq!(race(LocalsRef::build_slowly), [Ok(1), Ok(1)]);
}

#[test]
fn a_default_that_panics_or_needs_itself_leaves_no_worker_waiting() {
    for call in
        [LocalsRef::panic_in_default, LocalsRef::ask_for_itself, LocalsRef::ask_for_each_other]
    {
        let results = race(call);
        let panicked = |result: &Result<()>| {
            matches!(result, Err(Error::Disconnected { cause: Cause::Panicked, .. }))
        };
        assert!(results.iter().any(panicked), "{results:?}");
    }
}
