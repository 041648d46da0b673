//! OpenAI Responses, over HTTP and WebSocket, with the routes that share its items.

use serde_json::{Value as Json, json};

use super::{
    BEARER, CALL, Grammar, Manner, Question, Route, Survey, TOOL, extend, no_parameters, openai_tokens,
    slot::{Annex, Destination, Field, Image, Item, Label, Scene, Seat, Speaker, data_prefix},
    survey::ends_of_runs,
    texts,
};
use crate::json::Value;

pub(super) static GRAMMAR: Grammar = Grammar {
    name: "responses",
    route,
    survey,
    text_part: r#""type":"input_text","text":"#,
    image_part: |format| (format!(r#"{{"type":"input_image","image_url":"{}"#, data_prefix(format)), "\""),
    place_keys: &["prompt_cache_breakpoint", "cache_control"],
    image_keys: &["detail"],
    image_tokens: openai_tokens,
    amend_error: |_, _| {},
    path: |_| "/v1/responses".to_owned(),
    key_header: BEARER,
    compose,
    add_tool_result,
    answer,
};

fn route(path: &str) -> Option<Route<'_>> {
    let counts_tokens = path.ends_with("/responses/input_tokens");
    let creates = ["/responses", "/responses/compact", "/conversations"].iter().any(|end| path.ends_with(end));
    let extends = path.ends_with("/items") && path.contains("/conversations/");
    (counts_tokens || creates || extends).then_some(Route { model: None, counts_tokens })
}

fn survey<'a>(root: Value<'a>, survey: &mut Survey<'a>) {
    let variables = root.get("prompt").and_then(|prompt| prompt.get("variables"));
    for (_, variable) in variables.into_iter().flat_map(Value::members) {
        let scene = survey.turn(0, Speaker::System, None);
        survey.add(image(variable), Seat::Sole(variable, None), scene);
    }

    let Some(input) = root.get_any(&["input", "items"]) else { return };
    if input.is_string() {
        let scene = survey.turn(0, Speaker::User, Some(input));
        let annex = Annex::around(input, r#"[{"role":"user","content":[{"type":"input_text","text":"#);
        survey.text(Some(input), Destination::Annex(Annex { closing: "]}]", ..annex }), scene);
    }
    let items: Vec<_> = input.items().collect();
    let ends = ends_of_runs(&items, |item| speaker(item) == Speaker::Tool);
    for (turn, (item, end)) in items.into_iter().zip(ends).enumerate() {
        let mut scene = survey.turn(turn, speaker(item), item.get("content"));
        scene.parallel = item.get("internal_chat_message_metadata_passthrough");
        match scene.speaker {
            Speaker::Tool => {
                let scene =
                    Scene { refuge: Some(Annex::user_message(end)), ..survey.result(item.get("call_id"), scene) };
                survey_output(item, scene, survey);
            }
            Speaker::Model => {
                survey.call(item.get("call_id"), item.get("name"), item.get_any(&["arguments", "input"]));
                survey.add(generated_image(item), Seat::ImageOnly, scene);
            }
            Speaker::User | Speaker::System => survey_content(item.get("content"), scene, survey),
        }
    }
}

fn speaker(item: Value<'_>) -> Speaker {
    match (&*item.text_of("role"), item.text_of("type")) {
        ("user", _) => Speaker::User,
        ("assistant", _) => Speaker::Model,
        (_, kind) if kind.ends_with("_output") => Speaker::Tool,
        (_, kind) if kind.ends_with("_call") || kind == "reasoning" => Speaker::Model,
        _ => Speaker::System,
    }
}

fn survey_output<'a>(item: Value<'a>, scene: Scene<'a>, survey: &mut Survey<'a>) {
    let Some(output) = item.get("output") else { return };
    match &*item.text_of("type") {
        "function_call_output" | "custom_tool_call_output" => survey_content(Some(output), scene, survey),
        "computer_call_output" => {
            survey.add(at_image_url(output), Seat::ImageOnly, Scene { computer_use: true, ..scene })
        }
        // A read that the server made must be replayed as it came.
        "video_read_call_output" if item.text_of("execution") != "server" => {
            for frame in output.items_of("frames") {
                survey.add(at_image_url(frame), Seat::ImageOnly, scene);
            }
        }
        _ => {}
    }
}

fn survey_content<'a>(content: Option<Value<'a>>, scene: Scene<'a>, survey: &mut Survey<'a>) {
    let Some(content) = content else { return };
    survey.text(Some(content), Destination::Annex(Annex::around(content, r#"[{"type":"input_text","text":"#)), scene);
    for item in Item::all(content) {
        survey.text(item.value.get("text"), Destination::After(item), scene);
        survey.add(image(item.value), Seat::Part(item), scene);
    }
}

fn image(part: Value<'_>) -> Option<(Image<'_>, Field<'_>)> {
    match &*part.text_of("type") {
        "input_image" => {
            at_image_url(part).or_else(|| Some((Image::Hosted(part.get("file_id")?.text()?), Field::None)))
        }
        "input_file" => Some((Image::in_file(part.get("file_data")?, None)?, Field::File)),
        _ => None,
    }
}

fn at_image_url(holder: Value<'_>) -> Option<(Image<'_>, Field<'_>)> {
    let field = holder.get("image_url")?;
    // Clients ported from Chat wrap the URL in an object.
    let url = field.get("url").unwrap_or(field);
    Some((Image::at_url(url)?, Field::DataUrl(url)))
}

fn generated_image(item: Value<'_>) -> Option<(Image<'_>, Field<'_>)> {
    let result = item.string("result").filter(|_| item.text_of("type") == "image_generation_call")?;
    let label = item.string("output_format").map(|_| Label { holder: item, key: "output_format", short: true });
    Image::in_base64(result, label)
}

fn compose(question: Question<'_>) -> Json {
    let mut content = question.images;
    content.push(json!({"type": "input_text", "text": question.text}));
    let mut request = json!({
        "model": question.model,
        "instructions": question.instructions,
        "input": [{"type": "message", "role": "user", "content": content}],
        "store": false,
    });
    match question.manner {
        Manner::Codex => request["stream"] = json!(true),
        Manner::Common | Manner::OpenAi => request["max_output_tokens"] = json!(question.max_tokens),
    }
    request
}

/// A stream is read item by item, because the Codex backend can leave the output of `response.completed` empty.
fn answer(reply: &Json) -> String {
    let streamed = (reply["type"] == "response.output_item.done").then_some(&reply["item"]);
    let items = reply["output"].as_array().into_iter().flatten().chain(streamed);
    items.filter(|item| item["type"] == "message").map(|message| texts(&message["content"])).collect()
}

fn add_tool_result(request: &mut Json, images: Vec<Json>) {
    request["tools"] = json!([{"type": "function", "name": TOOL, "parameters": no_parameters()}]);
    let call = json!({"type": "function_call", "call_id": CALL, "name": TOOL, "arguments": "{}"});
    let result = json!({"type": "function_call_output", "call_id": CALL, "output": images});
    extend(&mut request["input"], [call, result]);
}
