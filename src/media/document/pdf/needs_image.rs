//! Decides whether a page needs an image beside its text.
//!
//! An image costs as many tokens as a page or two of text, so logos, underlines, frames and shading do not count.

use std::ops::Range;

use hayro::kurbo::Rect;

use super::{
    glyph::{Glyph, Source},
    graphics::Graphics,
    layout::Layout,
    marks::Marks,
};
use crate::domain::document::ImageReason;

/// Artwork that covers less than this share of the page is taken for an icon.
const MIN_FIGURE_SHARE: f64 = 0.01;

/// This share of the page's height, at the top and at the bottom, is where logos and letterheads are.
const MARGIN_SHARE: f64 = 0.16;

/// Artwork in the margins counts only if it covers this share of the page.
const MIN_MARGIN_FIGURE_SHARE: f64 = 0.08;

/// This many small shapes are a scatter plot or text drawn as outlines. Fewer may be the bullets of a list.
const MANY_SHAPES: usize = 60;

/// A page with more boxes than this is not searched for empty ones, which bounds the work.
const MAX_BOXES: usize = 500;

/// Only this many lines are tried as the bar of a fraction, which bounds the work.
const MAX_FRACTION_BARS: usize = 64;

/// A line meets a box if it ends within this many points of it, and is longer than the second figure.
const MAX_GAP: f64 = 3.0;
const MIN_LINE: f64 = 8.0;

pub fn reason(marks: &Marks, layout: &Layout) -> Option<ImageReason> {
    if is_scan(marks) {
        Some(ImageReason::Scan)
    } else if marks.has_broken_font || has_unreadable_text(&marks.glyphs) {
        Some(ImageReason::UnreadableText)
    } else if layout.has_ruled_table {
        Some(ImageReason::RuledTable)
    } else if has_artwork(marks)
        || has_bars(marks)
        || has_connectors(marks)
        || has_fraction(marks)
        || (marks.glyphs.is_empty() && !marks.graphics.is_empty())
    {
        Some(ImageReason::Figure)
    } else {
        None
    }
}

/// A scan may carry a visible stamp or page number.
pub fn is_scan(marks: &Marks) -> bool {
    let visible_glyphs = marks.glyphs.iter().filter(|glyph| glyph.is_visible).count();
    share_of_page(marks, marks.graphics.images.iter()) > 0.5 && visible_glyphs < 100
}

/// A few unknown glyphs are bullets or the large brackets of a formula.
fn has_unreadable_text(glyphs: &[Glyph]) -> bool {
    let doubtful = glyphs.iter().filter(|glyph| matches!(glyph.source, Source::Guessed | Source::Unknown)).count();
    doubtful >= 30 || doubtful * 20 > glyphs.len()
}

fn has_artwork(marks: &Marks) -> bool {
    let graphics = &marks.graphics;
    let margin = MARGIN_SHARE * marks.area.height();
    let is_in_body = |bounds: &&Rect| bounds.y1 > margin && bounds.y0 < marks.area.y1 - margin;
    let artwork = || graphics.images.iter().chain(&graphics.shapes);
    let shapes = graphics.shapes.iter().filter(is_in_body).count();
    // A diagram of boxes and arrows has little but the arrowheads to show for itself.
    let is_diagram = shapes >= 2 && graphics.rules.iter().filter(is_in_body).filter(is_upright_rule).count() >= 6;
    is_diagram
        || shapes >= MANY_SHAPES
        || share_of_page(marks, artwork().filter(is_in_body)) >= MIN_FIGURE_SHARE
        || share_of_page(marks, artwork()) >= MIN_MARGIN_FIGURE_SHARE
}

fn is_upright_rule(rule: &&Rect) -> bool {
    rule.height() > 8.0
}

/// The lines of a flowchart leave a box in the middle of a side, or end in an arrowhead. Frames meet only at corners,
/// and underlines meet nothing.
fn has_connectors(marks: &Marks) -> bool {
    let Graphics { rules, boxes, shapes, .. } = &marks.graphics;
    if rules.len() + boxes.len() + shapes.len() > MAX_BOXES {
        return false;
    }
    let touches = |one: &Rect, other: &Rect| one.inflate(MAX_GAP, MAX_GAP).overlaps(*other);
    let leaves = |line: &Rect, side: &Rect| {
        let is_between =
            |low: f64, high: f64, first: f64, last: f64| low > first + 2.0 * MAX_GAP && high < last - 2.0 * MAX_GAP;
        let is_above_or_below = line.y1 < side.y0 + MAX_GAP || line.y0 > side.y1 - MAX_GAP;
        let is_beside = line.x1 < side.x0 + MAX_GAP || line.x0 > side.x1 - MAX_GAP;
        touches(line, side)
            && ((line.height() > MIN_LINE && is_above_or_below && is_between(line.x0, line.x1, side.x0, side.x1))
                || (line.width() > MIN_LINE && is_beside && is_between(line.y0, line.y1, side.y0, side.y1)))
    };
    let margin = MARGIN_SHARE / 2.0 * marks.area.height();
    let is_in_body = |bounds: &&Rect| bounds.y1 > margin && bounds.y0 < marks.area.y1 - margin;
    let lines = rules.iter().filter(is_in_body).filter(|line| boxes.iter().chain(rules).any(|side| leaves(line, side)));
    // An arrowhead or a slanted line reaches a box from outside.
    let reaches = |shape: &Rect, side: &Rect| touches(shape, side) && !side.inflate(0.5, 0.5).contains(shape.center());
    let heads = shapes.iter().filter(is_in_body).filter(|shape| boxes.iter().any(|side| reaches(shape, side)));
    lines.chain(heads).nth(1).is_some()
}

/// As text, a fraction is two unrelated lines. Its bar is as wide as the wider of the two, and both are centred on it.
/// Unlike an underline or the line above a sum, it has the rest of its formula right beside it.
fn has_fraction(marks: &Marks) -> bool {
    let is_short = |rule: &&Rect| rule.height() < 1.5 && rule.width() < marks.area.width() / 3.0;
    marks.graphics.rules.iter().filter(is_short).take(MAX_FRACTION_BARS).any(|bar| {
        let extent = |distances: Range<f64>| {
            let is_near = |glyph: &&Glyph| {
                distances.contains(&((glyph.baseline - bar.center().y) / glyph.size))
                    && glyph.right > bar.x0 - MAX_GAP
                    && glyph.left < bar.x1 + MAX_GAP
            };
            let sides = marks.glyphs.iter().filter(is_near).map(|glyph| (glyph.left, glyph.right));
            sides.reduce(|all, one| (all.0.min(one.0), all.1.max(one.1)))
        };
        let (Some(above), Some(below)) = (extent(-0.7..-0.1), extent(0.6..1.2)) else { return false };
        let is_centred = |(left, right): (f64, f64)| (left.midpoint(right) - bar.center().x).abs() < 1.0;
        let width = (above.1 - above.0).max(below.1 - below.0);
        let is_beside = |glyph: &Glyph| {
            (0.1..0.45).contains(&((glyph.baseline - bar.center().y) / glyph.size))
                && (glyph.left - bar.x1).max(bar.x0 - glyph.right) < glyph.size
        };
        is_centred(above)
            && is_centred(below)
            && (-1.0..MAX_GAP).contains(&(bar.width() - width))
            && marks.glyphs.iter().any(is_beside)
    })
}

/// The bars of a chart are boxes of different sizes with no text in them. Shading has text in it, or is of one size.
fn has_bars(marks: &Marks) -> bool {
    let boxes = &marks.graphics.boxes;
    if !(2..=MAX_BOXES).contains(&boxes.len()) {
        return boxes.len() > MAX_BOXES;
    }
    let mut centres: Vec<_> = marks.glyphs.iter().map(Glyph::centre_on_page).collect();
    centres.sort_by(|one, other| one.y.total_cmp(&other.y));
    let has_text = |bounds: &Rect| {
        let below_top = &centres[centres.partition_point(|centre| centre.y < bounds.y0)..];
        below_top.iter().take_while(|centre| centre.y < bounds.y1).any(|&centre| bounds.contains(centre))
    };
    // Shading behind an empty line, or around a paragraph, is as wide as the shading behind the text beside it.
    let (shading, empty): (Vec<&Rect>, Vec<&Rect>) = boxes.iter().partition(|bounds| has_text(bounds));
    let continues_shading =
        |bounds: &Rect| shading.iter().any(|it| (it.x0 - bounds.x0).abs() < 1.0 && (it.x1 - bounds.x1).abs() < 1.0);
    let bars: Vec<&Rect> = empty.into_iter().filter(|bounds| !continues_shading(bounds)).collect();
    let mut sizes: Vec<_> = bars.iter().map(|bar| (bar.width().round() as u32, bar.height().round() as u32)).collect();
    sizes.sort_unstable();
    sizes.dedup();
    let share = share_of_page(marks, bars.into_iter());
    (sizes.len() >= 3 && share >= MIN_FIGURE_SHARE / 2.0) || (sizes.len() == 2 && share >= 3.0 * MIN_FIGURE_SHARE)
}

fn share_of_page<'a>(marks: &Marks, bounds: impl Iterator<Item = &'a Rect>) -> f64 {
    bounds.map(Rect::area).sum::<f64>() / marks.area.area()
}
