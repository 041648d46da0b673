//! Access control, the metrics, the JSON log and the inspector's endpoints.

use serde_json::{Value, json};

use crate::support::{
    Answer, Home, KEY, Pixgate, Provider,
    images::{self, damaged, png, svg},
    socket::Socket,
    store::stored_files,
    wait_until,
    wire::{self, Chat, Part, ask},
};

const TOKEN: &str = "made-up-access-token";

#[tokio::test]
async fn on_loopback_foreign_hosts_and_web_pages_are_refused_with_a_hint() {
    let provider = Provider::start().await;
    let access = json!({"allowed_hosts": ["gate.example"], "allowed_origins": ["https://chat.example/"]});
    let pixgate = Pixgate::start(&provider, json!({"access": access})).await;
    let (path, body) = ask(Chat, "sighted", []);
    let post = async |header| pixgate.send(&path, &[header], Some(body.to_string().into())).await;

    for (header, hint) in [
        (("host", "rebound.example:7494"), r#"access.allowed_hosts: ["rebound.example"]"#),
        (("host", "127.0.0.1.rebound.example"), "access.allowed_hosts"),
        (("host", "localhost.rebound.example"), "access.allowed_hosts"),
        (("origin", "https://page.example"), r#"access.allowed_origins: ["https://page.example"]"#),
        (("origin", "http://localhost:3000"), "access.allowed_origins"),
        (("origin", "null"), "access.allowed_origins"),
    ] {
        for answer in [post(header).await, pixgate.send("/_pixgate/requests", &[header], None).await] {
            assert_eq!(answer.status, 403, "{header:?}");
            assert!(answer.json()["error"]["message"].as_str().unwrap().contains(hint), "{}", answer.text());
        }
    }
    assert_eq!(Socket::dial(&pixgate, "/v1/responses", &[("origin", "https://page.example")]).await.err(), Some(403));
    assert!(provider.seen().is_empty() && provider.asked().is_empty());

    let hosts =
        ["localhost:7494", "[::1]:7494", "host.docker.internal:7494", "GATE.example"].map(|host| ("host", host));
    let origins = ["vscode-webview://abc", "app://obsidian.md", "https://chat.example"].map(|app| ("origin", app));
    for header in hosts.into_iter().chain(origins) {
        assert_eq!(post(header).await.status, 200, "{header:?}");
    }
    assert_eq!(pixgate.send("/_pixgate/requests", &[("origin", &pixgate.url())], None).await.status, 200);
}

#[tokio::test]
async fn beyond_loopback_the_inspector_is_closed_without_a_token() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"listen": "0.0.0.0:0"})).await;
    pixgate.forward(&provider, &ask(Chat, "sighted", [png(1)])).await;
    let status = async |path| pixgate.send(path, &[("host", "pixgate:7494")], None).await.status;
    for path in ["/_pixgate/", "/_pixgate/requests/1", "/_pixgate/key/guess/_pixgate/", "/_pixgate/key//_pixgate/"] {
        assert_eq!(status(path).await, 403, "{path}");
    }
    assert_eq!([status("/_pixgate/healthz").await, status("/_pixgate/metrics").await], [200, 200]);
}

#[tokio::test]
async fn a_token_guards_the_proxy_and_the_inspector_and_is_not_forwarded() {
    let provider = Provider::start().await;
    let pixgate =
        Home::new(json!({"upstream": provider.url})).with_variable("PIXGATE_ACCESS_TOKEN", TOKEN).serve().await;
    let (path, body) = ask(Chat, "sighted", []);
    let key = format!("/_pixgate/key/{TOKEN}");
    for (prefix, token, status) in
        [("", "", 403), ("", "wrong", 403), ("/_pixgate/key/wrong", "", 403), ("", TOKEN, 200), (&*key, "", 200)]
    {
        let header = [("x-pixgate-token", token)];
        let proxied = pixgate.send(&format!("{prefix}{path}"), &header, Some(body.to_string().into())).await;
        let page = pixgate.send(&format!("{prefix}/_pixgate/"), &header, None).await;
        assert_eq!((proxied.status, page.status), (status, status), "{prefix} {token}");
    }
    assert_eq!(provider.seen().len(), 2);
    assert!(provider.seen().iter().all(|seen| seen.path == path && seen.header("x-pixgate-token").is_none()));
    assert_eq!(
        [pixgate.get("/_pixgate/healthz").await.status, pixgate.get("/_pixgate/metrics").await.status],
        [200; 2]
    );
    assert!(!pixgate.log().contains(TOKEN));
}

#[tokio::test]
async fn a_request_that_loops_back_is_refused() {
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let other = Home::new(json!({"upstream": format!("http://{address}")})).serve().await;
    let pixgate = Home::new(json!({"listen": address, "upstream": other.url()})).serve().await;
    let answer = pixgate.post(&ask(Chat, "sighted", [svg()])).await;
    assert_eq!((answer.status, &answer.json()["error"]["code"]), (400, &json!("pixgate_loop")));
}

#[tokio::test]
async fn metrics_count_what_happened_and_name_no_model() {
    let (provider, describer) = (Provider::start().await, Provider::describer().await);
    provider.refuse(400, "This model does not support image input", |seen| {
        seen.json()["model"] == "stranger" && !seen.images().is_empty()
    });
    let pixgate = Pixgate::start(&provider, json!({"auxiliary": describer.as_auxiliary()})).await;
    let mixed = ask(Chat, "sighted", [svg(), png(1), damaged()]);
    let requests = [ask(Chat, "sighted", []), mixed.clone(), mixed, ask(Chat, "stranger", [png(1)])];
    let mut bytes_out = 0;
    for request in &requests {
        bytes_out += pixgate.forward(&provider, request).await.body.len();
    }
    let bytes_in: usize = requests.iter().map(|(_, body)| body.to_string().len()).sum();
    pixgate.send("/v1/models", &[("host", "rebound.example")], None).await;

    let metrics = pixgate.get("/_pixgate/metrics").await.text();
    for line in [
        r#"pixgate_requests_total{upstream="upstream",status="200"} 4"#,
        r#"pixgate_requests_total{upstream="",status="403"} 1"#,
        r#"pixgate_images_total{verdict="rasterized"} 2"#,
        r#"pixgate_images_total{verdict="untouched"} 2"#,
        r#"pixgate_images_total{verdict="omitted"} 2"#,
        r#"pixgate_images_total{verdict="described"} 1"#,
        r#"pixgate_images_total{verdict="tiled"} 0"#,
        &format!(r#"pixgate_request_bytes_total{{direction="in"}} {bytes_in}"#),
        &format!(r#"pixgate_request_bytes_total{{direction="out"}} {bytes_out}"#),
        r#"pixgate_recoveries_total{refusal="text_only"} 1"#,
        r#"pixgate_describer_calls_total{outcome="described"} 1"#,
        "pixgate_text_added_seconds_count 1",
        "pixgate_image_added_seconds_count 3",
        "pixgate_worker_kills_total 0",
        "pixgate_store_errors_total 0",
    ] {
        assert!(metrics.lines().any(|own| own == line), "{line}\n{metrics}");
    }
    assert!(!metrics.contains("stranger") && !metrics.contains("sighted"));

    let totals = &pixgate.get("/_pixgate/requests").await.json()["totals"];
    assert_eq!([&totals["requests"], &totals["changed_images"], &totals["recoveries"]], [5, 5, 1]);
    assert_eq!(totals["bytes_saved"], bytes_in as i64 - bytes_out as i64);
}

#[tokio::test]
async fn the_json_log_has_the_figures_as_fields_and_the_readable_one_a_line() {
    let provider = Provider::start().await;
    let model = format!("two\nlines\u{1b}[2J{}", "é".repeat(10_000));
    let request = ask(Chat, &model, [svg(), png(1)]);
    let pixgate = Pixgate::start(&provider, json!({"log_format": "json"})).await;
    let sent = pixgate.forward(&provider, &request).await;
    let lines: Vec<Value> = pixgate.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let line = lines.iter().find(|line| line["images"] == 2).unwrap();
    assert_eq!([&line["changed_images"], &line["status"], &line["bytes_out"]], [1, 200, sent.body.len()]);
    assert_eq!(line["model"], model[..255]);

    let pixgate = Pixgate::start(&provider, json!({})).await;
    pixgate.forward(&provider, &request).await;
    let log = pixgate.log();
    let line = log.lines().find(|line| line.contains("1 untouched, 1 rasterized")).unwrap();
    assert!(line.contains(r"two\nlines") && line.ends_with("; status 200") && !log.contains('\u{1b}'), "{line}");
}

#[tokio::test]
async fn the_inspector_serves_the_report_and_no_prompt_or_key() {
    let (provider, describer) = (Provider::start().await, Provider::describer().await);
    let pixgate = Pixgate::start(&provider, json!({"auxiliary": describer.as_auxiliary()})).await;
    let turn = wire::user(Chat, [Part::from("PRIVATE-PROMPT"), png(1).into()]);
    let (path, body) = wire::request(Chat, "blind", &[turn]);
    let sent = pixgate.forward(&provider, &(format!("{path}?key=PRIVATE-QUERY"), body)).await;

    let report = pixgate.get("/_pixgate/requests/1").await.json();
    assert_eq!([&report["model"], &report["images"][0]["verdict"]], ["blind", "described"]);
    assert_eq!(report["images"][0]["text"], sent.json()["messages"][0]["content"][1]["text"]);
    for page in ["", "requests", "requests/1", "models", "metrics"] {
        let answer = pixgate.get(&format!("/_pixgate/{page}")).await;
        assert_eq!(answer.status, 200);
        assert!(["PRIVATE", KEY, "describer-key"].iter().all(|secret| !answer.text().contains(secret)), "{page}");
        assert!(answer.headers["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
        assert_eq!(answer.headers["x-content-type-options"], "nosniff");
    }
    for missing in ["requests/2", "requests/-1", "requests/1/images/1/original", "requests/1/images/0/sent/0", "../x"] {
        assert_eq!(pixgate.get(&format!("/_pixgate/{missing}")).await.status, 404, "{missing}");
    }
    assert_eq!(pixgate.send("/_pixgate/requests", &[], Some("{}".into())).await.status, 405);
    assert_eq!(pixgate.get("/_pixgate").await.headers["location"], "_pixgate/");
}

#[tokio::test]
async fn the_inspector_shows_the_very_bytes_that_were_sent_and_never_an_svg() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let disguised = wire::Image { mime: "image/png".into(), ..images::svg_of("<script>alert(1)</script>") };
    let long = images::encode(&images::blocks(400, 3000, 1), image::ImageFormat::Png);
    let sent = pixgate.forward(&provider, &ask(Chat, "sighted", [svg(), png(1), long.clone()])).await.images();
    pixgate.forward(&provider, &ask(Chat, "blind", [disguised])).await;
    wait_until(|| stored_files(&pixgate.home, "originals").len() == 4).await;
    let get_image = async |path: &str| -> Answer { pixgate.get(&format!("/_pixgate/requests/{path}")).await };

    for (path, image) in [
        ("1/images/0/sent/0", &sent[0]),
        ("1/images/1/sent/0", &png(1)),
        ("1/images/2/sent/1", &sent[3]),
        ("1/images/2/original", &long),
    ] {
        let answer = get_image(path).await;
        assert!(answer.body == image.file() && answer.headers["content-type"] == image.mime, "{path}");
    }
    let image = pixgate.get("/_pixgate/requests/1").await.json()["images"][0].take();
    for (side, digest) in [("original", &image["handle"]), ("sent/0", &image["rendition"])] {
        let digest = digest.as_str().unwrap();
        assert_eq!(get_image(&format!("1/images/0/{side}?digest={digest}")).await.status, 200);
        assert_eq!(get_image(&format!("1/images/1/{side}?digest={digest}")).await.status, 404);
    }
    for path in ["1/images/0/original", "2/images/0/original"] {
        let answer = get_image(path).await;
        let format = image::guess_format(&answer.body).unwrap();
        assert_eq!(answer.headers["content-type"], format.to_mime_type());
        assert!(image::load_from_memory(&answer.body).unwrap().width() <= 2048, "{path}");
    }
}

#[tokio::test]
async fn the_cut_moves_only_when_a_conversation_drops_more() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"vision": {"replay_recent_images": 2}})).await;
    for (first, images) in [(0, 3), (0, 4), (100, 2), (0, 5), (0, 6)] {
        let turns: Vec<_> = (0..images).flat_map(|index| wire::tool(Chat, "call", [png(first + index)])).collect();
        pixgate.forward(&provider, &wire::request(Chat, "sighted", &turns)).await;
    }
    let overview = pixgate.get("/_pixgate/requests").await.json();
    let moved: Vec<_> =
        overview["requests"].as_array().unwrap().iter().rev().map(|line| line["images"]["cut_moved"] == true).collect();
    assert_eq!(moved, [false, true, false, false, true]);
}

#[tokio::test]
async fn a_browser_at_the_root_is_sent_to_the_inspector_and_a_misspelled_name_gets_a_hint() {
    let pixgate = crate::support::Home::new(json!({})).serve().await;
    let answer = pixgate.send("/", &[("accept", "text/html,*/*")], None).await;
    assert_eq!((answer.status, &answer.headers["location"]), (302, &"/_pixgate/".parse().unwrap()));
    assert_eq!(pixgate.get("/").await.status, 400);
    assert!(pixgate.get("/deepsek/v1/models").await.text().contains("did you mean /deepseek/?"));
}
