//! DrawingML, in which Word, Excel and PowerPoint all keep their shapes, pictures, charts and SmartArt.

pub mod arrows;
pub mod chart;
mod shapes;
pub mod text;

use std::collections::HashMap;

pub use self::shapes::{Shape, pair, shapes};
use super::{
    Reader,
    markdown::{Blocks, Role},
    package::Relationships,
    pictures::Placement,
    xml::Element,
};
use crate::domain::document::LeftOut;

/// The edges of a cropped picture are given in these parts of its size.
const CROP_UNITS: f64 = 100_000.0;

/// What a shape shows. `outer` holds what the anchor around the shape says of it.
pub fn content(reader: &mut Reader<'_>, links: &Relationships, shape: &Shape<'_>, outer: Placement<'_>) -> String {
    let description = shape.properties().and_then(|it| it.attribute("descr")).filter(|it| !it.is_empty());
    let placement =
        Placement { description: description.or(outer.description), size: shape.size().or(outer.size), ..outer };
    let element = shape.element;
    let mut blocks = Blocks::default();
    if let Some(fill) = element.at("blipFill").or_else(|| element.at("spPr/blipFill")) {
        blocks.push(&picture(reader, links, fill, placement));
    }
    if let Some(body) = element.at("txBody").or_else(|| element.at("txSp/txBody")) {
        blocks.push(&text::body(body, Some(links), matches!(shape.placeholder(), Some("body" | "obj"))));
    }
    if element.at("nvPicPr/nvPr").is_some_and(|it| it.children().any(|media| media.name().ends_with("File"))) {
        reader.leave_out(LeftOut::EmbeddedFiles);
    }
    for graphic in element.under("graphic/graphicData").chain([element]) {
        let part = |attribute| links.part(graphic.relationship(attribute)?);
        let text = match graphic.name() {
            "tbl" => Some(text::table(graphic, links)),
            "chart" => reader.part(part("id").unwrap_or_default(), |_, root, _| chart::read(root)),
            "relIds" => reader.part(part("dm").unwrap_or_default(), |_, root, _| smart_art(root)),
            "oleObj" => {
                reader.leave_out(LeftOut::EmbeddedFiles);
                graphic.find("blipFill").map(|fill| picture(reader, links, fill, placement))
            }
            _ => None,
        };
        blocks.push(&text.unwrap_or_default());
    }
    blocks.finish()
}

/// The placeholder for the picture of a `blipFill`.
pub fn picture(reader: &mut Reader<'_>, links: &Relationships, fill: Element<'_>, placement: Placement<'_>) -> String {
    let edge = |name| fill.at("srcRect").and_then(|crop| crop.number(name)).unwrap_or(0.0) / CROP_UNITS;
    let embedded = |name| links.part(fill.find(name)?.relationship("embed")?);
    let placement = Placement { crop: ["l", "t", "r", "b"].map(edge), ..placement };
    reader.picture(embedded("blip").or_else(|| embedded("svgBlip")), placement)
}

/// SmartArt is a tree of texts, which is written as a nested list.
fn smart_art(model: Element<'_>) -> String {
    let mut points: HashMap<_, _> = model.under("ptLst").map(|point| (point.attribute("modelId"), point)).collect();
    let mut children: HashMap<_, Vec<_>> = HashMap::new();
    for link in model.under("cxnLst").filter(|link| link.attribute("type").is_none_or(|kind| kind == "parOf")) {
        children
            .entry(link.attribute("srcId"))
            .or_default()
            .push((link.number::<u32>("srcOrd"), link.attribute("destId")));
    }
    // The root comes first in the file. A point that it does not reach is written after the tree.
    let mut pending: Vec<_> = model.under("ptLst").map(|point| (point.attribute("modelId"), 0)).collect();
    pending.reverse();
    let mut blocks = Blocks::default();
    while let Some((id, level)) = pending.pop() {
        let Some(point) = points.remove(&id) else { continue };
        let text = point.at("t").map(|body| text::body(body, None, false)).unwrap_or_default();
        blocks.push_paragraph(&text, Role { heading: None, item: Some((level, "-".to_owned())) });
        let mut below = children.remove(&id).unwrap_or_default();
        below.sort_unstable();
        pending.extend(below.into_iter().rev().map(|(_, child)| (child, level + usize::from(!text.is_empty()))));
    }
    blocks.finish()
}
