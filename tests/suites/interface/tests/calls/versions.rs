//! Callers that were built from another edition of an interface.

use fastsgx::{Failure::*, Handle};
use interface_enclave::names::NamesRef;
use interface_enclave::shapes::ShapesRef;
use interface_suite::{failed, load, method};
use test_helpers::{assert_says, watchdog};

mod older {
    /// Fewer methods in another order, with other argument names and paths.
    #[fastsgx::interface]
    pub trait Names {
        async fn stop(&mut self, amount: core::primitive::u64) -> u64;
        async fn id(&self) -> u64;
        async fn new(a: u64, b: &str, c: u64) -> ::std::result::Result<Self, std::string::String>;
    }
}

mod altered {
    #[fastsgx::interface]
    pub trait Names {
        fn new(id: u32) -> Self;
        async fn id(&self) -> i64;
        async fn stop(&mut self, by: u32) -> u64;
        async fn absent(&self);
    }
}

mod second {
    #[fastsgx::interface(version = 2)]
    pub trait Names {
        async fn new(place: u64, error: &str, reader: u64) -> Result<Self, String>;
        async fn id(&self) -> u64;
    }
}

#[fastsgx::interface]
trait Unlisted {}

#[test]
fn adding_and_reordering_methods_keeps_old_callers_working() {
    let (_watchdog, (_runtime, enclave)) = (watchdog(), load());
    let names = older::NamesRef::spawn(&enclave, 1, "", 2).unwrap().unwrap();
    assert_eq!((names.stop(4).wait(), names.id().wait()), (Ok(7), Ok(7)));
    assert_eq!(older::NamesRef::lookup(&enclave).unwrap().id().wait(), Ok(0));
}

#[test]
fn another_signature_or_an_unknown_method_fails_that_call_and_names_the_interface() {
    let (_watchdog, (_runtime, enclave)) = (watchdog(), load());
    assert_eq!(altered::NamesRef::spawn(&enclave, 1), Err(failed("Names", "spawn", Mismatch)));
    let names = altered::NamesRef::lookup(&enclave).unwrap();
    assert_eq!(names.id().wait(), Err(failed("Names", "id", Mismatch)));
    assert_eq!(names.stop(1).wait(), Err(failed("Names", "stop", Mismatch)));
    assert_says(names.absent().wait().unwrap_err(), &["Names", "absent", "signature"]);
    assert_eq!(NamesRef::lookup(&enclave).unwrap().id().wait(), Ok(0));
}

#[test]
fn another_version_fails_a_spawn_a_lookup_and_a_call() {
    let (_watchdog, (_runtime, enclave)) = (watchdog(), load());
    let spawned = second::NamesRef::spawn(&enclave, 1, "", 2);
    assert_eq!(spawned, Err(failed("Names", "spawn", Mismatch)));
    assert_eq!(second::NamesRef::lookup(&enclave), Err(failed("Names", "lookup", Mismatch)));
    let first = NamesRef::lookup(&enclave).unwrap();
    let second = second::NamesRef::__from_actor_ref(first.__actor_ref().clone());
    assert_eq!(second.id().wait(), Err(failed("Names", "id", Mismatch)));
    assert_eq!(first.id().wait(), Ok(0));
}

#[test]
fn only_what_is_listed_is_spawned_and_only_what_is_served_is_found() {
    let (_watchdog, (_runtime, enclave)) = (watchdog(), load());
    assert_eq!(UnlistedRef::spawn(&enclave), Err(failed("Unlisted", "spawn", NotFound)));
    let _spawned = ShapesRef::spawn(&enclave).unwrap();
    assert_eq!(ShapesRef::lookup(&enclave), Err(failed("Shapes", "lookup", NotFound)));
}

/// Signed enclaves outlive the hosts built with them. Each number is the FNV-1a of its comment.
#[test]
fn ids_never_change() {
    let (names, shapes) = (NamesRef::INTERFACE, ShapesRef::INTERFACE);
    // Names
    assert_eq!(names.id.0, 0x6c10_1066_6198_f7af);
    // Names@1::new(&;u64,&str,u64)->Result<Self,String>
    assert_eq!(names.constructor.id.0, 0xf72d_e1c8_4e76_943a);
    // Names@1::stop(&mut;u64)->u64
    assert_eq!(method::<NamesRef>("stop").id.0, 0xde85_5776_64d5_1b9b);
    // Names@2::id(&;)->u64
    assert_eq!(method::<second::NamesRef>("id").id.0, 0x459d_6cb0_f37d_f1ea);
    // Shapes@1::
    assert_eq!(shapes.constructor.id.0, 0x9d23_74cb_ea98_62a0);
    // Shapes@1::long_arrays(&;[u8;65],&[u8;5000])->([u8;65],[u8;5000])
    assert_eq!(method::<ShapesRef>("long_arrays").id.0, 0xc022_fa1f_23ae_a2bf);
}
