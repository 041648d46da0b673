//! The fonts whose letters are other signs. In Symbol, `5 mg` shows as `5 μg`.

use std::borrow::Cow;

/// The signs of Symbol from code 0x20 to 0x7E, and from 0xA0 on. A space stands for a piece of a larger sign.
const SYMBOL: [&str; 2] = [
    " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼",
    "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…  ↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈®©™∑           〉∫",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Font {
    #[default]
    Text,
    Symbol,
    Wingdings,
    Wingdings2,
}

impl Font {
    pub fn named(name: &str) -> Self {
        match name.trim_matches([' ', '\'', ';']) {
            "Symbol" => Self::Symbol,
            "Wingdings" => Self::Wingdings,
            "Wingdings 2" => Self::Wingdings2,
            _ => Self::Text,
        }
    }

    /// The signs that `text` shows in this font.
    pub fn translate(self, text: &str) -> Cow<'_, str> {
        if self == Self::Text { text.into() } else { text.chars().map(|c| self.sign(c)).collect() }
    }

    /// Office stores a sign either as its code, or as U+F000 plus its code.
    pub fn sign(self, c: char) -> char {
        let (code @ (0x21..=0xff | 0xf020..=0xf0ff), false) = (u32::from(c), self == Self::Text) else { return c };
        match (self, code as u8) {
            (_, b' ') => ' ',
            (Self::Symbol, code @ 0x21..=0x7e) => SYMBOL[0].chars().nth(usize::from(code - 0x20)).unwrap_or(c),
            (Self::Symbol, code @ 0xa0..) => SYMBOL[1].chars().nth(usize::from(code - 0xa0)).unwrap_or(' '),
            (Self::Wingdings, 0xfc) | (Self::Wingdings2, 0x50) => '✓',
            (Self::Wingdings, 0xfb) | (Self::Wingdings2, 0x4f) => '✗',
            (Self::Wingdings, 0xfe) | (Self::Wingdings2, 0x52) => '☑',
            (Self::Wingdings, 0xfd | 0x78) | (Self::Wingdings2, 0x51 | 0x53 | 0x54) => '☒',
            (Self::Wingdings, 0xa8 | 0x6f..=0x72) | (Self::Wingdings2, 0xa3) => '☐',
            (Self::Wingdings, 0xdf | 0xe7 | 0xef) => '←',
            (Self::Wingdings, 0xe0 | 0xe8 | 0xf0) => '→',
            (Self::Wingdings, 0xe1 | 0xe9 | 0xf1) => '↑',
            (Self::Wingdings, 0xe2 | 0xea | 0xf2) => '↓',
            (Self::Wingdings, 0x4a) => '☺',
            (Self::Wingdings, 0x4c) => '☹',
            _ => '•',
        }
    }
}
