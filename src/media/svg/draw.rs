//! Draws a repaired file with resvg.

use std::sync::atomic::AtomicBool;

use image::RgbaImage;
use resvg::{
    tiny_skia::{Color, Pixmap, Rect, Transform},
    usvg::{self, Group, Node, Options, Resolvers, Tree, roxmltree},
};

use super::{
    embedded,
    fonts::FontSet,
    framing::Framing,
    label::LABEL_TEXT_ID,
    repair::{DEFAULT_VIEWPORT, RepairedSvg, repair},
    transcript::text_of,
};
use crate::domain::attachment::{FileProblem, Recipe, Size, Undrawn};

/// The space left around the content of a drawing that states no size, in pixels.
const MARGIN: f32 = 8.0;
const MAX_CANVAS_PIXELS: u64 = 100_000_000;

#[derive(Debug)]
pub struct Drawing {
    /// The recipe's region, at a scale that makes its text legible. Alpha is not premultiplied.
    pub pixels: RgbaImage,
    /// The natural size of the whole drawing.
    pub size: Size,
    /// What a browser would show that the pixels lack.
    pub undrawn: Undrawn,
    /// The drawing's text, if the pixels may lack some of it.
    pub undrawn_text: Option<String>,
}

pub fn draw(file: &[u8], recipe: &Recipe) -> Result<Drawing, FileProblem> {
    draw_with(&FontSet::with_system(), file, recipe)
}

pub(super) fn draw_with(fonts: &FontSet, file: &[u8], recipe: &Recipe) -> Result<Drawing, FileProblem> {
    let repaired = repair(file)?;
    let has_missing_image = AtomicBool::new(false);
    let (tree, bounds) = lay_out(&repaired, |xml| parse(xml, fonts, &has_missing_image))?;
    let mut glyphs = GlyphStats::default();
    glyphs.collect(tree.root(), bounds);
    let framing = Framing::choose(bounds, glyphs.small_text_size(), recipe)?;
    let background = repaired.background.map(|[red, green, blue, alpha]| Color::from_rgba8(red, green, blue, alpha));
    let pixels = paint(&tree, framing.transform, framing.canvas, background)?;

    let undrawn = Undrawn {
        animation: repaired.unshown.is_some(),
        html: repaired.has_unsupported_html,
        styles: repaired.has_unsupported_selector,
        overflow: glyphs.has_label_outside,
        glyphs: glyphs.has_missing,
        images: has_missing_image.into_inner(),
    };
    // The text of an animation's frames is preferred, because it is in reading order and the file's is not.
    let mut undrawn_text = repaired.unshown.and_then(|unshown| unshown.text);
    if undrawn_text.is_none() && (undrawn.html || undrawn.overflow || undrawn.glyphs) {
        undrawn_text = text_of(file);
    }
    Ok(Drawing { pixels, size: framing.natural, undrawn, undrawn_text })
}

/// Returns resvg's tree and the bounds of the drawing. A side that the file does not state is taken from the content.
fn lay_out(
    repaired: &RepairedSvg,
    parse: impl Fn(&str) -> Result<Tree, FileProblem>,
) -> Result<(Tree, Rect), FileProblem> {
    let tree = parse(&repaired.in_viewport(DEFAULT_VIEWPORT))?;
    let stated = tree.size();
    let states_size = repaired.has_width && repaired.has_height;
    let content = if states_size { None } else { tree.root().abs_stroke_bounding_box() };
    let (left, right) = match content {
        Some(content) if !repaired.has_width => padded_range(content.left(), content.right()),
        _ => (0.0, stated.width()),
    };
    let (top, bottom) = match content {
        Some(content) if !repaired.has_height => padded_range(content.top(), content.bottom()),
        _ => (0.0, stated.height()),
    };
    let bounds = Rect::from_ltrb(left, top, right, bottom).ok_or(FileProblem::Undecodable)?;
    // Percentages, such as a backdrop's size, were resolved against the default viewport and must be resolved again.
    if content.is_some() && repaired.xml.contains('%') {
        let viewport = (right.max(1.0), bottom.max(1.0));
        return Ok((parse(&repaired.in_viewport(viewport))?, bounds));
    }
    Ok((tree, bounds))
}

/// Returns the part of an axis to show for content from `start` to `end`. It begins at the origin if that is near.
fn padded_range(start: f32, end: f32) -> (f32, f32) {
    let is_near_origin = (0.0..=end - start).contains(&start);
    let first = if is_near_origin { 0.0 } else { (start - MARGIN).floor() };
    (first, (end + MARGIN).ceil())
}

pub(super) fn parse(xml: &str, fonts: &FontSet, has_missing_image: &AtomicBool) -> Result<Tree, FileProblem> {
    let options = Options { font_family: "sans-serif".to_owned(), font_size: 16.0, ..Options::default() };
    let image_href = embedded::resolver(has_missing_image);
    Tree::from_str(xml, &options, &Resolvers { image_href, font: fonts }).map_err(|error| match error {
        usvg::Error::ElementsLimitReached | usvg::Error::ParsingFailed(roxmltree::Error::NodesLimitReached) => {
            FileProblem::TooCostly
        }
        _ => FileProblem::Undecodable,
    })
}

/// Facts about the glyphs that resvg laid out.
#[derive(Default)]
struct GlyphStats {
    /// The font size of each glyph, in pixels at the drawing's natural size.
    sizes: Vec<f32>,
    has_missing: bool,
    /// Whether HTML text was placed outside the drawing. Our layout is only close to a browser's, where it may fit.
    has_label_outside: bool,
}

impl GlyphStats {
    fn collect(&mut self, group: &Group, drawing: Rect) {
        for node in group.children() {
            match node {
                Node::Group(group) => self.collect(group, drawing),
                Node::Text(text) => {
                    self.has_label_outside |=
                        text.id() == LABEL_TEXT_ID && is_cut_off(text.abs_bounding_box(), drawing);
                    let (_, scale) = text.abs_transform().get_scale();
                    let spans = text.layouted().iter().filter(|span| span.visible);
                    for glyph in spans.flat_map(|span| &span.positioned_glyphs) {
                        self.sizes.push(glyph.font_size() * scale);
                        self.has_missing |= glyph.id.0 == 0 && !glyph.text.trim().is_empty();
                    }
                }
                Node::Path(_) | Node::Image(_) => {}
            }
        }
    }

    /// Returns the tenth percentile of the font sizes, so that one footnote mark does not enlarge the whole drawing.
    fn small_text_size(&mut self) -> Option<f32> {
        self.sizes.sort_unstable_by(f32::total_cmp);
        self.sizes.get(self.sizes.len() / 10).copied()
    }
}

/// Whether more than half a line's height of `text` is outside `drawing`, on any side.
fn is_cut_off(text: Rect, drawing: Rect) -> bool {
    let excess = [
        drawing.left() - text.left(),
        drawing.top() - text.top(),
        text.right() - drawing.right(),
        text.bottom() - drawing.bottom(),
    ];
    excess.into_iter().any(|excess| excess > text.height().min(text.width()) / 2.0)
}

pub(super) fn paint(
    tree: &Tree,
    transform: Transform,
    size: Size,
    background: Option<Color>,
) -> Result<RgbaImage, FileProblem> {
    if size.pixels() > MAX_CANVAS_PIXELS {
        return Err(FileProblem::TooCostly);
    }
    let mut canvas = Pixmap::new(size.width, size.height).ok_or(FileProblem::TooCostly)?;
    canvas.fill(background.unwrap_or(Color::TRANSPARENT));
    resvg::render(tree, transform, &mut canvas.as_mut());
    RgbaImage::from_raw(size.width, size.height, canvas.take_demultiplied()).ok_or(FileProblem::Undecodable)
}
