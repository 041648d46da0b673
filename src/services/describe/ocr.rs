//! Reads the text in an image with the `tesseract` program, where it is installed.

use crate::{
    domain::{
        attachment::{Base64Image, Format, Payload, Recipe},
        note::MAX_TEXT_CHARS,
    },
    services::worker::{Caps, Program, ProgramError},
};

/// Reading a dense page may take as long as fitting this many images.
const TIME_FACTOR: u32 = 10;

/// Mode 6 reads across the page line by line, which keeps the rows of tables and terminals together.
const ARGUMENTS: [&str; 6] = ["stdin", "stdout", "--psm", "6", "-c", "tessedit_create_tsv=1"];

/// The least confidence of a word that counts as read.
const SURE_WORD: f32 = 85.0;

/// The least mean confidence at which a line is kept whole, on a page of text and in any other picture.
const LINE_ON_PAGE: f32 = 30.0;
const LINE_ELSEWHERE: f32 = 60.0;

/// A picture is a page of text if this share of its letters is in words that count as read.
const SURE_SHARE_OF_PAGE: f32 = 0.25;

/// Noise often passes for a shorter word.
const MIN_WORD_BYTES: usize = 3;

pub fn find_tesseract() -> Option<Program> {
    Program::find("tesseract")
}

/// Returns the recipe for OCR, which is generous because pixels cost nothing here. The image is always encoded again,
/// so tesseract parses only files that pixgate wrote, opaque and upright.
pub(super) fn recipe() -> Recipe {
    Recipe { max_tiles: 6, reencode: true, ..Recipe::plain(&[Format::Png, Format::Jpeg], 4 << 20, 4096) }
}

pub(super) async fn read(tesseract: &Program, images: &[Base64Image], caps: Caps) -> Result<String, ProgramError> {
    let caps = caps.times(TIME_FACTOR);
    let mut text = String::new();
    for image in images {
        let file = Payload::new(image.base64.clone(), None).decode().map(|(file, _)| file).unwrap_or_default();
        let (table, result) =
            tesseract.start(ARGUMENTS.map(Into::into).into(), None, caps)?.communicate(&file, caps).await;
        result?;
        text += &sure_lines(&String::from_utf8_lossy(&table));
    }
    Ok(text.trim().chars().take(MAX_TEXT_CHARS + 1).collect())
}

struct Word<'a> {
    /// The numbers of its page, block, paragraph and line.
    line: [&'a str; 4],
    /// From 0 to 100.
    confidence: f32,
    text: &'a str,
}

/// tesseract finds letters in any texture, so a line needs a word that is very probably one. On a page of text it does
/// not, because code and tables would lose their short lines.
fn sure_lines(table: &str) -> String {
    let words: Vec<_> = table.lines().filter_map(Word::parse).collect();
    let length = |line: &[Word<'_>]| line.iter().map(|word| word.text.chars().count()).sum::<usize>() as f32;
    let confidence = |line: &[Word<'_>]| {
        line.iter().map(|word| word.confidence * word.text.chars().count() as f32).sum::<f32>() / length(line)
    };
    let sure_length: f32 = words.chunks(1).filter(|word| word[0].is_sure()).map(length).sum();
    let is_page = sure_length >= length(&words) * SURE_SHARE_OF_PAGE;
    let mut text = String::new();
    for line in words.chunk_by(|one, next| one.line == next.line) {
        let is_whole = match is_page {
            true => confidence(line) >= LINE_ON_PAGE,
            false => confidence(line) >= LINE_ELSEWHERE && line.iter().any(Word::is_sure),
        };
        let kept: Vec<_> = line.iter().filter(|word| is_whole || word.is_sure()).map(|word| word.text).collect();
        if !kept.is_empty() {
            text += &(kept.join(" ") + "\n");
        }
    }
    text
}

impl<'a> Word<'a> {
    fn parse(row: &'a str) -> Option<Self> {
        let [_, page, block, paragraph, line, _, _, _, _, _, confidence, text] =
            row.split('\t').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let word =
            Self { line: [page, block, paragraph, line], confidence: confidence.parse().ok()?, text: text.trim() };
        (!word.text.is_empty()).then_some(word)
    }

    fn is_sure(&self) -> bool {
        // A letter that takes three bytes, as in Chinese, is a word by itself.
        let letters: usize = self.text.chars().filter(|letter| letter.is_alphanumeric()).map(char::len_utf8).sum();
        self.confidence >= SURE_WORD && letters >= MIN_WORD_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(words: &[(u8, u8, &str)]) -> String {
        let row = |(line, confidence, text): &(u8, u8, &str)| {
            format!("5\t1\t1\t1\t{line}\t1\t0\t0\t9\t9\t{confidence}\t{text}\n")
        };
        sure_lines(&words.iter().map(row).collect::<String>())
    }

    #[test]
    fn noise_is_left_out_but_a_doubtful_line_on_a_page_of_text_is_not() {
        assert_eq!(
            read(&[(1, 30, "Sah"), (1, 95, "a"), (2, 20, "eeeeeeeeeeee"), (2, 93, "STOP"), (2, 10, "wy")]),
            "STOP\n"
        );
        assert_eq!(read(&[(1, 96, "return"), (1, 60, "x;"), (2, 40, "}")]), "return x;\n}\n");
    }
}
