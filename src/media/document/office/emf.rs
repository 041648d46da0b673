//! The text in an EMF picture, which is what a table or a chart becomes when it is pasted from another program. See
//! [MS-EMF].

use super::{binary::Binary, markdown::clean};

const UNICODE_TEXT: usize = 84;

/// With this option, a record holds the indices of glyphs in place of text.
const GLYPH_INDICES: usize = 0x10;

pub fn is_emf(file: &[u8]) -> bool {
    file.get(40..44) == Some(b" EMF")
}

/// The texts in the order of drawing. Those on one baseline form a line, with a bar wherever there is a gap.
pub fn text(file: &[u8]) -> String {
    let mut rest = Binary(if is_emf(file) { file } else { &[] });
    let mut text = String::new();
    let mut last_end: Option<(i64, i64)> = None;
    while rest.u32(4) >= 8 {
        let record = rest.take(rest.u32(4));
        if record.u32(0) != UNICODE_TEXT || record.u32(52) & GLYPH_INDICES != 0 {
            continue;
        }
        let [x, y] = [36, 40].map(|offset| i64::from(record.u32(offset) as i32));
        let count = record.u32(44).min(record.len());
        let piece = record.slice(record.u32(48), 2 * count).utf16();
        if piece.trim().is_empty() {
            continue;
        }
        let width: i64 = record.slice(record.u32(72), 4 * count).chunks(4).map(|it| i64::from(it.u32(0) as i32)).sum();
        text.push_str(match last_end {
            None => "",
            Some((_, last_y)) if last_y != y => "\n",
            // A gap of less than a quarter of a character lies within a word.
            Some((end, _)) if (x - end).abs() <= width / (4 * count as i64) => "",
            Some(_) => " | ",
        });
        text.push_str(&clean(&piece));
        last_end = Some((x + width, y));
    }
    text
}
