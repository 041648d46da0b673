//! Reads values from scanned JSON. A lookup on a value of the wrong type finds nothing, so lookups can be chained.

use std::{borrow::Cow, iter, ops::Range};

use bytes::Bytes;
use memchr::memchr;

use super::scan::{Kind, Node, ScannedJson};

#[derive(Clone, Copy)]
pub struct Value<'a> {
    json: &'a ScannedJson,
    index: u32,
}

impl<'a> Value<'a> {
    pub(super) fn new(json: &'a ScannedJson, index: u32) -> Self {
        Self { json, index }
    }

    /// Looks up a member of an object. If a key is repeated the last one counts, as in the providers' parsers.
    pub fn get(self, key: &str) -> Option<Self> {
        self.members().filter(|(name, _)| name.is(key)).last().map(|(_, value)| value)
    }

    /// Looks up the first of `keys` that the object has.
    pub fn get_any(self, keys: &[&str]) -> Option<Self> {
        keys.iter().find_map(|key| self.get(key))
    }

    /// Looks up a member, and returns it only if it is a string.
    pub fn string(self, key: &str) -> Option<Self> {
        self.get(key).filter(|value| value.is_string())
    }

    /// The text of a string member, or an empty string if there is no such member.
    pub fn text_of(self, key: &str) -> Cow<'a, str> {
        self.get(key).and_then(Self::text).unwrap_or_default()
    }

    /// The items of an array member.
    pub fn items_of(self, key: &str) -> impl Iterator<Item = Self> + use<'a> {
        self.get(key).into_iter().flat_map(Self::items)
    }

    pub fn items(self) -> impl Iterator<Item = Self> + use<'a> {
        self.children(Kind::Array)
    }

    pub fn members(self) -> impl Iterator<Item = (Self, Self)> + use<'a> {
        let mut children = self.children(Kind::Object);
        iter::from_fn(move || Some((children.next()?, children.next()?)))
    }

    /// Every key and value inside this one, at any depth.
    pub fn descendants(self) -> impl Iterator<Item = Self> + use<'a> {
        (self.index + 1..self.node().next).map(move |index| Self { index, ..self })
    }

    pub fn is_array(self) -> bool {
        self.node().kind == Kind::Array
    }

    pub fn is_object(self) -> bool {
        self.node().kind == Kind::Object
    }

    pub fn is_string(self) -> bool {
        matches!(self.node().kind, Kind::PlainString | Kind::EscapedString)
    }

    /// Whether it is anything but null, false or empty.
    pub fn has_content(self) -> bool {
        !matches!(self.raw(), b"null" | b"false" | b"\"\"" | b"{}" | b"[]")
    }

    pub fn is_true(self) -> bool {
        self.raw() == b"true"
    }

    /// Whether this is the string `text`.
    #[inline]
    pub fn is(self, text: &str) -> bool {
        let Node { kind, start, end, .. } = self.node();
        match kind {
            // Most keys differ in length, so comparing lengths first avoids reading the body.
            Kind::PlainString => {
                (end - start) as usize == text.len() + 2 && self.json.text[self.inside()] == *text.as_bytes()
            }
            Kind::EscapedString => self.unescaped().is_some_and(|unescaped| *unescaped == *text.as_bytes()),
            Kind::Object | Kind::Array | Kind::Scalar => false,
        }
    }

    /// A string's text. Invalid UTF-8 and invalid escapes become U+FFFD.
    pub fn text(self) -> Option<Cow<'a, str>> {
        Some(match self.unescaped()? {
            // `from_utf8` is several times as fast as `from_utf8_lossy`, so it is tried first.
            Cow::Borrowed(bytes) => str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from),
            Cow::Owned(bytes) => String::from_utf8_lossy(&bytes).into_owned().into(),
        })
    }

    /// A string's bytes. They are copied only if the string has escapes.
    pub fn bytes(self) -> Option<Bytes> {
        Some(match self.unescaped()? {
            Cow::Borrowed(bytes) => self.json.text.slice_ref(bytes),
            Cow::Owned(bytes) => bytes.into(),
        })
    }

    /// The value as it was written.
    pub fn raw(self) -> &'a [u8] {
        &self.json.text[self.span()]
    }

    /// The inside of a string as it was written, with its escapes.
    pub fn written(self) -> Bytes {
        self.json.text.slice(self.inside())
    }

    pub fn span(self) -> Range<usize> {
        self.node().start as usize..self.node().end as usize
    }

    /// The span between a string's quotes or a container's brackets.
    pub fn inside(self) -> Range<usize> {
        let Range { start, end } = self.span();
        if self.node().kind == Kind::Scalar { start..end } else { start + 1..end - 1 }
    }

    pub(super) fn source(self) -> &'a Bytes {
        &self.json.text
    }

    fn unescaped(self) -> Option<Cow<'a, [u8]>> {
        let inside = &self.json.text[self.inside()];
        match self.node().kind {
            Kind::PlainString => Some(inside.into()),
            Kind::EscapedString => Some(unescape(inside).into()),
            Kind::Object | Kind::Array | Kind::Scalar => None,
        }
    }

    fn children(self, kind: Kind) -> impl Iterator<Item = Self> + use<'a> {
        let end = if self.node().kind == kind { self.node().next } else { 0 };
        let child = move |index| (index < end).then_some(Self { index, ..self });
        iter::successors(child(self.index + 1), move |previous| child(previous.node().next))
    }

    fn node(self) -> Node {
        self.json.nodes[self.index as usize]
    }
}

/// Reads the inside of a JSON string. An invalid escape becomes U+FFFD.
pub fn unescape(mut rest: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(rest.len());
    while let Some(at) = memchr(b'\\', rest) {
        text.extend_from_slice(&rest[..at]);
        let (character, len) = escape_at(&rest[at..]).unwrap_or((char::REPLACEMENT_CHARACTER, 1));
        text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        rest = &rest[at + len..];
    }
    text.extend_from_slice(rest);
    text
}

/// Decodes the escape at the start of `text`, and returns its character and its length.
fn escape_at(text: &[u8]) -> Option<(char, usize)> {
    let character = match *text.get(1)? {
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        byte @ (b'"' | b'\\' | b'/') => char::from(byte),
        _ => {
            let units = iter::once(code_unit(text)?).chain(code_unit(&text[6..]));
            let character = char::decode_utf16(units).next()?.unwrap_or(char::REPLACEMENT_CHARACTER);
            return Some((character, 6 * character.len_utf16()));
        }
    };
    Some((character, 2))
}

fn code_unit(text: &[u8]) -> Option<u16> {
    let digits = text.strip_prefix(b"\\u")?.get(..4)?;
    digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}
