//! What was done to a request. The log, the response header, metrics, the inspector and `pixgate rewrite` all print this.

use std::{fmt, sync::Arc};

use serde::Serialize;

use crate::domain::{
    attachment::{AttachmentKind, Format, PageOf, Place, Size},
    dialect::Dialect,
    digest::{Digest, Handle},
    note::OmitReason,
    warning::Warning,
};
use crate::util::text::counted;

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub dialect: Dialect,
    pub upstream: String,
    pub model: String,
    pub bytes_in: usize,
    pub bytes_out: usize,
    /// The images are in the order of the conversation. They include the images of documents' pages and of recordings' frames.
    pub images: Vec<ImageReport>,
    /// The documents, sound and video, in the order of the conversation.
    pub files: Vec<FileReport>,
    /// The causes of the refusals that pixgate answered with a retry.
    pub recovered: Vec<&'static str>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ImageReport {
    pub handle: Handle,
    /// Its place among all the images and files of the report.
    pub position: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page: Option<PageReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frame: Option<FrameReport>,
    pub verdict: Verdict,
    pub reason: Option<OmitReason>,
    /// Whether it was moved to user content, because the target takes no image where it was.
    pub moved: bool,
    /// The image was scaled down so far that some of its text is probably unreadable.
    pub text_too_small: bool,
    pub warnings: Vec<Warning>,
    pub original: ImageFacts,
    /// The images that the provider got.
    pub sent: Vec<ImageFacts>,
    /// What each of those shows of the original. The list is empty unless they are tiles or padded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub places: Vec<Place>,
    /// The note or description that the model got.
    pub text: Option<Arc<str>>,
    /// Both token counts are estimates. This one is zero if the original's size is unknown.
    pub tokens_before: u64,
    pub tokens_after: u64,
    /// The key under which the store has the images that were sent.
    pub rendition: Option<Digest>,
}

/// The page of a document that an image shows.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct PageReport {
    pub document: Handle,
    pub number: u32,
}

/// The moment of a recording that an image shows.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct FrameReport {
    pub recording: Handle,
    pub seconds: f64,
}

/// What a converted sound or video became.
#[derive(Clone, Debug, Serialize)]
pub struct RecordingReport {
    /// The length is known only of a recording that has frames.
    pub seconds: Option<f64>,
    pub frames: usize,
    pub transcript: TranscriptReport,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TranscriptReport {
    Sent,
    NoSpeech,
    NoSound,
    /// The model got the frames without a transcript, for this reason.
    Missing(String),
}

/// What was done to a document, sound or video.
#[derive(Clone, Debug, Serialize)]
pub struct FileReport {
    pub handle: Handle,
    /// Its place among all the images and files of the report. The images of its pages or frames follow it.
    pub position: usize,
    /// The name may be private, so it is never logged or stored.
    pub name: Option<String>,
    pub kind: AttachmentKind,
    pub verdict: Verdict,
    pub reason: Option<String>,
    /// It became a note, and the model has not had it in an earlier turn.
    #[serde(skip)]
    pub is_lost: bool,
    pub warnings: Vec<Warning>,
    pub moved: bool,
    /// The type that the bytes show, or else the declared one.
    pub media_type: Option<String>,
    /// The length of its base64, which is zero for a URL or file id.
    pub bytes: usize,
    /// The number of its pages, slides or parts, if pixgate has counted them.
    pub pages: Option<u32>,
    /// How many of them the model got as text.
    pub pages_sent: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recording: Option<RecordingReport>,
    /// The note or the whole text that the model got.
    pub text: Option<Arc<str>>,
    /// An estimate for all of the text.
    pub tokens_after: u64,
}

/// The format and size of one image, as far as they are known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ImageFacts {
    pub format: Option<Format>,
    pub size: Option<Size>,
    /// The length of its base64.
    pub bytes: usize,
}

/// What was done to one attachment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(into = "&str")]
pub enum Verdict {
    #[default]
    Untouched,
    /// The file's bytes were kept, and its declared type, base64 or position was corrected.
    Mended,
    /// A token, URL or serialized block became the image that it stood for.
    Inlined,
    Rasterized,
    /// An image or a sound got another format, or a file became text and images.
    Converted,
    Refitted,
    Tiled,
    Described,
    /// The image was replaced by its text, which came from OCR or from an SVG's source.
    Transcribed,
    Omitted,
    /// The attachment was dropped to meet a limit.
    Dropped,
    Repeated,
}

impl Verdict {
    pub const ALL: [Self; 12] = [
        Self::Untouched,
        Self::Mended,
        Self::Inlined,
        Self::Rasterized,
        Self::Converted,
        Self::Refitted,
        Self::Tiled,
        Self::Described,
        Self::Transcribed,
        Self::Omitted,
        Self::Dropped,
        Self::Repeated,
    ];

    /// The verdicts that a document, sound or video can have.
    pub const OF_FILES: [Self; 6] =
        [Self::Untouched, Self::Mended, Self::Inlined, Self::Converted, Self::Omitted, Self::Dropped];

    pub fn of_omission(reason: &OmitReason) -> Self {
        match reason {
            OmitReason::Dropped | OmitReason::OverLimit => Self::Dropped,
            OmitReason::Repeated { .. } | OmitReason::AlreadyShown => Self::Repeated,
            _ => Self::Omitted,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Untouched => "untouched",
            Self::Mended => "mended",
            Self::Inlined => "inlined",
            Self::Rasterized => "rasterized",
            Self::Converted => "converted",
            Self::Refitted => "refitted",
            Self::Tiled => "tiled",
            Self::Described => "described",
            Self::Transcribed => "transcribed",
            Self::Omitted => "omitted",
            Self::Dropped => "dropped",
            Self::Repeated => "repeated",
        }
    }
}

impl From<Verdict> for &str {
    fn from(verdict: Verdict) -> Self {
        verdict.name()
    }
}

impl From<PageOf> for PageReport {
    fn from(page: PageOf) -> Self {
        Self { document: page.document.handle().for_document(), number: page.number }
    }
}

impl Report {
    pub fn changed(&self) -> bool {
        self.images.iter().any(|image| image.verdict != Verdict::Untouched) || self.changed_files() > 0
    }

    pub fn changed_files(&self) -> usize {
        self.files.iter().filter(|file| file.verdict != Verdict::Untouched).count()
    }

    pub fn frames(&self) -> impl Iterator<Item = &ImageReport> {
        self.images.iter().filter(|image| image.frame.is_some())
    }

    /// The recordings whose transcript the model got.
    pub fn transcribed(&self) -> impl Iterator<Item = &FileReport> {
        let is_sent = |recording: &RecordingReport| recording.transcript == TranscriptReport::Sent;
        self.files.iter().filter(move |file| file.recording.as_ref().is_some_and(is_sent))
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.images.iter().filter(|image| image.verdict == verdict).count()
    }

    /// The value of the `x-pixgate-report` header: a dictionary of integers, in the syntax of RFC 8941.
    pub fn header(&self) -> String {
        let verdicts: String = self.counts().map(|(verdict, count)| format!(", {}={count}", verdict.name())).collect();
        let mut files = String::new();
        if !self.files.is_empty() {
            files = format!(", files={}", self.files.len());
            files.extend(self.file_counts().map(|(verdict, count)| format!(", files-{}={count}", verdict.name())));
        }
        let recovered =
            if self.recovered.is_empty() { String::new() } else { format!(", recovered={}", self.recovered.len()) };
        format!(
            "images={}{verdicts}{files}{recovered}, bytes-in={}, bytes-out={}",
            self.images.len(),
            self.bytes_in,
            self.bytes_out
        )
    }

    pub fn file_counts(&self) -> impl Iterator<Item = (Verdict, usize)> {
        let count = |verdict| self.files.iter().filter(|file| file.verdict == verdict).count();
        Verdict::OF_FILES.into_iter().map(move |verdict| (verdict, count(verdict))).filter(|(_, count)| *count > 0)
    }

    pub fn counts(&self) -> impl Iterator<Item = (Verdict, usize)> {
        Verdict::ALL.into_iter().map(|verdict| (verdict, self.count(verdict))).filter(|(_, count)| *count > 0)
    }
}

/// This is the request's line in the log.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: ", self.upstream, self.model.escape_debug())?;
        let last_omitted = self.images.iter().rfind(|image| image.verdict == Verdict::Omitted);
        let last_reason = last_omitted.and_then(|image| image.reason.as_ref());
        let mut counts = Vec::new();
        for (verdict, count) in self.counts() {
            counts.push(match (verdict, last_reason) {
                (Verdict::Omitted, Some(reason)) if count == 1 => format!("1 omitted ({reason})"),
                (Verdict::Omitted, Some(reason)) => format!("{count} omitted (the last: {reason})"),
                _ => format!("{count} {}", verdict.name()),
            });
        }
        for (verdict, count) in self.file_counts() {
            let mut words = format!("{count} file{} {}", if count == 1 { "" } else { "s" }, verdict.name());
            let last = self.files.iter().rfind(|file| file.verdict == verdict);
            if let Some(reason) = last.and_then(|file| file.reason.as_ref()) {
                words = format!("{words} ({}{reason})", if count == 1 { "" } else { "the last: " });
            }
            counts.push(words);
        }
        let newest_recording = self.files.iter().rev().find_map(|file| file.recording.as_ref());
        counts.extend(newest_recording.map(|recording| format!("the newest recording as {recording}")));
        if counts.is_empty() {
            f.write_str("no images")?;
        } else {
            f.write_str(&counts.join(", "))?;
        }
        write!(f, "; {} -> {}", ByteCount(self.bytes_in as u64), ByteCount(self.bytes_out as u64))?;
        let unreadable = self.images.iter().filter(|image| image.text_too_small).count();
        if unreadable > 0 {
            write!(f, "; text may be too small to read in {unreadable}")?;
        }
        let incomplete = self.files.iter().filter(|file| file.warnings.iter().any(Warning::is_loss)).count();
        if incomplete > 0 {
            write!(f, "; a part of {} was left out", counted(incomplete as u64, "file"))?;
        }
        match self.tokens_saved() {
            0 => {}
            saved @ 1.. => write!(f, "; about {saved} tokens saved")?,
            added => write!(f, "; about {} tokens added", -added)?,
        }
        self.recovered.iter().try_for_each(|refusal| write!(f, "; retried after a refusal ({refusal})"))
    }
}

/// This is the image's line in the output of `pixgate rewrite`.
impl fmt::Display for ImageReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.page, self.frame) {
            (Some(PageReport { document, number }), _) => write!(f, "{} page {number} of {document}", self.handle)?,
            (_, Some(FrameReport { recording, seconds })) => {
                write!(f, "{} frame at {seconds} s of {recording}", self.handle)?
            }
            (None, None) => write!(f, "{} {}", self.handle, self.original)?,
        }
        write!(f, ": {}", self.verdict.name())?;
        if self.verdict != Verdict::Untouched {
            for (index, sent) in self.sent.iter().enumerate() {
                let separator = if index == 0 { " ->" } else { "," };
                write!(f, "{separator} {sent}")?;
            }
        }
        if self.text_too_small {
            f.write_str(" (some text may be too small to read)")?;
        }
        if self.moved {
            f.write_str(" (moved to user content)")?;
        }
        self.reason.iter().try_for_each(|reason| write!(f, " ({reason})"))
    }
}

/// This is the file's line in the output of `pixgate rewrite`.
impl fmt::Display for FileReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let media_type = self.media_type.as_deref().unwrap_or(self.kind.noun());
        write!(f, "{} {media_type} {}: {}", self.handle, ByteCount(self.bytes as u64), self.verdict.name())?;
        if let (Some(sent), Some(pages)) = (self.pages_sent, self.pages) {
            write!(f, " -> the text of {sent} of {pages} page(s), about {} tokens", self.tokens_after)?;
        }
        self.recording.iter().try_for_each(|recording| write!(f, " -> {recording}"))?;
        if self.moved {
            f.write_str(" (moved to user content)")?;
        }
        self.reason.iter().try_for_each(|reason| write!(f, " ({reason})"))?;
        self.warnings.iter().try_for_each(|warning| write!(f, "\n  {warning}"))
    }
}

impl fmt::Display for RecordingReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let frames = (self.frames > 0).then(|| format!("{} frame(s)", self.frames));
        let transcript = match &self.transcript {
            TranscriptReport::Sent => Some("a transcript".to_owned()),
            TranscriptReport::NoSpeech => Some("a note that it has no speech".to_owned()),
            TranscriptReport::NoSound => None,
            TranscriptReport::Missing(reason) => Some(format!("no transcript ({reason})")),
        };
        f.write_str(&frames.into_iter().chain(transcript).collect::<Vec<_>>().join(" and "))
    }
}

impl fmt::Display for ImageFacts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.format.iter().try_for_each(|format| write!(f, "{} ", format.mime()))?;
        self.size.iter().try_for_each(|size| write!(f, "{size} "))?;
        ByteCount(self.bytes as u64).fmt(f)
    }
}

/// Displays a number of bytes with a unit, such as `1.5 MB`.
pub struct ByteCount(pub u64);

impl fmt::Display for ByteCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            bytes @ ..1000 => write!(f, "{bytes} B"),
            bytes @ ..999_950 => write!(f, "{:.1} kB", bytes as f64 / 1e3),
            bytes @ ..999_950_000 => write!(f, "{:.1} MB", bytes as f64 / 1e6),
            bytes => write!(f, "{:.1} GB", bytes as f64 / 1e9),
        }
    }
}

/// Estimates the tokens of `text`, at four bytes each.
pub fn text_tokens(text: &str) -> u64 {
    text.len().div_ceil(4) as u64
}
