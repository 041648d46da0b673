//! The scanner records where every value starts and ends, in one pass and without recursion.
//!
//! It checks structure, literals and numbers, but not the inside of strings. A lone surrogate or a stray byte there is
//! for the provider to judge, and must not stop pixgate from repairing an attachment in the same request.

use std::fmt;

use bytes::Bytes;
use fearless_simd::{Level, dispatch};
use memchr::{memchr, memchr2};

use super::{PlainRuns, Value};

/// This limits the index to 64 MiB, however many tiny values a body holds.
const MAX_NODES: usize = 4 << 20;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Clone)]
pub struct ScannedJson {
    pub(super) text: Bytes,
    /// All keys and values, in the order in which they start.
    pub(super) nodes: Vec<Node>,
}

#[derive(Clone, Copy)]
pub(super) struct Node {
    pub kind: Kind,
    pub start: u32,
    pub end: u32,
    /// The index of the first node that is not inside this one.
    pub next: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Object,
    Array,
    PlainString,
    EscapedString,
    Scalar,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScanError {
    Syntax { offset: usize },
    TooComplex,
}

impl ScannedJson {
    pub fn scan(text: Bytes) -> Result<Self, ScanError> {
        Self::scan_skipping(text, &PlainRuns::default())
    }

    /// `runs` must have been found in this same text.
    pub fn scan_skipping(text: Bytes, runs: &PlainRuns) -> Result<Self, ScanError> {
        if u32::try_from(text.len()).is_err() {
            return Err(ScanError::TooComplex);
        }
        let at = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        let nodes = Scanner { text: &text, runs, at, nodes: Vec::with_capacity(64), open: Vec::new() }.run()?;
        Ok(Self { text, nodes })
    }

    pub fn root(&self) -> Value<'_> {
        Value::new(self, 0)
    }

    pub fn text(&self) -> &Bytes {
        &self.text
    }

    /// The memory that the index takes, beside the text.
    pub fn index_bytes(&self) -> usize {
        size_of_val(self.nodes.as_slice())
    }
}

struct Scanner<'a> {
    text: &'a [u8],
    runs: &'a PlainRuns,
    at: usize,
    nodes: Vec<Node>,
    /// The containers around the current position, outermost first.
    open: Vec<u32>,
}

impl Scanner<'_> {
    fn run(mut self) -> Result<Vec<Node>, ScanError> {
        let mut just_opened = self.value()?;
        while let Some(&container) = self.open.last() {
            let in_object = self.nodes[container as usize].kind == Kind::Object;
            if self.consume(if in_object { b'}' } else { b']' }) {
                self.close(container);
                just_opened = false;
                continue;
            }
            if !just_opened {
                self.expect(b',')?;
            }
            if in_object {
                self.string()?;
                self.expect(b':')?;
            }
            just_opened = self.value()?;
        }
        match self.peek() {
            None => Ok(self.nodes),
            Some(_) => Err(self.syntax_error()),
        }
    }

    /// Reads a value. Of an object or array it reads only the opening bracket, and then returns true.
    fn value(&mut self) -> Result<bool, ScanError> {
        let kind = match self.peek() {
            Some(b'{') => Kind::Object,
            Some(b'[') => Kind::Array,
            Some(b'"') => return self.string().map(|()| false),
            _ => return self.scalar().map(|()| false),
        };
        self.open.push(self.nodes.len() as u32);
        self.push(kind, self.at + 1).map(|()| true)
    }

    fn close(&mut self, container: u32) {
        self.open.pop();
        let next = self.nodes.len() as u32;
        let node = &mut self.nodes[container as usize];
        node.end = self.at as u32;
        node.next = next;
    }

    fn string(&mut self) -> Result<(), ScanError> {
        if self.peek() != Some(b'"') {
            return Err(self.syntax_error());
        }
        let inside = self.at + 1;
        let mut at = self.runs.skip(inside);
        at += memchr2(b'"', b'\\', &self.text[at..]).ok_or(self.syntax_error())?;
        if self.text[at] == b'"' {
            return self.push(Kind::PlainString, at + 1);
        }
        let end = closing_quote(self.text, inside, at).ok_or(self.syntax_error())?;
        self.push(Kind::EscapedString, end + 1)
    }

    fn scalar(&mut self) -> Result<(), ScanError> {
        let rest = &self.text[self.at..];
        let literal = [&b"true"[..], b"false", b"null"].into_iter().find(|literal| rest.starts_with(literal));
        let len = literal.map(<[u8]>::len).or_else(|| number_len(rest)).ok_or(self.syntax_error())?;
        self.push(Kind::Scalar, self.at + len)
    }

    fn push(&mut self, kind: Kind, end: usize) -> Result<(), ScanError> {
        if self.nodes.len() == MAX_NODES {
            return Err(ScanError::TooComplex);
        }
        self.nodes.push(Node { kind, start: self.at as u32, end: end as u32, next: self.nodes.len() as u32 + 1 });
        self.at = end;
        Ok(())
    }

    fn expect(&mut self, byte: u8) -> Result<(), ScanError> {
        if self.consume(byte) { Ok(()) } else { Err(self.syntax_error()) }
    }

    fn consume(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    /// Skips white space, and returns the next byte.
    fn peek(&mut self) -> Option<u8> {
        while matches!(self.text.get(self.at), Some(b' ' | b'\n' | b'\r' | b'\t')) {
            self.at += 1;
        }
        self.text.get(self.at).copied()
    }

    fn syntax_error(&self) -> ScanError {
        ScanError::Syntax { offset: self.at }
    }
}

/// Finds the end of the string whose inside begins at `inside`. There is none before `from`.
#[inline]
pub(super) fn closing_quote(text: &[u8], inside: usize, mut from: usize) -> Option<usize> {
    loop {
        let quote = from + memchr(b'"', &text[from..])?;
        if text[inside..quote].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0 {
            return Some(quote);
        }
        from = quote + 1 + dispatch!(Level::new(), _ => len_without_closing_quote(&text[quote - 1..]));
    }
}

/// Counts the bytes from `text[2]` on that certainly hold no closing quote.
///
/// Source code has an escaped quote on almost every line, and `memchr` would stop at each. This loop skips them, and
/// compiles to SIMD. It must be inlined to get the instructions that `dispatch!` has found the processor to have.
#[inline(always)]
fn len_without_closing_quote(text: &[u8]) -> usize {
    const STEP: usize = 64;
    let may_close = |block: &[u8; STEP + 2]| {
        let closes = |at: usize| (block[at + 2] == b'"') & ((block[at + 1] != b'\\') | (block[at] == b'\\'));
        (0..STEP).fold(false, |any, at| any | closes(at))
    };
    let mut run = 0;
    while text[run..].first_chunk().is_some_and(|block| !may_close(block)) {
        run += STEP;
    }
    run
}

fn number_len(text: &[u8]) -> Option<usize> {
    let after_digits = |from: usize| {
        let count = text[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(from + count)
    };
    let mut at = usize::from(text.first() == Some(&b'-'));
    at = if text.get(at) == Some(&b'0') { at + 1 } else { after_digits(at)? };
    if text.get(at) == Some(&b'.') {
        at = after_digits(at + 1)?;
    }
    if matches!(text.get(at), Some(b'e' | b'E')) {
        at = after_digits(at + 1 + usize::from(matches!(text.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Some(at)
}

impl fmt::Display for ScanError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Syntax { offset } => write!(f, "it is not valid JSON at byte {offset}"),
            Self::TooComplex => write!(f, "it is over 4 GiB or holds more than {MAX_NODES} JSON values"),
        }
    }
}

impl std::error::Error for ScanError {}
