//! Finds the colours that carry meaning and that a palette has lost.
//!
//! A palette that minimizes the mean error spends its entries on the greys of anti-aliased text. It ignores a status
//! dot, which is small, and the background of a line in a diff, which is pale. So these are judged one by one.

use super::{Point, distance, histogram::Shade};

/// The most entries that each kind of key colour may add to a palette.
const MAX_PER_KIND: usize = 20;

#[derive(Clone, Copy)]
enum Kind {
    /// Coloured text, a line or a small mark. Its hue must survive, but its exact shade need not.
    Ink,
    /// An area of one colour. The eye sees even a slight difference between two of these.
    Fill,
}

/// Returns the shades to add to a palette. `shown` is the colour that the palette now gives each of `shades`.
pub(super) fn missing<'a>(shades: &'a [Shade], shown: &[Point]) -> Vec<&'a Shade> {
    let mut added: Vec<&Shade> = Vec::new();
    for kind in [Kind::Ink, Kind::Fill] {
        let mut wrong: Vec<_> = (shades.iter().zip(shown))
            .filter(|(shade, _)| kind.includes(shade))
            .map(|(shade, &shown)| {
                let choices = added.iter().map(|added| kind.error(shade, added.point));
                (shade, choices.fold(kind.error(shade, shown), f32::min))
            })
            .collect();
        // Each round adds the worst shade, which often mends the similar ones too.
        for _ in 0..MAX_PER_KIND {
            wrong.retain(|&(_, error)| error > 1.0);
            let Some(&(worst, _)) = wrong.iter().max_by(|one, other| one.1.total_cmp(&other.1)) else { break };
            added.push(worst);
            for (shade, error) in &mut wrong {
                *error = error.min(kind.error(shade, worst.point));
            }
        }
    }
    added
}

/// Whether `shade` is better shown as `new` than as `old`.
pub(super) fn is_closer(shade: &Shade, new: Point, old: Point) -> bool {
    let kind = if shade.is_fill {
        Kind::Fill
    } else if shade.is_ink {
        Kind::Ink
    } else {
        // The grey edge of a letter must not take a key colour that is merely closer in brightness. That would tint
        // the text and add bytes.
        let keeps_hue = colour_distance(shade.point, new) < colour_distance(shade.point, old);
        return keeps_hue && distance(shade.point, new) < distance(shade.point, old);
    };
    kind.error(shade, new) < kind.error(shade, old)
}

impl Kind {
    fn includes(self, shade: &Shade) -> bool {
        match self {
            Self::Ink => shade.is_ink,
            Self::Fill => shade.is_fill,
        }
    }

    /// How wrong it is to show `shade` as `shown`. A person would notice an error above 1.
    fn error(self, shade: &Shade, shown: Point) -> f32 {
        let [luma, blue, red] = shade.point;
        let saturation = length(blue, red);
        let colour_tolerance = match self {
            Self::Ink => 6.0 + 0.25 * saturation,
            Self::Fill => 2.0 + 0.1 * saturation,
        };
        let luma_tolerance = match self {
            Self::Ink => 32.0,
            Self::Fill => 3.0,
        };
        let colour_error = colour_distance(shade.point, shown) / colour_tolerance;
        colour_error.max((luma - shown[0]).abs() / luma_tolerance)
    }
}

/// The distance between two colours, whatever their brightness.
fn colour_distance(one: Point, other: Point) -> f32 {
    length(one[1] - other[1], one[2] - other[2])
}

/// `f32::hypot` is slower, and may round differently on another platform.
fn length(x: f32, y: f32) -> f32 {
    (x * x + y * y).sqrt()
}
