//! OpenDocument files with another file inside them.

use std::io::{Cursor, Write};

use zip::{ZipWriter, write::SimpleFileOptions};

use super::{extract, texts};
use crate::domain::document::LeftOut;

const FRAME: &str = "<frame><object href='./Object 1'/><image href='./Replacement'/></frame>";

/// A text with an embedded workbook. Rows are 1 cm high and columns 2 cm wide.
fn text_with_workbook(sheets: &str, settings: &[(&str, &str)]) -> Vec<u8> {
    let styles = "<automatic-styles><style name='r' family='table-row'><properties row-height='1cm'/></style>\
                  <style name='c' family='table-column'><properties column-width='2cm'/></style></automatic-styles>";
    let settings: String =
        settings.iter().map(|(name, value)| format!("<config-item name='{name}'>{value}</config-item>")).collect();
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in [
        ("mimetype", "application/vnd.oasis.opendocument.text".to_owned()),
        ("content.xml", format!("<document><body><text><p>Fees{FRAME}</p><p>The end</p></text></body></document>")),
        (
            "Object 1/content.xml",
            format!("<document>{styles}<body><spreadsheet>{sheets}</spreadsheet></body></document>"),
        ),
        ("Object 1/settings.xml", format!("<settings>{settings}</settings>")),
    ] {
        archive.start_file(name, SimpleFileOptions::default()).unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn sheet(name: &str, rows: &[&[&str]]) -> String {
    let row = |cells: &&[&str]| {
        let cells: String = cells.iter().map(|text| format!("<table-cell><p>{text}</p></table-cell>")).collect();
        format!("<table-row style-name='r'>{cells}</table-row>")
    };
    let rows: String = rows.iter().map(row).collect();
    format!("<table name='{name}'><table-column style-name='c' number-columns-repeated='9'/>{rows}</table>")
}

const AREA: [(&str, &str); 5] = [
    ("ActiveTable", "Fees"),
    ("VisibleAreaTop", "1000"),
    ("VisibleAreaHeight", "1990"),
    ("VisibleAreaLeft", "0"),
    ("VisibleAreaWidth", "4010"),
];

#[test]
fn an_embedded_workbook_gives_only_the_area_that_shows() {
    let fees = sheet("Fees", &[&["Draft"], &["Item", "Total", "Margin"], &["Rope", "1450", "300"], &["Chain", "20"]]);
    let extraction = extract(&text_with_workbook(&(sheet("Salaries", &[&["9000"]]) + &fees), &AREA));
    assert_eq!(texts(&extraction), ["Fees\n\n| Item | Total |\n|---|---|\n| Rope | 1450 |\n\nThe end"]);
    assert_eq!(extraction.overview.left_out, [LeftOut::HiddenSheets, LeftOut::HiddenCells].into());
}

#[test]
fn an_embedded_workbook_is_named_if_its_area_is_unknown_or_it_is_inside_another() {
    let holds_itself = sheet("Fees", &[&["Draft"], &[&FRAME.replace("./Object 1", "/Object 1")]]);
    for (sheets, settings) in [(sheet("Fees", &[&["Rope"]]), &[][..]), (holds_itself, &AREA[..])] {
        let extraction = extract(&text_with_workbook(&sheets, settings));
        assert!(extraction.overview.left_out.contains(&LeftOut::EmbeddedFiles), "{extraction:?}");
    }
}
