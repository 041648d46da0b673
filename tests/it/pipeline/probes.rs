//! Probes cost little, and each has a control.

use futures_util::future::join_all;
use image::ImageFormat;
use serde_json::{Value, json};

use super::recovery::{MEANINGLESS, MODEL, PRIVATE, conversation, has_marked, marked, sends_and_probes, start};
use crate::support::{documents::*, images::*, wire::*, *};

fn with_parts(parts: Vec<Value>) -> (String, Value) {
    let content = [vec![part(Chat, PRIVATE.into())], parts].concat();
    request(Chat, MODEL, &[json!({"role": "user", "content": content})])
}

fn file(name: &str, file: &Image) -> Value {
    json!({"type": "file", "file": {"filename": name, "file_data": file.url()}})
}

fn has_part(seen: &Seen, kind: &str) -> bool {
    objects(&seen.json()).iter().any(|object| object["type"] == kind)
}

#[tokio::test]
async fn a_limit_on_shape_is_not_taken_for_one_on_size() {
    let (provider, _describer, pixgate) = start().await;
    provider.refuse(400, MEANINGLESS, |seen| {
        seen.images().iter().map(Image::size).any(|(width, height)| width > 3 * height)
    });
    let strip = ask(Chat, MODEL, [encode(&blocks(1200, 150, 0), ImageFormat::Png)]);
    assert_eq!(pixgate.forward(&provider, &strip).await.images()[0].size(), (1200, 400));
    assert!(pixgate.home.stdout(&["models"]).await.contains("max_aspect 3"));
}

#[tokio::test]
async fn a_maximum_too_low_to_believe_holds_only_in_its_conversation() {
    let (provider, _describer, pixgate) = start().await;
    provider.refuse(400, MEANINGLESS, |seen| seen.images().iter().any(|image| image.size().0 > 150));
    let request = ask(Chat, MODEL, [encode(&blocks(200, 140, 0), ImageFormat::Png)]);
    assert_eq!(pixgate.forward(&provider, &request).await.images().len(), 1);
    assert!(pixgate.home.stdout(&["models"]).await.contains("Nothing has been learned"));
}

#[tokio::test]
async fn a_server_that_refuses_made_up_tool_calls_teaches_nothing_about_positions() {
    for dialect in Dialect::ALL {
        let (provider, _describer, pixgate) = start().await;
        provider.refuse(400, MEANINGLESS, |seen| {
            let is_call = |object: &&Value| object["name"] == "get_attachment" && object.get("description").is_none();
            let turns = json!(turns(&seen.json()));
            has_marked(seen) || objects(&turns).iter().any(is_call)
        });
        let healed = pixgate.forward(&provider, &conversation(dialect, [png(1), marked()])).await;
        assert_eq!(healed.images().len(), 1, "{dialect}");
        assert!(!pixgate.home.stdout(&["models"]).await.contains("tool messages"), "{dialect}");
    }
}

#[tokio::test]
async fn a_fix_that_is_itself_refused_is_withdrawn() {
    let (provider, _describer, pixgate) = start().await;
    provider.reply(|seen| match seen.json()["thinking"].get("block_binding") {
        Some(_) => Reply::error(400, "thinking.between_tools.block_binding: Extra inputs are not permitted"),
        None if seen.prose().contains("Hm.") => {
            Reply::error(400, "The `thinking` block is bound to a different conversation.")
        }
        None => Reply::strict(seen),
    });
    let story = |said| {
        let turns = [user(Anthropic, [svg(), png(1)]), assistant(Anthropic, said), user(Anthropic, ["Go on."])];
        let (path, mut body) = request(Anthropic, MODEL, &turns);
        body["thinking"] = json!({"type": "between_tools"});
        (path, body)
    };
    assert!(pixgate.post(&story("Hm.")).await.text().contains("is bound to"));
    assert_eq!(pixgate.post(&story("Seen.")).await.status, 200);
}

#[tokio::test]
async fn twenty_requests_share_one_investigation() {
    let (provider, _describer, pixgate) = start().await;
    provider.refuse(400, MEANINGLESS, |seen| seen.images().len() > 4);
    let request = conversation(Chat, (0..7).map(png));
    for answer in join_all((0..20).map(|_| pixgate.post(&request))).await {
        assert_eq!(answer.status, 200);
    }
    let (_, probes) = sends_and_probes(&provider);
    assert!((1..=12).contains(&probes), "{probes}");
}

#[tokio::test]
async fn a_recording_is_refused_only_once() {
    let sound = |seed: u8| {
        let file = Image::of("audio/wav", &[&wav().file()[..], &[seed]].concat());
        json!({"type": "input_audio", "input_audio": {"format": "wav", "data": file.text}})
    };
    let video = |seed: u8| {
        let file = Image::of("video/mp4", &[b"\0\0\0\x14ftypisom\0\0\0\0isom".as_slice(), &[seed; 8]].concat());
        json!({"type": "video_url", "video_url": {"url": file.url()}})
    };
    for (kind, [first, second]) in [("input_audio", [1, 2].map(sound)), ("video_url", [1, 2].map(video))] {
        let (provider, _describer, pixgate) = start().await;
        provider.reply(
            move |seen| if has_part(seen, kind) { Reply::error(422, MEANINGLESS) } else { Reply::saying(seen, "ok") },
        );
        pixgate.forward(&provider, &with_parts(vec![first])).await;
        provider.take_seen();
        pixgate.forward(&provider, &with_parts(vec![second])).await;
        assert_eq!(sends_and_probes(&provider), (1, 0), "{kind}");
    }
}

#[cfg(feature = "pdf")]
#[tokio::test]
async fn a_files_name_in_an_error_is_not_read_as_its_cause() {
    for name in ["safety_manual.pdf", "Quota report", "max_tokens.pdf"] {
        let (provider, _describer, pixgate) = start().await;
        provider.reply(move |seen| match seen.json().to_string().contains(&pdf(&["LEDGER"]).text) {
            true => Reply::error(400, &format!("Failed to parse {name}")),
            false => Reply::saying(seen, "ok"),
        });
        let healed = pixgate.forward(&provider, &with_parts(vec![file(name, &pdf(&["LEDGER"]))])).await;
        assert!(healed.prose().contains("LEDGER"), "{name}");
    }
}

#[cfg(feature = "pdf")]
#[tokio::test]
async fn a_pdf_that_was_just_accepted_is_in_no_probe_and_a_short_fault_does_not_take_it_away() {
    let (provider, _describer, pixgate) = start().await;
    let read = file("read.pdf", &pdf(&["ONE"]));
    provider.reply(|seen| Reply::saying(seen, "ok"));
    pixgate.forward(&provider, &with_parts(vec![read.clone()])).await;

    provider.take_seen();
    provider.refuse(400, MEANINGLESS, |seen| seen.prose().contains(PRIVATE));
    assert_eq!(pixgate.post(&with_parts(vec![read.clone(), part(Chat, png(1).into())])).await.status, 400);
    assert_eq!(provider.seen().iter().map(|seen| has_part(seen, "file")).collect::<Vec<_>>(), [true, false, false]);

    provider.refuse(400, "Failed to process document", |seen| has_part(seen, "file"));
    pixgate.forward(&provider, &with_parts(vec![file("new.pdf", &pdf(&["TWO"]))])).await;
    provider.reply(|seen| Reply::saying(seen, "ok"));
    assert!(has_part(&pixgate.forward(&provider, &with_parts(vec![read])).await, "file"));
}
