//! The words through which two enclaves agree on keys. They are outside every channel, so a handshake needs
//! no room in the region, and waits behind no call.
//!
//! Each side has one set, for the handshake that it has started: a state, the side that is to respond, and
//! one message. The two take turns. Whoever has the turn writes its message, and then raises the number of
//! messages in the state, by compare-and-swap.
//!
//! | From | To | When |
//! |---|---|---|
//! | Any | `Sent(0)` | The initiator begins. The state gets a new number, so an earlier responder changes nothing. |
//! | `Sent(n)` | `Sent(n + 1)` | Either has written a message. After the first, the host lets a responder in. |
//! | `Sent(n)` | `Ended` | Either gives up, or the host cannot let a responder in |
//!
//! The host can rewrite all of it. The messages prove themselves.

use crate::bits::{halves, high_half};
use crate::region::layout::{HANDSHAKE_ASKED, HANDSHAKE_TABLE, HANDSHAKE_WORDS, SIDES};
use crate::region::shared::Shared;
use crate::sync::Word;

const STATE: usize = 0;
const RESPONDER: usize = 1;
const MESSAGE: usize = 2;

/// The low half of the state is a number of messages, or this and a reason.
const ENDED: u32 = 1 << 8;

/// How far a handshake has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HandshakeState {
    /// This many messages have been written.
    Sent(u8),
    /// It is over, for this reason. The reason is zero if another handshake has taken its place.
    Ended(u8),
}

/// One handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handshake {
    initiator: u32,
    number: u32,
}

/// The words that hold a message. The miniature layout of the models has none.
fn message_words() -> impl Iterator<Item = usize> {
    (0..HANDSHAKE_WORDS).skip(MESSAGE)
}

impl Handshake {
    /// Begins a handshake of `initiator`, which must have no other under way.
    pub fn begin(shared: &Shared, initiator: u32, responder: u32) -> Self {
        let last = Self::current(shared, initiator);
        let this = Self { number: last.number.wrapping_add(1), ..last };
        this.word(shared, STATE).swap(halves(this.number, 0));
        this.word(shared, RESPONDER).store(responder.into());
        this
    }

    /// The last handshake that `initiator` began.
    pub fn current(shared: &Shared, initiator: u32) -> Self {
        let number = high_half(Self { initiator, number: 0 }.word(shared, STATE).load());
        Self { initiator, number }
    }

    fn word(self, shared: &Shared, index: usize) -> &Word {
        shared.at(HANDSHAKE_TABLE + self.initiator as usize % SIDES * HANDSHAKE_WORDS + index)
    }

    /// The side that is to respond.
    pub fn responder(self, shared: &Shared) -> u32 {
        self.word(shared, RESPONDER).load() as u32
    }

    /// Whether it has just its first message, and is for `responder`.
    pub fn awaits(self, shared: &Shared, responder: u32) -> bool {
        self.state(shared) == HandshakeState::Sent(1) && self.responder(shared) == responder
    }

    /// How far it has come.
    pub fn state(self, shared: &Shared) -> HandshakeState {
        match self.word(shared, STATE).load() {
            state if high_half(state) != self.number => HandshakeState::Ended(0),
            state if state as u32 & ENDED != 0 => HandshakeState::Ended(state as u8),
            state => HandshakeState::Sent(state as u8),
        }
    }

    /// Writes the message that follows `sent` others, unless the handshake is in another state. It has 496
    /// bytes at most.
    pub fn write(self, shared: &Shared, sent: u8, message: &[u8]) {
        if self.state(shared) != HandshakeState::Sent(sent) {
            return;
        }
        for (index, bytes) in message_words().zip(message.chunks(8)) {
            let mut word = [0; 8];
            word[..bytes.len()].copy_from_slice(bytes);
            self.word(shared, index).store(u64::from_le_bytes(word));
        }
        let before = halves(self.number, sent.into());
        if self.word(shared, STATE).cas(before, before + 1) && sent == 0 {
            shared.ask_for_responder();
        }
    }

    /// Copies the last message out.
    pub fn read(self, shared: &Shared, message: &mut [u8]) {
        for (index, bytes) in message_words().zip(message.chunks_mut(8)) {
            bytes.copy_from_slice(&self.word(shared, index).load().to_le_bytes()[..bytes.len()]);
        }
    }

    /// Ends it, if it has exactly `sent` messages.
    pub fn end(self, shared: &Shared, sent: u8, reason: u8) {
        let ended = halves(self.number, ENDED | u32::from(reason));
        self.word(shared, STATE).cas(halves(self.number, sent.into()), ended);
    }
}

impl Shared {
    /// Has the host's monitor look for handshakes that await a responder.
    pub fn ask_for_responder(&self) {
        self.at(HANDSHAKE_ASKED).swap(1);
        self.call_monitor();
    }

    /// Whether that has been asked since the last call of this.
    #[cfg(feature = "host")]
    pub fn take_request_for_responder(&self) -> bool {
        let asked = self.at(HANDSHAKE_ASKED);
        asked.load() != 0 && asked.swap(0) != 0
    }
}
