//! The types that the pipeline and the codecs share: an attachment's bytes, how to convert it, and the result.

mod file;
mod format;
mod payload;
mod recipe;
mod rendition;
mod token;
mod undrawn;

pub use file::{AttachmentKind, Base64File, document_mime};
pub use format::Format;
pub use payload::{Base64Image, Base64Style, Original, PageOf, Payload, encode};
pub use recipe::{HardLimits, Recipe, Region, Size, UsefulSize};
pub use rendition::{ActualType, EncodedImage, FileProblem, ImageInfo, Place, Rendition, Shown};
pub use token::PasteToken;
pub use undrawn::Undrawn;
