//! Turns a file's bytes into text, whatever its compression and encoding.

use std::{borrow::Cow, io::Read};

use flate2::read::MultiGzDecoder;

use super::markup::{Token, Tokenizer, local_name};
use crate::util::text::decode;

/// The prefix lengths in which the root element is looked for. The second is for long licence comments and doctypes.
const SNIFF_LENGTHS: [usize; 2] = [1 << 10, 256 << 10];
/// The most text that may precede the root. It allows a code fence or a tool's warning, but not a document that merely
/// quotes a drawing.
const MAX_LEADING_TEXT: usize = 200;

/// Whether the file's root element is `svg`. Only a bounded prefix is read.
pub fn is_svg(file: &[u8]) -> bool {
    SNIFF_LENGTHS.into_iter().find_map(|length| root_is_svg(&SourceText::read(file, length).text)).unwrap_or(false)
}

/// Returns `None` if the text ends before its root element.
fn root_is_svg(text: &str) -> Option<bool> {
    let mut leading_text = 0;
    for token in Tokenizer::new(text) {
        match token {
            Token::Open(tag) => return Some(local_name(tag.name).eq_ignore_ascii_case("svg")),
            Token::Doctype(name) if name.eq_ignore_ascii_case("html") => return Some(false),
            Token::Text(text) => {
                leading_text += text.trim().len();
                if leading_text > MAX_LEADING_TEXT || text.contains('\0') {
                    return Some(false);
                }
            }
            _ => {}
        }
    }
    None
}

pub struct SourceText {
    pub text: String,
    /// Whether the file is longer than the limit.
    pub is_truncated: bool,
}

impl SourceText {
    /// Decodes at most `limit` bytes, counted after decompression.
    pub fn read(file: &[u8], limit: usize) -> Self {
        let bytes = inflate(file, limit + 1);
        let head = &bytes[..bytes.len().min(limit)];
        Self { text: decode(head).into_owned(), is_truncated: bytes.len() > limit }
    }
}

fn inflate(file: &[u8], limit: usize) -> Cow<'_, [u8]> {
    if !file.starts_with(&[0x1f, 0x8b]) {
        return Cow::Borrowed(file);
    }
    let mut bytes = Vec::new();
    // An error is ignored, because the bytes before it may be the whole drawing. The parser notices if they are not.
    let _ = MultiGzDecoder::new(file).take(limit as u64).read_to_end(&mut bytes);
    Cow::Owned(bytes)
}
