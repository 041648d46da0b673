//! The styles of an OpenDocument file, from both of the parts that hold them.

use std::{collections::HashMap, iter};

use crate::media::document::office::{
    lists::{Level, Levels, Numerals},
    markdown::{Script, Style},
    symbols::Font,
    xml::Element,
};

/// Styles that are based on one another can form a loop, so no chain is followed further than this.
const MAX_CHAIN: usize = 16;

/// Of the many properties, these are read.
const KEPT: [&str; 15] = [
    "font-weight",
    "font-style",
    "text-line-through-type",
    "text-line-through-style",
    "text-position",
    "display",
    "font-name",
    "visibility",
    "marker-start",
    "marker-end",
    "clip",
    "list-style-name",
    "master-page-name",
    "row-height",
    "column-width",
];

/// The name under which the numbering of headings is kept among the list styles.
pub const OUTLINE: &str = " outline";

#[derive(Default)]
pub struct Styles {
    /// A name is unique only within a family of styles.
    by_name: HashMap<String, Vec<Definition>>,
    pub lists: HashMap<String, Levels>,
}

struct Definition {
    family: String,
    parent: Option<String>,
    properties: Vec<(&'static str, String)>,
}

impl Styles {
    /// Each part has automatic styles of its own, which replace those of the same name.
    pub fn add(&mut self, root: Element<'_>) {
        for style in root.under("styles").chain(root.under("automatic-styles")) {
            let name = style.attribute("name").unwrap_or_default().to_owned();
            match style.name() {
                "style" => {
                    let value = |name| style.children().chain([style]).find_map(|it| it.attribute(name));
                    let definition = Definition {
                        family: style.attribute("family").unwrap_or_default().to_owned(),
                        parent: style.attribute("parent-style-name").map(str::to_owned),
                        properties: KEPT.iter().filter_map(|&name| Some((name, value(name)?.to_owned()))).collect(),
                    };
                    self.by_name.entry(name).or_default().push(definition);
                }
                "list-style" => _ = self.lists.insert(name, levels(style)),
                "outline-style" => _ = self.lists.insert(OUTLINE.to_owned(), levels(style)),
                _ => {}
            }
        }
    }

    /// A property that the style of `element` sets or inherits.
    pub fn property(&self, element: Element<'_>, family: &str, property: &str) -> Option<&str> {
        self.property_of(element.attribute("style-name")?, family, property)
    }

    pub fn property_of(&self, name: &str, family: &str, property: &str) -> Option<&str> {
        self.chain(name, family).find_map(|style| style.get(property))
    }

    /// What the style `name` makes of text that has the style `outer`.
    pub fn text(&self, name: Option<&str>, family: &str, (mut style, mut font): (Style, Font)) -> (Style, Font) {
        let chain: Vec<_> = self.chain(name.unwrap_or_default(), family).collect();
        for (property, value) in chain.iter().rev().flat_map(|style| &style.properties) {
            match (*property, value.split([' ', '%']).next().unwrap_or_default()) {
                ("font-weight", weight) => style.is_bold = matches!(weight, "bold" | "700" | "800" | "900"),
                ("font-style", slant) => style.is_italic = slant != "normal",
                ("text-line-through-type" | "text-line-through-style", line) => style.is_struck = line != "none",
                ("display", display) => style.is_hidden = display == "none",
                ("text-position", "super") => style.script = Script::Raised,
                ("text-position", "sub") => style.script = Script::Lowered,
                ("text-position", percent) => {
                    style.script =
                        Script::of_offset(percent.parse().ok().filter(|it: &f64| it.abs() >= 8.0).unwrap_or(0.0));
                }
                ("font-name", _) => font = Font::named(value),
                _ => {}
            }
        }
        (style, font)
    }

    fn chain<'a>(&'a self, name: &str, family: &str) -> impl Iterator<Item = &'a Definition> + use<'a> {
        let find = |name: &str, family: &str| self.by_name.get(name)?.iter().rfind(|style| style.family == family);
        iter::successors(find(name, family), move |style| find(style.parent.as_ref()?, &style.family)).take(MAX_CHAIN)
    }
}

impl Definition {
    fn get(&self, property: &str) -> Option<&str> {
        self.properties.iter().find(|(name, _)| *name == property).map(|(_, value)| value.as_str())
    }
}

fn levels(style: Element<'_>) -> Levels {
    let mut levels = Levels::default();
    for element in style.children() {
        let number = element.number("level").unwrap_or(1_usize);
        let Some(level) = number.checked_sub(1).and_then(|index| levels.get_mut(index)) else { continue };
        let shown = element.number("display-levels").unwrap_or(1_usize).clamp(1, number);
        let numbers: Vec<_> = (number + 1 - shown..=number).map(|level| format!("%{level}")).collect();
        let [before, after] = ["num-prefix", "num-suffix"].map(|name| element.attribute(name).unwrap_or_default());
        let is_numbered = element.name().ends_with("number") || element.name().starts_with("outline");
        let numerals =
            Numerals::named(if is_numbered { element.attribute("num-format").unwrap_or("") } else { "bullet" });
        let numbers = if numerals == Numerals::None { String::new() } else { numbers.join(".") };
        let start = element.number("start-value").unwrap_or(1);
        *level = Some(Level { start, numerals, pattern: format!("{before}{numbers}{after}"), has_only_digits: false });
    }
    levels
}
