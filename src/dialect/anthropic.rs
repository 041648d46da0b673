//! Anthropic Messages, also as Vertex and Bedrock serve it.

use serde_json::{Value as Json, json};

use super::{
    CALL, Grammar, Question, Route, Survey, TOOL, claude_tokens, copied, extend, no_parameters,
    slot::{Annex, Destination, Field, Image, Item, Label, Scene, Seat, Speaker},
    texts,
};
use crate::json::Value;

pub(super) static GRAMMAR: Grammar = Grammar {
    name: "anthropic",
    route,
    survey,
    text_part: r#""type":"text","text":"#,
    image_part: |format| {
        (format!(r#"{{"type":"image","source":{{"type":"base64","media_type":"{}","data":""#, format.mime()), r#""}"#)
    },
    place_keys: &["cache_control"],
    image_keys: &["transformations"],
    image_tokens: claude_tokens,
    amend_error: |body, _| body["type"] = json!("error"),
    path: |_| "/v1/messages".to_owned(),
    key_header: ("x-api-key", ""),
    compose,
    add_tool_result,
    answer: |reply| texts(&reply["content"]) + reply["delta"]["text"].as_str().unwrap_or_default(),
};

fn route(path: &str) -> Option<Route<'_>> {
    if path.ends_with("/messages") || path.ends_with("/messages/count_tokens") {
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

fn survey<'a>(root: Value<'a>, survey: &mut Survey<'a>) {
    survey.declare_tools(root.items_of("tools"));
    for (turn, message) in root.items_of("messages").enumerate() {
        let Some(content) = message.get("content") else { continue };
        let last_result = content.items().filter(|block| block.text_of("type") == "tool_result").last();
        let speaker = match &*message.text_of("role") {
            "user" if last_result.is_some() => Speaker::Tool,
            "user" => Speaker::User,
            "assistant" => Speaker::Model,
            _ => Speaker::System,
        };
        let scene = survey.turn(turn, speaker, Some(content));
        // What stands beside tool results is the user's, typed while the tools ran.
        let own = if speaker == Speaker::Tool { Scene { speaker: Speaker::User, ..scene } } else { scene };
        survey_string(content, own, survey);
        for item in Item::all(content) {
            let block = item.value;
            match &*block.text_of("type") {
                "tool_use" | "mcp_tool_use" => survey.call(block.get("id"), block.get("name"), block.get("input")),
                "tool_result" => {
                    survey_result(block, Scene { refuge: last_result.map(Annex::behind), ..scene }, survey)
                }
                "mcp_tool_result" => survey_result(block, scene, survey),
                _ => survey_block(item, own, survey),
            }
        }
    }
}

fn survey_result<'a>(result: Value<'a>, scene: Scene<'a>, survey: &mut Survey<'a>) {
    let Some(content) = result.get("content") else { return };
    let mut scene = survey.result(result.get("tool_use_id"), scene);
    scene.text_only = result.get("is_error").is_some_and(Value::is_true);
    scene.computer_use |= ["computer", "browser"].iter().any(|kind| result.text_of("toolset_name").starts_with(kind));
    survey_string(content, scene, survey);
    Item::all(content).for_each(|item| survey_block(item, scene, survey));
}

fn survey_string<'a>(content: Value<'a>, scene: Scene<'a>, survey: &mut Survey<'a>) {
    survey.text(Some(content), Destination::Annex(Annex::around(content, r#"[{"type":"text","text":"#)), scene);
}

fn survey_block<'a>(item: Item<'a>, scene: Scene<'a>, survey: &mut Survey<'a>) {
    survey.text(item.value.get("text"), Destination::After(item), scene);
    survey.add(image(item.value), Seat::Part(item), scene);
    let pages = item.value.get("source").and_then(|source| source.get("content"));
    for page in pages.into_iter().flat_map(Item::all) {
        survey.add(image(page.value), Seat::Part(page), scene);
    }
}

fn image(block: Value<'_>) -> Option<(Image<'_>, Field<'_>)> {
    let source = block.get("source")?;
    match (&*block.text_of("type"), &*source.text_of("type")) {
        ("image", "url") => Some((Image::at_url(source.get("url")?)?, Field::None)),
        ("image", "file") => Some((Image::Hosted(source.get("file_id")?.text()?), Field::None)),
        ("image", _) => {
            Image::in_base64(source.get("data")?, Some(Label { holder: source, key: "media_type", short: false }))
        }
        // Only a PDF is legal here.
        ("document", "base64") => {
            Some((Image::in_file(source.get("data")?, Some(&source.text_of("media_type")))?, Field::None))
        }
        _ => None,
    }
}

fn compose(question: Question<'_>) -> Json {
    let mut content = question.images;
    content.push(json!({"type": "text", "text": question.text}));
    let mut request = json!({
        "max_tokens": question.max_tokens,
        "system": question.instructions,
        "messages": [{"role": "user", "content": content}],
    });
    // On Vertex and Bedrock the model is in the path, and the version in the body.
    match question.like.and_then(|like| like.get("anthropic_version")) {
        Some(version) => request["anthropic_version"] = copied(version),
        None => request["model"] = json!(question.model),
    }
    request
}

fn add_tool_result(request: &mut Json, images: Vec<Json>) {
    request["tools"] = json!([{"name": TOOL, "input_schema": no_parameters()}]);
    let call = json!({"role": "assistant", "content": [{"type": "tool_use", "id": CALL, "name": TOOL, "input": {}}]});
    let result = json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": CALL, "content": images}]});
    extend(&mut request["messages"], [call, result]);
}
