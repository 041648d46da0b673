//! Opening a PDF, choosing the pages that need an image, and drawing them.

use image::RgbImage;

use super::{
    pdf_file::{file, image, read_with, show, show_in},
    problem,
};
use crate::{
    domain::{
        attachment::{FileProblem, Format, Recipe, Region, Rendition, Size},
        document::{DocumentProblem, DocumentType, ImageReason},
    },
    media::document::Document,
};

#[test]
fn only_a_file_without_its_end_is_called_damaged() {
    let whole = file(&["", ""], "");
    let inspection = Document::open([&whole[..], &[0; 5000]].concat()).unwrap().inspection();
    assert_eq!((inspection.pages, inspection.is_locked, inspection.is_cut_short), (Some(2), false, false));
    assert_eq!(problem(&whole[..40]), Some(DocumentProblem::Damaged));
    assert_eq!(problem(&file(&[], "")), Some(DocumentProblem::NoPages));
    assert_eq!(problem(b"%PDF-9.9\nnews\nstartxref\n9\n%%EOF"), Some(DocumentProblem::Unreadable(DocumentType::Pdf)));
}

#[test]
fn a_page_needs_an_image_only_where_text_cannot_stand_for_it() {
    let words = show(50, 300, "The fees for the northern berths");
    let row = |top| show(50, top, "North") + &show(200, top, "1450");
    let table = row(100) + &row(120) + &row(140);
    let curve: String = (0..40)
        .map(|step| format!("{} {} m {} {} l S ", 100 + 5 * step, 200 + 4 * step, 105 + 5 * step, 204 + 4 * step))
        .collect();
    let flowchart =
        "0.9 g 100 600 90 40 re 100 500 90 40 re 100 400 90 40 re f 0 g 145 600 m 145 540 l 145 500 m 145 440 l S "
            .to_owned()
            + &show(110, 185, "Order")
            + &show(110, 285, "Check")
            + &show(110, 385, "Pay");
    let over_line = show(50, 100, "1450") + "50 697 m 72 697 l S ";
    let cases = [
        ("an empty page", String::new(), None),
        ("a logo and a rule", image(740, 120, 50) + "50 730 m 550 730 l S" + &words, None),
        ("a frame and shading", "20 20 560 760 re S 0.9 g 40 490 500 30 re f 0 g ".to_owned() + &words, None),
        ("a table without rules", table.clone(), None),
        ("a table with rules", table + "40 712 m 250 712 l 40 650 m 250 650 l S", Some(ImageReason::RuledTable)),
        ("a scan", image(0, 600, 800), Some(ImageReason::Scan)),
        ("a photograph", image(200, 200, 150) + &words, Some(ImageReason::Figure)),
        ("bars", "50 100 30 90 re 90 100 30 150 re 130 100 30 40 re f ".to_owned() + &words, Some(ImageReason::Figure)),
        ("a flowchart", flowchart, Some(ImageReason::Figure)),
        ("a fraction", over_line.clone() + &show(55, 113, "12") + &show(41, 106, "="), Some(ImageReason::Figure)),
        ("a sum", over_line.clone() + &show(50, 113, "2900"), None),
        ("an underline", over_line + &show(50, 113, "The next line"), None),
        ("a curve in pieces", curve + &words, Some(ImageReason::Figure)),
        ("codes without a meaning", show_in("X", 50, 100, "ABCDEF"), Some(ImageReason::UnreadableText)),
    ];
    for (name, content, expected) in cases {
        assert_eq!(read_with(&content, "").page.image, expected, "{name}");
    }
}

#[test]
fn a_pdf_may_start_with_any_amount_of_white_space() {
    let padded = [b"\r\n ".repeat(9000), file(&[&show(50, 50, "Fees")], "")].concat();
    assert_eq!(Document::open(padded).unwrap().read_pages(1..=1).next().unwrap().page.text, "Fees");
}

#[test]
fn raised_and_lowered_text_does_not_join_a_number() {
    let line = |before, rise, size, text, after| {
        let content = format!(
            "BT /F 10 Tf 50 700 Td ({before}) Tj /F {size} Tf {rise} Ts ({text}) Tj /F 10 Tf 0 Ts ({after}) Tj ET"
        );
        read_with(&content, "").page.text
    };
    assert_eq!(line("Dose 10", 4, 7, "6", " units"), "Dose 10⁶ units");
    assert_eq!(line("Dose 10", 3, 10, "-6", " units"), "Dose 10⁻⁶ units");
    assert_eq!(line("Up to 2", 4, 7, "n", " ways"), "Up to 2<sup>n</sup> ways");
    assert_eq!(line("It is 101", -2, 7, "2", " here"), "It is 101₂ here");
    assert_eq!(line("", 4, 7, "1", "2025 only"), "¹2025 only");
    assert_eq!(line("The 21", 4, 7, "st", " day"), "The 21st day");
    assert_eq!(line("Pure H", -2, 7, "2", "O only"), "Pure H2O only");
}

#[test]
fn text_with_a_line_through_it_is_struck_out() {
    let with_line = |left, right, height| {
        let line = format!("{left} {height} m {right} {height} l S ");
        read_with(&(line + &show(50, 100, "900") + &show(70, 100, "750")), "").page.text
    };
    assert_eq!(with_line(50, 67, 703), "~~900~~ 750");
    assert_eq!(with_line(50, 67, 699), "900 750", "an underline");
    assert_eq!(with_line(20, 400, 703), "900 750", "a gridline");
    for drawing in ["11 w 50 703 m 67 703 l S ", "50 703 m 67 703 l S 1 g 40 690 99 30 re f 0 g "] {
        assert_eq!(read_with(&(drawing.to_owned() + &show(50, 100, "900")), "").page.text, "900", "{drawing}");
    }
}

#[test]
fn a_scan_gives_its_hidden_text_and_an_image() {
    let read = read_with(&(image(0, 600, 800) + "3 Tr " + &show(50, 100, "HARBOR 4821")), "");
    assert_eq!((read.page.text.as_str(), read.page.image), ("HARBOR 4821", Some(ImageReason::Scan)));
}

#[test]
fn comments_follow_the_text_of_their_page() {
    let note = "/Rect [0 0 9 9] /T (Ann) /Contents (Too\\rdear)";
    let annotations = format!("/Annots [<< /Subtype /Text {note} >> << /Subtype /Popup {note} >>]");
    assert_eq!(read_with(&show(50, 50, "Fees"), &annotations).page.text, "Fees\n\n[comment by Ann: Too dear]");
}

fn recipe(region: Option<Region>) -> Recipe {
    Recipe { region, ..Recipe::plain(&[Format::Png], 1 << 20, 400) }
}

/// The first page as an image, and the text that it does not show.
fn draw(content: &str, page_entries: &str, region: Option<Region>) -> (RgbImage, Option<String>) {
    let rendition = Document::open(file(&[content], page_entries)).unwrap().draw_page(1, &recipe(region));
    let Rendition::Redrawn { source, images, undrawn_text, .. } = rendition else { panic!("{rendition:?}") };
    assert_eq!(source.size, Size::new(1176, 1568));
    (image::load_from_memory(&images[0].data).unwrap().into_rgb8(), undrawn_text)
}

fn has_ink(image: &RgbImage) -> bool {
    image.pixels().any(|pixel| pixel.0[1] < 200)
}

#[test]
fn a_region_is_drawn_anew_at_full_size() {
    let red_corner = "1 0 0 rg 0 400 300 400 re f";
    let (whole, _) = draw(red_corner, "", None);
    assert_eq!((whole.dimensions(), whole[(10, 10)].0, whole[(290, 10)].0), ((300, 400), [255, 0, 0], [255; 3]));
    let (part, _) = draw(red_corner, "", Some(Region { left: 538, top: 0, right: 638, bottom: 50 }));
    assert_eq!((part.dimensions(), part[(190, 10)].0, part[(210, 10)].0), ((400, 200), [255, 0, 0], [255; 3]));

    let document = Document::open(file(&[red_corner], "")).unwrap();
    let outside = recipe(Some(Region { left: 2000, top: 0, right: 2100, bottom: 50 }));
    assert_eq!(document.draw_page(1, &outside), Rendition::Omitted(FileProblem::OutsideRegion(Size::new(1176, 1568))));
    assert_eq!(document.draw_page(2, &recipe(None)), Rendition::Omitted(FileProblem::Undecodable));
}

#[test]
fn text_without_a_font_is_drawn_in_another_or_else_reported() {
    let (cyrillic, undrawn) = draw(&show_in("U", 50, 100, "Причал"), "", None);
    assert!(has_ink(&cyrillic) && undrawn.is_none());
    // Unicode has not assigned this code, so no machine has a font for it.
    let (_, undrawn) = draw(&(show(50, 50, "Drawn") + &show_in("U", 50, 100, "A\u{ab6f}")), "", None);
    assert_eq!(undrawn.as_deref(), Some("A\u{ab6f}"));
}

#[test]
fn a_value_that_the_form_does_not_draw_is_drawn() {
    let (form, _) = draw("", "/Annots [<< /Subtype /Widget /Rect [120 696 300 710] /FT /Tx /V (WWWW) >>]", None);
    assert!(has_ink(&form));
}

#[test]
fn content_that_is_lost_does_not_pass_for_a_blank_page() {
    let missing = String::from_utf8(file(&[""], "")).unwrap().replace("/Contents 5 0 R", "/Contents 9 0 R");
    assert!(Document::open(missing.into()).unwrap().read_pages(1..=1).next().unwrap().page.is_unread);
    assert!(!read_with("", "").page.is_unread);

    let bad_scan = "600 0 0 800 0 0 cm BI /W 8 /H 8 /BPC 8 /CS /G /F /DCT ID no JPEG EI Q";
    let rendition = Document::open(file(&[bad_scan], "")).unwrap().draw_page(1, &recipe(None));
    assert_eq!(rendition, Rendition::Omitted(FileProblem::Undecodable));
}
