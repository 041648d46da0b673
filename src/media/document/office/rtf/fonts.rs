//! The fonts of an RTF file, each of which has its own code page.

use std::collections::HashMap;

use encoding_rs::{Encoding, WINDOWS_1252};

use super::tokens::{self, Token};
use crate::media::document::office::symbols::Font;

/// Windows' character sets and their code pages.
const CHARACTER_SETS: [(i32, u16); 15] = [
    (77, 10000),
    (128, 932),
    (129, 949),
    (134, 936),
    (136, 950),
    (161, 1253),
    (162, 1254),
    (163, 1258),
    (177, 1255),
    (178, 1256),
    (186, 1257),
    (204, 1251),
    (222, 874),
    (238, 1250),
    (0, 1252),
];

pub struct Fonts {
    by_number: HashMap<i32, (&'static Encoding, Font)>,
    usual: &'static Encoding,
    default_number: i32,
}

impl Fonts {
    pub fn new(document: &[Token<'_>]) -> Self {
        let page = tokens::parameter(document, "ansicpg").or(tokens::parameter(document, "mac").map(|_| 10000));
        let usual = page.and_then(encoding).unwrap_or(WINDOWS_1252);
        let table = tokens::group(document, "fonttbl").unwrap_or_default();
        // The entries are groups, or else each ends with a semicolon.
        let entries = table.split_inclusive(|token| matches!(token, Token::Text(text) if text.ends_with(b";")));
        let font = |entry: &[Token<'_>]| {
            let set = tokens::parameter(entry, "fcharset");
            let page = CHARACTER_SETS.iter().find(|(known, _)| Some(*known) == set).map(|&(_, page)| page.into());
            // Many producers give every font the Western set, and rely on the document's code page.
            let page = tokens::parameter(entry, "cpg").or(page.filter(|&page| page != 1252 || !usual.is_single_byte()));
            let name = Font::named(&String::from_utf8_lossy(&tokens::bytes(entry)));
            Some((tokens::parameter(entry, "f")?, (page.and_then(encoding).unwrap_or(usual), name)))
        };
        let by_number = entries.chain(tokens::groups(table)).filter_map(font).collect();
        Self { by_number, usual, default_number: tokens::parameter(document, "deff").unwrap_or(0) }
    }

    pub fn decode(&self, number: Option<i32>, bytes: &[u8]) -> String {
        match self.font(number) {
            (encoding, Font::Text) => encoding.decode_without_bom_handling(bytes).0.into_owned(),
            (_, font) => bytes.iter().map(|&byte| font.sign(byte.into())).collect(),
        }
    }

    pub fn font(&self, number: Option<i32>) -> (&'static Encoding, Font) {
        self.by_number.get(&number.unwrap_or(self.default_number)).copied().unwrap_or((self.usual, Font::Text))
    }
}

fn encoding(code_page: i32) -> Option<&'static Encoding> {
    codepage::to_encoding(code_page.try_into().ok()?)
}
