//! Decodes the pages of a TIFF, including the variants that scanners, fax servers and instruments write.

use std::io::Cursor;

use image::metadata::Orientation;
use tiff::{
    ColorType, TiffError,
    decoder::{DecodingResult, Limits, ifd::Value},
    tags::Tag,
};

use super::{
    Channels, Decoded, MAX_BYTES, check_size, depth,
    fax::{self, Scheme},
    jpeg, salvage,
};
use crate::{
    domain::attachment::{FileProblem, Size},
    media::raster::colour,
};

type Decoder<'a> = tiff::decoder::Decoder<Cursor<&'a [u8]>>;

const T4_OPTIONS: u16 = 292;
const OLD_JPEG_OFFSET: u16 = 513;
const DNG_VERSION: u16 = 50706;

// These are values of the Compression tag.
const CCITT_HUFFMAN: u32 = 2;
const CCITT_GROUP_3: u32 = 3;
const CCITT_GROUP_4: u32 = 4;
const OLD_JPEG: u32 = 6;

// These are values of the PhotometricInterpretation tag.
const WHITE_IS_ZERO: u32 = 0;
const PALETTE: u32 = 3;

// These are bits of the NewSubfileType tag.
const THUMBNAIL: u32 = 1;
const TRANSPARENCY_MASK: u32 = 4;

/// Pages are counted as far as this.
const MAX_PAGES: usize = 10_000;

pub(in crate::media) struct Page {
    /// The index of the page among all the images of the file.
    pub index: usize,
    pub size: Size,
}

/// Lists the pages after the first, as far as their headers can be read. Thumbnails and masks are not pages.
pub(in crate::media) fn later_pages(file: &[u8]) -> Vec<Page> {
    let mut pages = Vec::new();
    let Ok(mut tiff) = open(file, 0) else { return pages };
    for index in 1..MAX_PAGES {
        if !tiff.more_images() || tiff.next_image().is_err() {
            break;
        }
        let is_page = tag_value(&mut tiff, Tag::NewSubfileType).unwrap_or(0) & (THUMBNAIL | TRANSPARENCY_MASK) == 0;
        if is_page && let Ok((width, height)) = tiff.dimensions() {
            pages.push(Page { index, size: Size::new(width, height) });
        }
    }
    pages
}

pub(in crate::media) fn decode_page(file: &[u8], index: usize) -> Result<Decoded, FileProblem> {
    let tiff = &mut open(file, index)?;
    refuse_camera_raw(tiff)?;
    let (width, height) = tiff.dimensions().map_err(to_problem)?;
    let size = Size::new(width, height);
    check_size(size, 1)?;

    let is_tiled = tag_value(tiff, Tag::TileWidth).is_some();
    let is_two_dimensional =
        tag_value(tiff, Tag::from_u16_exhaustive(T4_OPTIONS)).is_some_and(|options| options & 1 == 1);
    let mut decoded = match tag_value(tiff, Tag::Compression) {
        Some(CCITT_HUFFMAN) => read_fax(file, tiff, size, Scheme::Huffman)?,
        Some(CCITT_GROUP_3) => read_fax(file, tiff, size, Scheme::Group3 { is_two_dimensional })?,
        Some(CCITT_GROUP_4) if !is_tiled => read_fax(file, tiff, size, Scheme::Group4)?,
        Some(OLD_JPEG) => read_old_jpeg(file, tiff)?,
        _ if tag_value(tiff, Tag::PhotometricInterpretation) == Some(PALETTE) => read_palette(file, index, tiff, size)?,
        _ => read_samples(tiff, size)?,
    };
    decoded = square_pixels(decoded, tiff)?;
    decoded.more_frames = tiff.more_images();
    decoded.profile = tiff.get_tag_u8_vec(Tag::IccProfile).ok().as_deref().and_then(colour::from_icc);
    if let Some(orientation) = tag_value(tiff, Tag::Orientation).and_then(|code| Orientation::from_exif(code as u8)) {
        decoded.orientation = orientation;
    }
    Ok(decoded)
}

fn open(file: &[u8], index: usize) -> Result<Decoder<'_>, FileProblem> {
    let mut limits = Limits::default();
    limits.decoding_buffer_size = MAX_BYTES as usize;
    limits.intermediate_buffer_size = MAX_BYTES as usize;
    let mut tiff = Decoder::new(Cursor::new(file)).map_err(to_problem)?.with_limits(limits);
    if index > 0 {
        tiff.seek_to_image(index).map_err(to_problem)?;
    }
    Ok(tiff)
}

/// Many camera raw files are TIFFs whose first page is a thumbnail. We must not send that as if it were the photograph.
fn refuse_camera_raw(tiff: &mut Decoder) -> Result<(), FileProblem> {
    let is_thumbnail = tag_value(tiff, Tag::NewSubfileType) == Some(THUMBNAIL);
    let mut has = |tag| matches!(tiff.find_tag(tag), Ok(Some(_)));
    if has(Tag::from_u16_exhaustive(DNG_VERSION)) {
        Err(FileProblem::unsupported("image/x-adobe-dng"))
    } else if is_thumbnail && has(Tag::SubIfd) {
        Err(FileProblem::unsupported("image/x-dcraw"))
    } else {
        Ok(())
    }
}

fn read_fax(file: &[u8], tiff: &mut Decoder, size: Size, scheme: Scheme) -> Result<Decoded, FileProblem> {
    let offsets = tiff.get_tag_u64_vec(Tag::StripOffsets).map_err(|_| FileProblem::Undecodable)?;
    let lengths = tiff.get_tag_u64_vec(Tag::StripByteCounts).map_err(to_problem)?;
    let rows_per_strip = tag_value(tiff, Tag::RowsPerStrip).unwrap_or(u32::MAX).clamp(1, size.height) as usize;
    let is_reversed = tag_value(tiff, Tag::FillOrder) == Some(2);

    let width = size.width as usize;
    let mut samples = vec![u8::MAX; size.pixels() as usize];
    let mut strips = offsets.into_iter().zip(lengths);
    let mut missing_rows = 0;
    for rows in samples.chunks_mut(width * rows_per_strip) {
        let strip = strips.next().and_then(|(offset, length)| file.get(offset as usize..)?.get(..length as usize));
        missing_rows += fax::decode(strip.unwrap_or_default(), is_reversed, scheme, size.width, rows);
    }
    salvage::check_missing(missing_rows, size.height as usize)?;
    if tag_value(tiff, Tag::PhotometricInterpretation).unwrap_or(WHITE_IS_ZERO) != WHITE_IS_ZERO {
        samples.iter_mut().for_each(|sample| *sample = !*sample);
    }
    Ok(Decoded { is_incomplete: missing_rows > 0, ..Decoded::new(size, Channels::Grey, samples)? })
}

/// Reads the withdrawn JPEG scheme of TIFF 6. Office copiers still write it, usually as one whole JPEG file.
fn read_old_jpeg(file: &[u8], tiff: &mut Decoder) -> Result<Decoded, FileProblem> {
    let offset =
        tag_value(tiff, Tag::from_u16_exhaustive(OLD_JPEG_OFFSET)).or_else(|| tag_value(tiff, Tag::StripOffsets));
    let stream = offset.and_then(|offset| file.get(offset as usize..)).ok_or(FileProblem::Undecodable)?;
    jpeg::decode(stream, &|_| 1.0).map_err(|_| FileProblem::Undecodable)
}

/// The `tiff` crate refuses palette images, so we give it a copy whose header calls the indices grey levels.
fn read_palette(file: &[u8], index: usize, tiff: &mut Decoder, size: Size) -> Result<Decoded, FileProblem> {
    check_size(size, 4)?;
    let map = tiff.get_tag_u16_vec(Tag::ColorMap).map_err(to_problem)?;
    let count = map.len() / 3;
    if !matches!(count, 2 | 4 | 16 | 256) {
        return Err(FileProblem::Undecodable);
    }
    let directory = tiff.ifd_pointer().ok_or(FileProblem::Damaged)?.0 as usize;
    let relabelled = relabel_as_grey(file, directory).ok_or(FileProblem::Undecodable)?;
    let greys = read_samples(&mut open(&relabelled, index)?, size)?;

    let map = depth::from_words(&map, Channels::Grey);
    let indices = greys.samples.iter().step_by(greys.channels.count()).map(|&grey| usize::from(grey) * count / 256);
    let pixels: Vec<_> = indices.map(|index| [map[index], map[count + index], map[2 * count + index]]).collect();
    Decoded::new(size, Channels::Rgb, pixels.into_flattened())
}

fn relabel_as_grey(file: &[u8], directory: usize) -> Option<Vec<u8>> {
    let short = if file.starts_with(b"II") { u16::to_le_bytes } else { u16::to_be_bytes };
    let is_big_tiff = file[2..4] == short(43);
    let (count_size, entry_size, value_offset) = if is_big_tiff { (8, 20, 12) } else { (2, 12, 8) };
    let tag = short(Tag::PhotometricInterpretation.to_u16());

    let mut copy = file.to_vec();
    let mut entries = copy.get_mut(directory.checked_add(count_size)?..)?.chunks_exact_mut(entry_size);
    entries.find(|entry| entry.starts_with(&tag))?[value_offset..][..2].copy_from_slice(&short(1));
    Some(copy)
}

fn read_samples(tiff: &mut Decoder, size: Size) -> Result<Decoded, FileProblem> {
    let colour_type = tiff.colortype().map_err(to_problem)?;
    let channels = match colour_type {
        ColorType::CMYK(_) | ColorType::CMYKA(_) => Channels::Cmyk,
        ColorType::Lab(_) => return Err(FileProblem::Undecodable),
        _ => Channels::from_count(usize::from(colour_type.num_samples()).min(4))?,
    };
    let stored = usize::from(colour_type.num_samples());
    let bits = usize::from(colour_type.bit_depth());
    check_size(size, stored * bits.div_ceil(8))?;

    let mut buffer = DecodingResult::U8(Vec::new());
    let layout = tiff.read_image_to_buffer(&mut buffer).map_err(to_problem)?;
    let order =
        SampleOrder { pixels: size.pixels() as usize, stored, kept: channels.count(), is_planar: layout.planes > 1 };
    let measured = |values: Vec<f32>| depth::from_measurements(&order.interleave(values), channels);
    let mut samples = match buffer {
        DecodingResult::U8(packed) if bits < 8 => unpack(&packed, size.width as usize * stored, bits),
        DecodingResult::U8(bytes) => order.interleave(bytes),
        DecodingResult::U16(words) => depth::from_words(&order.interleave(words), channels),
        DecodingResult::F32(values) => measured(values),
        DecodingResult::F16(values) => measured(values.into_iter().map(f32::from).collect()),
        DecodingResult::I8(values) => measured(values.into_iter().map(f32::from).collect()),
        DecodingResult::I16(values) => measured(values.into_iter().map(f32::from).collect()),
        DecodingResult::U32(values) => measured(values.into_iter().map(|value| value as f32).collect()),
        DecodingResult::I32(values) => measured(values.into_iter().map(|value| value as f32).collect()),
        DecodingResult::F64(values) => measured(values.into_iter().map(|value| value as f32).collect()),
        DecodingResult::U64(_) | DecodingResult::I64(_) => return Err(FileProblem::Undecodable),
    };
    if matches!(colour_type, ColorType::YCbCr(_)) {
        samples.as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = ycbcr_to_rgb(*pixel));
    }
    Decoded::new(size, channels, samples)
}

/// How the samples of a page lie in the decoder's buffer.
struct SampleOrder {
    pixels: usize,
    /// The number of channels in the file.
    stored: usize,
    /// The number of channels that we use.
    kept: usize,
    is_planar: bool,
}

impl SampleOrder {
    fn interleave<T: Copy>(&self, values: Vec<T>) -> Vec<T> {
        if !self.is_planar && self.stored == self.kept {
            return values;
        }
        let (pixel_step, channel_step) = if self.is_planar { (1, self.pixels) } else { (self.stored, 1) };
        let index_of = |sample: usize| sample / self.kept * pixel_step + sample % self.kept * channel_step;
        (0..self.pixels * self.kept).map_while(|sample| values.get(index_of(sample)).copied()).collect()
    }
}

/// Scales packed samples of 1, 2 or 4 bits to 8 bits. Each row starts on a byte boundary.
fn unpack(packed: &[u8], per_row: usize, bits: usize) -> Vec<u8> {
    let max = (1 << bits) - 1;
    let sample = move |row: &[u8], at: usize| (row[at / 8] << (at % 8) >> (8 - bits)) * (u8::MAX / max);
    let rows = packed.chunks_exact((per_row * bits).div_ceil(8));
    rows.flat_map(|row| (0..per_row).map(move |index| sample(row, index * bits))).collect()
}

fn ycbcr_to_rgb([luma, blue, red]: [u8; 3]) -> [u8; 3] {
    let (luma, blue, red) = (f32::from(luma) + 0.5, f32::from(blue) - 128.0, f32::from(red) - 128.0);
    [luma + 1.402 * red, luma - 0.344_136 * blue - 0.714_136 * red, luma + 1.772 * blue].map(|value| value as u8)
}

/// Doubles the rows of a fax at standard resolution. It has half as many rows per inch as columns, and would look
/// squashed.
fn square_pixels(decoded: Decoded, tiff: &mut Decoder) -> Result<Decoded, FileProblem> {
    let mut resolution = |tag| match tiff.find_tag(tag) {
        Ok(Some(Value::Rational(dots, length))) => f64::from(dots) / f64::from(length),
        _ => f64::NAN,
    };
    if !(1.8..2.2).contains(&(resolution(Tag::XResolution) / resolution(Tag::YResolution))) {
        return Ok(decoded);
    }
    let size = Size::new(decoded.size.width, decoded.size.height * 2);
    check_size(size, decoded.channels.count())?;
    let rows = decoded.samples.chunks_exact(size.width as usize * decoded.channels.count());
    let samples = rows.flat_map(|row| [row, row]).collect::<Vec<_>>().concat();
    Ok(Decoded { is_incomplete: decoded.is_incomplete, ..Decoded::new(size, decoded.channels, samples)? })
}

fn tag_value(tiff: &mut Decoder, tag: Tag) -> Option<u32> {
    tiff.get_tag_u32(tag).ok()
}

fn to_problem(error: TiffError) -> FileProblem {
    match error {
        TiffError::FormatError(_) | TiffError::IoError(_) => FileProblem::Damaged,
        TiffError::LimitsExceeded | TiffError::IntSizeError => FileProblem::TooCostly,
        TiffError::UnsupportedError(_) | TiffError::UsageError(_) => FileProblem::Undecodable,
    }
}
