//! The CSS cascade. resvg has one too, but it knows no variables, media queries or modern colours, paints black what it
//! cannot parse, and never styles the HTML of a label.

mod cascade;
mod sheet;
mod style;
mod value;

pub use cascade::Cascade;
pub use sheet::join_sheets;
pub use style::Style;
pub use value::{Rgba, color, hex, split_words};
