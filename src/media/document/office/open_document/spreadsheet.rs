//! Spreadsheets. Each cell holds both its value and the text that it shows.

use super::{Walker, drawings, text::grouped};
use crate::{
    domain::document::{LeftOut, PageText},
    media::document::office::{
        markdown::{Blocks, Line, Style},
        sheets::{Parts, Place, Sheet, with_sign},
        xml::Element,
    },
};

/// A sheet may repeat a filled cell across all its rows and columns. Past this many copies, the rest are left out.
pub(super) const MAX_COPIES: usize = 1 << 20;

/// The last index of each range of columns, and the style that its cells have unless they name one.
type ColumnStyles<'a> = Vec<(u32, Option<&'a str>)>;

impl Walker<'_, '_> {
    pub(super) fn workbook(&mut self, body: Element<'_>) -> Vec<PageText> {
        let mut parts = Parts::default();
        let mut copies_left = MAX_COPIES;
        for table in body.all("table") {
            let name = table.attribute("name").unwrap_or_default();
            if self.styles.property(table, "table", "display") == Some("false") {
                parts.add_hidden_sheet(name, &mut self.reader.found.left_out);
            } else {
                let sheet = self.sheet(table, &mut copies_left);
                parts.add_sheet(name, sheet, &mut self.reader.found.left_out);
            }
        }
        parts.finish()
    }

    pub(super) fn sheet(&mut self, table: Element<'_>, copies_left: &mut usize) -> Sheet {
        let mut sheet = Sheet::default();
        let mut column_styles = ColumnStyles::new();
        for (first, last, column) in repeated(grouped(table, "table-column"), "number-columns-repeated") {
            column_styles.push((last, column.attribute("default-cell-style-name")));
            if is_hidden(column) {
                sheet.hidden_columns.insert(first..=last);
            }
        }
        for (top, bottom, row) in repeated(grouped(table, "table-row"), "number-rows-repeated") {
            if is_hidden(row) {
                sheet.hidden_rows.insert(top..=bottom);
            }
            for (left, right, cell) in repeated(row.children(), "number-columns-repeated") {
                let of_column = column_styles.get(column_styles.partition_point(|&(last, _)| last < left));
                let style = cell.attribute("style-name").or(row.attribute("default-cell-style-name"));
                let text = self.cell(cell, style.or(of_column.and_then(|&(_, style)| style)));
                self.add_details(cell, (top, left), &mut sheet);
                if text.is_empty() {
                    continue;
                }
                let mut places = (top..=bottom).flat_map(|row| (left..=right).map(move |column| (row, column)));
                *copies_left += 1;
                for place in places.by_ref().take(*copies_left) {
                    sheet.push(place, text.clone());
                    *copies_left -= 1;
                }
                self.reader.found.left_out.extend(places.next().map(|_| LeftOut::UnreadParts));
            }
        }
        sheet.remarks.extend(table.under("shapes").map(|shape| self.floating(shape)));
        sheet.remarks.push(self.take_arrows());
        sheet.remarks.push(self.margins(self.styles.property(table, "table", "master-page-name").or(Some(""))));
        sheet
    }

    fn cell(&mut self, cell: Element<'_>, style: Option<&str>) -> String {
        if cell.children().next().is_none() && ["value-type", "formula"].iter().all(|it| cell.attribute(it).is_none()) {
            return String::new();
        }
        let (style, font) = self.styles.text(style, "table-cell", Default::default());
        let style = Style { is_bold: false, is_italic: false, is_hidden: false, ..style };
        let shown = cell.all("p").map(Element::text).collect::<String>();
        let mut line = Line::default();
        match (cell.attribute("date-value"), cell.number::<f64>("value"), cell.attribute("formula")) {
            (Some(date), ..) if is_whole_date(&shown) => line.push(&iso_date(date, &shown), style),
            (_, Some(number), _) if !shown.is_empty() => {
                line.push(&with_sign(number, shown.trim().to_owned(), ""), style)
            }
            _ if cell.at("p").is_some() => {
                for paragraph in cell.all("p") {
                    self.inlines(paragraph, (style, font), &mut line, &mut Blocks::default());
                    line.push_markdown("\n");
                }
            }
            _ if let Some(value) =
                ["value", "string-value", "boolean-value", "time-value"].iter().find_map(|it| cell.attribute(it)) =>
            {
                line.push(value, style);
            }
            (.., Some(formula)) => {
                self.reader.leave_out(LeftOut::FormulaResults);
                let formula = formula.split_once(":=").map_or(formula.trim_start_matches('='), |(_, formula)| formula);
                line.push(&format!("={}", formula.replace("[.", "").replace(":.", ":").replace(['[', ']'], "")), style);
            }
            _ => {}
        }
        line.take() + &cell.all("annotation").map(|comment| self.comment(comment)).collect::<String>()
    }

    fn add_details(&mut self, cell: Element<'_>, (row, column): Place, sheet: &mut Sheet) {
        let last = |first: u32, span| first.saturating_add(cell.number(span).unwrap_or(1_u32).saturating_sub(1));
        let end = (last(row, "number-rows-spanned"), last(column, "number-columns-spanned"));
        sheet.merges.extend((end != (row, column)).then_some([(row, column), end]));
        let texts = cell.children().filter(|child| drawings::is_shape(child.name())).map(|shape| self.floating(shape));
        sheet.floats.extend(texts.filter(|text| !text.is_empty()).map(|text| ((row, column), text)));
    }
}

pub(super) fn is_hidden(row_or_column: Element<'_>) -> bool {
    row_or_column.attribute("visibility").is_some_and(|it| it != "visible")
}

/// Gives each element the first and the last index for which it stands.
pub(super) fn repeated<'a>(
    elements: impl IntoIterator<Item = Element<'a>>,
    count: &str,
) -> impl Iterator<Item = (u32, u32, Element<'a>)> {
    elements.into_iter().scan(0_u32, move |next, element| {
        let first = *next;
        *next = first.checked_add(element.number(count).unwrap_or(1_u32).max(1))?;
        Some((first, *next - 1, element))
    })
}

/// A cell may show only a weekday, a month or a time of its date. The order of two numbers or more depends on the locale.
fn is_whole_date(shown: &str) -> bool {
    let numbers =
        shown.split(|c: char| !c.is_ascii_digit() && c != ':').filter(|it| !it.is_empty() && !it.contains(':'));
    shown.is_empty() || numbers.count() >= 2
}

fn iso_date(value: &str, shown: &str) -> String {
    match value.split_once('T') {
        Some((date, time)) if shown.contains(':') => format!("{date} {}", time.strip_suffix(":00").unwrap_or(time)),
        Some((date, _)) => date.to_owned(),
        None => value.to_owned(),
    }
}
