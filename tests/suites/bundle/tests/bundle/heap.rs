//! A host that tries to fill the enclave's heap.

use bundle_enclave::lab::EndlessRef;
use bundle_enclave::shelf::ShelfRef;
use fastsgx::Error::OutOfMemory;
use fastsgx_bundle::{Builder, Error, Reason};
use test_helpers::{in_child, Counting};

use crate::Rig;

#[global_allocator]
static HEAP: Counting = Counting;

#[test]
fn a_first_memoized_call_of_each_actor_cannot_fill_it() {
    in_child("heap::a_first_memoized_call_of_each_actor_cannot_fill_it", || {
        let rig = Rig::new();
        rig.enclave.set_workers(1..=1).unwrap();
        let shelves = Vec::from_iter((0..1000).map(|_| ShelfRef::spawn(&rig.enclave).unwrap()));
        shelves.iter().for_each(|shelf| _ = shelf.served().wait().unwrap());
        HEAP.ration(200 << 10);
        for shelf in &shelves {
            assert_eq!(shelf.lru(7).wait(), Ok(7));
        }
    });
}

#[test]
fn small_graphs_that_never_end_cannot_fill_it() {
    in_child("heap::small_graphs_that_never_end_cannot_fill_it", || {
        let rig = Rig::new();
        rig.enclave.set_workers(1..=1).unwrap();
        let actors = Vec::from_iter((0..300).map(|_| EndlessRef::spawn(&rig.enclave).unwrap()));
        actors.iter().for_each(|actor| _ = actor.raised().wait().unwrap());
        let g = Builder::<EndlessRef>::new();
        let load = g.list::<u64>();
        g.while_(|| !g.actor().raised(), || ());
        let (graph, mut len) = (g.build(load, ()).unwrap(), 700);
        HEAP.ration(2 << 20);
        for actor in &actors {
            let mut run = graph.run(actor, vec![u64::MAX; len]).start().unwrap();
            let _ = actor.raised().wait();
            match run.try_wait() {
                Ok(None) => {}
                Err(Error::Core(OutOfMemory))
                | Err(Error::Halted { reason: Reason::Failed(OutOfMemory), .. }) => {
                    len = len * 3 / 4
                }
                other => panic!("{other:?}"),
            }
        }
        rig.enclave.status().unwrap();
        // With room again it takes calls, and the graphs end, so that shutdown need not wait.
        HEAP.ration(1 << 30);
        actors.iter().for_each(|actor| actor.raise().wait().unwrap());
    });
}
