//! Text files. CSV is passed on as it is, since a model reads it well and a table would only add tokens.

use std::collections::BTreeSet;

use super::parts;
use crate::{
    domain::document::{DocumentProblem, DocumentType, Extraction, LeftOut, Overview, Unit},
    util::text::decode,
};

/// This many bytes at the start of a file decide whether it is text.
const SAMPLE_BYTES: usize = 8192;

pub fn detect(file: &[u8]) -> Result<DocumentType, DocumentProblem> {
    let sample = decode(&file[..file.len().min(SAMPLE_BYTES)]);
    // Logs hold the escape character of terminal colours, and now and then another control character.
    let controls = sample.chars().filter(|&c| c.is_ascii_control() && !c.is_whitespace() && c != '\x1b').count();
    if controls * 50 > sample.len() {
        return Err(DocumentProblem::UnknownType);
    }
    let start = sample.trim_start().to_ascii_lowercase();
    let is_html = start.starts_with("<!doctype html") || start.starts_with("<html");
    Ok(if is_html { DocumentType::Html } else { DocumentType::Text })
}

pub fn extract(file: &[u8], document_type: DocumentType) -> Extraction {
    let text = decode(file);
    let left_out =
        BTreeSet::from_iter(text.contains(char::REPLACEMENT_CHARACTER).then_some(LeftOut::UndecodableCharacters));
    let pages = parts::split(&text.replace("\r\n", "\n").replace('\r', "\n"));
    Extraction { overview: Overview { document_type, unit: Unit::Part, left_out }, pages }
}
