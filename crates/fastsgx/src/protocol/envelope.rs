//! The three words of a request.
//!
//! | Word | In the clear | Over a link |
//! |---|---|---|
//! | reply to | The ticket for the reply. A tell has the id of its handle instead, and a command that wants no reply has zero. | The same |
//! | subject | What the command is about, such as a method's id | The last 8 bytes of the ciphertext |
//! | control | See below | |
//!
//! | Bits of the control word | In the clear | Over a link |
//! |---|---|---|
//! | 0 to 31 | The length of the arguments' head, or the command's value | The link's id |
//! | 32 to 39 | The number of words in the tail | The same |
//! | 40 to 43 | The command's opcode | The same |
//! | 44 | Clear | Set |
//! | 45 | | Set if the method takes `&mut self` |
//! | 46 | | Set if the arguments have bulk parts |
//! | 47 | | Set in the first call over a handle's link, whose bytes then end with that link's number |
//! | 48 to 63 | In a call, the number of its handle | The low bits of the link's count |

use fastsgx_queue::{Header, ReplyTo, RequestWords};

use super::command::{Command, EncodedCommand};
use super::ids::{HandleNumber, LinkId};
use super::interface::Access;
use super::HAS_LINKS;

const TAIL_SHIFT: u32 = 32;
const OPCODE_SHIFT: u32 = 40;
const OPCODE_MASK: u8 = 0xf;
const ENCRYPTED: u64 = 1 << 44;
const EXCLUSIVE: u64 = 1 << 45;
const HAS_BULK: u64 = 1 << 46;
const OPENS_LINK: u64 = 1 << 47;
const COUNT_SHIFT: u32 = 48;
const HANDLE_SHIFT: u32 = 48;

/// A request's control word.
#[derive(Clone, Copy)]
pub(crate) struct Control(u64);

impl Control {
    #[inline(always)]
    fn new(command: &EncodedCommand, low: u32, tail_words: usize) -> Self {
        debug_assert!(command.opcode <= OPCODE_MASK, "an opcode has four bits");
        let opcode = u64::from(command.opcode) << OPCODE_SHIFT;
        Self(opcode | (tail_words as u64) << TAIL_SHIFT | u64::from(low))
    }

    /// For a request in the clear, whose arguments have a head of `head_len` bytes.
    #[inline(always)]
    pub(crate) fn clear(command: &EncodedCommand, head_len: usize, tail_words: usize) -> Self {
        Self::new(command, command.value.unwrap_or(head_len as u32), tail_words)
    }

    /// For a request over `link`. It still needs [`with_count`](Self::with_count).
    #[inline(always)]
    pub(crate) fn encrypted(
        command: &EncodedCommand,
        link: LinkId,
        tail_words: usize,
        access: Access,
    ) -> Self {
        let exclusive = if access == Access::Exclusive { EXCLUSIVE } else { 0 };
        Self(Self::new(command, link.0, tail_words).0 | ENCRYPTED | exclusive)
    }

    /// For a call in the clear.
    #[inline(always)]
    pub(crate) fn with_handle(self, handle: HandleNumber) -> Self {
        Self(self.0 | u64::from(handle.0) << HANDLE_SHIFT)
    }

    #[inline(always)]
    pub(crate) fn handle(self) -> HandleNumber {
        HandleNumber((self.0 >> HANDLE_SHIFT) as u16)
    }

    #[inline(always)]
    pub(crate) fn with_bulk(self) -> Self {
        Self(self.0 | HAS_BULK)
    }

    #[inline(always)]
    pub(crate) fn opening_link(self) -> Self {
        Self(self.0 | OPENS_LINK)
    }

    #[inline(always)]
    pub(crate) fn opens_link(self) -> bool {
        self.0 & OPENS_LINK != 0
    }

    #[inline(always)]
    pub(crate) fn with_count(self, count: u64) -> Self {
        Self(self.0 | count << COUNT_SHIFT)
    }

    #[inline(always)]
    pub(crate) fn raw(self) -> u64 {
        self.0
    }

    #[inline(always)]
    pub(super) fn opcode(self) -> u8 {
        (self.0 >> OPCODE_SHIFT) as u8 & OPCODE_MASK
    }

    /// Whether it has this opcode, and none of the flags that a link uses.
    #[inline(always)]
    pub(super) fn is_only(self, opcode: u8) -> bool {
        (self.0 >> OPCODE_SHIFT) as u8 == opcode
    }

    #[inline(always)]
    pub(super) fn value(self) -> u32 {
        self.0 as u32
    }

    #[inline(always)]
    pub(crate) fn head_len(self) -> usize {
        self.value() as usize
    }

    #[inline(always)]
    pub(crate) fn tail_words(self) -> usize {
        usize::from((self.0 >> TAIL_SHIFT) as u8)
    }

    /// The link that the request says it came over, if it is encrypted.
    #[inline(always)]
    pub(crate) fn link(self) -> Option<LinkId> {
        (HAS_LINKS && self.0 & ENCRYPTED != 0).then_some(LinkId(self.value()))
    }

    /// What an encrypted call says its method needs. The actor checks that after decrypting.
    #[inline(always)]
    pub(crate) fn access(self) -> Access {
        if self.0 & EXCLUSIVE == 0 {
            Access::Shared
        } else {
            Access::Exclusive
        }
    }

    #[inline(always)]
    pub(crate) fn has_bulk(self) -> bool {
        self.0 & HAS_BULK != 0
    }

    /// Whether the count's low bits are those of `count`. This only tells which failure to report:
    /// the whole count is in the nonce.
    #[inline(always)]
    pub(crate) fn has_count(self, count: u64) -> bool {
        self.0 >> COUNT_SHIFT == u64::from(count as u16)
    }
}

/// The three words. If they were received, the host may have forged any of them.
#[derive(Clone, Copy)]
pub(crate) struct Envelope {
    pub(crate) reply_to: ReplyTo,
    pub(crate) subject: u64,
    pub(crate) control: Control,
}

impl Envelope {
    /// The words of a request that has no bytes and wants no reply.
    #[inline(always)]
    pub(crate) fn bare(command: Command) -> Self {
        let command = command.encode();
        debug_assert!(command.operands().is_empty(), "this command needs a tail");
        Self::before_operands(&command)
    }

    /// The words of a request that wants no reply, and whose only bytes are its command's operands.
    #[inline(always)]
    pub(crate) fn before_operands(command: &EncodedCommand) -> Self {
        Self {
            reply_to: ReplyTo::NOBODY,
            subject: command.subject,
            control: Control::clear(command, 0, command.operands().len()),
        }
    }

    #[inline(always)]
    pub(crate) fn from_header(header: &Header) -> Self {
        Self { reply_to: header.reply_to, subject: header.id, control: Control(header.word) }
    }

    #[inline(always)]
    pub(crate) fn to_words(self) -> RequestWords {
        RequestWords { reply_to: self.reply_to, id: self.subject, word: self.control.0 }
    }
}
