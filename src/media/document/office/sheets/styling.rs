//! The styles of a cell's text that change its meaning: struck out, raised and lowered.

use crate::media::document::office::markdown::{Line, Script, Style};

/// The pieces of a text with several fonts. A piece without a style has that of its cell.
pub type Runs = Vec<(String, Option<Style>)>;

/// `script` is Excel's number for it: 1 is raised and 2 is lowered.
pub fn font(is_struck: bool, script: usize) -> Style {
    Style { is_struck, script: Script::numbered(script), ..Style::default() }
}

/// Cuts `text` at each of the `changes`, which give an offset in UTF-16 units and the style from there on.
pub fn runs(text: &str, changes: &[(usize, Style)]) -> Runs {
    let mut runs = vec![(String::new(), None)];
    let mut changes = changes.iter().peekable();
    let mut offset = 0;
    for c in text.chars() {
        while let Some(&(_, style)) = changes.next_if(|&&(start, _)| start <= offset) {
            runs.push((String::new(), Some(style)));
        }
        runs.last_mut().into_iter().for_each(|(run, _)| run.push(c));
        offset += c.len_utf16();
    }
    runs
}

/// The Markdown of a cell that shows `text`, which `runs` replace if there are any.
pub fn write(text: &str, runs: Option<&Runs>, cell_style: Style) -> String {
    let mut line = Line::default();
    match runs {
        Some(runs) => runs.iter().for_each(|(text, style)| line.push(text, style.unwrap_or(cell_style))),
        None => line.push(text, cell_style),
    }
    line.take()
}

pub fn linked(markdown: &str, url: &str) -> String {
    let mut line = Line::default();
    line.open_link();
    line.push_markdown(markdown);
    line.close_link(Some(url));
    line.take()
}
