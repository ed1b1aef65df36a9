//! Who waits for whom, as a graph, and which waits must fail for it to have no cycle.
//!
//! A node is *stuck* while at least some number of the nodes that it points to are. That number is one,
//! except for the mailbox of an actor that is at its limit of handlers. The search starts with every node
//! stuck, and frees those that cannot be. Each node that is left leads to a cycle.

use alloc::vec::Vec;
use core::ops::Range;

use fastsgx_queue::ChannelId;

use super::facts::{Fact, Facts};
use super::waits::Awaited;
use crate::{heap, EnclaveId, Error, Result};

/// The most waits that one search fails. Each costs a walk through the graph.
const MAX_VICTIMS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Node {
    Wait(Progress, EnclaveId, u64),
    Runner(EnclaveId, u64),
    /// The start of an actor's next call.
    Mailbox(ChannelId),
    /// The end of all of an actor's handlers.
    Handlers(ChannelId),
}

/// How far the awaited thing has got. Of the nodes in a cycle, the least is the wait to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    /// Failing it loses nothing, and its sender tries once more first.
    Unsent,
    Queued,
    Stopping,
    Running,
    /// This is no call, and is never failed.
    Task,
}

struct Graph {
    /// Sorted. The other lists name nodes by their index here.
    nodes: Vec<Node>,
    /// From and to, sorted.
    edges: Vec<(usize, usize)>,
    /// To and from, sorted.
    reversed: Vec<(usize, usize)>,
    /// For each node, how many of those that it points to must be freed to free it. It is stuck unless
    /// this is zero.
    remaining: Vec<usize>,
    /// Nodes that have been freed, and whose predecessors have yet to hear of it.
    freed: Vec<usize>,
}

/// The waits to fail, each as its side and its id. `facts` must be sorted.
pub(super) fn victims(facts: &Facts) -> Result<Vec<(EnclaveId, u64)>> {
    let mut graph = Graph::new(facts)?;
    let mut victims = with_capacity(MAX_VICTIMS)?;
    let mut start = 0;
    for _ in 0..MAX_VICTIMS {
        graph.propagate();
        let Some(stuck) = (start..graph.nodes.len()).find(|&node| graph.remaining[node] != 0)
        else {
            break;
        };
        start = stuck;
        let least = graph.least_in_cycle_from(stuck).ok_or(Error::Corrupt)?;
        match graph.nodes[least] {
            Node::Wait(progress, side, id) if progress != Progress::Task => {
                victims.push((side, id))
            }
            _ => {}
        }
        graph.remaining[least] = 0;
        graph.freed.push(least);
    }
    Ok(victims)
}

fn with_capacity<T>(capacity: usize) -> Result<Vec<T>> {
    let mut list = Vec::new();
    let has_room = heap::has_room(capacity.saturating_mul(core::mem::size_of::<T>()));
    (has_room && list.try_reserve_exact(capacity).is_ok()).then_some(list).ok_or(Error::OutOfMemory)
}

/// The least fact of `side` that is not below `from`.
fn first_from(facts: &Facts, side: EnclaveId, from: Fact) -> Option<Fact> {
    let index = facts.partition_point(|&fact| fact < (side, from));
    facts.get(index).filter(|(of, _)| *of == side).map(|&(_, fact)| fact)
}

/// How many handlers keep `actor` from starting a call, if it is stalled.
fn stall_limit(facts: &Facts, side: EnclaveId, actor: ChannelId) -> Option<u32> {
    let stall = super::facts::Stall { running: 0, limit: 0, ended: 0 };
    match first_from(facts, side, Fact::Stalled { actor, stall })? {
        Fact::Stalled { actor: found, stall } if found == actor => Some(stall.limit.max(1)),
        _ => None,
    }
}

/// What a wait for `awaited`, on `side`, depends on.
fn dependency(facts: &Facts, side: EnclaveId, awaited: Awaited) -> Option<(Progress, Node)> {
    let running = |ticket| match first_from(facts, side, Fact::Serves { ticket, runner: 0 })? {
        Fact::Serves { ticket: found, runner } if found == ticket => {
            Some((Progress::Running, Node::Runner(side, runner)))
        }
        _ => None,
    };
    match awaited {
        Awaited::Room { actor } => Some((Progress::Unsent, Node::Mailbox(actor))),
        // Only a stalled actor's mailbox has edges, and all that actor's running calls are among the facts.
        Awaited::Call { actor, ticket } => {
            running(ticket).or(Some((Progress::Queued, Node::Mailbox(actor))))
        }
        Awaited::Stop { actor } => Some((Progress::Stopping, Node::Handlers(actor))),
        Awaited::Reply { ticket } => running(ticket),
        Awaited::Task { runner } => Some((Progress::Task, Node::Runner(side, runner))),
    }
}

/// The edges that one fact about `side` gives.
fn edges_of(facts: &Facts, side: EnclaveId, fact: Fact) -> [Option<(Node, Node)>; 2] {
    match fact {
        Fact::Waits { runner, wait, side: there, awaited } => {
            match dependency(facts, there, awaited) {
                Some((progress, needed)) => {
                    let wait = Node::Wait(progress, side, wait);
                    [Some((Node::Runner(side, runner), wait)), Some((wait, needed))]
                }
                None => [None; 2],
            }
        }
        Fact::Holds { actor, runner } => {
            let runner = Node::Runner(side, runner);
            let stalled = stall_limit(facts, side, actor).map(|_| (Node::Mailbox(actor), runner));
            [Some((Node::Handlers(actor), runner)), stalled]
        }
        Fact::Serves { .. } | Fact::Stalled { .. } => [None; 2],
    }
}

/// The pairs of a sorted list whose first is `node`.
fn range_of(pairs: &[(usize, usize)], node: usize) -> Range<usize> {
    pairs.partition_point(|pair| pair.0 < node)..pairs.partition_point(|pair| pair.0 <= node)
}

impl Graph {
    fn new(facts: &Facts) -> Result<Self> {
        let named = || facts.iter().flat_map(|&(side, fact)| edges_of(facts, side, fact)).flatten();
        let count = named().count();
        // A node that points nowhere is never stuck, and is left out with the edges to it.
        let mut nodes = with_capacity(count)?;
        nodes.extend(named().map(|(from, _)| from));
        nodes.sort_unstable();
        nodes.dedup();
        let index = |node| nodes.binary_search(&node).ok();

        let (mut edges, mut reversed) = (with_capacity(count)?, with_capacity(count)?);
        edges.extend(named().filter_map(|(from, to)| index(from).zip(index(to))));
        edges.sort_unstable();
        reversed.extend(edges.iter().map(|&(from, to)| (to, from)));
        reversed.sort_unstable();

        let mut remaining = with_capacity(nodes.len())?;
        remaining.extend((0..nodes.len()).map(|node| range_of(&edges, node).len()));
        for &(_, fact) in facts {
            let Fact::Stalled { actor, stall } = fact else { continue };
            if let Some(node) = index(Node::Mailbox(actor)) {
                remaining[node] =
                    remaining[node].saturating_sub(stall.limit.saturating_sub(1) as usize);
            }
        }
        let mut freed = with_capacity(nodes.len())?;
        freed.extend((0..nodes.len()).filter(|&node| remaining[node] == 0));
        Ok(Self { nodes, edges, reversed, remaining, freed })
    }

    /// Frees every node that was stuck only because of those that have been freed.
    fn propagate(&mut self) {
        while let Some(node) = self.freed.pop() {
            for &(_, from) in &self.reversed[range_of(&self.reversed, node)] {
                if self.remaining[from] == 1 {
                    self.freed.push(from);
                }
                self.remaining[from] = self.remaining[from].saturating_sub(1);
            }
        }
    }

    /// The first stuck node that `node` points to. Every stuck node has one.
    fn next(&self, node: usize) -> Option<usize> {
        let targets = self.edges[range_of(&self.edges, node)].iter().map(|&(_, to)| to);
        targets.into_iter().find(|&to| self.remaining[to] != 0)
    }

    /// The least node of the cycle that `start` leads to. It finds the cycle by Brent's method.
    fn least_in_cycle_from(&self, start: usize) -> Option<usize> {
        let (mut landmark, mut node) = (start, start);
        let mut least = start;
        for steps in 1usize.. {
            node = self.next(node)?;
            if node == landmark {
                break;
            }
            least = least.min(node);
            if steps.is_power_of_two() {
                (landmark, least) = (node, node);
            }
        }
        Some(least)
    }
}

#[cfg(test)]
mod tests {
    use super::super::facts::Stall;
    use super::*;

    const SIDE: EnclaveId = EnclaveId::HOST;

    fn actor(number: u64) -> ChannelId {
        ChannelId::from_raw(number)
    }

    /// Runner `runner` of actor `of` awaits `awaited`. Its wait's id is 100 more than its own.
    fn handler(runner: u64, of: u64, awaited: Awaited) -> [Fact; 2] {
        [
            Fact::Holds { actor: actor(of), runner },
            Fact::Waits { runner, wait: runner + 100, side: SIDE, awaited },
        ]
    }

    fn call(to: u64, ticket: u64) -> Awaited {
        Awaited::Call { actor: actor(to), ticket }
    }

    fn stalled(of: u64, limit: u32) -> Fact {
        Fact::Stalled { actor: actor(of), stall: Stall { running: limit, limit, ended: 0 } }
    }

    fn failed(facts: &[&[Fact]]) -> Vec<u64> {
        let mut facts = Facts::from_iter(facts.concat().into_iter().map(|fact| (SIDE, fact)));
        facts.sort_unstable();
        Vec::from_iter(victims(&facts).unwrap().into_iter().map(|(_, wait)| wait))
    }

    #[test]
    fn one_wait_of_each_cycle_fails_and_none_that_only_leads_to_one() {
        let stalls = [1, 2, 3, 4].map(|of| stalled(of, 1));
        let (leading, own) = (handler(1, 1, call(2, 11)), handler(4, 4, call(4, 14)));
        let pair = [handler(2, 2, call(3, 12)), handler(3, 3, call(2, 13))];
        assert_eq!(failed(&[&stalls, &leading, &pair[0], &pair[1], &own]), [102, 104]);
        assert_eq!(failed(&[&stalls, &leading, &pair[0]]), [0; 0]);
    }

    #[test]
    fn the_call_that_has_got_least_far_fails() {
        let stalls = [stalled(1, 1), stalled(2, 1)];
        let (first, running) =
            (handler(1, 1, call(2, 11)), [Fact::Serves { ticket: 11, runner: 2 }]);
        assert_eq!(failed(&[&stalls, &first, &running, &handler(2, 2, call(1, 12))]), [102]);
        assert_eq!(
            failed(&[&stalls, &first, &handler(2, 2, Awaited::Room { actor: actor(1) })]),
            [102]
        );
    }

    #[test]
    fn a_call_that_runs_beside_a_stuck_handler_is_not_stuck() {
        let both = [handler(1, 1, call(2, 11)), handler(2, 2, call(1, 12))];
        let (stalls, running) =
            ([stalled(1, 1), stalled(2, 1)], [Fact::Serves { ticket: 11, runner: 0 }]);
        assert_eq!(failed(&[&stalls, &both[0], &both[1], &running]), [0; 0]);
    }

    #[test]
    fn an_actor_at_its_limit_is_stuck_only_if_all_its_handlers_are() {
        let (first, limit) = (handler(1, 1, call(1, 11)), [stalled(1, 2)]);
        assert_eq!(failed(&[&limit, &first, &handler(2, 1, call(9, 12))]), [0; 0]);
        assert_eq!(failed(&[&limit, &first, &handler(2, 1, call(1, 12))]), [101]);
    }

    #[test]
    fn any_facts_end_in_an_answer_whose_victims_are_waits() {
        let mut random = fastrand::Rng::with_seed(16);
        for _ in 0..2000 {
            let facts = Vec::from_iter((0..random.usize(..30)).map(|_| {
                let [runner, of, ticket] = [(); 3].map(|()| random.u64(..5));
                let awaited = [
                    call(of, ticket),
                    Awaited::Stop { actor: actor(of) },
                    Awaited::Task { runner: of },
                ];
                match random.usize(..6) {
                    3 => Fact::Serves { ticket, runner },
                    4 => Fact::Holds { actor: actor(of), runner },
                    5 => stalled(of, ticket as u32),
                    kind => Fact::Waits {
                        runner,
                        wait: random.u64(100..110),
                        side: SIDE,
                        awaited: awaited[kind],
                    },
                }
            }));
            assert!(failed(&[&facts]).iter().all(|wait| (100..110).contains(wait)));
        }
    }
}
