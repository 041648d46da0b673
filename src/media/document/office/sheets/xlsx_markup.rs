//! What office_oxide does not read of an `.xlsx` file: hidden rows and columns, and the styles of text.
//!
//! A sheet can be too large for a tree, so it is read as a stream.

use std::collections::HashMap;

use office_oxide::xlsx::CellRef;
use quick_xml::{
    Reader,
    events::{BytesStart, Event},
};

use super::{
    Place, Sheet,
    styling::{self, Runs},
};
use crate::media::document::office::{
    markdown::Style,
    xml::{self, Element},
};

pub fn fonts(styles: &str) -> Vec<Style> {
    xml::with_root(styles, |root| root.under("fonts").map(style).collect()).unwrap_or_default()
}

/// The text of each comment by its cell's name, but for those that only stand in for a thread.
pub fn plain_comments(part: &str) -> HashMap<String, String> {
    let comments = xml::with_root(part, |root| {
        let is_thread: Vec<_> = root.under("authors").map(|author| author.text().starts_with("tc=")).collect();
        let plain = root
            .under("commentList")
            .filter(|it| is_thread.get(it.number("authorId").unwrap_or(0_usize)) != Some(&true));
        let text =
            |comment: Element<'_>| comment.under("text").filter(|it| it.name() != "rPh").map(Element::text).collect();
        plain.filter_map(|comment| Some((comment.attribute("ref")?.to_owned(), text(comment)))).collect()
    });
    comments.unwrap_or_default()
}

/// The shared strings that have several fonts, by their index.
pub fn shared_runs(part: &str) -> HashMap<u32, Runs> {
    let mut found = HashMap::new();
    let mut reader = Reader::from_str(if part.contains("rPr") { part } else { "" });
    let mut index = 0;
    while let Some((tag, has_content)) = next_tag(&mut reader) {
        if tag.local_name().as_ref() == "si" {
            found.extend(has_content.then(|| runs(&mut reader, &tag)).flatten().map(|runs| (index, runs)));
            index += 1;
        }
    }
    found
}

/// Notes the hidden rows and columns in `sheet`. Returns the cells whose own text has several fonts, and with no runs
/// those whose formula has the empty text as its saved result.
pub fn scan_sheet(part: &str, sheet: &mut Sheet) -> HashMap<Place, Runs> {
    let mut found = HashMap::new();
    let mut reader =
        Reader::from_str(if ["hidden", "rPr", "str\"", "str'"].iter().any(|it| part.contains(it)) { part } else { "" });
    let mut row = 0;
    let mut cell = None;
    let place =
        |cell: &Option<BytesStart<'_>>| CellRef::parse(&attribute(cell.as_ref()?, "r")?).map(|it| (it.row, it.col));
    while let Some((tag, has_content)) = next_tag(&mut reader) {
        let number = |name| attribute(&tag, name)?.parse::<u32>().ok();
        let is_hidden = || matches!(attribute(&tag, "hidden").as_deref(), Some("1" | "true"));
        match tag.local_name().as_ref() {
            "col" if is_hidden() => {
                let [first, last] = ["min", "max"].map(|name| number(name).unwrap_or(1).saturating_sub(1));
                sheet.hidden_columns.insert(first..=last);
            }
            "row" => {
                row = number("r").unwrap_or(u32::saturating_add(row, 1));
                if is_hidden() {
                    sheet.hidden_rows.insert(row.saturating_sub(1)..=row.saturating_sub(1));
                }
            }
            "c" => cell = Some(tag),
            "is" if has_content => found.extend(runs(&mut reader, &tag).and_then(|runs| Some((place(&cell)?, runs)))),
            "v" if cell.as_ref().and_then(|cell| attribute(cell, "t")).is_some_and(|kind| kind == "str") => {
                let is_empty = !has_content || reader.read_text(tag.name()).is_ok_and(|text| text.is_empty());
                found.extend(place(&cell).filter(|_| is_empty).map(|place| (place, Runs::new())));
            }
            _ => {}
        }
    }
    found
}

/// The next start tag, and whether its element has content.
fn next_tag<'a>(reader: &mut Reader<&'a [u8]>) -> Option<(BytesStart<'a>, bool)> {
    loop {
        match reader.read_event().ok()? {
            Event::Start(tag) => return Some((tag, true)),
            Event::Empty(tag) => return Some((tag, false)),
            Event::Eof => return None,
            _ => {}
        }
    }
}

fn attribute(tag: &BytesStart<'_>, name: &str) -> Option<String> {
    Some(tag.try_get_attribute(name).ok()??.value.into_owned())
}

/// Reads on to the end of the string that `tag` starts.
fn runs(reader: &mut Reader<&[u8]>, tag: &BytesStart<'_>) -> Option<Runs> {
    let content = reader.read_text(tag.name()).ok().filter(|content| content.contains("rPr"))?;
    let prefix = tag.name().prefix().map_or("x", |prefix| prefix.into_inner());
    let run = |run: Element<'_>| {
        (run.at("t").map(Element::text).unwrap_or_default().replace("_x000D_", ""), run.at("rPr").map(style))
    };
    xml::with_root(&format!("<string xmlns:{prefix}=\"x\">{}</string>", &*content), |root| {
        root.all("r").map(run).collect()
    })
}

fn style(font: Element<'_>) -> Style {
    let script = ["baseline", "superscript", "subscript"].iter().position(|&it| font.value("vertAlign") == Some(it));
    styling::font(font.at("strike").is_some_and(Element::is_on), script.unwrap_or(0))
}
