//! Reads the lessons of releases 0.1.0 and 0.2.0. Neither recorded the key that had met a refusal, or its wording.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::domain::{
    attachment::Format,
    dialect::Role,
    digest::Digest,
    provider::{Finding, Limit, LimitOverrides, ModelKey, Workaround},
    recovery::{Owner, StoredLesson},
};

/// Both releases kept a lesson for this many seconds.
const PERIOD: u64 = 7 * 86_400;

/// Release 0.2.0 marked what the doctor found only by this start of its evidence.
const DOCTORS_EVIDENCE: &str = "pixgate doctor sent";

#[derive(Deserialize)]
struct Stored {
    target: ModelKey,
    expires: u64,
    #[serde(flatten)]
    content: Content,
    evidence: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Content {
    /// Release 0.2.0 stored each finding by itself.
    Finding(Finding),
    /// Release 0.1.0 stored everything about a model as one value.
    Lesson(Box<WholeLesson>),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WholeLesson {
    sees: Option<bool>,
    limits: LimitOverrides,
    treated: BTreeMap<Digest, Workaround>,
    fails_on_images: bool,
}

/// Returns `None` if `value` is in neither release's form.
pub fn read(value: &[u8]) -> Option<Vec<StoredLesson>> {
    let Stored { target, expires, content, evidence } = serde_json::from_slice(value).ok()?;
    let is_doctors = |finding: &Finding| match &content {
        Content::Finding(_) => evidence.as_ref().is_some_and(|evidence| evidence.starts_with(DOCTORS_EVIDENCE)),
        // Only the doctor stored that a model sees, and it then tested the position too.
        Content::Lesson(whole) => {
            whole.sees == Some(true) && matches!(finding, Finding::Sees(_) | Finding::Position { .. })
        }
    };
    let lesson = |finding| StoredLesson {
        model: target.clone(),
        owner: if is_doctors(&finding) { Owner::Everyone } else { Owner::Unknown },
        finding,
        evidence: evidence.clone().unwrap_or_else(|| "none was recorded".to_owned()),
        refusal: None,
        since: expires.saturating_sub(PERIOD),
        until: expires,
    };
    Some(match &content {
        Content::Finding(finding) => vec![lesson(finding.clone())],
        Content::Lesson(whole) => whole.findings().map(lesson).collect(),
    })
}

impl WholeLesson {
    fn findings(&self) -> impl Iterator<Item = Finding> {
        let limits = &self.limits;
        let count = |limit: Option<usize>| limit.map(|limit| limit as u64);
        let edge_for_area = limits.min_pixels.map(|pixels| pixels.saturating_sub(1).isqrt() + 1);
        let amounts = [
            (Limit::MaxImages, count(limits.max_images)),
            (Limit::MinEdge, limits.min_edge.map(u64::from).max(edge_for_area)),
            (Limit::MaxEdge, limits.max_edge.map(u64::from)),
            (Limit::MaxPixels, limits.max_pixels),
            (Limit::MaxAspect, limits.max_aspect.map(u64::from)),
            (Limit::MaxImageBytes, count(limits.max_image_bytes)),
            (Limit::MaxRequestBytes, count(limits.max_request_bytes)),
        ];
        let is_refused = |format: &Format| limits.formats.as_ref().is_some_and(|taken| !taken.contains(format));
        let formats = [Format::Png, Format::Jpeg, Format::Gif, Format::Webp].into_iter().filter(is_refused);
        let positions = limits.user_images_only.iter().flatten().flat_map(|&dialect| {
            [Role::System, Role::Model, Role::Tool].map(|role| Finding::Position { dialect, role, accepted: false })
        });
        let flags = [
            self.fails_on_images.then_some(Finding::FailsOnImages),
            self.sees.map(Finding::Sees),
            (limits.animation == Some(false)).then_some(Finding::NoAnimation),
            (limits.remote_urls == Some(false)).then_some(Finding::NoRemoteUrls),
        ];
        (flags.into_iter().flatten())
            .chain(amounts.into_iter().filter_map(|(limit, amount)| Some(Finding::Limit(limit, amount?))))
            .chain(formats.map(Finding::RefusedFormat))
            .chain(positions)
            .chain(self.treated.iter().map(|(&id, &workaround)| Finding::Workaround(id, workaround)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::dialect::Dialect;

    fn open(lesson: &str) -> Vec<(Owner, Finding)> {
        let value = format!(r#"{{"target":{{"upstream":"u","model":"m"}},"expires":9,"lesson":{lesson}}}"#);
        read(value.as_bytes()).unwrap().into_iter().map(|lesson| (lesson.owner, lesson.finding)).collect()
    }

    #[test]
    fn each_part_of_a_whole_lesson_becomes_a_finding() {
        let id = Digest::of(b"image");
        let limits =
            r#"{"formats":["png","jpeg","gif"],"animation":false,"max_edge":900,"min_pixels":512,"max_images":null}"#;
        let lesson =
            format!(r#"{{"sees":null,"limits":{limits},"treated":{{"{id}":"describe"}},"fails_on_images":true}}"#);
        let expected = [
            Finding::FailsOnImages,
            Finding::NoAnimation,
            Finding::Limit(Limit::MinEdge, 23),
            Finding::Limit(Limit::MaxEdge, 900),
            Finding::RefusedFormat(Format::Webp),
            Finding::Workaround(id, Workaround::Describe),
        ];
        assert_eq!(open(&lesson), expected.map(|finding| (Owner::Unknown, finding)));
    }

    #[test]
    fn a_model_that_sees_was_examined_by_the_doctor() {
        let lessons = open(r#"{"sees":true,"limits":{"max_images":4,"user_images_only":["chat"]}}"#);
        let position = Finding::Position { dialect: Dialect::Chat, role: Role::Tool, accepted: false };
        assert!(lessons.contains(&(Owner::Everyone, Finding::Sees(true))));
        assert!(lessons.contains(&(Owner::Everyone, position)));
        assert!(lessons.contains(&(Owner::Unknown, Finding::Limit(Limit::MaxImages, 4))));
        assert_eq!(open(r#"{"sees":false}"#), [(Owner::Unknown, Finding::Sees(false))]);
    }
}
