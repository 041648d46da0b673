//! Parses the arguments of `vision_analyze`. Models often get types slightly wrong, so the parser is lenient.

use std::{ops::RangeInclusive, path::PathBuf};

use rmcp::model::{JsonObject, object};
use serde_json::{Value, json};
use url::Url;

use super::error::ToolError;
use crate::domain::{attachment::Region, digest::Handle, recording::Time};

/// The limits of one answer are shared between its ranges, so many more would leave nothing for each.
const MAX_PAGE_RANGES: usize = 10;

#[derive(Clone)]
pub struct Arguments {
    pub image: ImageSource,
    pub question: String,
    pub time: Option<Time>,
    pub region: Option<Region>,
    /// The list is empty if the call names no pages.
    pub pages: Vec<RangeInclusive<u32>>,
    /// The number of a picture in a document, from 1.
    pub picture: Option<u32>,
}

/// What the `image_url` argument refers to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ImageSource {
    Handle(Handle),
    DataUrl(String),
    HttpUrl(String),
    File(PathBuf),
}

impl Arguments {
    /// Returns the tool's JSON schema, which uses only the keywords that every provider accepts.
    pub fn schema() -> JsonObject {
        object(json!({
            "type": "object",
            "properties": {
                "image_url": {
                    "type": "string",
                    "description": "A handle from a note (img_ or doc_, and 16 hex digits), a path or file:// URL \
                        under the working directory, an http(s) URL, or a data: URL.",
                },
                "question": {"type": "string", "description": "What you want to know about the image or document."},
                "time": {
                    "type": "string",
                    "description": "For a video or a screen recording: the moment to show, such as 1:05.2 or 65.2. \
                        It can take a region. Leave it out for the frames in which something changed.",
                },
                "pages": {
                    "type": "string",
                    "description": "For a document: the pages to read, such as 3, 5-9 or 1,4-6. One page of a PDF \
                        comes with its image, and can take a region. Leave it out to start at the first page.",
                },
                "picture": {
                    "type": "integer",
                    "description": "For an Office file: the number of a picture in its text, to see that picture \
                        or a region of it. Leave it out to read the text.",
                },
                "region": {
                    "type": "array",
                    "items": {"type": "integer"},
                    "minItems": 4,
                    "maxItems": 4,
                    "description": "[x1, y1, x2, y2]: the part to zoom into, from the top left, in pixels of the \
                        image as it was received, whose size the note gives. Leave it out for the whole image.",
                },
            },
            "required": ["image_url", "question"],
        }))
    }

    pub fn parse(given: JsonObject) -> Result<Self, ToolError> {
        let text = |name| given.get(name).and_then(Value::as_str).map(str::trim).unwrap_or_default();
        Ok(Self {
            image: ImageSource::parse(text("image_url"))?,
            question: text("question").to_owned(),
            time: parse_time(given.get("time").unwrap_or(&Value::Null))?,
            region: parse_region(given.get("region").unwrap_or(&Value::Null))?,
            pages: parse_pages(given.get("pages").unwrap_or(&Value::Null)).ok_or(ToolError::BadPages)?,
            picture: given.get("picture").and_then(parse_pages).and_then(|ranges| Some(*ranges.first()?.start())),
        })
    }
}

impl ImageSource {
    fn parse(text: &str) -> Result<Self, ToolError> {
        if let Some(handle) = Handle::parse(text) {
            return Ok(Self::Handle(handle));
        }
        let (scheme, rest) = text.split_once(':').unwrap_or_default();
        match scheme.to_ascii_lowercase().as_str() {
            "data" => Ok(Self::DataUrl(text.to_owned())),
            "http" | "https" => Ok(Self::HttpUrl(text.to_owned())),
            "file" => Url::parse(text)
                .ok()
                .and_then(|url| url.to_file_path().ok())
                .map(Self::File)
                .ok_or(ToolError::BadImageUrl),
            // A scheme of one letter is a Windows drive, as in `C://shots/a.png`.
            _ if text.is_empty() || (scheme.len() > 1 && rest.starts_with("//")) => Err(ToolError::BadImageUrl),
            _ => Ok(Self::File(text.into())),
        }
    }
}

fn parse_time(given: &Value) -> Result<Option<Time>, ToolError> {
    match given.as_str().map_or_else(|| given.to_string(), str::to_owned).trim() {
        "" | "null" => Ok(None),
        text => Time::parse(text).map(Some).ok_or(ToolError::BadTime),
    }
}

fn parse_region(given: &Value) -> Result<Option<Region>, ToolError> {
    let numbers: Option<Vec<f64>> = match given {
        Value::Null => Some(Vec::new()),
        Value::Array(items) => {
            items.iter().map(|item| item.as_f64().or_else(|| item.as_str()?.trim().parse().ok())).collect()
        }
        // Small models write the array as a string.
        Value::String(text) => {
            let words = text.split([',', ' ', '[', ']', '(', ')']).filter(|word| !["", "null"].contains(word));
            words.map(|word| word.parse().ok()).collect()
        }
        _ => None,
    };
    let numbers =
        numbers.filter(|numbers| numbers.iter().all(|number| number.is_finite())).ok_or(ToolError::BadRegion)?;
    // A region in fractions of the image, such as [0, 0, 0.5, 1], would be misread as one pixel.
    let are_fractions =
        numbers.iter().all(|&number| number <= 1.0) && numbers.iter().any(|number| number.fract() != 0.0);
    match numbers[..] {
        [] => Ok(None),
        // The casts saturate, so a negative coordinate becomes 0.
        [left, top, right, bottom] if !are_fractions => Ok(Some(Region {
            left: left as u32,
            top: top as u32,
            right: right.ceil() as u32,
            bottom: bottom.ceil() as u32,
        })),
        _ => Err(ToolError::BadRegion),
    }
}

/// Reads a number, an array or a string as a list of ranges. A range without an end goes on to the last page.
fn parse_pages(given: &Value) -> Option<Vec<RangeInclusive<u32>>> {
    let text = given.as_str().map_or_else(|| given.to_string(), str::to_owned).replace('\u{2013}', "-");
    let mut ranges: Vec<RangeInclusive<u32>> = Vec::new();
    for word in text.split([',', '[', ']', '"']).map(str::trim).filter(|word| !["", "null", "all"].contains(word)) {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        let first: u32 = first.trim().parse().ok()?;
        let last = if last.is_empty() { u32::MAX } else { last.trim().parse().ok()? };
        if first == 0 || last < first {
            return None;
        }
        match ranges.last_mut() {
            Some(previous) if *previous.end() == first - 1 => *previous = *previous.start()..=last,
            _ => ranges.push(first..=last),
        }
    }
    (ranges.len() <= MAX_PAGE_RANGES).then_some(ranges)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_are_ranges_however_they_are_written() {
        for given in [json!("2-4, 9"), json!([2, 3, "4", 9]), json!("[2 \u{2013} 4,9]")] {
            assert_eq!(parse_pages(&given), Some(vec![2..=4, 9..=9]), "{given}");
        }
        assert_eq!(parse_pages(&json!(3)), Some(vec![3..=3]));
        assert_eq!(parse_pages(&json!("7-")), Some(vec![7..=u32::MAX]));
        assert_eq!(parse_pages(&json!(null)), Some(Vec::new()));
        for given in [json!(0), json!("5-2"), json!("last"), json!(-1), json!({})] {
            assert_eq!(parse_pages(&given), None, "{given}");
        }
    }

    #[test]
    fn a_region_is_four_pixel_counts_however_they_are_written() {
        let expected = Region { left: 0, top: 2, right: 30, bottom: 41 };
        for given in [json!([-5, 2, 30, 41]), json!([0, 2.9, "30", 40.1]), json!("[0, 2, 30, 41]")] {
            assert_eq!(parse_region(&given).unwrap(), Some(expected), "{given}");
        }
        for given in [json!(null), json!([]), json!("")] {
            assert_eq!(parse_region(&given).unwrap(), None, "{given}");
        }
        for given in [json!([1, 2, 3]), json!([0, 0, 0.5, 1]), json!([0, 0, "NaN", 9]), json!("top"), json!({})] {
            assert!(matches!(parse_region(&given), Err(ToolError::BadRegion)), "{given}");
        }
    }

    #[test]
    fn an_image_url_without_a_scheme_is_a_path() {
        for path in ["img_1.png", "C://shots/a.png", "at 12:30.png"] {
            assert_eq!(ImageSource::parse(path).unwrap(), ImageSource::File(path.into()));
        }
        assert!(matches!(ImageSource::parse("HTTPS://example.com/a"), Ok(ImageSource::HttpUrl(_))));
        assert!(matches!(ImageSource::parse("ftp://example.com/a"), Err(ToolError::BadImageUrl)));
    }
}
