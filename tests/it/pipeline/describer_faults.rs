//! Describers that fail, and the choice of an automatic one.

use serde_json::{Value, json};

use crate::support::{images::*, wire::*, *};

async fn with_max_images(max_images: usize) -> (Provider, Provider, Pixgate) {
    let (provider, describer) = (Provider::start().await, Provider::describer().await);
    let mut auxiliary = describer.as_auxiliary();
    auxiliary["vision"]["max_images"] = json!(max_images);
    let pixgate = Pixgate::start(&provider, json!({"auxiliary": auxiliary})).await;
    (provider, describer, pixgate)
}

/// A conversation in which a tool has returned each of these images.
fn reading(seeds: impl IntoIterator<Item = u8>) -> (String, Value) {
    let mut history = vec![user(Chat, ["Go"])];
    history.extend(seeds.into_iter().enumerate().flat_map(|(call, seed)| tool(Chat, &format!("c{call}"), [png(seed)])));
    request(Chat, "blind", &history)
}

fn list_models(provider: &Provider) {
    let model = |id, price| json!({"id": id, "input_modalities": ["image"], "pricing": {"prompt": price}});
    let mut retired = model("retired", "1");
    retired["shutdown_date"] = json!("2020-01-31");
    let list = json!({"data": [model("dear", "3"), retired, model("cheap", "2")]});
    for path in ["/v1/models", "/openai/models"] {
        let list = list.clone();
        provider.route(path, move || Reply::json(200, &list));
    }
}

fn models_with_images(provider: &Provider) -> Vec<Value> {
    provider
        .take_seen()
        .iter()
        .filter(|seen| !seen.images().is_empty())
        .map(|seen| seen.json()["model"].clone())
        .collect()
}

#[tokio::test]
async fn a_configured_describer_has_no_fallback() {
    let (provider, describer) = (Provider::start().await, Provider::start().await);
    list_models(&provider);
    describer.reply(|_| Reply::error(404, "model not loaded"));
    provider.refuse(404, "model not loaded", |seen| seen.json()["model"] == "mine");
    for (auxiliary, expected) in
        [(describer.as_auxiliary(), vec![]), (json!({"vision": {"model": "mine"}}), vec!["mine"])]
    {
        let pixgate = Pixgate::start(&provider, json!({"profile": "openrouter", "auxiliary": auxiliary})).await;
        assert!(pixgate.forward(&provider, &reading([1])).await.prose().contains("no description could be had"));
        assert_eq!(models_with_images(&provider), expected);
    }
}

#[tokio::test]
async fn an_outage_costs_one_call_a_turn_and_neither_changes_the_past_nor_loses_an_image() {
    let (provider, describer, mut pixgate) = with_max_images(2).await;
    describer.reply(|_| Reply::error(401, "Incorrect API key"));
    let mut first_results = Vec::new();
    for count in 1..=4 {
        first_results.push(turns(&pixgate.forward(&provider, &reading(0..count)).await.json())[2].clone());
    }
    assert!(first_results.iter().all(|result| *result == first_results[0]));
    assert_eq!(describer.seen().len(), 4);

    describer.reply(|seen| Reply::saying(seen, "DESCRIBED"));
    pixgate.restart().await;
    for described in [2, 4] {
        assert_eq!(pixgate.forward(&provider, &reading(0..4)).await.prose().matches("DESCRIBED").count(), described);
    }
}

#[tokio::test]
async fn retry_after_is_honoured() {
    let (provider, describer, pixgate) = with_max_images(16).await;
    describer.reply(|_| Reply::error(429, "slow down").with_header("retry-after", "3000"));
    for count in 1..=3 {
        pixgate.forward(&provider, &reading(0..count)).await;
    }
    assert_eq!(describer.seen().len(), 1);
}

#[tokio::test]
async fn an_image_that_gets_empty_answers_is_given_up_and_stops_no_other() {
    let (provider, describer, pixgate) = with_max_images(16).await;
    describer.reply(|seen| {
        Reply::saying(
            seen,
            if seen.images()[0].decode().to_rgb8() == png(0).decode().to_rgb8() { "" } else { "DESCRIBED" },
        )
    });
    for count in 1..=6 {
        let prose = pixgate.forward(&provider, &reading(0..count)).await.prose();
        assert_eq!(prose.matches("DESCRIBED").count(), usize::from(count) - 1);
    }
    assert_eq!(
        describer.seen().iter().filter(|seen| seen.images()[0].decode().to_rgb8() == png(0).decode().to_rgb8()).count(),
        4
    );
}

#[tokio::test]
async fn an_image_that_was_one_too_many_keeps_its_note_only_in_that_place() {
    let (provider, _describer, mut pixgate) = with_max_images(1).await;
    let first = pixgate.forward(&provider, &reading([1, 2])).await;
    assert!(first.prose().contains("too many to describe"));
    assert!(pixgate.forward(&provider, &reading([1])).await.prose().contains("DESCRIBED-2"));

    pixgate.restart().await;
    let read_again = pixgate.forward(&provider, &reading([1, 2, 1])).await;
    assert!(turns(&read_again.json()).starts_with(turns(&first.json())));
    assert!(read_again.prose().contains("DESCRIBED-2"));
}

#[tokio::test]
async fn a_retired_model_is_passed_over_and_a_runner_up_replaces_one_that_is_gone() {
    let provider = Provider::start().await;
    list_models(&provider);
    provider.reply(|seen| match seen.json()["model"].as_str() {
        Some("cheap") => Reply::error(404, "no such model"),
        _ => Reply::saying(seen, "DESCRIBED"),
    });
    let pixgate = Pixgate::start(&provider, json!({"profile": "openrouter"})).await;
    for (seed, asked) in [(1, vec!["cheap", "dear"]), (2, vec!["dear"])] {
        assert!(pixgate.forward(&provider, &reading([seed])).await.prose().contains("DESCRIBED"));
        assert_eq!(models_with_images(&provider), asked);
    }
}

#[tokio::test]
async fn the_automatic_describer_keeps_azures_url_and_the_workspace() {
    let provider = Provider::describer().await;
    list_models(&provider);
    let pixgate = Pixgate::start(&provider, json!({"profile": "azure"})).await;
    for (seed, dialect, path, expected) in [
        (
            1,
            Chat,
            "/openai/deployments/blind/chat/completions?api-version=7",
            "/openai/deployments/cheap/chat/completions?api-version=7",
        ),
        (2, Responses, "/openai/responses?api-version=7", "/openai/responses?api-version=7"),
        (3, Anthropic, "/anthropic/v1/messages", "/anthropic/v1/messages"),
    ] {
        let body = ask(dialect, "blind", [png(seed)]).1.to_string();
        pixgate.send(path, &[("anthropic-workspace-id", "wrkspc_1")], Some(body.into())).await;
        let call = &provider.take_seen()[0];
        assert_eq!((&*call.path, call.header("anthropic-workspace-id")), (expected, Some("wrkspc_1")));
        assert_eq!(call.json()["model"], "cheap");
    }
    assert_eq!(provider.asked()[0].path, "/openai/models?api-version=7");
}

#[cfg(unix)]
#[tokio::test]
async fn an_image_that_is_one_too_many_keeps_its_ocr_text_or_its_note() {
    let (provider, describer, mut pixgate) = with_max_images(1).await;
    let noted = pixgate.forward(&provider, &reading([1, 2])).await;
    assert!(noted.prose().contains("too many to describe"));

    pixgate.home = pixgate.home.with_program("tesseract", r"printf '5\t1\t1\t1\t1\t1\t0\t0\t9\t9\t99\tLEGIBLE'");
    pixgate.restart().await;
    let read = pixgate.forward(&provider, &reading([3, 4])).await;
    assert!(read.prose().contains("LEGIBLE") && describer.seen().len() == 2, "{}", read.prose());
    assert!(pixgate.get("/_pixgate/requests/1").await.text().contains("Raise auxiliary.vision.max_images."));
    assert!(pixgate.forward(&provider, &reading([3])).await.prose().contains("DESCRIBED-3"));

    pixgate.restart().await;
    assert_eq!(pixgate.forward(&provider, &reading([1, 2])).await.body, noted.body);
    assert_eq!(pixgate.forward(&provider, &reading([3, 4])).await.body, read.body);
}
