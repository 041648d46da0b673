//! The result of rendering an image. A bad image is a value here, not an error.

use std::ops::Not;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Format, Region, Size, Undrawn};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rendition {
    /// The file decodes and meets the recipe as it is.
    Kept(ImageInfo),
    /// The file was replaced by one new image, by overlapping tiles in reading order, or by an image of each page.
    Redrawn {
        source: ImageInfo,
        images: Vec<EncodedImage>,
        /// The text of an SVG, if some of it could not be drawn.
        undrawn_text: Option<String>,
    },
    /// The file is an SVG that could not be drawn. This is its text, or else the start of its source.
    Transcribed(String),
    Omitted(FileProblem),
}

impl Rendition {
    /// The new images, if any.
    pub fn images(&self) -> &[EncodedImage] {
        match self {
            Self::Redrawn { images, .. } => images,
            Self::Kept(_) | Self::Transcribed(_) | Self::Omitted(_) => &[],
        }
    }
}

/// What rendering found out about the original, and how much of it the new images show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImageInfo {
    pub format: Format,
    /// The size after any rotation that the file asks for.
    pub size: Size,
    /// The file has more than one frame or page.
    pub more_frames: bool,
    /// Which of the frames or pages the new images show. `None` means the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shown: Option<Shown>,
    /// The new images are scaled down so far that some of the original's text is probably unreadable.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub text_too_small: bool,
    /// The new images are smaller than the model could use, because of a limit on bytes.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub shrunk_for_bytes: bool,
    /// The file is damaged, and a small part of the new images may be blank or wrong.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_incomplete: bool,
    /// What the image of an SVG lacks.
    #[serde(default, skip_serializing_if = "Undrawn::is_empty")]
    pub undrawn: Undrawn,
}

impl ImageInfo {
    /// Describes a still image that is shown in full.
    pub fn new(format: Format, size: Size) -> Self {
        Self {
            format,
            size,
            more_frames: false,
            shown: None,
            text_too_small: false,
            shrunk_for_bytes: false,
            is_incomplete: false,
            undrawn: Undrawn::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shown {
    /// The frame of an animation that has the most content, counted from 1.
    Frame(u32),
    /// Each new image is one page, starting with the first. There may be fewer images than the file's `total` pages.
    Pages { total: u32 },
}

/// An encoded PNG or JPEG.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EncodedImage {
    pub format: Format,
    pub size: Size,
    /// Only a tile or a padded image has this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<Place>,
    /// The file's bytes. The worker and the store keep them after the JSON, not in it.
    #[serde(skip)]
    pub data: Bytes,
}

/// What an image shows of the picture that it was made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub region: Region,
    /// The size of the whole picture in the pixels of `region`, which may not be those of the original.
    pub whole: Size,
    /// The size that the region has in the image. Any more to the right and below is padding.
    pub shown: Size,
}

impl EncodedImage {
    pub fn new(format: Format, size: Size, data: Bytes) -> Self {
        Self { format, size, place: None, data }
    }

    /// The length of its `data:` URL.
    pub fn embedded_len(&self) -> usize {
        self.format.embedded_len(self.data.len())
    }
}

/// Why there is no image to send.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileProblem {
    Empty,
    /// The base64 has a character that is in no alphabet. Tools that mask secrets or truncate output cause this.
    BadEncoding,
    /// The file is truncated or corrupt.
    Damaged,
    NotAnImage(ActualType),
    /// This build cannot decode the type, or was told not to convert it. The value is the media type, if the bytes show
    /// it.
    Unsupported(Option<String>),
    /// It would take more memory or processor time than one image is given.
    TooCostly,
    /// The decoder failed without proving damage, for example on a feature that it lacks.
    Undecodable,
    /// The recipe's region lies outside an image of this size.
    OutsideRegion(Size),
}

impl FileProblem {
    pub fn unsupported(mime: &str) -> Self {
        Self::Unsupported(Some(mime.to_owned()))
    }
}

/// The real type of a file that was sent as an image and is not one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ActualType {
    GitLfsPointer,
    Html,
    Pdf,
    Text,
    /// The bytes are of no type that we recognize.
    Unknown,
}
