//! Measures how far an image can be scaled down before its finest detail runs together.
//!
//! Detail is strokes that lie close to each other, whether of letters at any angle, hatching or leaves. Along rows and
//! columns, this module measures the period from the start of one stroke to the start of the next. A lone line or a
//! sharp outline has no period, and survives scaling.

use std::ops::Range;

use super::canvas::{Canvas, luma};

/// Strokes stay apart if their period is at least this many pixels. That is the period of a font of about 15 pixels.
const CLEAR_PERIOD: f64 = 3.3;
/// A smaller swing in brightness is grain.
const MIN_CONTRAST: u8 = 20;
/// Scaling lowers the contrast of thin strokes. So faint ones, such as a pencil's, need more pixels, up to
/// the factor below. A block whose mean contrast is under the range has only coarse grain.
const FAINT_CONTRAST: Range<f64> = 30.0..80.0;
const MAX_FAINT_FACTOR: f64 = 1.4;
/// A longer period needs no more than a quarter of the pixels, which is less than any image is scaled to.
const MAX_PERIOD: usize = 16;
/// Only every second row and column is read.
const LINE_STEP: usize = 2;

/// Periods are counted in squares of this many pixels.
const BLOCK: usize = 64;
/// A block's detail is the shortest period that this share of its strokes have, but at least [`MIN_STROKES`] of them,
/// which is about three small letters.
const FINEST_SHARE: f64 = 0.25;
const MIN_STROKES: f64 = 16.0;
/// The image's detail is that of this many blocks, so that one icon does not decide it and one line of text does.
const MIN_BLOCKS: usize = 3;

/// Returns the least scale that keeps the detail of `canvas`. It may be above 1.
pub(in crate::media) fn least_scale(canvas: &Canvas) -> f64 {
    let (width, height) = (canvas.size.width as usize, canvas.size.height as usize);
    let lumas: Vec<_> = canvas.pixels().iter().copied().map(luma).collect();
    let columns = width.div_ceil(BLOCK);
    let mut blocks = vec![Periods::default(); columns * height.div_ceil(BLOCK)];
    let mut count = |x: usize, y: usize, stroke| blocks[y / BLOCK * columns + x / BLOCK].add(stroke);
    for (y, row) in lumas.chunks_exact(width).enumerate().step_by(LINE_STEP) {
        find_periods(row.iter().copied(), |x, stroke| count(x, y, stroke));
    }
    for x in (0..width).step_by(LINE_STEP) {
        find_periods(lumas[x..].iter().copied().step_by(width), |y, stroke| count(x, y, stroke));
    }

    let mut finest: Vec<_> = blocks.iter().filter_map(Periods::finest).collect();
    finest.sort_by(f64::total_cmp);
    finest.get(MIN_BLOCKS - 1).map_or(0.0, |period| CLEAR_PERIOD / period)
}

/// Whether the image has about a dozen words' worth of strokes that are barely apart. This reads only a few rows.
pub(super) fn has_crowded_strokes(canvas: &Canvas) -> bool {
    const ROW_STEP: usize = 16;
    const MIN_CROWDED: usize = 100;
    let mut crowded = 0;
    for row in canvas.rows().step_by(ROW_STEP) {
        find_periods(row.iter().copied().map(luma), |_, stroke| {
            crowded += usize::from(stroke.period as f64 <= CLEAR_PERIOD)
        });
    }
    crowded >= MIN_CROWDED
}

struct Stroke {
    /// The distance from the last turn of the brightness in the same direction.
    period: usize,
    contrast: u8,
}

/// Reports each place where the brightness turns.
fn find_periods(mut line: impl Iterator<Item = u8>, mut report: impl FnMut(usize, Stroke)) {
    let Some(mut peak) = line.next() else { return };
    // While the brightness falls it is inverted, so that a turn is always a drop from the peak.
    let mut inversion = 0;
    let mut trough = peak;
    let mut last_turns = [None; 2];
    for (at, level) in (1..).zip(line) {
        let level = level ^ inversion;
        peak = peak.max(level);
        if peak - level >= MIN_CONTRAST {
            if let Some(turn) = last_turns[0] {
                report(at, Stroke { period: at - turn, contrast: peak - trough });
            }
            last_turns = [last_turns[1], Some(at)];
            inversion = !inversion;
            (trough, peak) = (!peak, !level);
        }
    }
}

/// The strokes of one block.
#[derive(Clone, Default)]
struct Periods {
    /// How often each period occurs.
    counts: [u16; MAX_PERIOD + 1],
    total_contrast: u32,
}

impl Periods {
    fn add(&mut self, stroke: Stroke) {
        if let Some(count) = self.counts.get_mut(stroke.period) {
            *count += 1;
            self.total_contrast += u32::from(stroke.contrast);
        }
    }

    /// A period is a whole number of pixels, so the result is interpolated within the pixel. Faint strokes count as
    /// closer than they are.
    fn finest(&self) -> Option<f64> {
        let counts = self.counts.map(f64::from);
        let strokes: f64 = counts.iter().sum();
        let contrast = f64::from(self.total_contrast) / strokes;
        let faint_factor = if FAINT_CONTRAST.contains(&contrast) {
            (FAINT_CONTRAST.end / contrast).min(MAX_FAINT_FACTOR)
        } else {
            1.0
        };
        let mut to_skip = (strokes * FINEST_SHARE).max(MIN_STROKES);
        for (period, count) in counts.into_iter().enumerate() {
            if count >= to_skip {
                return Some((period as f64 - 0.5 + to_skip / count) / faint_factor);
            }
            to_skip -= count;
        }
        None
    }
}
