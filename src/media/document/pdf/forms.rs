//! The values of form fields, and what else a PDF holds beside the content of its pages.

use std::collections::BTreeSet;

use hayro::{
    hayro_interpret::{RectExt, TransformExt},
    hayro_syntax::{
        object::{self, Array, Dict, Name, Object},
        page::Page,
    },
    kurbo::Rect,
};

use super::{
    glyph::{Direction, Glyph, Source, Text},
    marks::Marks,
    unicode::text_string,
};
use crate::domain::document::LeftOut;

/// These are bits of an annotation's flags and of a field's flags (ISO 32000-1, 12.5.3 and 12.7.4).
const HIDDEN_OR_NOT_SHOWN: u32 = 1 << 1 | 1 << 5;
const PASSWORD: u32 = 1 << 13;
const PUSH_BUTTON: u32 = 1 << 16;

/// A field inherits from at most this many ancestors, since their chain may be a circle.
const MAX_ANCESTORS: usize = 16;

/// A value is taken to be set at this size in points, unless its field is too small.
const FONT_SIZE: f64 = 10.0;

pub struct Field {
    /// Its place on the upright page.
    pub bounds: Rect,
    pub value: String,
    /// The file has no drawing of the value, and leaves that to the viewer.
    pub is_undrawn: bool,
}

impl Field {
    pub fn font_size(&self) -> f64 {
        FONT_SIZE.min(0.8 * self.bounds.height()).max(1.0)
    }

    /// A value is centred in a field of one line, and starts at the top of a taller one.
    pub fn baseline(&self) -> f64 {
        self.bounds.center().y.min(self.bounds.y0 + 1.2 * FONT_SIZE) + 0.35 * self.font_size()
    }
}

/// Puts the value of each field among the glyphs, in place of what the field draws.
///
/// Many forms store no drawing of their values, and a stored one may be out of date or show a tick as a letter.
pub fn insert_values(page: &Page<'_>, marks: &mut Marks) -> Vec<Field> {
    let mut drawn = marks.glyphs.split_off(marks.first_annotation_glyph);
    let mut fields = Vec::new();
    for widget in annotations(page).filter(|annotation| has_name(annotation, b"Subtype", b"Widget")) {
        let Some(rect) = widget.get::<object::Rect>(b"Rect") else { continue };
        let Some(Object::Name(field_type)) = inherited(&widget, b"FT") else { continue };
        let Some(value) = value(&widget, &field_type) else { continue };
        let bounds = page.initial_transform(true).to_kurbo().transform_rect_bbox(rect.to_kurbo());
        let is_inside = |glyph: &Glyph| bounds.contains(glyph.centre_on_page());
        let has_glyphs = drawn.iter().any(is_inside);
        // A list stores a code and shows a label, and the label is what a person reads.
        if has_glyphs && *field_type == *b"Ch" {
            continue;
        }
        drawn.retain(|glyph| !is_inside(glyph));
        let is_undrawn = if *field_type == *b"Btn" { !widget.contains_key(b"AP") } else { !has_glyphs };
        fields.push(Field { bounds, value, is_undrawn });
    }
    marks.glyphs.append(&mut drawn);
    marks.glyphs.extend(fields.iter().map(as_glyph));
    fields
}

fn value(widget: &Dict<'_>, field_type: &[u8]) -> Option<String> {
    let flags = inherited(widget, b"Ff").and_then(Object::into_i32).unwrap_or(0).cast_unsigned();
    if flags & (PASSWORD | PUSH_BUTTON) != 0 {
        return None;
    }
    let stored = inherited(widget, b"V");
    if field_type == b"Btn" {
        let state = widget.get::<Name<'_>>(b"AS").or_else(|| stored?.into_name());
        let is_ticked = state.is_some_and(|state| !state.is_empty() && *state != *b"Off");
        return Some(if is_ticked { "[x]" } else { "[ ]" }.to_owned());
    }
    let text = match stored? {
        Object::String(text) => text_string(text.as_bytes()),
        Object::Stream(stream) => text_string(&stream.decoded_data().ok()?),
        Object::Array(choices) => {
            let choices = choices.iter::<object::String<'_>>().map(|choice| text_string(choice.as_bytes()));
            choices.collect::<Vec<_>>().join(", ")
        }
        _ => return None,
    };
    let text = text.trim();
    (!text.is_empty()).then(|| text.to_owned())
}

fn as_glyph(field: &Field) -> Glyph {
    let size = field.font_size();
    let width = field.bounds.width().min(0.5 * size * field.value.chars().count() as f64);
    Glyph {
        text: Text::normalized(&field.value),
        source: Source::Field,
        direction: Direction::default(),
        left: field.bounds.x0,
        right: field.bounds.x0 + width,
        baseline: field.baseline(),
        size,
        after_space: true,
        is_visible: true,
        lacks_font: false,
    }
}

fn inherited<'a>(widget: &Dict<'a>, key: &[u8]) -> Option<Object<'a>> {
    let lineage = std::iter::successors(Some(widget.clone()), |field| field.get::<Dict<'a>>(b"Parent"));
    lineage.take(MAX_ANCESTORS).find_map(|field| field.get(key))
}

/// The remarks of a page's sticky notes, highlights and the like, each on a line of its own.
pub fn comments(page: &Page<'_>) -> impl Iterator<Item = String> {
    let is_comment = |annotation: &Dict<'_>| match annotation.get::<Name<'_>>(b"Subtype").as_deref() {
        // A pop-up repeats the remark of its parent.
        Some(b"Link" | b"Widget" | b"Popup") => false,
        // The text of such a box is drawn on the page, and so has been read.
        Some(b"FreeText") => !annotation.contains_key(b"AP"),
        _ => true,
    };
    annotations(page).filter(is_comment).filter_map(|annotation| {
        let words = |key: &[u8]| {
            let text = text_string(annotation.get::<object::String<'_>>(key)?.as_bytes());
            Some(text.split_whitespace().collect::<Vec<_>>().join(" ")).filter(|words| !words.is_empty())
        };
        let author = words(b"T").map(|author| format!(" by {author}")).unwrap_or_default();
        Some(format!("[comment{author}: {}]", words(b"Contents")?))
    })
}

/// What a page's annotations hold that its text does not.
pub fn left_out_of_page(page: &Page<'_>) -> BTreeSet<LeftOut> {
    let files = annotations(page).filter(|annotation| has_name(annotation, b"Subtype", b"FileAttachment"));
    files.map(|_| LeftOut::EmbeddedFiles).collect()
}

/// What the document's catalogue holds that its pages do not.
pub fn left_out_of_document(catalogue: &Dict<'_>) -> BTreeSet<LeftOut> {
    let mut left_out = BTreeSet::new();
    let files = catalogue.get::<Dict<'_>>(b"Names").and_then(|names| names.get::<Dict<'_>>(b"EmbeddedFiles"));
    let has_entries =
        |tree: &Dict<'_>, key: &[u8]| tree.get::<Array<'_>>(key).is_some_and(|it| it.raw_iter().count() > 0);
    if files.is_some_and(|files| has_entries(&files, b"Names") || has_entries(&files, b"Kids")) {
        left_out.insert(LeftOut::EmbeddedFiles);
    }
    if catalogue.get::<bool>(b"NeedsRendering") == Some(true) {
        left_out.insert(LeftOut::DynamicForm);
    }
    left_out
}

fn annotations<'a>(page: &Page<'a>) -> impl Iterator<Item = Dict<'a>> {
    let all = page.raw().get::<Array<'a>>(b"Annots").into_iter().flat_map(|array| array.iter::<Dict<'a>>());
    all.filter(|annotation| annotation.get::<u32>(b"F").unwrap_or(0) & HIDDEN_OR_NOT_SHOWN == 0)
}

fn has_name(dict: &Dict<'_>, key: &[u8], name: &[u8]) -> bool {
    dict.get::<Name<'_>>(key).is_some_and(|found| *found == *name)
}
