//! What a request asks for.
//!
//! To add a kind of message:
//!
//! 1. Add a variant to [`Command`], and add it to [`encode`](Command::encode) and [`parse`](Command::parse).
//!    An opcode has four bits, so related commands share one and differ in their value, as `Deadlock`'s do.
//! 2. Act on it. For one in the run queue, the compiler points at `Scheduler::execute` in
//!    `runtime/scheduler.rs`; see also whether `must_keep_order` there should name it. One that must keep its
//!    order with an actor's calls goes in the mailbox instead, and needs an arm in `open_other` in
//!    `runtime/actor/receive.rs`.
//! 3. Send it. `ThreadContext::post` sends one with no bytes or reply to a run queue, and
//!    `post_marker` and then `announce` send one with no operands either to a mailbox. One that the user awaits needs an
//!    `Operation` in `client/call.rs`.
//! 4. Raise `abi::PROTOCOL`, since older enclaves lack it.

use fastsgx_queue::{ChannelId, WaiterId};

use super::chain::ChainEntry;
use super::envelope::Envelope;
use super::ids::{InterfaceId, LinkId, MethodId};

use crate::error::UNDECODABLE;
use crate::{EnclaveId, Result};

/// The most words that a command has besides its subject.
pub(super) const MAX_OPERANDS: usize = 2;

/// The channel that a request travels in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Destination {
    /// One actor's mailbox.
    Mailbox(ChannelId),
    /// A side's run queue, which any of its actor workers takes from.
    RunQueue,
}

/// What a request asks for. An actor is named by its mailbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)] // Each field is described with its variant.
pub enum Command {
    /// In a mailbox: run `method`.
    Call { method: MethodId },
    /// Run `method`, which takes `&self`, for a handler of `actor` that is waiting for this call. It
    /// passes the calls in the mailbox, since one of them may be waiting for that handler.
    ReentrantCall { actor: ChannelId, method: MethodId },
    /// In a mailbox: run the next of the calls that wait for this actor in its side's own memory.
    StartLocal,
    /// Make an actor of `interface` with `constructor`.
    Spawn { interface: InterfaceId, version: u32, constructor: MethodId },
    /// Find an actor that serves this `version` of `interface`.
    Lookup { interface: InterfaceId, version: u32, constructor: MethodId },
    /// Stop `actor`, and reply when it has stopped.
    Stop { actor: ChannelId },
    /// Stop `actor`, which was spawned over an attested link, since its owner has been dropped. It goes in the clear, and
    /// so works after that link has closed. `proof` shows that its sender has the link's keys.
    Release { actor: ChannelId, proof: [u64; 2] },
    /// Reply when `actor` has stopped.
    Watch { actor: ChannelId },
    /// Take a step for the streams of a call.
    Stream(StreamStep),
    /// Count calls from now on, and reply with what has been counted.
    Metrics,
    /// Let `actor` outlive the side that spawned it.
    Detach { actor: ChannelId },
    /// Look at the mailbox of `actor`, which has a message that no worker has promised to take.
    Schedule { actor: ChannelId },
    /// Wake the task that awaits the reply in `cell`.
    Wake { cell: usize },
    /// Wake the task whose turn has come, of those that wait for room.
    Turn { waiter: WaiterId },
    /// Fire the timers that are due at `now`, in nanoseconds.
    Alarm { now: u64 },
    /// Stop the actors and forget the links of `side`, which has ended.
    Ended { side: EnclaveId },
    /// Stop the actors of `group`.
    Shutdown { group: StopGroup },
    /// Forget `link`, which its caller has dropped. It takes effect in the mailbox of the link's actor, after the
    /// link's last calls. For an attested link it goes there by way of the run queue.
    Unlink { link: LinkId },
    /// Take a step in the search for deadlocks.
    Deadlock(DeadlockStep),
    /// Give a message with this `id` and `word` to `fastsgx-io`.
    Io { id: u64, word: u32 },
}

/// The actors that one step of a shutdown stops. `runtime/stop_order.rs` explains the order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopGroup {
    /// Every actor at once. No more can be made afterwards.
    All,
    /// On the host, in turn: those that may own an enclave's actors, and that no enclave knows of.
    Clients,
    /// In an enclave, at once: those that the host program spawned.
    Outermost,
    /// In an enclave, in turn: those that no actor of another side may own.
    Inner,
    /// On the host, in turn: those that have spawned actors, and any that may own those.
    Spawners,
    /// In turn: all that are left.
    Remaining,
}

impl StopGroup {
    const LIST: [Self; 6] =
        [Self::All, Self::Clients, Self::Outermost, Self::Inner, Self::Spawners, Self::Remaining];

    fn from_word(word: u64) -> Result<Self> {
        Self::LIST.into_iter().find(|&group| group as u64 == word).ok_or(UNDECODABLE)
    }
}

/// What a caller asks for its call's streams (`runtime/streams.rs`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum StreamStep {
    Open,
    Close,
    Pull,
    Push,
    AwaitDrop,
}

impl StreamStep {
    /// The step with this number. In a remote call, that takes the place of a method's id.
    pub(crate) fn from_word(word: u64) -> Option<Self> {
        let steps = [Self::Open, Self::Close, Self::Pull, Self::Push, Self::AwaitDrop];
        steps.into_iter().find(|&step| step as u64 == word)
    }
}

/// What one side's search for deadlocks asks of another (`runtime/deadlock.rs`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeadlockStep {
    /// Search, since a call has been forwarded to one of your actors.
    Search,
    /// Reply with what your handlers are waiting for.
    Report,
    /// Fail a wait, which is in a cycle.
    Fail {
        /// Its id.
        wait: u64,
    },
}

/// An opcode has four bits.
mod opcode {
    /// `Call` in a mailbox, and `ReentrantCall` in a run queue.
    pub(super) const CALL: u8 = 0;
    pub(super) const SCHEDULE: u8 = 1;
    pub(super) const WAKE: u8 = 2;
    pub(super) const ALARM: u8 = 3;
    pub(super) const ENDED: u8 = 4;
    pub(super) const SPAWN: u8 = 5;
    pub(super) const LOOKUP: u8 = 6;
    pub(super) const STOP: u8 = 7;
    pub(super) const SHUTDOWN: u8 = 8;
    pub(super) const DETACH: u8 = 9;
    /// `Unlink` with the value 0, and `Release` with 1.
    pub(super) const UNLINK: u8 = 10;
    pub(super) const START_LOCAL: u8 = 11;
    pub(super) const IO: u8 = 12;
    pub(super) const DEADLOCK: u8 = 13;
    /// `Stream`, `Watch` and `Metrics`. They may be encrypted, and so have no value: their subjects tell them apart.
    pub(super) const SERVICE: u8 = 14;
    pub(super) const TURN: u8 = 15;
}

/// The subjects of `opcode::SERVICE` that are no `StreamStep`.
const WATCH: u64 = 16;
const METRICS: u64 = 17;

/// A command, split into the parts that go in different places of a request.
pub(crate) struct EncodedCommand {
    pub(super) opcode: u8,
    pub(crate) subject: u64,
    /// Takes the place of the head's length in the control word.
    pub(super) value: Option<u32>,
    /// These go at the end of the tail.
    operands: [u64; MAX_OPERANDS],
    operand_count: usize,
}

impl EncodedCommand {
    #[inline(always)]
    pub(crate) fn operands(&self) -> &[u64] {
        &self.operands[..self.operand_count]
    }
}

impl Command {
    #[inline(always)]
    pub(crate) fn encode(self) -> EncodedCommand {
        let plain = |opcode, subject| EncodedCommand {
            opcode,
            subject,
            value: None,
            operands: [0; 2],
            operand_count: 0,
        };
        let versioned =
            |opcode, interface: InterfaceId, version: u32, constructor: MethodId| EncodedCommand {
                operands: [version.into(), constructor.0],
                operand_count: 2,
                ..plain(opcode, interface.0)
            };
        match self {
            Self::Call { method } => plain(opcode::CALL, method.0),
            Self::ReentrantCall { actor, method } => EncodedCommand {
                operands: [actor.raw(), 0],
                operand_count: 1,
                ..plain(opcode::CALL, method.0)
            },
            Self::StartLocal => plain(opcode::START_LOCAL, 0),
            Self::Spawn { interface, version, constructor } => {
                versioned(opcode::SPAWN, interface, version, constructor)
            }
            Self::Lookup { interface, version, constructor } => {
                versioned(opcode::LOOKUP, interface, version, constructor)
            }
            Self::Stop { actor } => plain(opcode::STOP, actor.raw()),
            Self::Watch { actor } => EncodedCommand {
                operands: [actor.raw(), 0],
                operand_count: 1,
                ..plain(opcode::SERVICE, WATCH)
            },
            Self::Stream(step) => plain(opcode::SERVICE, step as u64),
            Self::Metrics => plain(opcode::SERVICE, METRICS),
            Self::Detach { actor } => plain(opcode::DETACH, actor.raw()),
            Self::Schedule { actor } => plain(opcode::SCHEDULE, actor.raw()),
            Self::Wake { cell } => plain(opcode::WAKE, cell as u64),
            Self::Turn { waiter } => plain(opcode::TURN, waiter.0),
            Self::Alarm { now } => plain(opcode::ALARM, now),
            Self::Ended { side } => plain(opcode::ENDED, side.get().into()),
            Self::Shutdown { group } => plain(opcode::SHUTDOWN, group as u64),
            Self::Unlink { link } => plain(opcode::UNLINK, link.0.into()),
            Self::Release { actor, proof } => EncodedCommand {
                value: Some(1),
                operands: proof,
                operand_count: 2,
                ..plain(opcode::UNLINK, actor.raw())
            },
            Self::Deadlock(step) => {
                let (value, subject) = match step {
                    DeadlockStep::Search => (0, 0),
                    DeadlockStep::Report => (1, 0),
                    DeadlockStep::Fail { wait } => (2, wait),
                };
                EncodedCommand { value: Some(value), ..plain(opcode::DEADLOCK, subject) }
            }
            Self::Io { id, word } => EncodedCommand { value: Some(word), ..plain(opcode::IO, id) },
        }
    }

    /// Undoes [`encode`](Self::encode). `pop` gives the command's operands, the last first. If the request was
    /// encrypted, `envelope` must have the subject that was decrypted.
    #[inline]
    pub(crate) fn parse(
        from: Destination,
        envelope: Envelope,
        pop: &mut dyn FnMut() -> Option<u64>,
    ) -> Result<Self> {
        let mut operand = || pop().ok_or(UNDECODABLE);
        let Envelope { subject, control, .. } = envelope;
        let actor = ChannelId::from_raw(subject);
        Ok(match control.opcode() {
            opcode::CALL if from != Destination::RunQueue => {
                Self::Call { method: MethodId(subject) }
            }
            opcode::CALL => {
                let actor = ChainEntry::from_word(operand()?).mailbox;
                Self::ReentrantCall { actor, method: MethodId(subject) }
            }
            opcode::START_LOCAL => Self::StartLocal,
            opcode @ (opcode::SPAWN | opcode::LOOKUP) => {
                let interface = InterfaceId(subject);
                let constructor = MethodId(operand()?);
                let version = u32::try_from(operand()?).map_err(|_| UNDECODABLE)?;
                match opcode {
                    opcode::SPAWN => Self::Spawn { interface, version, constructor },
                    _ => Self::Lookup { interface, version, constructor },
                }
            }
            opcode::STOP => Self::Stop { actor },
            opcode::DETACH => Self::Detach { actor },
            opcode::SERVICE => match subject {
                WATCH => Self::Watch { actor: ChannelId::from_raw(operand()?) },
                METRICS => Self::Metrics,
                step => Self::Stream(StreamStep::from_word(step).ok_or(UNDECODABLE)?),
            },
            opcode::SCHEDULE => Self::Schedule { actor },
            opcode::WAKE => Self::Wake { cell: subject as usize },
            opcode::TURN => Self::Turn { waiter: WaiterId(subject) },
            opcode::ALARM => Self::Alarm { now: subject },
            opcode::ENDED => Self::Ended { side: EnclaveId::new(subject as u32) },
            opcode::SHUTDOWN => Self::Shutdown { group: StopGroup::from_word(subject)? },
            opcode::UNLINK if control.value() == 1 => {
                let last = operand()?;
                Self::Release { actor, proof: [operand()?, last] }
            }
            opcode::UNLINK => Self::Unlink { link: LinkId(subject as u32) },
            opcode::DEADLOCK => Self::Deadlock(match control.value() {
                0 => DeadlockStep::Search,
                1 => DeadlockStep::Report,
                2 => DeadlockStep::Fail { wait: subject },
                _ => return Err(UNDECODABLE),
            }),
            opcode::IO => Self::Io { id: subject, word: control.value() },
            _ => return Err(UNDECODABLE),
        })
    }

    /// The command of a request whose bytes have not been read, unless it has operands. For an
    /// encrypted request only the variant means anything.
    #[inline]
    pub(crate) fn peek(from: Destination, envelope: Envelope) -> Option<Self> {
        Self::parse(from, envelope, &mut || None).ok()
    }

    /// The method, if [`parse`](Self::parse) would give a `Call`. This is quicker.
    #[inline(always)]
    pub(super) fn as_call(from: Destination, envelope: Envelope) -> Option<MethodId> {
        let is_call = from != Destination::RunQueue && envelope.control.opcode() == opcode::CALL;
        is_call.then_some(MethodId(envelope.subject))
    }

    /// The method, if this message in a mailbox is a `Call` in the clear. Nearly all are, and this
    /// takes one comparison.
    #[inline(always)]
    pub(crate) fn plain_call(envelope: Envelope) -> Option<MethodId> {
        envelope.control.is_only(opcode::CALL).then_some(MethodId(envelope.subject))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::chain::CallChain;
    use crate::protocol::envelope::Control;
    use crate::protocol::tail::Tail;

    #[test]
    fn every_command_has_its_fixed_words_and_is_parsed_from_them() {
        let (actor, method, interface) = (ChannelId::from_raw(7), MethodId(8), InterfaceId(9));
        let (version, constructor) = (3, method);
        let commands: [(Command, u64, u64, &[u64]); 22] = [
            (Command::Watch { actor }, 16, 0xe01_0000_0000, &[7]),
            (Command::Stream(StreamStep::Push), 3, 0xe00_0000_0000, &[]),
            (Command::Metrics, 17, 0xe00_0000_0000, &[]),
            (Command::Call { method }, 8, 0, &[]),
            (Command::ReentrantCall { actor, method }, 8, 0x001_0000_0000, &[7]),
            (Command::Schedule { actor }, 7, 0x100_0000_0000, &[]),
            (Command::Wake { cell: 4 }, 4, 0x200_0000_0000, &[]),
            (Command::Turn { waiter: WaiterId(3) }, 3, 0xf00_0000_0000, &[]),
            (Command::Alarm { now: u64::MAX }, u64::MAX, 0x300_0000_0000, &[]),
            (Command::Ended { side: EnclaveId::new(2) }, 2, 0x400_0000_0000, &[]),
            (Command::Spawn { interface, version, constructor }, 9, 0x502_0000_0000, &[3, 8]),
            (Command::Lookup { interface, version, constructor }, 9, 0x602_0000_0000, &[3, 8]),
            (Command::Stop { actor }, 7, 0x700_0000_0000, &[]),
            (Command::Shutdown { group: StopGroup::Inner }, 3, 0x800_0000_0000, &[]),
            (Command::Detach { actor }, 7, 0x900_0000_0000, &[]),
            (Command::Unlink { link: LinkId(5) }, 5, 0xa00_0000_0000, &[]),
            (Command::Release { actor, proof: [5, 6] }, 7, 0xa02_0000_0001, &[5, 6]),
            (Command::StartLocal, 0, 0xb00_0000_0000, &[]),
            (Command::Deadlock(DeadlockStep::Search), 0, 0xd00_0000_0000, &[]),
            (Command::Deadlock(DeadlockStep::Report), 0, 0xd00_0000_0001, &[]),
            (Command::Deadlock(DeadlockStep::Fail { wait: 5 }), 5, 0xd00_0000_0002, &[]),
            (Command::Io { id: 6, word: 1 }, 6, 0xc00_0000_0001, &[]),
        ];
        for (command, subject, control_word, operands) in commands {
            let encoded = command.encode();
            let tail = Tail::new(&CallChain::default(), &encoded);
            let control = Control::clear(&encoded, 0, tail.words().len());
            assert_eq!(
                (encoded.subject, control.raw(), tail.words()),
                (subject, control_word, operands)
            );
            let from = match command {
                Command::Call { .. } => Destination::Mailbox(actor),
                _ => Destination::RunQueue,
            };
            let envelope = Envelope { reply_to: Default::default(), subject, control };
            let mut words = tail.words().iter().copied();
            assert_eq!(Command::parse(from, envelope, &mut || words.next_back()), Ok(command));
            assert_eq!(words.len(), 0);
        }
    }
}
