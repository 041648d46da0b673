//! Loads a report's images from the store for the inspector. The browser gets only raster files that a worker has
//! decoded or made, and never an SVG.

use bytes::Bytes;
use http::Response;
use tokio::task::spawn_blocking;

use super::content;
use crate::{
    domain::{
        attachment::{Base64Image, Format, Payload, Recipe},
        report::ImageReport,
    },
    services::{Services, http::Body, originals},
};

/// Every browser shows these formats, and none of them can hold a script.
const BROWSER_FORMATS: [Format; 4] = [Format::Png, Format::Jpeg, Format::Gif, Format::Webp];

/// The list shows a thumbnail at half this size, which keeps it sharp on a dense screen.
const THUMBNAIL_EDGE: u32 = 96;

pub async fn original(services: &Services, image: &ImageReport) -> Option<Base64Image> {
    render_original(services, image, &recipe(image)).await
}

pub async fn thumbnail(services: &Services, image: &ImageReport) -> Option<Base64Image> {
    render_original(services, image, &Recipe::plain(&BROWSER_FORMATS, 32 << 10, THUMBNAIL_EDGE)).await
}

async fn render_original(services: &Services, image: &ImageReport, recipe: &Recipe) -> Option<Base64Image> {
    let original = originals::load(&services.store, image.handle, image.original.format.map(Format::mime)).await?;
    services.renderer.render(&original, recipe).await?.images.pop()
}

pub async fn sent(services: &Services, image: &ImageReport, tile: usize) -> Option<Base64Image> {
    let facts = image.sent.get(tile)?;
    match services.renderer.stored(image.rendition?).await {
        Some(images) if facts.format.is_some_and(|format| BROWSER_FORMATS.contains(&format)) => {
            images.into_iter().nth(tile)
        }
        // A file that went out as it came is stored only as the original.
        _ if *facts == image.original => original(services, image).await,
        _ => None,
    }
}

pub async fn response(image: Base64Image) -> Option<Response<Body>> {
    let format = BROWSER_FORMATS.into_iter().find(|format| *format == image.format)?;
    let (file, _) = spawn_blocking(move || Payload::new(image.base64, None).decode()).await.ok()?.ok()?;
    Some(content(format.mime(), Bytes::from(file)))
}

/// A file that browsers can show is left at full size, so that the user can compare it with what was sent. Any other
/// file, and a page of a document, is converted to a preview.
fn recipe(image: &ImageReport) -> Recipe {
    let is_browser_format =
        image.page.is_none() && image.original.format.is_some_and(|format| BROWSER_FORMATS.contains(&format));
    let (budget, max_edge) = if is_browser_format { (64 << 20, 16_384) } else { (1 << 20, 1568) };
    Recipe { animation: true, ..Recipe::plain(&BROWSER_FORMATS, budget, max_edge) }
}
