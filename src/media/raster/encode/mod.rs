//! Encodes an image within a budget, and never below the quality floor.
//!
//! Each [`Codec`] has a list of settings, from the best to the smallest. A [`QualitySearch`] finds the best that fits,
//! and [`distortion`] says whether that is good enough.

mod distortion;
mod histogram;
mod jpeg;
mod key_colours;
mod palette;
mod png;
mod quality;
mod sample;

use quality::{Analysis, Codec, QualitySearch};

use super::canvas::{Canvas, Rgb};
use crate::domain::attachment::{EncodedImage, Format};

/// A budget that cannot hold the floor grows in steps of this factor. The bytes to spare go to quality.
const BUDGET_STEP: f64 = 1.5;

#[derive(Clone, Copy)]
pub(in crate::media) struct EncodeOptions {
    /// The most characters of `data:` URL, if the floor allows that.
    pub budget: usize,
    /// The most characters of `data:` URL in any case. It is at least `budget`.
    pub ceiling: usize,
    /// Whether each format may be written. At least one is true.
    pub png: bool,
    pub jpeg: bool,
    /// JPEG is used only if no PNG will do.
    pub prefers_png: bool,
}

/// The error is about the length that the floor would need.
pub(in crate::media) fn encode(canvas: &Canvas, options: EncodeOptions) -> Result<EncodedImage, usize> {
    let analysis = Analysis::new(canvas);
    let is_allowed = |codec: &&Codec| if **codec == Codec::Png { options.png } else { options.jpeg };
    let mut groups: Vec<Vec<_>> = (codec_groups(&analysis, options).iter())
        .map(|group| group.iter().filter(is_allowed).map(|&codec| QualitySearch::new(&analysis, codec)).collect())
        .collect();

    let mut budget = options.budget;
    loop {
        for group in &mut groups {
            if let Some(image) = least_distorted(group, budget) {
                return Ok(image);
            }
        }
        if budget >= options.ceiling {
            return Err(groups.iter().flatten().map(QualitySearch::least_length).min().unwrap_or(usize::MAX));
        }
        budget = ((budget as f64 * BUDGET_STEP) as usize + 1).min(options.ceiling);
    }
}

/// The codecs in the order in which they are tried. Those of one group compete.
fn codec_groups(analysis: &Analysis, options: EncodeOptions) -> &'static [&'static [Codec]] {
    use Codec::{FullColourJpeg, Jpeg, Png};
    if options.prefers_png {
        &[&[Png], &[FullColourJpeg], &[Jpeg]]
    } else if analysis.is_flat {
        &[&[Png, FullColourJpeg], &[Jpeg]]
    } else {
        &[&[Jpeg], &[Png, FullColourJpeg]]
    }
}

fn least_distorted(searches: &mut [QualitySearch], budget: usize) -> Option<EncodedImage> {
    let mut best = None;
    let mut to_beat = f32::INFINITY;
    for search in searches {
        if to_beat > distortion::NEGLIGIBLE
            && let Some((image, distortion)) = search.best_within(budget)
            && distortion < to_beat
        {
            best = Some(image);
            to_beat = distortion;
        }
    }
    best
}

pub(in crate::media) fn lossless(canvas: &Canvas) -> EncodedImage {
    EncodedImage::new(Format::Png, canvas.size, png::lossless(canvas).into())
}

/// A colour as its brightness and two colour differences. The differences are scaled down, because text is read by its
/// brightness.
type Point = [f32; 3];

fn point(colour: Rgb) -> Point {
    opponent_colour(colour.map(f32::from))
}

#[inline]
fn opponent_colour([red, green, blue]: [f32; 3]) -> Point {
    let luma = 0.299 * red + 0.587 * green + 0.114 * blue;
    [luma, 0.45 * (blue - luma), 0.55 * (red - luma)]
}

/// Returns the squared distance between two colours.
fn distance(one: Point, other: Point) -> f32 {
    let (luma, blue, red) = (one[0] - other[0], one[1] - other[1], one[2] - other[2]);
    luma * luma + blue * blue + red * red
}
