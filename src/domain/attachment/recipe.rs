//! Everything that decides how one image is rendered.

use std::{fmt, ops::Not};

use serde::{Deserialize, Serialize};

use super::Format;

/// The same file and recipe always give the same [`Rendition`](super::Rendition), so the store uses the pair as its
/// key. The key hashes this type's JSON, so a new field must be left out of the JSON when it is unset.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recipe {
    /// The formats that may go out untouched. Whatever pixgate encodes is PNG or JPEG.
    pub formats: Vec<Format>,
    /// Whether an animation may go out untouched.
    pub animation: bool,
    /// Whether other raster formats are converted, rather than omitted. SVG is always drawn.
    pub convert: bool,
    /// The most characters of `data:` URL for each image. It is never above `bounds.max_bytes`.
    pub budget: usize,
    /// How far an image may exceed `budget` to stay above the quality floor. If it is `None`, the budget is a cap.
    pub ceiling: Option<usize>,
    /// The longest side of each image, unless its detail needs more and `useful_size` allows more. It is never above
    /// `bounds.max_edge`.
    pub max_edge: u32,
    /// The most tiles that one image may be cut into. A value of 1 turns tiling off.
    pub max_tiles: u32,
    /// Whether to tile an image whose text would be unreadable in one piece.
    pub tile_dense: bool,
    /// The model clicks on this screenshot, so only `bounds` may change its size. It exceeds `budget` and
    /// `ceiling` if the quality floor needs that.
    pub keep_dimensions: bool,
    /// Whether to encode the image again even if it looks acceptable, as when the provider has refused these bytes.
    pub reencode: bool,
    /// The part to cut out before any shrinking.
    pub region: Option<Region>,
    pub bounds: HardLimits,
    /// The size up to which an image with fine detail may be sent. If it is `None`, `max_edge` applies to every image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub useful_size: Option<UsefulSize>,
}

impl Recipe {
    /// Asks for one still image within `budget` and `max_edge`, with no provider's limits.
    pub fn plain(formats: &[Format], budget: usize, max_edge: u32) -> Self {
        Self {
            formats: formats.to_vec(),
            animation: false,
            convert: true,
            budget,
            ceiling: None,
            max_edge,
            max_tiles: 1,
            tile_dense: false,
            keep_dimensions: false,
            reencode: false,
            region: None,
            bounds: HardLimits::NONE,
            useful_size: None,
        }
    }

    /// The most characters of `data:` URL that an image may take to stay above the quality floor.
    pub fn max_bytes(&self) -> usize {
        if self.keep_dimensions { self.bounds.max_bytes } else { self.ceiling.unwrap_or(self.budget) }
    }

    /// The longest side of an image that has no fine detail.
    pub fn edge(&self) -> u32 {
        if self.keep_dimensions { self.bounds.max_edge } else { self.max_edge }
    }
}

/// The largest image that a model uses in full. Its provider scales a larger one down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UsefulSize {
    pub long_side: u32,
    pub short_side: Option<u32>,
    pub patches: Option<PatchLimit>,
}

/// The image must be covered by at most `count` squares of `side` pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PatchLimit {
    pub side: u32,
    pub count: u64,
}

impl UsefulSize {
    /// The scale at which an image of this size is just within the useful size. It is at most 1.
    pub fn scale(self, size: Size) -> f64 {
        let mut scale = (f64::from(self.long_side) / f64::from(size.long())).min(1.0);
        if let Some(short_side) = self.short_side {
            scale = scale.min(f64::from(short_side) / f64::from(size.short()));
        }
        if let Some(PatchLimit { side, count }) = self.patches {
            scale = scale.min(f64::from(side) * (count as f64 / size.pixels() as f64).sqrt());
            // The patches along the right and bottom edges count in full, even if the image covers only part of them.
            while size.scaled(scale).patches(side) > count.max(1) {
                scale *= 0.998;
            }
        }
        scale
    }
}

/// The limits beyond which the provider refuses an image. Every image that pixgate sends is within them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HardLimits {
    /// The most characters of `data:` URL.
    pub max_bytes: usize,
    pub max_edge: u32,
    pub max_pixels: u64,
    pub min_edge: u32,
    pub min_pixels: u64,
    /// The largest ratio of the long side to the short side.
    pub max_aspect: u32,
    /// The provider ignores EXIF rotation and transparency, as local servers do, so it would misread a file that uses
    /// them.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub ignores_exif_and_alpha: bool,
}

impl HardLimits {
    pub const NONE: Self = Self {
        max_bytes: usize::MAX,
        max_edge: u32::MAX,
        max_pixels: u64::MAX,
        min_edge: 1,
        min_pixels: 1,
        max_aspect: u32::MAX,
        ignores_exif_and_alpha: false,
    };

    pub fn admits(&self, size: Size) -> bool {
        size.short() >= self.min_edge
            && size.long() <= self.max_edge
            && (self.min_pixels..=self.max_pixels).contains(&size.pixels())
            && u64::from(size.long()) <= u64::from(size.short()) * u64::from(self.max_aspect)
    }
}

/// A rectangle in the pixels of the upright original. `right` and `bottom` are exclusive, and may lie outside the
/// image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    pub left: u32,
    pub top: u32,
    pub right: u32,
    pub bottom: u32,
}

impl Region {
    pub fn all_of(size: Size) -> Self {
        Self { left: 0, top: 0, right: size.width, bottom: size.height }
    }

    /// Clamps the region to an image of this size. Returns `None` if nothing is left.
    pub fn within(self, size: Size) -> Option<Self> {
        let clamped = Self { right: self.right.min(size.width), bottom: self.bottom.min(size.height), ..self };
        (clamped.size().pixels() > 0).then_some(clamped)
    }

    pub fn size(self) -> Size {
        Size::new(self.right.saturating_sub(self.left), self.bottom.saturating_sub(self.top))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub width: u32,
    pub height: u32,
}

impl Size {
    pub const fn new(width: u32, height: u32) -> Self {
        Self { width, height }
    }

    pub fn long(self) -> u32 {
        self.width.max(self.height)
    }

    pub fn short(self) -> u32 {
        self.width.min(self.height)
    }

    pub fn pixels(self) -> u64 {
        u64::from(self.width) * u64::from(self.height)
    }

    /// Scales the long side to a whole number of pixels, and keeps the aspect ratio as well as rounding allows.
    pub fn scaled(self, scale: f64) -> Self {
        self.with_long_side((f64::from(self.long()) * scale).round().max(1.0) as u32)
    }

    pub fn with_long_side(self, long: u32) -> Self {
        let short = (f64::from(self.short()) * f64::from(long) / f64::from(self.long())).round().max(1.0) as u32;
        if self.width >= self.height { Self::new(long, short) } else { Self::new(short, long) }
    }

    /// The number of squares of `side` pixels that it takes to cover this size.
    pub fn patches(self, side: u32) -> u64 {
        u64::from(self.width.div_ceil(side)) * u64::from(self.height.div_ceil(side))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.width, self.height)
    }
}
