//! Scales, tiles and encodes a canvas to meet a recipe.
//!
//! A [`Plan`] gives the tiles and the scale. To meet the budget, the quality is lowered as far as the floor. Beyond that
//! the image takes more bytes if the recipe has a ceiling, then more tiles if it has a reason for them, and is scaled
//! down last.

use std::borrow::Cow;

use super::{
    canvas::Canvas,
    cuts,
    encode::{self, EncodeOptions},
    layout::{self, Grid},
    plan::{Content, Plan},
    resize,
};
use crate::domain::attachment::{EncodedImage, FileProblem, Format, Place, Recipe, Region};

pub(in crate::media) struct Fitted {
    /// One image, or overlapping tiles in reading order.
    pub images: Vec<EncodedImage>,
    /// The images are scaled down so far that some of their text is probably unreadable.
    pub text_too_small: bool,
    /// An image is smaller than its plan, to meet a limit on bytes.
    pub shrunk_for_bytes: bool,
}

pub(in crate::media) fn fit(canvas: &Canvas, source_format: Format, recipe: &Recipe) -> Result<Fitted, FileProblem> {
    Fitter::new(&Content::new(canvas), source_format, recipe).fit()
}

pub(super) struct Fitter<'a> {
    content: &'a Content<'a>,
    recipe: &'a Recipe,
    options: EncodeOptions,
    pub plan: Plan,
}

impl<'a> Fitter<'a> {
    pub fn new(content: &'a Content<'a>, source_format: Format, recipe: &'a Recipe) -> Self {
        let accepts = |format| recipe.formats.contains(&format);
        let options = EncodeOptions {
            budget: recipe.budget,
            ceiling: recipe.max_bytes(),
            png: accepts(Format::Png) || !accepts(Format::Jpeg),
            jpeg: accepts(Format::Jpeg) || !accepts(Format::Png),
            prefers_png: source_format == Format::Svg,
        };
        Self { content, recipe, options, plan: content.plan(recipe) }
    }

    pub fn fit(&self) -> Result<Fitted, FileProblem> {
        let mut grid = self.plan.grid;
        while self.may_add_tiles(grid) {
            let needed = match self.encode_tiles(grid) {
                Ok(images) => return Ok(self.fitted(images, self.plan.scale)),
                Err(needed) => needed,
            };
            let Some(finer) = self.more_tiles(grid, needed as f64 / self.options.ceiling as f64) else { break };
            grid = finer;
        }

        let mut images = Vec::new();
        let mut least_scale = self.plan.scale;
        for tile in cuts::tiles(self.content.canvas, grid) {
            let (image, scale) = self.shrink_to_fit(tile)?;
            images.push(image);
            least_scale = least_scale.min(scale);
        }
        Ok(self.fitted(images, least_scale))
    }

    fn fitted(&self, images: Vec<EncodedImage>, scale: f64) -> Fitted {
        let text_too_small = self.content.has_unreadable_text_at(scale);
        Fitted { images, text_too_small, shrunk_for_bytes: scale < self.plan.scale }
    }

    fn may_add_tiles(&self, grid: Grid) -> bool {
        grid.can_add_tiles(self.recipe) && (self.recipe.tile_dense || layout::is_long(self.content.canvas.size))
    }

    /// Returns a finer grid for tiles that are `excess` times too long, unless scaling them down is the smaller loss.
    fn more_tiles(&self, grid: Grid, excess: f64) -> Option<Grid> {
        let size = self.content.canvas.size;
        // The length of a file is about proportional to its area.
        let shrinkage = excess.sqrt();
        let loses_text =
            shrinkage >= layout::MIN_TILING_GAIN && self.content.has_small_text_at(self.plan.scale / shrinkage);
        grid.finer_for_page(size, self.recipe).or_else(|| {
            (self.recipe.tile_dense && loses_text).then(|| grid.multiplied(excess, size, self.recipe)).flatten()
        })
    }

    /// The error is about the length of the first tile that does not fit.
    fn encode_tiles(&self, grid: Grid) -> Result<Vec<EncodedImage>, usize> {
        let tiles = cuts::tiles(self.content.canvas, grid);
        tiles.into_iter().map(|tile| self.encode(tile, self.plan.scale, self.options)).collect()
    }

    /// Returns the image with its scale.
    fn shrink_to_fit(&self, tile: Region) -> Result<(EncodedImage, f64), FileProblem> {
        let mut scale = self.plan.scale;
        let mut options = self.options;
        while f64::from(tile.size().long()) * scale >= 0.5 {
            match self.encode(tile, scale, options) {
                Ok(image) => return Ok((image, scale)),
                // The length of a file falls at best in proportion to the area. The steps are small, so that they do
                // not overshoot.
                Err(needed) => scale *= (0.96 * (options.ceiling as f64 / needed as f64).sqrt()).clamp(0.6, 0.92),
            }
            options.budget = options.ceiling;
        }
        // The budget is less than a file's headers.
        Err(FileProblem::TooCostly)
    }

    /// The error is about the length that this scale would need.
    fn encode(&self, tile: Region, scale: f64, options: EncodeOptions) -> Result<EncodedImage, usize> {
        let whole = self.content.canvas;
        let size = layout::scaled(tile.size(), scale, &self.recipe.bounds);
        let padded = layout::padded(size, &self.recipe.bounds);
        let canvas = if tile.size() == whole.size && size == tile.size() && padded == size {
            Cow::Borrowed(whole)
        } else {
            Cow::Owned(resize::resize(whole, tile, size).pad(padded))
        };
        let place = (tile.size() != whole.size || padded != size).then_some(Place {
            region: tile,
            whole: whole.size,
            shown: size,
        });
        Ok(EncodedImage { place, ..encode::encode(&canvas, options)? })
    }
}
