//! EPUB books, whose chapters are XHTML.

use std::collections::HashMap;

use super::{
    Failure, Reader,
    markdown::{self, Blocks, Line, Role, Script, Style},
    math, package,
    pictures::Placement,
    table::Table,
    xml::{self, Content, Element},
};
use crate::domain::document::LeftOut;

pub const CONTAINER: &str = "META-INF/container.xml";

/// Only a book with digital rights management has this part.
const RIGHTS: &str = "META-INF/rights.xml";

const BLOCKS: [&str; 15] = [
    "p",
    "div",
    "section",
    "article",
    "aside",
    "header",
    "footer",
    "blockquote",
    "figure",
    "figcaption",
    "dt",
    "dd",
    "nav",
    "caption",
    "hr",
];

pub fn read(reader: &mut Reader<'_>) -> Result<String, Failure> {
    if reader.package.has(RIGHTS) && reader.package.has("META-INF/encryption.xml") {
        return Err(Failure::Encrypted);
    }
    let main = reader
        .required_part(CONTAINER, |_, root, _| Some(root.find("rootfile")?.attribute("full-path")?.to_owned()))?;
    let main = main.ok_or(Failure::Unreadable)?;
    reader.required_part(&main, |reader, root, _| {
        let files: HashMap<_, _> =
            root.under("manifest").map(|item| (item.attribute("id"), item.attribute("href"))).collect();
        let mut blocks = Blocks::default();
        let title = root.at("metadata/title").map(Element::text).unwrap_or_default();
        blocks.push_paragraph(&markdown::clean(&title), Role { heading: Some(0), item: None });
        for reference in root.under("spine").filter_map(|entry| *files.get(&entry.attribute("idref"))?) {
            blocks.push(&chapter(reader, &package::resolve(&main, reference)));
        }
        blocks.finish()
    })
}

fn chapter(reader: &mut Reader<'_>, name: &str) -> String {
    let Ok(source) = reader.package.text(name) else {
        reader.leave_out(LeftOut::UnreadParts);
        return String::new();
    };
    let text = xml::with_root(&without_html_entities(&source), |root| Chapter::new(reader, name).text_of(root));
    // A chapter that is not well-formed is passed on like any other HTML file.
    text.unwrap_or_else(|| markdown::clean(&source).into_owned())
}

/// Replaces entities such as `&nbsp;`, which XML does not know, with their characters.
fn without_html_entities(source: &str) -> String {
    let mut pieces = source.split('&');
    let mut xml = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) = piece.split_once(';').unwrap_or_default();
        let entity = format!("&{name};");
        match html_escape::decode_html_entities(&entity) {
            character if character.contains(['&', '<', '>', '"', '\'']) => xml.extend(["&", piece]),
            character => xml.extend([&character, rest]),
        }
    }
    xml
}

struct Chapter<'a, 'r> {
    reader: &'a mut Reader<'r>,
    name: &'a str,
    blocks: Blocks,
    line: Line,
    /// The role of the paragraph that is being read.
    role: Role,
    list_depth: usize,
}

impl<'a, 'r> Chapter<'a, 'r> {
    fn new(reader: &'a mut Reader<'r>, name: &'a str) -> Self {
        Self { reader, name, blocks: Blocks::default(), line: Line::default(), role: Role::default(), list_depth: 0 }
    }

    fn text_of(mut self, element: Element<'_>) -> String {
        self.content(element, Style::default());
        self.end_paragraph();
        self.blocks.finish()
    }

    fn content(&mut self, element: Element<'_>, style: Style) {
        for content in element.content() {
            match content {
                Content::Text(text) => self.line.push(&markdown::single_spaced(text), style),
                Content::Element(child) => self.element(child, style),
            }
        }
    }

    fn element(&mut self, element: Element<'_>, style: Style) {
        match element.name() {
            "head" | "script" | "style" | "rt" | "rp" => {}
            "b" | "strong" => self.content(element, Style { is_bold: true, ..style }),
            "i" | "em" => self.content(element, Style { is_italic: true, ..style }),
            "s" | "del" | "strike" => self.content(element, Style { is_struck: true, ..style }),
            "sup" => self.content(element, Style { script: Script::Raised, ..style }),
            "sub" => self.content(element, Style { script: Script::Lowered, ..style }),
            "br" => self.line.push("\n", style),
            "math" => self.line.push_markdown(&math::mathml(element)),
            "a" => {
                self.line.open_link();
                self.content(element, style);
                self.line.close_link(element.attribute("href").filter(|url| url.contains(':')));
            }
            "img" | "image" => {
                let file =
                    element.attribute("src").or(element.attribute("href")).map(|it| package::resolve(self.name, it));
                let placement = Placement { description: element.attribute("alt"), ..Placement::default() };
                self.line.push_markdown(&self.reader.picture(file.as_deref(), placement));
            }
            "pre" => self.block(&format!("```\n{}\n```", markdown::clean(element.text().trim_matches('\n')))),
            "table" => self.table(element),
            "ol" | "ul" => self.list(element, style),
            name @ ("h1" | "h2" | "h3" | "h4" | "h5" | "h6") => {
                self.paragraph(
                    element,
                    style,
                    Role { heading: name[1..].parse().ok().map(|it: usize| it - 1), item: None },
                );
            }
            name if BLOCKS.contains(&name) => {
                self.end_paragraph();
                self.content(element, style);
                self.end_paragraph();
            }
            _ => self.content(element, style),
        }
    }

    fn list(&mut self, list: Element<'_>, style: Style) {
        let mut number = list.number("start").unwrap_or(1_i64);
        self.list_depth += 1;
        for item in list.children() {
            number = item.number("value").unwrap_or(number);
            let label = if list.name() == "ol" { format!("{number}.") } else { "-".to_owned() };
            self.paragraph(item, style, Role { heading: None, item: Some((self.list_depth - 1, label)) });
            number = number.saturating_add(if list.attribute("reversed").is_some() { -1 } else { 1 });
        }
        self.list_depth -= 1;
    }

    fn table(&mut self, element: Element<'_>) {
        element.all("caption").for_each(|caption| self.element(caption, Style::default()));
        let mut table = Table::default();
        for row in element.children().flat_map(|it| it.children().chain([it])).filter(|it| it.name() == "tr") {
            table.start_row();
            for cell in row.children() {
                let text = Chapter::new(self.reader, self.name).text_of(cell);
                table.push(&text, cell.number("colspan").unwrap_or(1), cell.number("rowspan").unwrap_or(1));
            }
        }
        self.block(&table.finish());
    }

    fn paragraph(&mut self, element: Element<'_>, style: Style, role: Role) {
        self.end_paragraph();
        self.role = role;
        self.content(element, style);
        self.end_paragraph();
        self.role = Role::default();
    }

    fn block(&mut self, markdown: &str) {
        self.end_paragraph();
        self.blocks.push(markdown);
    }

    fn end_paragraph(&mut self) {
        let text = self.line.take();
        if !text.is_empty() {
            self.blocks.push_paragraph(text.trim_start(), std::mem::take(&mut self.role));
        }
    }
}
