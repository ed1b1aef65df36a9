//! What extensions build on: the table, descriptors and the dispatch function.

use std::any::TypeId;

use fastsgx::__private::codegen::{Encode, Serde};
use fastsgx::__private::testing::{self, Encoded};
use fastsgx::{Error, Failure, Handle};
use futures_lite::future::block_on;
use interface_enclave::names::NamesRef;
use interface_suite::{failed, load, method};
use test_helpers::watchdog;

#[derive(Debug, PartialEq)]
struct Cost(u32);

#[fastsgx::interface(version = 3)]
#[fastsgx("whole")]
trait Repeater {
    #[fastsgx(Cost(2), true)]
    #[fastsgx(Cost(3))]
    async fn repeat(&self, text: &str, times: usize) -> String;
    #[fastsgx(attested)]
    async fn note(&mut self, text: &str);
}

#[derive(Default)]
struct RepeaterActor(usize);

impl Repeater for RepeaterActor {
    async fn repeat(&self, text: &str, times: usize) -> String {
        text.repeat(times)
    }

    async fn note(&mut self, text: &str) {
        self.0 += text.len();
    }
}

#[test]
fn the_table_has_each_method_with_its_attributes() {
    let table = RepeaterRef::INTERFACE;
    assert_eq!((table.name, table.version, table.constructor.name), ("Repeater", 3, "default"));
    let rows =
        table.methods.iter().map(|method| (method.name, method.exclusive, (method.returns)()));
    let expected = [("repeat", false, TypeId::of::<String>()), ("note", true, TypeId::of::<()>())];
    assert_eq!(Vec::from_iter(rows), expected);
    let values = |name| {
        method::<RepeaterRef>(name).attributes.iter().map(|&value| value as &dyn std::any::Any)
    };
    let costs = Vec::from_iter(values("repeat").filter_map(|value| value.downcast_ref::<Cost>()));
    assert_eq!((costs, values("repeat").count()), (vec![&Cost(2), &Cost(3)], 4));
    assert_eq!(Vec::from_iter(values("note").map(|value| value.downcast_ref())), [Some(&"whole")]);
}

#[test]
fn a_descriptor_makes_a_typed_call() {
    let (_watchdog, (_runtime, enclave)) = (watchdog(), load());
    let (names, descriptor) = (NamesRef::lookup(&enclave).unwrap(), NamesRef::__describe_stop());
    assert_eq!(descriptor.method.id, method::<NamesRef>("stop").id);
    assert_eq!(
        names.__actor_ref().call(descriptor, |writer| Serde::encode(&300u64, writer)).wait(),
        Ok(300)
    );
}

#[test]
fn dispatch_serves_a_private_request_with_no_region_at_all() {
    let state = testing::actor_value(RepeaterActor::default()).unwrap();
    let dispatch = |method, head: &[u8]| {
        let arguments = Encoded::private(head.into(), head.len());
        block_on(testing::dispatch::<_, RepeaterRef>(&state, method, arguments))
            .and_then(Encoded::into_private)
    };
    assert_eq!(
        dispatch(0, &[1, b'x', 100, 0, 0, 0, 0, 0, 0, 0]),
        Ok(([vec![b'x'; 100], vec![100]].concat(), 1))
    );
    assert_eq!(dispatch(1, &[0]), Err(failed("", "", Failure::NotAttested)));
    assert_eq!(dispatch(2, &[]), Err(Error::Corrupt));
}
