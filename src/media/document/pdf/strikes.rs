//! Finds the text that is struck out. A PDF only draws a line through it.

use std::{collections::BTreeSet, ops::RangeInclusive};

use hayro::kurbo::Rect;

use super::{
    glyph::{Direction, Glyph, Text},
    marks::Marks,
};

/// The line lies this many ems above the baseline. An underline is below it, and the bar of a fraction has no text on it.
const HEIGHT: RangeInclusive<f64> = 0.18..=0.45;

/// The line ends within this many ems of the text. A longer one is a gridline that happens to cross it.
const MAX_OVERHANG: f64 = 0.7;

/// No more lines than this are looked at for one glyph, which bounds the work.
const MAX_CANDIDATES: usize = 32;

/// Puts `~~` around each run of glyphs that a line strikes out, and removes that line from the page's rules.
pub fn mark(marks: &mut Marks) {
    let rules = &mut marks.graphics.rules;
    let mut lines: Vec<(usize, Rect)> =
        rules.iter().copied().enumerate().filter(|(_, it)| it.width() > it.height()).collect();
    lines.sort_by(|(_, one), (_, other)| one.center().y.total_cmp(&other.center().y));
    let line_through = |glyph: &Glyph| {
        let (top, bottom) = (glyph.baseline - HEIGHT.end() * glyph.size, glyph.baseline - HEIGHT.start() * glyph.size);
        let below_top = &lines[lines.partition_point(|(_, line)| line.center().y < top)..];
        let mut near = below_top.iter().take_while(|(_, line)| line.center().y <= bottom).take(MAX_CANDIDATES);
        let is_level = glyph.is_visible && glyph.direction == Direction::default();
        near.find(|(_, line)| is_level && (line.x0..line.x1).contains(&glyph.left.midpoint(glyph.right))).copied()
    };

    let mut used = BTreeSet::new();
    let mut rest = &mut marks.glyphs[..];
    while let Some(first) = rest.first().filter(|_| !lines.is_empty()) {
        let line = line_through(first);
        let length = 1 + rest[1..].iter().take_while(|glyph| line_through(glyph) == line).count();
        let run;
        (run, rest) = rest.split_at_mut(length);
        let Some((index, line)) = line else { continue };
        let overhang = (run[0].left - line.x0).max(line.x1 - run[length - 1].right);
        if overhang < MAX_OVERHANG * run[0].size && run.iter().any(|glyph| glyph.text.first().is_alphanumeric()) {
            wrap(&mut run[0], "~~", "");
            wrap(&mut run[length - 1], "", "~~");
            used.insert(index);
        }
    }
    let mut indices = 0..;
    rules.retain(|_| indices.next().is_some_and(|index| !used.contains(&index)));
}

fn wrap(glyph: &mut Glyph, before: &str, after: &str) {
    let mut text = before.to_owned();
    glyph.text.push_to(&mut text);
    glyph.text = Text::Many(text + after);
}
