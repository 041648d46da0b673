//! Greedy line breaking.

use std::ops::Range;

/// A character and its width.
pub type Letter = (char, f32);

/// What becomes of a word that is longer than the line.
#[derive(Clone, Copy, PartialEq)]
pub enum LongWords {
    Overflow,
    Split,
}

/// The lines' ranges, without trailing spaces. A `\n` always ends a line.
pub fn wrap(letters: &[Letter], max_width: f32, long_words: LongWords) -> Vec<Range<usize>> {
    let mut lines = Vec::new();
    let mut start = 0;
    while start < letters.len() {
        let line = &letters[start..][..first_line_len(&letters[start..], max_width, long_words)];
        let inked = line.iter().rposition(|(c, _)| !matches!(c, ' ' | '\n')).map_or(0, |last| last + 1);
        lines.push(start..start + inked);
        start += line.len();
    }
    lines
}

pub fn width_of(letters: &[Letter]) -> f32 {
    letters.iter().map(|(_, width)| width).sum()
}

fn first_line_len(letters: &[Letter], max_width: f32, long_words: LongWords) -> usize {
    let mut width = 0.0;
    let mut last_break = None;
    for (at, &(c, advance)) in letters.iter().enumerate() {
        if c == '\n' {
            return at + 1;
        }
        width += advance;
        if at == 0 || c == ' ' {
            continue;
        }
        if may_break_between(letters[at - 1].0, c) {
            last_break = Some(at);
        }
        if width > max_width
            && let Some(end) = last_break.or((long_words == LongWords::Split).then_some(at))
        {
            return end;
        }
    }
    letters.len()
}

fn may_break_between(before: char, after: char) -> bool {
    // Chinese, Japanese and Korean, which break between any two letters.
    let is_square = |c| matches!(c, '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}');
    matches!(before, ' ' | '\u{200b}')
        || (before == '-' && after.is_alphabetic())
        || is_square(after)
        || (is_square(before) && after.is_alphanumeric())
}
