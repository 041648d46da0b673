//! Gemini's Interactions API, also on Vertex. The shapes are those of Google's Python SDK (`google-genai` 3.12).

use serde_json::{Value as Json, json};

use super::{
    DialectSpec, Layout, OwnRequest, Quirks, RemovedFields, Route, SlotFinder,
    content::{DataField, FileFields, PartType, SlotContent, TypeField, TypeStyle},
    finder::{FilePart, ends_of_result_runs},
    gemini, joined_text,
    own_request::{TOOL, tool_parameters},
    position::{Destination, Element, InsertionPoint, Position},
    slot::{MessageContext, Role},
};
use crate::domain::{
    attachment::{AttachmentKind, Base64File},
    json::{Value, quote},
};

pub(super) static SPEC: DialectSpec = DialectSpec {
    name: "interactions",
    route: |path| path.ends_with("/interactions").then(Route::default),
    find_slots,
    attachment_marks: &["image", "document", "audio", "video"],
    text_part: r#""type":"text","text":"#,
    image_part: |format| (format!(r#"{{"type":"image","mime_type":"{}","data":""#, format.mime()), "\""),
    file_part,
    marker_keys: &[],
    image_keys: &["resolution"],
    adapt_error: gemini::adapt_error,
    path: |_| "/v1beta/interactions".to_owned(),
    key_header: ("x-goog-api-key", ""),
    compose,
    message,
    tool_exchange,
    removed_fields: RemovedFields {
        conversation: "input previous_interaction_id agent agent_config tools tool_choice cached_content",
        answer: "stop_sequences response_format response_mime_type response_modalities thinking_level \
            thinking_summaries speech_config image_config background",
        model: "stream temperature top_p",
        nested_in: "generation_config",
    },
    answer,
    layout: Layout {
        turns: "input",
        parts: "content",
        is_from_model: |step| role_of_step(step) == Some(Role::Model),
        is_result: |step| role_of_step(step) == Some(Role::Tool),
        read_part: file,
    },
    quirks: Quirks {
        sdk_adds_version: true,
        clicks_on_grid: true,
        opens_stream: |event| {
            matches!(&*event.text_of("event_type"), "interaction.created" | "interaction.status_update")
        },
        ..Quirks::NONE
    },
};

/// `input` is a string, one part, a list of parts or a list of steps. All but the last are one message of the user.
fn find_slots<'a>(root: Value<'a>, finder: &mut SlotFinder<'a>) {
    let Some(input) = root.get("input") else { return };
    finder.has_computer_tool = root.items_of("tools").any(|tool| tool.text_of("type") == "computer_use");
    if input.items().any(|item| role_of_step(item).is_some()) {
        return find_in_steps(input, finder);
    }
    let context = finder.start_turn(0, Role::User, Some(input.get("text").unwrap_or(input)));
    find_in_content(input, context, finder);
}

fn find_in_steps<'a>(input: Value<'a>, finder: &mut SlotFinder<'a>) {
    let steps: Vec<_> = input.items().collect();
    let ends = ends_of_result_runs(&steps, |step| role_of_step(step) == Some(Role::Tool));
    for (turn, (step, end)) in steps.into_iter().zip(ends).enumerate() {
        let Some(role) = role_of_step(step) else { continue };
        let mut context = finder.start_turn(turn, role, step.get("content"));
        if matches!(role, Role::Model | Role::Tool) {
            let opening = r#",{"type":"user_input","content":["#;
            context.user_position = Some(InsertionPoint { opening, ..InsertionPoint::user_message(end) });
        }
        let content = match &*step.text_of("type") {
            "function_call" | "mcp_server_tool_call" => {
                finder.record_call(step.get("id"), step.get("name"), step.get("arguments"));
                None
            }
            "function_result" | "mcp_server_tool_result" => {
                context.tool = step.get("name");
                context = finder.result_context(step.get("call_id"), context);
                context.computer_use = finder.has_computer_tool;
                // A result that is an object is the tool's own data, whatever its members are called.
                step.get("result").filter(|result| !result.is_object())
            }
            // A thought's `summary` may hold images too, but the thought is signed and so is left alone.
            _ => step.get("content"),
        };
        if let Some(content) = content {
            find_in_content(content, context, finder);
        }
    }
}

/// Returns `None` for anything that is no step, such as a part.
fn role_of_step(step: Value<'_>) -> Option<Role> {
    match &*step.text_of("type") {
        "user_input" => Some(Role::User),
        "system_input" => Some(Role::System),
        "model_output" | "thought" => Some(Role::Model),
        kind if kind.ends_with("_call") => Some(Role::Model),
        kind if kind.ends_with("_result") => Some(Role::Tool),
        _ => None,
    }
}

fn find_in_content<'a>(content: Value<'a>, context: MessageContext<'a>, finder: &mut SlotFinder<'a>) {
    let as_list = InsertionPoint::wrapping(content, r#"[{"type":"text","text":"#);
    finder.search_text(Some(content), Destination::InsertionPoint(as_list), context);
    if content.is_object() {
        let as_list = InsertionPoint { opening: ",", ..InsertionPoint::wrapping(content, "[") };
        finder.search_text(content.get("text"), Destination::InsertionPoint(as_list), context);
        finder.add_file(file(content), Position::Part(Element::without_list(content)), context);
    }
    Element::all(content).for_each(|element| finder.add_part(element, context));
}

fn file(part: Value<'_>) -> Option<FilePart<'_>> {
    let part_type = match &*part.text_of("type") {
        "image" => PartType::Image,
        "document" => PartType::Document,
        "audio" => PartType::Audio,
        "video" => PartType::Video,
        _ => return None,
    };
    if let Some(uri) = part.get("uri").and_then(Value::text) {
        let fields = FileFields { linked_type: part.get("mime_type"), ..FileFields::of(part_type) };
        return Some(((gemini::link(uri), DataField::Absent), fields));
    }
    let type_field = TypeField { parent: part, key: "mime_type", style: TypeStyle::MediaType };
    Some((SlotContent::from_base64(part.get("data")?, Some(type_field))?, FileFields::of(part_type)))
}

fn file_part(file: &Base64File, _name: &str) -> Option<(String, &'static str)> {
    let part_type = match file.kind {
        AttachmentKind::Pdf | AttachmentKind::OtherDocument => "document",
        AttachmentKind::Audio => "audio",
        AttachmentKind::Video => "video",
        AttachmentKind::Image => return None,
    };
    Some((format!(r#"{{"type":"{part_type}","mime_type":{},"data":""#, quote(&file.mime)), "\""))
}

fn compose(own: &OwnRequest<'_>, steps: Vec<Json>) -> Json {
    let mut request = json!({
        "model": own.model,
        "system_instruction": own.instructions,
        "input": steps,
        "generation_config": {"max_output_tokens": own.max_tokens},
        "store": false,
    });
    if own.declares_tool {
        request["tools"] = json!([{"type": "function", "name": TOOL, "parameters": tool_parameters()}]);
    }
    request
}

fn message(role: Role, text: &str, mut parts: Vec<Json>) -> Json {
    parts.push(json!({"type": "text", "text": text}));
    json!({"type": if role == Role::Model { "model_output" } else { "user_input" }, "content": parts})
}

fn tool_exchange(call_id: &str, parts: Vec<Json>) -> [Json; 2] {
    [
        json!({"type": "function_call", "id": call_id, "name": TOOL, "arguments": {}}),
        json!({"type": "function_result", "call_id": call_id, "name": TOOL, "result": parts}),
    ]
}

fn answer(reply: &Json) -> String {
    if reply["delta"]["type"] == "text" {
        return reply["delta"]["text"].as_str().unwrap_or_default().to_owned();
    }
    let steps = reply["steps"].as_array().into_iter().flatten();
    steps.filter(|step| step["type"] == "model_output").map(|step| joined_text(&step["content"])).collect()
}
