//! Office files, reduced to the parts that a reader needs.

use std::io::{Cursor, Write};

use zip::{ZipWriter, write::SimpleFileOptions};

use super::{extract, problem, texts};
use crate::{
    domain::{
        attachment::{Format, Recipe, Region, Rendition, Size},
        document::{DocumentProblem, DocumentType, LeftOut, Unit},
    },
    media::document::Document,
};

const SCHEMAS: &str = "http://schemas.openxmlformats.org";

/// The prefixes are declared on every root. The readers look only at local names.
const PREFIXES: &str =
    r#"xmlns:w="{S}/w" xmlns:a="{S}/a" xmlns:m="{S}/m" xmlns:r="{S}/officeDocument/2006/relationships""#;

/// An Office file whose first part is its main one. `{S}` in a part stands for the start of the schemas' names.
fn package(parts: &[(&str, String)]) -> Vec<u8> {
    with_files(parts, &[])
}

fn with_files(parts: &[(&str, String)], files: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let root = ("_rels/.rels", relationships("officeDocument", &[parts[0].0]));
    let parts = parts
        .iter()
        .chain([&root])
        .map(|(name, xml)| (*name, xml.replace("{P}", PREFIXES).replace("{S}", SCHEMAS).into()));
    for (name, content) in parts.chain(files.iter().cloned()) {
        archive.start_file(name, SimpleFileOptions::default()).unwrap();
        archive.write_all(&content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// The ids are `r0`, `r1` and so on.
fn relationships(kind: &str, targets: &[&str]) -> String {
    let kind = format!("{SCHEMAS}/officeDocument/2006/relationships/{kind}");
    let entry = |(index, target)| format!(r#"<Relationship Id="r{index}" Type="{kind}" Target="{target}"/>"#);
    let entries: String = targets.iter().enumerate().map(entry).collect();
    format!(r#"<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{entries}</Relationships>"#)
}

fn word_part(body: &str) -> (&'static str, String) {
    (
        "word/document.xml",
        format!(r#"<document xmlns="{{S}}/wordprocessingml/2006/main" {{P}}><body>{body}</body></document>"#),
    )
}

fn word_file() -> Vec<u8> {
    let cell = |text| format!("<tc><p><r><t>{text}</t></r></p></tc>");
    let bold = |text| format!("<r><rPr><b/></rPr><t>{text}</t></r>");
    let [berth, fee, name, amount] = ["Berth", "Fee", "A|B", "1450"].map(cell);
    package(&[word_part(&format!(
        "<p>{}{}</p><tbl><tr>{berth}{fee}</tr><tr>{name}{amount}</tr></tbl>",
        bold("Fe"),
        bold("es")
    ))])
}

/// The text of a workbook with one sheet. Its cell style 1 has the number format `id`, which is defined as `code`.
fn sheet_text(cells: &str, id: u32, code: &str, settings: &str) -> String {
    let part = |root: &str, content: &str| {
        format!(r#"<{root} xmlns="{{S}}/spreadsheetml/2006/main" {{P}}>{content}</{root}>"#)
    };
    let defined =
        if code.is_empty() { String::new() } else { format!("<numFmt numFmtId='{id}' formatCode='{code}'/>") };
    let styles = format!("<numFmts>{defined}</numFmts><cellXfs><xf numFmtId='0'/><xf numFmtId='{id}'/></cellXfs>");
    let styles_link = relationships("styles", &["styles.xml"]).replace("r0", "r1");
    let styles_link = &styles_link[styles_link.find("<Relationship ").unwrap()..];
    let extraction = extract(&package(&[
        (
            "xl/workbook.xml",
            part("workbook", &format!("<sheets><sheet name='S' sheetId='1' r:id='r0'/></sheets>{settings}")),
        ),
        ("xl/_rels/workbook.xml.rels", relationships("worksheet", &["s.xml"]).replace("</Relationships>", styles_link)),
        ("xl/styles.xml", part("styleSheet", &styles)),
        ("xl/s.xml", part("worksheet", &format!("<sheetData><row r='1'>{cells}</row></sheetData>"))),
    ]));
    texts(&extraction).concat().trim_start_matches("## Sheet: S").trim().to_owned()
}

/// A presentation with a slide for each list of shapes. Each slide can refer to `chart` as `r0`.
fn deck(slides: &[&str], chart: &str) -> Vec<u8> {
    let names = ["ppt/1.xml", "ppt/2.xml", "ppt/3.xml"];
    let order: String = (0..slides.len()).map(|index| format!("<sldId id='9' r:id='r{index}'/>")).collect();
    let main = format!(
        r#"<presentation xmlns="{{S}}/presentationml/2006/main" {{P}}><sldIdLst>{order}</sldIdLst></presentation>"#
    );
    let mut parts = vec![
        ("ppt/presentation.xml", main),
        ("ppt/_rels/presentation.xml.rels", relationships("slide", &["1.xml", "2.xml", "3.xml"])),
        ("ppt/_rels/1.xml.rels", relationships("chart", &["chart.xml"])),
        ("ppt/chart.xml", chart.to_owned()),
    ];
    parts.extend(
        names
            .into_iter()
            .zip(slides)
            .map(|(name, it)| (name, format!("<sld {{P}}><cSld><spTree>{it}</spTree></cSld></sld>"))),
    );
    package(&parts)
}

/// A box of 2 by 2 cm whose left side is `left` cm from the edge.
fn shape(text: &str, left: u32) -> String {
    let place = format!("<off x='{}' y='0'/><ext cx='720000' cy='720000'/>", left * 360_000);
    format!("<sp><spPr><xfrm>{place}</xfrm></spPr><txBody><p><r><t>{text}</t></r></p></txBody></sp>")
}

/// A workbook whose sheet "Fees" has these rows, beside a cover and a hidden sheet. `=` starts a formula.
fn workbook(rows: &[&[&str]]) -> Vec<u8> {
    let cell = |(column, text): (usize, &&str), row: usize| {
        let place = format!("{}{}", char::from(b'A' + column as u8), row + 1);
        match text.strip_prefix('=') {
            Some(formula) => format!(r#"<c r="{place}"><f>{formula}</f><v></v></c>"#),
            None => format!(r#"<c r="{place}" t="inlineStr"><is><t>{text}</t></is></c>"#),
        }
    };
    let sheet = |rows: &[&[&str]]| {
        let row = |(index, cells): (usize, &&[&str])| {
            let cells: String = cells.iter().enumerate().map(|it| cell(it, index)).collect();
            format!(r#"<row r="{}">{cells}</row>"#, index + 1)
        };
        let rows: String = rows.iter().enumerate().map(row).collect();
        format!(r#"<worksheet xmlns="{SCHEMAS}/spreadsheetml/2006/main"><sheetData>{rows}</sheetData></worksheet>"#)
    };
    let main = r#"<workbook xmlns="{S}/spreadsheetml/2006/main" xmlns:r="{S}/officeDocument/2006/relationships"><sheets>
        <sheet name="Cover" sheetId="1" r:id="r0"/><sheet name="Fees" sheetId="2" r:id="r1"/>
        <sheet name="Secret" sheetId="3" state="hidden" r:id="r0"/>
        </sheets></workbook>"#;
    package(&[
        ("xl/workbook.xml", main.to_owned()),
        ("xl/_rels/workbook.xml.rels", relationships("worksheet", &["worksheets/sheet1.xml", "worksheets/sheet2.xml"])),
        ("xl/worksheets/sheet1.xml", sheet(&[&["Harbour"]])),
        ("xl/worksheets/sheet2.xml", sheet(rows)),
    ])
}

#[test]
fn a_word_file_becomes_markdown() {
    let extraction = extract(&word_file());
    assert_eq!(texts(&extraction), ["**Fees**\n\n| Berth | Fee |\n|---|---|\n| A\\|B | 1450 |"]);
    assert_eq!(extraction.overview.document_type, DocumentType::Docx);
}

#[test]
fn equations_signs_fields_and_deletions_keep_their_meaning() {
    let power = "<m:sSup><m:e><m:r><m:t>10</m:t></m:r></m:e><m:sup><m:r><m:t>6</m:t></m:r></m:sup></m:sSup>";
    let mark = |kind| format!("<r><fldChar w:fldCharType='{kind}'/></r>");
    let [begin, separate, end] = ["begin", "separate", "end"].map(mark);
    let link = format!(r#"{begin}<r><instrText>HYPERLINK "https://a.example"</instrText></r>{separate}"#);
    let extraction = extract(&package(&[word_part(&format!(
        "<p><m:oMath><m:f><m:num>{power}</m:num><m:den><m:r><m:t>x</m:t></m:r></m:den></m:f></m:oMath></p>
         <p><r><t>5 </t></r><r><rPr><rFonts w:ascii='Symbol'/></rPr><t>m</t></r><r><t>g</t></r></p>
         <p><del><r><delText>30</delText></r></del><ins><r><t>60</t></r></ins><r><rPr><vanish/></rPr><t>1</t></r></p>
         <p>{link}<r><t>Fe</t></r>{end}{link}<r><t>es</t></r>{end}</p>"
    ))]));
    assert_eq!(texts(&extraction), ["$\\frac{{10}^{6}}{x}$\n\n5 μg\n\n60\n\n[Fees](https://a.example)"]);
    assert_eq!(extraction.overview.left_out, [LeftOut::TrackedDeletions].into());
}

#[test]
fn a_picture_is_sent_once_and_as_it_is_cropped_and_others_are_named() {
    let picture = |id, cm: u32, crop| {
        let fill = format!("<blipFill><blip r:embed='{id}'/><srcRect l='{crop}'/></blipFill>");
        let size = format!("<extent cx='{0}' cy='{0}'/>", cm * 360_000);
        format!(
            "<p><r><drawing><inline>{size}<graphic><graphicData><pic>{fill}</pic></graphicData></graphic></inline></drawing></r></p>"
        )
    };
    let body =
        [("r0", 1, 0), ("r0", 9, 50_000), ("r0", 9, 50_000), ("r1", 9, 0)].map(|(id, cm, crop)| picture(id, cm, crop));
    let mut png = Cursor::new(Vec::new());
    let halves = image::GrayImage::from_fn(200, 100, |x, _| [if x < 100 { 0 } else { 255 }].into());
    halves.write_to(&mut png, image::ImageFormat::Png).unwrap();
    let document = |body: &str| {
        with_files(
            &[word_part(body), ("word/_rels/document.xml.rels", relationships("image", &["a.png", "b.emf"]))],
            &[("word/a.png", png.get_ref().clone()), ("word/b.emf", [&[1; 40][..], b" EMF\0"].concat())],
        )
    };
    let row = format!("<tr><tc><p><r><t>Build</t></r></p></tc><tc>{}</tc></tr>", body[0]);
    let table = extract(&document(&format!("<tbl>{}</tbl>", row.repeat(3)))).pages.remove(0);
    assert_eq!((table.text.matches("| Build | [picture 1").count(), table.pictures.len()), (3, 1), "{}", table.text);

    let file = document(&body.concat());
    let extraction = extract(&file);
    let before = "[icon or logo]\n\n[picture 1]";
    assert_eq!(
        texts(&extraction),
        [format!("{before}\n\n[picture 1 again]\n\n[picture in EMF, which cannot be shown]")]
    );
    assert_eq!(extraction.pages[0].pictures, [before.len()]);
    assert_eq!(extraction.overview.left_out, [LeftOut::UndrawablePictures].into());

    for region in [None, Some(Region { left: 0, top: 0, right: 500, bottom: 60 })] {
        let recipe = Recipe { region, ..Recipe::plain(&[Format::Png], 1 << 20, 1568) };
        let rendition = Document::open(file.clone()).unwrap().draw_page(1, &recipe);
        let Rendition::Redrawn { source, images, .. } = rendition else { panic!("{rendition:?}") };
        assert_eq!(source.size, Size::new(100, 100));
        assert!(image::load_from_memory(&images[0].data).unwrap().into_luma8().iter().all(|&grey| grey > 200));
    }
}

#[test]
fn a_table_that_was_pasted_as_emf_gives_its_words() {
    let record = |(x, y, text): (u32, u32, &str)| {
        let units: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let mut fields = [0; 21];
        fields[..2].copy_from_slice(&[84, 88]);
        fields[9..13].copy_from_slice(&[x, y, 2, 84]);
        fields[18..].copy_from_slice(&[76, 10, 10]);
        [fields.map(u32::to_le_bytes).as_flattened(), &units].concat()
    };
    let header = [&[1, 0, 0, 0, 44, 0, 0, 0][..], &[0; 32], b" EMF"].concat();
    let emf = [header, [(0, 0, "14"), (20, 0, "50"), (60, 0, "20"), (0, 30, "北港")].map(record).concat()].concat();
    let body = "<p><r><object><shape><imagedata r:id='r0'/></shape></object></r></p>";
    let parts = [word_part(body), ("word/_rels/document.xml.rels", relationships("image", &["a.emf"]))];
    let expected = "[picture in EMF, which cannot be shown] Its words, without their layout:\n1450 | 20\n北港";
    assert_eq!(texts(&extract(&with_files(&parts, &[("word/a.emf", emf)]))), [expected]);
}

#[test]
fn a_number_is_written_as_it_shows_unless_that_changes_its_meaning() {
    for (value, id, code, expected) in [
        ("-1450", 170, "#,##0;[Red]#,##0", "-1,450"),
        ("-1450", 170, r#"0" (net)";[Red]0" (net)""#, "-1450 (net)"),
        ("-1450", 170, "#,##0;▲#,##0", "▲1,450"),
        ("-1450", 38, "", "(1,450)"),
        ("1999999", 170, r#"$#,##0,,"M""#, "$2M"),
        ("-2750000", 170, "#,##0,,;(#,##0,,)", "(3)"),
        ("1234567", 170, "#,##0,", "1,235"),
        ("1500", 170, r#"[&gt;=1000]0,"K";0"#, "2K"),
        ("1.005", 2, "", "1.01"),
        ("0.155", 10, "", "15.50%"),
        ("123456789012", 0, "", "123456789012"),
        ("0.30000000000000004", 0, "", "0.3"),
        ("1450", 170, "[DBNum1][$-804]General", "1450"),
        ("1450", 170, ";;;", ""),
        ("46090", 31, "", "2026-03-09"),
        ("46090", 57, "", "2026-03-09"),
        ("46090", 170, r#"[$-411]ggge"年"m"月"d"日""#, "2026-03-09"),
        ("46090", 170, r#"yyyy"년" m"월""#, "2026-03"),
        ("46090", 170, "aaa", "Mon"),
        ("46090.75", 22, "", "2026-03-09 18:00"),
        ("0.75", 32, "", "18:00"),
        ("1.5", 46, "", "36:00:00"),
    ] {
        assert_eq!(sheet_text(&format!("<c r='A1' s='1'><v>{value}</v></c>"), id, code, ""), expected, "{id} {code}");
    }
    assert_eq!(sheet_text("<c r='A1' s='1'><v>44628</v></c>", 14, "", "<workbookPr date1904='1'/>"), "2026-03-09");
}

#[test]
fn a_formula_is_shown_only_if_its_result_was_not_saved() {
    let zero = "<c r='A1'><f>B1-C1</f><v>0</v></c>";
    assert_eq!(sheet_text(zero, 0, "", ""), "0");
    assert_eq!(sheet_text(zero, 0, "", "<calcPr fullCalcOnLoad='1'/>"), "=B1-C1");
    assert_eq!(sheet_text("<c r='A1' t='str'><f>T(B1)</f><v></v></c>", 0, "", ""), "");
}

#[test]
fn text_in_a_cell_can_be_struck_out_in_part() {
    let runs = "<r><rPr><strike/></rPr><t>900</t></r><r><t> 750</t></r>";
    assert_eq!(sheet_text(&format!("<c r='A1' t='inlineStr'><is>{runs}</is></c>"), 0, "", ""), "~~900~~ 750");
}

#[test]
fn an_archive_is_damaged_only_if_it_is_cut_short() {
    assert_eq!(problem(&word_file()[..200]), Some(DocumentProblem::Damaged));
    assert_eq!(problem(&package(&[("notes.txt", String::new())])), Some(DocumentProblem::UnknownType));
}

#[test]
fn a_sheet_keeps_its_title_apart_from_its_header() {
    let extraction = extract(&workbook(&[
        &["Fees for 2026"],
        &[],
        &["Berth", "", "Fee"],
        &["North", "", "1450"],
        &[],
        &["South", "", "320"],
        &[],
        &["Ship", "", "Flag"],
        &["Tern", "", "=A1"],
    ]));
    let fees = "## Sheet: Fees\n\nFees for 2026\n\n| Berth | Fee |\n|---|---|\n| North | 1450 |\n| South | 320 |\n\n\
                | Ship | Flag |\n|---|---|\n| Tern | =A1 |\n";
    let hidden = "## Sheet: Secret (hidden, so it is left out)\n";
    assert_eq!(texts(&extraction), ["## Sheet: Cover\n\nHarbour\n", fees, hidden]);
    assert_eq!(extraction.overview.left_out, [LeftOut::HiddenSheets, LeftOut::FormulaResults].into());
}

#[test]
fn each_part_of_a_long_sheet_has_the_header() {
    let mut rows: Vec<&[&str]> = vec![&["North", "1450"]; 601];
    rows[0] = &["Berth", "Fee"];
    let extraction = extract(&workbook(&rows));
    let parts = texts(&extraction);
    assert_eq!(parts.concat().matches("| North | 1450 |").count(), 600);
    assert!(parts[2].starts_with("## Sheet: Fees (continued)\n\n| Berth | Fee |\n|---|---|\n| North"), "{}", parts[2]);
}

#[test]
fn slides_keep_their_numbers_when_one_cannot_be_read() {
    let extraction = extract(&deck(&[&shape("First", 0), &shape("Profit & loss", 0), &shape("Last", 0)], ""));
    assert_eq!((extraction.overview.unit, texts(&extraction)), (Unit::Slide, vec!["First", "", "Last"]));
    assert!(extraction.pages[1].is_unread);
}

#[test]
fn a_loose_arrow_joins_the_shapes_at_its_ends() {
    let read = |flip, length_cm: u32| {
        let place = format!(
            "<xfrm flipH='{flip}'><off x='720000' y='360000'/><ext cx='{}' cy='0'/></xfrm>",
            length_cm * 360_000
        );
        let arrow = format!("<cxnSp><spPr>{place}<ln><tailEnd type='arrow'/></ln></spPr></cxnSp>");
        extract(&deck(&[&(shape("Order", 0) + &shape("Pay", 8) + &arrow)], ""))
    };
    assert_eq!(texts(&read(0, 6)), ["Order\n\nPay\n\nArrow: Order → Pay"]);
    assert_eq!(texts(&read(1, 6)), ["Order\n\nPay\n\nArrow: Pay → Order"]);
    assert_eq!(texts(&read(0, 3)), ["Order\n\nPay"]);
    assert_eq!(read(0, 3).overview.left_out, [LeftOut::Arrows].into());
}

#[test]
fn a_chart_gives_its_title_and_its_values_in_their_formats() {
    let data = |code, first, second| {
        format!("<formatCode>{code}</formatCode><pt idx='0'><v>{first}</v></pt><pt idx='1'><v>{second}</v></pt>")
    };
    let series = format!(
        "<ser><tx><v>Used</v></tx><cat>{}</cat><val>{}</val></ser>",
        data("m/d/yy", 46090.0, 46091.0),
        data("0%", 0.25, 0.5)
    );
    let title = "<title><tx><rich><p><r><t>Berths</t></r></p></rich></tx></title>";
    let chart =
        format!("<chartSpace><chart>{title}<plotArea><barChart>{series}</barChart></plotArea></chart></chartSpace>");
    let frame = "<graphicFrame><graphic><graphicData><chart r:id='r0'/></graphicData></graphic></graphicFrame>";
    let expected = "Chart (bar): Berths\n\n| | Used |\n|---|---|\n| 2026-03-09 | 25% |\n| 2026-03-10 | 50% |";
    assert_eq!(texts(&extract(&deck(&[frame], &chart))), [expected]);
}

#[test]
fn rtf_reads_each_font_in_its_own_code_page() {
    let file = br"{\rtf1\ansi\ansicpg1251{\fonttbl{\f0 Arial;}{\f1\fcharset128 Mincho;}}\'c4\'e0 {\f1\'93\'fa\'96\'7b} \u8364?5\par}";
    assert_eq!(texts(&extract(file)), ["Да 日本 €5"]);
}

#[test]
fn a_book_gives_its_chapters_in_the_order_of_its_spine() {
    let manifest = "<manifest><item id='a' href='a.xhtml'/><item id='b' href='b%201.xhtml'/></manifest>";
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in [
        ("META-INF/container.xml", "<container><rootfile full-path='book/all.opf'/></container>"),
        (
            "book/all.opf",
            &format!("<package>{manifest}<spine><itemref idref='b'/><itemref idref='a'/></spine></package>"),
        ),
        (
            "book/a.xhtml",
            "<html><body><ol start='3'><li><p>Caf&eacute; &amp; 10<sup>6</sup></p></li></ol></body></html>",
        ),
        ("book/b 1.xhtml", "<html><head><title>No</title></head><body><h2>Tides</h2></body></html>"),
    ] {
        archive.start_file(name, SimpleFileOptions::default()).unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    assert_eq!(texts(&extract(&archive.finish().unwrap().into_inner())), ["## Tides\n\n3. Café & 10⁶"]);
}
