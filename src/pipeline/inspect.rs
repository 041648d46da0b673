//! The inspect stage looks into an inline document, sound and video, and decides whether it goes out as a file.

use tokio::task::spawn_blocking;

use super::{
    item::{Item, Outcome},
    select::ModelSupport,
};
use crate::{
    domain::{
        attachment::{AttachmentKind, Base64File, Original, encode},
        dialect::{Dialect, FileEdit, PartType},
        document::{DocumentProblem, FileKind},
        note::OmitReason,
        policy::files::{FilePlan, SentDocument, is_labelled_image},
    },
    media,
    services::{Services, render::Inspected},
};

/// Returns `None` if the file has to be converted.
pub(super) async fn inspect(
    services: &Services,
    dialect: Dialect,
    support: &ModelSupport<'_>,
    item: &mut Item<'_, ()>,
    original: &Original,
) -> Option<Outcome> {
    if item.kind.is_document() {
        document_outcome(services, dialect, support, item, original).await
    } else {
        Some(media_outcome(dialect, support, item, original).await)
    }
}

async fn document_outcome(
    services: &Services,
    dialect: Dialect,
    support: &ModelSupport<'_>,
    item: &mut Item<'_, ()>,
    original: &Original,
) -> Option<Outcome> {
    let slot = item.slot();
    let part = (!slot.content.is_in_text()).then(|| slot.part_type());
    let kept_unless_refused = |kind| {
        let can_stay = part.is_some_and(|part| support.files.can_stay_in(part, kind)) && !support.files.refuses(kind);
        can_stay.then_some(Outcome::File(None))
    };
    // A provider that takes PDFs in a dialect's document part also takes plain text in it.
    if slot.is_plain_text() {
        return kept_unless_refused(AttachmentKind::Pdf);
    }
    let Some(Inspected { inspection, base64_style, base64 }) = services.renderer.inspect(original).await else {
        return kept_unless_refused(item.kind);
    };
    item.inspection = inspection.ok();
    if exceeds_a_request(item, base64.len(), support) {
        return None;
    }

    let payload = &original.payload;
    let is_well_encoded = dialect.takes_base64(base64_style) && slot.has_expected_prefix(payload);
    let document = SentDocument { inspection, kind: item.kind, label: payload.label(), part, is_well_encoded };
    let file = |mime: &str| Base64File { kind: item.kind, mime: mime.to_owned(), base64: base64.clone() };
    Some(Outcome::File(match support.files.plan(document) {
        FilePlan::Keep => None,
        FilePlan::Mend(mime) => Some(FileEdit::InPlace(file(mime))),
        FilePlan::NewPart(mime) if dialect.can_carry(&file(mime)) => Some(FileEdit::NewPart(file(mime))),
        FilePlan::NewPart(_) | FilePlan::Convert => return None,
    }))
}

/// Whether the document is over a limit on whole requests by itself. Converting it at once spares the others.
fn exceeds_a_request(item: &Item<'_, ()>, base64_len: usize, support: &ModelSupport<'_>) -> bool {
    let profile = support.profile;
    base64_len > profile.max_request_bytes
        || (support.files.rules.pages_count_as_images && item.pages() > profile.max_images)
}

/// Sound and video are never converted. They are written anew only if they are in the wrong part or labelled as an image.
async fn media_outcome(
    dialect: Dialect,
    support: &ModelSupport<'_>,
    item: &Item<'_, ()>,
    original: &Original,
) -> Outcome {
    let payload = original.payload.clone();
    let part = item.slot().part_type();
    let can_stay = support.files.can_stay_in(part, item.kind);
    if can_stay && !(is_labelled_image(payload.label()) && matches!(part, PartType::Image | PartType::Any)) {
        return Outcome::File(None);
    }
    let mime = match (media::file_kind(&payload, None), payload.label()) {
        (FileKind::Audio(Some(mime)) | FileKind::Video(Some(mime)), _) | (_, Some(mime)) => mime.to_owned(),
        (_, None) => return Outcome::Omitted(OmitReason::KindNotTaken),
    };
    // The client's text may hold anything, so it is decoded and encoded before it is written into another string.
    let base64 = match spawn_blocking(move || payload.decode().map(|(file, _)| encode(&file))).await {
        Ok(Ok(base64)) => base64,
        Ok(Err(_)) => return Outcome::Omitted(OmitReason::BadDocument(DocumentProblem::BadEncoding)),
        Err(_) => return Outcome::Omitted(OmitReason::Unprocessed),
    };
    let file = Base64File { kind: item.kind, mime, base64 };
    if can_stay {
        Outcome::File(Some(FileEdit::InPlace(file)))
    } else if dialect.can_carry(&file) {
        Outcome::File(Some(FileEdit::NewPart(file)))
    } else {
        Outcome::Omitted(OmitReason::KindNotTaken)
    }
}
