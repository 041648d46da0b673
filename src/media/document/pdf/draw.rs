//! Draws a page, or a region of it, and fits the result like any other image.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use hayro::{
    RenderCache, RenderSettings,
    hayro_interpret::{InterpreterSettings, InterpreterWarning, TransformExt},
    hayro_syntax::page::Page,
    kurbo::{Affine, BezPath},
    vello_cpu::{
        Pixmap, RasterizerSettings, RenderContext, Resources, TargetInit,
        color::palette::css::{BLACK, WHITE},
    },
};
use skrifa::{
    FontRef, MetadataProvider,
    instance::{self, LocationRef},
    outline::pen::PathElement,
};

use super::{
    fonts::Substitute,
    forms::{self, Field},
    layout,
    marks::{MarkReader, Marks},
    needs_image,
};
use crate::{
    domain::attachment::{FileProblem, Format, ImageInfo, Recipe, Region, Rendition, Size},
    media::raster::{canvas::Canvas, fit},
};

/// A page has no pixels of its own. Its size, and so every region on it, is measured as if its long side had this many.
const NOMINAL_EDGE: f64 = 1568.0;

/// A page is drawn no larger than this for a recipe with a generous edge. For A4 it is about 270 dots an inch.
const MAX_EDGE: u32 = 3136;

/// A page with small print is drawn large enough to give it this font size in pixels, and is then fitted or tiled.
const LEGIBLE_TEXT: f64 = 12.0;

/// These bound the size to which small print or a very long page can enlarge a drawing.
const MAX_PIXELS: f64 = 24e6;
const MAX_SIDE: f64 = 16_000.0;

pub fn draw<'a>(page: &'a Page<'a>, recipe: &Recipe) -> Result<Rendition, FileProblem> {
    let mut marks = MarkReader::default().read(page);
    let mut fields = forms::insert_values(page, &mut marks);
    fields.retain(|field| field.is_undrawn);

    let pixels_per_point = NOMINAL_EDGE / marks.area.width().max(marks.area.height());
    let size = scaled(marks.area.width(), marks.area.height(), pixels_per_point);
    let view = match recipe.region {
        Some(region) => region.within(size).ok_or(FileProblem::OutsideRegion(size))?,
        None => Region::all_of(size),
    };
    let zoom = zoom(view.size(), wanted_density(&marks).map(|density| density / pixels_per_point), recipe);
    let canvas_size = scaled(view.size().width.into(), view.size().height.into(), zoom);
    let from_upright_page = Affine::scale(zoom)
        * Affine::translate((-f64::from(view.left), -f64::from(view.top)))
        * Affine::scale(pixels_per_point);

    let lacking: BTreeSet<char> = marks.glyphs.iter().filter(|it| it.lacks_font).map(|it| it.text.first()).collect();
    let in_fields = fields.iter().flat_map(|field| field.value.chars()).filter(|c| !c.is_whitespace());
    let wanted = lacking.iter().copied().chain(in_fields).collect();
    let substitute = Substitute::for_characters(&wanted);
    let settings = if lacking.is_empty() { InterpreterSettings::default() } else { substitute.clone().settings() };

    let mut context = RenderContext::new(canvas_size.width as u16, canvas_size.height as u16);
    let transform = from_upright_page * page.initial_transform(true).to_kurbo();
    let lost_an_image = draw_content(page, settings, transform, &mut context);
    // Without its image, a scan would pass for a blank page.
    if lost_an_image && !marks.glyphs.iter().any(|glyph| glyph.is_visible) {
        return Err(FileProblem::Undecodable);
    }
    if let Some(font) = substitute.font() {
        draw_values(&fields, &font, from_upright_page, &mut context);
    }
    let fit::Fitted { images, text_too_small, shrunk_for_bytes } =
        fit::fit(&rasterize(context, canvas_size), Format::Png, recipe)?;

    let mut undrawn = substitute.lacking(&wanted);
    undrawn.extend(lacking.get(&char::REPLACEMENT_CHARACTER));
    let source = ImageInfo { text_too_small, shrunk_for_bytes, ..ImageInfo::new(Format::Png, size) };
    Ok(Rendition::Redrawn { source, images, undrawn_text: undrawn_text(&marks, &undrawn) })
}

/// The scale from the nominal size of a view to its drawing. `wanted` is the scale that shows all its detail.
fn zoom(view: Size, wanted: Option<f64>, recipe: &Recipe) -> f64 {
    let edge = f64::from(recipe.edge().min(MAX_EDGE));
    let in_one_image = edge / f64::from(view.long());
    let may_enlarge = recipe.max_tiles > 1 || recipe.useful_size.is_some();
    if recipe.region.is_some() || !may_enlarge {
        return in_one_image;
    }
    // The short side of a long page gets at least the pixels that an ordinary page would have.
    let legible = wanted.unwrap_or(0.4 * NOMINAL_EDGE / f64::from(view.short()));
    let largest = (MAX_PIXELS / view.pixels() as f64).sqrt().min(MAX_SIDE / f64::from(view.long()));
    // A larger drawing would only be scaled down again if the gain is small.
    if legible < 1.3 * in_one_image { in_one_image } else { legible.min(largest) }
}

/// The pixels to a point that show all the page's detail. A scan is drawn with its own pixels, so that fitting can
/// measure them as it would in any other image.
fn wanted_density(marks: &Marks) -> Option<f64> {
    let of_scan = (marks.graphics.image_pixels / marks.graphics.image_area).sqrt();
    let of_scan = Some(of_scan).filter(|density| density.is_finite() && needs_image::is_scan(marks));
    of_scan.or_else(|| small_text_size(marks).map(|size| LEGIBLE_TEXT / size))
}

/// The font size in points that three quarters of the glyphs reach, so that a footnote does not enlarge the page.
fn small_text_size(marks: &Marks) -> Option<f64> {
    let mut sizes: Vec<f64> = marks.glyphs.iter().map(|glyph| glyph.size).collect();
    sizes.sort_unstable_by(f64::total_cmp);
    sizes.get(sizes.len() / 4).copied()
}

/// Returns whether one of the page's images failed to decode.
fn draw_content<'a>(
    page: &'a Page<'a>,
    settings: InterpreterSettings,
    transform: Affine,
    context: &mut RenderContext,
) -> bool {
    let lost_an_image = Arc::new(AtomicBool::new(false));
    let flag = lost_an_image.clone();
    let warning_sink = Arc::new(move |warning| {
        flag.fetch_or(matches!(warning, InterpreterWarning::ImageDecodeFailure), Relaxed);
    });
    let settings = InterpreterSettings { warning_sink, ..settings };
    hayro::render_into(page, &RenderCache::new(), &settings, &RenderSettings::default(), context, transform);
    lost_an_image.load(Relaxed)
}

/// Draws the values that the file leaves to the viewer. Without them, a filled-in form would look empty.
fn draw_values(fields: &[Field], font: &FontRef<'_>, transform: Affine, context: &mut RenderContext) {
    context.take_current_state();
    context.reset_mask();
    context.set_paint(BLACK);
    for field in fields {
        for (index, line) in field.value.split(['\r', '\n']).filter(|line| !line.is_empty()).enumerate() {
            let (path, width) = outline(line, font, field.font_size());
            let baseline = field.baseline() + 1.15 * field.font_size() * index as f64;
            let squeeze = (field.bounds.width() / width).min(1.0);
            let placed = Affine::translate((field.bounds.x0, baseline)) * Affine::scale_non_uniform(squeeze, -1.0);
            context.set_transform(transform * placed);
            context.fill_path(&path);
        }
    }
}

/// The outline of a line of text, and its width.
fn outline(text: &str, font: &FontRef<'_>, size: f64) -> (BezPath, f64) {
    let size = instance::Size::new(size as f32);
    let (charmap, outlines) = (font.charmap(), font.outline_glyphs());
    let metrics = font.glyph_metrics(size, LocationRef::default());
    let (mut path, mut left) = (BezPath::new(), 0.0);
    for id in text.chars().filter_map(|c| charmap.map(c)) {
        let mut elements: Vec<PathElement> = Vec::new();
        if let Some(glyph) = outlines.get(id) {
            let _ = glyph.draw(size, &mut elements);
        }
        for element in elements {
            match element {
                PathElement::MoveTo { x, y } => path.move_to((left + x, y)),
                PathElement::LineTo { x, y } => path.line_to((left + x, y)),
                PathElement::QuadTo { cx0, cy0, x, y } => path.quad_to((left + cx0, cy0), (left + x, y)),
                PathElement::CurveTo { cx0, cy0, cx1, cy1, x, y } => {
                    path.curve_to((left + cx0, cy0), (left + cx1, cy1), (left + x, y));
                }
                PathElement::Close => path.close_path(),
            }
        }
        left += metrics.advance_width(id).unwrap_or(0.0);
    }
    (path, left.into())
}

fn rasterize(mut context: RenderContext, size: Size) -> Canvas {
    context.flush();
    let mut pixmap = Pixmap::new(context.width(), context.height());
    let on_white = RasterizerSettings { target_init: TargetInit::Clear(WHITE), ..RasterizerSettings::default() };
    context.render_with(&mut pixmap, &mut Resources::default(), on_white);
    let pixels: Vec<[u8; 3]> = pixmap.data().iter().map(|pixel| [pixel.r, pixel.g, pixel.b]).collect();
    Canvas::new(size, pixels.into_flattened())
}

/// The lines of the page's text that the drawing does not show in full.
fn undrawn_text(marks: &Marks, undrawn: &BTreeSet<char>) -> Option<String> {
    if undrawn.is_empty() && !marks.has_broken_font {
        return None;
    }
    let text = layout::lay_out(marks).text;
    let lines = text.lines().filter(|line| marks.has_broken_font || line.chars().any(|c| undrawn.contains(&c)));
    Some(lines.collect::<Vec<_>>().join("\n"))
}

fn scaled(width: f64, height: f64, scale: f64) -> Size {
    let round = |length: f64| ((length * scale).round() as u32).max(1);
    Size::new(round(width), round(height))
}
