//! Writes PNG. We filter and compress the pixels here, not in the `png` crate, so that two threads can share the work.

use png::{BitDepth, ColorType, Encoder, chunk};
use zlib_rs::{Deflate, DeflateFlush, adler32::adler32, compress_bound};

use super::palette::Indexed;
use crate::{
    domain::attachment::Size,
    media::raster::{canvas::Canvas, parallel},
};

/// On text, level 9 saves another 3% and takes five times as long.
const DEFLATE_LEVEL: i32 = 6;
const WINDOW_BITS: u8 = 15;

/// These are the codes of PNG's row filters.
const FILTER_NONE: u8 = 0;
const FILTER_UP: u8 = 2;

pub(super) fn lossless(canvas: &Canvas) -> Vec<u8> {
    match Indexed::exactly(canvas) {
        Some(exact) => indexed(canvas.size, &exact),
        None => write(canvas.size, None, BitDepth::Eight, &filter(canvas)),
    }
}

pub(super) fn indexed(size: Size, indexed: &Indexed) -> Vec<u8> {
    let indices = &indexed.indices;
    let width = size.width as usize;
    let (depth, stream) = match indexed.colours.len() {
        ..=2 => (BitDepth::One, pack::<8>(indices, width)),
        3..=4 => (BitDepth::Two, pack::<4>(indices, width)),
        5..=16 => (BitDepth::Four, pack::<2>(indices, width)),
        _ => (BitDepth::Eight, pack::<1>(indices, width)),
    };
    write(size, Some(indexed.colours.as_flattened()), depth, &stream)
}

/// Packs palette indices into rows. They are not filtered, because a filter hides the repeats that deflate looks for.
fn pack<const PER_BYTE: usize>(indices: &[u8], width: usize) -> Vec<u8> {
    let byte = |indices: &[u8; PER_BYTE]| {
        indices.iter().fold(0u16, |byte, &index| byte << (8 / PER_BYTE) | u16::from(index)) as u8
    };
    let mut stream = Vec::with_capacity(indices.len() / width * (1 + width.div_ceil(PER_BYTE)));
    for row in indices.chunks_exact(width) {
        let (whole, rest) = row.as_chunks::<PER_BYTE>();
        stream.push(FILTER_NONE);
        stream.extend(whole.iter().map(byte));
        if !rest.is_empty() {
            stream.push(byte(&std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0))));
        }
    }
    stream
}

/// Filters RGB rows. A row that is close to the one above is stored as differences. Rows of text stay unfiltered,
/// because deflate finds the repeated letters.
fn filter(canvas: &Canvas) -> Vec<u8> {
    let mut stream = Vec::with_capacity(canvas.bytes.len() + canvas.size.height as usize);
    let mut above: Option<&[u8]> = None;
    for row in canvas.bytes.chunks_exact(canvas.stride()) {
        let changes = row.iter().zip(&row[3..]).filter(|(one, next)| one != next).count();
        let is_similar =
            |above: &[u8]| row.iter().zip(above).filter(|(one, up)| one.abs_diff(**up) > 4).count() * 3 <= changes;
        if let Some(above) = above
            && is_similar(above)
        {
            stream.push(FILTER_UP);
            stream.extend(row.iter().zip(above).map(|(sample, above)| sample.wrapping_sub(*above)));
        } else {
            stream.push(FILTER_NONE);
            stream.extend_from_slice(row);
        }
        above = Some(row);
    }
    stream
}

fn write(size: Size, palette: Option<&[u8]>, depth: BitDepth, stream: &[u8]) -> Vec<u8> {
    let compressed = compress(stream);
    let mut file = Vec::with_capacity(compressed.len() + 1024);
    let mut encoder = Encoder::new(&mut file, size.width, size.height);
    encoder.set_depth(depth);
    encoder.set_color(if palette.is_some() { ColorType::Indexed } else { ColorType::Rgb });
    if let Some(palette) = palette {
        encoder.set_palette(palette);
    }
    // Dropping the writer ends the file.
    (encoder.write_header())
        .and_then(|mut writer| writer.write_chunk(chunk::IDAT, &compressed))
        .expect("a canvas is never empty, and a vector takes every write");
    file
}

/// Compresses two halves in parallel into one zlib stream. The first half is flushed to a byte boundary, and the second
/// uses the end of the first as its dictionary.
fn compress(stream: &[u8]) -> Vec<u8> {
    const HEADER: [u8; 2] = [0x78, 0x5e];
    let (first, second) = stream.split_at(stream.len() / 2);
    let window = &first[first.len().saturating_sub(1 << WINDOW_BITS)..];
    let (first, second) = parallel::join(
        stream.len(),
        || deflate(&[], first, DeflateFlush::SyncFlush),
        || deflate(window, second, DeflateFlush::Finish),
    );
    [&HEADER[..], &first, &second, &adler32(1, stream).to_be_bytes()].concat()
}

fn deflate(window: &[u8], bytes: &[u8], flush: DeflateFlush) -> Vec<u8> {
    let mut deflate = Deflate::new(DEFLATE_LEVEL, false, WINDOW_BITS);
    let mut output = vec![0; compress_bound(bytes.len()) + 16];
    (deflate.set_dictionary(window))
        .and_then(|_| deflate.compress(bytes, &mut output, flush))
        .expect("the stream is new, and the output has room for the worst case");
    output.truncate(deflate.total_out() as usize);
    output
}
