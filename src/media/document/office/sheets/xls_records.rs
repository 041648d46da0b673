//! What office_oxide does not read of an `.xls` file: formats, hidden rows and columns, text boxes, the places of
//! pictures, headers and footers. See [MS-XLS].

use std::{collections::HashMap, iter};

use super::{NumberFormat, Place, Sheet, styling};
use crate::media::document::office::{
    binary::Binary,
    markdown::{self, Style},
};

const END: usize = 0x0a;
const HEADER: usize = 0x14;
const FOOTER: usize = 0x15;
const DATES_FROM_1904: usize = 0x22;
const FONT: usize = 0x31;
const CONTINUE: usize = 0x3c;
const OBJECT: usize = 0x5d;
const COLUMNS: usize = 0x7d;
const SHEET: usize = 0x85;
const CELL_STYLE: usize = 0xe0;
const DRAWING: usize = 0xec;
const SHARED_STRINGS: usize = 0xfc;
const SHARED_STRING_CELL: usize = 0xfd;
const TEXT_OF_OBJECT: usize = 0x1b6;
const ROW: usize = 0x208;
const NUMBER_FORMAT: usize = 0x41e;
const BEGIN: usize = 0x809;
const TEXT_OF_CHART: usize = 0x100d;

/// The version of Excel 97 to 2003. Older files have other layouts, and are read without these details.
const BIFF8: usize = 0x600;

#[derive(Default)]
pub struct Records<'a> {
    stream: Binary<'a>,
    fonts: Vec<Style>,
    /// The number format and the font of each cell style.
    pub styles: Vec<(NumberFormat, Style)>,
    /// Where the font changes in each shared string that has several, by its index.
    changes: HashMap<usize, Vec<(usize, Style)>>,
    sheet_offsets: HashMap<String, usize>,
}

/// What the records of one sheet add to its cells.
#[derive(Default)]
pub struct Details<'a> {
    pub changes: HashMap<Place, &'a [(usize, Style)]>,
    /// The index of each picture in the workbook's list.
    pub pictures: Vec<(Place, usize)>,
    /// The label and the code of the header and the footer.
    pub margins: Vec<(&'static str, String)>,
    pub has_lines: bool,
    /// The titles and the names of the series in each chart. office_oxide does not say on which sheet they are, and
    /// those of a hidden one must stay out.
    pub charts: Vec<Vec<String>>,
}

impl<'a> Records<'a> {
    pub fn new(stream: &'a [u8]) -> Self {
        let mut all = Self { stream: Binary(stream), ..Self::default() };
        let mut is_1904 = false;
        let mut codes = HashMap::new();
        for (kind, mut record) in substream(all.stream).take_while(|_| Binary(stream).u16(4) == BIFF8) {
            let first = record.current;
            match kind {
                FONT => all.fonts.push(styling::font(first.u16(2) & 0x08 != 0, first.u16(8))),
                DATES_FROM_1904 => is_1904 = first.u16(0) != 0,
                NUMBER_FORMAT => _ = codes.insert(first.u16(0), record.skip(4).text(first.u16(2))),
                CELL_STYLE => {
                    let code = codes.get(&first.u16(2)).map(String::as_str);
                    all.styles
                        .push((NumberFormat::of_cell(first.u16(2) as u32, code, is_1904), all.font(first.u16(0))));
                }
                SHEET => _ = all.sheet_offsets.insert(record.skip(7).text(first.u8(6)), first.u32(0)),
                SHARED_STRINGS => all.read_shared_strings(record.skip(8), first.u32(4)),
                _ => {}
            }
        }
        all
    }

    pub fn scan_sheet(&self, name: &str, sheet: &mut Sheet) -> Details<'_> {
        let mut details = Details::default();
        let Some(&offset) = self.sheet_offsets.get(name) else { return details };
        let mut anchor = (0, 0);
        let mut label: Option<fn(&str) -> String> = None;
        for (kind, mut record) in substream(self.stream.from(offset)) {
            let first = record.current;
            let place = (first.u16(0) as u32, first.u16(2) as u32);
            match kind {
                ROW if first.u8(12) & 0x20 != 0 => sheet.hidden_rows.insert(place.0..=place.0),
                COLUMNS if first.u8(8) & 1 != 0 => sheet.hidden_columns.insert(place.0..=place.1),
                SHARED_STRING_CELL => {
                    details.changes.extend(self.changes.get(&first.u32(6)).map(|it| (place, &it[..])))
                }
                HEADER => details.margins.push(("Page header", record.skip(2).text(first.u16(0)))),
                FOOTER => details.margins.push(("Page footer", record.skip(2).text(first.u16(0)))),
                DRAWING => read_shapes(first, &mut anchor, &mut details),
                OBJECT => {
                    details.has_lines |= first.u16(4) == 0x01;
                    details.charts.extend((first.u16(4) == 0x05).then(|| chart_texts(record.following)));
                    label = match first.u16(4) {
                        0x0b | 0x0c if is_ticked(first) => Some(|text| markdown::tick_box(true).to_owned() + text),
                        0x0b | 0x0c => Some(|text| markdown::tick_box(false).to_owned() + text),
                        // office_oxide reads the comments.
                        0x19 => None,
                        _ => Some(markdown::text_box),
                    };
                    // Excel writes the later shapes of a large drawing as continuations.
                    record.continuations().for_each(|shapes| read_shapes(shapes, &mut anchor, &mut details));
                }
                TEXT_OF_OBJECT => {
                    let text = record.skip(first.len()).text(first.u16(10));
                    let count = first.u16(12) / 8;
                    let changes: Vec<_> = (0..count).map(|_| self.change(&mut record, 4)).collect();
                    let text = styling::write("", Some(&styling::runs(&text, &changes)), Style::default());
                    sheet
                        .floats
                        .extend(label.take().map(|label| (anchor, label(&text))).filter(|(_, it)| !it.is_empty()));
                    record.continuations().for_each(|shapes| read_shapes(shapes, &mut anchor, &mut details));
                }
                _ => {}
            }
        }
        details
    }

    fn read_shared_strings(&mut self, record: &mut Record<'_>, count: usize) {
        for index in 0..count {
            if record.is_at_end() {
                break;
            }
            let (length, flags) = (record.number(2), record.number(1));
            let run_count = if flags & 0x08 != 0 { record.number(2) } else { 0 };
            let phonetic_bytes = if flags & 0x04 != 0 { record.number(4) } else { 0 };
            record.characters(length, flags);
            let changes: Vec<_> = (0..run_count).map(|_| self.change(record, 0)).collect();
            self.changes.extend((run_count > 0).then_some((index, changes)));
            record.skip(phonetic_bytes);
        }
    }

    fn change(&self, record: &mut Record<'_>, padding: usize) -> (usize, Style) {
        let change = (record.number(2), self.font(record.number(2)));
        record.skip(padding);
        change
    }

    /// No font has the index 4.
    fn font(&self, index: usize) -> Style {
        self.fonts.get(if index > 4 { index - 1 } else { index }).copied().unwrap_or_default()
    }
}

fn chart_texts(chart: Binary<'_>) -> Vec<String> {
    let records = substream(chart).filter(|&(kind, _)| kind == TEXT_OF_CHART);
    let texts = records.map(|(_, mut record)| {
        let length = record.skip(2).number(1);
        record.text(length)
    });
    texts.filter(|text| !text.trim().is_empty()).collect()
}

fn is_ticked(mut object: Binary<'_>) -> bool {
    let mut fields = iter::from_fn(|| (object.len() >= 4).then(|| object.take(4 + object.u16(2))));
    fields.any(|field| field.u16(0) == 0x12 && field.u16(4) == 1)
}

/// Reads the OfficeArt records of shapes, and leaves the place of the last one in `anchor`. See [MS-ODRAW].
fn read_shapes(mut rest: Binary<'_>, anchor: &mut Place, details: &mut Details<'_>) {
    let mut picture = None;
    while rest.len() >= 8 {
        let header = rest.take(8);
        let is_container = header.u8(0) & 0x0f == 0x0f;
        let body = rest.take(if is_container { 0 } else { header.u32(4) });
        match header.u16(2) {
            0xf00b => {
                let mut properties = body.chunks(6).take(header.u16(0) >> 4);
                picture = properties.find(|it| it.u16(0) == 0x4104).and_then(|it| it.u32(2).checked_sub(1));
            }
            0xf010 => *anchor = (body.u16(6) as u32, body.u16(2) as u32),
            _ => {}
        }
    }
    details.pictures.extend(picture.map(|index| (*anchor, index)));
}

/// The records from a `BEGIN` to its `END`, without those of the charts in between.
fn substream(mut rest: Binary<'_>) -> impl Iterator<Item = (usize, Record<'_>)> {
    let mut depth = 0;
    let records = iter::from_fn(move || {
        let header = Some(rest.take(4)).filter(|header| header.len() == 4)?;
        let (kind, current) = (header.u16(0), rest.take(header.u16(2)));
        depth += i32::from(kind == BEGIN) - i32::from(kind == END);
        (depth > 0).then_some((depth, kind, Record { current, following: rest }))
    });
    records.filter(|&(depth, ..)| depth == 1).map(|(_, kind, record)| (kind, record))
}

/// A record, which is read on through the `CONTINUE` records after it.
struct Record<'a> {
    current: Binary<'a>,
    following: Binary<'a>,
}

impl<'a> Record<'a> {
    fn is_at_end(&mut self) -> bool {
        while self.current.len() == 0 && self.following.u16(0) == CONTINUE {
            let header = self.following.take(4);
            self.current = self.following.take(header.u16(2));
        }
        self.current.len() == 0
    }

    fn continuations(&mut self) -> impl Iterator<Item = Binary<'a>> {
        self.current = Binary::default();
        iter::from_fn(|| (!self.is_at_end()).then(|| self.current.take(usize::MAX)))
    }

    fn skip(&mut self, mut length: usize) -> &mut Self {
        while length > 0 && !self.is_at_end() {
            length -= self.current.take(length).len();
        }
        self
    }

    fn number(&mut self, bytes: usize) -> usize {
        (0..bytes).map(|index| if self.is_at_end() { 0 } else { self.current.take(1).u8(0) << (8 * index) }).sum()
    }

    /// Reads a byte of flags and then `length` characters.
    fn text(&mut self, length: usize) -> String {
        let flags = if length > 0 { self.number(1) } else { 0 };
        String::from_utf16_lossy(&self.characters(length, flags))
    }

    /// The lowest flag says whether characters have two bytes. Each continuation of a text has its own flags.
    fn characters(&mut self, length: usize, mut flags: usize) -> Vec<u16> {
        let mut units = Vec::new();
        loop {
            let width = 1 + (flags & 1);
            let piece = self.current.take((length - units.len()) * width);
            units.extend(piece.chunks(width).map(|unit| (unit.u8(0) | unit.u8(1) << 8) as u16));
            if units.len() == length || self.is_at_end() {
                return units;
            }
            flags = self.number(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(kind: usize, body: &[u8]) -> Vec<u8> {
        [&(kind as u16).to_le_bytes(), &(body.len() as u16).to_le_bytes(), body].concat()
    }

    #[test]
    fn each_chart_on_a_sheet_gives_its_texts() {
        let chart = |texts: &[&[u8]]| {
            let texts = texts.iter().flat_map(|text| record(TEXT_OF_CHART, text)).collect();
            [record(OBJECT, &[0x15, 0, 0x12, 0, 5, 0]), record(BEGIN, &[]), texts, record(END, &[])].concat()
        };
        let charts = [chart(&[b"\0\0\x04\0Fees", b"\0\0\0\0", b"\0\0\x02\x01\x14\x04\x30\x04"]), chart(&[])];
        let stream = [record(BEGIN, &[]), charts.concat(), record(END, &[])].concat();
        let sheet_offsets = [("Sheet".to_owned(), 0)].into();
        let records = Records { stream: Binary(&stream), sheet_offsets, ..Records::default() };
        assert_eq!(records.scan_sheet("Sheet", &mut Sheet::default()).charts, [&["Fees", "Да"][..], &[]]);
    }
}
