//! The codecs. They take a file's bytes and return new bytes, and they run in the worker process.
//!
//! [`sniff`] identifies a file, and then [`raster`] or [`svg`] turns it into images that meet a recipe.
//! [`document`] reads PDF, Office and text files, and [`recording`] takes frames from video.
//! No result depends on a clock or on the number of cores.

pub mod document;
mod raster;
pub mod recording;
mod sniff;
pub mod svg;
pub mod test_files;
#[cfg(test)]
mod tests;

use raster::{backdrop, encode, fit};
use sniff::Kind;
pub use svg::transcribe;

use crate::domain::{
    attachment::{ActualType, EncodedImage, FileProblem, Format, ImageInfo, Payload, Recipe, Rendition, Size},
    document::FileKind,
};

/// Decodes all of `file` and makes it meet `recipe`. The `label` is used only for formats that have no signature.
pub fn render(file: &[u8], label: Option<Format>, recipe: &Recipe) -> Rendition {
    if file.is_empty() {
        return Rendition::Omitted(FileProblem::Empty);
    }
    let rendition = match sniff::sniff(file, label) {
        Kind::Known(Format::Svg) => render_svg(file, recipe),
        Kind::Known(format) => raster::render(file, format, recipe),
        Kind::Unsupported(mime) => Err(FileProblem::unsupported(mime)),
        Kind::Unknown => Err(FileProblem::NotAnImage(sniff::actual_type(file))),
    };
    rendition.unwrap_or_else(Rendition::Omitted)
}

/// Reads the format and the size without running a codec. The size is as stored, before any EXIF rotation.
pub fn read_header(file: &[u8]) -> Option<(Format, Option<Size>)> {
    match sniff::sniff(file, None) {
        Kind::Known(Format::Svg) => Some((Format::Svg, None)),
        Kind::Known(format) => Some((format, sniff::size(file))),
        Kind::Unsupported(_) | Kind::Unknown => None,
    }
}

/// Reads an image's size from the start of its base64, for an image that is not decoded.
pub fn size_in_header(payload: &Payload) -> Option<Size> {
    /// A JPEG's size comes after its metadata, whose EXIF part may be 64 KiB long.
    const JPEG_HEAD_CHARS: usize = 96 << 10;
    match read_header(&payload.head())? {
        (Format::Jpeg, None) => read_header(&payload.decode_start(JPEG_HEAD_CHARS))?.1,
        (_, size) => size,
    }
}

/// Tells a file's kind from its first bytes, and from its label and `name` only where those leave it open.
///
/// It decodes about a kilobyte and runs no codec, so the proxy can call it for every attachment.
pub fn file_kind(payload: &Payload, name: Option<&str>) -> FileKind {
    let head = payload.head();
    match sniff::sniff(&head, None) {
        // Whoever labels SVG as text wants its source to be read, and a table can start like a PNM image.
        Kind::Known(Format::Svg | Format::Pnm) if payload.label().is_some_and(|label| label.starts_with("text/")) => {
            FileKind::Document
        }
        Kind::Known(_) | Kind::Unsupported(_) => FileKind::Image,
        Kind::Unknown => FileKind::of_non_image(&head, payload.label(), name),
    }
}

/// Whether a file starts like text. Silence in raw sound can be one printable byte over and over, but has no spaces.
pub fn is_text(head: &[u8]) -> bool {
    matches!(sniff::actual_type(head), ActualType::Text | ActualType::Html) && head.iter().any(u8::is_ascii_whitespace)
}

/// Draws a note as a small PNG, for the positions where only an image is legal.
pub fn note_image(text: &str) -> EncodedImage {
    let pixels = svg::note_image(text);
    encode::lossless(&backdrop::flatten(Size::new(pixels.width(), pixels.height()), pixels.into_raw()))
}

fn render_svg(file: &[u8], recipe: &Recipe) -> Result<Rendition, FileProblem> {
    let svg::Drawing { pixels, size, undrawn, undrawn_text } = match svg::draw(file, recipe) {
        Ok(drawing) => drawing,
        Err(problem @ FileProblem::OutsideRegion(_)) => return Err(problem),
        Err(problem) => return transcribe(file).map(Rendition::Transcribed).ok_or(problem),
    };
    let canvas = backdrop::flatten(Size::new(pixels.width(), pixels.height()), pixels.into_raw());
    let fit::Fitted { images, text_too_small, shrunk_for_bytes } = fit::fit(&canvas, Format::Svg, recipe)?;
    let source = ImageInfo { text_too_small, shrunk_for_bytes, undrawn, ..ImageInfo::new(Format::Svg, size) };
    Ok(Rendition::Redrawn { source, images, undrawn_text })
}
