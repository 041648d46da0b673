//! An attachment reaches the model, however the client has wrapped it.

use image::ImageFormat;
use serde_json::json;

use crate::support::{images::*, wire::*, *};

fn shot() -> Image {
    encode(&noise(90, 90, 1), ImageFormat::Png)
}

fn result(dialect: Dialect, model: &str, parts: Vec<Part>) -> (String, serde_json::Value) {
    request(dialect, model, &[&[user(dialect, ["Go"])][..], &tool(dialect, "c1", parts)].concat())
}

#[tokio::test]
async fn base64_in_a_tools_text_is_lifted_once_in_every_dialect() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"models": {"off": {"lift_tool_strings": false}}})).await;
    let text = json!({"caption": "Display 0", "shot": shot().url(), "again": shot().text}).to_string();
    for dialect in Dialect::ALL {
        for parts in [vec![Part::from(&*text)], vec![Part::from(&*text), shot().into()]] {
            let seen = pixgate.forward(&provider, &result(dialect, "sighted", parts)).await;
            assert!(seen.images().iter().map(|image| &image.text).eq([&shot().text]), "{dialect}");
            let body = String::from_utf8_lossy(&seen.body);
            assert_eq!(
                body.matches(" attached; this note stands for base64 that is still in the original]").count(),
                2,
                "{dialect}"
            );
            assert!(body.contains("Display 0"), "{dialect}");
        }
    }
    let off = result(Chat, "off", vec![Part::from(&*text)]);
    assert!(pixgate.forward(&provider, &off).await.json() == off.1);
}

#[tokio::test]
async fn a_cut_image_becomes_a_note_a_pdf_is_read_and_other_base64_stays() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let sent = async |text: &str| pixgate.forward(&provider, &result(Chat, "sighted", vec![text.into()])).await.prose();

    let cut = sent(&format!(r#"{{"shot":"{}... (cut)"#, &shot().text[..20_000])).await;
    assert!(cut.contains(r#"{"shot":"[image omitted: its base64 is cut off"#), "{cut:.200}");
    assert!(cut.contains("reading the file itself rather than its base64 may help"), "{cut:.200}");

    let pdf = [documents::pdf(&["LEDGER 7"]).file(), vec![b'\n'; 13_000]].concat();
    let read = sent(&json!({"file": Image::of("application/pdf", &pdf).text}).to_string()).await;
    assert!(read.contains("LEDGER 7") && read.contains("still in the original]"), "{read:.200}");

    let archive = Image::of("application/gzip", &noise(90, 90, 1)).text;
    assert!(sent(&archive).await.contains(&archive));
}

#[tokio::test]
async fn a_file_that_the_agent_may_edit_keeps_its_base64() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let drawing =
        format!(r#"<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9">{}</svg>"#, "<g/>".repeat(5000));
    for (command, text) in [
        ("cat README.md", format!("# Title\n\n![logo]({})\n", shot().url())),
        ("cat theme.json", json!({"logo": shot().url()}).to_string()),
        ("gh api logo", json!({"content": Image::of("image/svg+xml", drawing.as_bytes()).text}).to_string()),
    ] {
        let mut request = result(Anthropic, "sighted", vec![Part::from(&*text)]);
        request.1["messages"][1]["content"][0]["input"] = json!({"command": command});
        assert!(pixgate.forward(&provider, &request).await.json() == request.1, "{command}");
    }
}

#[tokio::test]
async fn source_code_that_is_labelled_as_video_is_sent_as_text() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let source = Image::of("video/mp2t", b"export const port = 4821;\n");
    for (dialect, part) in [
        (Gemini, json!({"inlineData": {"mimeType": source.mime, "data": source.text}})),
        (Chat, json!({"type": "video_url", "video_url": {"url": source.url()}})),
        (Chat, json!({"type": "input_video", "input_video": {"url": source.url()}})),
    ] {
        let key = if dialect == Gemini { "parts" } else { "content" };
        let seen =
            pixgate.forward(&provider, &request(dialect, "sighted", &[json!({"role": "user", key: [part]})])).await;
        assert!(seen.prose().contains("export const port = 4821;"), "{part}");
    }
}

/// Parallel results with an image between them, an empty text, and an image in Chat's shape.
fn illegal_messages() -> (String, serde_json::Value) {
    let calls = [1, 2].map(|id| json!({"type": "tool_use", "id": id, "name": "look", "input": {}}));
    let [one, two] = [1, 2].map(|id| json!({"type": "tool_result", "tool_use_id": id, "content": "Read."}));
    let first = json!({"role": "user", "content": [part(Chat, png(1).into()), part(Chat, "".into())]});
    let results = json!({"role": "user", "content": [one, part(Anthropic, svg().into()), two]});
    request(Anthropic, "sighted", &[first, json!({"role": "assistant", "content": calls}), results])
}

fn part_types(seen: &Seen) -> Vec<String> {
    let body = seen.json();
    let parts = turns(&body).iter().flat_map(|turn| turn["content"].as_array().into_iter().flatten());
    parts.map(|part| part["type"].as_str().unwrap().to_owned()).filter(|kind| kind != "tool_use").collect()
}

#[tokio::test]
async fn illegal_messages_are_mended_at_once_only_where_they_are_known_to_be_refused() {
    for (profile, expected) in [
        ("anthropic", &["image", "tool_result", "tool_result", "image"][..]),
        ("generic", &["image_url", "text", "tool_result", "image", "tool_result"]),
    ] {
        let provider = Provider::start().await;
        provider.reply(|seen| Reply::saying(seen, "ok"));
        let pixgate = Pixgate::start(&provider, json!({"profile": profile})).await;
        let seen = pixgate.forward(&provider, &illegal_messages()).await;
        assert_eq!(part_types(&seen), expected);
        assert_eq!(seen.images()[0], png(1));
    }
}

#[tokio::test]
async fn illegal_messages_are_mended_after_a_refusal_without_a_probe_and_then_at_once() {
    let provider = Provider::start().await;
    provider.refuse(400, "Error 1210", |seen| part_types(seen) != ["image", "tool_result", "tool_result", "image"]);
    let pixgate = Pixgate::start(&provider, json!({})).await;
    for requests in [2, 1] {
        assert_eq!(pixgate.post(&illegal_messages()).await.status, 200);
        assert_eq!(provider.take_seen().len(), requests);
    }
}
