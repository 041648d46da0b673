//! Ollama's native routes, where images are bare base64 in a list beside the text.

use serde_json::{Value as Json, json};

use super::{
    BEARER, DialectSpec, Layout, OtherFiles, OwnRequest, Quirks, RemovedFields, Route, SlotFinder,
    content::SlotContent,
    finder::ends_of_result_runs,
    own_request::{TOOL, role_name, tool_parameters},
    position::{Destination, Element, ImageArray, InsertionPoint, Position},
    slot::{MessageContext, Role},
    write::append_notes,
};
use crate::domain::json::{Patch, Value};

pub(super) static SPEC: DialectSpec = DialectSpec {
    name: "ollama",
    route: |path| (path.ends_with("/api/chat") || path.ends_with("/api/generate")).then(Route::default),
    find_slots,
    attachment_marks: &["images"],
    // Ollama has no text parts, since a message is one string and a list of images.
    text_part: "",
    image_part: |_| ("\"".to_owned(), "\""),
    // WAV and MP3 travel among the images, and Ollama tells them by their bytes. It takes no other files.
    file_part: |file, _| matches!(file.extension(), Some("wav" | "mp3")).then(|| ("\"".to_owned(), "\"")),
    marker_keys: &[],
    image_keys: &[],
    adapt_error: |_, _| {},
    path: |_| "/api/chat".to_owned(),
    key_header: BEARER,
    compose,
    message,
    tool_exchange,
    // A probe keeps `num_ctx`, since Ollama loads the model again if that changes.
    removed_fields: RemovedFields {
        conversation: "messages prompt suffix system template raw context images tools",
        answer: "format stop logprobs top_logprobs",
        model: "think temperature top_p top_k min_p num_ctx num_gpu",
        nested_in: "options",
    },
    answer: |reply| reply["message"]["content"].as_str().unwrap_or_default().to_owned(),
    layout: Layout {
        turns: "messages",
        parts: "content",
        is_from_model: |turn| role(turn) == Role::Model,
        is_result: |turn| role(turn) == Role::Tool,
        read_part: |_| None,
    },
    quirks: Quirks {
        lists_only_files_in_results: true,
        image_part_carries: OtherFiles::Sound,
        context_tokens,
        ..Quirks::NONE
    },
};

/// The start of the message that takes moved images. It holds its own note, because the list takes no text.
const NEW_USER_MESSAGE: &str = r#",{"role":"user","content":"[image moved from the message or tool result above, not sent by the user]","images":["#;

fn find_slots<'a>(root: Value<'a>, finder: &mut SlotFinder<'a>) {
    if root.get("messages").is_none() && root.get_any(&["prompt", "images"]).is_some() {
        let context = finder.start_turn(0, Role::User, root.get("prompt"));
        find_in_message(root, context, finder);
    }
    let messages: Vec<_> = root.items_of("messages").collect();
    let ends = ends_of_result_runs(&messages, |message| role(message) == Role::Tool);
    for (turn, (message, end)) in messages.into_iter().zip(ends).enumerate() {
        let mut context = finder.start_turn(turn, role(message), message.get("content"));
        context.tool = message.get("tool_name");
        if context.role == Role::Tool {
            let result = finder.result_context(message.get("tool_call_id"), context);
            context = MessageContext { context_text: context.context_text, ..result };
        }
        for call in message.items_of("tool_calls") {
            let function = call.get("function").unwrap_or(call);
            finder.record_call(call.get("id"), function.get("name"), function.get("arguments"));
        }
        if context.role != Role::User {
            context.user_position =
                Some(InsertionPoint { opening: NEW_USER_MESSAGE, ..InsertionPoint::user_message(end) });
        }
        find_in_message(message, context, finder);
    }
}

fn context_tokens(root: Value<'_>) -> Option<usize> {
    let tokens: f64 = str::from_utf8(root.get("options")?.get("num_ctx")?.raw()).ok()?.parse().ok()?;
    (tokens >= 1.0).then_some(tokens as usize)
}

fn role(message: Value<'_>) -> Role {
    match &*message.text_of("role") {
        "user" => Role::User,
        "assistant" => Role::Model,
        "tool" => Role::Tool,
        _ => Role::System,
    }
}

fn find_in_message<'a>(parent: Value<'a>, context: MessageContext<'a>, finder: &mut SlotFinder<'a>) {
    let array = ImageArray { parent, key: "images", write_notes };
    for element in parent.get("images").into_iter().flat_map(Element::all) {
        finder.add(SlotContent::from_base64(element.value, None), Position::ImageArray(array, element), context);
    }
    finder.search_text(context.context_text, Destination::ImageArray(array), context);
}

fn write_notes(parent: Value<'_>, notes: &[String], _removed: &[Value<'_>], patch: &mut Patch) {
    append_notes(parent, if parent.get("role").is_some() { "content" } else { "prompt" }, notes, patch);
}

fn compose(own: &OwnRequest<'_>, mut messages: Vec<Json>) -> Json {
    let mut request = json!({"model": own.model, "stream": false, "options": {"num_predict": own.max_tokens}});
    let is_generate_route = own.probed().is_some() && !own.client_sets("messages");
    if is_generate_route {
        request["prompt"] = json!(own.text);
        request["images"] =
            messages.iter().filter_map(|message| message["images"].as_array()).flatten().cloned().collect();
        return request;
    }
    messages.insert(0, json!({"role": "system", "content": own.instructions}));
    request["messages"] = json!(messages);
    if own.declares_tool {
        request["tools"] = json!([{"type": "function", "function": {"name": TOOL, "parameters": tool_parameters()}}]);
    }
    request
}

fn message(role: Role, text: &str, images: Vec<Json>) -> Json {
    json!({"role": role_name(role), "content": text, "images": images})
}

fn tool_exchange(_call_id: &str, images: Vec<Json>) -> [Json; 2] {
    [
        json!({"role": "assistant", "tool_calls": [{"function": {"name": TOOL, "arguments": {}}}]}),
        json!({"role": "tool", "tool_name": TOOL, "content": "", "images": images}),
    ]
}
