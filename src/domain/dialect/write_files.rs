//! The part of the [`Writer`] that writes documents, sound and video, and what a converted document becomes.

use super::{
    DetailEdit, Edit, Writer,
    content::DataField,
    position::{Destination, Position},
    slot::Slot,
    text_part,
    write::{copy_members, detail_patch},
};
use crate::domain::{
    attachment::{AttachmentKind, Base64File, Base64Image},
    json::{Chunks, Patch, escape, quote},
    note,
};

/// How a document, sound or video is written anew.
#[derive(Clone, Debug)]
pub enum FileEdit {
    /// The client's part gets this base64 and type, and keeps its other members.
    InPlace(Base64File),
    /// The dialect's own part for such a file replaces the client's.
    NewPart(Base64File),
}

/// A piece of a converted document.
#[derive(Clone, Debug)]
pub enum Piece {
    Text(String),
    /// The image of a page, or its tiles. The caption stays with the images if they have to go elsewhere.
    Page {
        caption: String,
        images: Vec<Base64Image>,
    },
}

impl<'a> Writer<'a> {
    /// The part for an attachment that gets no new images.
    pub(super) fn file(&self, slot: &Slot<'a>, edit: &Edit) -> Option<Chunks> {
        let mut patch = detail_patch(slot, edit.detail);
        match &edit.file {
            Some(FileEdit::NewPart(file)) => {
                let markers = copy_members(slot.part(), self.dialect.spec().marker_keys);
                return self.dialect.file_part(file, edit.name.as_deref().unwrap_or_default(), markers);
            }
            Some(FileEdit::InPlace(file)) => write_into_field(slot.field, file, &mut patch),
            None => {}
        }
        if let (Some(name), Some((parent, key))) = (&edit.name, slot.file.name) {
            patch.set(parent, key, quote(name));
        }
        Some(patch.apply_to(slot.part()?))
    }

    /// Writes the pieces in order where the position allows that. Otherwise the text stays, and the images go to the
    /// nearest place that takes them.
    pub(super) fn write_pieces(&mut self, slot: &Slot<'a>, edit: &Edit) {
        let user_position = if edit.moved { slot.context.user_position } else { None };
        if let (Position::Part(element), None) = (&slot.position, user_position) {
            let parts = self.parts_in_order(slot, &edit.pieces, edit.detail);
            self.extend_codex_metadata(slot, *element, parts.len() - 1);
            return element.replace(parts, &mut self.patch);
        }

        let text = text_without_images(&edit.pieces, user_position.is_some());
        let destination = match &slot.position {
            Position::Part(element) => {
                let parts = self.parts_in_order(slot, &[Piece::Text(text)], edit.detail);
                element.replace(parts, &mut self.patch);
                Destination::After(*element)
            }
            Position::ImageArray(array, element) => {
                let staying = if user_position.is_none() { self.page_parts(slot, edit, false) } else { Vec::new() };
                self.replace_in_array(*array, *element, staying, Some(text));
                if user_position.is_none() {
                    return;
                }
                Destination::ImageArray(*array)
            }
            Position::InString(span, destination) => {
                self.patch.replace(span.clone(), escape(&text));
                *destination
            }
            // The scan stage reports only images in these positions.
            Position::SinglePart(..) | Position::ImageOnly => return,
        };

        let has_text_parts = self.dialect.has_parts();
        if let Some(user_position) = user_position {
            let mut parts = self.page_parts(slot, edit, has_text_parts);
            if has_text_parts {
                let origin = note::moved_from(AttachmentKind::Image, slot.tool().as_deref());
                parts.insert(0, self.dialect.text_part(&origin, Chunks::default()));
            }
            self.insert_parts(user_position, parts);
        } else {
            let takes_text = !matches!(destination, Destination::ImageArray(_));
            self.add(slot, destination, self.page_parts(slot, edit, takes_text));
        }
    }

    /// Adjacent texts become one part. The last part gets the markers, so that a cache breakpoint still covers the
    /// whole document.
    fn parts_in_order(&self, slot: &Slot<'a>, pieces: &[Piece], detail: DetailEdit) -> Vec<Chunks> {
        let opening = slot.context.text_part.unwrap_or(self.dialect.spec().text_part);
        let markers = || copy_members(slot.part(), self.dialect.spec().marker_keys);
        let mut parts = Vec::new();
        let mut texts: Vec<&str> = Vec::new();
        for (piece_index, piece) in pieces.iter().enumerate() {
            match piece {
                Piece::Text(text) => texts.push(text),
                Piece::Page { caption, images } => {
                    texts.push(caption);
                    parts.push(text_part(opening, &texts.join("\n"), Chunks::default()));
                    texts.clear();
                    for (index, image) in images.iter().enumerate() {
                        let is_last = piece_index + 1 == pieces.len() && index + 1 == images.len();
                        parts.push(self.image_part(slot, image, detail, slot.detail().is_some(), is_last));
                    }
                }
            }
        }
        if !texts.is_empty() {
            parts.push(text_part(opening, &texts.join("\n"), markers()));
        }
        parts
    }

    /// The parts for the images among the edit's pieces.
    fn page_parts(&self, slot: &Slot<'a>, edit: &Edit, with_captions: bool) -> Vec<Chunks> {
        let mut parts = Vec::new();
        for piece in &edit.pieces {
            let Piece::Page { caption, images } = piece else { continue };
            if with_captions {
                parts.push(self.dialect.text_part(caption, Chunks::default()));
            }
            parts.extend(
                images.iter().map(|image| self.image_part(slot, image, edit.detail, slot.detail().is_some(), false)),
            );
        }
        parts
    }
}

fn text_without_images(pieces: &[Piece], images_moved: bool) -> String {
    let moved = note::moved(AttachmentKind::Image);
    let mut lines: Vec<&str> = Vec::new();
    for piece in pieces {
        match piece {
            Piece::Text(text) => lines.push(text),
            Piece::Page { caption, .. } if images_moved => lines.extend([caption.as_str(), &moved]),
            Piece::Page { caption, .. } => lines.push(caption),
        }
    }
    lines.join("\n")
}

fn write_into_field(field: DataField<'_>, file: &Base64File, patch: &mut Patch) {
    let string = |prefix: String| Chunks::from(format!("\"{prefix}")).then(file.base64.clone()).then("\"");
    match field {
        DataField::DataUrl(url) => patch.replace(url.span(), string(format!("data:{};base64,", file.mime))),
        DataField::Base64 { data, type_field } => {
            patch.replace(data.span(), string(String::new()));
            if let Some(field) = type_field
                && let Some(value) = field.value_for_file(file)
            {
                patch.set(field.parent, field.key, quote(value));
            }
        }
        DataField::PlainText | DataField::Absent => {}
    }
}
