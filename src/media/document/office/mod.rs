//! Word, Excel, PowerPoint, OpenDocument, RTF and EPUB files.
//!
//! Each reader walks its format and writes Markdown through [`markdown`], [`table`] and [`pictures`], so that a value
//! is written in the same way whatever file it comes from. `docs/documents.md` says which libraries read what, and why.

mod binary;
mod doc;
mod docx;
mod drawing;
mod emf;
mod epub;
mod fields;
mod lists;
mod markdown;
mod math;
mod open_document;
mod package;
mod pictures;
mod ppt;
mod pptx;
mod rtf;
mod sheets;
mod story;
mod symbols;
mod table;
mod xml;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    io::Cursor,
};

use bytes::Bytes;
use memchr::memmem;
use office_oxide::cfb::CfbReader;

pub use self::pictures::Picture;
use self::{
    package::{Package, PartProblem, Relationships},
    pictures::{Pictures, Placement},
    xml::Element,
};
use super::parts;
use crate::domain::document::{DocumentProblem, DocumentType, Extraction, LeftOut, Overview, PageText, Unit};

/// The root element of a part is looked for in this many bytes.
const HEAD_BYTES: usize = 4096;

pub fn detect(file: &Bytes) -> Result<DocumentType, DocumentProblem> {
    if file.starts_with(b"{\\rtf") {
        return Ok(DocumentType::Rtf);
    }
    if !file.starts_with(b"PK") {
        let container = CfbReader::new(Cursor::new(file)).map_err(|_| DocumentProblem::UnknownType)?;
        let types = [
            ("WordDocument", Ok(DocumentType::Doc)),
            ("Workbook", Ok(DocumentType::Xls)),
            ("Book", Ok(DocumentType::Xls)),
            ("PowerPoint Document", Ok(DocumentType::Ppt)),
            // Office wraps an encrypted file in a container that hides its type.
            ("EncryptedPackage", Err(DocumentProblem::NeedsPassword)),
        ];
        let found = types.into_iter().find(|(stream, _)| container.has_root_entry(stream));
        return found.map_or(Err(DocumentProblem::UnknownType), |(_, result)| result);
    }
    match Package::open(file.clone()) {
        Ok(mut package) => type_of_package(&mut package).ok_or(DocumentProblem::UnknownType),
        // Every whole ZIP archive ends with a record that starts with these bytes.
        Err(_) if memmem::rfind(file, b"PK\x05\x06").is_none() => Err(DocumentProblem::Damaged),
        Err(_) => Err(DocumentProblem::UnknownType),
    }
}

fn type_of_package(package: &mut Package) -> Option<DocumentType> {
    let has = |head: &[u8], text: &str| memmem::find(head, text.as_bytes()).is_some();
    let (head, marks) = match package.main_part() {
        Some(main) if main.ends_with(".bin") => return Some(DocumentType::Xlsx),
        Some(main) => {
            let marks = [
                ("spreadsheetml/", DocumentType::Xlsx),
                ("presentationml/", DocumentType::Pptx),
                ("wordprocessingml/", DocumentType::Docx),
            ];
            (package.head(&main, HEAD_BYTES), marks)
        }
        None if package.has(epub::CONTAINER) => return Some(DocumentType::Epub),
        None => {
            let marks = [
                ("opendocument.text", DocumentType::Odt),
                ("opendocument.spreadsheet", DocumentType::Ods),
                ("opendocument.presentation", DocumentType::Odp),
            ];
            let part = if package.has("mimetype") { "mimetype" } else { open_document::MANIFEST };
            (package.head(part, HEAD_BYTES), marks)
        }
    };
    marks.into_iter().find(|(mark, _)| has(&head, mark)).map(|(_, document_type)| document_type)
}

/// Returns the text, and the pictures to which it refers by number.
pub fn read(file: &Bytes, document_type: DocumentType) -> Result<(Extraction, Vec<Picture>), DocumentProblem> {
    let mut found = Findings::default();
    let pages = match document_type {
        DocumentType::Doc => doc::read(file, &mut found).map(|text| parts::split(&text)),
        DocumentType::Xls => sheets::read_xls(file, &mut found),
        DocumentType::Ppt => ppt::read(file, &mut found),
        DocumentType::Rtf => Ok(parts::split(&rtf::read(file, &mut found))),
        _ => read_package(file, document_type, &mut found),
    };
    let mut pages = pages.map_err(|failure| match failure {
        Failure::Unreadable => DocumentProblem::Unreadable(document_type),
        Failure::TooLarge => DocumentProblem::TooCostly,
        Failure::Encrypted => DocumentProblem::NeedsPassword,
    })?;
    if pages.is_empty() {
        pages.push(PageText::default());
    }

    let Findings { mut left_out, pictures, .. } = found;
    let pictures = pictures.resolve(&mut pages, &mut left_out);
    let has_slides = matches!(document_type, DocumentType::Pptx | DocumentType::Ppt | DocumentType::Odp);
    let unit = if has_slides { Unit::Slide } else { Unit::Part };
    Ok((Extraction { overview: Overview { document_type, unit, left_out }, pages }, pictures))
}

fn read_package(file: &Bytes, document_type: DocumentType, found: &mut Findings) -> Result<Vec<PageText>, Failure> {
    let package = Package::open(file.clone()).map_err(|_| Failure::Unreadable)?;
    let mut reader = Reader { package, found, picture_files: HashMap::new() };
    match document_type {
        DocumentType::Docx => docx::read(&mut reader).map(|text| parts::split(&text)),
        DocumentType::Xlsx => sheets::read_xlsx(file, &mut reader),
        DocumentType::Pptx => pptx::read(&mut reader),
        DocumentType::Epub => epub::read(&mut reader).map(|text| parts::split(&text)),
        _ => open_document::read(&mut reader),
    }
}

/// Why a reader gave up on a whole file.
enum Failure {
    Unreadable,
    TooLarge,
    Encrypted,
}

impl From<PartProblem> for Failure {
    fn from(problem: PartProblem) -> Self {
        match problem {
            PartProblem::Unreadable => Self::Unreadable,
            PartProblem::TooLarge => Self::TooLarge,
        }
    }
}

/// What a reader finds besides the text.
#[derive(Default)]
struct Findings {
    left_out: BTreeSet<LeftOut>,
    pictures: Pictures,
    margins: HashSet<String>,
}

impl Findings {
    /// Writes the text of a header or a footer, unless it has been given before or is a bare page number.
    fn margin(&mut self, name: &str, text: &str) -> String {
        let text = markdown::one_line(text);
        let is_page_number = text.len() <= 9 && !text.contains(char::is_alphabetic);
        if is_page_number || !self.margins.insert(text.clone()) { String::new() } else { format!("{name}: {text}") }
    }
}

/// What the readers of ZIP-based formats share.
struct Reader<'a> {
    package: Package,
    found: &'a mut Findings,
    picture_files: HashMap<String, Bytes>,
}

impl Reader<'_> {
    /// Calls `read` with the root and the relationships of a part without which the file cannot be read.
    fn required_part<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(&mut Self, Element<'_>, &Relationships) -> T,
    ) -> Result<T, Failure> {
        let text = self.package.text(name)?;
        let relationships = self.package.relationships(name);
        xml::with_root(&text, |root| read(self, root, &relationships)).ok_or(Failure::Unreadable)
    }

    /// Like [`Self::required_part`], but a failure is only noted.
    fn part<T>(&mut self, name: &str, read: impl FnOnce(&mut Self, Element<'_>, &Relationships) -> T) -> Option<T> {
        let result = self.required_part(name, read).ok();
        if result.is_none() {
            self.leave_out(LeftOut::UnreadParts);
        }
        result
    }

    /// Returns the placeholder for the picture in the part `name`.
    fn picture(&mut self, name: Option<&str>, placement: Placement<'_>) -> String {
        let name = name.unwrap_or_default();
        let file = self.picture_files.entry(name.to_owned());
        let file = file.or_insert_with(|| self.package.bytes(name).unwrap_or_default().into());
        self.found.pictures.place(file.clone(), placement)
    }

    fn leave_out(&mut self, what: LeftOut) {
        self.found.left_out.insert(what);
    }
}
