//! Bytes that are passed where they lie.

use core_suite::WorkerFixture;
use fastsgx::{Error, Filter};
use test_helpers::{fill, patient, watchdog, BRIEFLY};
use workers_enclave::{command::*, pattern};

#[test]
fn a_buffer_is_sent_and_forwarded_with_no_room_for_a_copy() {
    let (_watchdog, mut fixture) =
        (watchdog(), WorkerFixture::with(patient().region_bytes(1 << 20), 1));
    let bytes = pattern(1 << 19);
    let (_held, mut buffer) =
        (fixture.me.buffer(1 << 19).unwrap(), fixture.me.buffer(1 << 19).unwrap());
    buffer.append(&bytes).unwrap();
    assert_eq!(fixture.me.try_send(fixture.id, ECHO, &bytes), Err(Error::Full(fixture.id.into())));
    for id in [fixture.id, fixture.another().id(), fixture.id] {
        let echo = test_helpers::call(&mut fixture.me, id, ECHO, &mut buffer);
        assert!(buffer.is_empty());
        buffer = echo.bytes;
    }
    assert!(buffer.to_vec().unwrap() == bytes);
}

#[test]
fn an_enclave_answers_with_a_buffer_of_the_size_it_chooses() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(1));
    for len in [0, 1, 32, 33, 4097, 1_000_003] {
        assert!(fixture.call(MAKE, len as u64).bytes.to_vec().unwrap() == pattern(len), "{len}");
    }
}

#[test]
fn a_failed_send_hands_the_buffer_back() {
    let (_watchdog, mut fixture) =
        (watchdog(), WorkerFixture::with(patient().channel_capacity(8), 0));
    let (gone, live) = (fixture.runtime.worker().unwrap().address(), fixture.another().id());
    fill(&mut fixture.me, fixture.id, DISCARD);
    for len in [5, 33, 100_000] {
        let mut buffer = fixture.me.buffer(len).unwrap();
        buffer.append(&pattern(len)).unwrap();
        assert_eq!(
            fixture.me.try_send(fixture.id, ECHO, &mut buffer),
            Err(Error::Full(fixture.id.into()))
        );
        assert_eq!(
            fixture.me.send_timeout(fixture.id, ECHO, &mut buffer, BRIEFLY),
            Err(Error::TimedOut)
        );
        assert!(matches!(fixture.me.send(gone, ECHO, &mut buffer), Err(Error::Closed { .. })));
        // If the buffer's block had been freed, this one would take it.
        fixture.me.buffer(len).unwrap().append(&vec![0; len]).unwrap();
        let echo = test_helpers::call(&mut fixture.me, live, COPY, &mut buffer);
        assert!(echo.bytes.to_vec().unwrap() == pattern(len));
    }
}

#[test]
fn a_failed_send_of_copied_bytes_keeps_no_memory() {
    let (_watchdog, mut fixture) =
        (watchdog(), WorkerFixture::with(patient().channel_capacity(8), 0));
    fill(&mut fixture.me, fixture.id, DISCARD);
    let before = fixture.runtime.stats().region_bytes;
    assert_eq!(
        fixture.me.try_send(fixture.id, ECHO, pattern(100_000)),
        Err(Error::Full(fixture.id.into()))
    );
    assert_eq!(fixture.runtime.stats().region_bytes, before);
}

#[test]
fn a_buffer_reads_and_writes_as_a_vector_does() {
    let (_watchdog, fixture, mut random) =
        (watchdog(), WorkerFixture::new(0), fastrand::Rng::with_seed(1));
    for asked in [0, 32, 33, 300] {
        let (mut buffer, mut model) = (fixture.me.buffer(asked).unwrap(), Vec::new());
        let (capacity, mut copy) = (buffer.capacity(), Vec::new());
        assert!(capacity >= asked);
        for _ in 0..5000 {
            let (at, len) = (random.usize(..model.len() + 3), random.usize(..capacity / 2));
            let mut bytes: Vec<_> = (0..len).map(|_| random.u8(..)).collect();
            match random.u8(..5) {
                0 => {
                    buffer.truncate(at);
                    model.truncate(at);
                }
                1 => {
                    let read = buffer.read_at(at, &mut bytes).map(|()| &bytes[..]);
                    assert_eq!(read, model.get(at..at + len).ok_or(Error::OutOfRange));
                }
                _ if at > model.len() || at + len > capacity => {
                    assert_eq!(buffer.write_at(at, &bytes), Err(Error::OutOfRange));
                }
                _ => {
                    buffer.write_at(at, &bytes).unwrap();
                    model.splice(at..model.len().min(at + len), bytes);
                }
            }
            copy.clear();
            buffer.read_onto(0, buffer.len(), &mut copy).unwrap();
            assert_eq!(copy, model);
        }
        assert_eq!(buffer.read_at(usize::MAX, &mut [0]), Err(Error::OutOfRange));
        assert_eq!(buffer.write_at(usize::MAX, &[0]), Err(Error::OutOfRange));
    }
}

#[test]
fn a_message_outlives_its_worker_its_enclave_and_its_runtime() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(1));
    fixture.me.send(fixture.id, MAKE, 5000).unwrap();
    let message = fixture.me.recv(Filter::ANY).unwrap();
    drop(fixture);
    assert_eq!(message.bytes.to_vec().unwrap(), pattern(5000));
}

#[test]
fn a_send_waits_for_the_regions_memory_until_its_deadline_a_free_or_a_stop() {
    let (_watchdog, mut fixture) =
        (watchdog(), WorkerFixture::with(patient().region_bytes(1 << 20), 0));
    let (bytes, to) = (pattern(1 << 19), fixture.me.address());
    let mut held = vec![fixture.me.buffer(1 << 19).unwrap(), fixture.me.buffer(1 << 19).unwrap()];
    let [mut sender, mut refused] = [(); 2].map(|()| fixture.runtime.worker().unwrap());
    assert_eq!(sender.send_timeout(to, 0, &bytes, BRIEFLY), Err(Error::TimedOut));
    let doomed = fixture.runtime.worker().unwrap();
    let (address, bytes) = (doomed.address(), &bytes);
    std::thread::scope(|scope| {
        let refused = scope.spawn(move || refused.send(address, 0, bytes));
        let batch = scope.spawn(move || sender.send_batch(to, &mut [(0, bytes); 5]));
        drop(doomed);
        assert!(matches!(refused.join().unwrap(), Err(Error::Closed { .. })));
        held.pop();
        for _ in 0..5 {
            assert!(fixture.me.recv(Filter::ANY).unwrap().bytes.to_vec().unwrap() == *bytes);
        }
        assert_eq!(batch.join().unwrap(), Ok(()));
    });
}
