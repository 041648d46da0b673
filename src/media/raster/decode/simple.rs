//! Decodes the formats that the `image` crate reads: WebP, BMP, ICO, PNM, QOI and TGA.

use std::io::Cursor;

use image::{
    ImageDecoder, ImageError, ImageResult,
    codecs::{bmp::BmpDecoder, ico::IcoDecoder, pnm::PnmDecoder, qoi::QoiDecoder, tga::TgaDecoder, webp::WebPDecoder},
    metadata::Orientation,
};

use super::{Channels, Decoded, check_size, depth, png, salvage};
use crate::{
    domain::attachment::{FileProblem, Format, Size},
    media::raster::colour,
};

pub(super) fn decode(file: &[u8], format: Format) -> Result<Decoded, FileProblem> {
    if format == Format::Ico
        && let Some(icon) = largest_icon(file).filter(|icon| icon.starts_with(b"\x89PNG"))
    {
        // The `image` crate accepts only RGBA PNGs in an icon, but icon editors write every colour type.
        return png::decode(icon);
    }
    let mut decoded = read(file, format)?;
    match format {
        Format::Webp => {
            decoded.more_frames = WebPDecoder::new(Cursor::new(file)).map_err(to_problem)?.has_animation();
            let riff_length = file[4..].first_chunk().copied().map(u32::from_le_bytes);
            decoded.is_portable = riff_length.is_some_and(|length| length as usize <= file.len() - 8);
        }
        // Clipboards and old tools declare an alpha channel and leave it at zero.
        _ if decoded.channels == Channels::Rgba => {
            let pixels = decoded.samples.as_chunks_mut::<4>().0;
            if pixels.iter().all(|pixel| pixel[3] == 0) {
                pixels.iter_mut().for_each(|pixel| pixel[3] = u8::MAX);
            }
        }
        _ => {}
    }
    Ok(decoded)
}

fn largest_icon(file: &[u8]) -> Option<&[u8]> {
    let entries = file.get(6..)?.as_chunks::<16>().0.iter().take(file[4].into());
    // A width of 0 stands for 256.
    let entry = entries.max_by_key(|entry| (entry[0].wrapping_sub(1), entry[6]))?;
    file.get(u32::from_le_bytes(*entry.last_chunk()?) as usize..)
}

fn open(file: &[u8], format: Format) -> ImageResult<Box<dyn ImageDecoder + '_>> {
    let file = Cursor::new(file);
    Ok(match format {
        Format::Webp => Box::new(WebPDecoder::new(file)?),
        Format::Bmp => Box::new(BmpDecoder::new(file)?),
        Format::Ico => Box::new(IcoDecoder::new(file)?),
        Format::Pnm => Box::new(PnmDecoder::new(file)?),
        Format::Qoi => Box::new(QoiDecoder::new(file)?),
        _ => Box::new(TgaDecoder::new(file)?),
    })
}

fn read(file: &[u8], format: Format) -> Result<Decoded, FileProblem> {
    let mut decoder = open(file, format).map_err(to_problem)?;
    let (width, height) = decoder.dimensions();
    let (size, colour_type) = (Size::new(width, height), decoder.color_type());
    check_size(size, colour_type.bytes_per_pixel().into())?;
    let channels = Channels::from_count(colour_type.channel_count().into())?;
    let profile = decoder.icc_profile().ok().flatten().as_deref().and_then(colour::from_icc);
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);

    let mut samples = vec![0; decoder.total_bytes() as usize];
    let is_incomplete = match decoder.read_image_boxed(&mut samples).map_err(to_problem) {
        // The other decoders write nothing until they have read all, or use the buffer for something else first.
        Err(FileProblem::Damaged) if format == Format::Bmp => true,
        result => result.map(|()| false)?,
    };
    if is_incomplete {
        samples = salvage::partial_samples(samples.len(), |samples| {
            let _ = open(file, format).and_then(|decoder| decoder.read_image_boxed(samples));
        })?;
    }
    if colour_type.bytes_per_pixel() == 2 * colour_type.channel_count() {
        let words: Vec<_> = samples.as_chunks().0.iter().map(|&word| u16::from_ne_bytes(word)).collect();
        samples = depth::from_words(&words, channels);
    }
    Ok(Decoded {
        profile,
        orientation,
        is_portable: !is_incomplete,
        is_incomplete,
        ..Decoded::new(size, channels, samples)?
    })
}

fn to_problem(error: ImageError) -> FileProblem {
    match error {
        ImageError::Limits(_) => FileProblem::TooCostly,
        ImageError::Unsupported(_) | ImageError::Parameter(_) => FileProblem::Undecodable,
        ImageError::Decoding(_) | ImageError::Encoding(_) | ImageError::IoError(_) => FileProblem::Damaged,
    }
}
