//! Decodes a raster file. It is decoded in full, because a damaged file usually has a good header.

pub(super) mod animation;
#[cfg(feature = "avif")]
mod avif;
mod depth;
mod fax;
mod gif;
#[cfg(feature = "heic")]
mod heic;
#[cfg(any(feature = "avif", feature = "heic"))]
mod heif;
mod jpeg;
#[cfg(feature = "jxl")]
mod jxl;
mod png;
mod salvage;
mod simple;
pub(super) mod tiff;

use image::{RgbaImage, metadata::Orientation};
use moxcms::ColorProfile;

use crate::domain::attachment::{FileProblem, Format, Size};

/// This admits a 200-megapixel photograph, and a Retina capture of a page that is 70,000 pixels long.
const MAX_PIXELS: u64 = 210_000_000;
/// The largest output of a decoder. It leaves the worker enough memory for one copy.
const MAX_BYTES: u64 = 700 << 20;

/// An image as its file stores it, except that every sample has 8 bits.
pub(in crate::media) struct Decoded {
    pub size: Size,
    pub channels: Channels,
    pub samples: Vec<u8>,
    /// The size in the file. It is larger than `size` if the decoder scaled the image down.
    pub full_size: Size,
    pub profile: Option<ColorProfile>,
    pub orientation: Orientation,
    pub more_frames: bool,
    /// Whether other decoders would accept the file. They may refuse one that has all its pixels but no end marker.
    pub is_portable: bool,
    /// The file is damaged, and a small part of the samples is blank or may be wrong.
    pub is_incomplete: bool,
}

/// Alpha is not premultiplied. In CMYK, 0 means no ink.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::media) enum Channels {
    Grey,
    GreyAlpha,
    Rgb,
    Rgba,
    Cmyk,
}

/// `scale_for` gives the largest scale at which an image of a given size can be sent. The JPEG decoder saves work by
/// decoding no more than that.
pub(in crate::media) fn decode(
    file: &[u8],
    format: Format,
    scale_for: &dyn Fn(Size) -> f64,
) -> Result<Decoded, FileProblem> {
    match format {
        Format::Png => png::decode(file),
        Format::Jpeg => jpeg::decode(file, scale_for),
        Format::Tiff => tiff::decode_page(file, 0),
        Format::Gif => gif::decode(file),
        Format::Webp | Format::Bmp | Format::Ico | Format::Pnm | Format::Qoi | Format::Tga => {
            simple::decode(file, format)
        }
        #[cfg(feature = "avif")]
        Format::Avif => avif::decode(file),
        #[cfg(feature = "heic")]
        Format::Heic => heic::decode(file),
        #[cfg(feature = "jxl")]
        Format::Jxl => jxl::decode(file),
        _ => Err(FileProblem::unsupported(format.mime())),
    }
}

impl Decoded {
    fn new(size: Size, channels: Channels, samples: Vec<u8>) -> Result<Self, FileProblem> {
        if samples.is_empty() || samples.len() as u64 != size.pixels() * channels.count() as u64 {
            return Err(FileProblem::Undecodable);
        }
        let orientation = Orientation::NoTransforms;
        Ok(Self {
            size,
            channels,
            samples,
            full_size: size,
            profile: None,
            orientation,
            more_frames: false,
            is_portable: true,
            is_incomplete: false,
        })
    }

    /// Replaces the pixels with those of another frame of the same animation.
    pub fn with_frame(self, frame: RgbaImage) -> Result<Self, FileProblem> {
        let frame = Self::new(Size::new(frame.width(), frame.height()), Channels::Rgba, frame.into_raw())?;
        Ok(Self { profile: self.profile, orientation: self.orientation, ..frame })
    }

    pub fn is_upright_and_opaque(&self) -> bool {
        let has_alpha = matches!(self.channels, Channels::GreyAlpha | Channels::Rgba);
        let is_opaque = |pixel: &[u8]| pixel.last() == Some(&u8::MAX);
        self.orientation == Orientation::NoTransforms
            && (!has_alpha || self.samples.chunks_exact(self.channels.count()).all(is_opaque))
    }

    pub fn upright_size(&self) -> Size {
        oriented_size(self.full_size, self.orientation)
    }
}

impl Channels {
    /// Takes four channels to be RGBA, so it must not be used for a format that can hold CMYK.
    fn from_count(count: usize) -> Result<Self, FileProblem> {
        let all = [Self::Grey, Self::GreyAlpha, Self::Rgb, Self::Rgba];
        all.into_iter().find(|channels| channels.count() == count).ok_or(FileProblem::Undecodable)
    }

    fn count(self) -> usize {
        match self {
            Self::Grey => 1,
            Self::GreyAlpha => 2,
            Self::Rgb => 3,
            Self::Rgba | Self::Cmyk => 4,
        }
    }

    fn has_alpha(self) -> bool {
        matches!(self, Self::GreyAlpha | Self::Rgba)
    }
}

/// Refuses an image that would not fit in memory, before anything is allocated for it.
fn check_size(size: Size, bytes_per_pixel: usize) -> Result<(), FileProblem> {
    match size.pixels() {
        0 => Err(FileProblem::Damaged),
        pixels if pixels > MAX_PIXELS || pixels * bytes_per_pixel as u64 > MAX_BYTES => Err(FileProblem::TooCostly),
        _ => Ok(()),
    }
}

pub(in crate::media) fn oriented_size(size: Size, orientation: Orientation) -> Size {
    use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
    match orientation {
        Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH => Size::new(size.height, size.width),
        _ => size,
    }
}
