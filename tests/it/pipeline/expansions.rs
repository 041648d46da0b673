//! What pixgate makes of an attachment, such as tiles or frames, never costs the client its answer.

use image::ImageFormat;
use serde_json::json;

use crate::support::{images::*, wire::*, *};

#[tokio::test]
async fn a_gif_whose_frames_have_too_many_tokens_is_one_image_and_an_ordinary_429_passes() {
    let asked = user(Chat, [recordings::gif()]);
    let later = [asked.clone(), json!({"role": "assistant", "content": "Yes."}), user(Chat, ["And?"])];
    for (status, message, expected) in [
        (400, "This model's maximum context length is 8192 tokens.", [(200, 2), (200, 1)]),
        (429, "Request too large on tokens per min (TPM): Limit 6000, Requested 9600.", [(200, 2), (200, 1)]),
        (429, "Rate limit reached on tokens per min (TPM): Limit 6000, Used 5000.", [(429, 1), (429, 1)]),
    ] {
        for turns in [std::slice::from_ref(&asked), &later] {
            let provider = Provider::start().await;
            let pixgate = Pixgate::start(&provider, json!({})).await;
            provider.refuse(status, message, |seen| seen.images().len() != 1);
            for outcome in expected {
                let status = pixgate.post(&request(Chat, "sighted", turns)).await.status;
                assert_eq!((status, provider.take_seen().len()), outcome, "{message}");
            }
        }
    }
}

#[tokio::test]
async fn a_lifted_document_that_has_too_many_tokens_stays_text() {
    let pdf = Image::of("application/pdf", &[documents::pdf(&["LEDGER 7"]).file(), vec![b'\n'; 13_000]].concat());
    let text = json!({"pdf": pdf.text}).to_string();
    let turns = [&[user(Anthropic, ["Go"])][..], &tool(Anthropic, "c1", [&*text])].concat();
    let request = request(Anthropic, "claude-sonnet-4-5", &turns);
    for profile in ["anthropic", "generic"] {
        let provider = Provider::start().await;
        let pixgate = Pixgate::start(&provider, json!({"profile": profile})).await;
        provider.refuse(400, "prompt is too long", |_| true);
        assert_eq!((pixgate.post(&request).await.status, provider.take_seen().len()), (400, 2), "{profile}");

        let direct = request.1.clone();
        provider.refuse(400, "prompt is too long", move |seen| seen.json() != direct);
        for sends in [2, 1] {
            assert_eq!((pixgate.post(&request).await.status, provider.take_seen().len()), (200, sends), "{profile}");
        }
    }
}

#[tokio::test]
async fn tiles_cost_neither_the_context_nor_another_new_image() {
    let long_page = |seed| encode(&blocks(200, 1200, seed), ImageFormat::Png);
    let provider = Provider::start().await;
    let limited = json!({"limited": {"url": provider.url, "limits": {"max_images": 3}}});
    let pixgate = Pixgate::start(&provider, json!({"upstreams": limited, "vision": {"max_edge_pixels": 500}})).await;
    let one_page = ask(Chat, "sighted", [long_page(1)]);
    assert!(pixgate.forward(&provider, &one_page).await.images().len() > 1);

    let (path, body) = ask(Chat, "sighted", [long_page(1), long_page(2)]);
    let sent = pixgate.forward(&provider, &(format!("/limited{path}"), body)).await;
    assert!(sent.images().len() == 2 && !sent.prose().contains("omitted"), "{}", sent.prose());

    provider.refuse(400, "This request exceeds the context length", |seen| seen.images().len() > 1);
    assert_eq!(pixgate.forward(&provider, &ask(Chat, "sighted", [long_page(3)])).await.images().len(), 1);
}
