//! Tells the user why an attachment reached the model in part or in a poor form, and which setting would help.

use std::{fmt, ops::RangeInclusive};

use serde::{Serialize, Serializer};

use super::document::{LeftOut, Unit};

/// A list of settings holds only those that would help this attachment, and may be empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Warning {
    TextTooSmall(Vec<Setting>),
    ShrunkForBytes(Vec<Setting>),
    /// The string is what the model was told that its image lacks.
    Gaps(String),
    Incomplete,
    ImagePagesLeftOut {
        sent: usize,
        total: u32,
        settings: Vec<Setting>,
    },
    SvgNotDrawn,
    NoVisionModel,
    /// The string is the cause in pixgate's own words.
    DescriberFailed(String),
    DescriberTimedOut,
    TooManyToDescribe,
    OcrFailed,
    OcrTimedOut,
    OcrFoundNothing,
    OnlyOcrText,
    PagesLeftOut {
        unit: Unit,
        numbers: RangeInclusive<u32>,
        total: u32,
        settings: Vec<Setting>,
    },
    PageCutShort(Unit, Vec<Setting>),
    PageImagesLeftOut(Vec<u32>, Vec<Setting>),
    PicturesLeftOut(RangeInclusive<u32>, Vec<Setting>),
    PagesUnread(Unit, Vec<u32>),
    TextLacks(Vec<LeftOut>),
    FramesLeftOut(Vec<Setting>),
    /// The string is the reason.
    NoFrames(String),
    /// The string is the reason.
    NoTranscript(String),
    TranscriptCutShort(Vec<Setting>),
}

/// It displays as what to do with the setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    EmbedTargetBytes,
    MaxEdgePixels,
    MaxTiles,
    TileDense,
    MaxCharacters,
    MaxPageImages,
    MaxFrames,
}

// These say why no setting helps.
const IMAGE_LIMIT: &str = "No setting changes that for this image, but the model can zoom in with `pixgate mcp`.";
const PROVIDER_LIMIT: &str = "The provider takes no more.";
const CONTEXT_LIMIT: &str = "More would not fit in half of the model's context.";

/// A longer list of pages ends with a count of the others.
const MAX_LISTED: usize = 12;

impl Warning {
    /// Whether the model lacks some of the content, rather than having all of it in a poorer form.
    pub fn is_loss(&self) -> bool {
        match self {
            Self::TextTooSmall(_) | Self::ShrunkForBytes(_) | Self::Gaps(_) | Self::Incomplete => false,
            // OCR is then the best that can be had. If it fails too, that is the loss.
            Self::NoVisionModel | Self::OnlyOcrText => false,
            Self::TextLacks(parts) => parts.iter().any(|part| part.is_visible()),
            _ => true,
        }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TextTooSmall(settings) => {
                write!(f, "Some text is probably too small to read. {}", advice(settings, IMAGE_LIMIT))
            }
            Self::ShrunkForBytes(settings) => write!(
                f,
                "The image was scaled down to meet a limit on bytes, and may have lost fine detail. {}",
                advice(settings, IMAGE_LIMIT)
            ),
            Self::Gaps(gaps) => write!(f, "The model was told: {gaps}."),
            Self::Incomplete => f.write_str("The file is damaged, so a part of the image may be blank or wrong."),
            Self::ImagePagesLeftOut { sent, total, settings } => {
                write!(f, "The model got only {sent} of its {total} pages. {}", advice(settings, IMAGE_LIMIT))
            }
            Self::SvgNotDrawn => f.write_str("The SVG could not be drawn, so the model got only its text or source."),
            Self::NoVisionModel => {
                f.write_str("No vision model is known that could describe it. Name one in auxiliary.vision.")
            }
            Self::DescriberFailed(cause) => {
                write!(f, "The describer failed: {cause}. Another can be named in auxiliary.vision.")
            }
            Self::DescriberTimedOut => f.write_str(
                "The describer did not answer in time, and a later turn may get its description. Raise \
                 auxiliary.vision.timeout to wait longer.",
            ),
            Self::TooManyToDescribe => f.write_str(
                "The request had more new images than may be described at once. Raise auxiliary.vision.max_images.",
            ),
            Self::OcrFailed => f.write_str("OCR failed, and the log has tesseract's error."),
            Self::OcrTimedOut => f.write_str("OCR did not finish in time, and a later turn may get its text."),
            Self::OnlyOcrText => f.write_str("The model got only the text that OCR found."),
            Self::OcrFoundNothing => f.write_str("OCR found no text, so the model got nothing of the image."),
            Self::PagesLeftOut { unit, numbers, total, settings } => {
                let numbers = range(unit.name(), numbers);
                write!(f, "The model did not get {numbers} of {total}. {}", advice(settings, CONTEXT_LIMIT))
            }
            Self::PageCutShort(unit, settings) => {
                write!(f, "The model got only the start of {} 1. {}", unit.name(), advice(settings, CONTEXT_LIMIT))
            }
            Self::PageImagesLeftOut(numbers, settings) => write!(
                f,
                "The model got no image of {}, where there is more than text. {}",
                list("page", numbers),
                advice(settings, CONTEXT_LIMIT)
            ),
            Self::PicturesLeftOut(numbers, settings) => {
                write!(f, "The model did not get {}. {}", range("picture", numbers), advice(settings, CONTEXT_LIMIT))
            }
            Self::PagesUnread(unit, numbers) => {
                write!(f, "The text of {} could not be read.", list(unit.name(), numbers))
            }
            Self::TextLacks(parts) => {
                write!(f, "The text lacks: {}.", parts.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
            }
            Self::FramesLeftOut(settings) => {
                write!(f, "More changed than the frames show. {}", advice(settings, PROVIDER_LIMIT))
            }
            Self::NoFrames(reason) => write!(f, "It has no frames: {reason}."),
            Self::NoTranscript(reason) => write!(f, "It has no transcript: {reason}."),
            Self::TranscriptCutShort(settings) => {
                write!(f, "The transcript was cut short. {}", advice(settings, CONTEXT_LIMIT))
            }
        }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::EmbedTargetBytes => "raise vision.embed_target_bytes",
            Self::MaxEdgePixels => "raise vision.max_edge_pixels",
            Self::MaxTiles => "raise vision.max_tiles",
            Self::TileDense => "turn on vision.tile_dense",
            Self::MaxCharacters => "raise documents.max_characters",
            Self::MaxPageImages => "raise documents.max_page_images",
            Self::MaxFrames => "raise recordings.max_frames",
        })
    }
}

fn advice(settings: &[Setting], otherwise: &str) -> String {
    if settings.is_empty() {
        return otherwise.to_owned();
    }
    format!("To send more, {}.", settings.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and "))
}

fn range(noun: &str, numbers: &RangeInclusive<u32>) -> String {
    match (numbers.start(), numbers.end()) {
        (first, last) if first == last => format!("{noun} {first}"),
        (first, last) => format!("{noun}s {first}-{last}"),
    }
}

fn list(noun: &str, numbers: &[u32]) -> String {
    let listed = numbers.iter().take(MAX_LISTED).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    match numbers.len() {
        1 => format!("{noun} {listed}"),
        ..=MAX_LISTED => format!("{noun}s {listed}"),
        all => format!("{noun}s {listed} and {} more", all - MAX_LISTED),
    }
}

impl Serialize for Warning {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
