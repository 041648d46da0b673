//! The report names what the model did not get of an attachment, and the setting that would send it.

use serde_json::{Value, json};

use crate::support::{recordings::*, wire::*, *};

async fn report(pixgate: &Pixgate) -> Value {
    pixgate.get("/_pixgate/requests/1").await.json()
}

async fn lost(pixgate: &Pixgate) -> Value {
    pixgate.get("/_pixgate/requests").await.json()["totals"]["lost_attachments"].take()
}

fn with_file(name: &str, file: &Image) -> (String, Value) {
    let part = json!({"type": "file", "file": {"filename": name, "file_data": file.url()}});
    request(Chat, "sighted", &[json!({"role": "user", "content": [part]})])
}

#[tokio::test]
async fn frames_that_are_left_out_are_a_loss() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"recordings": {"max_frames": 2}})).await;
    pixgate.forward(&provider, &ask(Chat, "sighted", [gif()])).await;
    let warning = "More changed than the frames show. To send more, raise recordings.max_frames.";
    assert_eq!(report(&pixgate).await["files"][0]["warnings"], json!([warning]));
    assert_eq!(lost(&pixgate).await, 1);
}

#[tokio::test]
async fn a_transcript_that_is_cut_short_is_a_loss() {
    let ((_transcriber, auxiliary), provider) = (transcriber().await, Provider::start().await);
    let models = json!({"deaf": {"supports_audio": false}});
    let settings = json!({"auxiliary": auxiliary, "models": models, "documents": {"max_characters": 3}});
    let pixgate = Pixgate::start(&provider, settings).await;
    pixgate.forward(&provider, &sending("deaf", &documents::wav())).await;
    let warning = "The transcript was cut short. To send more, raise documents.max_characters.";
    assert_eq!(report(&pixgate).await["files"][0]["warnings"], json!([warning]));
}

#[cfg(feature = "office")]
#[tokio::test]
async fn a_picture_of_an_office_file_that_is_left_out_is_a_loss() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"profile": "llama.cpp", "documents": {"max_page_images": 0}})).await;
    pixgate.forward(&provider, &with_file("Fees 2026.docx", &documents::docx())).await;
    let file = report(&pixgate).await["files"][0].take();
    assert_eq!(file["warnings"][0], "The model did not get picture 1. To send more, raise documents.max_page_images.");
    assert!(file["name"] == "Fees 2026.docx" && !pixgate.log().contains("Fees"));
    assert_eq!(lost(&pixgate).await, 1);
}

#[tokio::test]
async fn an_image_that_the_model_had_earlier_or_that_is_only_counted_is_no_loss() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"vision": {"replay_recent_images": 0}})).await;
    let turns = [user(Chat, [images::png(1)]), assistant(Chat, "Seen."), user(Chat, [images::png(2)])];
    pixgate.forward(&provider, &request(Chat, "sighted", &turns)).await;
    let (_, body) = ask(Anthropic, "blind", [images::png(3)]);
    pixgate.forward(&provider, &("/v1/messages/count_tokens".to_owned(), body)).await;
    let totals = pixgate.get("/_pixgate/requests").await.json()["totals"].take();
    assert_eq!([&totals["lost_attachments"], &totals["dropped_attachments"]], [0, 1]);
}

#[tokio::test]
async fn the_turns_of_a_conversation_share_the_text_of_a_long_document() {
    let provider = Provider::start().await;
    let settings = json!({"profile": "llama.cpp", "documents": {"max_characters": 9_000_000}});
    let pixgate = Pixgate::start(&provider, settings).await;
    let log = Image::of("text/plain", ("The ferry left on time.\n".repeat(200_000) + "THE END").as_bytes());
    for _ in 0..4 {
        pixgate.forward(&provider, &with_file("ferries.log", &log)).await;
    }
    // Four copies would be more than the inspector keeps, and the first request would be gone.
    assert!(report(&pixgate).await["files"][0]["text"].as_str().unwrap().contains("THE END"));
}
