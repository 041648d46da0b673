//! Rewrites a file as the strict, static SVG that resvg draws. The result is well-formed UTF-8 without namespaces, in
//! which styles have become attributes and HTML labels have become SVG text.

use svgtypes::ViewBox;

use super::{
    animation::{Unshown, freeze},
    css::{Cascade, CssColor, Style, has_unsupported_selector, join_sheets},
    document::{Element, SvgDocument},
    source::SourceText,
    writer::SvgWriter,
};
use crate::domain::attachment::FileProblem;

/// The size limit of a file after decompression.
const MAX_SOURCE_BYTES: usize = 64 << 20;
/// The size that a browser gives a drawing that states none.
pub(super) const DEFAULT_VIEWPORT: (f32, f32) = (300.0, 150.0);

#[derive(Debug)]
pub struct RepairedSvg {
    pub xml: String,
    /// The root's CSS background.
    pub background: Option<CssColor>,
    /// Whether the drawing states its width, directly or through a `viewBox`.
    pub has_width: bool,
    pub has_height: bool,
    /// What the chosen frame leaves out, if the drawing is animated.
    pub unshown: Option<Unshown>,
    /// Whether a label has HTML that is left out or drawn in the wrong place.
    pub has_unsupported_html: bool,
    pub has_unsupported_selector: bool,
}

impl RepairedSvg {
    /// Returns the markup with this width and height filled in where the drawing states none.
    pub(super) fn in_viewport(&self, (width, height): (f32, f32)) -> String {
        let side = |is_stated, name, length| if is_stated { String::new() } else { format!(r#" {name}="{length}""#) };
        let root = format!("<svg{}{}", side(self.has_width, "width", width), side(self.has_height, "height", height));
        self.xml.replacen("<svg", &root, 1)
    }
}

/// Repairs a file. It does no I/O, and its time and memory are bounded on any input.
pub fn repair(file: &[u8]) -> Result<RepairedSvg, FileProblem> {
    let source = SourceText::read(file, MAX_SOURCE_BYTES);
    if source.is_truncated {
        return Err(FileProblem::TooCostly);
    }
    let mut document = SvgDocument::parse(&source.text)?;
    drop(source);
    let sheet = join_sheets(document.style_sheets());
    let size = stated_size(&document, &sheet)?;
    let unshown = freeze(&mut document, &sheet, size)?;

    let cascade = Cascade::new(&document, &sheet);
    let root = document.root();
    let mut style = cascade.style(root, None)?;
    let [width, height] = ["width", "height"].map(|side| resolve_root_side(root, &mut style, side));
    // Sprite sheets and drawings saved from a web page often keep the properties that hid or placed them there.
    for placement in ["display", "x", "y"] {
        style.remove(placement);
    }

    let mut writer = SvgWriter::new(&cascade, DEFAULT_VIEWPORT);
    writer.svg(root, &style)?;
    let has_view_box = view_box(root).is_some();
    Ok(RepairedSvg {
        xml: writer.xml,
        background: style.background(),
        has_width: has_view_box || width.is_some(),
        has_height: has_view_box || height.is_some(),
        unshown,
        has_unsupported_html: writer.has_unsupported_html,
        has_unsupported_selector: has_unsupported_selector(&sheet),
    })
}

/// Returns the size of the root's `viewBox`, or else its width and height if it states both.
fn stated_size(document: &SvgDocument, sheet: &str) -> Result<Option<(f32, f32)>, FileProblem> {
    let root = document.root();
    if let Some(view_box) = view_box(root) {
        return Ok(Some((view_box.w as f32, view_box.h as f32)));
    }
    let cascade = Cascade::new(document, sheet);
    let mut style = cascade.style(root, None)?;
    let [width, height] = ["width", "height"].map(|side| resolve_root_side(root, &mut style, side));
    Ok(width.zip(height))
}

fn view_box(root: &Element) -> Option<ViewBox> {
    root.attribute("viewBox")?.parse().ok()
}

/// Converts the root's `width` or `height` to pixels. A percentage is removed, because there is no page for it to refer
/// to, and the attribute is tried in place of a style that gave one.
fn resolve_root_side(root: &Element, style: &mut Style, side: &str) -> Option<f32> {
    let usable_length = |style: &Style| style.length(side, None).filter(|length| *length > 0.0);
    let mut length = usable_length(style);
    if length.is_none()
        && let Some(attribute) = root.attribute(side)
    {
        style.remove(side);
        style.set_default(side, attribute.trim());
        length = usable_length(style);
    }
    style.remove(side);
    if let Some(length) = length {
        style.set_default(side, &length.to_string());
    }
    length
}
