//! OpenAI Chat Completions, and the many servers that imitate it.

use bytes::Bytes;
use serde_json::{Value as Json, json};

use super::{
    ApiVariant, BEARER, DialectSpec, Layout, OtherFiles, OwnRequest, Quirks, RemovedFields, Route, SlotFinder,
    content::{DataField, FileFields, PartType, SlotContent, TypeField, TypeStyle, data_prefix},
    finder::{FilePart, ends_of_result_runs},
    joined_text,
    names::DEFAULT_NAME,
    own_request::{TOOL, role_name, tool_parameters},
    position::{Destination, Element, ImageArray, InsertionPoint, Position},
    slot::{MessageContext, Role},
    write::append_notes,
};
use crate::domain::{
    attachment::{AttachmentKind, Base64File},
    json::{Chunks, Patch, Value, quote},
};

pub(super) static SPEC: DialectSpec = DialectSpec {
    name: "chat",
    route,
    find_slots,
    attachment_marks: &["image_url", "file", "document_url", "input_audio", "audio_url", "video_url", "input_video"],
    text_part: r#""type":"text","text":"#,
    image_part: |format| (format!(r#"{{"type":"image_url","image_url":{{"url":"{}"#, data_prefix(format)), r#""}"#),
    file_part,
    marker_keys: &["cache_control", "prompt_cache_breakpoint"],
    image_keys: &[],
    adapt_error: |_, _| {},
    path: |_| "/v1/chat/completions".to_owned(),
    key_header: BEARER,
    compose,
    message,
    tool_exchange,
    removed_fields: RemovedFields {
        conversation: "messages system documents prediction tools tool_choice parallel_tool_calls functions \
            function_call web_search_options search_parameters enable_search data_sources \
            prompt_cache_key cache_control id_slot continue_final_message add_generation_prompt",
        answer: "max_tokens max_completion_tokens min_tokens n_predict n best_of stop response_format \
            json_schema grammar structured_outputs guided_json guided_regex guided_choice guided_grammar \
            logprobs top_logprobs prompt_logprobs echo modalities audio thinking thinking_budget \
            reasoning",
        model: "models route fallbacks stream stream_options temperature top_p top_k min_p frequency_penalty \
            presence_penalty repetition_penalty logit_bias reasoning_effort verbosity enable_thinking \
            chat_template chat_template_kwargs",
        nested_in: "",
    },
    answer,
    layout: Layout {
        turns: "messages",
        parts: "content",
        is_from_model: |turn| role(turn) == Role::Model,
        is_result: |turn| role(turn) == Role::Tool,
        read_part: |part| image(part).map(|found| (found, FileFields::default())).or_else(|| file(part)),
    },
    quirks: Quirks {
        image_part_carries: OtherFiles::UpToServer,
        azure_route: Some("/chat/completions"),
        detail_keys: &["image_url", "detail"],
        has_system_attachments: true,
        legal_name: Some(legal_name),
        join_text_parts: Some(join_text_parts),
        opens_stream,
        has_output: |reply| {
            reply.items_of("choices").filter_map(|choice| choice.get_any(&["message", "delta"])).any(says_something)
        },
        link_part: Some(|url| json!({"type": "image_url", "image_url": {"url": url}})),
        reshape,
        ..Quirks::NONE
    },
};

fn route(path: &str) -> Option<Route<'_>> {
    let base = path.strip_suffix("/chat/completions")?;
    // Azure puts a deployment's name in the path, and it stands for the model.
    Some(Route { model: base.rsplit_once("/deployments/").map(|(_, name)| name), ..Route::default() })
}

fn find_slots<'a>(root: Value<'a>, finder: &mut SlotFinder<'a>) {
    finder.record_tools(root.items_of("tools"));
    let messages: Vec<_> = root.items_of("messages").collect();
    let ends = ends_of_result_runs(&messages, |message| role(message) == Role::Tool);
    for (turn, (message, end)) in messages.into_iter().zip(ends).enumerate() {
        let content = message.get("content");
        let mut context = finder.start_turn(turn, role(message), content);
        if context.role != Role::User {
            context.user_position = Some(InsertionPoint::user_message(end));
        }
        if context.role == Role::Tool {
            context = finder.result_context(message.get("tool_call_id"), context);
        }
        for call in message.items_of("tool_calls") {
            let function = call.get_any(&["function", "custom"]).unwrap_or(call);
            finder.record_call(call.get("id"), function.get("name"), function.get_any(&["arguments", "input"]));
        }
        if let Some(content) = content {
            find_in_content(content, context, finder);
        }
        // OpenRouter returns the images that a model drew in `images`, and clients send them back (`@openrouter/sdk`).
        let array = ImageArray { parent: message, key: "images", write_notes };
        for element in message.get("images").into_iter().flat_map(Element::all) {
            finder.add(image(element.value), Position::ImageArray(array, element), context);
        }
    }
}

fn write_notes(message: Value<'_>, notes: &[String], _removed: &[Value<'_>], patch: &mut Patch) {
    append_notes(message, "content", notes, patch);
}

fn role(message: Value<'_>) -> Role {
    match &*message.text_of("role") {
        "user" => Role::User,
        "assistant" => Role::Model,
        "tool" | "function" => Role::Tool,
        _ => Role::System,
    }
}

fn find_in_content<'a>(content: Value<'a>, context: MessageContext<'a>, finder: &mut SlotFinder<'a>) {
    finder.search_text(
        Some(content),
        Destination::InsertionPoint(InsertionPoint::wrapping(content, r#"[{"type":"text","text":"#)),
        context,
    );
    Element::all(content).for_each(|element| finder.add_part(element, context));
}

fn image(part: Value<'_>) -> Option<(SlotContent<'_>, DataField<'_>)> {
    if part.text_of("type") == "image_url" { url_in(part.get("image_url")?) } else { None }
}

/// `file` and `input_audio` are OpenAI's. OpenRouter adds `video_url`, vLLM `audio_url`, llama.cpp `input_video`,
/// and Mistral `document_url`.
fn file(part: Value<'_>) -> Option<FilePart<'_>> {
    let part_name = part.text_of("type");
    let body = part.get(&part_name)?;
    match &*part_name {
        "file" => {
            let found = match body.string("file_data") {
                Some(data) => SlotContent::from_url_field(data)?,
                None => SlotContent::from_id(body.get("file_id")?)?,
            };
            Some((found, FileFields::document(body, "filename")))
        }
        "document_url" => Some((url_in(body)?, FileFields::document(part, "document_name"))),
        "input_audio" => Some((input_audio(body)?, FileFields::of(PartType::Audio))),
        "audio_url" => Some((url_in(body)?, FileFields::of(PartType::Audio))),
        "video_url" => Some((url_in(body)?, FileFields::of(PartType::Video))),
        "input_video" => {
            let found = match body.string("data") {
                Some(data) => SlotContent::from_base64(data, None)?,
                None => url_in(body)?,
            };
            Some((found, FileFields::of(PartType::Video)))
        }
        _ => None,
    }
}

/// Mistral takes the URL as a string, where OpenAI demands an object (the `mistralai` SDK).
fn url_in(body: Value<'_>) -> Option<(SlotContent<'_>, DataField<'_>)> {
    SlotContent::from_url_field(body.get("url").unwrap_or(body))
}

/// Reads OpenAI's `{data, format}`. Other providers also take a URL as `data`, and Mistral takes a bare string.
pub(super) fn input_audio(body: Value<'_>) -> Option<(SlotContent<'_>, DataField<'_>)> {
    let Some(data) = body.get("data") else { return SlotContent::from_url_field(body) };
    let type_field = TypeField { parent: body, key: "format", style: TypeStyle::Extension };
    Some((SlotContent::from_url(data)?, DataField::Base64 { data, type_field: Some(type_field) }))
}

fn file_part(file: &Base64File, name: &str) -> Option<(String, &'static str)> {
    let mime = &file.mime;
    let before = match (file.kind, file.extension()) {
        (AttachmentKind::Pdf | AttachmentKind::OtherDocument, _) => {
            format!(r#"{{"type":"file","file":{{"filename":{},"file_data":"data:{mime};base64,"#, quote(name))
        }
        (AttachmentKind::Audio, Some(format @ ("wav" | "mp3"))) => {
            format!(r#"{{"type":"input_audio","input_audio":{{"format":"{format}","data":""#)
        }
        (AttachmentKind::Video, _) => format!(r#"{{"type":"video_url","video_url":{{"url":"data:{mime};base64,"#),
        (AttachmentKind::Audio | AttachmentKind::Image, _) => return None,
    };
    Some((before, r#""}"#))
}

fn reshape(part: Value<'_>, patch: &mut Patch) {
    if let Some(url) = part.string("image_url") {
        patch.replace(url.span(), Chunks::from(r#"{"url":"#).then(url).then("}"));
    }
}

/// OpenAI demands a `filename` beside `file_data`, and users report that it refuses one with a slash.
pub(super) fn legal_name(name: &str, extension: Option<&str>) -> String {
    match (name.rsplit('/').next().unwrap_or_default(), extension) {
        ("", Some(extension)) => format!("{DEFAULT_NAME}.{extension}"),
        ("", None) => DEFAULT_NAME.to_owned(),
        (last_segment, _) => last_segment.to_owned(),
    }
}

fn join_text_parts(root: Value<'_>) -> Patch {
    let mut patch = Patch::default();
    for content in root.items_of("messages").filter_map(|message| message.get("content")) {
        let texts: Option<Vec<_>> = content.items().map(|part| part.string("text")).collect();
        let Some(texts) = texts.filter(|texts| !texts.is_empty()) else { continue };
        // The strings are joined as they were written, so that no escape changes.
        let insides: Vec<_> = texts.iter().map(|text| &text.raw()[1..text.raw().len() - 1]).collect();
        let joined = Bytes::from(insides.join(&br"\n\n"[..]));
        patch.replace(content.span(), Chunks::from("\"").then(joined).then("\""));
    }
    patch
}

fn compose(own: &OwnRequest<'_>, mut messages: Vec<Json>) -> Json {
    // Some vision models refuse a system message beside an image, so a probe has one only if the client's request does.
    let has_system = |request: Value<'_>| request.items_of("messages").any(|message| role(message) == Role::System);
    if own.probed().is_none_or(has_system) {
        messages.insert(0, json!({"role": "system", "content": own.instructions}));
    }
    let has_newer_cap = own.variant == ApiVariant::OpenAi || own.client_sets("max_completion_tokens");
    let cap_key = if has_newer_cap { "max_completion_tokens" } else { "max_tokens" };
    let mut request = json!({"model": own.model, "messages": messages, cap_key: own.max_tokens});
    if own.declares_tool {
        request["tools"] = json!([{"type": "function", "function": {"name": TOOL, "parameters": tool_parameters()}}]);
    }
    // OpenRouter's web search is a tool, and is billed. Its other plugins, such as moderation, go along.
    if let Some(plugins) = own.client_field("plugins").filter(|plugins| plugins.is_array()) {
        let kept = plugins.items().filter(|plugin| plugin.text_of("id") != "web");
        request["plugins"] = kept.filter_map(|plugin| serde_json::from_slice::<Json>(plugin.raw()).ok()).collect();
    }
    request
}

fn message(role: Role, text: &str, mut parts: Vec<Json>) -> Json {
    // Some text-only servers refuse a list of parts, even if it holds only text.
    if parts.is_empty() {
        return json!({"role": role_name(role), "content": text});
    }
    parts.push(json!({"type": "text", "text": text}));
    json!({"role": role_name(role), "content": parts})
}

fn tool_exchange(call_id: &str, parts: Vec<Json>) -> [Json; 2] {
    let call = json!({"id": call_id, "type": "function", "function": {"name": TOOL, "arguments": "{}"}});
    [
        json!({"role": "assistant", "content": null, "tool_calls": [call]}),
        json!({"role": "tool", "tool_call_id": call_id, "content": parts}),
    ]
}

/// A stream opens with a chunk that has only the role, or on Azure with one that has no choices.
fn opens_stream(event: Value<'_>) -> bool {
    let is_opening = |choice: Value<'_>| {
        choice.get("delta").is_some_and(|delta| !says_something(delta))
            && !choice.get("finish_reason").is_some_and(Value::has_content)
    };
    event.get("choices").is_some_and(|choices| choices.is_array() && choices.items().all(is_opening))
}

fn says_something(message: Value<'_>) -> bool {
    message.members().any(|(key, value)| !key.is("role") && value.has_content())
}

fn answer(reply: &Json) -> String {
    let choice = &reply["choices"][0];
    let content = &choice.get("message").unwrap_or(&choice["delta"])["content"];
    content.as_str().map_or_else(|| joined_text(content), str::to_owned)
}
