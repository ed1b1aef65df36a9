//! Several workers race for the last of the heap. Each call succeeds or says that the heap is full, and
//! the enclave lives.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use fastsgx::{Error::OutOfMemory, Handle};
use fastsgx_bundle::Builder;
use fastsgx_host::{Enclave, HeapLimit};
use low_heap_enclave::target::{Record, TargetRef};
use low_heap_enclave::trials::Full;
use test_helpers::{patient, until, watchdog};

#[global_allocator]
static HEAP: HeapLimit = HeapLimit::new(std::alloc::System);

/// How many attempts each caller makes.
const ATTEMPTS: usize = 200;
const CALLERS: usize = 3;

/// Makes attempts from several threads, while another worker takes the heap's last `room` again and again.
fn race(room: usize, attempt: impl Fn(&Enclave, &TargetRef) -> Result<(), Full> + Sync) {
    let (_watchdog, runtime) = (watchdog(), patient().build().unwrap());
    let enclave = runtime.load(&low_heap_enclave::ENCLAVE).unwrap();
    enclave.set_fallback(false);
    enclave.set_workers(CALLERS + 1..=CALLERS + 1).unwrap();
    let spawn = || TargetRef::spawn(&enclave, "name".into()).unwrap().unwrap();
    let (competitor, targets) = (spawn(), [(); CALLERS].map(|()| spawn()));
    competitor.fill(room).wait().unwrap();

    let is_over = AtomicBool::new(false);
    let compete = || {
        while !is_over.load(SeqCst) {
            let outcome = competitor.compete().wait();
            assert!(matches!(outcome, Ok(()) | Err(OutOfMemory)), "{outcome:?}");
        }
    };
    let call = |target| (0..ATTEMPTS).for_each(|_| _ = attempt(&enclave, target));
    thread::scope(|scope| {
        scope.spawn(compete);
        let callers = Vec::from_iter(targets.iter().map(|target| scope.spawn(|| call(target))));
        let failures = callers.into_iter().filter_map(|caller| caller.join().err()).count();
        is_over.store(true, SeqCst);
        assert_eq!(failures, 0, "{:?}", enclave.status());
    });
    // With the competitor at rest, the same room is enough. With several workers that would depend on which of them
    // takes the call.
    enclave.set_workers(1..=1).unwrap();
    until("the others have left", || enclave.stats().workers == 1);
    assert_eq!(attempt(&enclave, &targets[0]), Ok(()));
    competitor.stop().wait().unwrap();
    assert_eq!(targets[0].record(Record::sample(300)).wait(), Ok(Record::sample(300)));
}

#[test]
fn arguments_are_decoded_or_refused() {
    for (room, record) in [(100 << 10, Record::sample(12)), (1 << 20, Record::sample(300))] {
        race(room, |_, target| {
            assert_eq!(target.record(record.clone()).wait()?, record);
            assert_eq!(target.page(Some([1; 4096]), &[2; 4096]).wait()?, Some([1; 4096]));
            Ok(())
        });
    }
}

#[test]
fn actors_tasks_and_caches_are_made_or_refused() {
    race(400 << 10, |enclave, _| {
        let target = TargetRef::spawn(enclave, "name".into())?.unwrap();
        let (length, has_slept) = (target.length("four").wait(), target.sleep_in_task().wait());
        target.stop().wait().unwrap();
        assert_eq!(length?, 4);
        has_slept?.then_some(()).ok_or(Full)
    });
}

#[test]
fn graphs_are_run_or_refused() {
    let g = Builder::<TargetRef>::new();
    let records = g.list::<Record>();
    let graph = g.build(records, g.map(records, |record| g.actor().record(record))).unwrap();
    let records = [0, 2, 12].map(Record::sample);
    race(400 << 10, |_, target| {
        assert_eq!(graph.run(target, &records).wait()?, records);
        Ok(())
    });
}
