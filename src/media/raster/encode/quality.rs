//! Finds the best of one codec's settings that fits a budget. Lengths are predicted from a sample, so that the whole
//! image is usually encoded only once.

use std::cell::OnceCell;

use libjpeg_turbo_rs::Subsampling;

use super::{
    distortion::{FLOOR, Reference},
    histogram::{self, Shade},
    jpeg,
    palette::Palette,
    png,
    sample::Sample,
};
use crate::{
    domain::attachment::{EncodedImage, Format},
    media::raster::canvas::Canvas,
};

/// A palette has one of these sizes, plus its key colours. The largest leaves room for most of those.
const COLOUR_COUNTS: [u16; 14] = [224, 128, 64, 48, 32, 24, 16, 12, 10, 8, 7, 6, 5, 4];
const JPEG_QUALITIES: [u8; 10] = [92, 88, 84, 80, 75, 70, 65, 60, 55, 50];
/// Below this quality, a JPEG has ripples around letters and lines. They are too fine for the measure of distortion, and
/// show on a flat background.
const MIN_FLAT_QUALITY: u8 = 75;

/// A prediction aims for this share of the budget, because going over costs a second encoding.
const TARGET_SHARE: f64 = 0.98;
/// The lowest setting is still tried if it is predicted to take this share of the budget.
const MAX_TRIED_SHARE: f64 = 1.12;
/// If an image takes less than this share of the budget, the prediction was poor and a better setting may fit.
const MIN_USED_SHARE: f64 = 0.8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Codec {
    Png,
    /// Colour has half the resolution of brightness, which suits photographs and smears coloured text.
    Jpeg,
    FullColourJpeg,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Setting {
    Lossless,
    /// The value is an index into [`COLOUR_COUNTS`].
    Palette(usize),
    Jpeg(u8, Subsampling),
}

/// An image, with what the searches for all codecs share. The costly parts are made when they are first needed.
pub(super) struct Analysis<'a> {
    canvas: &'a Canvas,
    /// Much of the image is areas of exactly one colour, as in a screenshot or a diagram.
    pub is_flat: bool,
    sample: Sample,
    reference: OnceCell<Reference>,
    shades: OnceCell<Vec<Shade>>,
    palettes: [OnceCell<Palette>; COLOUR_COUNTS.len()],
}

impl<'a> Analysis<'a> {
    pub fn new(canvas: &'a Canvas) -> Self {
        let sample = Sample::of(canvas);
        let is_flat = canvas.flat_share() >= 0.25;
        Self {
            canvas,
            is_flat,
            sample,
            reference: OnceCell::new(),
            shades: OnceCell::new(),
            palettes: Default::default(),
        }
    }

    fn encode(&self, canvas: &Canvas, setting: Setting) -> Option<Vec<u8>> {
        match setting {
            Setting::Lossless => Some(png::lossless(canvas)),
            Setting::Palette(index) => Some(png::indexed(canvas.size, &self.palette(index).index(canvas))),
            Setting::Jpeg(quality, subsampling) => jpeg::encode(canvas, quality, subsampling),
        }
    }

    /// `file` is the whole image at this setting.
    fn distortion(&self, setting: Setting, file: &[u8]) -> f32 {
        let shown = match setting {
            Setting::Lossless => return 0.0,
            Setting::Palette(index) => Some(self.palette(index).repaint(self.canvas)),
            Setting::Jpeg(..) => jpeg::decode(file),
        };
        let reference = self.reference.get_or_init(|| Reference::new(self.canvas));
        let distortion = shown.map_or(f32::INFINITY, |shown| reference.distortion(&shown));
        // The best JPEG always passes, so that a target that takes no PNG gets every image.
        if setting == Setting::Jpeg(JPEG_QUALITIES[0], Subsampling::S444) { distortion.min(FLOOR) } else { distortion }
    }

    fn palette(&self, index: usize) -> &Palette {
        let shades = self.shades.get_or_init(|| histogram::shades(self.canvas));
        self.palettes[index].get_or_init(|| Palette::new(shades, COLOUR_COUNTS[index]))
    }
}

pub(super) struct QualitySearch<'a> {
    analysis: &'a Analysis<'a>,
    /// The settings from the best to the smallest, each with the length that the sample predicts. One that turns out to
    /// be below the floor is removed, with all after it.
    settings: Vec<(Setting, OnceCell<f64>)>,
    /// The ratio of the last full encoding's length to its prediction.
    correction: f64,
}

impl<'a> QualitySearch<'a> {
    pub fn new(analysis: &'a Analysis<'a>, codec: Codec) -> Self {
        let qualities = JPEG_QUALITIES.into_iter().filter(|&quality| quality >= MIN_FLAT_QUALITY || !analysis.is_flat);
        let jpegs = |subsampling| qualities.map(|quality| Setting::Jpeg(quality, subsampling)).collect();
        let settings: Vec<_> = match codec {
            Codec::Png => {
                [Setting::Lossless].into_iter().chain((0..COLOUR_COUNTS.len()).map(Setting::Palette)).collect()
            }
            Codec::Jpeg => jpegs(Subsampling::S420),
            Codec::FullColourJpeg => jpegs(Subsampling::S444),
        };
        Self {
            analysis,
            settings: settings.into_iter().map(|setting| (setting, OnceCell::new())).collect(),
            correction: 1.0,
        }
    }

    /// Returns the best image that fits and its distortion, unless that is below the floor.
    pub fn best_within(&mut self, budget: usize) -> Option<(EncodedImage, f32)> {
        let (index, image) = self.encode_within(budget as f64)?;
        let distortion = self.analysis.distortion(self.settings[index].0, &image.data);
        if distortion > FLOOR {
            self.settings.truncate(index);
            return None;
        }
        Some((image, distortion))
    }

    /// About the length at the lowest setting that is not known to be below the floor.
    pub fn least_length(&self) -> usize {
        self.settings.len().checked_sub(1).map_or(usize::MAX, |lowest| self.length(lowest) as usize)
    }

    fn encode_within(&mut self, budget: f64) -> Option<(usize, EncodedImage)> {
        // Only the settings in `top..bottom` are left to try. Earlier ones are too long, and later ones are no better
        // than `best`.
        let mut top = 0;
        let mut bottom = self.settings.len();
        let mut best = None;
        while top < bottom {
            let index = self.first_to_fit(top, bottom - 1, budget * TARGET_SHARE);
            let max_share = if best.is_some() { TARGET_SHARE } else { MAX_TRIED_SHARE };
            if self.length(index) > budget * max_share {
                break;
            }
            let Some(image) = self.encode_whole(index) else { break };
            let length = image.embedded_len() as f64;
            self.correction *= length / self.length(index);
            if length > budget {
                top = index + 1;
                continue;
            }
            best = Some((index, image));
            bottom = if length < budget * MIN_USED_SHARE { index } else { top };
        }
        best
    }

    /// Finds the first setting that is predicted to fit, by bisection. Returns `last` if none before it does.
    fn first_to_fit(&self, mut first: usize, mut last: usize, budget: f64) -> usize {
        while first < last {
            let middle = first.midpoint(last);
            if self.length(middle) <= budget { last = middle } else { first = middle + 1 }
        }
        first
    }

    fn length(&self, index: usize) -> f64 {
        let (setting, predicted) = &self.settings[index];
        let Sample { canvas, share } = &self.analysis.sample;
        let predict = || match self.analysis.encode(canvas, *setting) {
            Some(file) => setting.format().embedded_len(file.len()) as f64 / share,
            None => f64::INFINITY,
        };
        predicted.get_or_init(predict) * self.correction
    }

    fn encode_whole(&self, index: usize) -> Option<EncodedImage> {
        let setting = self.settings[index].0;
        let canvas = self.analysis.canvas;
        Some(EncodedImage::new(setting.format(), canvas.size, self.analysis.encode(canvas, setting)?.into()))
    }
}

impl Setting {
    fn format(self) -> Format {
        match self {
            Self::Lossless | Self::Palette(_) => Format::Png,
            Self::Jpeg(..) => Format::Jpeg,
        }
    }
}
