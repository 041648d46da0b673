//! Word files since 2007.

mod drawings;
mod styles;

use std::{collections::HashMap, mem};

use self::styles::Properties;
use super::{
    Failure, Reader,
    fields::{self, Fields},
    lists::WordLists,
    markdown::{self, Blocks, Line, Role},
    math,
    package::Relationships,
    symbols::Font,
    table::Table,
    xml::Element,
};
use crate::domain::document::LeftOut;

pub fn read(reader: &mut Reader<'_>) -> Result<String, Failure> {
    let main = reader.package.main_part().ok_or(Failure::Unreadable)?;
    reader.required_part(&main, |reader, root, links| {
        let mut shared = Shared::default();
        for name in links.of_kind("styles") {
            shared.styles = reader.part(name, |_, root, _| styles::styles(root)).unwrap_or_default();
        }
        for name in links.of_kind("numbering") {
            shared.lists = reader.part(name, |_, root, _| styles::lists(root)).unwrap_or_default();
        }
        for name in ["footnotes", "endnotes", "comments"].into_iter().flat_map(|kind| links.of_kind(kind)) {
            reader.part(name, |reader, root, links| Walker::new(reader, &mut shared, links).collect_notes(root));
        }

        // Headers and footers come first, because a long document is cut at its end.
        let mut blocks = Blocks::default();
        for (label, name) in margins(root, links) {
            let text = reader.part(name, |reader, root, links| {
                Walker { is_in_margin: true, ..Walker::new(reader, &mut shared, links) }.text_of(root)
            });
            blocks.push(&reader.found.margin(label, &text.unwrap_or_default()));
        }
        Walker::new(reader, &mut shared, links).blocks(root, &mut blocks);
        blocks.finish()
    })
}

/// The label and the part of each header and footer that is shown.
fn margins<'a>(root: Element<'a>, links: &'a Relationships) -> Vec<(&'static str, &'a str)> {
    let has_title_page = root.descendants("titlePg").any(Element::is_on);
    let references = root.descendants("sectPr").flat_map(Element::children);
    let shown = references.filter(|reference| has_title_page || reference.attribute("type") != Some("first"));
    let labelled = shown.filter_map(|reference| {
        let label = if reference.name() == "headerReference" { "Page header" } else { "Page footer" };
        let id = reference.relationship("id").filter(|_| reference.name().ends_with("erReference"))?;
        Some((label, links.part(id)?))
    });
    labelled.collect()
}

/// What all the parts of a file share.
#[derive(Default)]
struct Shared {
    styles: HashMap<String, Properties>,
    lists: WordLists,
    /// The text of the footnotes, endnotes and comments, by the name of their element and their id.
    notes: HashMap<(String, String), String>,
    /// How many footnotes and endnotes have been referred to.
    note_count: usize,
}

/// Walks one part.
struct Walker<'a, 'r> {
    reader: &'a mut Reader<'r>,
    shared: &'a mut Shared,
    links: &'a Relationships,
    fields: Fields,
    is_in_margin: bool,
}

/// A paragraph that is being read.
struct Paragraph {
    line: Line,
    /// What its runs inherit.
    properties: Properties,
    /// The text boxes, charts and footnotes that are written after it.
    attached: Blocks,
}

impl<'a, 'r> Walker<'a, 'r> {
    fn new(reader: &'a mut Reader<'r>, shared: &'a mut Shared, links: &'a Relationships) -> Self {
        Self { reader, shared, links, fields: Fields::default(), is_in_margin: false }
    }

    fn collect_notes(&mut self, root: Element<'_>) {
        for note in root.children() {
            let mut text = self.text_of(note);
            if note.name() == "comment" {
                text = markdown::comment(note.attribute("author"), &text);
            }
            self.shared
                .notes
                .insert((note.name().to_owned(), note.attribute("id").unwrap_or_default().to_owned()), text);
        }
    }

    /// The text of a container whose fields are its own.
    fn text_of(&mut self, container: Element<'_>) -> String {
        let outer = mem::take(&mut self.fields);
        let mut blocks = Blocks::default();
        self.blocks(container, &mut blocks);
        self.fields = outer;
        blocks.finish()
    }

    fn blocks(&mut self, container: Element<'_>, out: &mut Blocks) {
        for element in container.children() {
            match element.name() {
                "p" => self.paragraph(element, out),
                "tbl" => out.push(&self.table(element)),
                "oMath" | "oMathPara" => out.push(&math::office(element)),
                "altChunk" => self.reader.leave_out(LeftOut::EmbeddedFiles),
                "del" | "moveFrom" => self.reader.leave_out(LeftOut::TrackedDeletions),
                name if name.ends_with("Pr") => {}
                _ => self.blocks(element, out),
            }
        }
    }

    fn table(&mut self, element: Element<'_>) -> String {
        let count = |element: Element<'_>, path| element.at(path).and_then(|it| it.number::<usize>("val"));
        let mut table = Table::default();
        for row in unwrapped(element, "tr") {
            if row.at("trPr/del").is_some() {
                self.reader.leave_out(LeftOut::TrackedDeletions);
                continue;
            }
            table.start_row();
            if let Some(skipped @ 1..) = count(row, "trPr/gridBefore") {
                table.push("", skipped, 1);
            }
            for cell in unwrapped(row, "tc") {
                let columns = count(cell, "tcPr/gridSpan").unwrap_or(1);
                match cell.at("tcPr/vMerge") {
                    Some(merge) if merge.attribute("val") != Some("restart") => table.push_merged(columns),
                    _ => table.push(&self.text_of(cell), columns, 1),
                }
            }
        }
        table.finish()
    }

    fn paragraph(&mut self, element: Element<'_>, out: &mut Blocks) {
        let properties = Properties::of(element).over(self.style(element.value("pPr/pStyle")).without_emphasis());
        let mut paragraph = Paragraph { line: Line::default(), properties, attached: Blocks::default() };
        self.inlines(element, &mut paragraph);
        let text = paragraph.line.take();
        // A paragraph that is deleted, or that only ends a section, takes no number.
        let is_gone = text.is_empty()
            && ["pPr/rPr/del", "pPr/rPr/moveFrom", "pPr/sectPr"].iter().any(|it| element.at(it).is_some());
        let list = properties.list.filter(|_| !is_gone);
        let item = list.and_then(|list| self.shared.lists.next(list, properties.level.unwrap_or(0)));
        out.push_paragraph(&text, Role { heading: properties.outline.filter(|&level| level < 9), item });
        out.push(&paragraph.attached.finish());
    }

    fn inlines(&mut self, container: Element<'_>, paragraph: &mut Paragraph) {
        for element in container.children() {
            match element.name() {
                "r" => self.run(element, paragraph),
                "hyperlink" | "fldSimple" => {
                    paragraph.line.open_link();
                    self.inlines(element, paragraph);
                    let url = element.relationship("id").and_then(|id| self.links.url(id));
                    paragraph.line.close_link(url.or(element.attribute("instr").and_then(fields::link_target)));
                }
                "oMath" | "oMathPara" => paragraph.line.push_markdown(&math::office(element)),
                "del" | "moveFrom" => self.reader.leave_out(LeftOut::TrackedDeletions),
                name if name.ends_with("Pr") => {}
                _ => self.inlines(element, paragraph),
            }
        }
    }

    fn run(&mut self, run: Element<'_>, paragraph: &mut Paragraph) {
        let properties = Properties::of(run).over(self.style(run.value("rPr/rStyle"))).over(paragraph.properties);
        let (style, font) = (properties.style(), properties.font.unwrap_or_default());
        for element in run.children() {
            let line = &mut paragraph.line;
            match element.name() {
                "fldChar" => self.field_mark(element, line),
                "instrText" => self.fields.push_instruction(&element.text()),
                "commentReference" => line.push_markdown(&self.take_note("comment", element)),
                _ if self.fields.hides_text() || style.is_hidden => {}
                "t" => line.push(&font.translate(&element.text()), style),
                "tab" | "ptab" => line.push("\t", style),
                "br" | "cr" => line.push("\n", style),
                "noBreakHyphen" => line.push("-", style),
                "sym" => {
                    let code = element.attribute("char").and_then(|code| u32::from_str_radix(code, 16).ok());
                    let font = Font::named(element.attribute("font").unwrap_or_default());
                    line.push(&String::from_iter(code.and_then(char::from_u32).map(|c| font.sign(c))), style);
                }
                "ruby" => element.all("rubyBase").for_each(|base| self.inlines(base, paragraph)),
                "footnoteReference" | "endnoteReference" => {
                    let text = self.take_note(element.name().trim_end_matches("Reference"), element);
                    self.shared.note_count += 1;
                    markdown::footnote(self.shared.note_count, &text, line, &mut paragraph.attached);
                }
                "drawing" => element.children().for_each(|anchor| self.drawing(anchor, paragraph)),
                "pict" | "object" => self.old_drawing(element, paragraph),
                _ => {}
            }
        }
    }

    fn field_mark(&mut self, mark: Element<'_>, line: &mut Line) {
        match mark.attribute("fldCharType") {
            Some("begin") => self.fields.begin(),
            Some("separate") => self.fields.begin_result(line),
            _ => self.fields.end(line),
        }
        // The fields of a form keep their values here, and have no result.
        if let Some(tick_box) = mark.at("ffData/checkBox") {
            let state = tick_box.at("checked").or_else(|| tick_box.at("default"));
            line.push_markdown(markdown::tick_box(state.is_some_and(Element::is_on)));
        }
        if let Some(list) = mark.at("ffData/ddList") {
            let index = list.at("result").or_else(|| list.at("default")).and_then(|it| it.number("val")).unwrap_or(0);
            let entry = list.all("listEntry").nth(index).and_then(|entry| entry.attribute("val"));
            line.push(entry.unwrap_or_default(), Default::default());
        }
    }

    fn take_note(&mut self, kind: &str, reference: Element<'_>) -> String {
        let id = reference.attribute("id").unwrap_or_default();
        self.shared.notes.remove(&(kind.to_owned(), id.to_owned())).unwrap_or_default()
    }

    fn style(&self, id: Option<&str>) -> Properties {
        id.and_then(|id| self.shared.styles.get(id)).copied().unwrap_or_default()
    }
}

/// The children of this name, also those inside content controls.
fn unwrapped<'a>(parent: Element<'a>, name: &str) -> Vec<Element<'a>> {
    let found = parent.children().flat_map(|child| match child.name() {
        "sdt" | "sdtContent" | "customXml" => unwrapped(child, name),
        other => Vec::from_iter((other == name).then_some(child)),
    });
    found.collect()
}
