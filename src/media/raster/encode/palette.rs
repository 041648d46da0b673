//! Chooses the colours of a palette PNG.
//!
//! The shades of the image are split into clusters, which k-means then refines, and the key colours that this loses are
//! added. There is no dithering, because it would cost more bytes than a smaller palette saves.

use std::collections::HashMap;

use super::{
    Point, distance,
    histogram::{CELLS, Shade, cell},
    key_colours, point,
};
use crate::media::raster::{
    canvas::{Canvas, Rgb},
    parallel,
};

/// PNG allows no more colours than this in a palette.
const MAX_COLOURS: usize = 256;
const KMEANS_ROUNDS: usize = 6;
/// Large palettes of colourful images get fewer rounds, to keep within this many comparisons.
const MAX_KMEANS_COMPARISONS: usize = 1_000_000;

/// An image as a palette and an index into it for each pixel.
pub(super) struct Indexed {
    pub colours: Vec<Rgb>,
    pub indices: Vec<u8>,
}

impl Indexed {
    /// Indexes the canvas without loss. Returns `None` if it has more than 256 colours.
    pub fn exactly(canvas: &Canvas) -> Option<Self> {
        let mut indexed = Self { colours: Vec::new(), indices: Vec::with_capacity(canvas.pixels().len()) };
        let mut known = HashMap::new();
        // This holds the index last seen in each cell, which spares most pixels a hash lookup.
        let mut recent = vec![0u8; CELLS];
        for &colour in canvas.pixels() {
            let index = &mut recent[cell(colour)];
            if indexed.colours.get(usize::from(*index)) != Some(&colour) {
                let next = known.len();
                *index = u8::try_from(*known.entry(colour).or_insert(next)).ok()?;
                if known.len() > next {
                    indexed.colours.push(colour);
                }
            }
            indexed.indices.push(*index);
        }
        Some(indexed)
    }
}

pub(super) struct Palette {
    colours: Vec<Rgb>,
    index_of_cell: Box<[u8; CELLS]>,
}

impl Palette {
    /// Chooses up to `count` colours for the least mean error, and then adds the key colours that these miss.
    pub fn new(shades: &[Shade], count: u16) -> Self {
        let mut colours = cluster(shades, count.into());
        let mut points: Vec<_> = colours.iter().copied().map(point).collect();
        let mut indices: Vec<_> = shades.iter().map(|shade| nearest(&points, shade.point)).collect();

        let shown: Vec<_> = indices.iter().map(|&index| points[index]).collect();
        for key in key_colours::missing(shades, &shown).into_iter().take(MAX_COLOURS - colours.len()) {
            for (shade, index) in shades.iter().zip(&mut indices) {
                if key_colours::is_closer(shade, key.point, points[*index]) {
                    *index = colours.len();
                }
            }
            colours.push(key.colour);
            points.push(key.point);
        }

        let mut index_of_cell = Box::new([0; CELLS]);
        for (shade, index) in shades.iter().zip(indices) {
            index_of_cell[usize::from(shade.cell)] = index as u8;
        }
        Self { colours, index_of_cell }
    }

    pub fn index(&self, canvas: &Canvas) -> Indexed {
        let mut indices = vec![0; canvas.pixels().len()];
        parallel::halves(&mut indices, 1, &|first, indices| {
            for (index, &colour) in indices.iter_mut().zip(&canvas.pixels()[first..]) {
                *index = self.index_of_cell[cell(colour)];
            }
        });
        Indexed { colours: self.colours.clone(), indices }
    }

    /// Returns the pixels that a viewer would see.
    pub fn repaint(&self, canvas: &Canvas) -> Canvas {
        let mut shown = canvas.clone();
        parallel::halves(&mut shown.bytes, 3, &|_, bytes| {
            for colour in bytes.as_chunks_mut().0 {
                *colour = self.colours[usize::from(self.index_of_cell[cell(*colour)])];
            }
        });
        shown
    }
}

fn cluster(shades: &[Shade], count: usize) -> Vec<Rgb> {
    let mut colours = split(&mut shades.to_vec(), count);
    for _ in 0..KMEANS_ROUNDS.min(MAX_KMEANS_COMPARISONS / (shades.len() * colours.len())) {
        let points: Vec<_> = colours.iter().copied().map(point).collect();
        let mut clusters = vec![Cluster::default(); colours.len()];
        for shade in shades {
            clusters[nearest(&points, shade.point)].add(shade);
        }
        colours = clusters.iter().filter(|cluster| cluster.weight > 0.0).map(Cluster::colour).collect();
    }
    colours
}

/// Cuts the group with the most error in two, across its longest axis, until there are `count` groups.
fn split(shades: &mut [Shade], count: usize) -> Vec<Rgb> {
    let mut groups = vec![Group::new(shades)];
    while groups.len() < count {
        let divisible = groups.iter().enumerate().filter(|(_, group)| group.shades.len() > 1);
        let Some((widest, _)) = divisible.max_by(|(_, one), (_, other)| one.spread.total_cmp(&other.spread)) else {
            break;
        };
        let Group { shades, axis, .. } = groups.swap_remove(widest);
        let (low, high) = cut(shades, axis);
        groups.extend([Group::new(low), Group::new(high)]);
    }
    let colour = |group: &Group| {
        let mut cluster = Cluster::default();
        group.shades.iter().for_each(|shade| cluster.add(shade));
        cluster.colour()
    };
    groups.iter().map(colour).collect()
}

/// Cuts two or more shades into two groups, at the step along `axis` that leaves the least squared error.
fn cut(shades: &mut [Shade], axis: usize) -> (&mut [Shade], &mut [Shade]) {
    const STEPS: usize = 32;
    let along = shades.iter().map(|shade| shade.point[axis]);
    let (min, max) = along.fold((f32::MAX, f32::MIN), |(min, max), at| (min.min(at), max.max(at)));
    let step_of = |shade: &Shade| ((shade.point[axis] - min) / (max - min) * (STEPS - 1) as f32) as usize;

    // Each step holds the total weight of its shades, and the weighted sum of their positions.
    let mut steps = [(0.0, 0.0); STEPS];
    let add = |one: (f32, f32), other: &(f32, f32)| (one.0 + other.0, one.1 + other.1);
    for shade in &*shades {
        let step = &mut steps[step_of(shade)];
        *step = add(*step, &(shade.weight, shade.weight * (shade.point[axis] - min)));
    }
    // The more of the variance that the means of the two groups explain, the less error is left.
    let explained = |steps: &[(f32, f32)]| {
        let (weight, moment) = steps.iter().fold((0.0, 0.0), add);
        moment * moment / weight
    };
    let scores = (1..STEPS).map(|step| (explained(&steps[..step]) + explained(&steps[step..]), step));
    let (_, best) = scores.fold((0.0, 1), |best, score| if score.0 > best.0 { score } else { best });

    let mut low = 0;
    for index in 0..shades.len() {
        if step_of(&shades[index]) < best {
            shades.swap(low, index);
            low += 1;
        }
    }
    shades.split_at_mut(low.clamp(1, shades.len() - 1))
}

struct Group<'a> {
    shades: &'a mut [Shade],
    /// The axis with the most squared error, and that error.
    axis: usize,
    spread: f32,
}

impl<'a> Group<'a> {
    fn new(shades: &'a mut [Shade]) -> Self {
        let weight: f32 = shades.iter().map(|shade| shade.weight).sum();
        let along = |axis: usize| {
            let mean = shades.iter().map(|shade| shade.weight * shade.point[axis]).sum::<f32>() / weight;
            let error = |shade: &Shade| shade.weight * (shade.point[axis] - mean) * (shade.point[axis] - mean);
            (shades.iter().map(error).sum::<f32>(), axis)
        };
        let (spread, axis) = [along(1), along(2)].into_iter().fold(along(0), |a, b| if b.0 > a.0 { b } else { a });
        Self { shades, axis, spread }
    }
}

#[derive(Clone, Copy, Default)]
struct Cluster {
    sums: [f32; 3],
    weight: f32,
    heaviest: (f32, Rgb),
}

impl Cluster {
    fn add(&mut self, shade: &Shade) {
        for (sum, value) in self.sums.iter_mut().zip(shade.colour) {
            *sum += shade.weight * f32::from(value);
        }
        self.weight += shade.weight;
        if shade.weight > self.heaviest.0 {
            self.heaviest = (shade.weight, shade.colour);
        }
    }

    /// A flat fill that dominates its cluster keeps its own colour.
    fn colour(&self) -> Rgb {
        if self.heaviest.0 * 2.0 > self.weight {
            self.heaviest.1
        } else {
            self.sums.map(|sum| (sum / self.weight + 0.5) as u8)
        }
    }
}

fn nearest(points: &[Point], to: Point) -> usize {
    let mut best = (f32::MAX, 0);
    for (index, &point) in points.iter().enumerate() {
        let distance = distance(point, to);
        if distance < best.0 {
            best = (distance, index);
        }
    }
    best.1
}
