//! Decisions that need no effects: the rules for a model, the recipe for an image, and what the history keeps.

pub mod history;
mod rules;

pub use rules::{Mode, ModelRule, Policy, Rules, Unsupported, Vision};

use crate::{picture::Recipe, profile::Profile};

/// Below this, nothing worth sending fits, so a provider's limit is taken to be a mistake.
const SMALLEST_BUDGET: usize = 4096;

/// What one image's place in the conversation asks of its recipe.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Needs {
    pub keep_dimensions: bool,
    /// Its position holds one picture at most.
    pub single: bool,
    pub reencode: bool,
}

/// Nothing here depends on the other images of a request, or adding one would change the past.
pub fn recipe(vision: &Vision, profile: &Profile, needs: Needs) -> Recipe {
    // One image, with all its tiles, must leave room in a request for some text.
    let room = profile.max_request_bytes / 4 * 3;
    let mut bounds = profile.bounds;
    bounds.max_bytes = bounds.max_bytes.min(room).max(SMALLEST_BUDGET);
    let budget = vision.budget().min(bounds.max_bytes);
    let tiles = if needs.keep_dimensions || needs.single { 1 } else { profile.max_images.min(room / budget) };
    Recipe {
        formats: profile.formats.clone(),
        animation: profile.animation,
        convert: vision.unsupported_formats == Unsupported::Convert,
        budget,
        max_edge: vision.max_edge_pixels.get().min(bounds.max_edge),
        max_tiles: vision.max_tiles.get().min(tiles.try_into().unwrap_or(u32::MAX)).max(1),
        tile_dense: vision.tile_dense,
        keep_dimensions: needs.keep_dimensions,
        reencode: needs.reencode,
        region: None,
        bounds,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Limits, Upstream};

    fn recipe_for(embed_target_bytes: i64, limits: &Limits) -> Recipe {
        let profile = Upstream::new("up", "http://host".parse().unwrap()).profile(limits);
        recipe(&Vision { embed_target_bytes, ..Vision::default() }, &profile, Needs::default())
    }

    #[test]
    fn the_budget_is_clamped() {
        let budgets = [-1, 100_000, 1 << 40].map(|setting| recipe_for(setting, &Limits::default()).budget);
        assert_eq!(budgets, [64 << 10, 100_000, 4 << 20]);
    }

    #[test]
    fn an_image_with_all_its_tiles_fits_a_request() {
        assert_eq!(recipe_for(0, &Limits { max_images: Some(2), ..Limits::default() }).max_tiles, 2);
        let small = recipe_for(1 << 20, &Limits { max_request_bytes: Some(400_000), ..Limits::default() });
        assert_eq!((small.budget, small.max_tiles), (300_000, 1));
    }
}
