//! What this process has recently seen of each scope and conversation. None of it is stored.

use std::{
    collections::{HashSet, VecDeque},
    num::NonZeroUsize,
    time::{Duration, Instant},
};

use lru::LruCache;

use super::{
    Recovery, Refusal, Sent, SentAttachment,
    feature::{Feature, features},
    refusal::Fingerprint,
    sent::SentVersion,
};
use crate::domain::{
    digest::Digest,
    provider::{Finding, Scope},
};

const MAX_SCOPES: NonZeroUsize = NonZeroUsize::new(128).unwrap();
const MAX_ATTACHMENTS: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
const MAX_REQUESTS: NonZeroUsize = NonZeroUsize::new(256).unwrap();
const MAX_WAITING: usize = 256;

/// For this long, a request that was answered counts as "just accepted".
const JUST_NOW: Duration = Duration::from_secs(5 * 60);

/// For this long, a refusal that probes could not fix costs no further probe.
const UNFIXABLE_FOR: Duration = Duration::from_secs(10 * 60);

/// For this long, what an investigation found is offered to other requests that meet its refusal.
const SHARED_FOR: Duration = Duration::from_secs(60);

/// For this long, an accepted feature speaks against a finding, and a recovery waits for its conversation.
pub(super) const RECENT: Duration = Duration::from_secs(60 * 60);

/// What a route that only counts tokens accepts and refuses is remembered apart from what the model does.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct MemoryKey {
    pub scope: Scope,
    pub counts_tokens: bool,
}

pub struct RecoveryMemory {
    models: LruCache<MemoryKey, ModelMemory>,
    /// The recoveries that wait for their conversation's next request, newest first.
    waiting: VecDeque<(MemoryKey, Recovery, Instant)>,
}

pub struct ModelMemory {
    /// The form in which each attachment was last in an answered request, and when.
    attachments: LruCache<Digest, (SentVersion, Instant)>,
    /// When a request with exactly these attachments was last answered.
    requests: LruCache<SentVersion, Instant>,
    /// The features of answered requests, and of each quantity only the most extreme amount.
    features: Vec<(Feature, Instant)>,
    /// When each refusal was found to be beyond help: for these attachments, or for any.
    unfixable: LruCache<(Fingerprint, Option<SentVersion>), Instant>,
    investigations: LruCache<Fingerprint, Investigation>,
}

/// The probes for one refusal, which one request sends on behalf of all that meet it.
pub(super) struct Investigation {
    /// What they have shown so far.
    pub findings: Vec<Finding>,
    /// It is `None` while that request is still at work.
    pub ended_at: Option<Instant>,
}

impl RecoveryMemory {
    pub fn model(&mut self, key: &MemoryKey) -> &mut ModelMemory {
        self.models.get_or_insert_mut_ref(key, ModelMemory::default)
    }

    /// The recovery that waits for a request with these attachments, or else a new one. A conversation keeps its
    /// attachments from one request to the next, which is how it is recognised.
    pub fn take(&mut self, key: &MemoryKey, attachments: impl Iterator<Item = Digest>, now: Instant) -> Recovery {
        self.waiting.retain(|(_, _, since)| now - *since < RECENT);
        if self.waiting.is_empty() {
            return Recovery::default();
        }
        let attachments: HashSet<_> = attachments.collect();
        let continues = |recovery: &Recovery| recovery.attachments().iter().all(|id| attachments.contains(id));
        let index = self.waiting.iter().position(|(own, recovery, _)| own == key && continues(recovery));
        index.and_then(|index| self.waiting.remove(index)).map(|(_, recovery, _)| recovery).unwrap_or_default()
    }

    /// Ends a request of the client, in whatever phase it is. `recovery` is kept if it has anything for the next one.
    pub fn put(&mut self, key: &MemoryKey, mut recovery: Recovery, now: Instant) {
        recovery.end_try(self.model(key));
        if !recovery.is_idle() {
            self.waiting.truncate(MAX_WAITING - 1);
            self.waiting.push_front((key.clone(), recovery, now));
        }
    }
}

impl ModelMemory {
    pub(super) fn record_answer(&mut self, sent: &Sent, now: Instant) {
        for attachment in &sent.attachments {
            self.attachments.put(attachment.id, (attachment.version(), now));
        }
        self.requests.put(sent.version(), now);
        for feature in features(sent) {
            self.features.retain(|(known, since)| now - *since < RECENT && !feature.covers(known));
            if !self.features.iter().any(|(known, _)| known.covers(&feature)) {
                self.features.push((feature, now));
            }
        }
        // Whatever made the model refuse every request is over.
        let general: Vec<_> =
            self.unfixable.iter().map(|(key, _)| *key).filter(|(_, version)| version.is_none()).collect();
        for key in general {
            self.unfixable.pop(&key);
        }
    }

    pub(super) fn has_accepted(&self, attachment: &Digest) -> bool {
        self.attachments.contains(attachment)
    }

    pub(super) fn has_just_accepted(&self, sent: &Sent, now: Instant) -> bool {
        self.requests.peek(&sent.version()).is_some_and(|&since| now - since < JUST_NOW)
    }

    pub(super) fn has_just_accepted_attachment(&self, attachment: &SentAttachment, now: Instant) -> bool {
        let accepted = self.attachments.peek(&attachment.id);
        accepted.is_some_and(|&(version, since)| version == attachment.version() && now - since < JUST_NOW)
    }

    pub(super) fn accepted_features(&self, now: Instant) -> impl Iterator<Item = Feature> {
        self.features.iter().filter(move |(_, since)| now - *since < RECENT).map(|&(feature, _)| feature)
    }

    /// `sent` is `None` if even a probe without attachments was refused.
    pub(super) fn mark_unfixable(&mut self, refusal: &Refusal, sent: Option<&Sent>, now: Instant) {
        self.unfixable.put((refusal.fingerprint, sent.map(Sent::version)), now);
    }

    pub(super) fn is_unfixable(&self, refusal: &Refusal, sent: &Sent, now: Instant) -> bool {
        let since = [None, Some(sent.version())].map(|version| self.unfixable.peek(&(refusal.fingerprint, version)));
        since.into_iter().flatten().any(|&since| now - since < UNFIXABLE_FOR)
    }

    pub(super) fn investigation(&self, refusal: Fingerprint, now: Instant) -> Option<&Investigation> {
        self.investigations.peek(&refusal).filter(|own| own.ended_at.is_none_or(|ended| now - ended < SHARED_FOR))
    }

    /// `None` means that the investigating request has left, so another has to take over.
    pub(super) fn set_investigation(&mut self, refusal: Fingerprint, investigation: Option<Investigation>) {
        match investigation {
            Some(investigation) => _ = self.investigations.put(refusal, investigation),
            None => _ = self.investigations.pop(&refusal),
        }
    }
}

impl Default for RecoveryMemory {
    fn default() -> Self {
        Self { models: LruCache::sparse(MAX_SCOPES), waiting: VecDeque::new() }
    }
}

impl Default for ModelMemory {
    fn default() -> Self {
        Self {
            attachments: LruCache::sparse(MAX_ATTACHMENTS),
            requests: LruCache::sparse(MAX_REQUESTS),
            features: Vec::new(),
            unfixable: LruCache::sparse(MAX_REQUESTS),
            investigations: LruCache::sparse(MAX_REQUESTS),
        }
    }
}
