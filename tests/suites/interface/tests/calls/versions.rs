//! Callers that were built from another edition of an interface.

use fastsgx::__private::testing::method_id;
use fastsgx::{Failure::*, Handle};
use interface_enclave::buffered::{Event, Json};
use interface_enclave::names::NamesRef;
use interface_enclave::shapes::ShapesRef;
use interface_suite::{encoded, failed, load, method};
use test_helpers::{assert_says, watchdog};

mod older {
    /// Fewer methods in another order, with other paths to types, and another name for a lone argument.
    #[fastsgx::interface(path = "interface_enclave::names::Names")]
    pub trait Names {
        async fn stop(&mut self, amount: core::primitive::u64) -> u64;
        async fn id(&self) -> u64;
        async fn new(
            place: u64,
            error: &str,
            _reader: u64,
        ) -> ::std::result::Result<Self, std::string::String>;
    }
}

mod altered {
    #[fastsgx::interface(path = "interface_enclave::names::Names")]
    pub trait Names {
        fn new(id: u32) -> Self;
        async fn id(&self) -> i64;
        async fn stop(&mut self, by: u32) -> u64;
        async fn absent(&self);
    }
}

mod second {
    #[fastsgx::interface(path = "interface_enclave::names::Names", version = 2)]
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

/// Signed enclaves outlive the hosts built with them. The C xxHash library gave these numbers, from
/// each trait's path and the text in the comments.
#[test]
fn ids_never_change() {
    let (names, shapes) = (NamesRef::INTERFACE, ShapesRef::INTERFACE);
    assert_eq!(names.id().0, 0xdfc9_77ac_1fc6_dced);
    // 1:new(&;u64,&str,u64)->Result<Self,String> and place,error,reader
    assert_eq!(names.constructor.id.0, 0xaf02_998c_cbd0_0bf3);
    // 1:stop(&mut;u64)->u64
    assert_eq!(method::<NamesRef>("stop").id.0, 0xe8ca_35a1_d1d1_d87d);
    // 2:id(&;)->u64
    assert_eq!(method::<second::NamesRef>("id").id.0, 0xb76c_4add_f9f6_4980);
    // 1:default(&;)->()
    assert_eq!(shapes.constructor.id.0, 0x6893_ed6b_3e08_e7cf);
}

/// As above, for what is learned at run time. These numbers are recorded from this implementation.
#[test]
fn the_digests_of_shapes_and_values_never_change() {
    let id = |name| method_id(method::<ShapesRef>(name)).unwrap().0;
    assert_eq!(
        ["record", "nested", "handles"].map(id),
        [0x0640_b72b_f1f5_c11c, 0xa9a3_282a_ef72_774f, 0xcef9_a7b4_658b_057b]
    );
    let note = Event::Note { text: Some(None), rest: [("key".into(), Json::Number(-1))].into() };
    assert_eq!(encoded(&note)[1..9], 0x363a_c234_95c1_ee80_u64.to_le_bytes());
}
