//! One fact that a refusal has shown about a model. Each is stored by itself, with its own expiry.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Lesson, Workaround};
use crate::domain::{
    attachment::Format,
    dialect::{Dialect, Role},
    digest::Digest,
};

/// This is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    Sees(bool),
    FailsOnImages,
    NoImagesWithTools,
    /// Only `pixgate doctor` stores that a position is accepted, to overrule an older finding.
    Position {
        dialect: Dialect,
        role: Role,
        accepted: bool,
    },
    RefusedDetail(String),
    RefusedFormat(Format),
    NoAnimation,
    NoPdf,
    NoAudio,
    NoVideo,
    NoRemoteUrls,
    /// A Chat message's content has to be a string.
    NoContentLists,
    /// It refuses empty text, anything between tool results, or parts in another dialect's shape.
    StrictMessages,
    Limit(Limit, u64),
    Workaround(Digest, Workaround),
    /// This holds for one request, and is never stored.
    DropBoundThinking,
}

/// This is a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    MaxImages,
    MinEdge,
    MaxEdge,
    MaxPixels,
    MaxAspect,
    MaxImageBytes,
    MaxRequestBytes,
}

/// A finding, and what showed it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProvenFinding {
    pub finding: Finding,
    /// These are pixgate's own words. The provider's may quote the prompt, so they are never stored.
    pub evidence: String,
}

impl Finding {
    pub(super) fn apply_to(&self, lesson: &mut Lesson) {
        let limits = &mut lesson.limits;
        match *self {
            Self::Sees(sees) => {
                lesson.sees = Some(sees);
                lesson.fails_on_images &= !sees;
            }
            Self::FailsOnImages => lesson.fails_on_images = true,
            Self::NoImagesWithTools => lesson.no_images_with_tools = true,
            Self::Position { dialect, role, accepted: false } => lesson.refused_roles.push((dialect, role)),
            Self::Position { dialect, role, accepted: true } => {
                lesson.refused_roles.retain(|refused| *refused != (dialect, role));
            }
            Self::RefusedDetail(ref level) => lesson.refused_details.push(level.clone()),
            Self::RefusedFormat(format) => {
                let common = || vec![Format::Png, Format::Jpeg, Format::Gif, Format::Webp];
                limits.formats.get_or_insert_with(common).retain(|own| *own != format);
            }
            Self::NoAnimation => limits.animation = Some(false),
            Self::NoPdf => lesson.takes_pdf = Some(false),
            Self::NoAudio => lesson.takes_audio = Some(false),
            Self::NoVideo => lesson.takes_video = Some(false),
            Self::NoRemoteUrls => limits.remote_urls = Some(false),
            Self::StrictMessages => limits.strict_messages = Some(true),
            Self::NoContentLists => lesson.no_content_lists = true,
            Self::Limit(Limit::MaxImages, limit) => limits.max_images = limit.try_into().ok(),
            Self::Limit(Limit::MinEdge, limit) => limits.min_edge = limit.try_into().ok(),
            Self::Limit(Limit::MaxEdge, limit) => limits.max_edge = limit.try_into().ok(),
            Self::Limit(Limit::MaxPixels, limit) => limits.max_pixels = Some(limit),
            Self::Limit(Limit::MaxAspect, limit) => limits.max_aspect = limit.try_into().ok(),
            Self::Limit(Limit::MaxImageBytes, limit) => limits.max_image_bytes = limit.try_into().ok(),
            Self::Limit(Limit::MaxRequestBytes, limit) => limits.max_request_bytes = limit.try_into().ok(),
            Self::Workaround(id, workaround) => _ = lesson.workarounds.insert(id, workaround),
            Self::DropBoundThinking => lesson.drop_bound_thinking = true,
        }
    }

    /// The finding with a fixed value in place of its own. One finding replaces another that has the same subject.
    pub fn subject(&self) -> Self {
        match *self {
            Self::Sees(_) => Self::Sees(false),
            Self::Position { dialect, role, .. } => Self::Position { dialect, role, accepted: false },
            Self::Limit(limit, _) => Self::Limit(limit, 0),
            Self::Workaround(id, _) => Self::Workaround(id, Workaround::Omit),
            _ => self.clone(),
        }
    }

    /// Whether it is a maximum so low that a fault is likelier than a real limit.
    pub fn is_implausible(&self) -> bool {
        match *self {
            Self::Limit(Limit::MaxEdge, edge) => edge < 512,
            Self::Limit(Limit::MaxPixels, pixels) => pixels < 512 * 512,
            Self::Limit(Limit::MaxImageBytes | Limit::MaxRequestBytes, bytes) => bytes < 32 << 10,
            _ => false,
        }
    }

    /// The kind of refusal that the finding answers, as the report and the metrics name it.
    pub fn cause(&self) -> &'static str {
        match self {
            Self::Sees(_) | Self::NoImagesWithTools | Self::NoContentLists => "text_only",
            Self::FailsOnImages => "server_error",
            Self::Position { .. } | Self::Workaround(_, Workaround::Move) => "position",
            Self::RefusedDetail(_) => "detail",
            Self::RefusedFormat(_) | Self::NoAnimation | Self::NoPdf | Self::NoAudio | Self::NoVideo => "format",
            Self::NoRemoteUrls => "url",
            Self::StrictMessages => "message",
            Self::Limit(Limit::MaxImages, _) | Self::Workaround(_, Workaround::Drop | Workaround::NoExpansion) => {
                "count"
            }
            Self::Limit(Limit::MinEdge, _) => "too_small",
            Self::Limit(Limit::MaxEdge | Limit::MaxPixels, _) => "pixels",
            Self::Limit(Limit::MaxAspect, _) => "aspect",
            Self::Limit(Limit::MaxImageBytes, _) => "bytes",
            Self::Limit(Limit::MaxRequestBytes, _) => "request_size",
            Self::Workaround(_, Workaround::Withhold) => "policy",
            Self::Workaround(..) => "corrupt",
            Self::DropBoundThinking => "drop_block",
        }
    }
}

impl Limit {
    /// Its key in the config.
    fn name(self) -> &'static str {
        match self {
            Self::MaxImages => "max_images",
            Self::MinEdge => "min_edge",
            Self::MaxEdge => "max_edge",
            Self::MaxPixels => "max_pixels",
            Self::MaxAspect => "max_aspect",
            Self::MaxImageBytes => "max_image_bytes",
            Self::MaxRequestBytes => "max_request_bytes",
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sees(true) => f.write_str("sees images"),
            Self::Sees(false) => f.write_str("text-only"),
            Self::FailsOnImages => f.write_str("answers images with server_error"),
            Self::NoImagesWithTools => f.write_str("takes no images together with tools"),
            Self::Position { dialect, role, accepted } => {
                let images = if *accepted { "images" } else { "no images" };
                write!(f, "takes {images} in {} messages of the {dialect} dialect", role_name(*role))
            }
            Self::RefusedDetail(level) => write!(f, "refuses detail: {}", level.escape_debug()),
            Self::RefusedFormat(format) => write!(f, "refuses {}", format.mime()),
            Self::NoAnimation => f.write_str("animation false"),
            Self::NoPdf => f.write_str("takes no PDF"),
            Self::NoAudio => f.write_str("takes no sound"),
            Self::NoVideo => f.write_str("takes no video"),
            Self::NoRemoteUrls => f.write_str("remote_urls false"),
            Self::StrictMessages => f.write_str("strict_messages true"),
            Self::NoContentLists => f.write_str("takes a message's text only as one string"),
            Self::Limit(limit, value) => write!(f, "{} {value}", limit.name()),
            // A finding does not tell an image from a document, so the handle is shown without `img_` or `doc_`.
            Self::Workaround(id, workaround) => write!(f, "attachment {:016x} is {workaround}", id.handle().number()),
            Self::DropBoundThinking => f.write_str("bound thinking blocks are dropped"),
        }
    }
}

fn role_name(role: Role) -> &'static str {
    match role {
        Role::System => "system",
        Role::User => "user",
        Role::Model => "assistant",
        Role::Tool => "tool",
    }
}
