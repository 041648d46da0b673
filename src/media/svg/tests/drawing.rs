//! Tests of sizes, fonts, embedded images and note images.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{ImageFormat, Rgba};

use super::*;
use crate::{
    domain::attachment::{Region, Size},
    media::svg::note_image,
};

fn image_of(href: &str) -> String {
    svg(&format!(r#"<image width="400" height="120" href="{href}"/>"#))
}

fn data_url(file: &[u8]) -> String {
    format!("data:image/png;base64,{}", BASE64_STANDARD.encode(file))
}

fn green_square(format: ImageFormat) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    RgbaImage::from_pixel(8, 8, Rgba(GREEN)).write_to(&mut file, format).unwrap();
    file.into_inner()
}

#[test]
fn a_drawing_gets_its_natural_size_and_a_legible_scale() {
    let small_print = r#"<text y="20" font-size="7">small print</text>"#;
    for (attributes, inside, natural, drawn) in [
        (r#"width="480" height="160""#, "", (480, 160), (480, 160)),
        (r#"width="3in" height="72pt""#, "", (288, 96), (288, 96)),
        (r#"width="50%" viewBox="5 5 480 160""#, "", (480, 160), (480, 160)),
        (r#"width="100%" height="320" viewBox="0 0 480 160""#, "", (960, 320), (960, 320)),
        (r#"width="480" height="160" style="width:100%;height:auto""#, "", (480, 160), (480, 160)),
        (r#"viewBox="0 0 16 8""#, "", (16, 8), (256, 128)),
        (r#"width="300" height="100""#, small_print, (300, 100), (600, 200)),
        (r#"width="1e9" height="1e9""#, "", (1_000_000_000, 1_000_000_000), (1568, 1568)),
        (r#"width="500" height="5000""#, "", (500, 5000), (500, 5000)),
        (r#"width="3136" height="9000""#, "", (3136, 9000), (1568, 4500)),
        ("", r#"<rect x="-50" y="20" width="400" height="100"/>"#, (416, 128), (416, 128)),
        ("", r#"<rect x="9000" y="9000" width="400" height="100"/>"#, (416, 116), (416, 116)),
    ] {
        let drawing = try_draw(format!("<svg {attributes}>{inside}</svg>"), &recipe()).unwrap();
        assert_eq!((drawing.size.width, drawing.size.height), natural, "{attributes}{inside}");
        assert_eq!(drawing.pixels.dimensions(), drawn, "{attributes}{inside}");
    }
}

#[test]
fn without_tiles_a_long_drawing_keeps_to_the_edge() {
    let drawing = try_draw(r#"<svg width="500" height="5000"/>"#, &Recipe { max_tiles: 1, ..recipe() }).unwrap();
    assert_eq!(drawing.pixels.dimensions(), (157, 1568));
}

#[test]
fn a_backdrop_in_percent_grows_with_the_content() {
    let pixels = pixels(
        r#"<svg width="100%" height="100%"><rect width="100%" height="100%" fill="green"/><circle cx="600" cy="400" r="9"/></svg>"#,
    );
    assert_eq!(opaque_bounds(&pixels), [0, 0, 617, 417]);
}

#[test]
fn a_nested_svg_takes_its_size_from_its_attributes() {
    let nested = r#"<svg width="40" height="20" viewBox="0 0 2 1" style="width:100ex;height:50ex"><rect width="2" height="1"/></svg>"#;
    assert_eq!(opaque_bounds(&pixels(svg(nested))), [0, 0, 40, 20]);
}

#[test]
fn a_calculated_size_refers_to_the_nearest_viewport() {
    let rect = r#"<rect x="5" y="5" style="width:calc(100% - 10px);height:calc(50% - 1em)"/>"#;
    assert_eq!(opaque_bounds(&pixels(svg(rect))), [5, 5, 395, 49]);
    assert_eq!(opaque_bounds(&pixels(svg(&format!(r#"<svg width="100" height="80">{rect}</svg>"#)))), [5, 5, 95, 29]);
}

#[test]
fn a_region_is_drawn_large() {
    let file = svg(r#"<rect x="300" width="100" height="50" fill="green"/>"#);
    let within = |left| Recipe { region: Some(Region { left, top: 0, right: 900, bottom: 50 }), ..recipe() };
    let drawing = try_draw(&file, &within(300)).unwrap();
    assert_eq!((drawing.size, drawing.pixels.dimensions()), (Size::new(400, 120), (1568, 784)));
    assert!(drawing.pixels.pixels().all(|pixel| pixel.0 == GREEN));
    assert_eq!(try_draw(&file, &within(400)).unwrap_err(), FileProblem::OutsideRegion(Size::new(400, 120)));
}

#[test]
fn text_takes_about_the_room_of_the_family_that_it_names() {
    // The widths in Liberation Sans, Serif and Mono, which share their metrics with these families.
    for (family, advance) in [("Arial", 367), ("No Such Font", 367), ("Times,serif", 327), ("Courier New", 450)] {
        let text = format!(r#"<text y="50" font-size="30" font-family="{family}">Payment gateway service 1</text>"#);
        let [left, _, right, _] = opaque_bounds(&pixels(format!(r#"<svg width="600" height="99">{text}</svg>"#)));
        assert!((right - left).abs_diff(advance) < advance / 25, "{family}: {}", right - left);
    }
}

#[test]
fn text_is_sent_only_if_glyphs_are_missing() {
    let undrawn = |text| try_draw(svg(&format!("<text y='50'>{text}</text>")), &recipe()).unwrap().undrawn_text;
    assert_eq!(undrawn("Привет → ✓"), None);
    assert_eq!(undrawn("total 合計").unwrap(), "total 合計");
}

#[test]
fn embedded_images_are_known_by_their_bytes() {
    let nested = svg(r#"<rect width="400" height="120" fill="var(--a, green)"/>"#).into_bytes();
    for file in [green_square(ImageFormat::Png), green_square(ImageFormat::Bmp), nested] {
        assert_eq!(centre(image_of(&data_url(&file))), GREEN);
    }
}

#[test]
fn an_image_that_only_pixgate_decodes_is_drawn_and_a_missing_one_is_marked() {
    let card = image_of(&data_url(include_bytes!("../../../../fixtures/images/card/palette.tif")));
    assert_eq!(centre(card)[3], 255);
    let [png, jpeg] = [&green_square(ImageFormat::Png)[..50], b"\xff\xd8\xff\xe0\0\x10JFIF"].map(data_url);
    for href in ["https://pictures.invalid/a.png", &data_url(b"8BPS"), &png, &jpeg] {
        assert!(try_draw(image_of(href), &recipe()).unwrap().undrawn.images, "{href}");
        let [left, top, right, bottom] = opaque_bounds(&pixels(image_of(href)));
        assert!(left < right && top < bottom, "{href}");
    }
}

#[test]
fn local_files_are_not_read_at_any_depth() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("private.png");
    std::fs::write(&path, green_square(ImageFormat::Png)).unwrap();
    let direct = image_of(path.to_str().unwrap());
    let filter = svg(&format!(
        r#"<filter id="f"><feImage href="{}"/></filter><rect width="400" height="120" filter="url(#f)"/>"#,
        path.display()
    ));
    for file in [image_of(&data_url(direct.as_bytes())), direct, filter] {
        assert_eq!(centre(file), CLEAR);
    }
}

#[test]
fn a_note_image_is_opaque_and_keeps_its_text_inside() {
    for text in [
        "[image omitted: <it> & \"more\"\u{1}]",
        &"Wide WORDS 4821 ".repeat(500),
        &"W".repeat(50_000),
        &"a\n".repeat(4000),
    ] {
        let mut pixels = note_image(text);
        let (width, height) = pixels.dimensions();
        assert!(width <= 1568 && height <= 1568 && pixels.pixels().all(|pixel| pixel[3] == 255));
        pixels.pixels_mut().for_each(|pixel| pixel[3] = 255 - pixel[0]);
        let [left, top, right, bottom] = opaque_bounds(&pixels);
        assert!(left > 8 && top > 8 && (left..width - 4).contains(&right) && bottom < height - 8, "{}", &text[..9]);
    }
}
