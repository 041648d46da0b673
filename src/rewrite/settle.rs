//! The rules that look at all of a request's images together. Each can only take images away.

use super::{Subject, fate::Fate, subject::Found};
use crate::{
    dialect::{Image, Speaker},
    note::{Reason, View},
    picture::Original,
    plan::history::{Load, Repeat, Repeats, Showing, limit_cut, replay_cut},
    profile::{Lesson, Profile},
};

/// Upper estimates of what is written around one picture, for one note, and for a picture of a note.
const PART_BYTES: usize = 128;
const NOTE_BYTES: usize = 384;
const PLACARD_BYTES: usize = 16 << 10;

/// `replay_recent_images`. Descriptions are cheap, so it spares them.
pub(super) fn replay(subject: &Subject<'_>, fates: &mut [Fate]) {
    let Some(keep) = subject.rules.vision.replay_recent_images.filter(|_| subject.call.whole_history) else { return };
    let old = subject.images.iter().zip(fates).take(replay_cut(subject.images.len(), keep as usize));
    for (_, fate) in old.filter(|(found, fate)| !found.fresh && matches!(fate, Fate::Pixels(_))) {
        *fate = Fate::Withheld(Reason::Dropped);
    }
}

/// The provider's limits on the number of pictures and the size of a request.
pub(super) fn limits(subject: &Subject<'_>, profile: &Profile, lesson: &Lesson, fates: &mut [Fate]) {
    let (mut by_count, mut by_bytes) = (Vec::new(), Vec::new());
    let (mut fixed_count, mut fixed_bytes) = (0, subject.document.text().len());
    for (found, fate) in subject.images.iter().zip(&*fates) {
        // Such a position gets a picture of its note, so dropping its image frees no place.
        let stays = found.slot.must_stay_an_image();
        // What replay has dropped keeps its place on the grid, or this cut would step back when that one advances.
        let counts = fate.is_image() || matches!(fate, Fate::Withheld(Reason::Dropped));
        let count = if counts && !stays { fate.pictures().len().max(1) } else { 0 };
        let bytes = fate.pictures().iter().map(|picture| picture.base64.len() + PART_BYTES).sum();
        by_count.push(Load { weight: count, fresh: found.fresh });
        by_bytes.push(Load { weight: bytes, fresh: found.fresh });
        fixed_count += usize::from(stays);
        fixed_bytes = fixed_bytes.saturating_sub(bytes_in_body(found)) + if stays { PLACARD_BYTES } else { NOTE_BYTES };
    }
    let over_count = limit_cut(&by_count, fixed_count, profile.max_images);
    let mut over_size = limit_cut(&by_bytes, fixed_bytes, profile.max_request_bytes);
    // A video or a PDF may be over the limit by itself. A new image goes for that only once the provider has refused.
    if fixed_bytes > profile.max_request_bytes && lesson.limits.max_request_bytes.is_none() {
        over_size.retain(|&index| !subject.images[index].fresh);
    }
    for index in over_count.into_iter().chain(over_size) {
        fates[index] = Fate::Withheld(if subject.images[index].fresh { Reason::Crowded } else { Reason::Dropped });
    }
}

fn bytes_in_body(found: &Found<'_>) -> usize {
    match &found.slot.image {
        Image::Inline(payload) | Image::Serialized(payload) => payload.whole().len(),
        Image::Attachment(_) | Image::Remote(_) | Image::Hosted(_) => 0,
    }
}

/// `max_calls_per_image`, and a second look at what is already in view. Only what survived the cuts counts.
pub(super) fn repeats(subject: &Subject<'_>, originals: &[Option<Original>], fates: &mut [Fate]) {
    let Subject { call, rules, images, .. } = subject;
    let mut repeats = Repeats::new(rules.vision.calls_per_image(call.subagent).filter(|_| call.whole_history));
    let all = images.iter().zip(originals).zip(fates);
    let mut last_view = None;
    for ((found, original), fate) in all.filter(|(_, fate)| fate.is_image() || matches!(fate, Fate::Words)) {
        let from_tool = found.slot.speaker() == Speaker::Tool;
        let view = from_tool.then(|| View::find(&found.slot.preamble()?)).flatten();
        let showing = Showing {
            of: view.map_or_else(|| found.handle(original.as_ref()), |view| view.of),
            prompt: found.slot.prompt(),
            cropped: view.is_some_and(|view| view.cropped),
            called_for: from_tool && !subject.is_clicked_on(&found.slot),
            // For a text-only model, a second look brings a description that answers a new question.
            second_look: view.is_some() && fate.is_image(),
        };
        // The tiles of one view are one showing.
        let of_view = last_view.filter(|&(previous, _)| found.slot.follows(previous)).map(|(_, verdict)| verdict);
        let verdict = of_view.unwrap_or_else(|| repeats.judge(showing));
        last_view = (view.is_some() || of_view.is_some()).then_some((&found.slot, verdict));
        match verdict {
            Some(Repeat::InThisTurn) => *fate = Fate::Withheld(Reason::AlreadyShown),
            Some(Repeat::OverLimit(limit)) => *fate = Fate::Withheld(Reason::Repeated(limit)),
            None => {}
        }
    }
}
