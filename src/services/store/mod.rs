//! The cache for renditions, descriptions and lessons: memory, in front of files or Redis. Callers that want the same
//! missing value share one computation.
//!
//! The first write of a key wins, so that every process sends the same bytes. A failure of the backend makes a request
//! slower but never fails it. Only the methods that return `io::Result` report such failures.

mod backend;
pub mod earlier;
mod files;
mod memory;
mod namespace;
mod redis;
mod texts;

use std::{
    collections::HashMap,
    io,
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
pub use namespace::{Namespace, Quotas, Retention};
use tracing::warn;

use self::{
    backend::Backend,
    memory::{MUTABLE_TTL, Memory, MemoryHit},
};
use crate::{
    domain::digest::Digest,
    util::{log_once, sync::lock},
};

/// The version of the layout and of every stored value. It is part of the folder's name and of the Redis keys.
pub const FORMAT: &str = "v1";

/// A backend that failed to give the clear marker is not asked for it again this soon, since it may hang.
const CLEAR_CHECK_PAUSE: Duration = Duration::from_secs(30);

const SWEEP_INTERVAL: Duration = Duration::from_secs(600);

#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    Memory,
    Folder(PathBuf),
    /// The URL may hold a password.
    Redis(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub namespace: Namespace,
    pub digest: Digest,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub entries: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Counters {
    pub memory_hits: AtomicU64,
    pub backend_hits: AtomicU64,
    pub misses: AtomicU64,
    pub errors: AtomicU64,
}

#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    memory: Mutex<Memory>,
    backend: Option<Backend>,
    flights: Mutex<HashMap<Key, Flight>>,
    counters: Counters,
    clear_check: tokio::sync::Mutex<Option<ClearCheck>>,
    clears_seen: AtomicU64,
}

/// The last reading of [`clear_marker`].
struct ClearCheck {
    marker: Option<Bytes>,
    valid_until: Instant,
}

/// A computation in progress, which any number of callers can await.
type Flight = Shared<BoxFuture<'static, Option<Bytes>>>;

impl Store {
    /// Does no I/O, and fails only if a Redis URL cannot be parsed.
    pub fn new(location: &Location, retention: Retention) -> io::Result<Self> {
        let backend = Backend::new(location, retention)?;
        let memory = Mutex::new(Memory::new(retention, backend.is_some()));
        Ok(Self(Arc::new(Inner {
            memory,
            backend,
            flights: Mutex::default(),
            counters: Counters::default(),
            clear_check: None.into(),
            clears_seen: AtomicU64::new(0),
        })))
    }

    pub fn counters(&self) -> &Counters {
        &self.0.counters
    }

    /// How often this process has found the store cleared. A copy of stored values is stale once this has changed.
    pub fn clears_seen(&self) -> u64 {
        self.0.clears_seen.load(Relaxed)
    }

    pub async fn get(&self, key: Key) -> Option<Bytes> {
        self.forget_if_cleared().await;
        if let Some(known) = self.get_from_memory(key) {
            return known;
        }
        let stored = match &self.0.backend {
            Some(backend) => self.ok_or_log(backend.get(key).await),
            None => Some(None),
        };
        let found = matches!(stored, Some(Some(_)));
        self.count_lookup(key, if found { &self.0.counters.backend_hits } else { &self.0.counters.misses });
        lock(&self.0.memory).refresh(key, stored)
    }

    /// Returns the stored value, or else runs `compute` and stores its result unless that is `None`.
    ///
    /// Callers that want the same key share one computation, which continues even if all of them are cancelled.
    pub async fn get_or_compute<F>(&self, key: Key, compute: impl FnOnce() -> F) -> Option<Bytes>
    where
        F: Future<Output = Option<Bytes>> + Send + 'static,
    {
        self.forget_if_cleared().await;
        if let Some(Some(value)) = self.get_from_memory(key) {
            return Some(value);
        }
        let get_or_add = || {
            let (store, compute) = (self.clone(), compute());
            async move {
                match store.get(key).await {
                    Some(value) => Some(value),
                    None => Some(store.add(key, compute.await?).await),
                }
            }
        };
        self.join_flight(key, get_or_add).await
    }

    /// Returns the computation that is under way for `key`, and starts `work` as a task if there is none.
    pub(super) fn join_flight<F>(&self, key: Key, work: impl FnOnce() -> F) -> Flight
    where
        F: Future<Output = Option<Bytes>> + Send + 'static,
    {
        let start = || {
            let (guard, work) = (FlightGuard { store: self.clone(), key }, work().boxed());
            let task = tokio::spawn(work.inspect(|_| drop(guard)));
            task.map(|finished| finished.ok().flatten()).boxed().shared()
        };
        lock(&self.0.flights).entry(key).or_insert_with(start).clone()
    }

    /// Stores `value` unless the key already has one, and returns whichever is stored.
    pub async fn add(&self, key: Key, value: Bytes) -> Bytes {
        let winner = match &self.0.backend {
            Some(backend) => self.ok_or_log(backend.add(key, value.clone()).await).unwrap_or(value),
            None => value,
        };
        lock(&self.0.memory).add(key, winner)
    }

    /// Sets or removes a value. Memory is updated at once, and the backend when the returned future is awaited.
    pub fn set(&self, key: Key, value: Option<Bytes>) -> impl Future<Output = io::Result<()>> + use<> {
        lock(&self.0.memory).set(key, value.clone());
        let store = self.clone();
        async move {
            let Some(backend) = &store.0.backend else { return Ok(()) };
            backend.set(key, value).await.inspect_err(|error| store.log_error(error))
        }
    }

    /// Stores these originals in the background, or marks them as just used if they are stored already.
    pub fn keep_originals(&self, originals: impl Iterator<Item = (Digest, Bytes)>) {
        let mut memory = lock(&self.0.memory);
        let keyed = originals.map(|(digest, value)| (Namespace::Originals.key(digest), value));
        let due: Vec<_> = keyed.filter(|(key, _)| memory.should_write_original(*key)).collect();
        if due.is_empty() {
            return;
        }
        let store = self.clone();
        tokio::spawn(async move {
            for (key, value) in due {
                match &store.0.backend {
                    Some(backend) => _ = store.ok_or_log(backend.touch_or_add(key, value).await),
                    // The value is copied, because a slice would keep its whole request body in memory.
                    None => _ = store.add(key, Bytes::copy_from_slice(&value)).await,
                }
            }
        });
    }

    /// Reads every value in a namespace. Use it only where the values are small.
    pub async fn list(&self, namespace: Namespace) -> io::Result<Vec<(Key, Bytes)>> {
        let Some(backend) = &self.0.backend else { return Ok(lock(&self.0.memory).list(namespace)) };
        let mut entries = Vec::new();
        for (key, _) in backend.index(namespace).await? {
            entries.extend(backend.get(key).await?.map(|value| (key, value)));
        }
        Ok(entries)
    }

    pub async fn usage(&self, namespace: Namespace) -> io::Result<Usage> {
        let index = self.index(namespace).await?;
        Ok(Usage { entries: index.len() as u64, bytes: index.iter().map(|(_, bytes)| bytes).sum() })
    }

    /// Empties namespaces in the backend. Once it has returned, no running process serves their values from memory.
    pub async fn clear(&self, namespaces: &[Namespace]) -> io::Result<()> {
        let Some(backend) = &self.0.backend else { return Ok(()) };
        for &namespace in namespaces {
            backend.clear(namespace).await?;
        }
        let random = getrandom::u64().map_err(io::Error::other)?;
        backend.set(clear_marker(), Some(random.to_string().into())).await?;
        // A process trusts its last reading of the marker for one period, and that reading may be under way now.
        tokio::time::sleep(MUTABLE_TTL * 3 / 2).await;
        Ok(())
    }

    /// Empties memory if another process has cleared the store. It reads the backend at most once in [`MUTABLE_TTL`].
    async fn forget_if_cleared(&self) {
        let Some(backend) = &self.0.backend else { return };
        let mut last = self.0.clear_check.lock().await;
        if last.as_ref().is_some_and(|last| Instant::now() < last.valid_until) {
            return;
        }
        // The future is boxed, because it is seldom needed and every lookup would carry it.
        let read = Box::pin(backend.get(clear_marker())).await;
        let valid_until = Instant::now() + if read.is_ok() { MUTABLE_TTL } else { CLEAR_CHECK_PAUSE };
        let known = last.as_ref().and_then(|last| last.marker.clone());
        // A backend that is down, or has lost the marker, was not cleared, and memory may now hold the only copies.
        let marker = read.ok().flatten().or_else(|| known.clone());
        if last.is_some() && marker != known {
            lock(&self.0.memory).forget_all();
            self.0.clears_seen.fetch_add(1, Relaxed);
        }
        *last = Some(ClearCheck { marker, valid_until });
    }

    /// Evicts what is over its quota or too old, now and then periodically. It never returns.
    pub async fn maintain(self) {
        loop {
            self.forget_if_cleared().await;
            lock(&self.0.memory).expire();
            if let Some(backend) = &self.0.backend {
                self.ok_or_log(backend.sweep().await);
            }
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }

    async fn index(&self, namespace: Namespace) -> io::Result<Vec<(Key, u64)>> {
        match &self.0.backend {
            Some(backend) => backend.index(namespace).await,
            None => Ok(Vec::new()),
        }
    }

    /// Returns `None` if the backend has to be read, and `Some(None)` if the key is known to have no value.
    fn get_from_memory(&self, key: Key) -> Option<Option<Bytes>> {
        let MemoryHit { value, needs_touch } = lock(&self.0.memory).get(key)?;
        self.count_lookup(key, &self.0.counters.memory_hits);
        // Refresh the backend's last-used time. Hot entries are served from memory, so it would think them idle.
        if needs_touch && let Some(value) = value.clone() {
            let store = self.clone();
            tokio::spawn(async move { store.ok_or_log(store.0.backend.as_ref()?.touch_or_add(key, value).await) });
        }
        Some(value)
    }

    /// Mutable keys are looked up on every request, so counting them would hide the hit rate for images.
    fn count_lookup(&self, key: Key, counter: &AtomicU64) {
        if !key.namespace.is_mutable() {
            counter.fetch_add(1, Relaxed);
        }
    }

    fn ok_or_log<T>(&self, result: io::Result<T>) -> Option<T> {
        result.inspect_err(|error| self.log_error(error)).ok()
    }

    fn log_error(&self, error: &io::Error) {
        self.0.counters.errors.fetch_add(1, Relaxed);
        if log_once::not_within(Duration::from_secs(60), "store") {
            warn!("the store failed, so pixgate carries on from memory: {error}");
        }
    }
}

/// Whoever clears the store writes a new random value under this key.
fn clear_marker() -> Key {
    Namespace::Cleared.key(Digest::of(b"cleared"))
}

/// The checksum is keyed by the digest, so a value that was copied to another key is rejected.
fn checksum(key: Key, value: &[u8]) -> blake3::Hash {
    blake3::keyed_hash(key.digest.as_bytes(), value)
}

/// Removes a finished computation from `flights`, even if it panicked.
struct FlightGuard {
    store: Store,
    key: Key,
}

impl Drop for FlightGuard {
    fn drop(&mut self) {
        lock(&self.store.0.flights).remove(&self.key);
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Memory => f.write_str("memory"),
            Self::Folder(path) => path.display().fmt(f),
            Self::Redis(url) => {
                let (scheme, rest) = url.split_once("://").unwrap_or_default();
                let address = rest.rsplit('@').next().and_then(|rest| rest.split('?').next());
                write!(f, "{scheme}://{}", address.unwrap_or_default())
            }
        }
    }
}

#[cfg(test)]
mod tests;
