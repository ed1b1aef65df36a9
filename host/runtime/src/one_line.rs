//! Printing text that came from an enclave, and so perhaps from one of its users.

use std::fmt::{self, Write};

/// Shows text with Rust's escapes in place of every character that could start a new line, drive a
/// terminal or reorder what follows it.
pub(crate) struct OneLine<'a>(pub(crate) &'a str);

impl fmt::Display for OneLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match needs_escape(character) {
            true => write!(f, "{}", character.escape_default()),
            false => f.write_char(character),
        })
    }
}

fn needs_escape(character: char) -> bool {
    // Unicode's line and paragraph separators, and its bidirectional overrides and isolates.
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
