//! What the image of an SVG lacks, compared with a browser.

use serde::{Deserialize, Serialize};

/// The reasons why an image lacks something. Several may hold at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Undrawn {
    /// The drawing is animated, and the image is one of its frames.
    pub animation: bool,
    /// Some HTML in the drawing is left out or drawn in the wrong place.
    pub html: bool,
    /// Some rules of its style sheet were not applied.
    pub styles: bool,
    /// Some HTML text was placed outside the image.
    pub overflow: bool,
    /// No font has some of the characters.
    pub glyphs: bool,
    /// An image inside the drawing is damaged, in an unknown format, or in another file.
    pub images: bool,
}

impl Undrawn {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
