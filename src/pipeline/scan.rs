//! The scan stage finds a request's attachments and gives each an identity. If there are any, it also has the upstream
//! recognised, because the later stages and the lessons depend on which server that is.

use std::{mem, sync::Arc};

use tracing::warn;

use super::{Settings, kind::kind};
use crate::{
    domain::{
        activity::Stage,
        attachment::{AttachmentKind, Original, Payload},
        dialect::{Dialect, Endpoint, RecentCalls, Slot, SlotContent, asks_to_edit_images},
        digest::Digest,
        json::ScannedJson,
        policy::{
            ModelSettings,
            screenshots::{Coordinates, ScreenshotTools},
            source_files::reads_source_file,
        },
        provider::{ModelKey, Scope},
    },
    services::{Services, http::Credentials, memory_limit::Allowance, observer::Observer, store::Namespace},
    util::log_once,
};

/// No real model has a longer name, and a longer one would only fill the log and the store.
const MAX_MODEL_NAME: usize = 256;

/// Everything that is known of a request apart from its body.
pub struct RequestContext {
    pub settings: Arc<Settings>,
    pub credentials: Credentials,
    pub endpoint: Endpoint,
    pub subagent: bool,
    /// Whether the body holds the whole conversation. On a WebSocket it does not, since the server keeps the history.
    pub whole_history: bool,
    /// The tool calls that the server has made on this WebSocket.
    pub recent_calls: RecentCalls,
    pub allowance: Arc<Allowance>,
    pub observer: Observer,
}

/// A request that has attachments.
pub struct ScannedRequest<'a> {
    pub context: RequestContext,
    pub json: &'a ScannedJson,
    pub model: String,
    pub(super) has_tools: bool,
    pub(super) model_settings: ModelSettings,
    /// The list is in the order of the conversation, and is never empty.
    pub(super) attachments: Vec<Attachment<'a>>,
}

/// An attachment as the client sent it.
pub(super) struct Attachment<'a> {
    pub slot: Slot<'a>,
    pub kind: AttachmentKind,
    /// The digest of the file, or else of its URL or file id.
    pub id: Digest,
    /// The file, unless the request only refers to it.
    pub original: Option<Original>,
    /// Whether it follows the model's last output, or is in the user's last message.
    pub in_current_turn: bool,
    pub coordinates: Coordinates,
}

/// Returns `None` if the request has no attachments, or if the config turns edits off for its model.
///
/// `context` is a closure so that a request without attachments does not pay for building it.
pub async fn scan<'a>(
    services: &Services,
    dialect: Dialect,
    json: &'a ScannedJson,
    context: impl FnOnce() -> RequestContext,
) -> Option<ScannedRequest<'a>> {
    let mut found = dialect.find_slots(json.root());
    if found.slots.is_empty() {
        return None;
    }
    let mut context = context();
    let model = model_name(found.model.as_deref(), &context.endpoint);
    let mut model_settings = context.settings.policy.for_model(&model);
    if !model_settings.enabled {
        return None;
    }

    if asks_to_edit_images(json.root(), &model) {
        model_settings.vision = model_settings.vision.for_editing();
    }

    let serialized = found.slots.iter().filter(|slot| slot.content.is_serialized());
    let mut is_in_source = found
        .calls
        .judge_slots(serialized, &context.recent_calls, |_, calls| calls.iter().any(reads_source_file))
        .into_iter();
    found.slots.retain(|slot| !(slot.content.is_serialized() && is_in_source.next() == Some(true)));

    let mut slots = Vec::new();
    for slot in mem::take(&mut found.slots) {
        let payload = payload(services, &slot.content, &model_settings).await;
        if (payload.is_some() || slot.content.reference().is_some())
            && let Some(kind) = kind(&slot, payload.as_ref())
        {
            slots.push((slot, kind, payload));
        }
    }
    if slots.is_empty() {
        return None;
    }

    context.observer.enter(Stage::AskingAboutModel);
    context.credentials.upstream = services.discovery.recognise(&context.credentials, &model).await;
    context.observer.enter(Stage::Preparing);

    let screenshot_tools = ScreenshotTools::new(&model_settings.vision.keep_dimensions);
    let coordinates =
        found.calls.judge_slots(slots.iter().map(|(slot, ..)| slot), &context.recent_calls, |slot, calls| {
            screenshot_tools.coordinates(calls, Coordinates::built_in(dialect, slot, calls))
        });

    let payloads = slots.iter().filter_map(|(.., payload)| payload.clone()).collect();
    let mut digests = services.digests.of_all(payloads).await?.into_iter();
    let originator = context.credentials.headers.get("originator").and_then(|name| name.to_str().ok());
    let mut attachments = Vec::with_capacity(slots.len());
    for ((slot, kind, payload), coordinates) in slots.into_iter().zip(coordinates) {
        let id = match payload {
            Some(_) => digests.next()?,
            None => Digest::of(slot.content.reference()?.as_bytes()),
        };
        let original = payload.map(|payload| Original { payload, digest: id });
        let in_current_turn = found.in_current_turn(slot.turn());
        let coordinates = coordinates.or_as_asked(&slot, originator);
        attachments.push(Attachment { slot, kind, id, original, in_current_turn, coordinates });
    }
    Some(ScannedRequest { context, json, model, has_tools: found.has_tools, model_settings, attachments })
}

/// The model that the body names, or else the one in the path.
pub fn model_name(in_body: Option<&str>, endpoint: &Endpoint) -> String {
    let name = in_body.or(endpoint.model.as_deref()).unwrap_or_default();
    name[..name.floor_char_boundary(MAX_MODEL_NAME)].to_owned()
}

/// The encoded file that a slot stands for. It is `None` for a reference, and for text that is to stay text.
async fn payload(services: &Services, content: &SlotContent<'_>, settings: &ModelSettings) -> Option<Payload> {
    match content {
        SlotContent::Inline(payload) => Some(payload.clone()),
        SlotContent::Serialized(payload) => settings.vision.lift_tool_strings.then(|| payload.clone()),
        SlotContent::Token(token) => {
            let stored = services.store.get(Namespace::Attachments.key(token.key())).await;
            if stored.is_none() && log_once::first_time(&token.to_string()) {
                warn!(
                    "an unknown paste token stays text; \
                     `pixgate paste` and `pixgate attach` must use the same store as the proxy"
                );
            }
            stored.map(|text| Payload::new(text, None))
        }
        SlotContent::Remote(_) | SlotContent::Hosted(_) => None,
    }
}

impl ScannedRequest<'_> {
    pub fn scope(&self) -> Scope {
        let credentials = &self.context.credentials;
        let model = ModelKey::new(&credentials.upstream, &self.model);
        Scope { model, key: credentials.key_id(), dialect: self.context.endpoint.dialect }
    }

    pub fn attachment_ids(&self) -> impl Iterator<Item = Digest> {
        self.attachments.iter().map(|attachment| attachment.id)
    }
}
