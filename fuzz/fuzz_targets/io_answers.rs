//! An enclave's table of I/O requests, under any order of requests, closes and answers.
//!
//! ```text
//! cargo +nightly fuzz run --features run io_answers -- -max_total_time=60 -timeout=5 -malloc_limit_mb=16
//! ```

#![no_main]

extern crate alloc;

#[allow(dead_code)]
#[path = "../../crates/io/src/client/table.rs"]
mod table;

use std::collections::BTreeMap;

use fastsgx::__private::io::IoMessage;
use fastsgx::Buffer;
use fastsgx_io::protocol::{self, Op, Tag};
use fastsgx_io::{Error, Lie, Result};
use table::{Request, Table};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (mut table, mut held, mut ids) = (Table::default(), Vec::new(), vec![0]);
    // Each request that is not yet answered: its limit, and whether it has left.
    let mut owed = BTreeMap::<u64, (usize, bool)>::new();
    let is_owed = |owed: &BTreeMap<u64, _>, wanted: &dyn Fn(Tag) -> bool| {
        owed.keys().any(|&id| Tag::from_id(id).is_some_and(wanted))
    };
    for step in data.chunks_exact(4) {
        let [kind, which, len, twist] = [0, 1, 2, 3].map(|i| usize::from(step[i]));
        match kind % 5 {
            0 => {
                let handle = table.open().unwrap();
                assert!(!held.contains(&handle) && !is_owed(&owed, &|tag| tag.handle == handle));
                held.push(handle);
            }
            1 if !held.is_empty() => drop(table.close(held.swap_remove(which % held.len()))),
            2 if !held.is_empty() => {
                let (handle, op) = (held[which % held.len()], [Op::Receive, Op::Drain][twist % 2]);
                if !is_owed(&owed, &|tag| (tag.handle, tag.op) == (handle, op)) {
                    table.ask(handle, Request::new(op, &[], len % 32).unwrap(), None).unwrap();
                    ids.push(table.send_queue.last().unwrap().id);
                    owed.insert(ids[ids.len() - 1], (len % 32, false));
                }
            }
            3 => {
                let count = len.min(table.send_queue.len());
                for message in &table.send_queue[..count] {
                    owed.entry(message.id).and_modify(|(_, has_left)| *has_left = true);
                }
                table.note_sent(count);
            }
            _ => {
                let id = ids[which % ids.len()] ^ 1u64.checked_shl(twist as u32).unwrap_or(0);
                let mut bytes = Buffer::default();
                bytes.append(&[0; 32][..len % 32]).unwrap();
                let is_true = owed.remove(&id).is_some_and(|(most, left)| left && len % 32 <= most);
                assert_eq!(table.receive(IoMessage { id, word: 0, bytes }).is_ok(), is_true);
                if !is_true {
                    return;
                }
            }
        }
    }
});
