//! Says in words which shapes the arrows of a drawing join.

use std::collections::{BTreeSet, HashMap};

use crate::{
    domain::document::LeftOut,
    media::document::office::{
        markdown::one_line,
        pictures::{self, EMU_PER_CM},
    },
};

/// A line that is not glued to a shape still joins it if it ends this close to its outline.
const MAX_GAP: f64 = 0.4 * EMU_PER_CM;

/// In a drawing with more shapes than this, only glued lines are followed, which bounds the work.
const MAX_SEARCHED_SHAPES: usize = 2000;

const MAX_LABEL_CHARS: usize = 60;

/// A position in EMU.
pub type Point = [f64; 2];

#[derive(Default)]
pub struct Diagram {
    labels: Vec<String>,
    by_id: HashMap<String, usize>,
    /// The top left and bottom right corners of the shapes at which a loose line can end.
    outlines: Vec<(usize, [Point; 2])>,
    lines: Vec<[End; 2]>,
}

/// One end of a line.
pub struct End {
    /// The id of the shape to which it is glued.
    pub shape: Option<String>,
    pub point: Option<Point>,
    pub has_head: bool,
}

impl Diagram {
    /// A shape without text goes by its `name`, and only a glued line joins it.
    pub fn add_shape(&mut self, id: Option<&str>, text: &str, name: &str, corners: Option<[Point; 2]>) {
        let text = one_line(&text.replace(pictures::is_placeholder, "").replace("**", ""));
        let index = self.labels.len();
        self.by_id.extend(id.map(|id| (id.to_owned(), index)));
        self.outlines.extend(corners.filter(|_| !text.is_empty()).map(|corners| (index, corners)));
        // The cut is between words, so that no number loses digits.
        let label = match text.char_indices().nth(MAX_LABEL_CHARS) {
            Some((end, _)) => format!("{}…", text[..end].trim_end_matches(|c: char| c.is_ascii_graphic())),
            None if text.is_empty() => format!("({})", one_line(&name.replace(pictures::is_placeholder, ""))),
            None => text,
        };
        self.labels.push(label);
    }

    pub fn add_line(&mut self, ends: [End; 2]) {
        self.lines.push(ends);
    }

    /// One line of text for each arrow.
    pub fn finish(self, left_out: &mut BTreeSet<LeftOut>) -> String {
        let mut arrows = Vec::new();
        for [start, end] in &self.lines {
            // A loose line without a head is mostly a rule or an underline.
            if [start, end].iter().all(|end| !end.has_head && end.shape.is_none()) {
                continue;
            }
            match (self.shape_at(start), self.shape_at(end)) {
                (Some(from), Some(to)) if from != to || (start.shape.is_some() && end.shape.is_some()) => {
                    let (from, to) = (&self.labels[from], &self.labels[to]);
                    arrows.push(match (start.has_head, end.has_head) {
                        (false, false) => format!("Line: {from} — {to}"),
                        (false, true) => format!("Arrow: {from} → {to}"),
                        (true, false) => format!("Arrow: {to} → {from}"),
                        (true, true) => format!("Arrow: {from} ↔ {to}"),
                    });
                }
                _ => _ = left_out.insert(LeftOut::Arrows),
            }
        }
        arrows.join("\n")
    }

    fn shape_at(&self, end: &End) -> Option<usize> {
        if let Some(&glued) = end.shape.as_ref().and_then(|id| self.by_id.get(id)) {
            return Some(glued);
        }
        let point = end.point.filter(|_| self.outlines.len() <= MAX_SEARCHED_SHAPES)?;
        let gaps = self.outlines.iter().map(|&(index, corners)| (index, gap(point, corners)));
        gaps.filter(|&(_, gap)| gap <= MAX_GAP).min_by(|one, other| one.1.total_cmp(&other.1)).map(|(index, _)| index)
    }
}

/// The distance to a rectangle's outline, from outside or inside.
fn gap([x, y]: Point, [[left, top], [right, bottom]]: [Point; 2]) -> f64 {
    (left - x).max(x - right).max((top - y).max(y - bottom)).abs()
}
