//! Computes each element's style. resvg has a cascade too, but it knows no variables, media queries or modern colours,
//! paints black what it cannot parse, and does not style the HTML of a label.

mod budget;
mod cascade;
mod color;
mod math;
mod sheet;
mod style;
mod transform;
mod value;

pub use cascade::Cascade;
pub use color::{CssColor, color, hex};
pub use sheet::{declarations, has_unsupported_selector, join_sheets, keyframes_rules, split_list, split_words};
pub use style::{SIDES, Style, pixels};
pub use transform::transform_attribute;
