//! OpenAI's Responses API over HTTP and WebSocket, and the other routes that take the same input items.

use serde_json::{Value as Json, json};

use super::{
    ApiVariant, BEARER, DialectSpec, Layout, OwnRequest, Quirks, RemovedFields, Route, SlotFinder,
    calls::Call,
    chat,
    content::{DataField, FileFields, PartType, SlotContent, TypeField, TypeStyle, data_prefix},
    finder::{FilePart, ends_of_result_runs},
    joined_text,
    own_request::{TOOL, tool_parameters},
    position::{Destination, Element, InsertionPoint, Position},
    slot::{MessageContext, Role},
};
use crate::domain::{
    attachment::{AttachmentKind, Base64File},
    json::{Patch, Value, quote},
};

pub(super) static SPEC: DialectSpec = DialectSpec {
    name: "responses",
    route,
    find_slots,
    attachment_marks: &["input_image", "input_file", "input_audio", "image_url", "image_generation_call"],
    text_part: r#""type":"input_text","text":"#,
    image_part: |format| (format!(r#"{{"type":"input_image","image_url":"{}"#, data_prefix(format)), "\""),
    file_part,
    marker_keys: &["prompt_cache_breakpoint", "cache_control"],
    image_keys: &["detail"],
    adapt_error: |_, _| {},
    path: |_| "/v1/responses".to_owned(),
    key_header: BEARER,
    compose,
    message,
    tool_exchange,
    removed_fields: RemovedFields {
        conversation: "input items instructions prompt previous_response_id conversation context_management tools \
            tool_choice max_tool_calls prompt_cache_key client_metadata type event_id stream_id",
        answer: "max_output_tokens format top_logprobs background generate",
        model: "models stream stream_options temperature top_p reasoning verbosity include \
            parallel_tool_calls",
        nested_in: "text",
    },
    answer,
    layout: Layout {
        turns: "input",
        parts: "content",
        is_from_model: |item| role(item) == Role::Model,
        is_result: |item| role(item) == Role::Tool,
        read_part: |part| image(part).map(|found| (found, FileFields::default())).or_else(|| file(part)),
    },
    quirks: Quirks {
        azure_route: Some("/responses"),
        detail_keys: &["detail"],
        requires_detail: true,
        has_websocket: true,
        opens_stream,
        has_output: |reply| reply.get("response").unwrap_or(reply).items_of("output").next().is_some(),
        legal_name: Some(chat::legal_name),
        link_part: Some(|url| json!({"type": "input_image", "image_url": url, "detail": "auto"})),
        reshape,
        ..Quirks::NONE
    },
};

fn route(path: &str) -> Option<Route<'_>> {
    let counts_tokens = path.ends_with("/responses/input_tokens");
    let creates = ["/responses", "/responses/compact", "/conversations"].iter().any(|end| path.ends_with(end));
    let extends = path.ends_with("/items") && path.contains("/conversations/");
    (counts_tokens || creates || extends).then_some(Route { model: None, counts_tokens })
}

fn find_slots<'a>(root: Value<'a>, finder: &mut SlotFinder<'a>) {
    let is_computer_tool = |tool: Value<'_>| matches!(&*tool.text_of("type"), "computer" | "computer_use_preview");
    finder.has_computer_tool = root.items_of("tools").any(is_computer_tool);
    let variables = root.get("prompt").and_then(|prompt| prompt.get("variables"));
    for (_, variable) in variables.into_iter().flat_map(Value::members) {
        let context = finder.start_turn(0, Role::System, None);
        finder.add(image(variable), Position::SinglePart(variable, None), context);
        finder.add_file(file(variable), Position::SinglePart(variable, None), context);
    }

    let Some(input) = root.get_any(&["input", "items"]) else { return };
    if input.is_string() {
        let context = finder.start_turn(0, Role::User, Some(input));
        let insertion = InsertionPoint::wrapping(input, r#"[{"role":"user","content":[{"type":"input_text","text":"#);
        finder.search_text(
            Some(input),
            Destination::InsertionPoint(InsertionPoint { closing: "]}]", ..insertion }),
            context,
        );
    }
    let items: Vec<_> = input.items().collect();
    let ends = ends_of_result_runs(&items, |item| role(item) == Role::Tool);
    for (turn, (item, end)) in items.into_iter().zip(ends).enumerate() {
        let mut context = finder.start_turn(turn, role(item), item.get("content"));
        context.codex_metadata = item.get("internal_chat_message_metadata_passthrough");
        match context.role {
            Role::Tool => {
                let context = MessageContext {
                    user_position: Some(InsertionPoint::user_message(end)),
                    ..finder.result_context(item.get("call_id"), context)
                };
                find_in_output(item, context, finder);
            }
            Role::Model => {
                if item.get("call_id").is_some() {
                    finder.calls.add_call(Call::of_responses_item(item));
                }
                finder.add(generated_image(item), Position::ImageOnly, context);
                // OpenAI refuses an image in an assistant message, but agents put one there (NousResearch/hermes-agent#96816).
                context.user_position = Some(InsertionPoint::user_message(item));
                context.text_part = Some(r#""type":"output_text","text":"#);
                find_in_content(item.get("content"), context, finder);
            }
            Role::User | Role::System => find_in_content(item.get("content"), context, finder),
        }
    }
}

fn role(item: Value<'_>) -> Role {
    match (&*item.text_of("role"), item.text_of("type")) {
        ("user", _) => Role::User,
        ("assistant", _) => Role::Model,
        (_, kind) if kind.ends_with("_output") => Role::Tool,
        (_, kind) if kind.ends_with("_call") || kind == "reasoning" => Role::Model,
        _ => Role::System,
    }
}

fn find_in_output<'a>(item: Value<'a>, context: MessageContext<'a>, finder: &mut SlotFinder<'a>) {
    let Some(output) = item.get("output") else { return };
    match &*item.text_of("type") {
        "function_call_output" | "custom_tool_call_output" => find_in_content(Some(output), context, finder),
        "computer_call_output" => {
            finder.add(at_image_url(output), Position::ImageOnly, MessageContext { computer_use: true, ..context })
        }
        // OpenAI demands that a read which its server made is sent back unchanged (the `openai` SDK's types).
        "video_read_call_output" if item.text_of("execution") != "server" => {
            for frame in output.items_of("frames") {
                finder.add(at_image_url(frame), Position::ImageOnly, context);
            }
        }
        _ => {}
    }
}

fn find_in_content<'a>(content: Option<Value<'a>>, context: MessageContext<'a>, finder: &mut SlotFinder<'a>) {
    let Some(content) = content else { return };
    finder.search_text(
        Some(content),
        Destination::InsertionPoint(InsertionPoint::wrapping(content, r#"[{"type":"input_text","text":"#)),
        context,
    );
    Element::all(content).for_each(|element| finder.add_part(element, context));
}

fn image(part: Value<'_>) -> Option<(SlotContent<'_>, DataField<'_>)> {
    if part.text_of("type") != "input_image" {
        return None;
    }
    at_image_url(part).or_else(|| SlotContent::from_id(part.get("file_id")?))
}

fn file(part: Value<'_>) -> Option<FilePart<'_>> {
    let at_url = |key| SlotContent::from_url_field(part.get(key)?);
    let by_id = || SlotContent::from_id(part.get("file_id")?);
    match &*part.text_of("type") {
        "input_file" => {
            let found = at_url("file_data").or_else(|| at_url("file_url")).or_else(by_id)?;
            Some((found, FileFields::document(part, "filename")))
        }
        "input_audio" => {
            let found = at_url("audio_url").or_else(|| chat::input_audio(part.get("input_audio")?)).or_else(by_id)?;
            Some((found, FileFields::of(PartType::Audio)))
        }
        _ => None,
    }
}

/// Video cannot be inline (the `openai` SDK's types).
fn file_part(file: &Base64File, name: &str) -> Option<(String, &'static str)> {
    let opening = match file.kind {
        AttachmentKind::Pdf | AttachmentKind::OtherDocument => {
            format!(r#""type":"input_file","filename":{},"file_data""#, quote(name))
        }
        AttachmentKind::Audio => r#""type":"input_audio","audio_url""#.to_owned(),
        AttachmentKind::Video | AttachmentKind::Image => return None,
    };
    Some((format!(r#"{{{opening}:"data:{};base64,"#, file.mime), "\""))
}

fn at_image_url(parent: Value<'_>) -> Option<(SlotContent<'_>, DataField<'_>)> {
    let field = parent.get("image_url")?;
    // Clients that were ported from Chat wrap the URL in an object.
    SlotContent::from_url_field(field.get("url").unwrap_or(field))
}

fn reshape(part: Value<'_>, patch: &mut Patch) {
    let Some(wrapper) = part.get("image_url") else { return };
    let Some(url) = wrapper.string("url") else { return };
    patch.replace(wrapper.span(), url);
    if let (Some(detail), None) = (wrapper.get("detail"), part.get("detail")) {
        patch.set(part, "detail", detail);
    }
}

fn generated_image(item: Value<'_>) -> Option<(SlotContent<'_>, DataField<'_>)> {
    let result = item.string("result").filter(|_| item.text_of("type") == "image_generation_call")?;
    let label = item.string("output_format").map(|_| TypeField {
        parent: item,
        key: "output_format",
        style: TypeStyle::ImageSubtype,
    });
    SlotContent::from_base64(result, label)
}

fn compose(own: &OwnRequest<'_>, input: Vec<Json>) -> Json {
    let mut request = json!({"model": own.model, "input": input, "store": false});
    // The Codex backend demands instructions, except in its "lite" mode, in which Codex itself sends none.
    if own.probed().is_none() || own.client_sets("instructions") {
        request["instructions"] = json!(own.instructions);
    }
    // The Codex backend only streams, and refuses a cap on the output. A gateway in front of it does not say so, so a
    // client that streams without a cap is imitated. A probe stops the stream at the first output anyway.
    let client_streams = own.client_sets("type") || own.client_field("stream").is_some_and(Value::is_true);
    if own.variant == ApiVariant::Codex || (client_streams && !own.client_sets("max_output_tokens")) {
        request["stream"] = json!(true);
    } else {
        request["max_output_tokens"] = json!(own.max_tokens);
    }
    if own.declares_tool {
        request["tools"] = json!([{"type": "function", "name": TOOL, "parameters": tool_parameters()}]);
    }
    request
}

fn message(role: Role, text: &str, mut parts: Vec<Json>) -> Json {
    let (role, kind) = if role == Role::Model { ("assistant", "output_text") } else { ("user", "input_text") };
    parts.push(json!({"type": kind, "text": text}));
    json!({"type": "message", "role": role, "content": parts})
}

fn tool_exchange(call_id: &str, parts: Vec<Json>) -> [Json; 2] {
    [
        json!({"type": "function_call", "call_id": call_id, "name": TOOL, "arguments": "{}"}),
        json!({"type": "function_call_output", "call_id": call_id, "output": parts}),
    ]
}

fn opens_stream(event: Value<'_>) -> bool {
    match &*event.text_of("type") {
        "response.created" | "response.in_progress" | "response.queued" | "response.metadata" | "keepalive" => true,
        // Backends send events of their own at any time, such as `codex.rate_limits`.
        kind => kind.contains('.') && !kind.starts_with("response."),
    }
}

/// A stream is read item by item, because the Codex backend can leave the output of `response.completed` empty.
fn answer(reply: &Json) -> String {
    let streamed = (reply["type"] == "response.output_item.done").then_some(&reply["item"]);
    let items = reply["output"].as_array().into_iter().flatten().chain(streamed);
    items.filter(|item| item["type"] == "message").map(|message| joined_text(&message["content"])).collect()
}
