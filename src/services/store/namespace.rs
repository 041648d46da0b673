//! The kinds of value in the store, and how long each is kept.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Key;
use crate::domain::digest::Digest;

const WEEK: Duration = Duration::from_secs(7 * 86_400);

/// A kind of value. Its [`name`](Self::name) is a folder on disk and part of a Redis key, so it must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Namespace {
    Renditions,
    Originals,
    /// Files that were downloaded from URLs in requests.
    Fetched,
    Descriptions,
    /// Files that were stored by `pixgate paste` and `pixgate attach`.
    Attachments,
    Lessons,
    /// What upstreams said about their models.
    Facts,
    Catalogue,
    /// The counts behind `pixgate stats`.
    Stats,
    /// The one value by which `pixgate store clear` tells running processes. It holds nothing of the user's, so it is
    /// not in [`ALL`](Self::ALL).
    Cleared,
}

/// Namespaces that share a quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum QuotaGroup {
    Images,
    Descriptions,
    /// No quota applies, because the user stored the attachments on purpose, and the other values are small.
    Unlimited,
}

impl Namespace {
    pub const ALL: [Self; 9] = [
        Self::Renditions,
        Self::Originals,
        Self::Fetched,
        Self::Descriptions,
        Self::Attachments,
        Self::Lessons,
        Self::Facts,
        Self::Catalogue,
        Self::Stats,
    ];

    pub fn key(self, digest: Digest) -> Key {
        Key { namespace: self, digest }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Renditions => "renditions",
            Self::Originals => "originals",
            Self::Fetched => "fetched",
            Self::Descriptions => "descriptions",
            Self::Attachments => "attachments",
            Self::Lessons => "lessons",
            Self::Facts => "facts",
            Self::Catalogue => "catalogue",
            Self::Stats => "stats",
            Self::Cleared => "cleared",
        }
    }

    /// Whether another process may replace a value, so that the copy in memory can become stale.
    pub(super) fn is_mutable(self) -> bool {
        matches!(self, Self::Lessons | Self::Facts | Self::Catalogue | Self::Stats | Self::Cleared)
    }

    /// Whether writes are synced to disk, because a lost value could not be made again with the same bytes.
    pub(super) fn needs_fsync(self) -> bool {
        matches!(self, Self::Descriptions | Self::Attachments)
    }

    pub(super) fn quota_group(self) -> QuotaGroup {
        match self {
            Self::Renditions | Self::Originals | Self::Fetched => QuotaGroup::Images,
            Self::Descriptions => QuotaGroup::Descriptions,
            Self::Attachments | Self::Lessons | Self::Facts | Self::Catalogue | Self::Stats | Self::Cleared => {
                QuotaGroup::Unlimited
            }
        }
    }
}

/// The config's `quotas` section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Quotas {
    pub memory_bytes: u64,
    pub picture_bytes: u64,
    pub description_bytes: u64,
}

impl Default for Quotas {
    fn default() -> Self {
        Self { memory_bytes: 128 << 20, picture_bytes: 2 << 30, description_bytes: 256 << 20 }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub quotas: Quotas,
    pub keep_originals: Duration,
}

impl Retention {
    /// Returns how long a value is kept after its last use, or `None` if there is no such limit.
    pub(super) fn max_idle(&self, namespace: Namespace) -> Option<Duration> {
        match namespace {
            Namespace::Originals => Some(self.keep_originals),
            Namespace::Facts => Some(WEEK),
            Namespace::Renditions | Namespace::Fetched | Namespace::Lessons => Some(4 * WEEK),
            Namespace::Descriptions
            | Namespace::Attachments
            | Namespace::Catalogue
            | Namespace::Stats
            | Namespace::Cleared => None,
        }
    }

    pub(super) fn quota(&self, quota_group: QuotaGroup) -> u64 {
        match quota_group {
            QuotaGroup::Images => self.quotas.picture_bytes,
            QuotaGroup::Descriptions => self.quotas.description_bytes,
            QuotaGroup::Unlimited => u64::MAX,
        }
    }
}
