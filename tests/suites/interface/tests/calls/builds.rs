//! Two builds of one interface whose types differ, and two traits of one name.

use std::fmt::Debug;

use fastsgx::Failure::{self, *};
use fastsgx::{Error, Handle, Result};
use interface_suite::failed;
use test_helpers::{assert_says, patient, watchdog};

/// One build: these types, and an interface that has the same path in each.
macro_rules! build {
    ($module:ident, ($first:ident, $second:ident), $key:literal, $id:ty, $($type:item)*) => {
        mod $module {
            $(#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)] $type)*

            #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
            pub struct Batch(pub Vec<(Name, Option<Amount>)>);

            #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
            pub struct Name(pub String);

            pub const KEY: usize = $key;
            pub type Id = $id;

            /// Each method counts itself.
            #[fastsgx::interface(path = "bank::Bank")]
            pub trait Bank {
                async fn served(&mut self) -> u32;
                async fn reordered(&mut self, _it: Transfer) { self.served().await; }
                async fn retyped(&mut self, _it: Amount) { self.served().await; }
                async fn nested(&mut self, _it: Batch) { self.served().await; }
                async fn inserted(&mut self, _it: Op) { self.served().await; }
                async fn swapped(&mut self, $first: u32, $second: u32) { let _ = ($first, $second, self.served().await); }
                async fn relabelled(&mut self, $first: u32, $second: u64) { let _ = ($first, $second, self.served().await); }
                async fn wrapped(&mut self, _it: Id) { self.served().await; }
                async fn resized(&mut self, _it: [u8; KEY]) { self.served().await; }
                async fn result(&mut self) -> Option<Amount> { self.served().await; None }
                async fn unchanged(&mut self, it: Name) -> Name { it }
                async fn tagged(&mut self, it: Tagged) -> String { format!("{it:?}") }
            }

            impl Bank for u32 {
                async fn served(&mut self) -> u32 {
                    std::mem::replace(self, *self + 1)
                }
            }
        }
    };
}

build! {
    old, (from, to), 32, u32,
    pub struct Transfer { pub from: u32, pub to: u32 }
    pub struct Amount { pub cents: u64 }
    pub enum Op { Keep, Erase }
    #[serde(tag = "kind")]
    pub enum Tagged {
        Reordered { from: u32, to: u32 },
        Retyped { cents: u64 },
        Grown { cents: u64 },
        Sorted { items: std::collections::BTreeSet<u32> },
        #[serde(other)]
        Other,
    }
}

build! {
    new, (to, from), 16, std::num::NonZeroU32,
    pub struct Transfer { pub to: u32, pub from: u32 }
    pub struct Amount { pub cents: i64 }
    pub enum Op { Archive, Keep, Erase }
    #[serde(tag = "kind")]
    pub enum Tagged {
        Reordered { to: u32, from: u32 },
        Retyped { cents: i64 },
        Grown { cents: u64, currency: String },
        Sorted { items: Vec<u32> },
        Inserted,
    }
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T>, with: Failure, words: &[&str]) {
    let error = result.unwrap_err();
    assert!(matches!(error, Error::Call { failure, .. } if failure == with), "{error}");
    assert_says(error, words);
}

fn with_banks(test: impl FnOnce(new::BankRef)) {
    let (_dog, runtime) = (watchdog(), patient().build().unwrap());
    let _served = old::BankRef::serve(&runtime, 0).unwrap();
    test(new::BankRef::lookup(&runtime).unwrap());
}

#[test]
fn a_changed_type_is_refused_by_name_before_the_handler_runs() {
    use new::*;
    with_banks(|bank| {
        let refused = |result, name| assert_refused(result, TypeMismatch, &["Bank", name]);
        refused(bank.reordered(Transfer { from: 1, to: 2 }).wait(), "Transfer");
        refused(bank.retyped(Amount { cents: 100 }).wait(), "Amount");
        refused(bank.nested(Batch(vec![])).wait(), "Batch");
        refused(bank.inserted(Op::Keep).wait(), "Op");
        refused(bank.swapped(2, 1).wait(), "swapped(to: u32, from: u32)");
        refused(bank.relabelled(2, 1).wait(), "relabelled(to: u32, from: u64)");
        refused(bank.wrapped(Id::MAX).wait(), "Id");
        refused(bank.resized([0; KEY]).wait(), "[u8;KEY]");
        refused(bank.result().wait().map(drop), "Option<Amount>");
        assert_eq!(bank.served().wait(), Ok(0));
        assert_eq!(bank.unchanged(Name("a".into())).wait(), Ok(Name("a".into())));
    });
}

#[test]
fn a_changed_type_that_has_no_shape_arrives_right_or_is_refused_by_name() {
    use new::Tagged::*;
    with_banks(|bank| {
        let arrived = bank.tagged(Reordered { from: 1, to: 2 }).wait();
        assert_eq!(arrived.unwrap(), "Reordered { from: 1, to: 2 }");
        let grown = Grown { cents: 1, currency: "EUR".into() };
        for changed in [Retyped { cents: 1 }, grown, Sorted { items: vec![3, 1, 2] }, Inserted] {
            assert_refused(bank.tagged(changed).wait(), NotPreserved, &["Tagged"]);
        }
    });
}

mod swapped {
    /// As in the enclave, but for the order of its arguments of one type.
    #[fastsgx::interface(path = "interface_enclave::names::Names")]
    pub trait Names {
        async fn new(reader: u64, error: &str, place: u64) -> Result<Self, String>;
    }
}

#[test]
fn a_constructor_with_swapped_arguments_is_refused() {
    let (_dog, (_runtime, enclave)) = (watchdog(), interface_suite::load());
    assert_refused(swapped::NamesRef::spawn(&enclave, 1, "", 2), TypeMismatch, &["reader: u64"]);
}

/// A trait `Names` with the signatures of the enclave's, and a trait that takes its handle.
macro_rules! namesake {
    ($module:ident, $id:literal) => {
        mod $module {
            #[fastsgx::interface]
            pub trait Names {
                async fn new(place: u64, error: &str, reader: u64) -> Result<Self, String>;
                async fn id(&self) -> u64 {
                    $id
                }
            }

            impl Names for () {
                async fn new(_: u64, _: &str, _: u64) -> Result<Self, String> {
                    Ok(())
                }
            }

            #[fastsgx::interface(path = "porter::Porter")]
            pub trait Porter {
                async fn take(&self, _names: NamesRef) {}
            }

            impl Porter for () {}
        }
    };
}

namesake!(public, 1);
namesake!(private, 2);

#[test]
fn two_traits_of_one_name_never_reach_each_others_actors() {
    let (_dog, (runtime, enclave)) = (watchdog(), interface_suite::load());
    let spawned = public::NamesRef::spawn(&enclave, 1, "", 2);
    assert_eq!(spawned, Err(failed("Names", "spawn", NotFound)));
    assert_eq!(public::NamesRef::lookup(&enclave), Err(failed("Names", "lookup", NotFound)));

    let _older = public::NamesRef::serve(&runtime, ()).unwrap();
    let newer = private::NamesRef::serve(&runtime, ()).unwrap();
    assert_eq!(public::NamesRef::lookup(&runtime).unwrap().id().wait(), Ok(1));

    let _porter = public::PorterRef::serve(&runtime, ()).unwrap();
    let sent = private::PorterRef::lookup(&runtime).unwrap().take(newer.clone()).wait();
    assert_refused(sent, TypeMismatch, &["NamesRef"]);

    // As when the host forges a handle.
    let forged = public::NamesRef::__from_actor_ref(newer.__actor_ref().clone());
    assert_eq!(forged.id().wait(), Err(failed("Names", "id", Mismatch)));
}

#[test]
fn traits_of_one_name_in_two_functions_are_two_interfaces() {
    fn serve_another(runtime: &fastsgx_host::Runtime) {
        #[fastsgx::interface]
        trait Local {
            async fn id(&self) -> u64 {
                2
            }
        }
        impl Local for () {}
        LocalRef::serve(runtime, ()).unwrap().detach();
        assert_eq!(LocalRef::lookup(runtime).unwrap().id().wait(), Ok(2));
    }
    #[fastsgx::interface]
    trait Local {
        async fn id(&self) -> u64 {
            1
        }
    }
    impl Local for () {}

    let (_dog, runtime) = (watchdog(), patient().build().unwrap());
    let _older = LocalRef::serve(&runtime, ()).unwrap();
    serve_another(&runtime);
    assert_eq!(LocalRef::lookup(&runtime).unwrap().id().wait(), Ok(1));
}
