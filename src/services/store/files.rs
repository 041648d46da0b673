//! The file backend. Each value is a file at `FOLDER/v1/NAMESPACE/DIGEST`: a 32-byte checksum, then the value.
//!
//! A file gets its name only when it is complete, and a file with a wrong checksum counts as absent. A file's
//! modification time records its last use.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use tempfile::NamedTempFile;

use super::{FORMAT, Key, Namespace, Retention, checksum, namespace::QuotaGroup};

const CHECKSUM_LEN: usize = 32;

/// A temporary file of this age was left by a process that died while writing.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

pub struct Files {
    folder: PathBuf,
    retention: Retention,
    written_since_sweep: AtomicU64,
}

struct ListedFile {
    path: PathBuf,
    /// A temporary file has no key.
    key: Option<Key>,
    bytes: u64,
    idle: Duration,
}

impl Files {
    pub fn new(folder: &Path, retention: Retention) -> Self {
        Self { folder: folder.to_owned(), retention, written_since_sweep: AtomicU64::new(0) }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn get(&self, key: Key) -> io::Result<Option<Bytes>> {
        let path = self.path(key);
        let Some(metadata) = if_exists(fs::metadata(&path))? else { return Ok(None) };
        if self.retention.max_idle(key.namespace).is_some_and(|max| idle(&metadata) > max) {
            return Ok(None);
        }
        let Some(file) = if_exists(fs::read(&path))? else { return Ok(None) };
        let intact = file.split_at_checked(CHECKSUM_LEN).is_some_and(|(sum, value)| checksum(key, value) == *sum);
        if intact && !key.namespace.is_mutable() {
            // The error is ignored, so that a read-only store can still be read.
            let _ = touch(&path);
        }
        Ok(intact.then(|| Bytes::from(file).slice(CHECKSUM_LEN..)))
    }

    pub fn add(&self, key: Key, value: Bytes) -> io::Result<Bytes> {
        match self.temp_file(key, &value)?.persist_noclobber(self.path(key)) {
            Ok(_) => Ok(value),
            // The file exists already. The first write wins, unless that file is damaged or has expired.
            Err(taken) => match self.get(key)? {
                Some(first) => Ok(first),
                None => taken.file.persist(self.path(key)).map(|_| value).map_err(|failed| failed.error),
            },
        }
    }

    pub fn swap(&self, key: Key, old: &[u8], new: &[u8]) -> io::Result<bool> {
        let written = self.temp_file(key, new)?;
        let lock = File::create(self.folder.join(FORMAT).join("lock"))?;
        lock.lock()?;
        if self.get(key)?.as_deref() != Some(old) {
            return Ok(false);
        }
        written.persist(self.path(key)).map(|_| true).map_err(|failed| failed.error)
    }

    pub fn touch_or_add(&self, key: Key, value: Bytes) -> io::Result<()> {
        // The file is read and not only touched, so that a damaged one is replaced.
        match self.get(key)? {
            Some(_) => Ok(()),
            None => self.add(key, value).map(drop),
        }
    }

    pub fn set(&self, key: Key, value: Option<&[u8]>) -> io::Result<()> {
        match value {
            Some(value) => self.temp_file(key, value)?.persist(self.path(key)).map(drop).map_err(|failed| failed.error),
            None => if_exists(fs::remove_file(self.path(key))).map(drop),
        }
    }

    pub fn index(&self, namespace: Namespace) -> io::Result<Vec<(Key, u64)>> {
        Ok(self.list(namespace)?.into_iter().filter_map(|file| Some((file.key?, file.bytes))).collect())
    }

    /// Removes every file in the namespace, including temporary ones, which may hold part of a value.
    pub fn clear(&self, namespace: Namespace) -> io::Result<()> {
        self.list(namespace)?.into_iter().try_for_each(|file| if_exists(fs::remove_file(file.path)).map(drop))
    }

    /// Whether the writes since the last sweep may have used up the room that it left. Only one caller gets `true`.
    pub fn take_sweep_due(&self) -> bool {
        let room = margin(self.retention.quota(QuotaGroup::Images).min(self.retention.quota(QuotaGroup::Descriptions)));
        self.written_since_sweep.fetch_update(Relaxed, Relaxed, |written| (written > room).then_some(0)).is_ok()
    }

    pub fn sweep(&self) -> io::Result<()> {
        for quota_group in [QuotaGroup::Images, QuotaGroup::Descriptions, QuotaGroup::Unlimited] {
            let mut files = Vec::new();
            for namespace in Namespace::ALL.into_iter().filter(|namespace| namespace.quota_group() == quota_group) {
                files.extend(self.list(namespace)?);
            }
            files.sort_by_key(|file| file.idle);
            let quota = self.retention.quota(quota_group);
            let mut used = 0_u64;
            for file in files {
                let max_idle = file.key.map_or(Some(ABANDONED_AFTER), |key| self.retention.max_idle(key.namespace));
                used = used.saturating_add(file.bytes);
                let over_quota = file.key.is_some() && used > quota - margin(quota);
                if over_quota || max_idle.is_some_and(|max| file.idle > max) {
                    if_exists(fs::remove_file(file.path))?;
                }
            }
        }
        Ok(())
    }

    fn list(&self, namespace: Namespace) -> io::Result<Vec<ListedFile>> {
        let Some(entries) = if_exists(fs::read_dir(self.namespace_folder(namespace)))? else { return Ok(Vec::new()) };
        let listed = entries.filter_map(|entry| {
            let entry = entry.ok()?;
            let metadata = entry.metadata().ok().filter(fs::Metadata::is_file)?;
            let key = entry.file_name().to_str().and_then(|name| name.parse().ok()).map(|digest| namespace.key(digest));
            Some(ListedFile { path: entry.path(), key, bytes: metadata.len(), idle: idle(&metadata) })
        });
        Ok(listed.collect())
    }

    /// Writes the complete file under a temporary name, readable only by its owner.
    fn temp_file(&self, key: Key, value: &[u8]) -> io::Result<NamedTempFile> {
        let folder = self.namespace_folder(key.namespace);
        let mut folders = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        folders.recursive(true).create(&folder)?;

        let mut temp_file = NamedTempFile::new_in(folder)?;
        self.written_since_sweep.fetch_add(value.len() as u64, Relaxed);
        temp_file.write_all(checksum(key, value).as_bytes())?;
        temp_file.write_all(value)?;
        if key.namespace.needs_fsync() {
            temp_file.as_file().sync_data()?;
        }
        Ok(temp_file)
    }

    fn path(&self, key: Key) -> PathBuf {
        self.namespace_folder(key.namespace).join(key.digest.to_string())
    }

    fn namespace_folder(&self, namespace: Namespace) -> PathBuf {
        self.folder.join(FORMAT).join(namespace.name())
    }
}

/// Returns the part of `quota` that a sweep leaves free for the writes until the next sweep.
fn margin(quota: u64) -> u64 {
    quota / 10
}

fn touch(path: &Path) -> io::Result<()> {
    File::options().write(true).open(path)?.set_modified(SystemTime::now())
}

fn idle(metadata: &fs::Metadata) -> Duration {
    metadata.modified().ok().and_then(|used| used.elapsed().ok()).unwrap_or_default()
}

/// Turns a "not found" error into `None`.
fn if_exists<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
