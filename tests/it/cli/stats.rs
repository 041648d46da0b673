//! `pixgate stats`.

use std::time::Duration;

use image::ImageFormat;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::support::{images::*, wire::*, *};

/// Waits for the proxy to save its statistics, which it does every few seconds.
async fn total_after(home: &Home, requests: u64) -> Value {
    soon(async {
        loop {
            let mut stats: Value = serde_json::from_str(&home.stdout(&["stats", "--json"]).await).unwrap();
            if stats["total"]["requests"] == requests {
                return stats["total"].take();
            }
            sleep(Duration::from_millis(200)).await;
        }
    })
    .await
}

#[tokio::test]
async fn the_totals_add_up_over_processes_and_count_an_attachment_once() {
    let provider = Provider::start().await;
    provider.refuse(400, "Zorp", |seen| seen.json()["model"] == "stranger" && !seen.images().is_empty());
    let describer = Provider::describer().await;
    let first = Pixgate::start(&provider, json!({"auxiliary": describer.as_auxiliary()})).await;
    let second = first.home.serve().await;
    for pixgate in [&first, &first, &second] {
        pixgate.forward(&provider, &ask(Chat, "sighted", [svg(), png(1)])).await;
    }
    second.forward(&provider, &ask(Chat, "stranger", [png(2)])).await;

    let total = total_after(&first.home, 4).await;
    assert_eq!([&total["attachments_changed"], &total["refusals_healed"], &total["conversations_rescued"]], [2, 1, 2]);
    let probes = provider.seen().len() - 5;
    assert!(probes > 0 && total["probes"] == probes, "{total}");
    let table = first.home.stdout(&["stats"]).await;
    assert!(table.contains("sighted") && table.contains("stranger") && table.contains("cached input"), "{table}");
}

#[tokio::test]
async fn a_loss_is_no_rescue_and_own_requests_count_when_they_are_made() {
    let (provider, describer) = (Provider::start().await, Provider::describer().await);
    let (_transcriber, mut auxiliary) = recordings::transcriber().await;
    auxiliary["vision"] = describer.as_auxiliary()["vision"].take();
    let models = json!({"blind": {"supports_vision": false, "supports_audio": false}});
    let pixgate = Pixgate::start(&provider, json!({"auxiliary": auxiliary, "models": models})).await;
    let figures = |total: Value| {
        ["conversations_rescued", "attachments_lost", "descriptions", "transcripts"].map(|name| total[name].clone())
    };
    for _ in 0..2 {
        pixgate.forward(&provider, &ask(Chat, "blind", [png(1)])).await;
        pixgate.forward(&provider, &recordings::sending("blind", &documents::wav())).await;
    }
    assert_eq!(figures(total_after(&pixgate.home, 4).await), [2, 0, 1, 1]);

    describer.reply(|_| Reply::error(429, "Slow down"));
    for _ in 0..2 {
        pixgate.forward(&provider, &ask(Chat, "blind", [png(2)])).await;
        pixgate.forward(&provider, &ask(Chat, "sighted", [damaged()])).await;
    }
    assert_eq!(figures(total_after(&pixgate.home, 8).await), [2, 2, 1, 1]);
}

#[tokio::test]
async fn an_image_that_is_dropped_from_the_history_saves_what_it_would_have_cost() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"vision": {"replay_recent_images": 1}})).await;
    // A JPEG's size comes after its metadata, which is here a comment of 20 kB.
    let jpeg = encode(&blocks(750, 400, 1), ImageFormat::Jpeg).file();
    let jpeg = Image::of("image/jpeg", &[&jpeg[..2], &[0xff, 0xfe, 0x4e, 0x22], &[b' '; 20_000], &jpeg[2..]].concat());
    let mut turns = Vec::new();
    for image in [jpeg, encode(&blocks(750, 400, 2), ImageFormat::Png), png(3)] {
        turns.extend([user(Anthropic, [image]), assistant(Anthropic, "Seen.")]);
    }
    turns.pop();
    assert_eq!(pixgate.forward(&provider, &request(Anthropic, "claude-sonnet-4-5", &turns)).await.images().len(), 1);

    let images = pixgate.get("/_pixgate/requests/1").await.json()["images"].take();
    let tokens = |index: usize, field: &str| images[index][field].as_i64().unwrap();
    assert!((395..=410).contains(&tokens(0, "tokens_before")), "{images}");
    assert_eq!(tokens(0, "tokens_before"), tokens(1, "tokens_before"));
    let notes = tokens(0, "tokens_after") + tokens(1, "tokens_after");
    assert_eq!(total_after(&pixgate.home, 1).await["tokens_saved"], 2 * tokens(0, "tokens_before") - notes);
}
