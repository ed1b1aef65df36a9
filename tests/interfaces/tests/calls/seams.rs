//! What extensions build on: the table, descriptors, the dispatch function and transports.

use std::any::TypeId;
use std::future::Future;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::Arc;

use codec::names::NamesRef;
use fastsgx::backend::{Method, Request, Serve, State, Transport};
use fastsgx::wire::Encoded;
use fastsgx::{EnclaveId, Error, Handle, Result};
use fastsgx_host::Runtime;
use futures_lite::future::{block_on, yield_now};
use interfaces::{load, method, place};
use suite::os::Region;
use suite::{until, watchdog};

#[derive(Debug, PartialEq)]
struct Cost(u32);

#[fastsgx::interface(version = 3)]
#[fastsgx("whole")]
trait Repeater {
    #[fastsgx(Cost(2), true)]
    #[fastsgx(Cost(3))]
    async fn repeat(&self, text: &str, times: usize) -> String;
    async fn note(&mut self, text: &str);
}

#[derive(Default)]
struct Parrot(Arc<AtomicU64>);

impl Repeater for Parrot {
    async fn repeat(&self, text: &str, times: usize) -> String {
        text.repeat(times)
    }

    async fn note(&mut self, text: &str) {
        self.0.fetch_add(text.len() as u64, SeqCst);
    }
}

type Reply = Pin<Box<dyn Future<Output = Result<Encoded>> + Send>>;

/// Hands each call, as it got it, to a value of its own, after suspending once.
struct Direct(Arc<State<Parrot>>);

impl Transport for Direct {
    fn call(&self, method: &'static Method, arguments: Encoded) -> Reply {
        let request = Request::new(EnclaveId::HOST, place::<RepeaterRef>(method.name), arguments);
        let state = Arc::clone(&self.0);
        Box::pin(async move {
            yield_now().await;
            RepeaterRef::dispatch(&state, request).await
        })
    }
}

/// Sends each call on to the plain mailbox.
struct Relay(NamesRef);

impl Transport for Relay {
    fn call(&self, method: &'static Method, arguments: Encoded) -> Reply {
        Box::pin(self.0.__reach().call_encoded(method, arguments))
    }
}

const MARKER: &str = "m4rk3r!!";

/// Whether the region holds a word from a run of markers.
fn is_marked(runtime: &Runtime) -> bool {
    let (region, run) = (Region::of(runtime), MARKER.repeat(2));
    let marked = |word: &AtomicU64| {
        run.as_bytes().windows(8).any(|part| part == word.load(SeqCst).to_le_bytes())
    };
    region.resident_pages().into_iter().flatten().any(marked)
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
    let (_dog, (_runtime, enclave)) = (watchdog(), load());
    let (names, descriptor) = (NamesRef::lookup(&enclave).unwrap(), NamesRef::__describe_stop());
    assert_eq!(descriptor.method.id, method::<NamesRef>("stop").id);
    assert_eq!(names.__reach().call(descriptor, |writer| writer.value(&300u64)).wait(), Ok(300));
}

#[test]
fn dispatch_serves_a_private_request_with_no_region_at_all() {
    let state = State::new(Parrot::default());
    let dispatch = |method, head: &[u8]| {
        let request =
            Request::new(EnclaveId::HOST, method, Encoded::private(head.into(), head.len()));
        block_on(RepeaterRef::dispatch(&state, request)).and_then(Encoded::into_private)
    };
    assert_eq!(dispatch(0, &[1, b'x', 100]), Ok(([vec![b'x'; 100], vec![100]].concat(), 1)));
    assert_eq!(dispatch(2, &[]), Err(Error::Corrupt));
}

#[test]
fn every_way_to_call_uses_the_transport_and_nothing_reaches_the_region() {
    let (_dog, runtime) = (watchdog(), suite::patient().build().unwrap());
    let (plain, noted) = (RepeaterRef::serve(&runtime, Parrot::default()).unwrap(), Arc::default());
    let parrot = State::new(Parrot(Arc::clone(&noted)));
    let carried = plain.__through(Arc::new(Direct(Arc::new(parrot))));
    let long = MARKER.repeat(100);
    for (text, times) in [(&long[..], 1), (MARKER, 100)] {
        assert_eq!(carried.repeat(text, times).wait().unwrap(), long);
        assert_eq!(block_on(carried.repeat(text, times)).unwrap(), long);
        assert_eq!(carried.repeat(text, times).start().unwrap().wait().unwrap(), long);
    }
    carried.note(&long).tell().unwrap();
    block_on(carried.note(&long).tell_async()).unwrap();
    until("both notes have been taken", || noted.load(SeqCst) == 1600);
    assert!(!is_marked(&runtime));
    plain.note(&long).wait().unwrap();
    assert!(is_marked(&runtime), "the search cannot find a plain call");
}

#[test]
fn a_transport_can_build_on_plain_calls() {
    let (_dog, (_runtime, enclave)) = (watchdog(), load());
    let plain = NamesRef::lookup(&enclave).unwrap();
    let relayed = plain.__through(Arc::new(Relay(Clone::clone(&plain))));
    assert_eq!(relayed.stop(1).wait(), Ok(1));
    assert_eq!(block_on(relayed.stop(2)), Ok(3));
    assert_eq!(relayed.stop(4).start().unwrap().wait(), Ok(7));
    Handle::stop(&plain).wait().unwrap();
    assert_eq!(relayed.id().wait(), plain.id().wait());
}
