//! What office_oxide does not read of an `.xlsb` file: hidden rows and columns, fonts and comments. See [MS-XLSB].

use std::{collections::HashMap, iter};

use super::{
    Sheet,
    styling::{self, Runs},
};
use crate::media::document::office::{binary::Binary, markdown::Style};

const ROW: usize = 0;
const SHARED_STRING: usize = 19;
const FONT: usize = 43;
const COLUMNS: usize = 60;
const COMMENT: usize = 635;
const COMMENT_TEXT: usize = 637;

pub fn fonts(styles: &[u8]) -> Vec<Style> {
    of_kind(styles, FONT).map(|font| styling::font(font.u16(2) & 0x08 != 0, font.u16(6))).collect()
}

/// The shared strings that have several fonts, by their index.
pub fn shared_runs(strings: &[u8], fonts: &[Style]) -> HashMap<u32, Runs> {
    let rich = (0..).zip(of_kind(strings, SHARED_STRING)).filter(|(_, string)| string.u8(0) & 1 != 0);
    let runs = |string: Binary<'_>| {
        let mut rest = string.from(5);
        let text = rest.take(string.u32(1).saturating_mul(2)).utf16();
        let change = |run: Binary<'_>| (run.u16(0), fonts.get(run.u16(2)).copied().unwrap_or_default());
        styling::runs(&text, &Vec::from_iter(rest.from(4).chunks(4).take(rest.u32(0)).map(change)))
    };
    rich.map(|(index, string)| (index, runs(string))).collect()
}

pub fn scan_sheet(part: &[u8], sheet: &mut Sheet) {
    for (kind, record) in records(part) {
        let [first, last] = [record.u32(0) as u32, record.u32(4) as u32];
        match kind {
            ROW if record.u8(11) & 0x10 != 0 => sheet.hidden_rows.insert(first..=first),
            COLUMNS if record.u8(16) & 1 != 0 => sheet.hidden_columns.insert(first..=last),
            _ => {}
        }
    }
}

pub fn add_comments(part: &[u8], sheet: &mut Sheet) {
    for (comment, text) in of_kind(part, COMMENT).zip(of_kind(part, COMMENT_TEXT)) {
        let place = (comment.u32(4) as u32, comment.u32(12) as u32);
        sheet.push_comment(place, None, &text.slice(5, text.u32(1).saturating_mul(2)).utf16());
    }
}

fn of_kind(part: &[u8], wanted: usize) -> impl Iterator<Item = Binary<'_>> {
    records(part).filter(move |&(kind, _)| kind == wanted).map(|(_, record)| record)
}

fn records(part: &[u8]) -> impl Iterator<Item = (usize, Binary<'_>)> {
    let mut rest = Binary(part);
    iter::from_fn(move || {
        let (kind, length) = (variable_number(&mut rest)?, variable_number(&mut rest)?);
        Some((kind, rest.take(length)))
    })
}

/// Each of up to four bytes gives seven bits, and its high bit says that another follows.
fn variable_number(rest: &mut Binary<'_>) -> Option<usize> {
    let length = rest.0.iter().take(4).position(|byte| byte & 0x80 == 0)? + 1;
    Some(rest.take(length).0.iter().rev().fold(0, |number, byte| number << 7 | usize::from(byte & 0x7f)))
}
