//! A document as text, page by page. No limit of the config or of a provider has been applied to it.

use std::{collections::BTreeSet, fmt};

use bytes::{Buf, BufMut, Bytes};
use serde::{Deserialize, Serialize};

use super::DocumentType;

/// An entry of the index holds the start, the end and the character count of a page's text, the range of its pictures,
/// and two bytes of flags.
const ENTRY_BYTES: usize = 5 * size_of::<u32>() + 2;

/// A converted document in its stored form.
///
/// The text is one buffer with an index of fixed-size entries. A request therefore pays only for the pages that it
/// uses, however long the document is. Cloning is cheap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conversion {
    pub overview: Overview,
    index: Bytes,
    text: Bytes,
    /// The place of each picture in the text of its page, as a `u32`.
    pictures: Bytes,
}

/// What is known of a converted document as a whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overview {
    pub document_type: DocumentType,
    pub unit: Unit,
    pub left_out: BTreeSet<LeftOut>,
}

/// What the pages of a conversion stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    Page,
    Slide,
    /// The file has no pages of its own, so pixgate has cut its text into parts of a few thousand characters.
    Part,
}

/// One page, slide or part of a [`Conversion`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Page<'a> {
    /// Pages are numbered from 1.
    pub number: u32,
    pub text: &'a str,
    /// The number of characters in `text`.
    pub characters: usize,
    /// Why the text alone does not do justice to the page. Only the pages of a PDF can have a reason.
    pub image: Option<ImageReason>,
    /// The page is too costly, is damaged or made the parser fail, so its text is missing.
    pub is_unread: bool,
    /// How many pictures the pages before this one have.
    earlier_pictures: u32,
    picture_offsets: &'a [[u8; 4]],
}

/// A picture in an Office file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Picture {
    /// Pictures are numbered from 1, through the whole document.
    pub number: u32,
    /// The place in its page's text at which its image belongs.
    pub offset: usize,
}

/// Why a page needs an image beside its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ImageReason {
    Scan = 1,
    /// The page has a photograph, a chart, a drawing or a fraction.
    Figure = 2,
    RuledTable = 3,
    /// The page has text that cannot be extracted.
    UnreadableText = 4,
}

/// Something that a document has and its text lacks. It displays as a phrase for a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum LeftOut {
    UndrawablePictures,
    /// The text of a chart is there, but not which value belongs to which label.
    Charts,
    /// An arrow does not clearly lead from one text to another.
    Arrows,
    HiddenSheets,
    HiddenCells,
    TrackedDeletions,
    EmbeddedFiles,
    /// A spreadsheet was saved by a program that does not compute formulas.
    FormulaResults,
    /// The PDF holds an XFA form, whose real content is not on its pages.
    DynamicForm,
    /// The text file has bytes that are no character in the encoding of the rest.
    UndecodableCharacters,
    /// The file is cut short.
    MissingEnd,
    /// A part of the file, such as a sheet or a chart, is damaged or missing.
    UnreadParts,
    /// The format is an old one, in which pixgate cannot look for comments, charts and arrows.
    Unchecked,
}

/// What a parser makes of a document, before it is packed into a [`Conversion`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extraction {
    pub overview: Overview,
    pub pages: Vec<PageText>,
}

/// What a parser makes of one page. [`Page`] explains the fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PageText {
    pub text: String,
    pub image: Option<ImageReason>,
    pub is_unread: bool,
    /// The offsets in `text` at which the images of its pictures belong, in order.
    pub pictures: Vec<usize>,
}

impl PageText {
    pub fn of(text: String) -> Self {
        Self { text, ..Self::default() }
    }

    pub fn unread() -> Self {
        Self { is_unread: true, ..Self::default() }
    }
}

impl Conversion {
    /// Packs the pages, whose text must be shorter than 4 GiB in all.
    pub fn new(Extraction { overview, pages }: Extraction) -> Self {
        let mut index = Vec::with_capacity(pages.len() * ENTRY_BYTES);
        let mut text = String::with_capacity(pages.iter().map(|page| page.text.len()).sum());
        let mut pictures: Vec<[u8; 4]> = Vec::new();
        for page in pages {
            index.put_u32(text.len() as u32);
            text.push_str(&page.text);
            index.put_u32(text.len() as u32);
            index.put_u32(page.text.chars().count() as u32);
            index.put_u32(pictures.len() as u32);
            pictures.extend(page.pictures.iter().map(|&offset| (offset as u32).to_be_bytes()));
            index.put_u32(pictures.len() as u32);
            index.put_u8(page.image.map_or(0, |reason| reason as u8));
            index.put_u8(page.is_unread.into());
        }
        Self { overview, index: index.into(), text: text.into(), pictures: pictures.into_flattened().into() }
    }

    /// The buffers that are stored beside the overview.
    pub fn buffers(&self) -> [Bytes; 3] {
        [self.index.clone(), self.text.clone(), self.pictures.clone()]
    }

    /// The inverse of [`Self::buffers`].
    pub fn from_buffers(overview: Overview, [index, text, pictures]: [Bytes; 3]) -> Self {
        Self { overview, index, text, pictures }
    }

    pub fn page_count(&self) -> u32 {
        (self.index.len() / ENTRY_BYTES) as u32
    }

    pub fn picture_count(&self) -> u32 {
        (self.pictures.len() / size_of::<u32>()) as u32
    }

    /// This reads only the index, so it is cheap for any document.
    pub fn has_unread_pages(&self) -> bool {
        self.index.as_chunks::<ENTRY_BYTES>().0.iter().any(|[.., is_unread]| *is_unread != 0)
    }

    pub fn pages(&self) -> impl Iterator<Item = Page<'_>> {
        (1..=self.page_count()).map_while(|number| self.page(number))
    }

    /// Pages are numbered from 1.
    pub fn page(&self, number: u32) -> Option<Page<'_>> {
        let mut entry = &self.index.as_chunks::<ENTRY_BYTES>().0.get(number.checked_sub(1)? as usize)?[..];
        let (start, end) = (entry.get_u32() as usize, entry.get_u32() as usize);
        let characters = entry.get_u32() as usize;
        let earlier_pictures = entry.get_u32();
        let picture_offsets = self.pictures.as_chunks().0.get(earlier_pictures as usize..entry.get_u32() as usize)?;
        let image = ImageReason::from_stored(entry.get_u8());
        let is_unread = entry.get_u8() != 0;
        let text = str::from_utf8(self.text.get(start..end)?).ok()?;
        Some(Page { number, text, characters, image, is_unread, earlier_pictures, picture_offsets })
    }
}

impl Page<'_> {
    /// The pictures that belong in `text`. If that has been cut, those past its end are not among them.
    pub fn pictures(&self) -> impl Iterator<Item = Picture> {
        let offsets = self.picture_offsets.iter().map(|&offset| u32::from_be_bytes(offset) as usize);
        let pictures = (self.earlier_pictures + 1..).zip(offsets).map(|(number, offset)| Picture { number, offset });
        pictures.take_while(|picture| self.text.is_char_boundary(picture.offset))
    }
}

impl ImageReason {
    fn from_stored(byte: u8) -> Option<Self> {
        [Self::Scan, Self::Figure, Self::RuledTable, Self::UnreadableText].into_iter().find(|&it| it as u8 == byte)
    }
}

impl Unit {
    pub fn name(self) -> &'static str {
        match self {
            Self::Page => "page",
            Self::Slide => "slide",
            Self::Part => "part",
        }
    }
}

impl LeftOut {
    /// Whether this is known to be there, and a reader of the document would see it.
    pub fn is_visible(self) -> bool {
        !matches!(
            self,
            Self::Charts
                | Self::Arrows
                | Self::HiddenSheets
                | Self::HiddenCells
                | Self::TrackedDeletions
                | Self::Unchecked
        )
    }
}

impl fmt::Display for LeftOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::UndrawablePictures => "pictures that cannot be shown",
            Self::Charts => "the layout of charts",
            Self::Arrows => "any arrows that it does not list",
            Self::HiddenSheets => "hidden sheets",
            Self::HiddenCells => "hidden rows or columns",
            Self::TrackedDeletions => "tracked deletions",
            Self::EmbeddedFiles => "embedded files",
            Self::FormulaResults => "the results of the formulas that it shows, which were not saved",
            Self::DynamicForm => "the content of an XFA form",
            Self::UndecodableCharacters => "characters that are not valid in its encoding",
            Self::MissingEnd => "whatever followed where the file is cut short",
            Self::UnreadParts => "parts that could not be read",
            Self::Unchecked => "any comments, charts or arrows",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_read_back_from_the_stored_buffers() {
        let overview = Overview { document_type: DocumentType::Pdf, unit: Unit::Page, left_out: BTreeSet::new() };
        let scan =
            PageText { image: Some(ImageReason::Scan), pictures: vec![3], ..PageText::of("九千円".to_owned()) };
        let pages = vec![PageText::unread(), scan.clone(), scan];
        let packed = Conversion::new(Extraction { overview: overview.clone(), pages });
        let conversion = Conversion::from_buffers(overview, packed.buffers());
        let fields = |page: Page<'_>| (page.number, page.text.to_owned(), page.characters, page.image, page.is_unread);
        assert_eq!(conversion.page(1).map(fields), Some((1, String::new(), 0, None, true)));
        assert_eq!(conversion.page(2).map(fields), Some((2, "九千円".to_owned(), 3, Some(ImageReason::Scan), false)));
        assert_eq!(Vec::from_iter(conversion.page(3).unwrap().pictures()), [Picture { number: 2, offset: 3 }]);
        assert_eq!((conversion.page(0), conversion.page(4)), (None, None));
    }
}
