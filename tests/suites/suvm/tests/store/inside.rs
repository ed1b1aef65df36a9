//! What the enclave checks by itself.

use fastsgx_suvm::{Error, Store};
use suvm_enclave::SelfTestRef;

use crate::Fixture;

fn examine(call: impl Fn(&SelfTestRef) -> fastsgx::Result<()>) {
    let fixture = Fixture::new();
    let outcome = call(&SelfTestRef::spawn(&fixture.enclave).unwrap());
    // The status has the text of a failed assertion.
    assert!(outcome.is_ok(), "{outcome:?}: {:?}", fixture.enclave.status());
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
