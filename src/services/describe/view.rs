//! What a vision model is shown of one image.

use crate::{
    domain::{
        attachment::{Base64Image, Rendition, Shown},
        note,
        text_entry::ModelText,
    },
    services::render::Rendered,
};

#[derive(Default)]
pub(super) struct View {
    pub images: Vec<Base64Image>,
    /// The URL of an image that the vision model is to fetch.
    pub link: Option<String>,
    are_pages: bool,
    /// What the images lack.
    gaps: Option<String>,
    /// The text of an SVG, if some of it could not be drawn.
    undrawn_text: Option<String>,
}

impl View {
    pub fn of_link(url: &str) -> Self {
        Self { link: Some(url.to_owned()), ..Self::default() }
    }

    /// Returns `None` if there are no pixels.
    pub fn of_rendered(Rendered { rendition, images, .. }: Rendered) -> Option<Self> {
        let (source, undrawn_text) = match rendition {
            Rendition::Kept(source) => (source, None),
            Rendition::Redrawn { source, undrawn_text, .. } => (source, undrawn_text),
            Rendition::Transcribed(_) | Rendition::Omitted(_) => return None,
        };
        let gaps = note::gaps(source, images.len(), undrawn_text.is_some());
        Some(Self {
            images,
            link: None,
            are_pages: matches!(source.shown, Some(Shown::Pages { .. })),
            gaps,
            undrawn_text,
        })
    }

    /// What the vision model is asked to describe.
    pub fn subject(&self) -> &'static str {
        match (self.images.len(), self.are_pages) {
            (0 | 1, _) => "this image",
            (_, true) => "these pages of one file, each in turn",
            (_, false) => "the image of which these are overlapping tiles in reading order",
        }
    }

    /// Completes a description with what the vision model could not see.
    pub fn account(self, description: String) -> ModelText {
        let text = match self.undrawn_text {
            Some(undrawn) => format!("{description}\n\n{undrawn}"),
            None => description,
        };
        ModelText { text, gaps: self.gaps }
    }
}
