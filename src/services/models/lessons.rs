//! Keeps lessons in the store, each under its own key, so that recoveries side by side never overwrite each other.
//!
//! A request needs all of its model's lessons, and listing the store for every request would be slow. So each process
//! keeps a copy of the list, and reads it again when the value under [`change_marker`] has changed.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use bytes::Bytes;

use super::unix_now;
use crate::{
    domain::{
        digest::Digest,
        provider::{ModelKey, ProvenFinding, Scope},
        recovery::{Knowledge, LessonChanges, StoredLesson},
    },
    services::store::{Key, Namespace, Store, earlier},
    util::sync::lock,
};

/// A store that could not be listed is tried again after this long.
const RETRY_LISTING_AFTER: Duration = Duration::from_secs(5);

const MAX_UNSAVED: usize = 4096;

/// A lesson, with the id of the stored value that holds it.
pub type ListedLesson = (Digest, Arc<StoredLesson>);

/// What to store under an id. `None` removes the value.
type Change = (Digest, Option<Arc<StoredLesson>>);

#[derive(Clone)]
pub struct Lessons {
    store: Store,
    copy: Arc<Mutex<LocalCopy>>,
    /// Requests that find the copy stale wait here, so that the store is listed once for all of them.
    listing: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
struct LocalCopy {
    listed: Vec<ListedLesson>,
    /// The change marker's value when `listed` was read. The outer `None` means that it never was.
    marker: Option<Option<Bytes>>,
    clears_seen: u64,
    failed_at: Option<Instant>,
    /// The changes that the store has not taken, so far or at all. They hold in this process all the same.
    unsaved: HashMap<Digest, Option<Arc<StoredLesson>>>,
}

impl Lessons {
    pub fn new(store: Store) -> Self {
        Self { store, copy: Arc::default(), listing: Arc::default() }
    }

    pub async fn about(&self, scope: Scope) -> Knowledge {
        self.refresh().await;
        let copy = lock(&self.copy);
        let lessons = copy.with_unsaved(&copy.listed).filter(|(_, lesson)| lesson.model == scope.model);
        let lessons = lessons.map(|(_, lesson)| lesson.clone()).collect();
        Knowledge::new(scope, lessons, unix_now())
    }

    /// This process goes by the changes at once. The future completes when other processes can.
    pub fn apply(&self, changes: LessonChanges) -> impl Future<Output = io::Result<()>> + use<> {
        let disproved = changes.disproved.iter().map(|lesson| (lesson_id(lesson), None));
        let learned = changes.learned.into_iter().map(|lesson| (lesson_id(&lesson), Some(lesson.into())));
        self.change(disproved.chain(learned).collect())
    }

    /// Stores what the doctor found, for every key.
    pub async fn save(&self, model: &ModelKey, found: Vec<ProvenFinding>) -> io::Result<()> {
        let learned =
            found.into_iter().map(|found| StoredLesson::of_doctor(model.clone(), found, unix_now())).collect();
        self.apply(LessonChanges { learned, disproved: Vec::new() }).await
    }

    /// Every lesson that is still of use, by model and then by age.
    pub async fn all(&self) -> io::Result<Vec<ListedLesson>> {
        let listed = self.list().await;
        let copy = lock(&self.copy);
        let listed = if copy.unsaved.is_empty() { listed? } else { listed.unwrap_or_default() };
        let of_use = copy.with_unsaved(&listed).filter(|(_, lesson)| lesson.is_of_use(unix_now()));
        let mut all: Vec<_> = of_use.map(|(id, lesson)| (id, lesson.clone())).collect();
        all.sort_by_cached_key(|(id, lesson)| (lesson.model.model.clone(), lesson.since, *id));
        Ok(all)
    }

    pub async fn forget(&self, lessons: &[ListedLesson]) -> io::Result<()> {
        self.change(lessons.iter().map(|(id, _)| (*id, None)).collect()).await
    }

    fn change(&self, changes: Vec<Change>) -> impl Future<Output = io::Result<()>> + use<> {
        let mut copy = lock(&self.copy);
        if copy.unsaved.len() >= MAX_UNSAVED {
            copy.unsaved.clear();
        }
        copy.unsaved.extend(changes.iter().cloned());

        let lessons = self.clone();
        async move {
            if changes.is_empty() {
                return Ok(());
            }
            for (id, lesson) in &changes {
                let value = lesson.as_ref().map(serde_json::to_vec).transpose()?;
                lessons.store.set(Namespace::Lessons.key(*id), value.map(Bytes::from)).await?;
            }
            let random = getrandom::u64().map_err(io::Error::other)?;
            lessons.store.set(change_marker(), Some(random.to_string().into())).await?;
            // A request may be in the middle of an older listing, so the changes stay until the copy has them.
            lessons.refresh().await;
            lock(&lessons.copy).unsaved.retain(|id, lesson| !changes.contains(&(*id, lesson.clone())));
            Ok(())
        }
    }

    async fn refresh(&self) {
        let marker = self.store.get(change_marker()).await;
        lock(&self.copy).forget_if_cleared(self.store.clears_seen());
        if !lock(&self.copy).is_stale(&marker) {
            return;
        }
        let _listing = self.listing.lock().await;
        if !lock(&self.copy).is_stale(&marker) {
            return;
        }
        let listed = self.list().await;
        let mut copy = lock(&self.copy);
        copy.failed_at = listed.is_err().then(Instant::now);
        if let Ok(listed) = listed {
            copy.listed = listed;
            copy.marker = Some(marker);
        }
    }

    async fn list(&self) -> io::Result<Vec<ListedLesson>> {
        let mut listed = Vec::new();
        for (key, value) in self.store.list(Namespace::Lessons).await? {
            let lessons = serde_json::from_slice(&value).ok().map(|lesson: StoredLesson| vec![lesson]);
            let lessons = lessons.or_else(|| earlier::lessons::read(&value)).unwrap_or_default();
            listed.extend(lessons.into_iter().map(|lesson| (key.digest, lesson.into())));
        }
        Ok(listed)
    }
}

/// A lesson replaces its owner's earlier one on the same subject. The id is made of stored formats, never of wording.
pub fn lesson_id(lesson: &StoredLesson) -> Digest {
    let subject = serde_json::to_vec(&(lesson.owner, lesson.finding.subject())).unwrap_or_default();
    Digest::of_parts(&[lesson.model.digest().as_bytes(), &subject])
}

/// Whoever changes a lesson writes a new random value under this key.
fn change_marker() -> Key {
    Namespace::Lessons.key(Digest::of(b"changed"))
}

impl LocalCopy {
    fn with_unsaved<'a>(&'a self, listed: &'a [ListedLesson]) -> impl Iterator<Item = (Digest, &'a Arc<StoredLesson>)> {
        let unchanged =
            listed.iter().filter(|(id, _)| !self.unsaved.contains_key(id)).map(|(id, lesson)| (*id, lesson));
        unchanged.chain(self.unsaved.iter().filter_map(|(id, lesson)| Some((*id, lesson.as_ref()?))))
    }

    /// A store may have lessons and no change marker, so the marker alone does not show that they were cleared.
    fn forget_if_cleared(&mut self, clears_seen: u64) {
        if self.clears_seen != clears_seen {
            self.clears_seen = clears_seen;
            self.marker = None;
        }
    }

    fn is_stale(&self, marker: &Option<Bytes>) -> bool {
        self.marker.as_ref() != Some(marker) && self.failed_at.is_none_or(|at| at.elapsed() > RETRY_LISTING_AFTER)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lesson_keeps_its_stored_form_and_its_id() {
        let json = r#"{"model":{"upstream":"u","model":"m"},"owner":{"key":[7,"chat"]},"finding":{"limit":["max_edge",900]},"evidence":"e","refusal":5,"since":1,"until":3601}"#;
        let lesson: StoredLesson = serde_json::from_str(json).unwrap();
        assert_eq!(serde_json::to_string(&lesson).unwrap(), json);
        let subject = br#"[{"key":[7,"chat"]},{"limit":["max_edge",0]}]"#;
        assert_eq!(lesson_id(&lesson), Digest::of_parts(&[Digest::of_parts(&[b"u", b"m"]).as_bytes(), subject]));
    }
}
