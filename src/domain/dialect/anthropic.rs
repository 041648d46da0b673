//! Anthropic's Messages API, which Vertex and Bedrock also serve.

use serde_json::{Value as Json, json};

use super::{
    DialectSpec, Layout, OwnRequest, Quirks, RemovedFields, Route, SlotFinder,
    content::{DataField, FileFields, SlotContent, TypeField, TypeStyle},
    finder::FilePart,
    joined_text,
    own_request::{TOOL, role_name, tool_parameters},
    position::{Destination, Element, InsertionPoint, Position},
    slot::{MessageContext, Role},
    thinking,
};
use crate::domain::{
    attachment::{AttachmentKind, Base64File},
    json::Value,
};

pub(super) static SPEC: DialectSpec = DialectSpec {
    name: "anthropic",
    route,
    find_slots,
    attachment_marks: &["image", "document"],
    text_part: r#""type":"text","text":"#,
    image_part: |format| {
        (format!(r#"{{"type":"image","source":{{"type":"base64","media_type":"{}","data":""#, format.mime()), r#""}"#)
    },
    file_part,
    marker_keys: &["cache_control"],
    image_keys: &["transformations"],
    adapt_error: |body, _| body["type"] = json!("error"),
    path: |_| "/v1/messages".to_owned(),
    key_header: ("x-api-key", ""),
    compose,
    message,
    tool_exchange,
    removed_fields: RemovedFields {
        conversation: "messages system tools tool_choice mcp_servers container context_management cache_control \
            diagnostics",
        answer: "stop_sequences thinking format output_format task_budget",
        model: "stream temperature top_p top_k effort speed fallbacks models",
        nested_in: "output_config",
    },
    answer: |reply| joined_text(&reply["content"]) + reply["delta"]["text"].as_str().unwrap_or_default(),
    layout: Layout {
        turns: "messages",
        parts: "content",
        is_from_model: |turn| turn.text_of("role") == "assistant",
        is_result: |block| block.text_of("type") == "tool_result",
        read_part: |part| image(part).map(|found| (found, FileFields::default())).or_else(|| document(part)),
    },
    quirks: Quirks {
        client_header: Some("anthropic-version"),
        required_headers: &[("anthropic-version", "2023-06-01")],
        sdk_adds_version: true,
        batch: |root| root.get("requests").filter(|_| root.get("messages").is_none()),
        link_part: Some(|url| json!({"type": "image", "source": {"type": "url", "url": url}})),
        opens_stream: |event| matches!(&*event.text_of("type"), "message_start" | "ping"),
        drop_bound_thinking: thinking::drop_in_messages,
        ..Quirks::NONE
    },
};

/// This JSON goes before a string of content to make it the first part of a list.
const STRING_AS_PARTS: &str = r#"[{"type":"text","text":"#;

fn route(path: &str) -> Option<Route<'_>> {
    if ["/messages", "/messages/count_tokens", "/messages/batches"].iter().any(|end| path.ends_with(end)) {
        return Some(Route { model: None, counts_tokens: path.ends_with("/count_tokens") });
    }
    let on_vertex = path.strip_suffix(":rawPredict").or_else(|| path.strip_suffix(":streamRawPredict"));
    if let Some((_, model)) = on_vertex.and_then(|base| base.rsplit_once("/publishers/anthropic/models/")) {
        let counts_tokens = model == "count-tokens";
        return Some(Route { model: (!counts_tokens).then_some(model), counts_tokens });
    }
    let on_bedrock = path.strip_suffix("/invoke").or_else(|| path.strip_suffix("/invoke-with-response-stream"))?;
    Some(Route { model: Some(on_bedrock.split_once("/model/")?.1), counts_tokens: false })
}

fn find_slots<'a>(root: Value<'a>, finder: &mut SlotFinder<'a>) {
    finder.record_tools(root.items_of("tools"));
    for (turn, message) in root.items_of("messages").enumerate() {
        let Some(content) = message.get("content") else { continue };
        let last_result = content.items().filter(|block| block.text_of("type") == "tool_result").last();
        let role = match &*message.text_of("role") {
            "user" if last_result.is_some() => Role::Tool,
            "user" => Role::User,
            "assistant" => Role::Model,
            _ => Role::System,
        };
        let context = finder.start_turn(turn, role, Some(content));
        if matches!(role, Role::User | Role::Tool) {
            let in_string = content.is_string().then(|| InsertionPoint::wrapping(content, STRING_AS_PARTS));
            finder.offer_user_position(content.items().last().map(InsertionPoint::after).or(in_string));
        }
        // A block beside the tool results is the user's, who typed it while the tools ran.
        let user_context = if role == Role::Tool { MessageContext { role: Role::User, ..context } } else { context };
        find_in_string(content, user_context, finder);
        for element in Element::all(content) {
            let block = element.value;
            match &*block.text_of("type") {
                "tool_use" | "mcp_tool_use" => {
                    finder.record_call(block.get("id"), block.get("name"), block.get("input"))
                }
                "tool_result" => {
                    let user_position = last_result.map(InsertionPoint::after);
                    find_in_result(block, MessageContext { user_position, ..context }, finder);
                }
                "mcp_tool_result" => find_in_result(block, context, finder),
                _ => find_in_block(element, user_context, finder),
            }
        }
    }
}

fn find_in_result<'a>(result: Value<'a>, context: MessageContext<'a>, finder: &mut SlotFinder<'a>) {
    let Some(content) = result.get("content") else { return };
    let mut context = finder.result_context(result.get("tool_use_id"), context);
    // Anthropic refuses anything but text in a result that is marked as an error. `status: "failed"` means the same
    // as `is_error` (the `anthropic` SDK's types).
    context.text_only = result.get("is_error").is_some_and(Value::is_true) || result.text_of("status") == "failed";
    context.computer_use |= ["computer", "browser"].iter().any(|kind| result.text_of("toolset_name").starts_with(kind));
    find_in_string(content, context, finder);
    Element::all(content).for_each(|element| find_in_block(element, context, finder));
}

fn find_in_string<'a>(content: Value<'a>, context: MessageContext<'a>, finder: &mut SlotFinder<'a>) {
    finder.search_text(
        Some(content),
        Destination::InsertionPoint(InsertionPoint::wrapping(content, STRING_AS_PARTS)),
        context,
    );
}

fn find_in_block<'a>(element: Element<'a>, context: MessageContext<'a>, finder: &mut SlotFinder<'a>) {
    finder.add_part(element, context);
    let nested_blocks = element.value.get("source").and_then(|source| source.get("content"));
    for nested in nested_blocks.into_iter().flat_map(Element::all) {
        finder.add(image(nested.value), Position::Part(nested), context);
    }
}

fn image(block: Value<'_>) -> Option<(SlotContent<'_>, DataField<'_>)> {
    let source = block.get("source")?;
    if block.text_of("type") == "image" { file_source(source) } else { None }
}

fn document(block: Value<'_>) -> Option<FilePart<'_>> {
    let source = block.get("source")?;
    if block.text_of("type") != "document" {
        return None;
    }
    let found = match &*source.text_of("type") {
        "text" => SlotContent::from_plain_text(&source.get("data")?.bytes()?),
        "content" => SlotContent::from_plain_text(text_of_content(source.get("content")?)?.as_bytes()),
        _ => file_source(source)?,
    };
    Some((found, FileFields { description: block.get("context"), ..FileFields::document(block, "title") }))
}

fn file_source(source: Value<'_>) -> Option<(SlotContent<'_>, DataField<'_>)> {
    match &*source.text_of("type") {
        "url" => Some((SlotContent::from_url(source.get("url")?)?, DataField::Absent)),
        "file" => SlotContent::from_id(source.get("file_id")?),
        _ => {
            let type_field = TypeField { parent: source, key: "media_type", style: TypeStyle::MediaType };
            SlotContent::from_base64(source.get("data")?, Some(type_field))
        }
    }
}

/// Returns `None` if the content has images, because each of those is a slot of its own.
fn text_of_content(content: Value<'_>) -> Option<String> {
    if content.is_string() {
        return content.text().map(String::from);
    }
    let texts: Option<Vec<_>> = content.items().map(|block| block.get("text")?.text()).collect();
    Some(texts?.join("\n"))
}

/// A base64 document can only be a PDF, and there are no parts for sound or video (the `anthropic` SDK's types).
fn file_part(file: &Base64File, _name: &str) -> Option<(String, &'static str)> {
    const BEFORE: &str = r#"{"type":"document","source":{"type":"base64","media_type":"application/pdf","data":""#;
    (file.kind == AttachmentKind::Pdf).then(|| (BEFORE.to_owned(), r#""}"#))
}

fn compose(own: &OwnRequest<'_>, messages: Vec<Json>) -> Json {
    let mut request = json!({"max_tokens": own.max_tokens, "system": system(own), "messages": messages});
    // On Vertex and Bedrock the model is in the path, and the version is in the body.
    if own.probed().is_none_or(|request| request.get("anthropic_version").is_none()) {
        request["model"] = json!(own.model);
    }
    if own.declares_tool {
        request["tools"] = json!([{"name": TOOL, "input_schema": tool_parameters()}]);
    }
    request
}

/// Claude Code opens its system prompt with fixed lines that say which client it is. A request on its terms
/// keeps those lines, as it keeps the headers.
fn system(own: &OwnRequest<'_>) -> Json {
    const OPENINGS: [&str; 3] = ["x-anthropic-billing-header", "You are Claude Code", "You are a Claude agent"];
    const MAX_LINE_BYTES: usize = 256;
    let texts = own.client_field("system").into_iter().flat_map(Value::items).map(|block| block.text_of("text"));
    let names_client =
        |text: &str| text.len() <= MAX_LINE_BYTES && OPENINGS.iter().any(|start| text.starts_with(start));
    let mut lines: Vec<_> = texts.take_while(|text| names_client(text)).collect();
    if lines.is_empty() {
        return json!(own.instructions);
    }
    lines.push(own.instructions.into());
    lines.iter().map(|text| json!({"type": "text", "text": text})).collect()
}

fn message(role: Role, text: &str, mut parts: Vec<Json>) -> Json {
    parts.push(json!({"type": "text", "text": text}));
    json!({"role": role_name(role), "content": parts})
}

fn tool_exchange(call_id: &str, parts: Vec<Json>) -> [Json; 2] {
    [
        json!({"role": "assistant", "content": [{"type": "tool_use", "id": call_id, "name": TOOL, "input": {}}]}),
        json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": parts}]}),
    ]
}
