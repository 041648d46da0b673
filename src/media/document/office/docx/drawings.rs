//! The pictures, text boxes and charts that are anchored in a paragraph.

use super::{Paragraph, Walker};
use crate::{
    domain::document::LeftOut,
    media::document::office::{
        drawing::{self, arrows::Diagram},
        markdown,
        pictures::{self, Placement},
        xml::Element,
    },
};

/// VML gives a share in these parts if it ends with `f`.
const FRACTION_UNITS: f64 = 65_536.0;

impl Walker<'_, '_> {
    pub(super) fn drawing(&mut self, anchor: Element<'_>, paragraph: &mut Paragraph) {
        let properties = anchor.at("docPr");
        let Some(graphic) = anchor.at("graphic/graphicData") else { return };
        if properties.is_some_and(|properties| properties.flag("hidden")) {
            return;
        }
        let placement = Placement {
            description: properties.and_then(|properties| properties.attribute("descr")),
            size: drawing::pair(anchor, "extent", ["cx", "cy"]),
            is_decoration: self.is_in_margin,
            ..Placement::default()
        };
        let mut diagram = Diagram::default();
        for shape in drawing::shapes(graphic) {
            let mut text = drawing::content(self.reader, self.links, &shape, placement);
            if let Some(content) = shape.element.at("txbx/txbxContent") {
                text += &self.text_of(content);
                paragraph.attached.push(&markdown::text_box(&text));
            } else if shape.element.name() == "pic" {
                paragraph.line.push_markdown(&text);
            } else {
                paragraph.attached.push(&text);
            }
            shape.add_to(&mut diagram, &text);
        }
        paragraph.attached.push(&diagram.finish(&mut self.reader.found.left_out));
    }

    /// Reads VML, which Word wrote until 2010 and still writes for embedded objects and watermarks.
    pub(super) fn old_drawing(&mut self, shape: Element<'_>, paragraph: &mut Paragraph) {
        for element in shape.children() {
            match element.name() {
                "txbxContent" => paragraph.attached.push(&markdown::text_box(&self.text_of(element))),
                "textpath" => {
                    paragraph.attached.push(&markdown::clean(element.attribute("string").unwrap_or_default()))
                }
                "OLEObject" | "objectEmbed" | "control" => self.reader.leave_out(LeftOut::EmbeddedFiles),
                "stroke" if element.attribute("endarrow").or(element.attribute("startarrow")).is_some() => {
                    self.reader.leave_out(LeftOut::Arrows);
                }
                "imagedata" => {
                    let Some(id) = element.relationship("id") else { continue };
                    let placement = Placement {
                        description: shape.attribute("alt"),
                        size: css_length(shape, "width").zip(css_length(shape, "height")).map(Into::into),
                        crop: ["cropleft", "croptop", "cropright", "cropbottom"].map(|edge| share(element, edge)),
                        is_decoration: self.is_in_margin,
                    };
                    paragraph.line.push_markdown(&self.reader.picture(self.links.part(id), placement));
                }
                "drawing" => element.children().for_each(|anchor| self.drawing(anchor, paragraph)),
                _ => self.old_drawing(element, paragraph),
            }
        }
    }
}

fn css_length(shape: Element<'_>, property: &str) -> Option<f64> {
    let mut declarations = shape.attribute("style")?.split(';').filter_map(|it| it.split_once(':'));
    pictures::length(declarations.find(|(name, _)| name.trim() == property)?.1)
}

fn share(element: Element<'_>, attribute: &str) -> f64 {
    let text = element.attribute(attribute).unwrap_or_default();
    text.strip_suffix('f').map_or(text.parse(), |parts| parts.parse().map(|it: f64| it / FRACTION_UNITS)).unwrap_or(0.0)
}
