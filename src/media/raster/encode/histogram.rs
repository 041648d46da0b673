//! Counts the colours of an image, and notes which of them are used as fills or as inks.

use super::{Point, point};
use crate::media::raster::canvas::{Canvas, Rgb};

/// Colours are counted in cells, each of which is 5 bits of red, 6 of green and 5 of blue.
pub(super) const CELLS: usize = 1 << 16;

/// A fill is at least this many pixels wide and high. Anything thinner is a line or part of a letter.
const MIN_FILL_WIDTH: usize = 8;
const MIN_FILL_HEIGHT: usize = 4;
/// A colour whose channels all lie closer together than this is too grey to be an ink.
const MIN_INK_SPREAD: u8 = 24;
/// Fewer pixels than this are noise.
const MIN_INK_PIXELS: u64 = 2;

/// The pixels of an image that fall into one cell.
#[derive(Clone, Copy)]
pub(super) struct Shade {
    pub cell: u16,
    /// The mean of the pixels.
    pub colour: Rgb,
    pub point: Point,
    /// How much the shade counts when a palette is chosen.
    pub weight: f32,
    /// The shade covers an area, such as a badge or the background of a line.
    pub is_fill: bool,
    /// The shade is part of coloured text, a line or a small mark.
    pub is_ink: bool,
}

/// Returns a shade for each cell that the canvas has pixels in.
pub(super) fn shades(canvas: &Canvas) -> Vec<Shade> {
    let pixels = canvas.pixels();
    let width = canvas.size.width as usize;
    let mut index_of_cell = vec![u32::MAX; CELLS];
    let mut cells = Vec::new();
    let mut start = 0;
    for run in pixels.chunk_by(|one, next| one == next) {
        let colour = run[0];
        let index = &mut index_of_cell[cell(colour)];
        if *index == u32::MAX {
            *index = cells.len() as u32;
            cells.push(CellSums::default());
        }
        let sums = &mut cells[*index as usize];
        let length = run.len() as u64;
        for (sum, value) in sums.channels.iter_mut().zip(colour) {
            *sum += u64::from(value) * length;
        }
        sums.pixels += length;

        if run.len() >= MIN_FILL_WIDTH {
            sums.pixels_in_runs += length;
            let middle = start + run.len() / 2;
            sums.is_fill |= (1..MIN_FILL_HEIGHT).all(|row| pixels.get(middle + row * width) == Some(&colour));
        }
        if sums.ink_pixels < MIN_INK_PIXELS && is_ink(&pixels[start..]) {
            sums.ink_pixels += length;
        }
        start += run.len();
    }
    cells.into_iter().map(CellSums::shade).collect()
}

#[inline]
pub(super) fn cell([red, green, blue]: Rgb) -> usize {
    usize::from(red >> 3) << 11 | usize::from(green >> 2) << 5 | usize::from(blue >> 3)
}

/// Whether `pixels` starts with three of about the same hue. Subpixel anti-aliasing gives black text coloured fringes,
/// but those change from orange to blue within a pixel or two.
#[inline]
fn is_ink(pixels: &[Rgb]) -> bool {
    let Some(&[first, second, third]) = pixels.first_chunk() else { return false };
    let [red, green, blue] = first;
    if red.max(green).max(blue) - red.min(green).min(blue) < MIN_INK_SPREAD {
        return false;
    }
    has_same_hue(first, second) && has_same_hue(first, third)
}

/// Whether the hues are within about 30 degrees of each other.
fn has_same_hue(one: Rgb, other: Rgb) -> bool {
    let [_, one_blue, one_red] = point(one);
    let [_, other_blue, other_red] = point(other);
    let along = one_blue * other_blue + one_red * other_red;
    let across = one_blue * other_red - one_red * other_blue;
    along > 1.7 * across.abs()
}

#[derive(Clone, Copy, Default)]
struct CellSums {
    channels: [u64; 3],
    pixels: u64,
    /// The pixels that lie in a long run of one colour.
    pixels_in_runs: u64,
    /// Counting stops at [`MIN_INK_PIXELS`].
    ink_pixels: u64,
    is_fill: bool,
}

impl CellSums {
    fn shade(self) -> Shade {
        let colour = self.channels.map(|sum| ((sum + self.pixels / 2) / self.pixels) as u8);
        // The square roots keep the most common shades from taking the whole palette. Runs count extra, because an
        // error shows more in a flat area than on the edge of a letter.
        let weight = (self.pixels as f32).sqrt() + 3.0 * (self.pixels_in_runs as f32).sqrt();
        Shade {
            cell: cell(colour) as u16,
            colour,
            point: point(colour),
            weight,
            is_fill: self.is_fill,
            is_ink: self.ink_pixels >= MIN_INK_PIXELS,
        }
    }
}
