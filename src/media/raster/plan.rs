//! Decides how many tiles an image gets, and at which scale.
//!
//! The yardstick is what the model would have seen of the original. An image is scaled below that only as far as its
//! detail survives, and no further than the recipe's edge. Tiles cost more tokens than the original would have, so they
//! are only for long pages and for text that one image would lose.

use std::cell::OnceCell;

use super::{
    canvas::Canvas,
    detail,
    layout::{self, Grid},
    resize::resize,
    text_size::{self, TextSize},
};
use crate::domain::attachment::{Recipe, Region, Size};

// These are letter heights in pixels, as `text_size` measures them. They come from OCR of real screenshots at several
// scales, which starts to lose words at about 6 pixels and loses many below 5.

/// Tiles give small text enough pixels to be this high.
const READABLE_TEXT: f64 = 7.3;
/// Text that is smaller than this starts to lose words.
const SMALL_TEXT: f64 = 6.25;
/// If text is sent smaller than this, the model is told that it may be unreadable.
const UNREADABLE_TEXT: f64 = 5.2;
/// Most words are lost at this height.
const LOST_TEXT: f64 = 4.3;
/// Lines of text that cover less of an image than this are a thumbnail or a footnote.
const MIN_TEXT_COVERAGE: f64 = 0.02;

/// An image that needs this scale or more is not scaled at all, because resampling blurs text and adds bytes.
const NEARLY_FULL_SCALE: f64 = 0.9;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Plan {
    pub grid: Grid,
    pub scale: f64,
}

impl Plan {
    /// The plan for an image without fine detail.
    pub fn ordinary(size: Size, recipe: &Recipe) -> Self {
        let grid = Grid::for_page(size, recipe);
        let is_zoomed = recipe.region.is_some() && grid == Grid::WHOLE;
        Self { grid, scale: if is_zoomed { layout::zoomed_scale(size, recipe) } else { grid.scale(size, recipe) } }
    }

    /// The plan for an image whose detail needs every pixel that the model uses.
    pub fn detailed(size: Size, recipe: &Recipe) -> Self {
        let ordinary = Self::ordinary(size, recipe);
        Self { scale: ordinary.grid.useful_scale(size, recipe).max(ordinary.scale), ..ordinary }
    }

    /// Returns tiles if text of this size is a reason for them, and the recipe allows them.
    pub fn for_text(size: Size, text: TextSize, recipe: &Recipe) -> Option<Self> {
        let Self { grid, .. } = Self::ordinary(size, recipe);
        let seen = grid.useful_scale(size, recipe);
        // A model whose size is unknown might have read even a footnote directly, and a long page is tiled anyway.
        let has_reason = if recipe.useful_size.is_none() || grid != Grid::WHOLE {
            text.small * seen < SMALL_TEXT
        } else {
            text.typical * seen < LOST_TEXT && text.coverage >= MIN_TEXT_COVERAGE
        };
        let needed = READABLE_TEXT / text.small;
        let grid = Grid::for_scale(size, full_if_nearly(needed), recipe);
        let scale = grid.useful_scale(size, recipe).min(full_if_nearly(needed));
        let gains_enough = scale.min(needed) >= seen * layout::MIN_TILING_GAIN;
        (has_reason && gains_enough && may_tile_text(size, recipe)).then_some(Self { grid, scale })
    }

    /// Whether the model gets the same pixels as it would make of the original.
    pub fn is_direct(self, size: Size, recipe: &Recipe) -> bool {
        let direct_scale = recipe.useful_size.map_or(1.0, |useful_size| useful_size.scale(size));
        // Sizes are rounded to whole pixels, and to whole patches.
        self.grid == Grid::WHOLE && self.scale >= direct_scale * if direct_scale < 1.0 { 0.99 } else { 1.0 }
    }
}

/// Whether tiles could show the text of an image of this size much larger than the model would see it without them.
pub(super) fn may_tile_text(size: Size, recipe: &Recipe) -> bool {
    let seen = Plan::ordinary(size, recipe).grid.useful_scale(size, recipe);
    recipe.tile_dense && Grid::WHOLE.can_add_tiles(recipe) && seen * layout::MIN_TILING_GAIN <= 1.0
}

fn full_if_nearly(scale: f64) -> f64 {
    if scale >= NEARLY_FULL_SCALE { 1.0 } else { scale }
}

/// A canvas, and what has been measured of it. A measurement is made only if a decision depends on it.
pub(super) struct Content<'a> {
    pub canvas: &'a Canvas,
    /// The canvas's size as a share of the file's, since a JPEG may be decoded at a fraction.
    pub decoded_scale: f64,
    text: OnceCell<Option<TextSize>>,
}

impl<'a> Content<'a> {
    pub fn new(canvas: &'a Canvas) -> Self {
        Self { canvas, decoded_scale: 1.0, text: OnceCell::new() }
    }

    pub fn decoded_from(canvas: &'a Canvas, full_size: Size) -> Self {
        Self { decoded_scale: f64::from(canvas.size.long()) / f64::from(full_size.long()), ..Self::new(canvas) }
    }

    pub fn plan(&self, recipe: &Recipe) -> Plan {
        let size = self.canvas.size;
        if may_tile_text(size, recipe)
            && let Some(tiled) = self.text().and_then(|text| Plan::for_text(size, text, recipe))
        {
            return tiled;
        }
        let (least, most) = (Plan::ordinary(size, recipe), Plan::detailed(size, recipe));
        if least == most {
            return least;
        }
        let seen = resize(self.canvas, Region::all_of(size), size.scaled(most.scale));
        let share = full_if_nearly(detail::least_scale(&seen));
        Plan { scale: (most.scale * share).max(least.scale), ..most }
    }

    pub fn text(&self) -> Option<TextSize> {
        *self.text.get_or_init(|| text_size::estimate(self.canvas))
    }

    /// Whether scaling by this much would start to lose words.
    pub fn has_small_text_at(&self, scale: f64) -> bool {
        self.text().is_some_and(|text| text.small * scale < SMALL_TEXT)
    }

    pub fn has_unreadable_text_at(&self, scale: f64) -> bool {
        scale * self.decoded_scale < NEARLY_FULL_SCALE
            && self.text().is_some_and(|text| text.small * scale < UNREADABLE_TEXT)
    }
}
