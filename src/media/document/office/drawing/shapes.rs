//! Finds the shapes of a drawing and their positions, through any groups.

use super::arrows::{Diagram, End, Point};
use crate::media::document::office::xml::Element;

/// Angles are given in these parts of a degree.
const ANGLE_UNITS: f64 = 60_000.0;

/// A shape, a picture, a line, or a frame with a table or a chart.
#[derive(Clone)]
pub struct Shape<'a> {
    pub element: Element<'a>,
    /// The transforms of the groups around it, from the outermost.
    groups: Vec<Element<'a>>,
}

/// The visible shapes in `container`, in the order of the file.
pub fn shapes(container: Element<'_>) -> Vec<Shape<'_>> {
    let mut shapes = Vec::new();
    collect(container, &[], &mut shapes);
    shapes
}

fn collect<'a>(container: Element<'a>, groups: &[Element<'a>], shapes: &mut Vec<Shape<'a>>) {
    for element in container.children() {
        let shape = Shape { element, groups: groups.to_vec() };
        match element.name() {
            _ if shape.properties().is_some_and(|properties| properties.flag("hidden")) => {}
            "grpSp" | "wgp" | "wpc" | "lockedCanvas" => {
                let groups: Vec<_> = groups.iter().copied().chain(element.at("grpSpPr/xfrm")).collect();
                collect(element, &groups, shapes);
            }
            "sp" | "wsp" | "cxnSp" | "pic" | "graphicFrame" | "chart" | "relIds" => shapes.push(shape),
            _ => {}
        }
    }
}

impl<'a> Shape<'a> {
    /// The element with the shape's id, name and description.
    pub fn properties(&self) -> Option<Element<'a>> {
        self.element.at("cNvPr").or_else(|| self.non_visual()?.at("cNvPr"))
    }

    /// The type of the placeholder that the shape fills on a slide.
    pub fn placeholder(&self) -> Option<&'a str> {
        Some(self.non_visual()?.at("nvPr/ph")?.attribute("type").unwrap_or("body"))
    }

    pub fn size(&self) -> Option<[f64; 2]> {
        self.corners().map(|[[left, top], [right, bottom]]| [right - left, bottom - top])
    }

    /// Adds the shape, whose content is `text`, to `diagram` as a line or as something that lines can join.
    pub fn add_to(&self, diagram: &mut Diagram, text: &str) {
        let geometry = self.element.at("spPr/prstGeom").and_then(|geometry| geometry.attribute("prst"));
        let (tail, tip, has_two_heads) = match geometry.unwrap_or_default() {
            name if self.element.name() == "cxnSp"
                || name == "line"
                || name.contains("Connector") && !name.starts_with("flow") =>
            {
                return diagram
                    .add_line([self.end("stCxn", "headEnd", [0.0; 2]), self.end("endCxn", "tailEnd", [1.0; 2])]);
            }
            "rightArrow" if text.is_empty() => ([0.0, 0.5], [1.0, 0.5], false),
            "leftArrow" if text.is_empty() => ([1.0, 0.5], [0.0, 0.5], false),
            "downArrow" if text.is_empty() => ([0.5, 0.0], [0.5, 1.0], false),
            "upArrow" if text.is_empty() => ([0.5, 1.0], [0.5, 0.0], false),
            "leftRightArrow" if text.is_empty() => ([0.0, 0.5], [1.0, 0.5], true),
            "upDownArrow" if text.is_empty() => ([0.5, 0.0], [0.5, 1.0], true),
            _ => {
                let property = |name| self.properties().and_then(|properties| properties.attribute(name));
                // A text box beside an arrow is mostly its label, such as "yes".
                let is_text_box =
                    self.non_visual().unwrap_or(self.element).at("cNvSpPr").is_some_and(|it| it.flag("txBox"));
                let is_label = is_text_box && self.element.at("spPr/ln/solidFill").is_none();
                let corners = self.corners().filter(|_| !is_label);
                return diagram.add_shape(property("id"), text, property("name").unwrap_or("shape"), corners);
            }
        };
        let end = |place, has_head| End { shape: None, point: self.point(place), has_head };
        diagram.add_line([end(tail, has_two_heads), end(tip, true)]);
    }

    fn non_visual(&self) -> Option<Element<'a>> {
        self.element.children().find(|child| child.name().starts_with("nv"))
    }

    fn end(&self, connection: &'a str, head: &str, place: Point) -> End {
        let head = self.element.at("spPr/ln").and_then(|line| line.at(head)?.attribute("type"));
        let shape = self.element.find(connection).and_then(|connection| connection.attribute("id"));
        End { shape: shape.map(str::to_owned), point: self.point(place), has_head: head.is_some_and(|it| it != "none") }
    }

    fn corners(&self) -> Option<[Point; 2]> {
        let ([x0, y0], [x1, y1]) = (self.point([0.0; 2])?, self.point([1.0; 2])?);
        Some([[x0.min(x1), y0.min(y1)], [x0.max(x1), y0.max(y1)]])
    }

    /// The position in the drawing of a place that is given in shares of the shape's width and height.
    fn point(&self, place: Point) -> Option<Point> {
        let own = self.element.at("spPr/xfrm").or_else(|| self.element.at("xfrm"))?;
        self.groups.iter().rev().try_fold(placed(own, place)?, |[x, y], &group| {
            let ([left, top], [width, height]) =
                (pair(group, "chOff", ["x", "y"])?, pair(group, "chExt", ["cx", "cy"])?);
            placed(group, [(x - left) / width.max(1.0), (y - top) / height.max(1.0)])
        })
    }
}

/// A shape is first flipped and then turned, both about its centre.
fn placed(transform: Element<'_>, [across, down]: Point) -> Option<Point> {
    let ([left, top], [width, height]) = (pair(transform, "off", ["x", "y"])?, pair(transform, "ext", ["cx", "cy"])?);
    let from_centre = |share: f64, side: f64, flip| (share - 0.5) * if transform.flag(flip) { -side } else { side };
    let (x, y) = (from_centre(across, width, "flipH"), from_centre(down, height, "flipV"));
    let (sin, cos) = (transform.number("rot").unwrap_or(0.0) / ANGLE_UNITS).to_radians().sin_cos();
    Some([left + width / 2.0 + x * cos - y * sin, top + height / 2.0 + x * sin + y * cos])
}

/// Two numbers from the attributes of the child `name`.
pub fn pair(parent: Element<'_>, name: &str, [first, second]: [&str; 2]) -> Option<[f64; 2]> {
    let element = parent.at(name)?;
    Some([element.number(first)?, element.number(second)?])
}
