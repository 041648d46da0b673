use serde_json::json;

use super::{Dialect::*, *};
use crate::domain::{attachment::Size, json::ScannedJson};

/// Applies `edit` to every slot of `body`.
fn written(dialect: Dialect, body: &Json, edit: &Edit) -> Json {
    let document = ScannedJson::scan(body.to_string().into()).unwrap();
    let mut writer = Writer::new(dialect);
    dialect.find_slots(document.root()).slots.iter().for_each(|slot| writer.write(slot, edit));
    serde_json::from_slice(&writer.finish().apply(document.text()).to_vec()).unwrap()
}

fn note() -> Edit {
    Edit { images: Some(Vec::new()), text: Some("\"N\"".to_owned()), ..Edit::default() }
}

fn tiles() -> Edit {
    let tile =
        |base64: &'static str| Base64Image { format: Format::Jpeg, size: Size::new(1, 1), base64: base64.into() };
    Edit { images: Some(vec![tile("ONE"), tile("TWO")]), ..note() }
}

const URL: &str = "data:image/png;base64,OLD";

#[test]
fn every_route_that_carries_images_is_known() {
    for (path, expected) in [
        ("/v1/chat/completions/", Some((Chat, None, false))),
        ("/openai/deployments/mine/chat/completions", Some((Chat, Some("mine"), false))),
        ("/backend-api/codex/responses/compact", Some((Responses, None, false))),
        ("/v1/responses/input_tokens", Some((Responses, None, true))),
        ("/v1/conversations/c1/items", Some((Responses, None, false))),
        ("/v1/messages/count_tokens", Some((Anthropic, None, true))),
        ("/v1/projects/p/publishers/anthropic/models/c@1:streamRawPredict", Some((Anthropic, Some("c@1"), false))),
        ("/v1/projects/p/publishers/anthropic/models/count-tokens:rawPredict", Some((Anthropic, None, true))),
        ("/model/us.c-v1%3A0/invoke-with-response-stream", Some((Anthropic, Some("us.c-v1:0"), false))),
        ("/model/arn%3Aaws%2Fc/converse-stream", Some((Converse, Some("arn:aws/c"), false))),
        ("/v1beta/models/g:countTokens", Some((Gemini, Some("g"), true))),
        ("/v1internal:streamGenerateContent", Some((Gemini, None, false))),
        ("/api/generate", Some((Ollama, None, false))),
        ("/v1/images/edits", None),
        ("/v1/responses/r1/cancel", None),
    ] {
        let endpoint = Endpoint::of_path(path);
        assert_eq!(
            endpoint.as_ref().map(|found| (found.dialect, found.model.as_deref(), found.counts_tokens)),
            expected,
            "{path}"
        );
    }
}

#[test]
fn tiles_keep_their_detail_and_codex_metadata_stays_aligned() {
    let message = |content, kinds| json!({"input": [{"role": "user", "content": content, "internal_chat_message_metadata_passthrough": {"turn_id": "t", "content_item_kinds": kinds}}]});
    let last = json!({"type": "input_text", "text": "t"});
    let before = message(
        json!([{"type": "input_image", "image_url": URL, "detail": "high", "prompt_cache_breakpoint": true}, last]),
        json!(["image", "text"]),
    );
    let content = json!([
        {"type": "input_image", "image_url": "data:image/jpeg;base64,ONE", "detail": "high"},
        {"type": "input_image", "image_url": "data:image/jpeg;base64,TWO", "detail": "high", "prompt_cache_breakpoint": true},
        {"type": "input_text", "text": "\"N\""},
        last,
    ]);
    assert_eq!(written(Responses, &before, &tiles()), message(content, json!(["image", "image", "image", "text"])));
}

#[test]
fn a_removed_gemini_part_leaves_no_reference_behind() {
    let body = |response, parts| json!({"request": {"contents": [{"parts": [{"function_response": {"name": "f", "response": response, "parts": parts}}]}]}});
    let other = json!({"unknownData": {"displayName": "b"}});
    let before = body(
        json!({"a": {"$ref": "a"}, "b": {"$ref": "b"}}),
        json!([{"inline_data": {"mime_type": "image/png", "data": "OLD", "display_name": "a"}}, other]),
    );
    let response = json!({"a": "[image: see image_notes]", "b": {"$ref": "b"}, "image_notes": [{"text": "\"N\""}]});
    assert_eq!(written(Gemini, &before, &note()), body(response, json!([other])));
}

#[test]
fn each_rare_position_gets_its_legal_text() {
    let user_message = |part| json!({"messages": [{"role": "user", "content": [part]}]});
    let text = json!({"type": "text", "text": "\"N\""});
    let block = json!({"type": "image", "source": {"type": "base64", "data": "OLD"}});
    let pages =
        |page: &Json| user_message(json!({"type": "document", "source": {"type": "content", "content": [page]}}));
    let assistant_message =
        |content, images| json!({"messages": [{"role": "assistant", "content": content, "images": images}]});
    let variable = |value| json!({"prompt": {"variables": {"v": value}}});
    for (dialect, before, after) in [
        (
            Chat,
            user_message(json!({"type": "file", "file": {"filename": "a.png", "file_data": URL}})),
            user_message(text.clone()),
        ),
        (Chat, user_message(json!({"type": "image_url", "image_url": URL})), user_message(text.clone())),
        (
            Chat,
            assistant_message(json!(null), json!([{"type": "image_url", "image_url": {"url": URL}}])),
            assistant_message(json!("\"N\""), json!([])),
        ),
        (
            Responses,
            variable(json!({"type": "input_image", "file_id": "f"})),
            variable(json!({"type": "input_text", "text": "\"N\""})),
        ),
        (Anthropic, pages(&block), pages(&text)),
        (
            Anthropic,
            user_message(json!({"type": "mcp_tool_result", "content": [block]})),
            user_message(json!({"type": "mcp_tool_result", "content": [text]})),
        ),
        (Ollama, json!({"prompt": "p", "images": ["A", "B"]}), json!({"prompt": "p\n\n\"N\"\n\n\"N\"", "images": []})),
        (
            Converse,
            user_message(json!({"guardContent": {"image": {"format": "png", "source": {"bytes": "OLD"}}}})),
            user_message(json!({"guardContent": {"text": {"text": "\"N\""}}})),
        ),
    ] {
        assert_eq!(written(dialect, &before, &note()), after);
    }
}

#[test]
fn a_position_for_one_image_gets_one_with_its_label() {
    let body = |format, result, url| {
        json!({"input": [
            {"type": "image_generation_call", "output_format": format, "result": result},
            {"type": "video_read_call_output", "execution": "client", "output": {"frames": [{"image_url": url}]}},
            {"type": "video_read_call_output", "execution": "server", "output": {"frames": [{"image_url": URL}]}},
        ]})
    };
    let edit = Edit { text: None, ..tiles() };
    assert_eq!(written(Responses, &body("svg", "OLD", URL), &edit), body("jpeg", "ONE", "data:image/jpeg;base64,ONE"));
}

#[test]
fn what_only_looks_like_an_image_is_no_slot() {
    let image = json!({"type": "image", "data": "OLD", "mimeType": "image/png"});
    let output = |output: String| json!({"type": "function_call_output", "output": output});
    let body = json!({
        "tools": [{"type": "image_generation", "input_image_mask": {"image_url": URL}}],
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": URL}]},
            output(format!("{URL} is the logo")),
            output(json!([image, {"type": "text", "text": "and more"}]).to_string()),
        ],
    });
    assert_eq!(written(Responses, &body, &note()), body);
}

#[test]
fn the_current_turn_is_what_follows_the_last_output_and_the_users_last_message() {
    let roles = ["user", "assistant", "user", "assistant", "tool", "assistant", "tool", "system"];
    let document =
        ScannedJson::scan(json!({"messages": roles.map(|role| json!({"role": role}))}).to_string().into()).unwrap();
    let finder = Chat.find_slots(document.root());
    assert_eq!((0..roles.len()).filter(|&turn| finder.in_current_turn(turn)).collect::<Vec<_>>(), [2, 6, 7]);
}

fn own_request(dialect: Dialect, roles: &[Role], client: Option<Json>) -> Json {
    let client = client.map(|client| ScannedJson::scan(client.to_string().into()).unwrap());
    let image = dialect.image(&tiles().images.unwrap()[0], None);
    let body = dialect.compose(OwnRequest {
        model: "m",
        instructions: "i",
        text: "t",
        attachments: roles.iter().map(|&role| (role, vec![image.clone()])).collect(),
        declares_tool: true,
        max_tokens: 1,
        variant: ApiVariant::Common,
        terms: client.as_ref().map(|client| Terms { request: client.root(), purpose: Purpose::Probe }),
    });
    serde_json::from_str(&body).unwrap()
}

fn roles_of_images(dialect: Dialect, body: &Json) -> Vec<Role> {
    let json = ScannedJson::scan(body.to_string().into()).unwrap();
    dialect.find_slots(json.root()).slots.iter().map(Slot::role).collect()
}

#[test]
fn a_request_of_our_own_is_detected_as_its_dialect_and_has_each_image_in_its_role() {
    let roles = [Role::Model, Role::User, Role::User, Role::Tool, Role::Tool, Role::Model];
    for dialect in Dialect::ALL {
        let request = own_request(dialect, &roles, None);
        assert_eq!(Dialect::detect(ScannedJson::scan(request.to_string().into()).unwrap().root()), Some(dialect));
        assert_eq!(roles_of_images(dialect, &request), roles, "{dialect}");
    }
}

#[test]
fn an_image_can_leave_the_models_message_or_a_tool_result_in_every_dialect() {
    for dialect in Dialect::ALL {
        for role in [Role::Model, Role::Tool] {
            let moved =
                written(dialect, &own_request(dialect, &[role], None), &Edit { moved: true, ..Edit::default() });
            // Gemini reports a part that follows a function's response as the tool's, though it is user content.
            let expected = if (dialect, role) == (Gemini, Role::Tool) { Role::Tool } else { Role::User };
            assert_eq!(roles_of_images(dialect, &moved), [expected], "{dialect}");
            assert!(moved.to_string().contains("[image moved: it follows in user content]"), "{dialect}");
        }
    }
    let moved = written(Responses, &own_request(Responses, &[Role::Model], None), &note());
    assert_eq!(moved["input"][1]["content"][0]["type"], "output_text");
}

#[test]
fn a_probe_has_the_clients_other_fields_but_none_of_its_text() {
    let client = json!({
        "type": "response.create", "input": "private", "prompt_cache_key": "private", "generate": false,
        "store": true, "parallel_tool_calls": false, "reasoning": {"effort": "low"},
    });
    let mut probe = own_request(Responses, &[], Some(client));
    let fields = probe.as_object_mut().unwrap();
    assert!(fields.remove("input").is_some() && fields.remove("tools").is_some());
    let expected = json!({"model": "m", "store": false, "stream": true, "parallel_tool_calls": false, "reasoning": {"effort": "low"}});
    assert_eq!(probe, expected);

    let plugins = json!({"plugins": [{"id": "web"}, {"id": "moderation"}]});
    assert_eq!(own_request(Chat, &[], Some(plugins))["plugins"], json!([{"id": "moderation"}]));

    let system = ["You are Claude Code.", "private"].map(|text| json!({"type": "text", "text": text}));
    let probe = own_request(Anthropic, &[], Some(json!({"system": system})));
    assert_eq!(probe["system"], json!([system[0], {"type": "text", "text": "i"}]));
}

#[test]
fn detail_is_reset_or_removed_wherever_it_stands() {
    let edited = |dialect, part: Json, detail| {
        let turns = json!([{"role": "user", "content": [part]}]);
        let key = if dialect == Chat { "messages" } else { "input" };
        written(dialect, &json!({key: turns}), &Edit { detail, ..Edit::default() })[key][0]["content"][0].take()
    };
    let chat = json!({"type": "image_url", "image_url": {"url": URL, "detail": "original"}});
    assert_eq!(edited(Chat, chat, DetailEdit::Remove), json!({"type": "image_url", "image_url": {"url": URL}}));
    let responses = json!({"type": "input_image", "image_url": URL, "detail": "original"});
    assert_eq!(edited(Responses, responses.clone(), DetailEdit::SetToAuto)["detail"], "auto");
    assert_eq!(edited(Responses, responses, DetailEdit::Remove), json!({"type": "input_image", "image_url": URL}));
}

#[test]
fn a_cache_breakpoint_goes_on_the_last_tile() {
    let source = json!({"type": "base64", "media_type": "image/png", "data": "OLD"});
    let image = json!({"type": "image", "source": source, "cache_control": {"type": "ephemeral"}});
    let body = written(Anthropic, &json!({"messages": [{"role": "user", "content": [image]}]}), &tiles());
    let parts = body["messages"][0]["content"].as_array().unwrap();
    assert_eq!(parts.iter().map(|part| part.get("cache_control").is_some()).collect::<Vec<_>>(), [false, true, false]);
}

#[test]
fn an_edit_is_recognised_by_the_model_or_by_the_format_of_the_answer() {
    for (request, model, expected) in [
        (json!({}), "gemini-nano-banana-3", true),
        (json!({"response_format": {"type": "image"}}), "m", true),
        (json!({"response_format": [{"type": "text"}, {"type": "image"}]}), "m", true),
        (json!({"response_format": {"type": "json_object"}}), "m", false),
    ] {
        let document = ScannedJson::scan(request.to_string().into()).unwrap();
        assert_eq!(asks_to_edit_images(document.root(), model), expected, "{request}");
    }
}
