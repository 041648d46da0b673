//! Edits to a JSON text. Applying them gives a list of slices, so neither the original nor an attachment is copied.

use std::ops::Range;

use bytes::Bytes;

use super::{Value, quote};

#[derive(Default)]
pub struct Patch {
    edits: Vec<(Range<usize>, Chunks)>,
}

impl Patch {
    pub fn is_empty(&self) -> bool {
        self.edits.is_empty()
    }

    /// Whether the byte at `offset` is replaced.
    pub fn covers(&self, offset: usize) -> bool {
        self.edits.iter().any(|(span, _)| span.contains(&offset))
    }

    pub fn replace(&mut self, span: Range<usize>, replacement: impl Into<Chunks>) {
        self.edits.push((span, replacement.into()));
    }

    /// Insertions at the same offset keep their order.
    pub fn insert(&mut self, offset: usize, json: impl Into<Chunks>) {
        self.replace(offset..offset, json);
    }

    /// Replaces or adds a member of `object`.
    pub fn set(&mut self, object: Value<'_>, key: &str, json: impl Into<Chunks>) {
        match object.get(key) {
            Some(old) => self.replace(old.span(), json),
            None => {
                let comma = if object.members().next().is_some() { "," } else { "" };
                self.insert(object.inside().end, Chunks::from(format!("{comma}{}:", quote(key))).then(json));
            }
        }
    }

    /// Removes a member of `object`, with one of the commas beside it.
    pub fn remove(&mut self, object: Value<'_>, key: &str) {
        let members: Vec<_> = object.members().collect();
        let Some(index) = members.iter().rposition(|(name, _)| name.is(key)) else { return };
        let (name, value) = members[index];
        let span = match (members[..index].last(), members.get(index + 1)) {
            (Some((_, previous)), _) => previous.span().end..value.span().end,
            (None, Some((next, _))) => name.span().start..next.span().start,
            (None, None) => name.span().start..value.span().end,
        };
        self.replace(span, Chunks::default());
    }

    /// Returns the JSON of `value` with the edits applied. All edits must lie within it.
    pub fn apply_to(self, value: Value<'_>) -> Chunks {
        self.splice(value.source(), value.span())
    }

    /// Returns all of `text` with the edits applied.
    pub fn apply(self, text: &Bytes) -> Chunks {
        self.splice(text, 0..text.len())
    }

    /// Overlapping edits are a bug in pixgate, and applying only some could lose an attachment in silence. So this
    /// panics, and the proxy forwards the client's own request.
    fn splice(mut self, text: &Bytes, span: Range<usize>) -> Chunks {
        self.edits.sort_by_key(|(edited, _)| (edited.start, edited.end));
        let mut spliced = Chunks::default();
        let mut copied_to = span.start;
        for (edited, replacement) in self.edits {
            assert!(copied_to <= edited.start && edited.end <= span.end, "edits overlap");
            spliced = spliced.then(text.slice(copied_to..edited.start)).then(replacement);
            copied_to = edited.end;
        }
        spliced.then(text.slice(copied_to..span.end))
    }
}

/// A byte string that is held as slices of other buffers.
#[derive(Clone, Debug, Default)]
pub struct Chunks(Vec<Bytes>);

impl Chunks {
    #[must_use]
    pub fn then(mut self, next: impl Into<Self>) -> Self {
        self.0.append(&mut next.into().0);
        self
    }

    /// Joins `items` with commas.
    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        items.into_iter().reduce(|list, item| list.then(",").then(item)).unwrap_or_default()
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(Bytes::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn into_slices(self) -> Vec<Bytes> {
        self.0
    }

    pub fn to_vec(&self) -> Vec<u8> {
        self.0.concat()
    }
}

impl PartialEq for Chunks {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.0.iter().flatten().eq(other.0.iter().flatten())
    }
}

impl From<Bytes> for Chunks {
    fn from(bytes: Bytes) -> Self {
        Self(if bytes.is_empty() { Vec::new() } else { vec![bytes] })
    }
}

impl From<String> for Chunks {
    fn from(text: String) -> Self {
        Bytes::from(text).into()
    }
}

impl From<&'static str> for Chunks {
    fn from(text: &'static str) -> Self {
        Bytes::from(text).into()
    }
}

impl From<Value<'_>> for Chunks {
    fn from(value: Value<'_>) -> Self {
        value.source().slice(value.span()).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "edits overlap")]
    fn an_overlapping_edit_is_not_skipped() {
        let mut patch = Patch::default();
        patch.replace(1..4, "7");
        patch.replace(3..6, "8");
        patch.apply(&"[1,2,3]".into());
    }
}
