//! The words that the pipeline and the codecs share: what is asked of an image, and what comes of it.

mod format;
mod payload;
mod recipe;
mod rendition;

pub use format::Format;
pub use payload::{Embed, Original, Payload, Spelling, encode};
pub use recipe::{Bounds, Recipe, Region, Size};
pub use rendition::{Flaw, Impostor, Picture, Rendition, Source};
