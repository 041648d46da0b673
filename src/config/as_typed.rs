//! Reads values as people type them: a size with a unit, a number in quotes, a word in capitals.

use bytesize::ByteSize;
use serde_json::Value;
use serde_path_to_error::{Path, Segment};

/// Replaces the text at `path`, which its setting has refused, by what it stands for. Returns whether it has changed.
///
/// Only refused text is changed, so a token or a model's name keeps its digits and its case.
pub fn reinterpret(settings: &mut Value, path: &Path) -> bool {
    let mut name = "";
    let found = path.iter().try_fold(settings, |value, segment| match segment {
        Segment::Map { key } => {
            name = key;
            value.get_mut(key)
        }
        Segment::Seq { index } => value.get_mut(index),
        Segment::Enum { .. } | Segment::Unknown => Some(value),
    });
    let Some(value) = found else { return false };
    let Some(text) = value.as_str() else { return false };
    let word = text.trim().to_lowercase();
    let size = word.parse::<ByteSize>().ok().filter(|_| name.ends_with("_bytes")).map(|size| size.as_u64().into());
    let number = word.parse::<i64>().ok().map(Value::from);
    let meant = number.or(size).or(word.parse::<bool>().ok().map(Value::from)).unwrap_or(word.into());
    let has_changed = *value != meant;
    *value = meant;
    has_changed
}
