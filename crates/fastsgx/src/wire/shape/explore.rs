//! Learning a shape breadth first, with one [`Probe`] for each node.
//!
//! The result depends on the type alone. Want of heap or stack is an error, never another shape, or
//! two sides of one build could disagree.

use alloc::vec::Vec;

use super::node::{Kind, Node};
use super::probe::{Finding, Probe, Request, Run, ATTEMPTS};
use crate::stack::StackLimit;
use crate::wire::budget::MAX_DEPTH;
use crate::{Error, Result};

/// A type with more nodes than this has the rest `Unknown`.
const MAX_NODES: usize = 1 << 14;

/// The nodes of the type that `deserialize` reads. The first is the root.
pub(super) fn explore(deserialize: fn(Probe<'_>), stack: StackLimit) -> Result<Vec<Node>> {
    let mut explorer = Explorer::default();
    explorer.add(0, "")?;
    let mut index = 0;
    while index < explorer.nodes.len() {
        index += match explorer.probe(index, deserialize, stack)? {
            Some(Finding::Request(request)) => explorer.record(index, request).map(|()| 1)?,
            Some(Finding::Repeats(count)) => {
                let previous = explorer.nodes[index - 1];
                explorer
                    .nodes
                    .iter_mut()
                    .skip(index)
                    .take(count)
                    .for_each(|node| *node = Node { label: node.label, ..previous });
                count
            }
            None => 1,
        };
    }
    Ok(explorer.nodes)
}

#[derive(Default)]
struct Explorer {
    nodes: Vec<Node>,
    /// For each node, the one that it was first found in.
    parents: Vec<usize>,
    /// Each request that has parts, and the first of those. A type that occurs again shares them.
    seen: Vec<(Request, u32)>,
}

fn push<T>(items: &mut Vec<T>, item: T) -> Result<()> {
    items.try_reserve(1).map_err(|_| Error::OutOfMemory)?;
    items.push(item);
    Ok(())
}

impl Explorer {
    fn add(&mut self, parent: usize, label: &'static str) -> Result<()> {
        push(&mut self.nodes, Node { label, ..Node::default() })?;
        push(&mut self.parents, parent)
    }

    /// What the type asks for at the node `index`.
    fn probe(
        &self,
        mut index: usize,
        deserialize: fn(Probe<'_>),
        stack: StackLimit,
    ) -> Result<Option<Finding>> {
        // Each level of a value has at most two steps: into a variant, and into its contents.
        let mut path = [0; 2 * MAX_DEPTH as usize];
        let mut start = path.len();
        while index != 0 {
            let Some(earlier) = start.checked_sub(1) else { return Ok(None) };
            let parent = self.parents[index];
            start = earlier;
            path[start] = index - self.nodes[parent].parts().start;
            index = parent;
        }
        for attempt in 0..ATTEMPTS {
            let run = Run::new(attempt, stack);
            deserialize(Probe::new(&run, &path[start..]));
            if let Some(finding) = run.finish()? {
                return Ok(Some(finding));
            }
        }
        Ok(None)
    }

    fn record(&mut self, index: usize, request: Request) -> Result<()> {
        let Request { mut kind, name, labels, part_count, .. } = request;
        let seen = self.seen.iter().find(|(other, _)| *other == request);
        let parts = match seen {
            _ if part_count == 0 => (0, 0),
            Some(&(_, first)) => (first, part_count as u32),
            None if part_count > MAX_NODES - self.nodes.len() => {
                kind = Kind::Unknown;
                (0, 0)
            }
            None => {
                let first = self.nodes.len() as u32;
                push(&mut self.seen, (request, first))?;
                for part in 0..part_count {
                    self.add(index, labels.get(part).unwrap_or(&""))?;
                }
                (first, part_count as u32)
            }
        };
        let node = &mut self.nodes[index];
        *node = Node { kind, name, first_part: parts.0, part_count: parts.1, ..*node };
        Ok(())
    }
}
