//! Rich Text Format.

mod fonts;
mod tokens;

use std::{collections::HashMap, mem};

use self::{fonts::Fonts, tokens::Token};
use super::{
    Findings, fields,
    markdown::{self, Blocks, Role, Script, Style},
    math,
    pictures::{EMU_PER_TWIP, Placement},
    story::{CellShape, Story},
    xml,
};
use crate::domain::document::LeftOut;

/// These groups hold nothing that is shown, although they are not marked as ignorable.
const UNSHOWN: [&str; 13] = [
    "fonttbl",
    "colortbl",
    "stylesheet",
    "info",
    "listtable",
    "revtbl",
    "xe",
    "tc",
    "nonshppict",
    "nonesttables",
    "shprslt",
    "pn",
    "fldinst",
];

pub fn read(file: &[u8], found: &mut Findings) -> String {
    let (document, is_cut_short) = tokens::parse(file);
    found.left_out.extend(is_cut_short.then_some(LeftOut::MissingEnd));
    let styles = tokens::groups(tokens::group(&document, "stylesheet").unwrap_or_default());
    let heading = |style: &[Token<'_>]| {
        let name = String::from_utf8_lossy(&tokens::bytes(style)).to_lowercase();
        let level = name.trim_matches([' ', ';']).strip_prefix("heading ").and_then(|it| it.parse::<i32>().ok());
        let level = tokens::parameter(style, "outlinelevel").or(level.map(|level| level.saturating_sub(1)));
        Some((tokens::parameter(style, "s")?, level.filter(|level| (0..9).contains(level))? as usize))
    };
    let headings = styles.filter_map(heading).collect();
    let mut reader =
        RtfReader { found, fonts: Fonts::new(&document), headings, margins: Blocks::default(), note_count: 0 };
    let text = reader.text_of(&document, State { fallback_length: 1, ..State::default() });
    reader.margins.push(&text);
    reader.margins.finish()
}

struct RtfReader<'a> {
    found: &'a mut Findings,
    fonts: Fonts,
    /// The level of each heading style, by its number.
    headings: HashMap<i32, usize>,
    margins: Blocks,
    note_count: usize,
}

/// The properties that the end of a group restores.
#[derive(Clone, Copy, Default)]
struct State {
    style: Style,
    is_deleted: bool,
    font: Option<i32>,
    /// How many characters follow a `\u` for the readers that do not know it.
    fallback_length: usize,
    heading: Option<usize>,
    list_level: usize,
    is_in_table: bool,
    is_in_margin: bool,
    /// The text is a label or an instruction, whose style means nothing.
    is_plain: bool,
}

/// A story that is being read.
#[derive(Default)]
struct Output {
    story: Story,
    /// A character may take two bytes or two `\u`, so text is decoded only when something else follows.
    bytes: Vec<u8>,
    units: Vec<u16>,
    /// How many characters of a fallback are still to be skipped.
    to_skip: usize,
    label: Option<String>,
    comment_author: Option<String>,
    cells: Vec<CellShape>,
    next_cell: CellShape,
}

impl RtfReader<'_> {
    fn text_of(&mut self, tokens: &[Token<'_>], state: State) -> String {
        let mut out = Output::default();
        self.walk(tokens, State { is_in_table: false, heading: None, style: Style::default(), ..state }, &mut out);
        out.story.finish()
    }

    fn plain_text_of(&mut self, tokens: &[Token<'_>], state: State) -> String {
        self.text_of(tokens, State { is_plain: true, ..state })
    }

    fn walk(&mut self, tokens: &[Token<'_>], mut state: State, out: &mut Output) {
        for token in tokens {
            match token {
                Token::Text(text) => self.push_bytes(text, state, out),
                Token::Byte(byte) => self.push_bytes(&[*byte], state, out),
                Token::Word("u", Some(unit)) => {
                    if !out.bytes.is_empty() {
                        self.flush(state, out);
                    }
                    out.units.push(*unit as u16);
                    out.to_skip = state.fallback_length;
                }
                Token::Word(word, parameter) => {
                    self.flush(state, out);
                    self.control_word(word, *parameter, &mut state, out);
                }
                Token::Group(group) => {
                    self.flush(state, out);
                    self.group(group, state, out);
                }
                Token::Binary(_) => {}
            }
        }
        self.flush(state, out);
    }

    fn push_bytes(&mut self, bytes: &[u8], state: State, out: &mut Output) {
        let skipped = out.to_skip.min(bytes.len());
        out.to_skip -= skipped;
        if skipped < bytes.len() && !out.units.is_empty() {
            self.flush(state, out);
        }
        out.bytes.extend_from_slice(&bytes[skipped..]);
    }

    fn flush(&mut self, state: State, out: &mut Output) {
        out.to_skip = 0;
        if out.bytes.is_empty() && out.units.is_empty() {
            return;
        }
        let (_, font) = self.fonts.font(state.font);
        let unicode = String::from_utf16_lossy(&mem::take(&mut out.units));
        let text = font.translate(&unicode).into_owned() + &self.fonts.decode(state.font, &mem::take(&mut out.bytes));
        if state.is_deleted {
            self.found.left_out.insert(LeftOut::TrackedDeletions);
        } else {
            out.story.line.push(&text, if state.is_plain { Style::default() } else { state.style });
        }
    }

    fn control_word(&mut self, word: &str, parameter: Option<i32>, state: &mut State, out: &mut Output) {
        let (is_on, number) = (parameter != Some(0), parameter.unwrap_or(0).max(0) as usize);
        let mut role =
            || Role { heading: state.heading, item: out.label.take().map(|label| (state.list_level, label)) };
        match word {
            "par" | "sect" | "page" => out.story.end_paragraph(role(), state.is_in_table),
            "cell" => out.story.end_cell(role()),
            "nestcell" => out.story.end_nested_cell(),
            "row" => out.story.end_row(&out.cells),
            "trowd" => out.cells.clear(),
            "clvmrg" => out.next_cell.is_merged_with_above = true,
            "cellx" => {
                out.cells.push(CellShape { right_edge: parameter.unwrap_or(0), ..mem::take(&mut out.next_cell) })
            }
            "pard" => *state = State { heading: None, list_level: 0, is_in_table: false, ..*state },
            "intbl" => state.is_in_table = true,
            "s" => state.heading = self.headings.get(&parameter.unwrap_or(0)).copied(),
            "outlinelevel" => state.heading = Some(number).filter(|&level| level < 9),
            "ilvl" => state.list_level = number,
            "plain" => *state = State { style: Style::default(), font: None, is_deleted: false, ..*state },
            "f" => state.font = parameter,
            "uc" => state.fallback_length = number,
            "b" => state.style.is_bold = is_on && state.heading.is_none(),
            "i" => state.style.is_italic = is_on && state.heading.is_none(),
            "strike" | "striked" => state.style.is_struck = is_on,
            "v" => state.style.is_hidden = is_on,
            "deleted" => state.is_deleted = is_on,
            "super" if is_on => state.style.script = Script::Raised,
            "sub" if is_on => state.style.script = Script::Lowered,
            "nosupersub" | "super" | "sub" => state.style.script = Script::Normal,
            _ => out.story.line.push(character(word), state.style),
        }
    }

    fn group(&mut self, group: &[Token<'_>], state: State, out: &mut Output) {
        let (name, is_ignorable) = tokens::destination(group);
        match name {
            _ if UNSHOWN.contains(&name) => {}
            "header" | "headerl" | "headerr" | "headerf" | "footer" | "footerl" | "footerr" | "footerf" => {
                let text = self.text_of(group, State { is_in_margin: true, ..state });
                let label = if name.starts_with("header") { "Page header" } else { "Page footer" };
                self.margins.push(&self.found.margin(label, &text));
            }
            "footnote" => {
                let text = self.text_of(group, state);
                self.note_count += 1;
                markdown::footnote(self.note_count, &text, &mut out.story.line, &mut out.story.attached);
            }
            "atnauthor" => out.comment_author = Some(self.text_of(group, state)),
            "annotation" => {
                let text = self.text_of(group, state);
                out.story.line.push_markdown(&markdown::comment(out.comment_author.take().as_deref(), &text));
            }
            // Writers give each item's label as text, for the readers that do not count lists.
            "listtext" | "pntext" => {
                let label = self.plain_text_of(group, state);
                out.label = Some(if label.contains(char::is_alphanumeric) && label != "o" {
                    label.trim().to_owned()
                } else {
                    "-".to_owned()
                });
            }
            "field" => self.field(group, state, out),
            "pict" => out.story.line.push_markdown(&self.picture(group, state)),
            "shptxt" | "dptxbxtext" => out.story.attached.push(&markdown::text_box(&self.text_of(group, state))),
            "sp" => match (tokens::group(group, "sn").map(tokens::bytes).as_deref(), tokens::group(group, "sv")) {
                (Some(b"pib"), Some(value)) => tokens::groups(value).for_each(|it| self.group(it, state, out)),
                (Some(b"lineEndArrowhead" | b"lineStartArrowhead"), _) => {
                    self.found.left_out.insert(LeftOut::Arrows);
                }
                _ => {}
            },
            "objdata" => _ = self.found.left_out.insert(LeftOut::EmbeddedFiles),
            "mmath" => {
                let equation = format!("<math>{}</math>", self.math_markup(group, state));
                out.story.line.push_markdown(&xml::with_root(&equation, math::office).unwrap_or_default());
            }
            "nesttableprops" => out.story.end_paragraph(Role::default(), true),
            "shp" | "shpinst" | "shpgrp" | "shppict" | "do" | "object" => {
                tokens::groups(group).for_each(|inner| self.group(inner, state, out));
            }
            "upr" => tokens::group(group, "ud").into_iter().for_each(|unicode| self.walk(unicode, state, out)),
            _ if is_ignorable => {}
            _ => self.walk(group, state, out),
        }
    }

    fn field(&mut self, field: &[Token<'_>], state: State, out: &mut Output) {
        let source = tokens::group(field, "fldinst").unwrap_or_default();
        let instruction = self.plain_text_of(source, state);
        let form = tokens::groups(source)
            .chain([source])
            .find_map(|it| tokens::groups(tokens::group(it, "formfield")?).next());
        if let Some(form) = form.filter(|_| instruction.contains("FORMCHECKBOX")) {
            // The result 25 stands for the default.
            let result = tokens::parameter(form, "ffres").filter(|&result| result != 25);
            out.story.line.push_markdown(markdown::tick_box(result.or(tokens::parameter(form, "ffdefres")) == Some(1)));
        }
        out.story.line.open_link();
        self.walk(tokens::group(field, "fldrslt").unwrap_or_default(), state, out);
        out.story.line.close_link(fields::link_target(&instruction));
    }

    fn picture(&mut self, group: &[Token<'_>], state: State) -> String {
        let digits: Vec<u32> =
            tokens::bytes(group).into_iter().filter_map(|byte| char::from(byte).to_digit(16)).collect();
        let binary =
            group.iter().find_map(|token| if let Token::Binary(bytes) = token { Some(bytes.to_vec()) } else { None });
        let file =
            binary.unwrap_or_else(|| digits.as_chunks().0.iter().map(|[high, low]| (high << 4 | low) as u8).collect());
        let number = |name| tokens::parameter(group, name).map(f64::from);
        let side = |goal, scale| Some(number(goal)? * number(scale).unwrap_or(100.0) / 100.0 * EMU_PER_TWIP);
        let edges =
            [("piccropl", "picwgoal"), ("piccropt", "pichgoal"), ("piccropr", "picwgoal"), ("piccropb", "pichgoal")];
        let placement = Placement {
            description: None,
            size: side("picwgoal", "picscalex").zip(side("pichgoal", "picscaley")).map(Into::into),
            crop: edges
                .map(|(edge, side)| number(edge).zip(number(side)).map_or(0.0, |(edge, side)| edge / side.max(1.0))),
            is_decoration: state.is_in_margin,
        };
        self.found.pictures.place(file.into(), placement)
    }

    /// RTF spells each element of an equation as a group, whose control word is its name in OMML after an `m`.
    fn math_markup(&mut self, tokens: &[Token<'_>], state: State) -> String {
        let mut markup = String::new();
        for group in tokens::groups(tokens) {
            let is_element = |word: &&str| word.starts_with('m') && word.len() > 1;
            let name = group.iter().find_map(|token| {
                if let Token::Word(word, None) = token { Some(*word).filter(is_element) } else { None }
            });
            let name = name.map_or("group", |word| &word[1..]);
            let is_leaf = name == "r" || tokens::groups(group).next().is_none();
            let content = match name {
                "mathPict" => continue,
                _ if is_leaf => html_escape::encode_text(&self.plain_text_of(group, state)).into_owned(),
                _ => self.math_markup(group, state),
            };
            markup += &if name == "r" { format!("<t>{content}</t>") } else { format!("<{name}>{content}</{name}>") };
        }
        markup
    }
}

/// The text of a control word that stands for a character.
fn character(word: &str) -> &'static str {
    match word {
        "line" => "\n",
        "tab" => "\t",
        "~" | "emspace" | "enspace" | "qmspace" => " ",
        "_" => "-",
        "emdash" => "—",
        "endash" => "–",
        "bullet" => "•",
        "lquote" => "‘",
        "rquote" => "’",
        "ldblquote" => "“",
        "rdblquote" => "”",
        "zwnj" => "\u{200c}",
        "zwj" => "\u{200d}",
        _ => "",
    }
}
