//! What pixgate finds out about a document, and the text that it makes of one.
//!
//! These types are stored, so the names of their fields and variants are a stored format.

mod conversion;
mod inspection;
mod kind;

pub use conversion::{Conversion, Extraction, ImageReason, LeftOut, Overview, Page, PageText, Picture, Unit};
pub use inspection::{DocumentProblem, DocumentType, Inspection};
pub use kind::FileKind;
