//! Keeps the samples of a recording that together show the most.
//!
//! Each sample in which something changed is a candidate. When there are too many, the one whose loss would be least
//! is left out, and that is mostly the content that no other candidate has. So of a window with and without an error,
//! the one without goes first, and so does half-typed text. In a film all content is unique, and time decides.

use std::rc::Rc;

use super::{
    changes::Watcher,
    grid::{Grid, TileSet},
    picture::Picture,
};
use crate::domain::recording::Time;

/// This many candidates beyond the limit are kept until the end, when more is known about which changes matter.
const SPARE_CANDIDATES: usize = 4;

/// A change of no more tiles and less weight than this is a clock, a caret or noise.
const SMALL_CHANGE_TILES: usize = 36;
const SMALL_CHANGE_WEIGHT: f32 = 0.3;

/// A state that lasts this long is worth a frame for its time alone, even if other frames have its content.
const REST: Time = Time(1200);

/// Content is brief if this share of it is gone again within this time, and little else has changed. An error
/// message often is.
const BRIEF_SHARE: f32 = 0.7;
const BRIEF_TIME: Time = Time(6000);
const BRIEF_FACTOR: f32 = 2.5;

/// Content that is still moving, and tiles without detail, count this much of still content with detail.
const MOVING_FACTOR: f32 = 0.2;
const PLAIN_FACTOR: f32 = 0.1;

/// Content that only the neighbours lack, and any change since the last candidate, count this much of unique content.
const RETURN_FACTOR: f32 = 0.3;
const CHANGE_FACTOR: f32 = 0.1;

/// The loss grows by this power of the time that would be left without a frame.
const GAP_EXPONENT: f32 = 0.3;

/// A sample is calm if less than one in this many of its tiles changed.
const CALM_RATIO: usize = 5;

pub(super) struct Chooser {
    watcher: Watcher,
    max_frames: usize,
    /// The candidates are in the order of their times, and there is always one.
    candidates: Vec<Candidate>,
    /// The scenes of the last two samples.
    recent_scenes: [Rc<Grid>; 2],
    now: Time,
    /// The number of calm samples, less the number of others.
    calm_surplus: i32,
    /// Whether something has appeared and then stayed as it was.
    has_settled: bool,
    has_more: bool,
    has_ended: bool,
}

struct Candidate {
    time: Time,
    picture: Rc<Picture>,
    scene: Rc<Grid>,
    /// The tiles in which it differs from each earlier candidate.
    differences: Vec<TileSet>,
    /// The tiles that had just changed, and in or beside which the next sample changed again.
    moving: TileSet,
    /// The time of the next change that was not small.
    until: Option<Time>,
    /// The scenes of the two samples before it, each with the tiles that differ from it, while it may yet prove brief.
    before: Vec<(Rc<Grid>, TileSet)>,
    is_brief: bool,
}

pub(super) struct Choice {
    pub frames: Vec<Chosen>,
    pub end: Time,
    pub has_more: bool,
    pub comes_to_rest: bool,
}

pub(super) struct Chosen {
    pub time: Time,
    pub rank: usize,
    pub picture: Rc<Picture>,
}

impl Chooser {
    pub fn new(first: Rc<Picture>, max_frames: usize) -> Self {
        let watcher = Watcher::new(first.clone());
        let recent_scenes = [watcher.scene.clone(), watcher.scene.clone()];
        let (candidates, now) = (Vec::new(), Time(0));
        let mut chooser = Self {
            watcher,
            max_frames,
            candidates,
            recent_scenes,
            now,
            calm_surplus: 0,
            has_settled: false,
            has_more: false,
            has_ended: false,
        };
        chooser.add_candidate(first);
        chooser
    }

    pub fn push(&mut self, time: Time, picture: Rc<Picture>) {
        let changed = self.watcher.observe(picture.clone());
        let previous_time = std::mem::replace(&mut self.now, time);
        self.calm_surplus += if self.is_calm(&changed) { 1 } else { -1 };
        if changed.count() > 0 {
            self.update_candidates(&changed, previous_time);
            self.add_candidate(picture);
            if self.candidates.len() > self.max_frames + SPARE_CANDIDATES {
                self.leave_out_least();
            }
        }
        self.recent_scenes = [self.recent_scenes[1].clone(), self.watcher.scene.clone()];
    }

    pub fn finish(mut self) -> Choice {
        // What was taken for the pointer may have been a spinner that became a tick.
        if let Some(last) = self.watcher.include_pointer() {
            self.add_candidate(last);
        }
        self.has_ended = true;
        let end = Time(self.now.0 + Time::SAMPLE_INTERVAL.0);
        let has_rest =
            |candidate: &Candidate| candidate.until.unwrap_or(end).0 - candidate.time.0 > Time::SAMPLE_INTERVAL.0;
        let comes_to_rest = self.calm_surplus >= 0 && (self.has_settled || self.candidates.iter().any(has_rest));
        while let Some(index) = (1..self.candidates.len()).find(|&index| self.is_needless(index)) {
            self.remove(index);
        }
        while self.candidates.len() > self.max_frames {
            self.leave_out_least();
        }

        let has_more = self.has_more;
        let mut frames = Vec::new();
        while !self.candidates.is_empty() {
            let Candidate { time, picture, .. } = self.leave_out_least();
            frames.push(Chosen { time, rank: self.candidates.len(), picture });
        }
        frames.sort_by_key(|frame| frame.time);
        Choice { frames, end, has_more, comes_to_rest }
    }

    fn add_candidate(&mut self, picture: Rc<Picture>) {
        let scene = self.watcher.scene.clone();
        self.candidates.push(Candidate {
            time: self.now,
            picture,
            differences: self.candidates.iter().map(|earlier| earlier.scene.differences(&scene)).collect(),
            moving: TileSet::empty(&scene),
            until: None,
            before: self.recent_scenes.iter().map(|before| (before.clone(), before.differences(&scene))).collect(),
            is_brief: false,
            scene,
        });
    }

    /// Records what a change tells about the candidates before it.
    fn update_candidates(&mut self, changed: &TileSet, previous_time: Time) {
        let is_small = self.is_small(changed);
        let watcher = &self.watcher;
        for candidate in &mut self.candidates {
            if let Some((_, arrived)) = candidate.before.last().filter(|_| candidate.time == previous_time) {
                let goes_on = |&tile: &usize| watcher.scene.around(tile).any(|near| changed.contains(near));
                arrived.iter().filter(goes_on).for_each(|tile| candidate.moving.insert(tile));
                self.has_settled |= arrived.count() > SMALL_CHANGE_TILES + CALM_RATIO * candidate.moving.count();
            }
            if !is_small {
                candidate.until.get_or_insert(self.now);
            }
            if self.now.0 - candidate.time.0 > BRIEF_TIME.0 {
                candidate.before.clear();
            }
            candidate.is_brief |= candidate.before.iter().any(|(before, appeared)| {
                let differences = before.differences(&watcher.scene);
                let (all, appeared_weight) = (watcher.total_weight(&differences), watcher.total_weight(appeared));
                let remaining = watcher.total_weight(&differences.intersection(appeared));
                remaining < (1.0 - BRIEF_SHARE) * appeared_weight && all < 2.0 * appeared_weight
            });
        }
    }

    /// Whether the candidate adds nothing, so that it is left out even if there is room for it.
    fn is_needless(&self, index: usize) -> bool {
        let candidate = &self.candidates[index];
        let change = self.difference(index, index - 1);
        // Even a counter that never rests is shown as it ends.
        if index + 1 == self.candidates.len() {
            return change.count() == 0;
        }
        let is_passing = candidate.until.is_some_and(|until| until.0 - candidate.time.0 < REST.0);
        self.is_small(change) || (is_passing && self.is_calm(change) && self.is_small(&self.unique(index)))
    }

    /// The first and the last candidate show how the recording starts and ends, so they are the last to go.
    fn leave_out_least(&mut self) -> Candidate {
        let losses = (1..self.candidates.len() - 1).map(|index| (index, self.loss(index)));
        let index = losses.min_by(|(_, one), (_, other)| one.total_cmp(other)).map_or(0, |(index, _)| index);
        self.has_more |= !self.is_small(&self.unique(index));
        self.remove(index)
    }

    fn remove(&mut self, index: usize) -> Candidate {
        for later in &mut self.candidates[index + 1..] {
            later.differences.remove(index);
        }
        self.candidates.remove(index)
    }

    /// What would be lost without a candidate that lies between two others.
    fn loss(&self, index: usize) -> f32 {
        let candidate = &self.candidates[index];
        let gap = self.candidates[index + 1].time.0 - self.candidates[index - 1].time.0;
        let change = self.difference(index, index - 1);
        let not_in_neighbours = change.clone().intersection(self.difference(index, index + 1));
        let content = self.value(candidate, &self.unique(index))
            + RETURN_FACTOR * self.value(candidate, &not_in_neighbours)
            + CHANGE_FACTOR * self.value(candidate, change);
        let may_prove_brief = !self.has_ended && self.now.0 - candidate.time.0 <= REST.0;
        content
            * (gap as f32).powf(GAP_EXPONENT)
            * if candidate.is_brief || may_prove_brief { BRIEF_FACTOR } else { 1.0 }
    }

    /// The value grows slowly with the area, since one line can matter as much as a page.
    fn value(&self, candidate: &Candidate, tiles: &TileSet) -> f32 {
        let (mut still, mut moving) = (0.0f32, 0.0f32);
        for tile in tiles.iter() {
            let sum = if candidate.moving.contains(tile) { &mut moving } else { &mut still };
            *sum += self.watcher.weight(tile) * if candidate.scene.has_detail(tile) { 1.0 } else { PLAIN_FACTOR };
        }
        still.ln_1p() + MOVING_FACTOR * moving.ln_1p()
    }

    /// The tiles of a candidate whose content no other has there.
    ///
    /// The newest does not count before the end, or it would replace the first sample of a state again and again.
    fn unique(&self, index: usize) -> TileSet {
        let others = (0..self.candidates.len() - usize::from(!self.has_ended)).filter(|&other| other != index);
        let mut differences = others.map(|other| self.difference(index, other));
        let first = differences.next().cloned().unwrap_or_else(|| TileSet::empty(&self.watcher.scene));
        differences.fold(first, TileSet::intersection)
    }

    fn difference(&self, one: usize, other: usize) -> &TileSet {
        &self.candidates[one.max(other)].differences[one.min(other)]
    }

    fn is_small(&self, tiles: &TileSet) -> bool {
        tiles.count() <= SMALL_CHANGE_TILES && self.watcher.total_weight(tiles) < SMALL_CHANGE_WEIGHT
    }

    fn is_calm(&self, tiles: &TileSet) -> bool {
        tiles.count() * CALM_RATIO < self.watcher.scene.tiles.len()
    }
}
