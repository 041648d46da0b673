//! Turns the edit for each slot into a patch, in the way that the slot's position allows.

use std::collections::BTreeMap;

use super::{
    Dialect, FileEdit, Piece,
    content::{DataField, data_prefix},
    position::{Destination, Element, ImageArray, InsertionPoint, Position},
    slot::Slot,
    text_part,
};
use crate::domain::{
    attachment::{AttachmentKind, Base64Image},
    json::{Chunks, Patch, Value, escape, quote},
    note,
};

/// What takes the place of an attachment.
#[derive(Clone, Debug, Default)]
pub struct Edit {
    /// The new images. `None` leaves the attachment as the client wrote it, apart from `file` and `name`.
    pub images: Option<Vec<Base64Image>>,
    /// The text that follows the images, or replaces them if there are none.
    pub text: Option<String>,
    /// Whether the images or the file go to the nearest user content.
    pub moved: bool,
    pub detail: DetailEdit,
    /// The kind of the attachment, which the notes about a move name.
    pub kind: AttachmentKind,
    /// How a document, sound or video is written anew.
    pub file: Option<FileEdit>,
    /// A new name for the file.
    pub name: Option<String>,
    /// The text and the page images that replace a converted document. If there are any, only `moved` and `detail` apply
    /// too.
    pub pieces: Vec<Piece>,
}

/// What becomes of an OpenAI image part's `detail` field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DetailEdit {
    #[default]
    Keep,
    /// This is for Responses alone. A part that pixgate writes anew gets the field too.
    SetToAuto,
    Remove,
}

pub struct Writer<'a> {
    pub(super) dialect: Dialect,
    pub(super) patch: Patch,
    /// Several slots can share an insertion point or an image array, so `finish` writes these. The keys are offsets.
    insertions: BTreeMap<usize, (InsertionPoint, Vec<Chunks>)>,
    arrays: BTreeMap<usize, ImageArrayEdit<'a>>,
}

/// The changes to one [`ImageArray`].
struct ImageArrayEdit<'a> {
    array: ImageArray<'a>,
    replaced: BTreeMap<usize, Vec<Chunks>>,
    added: Vec<Chunks>,
    notes: Vec<String>,
}

impl<'a> Writer<'a> {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, patch: Patch::default(), insertions: BTreeMap::new(), arrays: BTreeMap::new() }
    }

    pub fn write(&mut self, slot: &Slot<'a>, edit: &Edit) {
        if !edit.pieces.is_empty() {
            return self.write_pieces(slot, edit);
        }
        let keeps_file = edit.images.is_none() && edit.file.is_none() && edit.name.is_none();
        if keeps_file && edit.text.is_none() && !edit.moved && edit.detail == DetailEdit::Keep {
            return;
        }
        let user_position = if edit.moved { slot.context.user_position } else { None };
        match &slot.position {
            Position::Part(element) => self.write_part(slot, *element, edit, user_position),
            Position::ImageArray(array, element) => self.write_in_array(slot, *array, *element, edit, user_position),
            Position::SinglePart(part, text_form) => {
                let text = edit.text.as_deref().unwrap_or_default();
                let part_json = self.images(slot, edit).into_iter().next().unwrap_or_else(|| match *text_form {
                    Some((before, after)) => Chunks::from(before).then(quote(text)).then(after),
                    None => self.dialect.text_part(text, Chunks::default()),
                });
                self.patch.replace(part.span(), part_json);
            }
            Position::ImageOnly => {
                if let Some([image, ..]) = edit.images.as_deref() {
                    write_into_field(slot.field, image, &mut self.patch);
                }
                if let (Some(text), Some(user_position)) = (&edit.text, slot.context.user_position) {
                    self.insert_parts(user_position, vec![self.dialect.text_part(text, Chunks::default())]);
                }
            }
            Position::InString(span, destination) => {
                self.patch.replace(span.clone(), escape(edit.text.as_deref().unwrap_or_default()));
                self.add(
                    slot,
                    user_position.map_or(*destination, Destination::InsertionPoint),
                    self.images(slot, edit),
                );
            }
        }
    }

    pub fn finish(mut self) -> Patch {
        for (insertion, parts) in self.insertions.into_values() {
            if let Some((offset, list_opening)) = insertion.before_string {
                self.patch.insert(offset, list_opening);
            }
            self.patch.insert(
                insertion.offset,
                Chunks::from(insertion.opening).then(Chunks::list(parts)).then(insertion.closing),
            );
        }
        for array_edit in self.arrays.into_values() {
            array_edit.write(&mut self.patch);
        }
        self.patch
    }

    fn write_part(
        &mut self,
        slot: &Slot<'a>,
        element: Element<'a>,
        edit: &Edit,
        user_position: Option<InsertionPoint>,
    ) {
        let opening = slot.context.text_part.unwrap_or(self.dialect.spec().text_part);
        let parts = match user_position {
            Some(user_position) => {
                self.move_to_user(slot, user_position, edit);
                vec![text_part(opening, &note::moved(edit.kind), Chunks::default())]
            }
            None => self.parts(slot, edit, opening),
        };
        self.extend_codex_metadata(slot, element, parts.len().saturating_sub(1));
        element.replace(parts, &mut self.patch);
    }

    fn write_in_array(
        &mut self,
        slot: &Slot<'a>,
        array: ImageArray<'a>,
        element: Element<'a>,
        edit: &Edit,
        user_position: Option<InsertionPoint>,
    ) {
        let (images, text) = match user_position {
            Some(user_position) => {
                self.move_to_user(slot, user_position, edit);
                let mut text = note::moved(edit.kind);
                // Without text parts, the image's own note cannot move with it.
                if let Some(own_note) = &edit.text
                    && !self.dialect.has_parts()
                {
                    text = format!("{text}\n{own_note}");
                }
                (Vec::new(), Some(text))
            }
            None => (self.images(slot, edit), edit.text.clone()),
        };
        self.replace_in_array(array, element, images, text);
    }

    pub(super) fn replace_in_array(
        &mut self,
        array: ImageArray<'a>,
        element: Element<'a>,
        images: Vec<Chunks>,
        text: Option<String>,
    ) {
        let array_edit = self.array_edit(array);
        array_edit.replaced.insert(element.index, images);
        array_edit.notes.extend(text);
    }

    /// The parts that replace a slot: its images, and then its text.
    fn parts(&self, slot: &Slot<'a>, edit: &Edit, text_opening: &str) -> Vec<Chunks> {
        let mut parts = self.images(slot, edit);
        if let Some(text) = &edit.text {
            let inherited = if parts.is_empty() { self.dialect.spec().marker_keys } else { &[] };
            parts.push(text_part(text_opening, text, copy_members(slot.part(), inherited)));
        }
        parts
    }

    /// The last image is written into the client's own part if possible, so that members unknown to pixgate survive.
    pub fn images(&self, slot: &Slot<'a>, edit: &Edit) -> Vec<Chunks> {
        let Some(images) = &edit.images else {
            return self.file(slot, edit).into_iter().collect();
        };
        // An OpenAI part carries `detail`, so each tile gets a copy of the part. A cache breakpoint goes on the
        // last tile alone, so that the cached prefix holds them all.
        let is_url = matches!(slot.image_field(), DataField::DataUrl(_));
        let write = |(index, image)| {
            let is_last = index + 1 == images.len();
            self.image_part(slot, image, edit.detail, is_last || is_url, is_last)
        };
        images.iter().enumerate().map(write).collect()
    }

    /// A copy of the client's part with `image` in it, if `copies_part` and that can be done. Otherwise a new part.
    pub(super) fn image_part(
        &self,
        slot: &Slot<'a>,
        image: &Base64Image,
        detail: DetailEdit,
        copies_part: bool,
        with_markers: bool,
    ) -> Chunks {
        let spec = self.dialect.spec();
        let markers = copy_members(slot.part(), spec.marker_keys);
        let mut patch = detail_patch(slot, detail);
        let is_unwanted = |key: &&&str| !with_markers && slot.part().is_some_and(|part| part.get(key).is_some());
        let unwanted: Vec<_> = spec.marker_keys.iter().filter(is_unwanted).collect();
        // Two removals from one object could overlap.
        if let Some(part) = slot.part()
            && copies_part
            && unwanted.len() + usize::from(detail == DetailEdit::Remove) <= 1
            && write_into_field(slot.image_field(), image, &mut patch)
        {
            unwanted.iter().for_each(|key| patch.remove(part, key));
            return patch.apply_to(part);
        }
        let members = match detail {
            DetailEdit::Keep => copy_members(slot.part(), spec.image_keys),
            DetailEdit::SetToAuto => r#","detail":"auto""#.into(),
            DetailEdit::Remove => Chunks::default(),
        };
        self.dialect.image_part(image, if with_markers { members.then(markers) } else { members })
    }

    pub(super) fn add(&mut self, slot: &Slot<'a>, destination: Destination<'a>, parts: Vec<Chunks>) {
        if parts.is_empty() {
            return;
        }
        match destination {
            Destination::After(element) => {
                self.extend_codex_metadata(slot, element, parts.len());
                self.patch.insert(element.value.span().end, Chunks::from(",").then(Chunks::list(parts)));
            }
            Destination::InsertionPoint(insertion) => self.insert_parts(insertion, parts),
            Destination::ImageArray(array) => self.array_edit(array).added.extend(parts),
        }
    }

    /// Puts the images in user content, under a line that says where they came from.
    fn move_to_user(&mut self, slot: &Slot<'a>, user_position: InsertionPoint, edit: &Edit) {
        let opening = self.dialect.spec().text_part;
        // Ollama has no text parts, so its new message comes with that line.
        if opening.is_empty() {
            return self.insert_parts(user_position, self.images(slot, edit));
        }
        let mut parts =
            vec![text_part(opening, &note::moved_from(edit.kind, slot.tool().as_deref()), Chunks::default())];
        parts.extend(self.parts(slot, edit, opening));
        self.insert_parts(user_position, parts);
    }

    pub(super) fn insert_parts(&mut self, insertion: InsertionPoint, parts: Vec<Chunks>) {
        self.insertions.entry(insertion.offset).or_insert((insertion, Vec::new())).1.extend(parts);
    }

    fn array_edit(&mut self, array: ImageArray<'a>) -> &mut ImageArrayEdit<'a> {
        let untouched = ImageArrayEdit { array, replaced: BTreeMap::new(), added: Vec::new(), notes: Vec::new() };
        self.arrays.entry(array.parent.span().start).or_insert(untouched)
    }

    /// Codex's metadata has one entry for each part. This repeats the entry of `element` for each part added after it.
    pub(super) fn extend_codex_metadata(&mut self, slot: &Slot<'a>, element: Element<'a>, added: usize) {
        let Some(codex_metadata) = slot.context.codex_metadata else { return };
        if added == 0 {
            return;
        }
        let len = element.list.items().count();
        let arrays = codex_metadata.members().map(|(_, array)| array).filter(|array| array.items().count() == len);
        for entry in arrays.filter_map(|array| array.items().nth(element.index)) {
            self.patch.insert(entry.span().end, Chunks::from(",").then(Chunks::list(vec![entry.into(); added])));
        }
    }
}

impl ImageArrayEdit<'_> {
    fn write(mut self, patch: &mut Patch) {
        let ImageArray { parent, key, write_notes } = self.array;
        let mut items = Vec::new();
        let mut removed = Vec::new();
        for (index, item) in parent.items_of(key).enumerate() {
            match self.replaced.remove(&index) {
                None => items.push(item.into()),
                Some(images) if images.is_empty() => removed.push(item),
                Some(images) => items.extend(images),
            }
        }
        items.extend(self.added);
        patch.set(parent, key, Chunks::from("[").then(Chunks::list(items)).then("]"));
        if !self.notes.is_empty() {
            write_notes(parent, &self.notes, &removed, patch);
        }
    }
}

pub(super) fn detail_patch(slot: &Slot<'_>, edit: DetailEdit) -> Patch {
    let mut patch = Patch::default();
    match (edit, slot.detail_parent()) {
        (DetailEdit::Keep, _) | (_, None) => {}
        (DetailEdit::SetToAuto, Some(parent)) => patch.set(parent, "detail", quote("auto")),
        (DetailEdit::Remove, Some(parent)) => patch.remove(parent, "detail"),
    }
    patch
}

/// Writes `image` into `field`. Returns false if the field cannot hold an image.
fn write_into_field(field: DataField<'_>, image: &Base64Image, patch: &mut Patch) -> bool {
    let string = |prefix: String| Chunks::from(format!("\"{prefix}")).then(image.base64.clone()).then("\"");
    match field {
        DataField::DataUrl(url) => patch.replace(url.span(), string(data_prefix(image.format))),
        DataField::Base64 { data, type_field } => {
            patch.replace(data.span(), string(String::new()));
            if let Some(field) = type_field
                && !field.declares(image.format)
            {
                patch.set(field.parent, field.key, quote(field.value_for(image.format)));
            }
        }
        DataField::PlainText | DataField::Absent => return false,
    }
    true
}

/// Copies those of `keys` that `part` has. Each member starts with a comma.
pub(super) fn copy_members(part: Option<Value<'_>>, keys: &[&str]) -> Chunks {
    let present = keys.iter().filter_map(|key| Some((key, part?.get(key)?)));
    present.fold(Chunks::default(), |members, (key, value)| members.then(format!(",{}:", quote(key))).then(value))
}

/// Appends `notes` to `parent[key]`, which may be a string, a list of parts, or missing.
pub(super) fn append_notes(parent: Value<'_>, key: &str, notes: &[String], patch: &mut Patch) {
    let text = notes.join("\n\n");
    match parent.get(key).filter(|content| !content.inside().is_empty()) {
        Some(string) if string.is_string() => patch.insert(string.inside().end, escape(&format!("\n\n{text}"))),
        Some(parts) if parts.items().next().is_some() => {
            patch.insert(parts.inside().end, format!(r#",{{"type":"text","text":{}}}"#, quote(&text)));
        }
        _ => patch.set(parent, key, quote(&text)),
    }
}
