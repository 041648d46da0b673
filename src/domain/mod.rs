//! Types and decisions. Nothing here opens a socket or a file, or reads a clock.

pub mod activity;
pub mod attachment;
pub mod dialect;
pub mod digest;
pub mod document;

pub mod json;
pub mod loss;
pub mod note;
pub mod policy;
pub mod provider;
pub mod recording;
pub mod recovery;
pub mod report;
mod savings;
pub mod stats;
pub mod text_entry;
pub mod warning;
pub mod withheld;
