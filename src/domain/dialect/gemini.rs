//! Gemini's `generateContent` and its relatives, also on Vertex and inside Code Assist's wrapper.
//!
//! Every key has a camelCase and a snake_case spelling, and Google's Python SDK (`google-genai`) mixes them in one
//! body.

use std::borrow::Cow;

use serde_json::{Value as Json, json};

use super::{
    DialectSpec, Layout, OwnRequest, Quirks, RemovedFields, Route, SlotFinder,
    content::{DataField, FileFields, PartType, SlotContent, TypeField, TypeStyle},
    finder::FilePart,
    joined_text,
    own_request::TOOL,
    position::{Destination, Element, ImageArray, InsertionPoint, Position},
    slot::{MessageContext, Role},
};
use crate::domain::json::{Patch, Value, quote};

pub(super) static SPEC: DialectSpec = DialectSpec {
    name: "gemini",
    route,
    find_slots,
    attachment_marks: &["inlineData", "inline_data", "fileData", "file_data"],
    text_part: r#""text":"#,
    image_part: |format| (format!(r#"{{"inlineData":{{"mimeType":"{}","data":""#, format.mime()), r#""}"#),
    file_part: |file, _| Some((format!(r#"{{"inlineData":{{"mimeType":"{}","data":""#, file.mime), r#""}"#)),
    marker_keys: &["thoughtSignature", "thought_signature", "thought", "partMetadata", "part_metadata"],
    image_keys: &["mediaResolution", "media_resolution"],
    adapt_error,
    path: |model| format!("/v1beta/models/{model}:generateContent"),
    key_header: ("x-goog-api-key", ""),
    compose,
    message,
    tool_exchange,
    removed_fields: RemovedFields {
        conversation: "contents system_instruction cached_content tools tool_config generate_content_request \
            user_prompt_id session_id ttl expire_time display_name",
        answer: "candidate_count stop_sequences response_mime_type response_schema response_json_schema \
            response_modalities response_logprobs logprobs thinking_config speech_config image_config",
        model: "model temperature top_p top_k presence_penalty frequency_penalty media_resolution",
        nested_in: "request generation_config",
    },
    answer: |reply| joined_text(&reply["candidates"][0]["content"]["parts"]),
    layout: Layout {
        turns: "contents",
        parts: "parts",
        is_from_model: |content| content.text_of("role") == "model",
        is_result: |part| function_response(part).is_some(),
        read_part: file,
    },
    quirks: Quirks {
        client_header: Some("x-goog-api-client"),
        sdk_adds_version: true,
        models_path: "/v1beta/models",
        // Google's own Python SDK writes URL-safe base64.
        takes_url_safe_base64: true,
        lists_only_files_in_results: true,
        has_output: |reply| reply.items_of("candidates").any(|own| own.get("content").is_some_and(Value::has_content)),
        clicks_on_grid: true,
        ..Quirks::NONE
    },
};

/// Notes about a function's attachments go into this member of its `response`.
const NOTES_KEY: &str = "image_notes";

fn route(path: &str) -> Option<Route<'_>> {
    if path.ends_with("/cachedContents") {
        return Some(Route::default());
    }
    let (resource, method) = path.rsplit_once(':')?;
    let model = resource.rsplit_once("/models/").map(|(_, model)| model);
    matches!(method, "generateContent" | "streamGenerateContent" | "countTokens")
        .then_some(Route { model, counts_tokens: method == "countTokens" })
}

fn find_slots<'a>(root: Value<'a>, finder: &mut SlotFinder<'a>) {
    let request = root.get_any(&["request", "generateContentRequest", "generate_content_request"]).unwrap_or(root);
    let model = root.get("model").or_else(|| request.get("model")).and_then(Value::text);
    finder.model = model.map(|model| Cow::Owned(model.trim_start_matches("models/").to_owned()));

    if let Some(instruction) = request.get_any(&["systemInstruction", "system_instruction"]) {
        let context = finder.start_turn(0, Role::System, None);
        parts(instruction).for_each(|element| finder.add_file(file(element.value), Position::Part(element), context));
    }
    let Some(contents) = request.get("contents") else { return };
    finder.has_tools = request.items_of("tools").next().is_some();
    finder.has_computer_tool =
        request.items_of("tools").any(|tool| tool.get_any(&["computerUse", "computer_use"]).is_some());
    // Gemini also accepts a single content without a list around it.
    for (turn, content) in contents.items().chain(contents.is_object().then_some(contents)).enumerate() {
        find_in_content(turn, content, finder);
    }
}

fn find_in_content<'a>(turn: usize, content: Value<'a>, finder: &mut SlotFinder<'a>) {
    let last_response = parts(content).filter(|element| function_response(element.value).is_some()).last();
    let role = match (&*content.text_of("role"), last_response) {
        ("model", _) => Role::Model,
        (_, Some(_)) => Role::Tool,
        (_, None) => Role::User,
    };
    let mut context = finder.start_turn(turn, role, content.get("parts"));
    if role != Role::Model {
        finder.offer_user_position(parts(content).last().map(|last| InsertionPoint::after(last.value)));
    }
    for element in parts(content) {
        if let Some(call) = element.value.get_any(&["functionCall", "function_call"]) {
            finder.record_call(call.get("id"), call.get("name"), call.get("args"));
        }
        if let Some(response) = function_response(element.value) {
            // For models before Gemini 3, Gemini CLI puts a result's attachments in the parts that follow it.
            context.tool = response.get("name");
            context = finder.result_context(response.get("id"), context);
            context.computer_use = finder.has_computer_tool;
            let nested = MessageContext {
                user_position: last_response.map(|last| InsertionPoint::after(last.value)),
                ..context
            };
            let array = ImageArray { parent: response, key: "parts", write_notes };
            parts(response)
                .for_each(|element| finder.add_file(file(element.value), Position::ImageArray(array, element), nested));
            finder.search_json(response.get("response"), Destination::ImageArray(array), nested);
        }
        finder.add_part(element, context);
    }
}

fn parts(parent: Value<'_>) -> impl Iterator<Item = Element<'_>> {
    parent.get("parts").into_iter().flat_map(Element::all)
}

fn function_response(part: Value<'_>) -> Option<Value<'_>> {
    part.get_any(&["functionResponse", "function_response"]).filter(|response| response.is_object())
}

/// The same two parts hold every kind of file.
fn file(part: Value<'_>) -> Option<FilePart<'_>> {
    if let Some(file_data) = part.get_any(&["fileData", "file_data"]) {
        let content = link(file_data.get_any(&["fileUri", "file_uri"])?.text()?);
        let fields = FileFields { linked_type: file_data.get(type_key(file_data)), ..FileFields::of(PartType::Any) };
        return Some(((content, DataField::Absent), fields));
    }
    let blob = part.get_any(&["inlineData", "inline_data"])?;
    let type_field = TypeField { parent: blob, key: type_key(blob), style: TypeStyle::MediaType };
    let name_key = if blob.get("display_name").is_some() { "display_name" } else { "displayName" };
    let fields = FileFields { name: Some((blob, name_key)), ..FileFields::of(PartType::Any) };
    Some((SlotContent::from_base64(blob.get("data")?, Some(type_field))?, fields))
}

/// A URI names either a file that Google stores, or one that it fetches.
pub(super) fn link(uri: Cow<'_, str>) -> SlotContent<'_> {
    let is_hosted = !uri.starts_with("http") || uri.contains("generativelanguage.googleapis.com/");
    if is_hosted { SlotContent::Hosted(uri) } else { SlotContent::Remote(uri) }
}

fn type_key(parent: Value<'_>) -> &'static str {
    if parent.get("mime_type").is_some() { "mime_type" } else { "mimeType" }
}

/// A function response's `parts` take no text, so notes go into its `response`. A `$ref` there that names a removed
/// part is replaced too.
fn write_notes(function_response: Value<'_>, notes: &[String], removed: &[Value<'_>], patch: &mut Patch) {
    let notes: Json = notes.iter().map(|note| json!({"text": note})).collect();
    let Some(response) = function_response.get("response").filter(|response| response.is_object()) else {
        return patch.set(function_response, "response", json!({NOTES_KEY: notes}).to_string());
    };
    let names: Vec<_> = removed.iter().filter_map(|&part| display_name(part)).collect();
    let kept = response.members().filter(|(key, _)| !key.is(NOTES_KEY));
    let values = kept.flat_map(|(_, member)| member.descendants().chain([member]));
    for reference in values.filter(|value| value.members().count() == 1) {
        if reference.get("$ref").and_then(Value::text).is_some_and(|name| names.contains(&name)) {
            patch.replace(reference.span(), quote(&format!("[image: see {NOTES_KEY}]")));
        }
    }
    patch.set(response, NOTES_KEY, notes.to_string());
}

fn display_name(part: Value<'_>) -> Option<Cow<'_, str>> {
    part.members().find_map(|(_, blob)| blob.get_any(&["displayName", "display_name"]))?.text()
}

pub(super) fn adapt_error(body: &mut Json, is_transient: bool) {
    body["error"]["status"] = json!(if is_transient { "UNAVAILABLE" } else { "INVALID_ARGUMENT" });
}

fn compose(own: &OwnRequest<'_>, contents: Vec<Json>) -> Json {
    let mut request = json!({
        "systemInstruction": {"parts": [{"text": own.instructions}]},
        "contents": contents,
        "generationConfig": {"maxOutputTokens": own.max_tokens},
    });
    if own.declares_tool {
        request["tools"] = json!([{"functionDeclarations": [{"name": TOOL, "description": "Shows the attachment."}]}]);
    }
    // Code Assist wraps the request.
    if own.client_sets("request") { json!({"model": own.model, "request": request}) } else { request }
}

fn message(role: Role, text: &str, mut parts: Vec<Json>) -> Json {
    parts.push(json!({"text": text}));
    json!({"role": if role == Role::Model { "model" } else { "user" }, "parts": parts})
}

fn tool_exchange(_call_id: &str, parts: Vec<Json>) -> [Json; 2] {
    // Gemini 3 demands a signature on every call. Google documents this one for calls that the model did not make.
    let call =
        json!({"functionCall": {"name": TOOL, "args": {}}, "thoughtSignature": "skip_thought_signature_validator"});
    [
        json!({"role": "model", "parts": [call]}),
        json!({"role": "user", "parts": [{"functionResponse": {"name": TOOL, "response": {}, "parts": parts}}]}),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::json::ScannedJson;

    #[test]
    fn a_reference_within_earlier_notes_is_replaced_with_them() {
        let text = r#"{"response":{"image_notes":[{"$ref":"a"}],"b":{"$ref":"a"}},"parts":[{"inlineData":{"displayName":"a"}}]}"#;
        let (document, mut patch) = (ScannedJson::scan(text.into()).unwrap(), Patch::default());
        let removed: Vec<_> = document.root().items_of("parts").collect();
        write_notes(document.root(), &["gone".to_owned()], &removed, &mut patch);
        let written: Json = serde_json::from_slice(&patch.apply(document.text()).to_vec()).unwrap();
        assert_eq!(written["response"], json!({"image_notes": [{"text": "gone"}], "b": "[image: see image_notes]"}));
    }
}
