//! A log on a sound disk.

use super::*;

#[test]
fn records_come_back_in_order_and_opening_changes_neither_the_file_nor_the_head() {
    let machine = Machine::with(patient().max_message_bytes(128 << 10));
    let empty = machine.open().unwrap();
    assert_eq!((empty.ids.len(), empty.head.count, empty.torn_bytes), (0, 0, 0));
    machine.append(0, 0);
    get(machine.actor.append_all(1..4, 100)).unwrap();
    get(machine.actor.append_all(4..4, 100)).unwrap();
    let entries = [(0, 0), (1, 100), (2, 100), (3, 100)].map(|(id, len)| Entry::new(id, len));
    assert_eq!(get(machine.actor.entries()).unwrap(), entries);
    get(machine.actor.append_all(4..6, 300_000)).unwrap();

    let (file, head) = (machine.read("log"), get(machine.actor.head()));
    assert_eq!((frame_starts(&file).len(), head.count), (4, 6));
    assert_eq!(machine.open(), Ok(Opened { ids: (0..6).collect(), head, torn_bytes: 0 }));
    assert!(machine.read("log") == file && !shows_a_secret(&file));
}

#[test]
fn appends_that_overlap_share_a_write_and_one_that_is_dropped_or_unpolled_holds_up_no_other() {
    let machine = Machine::new();
    test_helpers::use_one_worker(&machine.enclave);
    machine.open().unwrap();
    get(machine.actor.append_at_once(0..300)).unwrap();
    assert_eq!(frame_starts(&machine.read("log")).len(), 2);
    assert_eq!(machine.open().unwrap().ids, Vec::from_iter(0..300));
}

#[test]
fn many_handlers_share_a_log_while_it_is_read() {
    let machine = Machine::new();
    machine.enclave.set_workers(3..=3).unwrap();
    machine.open().unwrap();
    for round in 0..5 {
        let ids = round * 200..(round + 1) * 200;
        let start = |id| machine.actor.append(Entry::new(id, 8)).start().unwrap();
        let appends = Vec::from_iter(ids.clone().map(start));
        assert!(get(machine.actor.entries()).unwrap().len() as u64 >= ids.start);
        appends.into_iter().for_each(|append| get(append).unwrap());
        assert_eq!(get(machine.actor.head()).count, ids.end);
    }
    let mut ids = machine.open().unwrap().ids;
    ids.sort();
    assert_eq!(ids, Vec::from_iter(0..1000));
}

#[test]
fn a_second_writer_is_refused_even_after_a_replace_or_without_the_lock_file() {
    let machine = Machine::new();
    let (_enclave, rival) = machine.load(CURRENT);
    machine.open().unwrap();
    let assert_refused = || {
        for path in [LOG, "data/./log", "other/log"] {
            assert_eq!(get(machine.actor.open_another(path)), Err(Error::Locked), "{path}");
        }
        assert_eq!(get(rival.open_another(LOG)), Err(Error::Locked));
    };
    assert_refused();
    get(machine.actor.replace(0..2, 8)).unwrap();
    assert_refused();
    fs::remove_file(machine.path("log.lock")).unwrap();
    assert_refused();
    machine.append(2, 8);
    // Those that were refused had locked a new lock file first, and the host releases that in the background.
    test_helpers::until("it opens", || machine.open().is_ok());
    assert_eq!(machine.open().unwrap().ids, [0, 1, 2]);
}

#[test]
fn a_log_that_was_dropped_during_an_append_opens_at_once() {
    let machine = Machine::new();
    machine.open().unwrap();
    for id in 0..20 {
        let opened = get(machine.actor.reopen_during_append(LOG, id)).unwrap();
        assert_eq!((opened.ids, opened.torn_bytes), (Vec::from_iter(0..=id), 0));
    }
}

#[test]
fn a_stop_hook_can_append_during_an_unload() {
    let machine = Machine::new();
    let (enclave, actor) = machine.load(CURRENT);
    get(actor.open(LOG)).unwrap();
    get(actor.append_on_stop(Entry::new(7, 8)));
    enclave.unload().unwrap();
    assert_eq!(machine.open().unwrap().ids, [7]);
}

#[test]
fn a_witness_detects_a_cut_a_fork_and_a_deletion() {
    let machine = Machine::new();
    let (head, verify) = (|| get(machine.actor.head()), |head| get(machine.actor.verify(head)));
    let empty = machine.open().unwrap().head;
    let (len, early) = (machine.append(0, 8), head());
    machine.append(1, 8);
    let (original, late) = (machine.read("log"), head());
    machine.open().unwrap();
    assert_eq!([empty, early, late].map(verify), [Ok(()); 3]);

    machine.write("log", &original[..len]);
    machine.open().unwrap();
    assert_eq!([early, late].map(verify), [Ok(()), Err(Error::RolledBack)]);
    machine.append(1, 8);
    assert_eq!((head().count, verify(late)), (late.count, Err(Error::RolledBack)));

    // The same record at the same place has another key, and so no ciphertext in common.
    let fork = machine.read("log");
    let ciphertext = &original[len + 16 + 2..];
    assert!(!ciphertext.windows(8).any(|run| fork.windows(8).any(|other| run == other)));

    // Nor does it help the host to show the witness's copy once the fork is open.
    machine.append(2, 8);
    machine.write("log", &original);
    assert!(verify(late).is_err() && get(machine.actor.entries()).is_err());

    fs::remove_file(machine.path("log")).unwrap();
    machine.open().unwrap();
    assert_eq!([empty, late].map(verify), [Err(Error::RolledBack); 2]);
}

#[test]
fn a_replace_shrinks_the_file_and_continues_its_head() {
    let machine = Machine::new();
    let (head, verify) = (|| get(machine.actor.head()), |head| get(machine.actor.verify(head)));
    machine.open().unwrap();
    let (_, early) = (machine.append(0, 1000), head());
    let (len, last) = (machine.append(1, 1000), head());
    let old = machine.read("log");
    get(machine.actor.replace(5..8, 8)).unwrap();
    let replaced = head();
    assert!(machine.append(8, 8) < len / 2);
    assert_eq!((machine.open().unwrap().ids, head().count), (vec![5, 6, 7, 8], 6));
    assert_eq!([early, last, replaced].map(verify), [Err(Error::HeadTooOld), Ok(()), Ok(())]);

    machine.write("log", &old);
    machine.open().unwrap();
    assert_eq!(verify(replaced), Err(Error::RolledBack));
    get(machine.actor.replace(0..0, 8)).unwrap();
    assert_eq!(machine.open().unwrap().ids, []);
}

#[test]
fn a_head_from_before_a_replace_with_no_records_becomes_too_old_like_any_other() {
    for count in [0, 2] {
        let machine = Machine::new();
        machine.open().unwrap();
        get(machine.actor.append_all(0..count, 8)).unwrap();
        let heads = [0..0, 5..6].map(|ids| {
            let before = get(machine.actor.head());
            get(machine.actor.replace(ids, 8)).unwrap();
            before
        });
        let outcomes = heads.map(|head| get(machine.actor.verify(head)));
        assert_eq!(outcomes, [Err(Error::HeadTooOld), Ok(())]);
    }
}

#[test]
fn a_replace_that_is_dropped_at_any_step_leaves_the_old_records_or_the_new() {
    let machine = Machine::new();
    test_helpers::use_one_worker(&machine.enclave);
    let mut closings = 0;
    for waits in 1.. {
        machine.open().unwrap();
        get(machine.actor.replace(0..2, 8)).unwrap();
        let was_dropped = get(machine.actor.give_up_replacing(5..7, waits));
        let read = get(machine.actor.entries()).map(drop);
        let appended = get(machine.actor.append(Entry::new(9, 8)));
        assert_eq!(read, appended, "after {waits} waits");
        match (appended, &machine.open().unwrap().ids[..]) {
            (Ok(()), [5, 6, 9]) if !was_dropped => break,
            (Ok(()), [0, 1, 9]) if was_dropped => {}
            (Err(Error::Closed), [0, 1] | [5, 6]) => closings += 1,
            other => panic!("after {waits} waits: {other:?}"),
        }
        assert_eq!(fs::read_dir(&machine.folder).unwrap().count(), 2, "a draft is left");
    }
    assert_ne!(closings, 0);
}

#[test]
fn a_log_may_be_larger_than_the_heap_and_one_append_may_not() {
    let machine = Machine::new();
    machine.open().unwrap();
    assert_eq!(get(machine.actor.append_all(0..1000, 10_000)), Err(Error::OutOfMemory));
    get(machine.actor.replace(0..1000, 10_000)).unwrap();
    assert!(machine.append(1000, 8) > 8 << 20);
    assert_eq!(machine.open().unwrap().ids, Vec::from_iter(0..=1000));
}
