//! Turns what is to become of each slot into a patch, in whatever way its position allows.

use std::collections::BTreeMap;

use super::{
    Dialect,
    slot::{Annex, Destination, Field, Gallery, Item, Seat, Slot, data_prefix},
};
use crate::{
    json::{Fragment, Patch, Value, escape, quote},
    note,
    picture::Embed,
};

/// What takes the place of an image.
#[derive(Clone, Debug, Default)]
pub struct Edit {
    /// The pictures to show; `None` leaves the image as the client wrote it.
    pub pictures: Option<Vec<Embed>>,
    /// Follows the pictures, or stands in for them.
    pub text: Option<String>,
    /// The pictures go to user content nearby.
    pub moved: bool,
}

pub struct Writer<'a> {
    dialect: Dialect,
    patch: Patch,
    /// Several slots can share an annex or a gallery, so these are written last. Both are keyed by offset.
    annexes: BTreeMap<usize, (Annex, Vec<Fragment>)>,
    galleries: BTreeMap<usize, Rehanging<'a>>,
}

/// The changes to one gallery.
struct Rehanging<'a> {
    gallery: Gallery<'a>,
    replaced: BTreeMap<usize, Vec<Fragment>>,
    added: Vec<Fragment>,
    notes: Vec<String>,
}

impl<'a> Writer<'a> {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, patch: Patch::default(), annexes: BTreeMap::new(), galleries: BTreeMap::new() }
    }

    pub fn write(&mut self, slot: &Slot<'a>, edit: &Edit) {
        if edit.pictures.is_none() && edit.text.is_none() && !edit.moved {
            return;
        }
        let refuge = slot.scene.refuge.filter(|_| edit.moved);
        match &slot.seat {
            Seat::Part(item) => self.write_part(slot, *item, edit, refuge),
            Seat::Gallery(gallery, item) => self.write_in_gallery(slot, *gallery, *item, edit, refuge),
            Seat::Sole(part, text_form) => {
                let text = edit.text.as_deref().unwrap_or_default();
                let only = self.pictures(slot, edit).into_iter().next().unwrap_or_else(|| match *text_form {
                    Some((before, after)) => Fragment::from(before).then(quote(text)).then(after),
                    None => self.dialect.text_part(text, Fragment::default()),
                });
                self.patch.replace(part.span(), only);
            }
            Seat::ImageOnly => {
                if let Some([picture, ..]) = edit.pictures.as_deref() {
                    fill(slot.field, picture, &mut self.patch);
                }
                if let (Some(text), Some(refuge)) = (&edit.text, slot.scene.refuge) {
                    self.annex(refuge, vec![self.dialect.text_part(text, Fragment::default())]);
                }
            }
            Seat::Mention(span, destination) => {
                self.patch.replace(span.clone(), escape(edit.text.as_deref().unwrap_or_default()));
                self.add(slot, refuge.map_or(*destination, Destination::Annex), self.pictures(slot, edit));
            }
        }
    }

    pub fn finish(mut self) -> Patch {
        for (annex, parts) in self.annexes.into_values() {
            if let Some((offset, lead)) = annex.lead {
                self.patch.insert(offset, lead);
            }
            self.patch
                .insert(annex.offset, Fragment::from(annex.opening).then(Fragment::list(parts)).then(annex.closing));
        }
        for rehanging in self.galleries.into_values() {
            rehanging.write(&mut self.patch);
        }
        self.patch
    }

    fn write_part(&mut self, slot: &Slot<'a>, item: Item<'a>, edit: &Edit, refuge: Option<Annex>) {
        let mut parts = self.parts(slot, edit);
        if let Some(refuge) = refuge {
            self.shelter(slot, refuge, parts);
            parts = vec![self.dialect.text_part(note::MOVED, Fragment::default())];
        }
        self.widen_parallel(slot, item, parts.len().saturating_sub(1));
        self.patch.replace(item.value.span(), Fragment::list(parts));
    }

    fn write_in_gallery(
        &mut self,
        slot: &Slot<'a>,
        gallery: Gallery<'a>,
        item: Item<'a>,
        edit: &Edit,
        refuge: Option<Annex>,
    ) {
        let (pictures, text) = match refuge {
            Some(refuge) => {
                self.shelter(slot, refuge, self.parts(slot, edit));
                (Vec::new(), Some(note::MOVED.to_owned()))
            }
            None => (self.pictures(slot, edit), edit.text.clone()),
        };
        let rehanging = self.rehanging(gallery);
        rehanging.replaced.insert(item.index, pictures);
        rehanging.notes.extend(text);
    }

    /// The pictures, then the text.
    fn parts(&self, slot: &Slot<'a>, edit: &Edit) -> Vec<Fragment> {
        let mut parts = self.pictures(slot, edit);
        if let Some(text) = &edit.text {
            let inherited = if parts.is_empty() { self.dialect.grammar().place_keys } else { &[] };
            parts.push(self.dialect.text_part(text, members(slot.part(), inherited)));
        }
        parts
    }

    /// The first picture keeps the client's part where it can, with every member that pixgate does not know.
    fn pictures(&self, slot: &Slot<'a>, edit: &Edit) -> Vec<Fragment> {
        let Some(pictures) = &edit.pictures else { return slot.part().map(Fragment::from).into_iter().collect() };
        let grammar = self.dialect.grammar();
        // OpenAI's parts say how to look at a picture, and can be repeated unless they mark a place.
        let repeatable = matches!(slot.field, Field::DataUrl(_)) && members(slot.part(), grammar.place_keys).is_empty();
        let write = |(index, picture)| {
            let mut patch = Patch::default();
            if let Some(part) = slot.part().filter(|_| index == 0 || repeatable)
                && fill(slot.field, picture, &mut patch)
            {
                return patch.apply_to(part);
            }
            let place = members(slot.part(), if index == 0 { grammar.place_keys } else { &[] });
            self.dialect.image_part(picture, members(slot.part(), grammar.image_keys).then(place))
        };
        pictures.iter().enumerate().map(write).collect()
    }

    fn add(&mut self, slot: &Slot<'a>, destination: Destination<'a>, parts: Vec<Fragment>) {
        if parts.is_empty() {
            return;
        }
        match destination {
            Destination::After(item) => {
                self.widen_parallel(slot, item, parts.len());
                self.patch.insert(item.value.span().end, Fragment::from(",").then(Fragment::list(parts)));
            }
            Destination::Annex(annex) => self.annex(annex, parts),
            Destination::Gallery(gallery) => self.rehanging(gallery).added.extend(parts),
        }
    }

    /// Puts `parts` in user content, under a line that says where they came from.
    fn shelter(&mut self, slot: &Slot<'a>, refuge: Annex, mut parts: Vec<Fragment>) {
        parts.insert(0, self.dialect.text_part(&note::moved_from(slot.tool().as_deref()), Fragment::default()));
        self.annex(refuge, parts);
    }

    fn annex(&mut self, annex: Annex, parts: Vec<Fragment>) {
        self.annexes.entry(annex.offset).or_insert((annex, Vec::new())).1.extend(parts);
    }

    fn rehanging(&mut self, gallery: Gallery<'a>) -> &mut Rehanging<'a> {
        let untouched = Rehanging { gallery, replaced: BTreeMap::new(), added: Vec::new(), notes: Vec::new() };
        self.galleries.entry(gallery.holder.span().start).or_insert(untouched)
    }

    /// Repeats the entry of `item` in each parallel array, once for every part added behind it.
    fn widen_parallel(&mut self, slot: &Slot<'a>, item: Item<'a>, added: usize) {
        let Some(parallel) = slot.scene.parallel.filter(|_| added > 0) else { return };
        let len = item.list.items().count();
        let arrays = parallel.members().map(|(_, array)| array).filter(|array| array.items().count() == len);
        for entry in arrays.filter_map(|array| array.items().nth(item.index)) {
            self.patch.insert(entry.span().end, Fragment::from(",").then(Fragment::list(vec![entry.into(); added])));
        }
    }
}

impl Rehanging<'_> {
    fn write(mut self, patch: &mut Patch) {
        let Gallery { holder, key, caption } = self.gallery;
        let (mut items, mut removed) = (Vec::new(), Vec::new());
        for (index, item) in holder.items_of(key).enumerate() {
            match self.replaced.remove(&index) {
                None => items.push(item.into()),
                Some(pictures) if pictures.is_empty() => removed.push(item),
                Some(pictures) => items.extend(pictures),
            }
        }
        items.extend(self.added);
        patch.set(holder, key, Fragment::from("[").then(Fragment::list(items)).then("]"));
        if !self.notes.is_empty() {
            caption(holder, &self.notes, &removed, patch);
        }
    }
}

/// Writes `picture` into `field`, if it is one that can take it.
fn fill(field: Field<'_>, picture: &Embed, patch: &mut Patch) -> bool {
    let string = |prefix: String| Fragment::from(format!("\"{prefix}")).then(picture.base64.clone()).then("\"");
    match field {
        Field::DataUrl(url) => patch.replace(url.span(), string(data_prefix(picture.format))),
        Field::Base64 { data, label } => {
            patch.replace(data.span(), string(String::new()));
            if let Some(label) = label.filter(|label| !label.says(picture.format)) {
                patch.set(label.holder, label.key, quote(label.spelling(picture.format)));
            }
        }
        Field::File | Field::None => return false,
    }
    true
}

/// Those of `keys` that `part` has, each after a comma.
fn members(part: Option<Value<'_>>, keys: &[&str]) -> Fragment {
    let present = keys.iter().filter_map(|key| Some((key, part?.get(key)?)));
    present.fold(Fragment::default(), |members, (key, value)| members.then(format!(",{}:", quote(key))).then(value))
}

/// Adds `notes` to the text in `holder[key]`, whatever form that has.
pub(super) fn append_notes(holder: Value<'_>, key: &str, notes: &[String], patch: &mut Patch) {
    let text = notes.join("\n\n");
    match holder.get(key).filter(|content| !content.inside().is_empty()) {
        Some(string) if string.is_string() => patch.insert(string.inside().end, escape(&format!("\n\n{text}"))),
        Some(parts) if parts.items().next().is_some() => {
            patch.insert(parts.inside().end, format!(r#",{{"type":"text","text":{}}}"#, quote(&text)));
        }
        _ => patch.set(holder, key, quote(&text)),
    }
}
