//! Cuts the text of a file without pages into parts, so that a limit can cut it and a reader can ask for the rest.

use crate::domain::document::PageText;

/// A part is about as long as a dense printed page.
pub const PART_BYTES: usize = 4000;

/// Cuts `text` after line ends where it can. The parts add up to the text, but for the line end between two parts.
pub fn split(mut text: &str) -> Vec<PageText> {
    let mut parts = Vec::new();
    loop {
        let (part, rest) = text.split_at(end_of_first_part(text));
        parts.push(PageText::of(part.strip_suffix('\n').unwrap_or(part).to_owned()));
        if rest.is_empty() {
            return parts;
        }
        text = rest;
    }
}

fn end_of_first_part(text: &str) -> usize {
    if text.len() <= PART_BYTES {
        return text.len();
    }
    let longest = &text[..text.floor_char_boundary(PART_BYTES)];
    longest.rfind('\n').or_else(|| longest.rfind(' ')).map_or(longest.len(), |position| position + 1)
}
