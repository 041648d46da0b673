//! The errors of `vision_analyze`. The model reads them, so each says how to correct the call. None of them quotes a
//! file's content or a URL.

use std::{fmt, io, path::PathBuf};

use crate::{
    domain::{
        attachment::FileProblem,
        digest::Handle,
        document::Unit,
        note::{OmitReason, file_reason},
        recording::{RecordingProblem, Time},
    },
    services::{describe::VisionError, http::FetchError},
};

const REGION_HINT: &str = "region is [x1, y1, x2, y2] in pixels of the received image, with x1 < x2 and y1 < y2";

#[derive(Debug)]
pub enum ToolError {
    BadImageUrl,
    BadRegion,
    BadPages,
    /// The document has only this many pages, slides or parts.
    NoSuchPage(u32, Unit),
    RegionNeedsPdfPage,
    /// The document has only this many pictures.
    NoSuchPicture(u32),
    /// The file is plain text, but its name is not that of a document.
    NotADocument,
    BadDocument(OmitReason),
    BadTime,
    /// The recording ends earlier. This holds its length, if that is known.
    NoSuchTime(Option<Time>),
    RegionNeedsTime,
    BadRecording(RecordingProblem),
    UnknownHandle(Handle),
    /// Handles cannot work, because the store is `memory` or keeps no originals.
    NoOriginals,
    /// The file is missing, or lies outside these allowed folders.
    NoSuchFile(Vec<PathBuf>),
    NotAFile,
    Unreadable(io::Error),
    FetchFailed(FetchError),
    Unusable(OmitReason),
    /// Neither a vision model nor OCR gave any text. This holds the vision model's error, if one was asked.
    NoDescription(Option<VisionError>),
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BadImageUrl => f.write_str(
                "image_url must be a handle from an [image ...] or [document ...] note, a local path, or a file:, data: or http(s) URL.",
            ),
            Self::BadRegion => write!(f, "The region cannot be read: {REGION_HINT}. Leave it out for the whole image."),
            Self::BadPages => f.write_str("pages must be a number, a range or a list, such as 3, 5-9 or 1,4-6. The first page is 1."),
            Self::NoSuchPage(count, unit) => write!(f, "The document has only {count} {}(s).", unit.name()),
            Self::NoSuchPicture(count) => write!(f, "The document has only {count} picture(s). Leave out picture to read its text."),
            Self::RegionNeedsPdfPage => f.write_str("A region of a document needs a picture, or exactly one page of a PDF in pages."),
            Self::NotADocument => f.write_str("The file is text, not an image or a document. Read it with another tool."),
            Self::BadDocument(reason) => write!(f, "The document cannot be read: {}.", file_reason(reason)),
            Self::BadTime => f.write_str("time must be seconds, m:ss or h:mm:ss, such as 65.2 or 1:05.2."),
            Self::NoSuchTime(Some(length)) => write!(f, "The recording has no frame at that time. Its length is {length}."),
            Self::NoSuchTime(None) => f.write_str("The recording ends before that time."),
            Self::RegionNeedsTime => f.write_str("A region of a recording needs a time."),
            Self::BadRecording(problem) => write!(f, "The recording cannot be shown: {}.", file_reason(&(*problem).into())),
            Self::UnknownHandle(handle) => write!(
                f,
                "No image or document is stored as {handle}. Copy the handle exactly from its note, or give the file's path. \
                 An original is kept for vision.keep_originals, in a store that the proxy and this server must share."
            ),
            Self::NoOriginals => f.write_str(
                "Handles do not work here, since pixgate's store is `memory` or vision.keep_originals is 0. \
                 Give the image's path or URL.",
            ),
            Self::NoSuchFile(folders) => write!(
                f,
                "There is no such file in the folders that may be read: {folders:?}. \
                 The user can allow more with analyze.allowed_folders in pixgate's config."
            ),
            Self::NotAFile => f.write_str("The path names a folder, pipe or device, not a file."),
            Self::Unreadable(error) => write!(f, "The file cannot be read: {error}."),
            Self::FetchFailed(error) => write!(f, "The URL cannot be fetched: {error}."),
            Self::Unusable(OmitReason::BadFile(FileProblem::OutsideRegion(size))) => {
                write!(f, "The region holds no pixel of the {size} image: {REGION_HINT}.")
            }
            Self::Unusable(reason) => write!(f, "There is no image to show: {reason}."),
            Self::NoDescription(Some(error)) => write!(f, "The vision model gave no answer: {error}."),
            Self::NoDescription(None) => f.write_str(
                "pixgate is in text mode, and has neither a vision model nor working OCR. \
                 The user can set auxiliary.vision in its config, or install tesseract.",
            ),
        }
    }
}

impl From<OmitReason> for ToolError {
    fn from(reason: OmitReason) -> Self {
        Self::Unusable(reason)
    }
}

impl From<RecordingProblem> for ToolError {
    fn from(problem: RecordingProblem) -> Self {
        Self::BadRecording(problem)
    }
}
