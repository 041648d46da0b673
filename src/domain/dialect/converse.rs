//! Amazon Bedrock's Converse API.

use serde_json::{Value as Json, json};

use super::{
    BEARER, Dialect, DialectSpec, Layout, OwnRequest, Quirks, RemovedFields, Route, SlotFinder,
    content::{DataField, FileFields, PartType, SlotContent, TypeField, TypeStyle},
    finder::FilePart,
    joined_text,
    names::DEFAULT_NAME,
    own_request::{TOOL, role_name, tool_parameters},
    position::{Destination, Element, InsertionPoint, Position},
    slot::{MessageContext, Role},
    thinking,
};
use crate::domain::{
    attachment::{AttachmentKind, Base64File},
    json::{Value, quote},
};

pub(super) static SPEC: DialectSpec = DialectSpec {
    name: "converse",
    route,
    find_slots,
    attachment_marks: &["image", "document", "audio", "video"],
    text_part: r#""text":"#,
    image_part: |format| (format!(r#"{{"image":{{"format":"{}","source":{{"bytes":""#, format.subtype()), r#""}}"#),
    file_part,
    marker_keys: &[],
    image_keys: &[],
    adapt_error: |body, _| body["message"] = body["error"]["message"].clone(),
    path: |model| format!("/model/{model}/converse"),
    key_header: BEARER,
    compose,
    message,
    tool_exchange,
    removed_fields: RemovedFields {
        conversation: "messages system input prompt_variables tool_config tools tool_choice context_management",
        answer: "stop_sequences output_config thinking reasoning_config",
        model: "temperature top_p top_k additional_model_response_field_paths",
        nested_in: "inference_config additional_model_request_fields",
    },
    answer: |reply| joined_text(&reply["output"]["message"]["content"]),
    layout: Layout {
        turns: "messages",
        parts: "content",
        is_from_model: |turn| turn.text_of("role") == "assistant",
        is_result: |block| block.get("toolResult").is_some(),
        read_part: |part| image(part).map(|found| (found, FileFields::default())).or_else(|| file(part)),
    },
    quirks: Quirks {
        lists_models: false,
        legal_name: Some(legal_name),
        // Bedrock refuses a request in which two documents have the same name, as they do when a file is read twice.
        demands_unique_names: true,
        drop_bound_thinking: |root, patch| thinking::drop_in_member(root, "additionalModelRequestFields", patch),
        ..Quirks::NONE
    },
};

/// The JSON before and after the string of a text that Bedrock's guardrails are to check.
const GUARDED_TEXT: (&str, &str) = (r#"{"guardContent":{"text":{"text":"#, "}}}");

fn route(path: &str) -> Option<Route<'_>> {
    let (model, action) = path.split_once("/model/")?.1.rsplit_once('/')?;
    matches!(action, "converse" | "converse-stream" | "count-tokens")
        .then_some(Route { model: Some(model), counts_tokens: action == "count-tokens" })
}

fn find_slots<'a>(root: Value<'a>, finder: &mut SlotFinder<'a>) {
    let request = root.get("input").and_then(|input| input.get("converse")).unwrap_or(root);
    if let Some(model_fields) = request.get("additionalModelRequestFields") {
        finder.record_tools(model_fields.items_of("tools"));
    }
    finder.has_tools = request.get("toolConfig").is_some();
    for (turn, message) in request.items_of("messages").enumerate() {
        let Some(content) = message.get("content") else { continue };
        let last_result = content.items().filter(|block| block.get("toolResult").is_some()).last();
        let role = match (&*message.text_of("role"), last_result) {
            ("assistant", _) => Role::Model,
            (_, Some(_)) => Role::Tool,
            (_, None) => Role::User,
        };
        let context = finder.start_turn(turn, role, Some(content));
        if role != Role::Model {
            finder.offer_user_position(content.items().last().map(InsertionPoint::after));
        }
        let lacks_required_text = !content.items().any(|block| block.get("text").is_some());
        for element in Element::all(content) {
            if let Some(call) = element.value.get("toolUse") {
                finder.record_call(call.get("toolUseId"), call.get("name"), call.get("input"));
            } else if let Some(result) = element.value.get("toolResult") {
                let mut context = finder.result_context(result.get("toolUseId"), context);
                context.user_position = last_result.map(InsertionPoint::after);
                context.text_only = result.text_of("status") == "error";
                for nested in result.get("content").into_iter().flat_map(Element::all) {
                    find_in_block(nested, context, finder);
                }
            } else {
                // A block beside the tool results is the user's.
                let role = if role == Role::Tool { Role::User } else { role };
                find_in_block(element, MessageContext { role, lacks_required_text, ..context }, finder);
            }
        }
    }
}

fn find_in_block<'a>(element: Element<'a>, context: MessageContext<'a>, finder: &mut SlotFinder<'a>) {
    finder.search_text(element.value.get("text"), Destination::After(element), context);
    finder.search_json(element.value.get("json"), Destination::After(element), context);
    match element.value.get("guardContent") {
        // The image must stay one block, because a second tile would be a plain block that the guardrail does not
        // check.
        Some(guarded) => finder.add(image(guarded), Position::SinglePart(element.value, Some(GUARDED_TEXT)), context),
        None => finder.add(image(element.value), Position::Part(element), context),
    }
    // A tool result has no block for audio (botocore's model of `ToolResultContentBlock`).
    let text_only = context.text_only || (context.role == Role::Tool && element.value.get("audio").is_some());
    let file = file(element.value).or_else(|| Dialect::Converse.foreign_part(element.value));
    finder.add_file(file, Position::Part(element), MessageContext { text_only, ..context });
}

fn image(block: Value<'_>) -> Option<(SlotContent<'_>, DataField<'_>)> {
    file_source(block.get("image")?, TypeStyle::ImageSubtype)
}

fn file(block: Value<'_>) -> Option<FilePart<'_>> {
    if let Some(document) = block.get("document") {
        let found = match document.get("source")?.get("text") {
            Some(text) => SlotContent::from_plain_text(&text.bytes()?),
            None => file_source(document, TypeStyle::Extension)?,
        };
        return Some((
            found,
            FileFields { description: document.get("context"), ..FileFields::document(document, "name") },
        ));
    }
    if let Some(audio) = block.get("audio") {
        return Some((file_source(audio, TypeStyle::Extension)?, FileFields::of(PartType::Audio)));
    }
    Some((file_source(block.get("video")?, TypeStyle::Extension)?, FileFields::of(PartType::Video)))
}

fn file_source(file: Value<'_>, style: TypeStyle) -> Option<(SlotContent<'_>, DataField<'_>)> {
    let source = file.get("source")?;
    match source.get("s3Location") {
        Some(location) => SlotContent::from_id(location.get("uri")?),
        None => SlotContent::from_base64(source.get("bytes")?, Some(TypeField { parent: file, key: "format", style })),
    }
}

fn file_part(file: &Base64File, name: &str) -> Option<(String, &'static str)> {
    let opening = match file.kind {
        AttachmentKind::Pdf | AttachmentKind::OtherDocument => format!(r#""document":{{"name":{},"#, quote(name)),
        AttachmentKind::Audio => r#""audio":{"#.to_owned(),
        AttachmentKind::Video => r#""video":{"#.to_owned(),
        AttachmentKind::Image => return None,
    };
    Some((format!(r#"{{{opening}"format":"{}","source":{{"bytes":""#, file.extension()?), r#""}}"#))
}

/// Bedrock allows 200 letters, digits, hyphens, brackets and single spaces (botocore's model of `DocumentBlock`).
fn legal_name(name: &str, _extension: Option<&str>) -> String {
    const MAX_LEN: usize = 200;
    const ROOM_FOR_A_NUMBER: usize = 10;
    let is_legal = |character: char| character.is_ascii_alphanumeric() || "-()[]".contains(character);
    let words: Vec<_> = name.split(|character| !is_legal(character)).filter(|word| !word.is_empty()).collect();
    let mut legal = words.join(" ");
    if legal == name && name.len() <= MAX_LEN {
        return legal;
    }
    legal.truncate(MAX_LEN - ROOM_FOR_A_NUMBER);
    if legal.is_empty() { DEFAULT_NAME.to_owned() } else { legal.trim_end().to_owned() }
}

fn compose(own: &OwnRequest<'_>, messages: Vec<Json>) -> Json {
    let mut request = json!({
        "system": [{"text": own.instructions}],
        "messages": messages,
        "inferenceConfig": {"maxTokens": own.max_tokens},
    });
    if own.declares_tool {
        let tool = json!({"toolSpec": {"name": TOOL, "inputSchema": {"json": tool_parameters()}}});
        request["toolConfig"] = json!({"tools": [tool]});
    }
    request
}

fn message(role: Role, text: &str, mut parts: Vec<Json>) -> Json {
    parts.push(json!({"text": text}));
    json!({"role": role_name(role), "content": parts})
}

fn tool_exchange(call_id: &str, parts: Vec<Json>) -> [Json; 2] {
    [
        json!({"role": "assistant", "content": [{"toolUse": {"toolUseId": call_id, "name": TOOL, "input": {}}}]}),
        json!({"role": "user", "content": [{"toolResult": {"toolUseId": call_id, "content": parts}}]}),
    ]
}
