//! Reduces a picture to square tiles that are cheap to compare. A tile holds the mean colour of each of its quarters,
//! which averages away dithering and compression noise, and still changes with one digit of small text.

use std::iter::{successors, zip};

use super::picture::{Layout, Picture};

/// Two means that are further apart than this are different content.
const NOISE: u8 = 14;

/// A larger picture is taken for a screen of double density, and gets tiles of twice the size.
const MAX_SINGLE_DENSITY_EDGE: u32 = 2200;

/// For each of three channels, the means of the four quarters.
pub(super) type Tile = [[u8; 4]; 3];

#[derive(Clone)]
pub(super) struct Grid {
    pub columns: usize,
    pub tiles: Vec<Tile>,
}

/// One channel of a picture.
#[derive(Clone, Copy)]
struct Channel<'a> {
    bytes: &'a [u8],
    /// The distance between the channel's samples, and the position of the first, in bytes.
    step: usize,
    offset: usize,
    /// The length of a row, and the side of a tile's quarter, in samples.
    width: usize,
    quarter: usize,
}

impl Grid {
    pub fn of(picture: &Picture) -> Self {
        let side = 2 * quarter_side(picture);
        let columns = (picture.size.width as usize).div_ceil(side);
        let tiles = vec![Tile::default(); columns * (picture.size.height as usize).div_ceil(side)];
        let mut grid = Self { columns, tiles };
        grid.update(picture, None);
        grid
    }

    /// Makes this the grid of `picture`. The rows that are the same as in `previous`, whose grid it was, are skipped.
    pub fn update(&mut self, picture: &Picture, previous: Option<&Picture>) {
        let mut sums = Vec::new();
        for (index, channel) in channels(picture).into_iter().enumerate() {
            let Channel { bytes, step, offset, width, quarter } = channel;
            let band_len = width * step * quarter;
            let previous = previous.map(|previous| channels(previous)[index].bytes);
            for (y, band) in bytes.chunks(band_len).enumerate() {
                if previous.is_some_and(|previous| previous[y * band_len..].starts_with(band)) {
                    continue;
                }
                sums.clear();
                sums.resize(width * step, 0u16);
                for row in band.chunks_exact(width * step) {
                    zip(&mut sums, row).for_each(|(sum, &sample)| *sum += u16::from(sample));
                }
                // A quarter at the picture's edge may lack pixels, which count as zero in every picture.
                let shift = 2 * quarter.ilog2();
                let tiles = &mut self.tiles[y / 2 * self.columns..];
                for (x, sums) in sums.chunks(quarter * step).enumerate() {
                    let sum: u16 = sums[offset..].iter().step_by(step).sum();
                    tiles[x / 2][index][y % 2 * 2 + x % 2] = (sum >> shift) as u8;
                }
            }
        }
    }

    pub fn differences(&self, other: &Self) -> TileSet {
        let word = |(own, other): (&[Tile], &[Tile])| {
            if own == other {
                return 0;
            }
            zip(own, other).rev().fold(0, |word, (own, other)| word << 1 | u64::from(differ(own, other)))
        };
        TileSet(zip(self.tiles.chunks(64), other.tiles.chunks(64)).map(word).collect())
    }

    /// Whether the tile has an edge, as text and lines do and an empty background does not.
    pub fn has_detail(&self, index: usize) -> bool {
        self.tiles[index].iter().any(|means| means.iter().any(|mean| mean.abs_diff(means[0]) > NOISE))
    }

    /// The tile itself and those that touch it.
    pub fn around(&self, index: usize) -> impl Iterator<Item = usize> + use<> {
        let (columns, rows) = (self.columns, self.tiles.len() / self.columns);
        let near = |at: usize, count: usize| at.saturating_sub(1)..count.min(at + 2);
        near(index / columns, rows).flat_map(move |y| near(index % columns, columns).map(move |x| y * columns + x))
    }
}

fn differ(one: &Tile, other: &Tile) -> bool {
    zip(one.as_flattened(), other.as_flattened()).fold(0, |most, (one, other)| one.abs_diff(*other).max(most)) > NOISE
}

fn quarter_side(picture: &Picture) -> usize {
    if picture.size.long() > MAX_SINGLE_DENSITY_EDGE { 8 } else { 4 }
}

fn channels(picture: &Picture) -> [Channel<'_>; 3] {
    let (width, quarter) = (picture.size.width as usize, quarter_side(picture));
    match picture.layout {
        Layout::Rgba => [0, 1, 2].map(|offset| Channel { bytes: &picture.bytes, step: 4, offset, width, quarter }),
        Layout::Yuv420 { .. } => {
            let [luma, blue, red] = picture.planes();
            let chroma = |bytes| Channel { bytes, step: 1, offset: 0, width: width.div_ceil(2), quarter: quarter / 2 };
            [Channel { bytes: luma, step: 1, offset: 0, width, quarter }, chroma(blue), chroma(red)]
        }
    }
}

/// A set of a grid's tiles, with one bit for each.
#[derive(Clone)]
pub(super) struct TileSet(Vec<u64>);

impl TileSet {
    pub fn empty(grid: &Grid) -> Self {
        Self(vec![0; grid.tiles.len().div_ceil(64)])
    }

    pub fn contains(&self, index: usize) -> bool {
        self.0[index / 64] >> (index % 64) & 1 == 1
    }

    pub fn insert(&mut self, index: usize) {
        self.0[index / 64] |= 1 << (index % 64);
    }

    /// Returns whether the set had the tile.
    pub fn remove(&mut self, index: usize) -> bool {
        let had = self.contains(index);
        self.0[index / 64] &= !(1 << (index % 64));
        had
    }

    #[must_use]
    pub fn intersection(mut self, other: &Self) -> Self {
        zip(&mut self.0, &other.0).for_each(|(own, other)| *own &= other);
        self
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().enumerate().filter(|(_, word)| **word != 0).flat_map(|(at, &word)| {
            let without_lowest = |word: &u64| Some(word & (word - 1)).filter(|&rest| rest != 0);
            successors(Some(word), without_lowest).map(move |word| at * 64 + word.trailing_zeros() as usize)
        })
    }
}
