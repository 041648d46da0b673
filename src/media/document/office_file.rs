//! An open Office file, whose pictures are fitted like any other image.

use std::cell::OnceCell;

use bytes::Bytes;

use super::office::{self, Picture};
use crate::{
    domain::{
        attachment::{EncodedImage, FileProblem, Format, ImageInfo, Recipe, Region, Rendition},
        document::{DocumentProblem, DocumentType, Extraction},
    },
    media,
};

pub struct OfficeFile {
    file: Bytes,
    document_type: DocumentType,
    /// Only reading the whole file tells which picture has which number, so the list is kept for the next job.
    pictures: OnceCell<Vec<Picture>>,
}

impl OfficeFile {
    pub fn new(file: Bytes, document_type: DocumentType) -> Self {
        Self { file, document_type, pictures: OnceCell::new() }
    }

    pub fn extract(&self) -> Result<Extraction, DocumentProblem> {
        let (extraction, pictures) = office::read(&self.file, self.document_type)?;
        self.pictures.get_or_init(|| pictures);
        Ok(extraction)
    }

    /// Pictures are numbered from 1. A cropped picture has the size and the coordinates of what is left of it.
    pub fn draw_picture(&self, number: u32, recipe: &Recipe) -> Result<Rendition, FileProblem> {
        let read = || office::read(&self.file, self.document_type).map(|(_, pictures)| pictures).unwrap_or_default();
        let picture = number.checked_sub(1).and_then(|index| self.pictures.get_or_init(read).get(index as usize));
        let Picture { file, crop } = picture.ok_or(FileProblem::Undecodable)?;

        let mut recipe = Recipe { animation: false, ..recipe.clone() };
        recipe.formats.retain(|format| matches!(format, Format::Png | Format::Jpeg));
        if let Some(crop) = *crop {
            let view = recipe.region.map_or(Some(Region::all_of(crop.size())), |region| region.within(crop.size()));
            let Region { left, top, right, bottom } = view.ok_or(FileProblem::OutsideRegion(crop.size()))?;
            let (x, y) = (crop.left, crop.top);
            recipe.region = Some(Region { left: x + left, top: y + top, right: x + right, bottom: y + bottom });
        }
        let (source, images, undrawn_text) = match media::render(file, None, &recipe) {
            // The proxy has only the document, so it needs the picture's bytes even if they are good as they are.
            Rendition::Kept(source) => {
                (source, vec![EncodedImage::new(source.format, source.size, file.clone())], None)
            }
            Rendition::Redrawn { source, images, undrawn_text } => (source, images, undrawn_text),
            other => return Ok(other),
        };
        let source = ImageInfo { size: crop.map_or(source.size, Region::size), ..source };
        Ok(Rendition::Redrawn { source, images, undrawn_text })
    }
}
