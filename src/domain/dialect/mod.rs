//! A dialect is one provider's wire format. It says where a request holds attachments, and what may be written in their
//! place.
//!
//! To add a dialect, write one file that fills in a [`DialectSpec`], and name it in the list of [`Dialect`]s.

mod anthropic;
mod chat;
mod converse;
mod gemini;
mod interactions;
mod ollama;
mod responses;

mod calls;
mod content;
mod finder;
mod image_editing;
mod mend;
mod names;
mod own_request;
mod position;
mod quirks;
mod search;
mod serialized;
mod slot;
mod terms;
mod thinking;
mod write;
mod write_files;

use std::{fmt, sync::LazyLock};

use bytes::Bytes;
pub use calls::{CallLog, RecentCalls, ToolCall};
pub use content::{PartType, SlotContent};
pub use finder::SlotFinder;
pub use image_editing::asks_to_edit_images;
use mend::Layout;
pub use names::DocumentNames;
pub use own_request::OwnRequest;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
pub use quirks::{OtherFiles, Quirks};
pub use search::{AttachmentSearch, TextOnly};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
pub use slot::{Role, Slot, Words};
use terms::RemovedFields;
pub use terms::{Purpose, Terms};
pub use thinking::DROP_BLOCK_BETA;
pub use write::{DetailEdit, Edit, Writer};
pub use write_files::{FileEdit, Piece};

use crate::domain::{
    attachment::{Base64File, Base64Image, Base64Style, Format},
    json::{Chunks, Value, quote},
};

const BEARER: (&str, &str) = ("authorization", "Bearer ");

const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// Defines [`Dialect`] with its list and its specs, so that none of the three can lack an entry.
macro_rules! dialects {
    ($($(#[$attribute:meta])* $variant:ident => $module:ident,)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        pub enum Dialect {
            $($(#[$attribute])* $variant,)*
        }

        impl Dialect {
            pub const ALL: [Self; [$(Dialect::$variant),*].len()] = [$(Self::$variant),*];

            fn spec(self) -> &'static DialectSpec {
                match self {
                    $(Self::$variant => &$module::SPEC,)*
                }
            }
        }
    };
}

dialects! {
    /// Most servers speak it, so it is assumed where nothing shows the dialect.
    #[default]
    Chat => chat,
    Responses => responses,
    Anthropic => anthropic,
    Gemini => gemini,
    Ollama => ollama,
    Converse => converse,
    Interactions => interactions,
}

/// All that pixgate knows of one dialect.
struct DialectSpec {
    name: &'static str,
    /// Recognises the dialect's routes. Only the end of the path counts, because a base URL can put anything before it.
    route: fn(path: &str) -> Option<Route<'_>>,
    /// Walks through a request, and reports its turns and slots to the finder.
    find_slots: for<'a> fn(root: Value<'a>, &mut SlotFinder<'a>),
    /// Every attachment that has a part or field of its own has one of these as a key or value.
    attachment_marks: &'static [&'static str],
    /// The JSON of a text part, from after its opening brace up to its string.
    text_part: &'static str,
    /// The JSON before and after the base64 of an image part, without the part's closing brace.
    image_part: fn(Format) -> (String, &'static str),
    /// Like `image_part`, for a document, sound or video called `name`. It is `None` if the dialect has no such part.
    file_part: fn(&Base64File, name: &str) -> Option<(String, &'static str)>,
    /// These members belong to a place in the conversation, as a cache breakpoint does. They are copied to whatever
    /// replaces the part.
    marker_keys: &'static [&'static str],
    /// These members tell the provider how to process an image. They are copied to each of its tiles.
    image_keys: &'static [&'static str],
    /// Takes an error body in OpenAI's form, and adds the fields that this dialect's clients read.
    adapt_error: fn(body: &mut Json, is_transient: bool),
    /// The path for a request of pixgate's own. `model` is already percent-encoded.
    path: fn(model: &str) -> String,
    /// The name of the header that carries an API key, and the text before the key.
    key_header: (&'static str, &'static str),
    /// Writes a request of pixgate's own around its messages.
    compose: fn(&OwnRequest<'_>, messages: Vec<Json>) -> Json,
    /// Writes one message of the user or the model, with `parts` before `text`.
    message: fn(Role, text: &str, parts: Vec<Json>) -> Json,
    /// Writes a call of pixgate's own tool, and a result that holds `parts`.
    tool_exchange: fn(call_id: &str, parts: Vec<Json>) -> [Json; 2],
    removed_fields: RemovedFields,
    /// Reads the model's text from a whole reply, or from one event of a streamed reply.
    answer: fn(reply: &Json) -> String,
    layout: Layout,
    quirks: Quirks,
}

/// What a request's path says about it.
#[derive(Default)]
struct Route<'a> {
    model: Option<&'a str>,
    counts_tokens: bool,
}

/// A route whose requests can carry attachments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub dialect: Dialect,
    /// The model, if the path names it.
    pub model: Option<String>,
    /// Whether the route only counts tokens. No model runs then, so no description is paid for.
    pub counts_tokens: bool,
}

impl Endpoint {
    pub fn of_path(path: &str) -> Option<Self> {
        let path = percent_decode_str(path.trim_end_matches('/')).decode_utf8_lossy();
        Dialect::ALL.into_iter().find_map(|dialect| {
            let Route { model, counts_tokens } = (dialect.spec().route)(&path)?;
            Some(Self { dialect, model: model.map(str::to_owned), counts_tokens })
        })
    }
}

/// How a provider's version of the OpenAI dialects differs from the usual one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ApiVariant {
    #[default]
    Common,
    /// OpenAI's reasoning models refuse `max_tokens`, which many other servers still need.
    OpenAi,
    /// The Codex backend demands `stream: true`, and refuses `max_output_tokens`.
    Codex,
}

impl Dialect {
    pub fn quirks(self) -> &'static Quirks {
        &self.spec().quirks
    }

    /// Guesses the dialect of a body that comes without a path. The dialect that finds the most slots wins, and then
    /// the one that understands the most turns.
    pub fn detect(root: Value<'_>) -> Option<Self> {
        if let Some(dialect) = Self::ALL.into_iter().find(|dialect| dialect.batched_requests(root).next().is_some()) {
            return Some(dialect);
        }
        let evidence = |dialect: Self| dialect.find_slots(root).evidence();
        // `max_by_key` returns the last of equals, so the list is reversed to prefer the first.
        let best = Self::ALL.into_iter().rev().max_by_key(|&dialect| evidence(dialect))?;
        (evidence(best) > (0, 0)).then_some(best)
    }

    pub fn find_slots(self, root: Value<'_>) -> SlotFinder<'_> {
        let mut finder = SlotFinder::new(self, root);
        (self.spec().find_slots)(root, &mut finder);
        finder
    }

    /// The requests in a batch. There are none in any other body.
    pub fn batched_requests(self, root: Value<'_>) -> impl Iterator<Item = Value<'_>> {
        (self.quirks().batch)(root).into_iter().flat_map(Value::items).filter_map(|entry| entry.get("params"))
    }

    /// The body of an error of pixgate's own. `is_transient` says that a retry could succeed.
    pub fn error(self, code: &str, message: &str, is_transient: bool) -> Json {
        let kind = if is_transient { "api_error" } else { "invalid_request_error" };
        let mut body = serde_json::json!({"error": {"message": message, "type": kind, "code": code}});
        (self.spec().adapt_error)(&mut body, is_transient);
        body
    }

    pub fn path(self, model: &str) -> String {
        (self.spec().path)(&utf8_percent_encode(model, PATH_SEGMENT).to_string())
    }

    /// The name and the value of the header that presents `key`.
    pub fn key_header(self, key: &str) -> (&'static str, String) {
        let (name, scheme) = self.spec().key_header;
        (name, format!("{scheme}{key}"))
    }

    /// The model's text in a reply, which may be one JSON document or a stream of events.
    pub fn answer(self, reply: &[u8]) -> String {
        let text_in = |json: &[u8]| serde_json::from_slice(json).ok().map(|json| (self.spec().answer)(&json));
        if let Some(text) = text_in(reply) {
            return text;
        }
        let events = reply.split(|&byte| byte == b'\n').filter_map(|line| line.strip_prefix(b"data:"));
        events.filter_map(text_in).collect()
    }

    /// Writes `image` as a part for an [`OwnRequest`].
    pub fn image(self, image: &Base64Image, detail: Option<&str>) -> Json {
        let mut part: Json =
            serde_json::from_slice(&self.image_part(image, Chunks::default()).to_vec()).unwrap_or_default();
        let keys = self.quirks().detail_keys;
        if let Some(detail) = detail.filter(|_| !keys.is_empty()) {
            *keys.iter().fold(&mut part, |parent, key| &mut parent[key]) = detail.into();
        }
        part
    }

    /// Whether providers of this dialect take base64 that is written in this style.
    pub fn takes_base64(self, style: Base64Style) -> bool {
        match style {
            Base64Style::Standard => true,
            Base64Style::UrlSafe => self.quirks().takes_url_safe_base64,
            Base64Style::Sloppy => false,
        }
    }

    /// Whether the dialect has a part that can hold `file`.
    pub fn can_carry(self, file: &Base64File) -> bool {
        (self.spec().file_part)(file, "").is_some()
    }

    /// Whether a message's content can be a list of parts. Ollama's is always one string.
    fn has_parts(self) -> bool {
        !self.spec().text_part.is_empty()
    }

    /// `members` are added to the part. Each of them starts with a comma.
    fn image_part(self, image: &Base64Image, members: Chunks) -> Chunks {
        base64_part((self.spec().image_part)(image.format), &image.base64, members)
    }

    fn file_part(self, file: &Base64File, name: &str, members: Chunks) -> Option<Chunks> {
        Some(base64_part((self.spec().file_part)(file, name)?, &file.base64, members))
    }

    pub fn text_part(self, text: &str, members: Chunks) -> Chunks {
        text_part(self.spec().text_part, text, members)
    }
}

/// Every header that may hold a client's key: the dialects' own, and Azure's.
pub fn key_headers() -> impl Iterator<Item = &'static str> {
    static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| {
        let mut names = Vec::new();
        for name in Dialect::ALL.map(|dialect| dialect.spec().key_header.0).into_iter().chain(["api-key"]) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    });
    NAMES.iter().copied()
}

fn base64_part((before, after): (String, &'static str), base64: &Bytes, members: Chunks) -> Chunks {
    // In Ollama a file is a bare string, which has no brace to close.
    let closing = if before.starts_with('{') { "}" } else { "" };
    Chunks::from(before).then(base64.clone()).then(after).then(members).then(closing)
}

/// `opening` is the JSON up to the part's string. `members` are added to the part, and each starts with a comma.
fn text_part(opening: &str, text: &str, members: Chunks) -> Chunks {
    Chunks::from(format!("{{{opening}{}", quote(text))).then(members).then("}")
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.spec().name)
    }
}

/// Joins the `text` members of a reply's parts, leaving out the model's thoughts.
fn joined_text(parts: &Json) -> String {
    let answer_parts = parts.as_array().into_iter().flatten().filter(|part| part["thought"] != true);
    answer_parts.filter_map(|part| part["text"].as_str()).collect()
}

#[cfg(test)]
mod tests;
