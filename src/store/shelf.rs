//! The kinds of thing that are stored, and how long each stays.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Key;
use crate::digest::Digest;

const WEEK: Duration = Duration::from_secs(7 * 86_400);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shelf {
    Renditions,
    Originals,
    /// What remote URLs held.
    Fetched,
    Descriptions,
    Attachments,
    Lessons,
    /// What upstreams said of their models.
    Facts,
    Catalogue,
}

/// Shelves that share a quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Bay {
    Pictures,
    Descriptions,
    /// Evicted by no quota: attachments were asked for, and the rest is small.
    Kept,
}

impl Shelf {
    pub const ALL: [Self; 8] = [
        Self::Renditions,
        Self::Originals,
        Self::Fetched,
        Self::Descriptions,
        Self::Attachments,
        Self::Lessons,
        Self::Facts,
        Self::Catalogue,
    ];

    pub fn key(self, digest: Digest) -> Key {
        Key { shelf: self, digest }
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
        }
    }

    /// Whether another process may replace a value, so that memory's copy goes stale.
    pub(super) fn is_mutable(self) -> bool {
        matches!(self, Self::Lessons | Self::Facts | Self::Catalogue)
    }

    /// Whether a lost value could not be made again as it was.
    pub(super) fn is_precious(self) -> bool {
        matches!(self, Self::Descriptions | Self::Attachments)
    }

    pub(super) fn bay(self) -> Bay {
        match self {
            Self::Renditions | Self::Originals | Self::Fetched => Bay::Pictures,
            Self::Descriptions => Bay::Descriptions,
            Self::Attachments | Self::Lessons | Self::Facts | Self::Catalogue => Bay::Kept,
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
    /// How long a value stays after its last use.
    pub(super) fn max_idle(&self, shelf: Shelf) -> Option<Duration> {
        match shelf {
            Shelf::Originals => Some(self.keep_originals),
            Shelf::Lessons | Shelf::Facts => Some(WEEK),
            Shelf::Renditions | Shelf::Fetched => Some(4 * WEEK),
            Shelf::Descriptions | Shelf::Attachments | Shelf::Catalogue => None,
        }
    }

    pub(super) fn quota(&self, bay: Bay) -> u64 {
        match bay {
            Bay::Pictures => self.quotas.picture_bytes,
            Bay::Descriptions => self.quotas.description_bytes,
            Bay::Kept => u64::MAX,
        }
    }
}
