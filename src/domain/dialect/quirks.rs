//! What only some dialects have. A dialect names the fields in which it differs from [`Quirks::NONE`].

use serde_json::Value as Json;

use crate::domain::json::{Patch, Value};

pub struct Quirks {
    /// A header that only this dialect's SDKs send. It shows the dialect on a route that does not.
    pub client_header: Option<&'static str>,
    /// The headers that every request needs besides its key.
    pub required_headers: &'static [(&'static str, &'static str)],
    /// Whether the SDK puts the version into the path by itself, so that its base URL has none.
    pub sdk_adds_version: bool,
    pub models_path: &'static str,
    /// Whether the models that a key may call can be listed, so that a describer can be chosen among them.
    pub lists_models: bool,
    /// The end of the path in Azure's URLs, which have a deployment or an `api-version` in place of `/v1/`.
    pub azure_route: Option<&'static str>,
    /// The keys that lead from an image part to its `detail`.
    pub(super) detail_keys: &'static [&'static str],
    /// Whether the schema requires `detail`, so that servers that validate against it refuse a part without one.
    pub requires_detail: bool,
    /// Writes a part for an image that the provider is to fetch.
    pub link_part: Option<fn(url: &str) -> Json>,
    /// Mends a part of the dialect's own type whose members have another dialect's shape.
    pub(super) reshape: fn(part: Value<'_>, &mut Patch),
    pub(super) takes_url_safe_base64: bool,
    /// Which other files a part for an image can carry.
    pub image_part_carries: OtherFiles,
    /// Finds the size of the model's context, if a request can set it.
    pub context_tokens: fn(root: Value<'_>) -> Option<usize>,
    /// Whether an attachment can be moved out of a system message, so that a probe may test that position.
    pub(super) has_system_attachments: bool,
    /// Makes a document's name legal. The extension completes an empty name.
    pub(super) legal_name: Option<fn(name: &str, extension: Option<&str>) -> String>,
    /// Whether every document needs a name that no other in the request has.
    pub demands_unique_names: bool,
    /// Finds the list of a batch, whose entries have a request under `params`.
    pub(super) batch: fn(root: Value<'_>) -> Option<Value<'_>>,
    /// Replaces each content that is a list of nothing but text parts with one string, for servers that refuse any list.
    pub join_text_parts: Option<fn(root: Value<'_>) -> Patch>,
    /// Asks the provider to drop a thinking block that is bound to other content.
    pub drop_bound_thinking: fn(root: Value<'_>, &mut Patch),
    /// Whether its requests can also come as messages on a WebSocket.
    pub has_websocket: bool,
    /// Whether a tool's result has its text apart from its list of files.
    pub(super) lists_only_files_in_results: bool,
    /// Whether an event of a stream comes before the model's output, so that a refusal may still follow it.
    pub opens_stream: fn(event: Value<'_>) -> bool,
    /// Whether a reply that has an error has output too.
    pub has_output: fn(reply: Value<'_>) -> bool,
    /// Whether the provider's computer tool clicks on a grid of 1000 by 1000, and not on the screenshot's pixels.
    pub clicks_on_grid: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OtherFiles {
    None,
    Sound,
    /// The part holds a URL of any type, and what becomes of it is up to the server.
    UpToServer,
}

impl Quirks {
    pub(super) const NONE: Self = Self {
        client_header: None,
        required_headers: &[],
        sdk_adds_version: false,
        models_path: "/v1/models",
        lists_models: true,
        azure_route: None,
        detail_keys: &[],
        requires_detail: false,
        link_part: None,
        reshape: |_, _| {},
        takes_url_safe_base64: false,
        image_part_carries: OtherFiles::None,
        context_tokens: |_| None,
        has_system_attachments: false,
        legal_name: None,
        demands_unique_names: false,
        batch: |_| None,
        join_text_parts: None,
        drop_bound_thinking: |_, _| {},
        has_websocket: false,
        lists_only_files_in_results: false,
        opens_stream: |_| false,
        has_output: |_| false,
        clicks_on_grid: false,
    };
}
