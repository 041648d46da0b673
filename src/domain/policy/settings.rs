//! The user's settings for attachments, in general and for each model.

use std::{
    collections::BTreeMap,
    num::{NonZeroU32, NonZeroUsize},
};

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::{
    domain::{attachment::UsefulSize, provider::ModelFamily},
    util::duration::ConfigDuration,
};

const DEFAULT_BUDGET: usize = 256 << 10;
/// The default budget gives way as far as this to keep an image above the quality floor.
const DEFAULT_CEILING: usize = 1 << 20;
const BUDGET_RANGE: (i64, i64) = (64 << 10, 4 << 20);

/// Most models use no more than this of an image's long side, and ordinary text is readable at it.
const DEFAULT_EDGE: u32 = 1568;

/// Image models write no larger images than this.
const EDITING_EDGE: u32 = 4096;

/// Without a limit, subagents tend to load the same image over and over.
const SUBAGENT_CALLS_PER_IMAGE: u32 = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Auto,
    /// The model always gets images.
    Native,
    /// The model always gets text in place of images.
    Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unsupported {
    Convert,
    Omit,
}

/// The config's `vision` section; `config.example.yaml` explains each key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ImageSettings {
    pub embed_target_bytes: Option<i64>,
    pub max_calls_per_image: Option<u32>,
    pub replay_recent_images: Option<u32>,
    pub max_edge_pixels: Option<NonZeroU32>,
    pub max_tiles: NonZeroU32,
    pub tile_dense: bool,
    pub keep_dimensions: Vec<String>,
    pub lift_tool_strings: bool,
    pub keep_originals: ConfigDuration,
    pub unsupported_formats: Unsupported,
    /// This is not a config key. [`Policy::for_model`] takes it from the model's family.
    #[serde(skip)]
    pub useful_size: Option<UsefulSize>,
}

impl Default for ImageSettings {
    fn default() -> Self {
        Self {
            embed_target_bytes: None,
            max_calls_per_image: None,
            replay_recent_images: None,
            max_edge_pixels: None,
            max_tiles: const { NonZeroU32::new(6).unwrap() },
            tile_dense: true,
            keep_dimensions: Vec::new(),
            lift_tool_strings: true,
            keep_originals: ConfigDuration::seconds(24 * 3600),
            unsupported_formats: Unsupported::Convert,
            useful_size: None,
        }
    }
}

impl ImageSettings {
    pub fn budget(&self) -> usize {
        self.embed_target_bytes.map_or(DEFAULT_BUDGET, |bytes| bytes.clamp(BUDGET_RANGE.0, BUDGET_RANGE.1) as usize)
    }

    /// How far an image may exceed the budget. One that the user has set is a cap.
    pub fn ceiling(&self) -> Option<usize> {
        self.embed_target_bytes.is_none().then_some(DEFAULT_CEILING)
    }

    pub fn edge(&self) -> u32 {
        self.max_edge_pixels.map_or(DEFAULT_EDGE, NonZeroU32::get)
    }

    /// The settings for the source of an edit, whose every pixel and whose transparency end up in the result. A budget
    /// or an edge that the user has set stays.
    #[must_use]
    pub fn for_editing(self) -> Self {
        Self {
            embed_target_bytes: self.embed_target_bytes.or(Some(BUDGET_RANGE.1)),
            max_edge_pixels: self.max_edge_pixels.or(NonZeroU32::new(EDITING_EDGE)),
            max_tiles: NonZeroU32::MIN,
            ..self
        }
    }

    pub fn calls_per_image(&self, subagent: bool) -> Option<u32> {
        match self.max_calls_per_image {
            Some(0) => None,
            None if subagent => Some(SUBAGENT_CALLS_PER_IMAGE),
            limit => limit,
        }
    }
}

/// The config's `documents` section. Both limits apply to one converted document.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DocumentSettings {
    pub max_characters: NonZeroUsize,
    pub max_page_images: u32,
}

impl Default for DocumentSettings {
    fn default() -> Self {
        Self { max_characters: const { NonZeroUsize::new(200_000).unwrap() }, max_page_images: 20 }
    }
}

/// Which files the config says that a model takes. `None` leaves it open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FileOverrides {
    pub pdf: Option<bool>,
    /// This covers every document that is no PDF.
    pub office: Option<bool>,
    pub audio: Option<bool>,
    pub video: Option<bool>,
}

/// One entry of the config's `models` section.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelOverride {
    pub enabled: Option<bool>,
    pub supports_vision: Option<bool>,
    pub supports_pdf: Option<bool>,
    pub supports_office: Option<bool>,
    pub supports_audio: Option<bool>,
    pub supports_video: Option<bool>,
    pub max_characters: Option<NonZeroUsize>,
    pub max_page_images: Option<u32>,
    pub image_input_mode: Option<Mode>,
    pub embed_target_bytes: Option<i64>,
    pub max_calls_per_image: Option<u32>,
    pub replay_recent_images: Option<u32>,
    pub max_edge_pixels: Option<NonZeroU32>,
    pub max_tiles: Option<NonZeroU32>,
    pub tile_dense: Option<bool>,
    pub keep_dimensions: Option<Vec<String>>,
    pub lift_tool_strings: Option<bool>,
    pub keep_originals: Option<ConfigDuration>,
    pub unsupported_formats: Option<Unsupported>,
}

/// The settings for one model, after its overrides have been applied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModelSettings {
    pub enabled: bool,
    pub supports_vision: Option<bool>,
    pub mode: Mode,
    pub vision: ImageSettings,
    pub files: FileOverrides,
    pub documents: DocumentSettings,
}

impl ModelSettings {
    /// Whether the model gets images. Returns `None` if the config leaves that open.
    pub fn sees(&self) -> Option<bool> {
        match self.mode {
            Mode::Auto => self.supports_vision,
            Mode::Native => Some(true),
            Mode::Text => Some(false),
        }
    }

    fn overridden(self, entry: &ModelOverride) -> Self {
        let vision = self.vision;
        let entry = entry.clone();
        Self {
            enabled: entry.enabled.unwrap_or(self.enabled),
            supports_vision: entry.supports_vision.or(self.supports_vision),
            mode: entry.image_input_mode.unwrap_or(self.mode),
            files: FileOverrides {
                pdf: entry.supports_pdf.or(self.files.pdf),
                office: entry.supports_office.or(self.files.office),
                audio: entry.supports_audio.or(self.files.audio),
                video: entry.supports_video.or(self.files.video),
            },
            documents: DocumentSettings {
                max_characters: entry.max_characters.unwrap_or(self.documents.max_characters),
                max_page_images: entry.max_page_images.unwrap_or(self.documents.max_page_images),
            },
            vision: ImageSettings {
                embed_target_bytes: entry.embed_target_bytes.or(vision.embed_target_bytes),
                max_calls_per_image: entry.max_calls_per_image.or(vision.max_calls_per_image),
                replay_recent_images: entry.replay_recent_images.or(vision.replay_recent_images),
                max_edge_pixels: entry.max_edge_pixels.or(vision.max_edge_pixels),
                max_tiles: entry.max_tiles.unwrap_or(vision.max_tiles),
                tile_dense: entry.tile_dense.unwrap_or(vision.tile_dense),
                keep_dimensions: entry.keep_dimensions.unwrap_or(vision.keep_dimensions),
                lift_tool_strings: entry.lift_tool_strings.unwrap_or(vision.lift_tool_strings),
                keep_originals: entry.keep_originals.unwrap_or(vision.keep_originals),
                unsupported_formats: entry.unsupported_formats.unwrap_or(vision.unsupported_formats),
                useful_size: vision.useful_size,
            },
        }
    }
}

pub struct Policy {
    general: ModelSettings,
    /// The overrides are sorted from the least specific glob to the most specific.
    by_model: Vec<(WildMatch, ModelOverride)>,
}

impl Policy {
    pub fn new(
        mode: Mode,
        vision: ImageSettings,
        documents: DocumentSettings,
        models: &BTreeMap<String, ModelOverride>,
    ) -> Self {
        let mut models: Vec<_> = models.iter().collect();
        models.sort_by_key(|(glob, _)| (!glob.contains(['*', '?']), glob.replace(['*', '?'], "").len()));
        Self {
            general: ModelSettings {
                enabled: true,
                supports_vision: None,
                mode,
                vision,
                files: FileOverrides::default(),
                documents,
            },
            by_model: models
                .into_iter()
                .map(|(glob, entry)| (WildMatch::new_case_insensitive(glob), entry.clone()))
                .collect(),
        }
    }

    /// Every matching entry applies, and for each key the most specific wins. A glob need not name the vendor in
    /// `vendor/model`.
    pub fn for_model(&self, model: &str) -> ModelSettings {
        let bare = model.rsplit('/').next().unwrap_or(model);
        let matching = self.by_model.iter().filter(|(glob, _)| glob.matches(model) || glob.matches(bare));
        let mut settings = matching.fold(self.general.clone(), |settings, (_, entry)| settings.overridden(entry));
        settings.vision.useful_size = ModelFamily::of(model).useful_size;
        settings
    }

    /// Skips the merge of entries when none of them turns pixgate off, because every request asks this.
    pub fn is_enabled_for(&self, model: &str) -> bool {
        self.by_model.iter().all(|(_, entry)| entry.enabled != Some(false)) || self.for_model(model).enabled
    }

    /// Whether any model has a setting that needs the whole history, which a WebSocket message does not carry.
    pub fn needs_history(&self) -> bool {
        let general = (self.general.vision.replay_recent_images, self.general.vision.max_calls_per_image);
        let by_model = self.by_model.iter().map(|(_, entry)| (entry.replay_recent_images, entry.max_calls_per_image));
        by_model.chain([general]).any(|(replay, calls)| replay.is_some() || calls.is_some_and(|calls| calls > 0))
    }

    /// Returns the longest time for which any model's settings keep an original.
    pub fn keep_originals(&self) -> ConfigDuration {
        self.by_model
            .iter()
            .filter_map(|(_, entry)| entry.keep_originals)
            .fold(self.general.vision.keep_originals, Ord::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_entry_wins_key_by_key() {
        let models = BTreeMap::from([
            (
                "deep*".to_owned(),
                ModelOverride { supports_vision: Some(false), tile_dense: Some(false), ..ModelOverride::default() },
            ),
            ("deep-flash*".to_owned(), ModelOverride { supports_vision: Some(true), ..ModelOverride::default() }),
        ]);
        let policy = Policy::new(Mode::Auto, ImageSettings::default(), DocumentSettings::default(), &models);
        let for_model = policy.for_model("vendor/Deep-Flash-2");
        assert_eq!((for_model.sees(), for_model.vision.tile_dense), (Some(true), false));
        assert_eq!(policy.for_model("deep-pro").sees(), Some(false));
        assert_eq!(policy.for_model("other").sees(), None);
    }
}
