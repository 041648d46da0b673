//! Word files until 2003.

mod file;
mod styles;

use std::{collections::HashMap, io::Cursor, ops::Range};

use bytes::Bytes;
use office_oxide::{
    cfb::CfbReader,
    doc::{DocDocument, images::extract_images},
};

use self::{
    file::{Character, Formatting, StoryKind, Streams, Structure, entries},
    styles::{Run, Styles},
};
use super::{
    Failure, Findings,
    binary::Binary,
    fields::Fields,
    lists::WordLists,
    markdown::{self, Blocks, Role},
    pictures::{EMU_PER_TWIP, Placement},
    story::Story,
};
use crate::domain::document::LeftOut;

/// Word 97 has this version. Older files have other structures, from which office_oxide gets the text.
const FIRST_VERSION: usize = 0xc0;

const CELL_MARK: u16 = 0x07;
const PARAGRAPH_MARK: u16 = 0x0d;

pub fn read(file: &Bytes, found: &mut Findings) -> Result<String, Failure> {
    let mut container = CfbReader::new(Cursor::new(file)).map_err(|_| Failure::Unreadable)?;
    let mut stream = |name| container.open_stream(name).unwrap_or_default();
    let main = stream("WordDocument");
    let (version, flags) = (Binary(&main).u16(2), Binary(&main).u16(0x0a));
    if flags & 0x100 != 0 {
        return Err(Failure::Encrypted);
    }
    let (table, data) = (stream(if flags & 0x200 != 0 { "1Table" } else { "0Table" }), stream("Data"));
    let streams = Streams { main: Binary(&main), table: Binary(&table), data: Binary(&data) };
    let text = if version >= FIRST_VERSION { streams.text() } else { Vec::new() };
    if text.is_empty() {
        found.left_out.insert(LeftOut::Unchecked);
        let document = DocDocument::from_reader(Cursor::new(file)).map_err(|_| Failure::Unreadable)?;
        return Ok(markdown::clean(&document.to_markdown()).into_owned());
    }
    found.left_out.extend((text.len() < streams.story(StoryKind::Main).end).then_some(LeftOut::UnreadParts));
    let (runs, paragraphs) = (streams.character_formatting(), streams.paragraph_formatting());
    let (styles, lists) = (Styles::new(streams), styles::lists(streams));
    Ok(DocReader {
        found,
        streams,
        text: &text,
        runs,
        paragraphs,
        styles,
        lists,
        notes: HashMap::new(),
        note_count: 0,
        is_in_margin: false,
    }
    .read())
}

struct DocReader<'a> {
    found: &'a mut Findings,
    streams: Streams<'a>,
    text: &'a [Character],
    runs: Formatting<'a>,
    paragraphs: Formatting<'a>,
    styles: Styles<'a>,
    lists: WordLists,
    /// The notes by the position of their mark.
    notes: HashMap<usize, Note>,
    note_count: usize,
    is_in_margin: bool,
}

enum Note {
    Footnote(String),
    Comment(String),
}

impl DocReader<'_> {
    fn read(mut self) -> String {
        let streams = self.streams;
        let mut blocks = Blocks::default();
        self.is_in_margin = true;
        // Six separators of notes come first. Then each section has six stories, of which these are the headers.
        for (index, text) in self.texts(StoryKind::Margins, Structure::Margins, 0).into_iter().enumerate().skip(6) {
            let label = if matches!(index % 6, 0 | 1 | 4) { "Page header" } else { "Page footer" };
            blocks.push(&self.found.margin(label, &text));
        }
        let text = self.text_of(streams.story(StoryKind::MarginTextBoxes));
        blocks.push(&self.found.margin("Page header", &text));
        self.is_in_margin = false;

        self.collect_notes();
        blocks.push(&self.text_of(streams.story(StoryKind::Main)));
        for text in self.texts(StoryKind::TextBoxes, Structure::TextBoxes, 22) {
            blocks.push(&markdown::text_box(&text));
        }
        // The pictures that float over the text are in the main stream.
        for image in extract_images(streams.main.0) {
            blocks.push(&self.found.pictures.place(image.data.into(), Placement::default()));
        }
        blocks.finish()
    }

    fn collect_notes(&mut self) {
        let streams = self.streams;
        for (story, marks, texts) in [
            (StoryKind::Footnotes, Structure::FootnoteMarks, Structure::Footnotes),
            (StoryKind::Endnotes, Structure::EndnoteMarks, Structure::Endnotes),
        ] {
            let notes = entries(streams.structure(marks), 2).zip(self.texts(story, texts, 0));
            self.notes.extend(notes.map(|((mark, _), text)| (mark.start, Note::Footnote(text))));
        }
        let mut rest = streams.structure(Structure::CommentAuthors);
        let authors: Vec<_> = std::iter::from_fn(|| (rest.len() > 0).then(|| file::take_text(&mut rest))).collect();
        let texts = self.texts(StoryKind::Comments, Structure::Comments, 0);
        for ((mark, entry), text) in entries(streams.structure(Structure::CommentMarks), 30).zip(texts) {
            let author = authors.get(entry.u16(20)).map(String::as_str);
            self.notes.insert(mark.start, Note::Comment(markdown::comment(author, &text)));
        }
    }

    /// The texts into which `table` divides a story.
    fn texts(&mut self, story: StoryKind, table: Structure, value_bytes: usize) -> Vec<String> {
        let story = self.streams.story(story);
        let mut done = story.start;
        let ranges = entries(self.streams.structure(table), value_bytes).map(|(range, _)| {
            let start = done.max(story.start + range.start);
            done = done.max(story.end.min(story.start + range.end));
            start..done
        });
        ranges.map(|range| self.text_of(range)).collect()
    }

    fn text_of(&mut self, range: Range<usize>) -> String {
        let mut story = Story::default();
        let mut fields = Fields::default();
        let mut position = range.start;
        let text = self.text.get(range.start..range.end.min(self.text.len())).unwrap_or_default();
        for characters in text.split_inclusive(|character| matches!(character.unit, PARAGRAPH_MARK | CELL_MARK)) {
            let last = characters[characters.len() - 1];
            let paragraph = self.styles.paragraph(self.paragraphs.of(last));
            let is_alike = |one: &Character, other: &Character| {
                one.unit.min(other.unit) >= 0x20 && std::ptr::eq(self.runs.of(*one).0, self.runs.of(*other).0)
            };
            let mut is_deleted = false;
            for piece in characters.chunk_by(is_alike).collect::<Vec<_>>() {
                let run = self.styles.run(self.runs.of(piece[0]), paragraph.run);
                self.push(piece, run, &mut fields, &mut story);
                for position in position..position + piece.len() {
                    self.push_note(position, &mut story);
                }
                position += piece.len();
                is_deleted = run.is_deleted;
            }
            let item = (!is_deleted).then(|| self.lists.next(paragraph.list, paragraph.level)).flatten();
            let role = Role { heading: paragraph.heading, item };
            match last.unit {
                CELL_MARK if paragraph.ends_row => story.end_row(&paragraph.cells),
                CELL_MARK => story.end_cell(role),
                _ if paragraph.ends_nested_cell && !paragraph.ends_nested_row => story.end_nested_cell(),
                _ => story.end_paragraph(role, paragraph.is_in_table),
            }
        }
        story.finish()
    }

    /// Adds one special character, or text of one style.
    fn push(&mut self, piece: &[Character], run: Run, fields: &mut Fields, story: &mut Story) {
        let text = String::from_utf16_lossy(&piece.iter().map(|character| character.unit).collect::<Vec<_>>());
        let line = &mut story.line;
        match (piece[0].unit, run.data.map(|offset| self.streams.data.from(offset))) {
            (0x13, _) => fields.begin(),
            (0x14, _) => {
                self.found.left_out.extend(run.is_embedded_file.then_some(LeftOut::EmbeddedFiles));
                fields.begin_result(line);
            }
            (0x15, _) => fields.end(line),
            _ if run.is_deleted => _ = self.found.left_out.insert(LeftOut::TrackedDeletions),
            (0x01, Some(data)) if run.is_form_field => line.push_markdown(tick_box(data)),
            _ if fields.hides_text() => fields.push_instruction(&text),
            (0x01, Some(data)) if !run.style.is_hidden => line.push_markdown(&self.picture(data)),
            (0x08, _) => _ = self.found.left_out.insert(LeftOut::Arrows),
            (0x0c | 0x0e, _) => line.push("\n", run.style),
            (0x1e, _) => line.push("-", run.style),
            (0x20.., _) if let Some(symbol) = run.symbol => {
                line.push(&symbol.to_string().repeat(piece.len()), run.style)
            }
            _ => line.push(&run.font.translate(&text), run.style),
        }
    }

    fn push_note(&mut self, position: usize, story: &mut Story) {
        match self.notes.remove(&position) {
            Some(Note::Footnote(text)) => {
                self.note_count += 1;
                markdown::footnote(self.note_count, &text, &mut story.line, &mut story.attached);
            }
            Some(Note::Comment(comment)) => story.line.push_markdown(&comment),
            None => {}
        }
    }

    /// `data` starts with the picture's length. Its size in twips and its scale in thousandths follow.
    fn picture(&mut self, data: Binary<'_>) -> String {
        let data = data.slice(0, data.u32(0));
        let side = |at| (data.u16(at) * data.u16(at + 4)) as f64 / 1000.0 * EMU_PER_TWIP;
        let placement =
            Placement { size: Some([side(28), side(30)]), is_decoration: self.is_in_margin, ..Placement::default() };
        let image = extract_images(data.0).into_iter().next();
        image.map(|image| self.found.pictures.place(image.data.into(), placement)).unwrap_or_default()
    }
}

/// The state of a form field, if it is a tick box. The state 25 stands for the default, which follows the field's name.
fn tick_box(data: Binary<'_>) -> &'static str {
    let field = data.from(data.u16(4));
    match (field.u32(0), field.u8(4) & 3, field.u8(4) >> 2 & 0x1f) {
        (0xffff_ffff, 1, 25) => markdown::tick_box(field.u16(14 + 2 * field.u16(10)) == 1),
        (0xffff_ffff, 1, state) => markdown::tick_box(state == 1),
        _ => "",
    }
}
