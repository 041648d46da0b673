//! The part of `vision_analyze` that reads documents.

use std::{num::NonZeroUsize, ops::RangeInclusive};

use rmcp::model::ContentBlock;

use super::{Analyzer, arguments::Arguments, error::ToolError};
use crate::{
    domain::{
        attachment::{Original, Region},
        document::{Conversion, DocumentType},
        note::{self, DocumentLabels},
        policy::{DocumentSettings, Excerpt},
    },
    services::render::import,
};

/// Agents limit the result of a tool, Claude Code to 25,000 tokens. These two limits keep an answer below that.
const MAX_CHARACTERS: usize = 40_000;
const MAX_PAGE_IMAGES: u32 = 5;

impl Analyzer {
    pub(super) async fn read_document(
        &self,
        original: &Original,
        is_stored: bool,
        Arguments { question, region, pages, picture, .. }: &Arguments,
    ) -> Result<Vec<ContentBlock>, ToolError> {
        let conversion = import::convert(&self.services.renderer, original).await.map_err(ToolError::BadDocument)?;
        let document_type = conversion.overview.document_type;
        // Agents have rules of their own about files such as `.env`, and this tool must not be a way around them.
        let is_labelled_text = original.payload.label().is_some_and(|label| label.starts_with("text/"));
        if document_type.is_text() && !is_stored && !is_labelled_text {
            return Err(ToolError::NotADocument);
        }
        // Some models fill in every argument, and a PDF has no numbered pictures.
        if let Some(number) = picture.filter(|_| document_type != DocumentType::Pdf) {
            if number > conversion.picture_count() {
                return Err(ToolError::NoSuchPicture(conversion.picture_count()));
            }
            return self.show_page(original, document_type, number, *region, question).await;
        }
        if pages.iter().any(|range| *range.start() > conversion.page_count()) {
            return Err(ToolError::NoSuchPage(conversion.page_count(), conversion.overview.unit));
        }
        let whole = [1..=conversion.page_count()];
        let ranges = if pages.is_empty() { &whole[..] } else { pages };
        let single_pdf_page = match ranges {
            [only] if only.start() == only.end() && document_type == DocumentType::Pdf => Some(*only.start()),
            _ => None,
        };
        if region.is_some() {
            let number = single_pdf_page.ok_or(ToolError::RegionNeedsPdfPage)?;
            return self.show_page(original, document_type, number, *region, question).await;
        }

        // A call that names one page may be meant to aim a region, so it gets the image in any case.
        let always_shown = if pages.is_empty() { None } else { single_pdf_page };
        let mut content = Vec::new();
        for range in ranges {
            let sections = self.sections(original, &conversion, range.clone(), ranges.len());
            for section in sections {
                content.extend((!section.text.is_empty()).then(|| ContentBlock::text(section.text)));
                if let Some(number) = section.image.or(always_shown) {
                    // The text is worth having even if the page cannot be shown.
                    let shown = self.show_page(original, document_type, number, None, question).await;
                    content.extend(shown.unwrap_or_else(|error| vec![ContentBlock::text(error.to_string())]));
                }
            }
        }
        Ok(content)
    }

    /// The text of `range`, which is one of `range_count` ranges that share the limits of an answer.
    fn sections(
        &self,
        original: &Original,
        conversion: &Conversion,
        range: RangeInclusive<u32>,
        range_count: usize,
    ) -> Vec<note::Section> {
        let settings = DocumentSettings {
            max_characters: NonZeroUsize::new(MAX_CHARACTERS / range_count).unwrap_or(NonZeroUsize::MIN),
            max_page_images: (MAX_PAGE_IMAGES.min(self.documents.max_page_images) / range_count as u32).max(1),
        };
        let name = original.payload.name();
        let labels = DocumentLabels { name: name.as_deref(), description: None };
        let excerpt = Excerpt::new(conversion, range, &settings, None);
        note::converted(original.digest.handle().for_document(), labels, &excerpt)
    }

    /// Shows a page of a PDF, or a picture of another document.
    async fn show_page(
        &self,
        document: &Original,
        document_type: DocumentType,
        number: u32,
        region: Option<Region>,
        question: &str,
    ) -> Result<Vec<ContentBlock>, ToolError> {
        let page = document.page(number);
        let caption = note::image_caption(document.digest.handle().for_document(), document_type, number);
        let mut content = vec![ContentBlock::text(caption)];
        content.extend(self.show_image(&page, region, question).await?);
        self.keep(&page).await;
        Ok(content)
    }
}
