//! The store's entries that start provisional and are upgraded until they are final.

use bytes::Bytes;

use super::{Key, Store};
use crate::{
    domain::{
        digest::Digest,
        text_entry::{StoredText, TextEntry},
    },
    util::sync::lock,
};

/// An entry can be upgraded only a few times, so a writer that loses this often has a backend that misbehaves.
const MAX_SWAPS: usize = 8;

impl Store {
    pub async fn text_entry(&self, key: Key) -> Option<TextEntry> {
        self.forget_if_cleared().await;
        let Some(remembered) = self.get_from_memory(key).flatten().as_ref().and_then(decode) else {
            return decode(&self.get(key).await?);
        };
        // Another process may have upgraded a provisional entry.
        if let Some(backend) = self.0.backend.as_ref().filter(|_| !remembered.is_final())
            && let Some(stored) = self.ok_or_log(backend.get(key).await).flatten().as_ref().and_then(decode)
        {
            return Some(self.remember(key, stored, &remembered));
        }
        Some(remembered)
    }

    /// Upgrades the entry with `news` in one atomic step, and returns the result.
    pub async fn upgrade_text_entry(&self, key: Key, news: &TextEntry) -> TextEntry {
        let stored = self.ok_or_log(self.upgrade_in_backend(key, news).await).flatten();
        self.remember(key, stored.unwrap_or_default(), news)
    }

    /// Upgrades the entry with the text that `make` gives. Callers with the same `key` and `work` share one run of it,
    /// which goes on even if all of them are cancelled.
    pub async fn upgrade_text_entry_once(
        &self,
        key: Key,
        work: &str,
        make: impl Future<Output = Option<StoredText>> + Send + 'static,
    ) -> Option<TextEntry> {
        let store = self.clone();
        let upgrade = async move {
            // A run that has just ended may have made the entry final.
            let entry = match store.text_entry(key).await.filter(TextEntry::is_final) {
                Some(entry) => entry,
                None => store.upgrade_text_entry(key, &make.await?.into()).await,
            };
            Some(encode(&entry))
        };
        let flight = key.namespace.key(Digest::of_parts(&[work.as_bytes(), key.digest.as_bytes()]));
        decode(&self.join_flight(flight, || upgrade).await?)
    }

    async fn upgrade_in_backend(&self, key: Key, news: &TextEntry) -> std::io::Result<Option<TextEntry>> {
        let Some(backend) = &self.0.backend else { return Ok(None) };
        for _ in 0..MAX_SWAPS {
            let old = backend.get(key).await?;
            let mut entry = old.as_ref().and_then(decode).unwrap_or_default();
            entry.upgrade(news);
            let new = encode(&entry);
            if old.as_ref() == Some(&new) || backend.swap(key, old, new).await? {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    /// The backend's entry comes first, so that every process agrees. Memory keeps what the backend failed to take.
    fn remember(&self, key: Key, mut entry: TextEntry, news: &TextEntry) -> TextEntry {
        let mut memory = lock(&self.0.memory);
        if let Some(remembered) = memory.get(key).and_then(|hit| decode(&hit.value?)) {
            entry.upgrade(&remembered);
        }
        entry.upgrade(news);
        memory.set(key, Some(encode(&entry)));
        entry
    }
}

fn encode(entry: &TextEntry) -> Bytes {
    serde_json::to_vec(entry).unwrap_or_default().into()
}

fn decode(stored: &Bytes) -> Option<TextEntry> {
    serde_json::from_slice(stored).ok()
}
