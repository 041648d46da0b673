//! The properties, styles and lists of a `.doc` file.

use std::iter;

use super::file::{Streams, Structure, take_text};
use crate::media::document::office::{
    binary::Binary,
    lists::{Instance, LEVELS, Level, Levels, Numerals, WordLists},
    markdown::{Script, Style},
    story::CellShape,
    symbols::Font,
};

/// Styles that are based on one another can form a loop, so no chain is followed further than this.
const MAX_CHAIN: usize = 16;

/// The OOXML names of the first numerals, by their number in this format.
const NUMERALS: [&str; 25] = [
    "decimal",
    "upperRoman",
    "lowerRoman",
    "upperLetter",
    "lowerLetter",
    "decimal",
    "decimal",
    "decimal",
    "decimal",
    "decimal",
    "ideographDigital",
    "japaneseCounting",
    "aiueo",
    "iroha",
    "decimal",
    "decimal",
    "decimal",
    "decimal",
    "decimalEnclosedCircle",
    "decimal",
    "aiueo",
    "iroha",
    "decimalZero",
    "bullet",
    "ganada",
];

#[derive(Clone, Copy, Default)]
pub struct Run {
    pub style: Style,
    pub font: Font,
    pub is_deleted: bool,
    pub symbol: Option<char>,
    /// The offset in the data stream of the run's picture or form field.
    pub data: Option<usize>,
    pub is_form_field: bool,
    pub is_embedded_file: bool,
}

#[derive(Clone, Default)]
pub struct Paragraph {
    /// What the paragraph's style gives its runs.
    pub run: Run,
    pub heading: Option<usize>,
    pub list: u32,
    pub level: usize,
    pub is_in_table: bool,
    pub ends_row: bool,
    pub ends_nested_cell: bool,
    pub ends_nested_row: bool,
    pub cells: Vec<CellShape>,
}

#[derive(Clone, Copy, Default)]
struct StyleDefinition<'a> {
    /// The numbers 1 to 9 are the built-in headings.
    built_in: usize,
    base: usize,
    paragraph: Binary<'a>,
    run: Binary<'a>,
}

pub struct Styles<'a> {
    definitions: Vec<StyleDefinition<'a>>,
    fonts: Vec<Font>,
    data: Binary<'a>,
}

impl<'a> Styles<'a> {
    pub fn new(streams: Streams<'a>) -> Self {
        let mut rest = streams.structure(Structure::Styles);
        let header = rest.take(2 + rest.u16(0)).from(2);
        let definitions = (0..header.u16(0)).map(|_| {
            let mut style = rest.take(2 + rest.u16(0)).from(2);
            let fixed = style.take(header.u16(2));
            // The name ends with a zero.
            style.take(4 + 2 * style.u16(0));
            let mut list = || {
                let length = style.u16(0);
                style.take(2 + length.next_multiple_of(2)).slice(2, length)
            };
            let (paragraph, run) = match fixed.u16(2) & 0xf {
                1 => (list().from(2), list()),
                2 => (Binary::default(), list()),
                _ => Default::default(),
            };
            StyleDefinition { built_in: fixed.u16(0) & 0xfff, base: fixed.u16(2) >> 4, paragraph, run }
        });
        let definitions = definitions.collect();

        let mut rest = streams.structure(Structure::Fonts);
        let fonts = (0..rest.take(4).u16(0)).map(|_| {
            let names = rest.take(1 + rest.u8(0)).from(40).utf16();
            Font::named(names.split('\0').next().unwrap_or_default())
        });
        Self { definitions, fonts: fonts.collect(), data: streams.data }
    }

    pub fn paragraph(&self, list: Binary<'_>) -> Paragraph {
        let mut paragraph = Paragraph::default();
        for style in self.chain(list.u16(0)) {
            paragraph.heading = (1..=9).contains(&style.built_in).then(|| style.built_in - 1).or(paragraph.heading);
            apply_to_paragraph(style.paragraph, &mut paragraph);
            paragraph.run = self.apply_to_run(style.run, paragraph.run);
        }
        // A list that is too long for its page is in the data stream.
        let moved = properties(list.from(2)).find(|&(code, _)| code == 0x6646).map(|(_, at)| self.data.from(at.u32(0)));
        apply_to_paragraph(moved.map_or(list.from(2), |moved| moved.slice(2, moved.u16(0))), &mut paragraph);
        // A heading is bold already.
        paragraph.run.style = Style { is_bold: false, is_italic: false, ..paragraph.run.style };
        paragraph
    }

    pub fn run(&self, list: Binary<'_>, inherited: Run) -> Run {
        let styles =
            properties(list).filter(|&(code, _)| code == 0x4a30).flat_map(|(_, index)| self.chain(index.u16(0)));
        self.apply_to_run(list, styles.fold(inherited, |run, style| self.apply_to_run(style.run, run)))
    }

    /// A style and those that it is based on, from the most basic.
    fn chain(&self, index: usize) -> Vec<&StyleDefinition<'a>> {
        let chain = iter::successors(self.definitions.get(index), |style| self.definitions.get(style.base));
        let mut chain: Vec<_> = chain.take(MAX_CHAIN).collect();
        chain.reverse();
        chain
    }

    fn apply_to_run(&self, list: Binary<'_>, base: Run) -> Run {
        let mut run = base;
        for (code, value) in properties(list) {
            // 0x80 keeps what the style says, and 0x81 turns it around.
            let toggle = |inherited: bool| (value.u8(0) & 1 != 0) != (value.u8(0) & 0x80 != 0 && inherited);
            let font = || self.fonts.get(value.u16(0)).copied().unwrap_or_default();
            match code {
                0x0835 => run.style.is_bold = toggle(base.style.is_bold),
                0x0836 => run.style.is_italic = toggle(base.style.is_italic),
                0x0837 => run.style.is_struck = toggle(base.style.is_struck),
                0x2a53 => run.style.is_struck |= toggle(false),
                0x083c => run.style.is_hidden = toggle(base.style.is_hidden),
                0x2a48 => run.style.script = Script::numbered(value.u8(0)),
                0x0800 => run.is_deleted = toggle(false),
                0x4a4f => run.font = font(),
                0x6a09 => run.symbol = char::from_u32(value.u16(2) as u32).map(|c| font().sign(c)),
                0x6a03 => run.data = Some(value.u32(0)),
                0x0806 => run.is_form_field = toggle(false),
                0x080a => run.is_embedded_file = toggle(false),
                _ => {}
            }
        }
        run
    }
}

fn apply_to_paragraph(list: Binary<'_>, paragraph: &mut Paragraph) {
    for (code, value) in properties(list) {
        let is_on = value.u8(0) != 0;
        match code {
            0x2640 => paragraph.heading = Some(value.u8(0)).filter(|&level| level < 9),
            0x460b => paragraph.list = value.u16(0) as u32,
            0x260a => paragraph.level = value.u8(0),
            0x2416 => paragraph.is_in_table = is_on,
            0x2417 => paragraph.ends_row = is_on,
            0x244b => paragraph.ends_nested_cell = is_on,
            0x244c => paragraph.ends_nested_row = is_on,
            // The count of cells is followed by their edges, and then by 20 bytes for each.
            0xd608 => {
                let count = value.u8(0);
                let shape = |index: usize| CellShape {
                    right_edge: (value.u16(3 + 2 * index) as i16).into(),
                    is_merged_with_above: value.u16(3 + 2 * count + 20 * index) >> 5 & 3 == 1,
                };
                paragraph.cells = (0..count).map(shape).collect();
            }
            _ => {}
        }
    }
}

/// The code and the value of each property in a list. The top bits of a code give the length of its value.
fn properties(mut list: Binary<'_>) -> impl Iterator<Item = (usize, Binary<'_>)> {
    iter::from_fn(move || {
        let code = Some(list.take(2)).filter(|code| code.len() == 2)?.u16(0);
        let length = match code >> 13 {
            0 | 1 => 1,
            2 | 4 | 5 => 2,
            3 => 4,
            7 => 3,
            _ if code == 0xd608 => list.take(2).u16(0).saturating_sub(1),
            _ => list.take(1).u8(0),
        };
        Some((code, list.take(length)))
    })
}

pub fn lists(streams: Streams<'_>) -> WordLists {
    let mut lists = WordLists::default();
    if streams.structure(Structure::Lists).len() == 0 {
        return lists;
    }
    let mut rest = streams.starting_at(Structure::Lists);
    let count = rest.take(2).u16(0);
    for definition in rest.take(28 * count).chunks(28) {
        let mut levels = Levels::default();
        let level_count = if definition.u8(26) & 1 != 0 { 1 } else { 9 };
        levels[..level_count].fill_with(|| Some(take_level(&mut rest)));
        lists.definitions.insert(definition.u32(0) as u32, levels);
    }

    let mut rest = streams.structure(Structure::ListInstances);
    let count = rest.take(4).u32(0);
    for (id, entry) in (1..).zip(rest.take(count.saturating_mul(16)).chunks(16)) {
        let mut instance = Instance { definition: entry.u32(0) as u32, ..Instance::default() };
        rest.take(4);
        for _ in 0..entry.u8(12) {
            let change = rest.take(8);
            let (level, flags) = ((change.u8(4) & 0xf).min(LEVELS - 1), change.u8(4));
            instance.overrides[level] = (flags & 0x20 != 0).then(|| take_level(&mut rest));
            let start = instance.overrides[level].as_ref().map_or(change.u32(0) as u32, |level| level.start);
            instance.restarts[level] = (flags & 0x10 != 0).then_some(start);
        }
        lists.instances.insert(id, instance);
    }
    lists
}

fn take_level(rest: &mut Binary<'_>) -> Level {
    let fixed = rest.take(28);
    rest.take(fixed.u8(24) + fixed.u8(25));
    let numerals = Numerals::named(match fixed.u8(4) {
        30 => "ideographTraditional",
        35 | 37 | 39 => "chineseCounting",
        58 => "russianLower",
        59 => "russianUpper",
        255 => "none",
        number => NUMERALS.get(number).unwrap_or(&"decimal"),
    });
    // The characters 0 to 8 stand for the numbers of the levels.
    let piece = |c: char| if c < '\t' { format!("%{}", u32::from(c) + 1) } else { c.to_string() };
    let pattern = take_text(rest).chars().map(piece).collect();
    Level { start: fixed.u32(0) as u32, numerals, pattern, has_only_digits: fixed.u8(5) & 4 != 0 }
}
