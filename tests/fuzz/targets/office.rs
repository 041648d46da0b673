//! Checks that the readers of Office files do not panic, and that each picture gets one place in the text.
//!
//! A change to a ZIP archive would only break its checksums. So an input that starts with `@` lists parts, each as `@`,
//! its name, a line end, its content and a zero byte, and is packed here.

#![no_main]

use std::io::{Cursor, Write};

use libfuzzer_sys::fuzz_target;
use pixgate_fuzz::media::document::office;
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

fuzz_target!(|input: &[u8]| {
    let file = if input.starts_with(b"@") { packed(input) } else { input.to_vec() }.into();
    let Ok((extraction, pictures)) = office::detect(&file).and_then(|found| office::read(&file, found)) else { return };
    assert_eq!(extraction.pages.iter().map(|page| page.pictures.len()).sum::<usize>(), pictures.len());
    for page in &extraction.pages {
        assert!(page.pictures.is_sorted());
        assert!(page.pictures.iter().all(|&offset| page.text.is_char_boundary(offset)));
    }
});

fn packed(listing: &[u8]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for part in listing.split(|&byte| byte == 0).filter_map(|part| part.strip_prefix(b"@")) {
        let (name, content) = part.split_at(memchr::memchr(b'\n', part).unwrap_or(0));
        if archive.start_file(String::from_utf8_lossy(name), stored).is_ok() {
            archive.write_all(content.trim_ascii_start()).unwrap();
        }
    }
    archive.finish().unwrap().into_inner()
}
