//! Amazon Bedrock's Converse API.

use serde_json::{Value as Json, json};

use super::{
    BEARER, CALL, Grammar, Question, Route, Survey, TOOL, claude_tokens, extend, no_parameters,
    slot::{Annex, Destination, Field, Image, Item, Label, Scene, Seat, Speaker},
    texts,
};
use crate::json::Value;

pub(super) static GRAMMAR: Grammar = Grammar {
    name: "converse",
    route,
    survey,
    text_part: r#""text":"#,
    image_part: |format| (format!(r#"{{"image":{{"format":"{}","source":{{"bytes":""#, format.subtype()), r#""}}"#),
    place_keys: &[],
    image_keys: &[],
    image_tokens: claude_tokens,
    amend_error: |body, _| body["message"] = body["error"]["message"].clone(),
    path: |model| format!("/model/{model}/converse"),
    key_header: BEARER,
    compose,
    add_tool_result,
    answer: |reply| texts(&reply["output"]["message"]["content"]),
};

/// What stands around the string of a guarded text, which has a form of its own.
const GUARDED_TEXT: (&str, &str) = (r#"{"guardContent":{"text":{"text":"#, "}}}");

fn route(path: &str) -> Option<Route<'_>> {
    let (model, action) = path.split_once("/model/")?.1.rsplit_once('/')?;
    matches!(action, "converse" | "converse-stream" | "count-tokens")
        .then_some(Route { model: Some(model), counts_tokens: action == "count-tokens" })
}

fn survey<'a>(root: Value<'a>, survey: &mut Survey<'a>) {
    let request = root.get("input").and_then(|input| input.get("converse")).unwrap_or(root);
    survey
        .declare_tools(request.get("additionalModelRequestFields").into_iter().flat_map(|more| more.items_of("tools")));
    for (turn, message) in request.items_of("messages").enumerate() {
        let Some(content) = message.get("content") else { continue };
        let last_result = content.items().filter(|block| block.get("toolResult").is_some()).last();
        let speaker = match (&*message.text_of("role"), last_result) {
            ("assistant", _) => Speaker::Model,
            (_, Some(_)) => Speaker::Tool,
            (_, None) => Speaker::User,
        };
        let scene = survey.turn(turn, speaker, Some(content));
        for item in Item::all(content) {
            if let Some(call) = item.value.get("toolUse") {
                survey.call(call.get("toolUseId"), call.get("name"), call.get("input"));
            } else if let Some(result) = item.value.get("toolResult") {
                let mut scene = survey.result(result.get("toolUseId"), scene);
                scene.refuge = last_result.map(Annex::behind);
                scene.text_only = result.text_of("status") == "error";
                result
                    .get("content")
                    .into_iter()
                    .flat_map(Item::all)
                    .for_each(|item| survey_block(item, scene, survey));
            } else {
                let speaker = if speaker == Speaker::Tool { Speaker::User } else { speaker };
                survey_block(item, Scene { speaker, ..scene }, survey);
            }
        }
    }
}

fn survey_block<'a>(item: Item<'a>, scene: Scene<'a>, survey: &mut Survey<'a>) {
    survey.text(item.value.get("text"), Destination::After(item), scene);
    match item.value.get("guardContent") {
        // A tile would be a plain block, which the guardrail does not see.
        Some(guarded) => survey.add(image(guarded), Seat::Sole(item.value, Some(GUARDED_TEXT)), scene),
        None => survey.add(image(item.value), Seat::Part(item), scene),
    }
}

fn image(block: Value<'_>) -> Option<(Image<'_>, Field<'_>)> {
    let image = block.get("image")?;
    let source = image.get("source")?;
    match source.get("s3Location") {
        Some(location) => Some((Image::Hosted(location.get("uri")?.text()?), Field::None)),
        None => Image::in_base64(source.get("bytes")?, Some(Label { holder: image, key: "format", short: true })),
    }
}

fn compose(question: Question<'_>) -> Json {
    let mut content = question.images;
    content.push(json!({"text": question.text}));
    json!({
        "system": [{"text": question.instructions}],
        "messages": [{"role": "user", "content": content}],
        "inferenceConfig": {"maxTokens": question.max_tokens},
    })
}

fn add_tool_result(request: &mut Json, images: Vec<Json>) {
    request["toolConfig"] = json!({"tools": [{"toolSpec": {"name": TOOL, "inputSchema": {"json": no_parameters()}}}]});
    let call = json!({"role": "assistant", "content": [{"toolUse": {"toolUseId": CALL, "name": TOOL, "input": {}}}]});
    let result = json!({"role": "user", "content": [{"toolResult": {"toolUseId": CALL, "content": images}}]});
    extend(&mut request["messages"], [call, result]);
}
