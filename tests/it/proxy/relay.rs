//! pixgate as a proxy: what passes, what is dropped, and what happens when either side goes away.

use std::io::{self, Write};

use bytes::Bytes;
use flate2::{Compression, write};
use http_body_util::BodyExt;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{images::*, wire::*, *};

async fn pair() -> (Provider, Pixgate) {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    (provider, pixgate)
}

fn text(request: &(String, serde_json::Value)) -> Bytes {
    request.1.to_string().into()
}

#[tokio::test]
async fn bytes_outside_an_edit_never_change() {
    const ODD: &str = "{ \"z\":1.50, \"n\":123456789012345678901234567890,\n\"s\":\"\\ud83d\\/\",\"e\":1E400,";
    let (provider, pixgate) = pair().await;
    for dialect in Dialect::ALL {
        let spelled = |image| {
            let (path, body) = ask(dialect, "sighted", [png(1), image]);
            (path, format!("{ODD}{}\n", &format!("{body:#}")[1..]))
        };
        let (path, fine) = spelled(png(2));
        pixgate.send(&path, &[], Some(fine.replace('/', "\\/").into())).await;
        assert_eq!(provider.last().body, fine.replace('/', "\\/"));

        let sloppy = Image { text: format!("{}\n", png(2).text), ..png(2) };
        pixgate.send(&path, &[], Some(spelled(sloppy).1.into())).await;
        let squeezed = |body: &[u8]| {
            body.iter().copied().filter(|byte| dialect != Ollama || !byte.is_ascii_whitespace()).collect::<Vec<_>>()
        };
        assert_eq!(squeezed(&provider.last().body), squeezed(fine.as_bytes()), "{dialect}");
    }
}

#[tokio::test]
async fn what_cannot_be_read_is_forwarded_and_logged() {
    let (provider, pixgate) = pair().await;
    for (coding, body, reason) in [
        ("identity", "{\"messages\":[", "not valid JSON"),
        ("gzip", "{\"messages\":[]}", "not compressed as"),
        ("lzma", "{}", "is not gzip"),
    ] {
        pixgate.send("/v1/chat/completions", &[("content-encoding", coding)], Some(body.into())).await;
        assert_eq!(provider.last().body, body);
        assert!(pixgate.log().contains(reason), "{}", pixgate.log());
    }
}

/// A brotli stream of one uncompressed block, which needs no encoder.
fn brotli(plain: &[u8]) -> Vec<u8> {
    let header = (plain.len() as u32 - 1) << 4 | 1 << 20;
    [&header.to_le_bytes()[..3], plain, &[3]].concat()
}

fn packed(plain: &[u8]) -> [(&'static str, Vec<u8>); 5] {
    let fill = |mut encoder: Box<dyn Write + '_>| encoder.write_all(plain).unwrap();
    let (mut gzip, mut zlib, mut raw) = (Vec::new(), Vec::new(), Vec::new());
    fill(Box::new(write::GzEncoder::new(&mut gzip, Compression::fast())));
    fill(Box::new(write::ZlibEncoder::new(&mut zlib, Compression::fast())));
    fill(Box::new(write::DeflateEncoder::new(&mut raw, Compression::fast())));
    [
        ("gzip", gzip),
        ("deflate", zlib),
        ("deflate", raw),
        ("br", brotli(plain)),
        ("zstd", zstd::encode_all(plain, 1).unwrap()),
    ]
}

#[tokio::test]
async fn a_compressed_request_is_rewritten_or_goes_out_as_it_came() {
    let (provider, pixgate) = pair().await;
    for (coding, body) in packed(&text(&ask(Responses, "sighted", [svg()]))) {
        assert_eq!(pixgate.send("/v1/responses", &[("content-encoding", coding)], Some(body.into())).await.status, 200);
        assert_eq!(
            (provider.last().header("content-encoding"), &*provider.last().images()[0].mime),
            (None, "image/png"),
            "{coding}"
        );
    }
    for (coding, body) in packed(&text(&ask(Responses, "sighted", [png(1)]))) {
        pixgate.send("/v1/responses", &[("content-encoding", coding)], Some(body.clone().into())).await;
        assert_eq!((provider.last().header("content-encoding"), &provider.last().body[..]), (Some(coding), &body[..]));
    }
}

#[tokio::test]
async fn a_body_past_the_limit_is_refused_in_the_callers_dialect() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"limits": {"max_request_bytes": 100_000}})).await;
    let large = vec![b' '; 8 << 20];
    for (coding, body) in [("zstd", zstd::encode_all(&large[..], 1).unwrap()), ("identity", large)] {
        let answer = pixgate.send("/v1/messages", &[("content-encoding", coding)], Some(body.into())).await;
        assert_eq!((answer.status, &answer.json()["type"]), (400, &json!("error")));
        assert_eq!(answer.json()["error"]["code"], "pixgate_request_too_large");
        assert!(answer.text().contains("limits.max_request_bytes"));
    }
    assert!(provider.seen().is_empty());
}

#[tokio::test]
async fn end_to_end_headers_pass_and_hop_by_hop_headers_do_not() {
    let (provider, pixgate) = pair().await;
    provider.reply(|_| Reply::bytes(429, "slow down").header("retry-after", "7").header("keep-alive", "timeout=5"));
    let headers =
        [("openai-beta", "x=1"), ("connection", "x-hop"), ("x-hop", "1"), ("proxy-authorization", "Basic eA==")];
    let answer =
        pixgate.send("/v1/responses?a=%2F", &headers, Some(text(&ask(Responses, "sighted", [svg(), png(1)])))).await;
    assert_eq!(
        (answer.status, &*answer.text(), answer.headers["retry-after"].to_str().unwrap()),
        (429, "slow down", "7")
    );
    assert!(!answer.headers.contains_key("keep-alive"));
    assert!(
        answer.headers["x-pixgate-report"]
            .to_str()
            .unwrap()
            .starts_with("images=2, untouched=1, rasterized=1, bytes-in=")
    );

    let seen = provider.last();
    assert_eq!((&*seen.path, seen.header("openai-beta")), ("/v1/responses?a=%2F", Some("x=1")));
    assert_eq!(seen.header("host"), provider.url.strip_prefix("http://"));
    assert_eq!(["x-hop", "connection", "proxy-authorization"].map(|name| seen.header(name)), [None; 3]);
    assert_eq!(pixgate.log().matches("upstream sighted: 1 untouched, 1 rasterized").count(), 1);
}

#[tokio::test]
async fn events_arrive_one_by_one_and_a_break_does_not_look_like_an_end() {
    let (provider, pixgate) = pair().await;
    let (events, reply) = Reply::stream();
    provider.reply(reply.once());
    let mut body =
        pixgate.open("/v1/responses", &[], Some(text(&ask(Responses, "sighted", [svg()])))).await.into_body();
    for event in [": ping\n\n", "data: 1\n\n", "data: 2\n\n"] {
        events.send(Ok(event.into())).await.unwrap();
        assert_eq!(soon(body.frame()).await.unwrap().unwrap().into_data().unwrap(), event);
    }
    events.send(Err(io::ErrorKind::Other.into())).await.unwrap();
    assert!(soon(body.frame()).await.unwrap().is_err());
}

#[tokio::test]
async fn a_client_that_leaves_cancels_the_upstream_before_and_after_the_headers() {
    let (provider, pixgate) = pair().await;
    let (mut release, reply) = Reply::bytes(200, "").held();
    provider.reply(reply.once());
    let mut client = pixgate.connect().await;
    client.write_all(b"POST /v1/responses HTTP/1.1\r\nhost: localhost\r\ncontent-length: 2\r\n\r\n{}").await.unwrap();
    wait_until(|| provider.seen().len() == 1).await;
    drop(client);
    soon(release.closed()).await;

    let (events, reply) = Reply::stream();
    provider.reply(reply.once());
    drop(pixgate.open("/v1/responses", &[], Some("{}".into())).await);
    soon(events.closed()).await;
}

#[tokio::test]
async fn connections_are_reused_and_a_closed_one_costs_no_request() {
    let (provider, pixgate) = pair().await;
    let request = ask(Chat, "sighted", []);
    let mut peers = Vec::new();
    for _ in 0..6 {
        peers.push(pixgate.forward(&provider, &request).await.peer);
    }
    assert!(peers.windows(2).any(|pair| pair[0] == pair[1]), "{peers:?}");
    provider.hang_up();
    pixgate.get("/_pixgate/healthz").await;
    assert!(!peers.contains(&pixgate.forward(&provider, &request).await.peer));
    assert_eq!(provider.take_seen().len(), 7);

    // The upstream may have read this request, so it is not retried.
    let (_release, reply) = Reply::bytes(200, "").held();
    provider.reply(reply.once());
    let hang_up = async {
        wait_until(|| provider.seen().len() == 1).await;
        provider.hang_up();
    };
    assert_eq!((tokio::join!(pixgate.post(&request), hang_up).0.status, provider.seen().len()), (502, 1));
}

#[tokio::test]
async fn the_body_of_a_route_without_images_streams_through() {
    let upstream = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let pixgate = Home::new(json!({"upstream": format!("http://{}", upstream.local_addr().unwrap())})).serve().await;
    let mut client = pixgate.connect().await;
    client
        .write_all(b"POST /v1/files HTTP/1.1\r\nhost: localhost\r\ncontent-length: 999999999999\r\n\r\nthe start")
        .await
        .unwrap();
    let (mut stream, mut got) = (soon(upstream.accept()).await.unwrap().0, Vec::new());
    while !got.ends_with(b"the start") {
        assert_ne!(soon(stream.read_buf(&mut got)).await.unwrap(), 0);
    }
}

#[tokio::test]
async fn every_off_switch_and_a_signature_leave_the_body_alone() {
    let provider = Provider::start().await;
    let settings =
        json!({"upstreams": {"raw": {"url": provider.url, "enabled": false}}, "models": {"raw-*": {"enabled": false}}});
    let pixgate = Pixgate::start(&provider, settings).await;
    let signature = "AWS4-HMAC-SHA256 Credential=MADEUP, Signature=00";
    for (prefix, model, headers) in [
        ("", "m", &[("x-pixgate", "off")][..]),
        ("/raw", "m", &[]),
        ("", "raw-1", &[]),
        ("", "m", &[("authorization", signature)]),
    ] {
        let request = ask(Converse, model, [svg()]);
        pixgate.send(&format!("{prefix}{}", request.0), headers, Some(text(&request))).await;
        assert_eq!((provider.last().body, provider.last().header("x-pixgate")), (text(&request), None));
    }
    assert!(pixgate.log().contains("signed with SigV4"));
}

#[tokio::test]
async fn without_an_upstream_the_key_picks_one_or_nothing_is_sent() {
    let provider = Provider::start().await;
    let pixgate =
        Home::new(json!({"upstreams": {"anthropic": {"url": format!("{}/base", provider.url)}}})).serve().await;
    let refused = pixgate.post(&ask(Anthropic, "sighted", [])).await;
    assert!(refused.status == 400 && refused.text().contains("--upstream") && refused.text().contains("/NAME/"));
    for (path, names_inspector) in [("/", true), ("/v1/models", false)] {
        let text = pixgate.send(path, &[("authorization", "")], None).await.text();
        assert!(["has no key", "Sign in", "--upstream", "/NAME/"].iter().all(|words| text.contains(words)), "{text}");
        assert_eq!(text.contains(&format!("{}/_pixgate/", pixgate.url())), names_inspector, "{text}");
    }
    assert!(provider.seen().is_empty());
    pixgate.send("/v1/messages", &[("authorization", "Bearer sk-ant-made-up")], Some("{}".into())).await;
    assert_eq!(provider.last().path, "/base/v1/messages");
}

#[tokio::test]
async fn a_dead_upstream_is_a_502_and_no_secret_is_logged_or_stored() {
    let pixgate = Home::new(json!({"upstream": "http://127.0.0.1:1/?code=base-secret"})).serve().await;
    let body = request(Chat, "unlisted", &[user(Chat, [Part::from("private words"), svg().into()])]).1;
    let answer = pixgate.post(&("/v1/chat/completions?key=query-secret".to_owned(), body)).await;
    assert!(answer.status == 502 && answer.text().contains("127.0.0.1:1"), "{}", answer.text());

    let shelves = std::fs::read_dir(pixgate.home.path().join("store/v1")).unwrap();
    let files = shelves
        .flat_map(|namespace| std::fs::read_dir(namespace.unwrap().path()).unwrap())
        .filter_map(|file| std::fs::read(file.unwrap().path()).ok());
    let everything = answer.text() + &pixgate.log() + &String::from_utf8_lossy(&files.collect::<Vec<_>>().concat());
    assert!(![KEY, "-secret", "private words"].iter().any(|secret| everything.contains(secret)));
}

#[tokio::test]
async fn a_wrong_key_base_url_or_scheme_gets_a_hint() {
    let (provider, pixgate) = pair().await;
    for (status, hint) in [(401, "key is for this provider"), (404, "needs /v1")] {
        provider.reply(move |_| Reply::error(status, "No."));
        assert_eq!(pixgate.post(&ask(Chat, "sighted", [])).await.status, status);
        assert!(pixgate.log().contains(hint), "{}", pixgate.log());
    }
    let pixgate = Pixgate::start(&provider, json!({"upstream": provider.url.replace("http:", "https:")})).await;
    assert!(pixgate.post(&ask(Chat, "sighted", [])).await.text().contains("try http://"));
}
