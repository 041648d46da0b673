//! pixgate's internals. No Rust API is promised.

pub mod media;
pub mod picture;
