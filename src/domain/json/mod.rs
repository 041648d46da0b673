//! Reads and edits JSON as spans of the original buffer, so that bytes outside an edit never change.

mod patch;
mod plain_runs;
mod scan;
mod strings;
mod value;

pub use patch::{Chunks, Patch};
pub use plain_runs::PlainRuns;
pub use scan::{ScanError, ScannedJson};
pub use strings::{StringSpan, Strings};
pub use value::{Value, unescape};

/// Writes `text` as a JSON string, with its quotes.
pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Escapes `text` for use between the quotes of a JSON string.
pub fn escape(text: &str) -> String {
    let quoted = quote(text);
    quoted[1..quoted.len() - 1].to_owned()
}

#[cfg(test)]
mod tests;
