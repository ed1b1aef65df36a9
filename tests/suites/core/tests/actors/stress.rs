//! Many threads, many actors and every kind of call at once.

use std::thread;

use actors_enclave::{Hop, PlayerRef};
use core_suite::Stage;
use fastsgx::{Error, Handle};
use test_helpers::{block_on, patient, watchdog};

/// Makes calls at random, and returns how much it added to each player.
fn mingle(seed: u64, players: &[PlayerRef], stage: &Stage) -> Vec<u64> {
    let (mut random, mut added) = (fastrand::Rng::with_seed(seed), vec![0; players.len()]);
    let mut started = Vec::new();
    for word in 0..1500 {
        // A handler calls only players after its own, so there is no cycle.
        let place = random.usize(..players.len() - 1);
        let (player, later) =
            (&players[place], players[random.usize(place + 1..players.len())].clone());
        let caller = Ok(Ok(player.enclave().get()));
        let kind = random.u8(..11);
        added[place] += u64::from(kind < 6);
        match kind {
            0 => player.bump(1).wait().unwrap(),
            1 => player.bump(1).tell().unwrap(),
            2 => player.bump_slowly().tell().unwrap(),
            3 => block_on(player.bump_slowly()).unwrap(),
            4 => drop(player.add(1).start().unwrap()),
            5 => match player.bump(1).timeout(std::time::Duration::from_micros(20)).wait() {
                Err(Error::Full(_)) => added[place] -= 1,
                result => assert!(matches!(result, Ok(()) | Err(Error::TimedOut)), "{result:?}"),
            },
            6 => started.push((word, player.echo(word).start().unwrap())),
            7 => assert_eq!(player.relay(vec![Hop::Shared(later)]).wait(), caller),
            8 => assert_eq!(player.relay_alone(vec![Hop::Exclusive(later)]).wait(), caller),
            9 => assert_eq!(block_on(player.relay(vec![Hop::Forward(later)])), caller),
            _ => assert_eq!(stage.player().add(word).wait(), Ok(word)),
        }
    }
    started.into_iter().for_each(|(word, call)| assert_eq!(call.wait(), Ok(word)));
    added
}

#[test]
fn every_call_of_a_crowd_is_accounted_for() {
    let _watchdog = watchdog();
    let (runtime, a) = Stage::with(patient().channel_capacity(8));
    let b = Stage::load(&runtime);
    a.enclave.set_workers(3..=3).unwrap();
    b.enclave.set_fallback(true);
    let trio = |_| [a.player(), b.player(), Stage::host_player(&runtime)];
    let (players, stages) = (&Vec::from_iter((0..6).flat_map(trio)), [&a, &b]);
    let added = thread::scope(|scope| {
        let start = |seed| scope.spawn(move || mingle(seed, players, stages[seed as usize % 2]));
        let threads = Vec::from_iter((0..8).map(start));
        Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap()))
    });
    for (place, player) in players.iter().enumerate() {
        assert_eq!(player.total().wait(), Ok(added.iter().map(|added| added[place]).sum()));
        assert_eq!(player.stats().unwrap().errors, 0);
    }
}
