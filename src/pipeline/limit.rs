//! The limit stage applies the rules that look at all of a request's attachments together. A rule can only remove an
//! attachment, have a document converted, or have an image rendered without tiles.

use super::{
    ScannedRequest,
    item::{Describe, ImageTask, Item, Outcome, Progress, Task},
    select::ModelSupport,
};
use crate::domain::{
    attachment::AttachmentKind,
    dialect::{Role, Slot, SlotContent},
    note::{AnalyzeMarker, OmitReason},
    policy::{
        SlotNeeds,
        history::{Occurrence, Repeat, Repeats, Weight, limit_cut, replay_cut},
        screenshots::Coordinates,
    },
};

/// An upper estimate of the JSON around one image's base64.
const PART_BYTES: usize = 128;
/// An upper estimate of one note.
const NOTE_BYTES: usize = 384;
/// An upper estimate of a note that is drawn as an image.
const NOTE_IMAGE_BYTES: usize = 16 << 10;

/// An item for which nothing is left to do but a description.
type Rendered<'a> = Item<'a, Progress<Describe>>;

/// Applies `replay_recent_images`. This runs before the render stage, so that no dropped image is rendered.
/// Images that are to be described are kept, because a description is small.
pub(super) fn drop_beyond_replay(request: &ScannedRequest<'_>, items: &mut [Item<'_, Progress<ImageTask>>]) {
    let Some(keep) = request.model_settings.vision.replay_recent_images else { return };
    if !request.context.whole_history {
        return;
    }
    let cut = replay_cut(items.iter().filter(|item| item.kind == AttachmentKind::Image).count(), keep as usize);
    for item in items.iter_mut().filter(|item| item.kind == AttachmentKind::Image).take(cut) {
        if !item.attachment.in_current_turn && matches!(item.outcome, Progress::Pending(ImageTask::Render(_))) {
            item.outcome = Progress::Done(Outcome::Omitted(OmitReason::Dropped));
        }
    }
}

/// Applies the provider's limits on the number of attachments and pages, and on the size of a request.
///
/// Files are converted one at a time, oldest first, and only then is anything dropped. A converted file
/// keeps its weight, as a dropped image does. Otherwise the total would fall, and an older attachment could come back
/// and break the prompt cache.
///
/// Returns the index of an item that has to go back to an earlier stage first, with its task there.
pub(super) fn apply_provider_limits(
    request: &ScannedRequest<'_>,
    support: &ModelSupport<'_>,
    items: &mut [Rendered<'_>],
) -> Option<(usize, Task)> {
    let mut over = over_limits(request, support, items);

    let can_be_converted = |item: &Rendered<'_>| matches!(item.outcome.done(), Some(Outcome::File(_)));
    if let Some(oldest) = over.iter().copied().filter(|&index| can_be_converted(&items[index])).min() {
        items[oldest].converted_for_limit = true;
        return Some((oldest, Task::Convert));
    }
    // Tiles are pixgate's own doing, so they must not cost the current turn an image.
    let is_tiled = |item: &Rendered<'_>| {
        item.attachment.in_current_turn && item.outcome.images().len() > 1 && !item.untiled_for_limit
    };
    if over.iter().any(|&index| items[index].attachment.in_current_turn)
        && let Some(tiled) = items.iter().position(is_tiled)
    {
        items[tiled].untiled_for_limit = true;
        return Some((tiled, Task::Image(ImageTask::Render(SlotNeeds { single: true, ..SlotNeeds::default() }))));
    }
    // Frames are too. This is for what `room_for_frames` cannot count: bytes, and the results of later calls.
    let can_give_way =
        |item: &&mut Rendered<'_>| item.attachment.in_current_turn && item.rank > 0 && item.outcome.is_attachment();
    while over.iter().any(|&index| items[index].attachment.in_current_turn)
        && let Some(frame) = items.iter_mut().filter(can_give_way).max_by_key(|frame| frame.rank)
    {
        frame.outcome = Progress::Done(frame.dropped());
        over.retain(|&index| !items[index].attachment.in_current_turn);
        over.extend(over_limits(request, support, items));
    }
    for index in over {
        if !items[index].converted_for_limit {
            items[index].outcome = Progress::Done(items[index].dropped());
        }
    }
    None
}

fn over_limits(request: &ScannedRequest<'_>, support: &ModelSupport<'_>, items: &[Rendered<'_>]) -> Vec<usize> {
    [over_count_limit(support, items), over_size_limit(request, support, items), over_document_limits(support, items)]
        .concat()
}

/// The indices of the items that are beyond `max_images`.
fn over_count_limit(support: &ModelSupport<'_>, items: &[Rendered<'_>]) -> Vec<usize> {
    // A slot that must hold an image gets an image of its note, so dropping its image does not lower the count.
    let is_fixed = |item: &Rendered<'_>| item.slot().must_stay_an_image();
    let count = |item: &Rendered<'_>| {
        // Images that `replay_recent_images` dropped still count, so that the total never falls.
        let was_dropped =
            item.converted_for_limit || matches!(item.outcome.done(), Some(Outcome::Omitted(OmitReason::Dropped)));
        if is_fixed(item) || !(item.outcome.is_attachment() || was_dropped) {
            return 0;
        }
        match item.kind {
            AttachmentKind::Image => item.outcome.images().len().max(1),
            AttachmentKind::Pdf if support.files.rules.pages_count_as_images => item.pages(),
            AttachmentKind::Pdf | AttachmentKind::OtherDocument => 1,
            // No provider documents that these count, but recovery counts them when it finds a limit.
            AttachmentKind::Audio | AttachmentKind::Video => support.lesson.limits.max_images.is_some().into(),
        }
    };
    limit_cut(&weights(items, count), items.iter().filter(|item| is_fixed(item)).count(), support.profile.max_images)
}

/// The indices of the items that are beyond the provider's limit on the size of a request.
fn over_size_limit(request: &ScannedRequest<'_>, support: &ModelSupport<'_>, items: &[Rendered<'_>]) -> Vec<usize> {
    let limit = support.profile.max_request_bytes;
    // This is the size that the request would have if every attachment became a note.
    let mut fixed_bytes = request.json.text().len();
    for item in items {
        if !item.is_page() {
            fixed_bytes = fixed_bytes.saturating_sub(bytes_in_body(item.slot()));
        }
        fixed_bytes += match item.outcome.done() {
            // The eighth is for JSON's escapes.
            Some(Outcome::Converted(converted)) => converted.texts().map(|text| text.len() * 9 / 8 + PART_BYTES).sum(),
            _ if item.slot().must_stay_an_image() => NOTE_IMAGE_BYTES,
            _ => NOTE_BYTES,
        };
    }
    let bytes = |item: &Rendered<'_>| {
        if counts_as_file(item) {
            return item.base64_len();
        }
        item.outcome.images().iter().map(|image| image.base64.len() + PART_BYTES).sum()
    };
    let mut over = limit_cut(&weights(items, bytes), fixed_bytes, limit);

    // If the rest of the request is over a built-in limit by itself, that limit may be wrong. A new attachment is then
    // dropped only after the provider has really refused a request for its size.
    if fixed_bytes > limit && support.lesson.limits.max_request_bytes.is_none() {
        over.retain(|&index| !items[index].attachment.in_current_turn);
    }
    over
}

/// The indices of the documents that are beyond the provider's limits on all documents together.
fn over_document_limits(support: &ModelSupport<'_>, items: &[Rendered<'_>]) -> Vec<usize> {
    let is_counted = |item: &Rendered<'_>| item.kind.is_document() && counts_as_file(item);
    if !items.iter().any(is_counted) {
        return Vec::new();
    }
    let over = |limit: Option<usize>, weigh: fn(&Rendered<'_>) -> usize| {
        let weights = weights(items, |item| if is_counted(item) { weigh(item) } else { 0 });
        limit_cut(&weights, 0, limit.unwrap_or(usize::MAX))
    };
    let rules = support.files.rules;
    [
        over(rules.max_documents, |_| 1),
        over(rules.max_total_pages, |item| if item.kind == AttachmentKind::Pdf { item.pages() } else { 0 }),
        over(rules.max_total_bytes, |item| item.inspection.map_or(0, |inspection| inspection.bytes)),
    ]
    .concat()
}

fn counts_as_file(item: &Rendered<'_>) -> bool {
    item.converted_for_limit || matches!(item.outcome.done(), Some(Outcome::File(_)))
}

fn weights(items: &[Rendered<'_>], weigh: impl Fn(&Rendered<'_>) -> usize) -> Vec<Weight> {
    let weight = |item: &Rendered<'_>| Weight {
        weight: weigh(item),
        in_current_turn: item.attachment.in_current_turn,
        user_turn: item.slot().user_turn(),
        in_user_message: item.slot().turn() == item.slot().user_turn(),
    };
    items.iter().map(weight).collect()
}

fn bytes_in_body(slot: &Slot<'_>) -> usize {
    match &slot.content {
        SlotContent::Inline(payload) | SlotContent::Serialized(payload) => payload.whole().len(),
        SlotContent::Token(_) | SlotContent::Remote(_) | SlotContent::Hosted(_) => 0,
    }
}

/// Applies `max_calls_per_image`, and removes a `vision_analyze` result that repeats an image of the same turn.
/// Only the images that the other limits have left are counted.
pub(super) fn drop_repeats(request: &ScannedRequest<'_>, items: &mut [Rendered<'_>]) {
    let limit = if request.context.whole_history {
        request.model_settings.vision.calls_per_image(request.context.subagent)
    } else {
        None
    };
    let mut repeats = Repeats::new(limit);
    // One `vision_analyze` result may be several tiles in a row. They count once, and all get the same decision.
    let mut previous_tile: Option<(&Slot<'_>, Option<Repeat>)> = None;
    let is_left = |item: &Rendered<'_>| item.outcome.is_attachment() || item.outcome.done().is_none();
    for item in items.iter_mut().filter(|item| item.kind == AttachmentKind::Image && is_left(item)) {
        let slot = item.slot();
        let repeat = match previous_tile {
            Some((previous, repeat)) if slot.follows(previous) => {
                previous_tile = Some((slot, repeat));
                repeat
            }
            _ => {
                let marker = if item.is_page() { None } else { analyze_marker(slot) };
                let repeat = repeats.judge(occurrence(item, marker));
                previous_tile = marker.is_some().then_some((slot, repeat));
                repeat
            }
        };
        let reason = match repeat {
            Some(Repeat::InThisTurn) => OmitReason::AlreadyShown,
            Some(Repeat::OverLimit { limit, images_since }) => OmitReason::Repeated { limit, images_since },
            None => continue,
        };
        item.outcome = Progress::Done(Outcome::Omitted(reason));
    }
}

/// The line that `vision_analyze` wrote before the image in `slot`, if the image is one of its results.
fn analyze_marker(slot: &Slot<'_>) -> Option<AnalyzeMarker> {
    if slot.role() != Role::Tool {
        return None;
    }
    AnalyzeMarker::find(&slot.preceding_text()?)
}

fn occurrence(item: &Rendered<'_>, marker: Option<AnalyzeMarker>) -> Occurrence {
    let slot = item.slot();
    Occurrence {
        of: marker.map_or_else(|| item.handle(), |marker| marker.of),
        user_turn: slot.user_turn(),
        cropped: marker.is_some_and(|marker| marker.cropped),
        from_tool: slot.role() == Role::Tool && item.coordinates() == Coordinates::Unused,
        // A text-only model gets a new description that answers its new question, so for it this is no repeat.
        from_analyze: marker.is_some() && item.outcome.is_attachment(),
    }
}
