//! Frames and shapes, with the pictures, charts and equations in them.

use super::{Walker, embedded, text::grouped};
use crate::{
    domain::document::LeftOut,
    media::{
        document::office::{
            drawing::{arrows::End, chart},
            markdown::{self, Blocks},
            math, package,
            pictures::{self, Placement},
            table::Table,
            xml::Element,
        },
        read_header,
    },
};

const SHAPES: [&str; 14] = [
    "frame",
    "custom-shape",
    "g",
    "rect",
    "ellipse",
    "circle",
    "polygon",
    "polyline",
    "path",
    "caption",
    "measure",
    "regular-polygon",
    "line",
    "connector",
];

/// A picture's header is looked for in this many bytes.
const HEAD_BYTES: usize = 4096;

pub fn is_shape(name: &str) -> bool {
    SHAPES.contains(&name)
}

impl Walker<'_, '_> {
    /// A shape that floats over a text or a sheet.
    pub(super) fn floating(&mut self, shape: Element<'_>) -> String {
        let text = self.shape(shape);
        if shape.at("object").is_some() { text } else { markdown::text_box(&text) }
    }

    pub(super) fn shape(&mut self, shape: Element<'_>) -> String {
        if shape.flag("placeholder") || matches!(shape.attribute("display"), Some("none" | "printer")) {
            return String::new();
        }
        let text = match shape.name() {
            "g" => {
                let mut blocks = Blocks::default();
                shape.children().filter(|it| is_shape(it.name())).for_each(|member| blocks.push(&self.shape(member)));
                return blocks.finish();
            }
            "frame" => self.frame(shape),
            _ => self.text_of(shape),
        };
        self.add_to_diagram(shape, &text);
        text
    }

    /// A frame holds one thing, and then pictures of it for the programs that cannot show it.
    fn frame(&mut self, frame: Element<'_>) -> String {
        if let Some(text_box) = frame.at("text-box") {
            return self.text_of(text_box);
        }
        if frame.at("table").is_some() {
            let mut blocks = Blocks::default();
            frame.all("table").for_each(|table| self.block(table, &mut blocks));
            return blocks.finish();
        }
        if let Some(text) = frame.at("object").and_then(|object| self.object(object)) {
            return text;
        }
        if ["object", "object-ole", "plugin"].iter().any(|name| frame.at(name).is_some()) {
            self.reader.leave_out(LeftOut::EmbeddedFiles);
        }
        let files: Vec<_> =
            frame.all("image").map(|it| self.part_name(it.attribute("href").unwrap_or_default())).collect();
        let drawable = files.iter().find(|name| read_header(&self.reader.package.head(name, HEAD_BYTES)).is_some());
        let Some(file) = drawable.or(files.first()) else { return String::new() };
        let description = frame.at("desc").or(frame.at("title")).map(Element::text);
        let size = lengths(frame, ["width", "height"]);
        let clip =
            self.styles.property(frame, "graphic", "clip").or(self.styles.property(frame, "presentation", "clip"));
        let crop = clip.map(|clip| self.crop(clip, file)).unwrap_or_default();
        let placement = Placement { description: description.as_deref(), size, crop, is_decoration: self.is_in_margin };
        self.reader.picture(Some(file), placement)
            + &frame.at("image").map(|image| self.text_of(image)).unwrap_or_default()
    }

    /// A clip gives the lengths that are cut off at the top, right, bottom and left of the picture's printed size.
    fn crop(&mut self, clip: &str, file: &str) -> [f64; 4] {
        let edges: Vec<f64> = clip.split(['(', ',', ')', ' ']).filter_map(pictures::length).collect();
        let size = pictures::printed_size(&self.reader.package.head(file, 32 * HEAD_BYTES));
        match (&edges[..], size) {
            (&[top, right, bottom, left], Some([width, height])) => {
                [left / width, top / height, right / width, bottom / height]
            }
            _ => [0.0; 4],
        }
    }

    /// The text of an embedded equation, chart or table.
    fn object(&mut self, object: Element<'_>) -> Option<String> {
        if let Some(equation) = object.at("math") {
            return Some(math::mathml(equation));
        }
        let part = format!("{}/content.xml", self.part_name(object.attribute("href")?));
        // An embedded sheet is not searched for another, since it could hold itself.
        let may_be_sheet = self.embedded_part.is_none();
        let text = self.reader.required_part(&part, |reader, root, _| match root.at("body/chart/chart") {
            Some(chart) => Some(chart_text(chart)),
            None if root.name() == "math" => Some(math::mathml(root)),
            None if may_be_sheet => embedded::sheet(reader, &part, root),
            None => None,
        });
        text.ok().flatten()
    }

    fn part_name(&self, reference: &str) -> String {
        package::resolve(self.embedded_part.unwrap_or_default(), reference)
    }

    fn add_to_diagram(&mut self, shape: Element<'_>, text: &str) {
        if matches!(shape.name(), "line" | "connector") {
            let end = |glue, point, marker| End {
                shape: shape.attribute(glue).map(str::to_owned),
                point: lengths(shape, point),
                has_head: self.styles.property(shape, "graphic", marker).is_some_and(|name| !name.is_empty()),
            };
            let ends = [end("start-shape", ["x1", "y1"], "marker-start"), end("end-shape", ["x2", "y2"], "marker-end")];
            return self.diagram.add_line(ends);
        }
        // Shapes that came from Office keep their kind only as a name.
        let kind = shape.at("enhanced-geometry").and_then(|geometry| geometry.attribute("type")).unwrap_or_default();
        if text.is_empty()
            && !self.is_in_margin
            && (kind.to_lowercase().ends_with("arrow") || kind.contains("Connector"))
        {
            self.reader.leave_out(LeftOut::Arrows);
        }
        let place =
            lengths(shape, ["x", "y"]).zip(lengths(shape, ["width", "height"])).filter(|_| shape.name() != "frame");
        let corners = place.map(|([x, y], [width, height])| [[x, y], [x + width, y + height]]);
        self.diagram.add_shape(shape.attribute("id"), text, shape.attribute("name").unwrap_or("shape"), corners);
    }
}

fn lengths(element: Element<'_>, [first, second]: [&str; 2]) -> Option<[f64; 2]> {
    Some([pictures::length(element.attribute(first)?)?, pictures::length(element.attribute(second)?)?])
}

fn chart_text(chart: Element<'_>) -> String {
    let text = |element: Element<'_>| {
        markdown::clean(&element.all("p").map(Element::text).collect::<Vec<_>>().join(" ")).into_owned()
    };
    let kind = chart.attribute("class").unwrap_or_default().trim_start_matches("chart:");
    let titles: Vec<_> = chart.all("title").chain(chart.all("subtitle")).map(text).collect();
    let axes = chart.under("plot-area").filter_map(|axis| axis.at("title")).map(text);
    let mut table = Table::default();
    for row in chart.all("table").flat_map(|table| grouped(table, "table-row")) {
        table.start_row();
        // The cell of a missing point has the value NaN.
        row.children().map(text).for_each(|cell| table.push(if cell == "NaN" { "" } else { &cell }, 1, 1));
    }
    format!("{}\n\n{}", chart::heading(&[kind], &titles.join("; "), axes), table.finish())
}
