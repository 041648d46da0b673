//! Follows a recording from sample to sample, and tells what changed from where the pointer went.
//!
//! A pointer that moves changes two small patches: the one that it left and the one that it entered. A small patch
//! that changes by itself, such as a digit or a tick, is content, unless the pointer is known to be there.

use std::{iter::zip, rc::Rc};

use super::{
    grid::{Grid, TileSet},
    picture::Picture,
};

/// The side of the largest pointer in tiles, which is one of double density.
const MAX_POINTER_SIDE: usize = 6;

pub(super) struct Watcher {
    picture: Rc<Picture>,
    grid: Grid,
    /// Each tile as it was when it last changed. Comparing with this catches a slow fade too.
    seen: Grid,
    /// The same without the changes that the pointer made.
    pub scene: Rc<Grid>,
    /// The places where the pointer may be. After its first move, either end of that move is possible.
    pointer: Vec<Area>,
    /// Whether the last change was taken for the pointer.
    is_scene_behind: bool,
    /// How often each tile has changed.
    counts: Vec<u16>,
}

/// Changed tiles that touch each other.
struct Patch {
    tiles: Vec<usize>,
    area: Area,
}

/// A rectangle of tiles, given by its first and its last column and row.
#[derive(Clone, Copy)]
struct Area {
    first: [usize; 2],
    last: [usize; 2],
}

impl Watcher {
    pub fn new(picture: Rc<Picture>) -> Self {
        let grid = Grid::of(&picture);
        let counts = vec![0; grid.tiles.len()];
        Self {
            picture,
            seen: grid.clone(),
            scene: grid.clone().into(),
            grid,
            pointer: Vec::new(),
            is_scene_behind: false,
            counts,
        }
    }

    /// Returns the tiles of the scene that `picture` changes.
    pub fn observe(&mut self, picture: Rc<Picture>) -> TileSet {
        let mut changed = TileSet::empty(&self.grid);
        if Rc::ptr_eq(&picture, &self.picture) {
            return changed;
        }
        self.grid.update(&picture, Some(&self.picture));
        self.picture = picture;
        let mut patches = patches(&self.grid, &self.grid.differences(&self.seen));
        for &tile in patches.iter().flat_map(|patch| &patch.tiles) {
            self.seen.tiles[tile] = self.grid.tiles[tile];
            self.counts[tile] = self.counts[tile].saturating_add(1);
        }
        if !patches.is_empty() {
            self.remove_pointer(&mut patches);
            self.is_scene_behind = patches.is_empty();
        }
        for &tile in patches.iter().flat_map(|patch| &patch.tiles) {
            Rc::make_mut(&mut self.scene).tiles[tile] = self.grid.tiles[tile];
            changed.insert(tile);
        }
        changed
    }

    /// Puts the pointer into the scene and returns the last picture, if the last change was taken for the pointer.
    pub fn include_pointer(&mut self) -> Option<Rc<Picture>> {
        self.is_scene_behind.then(|| {
            self.scene = self.seen.clone().into();
            self.picture.clone()
        })
    }

    /// How much a change of this tile says. One that changes all the time is a clock, a caret or a webcam.
    pub fn weight(&self, tile: usize) -> f32 {
        1.0 / f32::from(self.counts[tile].max(1))
    }

    pub fn total_weight(&self, tiles: &TileSet) -> f32 {
        tiles.iter().map(|tile| self.weight(tile)).sum()
    }

    fn remove_pointer(&mut self, patches: &mut Vec<Patch>) {
        let is_at_pointer =
            |patch: &Patch| patch.area.is_small() && self.pointer.iter().any(|at| at.overlaps(patch.area));
        if let Some(left) = patches.iter().position(is_at_pointer).map(|index| patches.swap_remove(index)) {
            let shaped = patches.iter().enumerate().filter(|(_, patch)| patch.area.has_pointer_shape());
            let entered = shaped.min_by_key(|(_, patch)| patch.tiles.len().abs_diff(left.tiles.len()));
            // After a short move, the two patches are one.
            let entered = entered.map(|(index, _)| index).map_or(left, |index| patches.swap_remove(index));
            self.pointer = vec![entered.area];
        } else if let [one, other] = &patches[..]
            && one.area.has_pointer_shape()
            && other.area.has_pointer_shape()
        {
            self.pointer = patches.drain(..).map(|patch| patch.area).collect();
        } else {
            // The pointer may have left or entered a larger change, and is found again by its next move.
            let shaped = patches.iter().filter(|patch| patch.area.has_pointer_shape());
            if patches.iter().any(|patch| self.pointer.iter().any(|at| at.overlaps(patch.area))) {
                self.pointer = shaped.map(|patch| patch.area).take(2).collect();
            }
        }
    }
}

fn patches(grid: &Grid, changed: &TileSet) -> Vec<Patch> {
    let place = |tile: usize| [tile % grid.columns, tile / grid.columns];
    let mut left = changed.clone();
    let mut patches = Vec::new();
    for start in changed.iter() {
        if !left.remove(start) {
            continue;
        }
        let mut patch = Patch { tiles: vec![start], area: Area { first: place(start), last: place(start) } };
        let mut next = 0;
        while let Some(&tile) = patch.tiles.get(next) {
            patch.area.include(place(tile));
            grid.around(tile).filter(|&near| left.remove(near)).for_each(|near| patch.tiles.push(near));
            next += 1;
        }
        patches.push(patch);
    }
    patches
}

impl Area {
    fn include(&mut self, place: [usize; 2]) {
        for ((first, last), at) in zip(zip(&mut self.first, &mut self.last), place) {
            (*first, *last) = (at.min(*first), at.max(*last));
        }
    }

    fn sides(self) -> [usize; 2] {
        [0, 1].map(|axis| self.last[axis] - self.first[axis] + 1)
    }

    fn is_small(self) -> bool {
        self.sides().into_iter().all(|side| side <= MAX_POINTER_SIDE)
    }

    /// A short word is as small as a pointer, but is wider than it is tall.
    fn has_pointer_shape(self) -> bool {
        let [width, height] = self.sides();
        self.is_small() && width <= height + 1
    }

    fn overlaps(self, other: Self) -> bool {
        (0..2).all(|axis| self.first[axis] <= other.last[axis] && other.first[axis] <= self.last[axis])
    }
}
