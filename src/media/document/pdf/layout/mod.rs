//! Turns the glyphs of a page into text in reading order.
//!
//! A PDF has no words, lines or columns, only glyphs at positions. [`spans`] joins neighbouring glyphs, [`columns`] cuts
//! the page into blocks that are read one after another, [`rows`] finds the cells of each line, and [`tables`] writes
//! them out. Geometry decides, and the order of drawing settles what geometry leaves open. Most lengths are in ems.

mod columns;
mod rows;
mod rules;
mod scripts;
mod spans;
mod tables;
mod words;

use std::{cmp::Reverse, collections::BTreeMap, iter, mem};

use self::rules::Rules;
use super::{
    glyph::{Direction, Glyph, Text},
    marks::Marks,
};

/// Fewer dots than this in a row are an ellipsis.
const MIN_LEADER_DOTS: usize = 8;

#[derive(Default)]
pub struct Layout {
    pub text: String,
    pub has_ruled_table: bool,
}

/// Text in the page's main direction comes first. Labels of axes, watermarks and stamps in other directions follow.
pub fn lay_out(marks: &Marks) -> Layout {
    let mut by_direction: BTreeMap<Direction, Vec<&[Glyph]>> = BTreeMap::new();
    for run in
        without_leaders(&marks.glyphs).flat_map(|run| run.chunk_by(|one, other| one.direction == other.direction))
    {
        by_direction.entry(run[0].direction).or_default().push(run);
    }
    let mut directions: Vec<_> = by_direction.into_iter().collect();
    directions.sort_by_cached_key(|(_, runs)| Reverse(runs.iter().map(|run| run.len()).sum::<usize>()));

    let mut layout = Layout::default();
    for (rank, (direction, runs)) in directions.into_iter().enumerate() {
        let rules = if rank == 0 { Rules::new(&marks.graphics, direction) } else { Rules::default() };
        let spans = spans::join(&runs, &rules);
        layout.has_ruled_table |= rules.has_grid();
        for block in columns::blocks(spans.iter().collect(), &rules) {
            tables::write(&rows::of_lines(&block, &rules), &rules, &mut layout);
            tables::end_paragraph(&mut layout.text);
        }
    }
    layout.text.truncate(layout.text.trim_end().len());
    layout
}

/// Skips the rows of dots that lead the eye across a table or a list of contents. They would join its cells.
fn without_leaders(glyphs: &[Glyph]) -> impl Iterator<Item = &[Glyph]> {
    let is_dot = |glyph: &Glyph| matches!(glyph.text, Text::One('.' | '·' | '…'));
    let mut rest = glyphs;
    iter::from_fn(move || {
        let leader = rest.windows(MIN_LEADER_DOTS).position(|window| window.iter().all(is_dot));
        let (before, from_leader) = rest.split_at(leader.unwrap_or(rest.len()));
        let dots = from_leader.iter().take_while(|glyph| is_dot(glyph)).count();
        let has_more = !mem::replace(&mut rest, &from_leader[dots..]).is_empty();
        has_more.then_some(before)
    })
}
