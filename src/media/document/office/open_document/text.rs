//! Paragraphs, lists and tables.

use super::{Walker, drawings, styles::OUTLINE};
use crate::{
    domain::document::LeftOut,
    media::document::office::{
        lists::{Counter, LEVELS},
        markdown::{self, Blocks, Line, Role, Style},
        pictures,
        symbols::Font,
        table::Table,
        xml::{Content, Element},
    },
};

/// A text repeats no space, row or cell more often than this. The bound keeps a small file from becoming a large one.
const MAX_REPEATS: usize = 256;

/// The list in which an element stands.
#[derive(Clone, Copy)]
struct List<'a> {
    style: &'a str,
    level: usize,
}

impl Walker<'_, '_> {
    pub(super) fn text_of(&mut self, container: Element<'_>) -> String {
        let mut blocks = Blocks::default();
        container.children().for_each(|element| self.block(element, &mut blocks));
        blocks.finish()
    }

    pub(super) fn block(&mut self, element: Element<'_>, out: &mut Blocks) {
        match element.name() {
            "h" if !element.flag("is-list-header") => {
                let level = element.number("outline-level").unwrap_or(1_usize).clamp(1, LEVELS) - 1;
                let is_numbered = self.styles.property(element, "paragraph", "list-style-name") != Some("");
                let rules = self.styles.lists.get(OUTLINE).filter(|_| is_numbered);
                let counter = self.counters.entry(OUTLINE.to_owned()).or_default();
                let start = element.number("start-value").filter(|_| element.flag("restart-numbering"));
                let label = rules.map(|rules| counter.next(level, start, |level| rules[level].as_ref()));
                self.paragraph(element, label.map(|label| (level, label)), out);
            }
            "p" | "h" => self.paragraph(element, None, out),
            "list" => self.list(element, out),
            "table" => out.push(&self.table(element)),
            "tracked-changes" => {
                self.reader.found.left_out.extend(element.find("deletion").map(|_| LeftOut::TrackedDeletions))
            }
            "section" if element.attribute("display") == Some("none") => {}
            name if drawings::is_shape(name) => out.push(&self.floating(element)),
            name if name.ends_with("-source") || name == "annotation" => {}
            _ => element.children().for_each(|child| self.block(child, out)),
        }
    }

    fn list(&mut self, element: Element<'_>, out: &mut Blocks) {
        let style = element.attribute("style-name").unwrap_or_default();
        let continued = element.attribute("continue-list").or(element.flag("continue-numbering").then_some(style));
        let mut counter = continued.and_then(|name| self.counters.get(name)).copied().unwrap_or_default();
        self.items(element, List { style, level: 0 }, &mut counter, out);
        for name in [Some(style), element.attribute("id"), continued].into_iter().flatten() {
            self.counters.insert(name.to_owned(), counter);
        }
    }

    fn items(&mut self, element: Element<'_>, list: List<'_>, counter: &mut Counter, out: &mut Blocks) {
        let rules = self.styles.lists.get(list.style);
        for item in element.children() {
            for (index, child) in item.children().filter(|child| child.name() != "soft-page-break").enumerate() {
                match child.name() {
                    "list" => self.items(child, List { level: list.level + 1, ..list }, counter, out),
                    "p" | "h" if index == 0 && item.name() == "list-item" => {
                        let label =
                            counter.next(list.level, item.number("start-value"), |level| rules?[level].as_ref());
                        self.paragraph(child, Some((list.level, label)), out);
                    }
                    _ => self.block(child, out),
                }
            }
        }
    }

    fn table(&mut self, element: Element<'_>) -> String {
        let count = |element: Element<'_>, name| element.number(name).unwrap_or(1_usize).min(MAX_REPEATS);
        let mut table = Table::default();
        for row in grouped(element, "table-row") {
            let cells: Vec<_> = row.all("table-cell").map(|cell| (cell, self.text_of(cell))).collect();
            for _ in 0..count(row, "number-rows-repeated") {
                table.start_row();
                for (cell, text) in &cells {
                    for _ in 0..count(*cell, "number-columns-repeated") {
                        table.push(
                            text,
                            count(*cell, "number-columns-spanned"),
                            cell.number("number-rows-spanned").unwrap_or(1),
                        );
                    }
                }
            }
        }
        table.finish()
    }

    fn paragraph(&mut self, element: Element<'_>, item: Option<(usize, String)>, out: &mut Blocks) {
        let (style, font) = self.styles.text(element.attribute("style-name"), "paragraph", Default::default());
        let (mut line, mut attached) = (Line::default(), Blocks::default());
        // A heading is bold already.
        self.inlines(element, (Style { is_bold: false, is_italic: false, ..style }, font), &mut line, &mut attached);
        let heading =
            (element.name() == "h").then(|| element.number("outline-level").unwrap_or(1_usize).saturating_sub(1));
        out.push_paragraph(&line.take(), Role { heading, item });
        out.push(&attached.finish());
    }

    /// Text boxes and footnotes go into `attached`, which is written after the paragraph.
    pub(super) fn inlines(
        &mut self,
        parent: Element<'_>,
        format: (Style, Font),
        line: &mut Line,
        attached: &mut Blocks,
    ) {
        let (style, font) = format;
        for content in parent.content() {
            let element = match content {
                Content::Element(element) => element,
                Content::Text(text) => {
                    line.push(&font.translate(&markdown::single_spaced(text)), style);
                    continue;
                }
            };
            match element.name() {
                "span" => self.inlines(
                    element,
                    self.styles.text(element.attribute("style-name"), "text", format),
                    line,
                    attached,
                ),
                "s" => line.push(&" ".repeat(element.number("c").unwrap_or(1_usize).min(MAX_REPEATS)), style),
                "tab" => line.push("\t", style),
                "line-break" => line.push("\n", style),
                "a" => {
                    line.open_link();
                    self.inlines(element, format, line, attached);
                    line.close_link(element.attribute("href"));
                }
                "note" => {
                    let text = element.at("note-body").map(|body| self.text_of(body)).unwrap_or_default();
                    self.note_count += 1;
                    markdown::footnote(self.note_count, &text, line, attached);
                }
                "annotation" => line.push_markdown(&self.comment(element)),
                "ruby-text" | "number" | "script" => {}
                name if drawings::is_shape(name) => match self.floating(element) {
                    text if text.starts_with('$') || text.chars().all(pictures::is_placeholder) => {
                        line.push_markdown(&text)
                    }
                    text => attached.push(&text),
                },
                _ => self.inlines(element, format, line, attached),
            }
        }
    }

    pub(super) fn comment(&mut self, annotation: Element<'_>) -> String {
        markdown::comment(annotation.at("creator").map(Element::text).as_deref(), &self.text_of(annotation))
    }
}

/// The rows or the columns of a table, also those inside groups and headers.
pub fn grouped<'a>(parent: Element<'a>, name: &str) -> Vec<Element<'a>> {
    let found = parent.children().flat_map(|child| match child.name() {
        other if other == name => vec![child],
        "table-row" | "table-column" => Vec::new(),
        other if other.starts_with("table-") => grouped(child, name),
        _ => Vec::new(),
    });
    found.collect()
}
