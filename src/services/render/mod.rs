//! Renders an image or converts a document once. A worker does it the first time, and the store answers ever after.

mod costly;
mod document;
pub mod import;

use std::sync::Arc;

use bytes::Bytes;
pub use document::Inspected;
use tokio::task::spawn_blocking;

use super::worker::{DocumentTask, ImageTask, JobError, Pool, WorkerPermit};
use crate::{
    domain::{
        attachment::{
            Base64Image, Base64Style, FileProblem, Format, ImageInfo, Original, PageOf, Payload, Recipe, Rendition,
            encode,
        },
        digest::Digest,
    },
    media,
    services::{
        store::{Namespace, Store},
        worker::frame,
    },
};

/// This is part of every rendition's key. Conversations under way need the bytes that they have had so far, so a better
/// encoder is no reason to change it. Stored renditions that are wrong are one.
const EPOCH: &[u8] = b"2";

#[derive(Clone)]
pub struct Renderer {
    store: Store,
    pool: Arc<Pool>,
}

/// A rendition with its images in base64.
#[derive(Clone, Debug)]
pub struct Rendered {
    pub rendition: Rendition,
    /// The new images, or the kept one in standard base64.
    pub images: Vec<Base64Image>,
    /// How the original's base64 was written.
    pub base64_style: Base64Style,
    /// The rendition's key in the store.
    pub digest: Digest,
}

impl Renderer {
    pub fn new(store: Store, pool: Pool) -> Self {
        Self { store, pool: pool.into() }
    }

    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// Makes an image, or a page of a PDF, meet `recipe`.
    ///
    /// `None` means that pixgate itself failed, for now, and that the original cannot go out as it is.
    pub async fn render(&self, original: &Original, recipe: &Recipe) -> Option<Rendered> {
        let payload = &original.payload;
        let key = Namespace::Renditions.key(rendition_key(original, recipe)?);
        if let Some(page) = payload.page() {
            let compute = || draw_page(self.pool.clone(), payload.clone(), page, recipe.clone());
            let (digest, stored) = self.get_or_compute(key, is_final, compute).await?;
            return unpack(digest, stored, None);
        }

        let compute = || render_image(self.pool.clone(), payload.clone(), recipe.clone());
        let (digest, stored) = match self.get_or_compute(key, is_final, compute).await {
            Some(found) => found,
            None => {
                let (payload, recipe) = (payload.clone(), recipe.clone());
                (key.digest, spawn_blocking(move || keep_unchecked(&payload, &recipe)).await.ok()??)
            }
        };
        unpack(digest, stored, Some(payload))
    }

    /// An image of `text`, for positions where nothing else is legal.
    pub async fn note_image(&self, text: &str) -> Option<Base64Image> {
        let digest = Digest::of_parts(&[EPOCH, b"placard", text.as_bytes()]);
        let (pool, text) = (self.pool.clone(), text.to_owned());
        let compute = || async move {
            let (rendition, images) = pool.permit().await?.run(ImageTask::NoteImage, text.as_bytes()).await.ok()?;
            Some(pack(&rendition, Base64Style::Standard, &images))
        };
        let stored = self.store.get_or_compute(Namespace::Renditions.key(digest), compute).await?;
        unpack(digest, stored, None)?.images.pop()
    }

    /// The new images of a rendition that is still in the store.
    pub async fn stored(&self, digest: Digest) -> Option<Vec<Base64Image>> {
        let stored = self.store.get(Namespace::Renditions.key(digest)).await?;
        Some(unpack(digest, stored, None)?.images)
    }
}

/// The key hashes the recipe's JSON, so the names and the order of a recipe's fields are a stored format.
fn rendition_key(original: &Original, recipe: &Recipe) -> Option<Digest> {
    let payload = &original.payload;
    let inputs = serde_json::to_vec(&(recipe, labelled_format(payload), payload.is_percent_encoded())).ok()?;
    Some(Digest::of_parts(&[EPOCH, original.digest.as_bytes(), &inputs]))
}

/// Whether a stored rendition can be read, and would be the same under higher caps. An SVG may have become text because
/// drawing it hit a cap.
fn is_final(stored: &Bytes) -> bool {
    let Some(((rendition, _), _)) = frame::unpack::<(Rendition, Base64Style)>(stored.clone()) else { return false };
    !matches!(rendition, Rendition::Omitted(FileProblem::TooCostly) | Rendition::Transcribed(_))
}

fn labelled_format(payload: &Payload) -> Option<Format> {
    payload.label().and_then(Format::from_mime)
}

async fn draw_page(pool: Arc<Pool>, payload: Payload, page: PageOf, recipe: Recipe) -> Option<Bytes> {
    let task = DocumentTask::DrawPage { number: page.number, recipe };
    let (rendition, images) = match pool.permit().await?.run_on_document(task, &payload, page.document).await {
        Ok(answer) => answer,
        Err(JobError::TooCostly) => (Rendition::Omitted(FileProblem::TooCostly), Vec::new()),
        Err(JobError::Transient) => return None,
    };
    Some(pack(&rendition, Base64Style::Standard, &images))
}

async fn render_image(pool: Arc<Pool>, payload: Payload, recipe: Recipe) -> Option<Bytes> {
    // The permit is taken first, so that only as many files are decoded at once as there are workers.
    let permit = pool.permit().await?;
    let label = labelled_format(&payload);
    let (file, base64_style) = match spawn_blocking(move || payload.decode()).await.ok()? {
        Ok(decoded) => decoded,
        Err(problem) => return Some(pack(&Rendition::Omitted(problem), Base64Style::Sloppy, &[])),
    };
    let (rendition, images) = match permit.run(ImageTask::Render { label, recipe: recipe.clone() }, &file).await {
        Ok(answer) => answer,
        // A slow machine must not cost a file that the provider would take.
        Err(JobError::TooCostly) => match acceptable_by_header(&file, &recipe) {
            Some(source) => (Rendition::Kept(source), Vec::new()),
            None => (svg_text_fallback(&permit, &file).await, Vec::new()),
        },
        Err(JobError::Transient) => return None,
    };
    let kept = match rendition {
        Rendition::Kept(source) => Some(source),
        Rendition::Omitted(FileProblem::Undecodable) => acceptable_by_header(&file, &recipe),
        _ => None,
    };
    Some(match kept {
        Some(source) => pack_kept(source, base64_style, file),
        None => pack(&rendition, base64_style, &images),
    })
}

/// A drawing that costs too much may still have text worth reading.
async fn svg_text_fallback(permit: &WorkerPermit<'_>, file: &[u8]) -> Rendition {
    if matches!(media::read_header(file), Some((Format::Svg, _)))
        && let Ok((text @ Rendition::Transcribed(_), _)) = permit.run(ImageTask::Transcribe, file).await
    {
        return text;
    }
    Rendition::Omitted(FileProblem::TooCostly)
}

/// Keeps the original on the word of its header, for when no worker could look at it.
fn keep_unchecked(payload: &Payload, recipe: &Recipe) -> Option<Bytes> {
    let (file, base64_style) = payload.decode().ok()?;
    Some(pack_kept(acceptable_by_header(&file, recipe)?, base64_style, file))
}

/// Describes the file if, by its header, the provider would take it. That pixgate fails to decode a file does not prove
/// it damaged.
fn acceptable_by_header(file: &[u8], recipe: &Recipe) -> Option<ImageInfo> {
    if recipe.reencode || recipe.region.is_some() {
        return None;
    }
    let (format, Some(size)) = media::read_header(file)? else { return None };
    let is_acceptable = recipe.formats.contains(&format)
        && recipe.bounds.admits(size)
        && format.embedded_len(file.len()) <= recipe.bounds.max_bytes;
    is_acceptable.then_some(ImageInfo::new(format, size))
}

/// A kept file is stored only if its base64 has to be written anew.
fn pack_kept(source: ImageInfo, base64_style: Base64Style, file: Vec<u8>) -> Bytes {
    let files = if base64_style == Base64Style::Standard { Vec::new() } else { vec![file.into()] };
    pack(&Rendition::Kept(source), base64_style, &files)
}

/// The files are stored in base64, so that a request can use them without copying.
fn pack(rendition: &Rendition, base64_style: Base64Style, files: &[Bytes]) -> Bytes {
    let encoded: Vec<_> = files.iter().map(|file| encode(file)).collect();
    frame::pack(&(rendition, base64_style), &encoded)
}

fn unpack(digest: Digest, stored: Bytes, original: Option<&Payload>) -> Option<Rendered> {
    let ((rendition, base64_style), mut encoded): ((Rendition, Base64Style), _) = frame::unpack(stored)?;
    let mut images = Vec::new();
    if let Rendition::Kept(ImageInfo { format, size, .. }) = rendition {
        let base64 = encoded.pop().or_else(|| original.map(Payload::text))?;
        images.push(Base64Image { format, size, base64 });
    }
    for (image, base64) in rendition.images().iter().zip(encoded) {
        images.push(Base64Image { format: image.format, size: image.size, base64 });
    }
    Some(Rendered { rendition, images, base64_style, digest })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::attachment::{HardLimits, Region};

    /// If this key changes, every stored rendition is made again, and every conversation under way changes its past.
    #[test]
    fn the_key_of_a_known_recipe_never_changes() {
        let bounds = HardLimits {
            max_bytes: 5_000_000,
            max_edge: 2000,
            max_pixels: 4_000_000,
            min_edge: 32,
            min_pixels: 512,
            max_aspect: 199,
            ignores_exif_and_alpha: true,
        };
        let region = Some(Region { left: 1, top: 2, right: 3, bottom: 4 });
        let recipe = Recipe { region, bounds, ..Recipe::plain(&[Format::Png, Format::Jpeg], 262_144, 1568) };
        let original = Original::new(Payload::new("data:image/png;base64,AAAA".into(), None));
        let key = rendition_key(&original, &recipe).unwrap();
        assert_eq!(key.to_string(), "9fb38cd82346a256aa1dd4e60a1213f47ad70130f1332a34a79e351c7906700c");
    }
}
