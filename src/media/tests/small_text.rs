//! Tests that an image gets more pixels or tiles if its text needs them, and only then.

use image::imageops;

use super::*;
use crate::{
    domain::attachment::UsefulSize,
    media::raster::{detail, text_size},
};

fn tiling() -> Recipe {
    Recipe { tile_dense: true, ..recipe() }
}

fn for_model_that_uses(long_side: u32) -> Recipe {
    Recipe { useful_size: Some(UsefulSize { long_side, short_side: None, patches: None }), ..tiling() }
}

#[test]
fn the_height_of_letters_is_estimated() {
    for (dot, height) in [(1, 7.0), (2, 14.0)] {
        let estimate = text_size::estimate(&canvas(&page(600, 400, dot))).unwrap().small;
        assert!((height * 0.9..=height).contains(&estimate), "{estimate} for {height}");
    }
}

#[test]
fn large_text_and_smooth_photographs_stay_at_the_edge() {
    for image in [page(720, 600, 3), photo(720, 600, 12)] {
        let file = png(image);
        let recipe = Recipe { budget: 1 << 20, ..for_model_that_uses(1000) };
        assert_eq!(sizes(&images(&file, &recipe)), [(400, 333)]);
        assert!(!info(&file, &recipe).text_too_small);
    }
}

#[test]
fn text_gets_only_as_many_pixels_as_it_needs() {
    // A quarter of the strokes have a period of 4 pixels, and the others of 6 or more.
    let image = only_image(&png(page(1200, 600, 2)), &for_model_that_uses(1200));
    assert!((700..=1000).contains(&image.size.width), "{}", image.size);
}

#[test]
fn small_print_at_any_angle_gets_every_pixel_that_the_model_uses() {
    let print = page(600, 600, 1);
    for degrees in [4.0_f32, 30.0, 90.0] {
        let (sine, cosine) = degrees.to_radians().sin_cos();
        let mut scene = photo(880, 660, 4);
        let sheet = RgbImage::from_fn(240, 240, |x, y| {
            let (x, y) = (x as f32, y as f32);
            print[((x * cosine - y * sine + 250.0) as u32, (x * sine + y * cosine) as u32)]
        });
        imageops::replace(&mut scene, &sheet, 300, 200);
        let recipe = Recipe { budget: 300_000, ..for_model_that_uses(800) };
        assert_eq!(only_image(&png(scene), &recipe).size, Size::new(800, 600), "{degrees}");
    }
}

#[test]
fn a_thumbnail_is_a_reason_for_tiles_only_if_the_models_size_is_unknown() {
    let mut screenshot = page(1200, 800, 3);
    imageops::replace(&mut screenshot, &page(320, 280, 1), 0, 0);
    let file = png(screenshot);
    assert_eq!(sizes(&images(&file, &for_model_that_uses(600))), [(600, 400)]);
    assert!(images(&file, &tiling()).len() > 1);
}

#[test]
fn text_that_the_model_reads_in_one_image_is_not_tiled() {
    let recipe = Recipe { budget: 200_000, ..for_model_that_uses(540) };
    assert_eq!(sizes(&images(&png(page(720, 600, 1)), &recipe)), [(540, 450)]);
}

#[test]
fn a_long_page_that_the_model_sees_in_full_is_not_tiled() {
    let recipe = Recipe { reencode: true, ..for_model_that_uses(2000) };
    assert_eq!(sizes(&images(&png(page(300, 1300, 1)), &recipe)), [(300, 1300)]);
}

#[test]
fn a_file_whose_text_needs_every_pixel_is_kept() {
    let file = png(page(720, 300, 1));
    let recipe = Recipe { budget: 1 << 20, ..for_model_that_uses(1000) };
    assert!(matches!(render(&file, None, &recipe), Rendition::Kept(_)));
}

#[test]
fn the_providers_limit_caps_the_useful_size() {
    let bounds = HardLimits { max_edge: 650, ..HardLimits::NONE };
    let image = only_image(&png(page(720, 300, 1)), &Recipe { bounds, budget: 200_000, ..for_model_that_uses(1000) });
    assert_eq!(image.size.width, 650);
}

#[test]
fn small_text_is_tiled_if_the_model_uses_no_more_pixels() {
    let file = png(page(720, 600, 1));
    let widths: Vec<_> = images(&file, &tiling()).iter().map(|tile| tile.size.width).collect();
    assert_eq!(widths, [384; 4]);
    assert!(!info(&file, &tiling()).text_too_small);
}

#[test]
fn nothing_is_tiled_for_a_small_gain() {
    assert_eq!(sizes(&images(&png(page(480, 300, 1)), &tiling())), [(400, 250)]);
}

#[test]
fn tiles_are_no_larger_than_the_model_uses() {
    let useful_size = Some(UsefulSize { long_side: 800, short_side: Some(240), patches: None });
    let tiles = images(&png(page(720, 600, 1)), &Recipe { useful_size, ..tiling() });
    assert_eq!(
        tiles.iter().map(|tile| (tile.size.width, tile.size.height <= 240)).collect::<Vec<_>>(),
        [(720, true); 3]
    );
}

#[test]
fn small_text_that_is_far_over_the_budget_is_tiled_at_full_scale() {
    let tiles = images(&png(page(720, 600, 1)), &Recipe { budget: 16_000, ..for_model_that_uses(1000) });
    assert!(tiles.len() > 1 && tiles.iter().all(|tile| tile.size.width == 720), "{:?}", sizes(&tiles));
}

#[test]
fn text_that_stays_too_small_is_reported() {
    let file = png(page(720, 600, 1));
    for recipe in [recipe(), Recipe { max_tiles: 1, ..tiling() }] {
        assert_eq!(images(&file, &recipe).len(), 1);
        assert!(info(&file, &recipe).text_too_small);
    }
}

#[test]
fn faint_strokes_get_more_pixels_than_dark_ones() {
    let dark = page(720, 600, 1);
    let mut faint = dark.clone();
    faint.iter_mut().for_each(|level| *level = 200 + *level / 6);
    let [dark, faint] = [dark, faint].map(|image| detail::least_scale(&canvas(&image)));
    assert!((1.39..1.41).contains(&(faint / dark)), "{faint} for {dark}");
}

/// The decoder would halve this JPEG for an image at the edge.
#[test]
fn a_jpeg_with_small_text_is_decoded_at_full_size() {
    let mut screenshot = RgbImage::from_pixel(900, 800, Rgb([250, 250, 252]));
    imageops::replace(&mut screenshot, &page(900, 280, 1), 0, 0);
    let jpeg = file(screenshot, ImageFormat::Jpeg);
    let recipe = Recipe { budget: 1 << 20, reencode: true, ..for_model_that_uses(1000) };
    assert_eq!(only_image(&jpeg, &recipe).size, Size::new(900, 800));
}

#[test]
fn text_that_is_too_small_is_reported_also_if_the_decoder_has_scaled_it() {
    let scan = page(1720, 1000, 3);
    for format in [ImageFormat::Png, ImageFormat::Jpeg] {
        assert!(info(&file(scan.clone(), format), &recipe()).text_too_small, "{format:?}");
    }
}
