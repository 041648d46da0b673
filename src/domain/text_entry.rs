//! What the store keeps about the text that stands for one attachment. These types are a stored format.

use serde::{Deserialize, Serialize};

use super::digest::Digest;

/// An image that is skipped in more places than this is forgotten in the oldest of them.
const MAX_PLACES: usize = 64;

/// An entry is provisional until it has a model's text. It is then final, and never changes again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TextEntry {
    pub text: Option<StoredText>,
    /// The places in conversations where the image was one too many to describe. It keeps its note there, since a
    /// description would change an earlier turn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped_at: Vec<Digest>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StoredText {
    /// The describer failed, so the image got a note. It is still to be described, however old it becomes.
    Postponed,
    Ocr(String),
    Final(ModelText),
}

/// A model's account of an attachment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelText {
    pub text: String,
    /// What that model was not shown, such as the later pages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gaps: Option<String>,
}

impl TextEntry {
    pub fn is_final(&self) -> bool {
        matches!(self.text, Some(StoredText::Final(_)))
    }

    /// Adds what `other` knows. A text gives way only to a better kind, so the first of each kind wins.
    pub fn upgrade(&mut self, other: &Self) {
        if self.is_final() {
            return;
        }
        let rank = |text: &Option<StoredText>| match text {
            None => 0,
            Some(StoredText::Postponed) => 1,
            Some(StoredText::Ocr(_)) => 2,
            Some(StoredText::Final(_)) => 3,
        };
        if rank(&other.text) > rank(&self.text) {
            self.text.clone_from(&other.text);
        }
        for place in &other.skipped_at {
            if !self.skipped_at.contains(place) {
                self.skipped_at.push(*place);
            }
        }
        self.skipped_at.drain(..self.skipped_at.len().saturating_sub(MAX_PLACES));
    }
}

impl From<StoredText> for TextEntry {
    fn from(text: StoredText) -> Self {
        Self { text: Some(text), skipped_at: Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::{StoredText::*, *};

    #[test]
    fn an_entry_only_gets_better_and_a_final_one_never_changes() {
        let described = |text: &str| Final(ModelText { text: text.to_owned(), gaps: None });
        let skip = |place: &[u8]| TextEntry { text: None, skipped_at: vec![Digest::of(place)] };
        let mut entry = skip(b"here");
        for (offered, kept) in [
            (Postponed, Postponed),
            (Ocr("a".into()), Ocr("a".into())),
            (Ocr("b".into()), Ocr("a".into())),
            (Postponed, Ocr("a".into())),
            (described("c"), described("c")),
            (described("d"), described("c")),
        ] {
            entry.upgrade(&offered.into());
            assert_eq!(entry.text, Some(kept));
        }
        entry.upgrade(&skip(b"there"));
        assert_eq!(entry.skipped_at, [Digest::of(b"here")]);
    }
}
