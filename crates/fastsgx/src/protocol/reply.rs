//! The two words of a reply.
//!
//! | Reply | First word | Second word | Bytes |
//! |---|---|---|---|
//! | A result | Zero | The length of its head | The result, encrypted if the call was |
//! | An error | Its kind | Its first detail | Its other two details, unless both are zero |

use fastsgx_queue::{Header, Payload, ReplyWords};

use crate::error::words::{decode_result, encode_result};
use crate::{Error, Result};

#[inline(always)]
pub(crate) fn result_words(head_len: usize) -> ReplyWords {
    ReplyWords { id: 0, word: head_len as u64 }
}

/// The words of an error, and its bytes.
#[cold]
pub(crate) fn error_words(error: Error) -> (ReplyWords, Payload) {
    let [kind, first, second, third] = encode_result(Err(error));
    let mut bytes = Payload::default();
    // Most errors need no bytes, and so can be sent however low the limit on a message's size is.
    if [second, third] != [0; 2] {
        let _ = [second, third].map(|word| bytes.push_word(word));
    }
    (ReplyWords { id: kind, word: first }, bytes)
}

/// The length of the result's head, or the error.
#[inline(always)]
pub(crate) fn parse_reply(header: &Header, bytes: &mut Payload) -> Result<usize> {
    match header.id {
        0 => Ok(header.word as usize),
        kind => Err(parse_error(kind, header.word, bytes)),
    }
}

#[cold]
fn parse_error(kind: u64, first: u64, bytes: &mut Payload) -> Error {
    let [third, second] = [(); 2].map(|()| bytes.pop_word().unwrap_or(0));
    decode_result([kind, first, second, third]).err().unwrap_or(Error::Corrupt)
}
