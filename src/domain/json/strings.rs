//! Lists the strings of a JSON object while it arrives, without an index.
//!
//! Only quotes and brackets are checked. For a text that the scanner accepts, both find the same strings.

use std::{mem, ops::Range};

use super::scan::closing_quote;

#[derive(Clone, Default)]
pub struct Strings {
    /// Everything before this offset has been read.
    at: usize,
    /// Where the inside of a string begins whose end has not arrived.
    open: Option<usize>,
    depth: usize,
    /// Whether the next string is a key of the outermost object.
    expects_key: bool,
}

/// The span between a string's quotes.
#[derive(Debug, PartialEq, Eq)]
pub enum StringSpan {
    /// A key of the outermost object.
    Key(Range<usize>),
    /// The value of the last such key.
    Value(Range<usize>),
    /// A key or value at any depth within the value of the last such key.
    Nested(Range<usize>),
}

impl Strings {
    /// Returns the next string that has ended. `text` is all that has arrived so far.
    #[inline]
    pub fn next(&mut self, text: &[u8]) -> Option<StringSpan> {
        let start = match self.open {
            Some(start) => start,
            None => self.opening(text)?,
        };
        let Some(end) = closing_quote(text, start, self.at) else {
            (self.open, self.at) = (Some(start), text.len());
            return None;
        };
        (self.open, self.at) = (None, end + 1);
        Some(match (self.depth, mem::take(&mut self.expects_key)) {
            (1, true) => StringSpan::Key(start..end),
            (1, false) => StringSpan::Value(start..end),
            _ => StringSpan::Nested(start..end),
        })
    }

    /// Whether `text`, which has been read to its end, is an object in which every string and bracket is closed.
    pub fn is_whole_object(&self, text: &[u8]) -> bool {
        let text = text.trim_ascii();
        self.depth == 0 && self.open.is_none() && text.starts_with(b"{") && text.ends_with(b"}")
    }

    /// Reads through the next quote, and returns the offset after it.
    fn opening(&mut self, text: &[u8]) -> Option<usize> {
        loop {
            let byte = *text.get(self.at)?;
            self.at += 1;
            match byte {
                b'"' => return Some(self.at),
                b'{' | b'[' => (self.depth, self.expects_key) = (self.depth.wrapping_add(1), self.depth == 0),
                b'}' | b']' => self.depth = self.depth.wrapping_sub(1),
                b',' => self.expects_key = self.depth == 1,
                _ => {}
            }
        }
    }
}
