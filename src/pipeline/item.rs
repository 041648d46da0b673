//! One attachment, and what the stages have decided about it so far.

use futures_util::{FutureExt, StreamExt, stream};

use super::scan::Attachment;
use crate::{
    domain::{
        attachment::{AttachmentKind, Base64File, Base64Image, ImageInfo, Original},
        dialect::{Edit, FileEdit, Slot},
        digest::{Digest, Handle},
        document::Inspection,
        note::OmitReason,
        policy::{SlotNeeds, screenshots::Coordinates},
        report::{FrameReport, RecordingReport, Verdict},
        text_entry::ModelText,
        warning::Warning,
    },
    services::{describe::Subject, memory_limit::MemoryError, render::Rendered},
};

/// `Stage` says what may still have to be done. Only an item with an [`Outcome`] can be written.
pub(super) struct Item<'a, Stage = Outcome> {
    /// The image of a section shares this with its file.
    pub attachment: &'a Attachment<'a>,
    /// The id of the attachment, or of the page.
    pub id: Digest,
    pub kind: AttachmentKind,
    /// Whether this is the image of a section of a converted file.
    pub is_section: bool,
    /// The moment that this image shows, if it is from a recording.
    pub frame: Option<FrameReport>,
    /// Frames give way to other images from the highest rank down. A recording's best frame and all else have rank 0.
    pub rank: usize,
    /// What the inspect stage found out about a document.
    pub inspection: Option<Inspection>,
    /// Whether this file was converted only to make room for newer attachments.
    pub converted_for_limit: bool,
    /// Whether this image was rendered again without tiles, to make room for the current turn's others.
    pub untiled_for_limit: bool,
    /// Whether this sound goes out in another format.
    pub is_transcoded: bool,
    /// The file itself. It is `None` for a URL or file id, unless the fetch stage has downloaded it.
    pub original: Option<Original>,
    pub outcome: Stage,
    /// The change to the body. The edit stage derives it and the verdict from the final outcome.
    pub edit: Edit,
    pub verdict: Verdict,
    /// The note, if it was drawn as an image and so is not in `edit`.
    pub drawn_note: Option<String>,
    pub warnings: Vec<Warning>,
}

/// The tasks become fewer from stage to stage, and their type shows which are left.
pub(super) enum Progress<Task> {
    Pending(Task),
    Done(Outcome),
}

/// What the select stage can ask for.
pub(super) enum Task {
    /// Decide whether this document, sound or video goes out as a file.
    Inspect(Original),
    /// Make sections of this file.
    Convert,
    /// Make sections of this GIF if it is a screen recording. Otherwise it has this task, as any image.
    Play(Original, ImageTask),
    Image(ImageTask),
}

#[derive(Clone, Copy)]
pub(super) enum ImageTask {
    Render(SlotNeeds),
    Describe,
}

/// The last task, which is to find the text for this image.
pub(super) struct Describe(pub Subject);

pub(super) enum Outcome {
    /// The model gets the original, or new images made from it.
    Rendered(ImageInfo, Rendered),
    /// The provider gets the document, sound or video itself, either as the client wrote it or with this edit.
    File(Option<FileEdit>),
    /// The model gets sections in place of the file. Their images are the items that follow.
    Converted(Converted),
    /// The URL or file id stays in the request, and the provider resolves it.
    Linked,
    /// The model gets a vision model's description.
    Described(ModelText),
    /// The model gets the text that OCR found.
    OcrText(String),
    /// The model gets the text of an SVG that could not be drawn.
    SvgText(String),
    /// The model gets a note that gives the reason.
    Omitted(OmitReason),
}

/// What a file of any kind becomes if the target does not take it.
pub(super) struct Converted {
    pub sections: Vec<Section>,
    pub extent: Extent,
}

/// How much of a file its sections hold.
pub(super) enum Extent {
    Document { media_type: &'static str, pages: u32, pages_sent: u32 },
    Recording(RecordingReport),
}

pub(super) enum Section {
    Text(String),
    Image { caption: String },
}

/// Runs a stage on each pending item, with at most `limit` at once, and keeps their order.
pub(super) async fn advance<'a, Task, Next, F>(
    items: Vec<Item<'a, Progress<Task>>>,
    limit: usize,
    stage: impl Fn(Item<'a, ()>, Task) -> F,
) -> Result<Vec<Item<'a, Progress<Next>>>, MemoryError>
where
    F: Future<Output = Result<Item<'a, Progress<Next>>, MemoryError>>,
{
    let mut advanced = Vec::with_capacity(items.len());
    let mut pending = Vec::new();
    for (index, item) in items.into_iter().enumerate() {
        match item.split() {
            (item, Progress::Done(outcome)) => advanced.push(Some(item.done(outcome))),
            (item, Progress::Pending(task)) => {
                advanced.push(None);
                pending.push(stage(item, task).map(move |item| (index, item)));
            }
        }
    }
    let mut running = stream::iter(pending).buffer_unordered(limit);
    while let Some((index, item)) = running.next().await {
        advanced[index] = Some(item?);
    }
    Ok(advanced.into_iter().flatten().collect())
}

impl<'a> Item<'a, ()> {
    pub fn new(attachment: &'a Attachment<'a>) -> Self {
        Self {
            attachment,
            id: attachment.id,
            kind: attachment.kind,
            is_section: false,
            frame: None,
            rank: 0,
            inspection: None,
            converted_for_limit: false,
            untiled_for_limit: false,
            is_transcoded: false,
            original: attachment.original.clone(),
            outcome: (),
            edit: Edit::default(),
            verdict: Verdict::Untouched,
            drawn_note: None,
            warnings: Vec::new(),
        }
    }

    /// The item for the image of one of this file's sections.
    pub fn section_image(&self, image: Original) -> Self {
        Self {
            id: image.digest,
            kind: AttachmentKind::Image,
            is_section: true,
            original: Some(image),
            ..Self::new(self.attachment)
        }
    }

    pub fn with<Stage>(self, outcome: Stage) -> Item<'a, Stage> {
        self.replace(outcome).0
    }

    pub fn done<Task>(self, outcome: Outcome) -> Item<'a, Progress<Task>> {
        self.with(Progress::Done(outcome))
    }

    pub fn pending<Task>(self, task: Task) -> Item<'a, Progress<Task>> {
        self.with(Progress::Pending(task))
    }
}

impl<'a, Stage> Item<'a, Stage> {
    pub fn split(self) -> (Item<'a, ()>, Stage) {
        self.replace(())
    }

    fn replace<Next>(self, outcome: Next) -> (Item<'a, Next>, Stage) {
        let item = Item {
            attachment: self.attachment,
            id: self.id,
            kind: self.kind,
            is_section: self.is_section,
            frame: self.frame,
            rank: self.rank,
            inspection: self.inspection,
            converted_for_limit: self.converted_for_limit,
            untiled_for_limit: self.untiled_for_limit,
            is_transcoded: self.is_transcoded,
            original: self.original,
            outcome,
            edit: self.edit,
            verdict: self.verdict,
            drawn_note: self.drawn_note,
            warnings: self.warnings,
        };
        (item, self.outcome)
    }

    /// Whether this is the image of a section of a converted file.
    pub fn is_page(&self) -> bool {
        self.is_section
    }

    /// The pages of a PDF that has been inspected. Any other file counts as one.
    pub fn pages(&self) -> usize {
        self.inspection.and_then(|inspection| inspection.pages).map_or(1, |pages| pages as usize)
    }

    /// The length of the original's base64, or zero for a link.
    pub fn base64_len(&self) -> usize {
        self.original.as_ref().map_or(0, |original| original.payload.whole().len() - original.payload.prefix().len())
    }

    /// A file's name, from its part or from the command that attached it.
    pub fn name(&self) -> Option<String> {
        self.slot().name().map(String::from).or_else(|| self.original.as_ref()?.payload.name())
    }

    /// Nobody clicks on a page, even if a browser tool returned its document.
    pub fn coordinates(&self) -> Coordinates {
        if self.is_page() { Coordinates::Unused } else { self.attachment.coordinates }
    }

    /// The outcome for this item if a limit leaves no room for it.
    pub fn dropped(&self) -> Outcome {
        Outcome::Omitted(if self.attachment.in_current_turn { OmitReason::OverLimit } else { OmitReason::Dropped })
    }

    pub fn slot(&self) -> &'a Slot<'a> {
        &self.attachment.slot
    }

    /// The handle of a fetched file comes from its bytes, not from its URL.
    pub fn handle(&self) -> Handle {
        let handle = self.original.as_ref().map_or(self.id, |original| original.digest).handle();
        if self.kind == AttachmentKind::Image { handle } else { handle.for_document() }
    }
}

impl<Task> Progress<Task> {
    pub fn done(&self) -> Option<&Outcome> {
        match self {
            Self::Pending(_) => None,
            Self::Done(outcome) => Some(outcome),
        }
    }

    pub fn images(&self) -> &[Base64Image] {
        self.done().map_or(&[], Outcome::images)
    }

    pub fn is_attachment(&self) -> bool {
        self.done().is_some_and(Outcome::is_attachment)
    }
}

impl Converted {
    pub fn texts(&self) -> impl Iterator<Item = &str> + Clone {
        self.sections.iter().filter_map(|section| match section {
            Section::Text(text) => Some(text.as_str()),
            Section::Image { .. } => None,
        })
    }
}

impl Outcome {
    /// The inline images that the provider gets: one, or several tiles, or none.
    pub fn images(&self) -> &[Base64Image] {
        match self {
            Self::Rendered(_, rendered) => &rendered.images,
            _ => &[],
        }
    }

    /// The length of the text that a converted file has become.
    pub fn converted_bytes(&self) -> usize {
        match self {
            Self::Converted(converted) => converted.texts().map(str::len).sum(),
            _ => 0,
        }
    }

    /// The file that the provider gets, if pixgate has written it anew.
    pub fn new_file(&self) -> Option<&Base64File> {
        match self {
            Self::File(Some(FileEdit::InPlace(file) | FileEdit::NewPart(file))) => Some(file),
            _ => None,
        }
    }

    /// Whether the provider gets an image or a file, inline or by reference, rather than text.
    pub fn is_attachment(&self) -> bool {
        matches!(self, Self::Rendered(..) | Self::File(_) | Self::Linked)
    }
}
