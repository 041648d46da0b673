//! Seeded property tests, over random images and recipes.

use fastrand::Rng;
use image::imageops;

use super::*;
use crate::{
    domain::attachment::UsefulSize,
    media::raster::{cuts, layout::Grid},
};

#[test]
fn every_output_meets_its_recipe_is_repeatable_and_is_kept_if_sent_again() {
    for seed in 0..120 {
        let rng = &mut Rng::with_seed(seed);
        let (file, recipe) = (random_file(rng), random_recipe(rng));
        let rendition = render(&file, None, &recipe);
        assert!(rendition == render(&file, None, &recipe), "seed {seed}");
        let images = match rendition {
            Rendition::Kept(_) => continue,
            Rendition::Redrawn { images, .. } => images,
            other => panic!("seed {seed}: {other:?}"),
        };
        assert!((1..=recipe.max_tiles as usize).contains(&images.len()), "seed {seed}");
        for image in images {
            pixels(&image);
            assert!(image.embedded_len() <= recipe.max_bytes(), "seed {seed}");
            assert!(recipe.formats.contains(&image.format), "seed {seed}");
            let max_edge = recipe.edge().max(recipe.useful_size.map_or(0, |size| size.long_side));
            assert!(image.size.long() <= max_edge && recipe.bounds.admits(image.size), "seed {seed}");
            // The text of an enlarged image is measured again, and may come out a little different.
            if image.size.long() <= recipe.edge() {
                assert!(matches!(render(&image.data, None, &recipe), Rendition::Kept(_)), "seed {seed}");
            }
        }
    }
}

#[test]
fn tiles_cover_the_image() {
    let rng = &mut Rng::with_seed(4);
    for _ in 0..60 {
        let size = Size::new(rng.u32(1..500), rng.u32(1..1500));
        let mut image = RgbImage::new(size.width, size.height);
        for _ in 0..rng.u32(..30) {
            let (left, top) = (rng.u32(..size.width), rng.u32(..size.height));
            imageops::replace(&mut image, &page(rng.u32(1..200), rng.u32(1..200), 1), left.into(), top.into());
        }
        let recipe = Recipe { max_tiles: rng.u32(1..20), max_edge: 120, ..recipe() };
        for grid in [Grid::for_page(size, &recipe), Grid::for_scale(size, rng.f64(), &recipe)] {
            let tiles = cuts::tiles(&canvas(&image), grid);
            assert!(tiles.len() <= recipe.max_tiles as usize);
            let mut is_covered = vec![vec![false; size.width as usize]; size.height as usize];
            for tile in tiles {
                assert!(tile.size().pixels() > 0, "{size}: {tile:?}");
                for row in &mut is_covered[tile.top as usize..tile.bottom as usize] {
                    row[tile.left as usize..tile.right as usize].fill(true);
                }
            }
            assert!(!is_covered.concat().contains(&false), "{size}: {grid:?}");
        }
    }
}

fn random_file(rng: &mut Rng) -> Vec<u8> {
    let mut side = || [rng.u32(1..8), rng.u32(8..200), rng.u32(200..500)][rng.usize(..3)];
    let (width, height) = (side(), side());
    let image = match rng.u8(..3) {
        0 => page(width, height, rng.u32(1..3)),
        1 => imageops::thumbnail(&page(width * 3 / 2, height * 3 / 2, 1), width, height),
        _ => photo(width, height, rng.u8(..)),
    };
    file(image, [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Bmp][rng.usize(..3)])
}

fn random_recipe(rng: &mut Rng) -> Recipe {
    let (budget, max_edge) = (rng.usize(2_000..12_000), rng.u32(80..300));
    let bounds = HardLimits {
        max_bytes: budget * rng.usize(1..5),
        max_edge: max_edge * rng.u32(1..3),
        max_pixels: rng.u64(10_000..150_000),
        min_edge: rng.u32(1..33),
        min_pixels: rng.u64(1..600),
        max_aspect: rng.u32(3..200),
        ignores_exif_and_alpha: rng.bool(),
    };
    let formats: [&[Format]; 4] = [&[Format::Png], &[Format::Jpeg], &recipe().formats, &recipe().formats];
    Recipe {
        formats: formats[rng.usize(..4)].to_vec(),
        budget,
        ceiling: rng.bool().then_some(bounds.max_bytes),
        max_edge,
        max_tiles: rng.u32(1..7),
        tile_dense: rng.bool(),
        keep_dimensions: rng.u8(..3) == 0,
        bounds: if rng.u8(..4) == 0 { HardLimits::NONE } else { bounds },
        useful_size: rng.bool().then(|| UsefulSize { long_side: rng.u32(60..600), short_side: None, patches: None }),
        ..recipe()
    }
}
