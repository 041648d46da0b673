//! Decides which attachments a long conversation keeps.
//!
//! Old attachments are dropped in batches, at fixed points that depend only on the request. So a dropped attachment
//! never comes back, every replica drops the same ones, and the provider's prompt cache holds between two batches.

use std::collections::HashMap;

use crate::domain::digest::Handle;

/// How many of `total` images are dropped, oldest first, under `replay_recent_images: keep`.
pub fn replay_cut(total: usize, keep: usize) -> usize {
    if keep == 0 {
        return total;
    }
    total.saturating_sub(keep) / keep * keep
}

/// What one attachment counts towards a limit, in that limit's unit.
#[derive(Clone, Copy, Debug)]
pub struct Weight {
    pub weight: usize,
    /// Whether it follows the model's last output, or is in the user's last message.
    pub in_current_turn: bool,
    /// The turn of the user's message that it belongs to or follows.
    pub user_turn: usize,
    pub in_user_message: bool,
}

/// Returns the indices of the attachments to drop so that the rest, plus `base`, is within `limit`. `base` is the
/// weight of all that cannot be dropped.
pub fn limit_cut(weights: &[Weight], base: usize, limit: usize) -> Vec<usize> {
    let total = base + weights.iter().map(|entry| entry.weight).sum::<usize>();
    let excess = total.saturating_sub(limit);
    let earlier_goal = whole_batches(total, limit).max(earlier_cut(weights, base, limit));

    let mut dropped = Vec::new();
    let mut freed = 0;
    // Earlier turns lose a whole batch. The current turn loses only what is still over the limit after that.
    for (in_current_turn, goal) in [(false, earlier_goal), (true, excess)] {
        for (index, entry) in weights.iter().enumerate() {
            if freed >= goal {
                break;
            }
            if entry.in_current_turn != in_current_turn || entry.weight == 0 {
                continue;
            }
            freed += entry.weight;
            dropped.push(index);
        }
    }
    dropped
}

/// The excess of `total` over `limit`, rounded up to whole batches.
fn whole_batches(total: usize, limit: usize) -> usize {
    total.saturating_sub(limit).next_multiple_of((limit / 4).max(1))
}

/// The weight before the furthest point that the cut reached while an earlier message of the user was the last.
///
/// The attachments of that message were kept then, so the cut passed over them and took later ones. Without this, those
/// later ones would come back once the user writes again.
fn earlier_cut(weights: &[Weight], base: usize, limit: usize) -> usize {
    let mut furthest = 0;
    let mut before = 0;
    for stretch in weights.chunk_by(|one, next| one.user_turn == next.user_turn) {
        let no_longer_kept = stretch.iter().filter(|entry| entry.in_user_message && !entry.in_current_turn);
        let passed_over: usize = no_longer_kept.map(|entry| entry.weight).sum();
        let end = before + stretch.iter().map(|entry| entry.weight).sum::<usize>();
        let goal = whole_batches(base + end, limit);
        let took_later_ones = goal > before && end > before + passed_over;
        if passed_over > 0 && took_later_ones {
            furthest = furthest.max(end.min(goal + passed_over));
        }
        before = end;
    }
    furthest
}

/// One appearance of an image in a request.
#[derive(Clone, Copy, Debug)]
pub struct Occurrence {
    /// The handle of the original image, even if this is a crop of it.
    pub of: Handle,
    /// The turn of the user's message that it belongs to or follows.
    pub user_turn: usize,
    pub cropped: bool,
    /// Whether a tool returned it. Computer-use screenshots do not count.
    pub from_tool: bool,
    /// Whether `vision_analyze` returned it and the model gets it as an image.
    pub from_analyze: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repeat {
    /// The same image has already appeared since the user's last message.
    InThisTurn,
    /// `images_since` other images have been shown since its last copy.
    OverLimit { limit: u32, images_since: usize },
}

/// Finds repeated images. Only earlier occurrences count, so a decision never changes as the conversation grows.
pub struct Repeats {
    limit: Option<u32>,
    calls: HashMap<Handle, u32>,
    last_shown_whole: HashMap<Handle, usize>,
    /// The number of images that have been shown, in all and up to the last copy of each.
    shown: usize,
    shown_until: HashMap<Handle, usize>,
}

impl Repeats {
    pub fn new(limit: Option<u32>) -> Self {
        Self { limit, calls: HashMap::new(), last_shown_whole: HashMap::new(), shown: 0, shown_until: HashMap::new() }
    }

    pub fn judge(&mut self, occurrence: Occurrence) -> Option<Repeat> {
        if occurrence.from_analyze
            && !occurrence.cropped
            && self.last_shown_whole.get(&occurrence.of) == Some(&occurrence.user_turn)
        {
            return Some(Repeat::InThisTurn);
        }
        if let Some(limit) = self.limit
            && occurrence.from_tool
        {
            let calls = self.calls.entry(occurrence.of).or_default();
            if *calls == limit {
                let images_since = self.shown - self.shown_until.get(&occurrence.of).unwrap_or(&self.shown);
                return Some(Repeat::OverLimit { limit, images_since });
            }
            *calls += 1;
        }
        self.shown += 1;
        self.shown_until.insert(occurrence.of, self.shown);
        if !occurrence.cropped {
            self.last_shown_whole.insert(occurrence.of, occurrence.user_turn);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::digest::Digest;

    const FROM_TOOL: Weight = Weight { weight: 1, in_current_turn: true, user_turn: 0, in_user_message: false };

    #[test]
    fn nothing_comes_back_when_the_user_writes_again() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..300 {
            let limit = rng.usize(16..60);
            let (mut weights, mut base, mut user_turn, mut before) = (Vec::<Weight>::new(), 0, 0, Vec::new());
            for turn in 1..80 {
                let in_user_message = rng.u8(..10) == 0;
                if in_user_message {
                    user_turn = turn;
                }
                for entry in &mut weights {
                    entry.in_current_turn = entry.in_user_message && entry.user_turn == user_turn;
                }
                for _ in 0..rng.usize(..if in_user_message { 4 } else { 2 }) {
                    weights.push(Weight { weight: rng.usize(1..4), user_turn, in_user_message, ..FROM_TOOL });
                }
                base += usize::from(turn % 20 == 0);
                let dropped = limit_cut(&weights, base, limit);
                assert!(before.iter().all(|index| dropped.contains(index)));
                assert!(dropped.iter().all(|&index| !weights[index].in_current_turn));
                let kept = (0..weights.len()).filter(|index| !dropped.contains(index));
                assert!(base + kept.map(|index| weights[index].weight).sum::<usize>() <= limit);
                before = dropped;
            }
        }
    }

    #[test]
    fn replay_keeps_between_n_and_twice_n() {
        let kept: Vec<_> = (1..=12).map(|total| total - replay_cut(total, 3)).collect();
        assert_eq!(kept, [1, 2, 3, 4, 5, 3, 4, 5, 3, 4, 5, 3]);
        assert_eq!(replay_cut(7, 0), 7);
    }

    #[test]
    fn the_cut_meets_the_limit_only_advances_and_seldom_moves() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..200 {
            let limit = rng.usize(100..1000);
            let (mut weights, mut base, mut cut, mut moves) = (Vec::<Weight>::new(), 0, 0, 0);
            for _ in 0..200 {
                weights.iter_mut().for_each(|entry| entry.in_current_turn = false);
                weights.push(Weight { weight: rng.usize(1..20), ..FROM_TOOL });
                base += usize::from(rng.u8(..10) == 0);
                let dropped = limit_cut(&weights, base, limit);
                assert!(dropped.iter().copied().eq(0..dropped.len()), "the oldest go first");
                assert!((cut..weights.len()).contains(&dropped.len()));
                assert!(base + weights[dropped.len()..].iter().map(|entry| entry.weight).sum::<usize>() <= limit);
                moves += usize::from(dropped.len() > cut);
                cut = dropped.len();
            }
            let total = base + weights.iter().map(|entry| entry.weight).sum::<usize>();
            assert!(moves <= (total - limit).div_ceil(limit / 4));
        }
    }

    #[test]
    fn images_of_the_current_turn_go_last_and_one_by_one() {
        let weights =
            [true, false, true, true, true].map(|in_current_turn| Weight { weight: 4, in_current_turn, ..FROM_TOOL });
        assert_eq!(limit_cut(&weights, 0, 16), [1]);
        assert_eq!(limit_cut(&weights, 0, 15), [1, 0]);
    }

    #[test]
    fn crops_count_with_their_source_and_a_whole_view_is_not_shown_twice() {
        let pasted = Occurrence {
            of: Digest::of(b"a").handle(),
            user_turn: 0,
            cropped: false,
            from_tool: false,
            from_analyze: false,
        };
        let whole = Occurrence { from_tool: true, from_analyze: true, ..pasted };
        let crop = Occurrence { cropped: true, ..whole };
        let mut repeats = Repeats::new(Some(2));
        let verdicts = [pasted, whole, crop, Occurrence { user_turn: 4, ..whole }, crop]
            .map(|occurrence| repeats.judge(occurrence));
        assert_eq!(
            verdicts,
            [None, Some(Repeat::InThisTurn), None, None, Some(Repeat::OverLimit { limit: 2, images_since: 0 })]
        );
    }
}
