//! Sorts a page's paths and images into the few kinds that tell a figure or a table from decoration.

use hayro::{
    hayro_interpret::{DrawMode, DrawProps, Paint},
    kurbo::{BezPath, PathEl, Point, Rect, Shape},
};

/// A filled rectangle that is at most this many points thick is a line.
const MAX_RULE_THICKNESS: f64 = 2.5;

/// A wider stroke is a highlighter's, or the bar of a chart.
const MAX_RULE_WIDTH: f64 = 4.0;

/// A white shape is checked against only this many of the latest lines, which bounds the work.
const MAX_COVERED_RULES: usize = 64;

/// The bounds of what is drawn besides text.
#[derive(Default)]
pub struct Graphics {
    /// Horizontal and vertical lines.
    pub rules: Vec<Rect>,
    /// Filled rectangles, also with rounded corners.
    pub boxes: Vec<Rect>,
    /// All other paths. Those that touch and were drawn one after another are joined.
    pub shapes: Vec<Rect>,
    pub images: Vec<Rect>,
    /// The number of pixels in the images, and the area in square points that they would cover if nothing were cut off.
    pub image_pixels: f64,
    pub image_area: f64,
}

impl Graphics {
    pub fn is_empty(&self) -> bool {
        self.rules.is_empty() && self.boxes.is_empty() && self.shapes.is_empty() && self.images.is_empty()
    }

    pub fn add_image(&mut self, bounds: Rect) {
        // Some producers draw lines as images. A scan may also come in thin strips, so the image counts as both.
        if is_thin(bounds) {
            self.rules.push(bounds);
        }
        self.images.push(bounds);
    }

    pub fn add_path(&mut self, path: &BezPath, props: &DrawProps<'_>, mode: &DrawMode, clip: Rect) {
        let is_white = |color: [u8; 4]| color[3] == 0 || color[..3].iter().all(|&channel| channel >= 250);
        match &props.paint {
            Paint::Color(color) if color.to_rgba().to_rgba8() == [255; 4] && matches!(mode, DrawMode::Fill(_)) => {
                return self.cover(&(props.transform * path), clip);
            }
            Paint::Color(color) if is_white(color.to_rgba().to_rgba8()) => return,
            Paint::Color(_) => {}
            // A pattern is a gradient or a tile, and browsers paint photographs as tiles.
            Paint::Pattern(_) => {
                return self.add_image(props.transform.transform_rect_bbox(path.control_box()).intersect(clip));
            }
        }
        let stroke_width = match mode {
            DrawMode::Stroke(stroke) | DrawMode::FillAndStroke(_, stroke) => {
                Some(f64::from(stroke.line_width) * props.transform.determinant().abs().sqrt())
            }
            _ => None,
        };
        let mut outline = Outline::starting_at(Point::ZERO);
        for element in path.elements() {
            match props.transform * *element {
                PathEl::MoveTo(point) => {
                    self.add_outline(&outline, stroke_width, clip);
                    outline = Outline::starting_at(point);
                }
                PathEl::LineTo(point) => outline.line_to(point),
                PathEl::ClosePath => outline.line_to(outline.start),
                PathEl::QuadTo(control, point) => outline.curve_to(&[control, point]),
                PathEl::CurveTo(first, second, point) => outline.curve_to(&[first, second, point]),
            }
        }
        self.add_outline(&outline, stroke_width, clip);
    }

    /// Forgets the lines that a white shape hides.
    fn cover(&mut self, shape: &BezPath, clip: Rect) {
        // The white background of a cell reaches to its borders, and leaves them visible.
        let bounds = shape.control_box().intersect(clip).inflate(-MAX_RULE_THICKNESS, -MAX_RULE_THICKNESS);
        let is_hidden = |rule: &mut Rect| bounds.contains_rect(*rule) && shape.contains(rule.center());
        self.rules.extract_if(self.rules.len().saturating_sub(MAX_COVERED_RULES).., is_hidden).for_each(drop);
    }

    /// The curve of a chart is often drawn as many short paths, each starting where the last one ended.
    fn add_shape(&mut self, bounds: Rect) {
        match self.shapes.last_mut() {
            Some(last) if last.inflate(1.0, 1.0).overlaps(bounds) => *last = last.union(bounds),
            _ => self.shapes.push(bounds),
        }
    }

    fn add_outline(&mut self, outline: &Outline, stroke_width: Option<f64>, clip: Rect) {
        if outline.straight_length + outline.other_length == 0.0 || !outline.bounds.overlaps(clip) {
            return;
        }
        let bounds = outline.bounds.intersect(clip);
        // The rounded corners of a frame, and the mitred ends of a border, are short beside its sides.
        let is_rectangular = outline.other_length <= 0.4 * outline.straight_length && outline.straight.len() <= 8;
        if outline.other_length > 0.0 && !is_rectangular {
            self.add_shape(bounds);
        } else if let Some(width) = stroke_width.filter(|&width| width > MAX_RULE_WIDTH && outline.straight.len() == 1)
        {
            let is_level = bounds.width() > bounds.height();
            self.boxes.push(if is_level { bounds.inflate(0.0, width / 2.0) } else { bounds.inflate(width / 2.0, 0.0) });
        } else if stroke_width.is_some() {
            self.rules
                .extend(outline.straight.iter().filter(|side| side.overlaps(clip)).map(|side| side.intersect(clip)));
        } else if is_thin(bounds) {
            self.rules.push(bounds);
        } else {
            self.boxes.push(bounds);
        }
    }
}

fn is_thin(bounds: Rect) -> bool {
    bounds.width().min(bounds.height()) <= MAX_RULE_THICKNESS
}

/// One connected part of a path.
struct Outline {
    start: Point,
    end: Point,
    bounds: Rect,
    /// Its horizontal and vertical segments.
    straight: Vec<Rect>,
    straight_length: f64,
    /// The length of its slanted and curved segments.
    other_length: f64,
}

impl Outline {
    fn starting_at(start: Point) -> Self {
        let bounds = Rect::from_points(start, start);
        Self { start, end: start, bounds, straight: Vec::new(), straight_length: 0.0, other_length: 0.0 }
    }

    fn line_to(&mut self, point: Point) {
        let segment = Rect::from_points(self.end, point);
        let (short, long) = (segment.width().min(segment.height()), segment.width().max(segment.height()));
        if short > 0.02 * long {
            return self.curve_to(&[point]);
        }
        if long > 0.0 {
            self.straight.push(segment);
            self.straight_length += long;
        }
        self.bounds = self.bounds.union_pt(point);
        self.end = point;
    }

    fn curve_to(&mut self, points: &[Point]) {
        for &point in points {
            self.other_length += self.end.distance(point);
            self.bounds = self.bounds.union_pt(point);
            self.end = point;
        }
    }
}
