//! Writes a workbook. People put titles above their tables, leave rows empty, and put several tables on one sheet.

use std::{collections::BTreeSet, mem};

use super::Sheet;
use crate::{
    domain::document::{LeftOut, PageText},
    media::document::{
        office::{markdown, table},
        parts::PART_BYTES,
    },
};

/// At most this many rows above a table are taken for its title. More of them are data.
const MAX_TITLE_ROWS: usize = 6;

/// The filled cells of a row with their columns. A row has at least one.
type Row = Vec<(u32, String)>;

/// The text of a workbook. Each part that continues a table repeats the sheet's name and the table's header, so that it
/// can be read alone.
#[derive(Default)]
pub struct Parts {
    done: Vec<PageText>,
    current: String,
    sheet: String,
}

impl Parts {
    pub fn add_sheet(&mut self, name: &str, mut sheet: Sheet, left_out: &mut BTreeSet<LeftOut>) {
        sheet.settle(left_out);
        self.start_sheet(name, "");
        let mut floats = &sheet.floats[..];
        let mut cells = sheet.cells.into_iter().peekable();
        let mut table: Vec<Row> = Vec::new();
        let mut next_row = 0;
        while let Some(&((index, _), _)) = cells.peek() {
            let row: Row = std::iter::from_fn(|| {
                cells.next_if(|(place, _)| place.0 == index).map(|(place, text)| (place.1, text))
            })
            .collect();
            // A table ends at an empty row that has a drawing in it, or that lies between figures and a row of labels.
            if sheet.hidden_rows.next_outside(next_row) < index {
                let above = floats.partition_point(|(place, _)| place.0 < index);
                let has_drawing = floats[..above].last().is_some_and(|(place, _)| place.0 >= next_row);
                if has_drawing || (!has_figure(&row) && table.last().is_some_and(has_figure)) {
                    self.add_table(mem::take(&mut table));
                    floats[..above].iter().for_each(|(_, text)| self.add_paragraph(text));
                    floats = &floats[above..];
                }
            }
            table.push(row);
            next_row = index.saturating_add(1);
        }
        self.add_table(table);
        floats.iter().map(|(_, text)| text).chain(&sheet.remarks).for_each(|text| self.add_paragraph(text));
    }

    /// The text of a sheet that stands in another document, where its name does not show.
    pub fn without_name(sheet: Sheet, left_out: &mut BTreeSet<LeftOut>) -> String {
        let mut parts = Self::default();
        parts.add_sheet("", sheet, left_out);
        let parts = parts.finish();
        let below_headings: String = parts.iter().filter_map(|part| Some(part.text.split_once('\n')?.1)).collect();
        below_headings.trim().to_owned()
    }

    pub fn add_hidden_sheet(&mut self, name: &str, left_out: &mut BTreeSet<LeftOut>) {
        left_out.insert(LeftOut::HiddenSheets);
        self.start_sheet(name, " (hidden, so it is left out)");
    }

    pub fn add_unread_sheet(&mut self, name: &str, left_out: &mut BTreeSet<LeftOut>) {
        left_out.insert(LeftOut::UnreadParts);
        self.start_sheet(name, " (it could not be read)");
    }

    pub fn finish(mut self) -> Vec<PageText> {
        self.end_part();
        self.done
    }

    fn start_sheet(&mut self, name: &str, remark: &str) {
        self.end_part();
        self.sheet = markdown::one_line(&markdown::clean(name));
        self.current = format!("## Sheet: {}{remark}\n", self.sheet);
    }

    fn add_table(&mut self, mut rows: Vec<Row>) {
        for title in rows.drain(..title_rows(&rows)) {
            self.add_paragraph(&title[0].1);
        }
        let columns: BTreeSet<u32> = rows.iter().flatten().map(|&(column, _)| column).collect();
        let columns = Vec::from_iter(columns);
        let Some((header, body)) = rows.split_first() else { return };
        let header = table::header(&spread(header, &columns), columns.len());
        self.add_paragraph(&header);
        // The repeated header of a wide table must not outweigh its rows.
        let part_bytes = PART_BYTES.max(10 * header.len());
        for row in body {
            if self.current.len() > part_bytes {
                self.continue_in_new_part();
                self.add_paragraph(&header);
            }
            self.current.push_str(&table::row(&spread(row, &columns), columns.len()));
            self.current.push('\n');
        }
    }

    fn add_paragraph(&mut self, text: &str) {
        if text.trim().is_empty() {
            return;
        }
        if self.current.len() > PART_BYTES {
            self.continue_in_new_part();
        }
        self.current.push('\n');
        self.current.push_str(text.trim());
        self.current.push('\n');
    }

    fn continue_in_new_part(&mut self) {
        self.end_part();
        self.current = format!("## Sheet: {} (continued)\n", self.sheet);
    }

    fn end_part(&mut self) {
        if !self.current.is_empty() {
            self.done.push(PageText::of(mem::take(&mut self.current)));
        }
    }
}

/// Numbers, amounts, dates and times have digits and no letters.
fn has_figure(row: &Row) -> bool {
    row.iter().any(|(_, cell)| cell.contains(|c: char| c.is_ascii_digit()) && !cell.contains(char::is_alphabetic))
}

/// How many rows at the top hold one text each, at or before the first column of the table below them.
fn title_rows(rows: &[Row]) -> usize {
    let count = rows.iter().take_while(|row| row.len() == 1).count();
    let Some(first_column) = rows[count..].iter().map(|row| row[0].0).min() else { return usize::from(count == 1) };
    let titles = rows[..count].iter().take_while(|row| row[0].0 <= first_column).count();
    if titles <= MAX_TITLE_ROWS { titles } else { 0 }
}

/// Puts each cell at the index of its column in `columns`.
fn spread<'a>(row: &'a Row, columns: &[u32]) -> Vec<&'a str> {
    let mut cells = Vec::new();
    for (column, text) in row {
        cells.resize(columns.partition_point(|other| other < column), "");
        cells.push(text.as_str());
    }
    cells
}
