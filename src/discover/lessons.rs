//! Lessons in the store.

use std::{fmt, io, time::Duration};

use serde::{Deserialize, Serialize};

use super::{after, unix_now};
use crate::{
    digest::Digest,
    profile::{Lesson, Upstream},
    store::{Shelf, Store},
};

/// Providers change their limits, and models gain sight under their old names.
const LESSON_LASTS: Duration = Duration::from_secs(7 * 86_400);

/// One model on one upstream.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    /// The base URL, which stays when the upstream's name changes.
    pub upstream: String,
    pub model: String,
}

/// This is a stored format.
#[derive(Serialize, Deserialize)]
pub struct Learned {
    pub target: Target,
    /// In seconds since 1970.
    pub expires: u64,
    pub lesson: Lesson,
}

#[derive(Clone)]
pub struct Lessons(Store);

impl Target {
    pub fn new(upstream: &Upstream, model: &str) -> Self {
        Self { upstream: upstream.url.to_string(), model: model.to_owned() }
    }

    pub(super) fn digest(&self) -> Digest {
        Digest::of_parts(&[self.upstream.as_bytes(), self.model.as_bytes()])
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.model.escape_debug(), self.upstream)
    }
}

impl Lessons {
    pub fn new(store: Store) -> Self {
        Self(store)
    }

    /// An empty lesson if there is none.
    pub async fn about(&self, target: &Target) -> Lesson {
        let stored = self.0.get(Shelf::Lessons.key(target.digest())).await;
        stored.and_then(|stored| current(&stored)).map(|learned| learned.lesson).unwrap_or_default()
    }

    /// This process goes by the lesson at once; the future tells when others can.
    pub fn save(&self, target: Target, lesson: Lesson) -> impl Future<Output = io::Result<()>> + use<> {
        let key = Shelf::Lessons.key(target.digest());
        let lesson = Lesson { drop_bound_thinking: false, ..lesson };
        let learned = (lesson != Lesson::default()).then(|| Learned { target, expires: after(LESSON_LASTS), lesson });
        self.0.set(key, learned.and_then(|learned| serde_json::to_vec(&learned).ok()).map(Into::into))
    }

    pub async fn all(&self) -> io::Result<Vec<Learned>> {
        let mut all: Vec<_> =
            self.0.list(Shelf::Lessons).await?.iter().filter_map(|(_, stored)| current(stored)).collect();
        all.sort_by(|one, other| one.target.model.cmp(&other.target.model));
        Ok(all)
    }
}

fn current(stored: &[u8]) -> Option<Learned> {
    serde_json::from_slice::<Learned>(stored).ok().filter(|learned| learned.expires > unix_now())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lesson_expires() {
        let stored = |expires| {
            serde_json::to_vec(&Learned { target: Target::default(), expires, lesson: Lesson::default() }).unwrap()
        };
        assert!(current(&stored(after(LESSON_LASTS))).is_some());
        assert!(current(&stored(unix_now() - 1)).is_none());
    }
}
