//! Responses over WebSocket, and other upgrades.

use futures_util::SinkExt;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{Message, protocol::CloseFrame};

use crate::support::{
    images::*,
    socket::{Backend, Socket},
    wire::*,
    *,
};

const PATH: &str = "/v1/responses";

async fn start(mut settings: Value) -> (Backend, Pixgate) {
    let backend = Backend::start().await;
    settings["upstream"] = json!(backend.url);
    // Its provider lists no models, so the backend gets handshakes and nothing else.
    settings["profile"] = json!("openai");
    (backend, Home::new(settings).serve().await)
}

async fn connect(backend: &mut Backend, pixgate: &Pixgate, path: &str) -> (Socket, Socket) {
    (Socket::dial(pixgate, path, &[]).await.unwrap().0, backend.accept().await.1)
}

fn create(model: &str, images: impl IntoIterator<Item = Image>) -> Value {
    let mut message = ask(Responses, model, images).1;
    message["type"] = json!("response.create");
    message
}

#[tokio::test]
async fn messages_are_rewritten_in_order_and_all_else_is_passed_on() {
    let (mut backend, pixgate) = start(json!({})).await;
    assert_eq!(Socket::dial(&pixgate, PATH, &[("authorization", "Bearer wrong")]).await.err(), Some(401));
    let offer = [("sec-websocket-extensions", "permessage-deflate"), ("openai-beta", "ws")];
    let (mut client, answer) = Socket::dial(&pixgate, PATH, &offer).await.unwrap();
    let (handshake, mut upstream) = backend.accept().await;
    assert!(
        answer["x-codex-turn-state"] == "sticky"
            && handshake["openai-beta"] == "ws"
            && !handshake.contains_key(offer[0].0)
    );

    client.send(&create("sighted", [svg()])).await;
    client.send(&create("sighted", [])).await;
    assert_eq!(images(&upstream.json().await)[0].mime, "image/png");
    assert_eq!(upstream.json().await, create("sighted", []));
    for message in [Message::text("{ \"type\":\"x\" }"), Message::binary(vec![0xff]), Message::Ping("there?".into())] {
        upstream.0.send(message.clone()).await.unwrap();
        assert_eq!(client.next().await, Some(message));
    }
    assert_eq!(upstream.next().await, Some(Message::Pong("there?".into())));
    upstream.0.close(Some(CloseFrame { code: 4321.into(), reason: "done".into() })).await.unwrap();
    assert_eq!(client.close_code().await, 4321);
}

#[tokio::test]
async fn a_response_that_fails_or_is_cut_after_its_first_output_broke_off() {
    let (mut backend, pixgate) = start(json!({})).await;
    let (mut client, mut upstream) = connect(&mut backend, &pixgate, PATH).await;
    let failed = json!({"type": "response.failed", "response": {"error": {"code": "server_error"}}});
    for end in [Some(json!({"type": "response.completed"})), Some(failed), None] {
        client.send(&create("sighted", [png(1)])).await;
        upstream.json().await;
        for event in [json!({"type": "response.output_text.delta", "delta": "a"})].into_iter().chain(end) {
            upstream.send(&event).await;
            assert_eq!(client.json().await, event);
        }
    }
    drop(upstream);
    assert_eq!(client.next().await, None);
    let overview = pixgate.get("/_pixgate/requests").await.json();
    let outcomes = [0, 1, 2].map(|index| &overview["requests"][index]["outcome"]);
    assert_eq!(outcomes, ["broke_off", "broke_off", "answered"]);
}

#[tokio::test]
async fn when_one_side_ends_so_does_the_other_and_in_the_same_way() {
    let (mut backend, pixgate) = start(json!({})).await;
    let (mut client, upstream) = connect(&mut backend, &pixgate, PATH).await;
    drop(upstream);
    assert_eq!(client.next().await, None);

    let (client, mut upstream) = connect(&mut backend, &pixgate, PATH).await;
    drop(client);
    assert_eq!(upstream.next().await, None);

    let (mut client, mut upstream) = connect(&mut backend, &pixgate, PATH).await;
    client.0.close(Some(CloseFrame { code: 4000.into(), reason: "".into() })).await.unwrap();
    assert_eq!((upstream.close_code().await, client.close_code().await), (4000, 4000));
}

#[tokio::test]
async fn during_a_rewrite_pings_are_answered_and_a_close_cancels_the_message() {
    let describer = Provider::start().await;
    let (_release, never) = Reply::error(500, "Late.").held();
    describer.reply(never.once());
    let mut auxiliary = describer.as_auxiliary();
    auxiliary["vision"]["timeout"] = json!("1h");
    let (mut backend, pixgate) = start(json!({"auxiliary": auxiliary})).await;
    let (mut client, mut upstream) = connect(&mut backend, &pixgate, PATH).await;
    client.send(&create("blind", [png(1)])).await;
    wait_until(|| !describer.seen().is_empty()).await;
    for _ in 0..4 {
        client.0.send(Message::Ping("there?".into())).await.unwrap();
        assert_eq!(client.next().await, Some(Message::Pong("there?".into())));
    }
    client.0.close(Some(CloseFrame { code: 4000.into(), reason: "".into() })).await.unwrap();
    assert_eq!(upstream.close_code().await, 4000);
}

#[tokio::test]
async fn a_message_that_cannot_fit_sends_its_conversation_back_to_http() {
    let mut backend = Backend::start().await;
    let pixgate = Home::new(json!({"upstreams": {"up": {"url": backend.url, "limits": {"max_message_bytes": 1000}}}}))
        .serve()
        .await;
    let dial = async |thread| {
        Socket::dial(&pixgate, "/up/responses", &[("thread-id", thread)]).await.map(|(socket, _)| socket)
    };

    let mut client = dial("long").await.unwrap();
    let _upstream = backend.accept().await;
    client.send(&json!({"type": "response.create", "input": "x".repeat(1000)})).await;
    assert_eq!((client.close_code().await, dial("long").await.err()), (1009, Some(426)));

    // So does the upstream's own word.
    let mut client = dial("other").await.unwrap();
    backend.accept().await.1.0.close(Some(CloseFrame { code: 1009.into(), reason: "".into() })).await.unwrap();
    assert_eq!((client.close_code().await, dial("other").await.err()), (1009, Some(426)));
}

#[tokio::test]
async fn rules_that_need_the_history_or_the_config_answer_426() {
    for settings in [
        json!({"vision": {"replay_recent_images": 3}}),
        json!({"models": {"m": {"max_calls_per_image": 1}}}),
        json!({"websocket": false}),
    ] {
        let (_backend, pixgate) = start(settings).await;
        assert_eq!(Socket::dial(&pixgate, PATH, &[]).await.err(), Some(426));
    }
}

#[tokio::test]
async fn other_upgrades_are_tunnelled() {
    let (mut backend, pixgate) = start(json!({"vision": {"replay_recent_images": 3}})).await;
    let (mut client, mut upstream) = connect(&mut backend, &pixgate, "/v1/realtime?model=m").await;
    client.send(&create("sighted", [svg()])).await;
    assert_eq!(upstream.json().await, create("sighted", [svg()]));
}

#[tokio::test]
async fn a_refusal_gets_the_history_sent_again_and_mended() {
    let describer = Provider::describer().await;
    let (mut backend, pixgate) = start(json!({"auxiliary": describer.as_auxiliary()})).await;
    let error = |message| json!({"type": "error", "status": 400, "error": {"message": message, "code": null}});
    let (mut client, mut upstream) = connect(&mut backend, &pixgate, PATH).await;
    let mut exchange = async |message: Value, answer: Value| {
        client.send(&message).await;
        let got = upstream.json().await;
        upstream.send(&answer).await;
        (got, client.json().await)
    };
    let done = json!({"type": "response.completed"});
    let mut near_miss = error("Tool 'image_generation' is not supported");
    near_miss["error"]["param"] = json!("tools");
    assert_eq!(exchange(create("seer", [png(1)]), near_miss.clone()).await.1, near_miss);
    exchange(create("seer", [png(1)]), done.clone()).await;

    // The image is on the server by now, and the next model refuses it there.
    let mut next = create("spark", []);
    next["previous_response_id"] = json!("r1");
    let (_, told) = exchange(next, error("Model 'spark' does not support image inputs.")).await;
    assert_eq!(told["error"]["code"], "previous_response_not_found");
    // This backend takes no HTTP requests, and so no probes. The error's text has to do.
    let (got, told) = exchange(create("spark", [png(1)]), done.clone()).await;
    assert!(images(&got).is_empty() && got.to_string().contains("DESCRIBED-") && told == done);

    let (got, _) = exchange(json!({"type": "response.steer", "input": [user(Responses, [png(1)])]}), done).await;
    assert!(images(&got).is_empty());
}

#[tokio::test]
async fn a_reply_is_matched_with_the_message_of_its_own_lane() {
    let (mut backend, pixgate) = start(json!({})).await;
    let (mut client, mut upstream) = connect(&mut backend, &pixgate, PATH).await;
    let in_lane = |lane: &str, mut message: Value| {
        message["stream_id"] = json!(lane);
        message
    };
    let first = in_lane("a", create("one", [png(1), png(2)]));
    let second = in_lane("b", create("other", [png(3), png(4)]));
    for message in [&first, &second] {
        client.send(message).await;
        upstream.json().await;
    }
    let done = in_lane("b", json!({"type": "response.completed"}));
    upstream.send(&done).await;
    upstream
        .send(&in_lane("a", json!({"type": "error", "status": 400, "error": {"message": "At most 1 image"}})))
        .await;
    assert_eq!(client.json().await, done);
    let told = client.json().await;
    assert!(told["error"]["code"] == "previous_response_not_found" && told["stream_id"] == "a");

    for (message, expected) in [(&first, vec![png(2)]), (&second, vec![png(3), png(4)])] {
        client.send(message).await;
        assert_eq!(images(&upstream.json().await), expected);
    }
}

#[tokio::test]
async fn a_refusal_that_cannot_be_mended_reaches_the_client() {
    let (mut backend, pixgate) = start(json!({})).await;
    let (mut client, mut upstream) = connect(&mut backend, &pixgate, PATH).await;
    let refusal = json!({"type": "error", "status": 400, "error": {"message": "Error 1210"}});
    let mut told = Vec::new();
    for _ in 0..2 {
        client.send(&create("sighted", [png(1)])).await;
        upstream.json().await;
        upstream.send(&refusal).await;
        told.push(client.json().await == refusal);
    }
    assert_eq!(told, [false, true]);
}
