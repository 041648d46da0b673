//! Tells the user why an image reached the model in a poor form, and which setting would help.

use std::fmt;

use serde::{Serialize, Serializer};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Warning {
    TextTooSmall,
    ShrunkForBytes,
    NoVisionModel,
    /// The string is the cause in pixgate's own words.
    DescriberFailed(String),
    DescriberTimedOut,
    TooManyToDescribe,
    OcrFailed,
    OcrTimedOut,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TextTooSmall => f.write_str(
                "Some text is probably too small to read. Raise vision.max_tiles or vision.embed_target_bytes, with \
                 vision.tile_dense on, or let the model zoom in with `pixgate mcp`.",
            ),
            Self::ShrunkForBytes => f.write_str(
                "The image was scaled down to meet a limit on bytes, and may have lost fine detail. Raise \
                 vision.embed_target_bytes, if the provider takes more.",
            ),
            Self::NoVisionModel => {
                f.write_str("No vision model is known that could describe it. Name one in auxiliary.vision.")
            }
            Self::DescriberFailed(cause) => {
                write!(f, "The describer failed: {cause}. `pixgate doctor` tests auxiliary.vision.")
            }
            Self::DescriberTimedOut => f.write_str(
                "The describer did not answer in time, and a later turn may get its description. Raise \
                 auxiliary.vision.timeout to wait longer.",
            ),
            Self::TooManyToDescribe => f.write_str(
                "The request had more new images than may be described at once. Raise auxiliary.vision.max_images.",
            ),
            Self::OcrFailed => f.write_str("OCR failed, and the log has tesseract's error."),
            Self::OcrTimedOut => f.write_str("OCR did not finish in time, and a later turn may get its text."),
        }
    }
}

impl Serialize for Warning {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
