//! Estimates how large an image's text is, without reading it.
//!
//! The image is cut into narrow vertical strips. Within a strip, a line of text is a run of rows that have many sharp
//! edges, between rows that have almost none. The run counts as text if the next strip has one at the same height.

use std::ops::Range;

use super::canvas::Canvas;

/// A strip is a few letters wide, so that columns whose lines do not align are measured separately.
const STRIP_PIXELS: usize = 64;
/// An edge is a step of at least this much in one channel, between a pixel and the next but one.
const MIN_STEP: u8 = 40;
/// A row of a strip with fewer edges than this is crossed only by borders. One black stroke makes about 12.
const MIN_ROW_EDGES: u8 = 15;
/// A run with fewer edges than this, which is about three small letters, is an icon or a fragment of a large letter.
const MIN_RUN_EDGES: u64 = 250;
/// Lower runs are stipples and the ticks of rulers, or else text that nobody could read in the original.
const MIN_LETTER_HEIGHT: f64 = 4.6;
/// Less text than this, which is about a dozen words, does not justify more tokens.
const MIN_CLEAR_RUNS: usize = 12;
/// This share of the text may be smaller than the estimate.
const SMALLER_SHARE: f64 = 0.12;

/// A letter's height is in pixels. It lies between that of a lower-case x and that of a capital, at about 0.55 of the
/// font size.
#[derive(Clone, Copy, Debug)]
pub(in crate::media) struct TextSize {
    /// The height of the smaller letters.
    pub small: f64,
    /// Half of the area of the text has letters of at most this height.
    pub typical: f64,
    /// The share of the image that lines of text cover.
    pub coverage: f64,
}

impl TextSize {
    /// The same text in an image that is `factor` times as large.
    pub fn scaled(self, factor: f64) -> Self {
        Self { small: self.small * factor, typical: self.typical * factor, ..self }
    }
}

/// Returns `None` if the image has little or no text.
pub(in crate::media) fn estimate(canvas: &Canvas) -> Option<TextSize> {
    let edges = edges_by_strip(canvas);
    let strips: Vec<_> = edges.iter().map(|rows| find_runs(rows)).collect();
    let mut text: Vec<&Run> = Vec::new();
    for (index, runs) in strips.iter().enumerate() {
        let neighbours = [index.checked_sub(1), Some(index + 1)].map(|index| strips.get(index?));
        text.extend(runs.iter().filter(|run| neighbours.iter().flatten().any(|other| run.continues_in(other))));
    }
    let all_edges = edges.iter().flatten().copied().map(u64::from).sum();
    if !is_really_text(&text, all_edges, canvas) {
        return None;
    }

    text.sort_by(|one, other| one.letter_height().total_cmp(&other.letter_height()));
    let area = |run: &Run| (run.rows.len() * STRIP_PIXELS) as f64;
    Some(TextSize {
        small: height_at_share(&text, SMALLER_SHARE, |run| run.edges_per_row)?,
        typical: height_at_share(&text, 0.5, area)?,
        coverage: text.iter().copied().map(area).sum::<f64>() / canvas.size.pixels() as f64,
    })
}

/// Returns the height below which `share` of the weight lies. The runs are sorted by height.
fn height_at_share(runs: &[&Run], share: f64, weight: impl Fn(&Run) -> f64) -> Option<f64> {
    let mut to_skip = runs.iter().map(|run| weight(run)).sum::<f64>() * share;
    let run = runs.iter().find(|run| {
        to_skip -= weight(run);
        to_skip <= 0.0
    });
    run.map(|run| run.letter_height())
}

/// Foliage and buildings make runs too, but few that have clear space around them. So in a photograph, such runs must
/// hold a large share of all edges. A screenshot needs less, because its text may be next to a detailed image.
fn is_really_text(runs: &[&Run], all_edges: u64, canvas: &Canvas) -> bool {
    let clear_runs = runs.iter().filter(|run| run.has_clear_margins);
    if clear_runs.clone().count() < MIN_CLEAR_RUNS {
        return false;
    }
    let share = clear_runs.map(|run| run.edges).sum::<u64>() as f64 / all_edges as f64;
    share >= 0.35 || (share >= 0.1 && canvas.flat_share() >= 0.5)
}

/// Returns, for each strip, the number of edges in each of its rows.
fn edges_by_strip(canvas: &Canvas) -> Vec<Vec<u8>> {
    let strip_count = (canvas.size.width as usize).div_ceil(STRIP_PIXELS);
    let mut strips = vec![vec![0; canvas.size.height as usize]; strip_count];
    for (y, row) in canvas.bytes.chunks_exact(canvas.stride()).enumerate() {
        let shifted = row.get(2 * 3..).unwrap_or_default();
        let pieces = row.chunks(STRIP_PIXELS * 3).zip(shifted.chunks(STRIP_PIXELS * 3));
        for (strip, (piece, shifted)) in strips.iter_mut().zip(pieces) {
            strip[y] = count_edges(piece, shifted);
        }
    }
    strips
}

/// This compares channels, not brightness, and sums in a byte, because that compiles to a few vector instructions.
fn count_edges(samples: &[u8], shifted: &[u8]) -> u8 {
    let is_edge = samples.iter().zip(shifted).map(|(one, other)| u8::from(one.abs_diff(*other) >= MIN_STEP));
    is_edge.fold(0, u8::wrapping_add)
}

/// Returns a strip's runs from top to bottom.
fn find_runs(strip: &[u8]) -> Vec<Run> {
    let mut runs = Vec::new();
    let mut top = 0;
    for rows in strip.split(|&edges| edges < MIN_ROW_EDGES) {
        if rows.len() as f64 >= MIN_LETTER_HEIGHT {
            runs.push(Run::new(strip, top..top + rows.len()));
        }
        top += rows.len() + 1;
    }
    runs.retain(|run| run.edges >= MIN_RUN_EDGES && run.letter_height() >= MIN_LETTER_HEIGHT);
    runs
}

/// Consecutive rows of one strip that all have edges.
struct Run {
    rows: Range<usize>,
    edges: u64,
    /// The number of edges in a typical row, which is proportional to the number of letters.
    edges_per_row: f64,
    /// There is an almost empty row close above it, and another close below.
    has_clear_margins: bool,
}

impl Run {
    fn new(strip: &[u8], rows: Range<usize>) -> Self {
        const MARGIN_ROWS: usize = 4;
        let counts = strip[rows.clone()].iter().copied().map(u64::from);
        let edges: u64 = counts.clone().sum();
        // Each row is weighted by its own edges, so rows that only ascenders and descenders reach count for little.
        let edges_per_row = counts.map(|count| count * count).sum::<u64>() as f64 / edges as f64;

        let is_clear = |&count: &u8| f64::from(count) * 8.0 <= edges_per_row;
        let is_clear_above = strip[..rows.start].iter().rev().take(MARGIN_ROWS).any(is_clear);
        let is_clear_below = strip[rows.end..].iter().take(MARGIN_ROWS).any(is_clear);
        Self { rows, edges, edges_per_row, has_clear_margins: is_clear_above && is_clear_below }
    }

    fn letter_height(&self) -> f64 {
        self.edges as f64 / self.edges_per_row
    }

    /// Whether one of another strip's runs covers mostly the same rows.
    fn continues_in(&self, runs: &[Self]) -> bool {
        let middle = self.rows.start.midpoint(self.rows.end);
        let Some(other) = runs.get(runs.partition_point(|run| run.rows.end <= middle)) else { return false };
        let shared = self.rows.start.max(other.rows.start)..self.rows.end.min(other.rows.end);
        let combined = self.rows.start.min(other.rows.start)..self.rows.end.max(other.rows.end);
        shared.len() * 5 >= combined.len() * 3
    }
}
