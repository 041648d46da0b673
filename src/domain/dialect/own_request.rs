//! Requests that pixgate makes itself: to describe an image, to test a model, or to probe a provider.

use bytes::Bytes;
use serde_json::{Value as Json, json};

use super::{ApiVariant, Dialect, DocumentNames, Purpose, Role, Terms};
use crate::domain::{
    attachment::{AttachmentKind, Base64File},
    document::DocumentType,
    json::{Chunks, Value},
};

/// The name of the one tool that such a request can declare and call.
pub(super) const TOOL: &str = "get_attachment";

/// What the model is made to say between two messages of the user, since some providers insist that roles alternate.
const FILLER: &str = "ok";

pub struct OwnRequest<'a> {
    pub model: &'a str,
    pub instructions: &'a str,
    /// The text of each user message.
    pub text: &'a str,
    /// The attachments of each message, as parts in the dialect's own form, with the role that carries them.
    pub attachments: Vec<(Role, Vec<Json>)>,
    pub declares_tool: bool,
    pub max_tokens: u32,
    pub variant: ApiVariant,
    /// It is `None` if no client's request goes to the same upstream.
    pub terms: Option<Terms<'a>>,
}

impl Dialect {
    /// Writes the body.
    pub fn compose(self, mut own: OwnRequest<'_>) -> String {
        let messages = self.conversation(own.text, std::mem::take(&mut own.attachments));
        let request = (self.spec().compose)(&own, messages);
        match (request.as_object(), own.terms) {
            (Some(fields), Some(terms)) => self.spec().removed_fields.merge(fields, terms),
            _ => request.to_string(),
        }
    }

    /// A PDF, WAV or MP4 file as a part of user content, if the dialect has a part for it.
    pub fn test_part(self, kind: AttachmentKind, base64: Bytes) -> Option<Json> {
        let mime = match kind {
            AttachmentKind::Audio => "audio/wav",
            AttachmentKind::Video => "video/mp4",
            _ => DocumentType::Pdf.mime(),
        };
        let file = Base64File { kind, mime: mime.to_owned(), base64 };
        let name = DocumentNames::new(self).next("", file.extension()).unwrap_or_default();
        serde_json::from_slice(&self.file_part(&file, &name, Chunks::default())?.to_vec()).ok()
    }

    /// The shortest legal conversation that carries `attachments` in their roles and awaits the model's answer.
    fn conversation(self, text: &str, attachments: Vec<(Role, Vec<Json>)>) -> Vec<Json> {
        let message = self.spec().message;
        let mut messages = Vec::new();
        let mut awaits_model = false;
        for (index, (role, mut parts)) in attachments.into_iter().enumerate() {
            if role == Role::Tool && parts.is_empty() && !self.quirks().lists_only_files_in_results {
                parts.extend(serde_json::from_slice(&self.text_part(FILLER, Chunks::default()).to_vec()));
            }
            let is_from_user = matches!(role, Role::User | Role::System);
            if is_from_user && awaits_model {
                messages.push(message(Role::Model, FILLER, Vec::new()));
            } else if !is_from_user && !awaits_model {
                messages.push(message(Role::User, text, Vec::new()));
            }
            match role {
                Role::System if self.quirks().has_system_attachments => {
                    let mut system = message(Role::User, text, parts);
                    system["role"] = json!("system");
                    messages.extend([system, message(Role::User, text, Vec::new())]);
                }
                Role::User | Role::System => messages.push(message(Role::User, text, parts)),
                Role::Model => messages.push(message(Role::Model, FILLER, parts)),
                // Mistral accepts only call ids of exactly nine letters and digits.
                Role::Tool => messages.extend((self.spec().tool_exchange)(&format!("call{index:05}"), parts)),
            }
            awaits_model = role != Role::Model;
        }
        if !awaits_model {
            messages.push(message(Role::User, text, Vec::new()));
        }
        messages
    }
}

impl<'a> OwnRequest<'a> {
    pub(super) fn client_field(&self, key: &str) -> Option<Value<'a>> {
        self.terms?.request.get(key)
    }

    pub(super) fn client_sets(&self, key: &str) -> bool {
        self.client_field(key).is_some()
    }

    /// The client's request, if this is a probe for it.
    pub(super) fn probed(&self) -> Option<Value<'a>> {
        self.terms.filter(|terms| terms.purpose == Purpose::Probe).map(|terms| terms.request)
    }
}

/// The name that most dialects give to the author of a message.
pub(super) fn role_name(role: Role) -> &'static str {
    if role == Role::Model { "assistant" } else { "user" }
}

/// The JSON schema of [`TOOL`]'s arguments. It has one optional property, since Gemini refuses an object without any.
pub(super) fn tool_parameters() -> Json {
    json!({"type": "object", "properties": {"name": {"type": "string"}}})
}
