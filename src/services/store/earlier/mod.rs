//! Opens what earlier releases stored. No other module knows their forms.

pub mod descriptions;
pub mod lessons;

/// Release 0.1.0 wrote no checksums to Redis, so a value without one is trusted.
pub(super) fn is_intact_in_redis(stored_checksum: Option<&[u8]>, checksum: blake3::Hash) -> bool {
    stored_checksum.is_none_or(|stored| checksum == *stored)
}
