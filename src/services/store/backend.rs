//! The store's lower layer, files or Redis, which several processes can share.

use std::{io, sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::{
    sync::Semaphore,
    task::{JoinError, spawn_blocking},
};

use super::{Key, Location, Namespace, Retention, files::Files, redis::Redis};

/// A network file system can hang, and a request must not hang with it.
const FILE_TIMEOUT: Duration = Duration::from_secs(5);

/// A sweep lists every file, but no request waits for it, so it may take long.
const SWEEP_TIMEOUT: Duration = Duration::from_secs(300);

/// Limits the threads that do file I/O. A thread that hangs cannot be stopped, and DNS lookups and hashing use the same
/// blocking pool.
static THREADS: Semaphore = Semaphore::const_new(32);

pub enum Backend {
    Files(Arc<Files>),
    Redis(Box<Redis>),
}

impl Backend {
    pub fn new(location: &Location, retention: Retention) -> io::Result<Option<Self>> {
        Ok(match location {
            Location::Memory => None,
            Location::Folder(folder) => Some(Self::Files(Files::new(folder, retention).into())),
            Location::Redis(url) => Some(Self::Redis(Redis::new(url, retention)?.into())),
        })
    }

    pub async fn get(&self, key: Key) -> io::Result<Option<Bytes>> {
        match self {
            Self::Files(files) => with_files(files, FILE_TIMEOUT, move |files| files.get(key)).await,
            Self::Redis(redis) => redis.get(key).await,
        }
    }

    /// Stores `value` unless the key already has one, and returns whichever is stored.
    pub async fn add(&self, key: Key, value: Bytes) -> io::Result<Bytes> {
        match self {
            Self::Files(files) => write_files(files, move |files| files.add(key, value)).await,
            Self::Redis(redis) => redis.add(key, value).await,
        }
    }

    /// Stores `new` if the key still has the value `old`, and returns whether it did.
    pub async fn swap(&self, key: Key, old: Option<Bytes>, new: Bytes) -> io::Result<bool> {
        match (self, old) {
            (_, None) => Ok(self.add(key, new.clone()).await? == new),
            (Self::Files(files), Some(old)) => write_files(files, move |files| files.swap(key, &old, &new)).await,
            (Self::Redis(redis), Some(old)) => redis.swap(key, old, new).await,
        }
    }

    /// Marks the value as just used, and stores it again if it has been evicted or damaged.
    pub async fn touch_or_add(&self, key: Key, value: Bytes) -> io::Result<()> {
        match self {
            Self::Files(files) => write_files(files, move |files| files.touch_or_add(key, value)).await,
            Self::Redis(redis) => redis.touch_or_add(key, value).await,
        }
    }

    pub async fn set(&self, key: Key, value: Option<Bytes>) -> io::Result<()> {
        match self {
            Self::Files(files) => write_files(files, move |files| files.set(key, value.as_deref())).await,
            Self::Redis(redis) => redis.set(key, value).await,
        }
    }

    /// Returns the keys in a namespace, with the sizes of their values.
    pub async fn index(&self, namespace: Namespace) -> io::Result<Vec<(Key, u64)>> {
        match self {
            Self::Files(files) => with_files(files, SWEEP_TIMEOUT, move |files| files.index(namespace)).await,
            Self::Redis(redis) => redis.index(namespace).await,
        }
    }

    pub async fn clear(&self, namespace: Namespace) -> io::Result<()> {
        match self {
            Self::Files(files) => with_files(files, SWEEP_TIMEOUT, move |files| files.clear(namespace)).await,
            Self::Redis(redis) => {
                for (key, _) in redis.index(namespace).await? {
                    redis.set(key, None).await?;
                }
                Ok(())
            }
        }
    }

    /// Evicts what is over its quota or has been idle for too long.
    pub async fn sweep(&self) -> io::Result<()> {
        match self {
            Self::Files(files) => with_files(files, SWEEP_TIMEOUT, Files::sweep).await,
            // Redis expires keys and enforces its `maxmemory` by itself.
            Self::Redis(_) => Ok(()),
        }
    }
}

async fn write_files<T: Send + 'static>(
    files: &Arc<Files>,
    write: impl FnOnce(&Files) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let written = with_files(files, FILE_TIMEOUT, write).await;
    if files.take_sweep_due() {
        let files = files.clone();
        tokio::spawn(async move { with_files(&files, SWEEP_TIMEOUT, Files::sweep).await });
    }
    written
}

async fn with_files<T: Send + 'static>(
    files: &Arc<Files>,
    timeout: Duration,
    work: impl FnOnce(&Files) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let shared = files.clone();
    let result = tokio::time::timeout(timeout, run_blocking(move || work(&shared))).await??;
    result.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", files.folder().display())))
}

async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, JoinError> {
    let permit = THREADS.acquire().await;
    let work_with_permit = move || {
        let _permit = permit;
        work()
    };
    match spawn_blocking(work_with_permit).await {
        // The runtime is shutting down. That is not a failure of the store, so no error is reported.
        Err(error) if error.is_cancelled() => std::future::pending().await,
        outcome => outcome,
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    #[test]
    fn work_that_is_cancelled_by_shutdown_reports_no_error() {
        let ended = tokio::runtime::Builder::new_current_thread().build().unwrap().handle().clone();
        let _context = ended.enter();
        assert!(super::run_blocking(|| ()).now_or_never().is_none());
    }
}
