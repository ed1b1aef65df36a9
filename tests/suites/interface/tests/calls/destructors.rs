//! Calls that a host thread makes while it ends, or while its process does.

use std::cell::RefCell;
use std::ffi::c_void;
use std::sync::{mpsc, Mutex};
use std::thread;

use actors_enclave::CounterRef;
use core_suite::ActorFixture;
use fastsgx::Handle;
use fastsgx_host::Runtime;
use futures_lite::future::block_on;
use test_helpers::{run_child, until, PATIENCE};

/// What [`last_calls`] adds to the total of its counter.
const ADDED: u64 = 1111;

/// Makes every form of call. The outcome goes to the test, since a panic here would abort it.
fn last_calls(fixture: &ActorFixture) -> impl FnOnce() -> fastsgx::Result<u64> + Send + 'static {
    let counter = fixture.served_counter.clone();
    let pending = counter.add(1).start().unwrap();
    move || {
        drop(pending);
        drop(counter.add(10).start()?);
        counter.bump(100).tell()?;
        block_on(counter.add(1000))?;
        counter.checksum(&[1; 1000]).wait()?;
        counter.total().wait()
    }
}

struct OnDrop(Option<Box<dyn FnOnce() + Send>>);

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|work| work());
    }
}

fn in_a_rust_destructor(work: OnDrop) {
    thread_local!(static HELD: RefCell<Option<OnDrop>> = const { RefCell::new(None) });
    HELD.set(Some(work));
}

fn in_a_c_destructor(work: OnDrop) {
    unsafe extern "C" fn destroy(work: *mut c_void) {
        // SAFETY: the key's only value is the box that is made below.
        drop(unsafe { Box::from_raw(work.cast::<OnDrop>()) });
    }
    let mut key = 0;
    // SAFETY: the key is made before it is used, and its destructor suits its value.
    unsafe {
        assert_eq!(libc::pthread_key_create(&mut key, Some(destroy)), 0);
        assert_eq!(libc::pthread_setspecific(key, Box::into_raw(Box::new(work)).cast()), 0);
    }
}

/// The name of the next worker, which takes the lowest thread record that is free.
fn next_seat(runtime: &Runtime) -> String {
    runtime.worker().unwrap().address().to_string()
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum FirstCall {
    BeforeTheLocalIsSet,
    AfterTheLocalIsSet,
    InTheDestructor,
}

#[test]
fn calls_from_a_thread_locals_destructor_arrive_and_leave_no_seat_taken() {
    use FirstCall::*;
    let (runtime, fixture) = ActorFixture::new();
    fixture.enclave.set_workers(1..=1).unwrap();
    // A worker that is being retired would free a record later. `status` waits until it has done so.
    until("one worker is left", || fixture.enclave.stats().workers == 1);
    fixture.enclave.status().unwrap();
    let (free, mut total) = (next_seat(&runtime), 0);
    for set_local in [in_a_rust_destructor, in_a_c_destructor] {
        for first in [BeforeTheLocalIsSet, AfterTheLocalIsSet, InTheDestructor] {
            let (calls, served_counter, owned) =
                (last_calls(&fixture), fixture.served_counter.clone(), fixture.counter());
            let unowned = CounterRef::__from_actor_ref(
                owned.__actor_ref().owned_like(served_counter.__actor_ref()),
            );
            let (report, outcome) = mpsc::channel();
            let work = OnDrop(Some(Box::new(move || {
                drop(owned);
                _ = report.send(calls());
            })));
            let thread = thread::spawn(move || {
                let call_if = |now| (first == now).then(|| served_counter.echo(1).wait().unwrap());
                call_if(BeforeTheLocalIsSet);
                set_local(work);
                call_if(AfterTheLocalIsSet);
            });
            thread.join().unwrap();
            total += ADDED;
            assert_eq!(outcome.recv_timeout(PATIENCE), Ok(Ok(total)), "{first:?}");
            until("the dropped handle stops its actor", || unowned.stats().is_none());
            assert_eq!(next_seat(&runtime), free, "{first:?}");
        }
    }
}

#[test]
fn a_destructor_takes_its_own_thread_into_an_enclave_that_has_no_worker() {
    let (_runtime, ActorFixture { enclave, served_counter }) = ActorFixture::new();
    enclave.set_fallback(true);
    enclave.set_workers(0..=0).unwrap();
    for set_local in [in_a_rust_destructor, in_a_c_destructor] {
        let ((report, outcome), early, late) =
            (mpsc::channel(), served_counter.clone(), served_counter.clone());
        let thread = thread::spawn(move || {
            set_local(OnDrop(Some(Box::new(move || _ = report.send(late.echo(2).wait())))));
            // The standard library now has a handle of this thread, and destroys that first.
            drop(thread::current());
            early.echo(1).wait().unwrap();
        });
        assert_eq!(outcome.recv_timeout(PATIENCE), Ok(Ok(2)));
        thread.join().unwrap();
    }
}

#[test]
fn calls_from_an_exit_handler_arrive() {
    static WORK: Mutex<Option<OnDrop>> = Mutex::new(None);
    extern "C" fn at_exit() {
        drop(WORK.lock().unwrap().take());
    }
    let child = run_child("destructors::calls_from_an_exit_handler_arrive", &[], || {
        let (runtime, fixture) = ActorFixture::new();
        let calls = last_calls(&fixture);
        *WORK.lock().unwrap() = Some(OnDrop(Some(Box::new(move || {
            println!("the total is {:?}", calls());
            drop((fixture, runtime));
        }))));
        // SAFETY: the handler is a plain function.
        assert_eq!(unsafe { libc::atexit(at_exit) }, 0);
        std::process::exit(7);
    });
    let child = child.unwrap();
    assert!(String::from_utf8_lossy(&child.stdout).contains(&format!("total is Ok({ADDED})")));
    assert_eq!(child.status.code(), Some(7));
}
