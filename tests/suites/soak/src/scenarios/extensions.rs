//! Sealing, sockets and files, graphs and memoized answers, and encrypted paging.

use std::fs;

use fastsgx_bundle::Builder;
use soak_enclave::AccountRef;

use super::Job;
use crate::counters::Work;
use crate::Result;

/// One enclave seals a secret, and another opens it, but not once it is altered.
pub fn sealing(job: &mut Job) -> Result {
    let (secret, opener) = (job.bytes(12), job.loaded());
    let mut sealed = job.loaded().crypto.seal(&secret).wait()?.expect("sealing failed");
    assert!(opener.crypto.unseal(&sealed).wait()? == Some(secret), "a secret did not open");
    *sealed.last_mut().expect("it has a tag") ^= 1;
    assert!(opener.crypto.unseal(&sealed).wait()?.is_none(), "an altered secret opened");
    Work::Sealed.add(1);
    Ok(())
}

/// Bytes go through a stream, a datagram and a file at once.
pub fn io(job: &mut Job) -> Result {
    let (loaded, name) = (job.loaded(), job.random.u64(..).to_string());
    let [stream, datagram, file] = [16, 10, 17].map(|bits| job.bytes(bits));
    let calls = [
        (Work::Streams, &stream, loaded.transfer.stream(&stream).start()?),
        (Work::Datagrams, &datagram, loaded.transfer.datagram(&datagram).start()?),
        (Work::Files, &file, loaded.transfer.file(&format!("files/{name}"), &file).start()?),
    ];
    for (work, bytes, call) in calls {
        assert!(call.wait()?? == *bytes, "bytes were altered on their way");
        work.add(1);
    }
    let path = job.world.folder.join(name);
    assert!(fs::read(&path).unwrap() == file, "a file has the wrong bytes");
    Ok(fs::remove_file(path)?)
}

/// Graphs change an account, and its memoized answers must follow.
pub fn bundles(job: &mut Job) -> Result {
    let g = Builder::<AccountRef>::new();
    let (actor, amounts) = (g.actor(), g.list::<u64>());
    let graph = g.build(amounts, g.map(amounts, |amount| actor.add(amount))).expect("it is sound");
    let account = AccountRef::spawn(&job.loaded().enclave)?;
    let (mut total, mut runs) = (0, 0);
    for _ in 0..3 {
        let amounts = Vec::from_iter(job.bytes(8).into_iter().map(u64::from));
        let totals = match graph.run(&account, &amounts).wait() {
            Err(fastsgx_bundle::Error::Core(error)) => return Err(error.into()),
            other => other?,
        };
        let expected = amounts.iter().map(|amount| {
            total += amount;
            total
        });
        assert_eq!(totals, Vec::from_iter(expected), "a graph's outputs");
        Work::Graphs.add(1);
        for _ in 0..12 {
            let key = job.random.u64(..6);
            let (quote, run) = account.quote(key).wait()?;
            assert_eq!(quote, total + key, "a memoized answer");
            Work::Hits.add((run < runs).into());
            runs = runs.max(run + 1);
        }
    }
    Ok(())
}

/// Bytes go through a store that other threads use too, and that caches few of them.
pub fn paging(job: &mut Job) -> Result {
    let (bytes, piece) = (job.bytes(18), job.random.usize(200..40_000));
    let (copy, misses) = job.loaded().crypto.page(&bytes, piece).wait()?.expect("paging failed");
    assert!(copy == bytes, "a store gave back other bytes");
    Work::Misses.add(misses as usize);
    Ok(())
}
