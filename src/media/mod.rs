//! Bytes in, bytes out. Runs in the worker process.
//!
//! A file goes one way: [`sniff`] names it, [`decode`] or [`svg`] gives its pixels, [`develop`] makes them upright, opaque
//! sRGB, and [`fit`] scales, tiles and encodes them. Nothing here depends on a clock or on the number of cores.

mod backdrop;
mod canvas;
mod colour;
mod decode;
mod develop;
mod encode;
mod fit;
mod layout;
mod parallel;
mod resize;
mod sniff;
pub mod svg;
#[cfg(test)]
mod tests;
mod text_size;

use crate::picture::{Flaw, Format, Picture, Recipe, Rendition, Size, Source};
use decode::Decoded;
use sniff::Kind;
pub use svg::transcribe;

/// Checks `file` in full and makes it meet `recipe`. The label counts only for formats that have no signature.
pub fn render(file: &[u8], label: Option<Format>, recipe: &Recipe) -> Rendition {
    if file.is_empty() {
        return Rendition::Omitted(Flaw::Empty);
    }
    let rendition = match sniff::sniff(file, label) {
        Kind::Known(Format::Svg) => render_drawing(file, recipe),
        Kind::Known(format) => render_raster(file, format, recipe),
        Kind::Foreign(mime) => Err(Flaw::unsupported(mime)),
        Kind::Unknown => Err(Flaw::NotAnImage(sniff::impostor(file))),
    };
    rendition.unwrap_or_else(Rendition::Omitted)
}

/// What the signature and header say, without running a codec. The size is as stored, before any EXIF rotation.
pub fn glance(file: &[u8]) -> Option<(Format, Option<Size>)> {
    match sniff::sniff(file, None) {
        Kind::Known(Format::Svg) => Some((Format::Svg, None)),
        Kind::Known(format) => Some((format, sniff::size(file))),
        Kind::Foreign(_) | Kind::Unknown => None,
    }
}

/// A small PNG of a note, for the places where only a picture is legal.
pub fn placard(text: &str) -> Picture {
    let pixels = svg::placard(text);
    encode::lossless(&backdrop::flatten(Size::new(pixels.width(), pixels.height()), pixels.into_raw()))
}

fn render_drawing(file: &[u8], recipe: &Recipe) -> Result<Rendition, Flaw> {
    let svg::Drawing { pixels, size, undrawn_text } = match svg::draw(file, recipe) {
        Ok(drawing) => drawing,
        Err(flaw @ Flaw::OutsideRegion(_)) => return Err(flaw),
        Err(flaw) => return transcribe(file).map(Rendition::Transcribed).ok_or(flaw),
    };
    let canvas = backdrop::flatten(Size::new(pixels.width(), pixels.height()), pixels.into_raw());
    let pictures = fit::fit(&canvas, Format::Svg, recipe)?;
    Ok(Rendition::Redrawn { source: Source { format: Format::Svg, size, more_frames: false }, pictures, undrawn_text })
}

fn render_raster(file: &[u8], format: Format, recipe: &Recipe) -> Result<Rendition, Flaw> {
    let is_common = matches!(format, Format::Png | Format::Jpeg | Format::Gif | Format::Webp);
    if !(is_common || recipe.convert || recipe.formats.contains(&format)) {
        return Err(Flaw::unsupported(format.mime()));
    }
    let decoded = decode::decode(file, format, &|size| layout::largest_scale(size, recipe))?;
    let source = Source { format, size: decoded.upright_size(), more_frames: decoded.more_frames };

    let length = format.embedded_len(file.len());
    let is_acceptable = is_acceptable(file, &decoded, source, recipe);
    if is_acceptable && (length <= recipe.budget || recipe.keep_dimensions && encode::is_at_floor(file, format)) {
        return Ok(Rendition::Kept(source));
    }

    let pictures = fit::fit(&develop::develop(decoded, recipe.region)?, format, recipe)?;
    // Only a screenshot that keeps its dimensions can come out over the budget, and so larger than it came in.
    if is_acceptable && pictures.iter().any(|picture| picture.embedded_len() >= length) {
        return Ok(Rendition::Kept(source));
    }
    Ok(Rendition::Redrawn { source, pictures, undrawn_text: None })
}

/// Whether the file could go out as it is, the budget aside.
fn is_acceptable(file: &[u8], decoded: &Decoded, source: Source, recipe: &Recipe) -> bool {
    let most_bytes = if recipe.keep_dimensions { recipe.bounds.max_bytes } else { recipe.budget };
    !recipe.reencode
        && recipe.region.is_none()
        && recipe.formats.contains(&source.format)
        && source.format.embedded_len(file.len()) <= most_bytes
        && source.size.long() <= recipe.edge()
        && recipe.bounds.admits(source.size)
        && decoded.is_portable
        && (!recipe.bounds.bare_pixels || decoded.is_upright_and_opaque())
        && (!source.more_frames || recipe.animation && decode::plays_through(file, source.format))
}
