//! PowerPoint files since 2007.

use std::collections::{HashMap, HashSet};

use super::{
    Failure, Reader,
    drawing::{self, Shape, arrows::Diagram},
    markdown::{self, Blocks, Role},
    package::Relationships,
    pictures::Placement,
    xml::Element,
};
use crate::domain::document::PageText;

pub const HIDDEN_SLIDE: &str = "(This slide is hidden in the show.)";

/// Gives one page for each slide, also for one that cannot be read, since people refer to slides by number.
pub fn read(reader: &mut Reader<'_>) -> Result<Vec<PageText>, Failure> {
    let main = reader.package.main_part().ok_or(Failure::Unreadable)?;
    reader.required_part(&main, |reader, root, links| {
        let mut deck = Deck { authors: comment_authors(reader, links), seen_layouts: HashSet::new() };
        let slides = root.under("sldIdLst").map(|entry| {
            let name = links.part(entry.relationship("id")?)?;
            reader.required_part(name, |reader, root, links| deck.slide(reader, root, links)).ok()
        });
        slides.map(|text| text.map_or_else(PageText::unread, PageText::of)).collect()
    })
}

pub fn speaker_notes(text: &str) -> String {
    if text.trim().is_empty() { String::new() } else { format!("Speaker notes: {}", text.trim()) }
}

struct Deck {
    /// The names of those who wrote comments, by id.
    authors: HashMap<String, String>,
    seen_layouts: HashSet<String>,
}

impl Deck {
    fn slide(&mut self, reader: &mut Reader<'_>, root: Element<'_>, links: &Relationships) -> String {
        let mut blocks = Blocks::default();
        if matches!(root.attribute("show"), Some("0" | "false")) {
            blocks.push(HIDDEN_SLIDE);
        }
        let is_title = |shape: &Shape<'_>| matches!(shape.placeholder(), Some("title" | "ctrTitle"));
        let mut shapes = shapes_of(root);
        shapes.sort_by_key(|shape| !is_title(shape));
        let mut diagram = Diagram::default();
        for shape in &shapes {
            let text = drawing::content(reader, links, shape, Placement::default());
            shape.add_to(&mut diagram, &text);
            match shape.placeholder() {
                Some("sldNum") => {}
                Some("ftr" | "hdr" | "dt") => blocks.push(&reader.found.margin("Footer", &text)),
                _ => blocks.push_paragraph(&text, Role { heading: is_title(shape).then_some(1), item: None }),
            }
        }
        blocks.push(&diagram.finish(&mut reader.found.left_out));
        // Some programs export each slide as one picture in its background.
        if let Some(fill) = root.at("cSld/bg/bgPr/blipFill") {
            blocks.push(&drawing::picture(reader, links, fill, Placement::default()));
        }

        self.layout(reader, root, links, "slideLayout", &mut blocks);
        for name in links.of_kind("notesSlide") {
            blocks.push(&reader.part(name, notes).unwrap_or_default());
        }
        for name in links.of_kind("comments") {
            blocks.push(&reader.part(name, |_, root, _| self.comments(root)).unwrap_or_default());
        }
        blocks.finish()
    }

    /// Adds the fixed text of the layout and the master behind `root`, for the first slide that shows it.
    fn layout(
        &mut self,
        reader: &mut Reader<'_>,
        root: Element<'_>,
        links: &Relationships,
        kind: &str,
        out: &mut Blocks,
    ) {
        let is_shown = !matches!(root.attribute("showMasterSp"), Some("0" | "false"));
        let Some(name) =
            links.of_kind(kind).next().filter(|&name| is_shown && self.seen_layouts.insert(name.to_owned()))
        else {
            return;
        };
        reader.part(name, |reader, root, links| {
            for shape in shapes_of(root).iter().filter(|shape| shape.placeholder().is_none()) {
                let text =
                    drawing::content(reader, links, shape, Placement { is_decoration: true, ..Placement::default() });
                out.push(&reader.found.margin("From the slide's layout", &text));
            }
            self.layout(reader, root, links, "slideMaster", out);
        });
    }

    fn comments(&self, root: Element<'_>) -> String {
        let comments = root.all("cm").flat_map(|comment| [comment].into_iter().chain(comment.under("replyLst")));
        let written = comments.map(|comment| {
            let author = comment.attribute("authorId").and_then(|id| self.authors.get(id));
            let text = match comment.at("txBody") {
                Some(body) => drawing::text::body(body, None, false),
                None => markdown::clean(&comment.at("text").map(Element::text).unwrap_or_default()).into_owned(),
            };
            markdown::comment(author.map(String::as_str), &text)
        });
        written.collect::<String>().trim_start().to_owned()
    }
}

fn shapes_of(root: Element<'_>) -> Vec<Shape<'_>> {
    root.at("cSld/spTree").map(drawing::shapes).unwrap_or_default()
}

fn notes(_: &mut Reader<'_>, root: Element<'_>, links: &Relationships) -> String {
    let shapes = shapes_of(root).into_iter().filter(|shape| matches!(shape.placeholder(), Some("body") | None));
    let texts = shapes.filter_map(|shape| Some(drawing::text::body(shape.element.at("txBody")?, Some(links), false)));
    speaker_notes(&texts.collect::<Vec<_>>().join("\n"))
}

fn comment_authors(reader: &mut Reader<'_>, links: &Relationships) -> HashMap<String, String> {
    let mut authors = HashMap::new();
    for name in links.of_kind("commentAuthors").chain(links.of_kind("authors")) {
        let entry = |it: Element<'_>| Some((it.attribute("id")?.to_owned(), it.attribute("name")?.to_owned()));
        reader.part(name, |_, root, _| authors.extend(root.children().filter_map(entry)));
    }
    authors
}
