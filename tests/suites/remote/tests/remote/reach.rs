//! A client reaches only what was exposed, and the host not even that.

use fastsgx::{Failure, Handle};
use fastsgx_client::{Connect, Error, Verifier};
use remote_enclave::store::{PlainRef, StoreRef};
use remote_enclave::{ServiceRef, Setup};
use test_helpers::{assert_says, failure};

use crate::fixture::{connect, Get, Machine};

#[test]
fn a_client_reaches_no_other_actor_and_cannot_stop_its_own() {
    let machine = Machine::new();
    let (address, _spawned) =
        (machine.serve(Setup::default()), PlainRef::spawn(&machine.enclave).unwrap());
    let refusals = [
        <ServiceRef as Connect>::connect(&address, Verifier::any_test_enclave()).unwrap_err(),
        PlainRef::connect(&address, Verifier::any_test_enclave()).unwrap_err(),
    ];
    for refusal in refusals {
        assert!(
            matches!(
                refusal,
                Error::Core(fastsgx::Error::Call { failure: Failure::NotExposed, .. })
            ),
            "{refusal}"
        );
    }
    let store = connect(&address);
    assert_eq!(failure(store.stop().wait()), Failure::NotExposed);
    assert_eq!(failure(store.secret().wait()), Failure::NotAttested);
    assert_eq!(store.who().get(), "anonymous");
}

#[test]
fn the_host_can_neither_find_nor_call_an_actor_that_is_served_at_a_server() {
    let machine = Machine::new();
    let store = machine.store();
    store.put(1, vec![1]).get();
    assert_eq!(failure(StoreRef::lookup(&machine.enclave)), Failure::NotFound);
    let forged: Vec<StoreRef> = fastsgx::__private::testing::forge_handles(&machine.service);
    assert!(forged.len() >= 2, "one is on the service, and one on the store");
    assert!(forged.iter().all(|forged| forged.get(1).wait().is_err()));
    assert_eq!(store.get(1).get(), Some(vec![1]));
}

#[test]
fn no_handle_crosses_in_either_direction() {
    let machine = Machine::new();
    let (store, plain) = (machine.store(), PlainRef::spawn(&machine.enclave).unwrap());
    assert!(!store.take_handle(None).get());
    assert_says(
        store.take_handle(Some(plain.clone())).wait().unwrap_err(),
        &["`Store::take_handle`", "handle between two machines"],
    );
    assert_eq!(failure(store.give_handle().wait()), Failure::RemoteHandle);

    // A client that skips its own check writes the mark of the positional form, `Some`, a side and a mailbox.
    let mailbox = fastsgx::__private::testing::mailbox(&plain).raw();
    let mut descriptor = StoreRef::__describe_take_handle();
    descriptor.decode = |_| Ok(true);
    let forged = store.__actor_ref().call(descriptor, |writer| {
        writer.value(&(0_u8, 1_u8, machine.enclave.id().get(), mailbox))
    });
    assert_eq!(failure(forged.wait()), Failure::RemoteHandle);
}

#[test]
fn the_caller_is_kept_by_a_forward_and_by_nothing_else() {
    let machine = Machine::new();
    let store = machine.store();
    assert_eq!(store.who_inside(true).get(), "anonymous");
    assert_eq!(store.who_inside(false).get(), "not remote");
    assert_eq!(PlainRef::spawn(&machine.enclave).unwrap().caller().get(), "not remote");
}
