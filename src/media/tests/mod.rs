//! Tests of the raster pipeline through [`render`], and the images that they share.

mod colours;
mod damage;
mod fitting;
mod formats;
mod frames;
mod properties;
mod small_text;

use std::{
    io::Cursor,
    path::{Path, PathBuf},
};

use image::{DynamicImage, ImageFormat, Rgb, RgbImage};

use super::{raster::canvas::Canvas, render};
use crate::domain::attachment::{EncodedImage, Format, HardLimits, ImageInfo, Recipe, Rendition, Size};

fn recipe() -> Recipe {
    Recipe { max_tiles: 6, ..Recipe::plain(&[Format::Png, Format::Jpeg, Format::Gif, Format::Webp], 1 << 16, 400) }
}

fn reencoding_recipe() -> Recipe {
    Recipe { reencode: true, ..recipe() }
}

#[track_caller]
fn images(file: &[u8], recipe: &Recipe) -> Vec<EncodedImage> {
    match render(file, None, recipe) {
        Rendition::Redrawn { images, .. } => images,
        other => panic!("not redrawn: {other:?}"),
    }
}

#[track_caller]
fn info(file: &[u8], recipe: &Recipe) -> ImageInfo {
    match render(file, None, recipe) {
        Rendition::Redrawn { source, .. } => source,
        other => panic!("not redrawn: {other:?}"),
    }
}

fn sizes(images: &[EncodedImage]) -> Vec<(u32, u32)> {
    images.iter().map(|image| (image.size.width, image.size.height)).collect()
}

#[track_caller]
fn only_image(file: &[u8], recipe: &Recipe) -> EncodedImage {
    let [image] = images(file, recipe).try_into().expect("one image");
    image
}

/// Decodes an image, and checks that its format and size are as declared.
fn pixels(image: &EncodedImage) -> RgbImage {
    let pixels = image::load_from_memory(&image.data).unwrap().into_rgb8();
    assert_eq!(image::guess_format(&image.data).unwrap().to_mime_type(), image.format.mime());
    assert_eq!(Size::new(pixels.width(), pixels.height()), image.size);
    pixels
}

fn file(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    image.into().write_to(&mut file, format).unwrap();
    file.into_inner()
}

fn png(image: impl Into<DynamicImage>) -> Vec<u8> {
    file(image, ImageFormat::Png)
}

/// Draws lines of marks that look like letters. They are 7 dots tall, like a font of 10 dots, and a dot is `dot` pixels
/// wide.
fn page(width: u32, height: u32, dot: u32) -> RgbImage {
    RgbImage::from_fn(width, height, |x, y| {
        let (x, y) = (x / dot, y / dot);
        let mut letter = fastrand::Rng::with_seed(u64::from(x / 6) << 32 | u64::from(y / 14));
        let is_ink = x % 6 < 5 && (3..10).contains(&(y % 14)) && letter.u64(..) >> (y % 14 * 5 + x % 6) & 1 == 1;
        Rgb(if is_ink { [27, 31, 36] } else { [250, 250, 252] })
    })
}

/// Draws smooth colour with random noise, like a photograph.
fn photo(width: u32, height: u32, grain: u8) -> RgbImage {
    let mut rng = fastrand::Rng::with_seed(1);
    RgbImage::from_fn(width, height, |x, y| {
        let wave = |period: f32| (((x as f32 / period).sin() + (y as f32 * 1.3 / period).cos()) * 45.0 + 100.0) as u8;
        Rgb([17.0, 29.0, 43.0].map(|period| wave(period).wrapping_add(rng.u8(..=grain))))
    })
}

fn canvas(image: &RgbImage) -> Canvas {
    Canvas::new(Size::new(image.width(), image.height()), image.to_vec())
}

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(fixture_path(name)).unwrap()
}

/// Returns the name and contents of each file in a folder that this build can decode.
fn fixtures(folder: &str) -> Vec<(String, Vec<u8>)> {
    let built = [(".avif", cfg!(feature = "avif")), (".heic", cfg!(feature = "heic")), (".jxl", cfg!(feature = "jxl"))];
    let files: Vec<_> = (fixture_path(folder).read_dir().unwrap())
        .map(|entry| format!("{folder}/{}", entry.unwrap().file_name().display()))
        .filter(|name| built.iter().all(|&(ending, is_built)| is_built || !name.ends_with(ending)))
        .map(|name| (name.clone(), fixture(&name)))
        .collect();
    assert!(!files.is_empty());
    files
}

fn fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/images").join(name)
}
