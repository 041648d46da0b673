//! OpenAI Chat Completions, and the many servers that imitate it.

use serde_json::{Value as Json, json};

use super::{
    BEARER, CALL, Grammar, Manner, Question, Route, Survey, TOOL, extend, no_parameters, openai_tokens,
    slot::{Annex, Destination, Field, Gallery, Image, Item, Scene, Seat, Speaker, data_prefix},
    survey::ends_of_runs,
    texts,
    write::append_notes,
};
use crate::json::Value;

pub(super) static GRAMMAR: Grammar = Grammar {
    name: "chat",
    route,
    survey,
    text_part: r#""type":"text","text":"#,
    image_part: |format| (format!(r#"{{"type":"image_url","image_url":{{"url":"{}"#, data_prefix(format)), r#""}"#),
    place_keys: &["cache_control", "prompt_cache_breakpoint"],
    image_keys: &[],
    image_tokens: openai_tokens,
    amend_error: |_, _| {},
    path: |_| "/v1/chat/completions".to_owned(),
    key_header: BEARER,
    compose,
    add_tool_result,
    answer,
};

fn route(path: &str) -> Option<Route<'_>> {
    let base = path.strip_suffix("/chat/completions")?;
    // Azure names a deployment where others name a model.
    Some(Route { model: base.rsplit_once("/deployments/").map(|(_, name)| name), ..Route::default() })
}

fn survey<'a>(root: Value<'a>, survey: &mut Survey<'a>) {
    survey.declare_tools(root.items_of("tools"));
    let messages: Vec<_> = root.items_of("messages").collect();
    let ends = ends_of_runs(&messages, |message| speaker(message) == Speaker::Tool);
    for (turn, (message, end)) in messages.into_iter().zip(ends).enumerate() {
        let content = message.get("content");
        let mut scene = survey.turn(turn, speaker(message), content);
        if scene.speaker != Speaker::User {
            scene.refuge = Some(Annex::user_message(end));
        }
        if scene.speaker == Speaker::Tool {
            scene = survey.result(message.get("tool_call_id"), scene);
        }
        for call in message.items_of("tool_calls") {
            let detail = call.get_any(&["function", "custom"]).unwrap_or(call);
            survey.call(call.get("id"), detail.get("name"), detail.get_any(&["arguments", "input"]));
        }
        if let Some(content) = content {
            survey_content(content, scene, survey);
        }
        // OpenRouter hands back the pictures that a model drew.
        let caption = |message: Value<'_>, notes: &_, _: &[Value<'_>], patch: &mut _| {
            append_notes(message, "content", notes, patch)
        };
        let gallery = Gallery { holder: message, key: "images", caption };
        for item in message.get("images").into_iter().flat_map(Item::all) {
            survey.add(image(item.value), Seat::Gallery(gallery, item), scene);
        }
    }
}

fn speaker(message: Value<'_>) -> Speaker {
    match &*message.text_of("role") {
        "user" => Speaker::User,
        "assistant" => Speaker::Model,
        "tool" | "function" => Speaker::Tool,
        _ => Speaker::System,
    }
}

fn survey_content<'a>(content: Value<'a>, scene: Scene<'a>, survey: &mut Survey<'a>) {
    survey.text(Some(content), Destination::Annex(Annex::around(content, r#"[{"type":"text","text":"#)), scene);
    for item in Item::all(content) {
        survey.text(item.value.get("text"), Destination::After(item), scene);
        survey.add(image(item.value), Seat::Part(item), scene);
    }
}

fn image(part: Value<'_>) -> Option<(Image<'_>, Field<'_>)> {
    match &*part.text_of("type") {
        "image_url" => {
            // Mistral takes the URL itself where OpenAI wants an object.
            let url = part.get("image_url").map(|holder| holder.get("url").unwrap_or(holder))?;
            Some((Image::at_url(url)?, Field::DataUrl(url)))
        }
        "file" => Some((Image::in_file(part.get("file")?.get("file_data")?, None)?, Field::File)),
        _ => None,
    }
}

fn compose(question: Question<'_>) -> Json {
    let mut content = question.images;
    content.push(json!({"type": "text", "text": question.text}));
    let cap = if question.manner == Manner::OpenAi { "max_completion_tokens" } else { "max_tokens" };
    json!({
        "model": question.model,
        "messages": [{"role": "system", "content": question.instructions}, {"role": "user", "content": content}],
        cap: question.max_tokens,
    })
}

fn answer(reply: &Json) -> String {
    let choice = &reply["choices"][0];
    let content = &choice.get("message").unwrap_or(&choice["delta"])["content"];
    content.as_str().map_or_else(|| texts(content), str::to_owned)
}

fn add_tool_result(request: &mut Json, images: Vec<Json>) {
    request["tools"] = json!([{"type": "function", "function": {"name": TOOL, "parameters": no_parameters()}}]);
    let call = json!({"role": "assistant", "tool_calls": [{"id": CALL, "type": "function", "function": {"name": TOOL, "arguments": "{}"}}]});
    let result = json!({"role": "tool", "tool_call_id": CALL, "content": images});
    extend(&mut request["messages"], [call, result]);
}
