//! Collects a document's pictures, and decides which of them a model gets.
//!
//! Whether a picture is a logo shows only once the whole document has been read. So a reader writes a placeholder, one
//! character of Unicode's last private-use plane, and [`Pictures::resolve`] replaces it at the end.

use std::collections::{BTreeSet, HashMap};

use bytes::Bytes;
use memchr::memmem;

use super::{
    binary::Binary,
    emf,
    markdown::{clean, one_line},
};
use crate::{
    domain::{
        attachment::{Region, Size},
        document::{LeftOut, PageText},
    },
    media::read_header,
};

const FIRST_PLACEHOLDER: u32 = 0x10_0000;

/// Office measures drawings in English Metric Units.
pub const EMU_PER_CM: f64 = 360_000.0;
pub const EMU_PER_TWIP: f64 = 635.0;

/// A picture with no side longer than this is an icon or a bullet.
const MAX_ICON_SIDE: f64 = 2.0 * EMU_PER_CM;
const MAX_ICON_PIXELS: u32 = 48;

/// A picture this thin is a line or a background colour.
const MAX_RULE_PIXELS: u32 = 8;

/// A picture is a logo if it is shown this often, and no higher than this.
const MIN_LOGO_USES: usize = 3;
const MAX_LOGO_HEIGHT: f64 = 3.0 * EMU_PER_CM;

/// A crop of less than this share of a side only trims the margin.
const MAX_TRIM: f64 = 0.03;

const MAX_DESCRIPTION_CHARS: usize = 300;

/// An image file, and the part of it that the document shows.
#[derive(Clone)]
pub struct Picture {
    pub file: Bytes,
    pub crop: Option<Region>,
}

/// How a picture is shown at one place.
#[derive(Clone, Copy, Default)]
pub struct Placement<'a> {
    /// The alternative text.
    pub description: Option<&'a str>,
    /// The width and the height in EMU.
    pub size: Option<[f64; 2]>,
    /// The shares that are cut off at the left, top, right and bottom.
    pub crop: [f64; 4],
    /// It stands in a header, a footer or a slide's master.
    pub is_decoration: bool,
}

#[derive(Default)]
pub struct Pictures {
    distinct: Vec<Distinct>,
    by_content: HashMap<(blake3::Hash, Option<[u32; 4]>), usize>,
    uses: Vec<Use>,
}

struct Distinct {
    picture: Picture,
    kind: Kind,
    uses: usize,
    /// Pictures are numbered from 1, in the order in which they first appear in the text.
    number: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Drawable,
    Tiny,
    Rule,
    /// The value says why, as a phrase that follows "picture".
    Undrawable(&'static str),
}

struct Use {
    distinct: usize,
    description: String,
    size: Option<[f64; 2]>,
}

pub fn is_placeholder(c: char) -> bool {
    u32::from(c) >= FIRST_PLACEHOLDER
}

/// Converts a length such as `2.5cm` to EMU.
pub fn length(text: &str) -> Option<f64> {
    let units = [("cm", 1.0), ("mm", 0.1), ("in", 2.54), ("pt", 2.54 / 72.0), ("px", 2.54 / 96.0)];
    let in_cm = |(unit, cm): (&str, f64)| Some(text.trim().strip_suffix(unit)?.parse::<f64>().ok()? * cm);
    units.into_iter().find_map(in_cm).map(|cm| cm * EMU_PER_CM)
}

/// The width and height in EMU at the resolution that a PNG or a JPEG states, or else at 96 pixels an inch.
pub fn printed_size(head: &[u8]) -> Option<[f64; 2]> {
    let size = read_header(head)?.1?;
    let in_png = memmem::find(head, b"pHYs").and_then(|at| match *head.get(at + 4..at + 13)? {
        [a, b, c, d, .., 1] => Some(f64::from(u32::from_be_bytes([a, b, c, d])) / 100.0),
        _ => None,
    });
    let in_jpeg = match head.get(6..16) {
        Some(&[b'J', b'F', b'I', b'F', 0, _, _, 1, high, low]) => {
            Some(f64::from(u16::from_be_bytes([high, low])) / 2.54)
        }
        _ => None,
    };
    let pixels_per_cm = in_png.or(in_jpeg).filter(|&density| density > 1.0).unwrap_or(96.0 / 2.54);
    Some([size.width, size.height].map(|side| f64::from(side) / pixels_per_cm * EMU_PER_CM))
}

impl Pictures {
    /// Returns the placeholder for the text, and the words of a picture that cannot be drawn. An empty `file`
    /// stands for a picture that the document only links to.
    pub fn place(&mut self, file: Bytes, placement: Placement<'_>) -> String {
        if placement.is_decoration {
            return String::new();
        }
        let Some(placeholder) = char::from_u32(FIRST_PLACEHOLDER + self.uses.len() as u32) else {
            return "[picture left out]".to_owned();
        };
        let file = with_bitmap_header(file);
        let header = read_header(&file);
        let crop = header.and_then(|(_, size)| cropped(size?, placement.crop));
        let key = (blake3::hash(&file), crop.map(|it| [it.left, it.top, it.right, it.bottom]));
        let distinct = *self.by_content.entry(key).or_insert_with(|| {
            let kind = match header {
                Some((_, Some(size))) if size.short() <= MAX_RULE_PIXELS => Kind::Rule,
                Some((_, Some(size))) if size.long() <= MAX_ICON_PIXELS => Kind::Tiny,
                Some(_) => Kind::Drawable,
                None => Kind::Undrawable(why_undrawable(&file)),
            };
            self.distinct.push(Distinct { picture: Picture { file, crop }, kind, uses: 0, number: None });
            self.distinct.len() - 1
        });
        self.distinct[distinct].uses += 1;
        let description = one_line(&clean(placement.description.unwrap_or_default()));
        let description = description.chars().take(MAX_DESCRIPTION_CHARS).collect();
        let size = placement.size.filter(|size| size.iter().all(|&side| side > 0.0));
        self.uses.push(Use { distinct, description, size });

        // There is no telling which words a crop hides.
        let Distinct { picture, uses, .. } = &self.distinct[distinct];
        let is_new_and_whole = *uses == 1 && placement.crop.iter().all(|&share| share < MAX_TRIM);
        match Some(&picture.file).filter(|_| is_new_and_whole).map(|file| emf::text(file)) {
            Some(words) if !words.is_empty() => format!("{placeholder} Its words, without their layout:\n{words}\n"),
            _ => placeholder.to_string(),
        }
    }

    /// Replaces the placeholders in `pages`, and returns the pictures that got a number, in that order.
    pub fn resolve(mut self, pages: &mut [PageText], left_out: &mut BTreeSet<LeftOut>) -> Vec<Picture> {
        let mut numbered = Vec::new();
        for page in pages.iter_mut().filter(|page| page.text.contains(is_placeholder)) {
            let mut text = String::with_capacity(page.text.len());
            // An image follows the paragraph or the table in which its picture stands.
            for block in page.text.split_inclusive("\n\n") {
                let before = numbered.len();
                let is_in_table = block.trim_start().starts_with('|');
                for c in block.chars() {
                    match u32::from(c).checked_sub(FIRST_PLACEHOLDER) {
                        Some(index) => text.extend(self.label(index as usize, is_in_table, &mut numbered, left_out)),
                        None => text.push(c),
                    }
                }
                page.pictures.extend((before..numbered.len()).map(|_| text.trim_end().len()));
            }
            page.text = text;
        }
        numbered
    }

    fn label(
        &mut self,
        index: usize,
        is_in_table: bool,
        numbered: &mut Vec<Picture>,
        left_out: &mut BTreeSet<LeftOut>,
    ) -> Option<String> {
        let Use { distinct, description, size } = self.uses.get(index)?;
        let distinct = &mut self.distinct[*distinct];
        let is_icon = size.is_some_and(|[width, height]| width.max(height) <= MAX_ICON_SIDE);
        let is_logo = size.is_some_and(|[_, height]| height <= MAX_LOGO_HEIGHT) && distinct.uses >= MIN_LOGO_USES;
        let name = match (distinct.kind, distinct.number) {
            (Kind::Undrawable(why), _) => {
                left_out.insert(LeftOut::UndrawablePictures);
                format!("picture {why}")
            }
            // In a table an icon is a value, as a tick or a traffic light is.
            (kind, _) if kind == Kind::Rule || (!is_in_table && (kind == Kind::Tiny || is_icon || is_logo)) => {
                "icon or logo".to_owned()
            }
            (_, Some(number)) => format!("picture {number} again"),
            (_, None) => {
                numbered.push(distinct.picture.clone());
                distinct.number = Some(numbered.len());
                format!("picture {}", numbered.len())
            }
        };
        Some(if description.is_empty() { format!("[{name}]") } else { format!("[{name}: {description}]") })
    }
}

/// The old formats store a bitmap without the 14 bytes that start its file.
fn with_bitmap_header(file: Bytes) -> Bytes {
    let bitmap = Binary(&file);
    if bitmap.u32(0) != 40 || bitmap.u16(12) != 1 {
        return file;
    }
    let colours = match (bitmap.u32(32), bitmap.u16(14)) {
        (0, bits @ ..=8) => 1 << bits,
        (colours, _) => colours.min(256),
    };
    let masks = if bitmap.u32(16) == 3 { 12 } else { 0 };
    let fields = [14 + file.len(), 0, 54 + masks + 4 * colours].map(|field| (field as u32).to_le_bytes());
    [b"BM", fields.as_flattened(), &file].concat().into()
}

/// People crop a screenshot to hide the rest of their screen, and the file still holds all of it.
fn cropped(size: Size, [left, top, right, bottom]: [f64; 4]) -> Option<Region> {
    let at = |share: f64, side: u32| (share.clamp(0.0, 1.0) * f64::from(side)).round() as u32;
    let (left, right) = (at(left, size.width), at(1.0 - right, size.width));
    let region = Region { left, top: at(top, size.height), right, bottom: at(1.0 - bottom, size.height) };
    region.within(size).filter(|&region| region != Region::all_of(size))
}

fn why_undrawable(file: &[u8]) -> &'static str {
    match file {
        [] => "that is not in the file",
        _ if emf::is_emf(file) => "in EMF, which cannot be shown",
        [0xd7, 0xcd, 0xc6, 0x9a, ..] | [1 | 2, 0, 9, 0, ..] => "in WMF, which cannot be shown",
        _ => "in a format that cannot be shown",
    }
}
