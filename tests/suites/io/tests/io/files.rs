use std::fs;
use std::io::{Read, Seek, SeekFrom, Write};

use fastsgx_io::Error;

use crate::fixture::*;
use crate::os::make_fifo;
use test_helpers::until;

#[test]
fn a_file_behaves_as_the_standard_librarys_does() {
    let (fixture, mut random) = (Fixture::new(), fastrand::Rng::with_seed(2));
    let (actor, mut model) = (&fixture.actor, tempfile::tempfile().unwrap());
    let file = actor.open("data/file", "rwc").get().unwrap();
    for seed in 0..300 {
        let len = random.usize(..1 << (seed % 20));
        let step = random.i64(-200_000..200_000);
        match random.u8(..6) {
            0 | 1 => {
                actor.write(file, &noise(seed, len), usize::MAX).get().unwrap();
                model.write_all(&noise(seed, len)).unwrap();
            }
            2 | 3 => {
                let mut expected = Vec::new();
                (&model).take(len.min(256 << 10) as u64).read_to_end(&mut expected).unwrap();
                assert!(actor.read(file, len).get().unwrap() == expected, "seed {seed}");
            }
            4 => {
                let ways =
                    [SeekFrom::Start(step as u64), SeekFrom::Current(step), SeekFrom::End(step)];
                let way = random.usize(..3);
                let expected = model.seek(ways[way]).or(Err(Error::InvalidInput));
                assert_eq!(actor.seek(file, ['s', 'c', 'e'][way], step).get(), expected);
            }
            _ => {
                actor.set_len(file, len as u64).get().unwrap();
                model.set_len(len as u64).unwrap();
            }
        }
    }
    let mut expected = Vec::new();
    model.rewind().and_then(|()| model.read_to_end(&mut expected)).unwrap();
    assert!(fs::read(fixture.path("data/file")).unwrap() == expected);
    assert_eq!(actor.set_len(file, u64::MAX).get(), Err(Error::InvalidInput));
}

#[test]
fn a_rename_replaces_a_file_whole() {
    let fixture = Fixture::new();
    let actor = &fixture.actor;
    actor.fs("create_dir", "data/sub", "").get().unwrap();
    fs::write(fixture.path("data/sub/state"), "old").unwrap();
    let old = actor.open("data/sub/state", "r").get().unwrap();
    let new = actor.open("data/draft", "wn").get().unwrap();
    actor.write(new, b"new", 3).get().unwrap();
    actor.sync(new).get().unwrap();
    actor.fs("rename", "data/draft", "data/sub/state").get().unwrap();
    for dir in ["data", "data/", "data/sub"] {
        actor.fs("sync_dir", dir, "").get().unwrap();
    }
    assert_eq!(fs::read(fixture.path("data/sub/state")).unwrap(), b"new");
    assert_eq!(actor.read(old, 10).get().unwrap(), b"old");
    assert_eq!(actor.fs("remove_dir", "data/sub", "").get(), Err(Error::NotEmpty));
    actor.fs("remove_file", "data/sub/state", "").get().unwrap();
    actor.fs("remove_dir", "data/sub", "").get().unwrap();
    assert_eq!(fs::read_dir(fixture.path("data")).unwrap().count(), 0);
    fixture.await_handles(2);
}

#[test]
fn a_whole_file_is_written_and_read_up_to_a_limit_and_no_draft_is_left() {
    let fixture = Fixture::new();
    let actor = &fixture.actor;
    assert_eq!(actor.is_file("data/file").get(), Ok(false));
    for len in [600_000, 1, 0] {
        actor.write_whole("data/file", &noise(7, len)).get().unwrap();
        for most in [len, usize::MAX] {
            assert!(actor.read_whole("data/file", most).get().unwrap() == noise(7, len));
        }
        if let Some(most) = len.checked_sub(1) {
            assert_eq!(actor.read_whole("data/file", most).get(), Err(Error::TooLarge));
        }
    }
    fs::create_dir(fixture.path("data/sub")).unwrap();
    assert_eq!(
        ["data/file", "data/sub"].map(|path| actor.is_file(path).get()),
        [Ok(true), Ok(false)]
    );
    for (path, error) in [
        ("data/sub", Error::WrongKind),
        ("data", Error::WrongKind),
        ("data/no/file", Error::NotFound),
        ("other/file", Error::NotGranted),
        ("file", Error::NotGranted),
    ] {
        assert_eq!(actor.write_whole(path, b"x").get(), Err(error), "{path}");
    }
    assert_eq!(fs::read_dir(fixture.path("data")).unwrap().count(), 2);
}

#[test]
fn what_cannot_be_opened_says_why_and_changes_nothing() {
    let fixture = Fixture::new();
    fs::write(fixture.path("data/file"), "kept").unwrap();
    make_fifo(&fixture.path("data/pipe"));
    let long = format!("data/{}", "a/".repeat(3000));
    for (path, mode, error) in [
        ("data/missing", "r", Error::NotFound),
        ("data/file", "wn", Error::AlreadyExists),
        ("data/file", "", Error::InvalidInput),
        ("data/file", "rt", Error::InvalidInput),
        ("data/file/within", "r", Error::WrongKind),
        ("data", "r", Error::WrongKind),
        ("data/pipe", "r", Error::WrongKind),
        ("data/pipe", "w", Error::WrongKind),
        ("data/a\0b", "r", Error::InvalidInput),
        (&long, "r", Error::InvalidInput),
    ] {
        assert_eq!(fixture.actor.open(path, mode).get(), Err(error), "{path:.20} {mode}");
    }
    assert_eq!(fs::read(fixture.path("data/file")).unwrap(), b"kept");
    fixture.await_handles(0);
    fixture.actor.open("data/file", "wt").get().unwrap();
    assert_eq!(fs::read(fixture.path("data/file")).unwrap(), b"");
}

#[test]
fn a_read_that_is_given_up_moves_nothing() {
    let fixture = Fixture::with_one_worker();
    fs::write(fixture.path("readonly/book"), "abcdef").unwrap();
    let file = fixture.actor.open("readonly/book", "r").get().unwrap();
    fixture.actor.give_up(file).get();
    assert_eq!(fixture.actor.read(file, 2).get().unwrap(), b"ab");
    fixture.actor.give_up(file).get();
    fixture.actor.seek(file, 'c', 2).get().unwrap();
    assert_eq!(fixture.actor.read(file, 9).get().unwrap(), b"ef");
}

#[test]
fn a_stalled_disk_holds_up_no_socket_and_no_other_file() {
    let unserved = Unserved::new();
    let disk = unserved.serve_stalling(libc::SYS_fdatasync);
    let file = unserved.actor.open("data/slow", "wc").get().unwrap();
    let sync = unserved.actor.sync(file).start().unwrap();
    until("the sync is under way", || disk.has_a_waiter());
    assert_echoes(&dial(unserved.echo()), b"meanwhile");
    let other = unserved.actor.open("data/other", "wc").get().unwrap();
    unserved.actor.write(other, b"meanwhile", 9).get().unwrap();
    // Even with every thread of one directory stalled, another directory is served.
    let more = [0; 5].map(|_| unserved.actor.open("data/slow", "w").get().unwrap());
    let more = more.map(|file| unserved.actor.sync(file).start().unwrap());
    assert_echoes(&dial(unserved.echo()), b"meanwhile");
    fs::write(unserved.path("readonly/book"), "meanwhile").unwrap();
    let book = unserved.actor.open("readonly/book", "r").get().unwrap();
    assert_eq!(unserved.actor.read(book, 10).get().unwrap(), b"meanwhile");
    assert!(disk.has_a_waiter());
    drop(disk);
    for sync in more.into_iter().chain([sync]) {
        assert_eq!(sync.get(), Err(Error::Os(libc::ENOSYS as u16)));
    }
}

#[test]
fn records_that_overlapping_handlers_append_all_arrive_whole() {
    let fixture = Fixture::new();
    // Every tenth is longer than a request to write at an offset can be.
    let record = |byte: u8| vec![byte; if byte.is_multiple_of(10) { 600_000 } else { 50 }];
    let start = |byte| fixture.actor.append("data/log", &record(byte)).start().unwrap();
    Vec::from_iter((0..100).map(start)).into_iter().for_each(|call| call.get().unwrap());
    let log = fs::read(fixture.path("data/log")).unwrap();
    let mut records = Vec::from_iter(log.chunk_by(|a, b| a == b).map(|it| (it[0], it.len())));
    records.sort();
    assert_eq!(records, Vec::from_iter((0..100).map(|byte| (byte, record(byte).len()))));
}

#[test]
fn an_append_goes_to_the_end_whatever_the_position_and_moves_the_position_there() {
    let fixture = Fixture::new();
    let (actor, path) = (&fixture.actor, fixture.path("data/log"));
    fs::write(&path, "one").unwrap();
    let file = actor.open("data/log", "ra").get().unwrap();
    assert_eq!(actor.read(file, 2).get().unwrap(), b"on");
    fs::write(&path, "one two").unwrap();
    actor.write(file, b" three", 4).get().unwrap();
    assert_eq!(actor.seek(file, 'c', 0).get(), Ok(13));
    assert_eq!(actor.open("data/log", "at").get(), Err(Error::InvalidInput));
    assert_eq!(actor.open("readonly/log", "ac").get(), Err(Error::NotGranted));
    assert_eq!(fs::read(path).unwrap(), b"one two three");
}

#[test]
fn a_change_that_was_given_up_cannot_land_after_a_later_request() {
    let unserved = Unserved::new();
    let (actor, disk) = (&unserved.actor, unserved.serve_stalling(libc::SYS_unlinkat));
    unserved.keep_one_worker();
    actor.open("data/file", "wc").get().unwrap();
    actor.give_up_removing("data/file").get();
    until("the removal is under way", || disk.has_a_waiter());
    let early = actor.open("data/file", "wc").timeout(10 * test_helpers::BRIEFLY).wait();
    assert!(early.is_err(), "a file was opened that was about to be removed");
    assert_eq!(actor.is_file("readonly/book").get(), Ok(false));
    drop(disk);
    actor.open("data/file", "wc").get().unwrap();
}
