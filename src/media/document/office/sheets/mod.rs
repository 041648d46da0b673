//! Workbooks. A reader fills a [`Sheet`] with what each cell shows, and [`layout`] finds the tables in it.

mod layout;
mod numbers;
mod styling;
mod xls;
mod xls_records;
mod xlsb_records;
mod xlsx;
mod xlsx_markup;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Range, RangeInclusive},
};

pub use self::{
    layout::Parts,
    numbers::{NumberFormat, with_sign},
    xls::read as read_xls,
    xlsx::read as read_xlsx,
};
use super::{Findings, markdown, pictures, table};
use crate::domain::document::LeftOut;

/// A row and a column, both from 0.
pub type Place = (u32, u32);

#[derive(Default)]
pub struct Sheet {
    /// The Markdown of each cell that shows something.
    cells: BTreeMap<Place, String>,
    /// The first and the last place of each merged range.
    pub merges: Vec<[Place; 2]>,
    pub hidden_rows: Ranges,
    pub hidden_columns: Ranges,
    /// The text boxes, charts and pictures, each with the place of its top left corner.
    pub floats: Vec<(Place, String)>,
    /// These paragraphs belong to no place, and follow the cells.
    pub remarks: Vec<String>,
}

/// Ranges of rows or columns that do not overlap.
#[derive(Default)]
pub struct Ranges(BTreeMap<u32, u32>);

impl Ranges {
    pub fn insert(&mut self, range: RangeInclusive<u32>) {
        self.0.insert(*range.start(), *range.end());
    }

    fn contains(&self, index: u32) -> bool {
        self.0.range(..=index).next_back().is_some_and(|(_, &last)| index <= last)
    }

    /// The first index from `index` on that is in none of the ranges.
    fn next_outside(&self, mut index: u32) -> u32 {
        while let Some((_, &last)) =
            self.0.range(..=index).next_back().filter(|&(_, &last)| index <= last && last < u32::MAX)
        {
            index = last + 1;
        }
        index
    }
}

impl Sheet {
    /// Adds `markdown` to whatever the cell holds.
    pub fn push(&mut self, place: Place, markdown: String) {
        if markdown.trim().is_empty() {
            return;
        }
        let cell = self.cells.entry(place).or_default();
        if cell.is_empty() { *cell = markdown } else { cell.push_str(&markdown) }
    }

    pub fn push_comment(&mut self, place: Place, author: Option<&str>, text: &str) {
        // Excel starts a comment with its author's name.
        let text = author.and_then(|author| text.strip_prefix(author)?.strip_prefix(':')).unwrap_or(text);
        self.push(place, markdown::comment(author, &markdown::clean(text)));
    }

    /// Keeps only what lies in these rows and columns.
    pub fn crop(&mut self, rows: Range<u32>, columns: Range<u32>, left_out: &mut BTreeSet<LeftOut>) {
        let is_inside = |(row, column): &Place| rows.contains(row) && columns.contains(column);
        let count = self.cells.len() + self.floats.len();
        self.cells.retain(|place, _| is_inside(place));
        self.floats.retain(|(place, _)| is_inside(place));
        left_out.extend((self.cells.len() + self.floats.len() < count).then_some(LeftOut::HiddenCells));
    }

    /// Adds a header or a footer, whose fields office_oxide has written as `&[Page]` and the like.
    fn push_margin(&mut self, label: &str, text: &str, found: &mut Findings) {
        let fields = ["&[Page]", "&[Pages]", "&[Date]", "&[Time]", "&[File]", "&[Path]", "&[Picture]"];
        let text = fields.iter().fold(markdown::clean(text).into_owned(), |text, field| text.replace(field, ""));
        self.remarks.push(found.margin(label, &text));
    }

    /// Leaves the cells as a reader sees them: each merged range with one value, and nothing that is hidden.
    fn settle(&mut self, left_out: &mut BTreeSet<LeftOut>) {
        let mut stand_ins = Vec::new();
        for &[first, last] in self.merges.iter().filter(|[first, last]| first.0 <= last.0 && first.1 <= last.1) {
            let value = self.cells.remove(&first);
            let columns = first.1..=last.1;
            self.cells.extract_if(first..=last, |place, _| columns.contains(&place.1)).for_each(drop);
            let Some(value) = value else { continue };
            let shown = (
                self.hidden_rows.next_outside(first.0).min(last.0),
                self.hidden_columns.next_outside(first.1).min(last.1),
            );
            if shown.0 < last.0 {
                stand_ins.push((shown, last.0, table::stand_in(&value)));
            }
            self.cells.insert(shown, value);
        }

        let count = self.cells.len();
        self.cells.retain(|&(row, column), _| !self.hidden_rows.contains(row) && !self.hidden_columns.contains(column));
        if self.cells.len() < count {
            left_out.insert(LeftOut::HiddenCells);
        }

        let rows: BTreeSet<u32> = self.cells.keys().map(|place| place.0).collect();
        for ((top, column), bottom, text) in
            stand_ins.into_iter().filter(|(place, ..)| !self.hidden_columns.contains(place.1))
        {
            self.cells.extend(rows.range(top + 1..=bottom).map(|&row| ((row, column), text.clone())));
        }
        // A picture or a tick box in a row of a table belongs to that row, as in a catalogue or a form.
        let is_in_row = |(place, text): &mut (Place, String)| {
            rows.contains(&place.0) && (text.starts_with('[') || text.chars().all(pictures::is_placeholder))
        };
        for (place, text) in self.floats.extract_if(.., is_in_row).collect::<Vec<_>>() {
            self.push(place, format!(" {text}"));
        }
        self.floats.sort_by_key(|&(place, _)| place);
    }
}
