//! The geometry of fitting: how far to scale, where to cut tiles and how much to pad.

use std::ops::Range;

use crate::domain::attachment::{HardLimits, Recipe, Size};

/// A small crop is enlarged towards this long side, but by no more than [`MAX_ZOOM`].
const ZOOMED_EDGE: f64 = 768.0;
const MAX_ZOOM: f64 = 4.0;
/// Bounds the search for a grid, whatever the recipe allows.
const MAX_TILES: u32 = 256;

/// Tiles cost more tokens, so they must raise the scale by at least this factor.
pub(super) const MIN_TILING_GAIN: f64 = 1.25;

/// The largest scale at which any part of an image of this size can be sent.
pub(super) fn largest_scale(size: Size, recipe: &Recipe) -> f64 {
    let page = Grid::for_page(size, recipe);
    let finest = if recipe.tile_dense { Grid::for_scale(size, 1.0, recipe) } else { page };
    finest.useful_scale(size, recipe).max(page.scale(size, recipe))
}

/// The scale at which one image of this size just meets the recipe's edge and hard limits. It is at most 1.
pub(in crate::media) fn fitting_scale(size: Size, recipe: &Recipe) -> f64 {
    max_scale(size, recipe.edge(), &recipe.bounds).min(1.0)
}

/// Like [`fitting_scale`], but enlarges a small crop, since the model asked for it in order to read it.
pub(in crate::media) fn zoomed_scale(size: Size, recipe: &Recipe) -> f64 {
    max_scale(size, recipe.edge(), &recipe.bounds)
        .min((ZOOMED_EDGE / f64::from(size.long())).floor().clamp(1.0, MAX_ZOOM))
}

fn max_scale(size: Size, edge: u32, bounds: &HardLimits) -> f64 {
    // A very thin image will be padded, and the padding counts towards the limit on pixels.
    let pixels = padded(size, &HardLimits { min_edge: 1, min_pixels: 1, ..*bounds }).pixels();
    (f64::from(edge) / f64::from(size.long())).min((bounds.max_pixels as f64 / pixels as f64).sqrt())
}

/// Scales `size`. The result is a little smaller if rounding or padding would break the hard limits.
pub(in crate::media) fn scaled(size: Size, scale: f64, bounds: &HardLimits) -> Size {
    let exact = size.scaled(scale);
    let mut candidates = (1..=exact.long()).rev().map(|long| size.with_long_side(long));
    candidates.find(|&size| padded(size, bounds).pixels() <= bounds.max_pixels).unwrap_or(exact)
}

/// Returns the smallest size that contains `size` and is neither too small nor too thin.
pub(in crate::media) fn padded(size: Size, bounds: &HardLimits) -> Size {
    let square = bounds.min_pixels.saturating_sub(1).isqrt() as u32 + 1;
    let long = size.long().max(bounds.min_edge).max(square);
    let short = (size.short().max(bounds.min_edge))
        .max(long.div_ceil(bounds.max_aspect.max(1)))
        .max(bounds.min_pixels.div_ceil(long.into()) as u32);
    if size.width >= size.height { Size::new(long, short) } else { Size::new(short, long) }
}

/// Whether an image is longer than 2.5:1.
pub(super) fn is_long(size: Size) -> bool {
    u64::from(size.long()) * 2 > u64::from(size.short()) * 5
}

/// A division of an image into overlapping tiles of one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::media) struct Grid {
    columns: u32,
    rows: u32,
}

impl Grid {
    pub const WHOLE: Self = Self { columns: 1, rows: 1 };

    /// Cuts a long image into as few tiles as keep the scale that its short side allows.
    pub fn for_page(size: Size, recipe: &Recipe) -> Self {
        let wanted = fitting_scale(Size::new(size.short(), size.short()), recipe);
        let mut grid = Self::WHOLE;
        while grid.scale(size, recipe) < wanted
            && let Some(finer) = grid.along_page(size, grid.count() + 1, recipe)
        {
            grid = finer;
        }
        let best_scale = |grid: Self| grid.scale(size, recipe).max(grid.useful_scale(size, recipe));
        let gain = best_scale(grid) / best_scale(Self::WHOLE);
        if gain >= MIN_TILING_GAIN { grid } else { Self::WHOLE }
    }

    /// Returns the fewest tiles with which the model sees the `wanted` scale, or else the grid that comes closest.
    pub fn for_scale(size: Size, wanted: f64, recipe: &Recipe) -> Self {
        // Another tile is not worth the last few percent.
        let enough = wanted * 0.95;
        let score = |grid: &Self| {
            let scale = grid.useful_scale(size, recipe);
            (scale.min(enough), -f64::from(grid.count()), scale)
        };
        Self::all(size, recipe).fold(Self::WHOLE, |best, grid| if score(&grid) > score(&best) { grid } else { best })
    }

    /// Returns a grid that has about `factor` times as many tiles, none of them larger, if the recipe allows one.
    pub fn multiplied(self, factor: f64, size: Size, recipe: &Recipe) -> Option<Self> {
        let wanted = (f64::from(self.count()) * factor).ceil() as u32;
        let finer = Self::all(size, recipe)
            .filter(|grid| *grid != self && grid.columns >= self.columns && grid.rows >= self.rows);
        // Rows are preferred to columns, because a horizontal cut leaves lines of text whole.
        finer.min_by_key(|grid| (wanted.saturating_sub(grid.count()), grid.count(), grid.columns))
    }

    pub fn can_add_tiles(self, recipe: &Recipe) -> bool {
        self.count() < max_tiles(recipe)
    }

    fn all(size: Size, recipe: &Recipe) -> impl Iterator<Item = Self> {
        let max = max_tiles(recipe);
        let with_columns = move |columns| (1..=size.height.min(max / columns)).map(move |rows| Self { columns, rows });
        (1..=size.width.min(max)).flat_map(with_columns)
    }

    /// Returns more tiles for a long page whose tiles are over the budget, if the recipe allows more.
    pub fn finer_for_page(self, size: Size, recipe: &Recipe) -> Option<Self> {
        self.along_page(size, (self.count() * 3).div_ceil(2).min(max_tiles(recipe)), recipe)
    }

    fn along_page(self, size: Size, count: u32, recipe: &Recipe) -> Option<Self> {
        let (columns, rows) = if size.width > size.height { (count, 1) } else { (1, count) };
        let is_along = columns >= self.columns && rows >= self.rows;
        let is_allowed = is_long(size) && is_along && count <= max_tiles(recipe).min(size.long());
        (is_allowed && count > self.count()).then_some(Self { columns, rows })
    }

    pub fn count(self) -> u32 {
        self.columns * self.rows
    }

    /// The scale at which a tile meets the recipe's edge.
    pub fn scale(self, size: Size, recipe: &Recipe) -> f64 {
        fitting_scale(self.tile_size(size), recipe)
    }

    /// The largest scale at which the model uses every pixel of a tile. It may be more or less than [`Self::scale`].
    pub fn useful_scale(self, size: Size, recipe: &Recipe) -> f64 {
        let Some(useful_size) = recipe.useful_size else { return self.scale(size, recipe) };
        let tile = self.tile_size(size);
        useful_size.scale(tile).min(max_scale(tile, recipe.bounds.max_edge, &recipe.bounds))
    }

    /// Returns the pixels that each column of tiles spans, and those that each row spans.
    pub fn spans(self, size: Size) -> (Vec<Range<u32>>, Vec<Range<u32>>) {
        let tile = self.tile_size(size);
        let spread = |count: u32, side: u32, length: u32| {
            let start = |index| (u64::from(length - side) * u64::from(index) / u64::from(count - 1).max(1)) as u32;
            (0..count).map(start).map(|start| start..start + side).collect()
        };
        (spread(self.columns, tile.width, size.width), spread(self.rows, tile.height, size.height))
    }

    /// Neighbouring tiles overlap by a couple of lines or a long word, so that text on a cut is whole in one of them.
    pub fn tile_size(self, size: Size) -> Size {
        let side = |length: u32, count: u32, share: u32| {
            let step = length.div_ceil(count);
            let overlap = (step / share).max(48).min(step / 2);
            (step + overlap - overlap / count).min(length)
        };
        Size::new(side(size.width, self.columns, 10), side(size.height, self.rows, 20))
    }
}

fn max_tiles(recipe: &Recipe) -> u32 {
    if recipe.keep_dimensions { 1 } else { recipe.max_tiles.clamp(1, MAX_TILES) }
}
