//! The words that follow a request's arguments: its call chain, and then its command's operands.

use super::chain::{CallChain, MAX_CHAIN};
use super::command::{Command, Destination, EncodedCommand, MAX_OPERANDS};
use super::envelope::Envelope;
use crate::error::UNDECODABLE;
use crate::Result;

const MAX_TAIL: usize = MAX_CHAIN + MAX_OPERANDS;

#[derive(Clone, Copy, Default)]
pub(crate) struct Tail {
    len: usize,
    words: [u64; MAX_TAIL],
}

impl Tail {
    /// The tail of a request. There is room for the longest chain and the most operands together.
    #[inline(always)]
    pub(crate) fn new(chain: &CallChain, command: &EncodedCommand) -> Self {
        let mut tail = Self::default();
        for &word in chain.words().iter().chain(command.operands()) {
            tail.words[tail.len] = word;
            tail.len += 1;
        }
        tail
    }

    #[inline(always)]
    pub(crate) fn words(&self) -> &[u64] {
        &self.words[..self.len.min(MAX_TAIL)]
    }
}

/// Reads the tail that `envelope` announces into `chain`, and returns the request's command. `pop` takes a word off
/// the end of the request's bytes.
#[inline(always)]
pub(crate) fn read(
    (from, envelope): (Destination, Envelope),
    chain: &mut CallChain,
    mut pop: impl FnMut() -> Option<u64>,
) -> Result<Command> {
    let mut left = envelope.control.tail_words();
    if let Some(method) = Command::as_call(from, envelope) {
        chain.fill_from_end(left, pop).ok_or(UNDECODABLE)?;
        return Ok(Command::Call { method });
    }
    let command = Command::parse(from, envelope, &mut || {
        left = left.checked_sub(1)?;
        pop()
    })?;
    chain.fill_from_end(left, pop).ok_or(UNDECODABLE)?;
    Ok(command)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::chain::ChainEntry;
    use crate::protocol::envelope::Control;
    use crate::protocol::ids::{InterfaceId, MethodId};

    /// The chain of a spawn whose tail has `len` words before its operands.
    fn forged_chain(spawn: Command, len: usize) -> Result<CallChain> {
        let (encoded, mut chain) = (spawn.encode(), CallChain::default());
        let control = Control::clear(&encoded, 0, len + MAX_OPERANDS);
        let envelope = Envelope { reply_to: Default::default(), subject: encoded.subject, control };
        let mut words = (0..len as u64).chain([1, 2]);
        let command = read((Destination::RunQueue, envelope), &mut chain, || words.next_back())?;
        assert_eq!(command, spawn);
        Ok(chain)
    }

    #[test]
    fn a_forged_chain_leaves_room_for_the_words_that_a_spawn_adds() {
        let spawn =
            Command::Spawn { interface: InterfaceId(0), version: 1, constructor: MethodId(2) };
        assert_eq!(forged_chain(spawn, MAX_CHAIN + 1).err(), Some(UNDECODABLE));
        let mut chain = forged_chain(spawn, MAX_CHAIN).unwrap();
        chain.push(ChainEntry::from_word(99));
        let tail = Tail::new(&chain, &spawn.encode());
        assert_eq!(tail.words(), [1, 2, 3, 4, 5, 6, 7, 99, 1, 2]);
    }
}
