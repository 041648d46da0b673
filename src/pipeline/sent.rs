//! Tells recovery what the provider was really sent, and which attachments an error points at.

use super::{
    Rewritten, ScannedRequest,
    item::{Item, Outcome},
};
use crate::{
    domain::{
        attachment::{AttachmentKind, Base64Image, Rendition},
        dialect::{DetailEdit, Role, SlotContent},
        digest::Digest,
        json::{ScannedJson, Value},
        provider::Profile,
        recovery::{Sent, SentAttachment, SentImage},
        report::Verdict,
    },
    services::blocking::beside_sockets,
};

pub(super) fn sent(request: &ScannedRequest<'_>, profile: &Profile, items: &[Item<'_>], bytes: usize) -> Sent {
    let dialect = request.context.endpoint.dialect;
    Sent {
        dialect,
        has_illegal_messages: !profile.strict_messages && !dialect.mend_messages(request.json.root()).is_empty(),
        bytes,
        has_tools: request.has_tools,
        first_edited_turn: items.iter().find(|item| item.verdict != Verdict::Untouched).map(|item| item.slot().turn()),
        attachments: sent_items(items).map(sent_attachment).collect(),
        expanded: items.iter().filter(|item| is_expanded(item)).map(|item| (item.id, item.attachment.kind)).collect(),
    }
}

fn is_expanded(item: &Item<'_>) -> bool {
    let is_lifted = item.slot().content.is_serialized();
    match item.outcome {
        Outcome::Converted(_) => is_lifted || item.attachment.kind == AttachmentKind::Image,
        Outcome::File(_) => is_lifted,
        _ => false,
    }
}

/// The items that go out as attachments rather than as text, in the order of [`Sent::attachments`].
pub(super) fn sent_items<'i, 'a>(items: &'i [Item<'a>]) -> impl Iterator<Item = &'i Item<'a>> {
    items.iter().filter(|item| item.outcome.is_attachment())
}

fn sent_attachment(item: &Item<'_>) -> SentAttachment {
    let slot = item.slot();
    let animated = match &item.outcome {
        Outcome::Rendered(source, rendered) => source.more_frames && matches!(rendered.rendition, Rendition::Kept(_)),
        _ => false,
    };
    let sent_image = |image: &Base64Image| {
        let bytes = image.format.embedded_len(0) + image.base64.len();
        SentImage { format: image.format, size: image.size, bytes, animated }
    };
    SentAttachment {
        id: item.id,
        source: item.attachment.id,
        name: slot.content.reference().map(Into::into).or_else(|| item.name()),
        kind: item.kind,
        turn: slot.turn(),
        in_current_turn: item.attachment.in_current_turn,
        role: if slot.can_move() && !item.edit.moved { slot.role() } else { Role::User },
        detail: match item.edit.detail {
            DetailEdit::Keep => slot.detail().map(Into::into),
            DetailEdit::SetToAuto => Some("auto".to_owned()),
            DetailEdit::Remove => None,
        },
        is_link: matches!(item.outcome, Outcome::Linked),
        bytes: match item.outcome {
            Outcome::File(_) => item.outcome.new_file().map_or(item.base64_len(), |file| file.base64.len()),
            _ => item.outcome.images().iter().map(|image| image.base64.len()).sum(),
        },
        images: item.outcome.images().iter().map(sent_image).collect(),
    }
}

impl Rewritten<'_> {
    /// The attachments that the paths in an error lead to.
    pub fn attachments_at(&self, paths: &[String]) -> Vec<Digest> {
        beside_sockets(self.sent.bytes, || self.follow_paths(paths))
    }

    fn follow_paths(&self, paths: &[String]) -> Vec<Digest> {
        // Edits shift the indices, so the paths are followed in the body that the provider got.
        let edited = self.body.as_ref().and_then(|body| ScannedJson::scan(body.to_vec().into()).ok());
        let root = edited.as_ref().unwrap_or(self.request.json).root();
        let targets: Vec<_> = paths.iter().filter_map(|path| follow(root, path)).map(Value::span).collect();
        let mut named = Vec::new();
        for slot in self.sent.dialect.find_slots(root).slots {
            let Some(part) = slot.part().map(Value::span) else { continue };
            if targets.iter().any(|target| target.start < part.end && part.start < target.end) {
                let item = sent_items(&self.items).find(|item| was_sent_as(item, &slot.content));
                named.extend(item.map(|item| item.id));
            }
        }
        named
    }
}

/// The value that a path such as `messages.2.content.0` or `input[3].output[1]` leads to.
fn follow<'a>(root: Value<'a>, path: &str) -> Option<Value<'a>> {
    let mut steps = path.split(['.', '[', ']']).filter(|step| !step.is_empty());
    // Code Assist wraps the request.
    let list = root.get("request").unwrap_or(root).get(steps.next()?)?;
    steps.try_fold(list, |value, step| match step.parse() {
        Ok(index) => value.items().nth(index),
        // Validators put the type of a part into the path, as in `content.0.tool_result.content.1`.
        Err(_) => Some(value.get(step).unwrap_or(value)),
    })
}

fn was_sent_as(item: &Item<'_>, content: &SlotContent<'_>) -> bool {
    match content {
        SlotContent::Inline(payload) => {
            let base64 = payload.text();
            item.outcome.images().iter().any(|image| image.base64 == base64)
                || item.original.as_ref().is_some_and(|original| original.payload.text() == base64)
        }
        other => other.reference().is_some() && other.reference() == item.slot().content.reference(),
    }
}
