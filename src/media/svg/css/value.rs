//! Evaluates the CSS functions that resvg does not know.

use super::cascade::Budget;
use super::sheet::{split_list, split_outside};
use super::style::Style;

/// Of functions and variables within each other. It also ends a cycle of variables.
const MAX_NESTING: usize = 24;

pub type Rgba = [u8; 4];

/// `None` if the value is invalid, as when it uses a variable that nothing defines.
pub fn resolve(value: &str, style: &Style, budget: &Budget) -> Option<String> {
    Scope { style, budget, nesting: 0 }.resolve(value)
}

#[derive(Clone, Copy)]
struct Scope<'a> {
    style: &'a Style<'a>,
    budget: &'a Budget,
    nesting: usize,
}

impl Scope<'_> {
    fn resolve(self, mut value: &str) -> Option<String> {
        if self.nesting > MAX_NESTING || !self.budget.spend(value.len() + MAX_NESTING) {
            return None;
        }
        let mut resolved = String::new();
        while let Some((before, _, after)) = split_outside(value, b"(") {
            let plain = before.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '-');
            let (arguments, _, rest) = split_outside(after, b")")?;
            resolved += plain;
            resolved += &Self { nesting: self.nesting + 1, ..self }.call(&before[plain.len()..], arguments)?;
            value = rest;
        }
        Some(resolved + value)
    }

    fn call(self, function: &str, arguments: &str) -> Option<String> {
        let (first, rest) = match split_outside(arguments, b",") {
            Some((first, _, rest)) => (first.trim(), Some(rest.trim())),
            None => (arguments.trim(), None),
        };
        match function.to_ascii_lowercase().as_str() {
            "url" => Some(format!("url({})", local_reference(arguments))),
            "var" => {
                let defined =
                    self.style.variable(first).and_then(|(value, style)| Scope { style, ..self }.resolve(value));
                defined.or_else(|| self.resolve(rest?))
            }
            "light-dark" => self.resolve(if self.style.is_dark { rest? } else { first }),
            "color-mix" => mix(&self.resolve(arguments)?).map(hex),
            "color" => predefined_color(&self.resolve(arguments)?).map(hex),
            "rgb" | "rgba" | "hsl" | "hsla" | "hwb" | "lab" | "lch" | "oklab" | "oklch" => {
                color(&format!("{function}({})", self.resolve(arguments)?)).map(hex)
            }
            _ => Some(format!("{function}({})", self.resolve(arguments)?)),
        }
    }
}

/// Just the fragment: a drawing saved from a page has that page's address in front of its own ids.
fn local_reference(url: &str) -> &str {
    let url = url.trim().trim_matches(['"', '\'']);
    url.rfind('#').map_or(url, |at| &url[at..])
}

/// Mixes in sRGB whichever space is asked for, which is near enough to read a diagram by.
fn mix(arguments: &str) -> Option<Rgba> {
    let mut ingredients = split_list(arguments, b",").filter(|argument| !argument.starts_with("in ")).map(|argument| {
        let share = split_words(argument).find_map(|word| word.strip_suffix('%')?.parse::<f32>().ok());
        Some((split_words(argument).find_map(color)?, share))
    });
    let ((first, first_share), (second, second_share)) = (ingredients.next()??, ingredients.next()??);
    let first_share = first_share.or(second_share.map(|share| 100.0 - share)).unwrap_or(50.0);
    let second_share = second_share.unwrap_or(100.0 - first_share);
    let (first_weight, second_weight) = (first_share * f32::from(first[3]), second_share * f32::from(second[3]));
    let weight = first_weight + second_weight;
    let channel = |at: usize| (f32::from(first[at]) * first_weight + f32::from(second[at]) * second_weight) / weight;
    Some(
        [channel(0), channel(1), channel(2), weight / (first_share + second_share).max(100.0)]
            .map(|value| value.round() as u8),
    )
}

/// Reads the channels of any RGB space, such as the `display-p3` that Figma writes, as sRGB.
fn predefined_color(arguments: &str) -> Option<Rgba> {
    let mut channels = split_list(arguments, b" \t\n/").skip(1).map(|channel| match channel.strip_suffix('%') {
        Some(percent) => percent.parse::<f32>().ok().map(|percent| percent / 100.0),
        None => channel.parse().ok(),
    });
    let rgba = [channels.next()??, channels.next()??, channels.next()??, channels.next().unwrap_or(Some(1.0))?];
    Some(rgba.map(|channel| (channel * 255.0).round() as u8))
}

pub fn color(text: &str) -> Option<Rgba> {
    if text.contains('(') {
        return csscolorparser::parse(text).ok().map(|color| color.to_rgba8());
    }
    text.parse().ok().map(|svgtypes::Color { red, green, blue, alpha }| [red, green, blue, alpha])
}

pub fn hex(color: Rgba) -> String {
    format!("#{:08x}", u32::from_be_bytes(color))
}

pub fn split_words(value: &str) -> impl Iterator<Item = &str> {
    split_list(value, b" \t\r\n")
}
