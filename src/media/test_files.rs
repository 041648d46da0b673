//! Makes the known-good files that probes carry. No stranger's bytes are involved, so this needs no worker process.

use std::{fmt::Write as _, io::Write as _};

use image::{
    ExtendedColorType, Frame, Rgba, RgbaImage,
    codecs::{gif::GifEncoder, webp::WebPEncoder},
};
use libjpeg_turbo_rs::{Encoder, PixelFormat};

use crate::domain::{
    attachment::{AttachmentKind, Format, Size},
    recovery::TestImage,
};

/// A PNG chunk that decoders must skip: its first letter marks it as optional, and its second as private.
const PADDING_CHUNK: png::chunk::ChunkType = png::chunk::ChunkType(*b"paDd");

/// A chunk's length, type and checksum take this many bytes.
const CHUNK_OVERHEAD: usize = 12;

/// Images with different `serial` numbers differ in colour, since a provider might count equal images once.
pub fn image(spec: &TestImage, serial: usize) -> Option<Vec<u8>> {
    let colour = [serial as u8, 120 + (serial >> 8) as u8 % 100, 200];
    let pixels = |[red, green, blue]: [u8; 3]| {
        RgbaImage::from_pixel(spec.size.width, spec.size.height, Rgba([red, green, blue, 255]))
    };
    let wanted_len = spec.min_bytes.saturating_sub(spec.format.embedded_len(0)).div_ceil(4) * 3;
    let mut file = Vec::new();
    match spec.format {
        Format::Gif => {
            let colours = if spec.animated { vec![colour, [255; 3]] } else { vec![colour] };
            GifEncoder::new(&mut file).encode_frames(colours.into_iter().map(|own| Frame::new(pixels(own)))).ok()?;
        }
        Format::Webp => {
            let Size { width, height } = spec.size;
            WebPEncoder::new_lossless(&mut file)
                .encode(&pixels(colour), width, height, ExtendedColorType::Rgba8)
                .ok()?;
        }
        Format::Jpeg => file = padded_jpeg(flat_jpeg(spec.size, colour)?, wanted_len),
        _ => {
            file = flat_png(spec.size, colour, 0)?;
            if wanted_len > file.len() + CHUNK_OVERHEAD {
                file = flat_png(spec.size, colour, wanted_len - file.len() - CHUNK_OVERHEAD)?;
            }
        }
    }
    Some(file)
}

fn flat_jpeg(size: Size, colour: [u8; 3]) -> Option<Vec<u8>> {
    let pixels = colour.repeat(size.pixels().try_into().ok()?);
    Encoder::new(&pixels, size.width as usize, size.height as usize, PixelFormat::Rgb).encode().ok()
}

/// Adds comment segments before the marker that ends the file.
fn padded_jpeg(mut file: Vec<u8>, wanted_len: usize) -> Vec<u8> {
    const COMMENT: [u8; 2] = [0xff, 0xfe];
    let end = file.split_off(file.len().saturating_sub(2));
    while file.len() + end.len() < wanted_len {
        // A segment's length counts its own two bytes.
        let missing = wanted_len - file.len() - end.len();
        let length = missing.saturating_sub(COMMENT.len()).clamp(2, u16::MAX.into());
        file.extend(COMMENT.into_iter().chain((length as u16).to_be_bytes()));
        file.resize(file.len() + length - 2, 0);
    }
    file.extend(end);
    file
}

/// The rows are streamed, so that a large image takes little memory.
fn flat_png(size: Size, colour: [u8; 3], padding: usize) -> Option<Vec<u8>> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, size.width, size.height);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_filter(png::Filter::Up);
    let mut writer = encoder.write_header().ok()?;
    let mut rows = writer.stream_writer().ok()?;
    let row = colour.repeat(size.width as usize);
    for _ in 0..size.height {
        rows.write_all(&row).ok()?;
    }
    rows.finish().ok()?;
    // The padding follows the pixels, because some decoders limit what they read before them.
    if padding > 0 {
        writer.write_chunk(PADDING_CHUNK, &vec![0; padding]).ok()?;
    }
    writer.finish().ok()?;
    Some(file)
}

/// Two seconds of flat blue in H.264, made with `ffmpeg -f lavfi -i color=c=0x3078c8:s=128x128:r=2:d=2 -pix_fmt yuv420p`.
const VIDEO: &[u8] = include_bytes!("test_video.mp4");

/// A known-good file that is no image.
pub fn file(kind: AttachmentKind) -> Vec<u8> {
    match kind {
        AttachmentKind::Audio => wav(),
        AttachmentKind::Video => VIDEO.to_vec(),
        _ => pdf(),
    }
}

/// Half a second of a tone, as 16-bit mono at 16 kHz.
fn wav() -> Vec<u8> {
    let samples: Vec<_> =
        (0..8000).flat_map(|index| (((f64::from(index) / 6.0).sin() * 4000.0) as i16).to_le_bytes()).collect();
    super::recording::sound::wav(&samples)
}

/// A PDF of one small page that says "ok".
pub fn pdf() -> Vec<u8> {
    let content = "BT /F1 24 Tf 20 30 Td (ok) Tj ET";
    let objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 72 72] /Contents 4 0 R /Resources << /Font << /F1 5 0 R >> >> >>",
        &format!("<< /Length {} >>\nstream\n{content}\nendstream", content.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ];
    let size = objects.len() + 1;
    let mut file = "%PDF-1.4\n".to_owned();
    let mut table = format!("xref\n0 {size}\n0000000000 65535 f \n");
    for (object, number) in objects.iter().zip(1..) {
        let _ = writeln!(table, "{:010} 00000 n ", file.len());
        let _ = writeln!(file, "{number} 0 obj\n{object}\nendobj");
    }
    format!("{file}{table}trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{}\n%%EOF\n", file.len()).into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_image_decodes_and_has_the_size_format_and_length_asked_for() {
        let plain =
            TestImage { format: Format::Png, size: Size::new(300, 7), animated: false, min_bytes: 0, detail: None };
        for format in [Format::Png, Format::Jpeg, Format::Gif, Format::Webp] {
            let file = image(&TestImage { format, ..plain }, 0).unwrap();
            assert_eq!(image::guess_format(&file).unwrap().to_mime_type(), format.mime());
            assert_eq!(image::load_from_memory(&file).unwrap().into_rgb8().dimensions(), (300, 7));
        }
        let padded = image(&TestImage { min_bytes: 50_001, ..plain }, 0).unwrap();
        assert_eq!(Format::Png.embedded_len(padded.len()), 50_002);
        assert!(image::load_from_memory(&padded).is_ok());
        let padded = image(&TestImage { format: Format::Jpeg, min_bytes: 200_003, ..plain }, 0).unwrap();
        assert_eq!(Format::Jpeg.embedded_len(padded.len()), 200_003);
        assert!(image::load_from_memory(&padded).is_ok());
        assert_ne!(image(&plain, 0), image(&plain, 256));
    }
}
