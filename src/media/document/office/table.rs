//! Writes tables, in which a merged cell's value stands once.

use super::pictures;

/// No format has tables with more columns, apart from workbooks. This bounds what a span can cost.
const MAX_SPAN: usize = 256;

/// The rows of a wider table end at their last text, since sheets that serve as squared paper are mostly empty.
const MAX_PADDED_WIDTH: usize = 16;

const MAX_REPEATED_BYTES: usize = 80;

pub type Row = Vec<String>;

/// A table that is built cell by cell.
#[derive(Default)]
pub struct Table {
    rows: Vec<Row>,
    /// For each column, the index of the first row that a cell from above no longer covers, and what stands for it.
    covered: Vec<(usize, String)>,
    /// Whether each row has text of its own.
    is_filled: Vec<bool>,
}

impl Table {
    pub fn start_row(&mut self) {
        self.skip_covered();
        self.rows.push(Row::new());
        self.is_filled.push(false);
    }

    /// Adds a cell at the next place in the row that no cell from above covers.
    pub fn push(&mut self, text: &str, columns: usize, rows: usize) {
        self.skip_covered();
        let (count, Some(row), Some(is_filled)) = (self.rows.len(), self.rows.last_mut(), self.is_filled.last_mut())
        else {
            return;
        };
        let (text, start) = (text.trim(), row.len());
        *is_filled |= !text.is_empty();
        row.push(text.to_owned());
        row.resize(start + columns.clamp(1, MAX_SPAN), String::new());
        self.covered.resize(self.covered.len().max(row.len()), Default::default());
        self.covered[start..row.len()].fill(((count - 1).saturating_add(rows), String::new()));
        self.covered[start].1 = stand_in(text);
    }

    /// Adds a cell that continues the one above it, for the formats that give no count of rows.
    pub fn push_merged(&mut self, columns: usize) {
        let Some(row) = self.rows.last_mut() else { return };
        let start = row.len();
        row.push(self.covered.get(start).map(|(_, text)| text.clone()).unwrap_or_default());
        row.resize(start + columns.clamp(1, MAX_SPAN), String::new());
    }

    pub fn finish(mut self) -> String {
        self.skip_covered();
        let filled = self.rows.into_iter().zip(self.is_filled).filter(|(_, is_filled)| *is_filled);
        let mut rows: Vec<Row> = filled.map(|(row, _)| row).collect();
        let width = remove_empty_columns(&mut rows);
        // Such a table only frames or places its content.
        if width <= 1 {
            return rows.concat().join("\n\n");
        }
        let mut lines = vec![header(&rows[0], width)];
        lines.extend(rows[1..].iter().map(|cells| row(cells, width)));
        lines.join("\n")
    }

    fn skip_covered(&mut self) {
        let (count, Some(row)) = (self.rows.len(), self.rows.last_mut()) else { return };
        while let Some((_, text)) = self.covered.get(row.len()).filter(|(end, _)| count <= *end) {
            row.push(text.clone());
        }
    }
}

/// What stands in the further rows of a merged cell. A short label is repeated, so that each row can be read alone.
/// Nothing with a number in it is, because sums would then be wrong.
pub fn stand_in(text: &str) -> String {
    let is_number = |c: char| c.is_numeric() || "〇零一二三四五六七八九十百千万壹贰叁肆伍陆柒捌玖拾佰仟".contains(c);
    let is_label = text.len() <= MAX_REPEATED_BYTES && !text.contains(|c| is_number(c) || pictures::is_placeholder(c));
    if is_label { text } else { "(merged above)" }.to_owned()
}

/// Returns the number of columns that are left.
fn remove_empty_columns(rows: &mut [Row]) -> usize {
    let mut is_used = vec![false; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
        is_used[column] |= !cell.is_empty();
    }
    for row in rows {
        let mut is_used = is_used.iter();
        row.retain(|_| is_used.next() == Some(&true));
    }
    is_used.into_iter().filter(|&is_used| is_used).count()
}

/// The first row of a table, with the line below it.
pub fn header(cells: &[impl AsRef<str>], width: usize) -> String {
    format!("{}\n{}|", line(cells, width), "|---".repeat(width))
}

pub fn row(cells: &[impl AsRef<str>], width: usize) -> String {
    let last_text = cells.iter().rposition(|cell| !cell.as_ref().is_empty()).unwrap_or(0);
    line(cells, if width <= MAX_PADDED_WIDTH { width } else { last_text + 1 })
}

fn line(cells: &[impl AsRef<str>], width: usize) -> String {
    let mut line = "|".to_owned();
    for index in 0..width {
        let cell = cells.get(index).map_or("", |cell| cell.as_ref().trim());
        if !cell.is_empty() {
            line.push(' ');
        }
        if cell.contains(['|', '\n']) {
            line.push_str(&cell.replace('|', "\\|").replace("\n\n", "\n").replace('\n', "<br>"));
        } else {
            line.push_str(cell);
        }
        line.push_str(" |");
    }
    line
}
