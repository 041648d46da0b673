//! Excel files since 2007, in XML or binary. office_oxide reads their cells.

use std::{collections::HashMap, io::Cursor};

use bytes::Bytes;
use office_oxide::xlsx::{Cell, CellRef, CellValue, HyperlinkTarget, SheetState, Worksheet, XlsxDocument};

use super::{
    NumberFormat, Parts, Place, Sheet,
    styling::{self, Runs},
    xlsb_records, xlsx_markup,
};
use crate::{
    domain::document::{LeftOut, PageText},
    media::document::office::{
        Failure, Reader,
        drawing::{self, arrows::Diagram},
        markdown::{self, Style},
        package::Relationships,
        pictures::Placement,
        xml::{self, Element},
    },
};

pub fn read(file: &Bytes, reader: &mut Reader<'_>) -> Result<Vec<PageText>, Failure> {
    let main = reader.package.main_part().ok_or(Failure::Unreadable)?;
    let links = reader.package.relationships(&main);
    let mut document = XlsxDocument::from_reader(Cursor::new(file)).map_err(|_| Failure::Unreadable)?;
    document.ensure_styles();
    if !document.unreadable_parts.is_empty() {
        reader.leave_out(LeftOut::UnreadParts);
    }
    let mut worksheets: HashMap<_, _> =
        document.worksheets.drain(..).map(|sheet| (sheet.name.clone(), sheet)).collect();
    let mut workbook = Workbook::new(&document, reader, &main, &links);
    workbook.has_no_results = !workbook.is_binary && has_only_made_up_results(reader, &main, &worksheets);

    let mut parts = Parts::default();
    for entry in &document.workbook.sheets {
        let left_out = &mut reader.found.left_out;
        match (worksheets.remove(&entry.name), links.part(&entry.rel_id)) {
            _ if entry.state != SheetState::Visible => parts.add_hidden_sheet(&entry.name, left_out),
            (Some(worksheet), Some(part)) => {
                let sheet = workbook.sheet(worksheet, part, reader)?;
                parts.add_sheet(&entry.name, sheet, &mut reader.found.left_out);
            }
            _ => parts.add_unread_sheet(&entry.name, left_out),
        }
    }
    Ok(parts.finish())
}

/// XlsxWriter cannot compute formulas, so it saves 0 for each and asks Excel to compute them when it opens the file.
fn has_only_made_up_results(reader: &mut Reader<'_>, main: &str, sheets: &HashMap<String, Worksheet>) -> bool {
    let is_asking = |root: Element<'_>| root.at("calcPr").is_some_and(|it| it.flag("fullCalcOnLoad"));
    let cells = sheets.values().flat_map(|sheet| &sheet.rows).flat_map(|row| &row.cells);
    reader.package.text(main).is_ok_and(|text| xml::with_root(&text, is_asking) == Some(true))
        && cells.filter(|cell| cell.formula().is_some()).all(|cell| matches!(cell.value, CellValue::Number(0.0)))
}

struct Workbook<'a> {
    document: &'a XlsxDocument,
    is_binary: bool,
    has_no_results: bool,
    /// The number format and the font of each cell style.
    styles: Vec<(NumberFormat, Style)>,
    shared_runs: HashMap<u32, Runs>,
}

impl<'a> Workbook<'a> {
    fn new(document: &'a XlsxDocument, reader: &mut Reader<'_>, main: &str, links: &Relationships) -> Self {
        let is_binary = main.ends_with(".bin");
        let mut part =
            |kind| links.of_kind(kind).next().and_then(|name| reader.package.bytes(name).ok()).unwrap_or_default();
        let (styles, strings) = (part("styles"), part("sharedStrings"));
        let (fonts, shared_runs) = if is_binary {
            let fonts = xlsb_records::fonts(&styles);
            let runs = xlsb_records::shared_runs(&strings, &fonts);
            (fonts, runs)
        } else {
            (
                xlsx_markup::fonts(&String::from_utf8_lossy(&styles)),
                xlsx_markup::shared_runs(&String::from_utf8_lossy(&strings)),
            )
        };
        let styles = document.styles.iter().flat_map(|sheet| {
            sheet.cell_formats.iter().map(|style| {
                let code = sheet.number_formats.get(&style.number_format_id).map(String::as_str);
                let font = style.font_index.and_then(|index| fonts.get(index as usize)).copied().unwrap_or_default();
                (NumberFormat::of_cell(style.number_format_id, code, document.workbook.date1904), font)
            })
        });
        Self { document, is_binary, has_no_results: false, styles: styles.collect(), shared_runs }
    }

    fn sheet(&self, mut worksheet: Worksheet, part: &str, reader: &mut Reader<'_>) -> Result<Sheet, Failure> {
        let mut sheet = Sheet::default();
        let source = reader.package.bytes(part)?;
        let mut own_runs = HashMap::new();
        if self.is_binary {
            xlsb_records::scan_sheet(&source, &mut sheet);
        } else {
            own_runs = xlsx_markup::scan_sheet(&String::from_utf8_lossy(&source), &mut sheet);
        }
        drop(source);

        let urls: HashMap<Place, &str> = worksheet
            .hyperlinks
            .iter()
            .filter_map(|link| match &link.target {
                HyperlinkTarget::External(url) => Some((place(&link.cell_ref)?, &**url)),
                HyperlinkTarget::Internal(_) => None,
            })
            .collect();
        for cell in worksheet.rows.drain(..).flat_map(|row| row.cells) {
            let place = (cell.reference.row, cell.reference.col);
            let text = self.cell(&cell, own_runs.get(&place), reader);
            sheet.push(place, urls.get(&place).map(|url| styling::linked(&text, url)).unwrap_or(text));
        }
        let links = reader.package.relationships(part);
        self.read_comments(&worksheet, reader, &links, &mut sheet);
        let merge =
            |range: &String| range.split_once(':').and_then(|(first, last)| Some([place(first)?, place(last)?]));
        sheet.merges = worksheet.merged_cells.iter().filter_map(merge).collect();

        if worksheet.damage.is_some() {
            reader.leave_out(LeftOut::UnreadParts);
            sheet.remarks.push("(The rest of this sheet could not be read.)".to_owned());
        }
        for picture in &worksheet.cell_images {
            let placement = Placement { description: picture.alt_text.as_deref(), ..Placement::default() };
            sheet.remarks.push(reader.found.pictures.place(Bytes::from_owner(picture.data.clone()), placement));
        }
        read_drawings(reader, &links, &mut sheet);
        // The first three are the headers of the first, odd and even pages.
        for (index, text) in worksheet.header_footer.active(&worksheet.name).into_iter().enumerate() {
            sheet.push_margin(
                if index < 3 { "Page header" } else { "Page footer" },
                &text.unwrap_or_default(),
                reader.found,
            );
        }
        Ok(sheet)
    }

    /// office_oxide reads threads of comments well. To a plain comment it appends the numbers of its anchor.
    fn read_comments(&self, worksheet: &Worksheet, reader: &mut Reader<'_>, links: &Relationships, sheet: &mut Sheet) {
        let mut plain = HashMap::new();
        for name in links.of_kind("comments") {
            let source = reader.package.bytes(name).unwrap_or_default();
            if self.is_binary {
                return xlsb_records::add_comments(&source, sheet);
            }
            plain.extend(xlsx_markup::plain_comments(&String::from_utf8_lossy(&source)));
        }
        for comment in worksheet.comments.iter() {
            let text = plain.get(&comment.cell_ref).unwrap_or(&comment.text);
            sheet.push_comment(place(&comment.cell_ref).unwrap_or_default(), comment.author.as_deref(), text);
        }
    }

    fn cell(&self, cell: &Cell, runs: Option<&Runs>, reader: &mut Reader<'_>) -> String {
        let style = self.styles.get(cell.style_index.unwrap_or(0) as usize);
        let font = style.map(|&(_, font)| font).unwrap_or_default();
        let is_blank = match &cell.value {
            CellValue::String(text) => text.is_empty() && runs.is_none(),
            value => matches!(value, CellValue::Empty) && runs.is_none(),
        };
        if let Some(formula) = cell.formula().filter(|_| self.has_no_results || is_blank) {
            reader.leave_out(LeftOut::FormulaResults);
            return styling::write(&format!("={formula}"), None, font);
        }
        match &cell.value {
            CellValue::Empty => String::new(),
            &CellValue::Number(number) => {
                let text = style.map_or_else(|| super::numbers::general(number), |(format, _)| format.write(number));
                styling::write(&text, None, font)
            }
            CellValue::String(text) | CellValue::Error(text) => styling::write(text, runs, font),
            CellValue::SharedString(index) => styling::write(
                self.document.shared_strings.get(*index).unwrap_or_default(),
                self.shared_runs.get(index),
                font,
            ),
            CellValue::Boolean(is_true) => styling::write(if *is_true { "TRUE" } else { "FALSE" }, None, font),
            CellValue::Date(date) => styling::write(&date.to_iso_string(), None, font),
        }
    }
}

fn place(reference: &str) -> Option<Place> {
    CellRef::parse(reference).map(|cell| (cell.row, cell.col))
}

fn read_drawings(reader: &mut Reader<'_>, links: &Relationships, sheet: &mut Sheet) {
    for name in links.of_kind("drawing") {
        reader.part(name, |reader, root, links| {
            let mut diagram = Diagram::default();
            for anchor in root.children() {
                let index = |path| anchor.at(path).and_then(|it| it.text().trim().parse().ok()).unwrap_or(0);
                let placement = Placement { size: drawing::pair(anchor, "ext", ["cx", "cy"]), ..Placement::default() };
                for shape in drawing::shapes(anchor) {
                    let text = drawing::content(reader, links, &shape, placement);
                    shape.add_to(&mut diagram, &text);
                    let text = if shape.element.name() == "sp" { markdown::text_box(&text) } else { text };
                    sheet.floats.extend((!text.is_empty()).then(|| ((index("from/row"), index("from/col")), text)));
                }
            }
            sheet.remarks.push(diagram.finish(&mut reader.found.left_out));
        });
    }
    for name in links.of_kind("vmlDrawing") {
        // Excel writes line breaks here as HTML does.
        let markup = reader.package.text(name).unwrap_or_default().replace("<br>", " ");
        xml::with_root(&markup, |root| root.descendants("shape").for_each(|shape| add_tick_box(shape, sheet)));
    }
    if links.of_kind("oleObject").chain(links.of_kind("package")).next().is_some() {
        reader.leave_out(LeftOut::EmbeddedFiles);
    }
}

fn add_tick_box(shape: Element<'_>, sheet: &mut Sheet) {
    let is_tick_box = |data: &Element<'_>| matches!(data.attribute("ObjectType"), Some("Checkbox" | "Radio"));
    let is_hidden = shape.attribute("style").is_some_and(|style| style.contains("visibility:hidden"));
    let Some(data) = shape.at("ClientData").filter(|data| is_tick_box(data) && !is_hidden) else { return };
    let text = |element: Option<Element<'_>>| {
        markdown::one_line(&markdown::clean(&element.map(Element::text).unwrap_or_default()))
    };
    // The anchor lists the left column and an offset, then the top row and an offset.
    let anchor: Vec<u32> = text(data.at("Anchor")).split(',').filter_map(|it| it.trim().parse().ok()).collect();
    if let [column, _, row, ..] = anchor[..] {
        let mark = markdown::tick_box(text(data.at("Checked")) == "1");
        sheet.floats.push(((row, column), format!("{mark}{}", text(shape.at("textbox")))));
    }
}
