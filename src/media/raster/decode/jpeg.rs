//! Decodes a JPEG. If the image will be scaled down by 2, 4 or 8 anyway, the decoder does that, which is much faster.

use image::metadata::Orientation;
use libjpeg_turbo_rs::{Decoder, JpegError, PixelFormat, ScalingFactor};
use memchr::memmem;

use super::{Channels, Decoded, check_size, salvage};
use crate::{
    domain::attachment::{FileProblem, Size},
    media::{raster::colour, sniff},
};

const END_MARKER: &[u8] = b"\xff\xd9";

pub(super) fn decode(file: &[u8], scale_for: &dyn Fn(Size) -> f64) -> Result<Decoded, FileProblem> {
    match read(file, scale_for, false) {
        // A progressive file is decoded only if it has an end.
        Err(FileProblem::Damaged) => read(&[file, END_MARKER].concat(), scale_for, true),
        decoded => decoded,
    }
}

/// A lenient decoder leaves blank what it cannot read, and goes on at the next restart marker.
fn read(file: &[u8], scale_for: &dyn Fn(Size) -> f64, is_lenient: bool) -> Result<Decoded, FileProblem> {
    let mut decoder = Decoder::new(file).map_err(to_problem)?;
    decoder.set_lenient(is_lenient);
    let header = decoder.header();
    let full_size = Size::new(header.width.into(), header.height.into());
    let (channels, pixel_format) = match header.components.len() {
        1 => (Channels::Grey, PixelFormat::Grayscale),
        4 => (Channels::Cmyk, PixelFormat::Cmyk),
        _ => (Channels::Rgb, PixelFormat::Rgb),
    };
    // A progressive file is held as 16-bit coefficients until its last scan.
    check_size(full_size, channels.count() << usize::from(header.is_progressive))?;

    let is_ordinary = header.precision == 8 && !header.is_lossless;
    if is_ordinary {
        let scale = scale_for(full_size);
        let divisor = [8, 4, 2].into_iter().find(|&divisor| scale * f64::from(divisor) <= 1.0).unwrap_or(1);
        decoder.set_scale(ScalingFactor::try_new(1, divisor).map_err(to_problem)?);
    }
    decoder.set_output_format(pixel_format);
    let mut image = decoder.decode_image().map_err(to_problem)?;
    if is_lenient {
        let pixels = image.data.chunks_exact(channels.count());
        let blank = pixels.clone().filter(|pixel| pixel.iter().all(|&sample| sample == salvage::BLANK));
        salvage::check_missing(blank.count(), pixels.len())?;
    }
    if channels == Channels::Cmyk {
        // Photoshop stores inks inverted, and every other writer follows it.
        image.data.iter_mut().for_each(|ink| *ink = !*ink);
    }
    Ok(Decoded {
        full_size,
        profile: image.icc_profile.as_deref().and_then(colour::from_icc),
        orientation: image.exif_orientation().and_then(Orientation::from_exif).unwrap_or(Orientation::NoTransforms),
        is_incomplete: is_lenient,
        is_portable: is_ordinary && !is_lenient && !decoder.is_arithmetic() && has_end_marker(file),
        ..Decoded::new(Size::new(image.width as u32, image.height as u32), channels, image.data)?
    })
}

/// The search starts at the first scan, because an earlier end marker belongs to a thumbnail.
fn has_end_marker(file: &[u8]) -> bool {
    let first_scan = sniff::jpeg_segments(file).last().map_or(0, |(_, body)| body.end);
    memmem::rfind(&file[first_scan..], END_MARKER).is_some()
}

fn to_problem(error: JpegError) -> FileProblem {
    match error {
        JpegError::Unsupported(_) => FileProblem::Undecodable,
        JpegError::LimitExceeded { .. } | JpegError::AllocationFailed { .. } => FileProblem::TooCostly,
        _ => FileProblem::Damaged,
    }
}
