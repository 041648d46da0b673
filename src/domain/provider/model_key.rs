//! What pixgate files its knowledge under: a model, and the key and dialect in which it was asked.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Upstream;
use crate::domain::{dialect::Dialect, digest::Digest};

/// One model on one upstream.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ModelKey {
    /// The base URL, which stays when the upstream's name changes.
    pub upstream: String,
    pub model: String,
}

/// Tells one client's credentials from another's. It is 32 bits of a hash, so countless keys would give each value,
/// and none can be recovered from it. This is a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KeyId(u32);

/// The requests for which a refusal counts. Another key may have other rights, and another dialect another backend.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scope {
    pub model: ModelKey,
    /// A dry run has no key, and stands for any.
    pub key: Option<KeyId>,
    pub dialect: Dialect,
}

impl ModelKey {
    pub fn new(upstream: &Upstream, model: &str) -> Self {
        Self { upstream: upstream.url.to_string(), model: model.to_owned() }
    }

    pub fn digest(&self) -> Digest {
        Digest::of_parts(&[self.upstream.as_bytes(), self.model.as_bytes()])
    }
}

impl KeyId {
    /// The id of the requests that have no key.
    pub const NONE: Self = Self(0);

    /// The order of `credentials` does not matter.
    pub fn of(mut credentials: Vec<&[u8]>) -> Self {
        credentials.sort_unstable();
        credentials.dedup();
        if credentials.is_empty() { Self::NONE } else { Self(Digest::of_parts(&credentials).handle().number() as u32) }
    }

    /// Identifies `model` as this key sees it.
    pub fn with(self, model: &ModelKey) -> Digest {
        Digest::of_parts(&[model.digest().as_bytes(), &self.0.to_le_bytes()])
    }
}

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::NONE { f.write_str("requests without a key") } else { write!(f, "key {:08x}", self.0) }
    }
}

impl fmt::Display for ModelKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.model.escape_debug(), self.upstream)
    }
}
