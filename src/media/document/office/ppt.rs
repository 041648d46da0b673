//! PowerPoint files until 2003, which office_oxide reads.

use std::{
    collections::{BTreeSet, HashMap},
    io::Cursor,
};

use bytes::Bytes;
use office_oxide::{
    cfb::CfbReader,
    ppt::{PptDocument, PptError, SlideText, TextRun, TextType},
};

use super::{
    Failure, Findings,
    binary::Binary,
    markdown::{self, Blocks, Line, Role, Script, Style},
    pictures::Placement,
    pptx::{HIDDEN_SLIDE, speaker_notes},
    symbols::Font,
    table::Table,
};
use crate::domain::document::{LeftOut, PageText};

const DOCUMENT: usize = 0x03e8;
const NOTES: usize = 0x03f0;
const PAGE: usize = 0x03f3;
const WIDE_TEXT: usize = 0x0fa0;
const NARROW_TEXT: usize = 0x0fa8;
const PAGE_LIST: usize = 0x0ff0;

pub fn read(file: &Bytes, found: &mut Findings) -> Result<Vec<PageText>, Failure> {
    let document = PptDocument::from_reader(Cursor::new(file)).map_err(|error| match error {
        PptError::Encrypted => Failure::Encrypted,
        _ => Failure::Unreadable,
    })?;
    found.left_out.insert(LeftOut::Unchecked);
    found.left_out.extend((!document.text_complete()).then_some(LeftOut::UnreadParts));
    let pictures = document.images().iter().map(|image| (image.index, Bytes::copy_from_slice(&image.data))).collect();
    let has_notes =
        document.slides.iter().flat_map(|slide| &slide.text_runs).any(|run| run.text_type == TextType::Notes);
    let mut notes =
        untyped_notes(file).filter(|notes| !has_notes && notes.len() == document.slides.len()).into_iter().flatten();
    let pages = document.slides.iter().map(|source| {
        let mut blocks = slide(source, &pictures, found);
        blocks.push(&speaker_notes(&notes.next().unwrap_or_default()));
        document.master_text.iter().for_each(|run| blocks.push(&found.margin("From the slide's layout", &text(run))));
        PageText::of(blocks.finish())
    });
    Ok(pages.collect())
}

fn slide(slide: &SlideText, pictures: &HashMap<usize, Bytes>, found: &mut Findings) -> Blocks {
    let mut blocks = Blocks::default();
    if slide.hidden {
        blocks.push(HIDDEN_SLIDE);
    }
    let (notes, shown): (Vec<_>, Vec<_>) = slide.text_runs.iter().partition(|run| run.text_type == TextType::Notes);
    for run in shown {
        let is_title = matches!(run.text_type, TextType::Title | TextType::CenterTitle);
        blocks.push_paragraph(&text(run), Role { heading: is_title.then_some(1), item: None });
    }
    for source in &slide.tables {
        let mut table = Table::default();
        for row in &source.rows {
            table.start_row();
            row.iter().for_each(|cell| table.push(&cell.iter().map(text).collect::<Vec<_>>().join("\n"), 1, 1));
        }
        blocks.push(&table.finish());
    }
    for index in BTreeSet::from_iter(&slide.image_refs) {
        blocks.push(&found.pictures.place(pictures.get(index).cloned().unwrap_or_default(), Placement::default()));
    }
    found.left_out.extend((!slide.ole_object_refs.is_empty()).then_some(LeftOut::EmbeddedFiles));
    blocks.push(&speaker_notes(&notes.into_iter().map(text).collect::<Vec<_>>().join("\n")));
    blocks
}

fn text(run: &TextRun) -> String {
    let mut line = Line::default();
    let mut spans = run.char_formats.iter().peekable();
    for (index, c) in run.text.chars().enumerate() {
        while spans.next_if(|span| span.end <= index).is_some() {}
        let format = spans.peek().filter(|span| span.start <= index).map(|span| &span.format);
        let script = Script::of_offset(format.and_then(|format| format.position).unwrap_or(0).into());
        let font = format.and_then(|format| format.typeface.as_deref()).map(Font::named);
        let c = if c == '\r' { '\n' } else { font.unwrap_or_default().sign(c) };
        line.push(c.encode_utf8(&mut [0; 4]), Style { script, ..Style::default() });
    }
    line.take()
}

/// The notes of each slide. LibreOffice does not mark them as notes, so office_oxide skips them. See [MS-PPT].
fn untyped_notes(file: &Bytes) -> Option<Vec<String>> {
    let stream = CfbReader::new(Cursor::new(file)).ok()?.open_stream("PowerPoint Document").ok()?;
    // A later record replaces an earlier one.
    let document = records(Binary(&stream), false).filter(|&(kind, _)| kind == DOCUMENT).last()?.1;
    let mut notes = HashMap::new();
    for (_, page) in records(Binary(&stream), false).filter(|&(kind, _)| kind == NOTES) {
        let texts = records(page, true).filter_map(|(kind, text)| match kind {
            WIDE_TEXT => Some(text.utf16()),
            NARROW_TEXT => Some(text.0.iter().copied().map(char::from).collect()),
            _ => None,
        });
        let text = texts.filter(|text| text != "*").collect::<Vec<_>>().join("\n").replace('\r', "\n");
        notes.insert(records(page, false).next()?.1.u32(0), markdown::clean(&text).into_owned());
    }
    // The list of the masters, whose ids have the top bit set, comes before that of the slides.
    let lists = records(document, false).filter(|&(kind, _)| kind == PAGE_LIST);
    let mut ids = lists.map(|(_, list)| {
        records(list, false).filter(|&(kind, _)| kind == PAGE).map(|(_, page)| page.u32(12)).collect()
    });
    let slides: Vec<usize> = ids.find(|ids: &Vec<usize>| ids.first().is_some_and(|&id| id < 1 << 31))?;
    Some(slides.iter().map(|id| notes.remove(id).unwrap_or_default()).collect())
}

/// The kind and the content of each record. `is_deep` steps into containers.
fn records(mut rest: Binary<'_>, is_deep: bool) -> impl Iterator<Item = (usize, Binary<'_>)> {
    std::iter::from_fn(move || {
        let header = Some(rest.take(8)).filter(|header| header.len() == 8)?;
        let is_entered = is_deep && header.u8(0) & 0x0f == 0x0f;
        Some((header.u16(2), rest.take(if is_entered { 0 } else { header.u32(4) })))
    })
}
