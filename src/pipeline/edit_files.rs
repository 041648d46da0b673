//! The part of the edit stage that handles documents, sound and video.

use super::{
    item::{Item, Outcome},
    select::ModelSupport,
};
use crate::domain::{
    attachment::AttachmentKind,
    dialect::{Dialect, DocumentNames, Edit, FileEdit, PartType, Piece, SlotContent},
    note,
    report::Verdict,
};

/// Returns `None` if the file stays as the client wrote it.
pub(super) fn file_replacement(item: &Item<'_>) -> Option<(Verdict, Edit)> {
    match &item.outcome {
        Outcome::File(Some(file)) if matches!(item.slot().content, SlotContent::Token(_)) => {
            let text = Some(note::document_attached(item.handle()));
            Some((Verdict::Inlined, Edit { file: Some(file.clone()), text, ..Edit::default() }))
        }
        Outcome::File(Some(file)) => Some((Verdict::Mended, Edit { file: Some(file.clone()), ..Edit::default() })),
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

/// Puts the text of each converted document and the edits of its pages into one edit, since they share one slot.
pub(super) fn assemble_documents(items: &mut [Item<'_>]) {
    for group in items.chunk_by_mut(|_, next| next.is_page()) {
        let [document, pages @ ..] = group else { continue };
        let Outcome::Converted(text) = &document.outcome else { continue };
        let mut pieces = Vec::new();
        let mut pages_left = pages.iter();
        for section in &text.sections {
            pieces.push(Piece::Text(section.text.clone()));
            let Some(number) = section.image_of_page else { continue };
            let Some(page) = pages_left.next() else { continue };
            let caption = note::page_caption(document.handle(), number);
            pieces.push(match page.outcome.images() {
                [] => Piece::Text(caption),
                images => Piece::Page { caption, images: images.to_vec() },
            });
            pieces.extend(page.edit.text.clone().map(Piece::Text));
        }
        document.verdict = Verdict::Converted;
        let moved = pages.iter().any(|page| page.edit.moved);
        let detail = pages.iter().find(|page| page.outcome.is_attachment()).map(|page| page.edit.detail);
        document.edit =
            Edit { pieces, moved, detail: detail.unwrap_or_default(), kind: AttachmentKind::Image, ..Edit::default() };
    }
}
