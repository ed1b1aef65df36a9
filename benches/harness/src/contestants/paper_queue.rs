//! FastSGX's queue (Tanigassalame and others, 2024), written from section 3 of the paper.
//!
//! A channel is a Michael-Scott queue with one node a message. A thread names the nodes it is about
//! to use in the hazard array. A consumed node waits in a purgatory list, and moves to a lock-free
//! free stack in a batch, oldest first, unless a hazard names it.
//!
//! Two choices favour this baseline: each thread has its own purgatory, which therefore needs no
//! atomics, and a whole batch goes on the stack with one compare-and-swap. Nodes are numbered in
//! one array, and a sender that finds none free waits.

use std::collections::VecDeque;
use std::hint::spin_loop;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::Arc;

use super::lines::Padded;
use crate::cpus::Cpus;
use crate::{stream, Result, Runner};

const NODES: u32 = 4096;
/// The paper's N.
const BATCH: usize = 64;
const NONE: u32 = u32::MAX;

#[repr(align(64))]
struct Node {
    word: AtomicU64,
    next: AtomicU32,
    next_free: AtomicU32,
}

struct Channel {
    head: Padded<AtomicU32>,
    tail: Padded<AtomicU32>,
}

/// What two threads share. Thread `n` receives from channel `n`, and sends to the other.
struct Memory {
    nodes: Vec<Node>,
    channels: [Channel; 2],
    hazards: [Padded<[AtomicU32; 2]>; 2],
    /// The top node in the low half, and in the high half a count of changes, against ABA.
    free: Padded<AtomicU64>,
}

impl Memory {
    fn new() -> Self {
        let node = |number: u32| Node {
            word: 0.into(),
            next: NONE.into(),
            next_free: if number + 1 < NODES { number + 1 } else { NONE }.into(),
        };
        let channel =
            |dummy: u32| Channel { head: Padded(dummy.into()), tail: Padded(dummy.into()) };
        Self {
            nodes: (0..NODES).map(node).collect(),
            channels: [0, 1].map(channel),
            hazards: [(); 2].map(|()| Padded([NONE.into(), NONE.into()])),
            free: Padded(2.into()),
        }
    }

    fn node(&self, number: u32) -> &Node {
        &self.nodes[number as usize]
    }

    /// Makes the stack's top what `replace` gives for the present one, which it returns.
    fn swap_free(&self, replace: impl Fn(u32) -> Option<u32>) -> Option<u32> {
        let changed =
            |old: u64| Some((old >> 32).wrapping_add(1) << 32 | u64::from(replace(old as u32)?));
        // The load pairs with the last swap, which published the links below the top.
        self.free.fetch_update(SeqCst, Acquire, changed).ok().map(|old| old as u32)
    }

    fn allocate(&self) -> u32 {
        let below = |top| (top != NONE).then(|| self.node(top).next_free.load(Relaxed));
        loop {
            match self.swap_free(below) {
                Some(node) => return node,
                None => spin_loop(),
            }
        }
    }
}

/// One thread's end. It is aligned so that two of them share no cache line.
#[repr(align(128))]
struct End {
    memory: Arc<Memory>,
    me: usize,
    purgatory: VecDeque<u32>,
}

impl End {
    fn pair() -> [Self; 2] {
        let memory = Arc::new(Memory::new());
        [0, 1].map(|me| Self {
            memory: Arc::clone(&memory),
            me,
            purgatory: VecDeque::with_capacity(4 * BATCH),
        })
    }

    /// Reads `link` and names its node in a hazard. The store and the second read are sequentially
    /// consistent with the unlinking and the scan in `recv` and `retire`: either the scan sees the
    /// hazard, or this sees that the link has moved on.
    fn protect(&self, hazard: usize, link: &AtomicU32) -> u32 {
        loop {
            let node = link.load(Acquire);
            self.memory.hazards[self.me][hazard].store(node, SeqCst);
            if link.load(SeqCst) == node {
                return node;
            }
        }
    }

    fn send(&mut self, word: u64) {
        let memory = &*self.memory;
        let channel = &memory.channels[1 - self.me];
        let new = memory.allocate();
        memory.node(new).word.store(word, Relaxed);
        memory.node(new).next.store(NONE, Relaxed);
        loop {
            let tail = self.protect(0, &channel.tail);
            // Release pairs with the Acquire load of `next` in `recv`.
            let linked = memory.node(tail).next.compare_exchange(NONE, new, Release, Acquire);
            let next = linked.err().unwrap_or(new);
            channel.tail.compare_exchange(tail, next, SeqCst, Relaxed).ok();
            if linked.is_ok() {
                return;
            }
        }
    }

    fn recv(&mut self) -> u64 {
        let memory = &*self.memory;
        let channel = &memory.channels[self.me];
        loop {
            let head = self.protect(0, &channel.head);
            while memory.node(head).next.load(Acquire) == NONE {
                spin_loop();
            }
            let next = self.protect(1, &memory.node(head).next);
            if channel.head.load(SeqCst) != head {
                continue;
            }
            // The head must never pass the tail, or the tail would name a freed node.
            if channel.tail.load(SeqCst) == head {
                channel.tail.compare_exchange(head, next, SeqCst, Relaxed).ok();
            }
            let word = memory.node(next).word.load(Relaxed);
            if channel.head.compare_exchange(head, next, SeqCst, Relaxed).is_ok() {
                self.retire(head);
                return word;
            }
        }
    }

    fn retire(&mut self, node: u32) {
        self.purgatory.push_back(node);
        if self.purgatory.len() < 2 * BATCH {
            return;
        }
        let memory = &*self.memory;
        let hazards = [0, 1, 2, 3].map(|at| memory.hazards[at / 2][at % 2].load(SeqCst));
        let (mut top, mut bottom) = (NONE, None);
        for _ in 0..BATCH {
            let Some(oldest) = self.purgatory.pop_front() else { break };
            if hazards.contains(&oldest) {
                self.purgatory.push_back(oldest);
            } else {
                memory.node(oldest).next_free.store(top, Relaxed);
                (top, bottom) = (oldest, bottom.or(Some(oldest)));
            }
        }
        memory.swap_free(|below| {
            memory.node(bottom?).next_free.store(below, Relaxed);
            Some(top)
        });
    }
}

pub(crate) fn round_trip(cpus: Cpus) -> Result<Runner> {
    let [mut caller, mut peer] = End::pair();
    Ok(Runner::new(move |watch| {
        let call = |number| {
            caller.send(number);
            caller.recv() == number + 1
        };
        watch.between_threads(cpus, call, |_| {
            let word = peer.recv();
            peer.send(word + 1);
        })
    }))
}

pub(crate) fn stream(cpus: Cpus) -> Result<Runner> {
    let [mut sender, mut receiver] = End::pair();
    Ok(Runner::new(move |watch| {
        stream::between_threads(
            watch,
            cpus,
            &mut [|word| sender.send(word)],
            &mut [|| receiver.recv()],
        )
    }))
}
