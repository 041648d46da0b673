//! An agent's request is its last one and a little more. So a large body is recorded over the last one that began the
//! same way: what is unchanged is compared instead of copied, and its images need no hashing.

use std::{
    collections::VecDeque,
    mem,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use tokio::{runtime::Handle, time::sleep};

use crate::{digest::DigestMemo, sync::lock};

/// A body is matched with a spare by this much of its start. One that is shorter costs little anyway.
const LEADER_BYTES: usize = 1 << 20;

/// What the spares may weigh, besides the one that was used last.
const MAX_SPARE_BYTES: usize = 32 << 20;

/// Most turns come sooner.
const SPARES_KEPT: Duration = Duration::from_secs(60);

/// A body as far as it has arrived.
pub struct Tape {
    reel: Reel,
    /// What `reel` has beyond this is left of an earlier body.
    len: usize,
    /// The length that the body is said to have, or 0.
    announced: usize,
    spares: Spares,
}

#[derive(Default)]
struct Reel {
    bytes: Vec<u8>,
    /// Always true of `bytes`.
    digests: DigestMemo,
}

/// The reels of recent bodies, newest first.
#[derive(Clone)]
pub struct Spares {
    rack: Arc<Mutex<Rack>>,
    /// No larger one is kept.
    max_reel_bytes: usize,
}

#[derive(Default)]
struct Rack {
    reels: VecDeque<(Reel, Instant)>,
    is_tended: bool,
}

impl Tape {
    pub fn new(announced: usize, spares: Spares) -> Self {
        Self { reel: Reel::default(), len: 0, announced, spares }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn append(&mut self, chunk: &[u8]) {
        let leader_left = LEADER_BYTES.saturating_sub(self.len);
        let (leader, rest) = chunk.split_at(leader_left.min(chunk.len()));
        self.record(leader, self.announced.min(LEADER_BYTES));
        if self.len == LEADER_BYTES
            && leader_left > 0
            && let Some(spare) = self.spares.take(&self.reel.bytes)
        {
            self.reel = spare;
        }
        self.record(rest, self.announced);
    }

    /// Ends the body, and returns the digests of its parts, to be read and added to.
    pub fn finish(&mut self) -> DigestMemo {
        self.reel.cut(self.len);
        self.reel.bytes.shrink_to(2 * self.len);
        self.reel.digests.clone()
    }

    fn record(&mut self, chunk: &[u8], room: usize) {
        if !self.reel.bytes[self.len..].starts_with(chunk) {
            self.reel.cut(self.len);
            self.reel.bytes.reserve_exact(room.saturating_sub(self.len));
            self.reel.bytes.extend_from_slice(chunk);
        }
        self.len += chunk.len();
    }
}

impl AsRef<[u8]> for Tape {
    fn as_ref(&self) -> &[u8] {
        &self.reel.bytes[..self.len]
    }
}

impl Drop for Tape {
    fn drop(&mut self) {
        let Reel { bytes, digests } = &self.reel;
        // One without images would save too little for the memory that it holds.
        if bytes.len() >= LEADER_BYTES && bytes.capacity() <= self.spares.max_reel_bytes && !digests.is_empty() {
            self.spares.put(mem::take(&mut self.reel));
        }
    }
}

impl Reel {
    fn cut(&mut self, len: usize) {
        if len < self.bytes.len() {
            self.bytes.truncate(len);
            self.digests.forget_beyond(len);
        }
    }
}

impl Spares {
    pub fn new(max_reel_bytes: usize) -> Self {
        Self { rack: Arc::default(), max_reel_bytes }
    }

    fn take(&self, leader: &[u8]) -> Option<Reel> {
        let mut rack = lock(&self.rack);
        let found = rack.reels.iter().position(|(reel, _)| reel.bytes.starts_with(leader));
        let taken = found.and_then(|index| rack.reels.remove(index));
        rack.trim();
        taken.map(|(reel, _)| reel)
    }

    fn put(&self, reel: Reel) {
        let Ok(runtime) = Handle::try_current() else { return };
        let mut rack = lock(&self.rack);
        rack.trim();
        rack.reels.push_front((reel, Instant::now()));
        if !mem::replace(&mut rack.is_tended, true) {
            runtime.spawn(self.clone().expire());
        }
    }

    async fn expire(self) {
        loop {
            sleep(SPARES_KEPT / 8).await;
            let mut rack = lock(&self.rack);
            rack.reels.retain(|(_, since)| since.elapsed() < SPARES_KEPT);
            if rack.reels.is_empty() {
                rack.is_tended = false;
                return;
            }
        }
    }
}

impl Rack {
    fn trim(&mut self) {
        let mut room = MAX_SPARE_BYTES;
        self.reels.retain(|(reel, _)| room.checked_sub(reel.bytes.capacity()).inspect(|&left| room = left).is_some());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::digest::Digest;

    const PART: usize = 300_000;

    #[tokio::test]
    async fn a_body_and_its_digests_are_its_own_whatever_came_before() {
        let (mut rng, spares, mut body, mut recalled) =
            (fastrand::Rng::with_seed(6), Spares::new(usize::MAX), Vec::new(), 0);
        for _ in 0..200 {
            body.resize(rng.usize(1..4 * LEADER_BYTES), rng.u8(..));
            let changed = rng.usize(..body.len());
            body[changed] ^= rng.u8(..2);

            let mut tape = Tape::new(if rng.bool() { body.len() } else { 0 }, spares.clone());
            let arrived = if rng.u8(..8) == 0 { &body[..changed] } else { &body[..] };
            arrived.chunks(rng.usize(1..2 * LEADER_BYTES)).for_each(|chunk| tape.append(chunk));
            if arrived.len() < body.len() {
                continue;
            }
            let digests = tape.finish();
            assert!(tape.as_ref() == body);
            for (index, part) in body.chunks(PART).enumerate() {
                let (span, digest) = (index * PART..index * PART + part.len(), Digest::of(part));
                let known = digests.get(&span);
                assert!(known.is_none_or(|known| known == digest));
                recalled += usize::from(known.is_some());
                digests.insert(span, digest);
            }
        }
        assert!(recalled > 200, "{recalled}");
    }

    #[tokio::test]
    async fn a_body_without_images_or_over_the_budget_is_not_kept() {
        for (len, has_image, is_kept) in [(2, true, true), (2, false, false), (4, true, false)] {
            let (body, spares) = (vec![0; len * LEADER_BYTES], Spares::new(3 * LEADER_BYTES));
            let mut tape = Tape::new(body.len(), spares.clone());
            tape.append(&body);
            if has_image {
                tape.finish().insert(0..1, Digest::of(&[0]));
            }
            drop(tape);
            assert_eq!(spares.take(&body).is_some(), is_kept);
        }
    }
}
