//! Decodes the first frame of a GIF.

use gif::{ColorOutput, DecodeOptions, Decoder, MemoryLimit};

use super::{Channels, Decoded, animation, check_size, salvage};
use crate::{
    domain::attachment::{FileProblem, Format, Size},
    media::raster::colour,
};

pub(super) fn decode(file: &[u8]) -> Result<Decoded, FileProblem> {
    match read(file) {
        Err(FileProblem::Damaged) => {
            Ok(Decoded { is_portable: false, ..read(&with_plain_header(file).ok_or(FileProblem::Damaged)?)? })
        }
        decoded => decoded,
    }
}

fn read(file: &[u8]) -> Result<Decoded, FileProblem> {
    let (mut decoder, left, top, frame) = open(file).ok_or(FileProblem::Damaged)?;
    // Some writers give the screen a size of zero, or one that the frame does not fit. Browsers enlarge the screen.
    let screen = Size::new(decoder.width().into(), decoder.height().into());
    let size = Size::new(screen.width.max(left + frame.width), screen.height.max(top + frame.height));
    check_size(size, 4)?;
    check_size(frame, 4)?;

    let mut samples = vec![0; decoder.buffer_size()];
    let is_incomplete = decoder.read_into_buffer(&mut samples).is_err();
    if is_incomplete {
        samples = salvage::partial_samples(samples.len(), |samples| {
            open(file).map(|(mut decoder, ..)| decoder.read_into_buffer(samples));
        })?;
    }
    if frame != size {
        let mut whole = vec![0; size.pixels() as usize * 4];
        let rows = whole.chunks_exact_mut(size.width as usize * 4).skip(top as usize);
        for (row, frame_row) in rows.zip(samples.chunks_exact(frame.width as usize * 4)) {
            row[left as usize * 4..][..frame_row.len()].copy_from_slice(frame_row);
        }
        samples = whole;
    }

    let frames: Vec<_> = match animation::frames(file, Format::Gif) {
        Ok(frames) if size == screen => frames.take(2).map(|frame| frame.is_ok()).collect(),
        _ => vec![false],
    };
    Ok(Decoded {
        profile: decoder.icc_profile().and_then(colour::from_icc),
        more_frames: frames == [true, true],
        is_portable: !is_incomplete && !frames.contains(&false),
        is_incomplete,
        ..Decoded::new(size, Channels::Rgba, samples)?
    })
}

/// Leaves out what precedes the first frame and is not needed to show it. Browsers skip stray bytes and odd extensions
/// there.
fn with_plain_header(file: &[u8]) -> Option<Vec<u8>> {
    const SCREEN_FLAGS: usize = 10;
    let flags = file.get(SCREEN_FLAGS)?;
    let palette_length = if flags & 0x80 == 0 { 0 } else { 6 << (flags & 7) };
    let (header, mut rest) = file.split_at_checked(13 + palette_length)?;
    let mut plain = header.to_vec();
    if palette_length == 0 {
        plain[SCREEN_FLAGS] |= 0x87;
        plain.extend((0..=u8::MAX).flat_map(|grey| [grey; 3]));
    }
    loop {
        rest = match rest {
            [b',', ..] => return Some([&plain, rest].concat()),
            [b'!', label, blocks @ ..] => {
                // This extension says which colour is transparent.
                if let (0xf9, [4..=255, control @ ..]) = (label, blocks) {
                    plain.extend([b"!\xf9\x04", control.get(..4)?, b"\0"].concat());
                }
                after_blocks(blocks)?
            }
            _ => rest.get(1..)?,
        };
    }
}

/// Skips blocks that each start with their length, as far as an empty one.
fn after_blocks(mut blocks: &[u8]) -> Option<&[u8]> {
    while let [length @ 1..=255, rest @ ..] = blocks {
        blocks = rest.get(usize::from(*length)..)?;
    }
    blocks.get(1..)
}

/// Returns a decoder that is about to read the first frame, and that frame's left edge, top edge and size.
fn open(file: &[u8]) -> Option<(Decoder<&[u8]>, u32, u32, Size)> {
    let mut options = DecodeOptions::new();
    options.set_color_output(ColorOutput::RGBA);
    options.set_memory_limit(MemoryLimit::Unlimited);
    options.allow_unknown_blocks(true);
    let mut decoder = options.read_info(file).ok()?;
    let frame = decoder.next_frame_info().ok()??;
    let (left, top, size) = (frame.left.into(), frame.top.into(), Size::new(frame.width.into(), frame.height.into()));
    Some((decoder, left, top, size))
}
