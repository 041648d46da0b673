//! Screenshots that the model clicks on keep their size.

use image::ImageFormat;
use serde_json::{Value, json};

use crate::support::{
    images::*,
    socket::{Backend, Socket},
    wire::*,
    *,
};

const SCREENSHOT_TOOL: &str = "mcp__playwright__browser_take_screenshot";
const SCRIPT: &str = "image((await tools.mcp__playwright__browser_take_screenshot({})).content[1])";

/// The tests set a small edge, so that small images are over it.
const KEPT: (u32, u32) = (400, 200);
const FITTED: (u32, u32) = (200, 100);

fn screen() -> Image {
    encode(&blocks(KEPT.0, KEPT.1, 0), ImageFormat::Png)
}

async fn start() -> (Provider, Pixgate) {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"vision": {"max_edge_pixels": FITTED.0}})).await;
    (provider, pixgate)
}

/// A call of the tool `name`, and its result.
fn call(dialect: Dialect, id: &str, name: &str, arguments: &Value, result: impl Into<Part>) -> [Value; 2] {
    let as_sent = match dialect {
        Chat | Responses => json!(arguments.to_string()),
        _ => arguments.clone(),
    };
    tool(dialect, id, [result]).map(|turn| {
        let text = turn.to_string().replace(r#""{}""#, "{}").replace("{}", &as_sent.to_string());
        serde_json::from_str(&text.replace(r#""look""#, &json!(name).to_string())).unwrap()
    })
}

fn sizes(body: &Value) -> Vec<(u32, u32)> {
    images(body).iter().map(Image::size).collect()
}

#[tokio::test]
async fn only_the_images_own_call_decides_in_every_dialect() {
    let (provider, pixgate) = start().await;
    for dialect in Dialect::ALL {
        let history = [
            &call(dialect, "c1", SCREENSHOT_TOOL, &json!({"fullPage": true}), screen())[..],
            &call(dialect, "c2", SCREENSHOT_TOOL, &json!({"target": "e7"}), screen()),
            &call(dialect, "c3", "exec", &json!({"code": SCRIPT}), screen()),
            &call(dialect, "c4", "read", &json!({"path": "take_screenshot.png"}), screen()),
            &call(dialect, "c5", SCREENSHOT_TOOL, &json!({}), screen()),
            &[user(dialect, [screen()])],
        ];
        let seen = pixgate.forward(&provider, &request(dialect, "sighted", &history.concat())).await;
        assert_eq!(sizes(&seen.json()), [FITTED, FITTED, KEPT, FITTED, KEPT, FITTED], "{dialect}");
    }
}

#[tokio::test]
async fn an_image_that_the_agent_moved_to_a_user_message_belongs_to_its_call() {
    let (provider, pixgate) = start().await;
    let sizes_after = async |tools: &[&str], moved: usize| {
        let (mut calls, mut results) = (Vec::new(), Vec::new());
        for (id, name) in tools.iter().enumerate() {
            let [message, result] = call(Chat, &id.to_string(), name, &json!({}), "Done.");
            calls.push(message["tool_calls"][0].clone());
            results.push(result);
        }
        let history = [
            &[json!({"role": "assistant", "tool_calls": calls})][..],
            &results,
            &[user(Chat, vec![screen(); moved]), assistant(Chat, "I see it."), user(Chat, [screen()])],
        ];
        sizes(&pixgate.forward(&provider, &request(Chat, "sighted", &history.concat())).await.json())
    };
    assert_eq!(sizes_after(&["read"], 1).await, [FITTED, FITTED]);
    assert_eq!(sizes_after(&[SCREENSHOT_TOOL, "bash"], 1).await, [KEPT, FITTED]);
    assert_eq!(sizes_after(&["read", SCREENSHOT_TOOL], 2).await, [FITTED, KEPT, FITTED]);
}

#[tokio::test]
async fn calls_without_ids_are_answered_in_order() {
    let (provider, pixgate) = start().await;
    let arguments = [json!({"fullPage": true}), json!({})];

    let calls = arguments.clone().map(|args| json!({"functionCall": {"name": SCREENSHOT_TOOL, "args": args}}));
    let result = json!({"functionResponse": {"name": SCREENSHOT_TOOL, "response": {}}});
    let image = part(Gemini, screen().into());
    let gemini =
        [json!({"role": "model", "parts": calls}), json!({"role": "user", "parts": [result, image, result, image]})];

    let calls = arguments.map(|args| json!({"function": {"name": SCREENSHOT_TOOL, "arguments": args}}));
    let result = json!({"role": "tool", "content": "Done.", "images": [screen().text]});
    let ollama = [json!({"role": "assistant", "tool_calls": calls}), result.clone(), result];

    for request in [request(Gemini, "sighted", &gemini), request(Ollama, "sighted", &ollama)] {
        assert_eq!(sizes(&pixgate.forward(&provider, &request).await.json()), [FITTED, KEPT], "{}", request.0);
    }
}

#[tokio::test]
async fn a_script_that_ran_long_returns_its_screenshot_through_wait() {
    let (provider, pixgate) = start().await;
    for (script, expected) in [(SCRIPT, KEPT), ("image(await tools.view_image({path: 'a.png'}))", FITTED)] {
        let history = [
            call(Responses, "c1", "exec", &json!({"code": script}), "Script running with cell ID 1"),
            call(Responses, "c2", "wait", &json!({"cell_id": "1"}), screen()),
        ];
        let seen = pixgate.forward(&provider, &request(Responses, "sighted", &history.concat())).await;
        assert_eq!(sizes(&seen.json()), [expected]);
    }
}

#[tokio::test]
async fn on_a_websocket_the_call_is_known_from_the_servers_events() {
    let mut backend = Backend::start().await;
    let vision = json!({"max_edge_pixels": FITTED.0, "keep_dimensions": ["desk_grab"]});
    let pixgate = Home::new(json!({"upstream": backend.url, "profile": "openai", "vision": vision})).serve().await;
    let mut client = Socket::dial(&pixgate, "/v1/responses", &[]).await.unwrap().0;
    let mut upstream = backend.accept().await.1;

    let script = json!({"type": "custom_tool_call", "call_id": "c1", "name": "exec", "input": SCRIPT});
    let view = json!({"type": "function_call", "call_id": "c2", "name": "view_image", "arguments": "{}"});
    let grab = json!({"type": "function_call", "call_id": "c3", "namespace": "mcp__desk", "name": "grab"});
    for event in [
        json!({"type": "response.output_item.done", "item": script}),
        json!({"type": "response.completed", "response": {"output": [view, grab]}}),
    ] {
        upstream.send(&event).await;
        assert_eq!(client.json().await, event);
    }

    let input = ["c1", "c2", "c3", "unknown"].map(|id| tool(Responses, id, [screen()])[1].clone());
    client
        .send(&json!({"type": "response.create", "model": "sighted", "previous_response_id": "r1", "input": input}))
        .await;
    assert_eq!(sizes(&upstream.json().await), [KEPT, FITTED, KEPT, KEPT]);
}

#[tokio::test]
async fn a_result_whose_call_is_on_the_server_keeps_its_size() {
    let (provider, pixgate) = start().await;
    let [_, result] = tool(Responses, "c1", [screen()]);
    let (path, mut body) = request(Responses, "sighted", &[result]);
    body["previous_response_id"] = json!("r1");
    assert_eq!(sizes(&pixgate.forward(&provider, &(path, body)).await.json()), [KEPT]);
}

#[tokio::test]
async fn the_opening_screenshot_beside_a_computer_tool_keeps_its_size() {
    let (provider, pixgate) = start().await;
    for (dialect, tool, expected) in [
        (Responses, json!({"type": "computer_use_preview"}), KEPT),
        (Responses, json!({"type": "computer"}), KEPT),
        (Responses, json!({"type": "web_search"}), FITTED),
        (Anthropic, json!({"type": "computer_20251124", "name": "computer"}), KEPT),
    ] {
        let (path, mut body) = ask(dialect, "sighted", [screen()]);
        body["tools"] = json!([tool]);
        assert_eq!(sizes(&pixgate.forward(&provider, &(path, body)).await.json()), [expected], "{tool}");
    }
}

#[tokio::test]
async fn a_client_that_asks_for_the_original_size_gets_it_unless_it_is_codex() {
    let (provider, pixgate) = start().await;
    for (dialect, key, value, originator, expected) in [
        (Responses, "detail", json!("original"), "opencode", KEPT),
        (Responses, "detail", json!("original"), "codex_exec", FITTED),
        (Anthropic, "transformations", json!({"oversized_image": "error"}), "sdk", KEPT),
    ] {
        let mut asking = part(dialect, screen().into());
        asking[key] = value;
        let message = json!({"role": "user", "content": [part(dialect, screen().into()), asking]});
        let (path, body) = request(dialect, "sighted", &[message]);
        pixgate.send(&path, &[("originator", originator)], Some(body.to_string().into())).await;
        assert_eq!(sizes(&provider.last().json()), [FITTED, expected], "{originator}");
    }
}

#[tokio::test]
async fn geminis_screenshot_is_scaled_whole_and_gets_no_factor() {
    let (provider, pixgate) = start().await;
    let tall = encode(&blocks(200, 800, 0), ImageFormat::Png);
    let (path, mut body) = request(Gemini, "sighted", &call(Gemini, "c1", "click_at", &json!({"x": 5, "y": 5}), tall));
    body["tools"] = json!([{"computerUse": {"environment": "ENVIRONMENT_BROWSER"}}]);
    let seen = pixgate.forward(&provider, &(path, body)).await;
    assert_eq!(sizes(&seen.json()), [(50, 200)]);
    assert!(seen.prose().contains(": received at 200x800, shown at 50x200]"), "{}", seen.prose());
}

#[tokio::test]
async fn only_claudes_hard_limit_shrinks_a_screenshot_and_then_the_note_gives_the_factor() {
    let provider = Provider::start().await;
    for profile in ["anthropic", "bedrock", "vertex"] {
        let pixgate =
            Pixgate::start(&provider, json!({"upstreams": {"up": {"url": provider.url, "profile": profile}}})).await;
        let forward = async |width| {
            let screen = encode(&blocks(width, 64, 0), ImageFormat::Png);
            let (path, mut body) = request(Anthropic, "sighted", &tool(Anthropic, "c1", [screen]));
            body["tools"] = json!([{"type": "computer_20251124", "name": "look"}]);
            pixgate.forward(&provider, &(format!("/up{path}"), body)).await
        };
        assert_eq!(sizes(&forward(2560).await.json()), [(2560, 64)], "{profile}");
        let prose = forward(3840).await.prose();
        let note = "received at 3840x64, shown at 3000x50; multiply pixel coordinates by 1.28 for the received size]";
        assert!(prose.contains(note), "{profile}: {prose}");
    }
}
