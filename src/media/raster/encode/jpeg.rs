//! Writes JPEG.

use libjpeg_turbo_rs::{Encoder, PixelFormat, Subsampling, decompress_to};

use crate::{domain::attachment::Size, media::raster::canvas::Canvas};

/// Optimized Huffman tables save about 8% and triple the time, so they are used only below this quality.
const OPTIMIZE_BELOW_QUALITY: u8 = 60;

/// Returns `None` only if a side is longer than JPEG allows.
pub(super) fn encode(canvas: &Canvas, quality: u8, subsampling: Subsampling) -> Option<Vec<u8>> {
    Encoder::new(&canvas.bytes, canvas.size.width as usize, canvas.size.height as usize, PixelFormat::Rgb)
        .quality(quality)
        .subsampling(subsampling)
        .optimize_huffman(quality < OPTIMIZE_BELOW_QUALITY)
        .encode()
        .ok()
}

pub(super) fn decode(file: &[u8]) -> Option<Canvas> {
    let image = decompress_to(file, PixelFormat::Rgb).ok()?;
    Some(Canvas::new(Size::new(image.width as u32, image.height as u32), image.data))
}
