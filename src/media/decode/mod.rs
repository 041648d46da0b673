//! Decodes the first picture of a raster file, in full: damaged files have good headers.

#[cfg(feature = "avif")]
mod avif;
mod depth;
mod fax;
#[cfg(feature = "heic")]
mod heic;
#[cfg(any(feature = "avif", feature = "heic"))]
mod heif;
mod jpeg;
#[cfg(feature = "jxl")]
mod jxl;
mod png;
mod simple;
mod tiff;

use image::metadata::Orientation;
use moxcms::ColorProfile;

use crate::picture::{Flaw, Format, Size};
pub(super) use simple::plays_through;

/// Room for a 200 MP camera, and for a Retina capture of a page 70,000 pixels long.
const MAX_PIXELS: u64 = 210_000_000;
/// The most that a decoder's output may take, which leaves the worker room for a copy.
const MAX_BYTES: u64 = 700 << 20;

/// A picture as its file stores it, but for the depth, which is 8 bits.
pub(super) struct Decoded {
    pub size: Size,
    pub channels: Channels,
    pub samples: Vec<u8>,
    /// More than `size` if the decoder shrank the picture on the way.
    pub full_size: Size,
    pub profile: Option<ColorProfile>,
    pub orientation: Orientation,
    pub more_frames: bool,
    /// False if other decoders would refuse the file, as when all its pixels are there but its end is not.
    pub is_portable: bool,
}

/// Alpha is straight, and inks run from none at 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Channels {
    Grey,
    GreyAlpha,
    Rgb,
    Rgba,
    Cmyk,
}

/// `scale_for` says how far a picture of some size is going to be shrunk, for the decoder that can save work by that.
pub(super) fn decode(file: &[u8], format: Format, scale_for: &dyn Fn(Size) -> f64) -> Result<Decoded, Flaw> {
    match format {
        Format::Png => png::decode(file),
        Format::Jpeg => jpeg::decode(file, scale_for),
        Format::Tiff => tiff::decode(file),
        Format::Gif | Format::Webp | Format::Bmp | Format::Ico | Format::Pnm | Format::Qoi | Format::Tga => {
            simple::decode(file, format)
        }
        #[cfg(feature = "avif")]
        Format::Avif => avif::decode(file),
        #[cfg(feature = "heic")]
        Format::Heic => heic::decode(file),
        #[cfg(feature = "jxl")]
        Format::Jxl => jxl::decode(file),
        _ => Err(Flaw::unsupported(format.mime())),
    }
}

impl Decoded {
    fn new(size: Size, channels: Channels, samples: Vec<u8>) -> Result<Self, Flaw> {
        if samples.is_empty() || samples.len() as u64 != size.pixels() * channels.count() as u64 {
            return Err(Flaw::Undecodable);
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
        })
    }

    pub fn is_upright_and_opaque(&self) -> bool {
        let has_alpha = matches!(self.channels, Channels::GreyAlpha | Channels::Rgba);
        let is_opaque = |pixel: &[u8]| pixel.last() == Some(&u8::MAX);
        self.orientation == Orientation::NoTransforms
            && (!has_alpha || self.samples.chunks_exact(self.channels.count()).all(is_opaque))
    }

    pub fn upright_size(&self) -> Size {
        turn(self.full_size, self.orientation)
    }
}

impl Channels {
    /// For the formats in which four channels are never inks.
    fn from_count(count: usize) -> Result<Self, Flaw> {
        let all = [Self::Grey, Self::GreyAlpha, Self::Rgb, Self::Rgba];
        all.into_iter().find(|channels| channels.count() == count).ok_or(Flaw::Undecodable)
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

/// Refuses from the header what would not fit in memory.
fn afford(size: Size, bytes_per_pixel: usize) -> Result<(), Flaw> {
    match size.pixels() {
        0 => Err(Flaw::Damaged),
        pixels if pixels > MAX_PIXELS || pixels * bytes_per_pixel as u64 > MAX_BYTES => Err(Flaw::TooCostly),
        _ => Ok(()),
    }
}

pub(super) fn turn(size: Size, orientation: Orientation) -> Size {
    use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
    match orientation {
        Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH => Size::new(size.height, size.width),
        _ => size,
    }
}
