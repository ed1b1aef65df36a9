//! The words that follow a request's arguments: its call chain, and then its command's operands.

use fastsgx_queue::Payload;

use super::chain::{CallChain, MAX_CHAIN};
use super::command::EncodedCommand;
use super::envelope::Control;
use crate::error::UNDECODABLE;
use crate::Result;

/// The most words that a command has besides its subject.
pub(super) const MAX_OPERANDS: usize = 2;
const MAX_TAIL: usize = MAX_CHAIN + MAX_OPERANDS;

/// Room for a tail as bytes.
pub(crate) type TailBytes = [u8; 8 * MAX_TAIL];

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
        for &word in chain.words().iter().chain(command.operands.iter().flatten()) {
            tail.words[tail.len] = word;
            tail.len += 1;
        }
        tail
    }

    /// Takes the tail that `control` announces off the end of a request's bytes.
    #[inline(always)]
    pub(crate) fn take_from(&mut self, control: Control, bytes: &mut Payload) -> Result<()> {
        let words = self.words.get_mut(..control.tail_words()).ok_or(UNDECODABLE)?;
        for word in words.iter_mut().rev() {
            *word = bytes.pop_word().ok_or(UNDECODABLE)?;
        }
        self.len = words.len();
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn words(&self) -> &[u64] {
        &self.words[..self.len.min(MAX_TAIL)]
    }

    /// Writes the words to `buffer`, and returns the part that they fill.
    #[inline]
    pub(crate) fn write_bytes<'a>(&self, buffer: &'a mut TailBytes) -> &'a [u8] {
        for (bytes, word) in buffer.chunks_exact_mut(8).zip(self.words()) {
            bytes.copy_from_slice(&word.to_le_bytes());
        }
        &buffer[..8 * self.words().len()]
    }

    /// Adds a word to the tail of a call for a mailbox, which has no operands.
    pub(crate) fn push(&mut self, word: u64) {
        self.words[self.len] = word;
        self.len += 1;
    }

    /// Takes the last operand.
    pub(crate) fn pop(&mut self) -> Result<u64> {
        self.len = self.len.checked_sub(1).ok_or(UNDECODABLE)?;
        Ok(self.words[self.len])
    }

    /// Once the command has taken its operands, makes `chain` the words that are left.
    #[inline(always)]
    pub(crate) fn read_chain(&self, chain: &mut CallChain) {
        chain.clear();
        self.words().iter().for_each(|&word| chain.push_word(word));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::chain::ChainEntry;
    use crate::protocol::command::Command;
    use crate::protocol::ids::{InterfaceId, MethodId};

    #[test]
    fn a_forged_chain_leaves_room_for_the_words_that_a_spawn_adds() {
        let forged = Tail { len: MAX_TAIL, words: core::array::from_fn(|index| index as u64) };
        let mut chain = CallChain::default();
        forged.read_chain(&mut chain);
        chain.push(ChainEntry::from_word(99));
        let spawn =
            Command::Spawn { interface: InterfaceId(0), version: 1, constructor: MethodId(2) };
        let tail = Tail::new(&chain, &spawn.encode());
        assert_eq!(tail.words(), [3, 4, 5, 6, 7, 8, 9, 99, 1, 2]);
    }
}
