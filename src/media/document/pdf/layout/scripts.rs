//! Finds the glyphs that are raised or lowered, so that 10⁶ does not become 106.

use crate::media::document::{
    pdf::glyph::{Glyph, Source, Text},
    script::Script,
};

/// Smaller text is raised or lowered if its baseline is off by this many ems.
const MIN_OFFSET: f64 = 0.1;

/// Text of the same size has to be off by this many, since the lines of a scan or a form are never quite level.
const MIN_OFFSET_AT_SAME_SIZE: f64 = 0.25;

/// Text that is further than this many ems from its neighbour is a word of its own.
const MAX_GAP: f64 = 0.3;

/// Replaces each raised or lowered run with one glyph whose text says so. Returns `None` if the glyphs are all level.
pub fn marked(glyphs: &[&Glyph]) -> Option<Vec<Glyph>> {
    let is_level = |one: &&Glyph, other: &&Glyph| (one.baseline - other.baseline).abs() < 0.05 * one.size;
    let runs: Vec<_> = glyphs.chunk_by(is_level).collect();
    if runs.len() < 2 {
        return None;
    }
    let mut marked = Vec::with_capacity(glyphs.len());
    let mut before: Option<&Glyph> = None;
    for (index, run) in runs.iter().enumerate() {
        let (first, last) = (run[0], run[run.len() - 1]);
        let mut text = String::new();
        run.iter().for_each(|glyph| glyph.text.push_to(&mut text));
        // The mark at the start of a footnote has only a neighbour after it.
        let after = runs.get(index + 1).map(|next| next[0]).filter(|next| first.size < 0.9 * next.size);
        let neighbour = before.filter(|before| first.left - before.right < MAX_GAP * before.size);
        let neighbour = neighbour.or(after.filter(|after| after.left - last.right < MAX_GAP * after.size));
        let is_one_word =
            run.windows(2).all(|pair| !pair[1].after_space && pair[1].left - pair[0].right < MAX_GAP * first.size);
        match neighbour.filter(|_| is_one_word).map(|neighbour| script(first, &text, neighbour)) {
            None | Some(Script::Normal) => {
                marked.extend(run.iter().map(|&glyph| glyph.clone()));
                // The index of a letter stays unmarked, and the text after it is not raised.
                before = Some(last).filter(|last| before.is_none_or(|it| last.size > 0.9 * it.size || run.len() > 3));
            }
            Some(script) => {
                let mut written = String::new();
                script.write(&text, &mut written);
                marked.push(Glyph { text: Text::Many(written), right: last.right, ..first.clone() });
                before = None;
            }
        }
    }
    Some(marked)
}

/// Only what could be misread is marked: anything beside a digit, and a raised number beside anything.
fn script(glyph: &Glyph, text: &str, neighbour: &Glyph) -> Script {
    let offset = (neighbour.baseline - glyph.baseline) / neighbour.size;
    let is_smaller = glyph.size < 0.9 * neighbour.size;
    let is_beside_digit = neighbour.text.first().is_ascii_digit();
    let is_number = !text.contains(char::is_alphabetic);
    let is_drawn = [glyph, neighbour].iter().all(|glyph| glyph.is_visible && glyph.source != Source::Field);
    let is_raised_at_same_size =
        is_beside_digit && offset > MIN_OFFSET_AT_SAME_SIZE && glyph.size < 1.1 * neighbour.size;
    let is_off = (is_smaller && offset.abs() > MIN_OFFSET) || is_raised_at_same_size;
    if is_drawn && is_off && (is_beside_digit || (is_number && offset > 0.0)) {
        Script::of_offset(offset)
    } else {
        Script::Normal
    }
}
