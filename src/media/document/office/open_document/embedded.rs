//! A spreadsheet inside another document. The document shows one area of one sheet, and the rest stays out.

use std::ops::Range;

use super::{Styles, Walker, spreadsheet, text::grouped};
use crate::{
    domain::document::LeftOut,
    media::document::office::{
        Reader, package,
        pictures::{self, EMU_PER_CM},
        sheets::Parts,
        xml::Element,
    },
};

/// The settings measure in hundredths of a millimetre.
const EMU_PER_UNIT: f64 = EMU_PER_CM / 1000.0;

/// The names that differ between rows and columns.
struct Axis {
    element: &'static str,
    count: &'static str,
    size: &'static str,
    /// LibreOffice uses this size if the style gives none.
    usual_cm: f64,
    /// These settings give the start and the length of the area that shows.
    area: [&'static str; 2],
}

const ROWS: Axis = Axis {
    element: "table-row",
    count: "number-rows-repeated",
    size: "row-height",
    usual_cm: 0.452,
    area: ["VisibleAreaTop", "VisibleAreaHeight"],
};
const COLUMNS: Axis = Axis {
    element: "table-column",
    count: "number-columns-repeated",
    size: "column-width",
    usual_cm: 2.258,
    area: ["VisibleAreaLeft", "VisibleAreaWidth"],
};

/// `content` is the root of the part `part`. Returns `None` unless it is a spreadsheet that says which area shows.
pub(super) fn sheet(reader: &mut Reader<'_>, part: &str, content: Element<'_>) -> Option<String> {
    let tables: Vec<_> = content.at("body/spreadsheet")?.all("table").collect();
    let mut styles = Styles::default();
    reader.required_part(&package::resolve(part, "styles.xml"), |_, root, _| styles.add(root)).ok();
    styles.add(content);

    let shown = reader.required_part(&package::resolve(part, "settings.xml"), |_, settings, _| {
        let active = setting(settings, "ActiveTable");
        let table = *tables.iter().find(|table| active.is_none() || table.attribute("name") == active.as_deref())?;
        Some((table, ROWS.shown(table, &styles, settings)?, COLUMNS.shown(table, &styles, settings)?))
    });
    let (table, rows, columns) = shown.ok()??;

    let mut walker = Walker { embedded_part: Some(part), ..Walker::new(reader, &styles) };
    let mut sheet = walker.sheet(table, &mut { spreadsheet::MAX_COPIES });
    let left_out = &mut reader.found.left_out;
    left_out.extend((tables.len() > 1).then_some(LeftOut::HiddenSheets));
    sheet.crop(rows, columns, left_out);
    Some(Parts::without_name(sheet, left_out))
}

fn setting(settings: Element<'_>, name: &str) -> Option<String> {
    settings.descendants("config-item").find(|item| item.attribute("name") == Some(name)).map(Element::text)
}

impl Axis {
    /// The rows or the columns of which at least half shows.
    fn shown(&self, table: Element<'_>, styles: &Styles, settings: Element<'_>) -> Option<Range<u32>> {
        let [start, length] = self.area.map(|name| setting(settings, name)?.trim().parse::<f64>().ok());
        let index_at = |position: f64| {
            let mut left = position * EMU_PER_UNIT;
            let all = spreadsheet::repeated(grouped(table, self.element), self.count);
            for (first, last, element) in all.filter(|&(.., element)| !spreadsheet::is_hidden(element)) {
                let size = styles.property(element, self.element, self.size).and_then(pictures::length);
                let size = size.unwrap_or(self.usual_cm * EMU_PER_CM);
                let count = f64::from(last - first + 1);
                if left < count * size {
                    return first.saturating_add((left / size).round() as u32);
                }
                left -= count * size;
            }
            u32::MAX
        };
        Some(index_at(start?)..index_at(start? + length?))
    }
}
