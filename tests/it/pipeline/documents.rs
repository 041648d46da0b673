//! No document, sound or video ends a conversation or vanishes without a note, and one that works is left alone.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    documents::*,
    socket::{Backend, Socket},
    wire::*,
    *,
};

const WITH_FILE_PARTS: [Dialect; 5] = [Chat, Responses, Anthropic, Gemini, Converse];

async fn start(profile: &str, mut settings: Value) -> (Provider, Pixgate) {
    let provider = Provider::start().await;
    provider.reply(|seen| Reply::saying(seen, "ok"));
    settings["profile"] = json!(profile);
    settings["limits"] = json!({"image_time": 60});
    let pixgate = Pixgate::start(&provider, settings).await;
    (provider, pixgate)
}

fn file_part(dialect: Dialect, file: &Image) -> Value {
    match dialect {
        Chat => json!({"type": "file", "file": {"filename": "report", "file_data": file.url()}}),
        Responses => json!({"type": "input_file", "filename": "report", "file_data": file.url()}),
        Anthropic => {
            json!({"type": "document", "source": {"type": "base64", "media_type": file.mime, "data": file.text}})
        }
        Converse => json!({"document": {"name": "report", "format": "pdf", "source": {"bytes": file.text}}}),
        Gemini | Interactions | Ollama => part(dialect, file.clone().into()),
    }
}

/// Replaces the image part for `file`, which the request builders write, with the dialect's file part.
fn into_file_part(value: &mut Value, dialect: Dialect, file: &Image) {
    if *value == part(dialect, file.clone().into()) {
        *value = file_part(dialect, file);
    } else if let Some(items) = value.as_array_mut() {
        items.iter_mut().for_each(|item| into_file_part(item, dialect, file));
    } else if let Some(members) = value.as_object_mut() {
        members.values_mut().for_each(|member| into_file_part(member, dialect, file));
    }
}

/// The user sends each of `files` in a turn of its own.
fn sending(dialect: Dialect, model: &str, files: &[Image]) -> (String, Value) {
    let mut history = Vec::new();
    for file in files {
        let mut message = user(dialect, [Part::from("Read this."), file.clone().into()]);
        into_file_part(&mut message, dialect, file);
        history.extend([message, assistant(dialect, "Read.")]);
    }
    history.pop();
    request(dialect, model, &history)
}

fn from_tool(dialect: Dialect, file: &Image) -> (String, Value) {
    let mut history = vec![user(dialect, ["Go"])];
    history.extend(tool(dialect, "c1", [file.clone()]));
    let (path, mut body) = request(dialect, "sighted", &history);
    into_file_part(&mut body, dialect, file);
    (path, body)
}

fn holds(seen: &Seen, file: &Image) -> bool {
    seen.json().to_string().contains(&file.text)
}

#[tokio::test]
async fn a_pdf_goes_byte_for_byte_to_a_target_that_takes_it_and_to_an_unknown_one() {
    let profiles = ["openai", "openai", "anthropic", "gemini", "bedrock"];
    let (unknown, generic) = start("generic", json!({})).await;
    for (dialect, profile) in WITH_FILE_PARTS.into_iter().zip(profiles) {
        let (provider, pixgate) = start(profile, json!({})).await;
        let request = sending(dialect, "sighted", &[pdf(&["LEDGER"])]);
        assert_eq!(pixgate.forward(&provider, &request).await.body, request.1.to_string(), "{dialect}");
        assert_eq!(generic.forward(&unknown, &request).await.body, request.1.to_string(), "{dialect}");
    }
}

#[tokio::test]
async fn labels_names_and_missing_words_are_mended() {
    let (provider, pixgate) = start("openai", json!({})).await;
    let file = pdf(&["LEDGER"]);
    let content = json!([{"type": "input_file", "file_data": file.text, "detail": "low"}]);
    let seen = pixgate
        .forward(&provider, &request(Responses, "sighted", &[json!({"role": "user", "content": content})]))
        .await;
    let expected = json!({"type": "input_file", "file_data": file.url(), "detail": "low", "filename": "document.pdf"});
    assert_eq!(seen.json()["input"][0]["content"], json!([expected]));

    let (provider, pixgate) = start("bedrock", json!({})).await;
    let named = |name| json!({"document": {"name": name, "format": "pdf", "source": {"bytes": file.text}}});
    let message = json!({"role": "user", "content": [named("a.pdf"), named("a.pdf")]});
    let seen = pixgate.forward(&provider, &request(Converse, "sighted", &[message])).await;
    let words = json!({"text": "[document attached]"});
    assert_eq!(seen.json()["messages"][0]["content"], json!([named("a pdf"), words, named("a pdf (2)"), words]));
}

#[tokio::test]
async fn a_target_without_pdfs_gets_the_text_and_the_image_of_a_scan_in_every_dialect_and_position() {
    let (provider, mut pixgate) = start("llama.cpp", json!({})).await;
    let file = pdf(&["FIRST", SCAN, "THIRD"]);
    for dialect in Dialect::ALL {
        for request in [sending(dialect, "sighted", std::slice::from_ref(&file)), from_tool(dialect, &file)] {
            let seen = pixgate.forward(&provider, &request).await;
            let prose = seen.prose();
            let offsets = ["untrusted", "FIRST", "the image of page 2]", "THIRD"].map(|words| prose.find(words));
            assert!(offsets[0].is_some() && offsets.is_sorted(), "{dialect}: {prose}");
            assert_eq!((seen.images().len(), strict_refusal(&seen.json())), (1, None), "{dialect}");
            assert!(!holds(&seen, &file), "{dialect}");
        }
    }

    // This server takes no image in a Responses tool result, so the image moves and the text stays.
    let before = pixgate.forward(&provider, &from_tool(Responses, &file)).await;
    let input = &before.json()["input"];
    assert!(texts(&input[2]).concat().contains("THIRD") && input[3]["role"] == "user" && images(&input[3]).len() == 1);
    pixgate.restart().await;
    assert_eq!(pixgate.forward(&provider, &from_tool(Responses, &file)).await.body, before.body);
}

#[tokio::test]
async fn page_images_are_described_and_dropped_like_any_other() {
    let describer = Provider::describer().await;
    let mut auxiliary = describer.as_auxiliary();
    auxiliary["vision"]["timeout"] = json!(100);
    let settings = json!({"auxiliary": auxiliary, "vision": {"replay_recent_images": 0}});
    let (provider, pixgate) = start("llama.cpp", settings).await;
    let files = [pdf(&["FIRST", SCAN]), pdf(&["LATER"])];

    let seen = pixgate.forward(&provider, &sending(Chat, "blind", &files[..1])).await;
    assert!(seen.images().is_empty() && seen.prose().contains("a vision model's description"), "{}", seen.prose());
    assert_eq!(describer.last().images().len(), 1);

    let seen = pixgate.forward(&provider, &sending(Chat, "sighted", &files)).await;
    assert!(
        seen.images().is_empty() && seen.prose().contains("FIRST") && seen.prose().contains("[image omitted: dropped")
    );
}

#[tokio::test]
async fn the_pages_of_a_long_pdf_stay_in_order_with_one_worker_or_two() {
    let titles: Vec<_> = (1..=25).map(|number| format!("SHEET {number}.")).collect();
    let file = pdf(&titles.iter().map(String::as_str).collect::<Vec<_>>());
    for workers in [1, 2] {
        let (provider, pixgate) = start("llama.cpp", json!({"limits": {"workers": workers}})).await;
        let prose = pixgate.forward(&provider, &sending(Chat, "sighted", std::slice::from_ref(&file))).await.prose();
        assert_eq!(prose.lines().filter(|line| line.starts_with("SHEET")).collect::<Vec<_>>(), titles);
    }
}

#[tokio::test]
async fn a_server_that_drops_documents_silently_is_recognised_and_its_context_limits_the_text() {
    let (provider, pixgate) = start("generic", json!({})).await;
    let props = json!({"modalities": {"vision": true}, "default_generation_settings": {"n_ctx": 40}});
    provider.route("/props", move || Reply::json(200, &props));
    let seen = pixgate.forward(&provider, &sending(Anthropic, "local", &[pdf(&["ONE", "TWO", "THREE", "FOUR"])])).await;
    assert!(seen.prose().contains("TWO") && seen.prose().contains("pages 3-4 are left out"), "{}", seen.prose());

    let marker = json!({"type": "ephemeral"});
    let plain = json!({"type": "document", "source": {"type": "text", "data": "Fees"}, "cache_control": marker});
    let seen =
        pixgate.forward(&provider, &request(Anthropic, "local", &[json!({"role": "user", "content": [plain]})])).await;
    let part = &seen.json()["messages"][0]["content"][0];
    assert!(part["text"].as_str().unwrap().contains("Fees") && part["cache_control"] == marker, "{part}");
}

#[tokio::test]
async fn the_config_decides_first_and_the_header_turns_conversion_off() {
    let (provider, pixgate) = start("openai", json!({"models": {"plain": {"supports_pdf": false}}})).await;
    let (path, body) = sending(Chat, "plain", &[pdf(&["LEDGER"])]);
    let answer = pixgate.post(&(path.clone(), body.clone())).await;
    assert!(provider.last().prose().contains("LEDGER"));
    let report = answer.headers["x-pixgate-report"].to_str().unwrap();
    assert!(report.starts_with("images=0, files=1, files-converted=1, "), "{report}");
    let metrics = pixgate.get("/_pixgate/metrics").await.text();
    assert!(metrics.contains("pixgate_files_total{kind=\"audio\",verdict=\"omitted\"} 0"), "{metrics}");

    pixgate.send(&path, &[("x-pixgate", "off")], Some(body.to_string().into())).await;
    assert_eq!(provider.last().body, body.to_string());
}

#[cfg(feature = "office")]
#[tokio::test]
async fn other_documents_become_text_where_they_are_not_taken_whatever_their_label() {
    let (provider, pixgate) = start("openai", json!({})).await;
    let rtf = Image::of("application/octet-stream", br"{\rtf1\ansi Quarterly notes\par}");
    let csv = Image::of("text/csv", b"Berth,Fee\nNorth,1450\n");
    let prose = pixgate.forward(&provider, &sending(Chat, "sighted", &[rtf, csv.clone()])).await.prose();
    assert!(prose.contains("this RTF file") && prose.contains("Quarterly notes") && prose.contains("1450"), "{prose}");
    assert!(holds(&pixgate.forward(&provider, &sending(Responses, "sighted", std::slice::from_ref(&csv))).await, &csv));
}

#[tokio::test]
async fn documents_beyond_a_limit_are_converted_oldest_first_and_never_come_back() {
    let provider = Provider::start().await;
    provider.reply(|seen| Reply::saying(seen, "ok"));
    let upstream = json!({"url": provider.url, "profile": "anthropic", "limits": {"max_images": 8}});
    let pixgate = Home::new(json!({"upstreams": {"up": upstream}})).serve().await;
    let forward = async |files: &[Image]| {
        let (path, body) = sending(Anthropic, "sighted", files);
        let seen = pixgate.forward(&provider, &(format!("/up{path}"), body)).await;
        files.iter().map(|file| holds(&seen, file)).collect::<Vec<_>>()
    };

    // Anthropic counts each page as an image.
    let files: Vec<_> = (0..7).map(|number| pdf(&[&format!("VOLUME {number}"), "more"])).collect();
    for count in 1..=files.len() {
        let expected: Vec<_> = (0..count).map(|index| index + 4 >= count).collect();
        assert_eq!(forward(&files[..count]).await, expected);
    }
    assert!(provider.last().prose().contains("VOLUME 0"));
    assert_eq!(forward(&[files[0].clone(), pdf(&["LONG"; 9])]).await, [true, false]);
}

#[tokio::test]
async fn a_long_document_is_cut_at_a_page_with_a_handle() {
    let (provider, pixgate) = start("ollama", json!({"documents": {"max_characters": 50}})).await;
    let prose =
        pixgate.forward(&provider, &sending(Chat, "sighted", &[pdf(&["ONE", "TWO", "THREE", "FOUR"])])).await.prose();
    assert!(
        prose.contains("[document doc_") && prose.contains("of 4 pages follows; pages 3-4 are left out"),
        "{prose}"
    );
    assert!(prose.contains("TWO") && !prose.contains("THREE"), "{prose}");
}

#[tokio::test]
async fn a_document_that_cannot_work_becomes_a_note_with_the_reason() {
    let (provider, pixgate) = start("anthropic", json!({})).await;
    let cut_short = Image::of(PDF, &pdf(&["LEDGER"]).file()[..40]);
    for (file, reason) in [
        (pdf_with_password(), "the file needs a password"),
        (Image::of(PDF, b""), "the file is empty"),
        (pdf(&[]), "the file has no pages"),
        (cut_short, "the file is damaged or cut short"),
    ] {
        let prose = pixgate.forward(&provider, &sending(Anthropic, "sighted", &[file])).await.prose();
        assert!(prose.contains(&format!("[document omitted: {reason}; ")), "{reason}: {prose}");
    }
}

#[tokio::test]
async fn a_file_in_an_image_part_stays_where_that_can_work_and_otherwise_moves() {
    let (file, sound) = (pdf(&["LEDGER"]), wav());
    for (profile, dialect, file) in [("generic", Chat, &file), ("gemini", Chat, &sound), ("ollama", Ollama, &sound)] {
        let (provider, pixgate) = start(profile, json!({})).await;
        let request = ask(dialect, "sighted", [file.clone()]);
        assert_eq!(pixgate.forward(&provider, &request).await.body, request.1.to_string(), "{profile}");
    }

    let (provider, pixgate) = start("anthropic", json!({})).await;
    let mislabelled = Image { mime: "image/png".to_owned(), ..file.clone() };
    let seen = pixgate.forward(&provider, &ask(Anthropic, "sighted", [mislabelled, sound.clone()])).await;
    assert_eq!(seen.json()["messages"][0]["content"][1], file_part(Anthropic, &file));
    assert!(seen.prose().contains("[audio omitted: this model cannot take sound, and no transcriber is set up"));

    let (provider, pixgate) = start("openai", json!({})).await;
    let seen = pixgate.forward(&provider, &ask(Chat, "sighted", [sound.clone()])).await;
    let expected = json!({"type": "input_audio", "input_audio": {"format": "wav", "data": sound.text}});
    assert_eq!(seen.json()["messages"][0]["content"][1], expected);
}

#[tokio::test]
async fn a_refused_pdf_is_converted_and_refused_sound_moves_or_becomes_a_note() {
    let (provider, pixgate) = start("generic", json!({})).await;
    let refuse = |refuses: fn(&Value) -> bool| {
        provider.reply(move |seen| {
            let is_refused = objects(&seen.json()).into_iter().any(refuses);
            if is_refused { Reply::error(400, "Error 1210") } else { Reply::saying(seen, "ok") }
        });
    };

    refuse(|object| object["type"] == "file");
    assert!(pixgate.forward(&provider, &sending(Chat, "one", &[pdf(&["LEDGER"])])).await.prose().contains("LEDGER"));
    provider.take_seen();
    assert!(pixgate.forward(&provider, &sending(Chat, "one", &[pdf(&["OTHER"])])).await.prose().contains("OTHER"));
    assert_eq!(provider.seen().len(), 1);

    refuse(|object| object["functionResponse"]["parts"][0]["inlineData"]["mimeType"] == "audio/wav");
    let seen = pixgate.forward(&provider, &from_tool(Gemini, &wav())).await;
    assert!(holds(&seen, &wav()) && seen.prose().contains("[audio moved: it follows in user content]"));

    refuse(|object| object["inlineData"]["mimeType"] == "audio/wav");
    let seen = pixgate.forward(&provider, &sending(Gemini, "three", &[wav()])).await;
    assert!(seen.prose().contains("[audio omitted: this model cannot take sound, and no transcriber is set up"));
}

#[tokio::test]
async fn an_attached_document_is_a_file_where_that_is_known_to_work_and_otherwise_text() {
    let (provider, pixgate) = start("openai", json!({"models": {"plain": {"supports_pdf": false}}})).await;
    let file = pdf(&["LEDGER"]);
    fs::write(pixgate.home.path().join("fees 2026.pdf"), file.file()).unwrap();
    let token = pixgate.home.stdout(&["attach", "fees 2026.pdf"]).await;
    let message = [json!({"role": "user", "content": token.trim()})];

    let seen = pixgate.forward(&provider, &request(Chat, "sighted", &message)).await;
    let expected = json!({"type": "file", "file": {"filename": "fees 2026.pdf", "file_data": file.url()}});
    assert_eq!(seen.json()["messages"][0]["content"][1], expected);
    let prose = pixgate.forward(&provider, &request(Chat, "plain", &message)).await.prose();
    assert!(prose.contains("\"fees 2026.pdf\"") && prose.contains("LEDGER"), "{prose}");
}

#[tokio::test]
async fn a_document_in_a_websocket_message_is_converted() {
    let mut backend = Backend::start().await;
    let models = json!({"plain": {"supports_pdf": false}});
    let pixgate = Home::new(json!({"upstream": backend.url, "profile": "openai", "models": models})).serve().await;
    let mut client = Socket::dial(&pixgate, "/v1/responses", &[]).await.unwrap().0;
    let mut upstream = backend.accept().await.1;
    let mut message = sending(Responses, "plain", &[pdf(&["LEDGER"])]).1;
    message["type"] = json!("response.create");
    client.send(&message).await;
    assert!(texts(&upstream.json().await).concat().contains("LEDGER"));
}

#[tokio::test]
async fn a_table_goes_out_whole_whatever_it_starts_with_or_windows_calls_it() {
    let (provider, pixgate) = start("generic", json!({})).await;
    for file in
        [Image::of("text/csv", b"P1\t12\t30\nP2\t14\t31\n"), Image::of("application/vnd.ms-excel", b"M\xfcller;12\n")]
    {
        let request = sending(Chat, "sighted", &[file]);
        assert_eq!(pixgate.forward(&provider, &request).await.json(), request.1);
    }
}

#[cfg(feature = "office")]
#[tokio::test]
async fn a_picture_in_a_word_file_stands_in_its_place() {
    let (provider, pixgate) = start("llama.cpp", json!({})).await;
    let sent = pixgate.forward(&provider, &sending(Chat, "sighted", &[docx()])).await.json();
    let parts = sent["messages"][0]["content"].as_array().unwrap();
    let at = parts.iter().position(|part| part["type"] == "image_url").unwrap();
    let (before, after) = (texts(&json!(parts[..at])).concat(), texts(&json!(parts[at..])).concat());
    assert!(before.contains("| Rope | 1450 |"), "{before}");
    assert!(before.ends_with(": picture 1]"), "{before}");
    assert!(after.contains("The end"), "{after}");
    assert_eq!(image::load_from_memory(&images(&sent)[0].file()).unwrap().width(), 120);
}

#[tokio::test]
async fn a_document_for_ollama_is_sized_by_the_context_that_it_really_gets() {
    let (provider, pixgate) = start("ollama", json!({})).await;
    let info = json!({"general.architecture": "m", "m.context_length": 131_072});
    provider.route("/api/show", move || Reply::json(200, &json!({"capabilities": ["vision"], "model_info": info})));
    let book = Image::of("text/plain", "the tide tables were revised\n".repeat(6000).as_bytes());
    let thousands_of_tokens = async |running: Value, options: Value| {
        provider.route("/api/ps", move || Reply::json(200, &json!({"models": running})));
        let (path, mut body) = sending(Chat, "m", std::slice::from_ref(&book));
        let request = match options {
            Value::Null => (path, body),
            options => {
                body = ask(Ollama, "m", [pdf(&["the tide tables were revised ".repeat(3).as_str(); 400])]).1;
                body["options"] = options;
                ("/api/chat".to_owned(), body)
            }
        };
        pixgate.forward(&provider, &request).await.prose().len() / 3000
    };
    let loaded = json!([{"name": "m:latest", "context_length": 32_768}]);
    assert_eq!(thousands_of_tokens(json!([]), Value::Null).await, 1);
    assert_eq!(thousands_of_tokens(loaded.clone(), Value::Null).await, 15);
    assert_eq!(thousands_of_tokens(json!([]), Value::Null).await, 15, "the last answer holds while it is unloaded");
    assert_eq!(thousands_of_tokens(loaded, json!({"num_ctx": 5000})).await, 2);
}
