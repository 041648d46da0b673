//! The same three documents, saved in every format, have to give the same values. See `fixtures/documents`.

use std::{fs::File, io::Read, path::Path};

use flate2::read::GzDecoder;

use super::{extract, texts};
use crate::{
    domain::{
        attachment::{Format, Recipe, Rendition, Size},
        document::LeftOut,
    },
    media::document::Document,
};

const REPORTS: [&str; 4] = ["report.docx", "report.doc", "report.odt", "report.rtf.gz"];
const WORKBOOKS: [&str; 3] = ["fees.xlsx", "fees.xls", "fees.ods"];
const DECKS: [&str; 3] = ["plan.pptx", "plan.odp", "plan.ppt.gz"];

fn fixture(name: &str) -> Vec<u8> {
    let file = File::open(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/documents").join(name)).unwrap();
    let mut reader: Box<dyn Read> = if name.ends_with(".gz") { Box::new(GzDecoder::new(file)) } else { Box::new(file) };
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

fn assert_has_once(name: &str, text: &str, expected: &[&str]) {
    for piece in expected {
        assert_eq!(text.matches(piece).count(), 1, "{piece:?} in {name}:\n{text}");
    }
}

#[test]
fn a_text_document_says_the_same_in_every_format() {
    for name in REPORTS {
        let expected = [
            "Page header: Harbour draft\n\n# Fees\n\nDose 10⁶ at ~~900~~ 750\n\n",
            "Причал 九千円 [comment by Office: Waived until March]",
            "Due in 2026[^1]\n\n[^1]: Or later\n\n3. Berths\n  3.a) North\n4. Cranes\n\n",
            "| Item | Total |\n|---|---|\n| Rope | 1450 |\n| Chain | (merged above) |\n\n[picture 1]\n\nThe end",
            "Text box: Unaudited",
        ];
        assert_has_once(name, &texts(&extract(&fixture(name))).concat(), &expected);
    }
}

#[test]
fn a_workbook_says_the_same_in_every_format() {
    for name in WORKBOOKS {
        let extraction = extract(&fixture(name));
        let [fees, salaries] = texts(&extraction)[..] else { panic!("{name}: {extraction:?}") };
        let table = "| Item | Total |\n|---|---|\n| Loss | -2,600 |\n| Due | 2026-03-09 |\n| Rope | 1450 |\n\
                     | Chain | (merged above) |\n| Buoy | ~~300~~ |\n\
                     | Dose 10⁶ at ~~900~~ 750 | 20 [comment by Office: Waived until March] |\n";
        // LibreOffice saves no author in Excel's formats.
        let fees = fees.replace("[comment:", "[comment by Office:");
        assert_has_once(name, &fees, &[table, "Text box: Unaudited", "[picture 1]", "Page header: Harbour draft"]);
        assert_eq!(salaries, "## Sheet: Salaries (hidden, so it is left out)\n", "{name}");
        assert_eq!(extraction.overview.left_out, [LeftOut::HiddenSheets, LeftOut::HiddenCells].into(), "{name}");
    }
}

#[test]
fn a_presentation_says_the_same_in_every_format() {
    for name in DECKS {
        let extraction = extract(&fixture(name));
        let [first, "", third] = texts(&extraction)[..] else { panic!("{name}: {extraction:?}") };
        assert_has_once(name, first, &["Dose 10⁶ at", "[picture 1]", "Mention the tide"]);
        if name.contains(".ppt.") {
            assert!(extraction.overview.left_out.contains(&LeftOut::Unchecked));
        } else {
            assert_has_once(name, first, &["~~900~~ 750", "Speaker notes: Mention"]);
            assert_has_once(name, third, &["Arrow: Invoice → Approve"]);
        }
    }
}

#[test]
fn the_picture_is_drawn_from_every_format() {
    for name in REPORTS.iter().chain(&WORKBOOKS).chain(&DECKS) {
        let document = Document::open(fixture(name)).unwrap();
        let rendition = document.draw_page(1, &Recipe::plain(&[Format::Png], 1 << 20, 1568));
        let Rendition::Redrawn { source, images, .. } = rendition else { panic!("{name}: {rendition:?}") };
        assert_eq!(source.size, Size::new(120, 80), "{name}");
        let pixels = image::load_from_memory(&images[0].data).unwrap().into_rgb8();
        assert_eq!([pixels[(9, 9)].0, pixels[(110, 9)].0], [[255, 0, 0], [0, 0, 255]], "{name}");
    }
}

#[test]
fn a_damaged_file_never_panics() {
    let mut rng = fastrand::Rng::with_seed(26);
    for name in ["report.doc", "fees.xls", "report.rtf.gz"] {
        let whole = fixture(name);
        for _ in 0..40 {
            let mut file = whole.clone();
            (0..30).for_each(|_| file[rng.usize(8..whole.len().min(20_000))] = rng.u8(..));
            let Ok(extraction) = Document::open(file).and_then(|document| document.extract()) else { continue };
            for page in extraction.pages {
                assert!(page.pictures.iter().all(|&offset| page.text.is_char_boundary(offset)), "{name}");
            }
        }
    }
}
