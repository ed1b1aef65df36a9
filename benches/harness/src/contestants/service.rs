//! The group `service`: far more clients than workers, and more workers than CPUs.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use bench_actors::{grind, PeerRef};
use fastsgx_host::Runtime;

use crate::cpus::Cpus;
use crate::stopwatch::{Stopwatch, TransitionCounter};
use crate::{Contestant, Group, Result, Runner, Turn};

const CLIENTS: usize = 200;
const WORKERS: usize = 8;
/// Untimed requests, during which every client starts and the queue fills.
const WARM_UP: u64 = 5 * CLIENTS as u64;

/// One request to an actor of the pool, given the actor that the pool shares. Returns whether its answer was right.
type Request = Box<dyn Fn(&PeerRef, &PeerRef) -> fastsgx::Result<bool> + Sync>;

pub(crate) fn group() -> Group {
    let cpus = &Cpus::crowded();
    let entry = |name, request: fn() -> Request| {
        Contestant::new(name, cpus, move |cpus| service(cpus, request()))
    };
    Group {
        name: "service",
        operation:
            "a request from one of 200 threads to a pool of 8 actors, with 8 workers on two CPUs",
        turn: Turn::Operations(2000),
        contestants: vec![
            entry("actor", || Box::new(|actor, _| Ok(actor.ping(7).wait()? == 8))),
            entry("actor_nested", || {
                Box::new(|actor, shared| Ok(actor.drive(shared.clone(), 1).wait()? == 1))
            })
            .note("each awaits one more actor, which they share"),
            entry("actor_busy", || {
                let expected = grind(7);
                Box::new(move |actor, _| Ok(actor.work(7).wait()? == expected))
            })
            .note("about 100 µs of work"),
        ],
        targets: Vec::new(),
    }
}

fn service(cpus: Cpus, request: Request) -> Result<Runner> {
    let _pinned = cpus.place(|| ())?;
    let runtime = Runtime::from_env()?;
    let enclave = runtime.load(&bench_actors::ENCLAVE)?;
    enclave.set_workers(WORKERS..=WORKERS)?;
    let pool =
        (0..WORKERS).map(|_| PeerRef::spawn(&enclave)).collect::<fastsgx::Result<Vec<_>>>()?;
    let fixture = (pool, PeerRef::spawn(&enclave)?, runtime);
    Ok(Runner::counted(TransitionCounter::of([&enclave]), move |watch| {
        let ((pool, shared, _runtime), _pinned) = (&fixture, cpus.place(|| ())?);
        let (served, is_over) = (&AtomicU64::new(0), &AtomicBool::new(false));
        let client = |actor| -> Result<()> {
            while !is_over.load(Relaxed) {
                request(actor, shared)?.then_some(()).ok_or("a wrong answer")?;
                served.fetch_add(1, Relaxed);
            }
            Ok(())
        };
        thread::scope(|scope| {
            let actors = pool.iter().cycle().take(CLIENTS);
            let clients = Vec::from_iter(actors.map(|actor| {
                scope.spawn(|| client(actor).inspect_err(|_| is_over.store(true, Relaxed)))
            }));
            time(watch, served, is_over);
            is_over.store(true, Relaxed);
            clients.into_iter().try_for_each(|client| client.join().expect("a client panicked"))
        })
    }))
}

/// Times a stretch in which every client is at work.
fn time(watch: &mut Stopwatch, served: &AtomicU64, is_over: &AtomicBool) {
    let await_more = |wanted: u64| {
        let before = served.load(Relaxed);
        while served.load(Relaxed) < before + wanted && !is_over.load(Relaxed) {
            thread::sleep(Duration::from_millis(1));
        }
        (served.load(Relaxed) - before).max(1)
    };
    await_more(WARM_UP);
    let (before, start) = (watch.counter.read(), Instant::now());
    let requests = await_more(watch.iterations);
    watch.elapsed = start.elapsed().mul_f64(watch.iterations as f64 / requests as f64);
    watch.count_since(before, requests);
}
