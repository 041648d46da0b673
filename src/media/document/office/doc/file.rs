//! The tables of a `.doc` file that say where its text and its formatting are. See [MS-DOC].

use std::ops::Range;

use encoding_rs::WINDOWS_1252;

use crate::media::document::office::binary::Binary;

const PAGE_BYTES: usize = 512;

/// The structures in the table stream, each with its index in the file's header.
#[derive(Clone, Copy)]
pub enum Structure {
    Styles = 1,
    FootnoteMarks = 2,
    Footnotes = 3,
    CommentMarks = 4,
    Comments = 5,
    Margins = 11,
    CharacterPages = 12,
    ParagraphPages = 13,
    Fonts = 15,
    Pieces = 33,
    CommentAuthors = 36,
    EndnoteMarks = 46,
    Endnotes = 47,
    TextBoxes = 56,
    Lists = 73,
    ListInstances = 74,
}

/// The stories, in the order in which their text follows one another.
#[derive(Clone, Copy)]
pub enum StoryKind {
    Main,
    Footnotes,
    Margins,
    Comments = 4,
    Endnotes,
    TextBoxes,
    MarginTextBoxes,
}

#[derive(Clone, Copy)]
pub struct Streams<'a> {
    pub main: Binary<'a>,
    pub table: Binary<'a>,
    pub data: Binary<'a>,
}

/// One UTF-16 unit of text, and its offset in the main stream, by which its formatting is found.
#[derive(Clone, Copy)]
pub struct Character {
    pub unit: u16,
    pub offset: u32,
}

/// Lists of properties, each with the offset in the main stream at which its text ends.
pub struct Formatting<'a>(Vec<(usize, Binary<'a>)>);

impl<'a> Streams<'a> {
    pub fn structure(self, structure: Structure) -> Binary<'a> {
        self.starting_at(structure).slice(0, self.main.u32(0x9e + 8 * structure as usize))
    }

    /// The table stream from the start of a structure on.
    pub fn starting_at(self, structure: Structure) -> Binary<'a> {
        self.table.from(self.main.u32(0x9a + 8 * structure as usize))
    }

    /// The positions of a story's characters.
    pub fn story(self, kind: StoryKind) -> Range<usize> {
        let length = |index| self.main.u32(0x4c + 4 * index);
        let start = (0..kind as usize).map(length).sum::<usize>();
        start..start + length(kind as usize)
    }

    /// The text of all the stories. It is stored in pieces, each of them as UTF-16 or as Windows-1252.
    pub fn text(self) -> Vec<Character> {
        let mut rest = self.structure(Structure::Pieces);
        while rest.u8(0) == 1 {
            rest.take(3 + rest.u16(1));
        }
        let mut text = Vec::new();
        for (positions, piece) in entries(rest.slice(5, rest.u32(1)), 8) {
            let is_narrow = piece.u32(2) & 0x4000_0000 != 0;
            let (start, width) = if is_narrow { ((piece.u32(2) & 0x3fff_ffff) / 2, 1) } else { (piece.u32(2), 2) };
            // Pieces do not overlap, so there cannot be more characters than bytes.
            let bytes = self.main.slice(start, positions.len().min(self.main.len().saturating_sub(text.len())) * width);
            let decoded = if is_narrow { WINDOWS_1252.decode_without_bom_handling(bytes.0).0 } else { "".into() };
            let units =
                decoded.encode_utf16().chain(bytes.chunks(2).filter(|_| !is_narrow).map(|unit| unit.u16(0) as u16));
            text.extend(
                units.enumerate().map(|(index, unit)| Character { unit, offset: (start + index * width) as u32 }),
            );
        }
        text
    }

    pub fn character_formatting(self) -> Formatting<'a> {
        self.formatting(Structure::CharacterPages, 1, |list| list.slice(1, list.u8(0)))
    }

    /// Each list starts with the index of the paragraph's style.
    pub fn paragraph_formatting(self) -> Formatting<'a> {
        self.formatting(Structure::ParagraphPages, 13, |list| match list.u8(0) {
            0 => list.slice(2, 2 * list.u8(1)),
            words => list.slice(1, 2 * words - 1),
        })
    }

    fn formatting(self, pages: Structure, entry_bytes: usize, list_at: fn(Binary<'a>) -> Binary<'a>) -> Formatting<'a> {
        let mut runs = Vec::new();
        for (_, number) in entries(self.structure(pages), 4).take(self.main.len() / PAGE_BYTES) {
            let page = self.main.slice((number.u32(0) & 0x3f_ffff) * PAGE_BYTES, PAGE_BYTES);
            let count = page.u8(PAGE_BYTES - 1);
            runs.extend(entries(page.slice(0, 4 + count * (4 + entry_bytes)), entry_bytes).map(|(offsets, entry)| {
                (offsets.end, if entry.u8(0) == 0 { Binary::default() } else { list_at(page.from(2 * entry.u8(0))) })
            }));
        }
        runs.sort_by_key(|&(end, _)| end);
        Formatting(runs)
    }
}

impl<'a> Formatting<'a> {
    pub fn of(&self, character: Character) -> Binary<'a> {
        let index = self.0.partition_point(|&(end, _)| end <= character.offset as usize);
        self.0.get(index).map(|&(_, list)| list).unwrap_or_default()
    }
}

/// The entries of a table that lists n + 1 positions and then n values of `value_bytes` each.
pub fn entries(table: Binary<'_>, value_bytes: usize) -> impl Iterator<Item = (Range<usize>, Binary<'_>)> {
    let count = table.len().saturating_sub(4) / (4 + value_bytes);
    (0..count).map(move |index| {
        let value = table.slice(4 * (count + 1) + index * value_bytes, value_bytes);
        (table.u32(4 * index)..table.u32(4 * index + 4), value)
    })
}

/// Splits off a text that starts with its count of UTF-16 units.
pub fn take_text(rest: &mut Binary<'_>) -> String {
    rest.take(2 + 2 * rest.u16(0)).from(2).utf16()
}
