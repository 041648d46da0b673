//! Decodes a PNG, or the default image of an APNG.

use std::{io::Cursor, iter};

use image::metadata::Orientation;
use memchr::memmem;
use png::{BitDepth, DecodeOptions, Decoder, DecodingError, Limits, Reader, Transformations};

use super::{Channels, Decoded, check_size, depth, salvage};
use crate::{
    domain::attachment::{FileProblem, Size},
    media::raster::colour,
};

const END_CHUNK: &[u8] = b"\0\0\0\0IEND\xae\x42\x60\x82";

/// How much of a file's faults is put up with.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Leniency {
    Strict,
    /// The checksums of the chunks are ignored. The pixels have a checksum of their own, which shows that they are right.
    ChunkChecksums,
    AllChecksums,
    MissingRows,
}

pub(super) fn decode(file: &[u8]) -> Result<Decoded, FileProblem> {
    let strict = read(file, Leniency::Strict);
    if !matches!(strict, Err(FileProblem::Damaged)) {
        return strict;
    }
    // The decoder ends the pixels only at the next chunk, though a file without one may have them all.
    let ended = [file, END_CHUNK].concat();
    let decoded = read(&ended, Leniency::ChunkChecksums).or_else(|_| read(&ended, Leniency::AllChecksums));
    // After bytes that are missing in the middle, the rows are wrong long before the decoder notices.
    if decoded.is_err() && !has_hole(file) { read(file, Leniency::MissingRows) } else { decoded }
}

/// Whether the file has its end, but the lengths of its chunks do not lead there.
fn has_hole(file: &[u8]) -> bool {
    let Some(end) = memmem::rfind(file, END_CHUNK) else { return false };
    let next = |&at: &usize| (at + 12).checked_add(u32::from_be_bytes(*file.get(at..)?.first_chunk()?) as usize);
    !iter::successors(Some(8), next).any(|at| at == end)
}

fn open(file: &[u8], leniency: Leniency) -> Result<Reader<Cursor<&[u8]>>, FileProblem> {
    let mut options = DecodeOptions::default();
    options.set_ignore_crc(leniency != Leniency::Strict);
    options.set_ignore_adler32(matches!(leniency, Leniency::AllChecksums | Leniency::MissingRows));
    options.set_skip_ancillary_crc_failures(false);
    options.set_ignore_text_chunk(true);
    let mut decoder = Decoder::new_with_options(Cursor::new(file), options);
    decoder.set_limits(Limits { bytes: 256 << 20 });
    decoder.set_transformations(Transformations::EXPAND);
    decoder.read_info().map_err(to_problem)
}

fn read(file: &[u8], leniency: Leniency) -> Result<Decoded, FileProblem> {
    let mut reader = open(file, leniency)?;
    let size = Size::new(reader.info().width, reader.info().height);
    let (colour_type, bit_depth) = reader.output_color_type();
    let channels = Channels::from_count(colour_type.samples())?;
    let is_16_bit = bit_depth == BitDepth::Sixteen;
    check_size(size, channels.count() << usize::from(is_16_bit))?;

    let length = reader.output_buffer_size().ok_or(FileProblem::TooCostly)?;
    let mut samples = vec![0; length];
    if leniency == Leniency::MissingRows {
        samples = salvage::partial_samples(length, |samples| {
            let _ = open(file, leniency).map(|mut reader| reader.next_frame(samples));
        })?;
    } else {
        reader.next_frame(&mut samples).map_err(to_problem)?;
    }
    if is_16_bit {
        let words: Vec<_> = samples.as_chunks().0.iter().map(|&word| u16::from_be_bytes(word)).collect();
        samples = depth::from_words(&words, channels);
    }
    let is_portable = leniency == Leniency::Strict && reader.finish().is_ok();

    let info = reader.info();
    let profile = match info.coding_independent_code_points {
        Some(points) => colour::from_code_points(points.color_primaries.into(), points.transfer_function.into()),
        None => info.icc_profile.as_deref().and_then(colour::from_icc),
    };
    let orientation = info.exif_metadata.as_deref().and_then(Orientation::from_exif_chunk);
    Ok(Decoded {
        profile,
        orientation: orientation.unwrap_or(Orientation::NoTransforms),
        more_frames: info.animation_control.is_some_and(|animation| animation.num_frames > 1),
        is_portable,
        is_incomplete: matches!(leniency, Leniency::AllChecksums | Leniency::MissingRows),
        ..Decoded::new(size, channels, samples)?
    })
}

fn to_problem(error: DecodingError) -> FileProblem {
    match error {
        DecodingError::IoError(_) | DecodingError::Format(_) => FileProblem::Damaged,
        DecodingError::LimitsExceeded => FileProblem::TooCostly,
        DecodingError::Parameter(_) => FileProblem::Undecodable,
    }
}
