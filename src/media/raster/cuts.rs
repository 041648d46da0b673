//! Moves the edges of tiles to the gaps between lines and columns of text.
//!
//! Neighbouring tiles overlap. If there are gaps within the overlap, the first tile ends at the last gap and the second
//! starts at the first. If there is none, the whole overlap stays, so that what one tile cuts is whole in the other.

use std::ops::Range;

use super::{
    canvas::{Canvas, Rgb},
    layout::Grid,
};
use crate::domain::attachment::Region;

/// Nothing starts or ends within this many pixels of a cut. A border that crosses it does not count.
const CLEARANCE: u32 = 2;
/// A smaller step in a channel is grain, a shadow or the stripe of a table.
const MIN_STEP: u8 = 40;

/// Returns the tiles in reading order. None is larger than the grid's tiles.
pub(in crate::media) fn tiles(canvas: &Canvas, grid: Grid) -> Vec<Region> {
    let pixel = |x: u32, y: u32| canvas.pixels()[y as usize * canvas.size.width as usize + x as usize];
    let (columns, rows) = grid.spans(canvas.size);
    let columns = trim(columns, |x| (0..canvas.size.height).any(|y| differ(pixel(x - 1, y), pixel(x, y))));

    let mut tiles = Vec::new();
    for column in columns {
        let rows = trim(rows.clone(), |y| column.clone().any(|x| differ(pixel(x, y - 1), pixel(x, y))));
        let tile = |row: Range<u32>| Region { left: column.start, top: row.start, right: column.end, bottom: row.end };
        tiles.extend(rows.into_iter().map(tile).enumerate());
    }
    tiles.sort_by_key(|&(row, _)| row);
    tiles.into_iter().map(|(_, tile)| tile).collect()
}

/// `has_edge` says whether a line of pixels differs anywhere from the one before it.
fn trim(mut spans: Vec<Range<u32>>, has_edge: impl Fn(u32) -> bool) -> Vec<Range<u32>> {
    for next in 1..spans.len() {
        let is_gap = |&at: &u32| !(at + 1 - CLEARANCE..at + CLEARANCE).any(&has_edge);
        let mut gaps = (spans[next].start + CLEARANCE..spans[next - 1].end.saturating_sub(CLEARANCE)).filter(is_gap);
        if let Some(first) = gaps.next() {
            spans[next - 1].end = gaps.next_back().unwrap_or(first);
            spans[next].start = first;
        }
    }
    spans
}

fn differ(one: Rgb, other: Rgb) -> bool {
    one.into_iter().zip(other).any(|(one, other)| one.abs_diff(other) >= MIN_STEP)
}
