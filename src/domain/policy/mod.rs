//! Pure decisions: the settings for a model, the recipe for an image, and which images the history keeps.

mod excerpt;
pub mod files;
pub mod history;
pub mod image_warnings;
pub mod screenshots;
mod settings;
pub mod source_files;

pub use excerpt::{Excerpt, ExcerptPage, start_in_context};
pub use settings::{
    DocumentSettings, FileOverrides, ImageSettings, Mode, ModelOverride, ModelSettings, Policy, Unsupported,
};

use crate::domain::{attachment::Recipe, provider::Profile};

/// No useful image fits in fewer bytes than this, so a lower limit is taken to be a mistake.
const MIN_BUDGET: usize = 4096;

/// What an image's position in the conversation requires of its recipe.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SlotNeeds {
    pub keep_dimensions: bool,
    /// Its position holds one image at most.
    pub single: bool,
    pub reencode: bool,
}

/// Builds the recipe for one image. It must not depend on the request's other images, or a new image would change the
/// earlier ones and break the prompt cache.
pub fn recipe(vision: &ImageSettings, profile: &Profile, needs: SlotNeeds) -> Recipe {
    // One image, with all its tiles, must leave room in a request for some text.
    let max_total_bytes = profile.max_request_bytes / 4 * 3;
    let mut bounds = profile.bounds;
    bounds.max_bytes = bounds.max_bytes.min(max_total_bytes).max(MIN_BUDGET);
    let budget = vision.budget().min(bounds.max_bytes);
    let tiles =
        if needs.keep_dimensions || needs.single { 1 } else { profile.max_images.min(max_total_bytes / budget) };
    // An edge that the user has set is a cap, and a screenshot that keeps its dimensions is never enlarged.
    let useful_size = if vision.max_edge_pixels.is_some() || needs.keep_dimensions { None } else { vision.useful_size };
    let max_tiles = vision.max_tiles.get().min(tiles.try_into().unwrap_or(u32::MAX)).max(1);
    let ceiling = vision
        .ceiling()
        .map(|ceiling| ceiling.min(max_total_bytes / max_tiles as usize).clamp(budget, bounds.max_bytes));
    Recipe {
        formats: profile.formats.clone(),
        animation: profile.animation,
        convert: vision.unsupported_formats == Unsupported::Convert,
        budget,
        ceiling,
        max_edge: vision.edge().min(bounds.max_edge),
        max_tiles,
        tile_dense: vision.tile_dense,
        keep_dimensions: needs.keep_dimensions,
        reencode: needs.reencode,
        region: None,
        bounds,
        useful_size,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::provider::{LimitOverrides, Upstream};

    fn recipe_for(embed_target_bytes: Option<i64>, limits: &LimitOverrides) -> Recipe {
        let profile = Upstream::new("up", "http://host".parse().unwrap()).profile(limits);
        recipe(&ImageSettings { embed_target_bytes, ..ImageSettings::default() }, &profile, SlotNeeds::default())
    }

    #[test]
    fn only_the_default_budget_gives_way_and_only_as_far_as_the_provider_allows() {
        let unlimited = LimitOverrides::default();
        assert_eq!(recipe_for(None, &unlimited).max_bytes(), 1 << 20);
        assert_eq!(recipe_for(Some(256 << 10), &unlimited).max_bytes(), 256 << 10);
        let small_images = LimitOverrides { max_image_bytes: Some(300_000), ..LimitOverrides::default() };
        assert_eq!(recipe_for(None, &small_images).max_bytes(), 300_000);
        let small_requests = LimitOverrides { max_request_bytes: Some(4_000_000), ..LimitOverrides::default() };
        assert_eq!(recipe_for(None, &small_requests).max_bytes(), 500_000);
    }

    #[test]
    fn the_budget_is_clamped() {
        let budgets =
            [-1, 100_000, 1 << 40].map(|setting| recipe_for(Some(setting), &LimitOverrides::default()).budget);
        assert_eq!(budgets, [64 << 10, 100_000, 4 << 20]);
    }

    #[test]
    fn an_image_with_all_its_tiles_fits_a_request() {
        assert_eq!(recipe_for(None, &LimitOverrides { max_images: Some(2), ..LimitOverrides::default() }).max_tiles, 2);
        let small = recipe_for(
            Some(1 << 20),
            &LimitOverrides { max_request_bytes: Some(400_000), ..LimitOverrides::default() },
        );
        assert_eq!((small.budget, small.max_tiles), (300_000, 1));
    }
}
