//! What becomes of one image.

use image::ImageFormat;
use serde_json::json;

use crate::support::{images::*, wire::*, *};

fn psd() -> Image {
    Image::of("image/vnd.adobe.photoshop", &[&b"8BPS\0\x01"[..], &[0; 64]].concat())
}

fn renditions(pixgate: &Pixgate) -> usize {
    std::fs::read_dir(pixgate.home.path().join("store/v1/renditions")).map_or(0, Iterator::count)
}

#[tokio::test]
async fn the_strict_provider_refuses_what_pixgate_gets_through() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let mislabelled = Image { mime: "image/jpeg".to_owned(), ..png(2) };
    let awkward = [svg(), bmp(), psd(), damaged(), Image::of("image/png", b""), mislabelled];
    for dialect in Dialect::ALL {
        for image in &awkward[..5] {
            assert!(strict_refusal(&ask(dialect, "sighted", [image.clone()]).1).is_some());
        }
        let history =
            [&[user(dialect, awkward.clone())][..], &tool(dialect, "c1", awkward.clone()), &[user(dialect, [png(1)])]]
                .concat();
        let seen = pixgate.forward(&provider, &request(dialect, "sighted", &history)).await;
        let sizes: Vec<_> = seen.images().iter().map(Image::size).collect();
        assert_eq!(sizes[1..3], [(64, 48); 2], "{dialect}");
        assert_eq!((sizes.len(), &seen.images()[2].text, &seen.images()[6].text), (7, &png(2).text, &png(1).text));
        for note in [
            "[image omitted: image/vnd.adobe.photoshop is not a supported image format]",
            "damaged or cut short",
            "the image is empty",
        ] {
            assert_eq!(seen.prose().matches(note).count(), 2, "{dialect}: {}", seen.prose());
        }
    }
}

#[tokio::test]
async fn every_output_meets_its_profile_and_a_second_rewrite_changes_nothing() {
    let provider = Provider::start().await;
    let limits = json!({"formats": ["png", "jpeg"], "min_edge": 32, "max_edge": 500});
    let pixgate = Pixgate::start(
        &provider,
        json!({"vision": {"embed_target_bytes": 1}, "upstreams": {"up": {"url": provider.url, "limits": limits}}}),
    )
    .await;
    let mut rng = fastrand::Rng::with_seed(5);
    for seed in 0..24 {
        let dialect = Dialect::ALL[usize::from(seed) % 6];
        let (width, height) = (rng.u32(1..900), rng.u32(1..500) >> rng.u8(..5) | 1);
        let pixels = if rng.bool() { noise(width, height, seed) } else { blocks(width, height, seed) };
        let format = rng
            .choice([ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Bmp, ImageFormat::WebP, ImageFormat::Tiff])
            .unwrap();
        let (path, body) = request(dialect, "sighted", &tool(dialect, "c1", [encode(&pixels, format)]));
        let first = pixgate.forward(&provider, &(format!("/up{path}"), body)).await;
        assert!(!first.images().is_empty());
        for image in first.images() {
            let (width, height) = image.size();
            assert!(
                image.url().len() <= 65_536 && width.min(height) >= 32 && width.max(height) <= 500,
                "{seed}: {width}x{height}"
            );
            assert!(matches!(image::guess_format(&image.file()), Ok(ImageFormat::Png | ImageFormat::Jpeg)));
        }
        pixgate.send(&format!("/up{path}"), &[], Some(first.body.clone())).await;
        assert!(provider.last().body == first.body, "{seed}");
    }
}

#[tokio::test]
async fn a_resized_image_says_so_unless_it_is_clicked_on() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"models": {"clicker": {"supports_vision": true, "keep_dimensions": ["lo*"]}, "m": {"supports_vision": true}}})).await;
    let screen = encode(&blocks(2000, 1000, 0), ImageFormat::Png);
    let history = tool(Anthropic, "c1", [screen.clone()]);

    let seen = pixgate.forward(&provider, &request(Anthropic, "m", &history)).await;
    let note = "received at 2000x1000, shown at 1568x784; multiply pixel coordinates by 1.276 for the received size]";
    assert!(seen.prose().contains(note), "{}", seen.prose());

    let (path, mut declared) = request(Anthropic, "m", &history);
    declared["tools"] = json!([{"type": "computer_20250124", "name": "look"}]);
    let output =
        json!({"type": "computer_call_output", "output": {"type": "computer_screenshot", "image_url": screen.url()}});
    for request in [request(Anthropic, "clicker", &history), (path, declared), request(Responses, "m", &[output])] {
        assert_eq!(pixgate.forward(&provider, &request).await.images()[0].size(), (2000, 1000));
    }
}

#[tokio::test]
async fn a_broken_screenshot_becomes_an_image_of_its_note() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let output = json!({"type": "computer_call_output", "output": {"type": "computer_screenshot", "image_url": damaged().url()}});
    let seen = pixgate.forward(&provider, &request(Responses, "sighted", &[output])).await;
    assert_eq!(
        (turns(&seen.json()).len(), &seen.json()["input"][0]["output"]["type"]),
        (1, &json!("computer_screenshot"))
    );
    assert!(seen.images()[0].decode().to_luma8().pixels().any(|pixel| pixel[0] < 64));
}

#[tokio::test]
async fn images_leave_positions_where_the_target_takes_none() {
    let provider = Provider::start().await;
    let limits = json!({"user_images_only": ["chat", "responses", "gemini", "converse"]});
    let pixgate =
        Pixgate::start(&provider, json!({"upstreams": {"up": {"url": provider.url, "limits": limits}}})).await;
    for dialect in [Chat, Responses] {
        let ([call, first], [other_call, second]) = (tool(dialect, "c1", [png(1)]), tool(dialect, "c2", [png(2)]));
        let (path, body) = request(dialect, "sighted", &[call, other_call, first, second, assistant(dialect, "Seen.")]);
        let sent = pixgate.forward(&provider, &(format!("/up{path}"), body)).await.json();
        assert_eq!((&turns(&sent)[4]["role"], images(&turns(&sent)[4])), (&json!("user"), vec![png(1), png(2)]));
        assert_eq!((turns(&sent).len(), images(&sent).len()), (6, 2));
    }
    for (dialect, key) in [(Anthropic, "content"), (Gemini, "parts"), (Converse, "content")] {
        let mut history = tool(dialect, "c1", [png(1)]);
        if dialect == Anthropic {
            history[1]["content"][0]["is_error"] = json!(true);
        }
        let (path, body) = request(dialect, "sighted", &history);
        let sent = pixgate.forward(&provider, &(format!("/up{path}"), body)).await.json();
        assert_eq!([0, 2].map(|index| images(&turns(&sent)[1][key][index])), [vec![], vec![png(1)]], "{dialect}");
    }
}

#[tokio::test]
async fn gemini_keeps_its_url_safe_base64() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let standard = encode(&noise(40, 40, 1), ImageFormat::Png);
    let url_safe = Image { text: standard.text.replace('+', "-").replace('/', "_"), ..standard.clone() };
    provider.reply(|seen| Reply::saying(seen, "ok"));
    for (dialect, expected) in [(Gemini, url_safe.clone()), (Anthropic, standard)] {
        assert_eq!(pixgate.forward(&provider, &ask(dialect, "sighted", [url_safe.clone()])).await.images(), [expected]);
    }
}

#[tokio::test]
async fn a_drawing_that_would_abort_or_hang_a_process_costs_only_itself_and_only_once() {
    let provider = Provider::start().await;
    let mut pixgate =
        Pixgate::start(&provider, json!({"limits": {"image_time": 1, "image_memory_bytes": 100_000_000}})).await;
    // Each nested group needs its own layer in memory.
    let level = r#"<g opacity="0.99"><rect width="480" height="160"/>"#;
    let hungry = level.repeat(900) + &"</g>".repeat(900);
    let gradient = r#"<radialGradient id="g"><stop stop-opacity="0.5"/><stop offset="1"/></radialGradient>"#;
    let slow = gradient.to_owned() + &r#"<rect width="480" height="160" fill="url(#g)"/>"#.repeat(20_000);
    let drawings = [hungry, slow].map(|inside| svg_of(&format!("{inside}<text>Its label</text>")));
    let request = ask(Chat, "sighted", drawings.into_iter().chain([png(1)]));

    let first = pixgate.forward(&provider, &request).await;
    assert_eq!((first.images(), first.prose().matches("Its label").count()), (vec![png(1)], 2), "{}", first.prose());
    // Each drawing's result is stored a second time, under the caps that it hit.
    assert_eq!(renditions(&pixgate), 5);
    pixgate.restart().await;
    assert_eq!(pixgate.forward(&provider, &request).await.body, first.body);
    assert!(pixgate.get("/_pixgate/metrics").await.text().contains("worker_kills_total 0\n"));
}

#[tokio::test]
async fn an_image_that_is_too_costly_to_fit_goes_out_unchanged_if_the_provider_takes_it() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"limits": {"image_memory_bytes": 1_000_000}})).await;
    let large = encode(&noise(1200, 800, 1), ImageFormat::Png);
    assert!(pixgate.forward(&provider, &ask(Chat, "sighted", [large.clone()])).await.images() == [large]);
    assert!(pixgate.get("/_pixgate/metrics").await.text().contains("worker_kills_total 1\n"));
}

#[tokio::test]
async fn when_no_worker_answers_a_valid_image_goes_out_unchanged_and_nothing_is_stored() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"limits": {"image_time": 0.000_001}})).await;
    let large = encode(&noise(1200, 800, 1), ImageFormat::Png);
    let seen = pixgate
        .forward(&provider, &ask(Chat, "sighted", [large.clone(), encode(&noise(1200, 800, 2), ImageFormat::Bmp)]))
        .await;
    assert!(seen.images() == [large] && seen.prose().contains("could not be processed just now"), "{}", seen.prose());
    assert_eq!(renditions(&pixgate), 0);
}

#[tokio::test]
async fn a_url_is_fetched_only_on_request_once_and_within_limits() {
    let (provider, host) = (Provider::start().await, Provider::start().await);
    host.route("/a.bmp", || Reply::bytes(200, bmp().file()));
    host.route("/moved", || Reply::bytes(302, "").header("location", "a.bmp"));
    host.route("/loop", || Reply::bytes(302, "").header("location", "/loop"));
    host.route("/large", || Reply::bytes(200, vec![0; 100_000]));
    let link = |url: &str| {
        request(
            Chat,
            "sighted",
            &[json!({"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]})],
        )
    };
    let start = async |fetch| Pixgate::start(&provider, json!({"profile": "ollama", "fetch": fetch})).await;
    let (by_address, by_name) = (format!("{}/moved", host.url), format!("http://localhost:{}/moved", host.port));

    assert_eq!(
        Pixgate::start(&provider, json!({"fetch": {"enabled": true}}))
            .await
            .forward(&provider, &link(&by_name))
            .await
            .json(),
        link(&by_name).1
    );
    assert!(
        start(json!({}))
            .await
            .forward(&provider, &link(&by_name))
            .await
            .prose()
            .contains("cannot take an image by URL")
    );
    let guarded = start(json!({"enabled": true})).await;
    for url in [&by_address, &by_name, &format!("http://0x7f.1:{}/moved", host.port)] {
        assert!(guarded.forward(&provider, &link(url)).await.prose().contains("could not be fetched"));
    }
    assert!(host.asked().is_empty() && guarded.log().contains("fetch.allow_private"));

    let mut allowed = start(json!({"enabled": true, "allow_private": true, "max_bytes": 50_000})).await;
    let first = allowed.forward(&provider, &link(&by_address)).await;
    allowed.restart().await;
    assert_eq!(
        (first.images()[0].size(), allowed.forward(&provider, &link(&by_address)).await.body),
        ((64, 48), first.body.clone())
    );
    assert!(host.asked().len() == 2 && host.asked()[0].header("authorization").is_none());
    for (path, limit) in [("loop", "fetch.max_redirects"), ("large", "fetch.max_bytes")] {
        assert!(allowed.forward(&provider, &link(&format!("{}/{path}", host.url))).await.images().is_empty());
        assert!(allowed.log().contains(limit));
    }
}

#[tokio::test]
async fn every_tile_keeps_the_detail_that_was_asked_for() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let (path, mut body) = request(Chat, "sighted", &[user(Chat, [encode(&blocks(600, 4000, 0), ImageFormat::Png)])]);
    body["messages"][0]["content"][0]["image_url"]["detail"] = json!("low");
    let seen = pixgate.forward(&provider, &(path, body)).await;
    assert_eq!((seen.images().len(), seen.json().to_string().matches(r#""detail":"low""#).count()), (3, 3));
}

#[tokio::test]
async fn the_log_shows_the_tokens_that_tiles_add() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let seen = pixgate
        .forward(&provider, &ask(Gemini, "gemini-3-pro", [encode(&blocks(600, 4000, 0), ImageFormat::Png)]))
        .await;
    let note = seen.prose().lines().find(|line| line.starts_with("[image")).unwrap().len().div_ceil(4);
    assert!(pixgate.log().contains(&format!("about {} tokens added", 2 * 1120 + note)), "{}", pixgate.log());
}

#[tokio::test]
async fn a_local_server_gets_no_transparency() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"profile": "llama.cpp"})).await;
    let mut file = std::io::Cursor::new(Vec::new());
    let ink = image::RgbaImage::from_fn(64, 64, |x, _| image::Rgba([0, 0, 0, if x < 32 { 255 } else { 0 }]));
    ink.write_to(&mut file, ImageFormat::Png).unwrap();
    let sent = pixgate
        .forward(&provider, &ask(Chat, "sighted", [Image::of("image/png", file.get_ref()), png(1)]))
        .await
        .images();
    let flattened = sent[0].decode().into_rgba8();
    assert_eq!((flattened[(0, 0)].0, flattened[(63, 0)].0, &sent[1]), ([0, 0, 0, 255], [255; 4], &png(1)));
}

#[tokio::test]
async fn an_image_that_is_to_be_edited_keeps_its_pixels() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let source = encode(&blocks(1700, 700, 1), image::ImageFormat::Png);
    for (tool, is_kept) in [
        (json!({"type": "image_generation", "input_fidelity": "high"}), true),
        (json!({"type": "image_generation"}), false),
    ] {
        let mut request = ask(Responses, "sighted", [source.clone()]);
        request.1["tools"] = json!([tool]);
        assert_eq!(pixgate.forward(&provider, &request).await.images()[0].text == source.text, is_kept);
    }
}
