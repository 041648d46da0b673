//! The part of the edit stage that handles documents, sound and video.

use super::{
    item::{Item, Outcome, Section},
    select::ModelSupport,
};
use crate::domain::{
    attachment::AttachmentKind,
    dialect::{Dialect, DocumentNames, Edit, FileEdit, PartType, Piece},
    note,
    report::Verdict,
};

/// Returns `None` if the file stays as the client wrote it.
pub(super) fn file_replacement(item: &Item<'_>) -> Option<(Verdict, Edit)> {
    match &item.outcome {
        Outcome::File(Some(file)) if item.slot().content.is_in_text() => {
            let text = Some(note::file_attached(item.kind, item.handle()));
            Some((Verdict::Inlined, Edit { file: Some(file.clone()), text, ..Edit::default() }))
        }
        Outcome::File(Some(file)) => {
            let verdict = if item.is_transcoded { Verdict::Converted } else { Verdict::Mended };
            Some((verdict, Edit { file: Some(file.clone()), ..Edit::default() }))
        }
        Outcome::Omitted(reason) => {
            let text = Some(note::file_omitted(item.kind, reason));
            Some((Verdict::of_omission(reason), Edit { images: Some(Vec::new()), text, ..Edit::default() }))
        }
        _ => None,
    }
}

/// Gives each document that goes out as a file the name, and the text beside it, that the provider demands.
pub(super) fn meet_document_rules(dialect: Dialect, support: &ModelSupport<'_>, items: &mut [Item<'_>]) {
    let mut names = DocumentNames::new(dialect);
    for item in items.iter_mut().filter(|item| item.kind.is_document()) {
        let name = item.name();
        let extension = item.inspection.map(|inspection| inspection.document_type.extension());
        // A converted document still uses up its name, so that the later ones keep theirs.
        let legal_name = names.next(name.as_deref().unwrap_or_default(), extension);
        if !item.outcome.is_attachment() {
            continue;
        }
        let slot = item.slot();
        let is_new_part = matches!(item.edit.file, Some(FileEdit::NewPart(_)));
        // Of the servers that imitate OpenAI few are known to demand a name.
        let demands_name = dialect.quirks().demands_unique_names
            || (support.files.rules.documents.is_some() && item.original.is_some());
        if is_new_part || (demands_name && slot.part_type() == PartType::Document && legal_name != name) {
            item.edit.name = legal_name;
        }
        if slot.lacks_required_text() {
            item.edit.text = Some(note::DOCUMENT_ATTACHED.to_owned());
        }
        if item.verdict == Verdict::Untouched && (item.edit.name.is_some() || item.edit.text.is_some()) {
            item.verdict = Verdict::Mended;
        }
    }
}

/// Puts the sections of each converted file and the edits of their images into one edit, since they share one slot.
pub(super) fn assemble_sections(items: &mut [Item<'_>]) {
    for group in items.chunk_by_mut(|_, next| next.is_page()) {
        let [file, images @ ..] = group else { continue };
        let Outcome::Converted(converted) = &file.outcome else { continue };
        let mut pieces = Vec::new();
        let mut images_left = images.iter();
        for section in &converted.sections {
            match section {
                Section::Text(text) => pieces.push(Piece::Text(text.clone())),
                Section::Image { caption } => {
                    let Some(image) = images_left.next() else { continue };
                    pieces.push(match image.outcome.images() {
                        [] => Piece::Text(caption.clone()),
                        tiles => Piece::Page { caption: caption.clone(), images: tiles.to_vec() },
                    });
                    pieces.extend(image.edit.text.clone().map(Piece::Text));
                }
            }
        }
        file.verdict = Verdict::Converted;
        let moved = images.iter().any(|image| image.edit.moved);
        let detail = images.iter().find(|image| image.outcome.is_attachment()).map(|image| image.edit.detail);
        file.edit =
            Edit { pieces, moved, detail: detail.unwrap_or_default(), kind: AttachmentKind::Image, ..Edit::default() };
    }
}
