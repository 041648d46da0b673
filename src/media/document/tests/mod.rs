//! Documents that the tests write themselves, read through [`Document`].

#[cfg(feature = "office")]
mod office;
#[cfg(feature = "office")]
mod office_formats;
#[cfg(feature = "office")]
mod open_document;
#[cfg(feature = "pdf")]
mod pdf;
#[cfg(feature = "pdf")]
mod pdf_file;
#[cfg(feature = "pdf")]
mod random_pages;
#[cfg(feature = "pdf")]
mod reading_order;

use super::{Document, parts::PART_BYTES};
use crate::domain::document::{DocumentProblem, DocumentType, Extraction, LeftOut};

fn extract(file: &[u8]) -> Extraction {
    Document::open(file.to_vec()).and_then(|document| document.extract()).unwrap()
}

fn texts(extraction: &Extraction) -> Vec<&str> {
    extraction.pages.iter().map(|page| page.text.as_str()).collect()
}

fn problem(file: &[u8]) -> Option<DocumentProblem> {
    Document::open(file.to_vec()).err()
}

#[test]
fn text_reads_the_same_however_it_was_saved() {
    let windows = "\u{feff}Berth;Fee\r\nNörth;1450\r\n";
    let files = [
        "Berth;Fee\nNörth;1450\n".as_bytes().to_vec(),
        "Berth;Fee\rNörth;1450".as_bytes().to_vec(),
        windows.as_bytes().to_vec(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for file in files {
        let extraction = extract(&file);
        assert_eq!(texts(&extraction), ["Berth;Fee\nNörth;1450"]);
        assert!(extraction.overview.left_out.is_empty());
    }
}

#[test]
fn text_in_a_code_page_is_read_and_bytes_that_are_no_text_are_named() {
    let extraction = extract(b"Geb\xfchr;1450 \x80\r\n");
    assert_eq!(texts(&extraction), ["Gebühr;1450 €"]);
    assert!(extraction.overview.left_out.is_empty());
    assert_eq!(extract(b"\xef\xbb\xbfN\xf6rth").overview.left_out, [LeftOut::UndecodableCharacters].into());
}

#[test]
fn long_text_is_cut_into_parts_and_loses_nothing() {
    let lines = "the tide tables were revised\n".repeat(1000);
    assert_eq!(texts(&extract(lines.as_bytes())).join("\n"), lines.trim_end());
    let one_line = "潮".repeat(5000);
    let extraction = extract(one_line.as_bytes());
    assert_eq!(texts(&extraction).concat(), one_line);
    assert!(extraction.pages.iter().all(|part| part.text.len() <= PART_BYTES));
}

#[test]
fn files_that_are_no_documents_are_named() {
    assert_eq!(problem(b""), Some(DocumentProblem::Empty));
    assert_eq!(problem(b"\x7fELF\x02\x01\x01\0\0\0\0\0"), Some(DocumentProblem::UnknownType));
    assert_eq!(extract(b"\n<!DOCTYPE html><p>Sign in").overview.document_type, DocumentType::Html);
}
