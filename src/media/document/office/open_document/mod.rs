//! OpenDocument texts, spreadsheets and presentations. All three are made of the same paragraphs, tables and shapes.

mod drawings;
mod embedded;
mod spreadsheet;
mod styles;
mod text;

use std::collections::HashMap;

use self::styles::Styles;
use super::{
    Failure, Reader,
    drawing::arrows::Diagram,
    lists::Counter,
    markdown::{Blocks, Role},
    pptx::{HIDDEN_SLIDE, speaker_notes},
    xml::Element,
};
use crate::{domain::document::PageText, media::document::parts};

pub const MANIFEST: &str = "META-INF/manifest.xml";

pub fn read(reader: &mut Reader<'_>) -> Result<Vec<PageText>, Failure> {
    if reader.required_part(MANIFEST, |_, root, _| root.find("encryption-data").is_some()).unwrap_or(false) {
        return Err(Failure::Encrypted);
    }
    let mut styles = Styles::default();
    let masters = reader.required_part("styles.xml", |reader, root, _| {
        styles.add(root);
        Walker { is_in_margin: true, ..Walker::new(reader, &styles) }.masters(root)
    });
    let masters = masters.unwrap_or_default();
    let pages = reader.required_part("content.xml", |reader, root, _| {
        styles.add(root);
        let body = root.under("body").next()?;
        let mut walker = Walker { masters, ..Walker::new(reader, &styles) };
        Some(match body.name() {
            "spreadsheet" => walker.workbook(body),
            "presentation" => body.all("page").map(|page| PageText::of(walker.slide(body, page))).collect(),
            _ => parts::split(&walker.text_document(body)),
        })
    })?;
    pages.ok_or(Failure::Unreadable)
}

/// The name of each master page, with the label and the text of what it shows on every page.
type Masters = Vec<(String, Vec<(&'static str, String)>)>;

struct Walker<'a, 'r> {
    reader: &'a mut Reader<'r>,
    styles: &'a Styles,
    masters: Masters,
    /// The counters of lists, by their id and by their style's name.
    counters: HashMap<String, Counter>,
    diagram: Diagram,
    note_count: usize,
    is_in_margin: bool,
    /// The part that is being read, if it belongs to a file inside the document.
    embedded_part: Option<&'a str>,
}

impl<'a, 'r> Walker<'a, 'r> {
    fn new(reader: &'a mut Reader<'r>, styles: &'a Styles) -> Self {
        let (masters, counters, diagram) = Default::default();
        Self { reader, styles, masters, counters, diagram, note_count: 0, is_in_margin: false, embedded_part: None }
    }

    fn masters(&mut self, root: Element<'_>) -> Masters {
        let pages = root.under("master-styles").filter(|page| page.name() == "master-page");
        let masters = pages.map(|page| {
            let shown = page
                .children()
                .filter(|it| it.attribute("display") != Some("false") && it.attribute("class").is_none());
            let texts = shown.filter_map(|element| match element.name() {
                name if name.starts_with("header") => Some(("Page header", self.text_of(element))),
                name if name.starts_with("footer") => Some(("Page footer", self.text_of(element))),
                name if drawings::is_shape(name) => Some(("From the slide's layout", self.shape(element))),
                _ => None,
            });
            (page.attribute("name").unwrap_or_default().to_owned(), texts.collect())
        });
        masters.collect()
    }

    /// What the master page `name`, or else every one, shows and has not been given yet.
    fn margins(&mut self, name: Option<&str>) -> String {
        let mut blocks = Blocks::default();
        for (_, texts) in self.masters.extract_if(.., |(own, _)| name.is_none_or(|name| name == own)) {
            texts.iter().for_each(|(label, text)| blocks.push(&self.reader.found.margin(label, text)));
        }
        blocks.finish()
    }

    fn text_document(&mut self, body: Element<'_>) -> String {
        let mut blocks = Blocks::default();
        blocks.push(&self.margins(None));
        blocks.push(&self.text_of(body));
        blocks.push(&self.take_arrows());
        blocks.finish()
    }

    fn slide(&mut self, presentation: Element<'_>, page: Element<'_>) -> String {
        let mut blocks = Blocks::default();
        if self.styles.property(page, "drawing-page", "visibility") == Some("hidden") {
            blocks.push(HIDDEN_SLIDE);
        }
        let is_title = |shape: &Element<'_>| shape.attribute("class") == Some("title");
        let mut shapes: Vec<_> = page.children().filter(|it| drawings::is_shape(it.name())).collect();
        shapes.sort_by_key(|shape| !is_title(shape));
        for shape in shapes {
            let text = self.shape(shape);
            match shape.attribute("class") {
                Some("page-number") => {}
                Some("header" | "footer" | "date-time") => blocks.push(&self.reader.found.margin("Footer", &text)),
                _ => blocks.push_paragraph(&text, Role { heading: is_title(&shape).then_some(1), item: None }),
            }
        }
        blocks.push(&self.take_arrows());
        blocks.push(&self.margins(page.attribute("master-page-name").or(Some(""))));
        let footer = page.attribute("use-footer-name");
        for declaration in presentation.all("footer-decl").filter(|it| it.attribute("name") == footer) {
            blocks.push(&self.reader.found.margin("Footer", &super::markdown::clean(&declaration.text())));
        }
        let notes = page.under("notes").filter(|shape| matches!(shape.attribute("class"), Some("notes") | None));
        let notes: Vec<_> = notes.filter(|it| drawings::is_shape(it.name())).map(|shape| self.shape(shape)).collect();
        blocks.push(&speaker_notes(&notes.join("\n")));
        self.diagram = Diagram::default();
        page.all("annotation").for_each(|comment| blocks.push(self.comment(comment).trim_start()));
        blocks.finish()
    }

    fn take_arrows(&mut self) -> String {
        std::mem::take(&mut self.diagram).finish(&mut self.reader.found.left_out)
    }
}
