//! pixgate's internals. No Rust API is promised; `docs/architecture.md` is the map.
//!
//! Imports point down this list, from group to group.

// The edge.
pub mod cli;
pub mod config;

// The servers.
pub mod admin;
pub mod mcp;
pub mod proxy;

// The one orchestrator.
pub mod rewrite;

// Effects.
pub mod client;
mod clipboard;
pub mod describe;
pub mod discover;
mod home;
mod import;
mod notice;
pub mod store;
pub mod worker;

// Codecs, which run in the worker process.
pub mod media;

// Pure: no sockets, files or clocks.
pub mod coding;
pub mod dialect;
pub mod digest;
mod frame;
pub mod json;
pub mod note;
pub mod period;
pub mod picture;
pub mod plan;
pub mod profile;
pub mod rejection;
pub mod report;
mod sync;
pub mod token;
mod yaml;
