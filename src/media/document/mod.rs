//! Reads documents: PDF, Office and OpenDocument files, and plain text.

#[cfg(feature = "office")]
mod office;
#[cfg(feature = "office")]
mod office_file;
mod parts;
#[cfg(feature = "pdf")]
mod pdf;
#[cfg(any(feature = "office", feature = "pdf"))]
mod script;
#[cfg(test)]
mod tests;
mod text;

use std::{collections::BTreeSet, ops::RangeInclusive};

use serde::{Deserialize, Serialize};

use crate::domain::{
    attachment::{FileProblem, Recipe, Rendition},
    document::{DocumentProblem, DocumentType, Extraction, FileKind, Inspection, LeftOut, PageText},
};

/// A document whose type is known. It is opened once and can then serve many jobs.
pub struct Document {
    inspection: Inspection,
    content: Content,
}

enum Content {
    #[cfg(feature = "pdf")]
    Pdf(Box<pdf::Pdf>),
    #[cfg(feature = "office")]
    Office(office_file::OfficeFile),
    Text(Vec<u8>),
}

/// What was read from one page of a PDF.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct PdfPage {
    pub page: PageText,
    pub left_out: BTreeSet<LeftOut>,
}

impl PdfPage {
    pub fn unread() -> Self {
        Self { page: PageText::unread(), left_out: BTreeSet::new() }
    }
}

impl Document {
    /// Finds the file's type from its bytes, and parses as little as will tell whether it can be read.
    pub fn open(file: Vec<u8>) -> Result<Self, DocumentProblem> {
        if file.is_empty() {
            return Err(DocumentProblem::Empty);
        }
        match FileKind::of_signature(&file) {
            #[cfg(feature = "pdf")]
            FileKind::Pdf => {
                let pdf = pdf::Pdf::open(file)?;
                Ok(Self { inspection: pdf.inspect(), content: Content::Pdf(Box::new(pdf)) })
            }
            #[cfg(not(feature = "pdf"))]
            FileKind::Pdf => Err(DocumentProblem::Unreadable(DocumentType::Pdf)),
            #[cfg(feature = "office")]
            FileKind::Document => {
                let file = bytes::Bytes::from(file);
                let document_type = office::detect(&file)?;
                let inspection = without_pages(document_type, &file);
                Ok(Self { inspection, content: Content::Office(office_file::OfficeFile::new(file, document_type)) })
            }
            FileKind::Unknown => {
                Ok(Self { inspection: without_pages(text::detect(&file)?, &file), content: Content::Text(file) })
            }
            _ => Err(DocumentProblem::UnknownType),
        }
    }

    pub fn inspection(&self) -> Inspection {
        self.inspection
    }

    /// The text of any document but a PDF, which [`Self::read_pages`] reads page by page.
    pub fn extract(&self) -> Result<Extraction, DocumentProblem> {
        let document_type = self.inspection.document_type;
        match &self.content {
            #[cfg(feature = "pdf")]
            Content::Pdf(_) => Err(DocumentProblem::Unreadable(document_type)),
            #[cfg(feature = "office")]
            Content::Office(file) => file.extract(),
            Content::Text(file) => Ok(text::extract(file, document_type)),
        }
    }

    /// Reads the pages of a PDF, one for each call of `next`. Pages are numbered from 1.
    #[cfg_attr(not(feature = "pdf"), expect(unused_variables))]
    pub fn read_pages(&self, numbers: RangeInclusive<u32>) -> Box<dyn Iterator<Item = PdfPage> + '_> {
        match &self.content {
            #[cfg(feature = "pdf")]
            Content::Pdf(pdf) => Box::new(pdf.read_pages(numbers)),
            _ => Box::new(std::iter::empty()),
        }
    }

    /// Draws a page of a PDF, or a picture of another document, so that it meets `recipe`.
    #[cfg_attr(not(any(feature = "office", feature = "pdf")), expect(unused_variables))]
    pub fn draw_page(&self, number: u32, recipe: &Recipe) -> Rendition {
        match &self.content {
            #[cfg(feature = "pdf")]
            Content::Pdf(pdf) => pdf.draw_page(number, recipe).unwrap_or_else(Rendition::Omitted),
            #[cfg(feature = "office")]
            Content::Office(file) => file.draw_picture(number, recipe).unwrap_or_else(Rendition::Omitted),
            _ => Rendition::Omitted(FileProblem::Undecodable),
        }
    }
}

fn without_pages(document_type: DocumentType, file: &[u8]) -> Inspection {
    Inspection { document_type, bytes: file.len(), pages: None, is_locked: false, is_cut_short: false }
}
