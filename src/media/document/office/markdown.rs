//! Builds the Markdown that all the readers write.
//!
//! Nothing is escaped but what would break a table, since a model reads the text and no browser does.

use std::{borrow::Cow, mem};

use super::pictures;
pub use crate::media::document::script::Script;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Style {
    pub is_bold: bool,
    pub is_italic: bool,
    pub is_struck: bool,
    pub is_hidden: bool,
    pub script: Script,
}

/// The text of one paragraph.
#[derive(Default)]
pub struct Line {
    done: String,
    /// Editors split a run of one style wherever it was edited, so the marks are written only when the style changes.
    run: String,
    style: Style,
    link_start: Option<usize>,
    /// Where the last link ends.
    link_end: usize,
}

impl Line {
    /// Adds text of the document.
    pub fn push(&mut self, text: &str, style: Style) {
        if text.is_empty() || style.is_hidden {
            return;
        }
        if style != self.style {
            self.end_run();
            self.style = style;
        }
        self.run.push_str(&clean(text));
    }

    /// Adds what a reader has already written as Markdown.
    pub fn push_markdown(&mut self, markdown: &str) {
        self.end_run();
        self.done.push_str(markdown);
    }

    pub fn open_link(&mut self) {
        self.end_run();
        self.link_start = Some(self.done.len());
    }

    pub fn close_link(&mut self, url: Option<&str>) {
        self.end_run();
        let (Some(start), Some(url)) = (self.link_start.take(), url) else { return };
        let (text, end) = (self.done[start..].trim(), format!("]({})", clean(url)));
        if text.is_empty() || url.is_empty() || url.starts_with('#') {
            return;
        }
        // Editors split a link where it was edited, which may be inside a number.
        if start == self.link_end && self.done[..start].ends_with(&end) {
            self.done.replace_range(start - end.len()..start, "");
        } else if url.trim_end_matches('/').ends_with(text) {
            return;
        } else {
            self.done.insert(start, '[');
        }
        self.done.push_str(&end);
        self.link_end = self.done.len();
    }

    /// Returns the Markdown, and leaves the line empty.
    pub fn take(&mut self) -> String {
        self.end_run();
        let mut done = mem::take(self).done;
        done.truncate(done.trim_end().len());
        done
    }

    fn end_run(&mut self) {
        let Style { is_bold, is_italic, is_struck, script, .. } = self.style;
        let core = self.run.trim();
        let (before, after) = self.run.split_once(core).unwrap_or_default();
        self.done.push_str(before);
        if !core.is_empty() {
            let marks = [(is_struck, "~~"), (is_bold, "**"), (is_italic, "*")];
            let marks = marks.iter().filter(|(applies, _)| *applies).map(|&(_, mark)| mark);
            self.done.extend(marks.clone());
            script.write(core, &mut self.done);
            self.done.extend(marks.rev());
        }
        self.done.push_str(after);
        self.run.clear();
    }
}

/// A sequence of paragraphs, lists and tables.
#[derive(Default)]
pub struct Blocks {
    text: String,
    ends_with_item: bool,
}

/// What a paragraph is in its document's structure.
#[derive(Default)]
pub struct Role {
    /// The level of a heading, from 0.
    pub heading: Option<usize>,
    /// The level in a list, from 0, and the bullet or number.
    pub item: Option<(usize, String)>,
}

impl Blocks {
    pub fn push(&mut self, block: &str) {
        self.add(block, false);
    }

    pub fn push_paragraph(&mut self, text: &str, role: Role) {
        match (role.heading, role.item) {
            _ if text.trim().is_empty() => {}
            (Some(level), item) => {
                let number = item.map(|(_, label)| label + " ").filter(|label| label.len() > 1 && label != "- ");
                let (marks, text) = ("#".repeat(level.min(5) + 1), text.trim().replace('\n', " "));
                self.push(&format!("{marks} {}{text}", number.unwrap_or_default()));
            }
            (None, Some((level, label))) => {
                self.add(&format!("{}{label} {}", "  ".repeat(level.min(8)), text.trim()), true);
            }
            (None, None) => self.push(text),
        }
    }

    pub fn finish(self) -> String {
        self.text
    }

    fn add(&mut self, block: &str, is_item: bool) {
        if block.trim().is_empty() {
            return;
        }
        if !self.text.is_empty() {
            self.text.push_str(if is_item && self.ends_with_item { "\n" } else { "\n\n" });
        }
        self.text.push_str(block);
        self.ends_with_item = is_item;
    }
}

/// Removes control characters, soft hyphens, and whatever could pass for the placeholder of a picture.
pub fn clean(text: &str) -> Cow<'_, str> {
    let is_unwanted =
        |c: char| (c.is_control() && c != '\n' && c != '\t') || c == '\u{ad}' || pictures::is_placeholder(c);
    if text.contains(is_unwanted) { text.replace('\u{b}', "\n").replace(is_unwanted, "").into() } else { text.into() }
}

/// Puts the text on one line, with single spaces.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Turns each run of white space into one space, as HTML and OpenDocument do.
pub fn single_spaced(text: &str) -> String {
    let mut characters: Vec<char> = text.chars().map(|c| if c.is_ascii_whitespace() { ' ' } else { c }).collect();
    characters.dedup_by(|next, last| *next == ' ' && *last == ' ');
    characters.into_iter().collect()
}

/// A comment stands right after the text or the value that it is about.
pub fn comment(author: Option<&str>, text: &str) -> String {
    match author.map(|author| one_line(&clean(author))).filter(|author| !author.is_empty()) {
        Some(author) => format!(" [comment by {author}: {}]", one_line(text)),
        None => format!(" [comment: {}]", one_line(text)),
    }
}

pub fn text_box(text: &str) -> String {
    let has_words = text.contains(|c: char| !c.is_whitespace() && !pictures::is_placeholder(c));
    // A table or a heading has to start its line.
    let gap = if text.starts_with(['|', '#', '-']) { '\n' } else { ' ' };
    if has_words { format!("Text box:{gap}{}", text.trim()) } else { text.to_owned() }
}

pub fn tick_box(is_ticked: bool) -> &'static str {
    if is_ticked { "[x] " } else { "[ ] " }
}

/// Writes a footnote's mark into `line`. Its text follows the paragraph, so that no cut of the document parts the two.
pub fn footnote(number: usize, text: &str, line: &mut Line, after_paragraph: &mut Blocks) {
    line.push_markdown(&format!("[^{number}]"));
    after_paragraph.push(&format!("[^{number}]: {}", text.trim().replace("\n\n", "\n")));
}
