//! Tells which kind of attachment a slot holds. The bytes decide, and the label and the part only fill in.

use crate::{
    domain::{
        attachment::{AttachmentKind, Format, Payload, document_mime},
        dialect::{PartType, Slot, SlotContent},
        document::{DocumentType, FileKind},
        policy::files::is_labelled_image,
    },
    media,
};

/// `payload` is `None` for a URL or file id. Returns `None` if pixgate has to leave the slot alone.
pub(super) fn kind(slot: &Slot<'_>, payload: Option<&Payload>) -> Option<AttachmentKind> {
    if let SlotContent::Serialized(payload) = &slot.content {
        return of_serialized(payload);
    }
    let kind = match (slot.part_type(), payload) {
        (PartType::Audio | PartType::Video, Some(payload)) if is_mislabelled_text(payload) => {
            AttachmentKind::OtherDocument
        }
        // Raw sound has no signature, and can start like anything else.
        (PartType::Audio, _) => AttachmentKind::Audio,
        (PartType::Video, _) => AttachmentKind::Video,
        _ if slot.is_plain_text() => AttachmentKind::OtherDocument,
        (_, Some(payload)) => of_file(slot, payload),
        (_, None) => of_link(slot),
    };
    if kind == AttachmentKind::Image || slot.takes_several_parts() {
        return Some(kind);
    }
    // Here a document could not become text and images. An image part still gets the note that it holds no image.
    (slot.part_type() == PartType::Image).then_some(AttachmentKind::Image)
}

/// Any other base64 may be what the agent asked for, so it stays text. SVG is source code.
fn of_serialized(payload: &Payload) -> Option<AttachmentKind> {
    match media::file_kind(payload, None) {
        FileKind::Image => media::read_header(&payload.head())
            .filter(|(format, _)| *format != Format::Svg)
            .map(|_| AttachmentKind::Image),
        FileKind::Pdf => payload.head().starts_with(b"%PDF-").then_some(AttachmentKind::Pdf),
        _ => None,
    }
}

/// Libraries label a file by its extension, so TypeScript is sent as `video/mp2t`.
fn is_mislabelled_text(payload: &Payload) -> bool {
    let is_media = |label: &str| label.starts_with("video/") || label.starts_with("audio/");
    payload.label().is_some_and(is_media) && media::is_text(&payload.head())
}

fn of_file(slot: &Slot<'_>, payload: &Payload) -> AttachmentKind {
    if payload.starts_like_common_image() {
        return AttachmentKind::Image;
    }
    let label = payload.label();
    let is_in_image_part = slot.part_type() == PartType::Image;
    let name = slot.name().map(String::from).or_else(|| payload.name());
    match media::file_kind(payload, name.as_deref()) {
        FileKind::Pdf => AttachmentKind::Pdf,
        FileKind::Audio(_) | FileKind::Video(_) if is_mislabelled_text(payload) => AttachmentKind::OtherDocument,
        FileKind::Audio(_) => AttachmentKind::Audio,
        FileKind::Video(_) => AttachmentKind::Video,
        FileKind::Image if label.is_some_and(|label| label.starts_with("audio/")) && !is_in_image_part => {
            AttachmentKind::Audio
        }
        // Some image formats, such as Krita's, are zip files as Office files are.
        FileKind::Document if is_labelled_image(label) && label.and_then(Format::from_mime).is_none() => {
            AttachmentKind::Image
        }
        FileKind::Image => AttachmentKind::Image,
        FileKind::Unknown if is_in_image_part => AttachmentKind::Image,
        FileKind::Document | FileKind::Unknown => AttachmentKind::OtherDocument,
    }
}

fn of_link(slot: &Slot<'_>) -> AttachmentKind {
    let reference = slot.content.reference().unwrap_or_default();
    let declared = slot.linked_type().unwrap_or_default();
    match (slot.part_type(), declared.split('/').next().unwrap_or_default()) {
        (PartType::Image, _) | (_, "image") => AttachmentKind::Image,
        (_, "audio") => AttachmentKind::Audio,
        (_, "video") => AttachmentKind::Video,
        // Gemini takes a link to YouTube without a type.
        (PartType::Any, "") if reference.contains("youtu") => AttachmentKind::Video,
        _ => {
            let name = slot.name().unwrap_or(reference.into());
            let by_name = name.rsplit_once('.').and_then(|(_, extension)| document_mime(extension));
            let mime = if declared.is_empty() { by_name } else { Some(&*declared) };
            // Most documents are PDFs, and Anthropic takes no other kind by URL.
            if mime.is_none_or(|mime| mime == DocumentType::Pdf.mime()) {
                AttachmentKind::Pdf
            } else {
                AttachmentKind::OtherDocument
            }
        }
    }
}
