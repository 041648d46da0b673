//! Tests what an image loses to meet a recipe, and in which order.

use std::collections::HashSet;

use image::imageops;

use super::*;
use crate::{
    domain::attachment::{FileProblem, Region},
    media::raster::{cuts, layout::Grid},
};

fn colours(image: &EncodedImage) -> HashSet<[u8; 3]> {
    pixels(image).pixels().map(|pixel| pixel.0).collect()
}

#[test]
fn a_screenshot_becomes_a_png_and_a_photo_a_jpeg_both_exactly_at_the_edge() {
    let screenshot = only_image(&png(page(900, 600, 4)), &recipe());
    assert_eq!((screenshot.format, screenshot.size), (Format::Png, Size::new(400, 267)));
    // Large enough to be halved by the decoder.
    let photo = only_image(&file(photo(675, 900, 12), ImageFormat::Jpeg), &recipe());
    assert_eq!((photo.format, photo.size), (Format::Jpeg, Size::new(300, 400)));
}

#[test]
fn an_image_that_fits_as_lossless_png_keeps_every_pixel() {
    let mut image = page(300, 200, 1);
    imageops::replace(&mut image, &photo(40, 40, 2), 0, 0);
    assert!(pixels(&only_image(&file(image.clone(), ImageFormat::Bmp), &recipe())) == image);
}

#[test]
fn a_tight_budget_reduces_colours_before_size_and_keeps_a_small_red_area() {
    let mut image = page(900, 600, 2);
    imageops::replace(&mut image, &RgbImage::from_pixel(40, 20, Rgb([220, 20, 20])), 400, 300);
    let fitted = only_image(&png(image), &Recipe { budget: 34_000, ..recipe() });
    let colours = colours(&fitted);
    assert_eq!((fitted.format, fitted.size.width), (Format::Png, 400));
    assert!(
        colours.len() <= 16 && colours.contains(&[250, 250, 252]) && colours.contains(&[220, 20, 20]),
        "{colours:?}"
    );
}

#[test]
fn noise_is_scaled_down_only_as_far_as_the_budget_requires() {
    let fitted = only_image(&png(photo(400, 400, 255)), &Recipe { budget: 16_000, ..recipe() });
    assert!(fitted.size.width < 400 && (11_000..=16_000).contains(&fitted.embedded_len()), "{}", fitted.embedded_len());
}

#[test]
fn a_budget_with_a_ceiling_gives_way_to_the_floor_and_a_cap_takes_pixels() {
    let file = png(photo(400, 400, 40));
    let capped = Recipe { budget: 12_000, ..recipe() };
    assert!(only_image(&file, &capped).size.width < 400);
    assert!(info(&file, &capped).shrunk_for_bytes);

    let yielding = Recipe { ceiling: Some(200_000), ..capped };
    let fitted = only_image(&file, &yielding);
    assert_eq!(fitted.size.width, 400);
    assert!(!info(&file, &yielding).shrunk_for_bytes);
    assert!(matches!(render(&fitted.data, None, &yielding), Rendition::Kept(_)));
}

#[test]
fn dithering_is_kept_exactly() {
    let mut rng = fastrand::Rng::with_seed(3);
    let image = RgbImage::from_fn(200, 100, |_, _| Rgb([if rng.u8(..3) == 0 { 0 } else { 255 }; 3]));
    assert!(pixels(&only_image(&png(image.clone()), &reencoding_recipe())) == image);
}

#[test]
fn a_long_page_is_cut_between_its_lines_into_tiles_in_reading_order() {
    let image = page(300, 1300, 1);
    let tiles = images(&png(image.clone()), &recipe());
    let regions = cuts::tiles(&canvas(&image), Grid::for_page(Size::new(300, 1300), &recipe()));
    assert_eq!((tiles.len(), regions.len()), (4, 4));
    for (tile, Region { top, bottom, .. }) in tiles.iter().zip(regions) {
        assert!(pixels(tile) == imageops::crop_imm(&image, 0, top, 300, bottom - top).to_image());
        let is_between_lines = |row: u32| !(3..=10).contains(&(row % 14));
        assert!(is_between_lines(top), "{top}");
        assert!(is_between_lines(bottom), "{bottom}");
    }
    assert_eq!(sizes(&images(&png(page(1300, 300, 1)), &recipe())), [(361, 300); 4]);
}

#[test]
fn tiles_are_scaled_down_at_the_tile_limit() {
    let file = png(page(300, 1300, 1));
    let tiles = images(&file, &Recipe { max_tiles: 2, ..recipe() });
    assert_eq!(tiles.iter().map(|tile| tile.size.width).collect::<Vec<_>>(), [178; 2]);
    assert_eq!(sizes(&images(&file, &Recipe { max_tiles: 1, ..recipe() })), [(92, 400)]);
    assert_eq!(sizes(&images(&png(page(400, 1000, 1)), &recipe())), [(160, 400)], "2.5:1 is not yet long");
}

#[test]
fn a_long_page_over_the_budget_takes_more_tiles_rather_than_fewer_pixels() {
    let tiles = images(&png(photo(120, 400, 255)), &Recipe { budget: 12_000, ..recipe() });
    assert!(tiles.len() > 1 && tiles.iter().all(|tile| tile.size.width == 120), "{:?}", sizes(&tiles));
}

#[test]
fn a_wide_image_that_is_barely_over_the_edge_is_not_tiled() {
    assert_eq!(sizes(&images(&png(page(440, 100, 1)), &recipe())), [(400, 91)]);
}

#[test]
fn a_screenshot_that_is_clicked_on_exceeds_the_budget_but_never_the_hard_limits() {
    let file = png(photo(500, 300, 60));
    let clicked = Recipe { keep_dimensions: true, budget: 4_000, ..recipe() };
    let fitted = only_image(&file, &clicked);
    assert_eq!(fitted.size, Size::new(500, 300));
    assert!((4_000..file.len() / 4).contains(&fitted.embedded_len()));
    assert!(matches!(render(&fitted.data, None, &clicked), Rendition::Kept(_)));

    let bounded = only_image(&file, &Recipe { bounds: HardLimits { max_bytes: 6_000, ..HardLimits::NONE }, ..clicked });
    assert!(bounded.size.width < 500 && bounded.embedded_len() <= 6_000);
}

#[test]
fn what_is_too_small_or_thin_is_padded_and_stays_in_place() {
    let strict =
        Recipe { bounds: HardLimits { min_edge: 32, max_aspect: 10, ..HardLimits::NONE }, max_tiles: 1, ..recipe() };
    for ((width, height), padded) in [((1, 1), (32, 32)), ((305, 30), (305, 32)), ((5, 390), (39, 390))] {
        let image = page(width, height, 1);
        let fitted = pixels(&only_image(&png(image.clone()), &strict));
        assert_eq!(fitted.dimensions(), padded);
        assert!(imageops::crop_imm(&fitted, 0, 0, width, height).to_image() == image);
    }
}

#[test]
fn a_region_is_cut_from_the_original_clamped_and_enlarged() {
    let mut image = RgbImage::from_pixel(1200, 800, Rgb([255; 3]));
    imageops::replace(&mut image, &RgbImage::from_pixel(50, 20, Rgb([0, 0, 200])), 1150, 780);
    let cut = |left, top| Recipe { region: Some(Region { left, top, right: 5000, bottom: 5000 }), ..recipe() };
    let file = png(image);

    let corner = only_image(&file, &cut(1150, 780));
    assert_eq!((corner.size, colours(&corner)), (Size::new(200, 80), HashSet::from([[0, 0, 200]])));
    assert_eq!(
        render(&file, None, &cut(1200, 0)),
        Rendition::Omitted(FileProblem::OutsideRegion(Size::new(1200, 800)))
    );
}
