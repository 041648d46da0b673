//! A paste token stands for a stored attachment in the user's text. It is `[pixgate:`, 32 hex digits and `]`.

use std::{fmt, ops::Range, sync::LazyLock};

use memchr::memmem::Finder;

use crate::domain::digest::Digest;

const OPENING: &str = "[pixgate:";
const DIGITS: usize = 32;

/// The number is random, so that nobody can use an attachment without having been given its token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PasteToken(pub u128);

impl PasteToken {
    pub const LENGTH: usize = OPENING.len() + DIGITS + 1;

    /// Finds each token in `text`, with its span.
    pub fn find_all(text: &[u8]) -> impl Iterator<Item = (Range<usize>, Self)> {
        static FINDER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(OPENING));
        FINDER.find_iter(text).filter_map(|start| {
            let span = start..start + Self::LENGTH;
            let digits = text.get(span.clone())?[OPENING.len()..].strip_suffix(b"]")?;
            Some((span, Self(u128::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?)))
        })
    }

    /// The key under which the store keeps the attachment.
    pub fn key(self) -> Digest {
        Digest::of(&self.0.to_be_bytes())
    }
}

impl fmt::Display for PasteToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{OPENING}{:0DIGITS$x}]", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_tokens_are_found() {
        let text = format!("a {} [pixgate:12] [pixgate:{}] [pixgate:", PasteToken(7), "g".repeat(32));
        assert_eq!(PasteToken::find_all(text.as_bytes()).collect::<Vec<_>>(), [(2..44, PasteToken(7))]);
    }
}
