//! The edit stage turns each item's outcome into the images, the file or the text that take its place in the body.

use super::{
    ScannedRequest,
    edit_files::{assemble_sections, file_replacement, meet_document_rules},
    item::{Item, Outcome},
    select::ModelSupport,
};
use crate::{
    domain::{
        attachment::{AttachmentKind, FileProblem, Format, ImageInfo, Rendition, Shown},
        dialect::{DetailEdit, Dialect, Edit, Piece, SlotContent},
        document::DocumentProblem,
        note::{self, OmitReason},
        policy::screenshots::Coordinates,
        provider::{Lesson, Workaround},
        report::Verdict,
        text_entry::ModelText,
    },
    services::{Services, render::Rendered},
};

pub(super) fn choose_edits(request: &ScannedRequest<'_>, support: &ModelSupport<'_>, items: &mut [Item<'_>]) {
    let ModelSupport { profile, lesson, .. } = *support;
    let dialect = request.context.endpoint.dialect;
    // A lesson never overrides a config that says where images may stand.
    let learns_positions = request.context.credentials.upstream.limits.user_images_only.is_none();
    for item in items.iter_mut().filter(|item| !stays_text(item)) {
        if is_lifted(item) && is_damaged(&item.outcome) {
            item.outcome = Outcome::Omitted(OmitReason::CutOff);
        }
        let is_image = item.kind == AttachmentKind::Image;
        if let Some((verdict, edit)) = if is_image { replacement(item, dialect) } else { file_replacement(item) } {
            item.verdict = verdict;
            item.edit = edit;
        }
        if !item.outcome.is_attachment() {
            continue;
        }
        let slot = item.slot();
        let position_is_refused = profile.user_images_only.contains(&dialect)
            || (learns_positions && lesson.moves(dialect, slot.role()))
            || lesson.workaround(&item.id) == Some(Workaround::Move);
        item.edit.kind = item.kind;
        item.edit.moved = slot.must_move(position_is_refused);
        item.edit.detail = detail_edit(item, dialect, lesson);
        if item.verdict == Verdict::Untouched && (item.edit.moved || item.edit.detail != DetailEdit::Keep) {
            item.verdict = Verdict::Mended;
        }
    }
    meet_document_rules(dialect, support, items);
    assemble_sections(items);
    for item in items.iter_mut().filter(|item| is_lifted(item)) {
        if let (Some(Piece::Text(text)), _) | (_, Some(text)) = (item.edit.pieces.first_mut(), &mut item.edit.text) {
            note::mark_as_lifted(text);
        }
    }
}

fn is_lifted(item: &Item<'_>) -> bool {
    !item.is_page() && item.slot().content.is_serialized()
}

fn is_damaged(outcome: &Outcome) -> bool {
    matches!(
        outcome,
        Outcome::Omitted(
            OmitReason::BadFile(FileProblem::Damaged | FileProblem::BadEncoding)
                | OmitReason::BadDocument(DocumentProblem::Damaged | DocumentProblem::BadEncoding)
        )
    )
}

/// Base64 in a tool's text that pixgate cannot read is not proven useless, as that of a file that was cut off is.
fn stays_text(item: &Item<'_>) -> bool {
    let is_unread = match &item.outcome {
        Outcome::Omitted(OmitReason::BadFile(_)) => !is_damaged(&item.outcome),
        Outcome::Omitted(OmitReason::Unprocessed | OmitReason::Unsupported(_) | OmitReason::TooLong) => true,
        _ => false,
    };
    is_unread && is_lifted(item)
}

fn detail_edit(item: &Item<'_>, dialect: Dialect, lesson: &Lesson) -> DetailEdit {
    let is_refused = |level: &str| lesson.refused_details.iter().any(|refused| refused == level);
    let slot = item.slot();
    let gets_new_part = if item.is_page() {
        slot.detail().is_none()
    } else {
        item.edit.images.is_some() && slot.has_no_image_part_or_detail()
    };
    let lacks_detail = dialect.quirks().requires_detail && gets_new_part;
    if !lacks_detail && !slot.detail().is_some_and(|level| is_refused(&level)) {
        DetailEdit::Keep
    } else if dialect.quirks().requires_detail && !is_refused("auto") {
        DetailEdit::SetToAuto
    } else {
        DetailEdit::Remove
    }
}

/// Returns `None` if the attachment stays as the client wrote it.
fn replacement(item: &Item<'_>, dialect: Dialect) -> Option<(Verdict, Edit)> {
    let handle = item.handle();
    let (verdict, text) = match &item.outcome {
        Outcome::Rendered(source, rendered) => return image_replacement(item, *source, rendered, dialect),
        Outcome::Linked | Outcome::File(_) | Outcome::Converted(_) => return None,
        Outcome::Described(ModelText { text, gaps }) => {
            (Verdict::Described, note::described(handle, text, gaps.as_deref()))
        }
        Outcome::OcrText(text) => (Verdict::Transcribed, note::recognized(handle, text)),
        Outcome::SvgText(text) => (Verdict::Transcribed, note::transcribed(handle, text)),
        Outcome::Omitted(OmitReason::AlreadyShown) if item.slot().content.is_in_text() => {
            (Verdict::Repeated, note::attached(handle))
        }
        Outcome::Omitted(reason) => {
            // The note gives no handle for a URL, because the store may have no file under it.
            (Verdict::of_omission(reason), note::omitted(reason, item.attachment.original.is_some().then_some(handle)))
        }
    };
    Some((verdict, Edit { images: Some(Vec::new()), text: Some(text), ..Edit::default() }))
}

fn image_replacement(
    item: &Item<'_>,
    source: ImageInfo,
    rendered: &Rendered,
    dialect: Dialect,
) -> Option<(Verdict, Edit)> {
    let slot = item.slot();
    let mut text = None;
    let verdict = if let Rendition::Redrawn { undrawn_text, .. } = &rendered.rendition {
        let sizes: Vec<_> = rendered.images.iter().map(|image| image.size).collect();
        let write_note = match item.coordinates() {
            Coordinates::Grid => note::redrawn_without_factor,
            Coordinates::Pixels | Coordinates::Unused => note::redrawn,
        };
        text = write_note(item.handle(), source, &sizes, undrawn_text.as_deref());
        let is_pages = matches!(source.shown, Some(Shown::Pages { .. }));
        match source.format {
            _ if sizes.len() > 1 && !is_pages => Verdict::Tiled,
            _ if item.is_page() => Verdict::Rasterized,
            Format::Svg => Verdict::Rasterized,
            Format::Png | Format::Jpeg => Verdict::Refitted,
            _ => Verdict::Converted,
        }
    } else if item.is_page() {
        Verdict::Rasterized
    } else if let SlotContent::Inline(payload) = &slot.content {
        if dialect.takes_base64(rendered.base64_style) && slot.is_well_wrapped(payload, source.format) {
            return None;
        }
        Verdict::Mended
    } else {
        Verdict::Inlined
    };

    // A paste token or a serialized image is part of a text, so something must take its place in that text.
    if text.is_none() && !item.is_page() && slot.content.is_in_text() {
        text = Some(note::attached(item.handle()));
    }
    Some((verdict, Edit { images: Some(rendered.images.clone()), text, ..Edit::default() }))
}

/// Where only an image is legal, as in `computer_call_output`, a note is drawn as an image. A description is too long
/// for that, so it goes into user content, and the image only points to it.
pub(super) async fn draw_notes(services: &Services, items: &mut [Item<'_>]) {
    for item in items.iter_mut().filter(|item| item.slot().must_stay_an_image() && !item.outcome.is_attachment()) {
        let text_goes_beside = item.slot().has_user_position() && !matches!(item.outcome, Outcome::Omitted(_));
        if !text_goes_beside {
            item.drawn_note = item.edit.text.take();
        }
        let drawn_text = item.drawn_note.as_deref().unwrap_or(note::SEE_BESIDE);
        item.edit.images = services.renderer.note_image(drawn_text).await.map(|image| vec![image]);
    }
}
