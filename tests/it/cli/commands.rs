//! The command line.

use std::fs;

use serde_json::json;

use crate::support::{images::*, wire::*, *};

#[tokio::test]
async fn rewrite_prints_what_serve_sends_however_the_file_was_saved() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let request = ask(Anthropic, "sighted", [svg(), damaged()]);
    let sent = pixgate.forward(&provider, &request).await.body;
    let asked_by_serve = provider.asked().len();
    let utf16: Vec<_> = format!("\u{feff}{}", request.1).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [request.1.to_string().into_bytes(), utf16] {
        fs::write(pixgate.home.path().join("request.json"), saved).unwrap();
        let output = pixgate.home.run(&["rewrite", "request.json"]).await;
        let report = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.stdout == sent
                && report.contains("rasterized -> image/png")
                && report.contains("omitted (the file is damaged"),
            "{report}"
        );
    }
    let report: serde_json::Value =
        serde_json::from_slice(&pixgate.home.run(&["rewrite", "--json", "request.json"]).await.stderr).unwrap();
    assert_eq!((&report["dialect"], &report["images"][1]["verdict"]), (&json!("anthropic"), &json!("omitted")));
    assert_eq!(provider.asked().len(), asked_by_serve);
}

#[tokio::test]
async fn ordinary_mistakes_say_what_to_do() {
    let pixgate = Home::new(json!({})).serve().await;
    let home = &pixgate.home;
    fs::write(home.path().join("cut.json"), "{\n\"messages\": [").unwrap();
    fs::write(home.path().join("other.json"), "{}").unwrap();
    let taken = format!("127.0.0.1:{}", pixgate.port);
    for (args, expected) in [
        (&["--listen", &taken][..], "is in use, perhaps by another pixgate"),
        (&["serve", "--listen", "74940"], "--listen: expected a port, or an address and a port"),
        (&["serve", "--upstream", "olama"], "did you mean ollama?"),
        (&["serve", "--upstream", "1", "--profile", "lama.cpp"], "--profile: there is no such profile"),
        (&["models", "gpt-4o", "--upstream", "htp://a"], "--upstream: expected a URL that starts with http"),
        (&["serve", "--config", "absent.yaml"], "cannot read the config absent.yaml"),
        (&["rewrite", "cut.json"], "not valid JSON at byte 15, on line 2"),
        (&["rewrite", "other.json"], "no request body"),
        (&["doctor", "model"], "name its upstream with --upstream"),
    ] {
        let complaint = home.complaint(args).await;
        assert!(complaint.contains(expected), "{complaint}");
    }
    assert!(pixgate.log().contains(&format!("OPENAI_BASE_URL={}/v1", pixgate.url())));
    assert!(pixgate.log().contains(&format!("openai_base_url = \"{}/backend-api/codex\"", pixgate.url())));
    assert!(pixgate.log().contains(&format!("Config: {}", home.config().display())));
}

#[tokio::test]
async fn rewrite_takes_a_profile_and_writes_its_body_even_if_nobody_reads_the_report() {
    let home = Home::new(json!({}));
    let webp = encode(&blocks(64, 64, 1), image::ImageFormat::WebP);
    fs::write(home.path().join("request.json"), ask(Chat, "sighted", [webp]).1.to_string()).unwrap();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = home.command(&["rewrite", "--profile", "llama.cpp", "request.json"]);
    let process = command.stdout(std::process::Stdio::piped()).stderr(writer).spawn().unwrap();
    let output = soon(process.wait_with_output()).await.unwrap();
    assert_eq!(images(&serde_json::from_slice(&output.stdout).unwrap())[0].mime, "image/png");
}

#[tokio::test]
async fn models_gives_each_upstream_its_own_verdict() {
    let provider = Provider::start().await;
    let address = format!("127.0.0.1:{}", provider.port);
    let pixgate = Home::new(json!({"upstreams": {"mine": {"url": address}}})).serve().await;
    provider.refuse(400, "This model is text-only", |seen| !seen.images().is_empty());
    let (path, body) = ask(Chat, "gpt-4o", [png(1)]);
    pixgate.forward(&provider, &(format!("/mine{path}"), body)).await;

    let verdicts = async |args: &[&str]| {
        let output = pixgate.home.stdout(&[&["models", "gpt-4o"], args].concat()).await;
        output.lines().filter(|line| !line.starts_with(' ')).map(str::to_owned).collect::<Vec<_>>()
    };
    let learned = format!("gpt-4o at {}: text-only (learned from the upstream's answers)", provider.url);
    let elsewhere = "gpt-4o at any other upstream: sees images (from the models.dev catalogue)";
    assert_eq!(verdicts(&[]).await, [&learned, elsewhere]);
    assert_eq!(verdicts(&["--upstream", "mine"]).await, [learned]);
}

#[tokio::test]
async fn models_names_the_upstreams_at_which_the_catalogue_says_otherwise() {
    let output = Home::new(json!({})).stdout(&["models", "gpt-oss-120b"]).await;
    let [listed, elsewhere] = output.lines().collect::<Vec<_>>()[..] else { panic!("{output}") };
    assert!(listed.contains("groq") && listed.ends_with(": text-only (from the models.dev catalogue)"), "{output}");
    assert_eq!(elsewhere, "gpt-oss-120b at any other upstream: is sent images (unknown whether it sees them)");
}

#[tokio::test]
async fn doctor_notes_each_key_that_is_not_set() {
    let provider = Provider::start().await;
    let auxiliary = json!({"vision": {"api_key_env": "EYE_KEY"}});
    let home = Home::new(json!({"upstreams": {"deepseek": {"url": provider.url}}, "auxiliary": auxiliary}));
    let notes = async |home: &Home| {
        let findings = home.stdout(&["doctor", "--upstream", "deepseek"]).await;
        findings
            .lines()
            .filter_map(|line| Some(line.strip_prefix("note key")?.split_whitespace().next()?.to_owned()))
            .collect::<Vec<_>>()
    };
    assert_eq!(notes(&home).await, ["DEEPSEEK_API_KEY", "auxiliary.vision.api_key_env"]);
    assert_eq!(notes(&home.with_variable("DEEPSEEK_API_KEY", "k").with_variable("EYE_KEY", "k")).await, [""; 0]);
}

#[tokio::test]
async fn attach_names_the_recording_that_it_could_not_prepare() {
    let home = Home::new(json!({}));
    fs::write(home.path().join("bug.mp4"), b"\0\0\0\x18ftypisom\0\0\0\0isommp42").unwrap();
    let printed = String::from_utf8(home.run(&["attach", "bug.mp4"]).await.stderr).unwrap();
    assert!(
        printed.contains("pixgate: bug.mp4: could not prepare the recording: ffmpeg is not installed\n"),
        "{printed}"
    );
}

#[tokio::test]
async fn doctor_blames_no_describer_for_a_slow_model() {
    let provider = Provider::start().await;
    let (_release, held) = Reply::error(500, "late").held();
    provider.reply(held.once());
    let output = Home::new(json!({"upstream": provider.url})).run(&["doctor", "gpt-4o", "--timeout", "0.2"]).await;
    let findings = String::from_utf8(output.stdout).unwrap();
    assert!(findings.contains("--timeout gives it longer") && !findings.contains("vision.timeout"), "{findings}");
}

#[tokio::test]
async fn a_base_url_works_with_and_without_its_version() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"upstream": format!("{}/v1", provider.url)})).await;
    for (path, expected) in [
        ("/v1/chat/completions", "/v1/chat/completions"),
        ("/chat/completions", "/v1/chat/completions"),
        // An Anthropic SDK that was given a base URL with /v1.
        ("/v1/v1/messages", "/v1/messages"),
    ] {
        assert_eq!(pixgate.forward(&provider, &(path.to_owned(), json!({}))).await.path, expected);
    }
}

#[tokio::test]
async fn models_shows_a_verdict_with_its_source_and_forgets_lessons() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let models = async |args: &[&str]| pixgate.home.stdout(&[&["models"], args].concat()).await;
    provider.refuse(400, "This model is text-only", |seen| !seen.images().is_empty());
    pixgate.forward(&provider, &ask(Chat, "gpt-4o", [png(1)])).await;

    assert!(models(&["blind"]).await.contains("text-only (set in the config)"));
    assert!(models(&["new"]).await.contains("is sent images (unknown"));
    assert!(
        models(&[]).await.starts_with(&format!("gpt-4o at {}: learned: text-only; checked again in ", provider.url))
    );
    assert_eq!(models(&["forget", "gpt-4o"]).await, "Forgot 1 lesson(s).\n");
    assert!(models(&["gpt-4o"]).await.contains("sees images (from the models.dev catalogue)"));

    provider.route("/api.json", || {
        Reply::json(200, &json!({"openai": {"models": {"gpt-new": {"modalities": {"input": ["text"]}}}}}))
    });
    assert_eq!(
        models(&["refresh", "--from", &format!("{}/api.json", provider.url)]).await,
        "The catalogue has 1 entries.\n"
    );
    assert!(models(&["gpt-new"]).await.contains("text-only (from the models.dev catalogue)"));
}

/// Answers as a model would that reads only the images in turns for which `looks` holds.
fn reader(looks: fn(&serde_json::Value) -> bool) -> impl FnMut(&Seen) -> Reply {
    move |seen| {
        let body = seen.json();
        let seen_image = turns(&body).iter().filter(|turn| looks(turn)).flat_map(images).next();
        Reply::saying(seen, &seen_image.map_or_else(|| "I got no image.".to_owned(), |image| ocr(&image)))
    }
}

fn ocr(image: &Image) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, image.file()).unwrap();
    let output = std::process::Command::new("tesseract").arg(file.path()).args(["-", "--psm", "7"]).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn doctor_finds_what_is_broken_and_a_model_that_drops_images() {
    let provider = Provider::start().await;
    provider.reply(reader(|_| false));
    let home = Home::new(json!({"upstream": provider.url}));
    let findings = home.stdout(&["doctor", "gpt-4o"]).await;
    assert!(findings.contains("answered 200 but did not read the image, so it will get only a note"), "{findings}");
    assert!(home.stdout(&["models", "gpt-4o"]).await.contains("text-only (learned"));

    let auxiliary = json!({"vision": {"base_url": "http://127.0.0.1:1", "model": "eye"}});
    home.configure(
        json!({"upstream": "http://127.0.0.1:1", "auxiliary": auxiliary, "store": home.config().join("store")}),
    );
    let output = home.run(&["doctor"]).await;
    let findings = String::from_utf8(output.stdout).unwrap();
    let failed: Vec<_> = findings.lines().filter_map(|line| line.strip_prefix("FAIL ")?.split(' ').next()).collect();
    assert_eq!((output.status.code(), failed), (Some(1), vec!["store", "upstream", "describer"]), "{findings}");
}

#[tokio::test]
#[ignore = "needs tesseract"]
async fn doctor_learns_that_a_model_sees_only_what_the_user_sends() {
    let provider = Provider::start().await;
    provider.reply(reader(|turn| turn["role"] == "user"));
    let home = Home::new(json!({"upstream": provider.url, "auxiliary": provider.as_auxiliary()}));
    let findings = home.stdout(&["doctor", "gpt-3.5-turbo"]).await;
    assert!(
        findings.contains("read a test image") && findings.contains("did not see an image in a tool result"),
        "{findings}"
    );

    let sent = home
        .serve()
        .await
        .forward(&provider, &request(Chat, "gpt-3.5-turbo", &tool(Chat, "c1", [png(1)])))
        .await
        .json();
    assert_eq!(images(&turns(&sent)[2]), [png(1)]);
}
