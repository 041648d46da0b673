//! A lesson reaches only whoever met its refusal, and lasts only while requests confirm it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use super::recovery::{MEANINGLESS, MODEL, conversation, has_images, sends_and_probes, start};
use crate::support::{images::*, store::stored_files, wire::*, *};

const OTHER_KEY: [(&str, &str); 1] = [("authorization", "Bearer sk-made-up-other-key")];

async fn post_with(pixgate: &Pixgate, headers: &[(&str, &str)], (path, body): &(String, Value)) {
    assert_eq!(pixgate.send(path, headers, Some(body.to_string().into())).await.status, 200);
}

/// Writes each lesson of `from` to the store of `home`, with `edit` applied.
fn copy_lessons(from: Vec<PathBuf>, home: &Home, edit: impl Fn(&mut Value)) {
    let folder = home.path().join("store/v1/lessons");
    fs::create_dir_all(&folder).unwrap();
    for path in from {
        let Ok(mut lesson @ Value::Object(_)) = serde_json::from_slice(&fs::read(&path).unwrap()[32..]) else {
            continue;
        };
        edit(&mut lesson);
        let (name, value) = (path.file_name().unwrap(), lesson.to_string());
        let checksum =
            blake3::keyed_hash(blake3::Hash::from_hex(name.as_encoded_bytes()).unwrap().as_bytes(), value.as_bytes());
        fs::write(folder.join(name), [checksum.as_bytes(), value.as_bytes()].concat()).unwrap();
    }
}

/// Restarts the proxy with every stored lesson this much older.
async fn pass_hours(pixgate: &mut Pixgate, hours: u64) {
    copy_lessons(stored_files(&pixgate.home, "lessons"), &pixgate.home, |lesson| {
        for time in ["since", "until"] {
            lesson[time] = json!(lesson[time].as_u64().unwrap() - hours * 3600);
        }
    });
    pixgate.restart().await;
}

#[tokio::test]
async fn one_keys_refusal_changes_nothing_for_another_key_account_or_dialect() {
    let (provider, _describer, pixgate) = start().await;
    provider.refuse(403, "This API key does not have access to image input", has_images);
    let request = conversation(Chat, [png(1)]);
    assert_eq!(pixgate.forward(&provider, &request).await.images(), []);

    provider.reply(Reply::strict);
    for headers in [OTHER_KEY, [("x-portkey-virtual-key", "made-up")], [("openai-project", "other")]] {
        post_with(&pixgate, &headers, &request).await;
        assert_eq!(provider.last().images(), [png(1)], "{headers:?}");
    }
    assert_eq!(pixgate.forward(&provider, &conversation(Anthropic, [png(1)])).await.images(), [png(1)]);
    assert_eq!(pixgate.forward(&provider, &request).await.images(), []);
}

#[tokio::test]
async fn another_key_gets_the_lesson_as_its_first_fix() {
    for (most_images, probes) in [(2, 0), (0, 1)] {
        let (provider, _describer, pixgate) = start().await;
        provider.refuse(400, MEANINGLESS, move |seen| seen.images().len() > most_images);
        let request = conversation(Chat, (0..3).map(png));
        pixgate.forward(&provider, &request).await;
        provider.take_seen();
        for expected in [(2, probes), (1, 0)] {
            post_with(&pixgate, &OTHER_KEY, &request).await;
            assert_eq!(sends_and_probes(&provider), expected);
        }
    }
}

#[tokio::test]
async fn a_lesson_that_is_due_is_confirmed_by_one_refusal_or_ended_by_an_answer() {
    let (provider, _describer, mut pixgate) = start().await;
    provider.refuse(400, MEANINGLESS, has_images);
    let request = conversation(Chat, [png(1)]);
    let described = pixgate.forward(&provider, &request).await.body;
    provider.take_seen();

    for (hours, sends) in [(1, 2), (1, 1), (1, 2), (3, 1)] {
        pass_hours(&mut pixgate, hours).await;
        assert!(pixgate.forward(&provider, &request).await.body == described);
        assert_eq!(sends_and_probes(&provider), (sends, 0));
    }
    provider.reply(Reply::strict);
    pass_hours(&mut pixgate, 1).await;
    assert!(pixgate.home.stdout(&["models"]).await.contains("text-only; the next request checks it"));
    assert_eq!(pixgate.forward(&provider, &request).await.images(), [png(1)]);
    assert!(pixgate.home.stdout(&["models"]).await.contains("Nothing has been learned"));
}

#[tokio::test]
async fn a_lesson_is_shown_and_stored_with_its_owner_but_without_the_key() {
    let (provider, _describer, pixgate) = start().await;
    provider.refuse(400, &*format!("{KEY} may send no pictures").leak(), has_images);
    pixgate.forward(&provider, &conversation(Chat, [png(1)])).await;

    let row = &pixgate.get("/_pixgate/models").await.json()[0];
    assert_eq!([&row["known"], &row["checked_again"]], [&json!("text-only"), &json!(true)]);
    let owner = row["owner"].as_str().unwrap();
    assert_eq!([&owner[..4], &owner[12..]], ["key ", ", in the chat dialect"]);
    assert!(pixgate.home.stdout(&["models", MODEL]).await.contains(&format!("for: {owner}\n")));
    for path in [stored_files(&pixgate.home, "lessons"), stored_files(&pixgate.home, "facts")].concat() {
        let stored = String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
        assert!(!stored.contains(KEY), "{stored}");
        assert!(!stored.contains("pictures"), "{stored}");
    }
}

#[tokio::test]
async fn each_key_gets_its_own_list_of_models() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"profile": "openrouter"})).await;
    let request = ask(Chat, MODEL, [png(1)]);
    for (headers, input, images) in [(&OTHER_KEY[..], "text", 0), (&[], "image", 1)] {
        let list = json!({"data": [{"id": MODEL, "architecture": {"input_modalities": ["text", input]}}]});
        provider.route("/v1/models", move || Reply::json(200, &list));
        post_with(&pixgate, headers, &request).await;
        assert_eq!(provider.last().images().len(), images);
    }
}

/// Release 0.2.0 wrote these lessons, with its clock set far ahead. Only their upstream's URL is changed here.
#[tokio::test]
async fn lessons_of_earlier_releases_are_first_guesses_and_the_doctors_apply_to_every_key() {
    let provider = Provider::start().await;
    let home = Home::new(json!({"upstream": provider.url}));
    let fixtures = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/lessons-0.2.0")).unwrap();
    let paths = fixtures.map(|entry| entry.unwrap().path()).collect();
    copy_lessons(paths, &home, |lesson| lesson["target"]["upstream"] = json!(provider.url));
    let pixgate = home.serve().await;
    let with_model = |model: &str| {
        let (path, mut body) = conversation(Chat, (0..3).map(png));
        body["model"] = json!(model);
        (path, body)
    };

    assert_eq!(pixgate.forward(&provider, &with_model("examined")).await.images(), []);
    assert_eq!(pixgate.forward(&provider, &with_model("refusing")).await.images().len(), 3);
    provider.take_seen();
    provider.refuse(422, "Other words than before", |seen| seen.images().len() > 2);
    assert_eq!(pixgate.forward(&provider, &with_model("counting")).await.images().len(), 2);
    assert_eq!(sends_and_probes(&provider), (2, 0));
    assert_eq!(home.stdout(&["models", "forget", "counting"]).await, "Forgot 2 lesson(s).\n");
}
