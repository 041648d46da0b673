//! Ollama's native routes, where images are bare base64 in a list beside the text.

use serde_json::{Value as Json, json};

use super::{
    BEARER, Grammar, Question, Route, Survey, TOOL, extend, no_parameters, openai_tokens,
    slot::{Destination, Gallery, Image, Item, Scene, Seat, Speaker},
    write::append_notes,
};
use crate::json::{Patch, Value};

pub(super) static GRAMMAR: Grammar = Grammar {
    name: "ollama",
    route: |path| (path.ends_with("/api/chat") || path.ends_with("/api/generate")).then(Route::default),
    survey,
    // There are no parts: every image is in a gallery.
    text_part: "",
    image_part: |_| ("\"".to_owned(), "\""),
    place_keys: &[],
    image_keys: &[],
    image_tokens: openai_tokens,
    amend_error: |_, _| {},
    path: |_| "/api/chat".to_owned(),
    key_header: BEARER,
    compose,
    add_tool_result,
    answer: |reply| reply["message"]["content"].as_str().unwrap_or_default().to_owned(),
};

fn survey<'a>(root: Value<'a>, survey: &mut Survey<'a>) {
    if root.get("messages").is_none() && root.get_any(&["prompt", "images"]).is_some() {
        let scene = survey.turn(0, Speaker::User, root.get("prompt"));
        survey_holder(root, scene, survey);
    }
    for (turn, message) in root.items_of("messages").enumerate() {
        let speaker = match &*message.text_of("role") {
            "user" => Speaker::User,
            "assistant" => Speaker::Model,
            "tool" => Speaker::Tool,
            _ => Speaker::System,
        };
        let scene = survey.turn(turn, speaker, message.get("content"));
        survey_holder(message, Scene { tool: message.get("tool_name"), ..scene }, survey);
    }
}

fn survey_holder<'a>(holder: Value<'a>, scene: Scene<'a>, survey: &mut Survey<'a>) {
    let gallery = Gallery { holder, key: "images", caption };
    for item in holder.get("images").into_iter().flat_map(Item::all) {
        survey.add(Image::in_base64(item.value, None), Seat::Gallery(gallery, item), scene);
    }
    survey.text(scene.words, Destination::Gallery(gallery), scene);
}

fn caption(holder: Value<'_>, notes: &[String], _removed: &[Value<'_>], patch: &mut Patch) {
    append_notes(holder, if holder.get("role").is_some() { "content" } else { "prompt" }, notes, patch);
}

fn compose(question: Question<'_>) -> Json {
    let mut request =
        json!({"model": question.model, "stream": false, "options": {"num_predict": question.max_tokens}});
    if question.like.is_some_and(|like| like.get("messages").is_none()) {
        (request["prompt"], request["images"]) = (json!(question.text), json!(question.images));
    } else {
        request["messages"] = json!([
            {"role": "system", "content": question.instructions},
            {"role": "user", "content": question.text, "images": question.images},
        ]);
    }
    request
}

fn add_tool_result(request: &mut Json, images: Vec<Json>) {
    request["tools"] = json!([{"type": "function", "function": {"name": TOOL, "parameters": no_parameters()}}]);
    let call = json!({"role": "assistant", "tool_calls": [{"function": {"name": TOOL, "arguments": {}}}]});
    let result = json!({"role": "tool", "tool_name": TOOL, "content": "", "images": images});
    extend(&mut request["messages"], [call, result]);
}
