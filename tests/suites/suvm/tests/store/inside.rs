//! What the enclave checks by itself.

use fastsgx_suvm::{Error, Store};
use suvm_enclave::ExaminerRef;

use crate::Rig;

fn examine(call: impl Fn(&ExaminerRef) -> fastsgx::Result<()>) {
    let rig = Rig::new();
    let outcome = call(&ExaminerRef::spawn(&rig.enclave).unwrap());
    // The status has the text of a failed assertion.
    assert!(outcome.is_ok(), "{outcome:?}: {:?}", rig.enclave.status());
}

macro_rules! tests {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            examine(|examiner| examiner.scenario(stringify!($name)).wait());
        }
    )*};
}
suvm_enclave::with_scenarios!(tests);

#[test]
fn a_store_agrees_with_plain_vectors_under_any_settings() {
    examine(|examiner| {
        (0..32).try_for_each(|seed| {
            println!("seed {seed}");
            examiner.model(seed).wait()
        })
    });
}

#[test]
fn the_host_cannot_build_a_store() {
    assert!(matches!(Store::builder().build(), Err(Error::Core(fastsgx::Error::NotAWorker))));
}
