//! Collects what a page draws: its glyphs with their positions, and the outlines of everything else.

use std::{
    collections::HashMap,
    mem,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use hayro::{
    hayro_interpret::{
        BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps, InterpreterCache,
        InterpreterSettings, InterpreterWarning, RenderContent, SoftMask, TransformExt,
        font::{self, GlyphRun},
        hayro_cmap::WritingMode,
        interpret_page,
    },
    hayro_syntax::{
        object::{self, Dict},
        page::Page,
    },
    kurbo::{Affine, BezPath, Rect, Shape, Vec2},
};

use super::{
    fonts::{self, FontOrigin},
    glyph::{Direction, Glyph, Source, Text},
    graphics::Graphics,
    unicode::{Decoders, text_string},
};

/// hayro scales every font to this many units an em.
const UNITS_PER_EM: f64 = 1000.0;

/// What a page draws. Lengths are in points from the top left corner of the upright page.
#[derive(Default)]
pub struct Marks {
    pub area: Rect,
    /// The glyphs in the order in which they are drawn, without spaces.
    pub glyphs: Vec<Glyph>,
    /// The glyphs from this index on belong to annotations.
    pub first_annotation_glyph: usize,
    pub graphics: Graphics,
    /// A font could not be loaded, so some text is missing from both the glyphs and a drawing of the page.
    pub has_broken_font: bool,
}

/// Reads the pages of one document, and keeps the fonts that they share.
#[derive(Default)]
pub struct MarkReader<'a> {
    cache: InterpreterCache<'a>,
    decoders: Decoders,
}

impl<'a> MarkReader<'a> {
    pub fn read(&mut self, page: &Page<'a>) -> Marks {
        let (width, height) = page.render_dimensions();
        let area = Rect::new(0.0, 0.0, width.into(), height.into());
        let has_broken_font = Arc::new(AtomicBool::new(false));
        let mut collector = Collector {
            marks: Marks { area, ..Marks::default() },
            page,
            decoders: &mut self.decoders,
            known_in_run: HashMap::new(),
            clips: Vec::new(),
            replacements: Vec::new(),
            after_space: false,
        };
        for render_content in [RenderContent::PAGE, RenderContent::ANNOTATIONS] {
            let has_broken_font = has_broken_font.clone();
            let warning_sink = Arc::new(move |warning| {
                has_broken_font.fetch_or(matches!(warning, InterpreterWarning::UnsupportedFont), Relaxed);
            });
            let settings = InterpreterSettings { render_content, warning_sink, ..InterpreterSettings::default() };
            let transform = page.initial_transform(true).to_kurbo();
            collector.marks.first_annotation_glyph = collector.marks.glyphs.len();
            interpret_page(
                page,
                &mut Context::new(transform, area, &self.cache, page.xref(), settings),
                &mut collector,
            );
        }
        Marks { has_broken_font: has_broken_font.load(Relaxed), ..collector.marks }
    }
}

struct Collector<'r, 'a> {
    marks: Marks,
    page: &'r Page<'a>,
    decoders: &'r mut Decoders,
    /// The text and the advance of each character code in the current run of glyphs.
    known_in_run: HashMap<u32, ((Text, Source), f64)>,
    /// The bounds of the visible area, for each clipping path in force.
    clips: Vec<Rect>,
    /// For each open marked-content sequence, the index of its first glyph and the text that replaces its glyphs.
    replacements: Vec<Option<(usize, String)>>,
    after_space: bool,
}

impl Collector<'_, '_> {
    fn clip(&self) -> Rect {
        self.clips.last().copied().unwrap_or(self.marks.area)
    }

    fn push(&mut self, mut glyph: Glyph) {
        if glyph.text.is_blank() {
            self.after_space = true;
            return;
        }
        glyph.after_space = mem::take(&mut self.after_space);
        self.marks.glyphs.push(glyph);
    }

    /// Producers state the `ActualText` of ligatures and of clusters that are drawn out of order, as in Devanagari.
    fn replace_glyphs(&mut self, start: usize, text: &str) {
        let Some([first, rest @ ..]) = self.marks.glyphs.get_mut(start..) else { return };
        let is_one_line = rest.iter().all(|glyph| (glyph.baseline - first.baseline).abs() < first.size);
        if !is_one_line || text.chars().all(|c| c.is_whitespace() || c.is_control() || c == char::REPLACEMENT_CHARACTER)
        {
            return;
        }
        for glyph in rest {
            first.left = first.left.min(glyph.left);
            first.right = first.right.max(glyph.right);
        }
        first.text = Text::normalized(text.trim());
        first.source = Source::Mapped;
        self.marks.glyphs.truncate(start + 1);
    }
}

impl<'a> Device<'a> for Collector<'_, 'a> {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, mode: &DrawMode) {
        let Some(first) = run.glyphs().first() else { return };
        let is_vertical = run.writing_mode() == WritingMode::Vertical;
        let (direction, size) = direction_and_size(run, props.transform * first.transform(), is_vertical);
        // No reader sees what lies beyond the page's edge, such as the other half of a cropped spread.
        let page_area = self.marks.area.inflate(size, size);
        let is_visible = !matches!(mode, DrawMode::Invisible);
        let font_origin = FontOrigin::of(first);
        let along = direction.unit();
        let points_per_unit = horizontal_scale(run, props.transform, font_origin);

        // A run has one font. hayro looks up a glyph's text and width by its name each time, which is slow.
        self.known_in_run.clear();
        for glyph in run.glyphs() {
            let mut origin = props.transform * glyph.transform().translation().to_point();
            if !page_area.contains(origin) {
                continue;
            }
            let look_up = || (self.decoders.text_of(glyph, self.page), advance(glyph));
            let ((text, source), units) = self.known_in_run.entry(glyph.char_code()).or_insert_with(look_up).clone();
            let mut width = units * points_per_unit;
            if is_vertical {
                // The origin of a glyph in a column is still at its bottom left.
                origin -= along * size * 0.88;
                width = size;
            }
            let start = origin.x * along.x + origin.y * along.y;
            self.push(Glyph {
                lacks_font: is_visible && fonts::cannot_draw(glyph, font_origin, text.first()),
                text,
                source,
                direction,
                left: start.min(start + width),
                right: start.max(start + width),
                baseline: origin.y * along.x - origin.x * along.y,
                size,
                after_space: false,
                is_visible,
            });
        }
    }

    fn draw_path(&mut self, path: &BezPath, props: DrawProps<'a>, mode: &DrawMode) {
        let clip = self.clip();
        self.marks.graphics.add_path(path, &props, mode, clip);
    }

    fn draw_image(&mut self, image: Image<'a, '_>, props: ImageDrawProps<'a>) {
        let pixels = Rect::new(0.0, 0.0, image.width().into(), image.height().into());
        let bounds = props.transform.transform_rect_bbox(pixels);
        self.marks.graphics.image_pixels += pixels.area();
        self.marks.graphics.image_area += bounds.area();
        self.marks.graphics.add_image(bounds.intersect(self.clip()));
    }

    fn push_clip_path(&mut self, clip_path: &ClipPath) {
        self.push_clip_rect(&clip_path.path.bounding_box());
    }

    fn push_clip_rect(&mut self, rect: &Rect) {
        self.clips.push(rect.abs().intersect(self.clip()));
    }

    fn pop_clip(&mut self) {
        self.clips.pop();
    }

    fn begin_marked_content(&mut self, _tag: &[u8], properties: Option<&Dict<'_>>) {
        let text = properties.and_then(|properties| properties.get::<object::String<'_>>(b"ActualText"));
        self.replacements.push(text.map(|text| (self.marks.glyphs.len(), text_string(text.as_bytes()))));
    }

    fn end_marked_content(&mut self) {
        if let Some(Some((start, text))) = self.replacements.pop() {
            self.replace_glyphs(start, &text);
        }
    }

    fn push_transparency_group(&mut self, _: f32, _: Option<SoftMask<'a>>, _: BlendMode, _: bool, _: bool) {}

    fn pop_transparency_group(&mut self) {}
}

/// The direction in which a run is read, and its font size in points.
fn direction_and_size(run: &GlyphRun<'_, '_>, transform: Affine, is_vertical: bool) -> (Direction, f64) {
    let [a, b, c, d, ..] = transform.as_coeffs();
    let (right, up) = (Vec2::new(a, b), Vec2::new(c, d));
    let mut size = up.hypot() * UNITS_PER_EM;
    if let Some(font::Glyph::Type3(_)) = run.glyphs().first().map(|glyph| &**glyph) {
        // A Type 3 font may use any unit. If its letters are far from half an em wide, their width is the better guide.
        let widest = run.glyphs().iter().map(|glyph| advance(glyph)).fold(0.0, f64::max);
        if widest > 0.0 && !(150.0..2000.0).contains(&widest) {
            size = 1.6 * widest * right.hypot();
        }
    }
    (Direction::of(if is_vertical { -up } else { right }), size.max(0.1))
}

/// How many points one unit of a glyph's advance takes.
///
/// hayro stretches each glyph of a substitute font to the width that the PDF gives it, and does not say by how much.
/// Where it may have done so, the height of the glyphs is a better guide than their width.
fn horizontal_scale(run: &GlyphRun<'_, '_>, transform: Affine, font_origin: FontOrigin) -> f64 {
    let [first, rest @ ..] = run.glyphs() else { return 0.0 };
    let [a, b, c, d, ..] = (transform * first.transform()).as_coeffs();
    let is_uniform = rest.iter().any(|glyph| glyph.char_code() != first.char_code())
        && rest.iter().all(|glyph| glyph.transform().as_coeffs()[..2] == first.transform().as_coeffs()[..2]);
    if is_uniform || font_origin == FontOrigin::Embedded { a.hypot(b) } else { c.hypot(d) }
}

fn advance(glyph: &font::Glyph<'_>) -> f64 {
    let advance = match glyph {
        font::Glyph::Outline(glyph) => glyph.advance_width(),
        font::Glyph::Type3(glyph) => glyph.advance_width(),
    };
    advance.map_or(UNITS_PER_EM / 2.0, f64::from)
}
