//! The text and the tables of DrawingML.

use crate::media::document::office::{
    lists::{Counter, Level, Numerals},
    markdown::{Blocks, Line, Role, Script, Style},
    math,
    package::Relationships,
    symbols::Font,
    table::Table,
    xml::Element,
};

/// `has_bullets` tells whether a paragraph has a bullet unless it says otherwise, as in the body of a slide.
pub fn body(body: Element<'_>, links: Option<&Relationships>, has_bullets: bool) -> String {
    let mut blocks = Blocks::default();
    let mut counter = Counter::default();
    for paragraph in body.all("p") {
        let text = line(paragraph, links);
        if text.is_empty() {
            continue;
        }
        let level = paragraph.at("pPr").and_then(|it| it.number("lvl")).unwrap_or(0_usize).min(8);
        let inherited = body.under(&format!("lstStyle/lvl{}pPr", level + 1));
        let is_bullet = |it: &Element<'_>| matches!(it.name(), "buNone" | "buChar" | "buBlip" | "buAutoNum");
        let label = match paragraph.under("pPr").chain(inherited).find(is_bullet) {
            Some(bullet) if bullet.name() == "buAutoNum" => {
                let rule = numbering(bullet, level);
                Some(counter.next(level, None, |_| Some(&rule)))
            }
            bullet => {
                counter.reset(level);
                bullet.map_or(has_bullets, |bullet| bullet.name() != "buNone").then(|| "-".to_owned())
            }
        };
        blocks.push_paragraph(&text, Role { heading: None, item: label.map(|label| (level, label)) });
    }
    blocks.finish().replace("\n\n", "\n")
}

pub fn table(element: Element<'_>, links: &Relationships) -> String {
    let mut table = Table::default();
    for row in element.all("tr") {
        table.start_row();
        for cell in row.all("tc").filter(|cell| !cell.flag("hMerge") && !cell.flag("vMerge")) {
            let text = cell.at("txBody").map(|it| body(it, Some(links), false)).unwrap_or_default();
            table.push(&text, cell.number("gridSpan").unwrap_or(1), cell.number("rowSpan").unwrap_or(1));
        }
    }
    table.finish()
}

fn line(paragraph: Element<'_>, links: Option<&Relationships>) -> String {
    let mut line = Line::default();
    let url = |run: &Element<'_>| links?.url(run.at("rPr/hlinkClick")?.relationship("id")?);
    let runs: Vec<_> = paragraph.children().collect();
    for linked in runs.chunk_by(|one, other| url(one) == url(other)) {
        line.open_link();
        for &run in linked {
            match run.name() {
                "r" | "fld" => line.push(&shown_text(run), run.at("rPr").map(style).unwrap_or_default()),
                "br" => line.push("\n", Style::default()),
                "m" => run.children().for_each(|equation| line.push_markdown(&math::office(equation))),
                _ => {}
            }
        }
        line.close_link(url(&linked[0]));
    }
    line.take()
}

/// A run has one font for its letters, and another for the signs in Unicode's private-use area.
fn shown_text(run: Element<'_>) -> String {
    let font = |path| run.at(path).and_then(|font| font.attribute("typeface")).map(Font::named).unwrap_or_default();
    let (letters, signs) = (font("rPr/latin"), font("rPr/sym"));
    let text = run.at("t").map(Element::text).unwrap_or_default();
    text.chars().map(|c| if c >= '\u{f000}' { signs.sign(c) } else { letters.sign(c) }).collect()
}

fn style(properties: Element<'_>) -> Style {
    let baseline = properties.attribute("baseline").and_then(|it| it.trim_end_matches('%').parse().ok());
    Style {
        is_bold: properties.flag("b"),
        is_italic: properties.flag("i"),
        is_struck: properties.attribute("strike").is_some_and(|strike| strike != "noStrike"),
        is_hidden: false,
        script: Script::of_offset(baseline.unwrap_or(0.0)),
    }
}

/// A scheme has a name such as `alphaLcParenR`.
fn numbering(bullet: Element<'_>, level: usize) -> Level {
    let scheme = bullet.attribute("type").unwrap_or_default();
    let kinds =
        [("alphaLc", "a"), ("alphaUc", "A"), ("romanLc", "i"), ("romanUc", "I"), ("circle", "①"), ("ea1", "一")];
    let first = kinds.into_iter().find(|(kind, _)| scheme.starts_with(kind)).map_or("1", |(_, first)| first);
    let marks = [("ParenBoth", "(", ")"), ("ParenR", "", ")"), ("Period", "", ".")];
    let (_, before, after) = marks.into_iter().find(|(end, ..)| scheme.ends_with(end)).unwrap_or_default();
    let pattern = format!("{before}%{}{after}", level + 1);
    Level {
        start: bullet.number("startAt").unwrap_or(1),
        numerals: Numerals::named(first),
        pattern,
        has_only_digits: false,
    }
}
