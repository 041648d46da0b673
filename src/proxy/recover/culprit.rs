//! Finds the one image among many that a provider will not take.

use std::time::Duration;

use http::{Method, StatusCode, Uri, header};
use serde_json::Value as Json;
use tokio::time::timeout;

use super::{Case, Refusal};
use crate::{
    dialect::Question,
    profile::{Lesson, Treatment},
    proxy::{Outbound, Proxy, headers},
    rejection::{Complaint, Rejection, Sent, SentImage},
    rewrite::Subject,
};

const PROBE_TIMEOUT: Duration = Duration::from_secs(20);

/// The least that the Responses API allows.
const PROBE_TOKENS: u32 = 16;

impl Proxy {
    /// The lessons to try for an image that was refused as damaged or unreachable, gentlest first.
    pub(super) async fn blame(
        &self,
        outbound: &Outbound,
        subject: &Subject<'_>,
        case: &mut Case,
        sent: &Sent,
        rejection: &Rejection,
        complaint: &Complaint,
    ) -> Vec<Lesson> {
        let by_reference = *complaint == Complaint::DeadUrl;
        let could_be =
            |image: &&SentImage| !case.cleared.contains(&image.id) && (image.pictures.is_empty() || !by_reference);
        let mut suspects: Vec<_> = sent.images.iter().filter(could_be).collect();
        // What a refusal names is not always so, so it is believed only once.
        if !case.answered.contains(&complaint.name()) {
            suspects = named(suspects, subject, rejection);
        }
        let mut seen = std::collections::HashSet::new();
        suspects.retain(|image| seen.insert(image.id));

        let culprits = self.narrow(outbound, subject, case, suspects).await;
        let can_reencode = |image: &&SentImage| !image.redrawn && !image.pictures.is_empty();
        let reencoded =
            case.treated(culprits.iter().copied().filter(can_reencode).map(|image| image.id), Treatment::Reencode);
        // Only an image that has been singled out is given up.
        let omitted = (culprits.len() == 1).then(|| case.treated([culprits[0].id], Treatment::Omit));
        [reencoded].into_iter().chain(omitted).collect()
    }

    /// Halves the suspects until one is left or the probes are used up.
    async fn narrow<'s>(
        &self,
        outbound: &Outbound,
        subject: &Subject<'_>,
        case: &mut Case,
        mut suspects: Vec<&'s SentImage>,
    ) -> Vec<&'s SentImage> {
        // One that has been blamed before is the likeliest, and is tried by itself.
        let blamed = suspects.iter().position(|image| case.lesson.treatment(&image.id).is_some());
        let mut split = blamed.map(|index| {
            suspects[index..].rotate_left(1);
            suspects.len() - 1
        });
        while suspects.len() > 1 && case.probes_left > 0 {
            case.probes_left -= 1;
            let tried = suspects.split_off(split.take().unwrap_or(suspects.len() / 2));
            match self.is_refused(outbound, subject, &tried).await {
                Some(true) => suspects = tried,
                Some(false) => case.cleared.extend(tried.iter().map(|image| image.id)),
                // The older ones got through on earlier turns.
                None => return tried.last().copied().into_iter().collect(),
            }
        }
        suspects
    }

    /// Sends `images` and nothing else of the conversation. `None` if the answer proves nothing.
    async fn is_refused(&self, outbound: &Outbound, subject: &Subject<'_>, images: &[&SentImage]) -> Option<bool> {
        let call = &subject.call;
        if call.endpoint.counts_tokens {
            return None;
        }
        let dialect = call.endpoint.dialect;
        let parts = |image: &&SentImage| -> Vec<Json> {
            let as_written = || serde_json::from_slice(subject.slot(image.slot)?.part()?.raw()).ok();
            let by_reference = image.pictures.is_empty().then(as_written).flatten();
            image.pictures.iter().map(|picture| dialect.image(picture)).chain(by_reference).collect()
        };
        let probe = dialect.compose(Question {
            model: &subject.model,
            instructions: "Answer in one word.",
            text: "Say ok.",
            images: images.iter().flat_map(parts).collect(),
            max_tokens: PROBE_TOKENS,
            manner: outbound.upstream.provider.manner,
            like: Some(subject.document.root()),
        });

        let mut request = outbound.with_body(probe.to_string().into());
        *request.method_mut() = Method::POST;
        *request.uri_mut() = without_compact(request.uri())?;
        headers::forget_conversation(request.headers_mut());
        request.headers_mut().insert(header::CONTENT_TYPE, "application/json".try_into().ok()?);
        let response = timeout(PROBE_TIMEOUT, self.send(&outbound.upstream, request)).await.ok()?.ok()?;
        if response.status() == StatusCode::OK {
            // Dropping the response stops the generation.
            return Some(false);
        }
        let complaints = Refusal::read(response).await.rejection?.complaints;
        complaints.iter().any(|complaint| matches!(complaint, Complaint::Corrupt | Complaint::DeadUrl)).then_some(true)
    }
}

/// Those of `suspects` that the refusal points at, by URL or by place; all of them if it points at none.
fn named<'s>(suspects: Vec<&'s SentImage>, subject: &Subject<'_>, rejection: &Rejection) -> Vec<&'s SentImage> {
    let slot = |image: &SentImage| subject.slot(image.slot);
    let by_url =
        |image: &SentImage| slot(image).and_then(|slot| slot.image.reference()).is_some_and(|url| rejection.names(url));
    let by_turn = |image: &SentImage| rejection.turn == Some(image.turn);
    let by_part = |image: &SentImage| {
        by_turn(image) && rejection.part.is_some() && slot(image).and_then(|slot| slot.index()) == rejection.part
    };
    let tests: [&dyn Fn(&SentImage) -> bool; 3] = [&by_url, &by_part, &by_turn];
    let matching = tests.map(|test| suspects.iter().copied().filter(|image| test(image)).collect::<Vec<_>>());
    matching.into_iter().find(|matching| !matching.is_empty()).unwrap_or(suspects)
}

/// A probe is an ordinary request, also when the refused one was a compaction.
fn without_compact(uri: &Uri) -> Option<Uri> {
    uri.to_string().replacen("/responses/compact", "/responses", 1).parse().ok()
}
