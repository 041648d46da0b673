//! Raster images: [`decode`] gives the pixels, [`normalize`] makes them upright, opaque sRGB, and [`fit`] scales, tiles
//! and encodes them.

pub(super) mod backdrop;
pub(super) mod canvas;
mod colour;
pub(super) mod cuts;
pub(super) mod decode;
pub(super) mod detail;
pub(super) mod encode;
pub(super) mod fit;
pub(super) mod layout;
pub(super) mod normalize;
mod parallel;
mod plan;
pub(super) mod resize;
pub(super) mod text_size;

use self::{
    decode::{Decoded, animation},
    fit::{Fitted, Fitter},
    normalize::normalize,
    plan::{Content, Plan},
};
use crate::domain::attachment::{FileProblem, Format, ImageInfo, Recipe, Rendition, Shown, Size};

/// The pages of one TIFF are sent as far as this many pixels, which keeps it within the time limit for one image.
const MAX_PAGE_PIXELS: u64 = 60_000_000;

pub(super) fn render(file: &[u8], format: Format, recipe: &Recipe) -> Result<Rendition, FileProblem> {
    let is_common = matches!(format, Format::Png | Format::Jpeg | Format::Gif | Format::Webp);
    if !(is_common || recipe.convert || recipe.formats.contains(&format)) {
        return Err(FileProblem::unsupported(format.mime()));
    }
    let mut decoded = decode::decode(file, format, &|size| untiled_scale(size, recipe))?;
    let source = ImageInfo {
        more_frames: decoded.more_frames,
        is_incomplete: decoded.is_incomplete,
        ..ImageInfo::new(format, decoded.upright_size())
    };
    let mut is_acceptable = is_acceptable(&decoded, source, recipe);

    let length = format.embedded_len(file.len());

    let mut shown = None;
    if source.more_frames && format == Format::Tiff && !(is_acceptable && length <= recipe.budget) {
        return render_pages(file, decoded, source, recipe);
    } else if source.more_frames {
        let frames = animation::scan(file, format);
        // Most providers show a model only the first frame, even of an animation that they accept.
        is_acceptable &= frames.all_decode && !frames.starts_empty;
        if let Some(frame) = frames.fullest {
            shown = Some(Shown::Frame(frame.number));
            decoded = decoded.with_frame(frame.pixels)?;
        }
    }

    if is_acceptable && source.size.long() <= recipe.edge() && length <= recipe.budget {
        return Ok(Rendition::Kept(source));
    }

    let is_scaled_down = decoded.size != decoded.full_size;
    let canvas = normalize(decoded, recipe.region)?;
    let mut content = if is_scaled_down { Content::decoded_from(&canvas, source.size) } else { Content::new(&canvas) };
    let full_canvas;
    if is_scaled_down && may_need_tiles(&content, source.size, recipe) {
        full_canvas = normalize(decode::decode(file, format, &|size| layout::largest_scale(size, recipe))?, None)?;
        content = Content::decoded_from(&full_canvas, source.size);
    }
    let fitter = Fitter::new(&content, format, recipe);

    let plan = Plan { scale: fitter.plan.scale * content.decoded_scale, ..fitter.plan };
    // If the new image would save no tokens, only its length can make it better than the original.
    let may_stay = is_acceptable && length <= recipe.max_bytes() && plan.is_direct(source.size, recipe);
    if may_stay && length <= recipe.budget {
        return Ok(Rendition::Kept(source));
    }
    let Fitted { images, text_too_small, shrunk_for_bytes } = fitter.fit()?;
    let worthwhile_length = recipe.budget.max(length / 3 * 2);
    if may_stay && (shrunk_for_bytes || images.len() > 1 || images[0].embedded_len() > worthwhile_length) {
        return Ok(Rendition::Kept(source));
    }
    let source = ImageInfo { shown, text_too_small, shrunk_for_bytes, ..source };
    Ok(Rendition::Redrawn { source, images, undrawn_text: None })
}

/// The largest scale at which an image of this size is sent, unless it is tiled for its text.
fn untiled_scale(size: Size, recipe: &Recipe) -> f64 {
    if recipe.region.is_some() { 1.0 } else { Plan::detailed(size, recipe).scale }
}

/// Whether a JPEG that was decoded at a fraction of its `full_size` has to be decoded again. The fraction is fast and is
/// enough for most photographs. But text may have become too small even to be found.
fn may_need_tiles(content: &Content, full_size: Size, recipe: &Recipe) -> bool {
    let factor = f64::from(full_size.long()) / f64::from(content.canvas.size.long());
    plan::may_tile_text(full_size, recipe)
        && match content.text() {
            Some(text) => Plan::for_text(full_size, text.scaled(factor), recipe).is_some(),
            None => content.canvas.flat_share() >= 0.5 || detail::has_crowded_strokes(content.canvas),
        }
}

/// Whether the provider would show the file correctly. Its length and the recipe's edge are not considered.
fn is_acceptable(decoded: &Decoded, source: ImageInfo, recipe: &Recipe) -> bool {
    !recipe.reencode
        && recipe.region.is_none()
        && recipe.formats.contains(&source.format)
        && recipe.bounds.admits(source.size)
        && decoded.is_portable
        && (!recipe.bounds.ignores_exif_and_alpha || decoded.is_upright_and_opaque())
        && (!source.more_frames || recipe.animation)
}

/// Makes one image of each page of a TIFF, for as many pages as an image may have tiles.
fn render_pages(file: &[u8], first: Decoded, mut source: ImageInfo, recipe: &Recipe) -> Result<Rendition, FileProblem> {
    let later_pages = decode::tiff::later_pages(file);
    // A region is in the coordinates of the first page.
    let max_pages = if recipe.region.is_some() { 1 } else { recipe.max_tiles as usize };
    let page_recipe = Recipe { max_tiles: if later_pages.is_empty() { recipe.max_tiles } else { 1 }, ..recipe.clone() };
    let fit_page = |page| fit::fit(&normalize(page, recipe.region)?, Format::Tiff, &page_recipe);

    let Fitted { mut images, mut text_too_small, mut shrunk_for_bytes } = fit_page(first)?;
    let mut pixels = source.size.pixels();
    for page in later_pages.iter().take(max_pages.saturating_sub(1)) {
        pixels += page.size.pixels();
        if pixels > MAX_PAGE_PIXELS {
            break;
        }
        // The earlier pages are still of use if this one is damaged, and the note says how many are shown.
        let Ok(fitted) = decode::tiff::decode_page(file, page.index).and_then(fit_page) else { break };
        images.extend(fitted.images);
        text_too_small |= fitted.text_too_small;
        shrunk_for_bytes |= fitted.shrunk_for_bytes;
    }

    source = ImageInfo { text_too_small, shrunk_for_bytes, ..source };
    if !later_pages.is_empty() {
        source.shown = Some(Shown::Pages { total: later_pages.len() as u32 + 1 });
    }
    Ok(Rendition::Redrawn { source, images, undrawn_text: None })
}
