//! What a describer is given, and what the model is told beside its description.

use std::io::Cursor;

use serde_json::json;
use tiff::encoder::{TiffEncoder, colortype::RGB8};

use crate::support::{images::*, wire::*, *};

async fn trio() -> (Provider, Provider, Pixgate) {
    let (provider, describer) = (Provider::start().await, Provider::describer().await);
    let mut auxiliary = describer.as_auxiliary();
    auxiliary["vision"]["base_url"] = json!("http://describer.invalid/v1");
    // An unknown server on loopback would count as local, so the describer is reached as a proxy.
    let home = Home::new(json!({"upstream": provider.url, "auxiliary": auxiliary}));
    let pixgate = home.with_variable("HTTP_PROXY", &format!("127.0.0.1:{}", describer.port)).serve().await;
    (provider, describer, pixgate)
}

#[tokio::test]
async fn the_describer_hears_the_question_before_the_call_and_no_other() {
    let (provider, describer, pixgate) = trio().await;
    for (seed, dialect) in (0..).zip(Dialect::ALL) {
        let mut history = vec![user(dialect, ["Earlier"]), assistant(dialect, "Yes"), user(dialect, ["Why grey?"])];
        history.extend(tool(dialect, "c1", [png(seed)]));
        pixgate.forward(&provider, &request(dialect, "blind", &history)).await;
        history.extend([assistant(dialect, "Hm"), user(dialect, ["Later"])]);
        pixgate.forward(&provider, &request(dialect, "blind", &history)).await;

        let [call] = &describer.take_seen()[..] else { panic!("{dialect}: one call was expected") };
        assert_eq!(["Earlier", "Why grey?"].map(|words| call.prose().contains(words)), [false, true], "{dialect}");
    }
}

#[tokio::test]
async fn the_question_also_reaches_images_that_the_agent_moved_behind_their_results() {
    let (provider, describer, pixgate) = trio().await;
    let mut history = vec![user(Chat, ["Why grey?"])];
    for seed in 1..=2 {
        history.extend(tool(Chat, &format!("c{seed}"), ["Read."]));
        history.push(user(Chat, [Part::from("Attached:"), png(seed).into()]));
    }
    pixgate.forward(&provider, &request(Chat, "blind", &history)).await;
    assert_eq!(describer.seen().iter().filter(|call| call.prose().contains("Why grey?")).count(), 2);
}

#[tokio::test]
async fn pages_are_called_pages_and_the_missing_ones_are_named() {
    let (provider, describer, pixgate) = trio().await;
    let mut file = Cursor::new(Vec::new());
    let mut encoder = TiffEncoder::new(&mut file).unwrap();
    for seed in 0..9 {
        encoder.write_image::<RGB8>(64, 64, &blocks(64, 64, seed)).unwrap();
    }
    let sent = pixgate.forward(&provider, &ask(Chat, "blind", [Image::of("image/tiff", file.get_ref())])).await;
    assert!(sent.prose().contains("only the first 6 of its 9 pages are shown"), "{}", sent.prose());
    assert!(describer.last().prose().contains("Describe these pages"));
}

#[tokio::test]
async fn a_linked_image_goes_to_the_describer_as_its_link() {
    let (provider, describer, pixgate) = trio().await;
    let link = json!({"type": "image_url", "image_url": {"url": "https://images.invalid/a.png"}});
    let sent = pixgate.forward(&provider, &request(Chat, "blind", &[json!({"role": "user", "content": [link]})])).await;
    assert!(sent.prose().contains("DESCRIBED"), "{}", sent.prose());
    assert_eq!(describer.last().json()["messages"][1]["content"][0], link);
}

#[tokio::test]
async fn on_ollama_a_cloud_model_describes_for_another_but_never_for_a_local_one() {
    let provider = Provider::describer().await;
    let tags = json!({"models": [{"name": "a-local:4b"}, {"name": "eye:235b-cloud"}]});
    provider.route("/api/tags", move || Reply::json(200, &tags));
    provider.route("/api/show", || Reply::json(200, &json!({"capabilities": ["completion", "vision"]})));
    let settings = json!({"profile": "ollama", "models": {"words*": {"supports_vision": false}}});
    let pixgate = Pixgate::start(&provider, settings).await;
    for (seed, model, asked) in
        [(1, "words:8b", &["words:8b"][..]), (2, "words:cloud", &["eye:235b-cloud", "words:cloud"])]
    {
        pixgate.post(&ask(Ollama, model, [png(seed)])).await;
        assert_eq!(provider.take_seen().iter().map(|seen| seen.json()["model"].clone()).collect::<Vec<_>>(), asked);
    }
}
