//! `pixgate run`, with a shell standing in for the agent and the test sending that agent's requests.

#![cfg(unix)]

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
    process::Stdio,
};

use bytes::Bytes;
use http::{Request, Uri};
use http_body_util::Full;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Child,
};

use crate::support::{
    Home, Provider, images, soon,
    wire::{self, Chat},
};

const SH: &str = "/bin/sh";

/// This agent prints its base URL, and exits when its input ends.
const AGENT: &str = r#"echo "$OPENAI_BASE_URL"; read -r _; exit 7"#;

struct Run {
    process: Child,
    first_line: String,
}

impl Run {
    async fn start(home: &Home, args: &[&str]) -> Self {
        let mut command = home.command(&["run"]);
        // With its own process group, pixgate is not in any terminal's foreground.
        command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut process = command.spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines();
        let first_line = soon(lines.next_line()).await.unwrap().expect("the agent did not start");
        Self { process, first_line }
    }

    /// Returns the exit code, and what pixgate printed.
    async fn finish(mut self) -> (i32, String) {
        drop(self.process.stdin.take());
        let output = soon(self.process.wait_with_output()).await.unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
    }
}

/// Sends a BMP as an OpenAI SDK would, with a key that is recognisably OpenAI's, and returns the status.
async fn ask(base_url: &str) -> u16 {
    let body = Bytes::from(wire::ask(Chat, "sighted", [images::bmp()]).1.to_string());
    post(&format!("{base_url}/chat/completions"), "sk-proj-1", body).await
}

async fn post(url: &str, key: &str, body: Bytes) -> u16 {
    let request = Request::post(url).header("authorization", format!("Bearer {key}"));
    let client = Client::builder(TokioExecutor::new()).build_http();
    soon(client.request(request.body(Full::new(body)).unwrap())).await.unwrap().status().as_u16()
}

fn origin(url: &str) -> String {
    format!("http://{}", url.parse::<Uri>().unwrap().authority().unwrap())
}

fn is_private(path: &Path) -> bool {
    fs::metadata(path).unwrap().permissions().mode() & 0o077 == 0
}

#[tokio::test]
async fn the_agents_requests_are_rewritten_and_the_log_stays_off_its_terminal() {
    let provider = Provider::start().await;
    let home = Home::new(json!({"upstreams": {"openai": {"url": provider.url}}}));
    let run = Run::start(&home, &["--", SH, "-c", AGENT]).await;
    assert_eq!(ask(&run.first_line).await, 200);
    assert_eq!(provider.last().images()[0].mime, "image/png");

    let inspector = format!("{}/_pixgate/", origin(&run.first_line));
    let (code, printed) = run.finish().await;
    let [address, summary] = printed.lines().collect::<Vec<_>>()[..] else { panic!("{printed}") };
    assert_eq!(code, 7);
    assert_eq!(address, format!("pixgate: the inspector is at {inspector}"));
    assert!(summary.starts_with("pixgate: 1 request, 1 changed (1 attachment, "), "{printed}");
    let log = Path::new(printed.split_once("; log: ").unwrap().1.trim_end());
    assert!(is_private(log) && fs::read_to_string(log).unwrap().contains("sighted"));
}

#[cfg(feature = "pdf")]
#[tokio::test]
async fn the_summary_names_each_loss_and_what_was_billed() {
    use crate::support::{
        Reply,
        documents::{SCAN, pdf},
    };

    let provider = Provider::start().await;
    let mut descriptions = 0;
    provider.reply(move |seen| {
        descriptions += u32::from(seen.json()["model"] == "eye");
        if seen.json()["model"] == "eye" && descriptions > 1 {
            Reply::error(429, "Slow down")
        } else {
            Reply::strict(seen)
        }
    });
    let home = Home::new(json!({
        "upstreams": {"openai": {"url": provider.url, "profile": "deepseek"}},
        "auxiliary": {"vision": {"model": "eye"}},
        "documents": {"max_page_images": 1},
    }));
    let run = Run::start(&home, &["--", SH, "-c", AGENT]).await;
    let scan = json!({"type": "file", "file": {"filename": "tax\u{1b}.pdf", "file_data": pdf(&[SCAN; 5]).url()}});
    for (_, body) in [
        wire::request(Chat, "sighted", &[json!({"role": "user", "content": [scan]})]),
        wire::ask(Chat, "blind", [images::png(1)]),
        wire::ask(Chat, "blind", [images::png(2)]),
    ] {
        let url = format!("{}/chat/completions", run.first_line);
        assert_eq!(post(&url, "sk-proj-1", body.to_string().into()).await, 200);
    }

    let printed = run.finish().await.1;
    let [_, scan, image, billed, overview] = printed.lines().collect::<Vec<_>>()[..] else { panic!("{printed}") };
    assert_eq!(
        scan,
        r#"pixgate: lost: "tax\u{1b}.pdf". The model did not get pages 2-5 of 5. To send more, raise documents.max_page_images."#
    );
    assert!(image.starts_with("pixgate: lost: img_") && image.contains("it answered 429"), "{image}");
    assert_eq!(billed, "pixgate: billed to the agent's key: 1 description");
    assert!(overview.contains(", 2 attachments lost in whole or in part"), "{overview}");
}

#[tokio::test]
async fn the_summary_says_when_a_later_turn_made_up_for_a_loss() {
    let (provider, describer) = (Provider::start().await, Provider::describer().await);
    let settings = json!({"upstreams": {"openai": {"url": provider.url}}});
    let home = Home::new(settings.clone());
    let run = Run::start(&home, &["--", SH, "-c", AGENT]).await;
    let url = format!("{}/chat/completions", run.first_line);
    let body = Bytes::from(wire::ask(Chat, "blind", [images::png(1)]).1.to_string());
    post(&url, "sk-proj-1", body.clone()).await;
    home.configure(json!({"upstreams": settings["upstreams"], "auxiliary": describer.as_auxiliary()}));
    soon(async {
        while !provider.last().prose().contains("DESCRIBED") {
            post(&url, "sk-proj-1", body.clone()).await;
        }
    })
    .await;
    let printed = run.finish().await.1;
    assert!(printed.contains("pixgate: lost until a later turn: img_"), "{printed}");
    assert!(printed.contains("pixgate: billed to the key in `auxiliary`: 1 description\n"), "{printed}");
}

#[tokio::test]
async fn the_summary_counts_failures_and_gives_the_last_cause() {
    let provider = Provider::start().await;
    provider.refuse(401, "PRIVATE-WORDS", |_| true);
    let home = Home::new(json!({"upstreams": {"openai": {"url": provider.url}}}));
    let run = Run::start(&home, &["--", SH, "-c", AGENT]).await;
    assert_eq!([ask(&run.first_line).await, ask(&run.first_line).await], [401; 2]);
    let printed = run.finish().await.1;
    assert!(printed.contains("2 requests, 2 failed (the last: ") && !printed.contains("PRIVATE"), "{printed}");
}

#[tokio::test]
async fn the_summary_and_the_log_tell_how_to_get_an_image_that_the_agent_withheld() {
    let provider = Provider::start().await;
    let home = Home::new(json!({}));
    let run = Run::start(&home, &["--upstream", &provider.url, "--", SH, "-c", AGENT]).await;
    let words = r#"ERROR: Cannot read "a.png" (this model does not support image input). Inform the user."#;
    let body = Bytes::from(wire::request(Chat, "blind", &[wire::user(Chat, [words])]).1.to_string());
    for _ in 0..2 {
        assert_eq!(post(&format!("{}/chat/completions", run.first_line), "", body.clone()).await, 200);
    }
    let printed = run.finish().await.1;
    let log = fs::read_to_string(printed.split_once("; log: ").unwrap().1.trim_end()).unwrap();
    assert_eq!([printed, log].map(|text| text.matches("modalities.input").count()), [1, 1]);
}

#[tokio::test]
async fn the_users_base_url_gets_the_key_and_no_other_host_does() {
    let (own, other) = (Provider::start().await, Provider::start().await);
    let home = Home::new(json!({"upstream": other.url, "upstreams": {"openai": {"url": other.url}}}));
    let home = home.with_variable("OPENAI_BASE_URL", &format!("{}/gateway/v4", own.url));
    let run = Run::start(&home, &[SH, "-c", AGENT]).await;
    assert_eq!(ask(&run.first_line).await, 200);
    assert_eq!(own.last().path, "/gateway/v4/chat/completions");
    assert_eq!(ask(&format!("{}/v1", origin(&run.first_line))).await, 400);
    assert!(other.seen().is_empty() && other.asked().is_empty());
}

#[tokio::test]
async fn a_named_provider_gets_its_own_key_and_route_and_never_the_agents_login() {
    let provider = Provider::start().await;
    let home = Home::new(json!({"upstreams": {"deepseek": {"url": provider.url}}}));
    symlink(SH, home.path().join("claude")).unwrap();
    let args = [
        "--upstream",
        "deepseek",
        "--",
        "./claude",
        "-c",
        r#"echo "$ANTHROPIC_BASE_URL $ANTHROPIC_AUTH_TOKEN"; read -r _"#,
    ];
    assert!(home.complaint(&[&["run"], &args[..]].concat()).await.contains("set DEEPSEEK_API_KEY"));

    let run = Run::start(&home.clone().with_variable("DEEPSEEK_API_KEY", "sk-deepseek"), &args).await;
    let (base_url, stand_in) = run.first_line.split_once(' ').unwrap();
    let url = format!("{base_url}/v1/messages");
    assert_eq!(post(&url, "sk-ant-oat01-login", Bytes::from("{}")).await, 400);
    assert!(provider.seen().is_empty() && !stand_in.contains("sk-deepseek"));
    assert_eq!(post(&url, stand_in, Bytes::from("{}")).await, 200);
    let seen = provider.last();
    assert_eq!((&*seen.path, seen.header("authorization")), ("/anthropic/v1/messages", Some("Bearer sk-deepseek")));
}

#[tokio::test]
async fn a_key_of_unknown_origin_does_not_go_to_the_default_provider() {
    // If the request were let through, it would end at this closed port.
    let home = Home::new(json!({})).with_variable("HTTPS_PROXY", "http://127.0.0.1:1");
    let run = Run::start(&home, &["--", SH, "-c", AGENT]).await;
    assert_eq!(post(&format!("{}/chat/completions", run.first_line), "sk-whose", Bytes::from("{}")).await, 400);
    let printed = run.finish().await.1;
    assert!(printed.contains("not recognisably openai's") && !printed.contains("sk-whose"), "{printed}");
    assert!(printed.contains("`pixgate run --upstream NAME`"), "{printed}");
}

#[tokio::test]
async fn a_nested_run_passes_through_the_outer_one_and_its_token() {
    let provider = Provider::start().await;
    let home = Home::new(json!({"access": {"token": "lasting-token"}}));
    let pixgate = env!("CARGO_BIN_EXE_pixgate");
    let run = Run::start(&home, &["--upstream", &provider.url, "--", pixgate, "run", "--", SH, "-c", AGENT]).await;
    let (front, token_and_route) = run.first_line.split_once("/_pixgate/key/").unwrap();
    let (token, route) = token_and_route.split_once('/').unwrap();
    assert_ne!(token, "lasting-token");
    assert_eq!(ask(&format!("{front}/{route}")).await, 403);
    assert_eq!(ask(&run.first_line).await, 200);
    assert_eq!(provider.last().path, "/v1/chat/completions");

    let (code, printed) = run.finish().await;
    assert!(code == 7 && printed.contains(", 1 changed (") && printed.contains(", none changed"), "{printed}");
}

#[tokio::test]
async fn codex_needs_no_token_on_its_command_line_and_the_inspector_still_does() {
    let provider = Provider::start().await;
    let home = Home::new(json!({"access": {"token": "lasting-token"}}));
    let home = home.with_program("codex", r#"echo "$2"; read -r _"#);
    let run = Run::start(&home, &["--upstream", &provider.url, "--", "codex"]).await;
    let base_url = run.first_line.split('"').nth(1).unwrap();
    assert!(!base_url.contains("/key/"), "{base_url}");
    assert_eq!(ask(base_url).await, 200);
    assert_eq!(post(&format!("{}/_pixgate/requests", origin(base_url)), "", Bytes::new()).await, 403);
}

#[tokio::test]
async fn the_summary_counts_the_model_calls_that_pixgate_refused_and_no_other_request() {
    let provider = Provider::start().await;
    let home = Home::new(json!({"upstreams": {"openai": {"url": provider.url}}}));
    for (refused, expected) in
        [(0, "1 request, but no turn of a conversation"), (2, "2 requests, 2 failed (the last: ")]
    {
        let run = Run::start(&home, &["--", SH, "-c", AGENT]).await;
        post(&format!("{}/embeddings", run.first_line), "sk-proj-1", Bytes::from("{}")).await;
        for _ in 0..refused {
            assert_eq!(post(&format!("{}/v1/responses", origin(&run.first_line)), "sk-whose", Bytes::new()).await, 400);
        }
        let printed = run.finish().await.1;
        assert!(printed.contains(expected), "{printed}");
    }
}

#[tokio::test]
async fn the_summary_says_that_a_websocket_was_refused_for_lack_of_a_key() {
    let home = Home::new(json!({}));
    let run = Run::start(&home, &["--", SH, "-c", AGENT]).await;
    let handshake = Request::get(format!("{}/backend-api/codex/responses", origin(&run.first_line)));
    let handshake = handshake.header("connection", "upgrade").header("upgrade", "websocket");
    let client = Client::builder(TokioExecutor::new()).build_http();
    assert_eq!(soon(client.request(handshake.body(Full::new(Bytes::new())).unwrap())).await.unwrap().status(), 400);
    let printed = run.finish().await.1;
    assert!(printed.contains("pixgate: 1 request, 1 failed (the last: the request has no key"), "{printed}");
}

#[tokio::test]
async fn the_summary_says_that_refused_probes_were_not_billed() {
    let provider = Provider::start().await;
    provider.refuse(400, "No", |_| true);
    let home = Home::new(json!({"upstreams": {"openai": {"url": provider.url}}}));
    let run = Run::start(&home, &["--", SH, "-c", AGENT]).await;
    assert_eq!(ask(&run.first_line).await, 400);
    let printed = run.finish().await.1;
    assert!(printed.contains("pixgate: not billed (refused, unanswered or without a key): 1 probe\n"), "{printed}");
}

#[tokio::test]
async fn signals_reach_the_agent_and_its_exit_code_comes_back() {
    let home = Home::new(json!({}));
    let agent = "trap 'exit 3' INT; trap 'exit 4' TERM; echo ready; while kill -0 $PPID; do sleep 0.05; done";
    for (signal, expected) in [(Signal::INT, 3), (Signal::TERM, 4), (Signal::HUP, 129)] {
        let run = Run::start(&home, &["--", SH, "-c", agent]).await;
        kill_process(Pid::from_raw(run.process.id().unwrap().cast_signed()).unwrap(), signal).unwrap();
        let (code, printed) = run.finish().await;
        assert_eq!(code, expected);
        assert!(printed.contains("warning: no request came through"), "{printed}");
        assert!(printed.contains("go before the agent's name"), "{printed}");
    }
}

#[tokio::test]
async fn a_known_agents_files_are_private_and_last_only_for_the_run() {
    let home = Home::new(json!({"store": "relative"}));
    symlink(SH, home.path().join("pi")).unwrap();
    // pi is given `--extension FILE` last, which a shell takes for $0 and $1.
    let run = Run::start(&home, &["--mcp", "--", "./pi", "-c", r#"echo "$PIXGATE_STORE|$1"; read -r _"#]).await;
    let line = run.first_line.clone();
    let (store, extension) = line.split_once('|').map(|(store, file)| (Path::new(store), Path::new(file))).unwrap();
    assert_eq!(store, home.path().canonicalize().unwrap().join("relative"));
    // The extension holds its settings as a string of JSON.
    let server = json!(["mcp", "--config", home.config()]).to_string().replace('"', "\\\"");
    assert!(is_private(extension.parent().unwrap()) && fs::read_to_string(extension).unwrap().contains(&server));
    run.finish().await;
    assert!(!extension.exists());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_config_that_was_broken_during_the_run_is_reported_at_its_end() {
    let home = Home::new(json!({}));
    let run = Run::start(&home, &["--", SH, "-c", AGENT]).await;
    home.configure(json!({"vision": {"max_tile": 1}}));
    let log = home.path().join(".local/state/pixgate/run.log");
    crate::support::wait_until(|| fs::read_to_string(&log).unwrap().contains("not reloaded")).await;
    assert!(run.finish().await.1.contains("did you mean max_tiles?"));
}

#[tokio::test]
async fn what_cannot_run_is_named() {
    let home = Home::new(json!({"store": "memory"}));
    assert!(home.complaint(&["claude", "--print"]).await.contains("pixgate run -- claude"));
    let output = home.run(&["run", "--", "no-such-agent"]).await;
    assert_eq!(output.status.code(), Some(127));
    assert!(String::from_utf8_lossy(&output.stderr).contains("no-such-agent"));
    assert!(home.complaint(&["run", "--mcp", "--", SH]).await.contains("--mcp needs a store"));
}
