//! Measures how visible the errors of an encoding are. This is the only judge of quality.
//!
//! The image is cut into small regions, and the worst one counts, so a clean background cannot hide a ruined photograph
//! or a status dot that has lost its colour. As in human vision, colour is compared at a lower resolution than
//! brightness, and an error is less visible where the region has texture of its own.

use std::{array, borrow::Cow};

use super::opponent_colour;
use crate::{
    domain::attachment::Size,
    media::raster::{canvas::Canvas, parallel},
};

/// No region of an image that pixgate encodes has a higher distortion than this, unless even the best JPEG does.
pub(super) const FLOOR: f32 = 1.0;
/// Below this distortion, it is not worth looking for a better encoding.
pub(super) const NEGLIGIBLE: f32 = 0.4;

/// A region is a square of this many pixels, which is about a short word.
const SIDE: usize = 32;
/// Brightness is averaged over squares of 2 pixels, and colour over squares of 4.
const LUMA_CELLS: usize = SIDE / 2;
const COLOUR_CELLS: usize = SIDE / 4;

// These are root-mean-square errors in 8-bit levels. They are set so that a JPEG of quality 50 just passes for most
// photographs, and so does black text in 5 shades.

/// The error that shows in a smooth area.
const VISIBLE_LUMA: f32 = 1.3;
const VISIBLE_COLOUR: f32 = 2.5;
/// How much further error a region hides, by the contrast that it has.
const LUMA_MASKING: f32 = 0.28;
const COLOUR_MASKING: f32 = 0.35;

/// The image that encodings are compared with.
pub(super) struct Reference(Vec<Region>);

impl Reference {
    pub fn new(canvas: &Canvas) -> Self {
        Self(map_regions(canvas, |_, region| region))
    }

    /// Returns the distortion of the worst region of `shown`, which has the size of the reference.
    pub fn distortion(&self, shown: &Canvas) -> f32 {
        map_regions(shown, |index, region| self.0[index].distortion(&region)).into_iter().fold(0.0, f32::max)
    }
}

/// Calls `work` with the index and the cells of each region. The last row and column overlap the ones before them.
fn map_regions<T: Send>(canvas: &Canvas, work: impl Fn(usize, Region) -> T + Sync) -> Vec<T> {
    let size = Size::new(canvas.size.width.max(SIDE as u32), canvas.size.height.max(SIDE as u32));
    let canvas = if size == canvas.size { Cow::Borrowed(canvas) } else { Cow::Owned(canvas.clone().pad(size)) };
    let (width, height) = (size.width as usize, size.height as usize);
    let columns = width.div_ceil(SIDE);
    let count = columns * height.div_ceil(SIDE);
    let at = |index: usize| {
        let left = (index % columns * SIDE).min(width - SIDE);
        let top = (index / columns * SIDE).min(height - SIDE);
        work(index, Region::read(&canvas, left, top))
    };
    let (mut first, second): (Vec<_>, Vec<_>) = parallel::join(
        canvas.bytes.len(),
        || (0..count / 2).map(at).collect(),
        || (count / 2..count).map(at).collect(),
    );
    first.extend(second);
    first
}

struct Region {
    luma: [f32; LUMA_CELLS * LUMA_CELLS],
    blue: [f32; COLOUR_CELLS * COLOUR_CELLS],
    red: [f32; COLOUR_CELLS * COLOUR_CELLS],
}

impl Region {
    fn read(canvas: &Canvas, left: usize, top: usize) -> Self {
        let row = |y: usize| &canvas.bytes[(top + y) * canvas.stride() + left * 3..][..SIDE * 3];
        let mut region = Self { luma: [0.0; _], blue: [0.0; _], red: [0.0; _] };
        for y in 0..LUMA_CELLS {
            let (upper, lower) = (row(2 * y), row(2 * y + 1));
            let sums: [u16; SIDE * 3] = array::from_fn(|at| u16::from(upper[at]) + u16::from(lower[at]));
            for (x, pair) in sums.as_chunks::<6>().0.iter().enumerate() {
                let mean = array::from_fn(|channel| f32::from(pair[channel] + pair[channel + 3]) / 4.0);
                let [luma, blue, red] = opponent_colour(mean);
                region.luma[y * LUMA_CELLS + x] = luma;
                region.blue[y / 2 * COLOUR_CELLS + x / 2] += blue / 4.0;
                region.red[y / 2 * COLOUR_CELLS + x / 2] += red / 4.0;
            }
        }
        region
    }

    /// The error as a multiple of the least that would show.
    fn distortion(&self, shown: &Self) -> f32 {
        let luma_error = squared_error(&self.luma, &shown.luma).sqrt();
        let colour_error = (squared_error(&self.blue, &shown.blue) + squared_error(&self.red, &shown.red)).sqrt();
        // This is the root-mean-square step to the power of 3/4, since masking grows more slowly than contrast. Square
        // roots round the same on every platform.
        let luma_step = squared_step(&self.luma, LUMA_CELLS).sqrt();
        let luma_contrast = (luma_step * luma_step.sqrt()).sqrt();
        let colour_contrast = (squared_step(&self.blue, COLOUR_CELLS) + squared_step(&self.red, COLOUR_CELLS)).sqrt();
        (luma_error / (VISIBLE_LUMA + LUMA_MASKING * luma_contrast))
            .max(colour_error / (VISIBLE_COLOUR + COLOUR_MASKING * colour_contrast))
    }
}

/// The mean squared step between neighbouring cells of a square. A gradient has small steps, and hides no bands.
#[inline]
fn squared_step<const N: usize>(cells: &[f32; N], side: usize) -> f32 {
    let (mut right, mut below) = (*cells, *cells);
    for (shifted, row) in right.chunks_exact_mut(side).zip(cells.chunks_exact(side)) {
        shifted[..side - 1].copy_from_slice(&row[1..]);
    }
    below[..N - side].copy_from_slice(&cells[side..]);
    squared_error(cells, &right).midpoint(squared_error(cells, &below))
}

fn squared_error<const N: usize>(one: &[f32; N], other: &[f32; N]) -> f32 {
    mean(&array::from_fn::<_, N, _>(|at| (one[at] - other[at]) * (one[at] - other[at])))
}

/// This sums in eight lanes, because the compiler may not reorder a sum of floats to use vector instructions.
fn mean<const N: usize>(cells: &[f32; N]) -> f32 {
    let lanes = cells.as_chunks::<8>().0.iter().fold([0.0; 8], |sums, next| array::from_fn(|at| sums[at] + next[at]));
    lanes.iter().sum::<f32>() / N as f32
}
