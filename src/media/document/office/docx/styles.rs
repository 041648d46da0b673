//! The styles and the list definitions of a Word file.

use std::collections::HashMap;

use crate::media::document::office::{
    lists::{Instance, Level, Levels, Numerals, WordLists},
    markdown::{Script, Style},
    symbols::Font,
    xml::Element,
};

/// Styles that are based on one another can form a loop, so no chain is followed further than this.
const MAX_CHAIN: usize = 16;

/// Text that is moved up or down by fewer half-points than this is only being aligned.
const MIN_SCRIPT_OFFSET: f64 = 6.0;

/// What a style, a paragraph or a run sets. Whatever is `None` is inherited.
#[derive(Clone, Copy, Default)]
pub struct Properties {
    bold: Option<bool>,
    italic: Option<bool>,
    struck: Option<bool>,
    hidden: Option<bool>,
    script: Option<Script>,
    pub font: Option<Font>,
    /// The level in the outline, from 0. Level 9 is body text.
    pub outline: Option<usize>,
    pub list: Option<u32>,
    pub level: Option<usize>,
}

impl Properties {
    /// Reads the `pPr` and `rPr` of a style, a paragraph or a run.
    pub fn of(element: Element<'_>) -> Self {
        let mut own = Self::default();
        for property in element.under("pPr").chain(element.under("rPr")) {
            let is_on = Some(property.is_on());
            match (property.name(), property.attribute("val")) {
                ("b", _) => own.bold = is_on,
                ("i", _) => own.italic = is_on,
                ("strike" | "dstrike", _) => own.struck = own.struck.max(is_on),
                ("vanish", _) => own.hidden = is_on,
                ("vertAlign", Some("superscript")) => own.script = Some(Script::Raised),
                ("vertAlign", Some("subscript")) => own.script = Some(Script::Lowered),
                ("vertAlign", _) => own.script = own.script.or(Some(Script::Normal)),
                // An equation that is an object is lowered like this too, but it has no text.
                ("position", _) => {
                    let offset = property.number("val").filter(|offset: &f64| offset.abs() >= MIN_SCRIPT_OFFSET);
                    own.script = offset.map(Script::of_offset).filter(|_| element.text().trim().len() <= 4);
                }
                ("rFonts", _) => own.font = property.attribute("ascii").map(Font::named),
                ("outlineLvl", _) => own.outline = property.number("val"),
                ("numPr", _) => {
                    own.list = property.at("numId").and_then(|id| id.number("val"));
                    own.level = property.at("ilvl").and_then(|level| level.number("val"));
                }
                _ => {}
            }
        }
        own
    }

    pub fn over(self, base: Self) -> Self {
        Self {
            bold: self.bold.or(base.bold),
            italic: self.italic.or(base.italic),
            struck: self.struck.or(base.struck),
            hidden: self.hidden.or(base.hidden),
            script: self.script.or(base.script),
            font: self.font.or(base.font),
            outline: self.outline.or(base.outline),
            list: self.list.or(base.list),
            level: self.level.or(base.level),
        }
    }

    /// A heading is bold already.
    pub fn without_emphasis(self) -> Self {
        Self { bold: None, italic: None, ..self }
    }

    pub fn style(self) -> Style {
        let [is_bold, is_italic, is_struck, is_hidden] =
            [self.bold, self.italic, self.struck, self.hidden].map(|it| it == Some(true));
        Style { is_bold, is_italic, is_struck, is_hidden, script: self.script.unwrap_or_default() }
    }
}

/// The properties of each style by its id, with all that it inherits.
pub fn styles(root: Element<'_>) -> HashMap<String, Properties> {
    let own: HashMap<_, _> = root
        .all("style")
        .filter_map(|style| {
            let mut properties = Properties::of(style);
            let name = style.value("name").unwrap_or_default().to_lowercase();
            let heading = name.strip_prefix("heading ").and_then(|level| level.parse::<usize>().ok()?.checked_sub(1));
            properties.outline = properties.outline.or(heading).or((name == "title").then_some(0));
            Some((style.attribute("styleId")?, (properties, style.value("basedOn"))))
        })
        .collect();
    let resolved = |start| {
        let chain = std::iter::successors(Some(start), |(_, base): &&(Properties, Option<&str>)| own.get((*base)?));
        chain.take(MAX_CHAIN).fold(Properties::default(), |properties, (base, _)| properties.over(*base))
    };
    own.iter().map(|(&id, style)| (id.to_owned(), resolved(style))).collect()
}

pub fn lists(root: Element<'_>) -> WordLists {
    let mut lists = WordLists::default();
    // A definition may only name a list style, which another definition holds.
    let mut holders = HashMap::new();
    let mut referrers = HashMap::new();
    for definition in root.all("abstractNum") {
        let Some(id) = definition.number::<u32>("abstractNumId") else { continue };
        holders.extend(definition.value("styleLink").map(|style| (style, id)));
        referrers.extend(definition.value("numStyleLink").map(|style| (id, style)));
        lists.definitions.insert(id, levels(definition.all("lvl")));
    }
    for element in root.all("num") {
        let definition = element.at("abstractNumId").and_then(|id| id.number("val"));
        let (Some(id), Some(definition)) = (element.number("numId"), definition) else { continue };
        let definition = referrers.get(&definition).and_then(|style| holders.get(style)).map_or(definition, |&id| id);
        let overrides = levels(element.all("lvlOverride").filter_map(|it| it.at("lvl")));
        let mut instance = Instance { definition, overrides, ..Instance::default() };
        for level in element.all("lvlOverride") {
            if let Some(restart) = instance.restarts.get_mut(level.number("ilvl").unwrap_or(0_usize)) {
                *restart = level.at("startOverride").and_then(|start| start.number("val"));
            }
        }
        lists.instances.insert(id, instance);
    }
    lists
}

fn levels<'a>(elements: impl Iterator<Item = Element<'a>>) -> Levels {
    let mut levels = Levels::default();
    for element in elements {
        if let Some(level) = levels.get_mut(element.number("ilvl").unwrap_or(0_usize)) {
            *level = Some(Level {
                start: element.at("start").and_then(|start| start.number("val")).unwrap_or(0),
                numerals: Numerals::named(element.value("numFmt").unwrap_or("decimal")),
                pattern: element.value("lvlText").unwrap_or_default().to_owned(),
                has_only_digits: element.at("isLgl").is_some_and(Element::is_on),
            });
        }
    }
    levels
}
