//! Tells what a rendition lacks of its image, and finds the settings that stood in the way.

use std::num::NonZeroU32;

use super::{ImageSettings, SlotNeeds, recipe};
use crate::domain::{
    attachment::{ImageInfo, Recipe, Rendition, Shown, Size},
    note,
    provider::Profile,
    warning::{Setting, Warning},
};

pub fn warnings(rendition: &Rendition, vision: &ImageSettings, profile: &Profile, needs: SlotNeeds) -> Vec<Warning> {
    let (source, images, undrawn_text) = match rendition {
        Rendition::Redrawn { source, images, undrawn_text } => (*source, images, undrawn_text),
        Rendition::Transcribed(_) => return vec![Warning::SvgNotDrawn],
        Rendition::Kept(_) | Rendition::Omitted(_) => return Vec::new(),
    };
    let limits = Limits { vision, profile, needs };
    let mut warnings = Vec::new();
    let mut has_pages = false;
    if let Some(Shown::Pages { total }) = source.shown {
        has_pages = true;
        if images.len() < total as usize {
            let settings =
                Vec::from_iter(limits.on_tiles().filter(|_| images.len() >= vision.max_tiles.get() as usize));
            warnings.push(Warning::ImagePagesLeftOut { sent: images.len(), total, settings });
        }
    }
    if source.text_too_small || source.shrunk_for_bytes {
        let settings = if source.shrunk_for_bytes {
            Vec::from_iter(limits.on_bytes())
        } else if let Some(edge) = images.first().and_then(|image| limits.on_edge(image.size)) {
            vec![edge]
        } else if has_pages {
            Vec::new()
        } else {
            limits.on_tiling(images.len())
        };
        warnings.push(if source.text_too_small {
            Warning::TextTooSmall(settings)
        } else {
            Warning::ShrunkForBytes(settings)
        });
    }
    let without_pages = ImageInfo { more_frames: source.more_frames && !has_pages, ..source };
    warnings.extend(note::gaps(without_pages, images.len(), undrawn_text.is_some()).map(Warning::Gaps));
    warnings.extend(source.is_incomplete.then_some(Warning::Incomplete));
    warnings
}

/// A setting stands in the way only if raising it would change the recipe.
struct Limits<'a> {
    vision: &'a ImageSettings,
    profile: &'a Profile,
    needs: SlotNeeds,
}

impl Limits<'_> {
    fn on_bytes(&self) -> Option<Setting> {
        let raised = self.recipe_with(|vision| vision.embed_target_bytes = Some(i64::MAX));
        (raised.max_bytes() > self.recipe().max_bytes()).then_some(Setting::EmbedTargetBytes)
    }

    /// Only an edge that the user has set is named, and only if the model would use a larger image than it was `sent`.
    fn on_edge(&self, sent: Size) -> Option<Setting> {
        let raised = self.recipe_with(|vision| vision.max_edge_pixels = Some(NonZeroU32::MAX));
        let would_be_used = self.vision.useful_size.is_none_or(|useful| useful.scale(sent.scaled(1.1)) >= 1.0);
        (self.vision.max_edge_pixels.is_some() && raised.edge() > self.recipe().edge() && would_be_used)
            .then_some(Setting::MaxEdgePixels)
    }

    fn on_tiles(&self) -> Option<Setting> {
        let raised = self.recipe_with(|vision| vision.max_tiles = NonZeroU32::MAX);
        (raised.max_tiles > self.recipe().max_tiles).then_some(Setting::MaxTiles)
    }

    fn on_tiling(&self, tiles: usize) -> Vec<Setting> {
        let max_tiles = self.recipe().max_tiles as usize;
        // A grid that uses half of its tiles or fewer could have been finer.
        let more_tiles = self.on_tiles().filter(|_| tiles * 2 > max_tiles);
        let may_be_tiled = max_tiles > 1 || more_tiles.is_some();
        let dense = (!self.vision.tile_dense && may_be_tiled).then_some(Setting::TileDense);
        dense.into_iter().chain(more_tiles).collect()
    }

    fn recipe(&self) -> Recipe {
        recipe(self.vision, self.profile, self.needs)
    }

    fn recipe_with(&self, change: impl FnOnce(&mut ImageSettings)) -> Recipe {
        let mut vision = self.vision.clone();
        change(&mut vision);
        recipe(&vision, self.profile, self.needs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{
        attachment::{EncodedImage, Format},
        provider::{LimitOverrides, Upstream},
    };

    fn settings(
        vision: &ImageSettings,
        limits: &LimitOverrides,
        needs: SlotNeeds,
        tiles: usize,
        shrunk_for_bytes: bool,
    ) -> Vec<Setting> {
        let profile = Upstream::new("up", "http://host".parse().unwrap()).profile(limits);
        let source =
            ImageInfo { text_too_small: true, shrunk_for_bytes, ..ImageInfo::new(Format::Png, Size::new(9000, 9000)) };
        let images = vec![EncodedImage::new(Format::Png, Size::new(400, 400), Vec::new().into()); tiles];
        match &warnings(&Rendition::Redrawn { source, images, undrawn_text: None }, vision, &profile, needs)[..] {
            [Warning::TextTooSmall(settings)] => settings.clone(),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn only_a_setting_that_stands_in_the_way_is_named() {
        let (vision, limits, needs) = (ImageSettings::default(), LimitOverrides::default(), SlotNeeds::default());
        assert_eq!(settings(&vision, &limits, needs, 6, false), [Setting::MaxTiles]);
        assert_eq!(settings(&vision, &limits, needs, 1, false), []);
        assert_eq!(settings(&vision, &limits, needs, 6, true), [Setting::EmbedTargetBytes]);

        let capped = ImageSettings { max_edge_pixels: NonZeroU32::new(400), ..vision.clone() };
        assert_eq!(settings(&capped, &limits, needs, 1, false), [Setting::MaxEdgePixels]);
        let untiled = ImageSettings { tile_dense: false, ..vision.clone() };
        assert_eq!(settings(&untiled, &limits, needs, 1, false), [Setting::TileDense]);
        assert_eq!(settings(&untiled, &limits, SlotNeeds { single: true, ..needs }, 1, false), []);
        assert_eq!(settings(&capped, &limits, SlotNeeds { keep_dimensions: true, ..needs }, 1, false), []);

        let strict = LimitOverrides { max_images: Some(2), max_image_bytes: Some(100_000), ..limits };
        assert_eq!(settings(&vision, &strict, needs, 2, false), []);
        assert_eq!(settings(&vision, &strict, needs, 2, true), []);
    }
}
