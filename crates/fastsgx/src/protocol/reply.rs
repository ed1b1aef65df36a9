//! The two words of a reply.
//!
//! | Reply | First word | Second word | Bytes |
//! |---|---|---|---|
//! | A result | Zero | The length of its head | The result, encrypted if the call was |
//! | An error in the clear | Its kind | Its first detail | Its other two details, unless both are zero |
//! | An encrypted error | Zero | [`ERROR_HEAD`] | Its kind and its first detail, and the others unless both are zero |

use fastsgx_queue::{CallPayload, Header, ReplyWords, INLINE_BYTES};

use crate::error::words::{decode_result, encode_result};
use crate::{Error, Result};

/// Stands for the length of the head in a reply whose plaintext is an error. No message is so long.
pub(crate) const ERROR_HEAD: usize = u32::MAX as usize;

/// The plaintext of an encrypted error, and how many of those bytes to send.
#[cold]
pub(crate) fn error_bytes(error: Error) -> ([u8; INLINE_BYTES], usize) {
    let words = encode_result(Err(error));
    let bytes = core::array::from_fn(|index| words[index / 8].to_le_bytes()[index % 8]);
    (bytes, if words[2..] == [0; 2] { INLINE_BYTES / 2 } else { INLINE_BYTES })
}

/// Undoes [`error_bytes`].
#[cold]
pub(crate) fn parse_error_bytes(bytes: &[u8]) -> Error {
    let byte = |index: usize| bytes.get(index).copied().unwrap_or(0);
    let word =
        |word: usize| u64::from_le_bytes(core::array::from_fn(|index| byte(8 * word + index)));
    decode_result(core::array::from_fn(word)).err().unwrap_or(Error::Corrupt)
}

#[inline(always)]
pub(crate) fn result_words(head_len: usize) -> ReplyWords {
    ReplyWords { id: 0, word: head_len as u64 }
}

/// Whether a reply of `len` bytes is a result that has no bulk parts.
#[inline(always)]
pub(crate) fn is_all_head(header: &Header, len: usize) -> bool {
    (header.id, header.word) == (0, len as u64)
}

/// The words of an error, and its bytes.
#[cold]
pub(crate) fn error_words(error: Error) -> (ReplyWords, CallPayload) {
    let [kind, first, second, third] = encode_result(Err(error));
    let mut bytes = CallPayload::default();
    // Most errors need no bytes, and so can be sent however low the limit on a message's size is.
    if [second, third] != [0; 2] {
        let _ = [second, third].map(|word| bytes.push_word(word));
    }
    (ReplyWords { id: kind, word: first }, bytes)
}

/// The length of the result's head, or the error.
#[inline(always)]
pub(crate) fn parse_reply(header: &Header, bytes: &mut CallPayload) -> Result<usize> {
    match header.id {
        0 => Ok(header.word as usize),
        kind => Err(parse_error(kind, header.word, bytes)),
    }
}

#[cold]
fn parse_error(kind: u64, first: u64, bytes: &mut CallPayload) -> Error {
    let [third, second] = [(); 2].map(|()| bytes.pop().map_or(0, u64::from_le_bytes));
    decode_result([kind, first, second, third]).err().unwrap_or(Error::Corrupt)
}
