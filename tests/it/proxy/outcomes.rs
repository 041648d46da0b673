//! What the inspector, the log and the metrics say of requests that did not simply succeed.

use std::{
    io::{self, Write},
    net::TcpListener,
    sync::Mutex,
    time::Duration,
};

use flate2::{Compression, write::GzEncoder};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, time::sleep};

use crate::support::{
    Home, KEY, Pixgate, Provider, Reply,
    images::{png, svg},
    soon, wait_until,
    wire::{Chat, Responses, ask},
};

/// Waits until the inspector's overview meets `condition`, since a record is completed after its response is sent.
async fn overview_when(pixgate: &Pixgate, condition: impl Fn(&Value) -> bool) -> Value {
    soon(async {
        loop {
            let overview = pixgate.get("/_pixgate/requests").await.json();
            if condition(&overview) {
                return overview;
            }
            sleep(Duration::from_millis(20)).await;
        }
    })
    .await
}

#[tokio::test]
async fn the_providers_words_reach_only_the_inspector_and_without_the_key() {
    let provider = Provider::start().await;
    provider.reply(|_| Reply::error(401, &format!("PRIVATE-WORDS {KEY} {}", png(1).url())));
    let pixgate = Home::new(json!({"upstream": provider.url})).with_variable("RUST_LOG", "debug").serve().await;
    assert_eq!(pixgate.post(&ask(Chat, "sighted", [])).await.status, 401);

    overview_when(&pixgate, |overview| overview["totals"]["failed_requests"] == 1).await;
    let details = pixgate.get("/_pixgate/requests/1").await.json();
    let message = details["request"]["provider_message"].as_str().unwrap();
    assert!(message.starts_with("PRIVATE-WORDS") && !message.contains(KEY) && !message.contains("iVBOR"), "{message}");
    assert!(details["upstream_url"].as_str().unwrap().starts_with(&provider.url));
    wait_until(|| pixgate.log().contains("#1 upstream sighted: status 401")).await;
    assert!(!pixgate.log().contains("PRIVATE-WORDS"));
}

#[tokio::test]
async fn a_request_that_reached_nobody_has_a_cause_and_saves_nothing() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let pixgate = Home::new(json!({"upstream": format!("http://{closed}")})).serve().await;
    assert_eq!(pixgate.post(&ask(Chat, "sighted", [svg()])).await.status, 502);

    let overview = overview_when(&pixgate, |overview| overview["totals"]["failed_requests"] == 1).await;
    let (totals, line) = (&overview["totals"], &overview["requests"][0]);
    assert_eq!([&totals["bytes_saved"], &totals["tokens_saved"], &totals["changed_attachments"]], [0; 3]);
    assert_eq!(line["outcome"], "proxy_error");
    assert_eq!(pixgate.get("/_pixgate/requests/1").await.json()["request"]["is_unsent"], true);
    assert!(line["cause"].as_str().unwrap().contains(&closed.to_string()), "{line}");
}

#[tokio::test]
async fn streams_that_are_refused_are_failures_whatever_their_status() {
    let provider = Provider::start().await;
    let failed = json!({"type": "response.failed", "response": {"error": {"code": "invalid_value", "message": "No."}}});
    provider.reply(move |_| Reply::events(&[json!({"type": "response.created"}), failed.clone()]));
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let (path, mut body) = ask(Responses, "sighted", [png(1)]);
    body["stream"] = json!(true);
    for _ in 0..4 {
        assert_eq!(pixgate.post(&(path.clone(), body.clone())).await.status, 200);
    }

    let overview = overview_when(&pixgate, |overview| overview["totals"]["requests"] == 4).await;
    assert_eq!([&overview["totals"]["failed_requests"], &overview["totals"]["recoveries"]], [4, 0]);
    let metrics = pixgate.get("/_pixgate/metrics").await.text();
    assert!(metrics.contains(r#"pixgate_outcomes_total{outcome="refused"} 4"#), "{metrics}");
}

#[tokio::test]
async fn an_error_or_a_login_page_behind_a_good_status_is_called_what_it_is() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    for (id, images) in [(1, vec![]), (3, vec![png(1)])] {
        let request = ask(Chat, "sighted", images);
        provider.reply(|_| Reply::error(200, "Error 1210"));
        pixgate.post(&request).await;
        provider.reply(|_| Reply::bytes(200, "<!DOCTYPE html><h1>Sign in</h1>").header("content-type", "text/html"));
        assert_eq!(pixgate.post(&request).await.text(), "<!DOCTYPE html><h1>Sign in</h1>");

        let overview = overview_when(&pixgate, |overview| overview["totals"]["failed_requests"] == id + 1).await;
        assert!(overview["requests"][0]["cause"].as_str().unwrap().contains("a web page"), "{overview}");
        let error = pixgate.get(&format!("/_pixgate/requests/{id}")).await.text();
        assert!(error.contains("an error inside its response") && !error.contains("status 400"), "{error}");
    }
}

#[tokio::test]
async fn an_answer_that_breaks_off_is_a_failure() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let token = "data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\n";
    let mut failed = 0;
    for images in [vec![], vec![png(1)]] {
        for (end, outcome) in [
            (Ok("data: [DONE]\n\n".into()), "answered"),
            (Ok("data: {\"error\":{\"message\":\"Overloaded\"}}\n\n".into()), "broke_off"),
            (Err(io::Error::other("cut")), "broke_off"),
        ] {
            let (chunks, stream) = Reply::stream();
            provider.reply(stream.once());
            chunks.send(Ok(token.into())).await.unwrap();
            let (path, body) = ask(Chat, "sighted", images.clone());
            let mut answer = pixgate.open(&path, &[], Some(body.to_string().into())).await.into_body();
            answer.frame().await.unwrap().unwrap();
            chunks.send(end).await.unwrap();
            drop(chunks);
            let _ = answer.collect().await;

            failed += u64::from(outcome == "broke_off");
            let overview = pixgate.get("/_pixgate/requests").await.json();
            assert_eq!(overview["requests"][0]["outcome"], outcome);
            assert_eq!(overview["totals"]["failed_requests"], failed);
        }
    }
    assert_eq!(pixgate.get("/_pixgate/requests/5").await.json()["request"]["provider_message"], "Overloaded");
    assert!(pixgate.get("/_pixgate/metrics").await.text().contains("pixgate_broken_answers_total 4"));
    wait_until(|| pixgate.log().contains("#3 upstream sighted: the answer broke off: the connection")).await;
}

#[tokio::test]
async fn an_error_after_output_is_found_in_a_compressed_stream() {
    let provider = Provider::start().await;
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(b"data: {\"type\":\"content_block_start\"}\n\nevent: error\ndata: Overloaded\n\n").unwrap();
    let stream = encoder.finish().unwrap();
    provider.reply(Reply::bytes(200, stream.clone()).header("content-encoding", "gzip").once());
    let pixgate = Pixgate::start(&provider, json!({})).await;
    assert_eq!(pixgate.post(&ask(Chat, "sighted", [])).await.body, stream);
    assert_eq!(pixgate.get("/_pixgate/requests").await.json()["requests"][0]["outcome"], "broke_off");
}

#[tokio::test]
async fn an_open_request_shows_what_it_is_waiting_for() {
    let (provider, describer) = (Provider::start().await, Provider::start().await);
    let (list, listing) = Reply::json(200, &json!({"data": []})).held();
    let listing = Mutex::new(Some(listing));
    provider.route("/v1/models", move || listing.lock().unwrap().take().unwrap_or_else(|| Reply::bytes(404, "")));
    let (describe, description) = Reply::json(200, &json!({"choices": [{"message": {"content": "A"}}]})).held();
    describer.reply(description.once());
    let (answer, reply) = Reply::json(200, &json!({"choices": [{"message": {"content": "B"}}]})).held();
    provider.reply(reply.once());
    let settings = json!({"auxiliary": describer.as_auxiliary(), "models": {"new": {"supports_vision": false}}});
    let pixgate = Pixgate::start(&provider, settings).await;

    let watch = async {
        for (stage, release) in [("asking_about_model", list), ("describing", describe), ("sending", answer)] {
            let overview = overview_when(&pixgate, |overview| overview["requests"][0]["stage"] == stage).await;
            assert_ne!(overview["requests"][0]["content"], "unreadable");
            drop(release);
        }
    };
    let request = ask(Chat, "new", [png(1)]);
    assert_eq!(tokio::join!(pixgate.post(&request), watch).0.status, 200);
    let details = pixgate.get("/_pixgate/requests/1").await.json();
    assert_eq!(details["request"]["own_calls"]["configured_key"]["descriptions"], 1);
}

#[tokio::test]
async fn a_request_is_listed_while_it_waits_and_logged_when_its_client_leaves() {
    let provider = Provider::start().await;
    let (_release, held) = Reply::bytes(200, "").held();
    provider.reply(held.once());
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let (path, body) = ask(Chat, "sighted", []);
    let body = body.to_string();
    let mut client = pixgate.connect().await;
    let request = format!("POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    client.write_all(request.as_bytes()).await.unwrap();
    wait_until(|| provider.seen().len() == 1).await;
    assert_eq!(pixgate.get("/_pixgate/requests").await.json()["requests"][0]["outcome"], "waiting");

    drop(client);
    let overview = overview_when(&pixgate, |overview| overview["requests"][0]["outcome"] == "client_left").await;
    assert_eq!(overview["totals"]["requests"], 1);
    wait_until(|| pixgate.log().contains("status 499 (the client left before the model answered)")).await;
}

#[tokio::test]
async fn a_request_that_turns_pixgate_off_is_not_said_to_have_no_attachments() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let (path, body) = ask(Chat, "sighted", [svg()]);
    pixgate.send(&path, &[("x-pixgate", "off")], Some(body.to_string().into())).await;
    assert_eq!(pixgate.get("/_pixgate/requests").await.json()["requests"][0]["content"], "turned_off");
}

#[tokio::test]
async fn a_browsers_request_for_an_icon_is_not_forwarded() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    assert_eq!(pixgate.send("/favicon.ico", &[("accept", "image/avif,image/*")], None).await.status, 204);
    assert!(provider.asked().is_empty());
}
