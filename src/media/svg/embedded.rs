//! Loads the images that a drawing embeds.

use std::{
    io::Cursor,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use image::{ImageError, ImageFormat};
use resvg::usvg::{ImageHrefResolver, ImageKind, Options, Resolvers, Tree};

use super::{repair::repair, source::is_svg};
use crate::media::{
    raster::{decode, encode, normalize},
    sniff::{Kind, sniff},
};

/// This replaces an image that cannot be shown. Otherwise a model would mistake the gap for part of the drawing.
const PLACEHOLDER: &str = r#"<svg xmlns="http://www.w3.org/2000/svg" width="160" height="90">
    <rect x="1" y="1" width="158" height="88" fill="none" stroke="gray" stroke-dasharray="4"/>
    <text x="80" y="20" font-size="14" text-anchor="middle" fill="gray">image not shown</text>
</svg>"#;

/// The resolver sets `has_missing` when it has to use the placeholder.
pub(super) fn resolver(has_missing: &AtomicBool) -> ImageHrefResolver<'_> {
    let placeholder = |options: &Options, resolvers: &Resolvers| {
        has_missing.store(true, Ordering::Relaxed);
        load_svg(PLACEHOLDER, options, resolvers)
    };
    ImageHrefResolver {
        resolve_data: Box::new(move |_, file, options, resolvers| {
            load_image(file, options, resolvers).or_else(|| placeholder(options, resolvers))
        }),
        // resvg's default resolver reads local files, which would then reach the provider.
        resolve_string: Box::new(move |_, options, resolvers| placeholder(options, resolvers)),
    }
}

/// Detects the format from the bytes, as browsers do, because the media type in a `data:` URL is often wrong.
fn load_image(file: Arc<Vec<u8>>, options: &Options, resolvers: &Resolvers) -> Option<ImageKind> {
    match image::guess_format(&file) {
        // resvg leaves a silent gap for a damaged file. It uses the same decoders as `image`, except for JPEG.
        Ok(ImageFormat::Png | ImageFormat::Gif | ImageFormat::WebP) if is_damaged(&file) => None,
        Ok(ImageFormat::Png) => Some(ImageKind::PNG(file)),
        Ok(ImageFormat::Gif) => Some(ImageKind::GIF(file)),
        Ok(ImageFormat::WebP) => Some(ImageKind::WEBP(file)),
        Ok(ImageFormat::Jpeg) => opaque_png(&file).map(|png| ImageKind::PNG(png.into())),
        _ if is_svg(&file) => load_svg(&repair(&file).ok()?.xml, options, resolvers),
        _ => transparent_png(&file).or_else(|| opaque_png(&file)).map(|png| ImageKind::PNG(png.into())),
    }
}

fn is_damaged(file: &[u8]) -> bool {
    matches!(image::load_from_memory(file), Err(ImageError::Decoding(_) | ImageError::IoError(_)))
}

fn load_svg(xml: &str, options: &Options, resolvers: &Resolvers) -> Option<ImageKind> {
    Tree::from_str(xml, options, resolvers).ok().map(ImageKind::SVG)
}

fn transparent_png(file: &[u8]) -> Option<Vec<u8>> {
    let mut png = Cursor::new(Vec::new());
    image::load_from_memory(file).ok()?.into_rgba8().write_to(&mut png, ImageFormat::Png).ok()?;
    Some(png.into_inner())
}

/// Converts the formats that pixgate's own decoders read and the `image` crate does not.
fn opaque_png(file: &[u8]) -> Option<Vec<u8>> {
    let Kind::Known(format) = sniff(file, None) else { return None };
    let canvas = normalize::normalize(decode::decode(file, format, &|_| 1.0).ok()?, None).ok()?;
    Some(encode::lossless(&canvas).data.into())
}
