//! Writes out the glyphs of one cell, with spaces between words and in the order in which they are read.

use unicode_bidi::{Level, ParagraphBidiInfo};
use unicode_normalization::char::{compose, is_combining_mark};

use super::{scripts, spans::Span};
use crate::media::document::pdf::glyph::{Glyph, Source, Text};

/// A gap of this many ems is a space. Kerning stays below it, and the thinnest spaces of TeX are a little wider.
const MIN_SPACE: f64 = 0.14;

/// Chinese and Japanese have no spaces, and are justified by spreading their characters.
const MIN_IDEOGRAPHIC_SPACE: f64 = 0.6;

const SPACE: &Text = &Text::One(' ');

pub fn is_right_to_left(c: char) -> bool {
    matches!(c, '\u{590}'..='\u{8ff}')
}

/// `is_in_right_to_left_text` tells on which side a line starts that mixes both directions.
pub fn text_of(spans: &[&Span<'_>], is_in_right_to_left_text: bool) -> String {
    let has_right_to_left = spans.iter().any(|span| span.is_right_to_left);
    let mut glyphs: Vec<&Glyph> = spans.iter().flat_map(|span| span.glyphs).collect();
    // A span that reads from left to right is in order as drawn, which keeps each accent after its letter.
    if has_right_to_left || spans.windows(2).any(|pair| pair[1].left < pair[0].right - 0.2 * pair[0].size) {
        glyphs.sort_by(|one, other| (one.left + one.right).total_cmp(&(other.left + other.right)));
    }
    glyphs.dedup_by(|glyph, previous| is_overprint(glyph, previous));

    if has_right_to_left {
        let clusters = attach_marks(&glyphs);
        return in_logical_order(&with_spaces(&clusters.iter().collect::<Vec<_>>()), is_in_right_to_left_text);
    }
    let marked = scripts::marked(&glyphs);
    let glyphs = marked.as_ref().map_or(glyphs, |marked| marked.iter().collect());
    let mut text = String::with_capacity(glyphs.len() * 2);
    for piece in with_spaces(&glyphs) {
        push(&mut text, piece);
    }
    text
}

/// Producers fake a bold face or a shadow by drawing text twice, slightly apart.
pub fn is_overprint(glyph: &Glyph, other: &Glyph) -> bool {
    glyph.text == other.text
        && (glyph.left - other.left).abs() < 0.4 * (glyph.right - glyph.left)
        && (glyph.baseline - other.baseline).abs() < 0.2 * glyph.size
}

fn with_spaces<'a>(glyphs: &[&'a Glyph]) -> Vec<&'a Text> {
    // A listing set by TeX keeps its columns by leaving small gaps between the tokens.
    let letter_spacing = if pitch(glyphs.iter().copied()).is_some() { MIN_SPACE } else { letter_spacing(glyphs) };
    let mut pieces = Vec::with_capacity(glyphs.len() * 2);
    let mut previous: Option<&Glyph> = None;
    let mut right = f64::MIN;
    for glyph in glyphs {
        if let Some(previous) = previous {
            let gap = (glyph.left - right) / glyph.size.max(previous.size);
            let is_ideographic = is_ideographic(previous.text.first()) && is_ideographic(glyph.text.first());
            let min_space = if is_ideographic { MIN_IDEOGRAPHIC_SPACE } else { MIN_SPACE + letter_spacing };
            // In right-to-left text, the order of drawing does not tell on which side of a glyph its space is.
            let has_drawn_space =
                glyph.after_space && !is_right_to_left(glyph.text.first()) && (gap.abs() > 0.03 || !glyph.is_visible);
            if gap > min_space || has_drawn_space || glyph.source == Source::Field || previous.source == Source::Field {
                pieces.push(SPACE);
            }
        }
        pieces.push(&glyph.text);
        previous = Some(glyph);
        right = right.max(glyph.right);
    }
    pieces
}

/// The width of each character, if the glyphs are of a monospaced font.
pub fn pitch<'a>(mut glyphs: impl Iterator<Item = &'a Glyph> + Clone) -> Option<f64> {
    let first = glyphs.clone().next()?;
    let width = first.right - first.left;
    let is_monospaced = (0.48..0.65).contains(&(width / first.size))
        && glyphs.clone().all(|glyph| (glyph.right - glyph.left - width).abs() < 0.01 * width);
    // The digits of most fonts are all of one width.
    (is_monospaced && !glyphs.all(|glyph| glyph.text.first().is_numeric())).then_some(width)
}

/// The gap that a spaced-out heading has between all its letters. Spaced-out digits are more likely separate numbers.
fn letter_spacing(glyphs: &[&Glyph]) -> f64 {
    let gaps = || glyphs.windows(2).map(|pair| (pair[1].left - pair[0].right) / pair[1].size);
    let letters = glyphs.iter().filter(|glyph| glyph.text.first().is_alphabetic()).count();
    let wide_gaps = gaps().filter(|&gap| gap > 0.6 * MIN_SPACE).count();
    if letters < 4 || 5 * letters < 4 * glyphs.len() || 5 * wide_gaps < 4 * (glyphs.len() - 1) {
        return 0.0;
    }
    let mut gaps: Vec<_> = gaps().collect();
    gaps.sort_by(f64::total_cmp);
    let median = gaps[gaps.len() / 2];
    if median < 0.45 { median } else { 0.0 }
}

fn is_ideographic(c: char) -> bool {
    matches!(c, '\u{3000}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ff00}'..='\u{ffef}')
}

fn push(text: &mut String, piece: &Text) {
    let c = piece.first();
    match text.chars().next_back() {
        // One sign is enough for a run of unknown glyphs.
        Some(char::REPLACEMENT_CHARACTER) if *piece == Text::UNKNOWN => {}
        // TeX draws an accent as a glyph of its own, before the letter.
        Some(last)
            if !last.is_ascii()
                && let Some(accented) = with_accent(c, last) =>
        {
            text.pop();
            text.push(accented);
        }
        _ => piece.push_to(text),
    }
}

fn with_accent(letter: char, accent: char) -> Option<char> {
    let mark = match accent {
        '´' => '\u{301}',
        'ˆ' => '\u{302}',
        '˜' => '\u{303}',
        '¯' => '\u{304}',
        '˘' => '\u{306}',
        '¨' => '\u{308}',
        '˚' => '\u{30a}',
        '˝' => '\u{30b}',
        'ˇ' => '\u{30c}',
        '¸' => '\u{327}',
        _ => return None,
    };
    compose(if letter == 'ı' { 'i' } else { letter }, mark)
}

/// Adds each vowel mark to the letter that it stands over, so that reordering keeps the two together.
fn attach_marks(glyphs: &[&Glyph]) -> Vec<Glyph> {
    let (marks, letters): (Vec<&Glyph>, Vec<&Glyph>) =
        glyphs.iter().partition(|glyph| is_combining_mark(glyph.text.first()));
    let mut letters: Vec<Glyph> = letters.into_iter().cloned().collect();
    for mark in marks {
        // A mark has no width, and its ink lies a little to the right of its origin.
        let x = mark.left.midpoint(mark.right).max(mark.left + 0.1 * mark.size);
        let index = letters.partition_point(|letter| letter.left <= x).saturating_sub(1);
        if let Some(letter) = letters.get_mut(index) {
            let mut text = String::new();
            letter.text.push_to(&mut text);
            mark.text.push_to(&mut text);
            letter.text = Text::Many(text);
        }
    }
    letters
}

/// Undoes the bidirectional algorithm by applying it to the pieces as they stand from left to right.
fn in_logical_order(pieces: &[&Text], is_in_right_to_left_text: bool) -> String {
    let visual: String = pieces.iter().map(|piece| piece.first()).collect();
    let base = if is_in_right_to_left_text { Level::rtl() } else { Level::ltr() };
    let analysis = ParagraphBidiInfo::new(&visual, Some(base));
    let levels: Vec<Level> = visual.char_indices().map(|(position, _)| analysis.levels[position]).collect();
    let order = ParagraphBidiInfo::reorder_visual(&levels);

    // Some producers map a mirrored bracket to the character that was typed, and others to the one that it looks like.
    let mut brackets = order.iter().filter(|&&index| levels[index].is_rtl()).map(|&index| pieces[index].first());
    let are_mirrored = brackets.find(|&c| mirrored(c).is_some()).is_some_and(|c| ")]}»".contains(c));
    let mut text = String::new();
    for index in order {
        match pieces[index] {
            &Text::One(c) if are_mirrored && levels[index].is_rtl() => text.push(mirrored(c).unwrap_or(c)),
            piece => push(&mut text, piece),
        }
    }
    text
}

fn mirrored(c: char) -> Option<char> {
    let pair = [['(', ')'], ['[', ']'], ['{', '}'], ['«', '»']].into_iter().find(|pair| pair.contains(&c))?;
    pair.into_iter().find(|&other| other != c)
}
