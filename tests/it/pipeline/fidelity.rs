//! Tests that the settings and the model decide how many pixels small text gets, and that losses are reported.

use std::io::Cursor;

use image::{ImageFormat, Rgb, RgbImage};
use serde_json::{Value, json};
use tiff::encoder::{TiffEncoder, colortype::RGB8};

use crate::support::{images::*, wire::*, *};

/// A screenshot that is wider than the default edge. Its letters are 7 pixels high, which leaves nothing to spare.
fn small_text() -> Image {
    let pixels = RgbImage::from_fn(2400, 1000, |x, y| {
        let letter = fastrand::Rng::with_seed(u64::from(x / 6) << 32 | u64::from(y / 14)).u64(..);
        let is_in_letter = x < 600 && y < 200 && x % 6 < 5 && (3..10).contains(&(y % 14));
        let is_ink = is_in_letter && letter >> (y % 14 * 5 + x % 6) & 1 == 1;
        Rgb([if is_ink { 20 } else { 250 }; 3])
    });
    encode(&pixels, ImageFormat::Png)
}

/// Returns the sizes of the images that the provider gets, and the text around them.
async fn send(vision: Value, model: &str, image: &Image) -> (Vec<(u32, u32)>, String) {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"vision": vision, "limits": {"image_time": 60}})).await;
    let seen = pixgate.forward(&provider, &ask(Dialect::Chat, model, [image.clone()])).await;
    (seen.images().iter().map(Image::size).collect(), seen.prose())
}

#[tokio::test]
async fn small_text_gets_the_pixels_that_the_model_uses_or_else_tiles() {
    let image = small_text();
    assert_eq!(send(json!({}), "claude-opus-5-5", &image).await.0, [(2400, 1000)]);

    let (sizes, text) = send(json!({}), "unknown", &image).await;
    assert_eq!(sizes, [(1257, 1000), (1258, 1000)]);
    assert!(text.contains("2 overlapping tiles") && !text.contains("too small"), "{text}");
}

#[tokio::test]
async fn an_edge_without_tiles_gives_one_image_and_the_note_says_that_text_is_lost() {
    let capped = json!({"max_edge_pixels": 1568, "tile_dense": false});
    let (sizes, text) = send(capped, "claude-opus-5-5", &small_text()).await;
    assert_eq!(sizes, [(1568, 653)]);
    assert!(text.contains("some of its text may be too small to read"), "{text}");
}

#[tokio::test]
async fn the_report_says_that_text_is_lost() {
    let home = Home::new(json!({"limits": {"image_time": 60}})).with_variable("PIXGATE_VISION_MAX_EDGE_PIXELS", "400");
    let request = home.path().join("request.json");
    std::fs::write(&request, ask(Dialect::Chat, "unknown", [small_text()]).1.to_string()).unwrap();
    let output = home.run(&["rewrite", "--json", request.to_str().unwrap()]).await;
    let report: Value = serde_json::from_slice(&output.stderr).unwrap();
    assert_eq!(report["images"][0]["text_too_small"], true, "{report}");
}

#[tokio::test]
async fn the_note_counts_the_pages_of_a_tiff() {
    let mut file = Cursor::new(Vec::new());
    let mut encoder = TiffEncoder::new(&mut file).unwrap();
    for seed in 0..3 {
        encoder.write_image::<RGB8>(64, 48, &blocks(64, 48, seed)).unwrap();
    }
    let fax = Image::of("image/tiff", file.get_ref());

    let (sizes, text) = send(json!({}), "unknown", &fax).await;
    assert_eq!(sizes, [(64, 48); 3]);
    assert!(text.contains("its 3 pages are shown in order"), "{text}");

    let (sizes, text) = send(json!({"max_tiles": 2}), "unknown", &fax).await;
    assert_eq!(sizes, [(64, 48); 2]);
    assert!(text.contains("only the first 2 of its 3 pages are shown"), "{text}");
}
