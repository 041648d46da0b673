//! The inspect stage looks into an inline document, and decides whether it goes out as a file.

use super::{
    item::{Item, Outcome},
    select::ModelSupport,
};
use crate::{
    domain::{
        attachment::{AttachmentKind, Base64File, Original},
        dialect::{Dialect, FileEdit},
        policy::files::{FilePlan, SentDocument},
    },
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
