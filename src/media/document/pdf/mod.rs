//! PDF, which hayro parses and draws.
//!
//! [`marks`] collects what a page draws, [`forms`] adds the values of its fields, [`layout`] puts the text in reading
//! order, and [`needs_image`] decides whether the text is enough. [`draw`] makes the image where it is not.

mod draw;
mod fonts;
mod forms;
mod glyph;
mod graphics;
mod layout;
mod marks;
mod needs_image;
mod strikes;
mod unicode;

use std::ops::RangeInclusive;

use hayro::hayro_syntax::{self, DecryptionError, LoadPdfError, object::Dict, page::Page};
use memchr::memmem;

use self::{
    glyph::{Glyph, Source},
    marks::{MarkReader, Marks},
};
use super::PdfPage;
use crate::domain::{
    attachment::{FileProblem, Recipe, Rendition},
    document::{DocumentProblem, DocumentType, Inspection, PageText},
};

const MAX_PREAMBLE: usize = 1000;

pub struct Pdf {
    parsed: hayro_syntax::Pdf,
    /// How many bytes before the header were cut off.
    padding: usize,
    is_cut_short: bool,
}

impl Pdf {
    pub fn open(mut file: Vec<u8>) -> Result<Self, DocumentProblem> {
        // hayro looks for the header only near the start, and the offsets in the file count from the header.
        let padding = memmem::find(&file, b"%PDF-").filter(|&start| start > MAX_PREAMBLE).unwrap_or(0);
        file.drain(..padding);
        let is_cut_short = is_cut_short(&file);
        let parsed = hayro_syntax::Pdf::new(file).map_err(|error| match error {
            LoadPdfError::Decryption(DecryptionError::PasswordProtected) => DocumentProblem::NeedsPassword,
            _ if is_cut_short => DocumentProblem::Damaged,
            _ => DocumentProblem::Unreadable(DocumentType::Pdf),
        })?;
        if parsed.pages().is_empty() {
            return Err(if is_cut_short { DocumentProblem::Damaged } else { DocumentProblem::NoPages });
        }
        Ok(Self { parsed, padding, is_cut_short })
    }

    pub fn inspect(&self) -> Inspection {
        let file = self.parsed.data().as_ref();
        Inspection {
            document_type: DocumentType::Pdf,
            bytes: self.padding + file.len(),
            pages: Some(self.parsed.pages().len() as u32),
            is_locked: is_encrypted(file),
            is_cut_short: self.is_cut_short,
        }
    }

    pub fn read_pages(&self, numbers: RangeInclusive<u32>) -> impl Iterator<Item = PdfPage> {
        let mut reader = MarkReader::default();
        let xref = self.parsed.xref();
        let catalogue = xref.get::<Dict<'_>>(xref.root_id()).unwrap_or_default();
        let mut left_out_of_document = forms::left_out_of_document(&catalogue);
        numbers.map_while(move |number| {
            let page = self.page(number)?;
            let mut left_out = forms::left_out_of_page(page);
            left_out.append(&mut left_out_of_document);
            Some(PdfPage { page: read_page(page, &mut reader), left_out })
        })
    }

    pub fn draw_page(&self, number: u32, recipe: &Recipe) -> Result<Rendition, FileProblem> {
        draw::draw(self.page(number).ok_or(FileProblem::Undecodable)?, recipe)
    }

    fn page(&self, number: u32) -> Option<&Page<'_>> {
        self.parsed.pages().get(number.checked_sub(1)? as usize)
    }
}

fn read_page<'a>(page: &Page<'a>, reader: &mut MarkReader<'a>) -> PageText {
    // hayro treats content that is missing or does not decode as empty, and the page would pass for blank.
    if page.page_stream().is_none() && page.raw().contains_key(b"Contents") {
        return PageText::unread();
    }
    let mut marks = reader.read(page);
    strikes::mark(&mut marks);
    forms::insert_values(page, &mut marks);
    let layout = layout::lay_out(&marks);
    let image = needs_image::reason(&marks, &layout);
    let text = if is_gibberish(&marks.glyphs) { text_without_doubtful_glyphs(marks) } else { layout.text };
    let paragraphs: Vec<_> = [text].into_iter().chain(forms::comments(page)).filter(|text| !text.is_empty()).collect();
    PageText { image, ..PageText::of(paragraphs.join("\n\n")) }
}

/// Where many codes are not even ASCII, those that happen to be are no letters either.
fn is_gibberish(glyphs: &[Glyph]) -> bool {
    4 * glyphs.iter().filter(|glyph| glyph.source == Source::Unknown).count() > glyphs.len()
}

fn text_without_doubtful_glyphs(mut marks: Marks) -> String {
    marks.glyphs.retain(|glyph| matches!(glyph.source, Source::Mapped | Source::Field));
    layout::lay_out(&marks).text
}

/// A whole file ends with the position of its cross-reference table. Padding or other junk may follow that, but no
/// object does.
fn is_cut_short(file: &[u8]) -> bool {
    match memmem::rfind(file, b"startxref") {
        Some(position) => memmem::find(&file[position..], b" 0 obj").is_some(),
        None => true,
    }
}

/// hayro decrypts without saying that it did, so this looks for the trailer's entry, which is never compressed.
fn is_encrypted(file: &[u8]) -> bool {
    const KEY: &[u8] = b"/Encrypt";
    memmem::find_iter(file, KEY).any(|position| {
        let value = file[position + KEY.len()..].trim_ascii_start();
        value.starts_with(b"<<") || value.first().is_some_and(u8::is_ascii_digit)
    })
}
