//! No refusal of an attachment ends a conversation, and no other error is touched.

use std::io::Write;

use image::ImageFormat;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use crate::support::{images::*, wire::*, *};

/// No catalogue knows this model, so it gets images.
pub const MODEL: &str = "unlisted";

/// This error names no cause.
pub const MEANINGLESS: &str = "Error 1210";

/// No probe may hold the user's text.
pub const PRIVATE: &str = "private words";

pub async fn start() -> (Provider, Provider, Pixgate) {
    let provider = Provider::start().await;
    let describer = Provider::describer().await;
    let pixgate = Pixgate::start(&provider, json!({"auxiliary": describer.as_auxiliary()})).await;
    (provider, describer, pixgate)
}

/// A conversation in which a tool returns each of `images`.
pub fn conversation(dialect: Dialect, images: impl IntoIterator<Item = Image>) -> (String, Value) {
    let mut history = vec![user(dialect, [PRIVATE])];
    history.extend(images.into_iter().enumerate().flat_map(|(call, image)| tool(dialect, &call.to_string(), [image])));
    request(dialect, MODEL, &history)
}

pub fn has_images(seen: &Seen) -> bool {
    !seen.images().is_empty()
}

pub fn has_tool_images(seen: &Seen) -> bool {
    turns(&seen.json()).iter().any(|turn| turn["role"] == "tool" && !images(turn).is_empty())
}

/// An image that can be recognised by its size, however it is encoded.
pub fn marked() -> Image {
    encode(&blocks(70, 48, 0), ImageFormat::Png)
}

pub fn has_marked(seen: &Seen) -> bool {
    seen.images().iter().any(|image| image.size() == (70, 48))
}

/// The numbers of the client's own requests and of probes that the provider has seen since the last call.
pub fn sends_and_probes(provider: &Provider) -> (usize, usize) {
    let seen = provider.take_seen();
    let sends = seen.iter().filter(|seen| seen.prose().contains(PRIVATE)).count();
    (sends, seen.len() - sends)
}

#[tokio::test]
async fn each_hidden_limit_is_found_whatever_the_error_says_and_is_remembered() {
    type Refuses = fn(&Seen) -> bool;
    let cases: [(&str, Refuses, usize); 9] = [
        ("text-only", has_images, 0),
        ("takes no images in tool messages", has_tool_images, 5),
        ("refuses image/webp", |seen| seen.images().iter().any(|image| image.mime == "image/webp"), 5),
        ("max_image_bytes", |seen| seen.images().iter().any(|image| image.text.len() > 60_000), 5),
        ("max_edge", |seen| seen.images().iter().any(|image| image.size().0 > 700), 5),
        ("min_edge", |seen| seen.images().iter().any(|image| image.size().1 < 8), 5),
        ("max_images 2", |seen| seen.images().len() > 2, 2),
        // The one large image is shrunk, which loses less than dropping any.
        ("max_image_bytes", |seen| seen.body.len() > 100_000, 5),
        (
            "is encoded anew or converted",
            |seen| seen.images().contains(&encode(&blocks(64, 48, 0), ImageFormat::WebP)),
            5,
        ),
    ];
    let request = conversation(
        Chat,
        [
            png(1),
            encode(&blocks(8, 4, 0), ImageFormat::Png),
            encode(&blocks(800, 400, 0), ImageFormat::Png),
            encode(&blocks(64, 48, 0), ImageFormat::WebP),
            encode(&noise(200, 140, 0), ImageFormat::Png),
        ],
    );
    for (lesson, refuses, kept) in cases {
        let (provider, _describer, mut pixgate) = start().await;
        provider.refuse(400, MEANINGLESS, refuses);
        let answer = pixgate.post(&request).await;
        assert_eq!(answer.status, 200, "{lesson}");
        assert!(answer.headers["x-pixgate-report"].to_str().unwrap().contains("recovered=1"), "{lesson}");
        let healed = provider.last();
        assert_eq!((healed.images().len(), sends_and_probes(&provider).0), (kept, 2), "{lesson}");
        let known = pixgate.home.stdout(&["models"]).await;
        assert!(known.contains(lesson) && known.contains("evidence: after status 400, "), "{known}");
        assert_eq!(known.matches("learned:").count(), 1, "{known}");

        pixgate.restart().await;
        assert!(pixgate.forward(&provider, &request).await.body == healed.body, "{lesson}");
        assert_eq!(sends_and_probes(&provider), (1, 0), "{lesson}");
    }
}

#[tokio::test]
async fn a_model_that_refuses_png_or_jpeg_gets_the_other() {
    for (refused, other) in [(ImageFormat::Png, "image/jpeg"), (ImageFormat::Jpeg, "image/png")] {
        let (provider, _describer, pixgate) = start().await;
        provider.refuse(400, MEANINGLESS, move |seen| seen.images().iter().any(|image| image.mime != other));
        let request = ask(Chat, MODEL, [encode(&blocks(64, 48, 0), refused)]);
        assert_eq!(pixgate.forward(&provider, &request).await.images()[0].mime, other);
    }
}

#[tokio::test]
async fn a_probe_has_no_system_message_unless_the_request_has_one() {
    let (provider, _describer, pixgate) = start().await;
    provider
        .refuse(400, MEANINGLESS, |seen| seen.images().len() > usize::from(turns(&seen.json())[0]["role"] != "system"));
    assert_eq!(pixgate.forward(&provider, &conversation(Chat, [png(1), png(2)])).await.images().len(), 1);
}

#[tokio::test]
async fn a_text_only_server_that_refuses_every_list_gets_strings() {
    // The first model is found to be text-only, and the config says so of the second.
    for (model, message) in [(MODEL, MEANINGLESS), ("blind", "messages[0].content must be a string")] {
        let (provider, _describer, pixgate) = start().await;
        provider.refuse(400, message, |seen| turns(&seen.json()).iter().any(|turn| turn["content"].is_array()));
        let request = request(Chat, model, &[user(Chat, [Part::from("Say \"é\""), png(1).into()])]);
        let healed = pixgate.forward(&provider, &request).await;
        let body = healed.json();
        assert!(body["messages"][0]["content"].as_str().unwrap().starts_with("Say \"é\"\n\n[image"), "{body}");

        provider.take_seen();
        assert!(pixgate.forward(&provider, &request).await.body == healed.body);
        assert_eq!(provider.seen().len(), 1);
    }
}

#[tokio::test]
async fn a_refused_position_is_healed_in_every_dialect() {
    for dialect in Dialect::ALL {
        let (provider, _describer, pixgate) = start().await;
        provider.refuse(400, MEANINGLESS, |seen| {
            let is_result = |object: &&Value| {
                let is_typed = ["tool_result", "function_call_output", "function_result"]
                    .iter()
                    .any(|kind| object["type"] == *kind);
                is_typed
                    || object["role"] == "tool"
                    || ["functionResponse", "toolResult"].iter().any(|key| object[key].is_object())
            };
            objects(&seen.json()).into_iter().filter(is_result).any(|result| !images(result).is_empty())
        });
        let healed = pixgate.forward(&provider, &conversation(dialect, [png(1)])).await;
        assert_eq!(healed.images()[0].text, png(1).text, "{dialect}");
    }
}

#[tokio::test]
async fn an_image_that_is_refused_in_a_system_message_moves_to_the_user() {
    let (provider, _describer, pixgate) = start().await;
    provider.refuse(400, MEANINGLESS, |seen| {
        turns(&seen.json()).iter().any(|turn| turn["role"] != "user" && !images(turn).is_empty())
    });
    let mut system = user(Chat, [png(1)]);
    system["role"] = json!("system");
    let healed = pixgate.forward(&provider, &request(Chat, MODEL, &[system, user(Chat, [PRIVATE])])).await;
    assert_eq!(healed.images(), [png(1)]);
}

#[tokio::test]
async fn a_stated_limit_needs_no_probe() {
    let (provider, _describer, pixgate) = start().await;
    provider.refuse(400, "400 too many images and documents: 5 + 0 > 4", |seen| seen.images().len() > 4);
    let healed = pixgate.forward(&provider, &conversation(Chat, (0..5).map(png))).await;
    assert_eq!(healed.images(), (1..5).map(png).collect::<Vec<_>>());
    assert_eq!(sends_and_probes(&provider), (2, 0));
}

#[tokio::test]
async fn images_that_are_refused_only_beside_tools_are_described_only_there() {
    let (provider, _describer, pixgate) = start().await;
    let message = "Function calling is not supported with image inputs.";
    provider.refuse(400, message, |seen| has_images(seen) && seen.json()["tools"].is_array());
    let (path, mut body) = ask(Chat, MODEL, [png(1)]);
    body["tools"] = json!([{"type": "function", "function": {"name": "look"}}]);
    assert!(pixgate.forward(&provider, &(path, body)).await.prose().contains("DESCRIBED-"));
    assert_eq!(pixgate.forward(&provider, &ask(Chat, MODEL, [png(1)])).await.images(), [png(1)]);
}

#[tokio::test]
async fn a_refused_detail_level_is_dropped_and_others_stay() {
    let (provider, _describer, pixgate) = start().await;
    provider.refuse(422, MEANINGLESS, |seen| seen.json().to_string().contains("original"));
    let image = |level| json!({"type": "image_url", "image_url": {"url": png(1).url(), "detail": level}});
    let message = json!({"role": "user", "content": [image("original"), image("low")]});
    let healed = pixgate.forward(&provider, &request(Chat, MODEL, &[message])).await.json();
    assert_eq!(healed["messages"][0]["content"], json!([part(Chat, png(1).into()), image("low")]));
}

#[tokio::test]
async fn only_the_image_that_is_refused_by_itself_is_given_up() {
    let (provider, _describer, pixgate) = start().await;
    provider.refuse(500, "Could not process image", has_marked);
    let mut images: Vec<_> = (0..16).map(png).collect();
    images[5] = marked();
    let healed = pixgate.forward(&provider, &conversation(Chat, images.clone())).await;
    images.remove(5);
    assert!(healed.images() == images && healed.prose().contains("the provider refused this image"));
    assert!(provider.seen().iter().all(|seen| seen.prose().contains(PRIVATE) || seen.json()["max_tokens"] == 16));
}

#[tokio::test]
async fn limits_on_all_attachments_together_drop_the_oldest_and_teach_nothing() {
    let (provider, _describer, pixgate) = start().await;
    // Test images are square, so only the real images count.
    provider.refuse(400, MEANINGLESS, |seen| {
        seen.images().iter().filter(|image| image.size() == png(0).size()).count() > 3
    });
    let request = conversation(Chat, (0..4).map(png));
    assert_eq!(pixgate.forward(&provider, &request).await.images(), [png(2), png(3)]);
    provider.take_seen();
    assert_eq!(pixgate.forward(&provider, &request).await.images(), [png(2), png(3)]);
    assert_eq!(sends_and_probes(&provider), (1, 0));
    assert!(pixgate.home.stdout(&["models"]).await.contains("Nothing has been learned"));
}

#[tokio::test]
async fn an_error_about_something_else_is_relayed_as_it_came_and_probed_once() {
    let (provider, describer, pixgate) = start().await;
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(br#"{"error":"This model does not support image input"}"#).unwrap();
    let packed = encoder.finish().unwrap();
    let body = packed.clone();
    provider.reply(move |seen| {
        if seen.prose().contains(PRIVATE) {
            Reply::bytes(400, body.clone()).header("content-encoding", "gzip")
        } else {
            Reply::strict(seen)
        }
    });
    for expected in [(1, 2), (1, 0)] {
        let answer = pixgate.post(&conversation(Chat, [png(1)])).await;
        assert_eq!((answer.status, &answer.body[..]), (400, &packed[..]));
        assert_eq!(sends_and_probes(&provider), expected);
    }
    assert!(describer.seen().is_empty() && pixgate.home.stdout(&["models"]).await.contains("Nothing has been learned"));
}

#[tokio::test]
async fn plain_errors_and_those_to_attachments_just_accepted_pass_at_once() {
    let (provider, _describer, pixgate) = start().await;
    let request = conversation(Anthropic, [png(1)]);
    for (status, message) in [
        (429, "Too many images"),
        (400, "Your images exceed the context window"),
        (400, "Invalid `signature` in `thinking` block. The block is bound to a different conversation."),
        (500, MEANINGLESS),
        (200, ""),
        (400, MEANINGLESS),
    ] {
        provider.refuse(status, message, move |_| status != 200);
        assert_eq!((pixgate.post(&request).await.status, sends_and_probes(&provider)), (status, (1, 0)), "{message}");
    }
}

#[tokio::test]
async fn a_lesson_never_overrides_the_config() {
    let (provider, _describer, pixgate) = start().await;
    provider.refuse(400, "This model does not support image input", has_images);
    assert_eq!(pixgate.post(&ask(Chat, "sighted", [png(1)])).await.status, 400);
    assert!(pixgate.home.stdout(&["models"]).await.contains("Nothing has been learned"));
}

#[tokio::test]
async fn without_probes_the_errors_text_is_followed_but_nothing_is_stored() {
    for has_probes in [true, false] {
        let provider = Provider::start().await;
        let pixgate = Pixgate::start(&provider, json!({"recovery": {"probes": has_probes}})).await;
        provider.reply(|seen| match has_marked(seen) {
            _ if !seen.prose().contains(PRIVATE) => Reply::error(401, "This key is for one program only"),
            true => Reply::error(400, "messages.2.content.0.content.0.image: Could not process image"),
            false => Reply::strict(seen),
        });
        let healed = pixgate.forward(&provider, &conversation(Anthropic, [marked(), png(2)])).await;
        assert!(healed.images() == [png(2)] && healed.prose().contains("the provider refused this image"));
        assert_eq!(sends_and_probes(&provider).1, usize::from(has_probes));
        assert!(pixgate.home.stdout(&["models"]).await.contains("Nothing has been learned"));
    }
}

#[tokio::test]
async fn a_refusal_on_policy_reaches_the_user_once_and_the_image_is_never_disguised() {
    let (provider, describer, pixgate) = start().await;
    provider.refuse(400, "Your image was rejected by the safety system", has_marked);
    pixgate.forward(&provider, &conversation(Chat, [png(1)])).await;
    let request = conversation(Chat, [png(1), marked()]);
    assert_eq!(pixgate.post(&request).await.status, 400);
    let healed = pixgate.forward(&provider, &request).await;
    assert!(healed.images() == [png(1)] && healed.prose().contains("under its content policy"));
    assert!(provider.seen().iter().flat_map(Seen::images).all(|image| image == png(1) || image == marked()));
    assert_eq!((sends_and_probes(&provider), describer.seen().len()), ((4, 0), 0));
}

#[tokio::test]
async fn a_path_is_followed_in_the_body_that_the_provider_got() {
    let (provider, _describer, pixgate) = start().await;
    // The long image gains a note, which moves the parts behind it.
    provider.reply(|seen| {
        match seen.json()["messages"][0]["content"]
            .as_array()
            .unwrap()
            .iter()
            .position(|part| images(part) == [marked()])
        {
            Some(index) => Reply::error(400, &format!("messages.0.content.{index}.image: flagged by moderation")),
            None => Reply::strict(seen),
        }
    });
    let request = ask(Anthropic, MODEL, [encode(&blocks(1800, 8, 0), ImageFormat::Png), marked(), png(1)]);
    assert_eq!(pixgate.post(&request).await.status, 400);
    let healed = pixgate.forward(&provider, &request).await;
    assert!(!has_marked(&healed) && healed.images().contains(&png(1)));
}

#[tokio::test]
async fn lessons_hold_in_memory_when_the_store_cannot_be_written() {
    let provider = Provider::start().await;
    let not_a_folder = tempfile::NamedTempFile::new().unwrap();
    let pixgate = Pixgate::start(&provider, json!({"store": not_a_folder.path()})).await;
    provider.refuse(400, MEANINGLESS, has_tool_images);
    pixgate.forward(&provider, &conversation(Chat, [png(1)])).await;
    provider.take_seen();
    pixgate.forward(&provider, &conversation(Chat, [png(2)])).await;
    assert_eq!(sends_and_probes(&provider), (1, 0));
}

#[tokio::test]
async fn a_413_that_comes_before_the_body_is_sent_is_read() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let pixgate = Home::new(json!({"upstream": format!("http://{}", listener.local_addr().unwrap())})).serve().await;
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let _ = stream.read(&mut [0; 1024]).await;
            let _ = stream.write_all(b"HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\n\r\n").await;
        }
    });
    let request = request(Chat, MODEL, &[user(Chat, ["x".repeat(8 << 20).as_str()])]);
    for _ in 0..5 {
        assert_eq!(pixgate.post(&request).await.status, 413);
    }
}

#[tokio::test]
async fn an_error_in_a_plain_200_is_healed_at_once() {
    let (provider, _describer, pixgate) = start().await;
    provider.reply(|seen| {
        if has_tool_images(seen) {
            Reply::error(200, MEANINGLESS).header("content-type", "application/json")
        } else {
            Reply::strict(seen)
        }
    });
    let answer = pixgate.post(&conversation(Chat, [png(1)])).await;
    assert!(!answer.text().contains(MEANINGLESS) && provider.last().images() == [png(1)]);
}

#[tokio::test]
async fn only_the_dead_url_becomes_a_note() {
    let (provider, _describer, pixgate) = start().await;
    provider.refuse(400, "Unable to download the file. Verify the URL.", |seen| {
        seen.json().to_string().contains("gone.png")
    });
    let link = |name| json!({"type": "image", "source": {"type": "url", "url": format!("https://pictures.invalid/{name}.png")}});
    let message = json!({"role": "user", "content": [link("gone"), link("here"), part(Anthropic, png(1).into())]});
    let sent = pixgate.forward(&provider, &request(Anthropic, MODEL, std::slice::from_ref(&message))).await.json();
    let parts = sent["messages"][0]["content"].as_array().unwrap();
    assert!(
        parts[0]["text"].as_str().unwrap().contains("could not be fetched")
            && parts[1..] == message["content"].as_array().unwrap()[1..]
    );
}

#[tokio::test]
async fn a_thinking_block_that_our_edit_unbound_is_dropped_by_anthropics_own_option() {
    let (provider, _describer, pixgate) = start().await;
    let message = "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation.";
    provider.refuse(400, message, |seen| seen.json()["thinking"]["block_binding"].is_null());
    let send = async |first: Image, last: Image| {
        let (path, mut body) = request(
            Anthropic,
            MODEL,
            &[user(Anthropic, [first]), assistant(Anthropic, "Hm."), user(Anthropic, [last])],
        );
        body["thinking"] = json!({"type": "adaptive"});
        pixgate.send(&path, &[("anthropic-beta", "other")], Some(body.to_string().into())).await
    };
    assert_eq!(send(svg(), png(1)).await.status, 200);
    assert_eq!(
        provider.last().json()["thinking"],
        json!({"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}})
    );
    assert_eq!(provider.last().header("anthropic-beta"), Some("other,thinking-binding-controls-2026-08-01"));
    assert!(pixgate.log().contains("(drop_block)"));
    // An edit behind the block cannot be the cause.
    assert_eq!(send(png(1), svg()).await.status, 400);
}

#[tokio::test]
async fn bedrock_gets_the_beta_in_the_body() {
    let (provider, _describer, pixgate) = start().await;
    let message = "Invalid `signature` in `thinking` block. The block is bound to a different conversation.";
    provider.refuse(400, message, |seen| !seen.json().to_string().contains("drop_block"));
    let beta = "thinking-binding-controls-2026-08-01";

    let (_, mut body) = ask(Anthropic, MODEL, [svg()]);
    (body["anthropic_version"], body["anthropic_beta"]) = (json!("bedrock-2023-05-31"), json!(["other"]));
    let invoked = pixgate.forward(&provider, &(format!("/model/anthropic.{MODEL}/invoke"), body)).await.json();
    assert_eq!(invoked["anthropic_beta"], json!(["other", beta]));

    let conversed = pixgate.forward(&provider, &ask(Converse, MODEL, [svg()])).await.json();
    let thinking = json!({"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}});
    assert_eq!(conversed["additionalModelRequestFields"], json!({"thinking": thinking, "anthropic_beta": [beta]}));
}

#[tokio::test]
async fn server_errors_count_only_if_they_come_with_images_and_never_without() {
    let (provider, _describer, pixgate) = start().await;
    let request = conversation(Responses, [png(1)]);
    provider.refuse(500, MEANINGLESS, |_| true);
    for expected in [(1, 0), (1, 1), (1, 1)] {
        assert_eq!((pixgate.post(&request).await.status, sends_and_probes(&provider)), (500, expected));
    }
    provider.reply(Reply::strict);
    assert_eq!(pixgate.forward(&provider, &request).await.images(), [png(1)]);

    let (provider, _describer, pixgate) = start().await;
    provider.refuse(500, MEANINGLESS, has_images);
    assert_eq!(pixgate.post(&request).await.status, 500);
    assert!(pixgate.forward(&provider, &request).await.prose().contains("DESCRIBED-"));
}

#[tokio::test]
async fn a_fault_that_calls_itself_temporary_and_a_new_link_teach_nothing_lasting() {
    let (provider, _describer, pixgate) = start().await;
    provider.refuse(400, "The image service is busy, please retry", |seen| seen.images().len() > 1);
    assert_eq!(pixgate.forward(&provider, &conversation(Chat, [png(1), png(2)])).await.images().len(), 1);

    provider.refuse(400, MEANINGLESS, |seen| seen.json().to_string().contains("https://"));
    let link = json!({"type": "image_url", "image_url": {"url": "https://images.example/new.png"}});
    let sent = pixgate.forward(&provider, &request(Chat, MODEL, &[json!({"role": "user", "content": [link]})])).await;
    assert!(sent.prose().contains("[image omitted"));
    assert!(pixgate.home.stdout(&["models"]).await.contains("Nothing has been learned"));
}
